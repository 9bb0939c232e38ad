"""Judges manifests as if they had just been submitted. It works on a fork, so the live picture never sees them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Ref, Stored
from ktop.kube.node import NAMESPACES
from ktop.kube.owner import Owner, PodSet, pod_set_annotations
from ktop.kube.owners import JOBS
from ktop.kube.pod import Pod
from ktop.kube.references import Reference
from ktop.model.as_created import as_created
from ktop.model.job import DRAFT
from ktop.model.system import System
from ktop.monitor.fork import Fork
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import JobView, Picture


class Draft(NamedTuple):
    """One object of a manifest."""

    kind: Kind[Any] | None
    record: Stored | None
    is_job: bool


class Fit(NamedTuple):
    view: JobView | None = None
    """None for what is not a job, or is one that ktop cannot size."""
    other_queues: Sequence[str] = ()
    """The user's other queues in which it would start now."""
    unverified: Sequence[Reference] = ()
    """What it names, where ktop cannot see whether that exists."""
    exists_already: bool = False


def starts_now(view: JobView) -> bool:
    finding = view.finding
    return finding is not None and finding.verdict == "starts" and finding.cause in ("starting", "preempting")


def submit_drafts(fork: Fork, drafts: Sequence[Draft], now: float, created: float) -> list[str]:
    """The jobs are submitted in order, after all else, such as their queue.

    Returns each draft's uid, which is empty for what is not a job or cannot be sized.
    """
    for kind, record, is_job in drafts:
        if kind and record and not is_job:
            _apply(fork, kind, record)
    first = max((int(uid.removeprefix(DRAFT)) + 1 for uid in fork.jobs if uid.startswith(DRAFT)), default=0)
    uids = [_create_job(fork, draft, f"{DRAFT}{number:06}", created) for number, draft in enumerate(drafts, first)]
    fork.assemble(now)
    for system in fork.systems:
        _submit(fork, system, [uid for uid in uids if uid in fork.jobs])
    return uids


def judge_drafts(monitor: Monitor, drafts: Sequence[Draft], now: float) -> tuple[Picture, list[Fit]]:
    fork = Fork(monitor)
    uids = submit_drafts(fork, drafts, now, created=now)
    submitted = [uid for uid in uids if uid in fork.jobs]
    picture = fork.snapshot(now)
    other_queues = _queues_that_start_them(fork, submitted, now)

    fits = []
    for uid, is_taken in zip(uids, names_taken(monitor, drafts), strict=True):
        if not (view := picture.jobs.get(uid)):
            fits.append(Fit())
            continue
        unverified = [r for r in view.job.references if not _is_verified(fork, r, view.job.namespace)]
        fits.append(Fit(view, other_queues[uid], unverified, is_taken))
    return picture, fits


def _apply(fork: Fork, kind: Kind[Any], record: Stored) -> None:
    """An object that may already exist unseen is left out, unless only its name matters."""
    if not (kind.noun or fork.store.knows(kind, record.meta.namespace)):
        return
    for system in fork.systems:
        record = system.with_status(fork.store, kind, record)
    fork.put(kind, record)


def _has_size(record: Stored) -> bool:
    if isinstance(record, Pod):
        return bool(record.shape.containers)
    pod_sets: Sequence[Any] = getattr(record, "pod_sets", ())
    return any(pods.count for pods in pod_sets) and all(pods.shape.containers for pods in pod_sets)


def _create_job(fork: Fork, draft: Draft, uid: str, now: float) -> str:
    """The uid is also its name, so that it replaces no job of the cluster's."""
    kind, record = draft.kind, draft.record
    if not (kind and record and draft.is_job and _has_size(record)):
        return ""
    written = record.meta
    meta = Meta(
        namespace=written.namespace,
        name=uid,
        uid=uid,
        created=now,
        labels=written.labels,
        annotations=written.annotations,
        prefix=written.prefix or written.name,
    )
    if isinstance(record, Pod):
        # As a Job of one pod, so that it is sized like a template and gets the API server's defaults.
        annotations = pod_set_annotations(written.annotations)
        # Unlike a Job's template, a pod has been through admission by the time that a queue sees it.
        shape = as_created(fork.store, written.namespace, record.shape)
        pod_set = PodSet("main", shape, count=1, runs=1, references=record.references, annotations=annotations)
        fork.put(JOBS, Owner(meta, (pod_set,)))
    elif isinstance(record, Owner):
        # A CronJob is not watched, and stands for the next Job that it creates.
        fork.put(kind if kind.access == "watch" else JOBS, replace(record, meta=meta))
    else:
        # A queueing system's own object, such as a Workload, is the only part of its job.
        meta = replace(meta, uid=f"{uid}/part", owner=Ref(uid, kind.group, kind.name, uid))
        fork.put(kind, replace(record, meta=meta))  # type: ignore[type-var]
    return uid


def _submit(fork: Fork, system: System, uids: Iterable[str], queue: str = "") -> None:
    for uid in uids:
        for kind, record in list(system.submitted(fork.store, fork.jobs[uid], queue)):
            fork.put(kind, record)


def _queues_that_start_them(fork: Fork, uids: Sequence[str], now: float) -> defaultdict[str, list[str]]:
    """The jobs that wait are moved to another queue together, so the advice holds even if all of it is taken."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for system in fork.systems:
        moves: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
        for uid in uids:
            if fork.jobs[uid].members.owner:
                for queue in system.other_queues(fork.store, fork.jobs[uid]):
                    moves[queue, starts_now(fork.views[uid])].append(uid)
        for (queue, _), moved in sorted(moves.items()):
            trial = Fork(fork)
            _submit(trial, system, moved, queue)
            trial.settle(now)
            for uid in moved:
                if starts_now(trial.views[uid]):
                    found[uid].append(queue)
    return found


def _is_verified(fork: Fork, reference: Reference, namespace: str) -> bool:
    kind = reference.kind
    exists = fork.store.get(kind, reference.name, namespace if kind.namespaced else "")
    if kind is NAMESPACES:
        # A dump may have only some namespaces, so one that it lacks is merely in doubt.
        return bool(exists) or fork.store.has_all(kind) or not fork.store.has_seen(kind)
    return bool(exists) or fork.store.has_seen(kind, namespace)


def names_taken(monitor: Monitor, drafts: Sequence[Draft]) -> Iterator[bool]:
    """For each, whether the cluster or an earlier draft has an object of its name."""
    earlier = set()
    for kind, record, _ in drafts:
        if not (kind and record and record.meta.name):
            yield False
            continue
        name = kind, record.meta.name, record.meta.namespace
        yield name in earlier or (kind.access == "watch" and monitor.store.get(*name) is not None)
        earlier.add(name)
