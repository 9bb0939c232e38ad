"""What was reserved over a recording: each pod's requests, for as long as it was on a node."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ktop.kube.meta import Labels, Stored
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import ONE
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import JobView
from ktop.sources.stream import Change, Delete, Moment, Prune, Put

_ATTRIBUTE_EVERY = 60


@dataclass
class JobUsage:
    namespace: str = ""
    user: str = ""
    queue: str = ""
    labels: Labels = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """Of each resource, in base units."""
    failed: bool = False
    wait: float | None = None
    was_active: bool = False


@dataclass
class Usage:
    start: float = 0
    end: float = 0
    covered: float = 0
    gaps: list[tuple[float, float]] = field(default_factory=list)
    jobs: dict[str, JobUsage] = field(default_factory=dict)


class Ledger:
    def __init__(self, monitor: Monitor, since: float, until: float) -> None:
        self._monitor = monitor
        self._since, self._until = since, until
        self._usage = Usage()
        self._on_nodes: dict[str, tuple[Pod, float]] = {}
        """Each pod, and how much time had been covered when it was last charged."""
        self._clock = 0.0
        self._attributed = 0.0
        monitor.tap = self._tap

    def measure(self, moments: Iterable[Moment]) -> Usage:
        for moment in moments:
            self._pass(min(moment.time, self._until), moment.after_gap)
            if moment.time > self._until:
                break
            # A job must be named before its objects go.
            forgets = any(
                isinstance(c, Prune) or (isinstance(c, Delete) and c.kind.role == "part" and c.kind.name != "Event")
                for c in moment.changes
            )
            if self._monitor.is_dirty and (
                (forgets and self._has_strangers()) or self._clock - self._attributed > _ATTRIBUTE_EVERY
            ):
                self._attribute()
            self._monitor.apply(moment.changes)
        for uid in list(self._on_nodes):
            self._charge(uid)
        self._attribute()
        self._usage.jobs = {
            uid: job for uid, job in self._usage.jobs.items() if job.was_active or any(job.seconds.values())
        }
        return self._usage

    def _pass(self, time: float, after_gap: bool) -> None:
        start, usage = max(self._clock, self._since), self._usage
        if self._clock and time > start:
            usage.start, usage.end = usage.start or start, time
            if not after_gap and self._monitor.store.states[PODS].phase == "synced":
                usage.covered += time - start
            elif usage.gaps and usage.gaps[-1][1] == start:
                usage.gaps[-1] = usage.gaps[-1][0], time
            else:
                usage.gaps.append((start, time))
        self._clock = time

    def _tap(self, change: Change, old: Stored | None) -> None:
        if isinstance(old, Pod) and old.meta.uid in self._on_nodes:
            self._charge(old.meta.uid)
        if isinstance(change, Put) and isinstance(pod := change.record, Pod) and pod.node and pod.live:
            self._on_nodes[pod.meta.uid] = pod, self._usage.covered

    def _charge(self, uid: str) -> None:
        pod, covered = self._on_nodes.pop(uid)
        if seconds := self._usage.covered - covered:
            job = self._usage.jobs.setdefault(self._monitor.graph.root_of(uid), JobUsage(pod.meta.namespace))
            for resource, amount in pod.shape.requests.items():
                job.seconds[resource] = job.seconds.get(resource, 0) + amount / ONE * seconds

    def _has_strangers(self) -> bool:
        self._monitor.assemble(self._clock)
        views = self._monitor.views
        return any(uid not in views or views[uid].job.state != job.state for uid, job in self._monitor.jobs.items())

    def _attribute(self) -> None:
        self._attributed = self._clock
        self._monitor.settle(self._clock)
        for view in self._monitor.views.values():
            self._note(view)

    def _note(self, view: JobView) -> None:
        job, start = view.job, self._usage.start or self._clock
        known = self._usage.jobs.setdefault(job.uid, JobUsage(job.namespace))
        known.user, known.labels, known.queue = job.user, job.labels, view.queue.title if view.queue else known.queue
        if self._clock >= self._since and (job.state != "finished" or job.finished >= start):
            known.was_active = True
            known.failed = job.outcome == "failed"
            if known.wait is None and job.started >= start:
                known.wait = max(0, job.started - job.created)
