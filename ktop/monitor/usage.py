"""What was reserved over a cluster's recordings: each pod's requests, for as long as it was on a node."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from ktop.kube.dra.names import class_named_by
from ktop.kube.event import EVENTS
from ktop.kube.gpu_metrics import GPU_SOURCE, POD_GPUS, GpuSourceRecord, PodGpus
from ktop.kube.meta import Labels, Stored
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import ONE
from ktop.model.devices.shapes import as_held
from ktop.model.store import Key
from ktop.monitor.coverage import Coverage
from ktop.monitor.finished_jobs import FinishedJobs
from ktop.monitor.monitor import Monitor
from ktop.monitor.past.teardowns import Teardowns
from ktop.monitor.picture import JobView, Origin
from ktop.monitor.setup import Setup
from ktop.monitor.subscriber import Subscriber
from ktop.monitor.usage_splits import SPLITS, Split
from ktop.sources.stream import NOT_RECORDED, Change, Delete, Moment, Prune, Put, key_of
from ktop.sources.timeline import Timeline

_SECONDS_BETWEEN_LOOKS = 60


def is_gpu(resource: str) -> bool:
    """Whether it counts in GPU-hours."""
    return resource.endswith("/gpu") or class_named_by(resource).startswith("gpu.")


@dataclass
class Reserved:
    seconds: dict[str, float] = field(default_factory=dict)
    """Of each resource, in base units."""
    measured_gpu_seconds: float = 0
    busy_gpu_seconds: float = 0

    def add(self, other: "Reserved") -> None:
        for resource, seconds in other.seconds.items():
            self.seconds[resource] = self.seconds.get(resource, 0) + seconds
        self.measured_gpu_seconds += other.measured_gpu_seconds
        self.busy_gpu_seconds += other.busy_gpu_seconds


@dataclass
class JobUsage:
    """Where usage is split, a job has one of these for each flavor or model that it ran on."""

    namespace: str = ""
    user: str = ""
    queue: str = ""
    part: str = ""
    """The flavor or the model."""
    is_further_part: bool = False
    labels: Labels = field(default_factory=dict)
    reserved: Reserved = field(default_factory=Reserved)
    failed: bool = False
    wait: float | None = None
    was_active: bool = False


class Usage(NamedTuple):
    cluster: str
    coverage: Coverage
    jobs: list[JobUsage]


def usage_of(timeline: Timeline, setup: Setup, since: float = 0, until: float = math.inf, by: str = "") -> Usage:
    split = SPLITS.get(by, Split)()
    ledger = _Ledger(Monitor(setup, Origin("replay", timeline.name)), since, until, split)
    coverage = ledger.coverage
    # What was asked for beyond the recordings is a gap like any other.
    if since and since < min(timeline.start, until):
        coverage.add_gap(since, min(timeline.start, until), NOT_RECORDED)
    jobs = ledger.measure(timeline.moments())
    if max(timeline.end, since) < until < math.inf:
        coverage.add_gap(max(timeline.end, since), until, NOT_RECORDED)
    return Usage(timeline.name, coverage, jobs)


class _PodOnNode(NamedTuple):
    pod: Pod
    charged_until: float
    """How many seconds had been covered when it was last charged."""


class _Ledger(Subscriber):
    """Pods are charged as they change. Whose they are, and in which queue, comes from a look at the jobs."""

    def __init__(self, monitor: Monitor, since: float, until: float, split: Split) -> None:
        self.coverage = Coverage()
        self._monitor = monitor
        self._finished = FinishedJobs(monitor)
        self._teardowns = Teardowns(monitor.store)
        self._since = since
        self._until = until
        self._jobs: dict[str, JobUsage] = {}
        self._split = split
        self._reserved: dict[str, dict[Hashable, Reserved]] = {}
        """By job, and by its part."""
        self._on_nodes: dict[str, _PodOnNode] = {}
        self._gpus: dict[Key, PodGpus] = {}
        self._reads_gpus = False
        self._clock = 0.0
        self._last_look = 0.0
        monitor.subscribers += [self, split, self._teardowns]

    def measure(self, moments: Iterable[Moment]) -> list[JobUsage]:
        for moment in moments:
            self._pass_time(min(moment.time, self._until), moment.after_gap)
            if moment.time > self._until:
                break
            if self._needs_a_look_before(moment):
                self._look_at_jobs()
            self._finished.apply(moment.changes)
        for uid in list(self._on_nodes):
            self._charge(uid)
        self._look_at_jobs()
        return [part for uid in self._jobs for part in self._parts_of(uid)]

    def _parts_of(self, uid: str) -> Iterator[JobUsage]:
        job = self._jobs[uid]
        by_name: dict[str, Reserved] = {}
        for part, reserved in self._reserved.get(uid, {}).items():
            by_name.setdefault(self._split.name(uid, part), Reserved()).add(reserved)
        for index, (name, reserved) in enumerate((by_name or {"": Reserved()}).items()):
            if job.was_active or any(reserved.seconds.values()):
                yield replace(job, part=name, is_further_part=index > 0, reserved=reserved)

    def _pass_time(self, time: float, after_gap: bool) -> None:
        start = max(self._clock, self._since)
        if self._clock and time > start:
            self.coverage.add(start, time, self._monitor.store.states[PODS], was_recorded=not after_gap)
        self._clock = time

    def on_change(self, change: Change, old: Stored | None) -> None:
        if isinstance(old, Pod) and old.meta.uid in self._on_nodes:
            self._charge(old.meta.uid)
        if isinstance(change, Put) and isinstance(pod := change.record, Pod) and pod.node and pod.live:
            self._on_nodes[pod.meta.uid] = _PodOnNode(pod, self.coverage.seconds)
        if isinstance(change, Put | Delete) and change.kind in (POD_GPUS, GPU_SOURCE):
            self._note_gpu_use(change)

    def _note_gpu_use(self, change: Put | Delete) -> None:
        """The time until now is charged at the figures that held until now."""
        record = change.record if isinstance(change, Put) else None
        if change.kind is GPU_SOURCE:
            reads_gpus = isinstance(record, GpuSourceRecord) and record.status.phase == "reading"
            if reads_gpus != self._reads_gpus:
                self._charge_so_far(list(self._on_nodes))
                self._reads_gpus = reads_gpus
            return
        namespace, name = key_of(change)
        if pod := self._monitor.store.get(PODS, name, namespace):
            self._charge_so_far([pod.meta.uid])
        if isinstance(record, PodGpus):
            self._gpus[namespace, name] = record
        else:
            del self._gpus[namespace, name]

    def _charge_so_far(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if on_node := self._on_nodes.get(uid):
                self._charge(uid)
                self._on_nodes[uid] = _PodOnNode(on_node.pod, self.coverage.seconds)

    def _charge(self, uid: str) -> None:
        pod, charged_until = self._on_nodes.pop(uid)
        seconds = self.coverage.seconds - charged_until
        if not seconds:
            return
        job_uid = self._monitor.graph.root_of(uid)
        self._jobs.setdefault(job_uid, JobUsage(pod.meta.namespace))
        pod = as_held(self._monitor.store, pod)
        measured, busy = self._measured_and_busy_gpus(pod)
        charge = Reserved(
            seconds={resource: amount / ONE * seconds for resource, amount in pod.shape.requests.items()},
            measured_gpu_seconds=measured * seconds,
            busy_gpu_seconds=busy * seconds,
        )
        self._reserved.setdefault(job_uid, {}).setdefault(self._split.part_of(pod), Reserved()).add(charge)

    def _measured_and_busy_gpus(self, pod: Pod) -> tuple[float, float]:
        """Only of those that count in GPU-hours, so that the two can be compared."""
        gpus = self._gpus.get((pod.meta.namespace, pod.meta.name))
        if not (self._reads_gpus and gpus and gpus.meta.uid == pod.meta.uid):
            return 0, 0
        busy = [device.busy or 0 for device in gpus.devices if device.is_measured]
        reserved = sum(amount for resource, amount in pod.shape.requests.items() if is_gpu(resource)) / ONE
        measured = min(len(busy), reserved)
        return (measured, measured * fmean(busy)) if busy else (0, 0)

    def _needs_a_look_before(self, moment: Moment) -> bool:
        if not self._monitor.is_dirty:
            return False
        if self._clock - self._last_look > _SECONDS_BETWEEN_LOOKS:
            return True
        # A job must be named before its objects go.
        return any(map(_removes_part_of_a_job, moment.changes)) and self._has_unseen_jobs()

    def _has_unseen_jobs(self) -> bool:
        self._monitor.assemble(self._clock)
        views = self._monitor.views
        return any(uid not in views or views[uid].job.state != job.state for uid, job in self._monitor.jobs.items())

    def _look_at_jobs(self) -> None:
        self._last_look = self._clock
        self._monitor.settle(self._clock)
        self._split.look(self._monitor, self._clock)
        for uid, view in list(self._monitor.views.items()):
            self._note(self._teardowns.as_it_stood(view))
            # While kinds load, a job may lack the objects that tell its queue.
            if view.job.state == "finished" and not view.job.live and not self._monitor.loading:
                self._finished.put_away(uid)

    def _note(self, view: JobView) -> None:
        job = view.job
        known = self._jobs.setdefault(job.uid, JobUsage(job.namespace))
        known.user = job.user
        known.labels = job.labels
        if view.queue:
            known.queue = view.queue.title
        start = self.coverage.start or self._clock
        if self._clock >= self._since and (job.state != "finished" or job.finished >= start):
            known.was_active = True
            known.failed = job.outcome == "failed"
            if known.wait is None and job.started >= start:
                known.wait = max(0, job.started - job.created)


def _removes_part_of_a_job(change: Change) -> bool:
    if isinstance(change, Delete):
        return change.kind.role == "part" and change.kind is not EVENTS
    return isinstance(change, Prune)
