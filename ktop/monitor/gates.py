"""Remembers each system's judgements, and judges again only the scopes that a change touched."""

from collections.abc import Iterator, Mapping, Sequence

from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.store import Edit, Store
from ktop.model.system import EVERY_SCOPE, Context, Hindrance, Judgement, Scope, System

_NOTHING = Judgement()


class Gate:
    def __init__(self, system: System, store: Store) -> None:
        self.system = system
        self.judgements: dict[Scope, Judgement] = {}
        self.hindered: dict[str, Hindrance] = {}
        self._store = store
        self._members: dict[Scope, set[str]] = {}
        self._scopes: dict[str, tuple[Scope, ...]] = {}
        self._shared: dict[tuple[Scope, ...], tuple[Scope, ...]] = {}
        self._dirty: set[Scope] = {EVERY_SCOPE}

    def fork(self, store: Store) -> "Gate":
        fork = Gate(self.system, store)
        fork.judgements = dict(self.judgements)
        fork.hindered = dict(self.hindered)
        fork._members = {scope: set(members) for scope, members in self._members.items()}
        fork._scopes = dict(self._scopes)
        fork._dirty = set(self._dirty)
        return fork

    def note_edit(self, edit: Edit) -> None:
        if EVERY_SCOPE not in self._dirty:
            self._dirty.update(self.system.touched_by(self._store, edit))

    def note_job(self, uid: str, job: Job | None) -> None:
        if EVERY_SCOPE in self._dirty:
            return
        for scope in self._scopes.pop(uid, ()):
            self._members[scope].discard(uid)
            self._dirty.add(scope)
        if job and (scopes := tuple(self.system.scopes_of(self._store, job))):
            self._scopes[uid] = self._shared.setdefault(scopes, scopes)
            for scope in scopes:
                self._members.setdefault(scope, set()).add(uid)
                self._dirty.add(scope)

    def note_everything(self) -> None:
        self._dirty.add(EVERY_SCOPE)

    def judgements_of(self, uid: str) -> list[Judgement]:
        return [self.judgements.get(scope, _NOTHING) for scope in self._scopes.get(uid, ())]

    @property
    def expires(self) -> float:
        return min(filter(None, (judgement.expires for judgement in self.judgements.values())), default=0)

    def judge(self, context: Context) -> Iterator[tuple[Scope, Judgement, Judgement, set[str]]]:
        """Each scope judged again, with its old and new judgements and its jobs."""
        self._dirty.update(s for s, judgement in self.judgements.items() if 0 < judgement.expires <= context.now)
        if EVERY_SCOPE in self._dirty:
            self._members, self._scopes, self._shared = {}, {}, {}
            self._dirty = {*self.judgements, *self.system.all_scopes(self._store)}
            for uid, job in context.all_jobs.items():
                self.note_job(uid, job)
        dirty, self._dirty = self._dirty, set()
        for scope in dirty:
            members = self._members.get(scope, set())
            old = self.judgements.pop(scope, _NOTHING)
            new = self.system.judge(scope, [context.all_jobs[uid] for uid in sorted(members)], context)
            if members or new.queues or new.nodes:
                self.judgements[scope] = new
            else:
                self._members.pop(scope, None)
                self._shared.pop((scope,), None)
            yield scope, old, new, members

    def findings_of(self, uid: str) -> Iterator[Finding]:
        return (judgement.findings[uid] for judgement in self.judgements_of(uid) if uid in judgement.findings)

    def update_hindrance(self, uid: str, job: Job | None) -> bool:
        """Whether what the gates further out should know of this job has changed."""
        old = self.hindered.pop(uid, None)
        for finding in self.findings_of(uid) if job and job.waits else ():
            if finding.verdict in ("never", "stuck") or finding.missing:
                self.hindered[uid] = "cannot-run"
            elif finding.cause != "starting" and not finding.blind and job and not job.queued:
                self.hindered.setdefault(uid, "waits")
        return old != self.hindered.get(uid)


def hindrances(gates: Sequence[Gate]) -> Mapping[str, Hindrance]:
    merged: dict[str, Hindrance] = {}
    for gate in gates:
        merged |= {uid: found for uid, found in gate.hindered.items() if merged.get(uid) != "cannot-run"}
    return merged
