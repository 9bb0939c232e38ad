"""The fork in which changes are tried. It knows which jobs are new in it, and whose pods were taken away."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Stored
from ktop.kube.patches import Document
from ktop.model.doubts import Unexplained
from ktop.model.job import Job
from ktop.model.reasons import Stalled, Starting
from ktop.model.system import Judgement, KindAndRecord
from ktop.monitor.durations import Durations
from ktop.monitor.fork import Fork
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import JobView
from ktop.monitor.views import Clock
from ktop.sources.bodies import document_of
from ktop.sources.stream import Put

# Objects that are created here come after all that exist, and in the order of their changes.
_CREATION_STEP = 0.001


class Trial(Fork):
    def __init__(self, original: Monitor, now: float) -> None:
        earlier = original if isinstance(original, Trial) else None
        self.now = now
        self.new_jobs: dict[str, str] = dict(earlier.new_jobs) if earlier else {}
        """The name of each job that was submitted here, or submitted again, by uid."""
        self.evicted: set[str] = set(earlier.evicted) if earlier else set()
        """The jobs that a change has taken running pods from."""
        self._creations: int = earlier._creations if earlier else 0
        self._real_views: Mapping[str, JobView] = earlier._real_views if earlier else dict(original.views)
        super().__init__(original)

    # Objects

    def creation_time(self) -> float:
        self._creations += 1
        return self.now + self._creations * _CREATION_STEP

    def put_all(self, records: Iterable[KindAndRecord]) -> None:
        for kind, record in records:
            self.put(kind, record)

    def document(self, kind: Kind[Any], meta: Meta) -> Document | None:
        """A new copy of the object's JSON, if that is kept."""
        body = self.bodies.get(meta.uid)
        return document_of(kind, meta, body) if body else None

    def read(self, kind: Kind[Any], meta: Meta, document: Document) -> Put:
        """The object that has this JSON. Of its metadata, only the labels and annotations can differ from `meta`."""
        change = self.setup.decoder.change(kind, msgspec.Raw(msgspec.json.encode(document)))
        if not isinstance(change, Put):
            fault = change.malformed or "ktop could no longer read it"
            raise KtopError(f"That would make {kind.name} {meta.name} invalid: {fault}. Fix the change.")
        read: Any = change.record
        new_meta = replace(meta, labels=read.meta.labels, annotations=read.meta.annotations)
        return Put(kind, replace(read, meta=new_meta), body=change.body)

    # Jobs

    def job(self, uid: str, name: object) -> Job:
        self.assemble(self.now)
        if uid not in self.jobs:
            raise KtopError(f"{name} is gone by the time of that change. Leave out one of the changes that name it.")
        return self.jobs[uid]

    def job_of(self, record: Stored) -> Job | None:
        self.assemble(self.now)
        return self._job_with(record.meta.uid)

    def withdraw(self, job: Job) -> None:
        """Deletes it with all that it owns."""
        for system in self.systems:
            self.put_all(system.editor.withdrawn(self.store, job))
        self.remove_job(job.uid)
        self.assemble(self.now)
        self._ended_and_deleted.pop(job.uid, None)
        self._view_maker.forget(job.uid)
        self.views.pop(job.uid, None)

    def _replace_job(self, uid: str, old: Job | None, new: Job | None) -> None:
        # As a draft, it is judged at every gate, and not only at the one that it has reached.
        super()._replace_job(uid, old, replace(new, draft=True) if new and uid in self.new_jobs else new)

    # Judging

    def judgements_of(self, uid: str) -> list[Judgement]:
        return self._gates.judgements_of(uid)

    def durations(self) -> Durations:
        return self._estimator.durations(self.now)

    def estimating_beside(self, original: "Trial") -> Iterator[None]:
        """Refreshes the estimates of both, so that they differ only by what was changed."""
        return self._estimator.compare(original._estimator, self.views, original.views, self.now)

    def _update_view(self, uid: str, clock: Clock) -> None:
        super()._update_view(uid, clock)
        if not (view := self.views.get(uid)):
            return
        if view.finding and isinstance(view.finding.doubt, Unexplained) and self._refusal_is_stale(uid):
            finding = replace(view.finding, verdict="starts", reason=Starting(), doubt=None, evidence="computed")
            self.views[uid] = replace(view, finding=finding)

    def _refusal_is_stale(self, uid: str) -> bool:
        """A refusal that ktop could explain before the changes says nothing of the cluster after them."""
        before = self._real_views.get(uid)
        if not (before and before.finding):
            return True
        finding = before.finding
        return not isinstance(finding.doubt, Unexplained) and not isinstance(finding.reason, Starting | Stalled)

    def named_views(self) -> dict[str, JobView]:
        """With each new job as it would be shown once it was really submitted."""
        views = dict(self.views)
        for uid, name in self.new_jobs.items():
            if view := views.get(uid):
                views[uid] = replace(view, job=replace(view.job, draft=False, ref=replace(view.job.ref, name=name)))
        return views
