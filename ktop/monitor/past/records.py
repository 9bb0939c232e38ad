"""What a job's objects tell at one moment, as a record. It takes nothing that a recording leaves out."""

from functools import lru_cache

from ktop.kube.accelerators import is_accelerator, may_hold_accelerators
from ktop.kube.meta import RECENT, shared
from ktop.kube.node import NODES
from ktop.kube.quantity import as_number, total
from ktop.kube.topology import accelerator_model
from ktop.model.job import Job
from ktop.model.owners import OwnerGraph
from ktop.model.queues import QueueKey
from ktop.model.store import Store
from ktop.monitor.progress import Progress
from ktop.sources.history.job_record import Ending, JobRecord, PastEviction, QueueName, Request
from ktop.sources.history.stretches import Figures

_LONGEST_TEXT = 400


def bare_record(job: Job) -> JobRecord:
    return JobRecord(uid=job.uid, namespace=job.namespace, group=job.ref.group, kind=job.ref.kind, name=job.name)


def record_of(progress: Progress, queue: QueueKey | None, graph: OwnerGraph, seen: float) -> JobRecord:
    """That of a finished job does not depend on when it was seen, so storing it again writes nothing."""
    job = progress.job
    started = job.started if progress.has_run else 0
    return JobRecord(
        uid=job.uid,
        namespace=job.namespace,
        group=job.ref.group,
        kind=job.ref.kind,
        name=job.name,
        user=job.user,
        family=job.family.name,
        request=Request(
            as_of=job.finished if job.outcome else seen,
            queue=shared(QueueName(*queue)) if queue else None,
            labels=job.labels,
            amounts=_as_figures(tuple(job.requests.items())),
            pods=job.pod_count,
        ),
        flavors=_flavors(job),
        submitted=job.created,
        admitted=job.admitted,
        first_ran=started if job.members.pods else 0,
        taken_up=0 if job.members.pods else started,
        ending=_ending(job),
        last_seen=0 if job.outcome else seen,
        evictions=_evictions(job, graph),
    )


@lru_cache(maxsize=RECENT)
def _as_figures(amounts: tuple[tuple[str, int], ...]) -> Figures:
    """Jobs of one size share them."""
    return {resource: as_number(amount) for resource, amount in amounts}


def _flavors(job: Job) -> tuple[str, ...]:
    """Those of its accelerators, if it has any."""
    given = [pair for admission in job.admissions for pair in admission.flavors]
    of_accelerators = {flavor for resource, flavor in given if is_accelerator(resource)}
    return tuple(sorted(of_accelerators or {flavor for _, flavor in given}))


def _ending(job: Job) -> Ending | None:
    if not job.outcome:
        return None
    reason = job.trouble[:_LONGEST_TEXT]
    if job.outcome == "succeeded" or not job.failure:
        return Ending(job.finished, job.outcome, reason=reason)
    return Ending(
        time=job.finished,
        outcome=job.outcome,
        exit_code=job.failure.exit_code,
        reason=reason or job.failure.reason,
        pod=job.failure.pod,
        container=job.failure.container,
    )


def _evictions(job: Job, graph: OwnerGraph) -> tuple[PastEviction, ...]:
    if not (eviction := job.eviction):
        return ()
    # Admitting a job again overwrites the time of its eviction.
    is_admitted_again = any(each.eviction and each.admitted >= eviction.time for each in job.admissions)
    preemptor = graph.records.get(graph.root_of(eviction.by)) if eviction.by else None
    past = PastEviction(
        time=0 if is_admitted_again else eviction.time,
        was_preempted=eviction.preempted,
        by=f"{preemptor.meta.namespace}/{preemptor.meta.name}" if preemptor else "",
        text=eviction.text[:_LONGEST_TEXT],
    )
    return (past,)


def held_on_nodes(job: Job) -> Figures:
    held = total((pod.shape.requests, 1) for pod in job.placed_pods)
    return _as_figures(tuple(pair for pair in held.items() if pair[1]))


def models_under(job: Job, store: Store) -> tuple[str, ...]:
    names = {pod.node for pod in job.members.pods if pod.node and may_hold_accelerators(pod.shape)}
    nodes = filter(None, (store.get(NODES, name) for name in names))
    return tuple(sorted({accelerator_model(node) for node in nodes} - {""}))
