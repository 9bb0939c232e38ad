"""Gathers Volcano's findings, keeping only those that hold under every policy that might be in force."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ktop.kube.node import NODES
from ktop.kube.pod import PODS
from ktop.kube.quantity import Amounts, add_to, beyond, total
from ktop.model.cluster import may_gain_nodes, requested_on
from ktop.model.findings import Finding, missing_queue, unsure
from ktop.model.job import Job
from ktop.model.queues import QueueKey, Seat
from ktop.model.store import Store
from ktop.model.system import UNSEEN, Context, Judgement
from ktop.systems.volcano.config import policies
from ktop.systems.volcano.gangs import gangs_of
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.messages import parse_message
from ktop.systems.volcano.objects import GATE, POD_GROUPS, QUEUES, ROOT, PodGroup
from ktop.systems.volcano.queues import queues_of
from ktop.systems.volcano.scheduler import Gang
from ktop.systems.volcano.verdicts import SET_BY_NODES, PolicyJudge


def judge_volcano(jobs: Sequence[Job], context: Context) -> Judgement:
    store = context.store
    nodes = store.all(NODES) if store.knows(NODES) else ()
    size = total((node.allocatable, 1) for node in nodes) if nodes else None
    groups = [(job, group, gang) for job in jobs for group, gang in gangs_of(job, context)]
    gangs = [gang for _, _, gang in groups if store.get(QUEUES, gang.queue)]
    possible = [Limits(store.all(QUEUES), size, policy) for policy in policies(store)]
    if not (store.has_all(POD_GROUPS) and store.has_all(PODS)):
        gangs += list(_unseen(possible[0], gangs))
    others = beyond(
        total((requested_on(store, node.meta.name), 1) for node in nodes), total((g.held, 1) for g in gangs)
    )
    staying = {job.uid for job in jobs if context.stays(job)}
    judges = [PolicyJudge(limits, gangs, others, staying, context.now) for limits in possible]
    moved = max([*(max(job.finished, job.started) for job in jobs), *(queue.changed for queue in store.all(QUEUES)), 0])

    findings: dict[str, Finding] = {}
    seats = {job.uid: Seat(QueueKey(GATE, "Queue", "", t.queue)) for job in jobs if (t := job.ticket(GATE))}
    lines: defaultdict[str, list[Gang]] = defaultdict(list)
    for job, group, gang in groups:
        if job.waits and gang.first and job.uid not in findings:
            if finding := _finding(job, group, gang, judges, context):
                findings[job.uid] = replace(finding, clear_since=moved) if finding.cause == "starting" else finding
            if job.state == "waiting" and store.get(QUEUES, gang.queue) and store.knows(POD_GROUPS):
                lines[gang.queue].append(gang)
    for job in jobs:
        ticket = job.ticket(GATE)
        if ticket and ticket.queued and job.waits and not any(isinstance(claim, PodGroup) for claim in job.claims):
            findings[job.uid] = _without_group(store, job, ticket.queue)
    for line in lines.values():
        for position, gang in enumerate(sorted(line, key=lambda gang: (not gang.admitted, gang.rank)), 1):
            seats[gang.job] = seats[gang.job]._replace(position=position)
    return Judgement(
        queues_of(judges, jobs, gangs, findings, context),
        findings,
        seats,
        unchecked=() if size else ("nodes",),
        play=(lambda random: judges[-1].scheduler()) if findings else None,
    )


def _unseen(limits: Limits, gangs: Sequence[Gang]) -> Iterator[Gang]:
    """What a leaf queue reports beyond the gangs in sight."""
    held: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for gang in gangs:
        add_to(held[gang.queue], gang.held)
    for name, queue in limits.queues.items():
        rest: Amounts = {r: a for r, a in beyond(queue.allocated, held[name]).items() if r != "pods"}
        if rest and name not in limits.children:
            yield Gang(UNSEEN, name, (0, 0, ""), rest, ((), ()), held=rest, admitted=True)


def _missing(store: Store, name: str) -> Finding:
    return missing_queue(GATE, name, (queue.meta.name for queue in store.all(QUEUES) if queue.meta.name != ROOT))


def _without_group(store: Store, job: Job, queue: str) -> Finding:
    if store.knows(QUEUES) and not store.get(QUEUES, queue):
        return _missing(store, queue)
    if store.knows(POD_GROUPS, job.namespace):
        return Finding("starts", "starting", GATE, queue, "it has no PodGroup")
    return Finding("unknown", "unreadable", GATE, queue, lacking="PodGroups")


def _reported(job: Job, gang: Gang, lacking: str) -> Finding | None:
    ticket = job.ticket(GATE)
    said = parse_message(ticket.message.text if ticket and ticket.message else "")
    if said.cause == "quota" and not gang.admitted:
        return Finding("unknown", "quota", GATE, gang.queue, said.resources, evidence="reported", lacking=lacking)
    if gang.admitted and (said.cause == "nodes" or job.refusal):
        return None
    return Finding("unknown", "unreadable", GATE, gang.queue, lacking=lacking)


def _finding(job: Job, group: PodGroup, gang: Gang, judges: Sequence[PolicyJudge], context: Context) -> Finding | None:
    store = context.store
    if not (queue := store.get(QUEUES, gang.queue)):
        return _missing(store, gang.queue) if store.knows(QUEUES) else _reported(job, gang, "Volcano Queues")
    candidates = [judge.finding(gang) for judge in judges]
    finding = next(filter(None, reversed(candidates)), None)
    if finding and len({candidate.verdict if candidate else "starts" for candidate in candidates}) > 1:
        return unsure(finding, "Volcano's configuration")
    if finding and finding.detail == SET_BY_NODES and (growth := may_gain_nodes(store, job)):
        return unsure(finding, growth)
    if finding and finding.verdict in ("never", "blocked"):
        return finding
    if not finding or finding.cause == "starting":
        whole = {"Nodes": store.knows(NODES), "other namespaces": store.knows(POD_GROUPS) and store.knows(PODS)}
        if lacking := next((name for name, known in whole.items() if not known), ""):
            return _reported(job, gang, lacking)
    plugins = judges[0].limits.policy.plugins
    special = {
        "network topology": group.needs_topology,
        "node groups": bool(queue.spec.affinity) and ("nodegroup" in plugins or len(judges) > 1),
        "shared devices": any(resource.startswith("volcano.sh/") for resource in job.requests),
    }
    if unmodelled := next((name for name, applies in special.items() if applies), ""):
        return unsure(finding or Finding("starts", "starting", GATE, gang.queue), unmodelled)
    return finding.apart_from(job.uid) if finding and (gang.held or gang.admitted) else finding
