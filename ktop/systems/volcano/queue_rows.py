"""Volcano's Queues as rows with meters. Where several policies are possible, they show only what all agree on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ktop.kube.pod import PODS
from ktop.kube.quantity import UNLIMITED, Amounts, add_to, is_unlimited
from ktop.kube.requests import address_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import FairShare, Meter, Queue, QueueKey, count_jobs, uncounted
from ktop.model.system import Context
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.names import NAME, ROOT
from ktop.systems.volcano.pod_group import POD_GROUPS
from ktop.systems.volcano.policy import Policy
from ktop.systems.volcano.queue import QUEUES, VolcanoQueue
from ktop.systems.volcano.verdicts import PolicyJudge
from ktop.systems.volcano.wording import queue_settings


def queue_key(name: str) -> QueueKey:
    return QueueKey(NAME, QUEUES.name, "", name)


def queue_rows(
    judges: Sequence[PolicyJudge],
    jobs: Sequence[Job],
    gangs: Sequence[Gang],
    findings: Mapping[str, Finding],
    context: Context,
) -> list[Queue]:
    limits = judges[0].limits
    jobs_beneath = _jobs_beneath(limits, jobs)
    idle_beneath = _idle_beneath(limits, gangs, context)
    rows = []
    for name, queue in limits.queues.items():
        refusing = _short_resources(jobs_beneath[name], findings)
        resources = _metered_resources(queue, refusing)
        # The counts in a Queue's status are frozen, so only the PodGroups tell how many jobs it has.
        counted = count_jobs(jobs_beneath[name])
        has_parent = len(limits.ancestry[name]) > 1
        row = Queue(
            key=queue_key(name),
            parent=queue_key(queue.parent) if has_parent else None,
            meters=tuple(_meter(judges, queue, resource, idle_beneath[name]) for resource in resources),
            jobs=counted if context.store.knows(POD_GROUPS) else uncounted(counted),
            address=address_of(QUEUES, queue.meta),
            state="" if queue.is_open else queue.status.state.lower(),
            settings=tuple(queue_settings(queue, _known_policy(judges))),
            refusing=refusing,
            is_whole_cluster=name == ROOT,
            fair_share=_fair_share(judges, queue, context),
        )
        rows.append(row)
    return rows


def _known_policy(judges: Sequence[PolicyJudge]) -> Policy | None:
    return judges[0].limits.policy if len(judges) == 1 else None


def _fair_share(judges: Sequence[PolicyJudge], queue: VolcanoQueue, context: Context) -> FairShare | None:
    policy, limits, name = _known_policy(judges), judges[0].limits, queue.meta.name
    if not policy or not policy.orders_queues or name == ROOT:
        return None
    if limits.is_parent(name) and not policy.hierarchical:
        return None
    if policy.queue_plugin == "capacity":
        return FairShare(basis="deserved", share=judges[0].present.share(name), weight=1)
    # Under proportion, what a queue deserves depends on the nodes and on what every other queue asks for.
    is_known = limits.total_resource is not None and context.store.knows(POD_GROUPS) and context.store.knows(PODS)
    share = judges[0].present.share(name) if is_known else None
    return FairShare(basis="deserved", share=share, weight=queue.spec.weight)


def _jobs_beneath(limits: Limits, jobs: Iterable[Job]) -> Mapping[str, list[Job]]:
    beneath: dict[str, list[Job]] = {name: [] for name in limits.queues}
    for job in jobs:
        if admission := job.admission(NAME):
            for name in limits.ancestry.get(admission.queue, ()):
                beneath[name].append(job)
    return beneath


def _idle_beneath(limits: Limits, gangs: Iterable[Gang], context: Context) -> Mapping[str, Amounts]:
    """What is allocated to jobs that run nothing."""
    idle: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for gang in gangs:
        if gang.is_placed and context.runs_nothing(context.all_jobs[gang.job]):
            for name in limits.ancestry[gang.queue]:
                add_to(idle[name], gang.allocated)
    return idle


def _short_resources(jobs: Iterable[Job], findings: Mapping[str, Finding]) -> frozenset[str]:
    shortfalls = (findings[job.uid].shortfall for job in jobs if job.uid in findings)
    return frozenset(shortage.resource for shortfall in shortfalls for shortage in shortfall)


def _metered_resources(queue: VolcanoQueue, refusing: Iterable[str]) -> list[str]:
    in_use = [resource for resource, amount in queue.allocated.items() if amount]
    resources = ["cpu", "memory", *queue.capability, *queue.deserved, *queue.guarantee, *in_use, *sorted(refusing)]
    return [resource for resource in dict.fromkeys(resources) if resource != "pods"]


def _meter(judges: Sequence[PolicyJudge], queue: VolcanoQueue, resource: str, idle: Amounts) -> Meter:
    name = queue.meta.name
    policy = _known_policy(judges)
    ceiling = max(judge.limits.ceiling(name, resource) for judge in judges)
    sees_nodes = judges[0].limits.total_resource is not None
    return Meter(
        resource=resource,
        flavor=None,
        used=queue.allocated.get(resource, 0),
        quota=_deserved(judges[0].present, name, resource) if policy else None,
        ceiling=None if is_unlimited(ceiling) else ceiling,
        available=_agreed_room(judges, name, resource),
        unlimited=is_unlimited(ceiling) and sees_nodes,
        idle=idle.get(resource, 0),
        follows_demand=policy is not None and policy.queue_plugin == "proportion",
    )


def _deserved(accounting: Accounting, name: str, resource: str) -> int | None:
    limits = accounting.limits
    if limits.policy.queue_plugin == "capacity":
        return limits.capacity_deserved(name, resource)
    if limits.policy.queue_plugin == "proportion" and limits.total_resource is not None and not limits.is_parent(name):
        return accounting.deserved(name, resource)
    return None


def _agreed_room(judges: Sequence[PolicyJudge], name: str, resource: str) -> int | None:
    rooms = {_room_for_a_new_job(judge.present, name, resource) for judge in judges}
    if len(rooms) > 1:
        return None
    room = rooms.pop()
    return None if is_unlimited(room) else room


def _room_for_a_new_job(accounting: Accounting, name: str, resource: str) -> int:
    """Under proportion a queue deserves more as it asks for more, so this assumes the largest possible request."""
    to_enqueue = accounting.room_to_enqueue(name, resource)
    to_allocate = accounting.room_to_allocate(name, resource, extra_request=UNLIMITED)
    return max(0, min(to_enqueue.amount, to_allocate.amount))
