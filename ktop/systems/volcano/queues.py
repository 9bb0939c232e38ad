"""Volcano's Queues as rows with meters, and what each of their fields means."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ktop.kube.quantity import UNLIMITED, Amounts, add_to, is_unlimited
from ktop.kube.requests import address_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import Meter, Queue, QueueKey, Setting, line_of, uncounted
from ktop.model.system import Context
from ktop.systems.volcano.config import Policy
from ktop.systems.volcano.objects import GATE, POD_GROUPS, QUEUES, ROOT, VolcanoQueue
from ktop.systems.volcano.scheduler import Gang
from ktop.systems.volcano.verdicts import PolicyJudge


def queues_of(
    judges: Sequence[PolicyJudge],
    jobs: Sequence[Job],
    gangs: Sequence[Gang],
    findings: Mapping[str, Finding],
    context: Context,
) -> list[Queue]:
    limits = judges[0].limits
    members: defaultdict[str, list[Job]] = defaultdict(list)
    idle: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for job in jobs:
        for name in limits.ancestry.get(ticket.queue, ()) if (ticket := job.ticket(GATE)) else ():
            members[name].append(job)
    for gang in gangs:
        for name in (
            limits.ancestry[gang.queue] if gang.held and gang.job and context.idles(context.all_jobs[gang.job]) else ()
        ):
            add_to(idle[name], gang.held)
    rows = []
    for name, queue in limits.queues.items():
        refusing = frozenset(
            s.resource for job in members[name] if job.uid in findings for s in findings[job.uid].shortfall
        )
        stated = [*queue.capability, *queue.deserved, *queue.guarantee, *(r for r, a in queue.allocated.items() if a)]
        resources = [r for r in dict.fromkeys(["cpu", "memory", *stated, *sorted(refusing)]) if r != "pods"]
        # The counts in a Queue's status are frozen, so only the PodGroups tell how many jobs it has.
        line = line_of(members[name])
        rows.append(
            Queue(
                QueueKey(GATE, "Queue", "", name),
                QueueKey(GATE, "Queue", "", queue.parent) if len(limits.ancestry[name]) > 1 else None,
                tuple(_meter(judges, queue, resource, idle[name].get(resource, 0)) for resource in resources),
                line if context.store.knows(POD_GROUPS) else uncounted(line),
                address_of(QUEUES, queue.meta),
                "" if queue.status.state == "Open" else queue.status.state.lower(),
                tuple(_settings(queue, limits.policy if len(judges) == 1 else None)),
                refusing,
                is_whole_cluster=name == ROOT,
            )
        )
    return rows


def _meter(judges: Sequence[PolicyJudge], queue: VolcanoQueue, resource: str, idle: int) -> Meter:
    """With several possible policies, it shows only what they agree on."""
    name, first = queue.meta.name, judges[0]
    ceiling = max(judge.limits.ceiling(name, resource) for judge in judges)
    rooms = {
        max(
            0,
            min(
                judge.present.room_to_enqueue(name, resource)[0],
                judge.present.room_to_allocate(name, resource, UNLIMITED)[0],
            ),
        )
        for judge in judges
    }
    sized, sharing = first.limits.total is not None, first.limits.policy.sharing if len(judges) == 1 else ""
    quota = None
    if sharing == "capacity":
        quota = first.limits.stated_share(name, resource)
    elif sharing == "proportion" and sized and name not in first.limits.children:
        quota = first.present.deserved(name, resource)
    room = min(rooms)
    return Meter(
        resource,
        None,
        queue.allocated.get(resource, 0),
        quota,
        None if is_unlimited(ceiling) else ceiling,
        None if is_unlimited(room) or len(rooms) > 1 else room,
        unlimited=is_unlimited(ceiling) and sized,
        idle=idle,
        follows_demand=sharing == "proportion",
    )


def _amounts(field: str, amounts: Amounts, meaning: str, ignored: bool) -> Iterator[Setting]:
    return (Setting(field, "", meaning, ignored, amount) for amount in amounts.items())


def _settings(queue: VolcanoQueue, policy: Policy | None) -> Iterator[Setting]:
    """With the policy unknown, no field is called ignored unless every policy ignores it."""
    spec, status = queue.spec, queue.status
    sharing = policy.sharing if policy else None
    yield Setting("scheduler plugin", "unknown" if sharing is None else sharing or "none", "The arithmetic in force.")
    yield Setting("state", status.state, "Only an Open queue starts jobs.")
    yield Setting(
        "weight",
        str(spec.weight),
        "Its share of a full cluster, under proportion.",
        sharing not in (None, "proportion"),
    )
    yield from _amounts("capability", queue.capability, "The most it can hold.", sharing == "")
    yield from _amounts(
        "deserved", queue.deserved, "Its own share, under capacity. Not a limit.", sharing not in (None, "capacity")
    )
    yield from _amounts("guarantee", queue.guarantee, "Kept from other queues even while idle.", sharing == "")
    if queue.parent:
        yield Setting(
            "parent",
            queue.parent,
            "Its limits bind here too, under hierarchy.",
            bool(policy and not policy.hierarchical),
        )
    yield Setting("priority", str(spec.priority), "Higher queues are served first.")
    meaning = (
        "Other queues may evict its pods to get their share back."
        if spec.reclaimable
        else "Its pods are safe from reclaim."
    )
    yield Setting("reclaimable", str(spec.reclaimable).lower(), meaning, bool(policy and not policy.evicts))
    if spec.dequeue_strategy:
        yield Setting("dequeueStrategy", spec.dequeue_strategy, "Smaller jobs overtake, whatever this says.", True)
    rules = (
        (
            ("nodeGroupAffinity", spec.affinity.node_group_affinity),
            ("nodeGroupAntiAffinity", spec.affinity.node_group_anti_affinity),
        )
        if spec.affinity
        else ()
    )
    for field, groups in rules:
        if groups:
            names = [
                *groups.required_during_scheduling_ignored_during_execution,
                *(f"{g} (preferred)" for g in groups.preferred_during_scheduling_ignored_during_execution),
            ]
            meaning = f"Node groups that its pods {'avoid' if 'Anti' in field else 'use'}."
            yield Setting(field, ", ".join(names), meaning, bool(policy and "nodegroup" not in policy.plugins))
    for cluster in spec.extend_clusters:
        yield Setting(
            "extendClusters", f"{cluster.name} (weight {cluster.weight})", "Where jobs may be forwarded.", True
        )
    if spec.type:
        yield Setting("type", spec.type, "For forwarding between clusters.", True)
    counts = {name: getattr(status, name) for name in ("pending", "inqueue", "running", "unknown", "completed")}
    if any(counts.values()):
        told = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        yield Setting("status counts", told, "Frozen since Volcano 1.11; ktop counts PodGroups.", True)
    if status.reservation.nodes or status.reservation.resource:
        yield Setting(
            "reservation", ", ".join([*status.reservation.nodes, *status.reservation.resource]), "Never acted on.", True
        )
