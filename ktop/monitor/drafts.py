"""Judges manifests as if they had just been submitted, without touching the cluster."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Ref, Stored, group_of
from ktop.kube.owner import Owner, PodSet
from ktop.kube.pod import Pod
from ktop.model.jobs import DRAFT
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import JobView, Picture
from ktop.sources.decode import Decoder, identify
from ktop.sources.documents import InputFile, documents
from ktop.sources.stream import Delete, Put


class Draft(NamedTuple):
    kind_name: str
    namespace: str
    name: str
    kind: Kind[Any] | None = None
    """None when ktop cannot size it."""
    record: Stored | None = None
    has_pods: bool = True


class Fit(NamedTuple):
    draft: Draft
    view: JobView | None
    elsewhere: Sequence[str] = ()
    """The user's other queues in which it would start now."""


def read_drafts(paths: Sequence[str], decoder: Decoder, namespace: str) -> Iterator[Draft]:
    for file in map(InputFile, paths):
        for document in documents(file):
            named = identify(document.raw)
            kinds = decoder.kinds_named(group_of(document.api_version), document.kind)
            where = str(named.namespace or namespace)
            if not (kind := next((kind for kind in kinds if kind.role == "part" and kind.name != "Event"), None)):
                yield Draft(document.kind, where, str(named.name), has_pods=b'"containers"' in bytes(document.raw))
                continue
            change = decoder.change(kind, document.raw)
            if isinstance(change, Delete):
                raise KtopError(f"{file.name}: {document.kind} {named.name}: {change.malformed}. Fix the manifest.")
            meta = change.record.meta
            fresh = _unstarted(decoder, kind, change.wire)
            yield Draft(document.kind, where, meta.name or f"{meta.prefix}*", kind if _has_size(fresh) else None, fresh)


def _unstarted(decoder: Decoder, kind: Kind[Any], wire: Object | None) -> Stored | None:
    """A manifest saved from a cluster still has its status."""
    assert wire
    fresh = type(wire)(**{name: getattr(wire, name) for name in ("metadata", "spec")})
    change = decoder.change(kind, fresh)
    return change.record if isinstance(change, Put) else None


def _has_size(record: Stored | None) -> bool:
    if isinstance(record, Pod):
        return bool(record.shape.containers)
    sets: Sequence[Any] = getattr(record, "pod_sets", ())
    return any(pods.count for pods in sets) and all(pods.shape.containers for pods in sets)


class Trial:
    def __init__(self, monitor: Monitor, now: float) -> None:
        self._monitor = monitor
        self._now = now
        self._job_kind = next(kind for kind in monitor.store.kinds if kind.key == "jobs.batch")

    def judge(self, drafts: Sequence[Draft]) -> tuple[Picture, list[Fit]]:
        """The drafts are submitted together, in order."""
        uids = [self._add(draft, f"{DRAFT}{number:06}") if draft.kind else "" for number, draft in enumerate(drafts)]
        self._monitor.assemble(self._now)
        for uid in uids:
            self._submit(uid, "")
        picture = self._monitor.snapshot(self._now)
        return picture, [
            Fit(d, picture.jobs.get(uid), self._elsewhere(uid)) for d, uid in zip(drafts, uids, strict=True)
        ]

    def _add(self, draft: Draft, uid: str) -> str:
        kind, record = draft.kind, draft.record
        assert kind and record
        old = record.meta
        meta = Meta(draft.namespace, uid, uid, self._now, old.labels, old.annotations, prefix=old.prefix or draft.name)
        if isinstance(record, Pod):  # as its own template, so that defaults apply
            kind, record = self._job_kind, Owner(meta, (PodSet("main", record.shape, 1, runs=1),))
        elif isinstance(record, Owner):
            kind = kind if kind.access == "watch" else self._job_kind
            # Manifests for Kueue are often written suspended, for Kueue to resume.
            record = replace(record, meta=meta, suspended=False)
        else:
            record = replace(record, meta=replace(meta, owner=Ref(uid, kind.group, kind.name, uid), uid=f"{uid}/claim"))  # type: ignore[type-var]
        self._monitor.apply([Put(kind, record)])
        return uid

    def _submit(self, uid: str, queue: str, only: str = "") -> None:
        monitor = self._monitor
        if job := monitor.jobs.get(uid):
            systems = (system for system in monitor.systems if only in ("", system.name))
            monitor.apply([Put(*made) for system in systems for made in system.submitted(monitor.store, job, queue)])

    def _elsewhere(self, uid: str) -> list[str]:
        monitor, found = self._monitor, []
        job = monitor.jobs.get(uid)
        for system in monitor.systems if job and job.members.owner else ():
            for queue in list(system.other_queues(monitor.store, job)) if job else ():
                self._submit(uid, queue, system.name)
                monitor.settle(self._now)
                if starts_now(monitor.views[uid]):
                    found.append(queue)
                self._submit(uid, "", system.name)
                monitor.settle(self._now)
        return found


def starts_now(view: JobView) -> bool:
    return (
        view.finding is not None
        and view.finding.verdict == "starts"
        and view.finding.cause in ("starting", "preempting")
    )
