"""KAI's Queues as rows with meters."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ktop.kube.pod import PODS
from ktop.kube.quantity import is_unlimited
from ktop.kube.requests import address_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import FairShare, Meter, Queue, QueueKey, count_jobs, uncounted
from ktop.model.system import Context
from ktop.systems.kai.gang_builder import JobGang
from ktop.systems.kai.ledger import Ledger
from ktop.systems.kai.names import NAME
from ktop.systems.kai.pod_group import POD_GROUPS
from ktop.systems.kai.quantities import NOTHING, RESOURCES, Quantities
from ktop.systems.kai.queue import QUEUES, KaiQueue
from ktop.systems.kai.wording import queue_settings


def queue_key(name: str) -> QueueKey:
    return QueueKey(NAME, QUEUES.name, "", name)


def queue_rows(
    ledger: Ledger,
    knows_fair_shares: bool,
    jobs: Sequence[Job],
    job_gangs: Sequence[JobGang],
    findings: Mapping[str, Finding],
    context: Context,
) -> Iterator[Queue]:
    tree, store = ledger.tree, context.store
    jobs_beneath = defaultdict(list)
    for job in jobs:
        if (admission := job.admission(NAME)) and admission.queue in tree.queues:
            for name in tree.paths.get(admission.queue, [admission.queue]):
                jobs_beneath[name].append(job)
    idle: dict[str, Quantities] = {}
    for each in job_gangs:
        for name in tree.paths.get(each.gang.queue, ()) if context.runs_nothing(each.job) else ():
            idle[name] = idle.get(name, NOTHING).plus(each.gang.held)

    for name, queue in tree.queues.items():
        is_active = name in tree.paths
        is_shared_out = is_active and knows_fair_shares
        counted = count_jobs(jobs_beneath[name])
        shortfalls = (findings[uid].shortfall for uid in counted.uids if uid in findings)
        share = ledger.dominant_share(name, ledger.allocated[name]) if is_shared_out else None
        yield Queue(
            key=queue_key(name),
            parent=queue_key(queue.parent) if is_active and queue.parent else None,
            meters=tuple(_meters(ledger, queue, idle.get(name, NOTHING))),
            jobs=counted if store.knows(POD_GROUPS) and store.knows(PODS) else uncounted(counted),
            address=address_of(QUEUES, queue.meta),
            state="" if is_active else "inactive",
            settings=tuple(queue_settings(queue, ledger.fair_share[name] if is_shared_out else None)),
            refusing=frozenset(shortage.resource for shortfall in shortfalls for shortage in shortfall),
            fair_share=FairShare(basis="deserved", share=share, weight=queue.weights[0]) if is_active else None,
        )


def _meters(ledger: Ledger, queue: KaiQueue, idle: Quantities) -> Iterator[Meter]:
    tree, name = ledger.tree, queue.meta.name
    levels = [(tree.queues[level].limit, ledger.allocated[level]) for level in tree.paths.get(name, ())]
    used = ledger.allocated.get(name, queue.allocated)
    for index, resource in enumerate(RESOURCES):
        ceiling = min((limit[index] for limit, _ in levels), default=0)
        available = min((limit[index] - allocated[index] for limit, allocated in levels), default=0)
        yield Meter(
            resource=resource,
            flavor=None,
            used=used[index],
            quota=None if is_unlimited(queue.quota[index]) else queue.quota[index],
            ceiling=None if is_unlimited(ceiling) else ceiling,
            available=None if is_unlimited(available) else max(0, available),
            unlimited=is_unlimited(ceiling),
            idle=idle[index],
        )
