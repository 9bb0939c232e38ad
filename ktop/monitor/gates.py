"""Passes the jobs through every system, and judges again only the scopes that a change touched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.kept import Kept
from ktop.model.queues import NodeRoom, Queue, QueueKey
from ktop.model.reasons import Starting
from ktop.model.store import Edit, Store
from ktop.model.system import EVERY_SCOPE, Context, Judgement, PodOutlook, Scope, System
from ktop.model.witnesses import Witnesses
from ktop.monitor.right_of_way import give_way
from ktop.monitor.self_check import checked

_NOTHING = Judgement()
_MOST_KEPT_FOR_EACH_JOB = 2


class _Rejudged(NamedTuple):
    scope: Scope
    old: Judgement
    new: Judgement
    jobs: set[str]


class _Gate:
    """One system, with its last judgement of each scope."""

    def __init__(self, system: System, store: Store) -> None:
        self.system = system
        self.judgements: dict[Scope, Judgement] = {}
        self.pod_outlooks: dict[str, PodOutlook] = {}
        self.dirty: set[Scope] = {EVERY_SCOPE}
        self._store = store
        self._kept: dict[Scope, Kept] = {}
        self._jobs_in: dict[Scope, set[str]] = {}
        self._scopes_of: dict[str, tuple[Scope, ...]] = {}
        self._shared_tuples: dict[tuple[Scope, ...], tuple[Scope, ...]] = {}

    def fork(self, store: Store) -> "_Gate":
        fork = _Gate(self.system, store)
        fork.judgements = dict(self.judgements)
        fork.pod_outlooks = dict(self.pod_outlooks)
        fork.dirty = set(self.dirty)
        fork._kept = {scope: kept.fork() for scope, kept in self._kept.items()}
        fork._jobs_in = {scope: set(jobs) for scope, jobs in self._jobs_in.items()}
        fork._scopes_of = dict(self._scopes_of)
        return fork

    def note_edit(self, edit: Edit) -> None:
        if EVERY_SCOPE not in self.dirty:
            self.dirty.update(self.system.touched_by(self._store, edit))

    def note_job(self, uid: str, job: Job | None) -> None:
        if EVERY_SCOPE in self.dirty:
            return
        for scope in self._scopes_of.pop(uid, ()):
            self._jobs_in[scope].discard(uid)
            self.dirty.add(scope)
        if job and (scopes := tuple(self.system.scopes_of(self._store, job))):
            self._scopes_of[uid] = self._shared_tuples.setdefault(scopes, scopes)
            for scope in scopes:
                self._jobs_in.setdefault(scope, set()).add(uid)
                self.dirty.add(scope)

    def judgements_of(self, uid: str) -> list[Judgement]:
        return [self.judgements.get(scope, _NOTHING) for scope in self._scopes_of.get(uid, ())]

    def judge(self, context: Context) -> Iterator[_Rejudged]:
        self.dirty.update(scope for scope, last in self.judgements.items() if 0 < last.expires <= context.now)
        if EVERY_SCOPE in self.dirty:
            self._kept = {}
            self._sort_into_scopes(context.all_jobs)
        dirty, self.dirty = self.dirty, set()
        for scope in dirty:
            give_way()
            uids = self._jobs_in.get(scope, set())
            old = self.judgements.pop(scope, _NOTHING)
            jobs = [context.all_jobs[uid] for uid in sorted(uids)]
            kept = self._kept.pop(scope, None) or Kept()
            new = checked(self.system.judge(scope, jobs, context._replace(kept=kept)), context)
            if new.new_scheduler:
                kept.drop_tables_larger_than(_MOST_KEPT_FOR_EACH_JOB * len(jobs))
                self._kept[scope] = kept
            if uids or new.queues or new.nodes:
                self.judgements[scope] = new
            else:
                self._jobs_in.pop(scope, None)
                self._shared_tuples.pop((scope,), None)
            yield _Rejudged(scope, old, new, uids)

    def _sort_into_scopes(self, jobs: Mapping[str, Job]) -> None:
        self._jobs_in, self._scopes_of, self._shared_tuples = {}, {}, {}
        self.dirty = {*self.judgements, *self.system.all_scopes(self._store)}
        for uid, job in jobs.items():
            self.note_job(uid, job)

    def update_pod_outlook(self, uid: str, job: Job | None) -> bool:
        """Returns whether it has changed, in which case the systems further out must judge the job again."""
        old = self.pod_outlooks.pop(uid, None)
        if job and job.waits:
            findings = [each.findings[uid] for each in self.judgements_of(uid) if uid in each.findings]
            if any(map(_cannot_run, findings)):
                self.pod_outlooks[uid] = "cannot-run"
            elif any(map(_is_delayed, findings)) and not job.queued:
                is_sure = all(finding.verdict == "starts" for finding in findings)
                self.pod_outlooks[uid] = "delayed" if is_sure else "in-doubt"
        return old != self.pod_outlooks.get(uid)


def _cannot_run(finding: Finding) -> bool:
    return finding.verdict in ("never", "stuck") or finding.reason.stops_its_pods


def _is_delayed(finding: Finding) -> bool:
    return not isinstance(finding.reason, Starting) and not finding.is_blind


@dataclass
class Changes:
    """What one round of judging changed."""

    jobs: set[str]
    queues: set[QueueKey] = field(default_factory=set)
    judgements: dict[tuple[str, Scope], Judgement] = field(default_factory=dict)
    """By system and scope."""


class Gates:
    def __init__(self, systems: Sequence[System], store: Store) -> None:
        self.queues: Mapping[QueueKey, Queue] = {}
        """Replaced and never changed, so that pictures can share it."""
        self.nodes: Sequence[NodeRoom] = ()
        self._store = store
        self._gates = [_Gate(system, store) for system in systems]
        self._shared_devices = tuple(prefix for system in systems for prefix in system.shared_devices)

    def fork(self, store: Store) -> "Gates":
        fork = Gates([gate.system for gate in self._gates], store)
        fork.queues, fork.nodes = self.queues, self.nodes
        fork._gates = [gate.fork(store) for gate in self._gates]
        return fork

    def note_edit(self, edit: Edit) -> None:
        for gate in self._gates:
            gate.note_edit(edit)

    def note_job(self, uid: str, old: Job | None, new: Job | None) -> None:
        for gate in self._gates:
            if not old or not new or gate.system.minds(old, new):
                gate.note_job(uid, new)

    def note_everything(self) -> None:
        for gate in self._gates:
            gate.dirty.add(EVERY_SCOPE)

    def judgements_of(self, uid: str) -> list[Judgement]:
        """From the outermost system in."""
        return [judgement for gate in self._gates for judgement in gate.judgements_of(uid)]

    def has_pod_outlook(self, uid: str) -> bool:
        return any(uid in gate.pod_outlooks for gate in self._gates)

    def expiry_times(self) -> Iterator[float]:
        return (each.expires for gate in self._gates for each in gate.judgements.values() if each.expires)

    def judge(self, jobs: Mapping[str, Job], changed_jobs: set[str], now: float) -> Changes:
        """From the inside out, since a holder that cannot run never gives its quota back."""
        changes = Changes(changed_jobs)
        old_queues: set[QueueKey] = set()
        new_queues: dict[QueueKey, Queue] = {}
        pod_outlooks: dict[str, PodOutlook] = {}
        witnesses = Witnesses(self._store, jobs)
        for index, gate in reversed(list(enumerate(self._gates))):
            context = Context(
                store=self._store,
                all_jobs=jobs,
                pod_outlooks=pod_outlooks,
                now=now,
                witnesses=witnesses,
                kept=Kept(),
                shared_devices=self._shared_devices,
            )
            for rejudged in gate.judge(context):
                old_queues.update(queue.key for queue in rejudged.old.queues)
                new_queues.update((queue.key, queue) for queue in rejudged.new.queues)
                changes.jobs.update(_jobs_affected(rejudged))
                changes.judgements[gate.system.name, rejudged.scope] = rejudged.new
                if rejudged.old.nodes or rejudged.new.nodes:
                    self.nodes = rejudged.new.nodes
            if outer_gates := self._gates[:index]:
                _pass_outwards(gate, outer_gates, changes.jobs, jobs)
                pod_outlooks = _worse_of(pod_outlooks, gate.pod_outlooks)
        changes.queues = {key for key in (*old_queues, *new_queues) if self.queues.get(key) != new_queues.get(key)}
        if changes.queues:
            self.queues = {key: queue for key, queue in self.queues.items() if key not in old_queues} | new_queues
        return changes


def _pass_outwards(gate: _Gate, outer_gates: Sequence[_Gate], uids: set[str], jobs: Mapping[str, Job]) -> None:
    for uid in uids:
        if gate.update_pod_outlook(uid, jobs.get(uid)):
            for outer in outer_gates:
                outer.note_job(uid, jobs.get(uid))


def _worse_of(first: dict[str, PodOutlook], second: Mapping[str, PodOutlook]) -> dict[str, PodOutlook]:
    return first | {
        uid: outlook
        for uid, outlook in second.items()
        if outlook == "cannot-run" or first.get(uid, "delayed") == "delayed"
    }


def _jobs_affected(rejudged: _Rejudged) -> Iterator[str]:
    old, new = rejudged.old, rejudged.new
    if old.unchecked != new.unchecked:
        yield from rejudged.jobs
    yield from _differing(old.findings, new.findings)
    yield from _differing(old.positions, new.positions)


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [uid for uid, value in new.items() if old.get(uid) != value] + [uid for uid in old if uid not in new]
