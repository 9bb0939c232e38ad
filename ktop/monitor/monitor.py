"""Applies changes, judges what they touched, and makes pictures. Time is an input, and nothing here waits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from ktop.kube.event import EVENTS, Event
from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import Stored
from ktop.kube.metrics import POD_METRICS
from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts
from ktop.model.cluster import has_autoscaler
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.jobs import REFUSAL_LIFETIME, JobBuilder
from ktop.model.owners import OwnerGraph
from ktop.model.queues import Line, NodeRoom, Queue, QueueKey, Seat
from ktop.model.store import Store
from ktop.model.system import Context, System
from ktop.monitor.estimates import Estimator
from ktop.monitor.gates import Gate, hindrances
from ktop.monitor.history import History
from ktop.monitor.merge import LOADING, after_waiting, clear_since, merge
from ktop.monitor.picture import Estimate, JobView, Origin, Picture
from ktop.monitor.setup import Setup
from ktop.sources.stream import Change, Delete, Prune, Put, SetState, key_of

# Jobs are shown without verdicts only if the kinds that decide them are this late.
_PATIENCE_SECONDS = 3
_NO_SEAT = Seat(None)
# Shared by all monitors, so that a seek or another context never repeats a revision.
_revisions = count(1)
Tap = Callable[[Change, Stored | None], None]


class Monitor:
    def __init__(self, setup: Setup, origin: Origin) -> None:
        self.origin = origin
        self._setup = setup
        self.systems: Sequence[System] = setup.systems
        self.store = Store(setup.kinds)
        self.graph = OwnerGraph([system.adopt for system in setup.systems])
        self.jobs: dict[str, Job] = {}
        self.views: dict[str, JobView] = {}
        self.history = History()
        self.tap: Tap | None = None
        """Hears of each change that changed something, with the record that it replaced."""
        self.on_job: list[Callable[[Job | None, Job | None], None]] = []
        """Each hears of every change to a job, old and new, even one that no picture shows."""
        self.is_dirty = True
        self._now = 0.0
        self._ended_unseen: dict[str, Job] = {}
        """Jobs that ended and were deleted since the last picture."""
        self._estimator = Estimator(self.jobs, self.history)
        self._builder = JobBuilder(self.store, self.graph, setup.systems, setup.users)
        self._gates = [Gate(system, self.store) for system in setup.systems]
        self._queues: dict[QueueKey, Queue] = {}
        self._nodes: Sequence[NodeRoom] = ()
        self._using: dict[tuple[str, str], Amounts] | None = None
        self._unmerged: set[str] = set()
        self._clear: dict[str, tuple[str | None, float]] = {}
        self._alarms: dict[str, float] = {}
        self._has_jobs = False
        self._parts_loaded: float | None = None
        self._revision = 0

    def fork(self) -> "Monitor":
        """A copy in which objects can be added, changed and removed. Neither it nor this one affects the other."""
        fork = Monitor(self._setup, self.origin)
        fork.store, fork.graph, fork.history = self.store.fork(), self.graph.fork(), self.history.fork()
        fork.jobs, fork.views = dict(self.jobs), dict(self.views)
        fork._estimator = Estimator(fork.jobs, fork.history)
        fork._builder = JobBuilder(fork.store, fork.graph, self.systems, self._setup.users)
        fork._gates = [gate.fork(fork.store) for gate in self._gates]
        fork._queues, fork._nodes, fork._has_jobs = self._queues, self._nodes, self._has_jobs
        fork._unmerged, fork._clear, fork._alarms = set(self._unmerged), dict(self._clear), dict(self._alarms)
        return fork

    def apply(self, changes: Iterable[Change]) -> None:
        store = self.store
        for change in changes:
            if isinstance(change, SetState):
                self._set_state(change)
            elif isinstance(change, Prune):
                gone = [k for k in store.keys(change.kind) if k not in change.keep and change.namespace in (None, k[0])]
                self.apply(Delete(change.kind, *key) for key in gone)
            else:
                self._edit(change)

    def _edit(self, change: Put | Delete) -> None:
        kind, key, store = change.kind, key_of(change), self.store
        fault = change.malformed if isinstance(change, Delete) else ""
        if (fault or store.malformed) and store.mark_malformed(kind, key, fault):
            self._rejudge_everything()
        if isinstance(change, Delete) and kind.role == "part" and self._has_jobs:
            self._see_the_end_of(store.get(kind, change.name, change.namespace))
        if not (edit := store.replace(kind, key, change.record if isinstance(change, Put) else None)):
            return
        self.is_dirty = True
        if self.tap:
            self.tap(change, edit.old)
        if kind.role == "part":
            self.graph.apply(edit)
        elif kind.role == "defaults":
            self._builder.forget_defaults()
            if self._has_jobs:
                self.graph.touch_namespace(key[0] or None)
        elif kind is POD_METRICS:
            self._using = None
        if self._has_jobs or kind.role != "part":
            for gate in self._gates:
                gate.note_edit(edit)

    def _see_the_end_of(self, record: Stored | None) -> None:
        """A job may end and be cleaned up between two pictures, so it is built once more before its objects go."""
        if not record or isinstance(record, Event):
            return
        uid = self.graph.root_of(record.meta.uid)
        job = self.jobs.get(uid)
        is_the_job = uid == record.meta.uid
        # Building costs a pass over the job's pods, so a pod's deletion causes it only if the pod has news.
        has_news = isinstance(record, Pod) and (
            not job or (record.failure and not job.failure) or (record.started and not job.started)
        )
        is_last_pod = isinstance(record, Pod) and len(self.graph.children(uid)) == 1
        if is_the_job or has_news or is_last_pod:
            self._build([uid], self._now)

    def _set_state(self, change: SetState) -> None:
        kind, new = change
        if (old := self.store.states[kind]) == new:
            return
        self.store.states[kind], self.is_dirty = new, True
        if self.tap:
            self.tap(change, None)
        if new.phase in ("forbidden", "absent") or new.namespaces is not None:
            self.apply([Delete(kind, *key) for key in self.store.keys(kind) if key[0] not in (new.namespaces or ())])
        if old.since != new.since:
            self._unmerged.update(self._clear)
        if _reach(old) != _reach(new):
            if self._has_jobs:
                self.graph.touch_namespace(None)
            if self._has_jobs or kind.role != "part":
                self._rejudge_everything()

    def _rejudge_everything(self) -> None:
        self.is_dirty = True
        self._unmerged.update(self.jobs)
        for gate in self._gates:
            gate.note_everything()

    @property
    def loading(self) -> list[Kind[Any]]:
        return [kind for kind, state in self.store.states.items() if state.phase == "loading"]

    @property
    def next_alarm(self) -> float | None:
        """When the picture changes even if the cluster does not."""
        patience = self._parts_loaded + _PATIENCE_SECONDS if self._parts_loaded and not self._has_jobs else 0
        return min(
            filter(None, [patience, *self._alarms.values(), *(gate.expires for gate in self._gates)]), default=None
        )

    def assemble(self, now: float) -> None:
        """Brings the jobs up to date, without judging them."""
        self._now = now
        loading = self.loading
        if any(kind.role == "part" and kind is not EVENTS for kind in loading):
            return
        if not self._has_jobs:
            self._parts_loaded = self._parts_loaded or now
            if loading and now < self._parts_loaded + _PATIENCE_SECONDS:
                return
            self._has_jobs = True
            self._rejudge_everything()
        for uid in [uid for uid, due in self._alarms.items() if due <= now]:
            del self._alarms[uid]
            self.graph.touch(uid)
            self._unmerged.add(uid)
        self._build(self.graph.take_touched(), now)

    def _build(self, uids: Iterable[str], now: float) -> None:
        for uid in uids:
            old, new = self.jobs.get(uid), self._builder.build(uid, now)
            if old and new and old.failure and not new.failure:
                new = replace(new, failure=old.failure)  # its controller deleted the pod that told of it
            if new:
                self.jobs[uid] = new
            elif not self.jobs.pop(uid, None):
                continue
            elif old and old.outcome:
                self._ended_unseen[uid] = old
            if old and new and replace(old, members=new.members) == new:
                if view := self.views.get(uid):
                    self.views[uid] = replace(view, job=new)
                continue
            if new:
                self.history.learn(new)
            for listener in self.on_job:
                listener(old, new)
            self._unmerged.add(uid)
            for gate in self._gates:
                gate.note_job(uid, new)

    def settle(self, now: float) -> None:
        self.assemble(now)
        self.is_dirty = False
        changed_queues = self._judge(now)
        unmerged, self._unmerged = self._unmerged, set()
        is_loading = bool(self.loading)
        # Time in which nothing could be seen is no sign that nothing happened.
        seen_until = min([now, *(state.since for state in self.store.states.values() if state.since)])
        if unmerged or changed_queues:
            self._revision = next(_revisions)
        for uid in sorted(unmerged):
            old, job = self.views.get(uid), self.jobs.get(uid)
            self._alarms.pop(uid, None)
            if ended := self._ended_unseen.pop(uid, None):
                last = JobView(ended, old.queue if old else None)
                self.history.observe(old, last, now, self._name_of)
                old = last
            if job:
                self.views[uid] = self._view(job, old, is_loading, now, seen_until)
            else:
                self.views.pop(uid, None)
                self._clear.pop(uid, None)
            self.history.observe(old, self.views.get(uid), now, self._name_of)
        self.history.is_watching = self._has_jobs and not is_loading
        for key in changed_queues if self._has_jobs else ():
            self.history.sample(key, self._queues.get(key), now)

    def _judge(self, now: float) -> set[QueueKey]:
        """From the inside out, since a holder that cannot run never gives its quota back."""
        gone: dict[QueueKey, None] = {}
        fresh: dict[QueueKey, Queue] = {}
        for index in reversed(range(len(self._gates))):
            gate = self._gates[index]
            context = Context(self.store, self.jobs, hindrances(self._gates[index + 1 :]), now)
            for scope, old, new, members in gate.judge(context):
                gone |= dict.fromkeys(queue.key for queue in old.queues)
                fresh |= {queue.key: queue if self._has_jobs else replace(queue, line=Line()) for queue in new.queues}
                self._unmerged |= members if old.unchecked != new.unchecked else set()
                self._unmerged.update(_differing(old.findings, new.findings), _differing(old.seats, new.seats))
                self._estimator.note((index, scope), new)
                if old.nodes or new.nodes:
                    self._nodes = new.nodes
            for uid in self._unmerged if index else ():
                if gate.update_hindrance(uid, job := self.jobs.get(uid)):
                    for outer in self._gates[:index]:
                        outer.note_job(uid, job)
        changed = {key for key in (*gone, *fresh) if self._queues.get(key) != fresh.get(key)}
        if changed:
            self._queues = {key: queue for key, queue in self._queues.items() if key not in gone} | fresh
        return changed

    def _view(self, job: Job, old: JobView | None, is_loading: bool, now: float, seen_until: float) -> JobView:
        uid = job.ref.uid
        judged = [judgement for gate in self._gates for judgement in gate.judgements_of(uid)]
        seat = next((judgement.seats[uid] for judgement in judged if uid in judgement.seats), _NO_SEAT)
        if job.refusal and not job.members.owner:
            self._alarms[uid] = job.refusal.time + REFUSAL_LIFETIME
        if not job.waits:
            self._clear.pop(uid, None)
            return JobView(job, seat.queue, idle=bool(job.trouble and job.live))
        if is_loading:
            return JobView(job, seat.queue, None, LOADING)
        findings = [judgement.findings[uid] for judgement in judged if uid in judgement.findings]
        finding, passed_over = merge(job, findings)
        unchecked = {*passed_over, *(name for judgement in judged for name in judgement.unchecked)} - {finding.gate}
        if finding.cause == "starting":
            finding = self._timed(job, finding, old.finding if old else None, now, seen_until)
        else:
            self._clear.pop(uid, None)
        holds_quota = not job.queued and bool(job.tickets or (seat.queue and job.live))
        held_up = job.state == "waiting" and finding.cause != "starting" and any(uid in g.hindered for g in self._gates)
        return JobView(
            job,
            seat.queue,
            seat.position,
            finding,
            tuple(sorted(unchecked)),
            holds_quota and (held_up or bool(job.trouble)),
        )

    def _timed(self, job: Job, finding: Finding, before: Finding | None, now: float, seen_until: float) -> Finding:
        gate, clear = self._clear.get(job.uid, (None, 0))
        if not clear or gate != finding.gate:
            seen_held_up = before is not None and before.cause != "loading"
            clear = now if seen_held_up else min(now, clear_since(job, finding))
            self._clear[job.uid] = finding.gate, clear
        finding, due = after_waiting(job, finding, clear, seen_until)
        if due > now:
            self._alarms[job.uid] = min(due, self._alarms.get(job.uid, due))
        return finding

    def _name_of(self, uid: str) -> str:
        job = self.jobs.get(self.graph.root_of(uid))
        return f"{job.namespace}/{job.name}" if job else ""

    def estimating(self, now: float, everything: bool = False) -> Iterator[None]:
        """Refreshes the estimates that are due, pausing between small pieces of work."""
        if not self.loading:
            yield from self._estimator.refresh(self.views, now, everything)

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        return self._estimator.estimates

    @property
    def next_estimate(self) -> float | None:
        return None if self.loading else self._estimator.next_due

    def picture(self, now: float, notice: str = "") -> Picture:
        store = self.store
        if self._using is None:
            self._using = {(m.meta.namespace, m.meta.name): m.using for m in store.all(POD_METRICS)}
        return Picture(
            origin=self.origin,
            time=now,
            revision=self._revision,
            has_jobs=self._has_jobs,
            jobs=dict(self.views),
            queues=self._queues,
            estimates=self.estimates,
            nodes=self._nodes,
            pools={name: labels for system in self.systems for name, labels in system.pools(store).items()},
            autoscaled=has_autoscaler(store),
            using=self._using,
            states=dict(store.states),
            counts={kind: len(store.all(kind)) for kind in store.kinds},
            malformed=sorted(
                f"{kind.name} {'/'.join(filter(None, key))}: {why}" for (kind, key), why in store.malformed.items()
            ),
            titles={system.name: system.title for system in self.systems},
            history=self.history.queues(),
            activity=self.history.activity(),
            timelines=self.history.timelines(),
            notice=notice,
        )

    def snapshot(self, now: float) -> Picture:
        """The whole picture at once, estimates included."""
        self.settle(now)
        for _ in self.estimating(now, everything=True):
            pass
        return self.picture(now)


def _reach(state: KindState) -> tuple[object, ...]:
    return state.has_data, state.none_in_file, state.namespaces, state.phase == "absent", state.phase == "loading"


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [uid for uid, value in new.items() if old.get(uid) != value] + [uid for uid in old if uid not in new]
