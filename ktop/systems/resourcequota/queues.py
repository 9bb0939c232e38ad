"""ResourceQuotas as rows with meters."""

from collections.abc import Mapping, Sequence

from ktop.kube.pod import PODS
from ktop.kube.requests import address_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import Meter, Queue, QueueKey, QueuePosition, count_jobs, uncounted
from ktop.model.system import Context
from ktop.systems.resourcequota.charges import Limit, NamespaceCharges
from ktop.systems.resourcequota.objects import NAME, QUOTAS, Quota
from ktop.systems.resourcequota.wording import settings_of


def queues_of(
    charges: NamespaceCharges, jobs: Sequence[Job], findings: Mapping[str, Finding], context: Context
) -> tuple[list[Queue], dict[str, QueuePosition]]:
    """Also the quota under which each job is listed: the one that refuses it, or else the first that covers it."""
    queues = []
    positions: dict[str, QueuePosition] = {}
    for name, quota in charges.quotas.items():
        covered = [job for job in jobs if any(quota.covers(pods.shape) for pods in job.pod_sets)]
        queue = _queue(quota, charges, covered, findings, context)
        queues.append(queue)
        for job in covered:
            is_refused_here = job.uid in findings and findings[job.uid].queue == name
            if is_refused_here or job.uid not in positions:
                positions[job.uid] = QueuePosition(queue.key)
    return queues, positions


def _queue(
    quota: Quota, charges: NamespaceCharges, jobs: Sequence[Job], findings: Mapping[str, Finding], context: Context
) -> Queue:
    name, namespace = quota.meta.name, quota.meta.namespace
    shortages = [shortage for job in jobs if job.uid in findings for shortage in findings[job.uid].shortfall]
    counted = count_jobs(jobs)
    return Queue(
        key=QueueKey(NAME, "ResourceQuota", namespace, name),
        parent=None,
        meters=_meters(quota, charges, [job for job in jobs if context.runs_nothing(job)]),
        jobs=counted if context.store.knows(PODS, namespace) else uncounted(counted),
        address=address_of(QUOTAS, quota.meta),
        settings=tuple(settings_of(quota)),
        refusing=frozenset(shortage.resource for shortage in shortages if shortage.where == name),
    )


def _meters(quota: Quota, charges: NamespaceCharges, idle_jobs: Sequence[Job]) -> tuple[Meter, ...]:
    meters = []
    for key, hard in quota.hard.items():
        limit = Limit(quota.meta.name, key)
        available = charges.available[limit] if key in quota.used else None
        idle = sum(charges.held.get(job.uid, {}).get(limit, 0) for job in idle_jobs)
        meters.append(Meter(key, None, quota.used.get(key), quota=hard, ceiling=hard, available=available, idle=idle))
    meters += [Meter(key, None, used=None) for key in quota.announced if key not in quota.hard]
    return tuple(meters)
