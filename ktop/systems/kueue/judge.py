"""Sorts a scope's workloads into holders, waiters and the held back, and gathers the findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ktop.model.findings import Finding, Hold, Holders, rank_holders, worst
from ktop.model.job import Job
from ktop.model.queues import QueueKey, Seat
from ktop.model.store import Store
from ktop.model.system import Context, Judgement
from ktop.systems.kueue.assign import Entry
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.objects import LOCAL_QUEUES, PRIORITIES
from ktop.systems.kueue.queues import Occupants, queues_of
from ktop.systems.kueue.standing import GATE, local_obstacle, own_obstacle, reported_finding
from ktop.systems.kueue.tree import Root, cluster_queue_of, find_tree
from ktop.systems.kueue.verdicts import TreeJudge
from ktop.systems.kueue.visibility import POSITIONS
from ktop.systems.kueue.workload import WORKLOADS, Workload


class Claim(NamedTuple):
    job: Job
    workload: Workload
    queue: str
    entry: Entry | None
    obstacle: Finding | None


def workloads_of(job: Job) -> list[Workload]:
    """Those that count: an elastic job or a Deployment leaves finished ones behind."""
    workloads = [claim for claim in job.claims if isinstance(claim, Workload)]
    return [workload for workload in workloads if workload.stage != "finished"] or workloads[-1:]


def judge_tree(root: Root, jobs: Sequence[Job], context: Context) -> Judgement:
    store = context.store
    judge = TreeJudge(find_tree(store, root), context)
    occupants, findings, seats = Occupants(), dict[str, Finding](), dict[str, Seat]()
    claims = list(_claims(root, jobs, judge, context, occupants, findings, seats))
    judge.count_usage()
    if judge.waiters and not judge.unreadable:
        judge.play(jobs)
    positions = _positions(store, judge, claims)
    local_holders: dict[object, Holders] = {}
    for job, workload, queue, entry, obstacle in sorted(claims, key=lambda c: c.entry.rank if c.entry else (0, 0, "")):
        finding = obstacle
        if not entry or judge.unreadable:
            lacking = judge.unreadable if entry else ""
            finding = finding or _reported(workload, lacking, store, occupants, context, local_holders)
        elif workload.stage != "checking" and not (obstacle and obstacle.cause == "queue-inactive"):
            finding = worst([obstacle, judge.impossibility(entry, workload)]) or judge.finding(entry, workload)
        if finding and job.waits and job.uid not in findings:
            if finding.holders.count and any(other.holds for other in workloads_of(job)):
                finding = finding.apart_from(job.uid)
            findings[job.uid] = finding
            seats[job.uid] = Seat(seats[job.uid].queue, positions.get(workload.meta.uid))
            occupants.refusing[queue].update(short.resource for short in finding.shortfall)
    playable = judge.waiters and not judge.unreadable
    timers = [claim.workload.requeue_at for claim in claims if claim.workload.requeue_at > context.now]
    return Judgement(
        queues_of(root, judge, occupants, context),
        findings,
        seats,
        play=(lambda random: judge.scheduler()) if playable else None,
        expires=min(timers, default=0),
    )


def _claims(
    root: Root,
    jobs: Sequence[Job],
    judge: TreeJudge,
    context: Context,
    occupants: Occupants,
    findings: dict[str, Finding],
    seats: dict[str, Seat],
) -> Iterator[Claim]:
    """Yields the workloads that are not admitted, and notes where every job sits."""
    store = context.store
    local_obstacles: dict[tuple[str, str], Finding | None] = {}
    queue_seats: dict[str, Seat] = {}

    def place(job: Job, local: str, queue: str) -> Finding | None:
        if queue not in queue_seats:
            queue_seats[queue] = Seat(QueueKey(GATE, "ClusterQueue", "", queue) if queue else None)
        seats.setdefault(job.uid, queue_seats[queue])
        occupants.of_queue[queue][job.uid] = occupants.of_local[job.namespace, local][job.uid] = job
        if (job.namespace, local) not in local_obstacles:
            local_obstacles[job.namespace, local] = local_obstacle(store, job.namespace, local)
        return local_obstacles[job.namespace, local]

    for job in jobs:
        workloads = workloads_of(job)
        if not workloads and (ticket := job.ticket(GATE)):
            local = store.get(LOCAL_QUEUES, ticket.queue, job.namespace)
            obstacle = place(job, ticket.queue, local.parent if local else "")
            if job.waits and ticket.queued:
                findings[job.uid] = obstacle or _without_workload(store, job, ticket.queue)
        for workload in workloads:
            name = cluster_queue_of(store, workload)
            queue = judge.tree.queues.get(name)
            if not queue and root != (Root("ClusterQueue", name) if name else Root("Namespace", job.namespace)):
                continue  # another of the job's workloads brought it here
            obstacle = place(job, workload.queue, name)
            if workload.stage == "finished":
                continue
            entry = judge.entry(job, workload, queue) if queue else None
            if workload.holds:
                occupants.holding[name].append((job, workload))
                judge.holders += [entry] if entry else []
            elif workload.message:
                occupants.ceilings |= {(f, r): most for f, r, most in parse_message(workload.message.text).ceilings}
            if workload.stage != "admitted":
                obstacle = own_obstacle(workload, name) or obstacle or judge.obstacles.get(name)
                if entry and not obstacle:
                    judge.waiters.append(entry)
                yield Claim(job, workload, name, entry, obstacle)


def _without_workload(store: Store, job: Job, queue: str) -> Finding:
    if store.knows(WORKLOADS, job.namespace):
        named = [reference.name for reference in job.references if reference.kind is PRIORITIES]
        doubt = (
            f", as when priority class {named[0]} does not exist" if named and not store.has_seen(PRIORITIES) else ""
        )
        return Finding("starts", "starting", GATE, queue, f"it has no Workload{doubt}")
    return Finding("unknown", "unreadable", GATE, queue, lacking="Workloads")


def _reported(
    workload: Workload,
    lacking: str,
    store: Store,
    occupants: Occupants,
    context: Context,
    ranked: dict[object, Holders],
) -> Finding:
    local = store.get(LOCAL_QUEUES, workload.queue, workload.meta.namespace)
    said = parse_message(workload.message.text if workload.message else "")
    key = local and local.parent, frozenset((short.flavor, short.resource) for short in said.shortfall)
    if key not in ranked:
        holds = (
            Hold(job.uid, slot[1], amount, context.stays(job))
            for job, holder in (occupants.holding[local.parent] if local else ())
            for slot, amount in holder.usage
            if slot in key[1] or not key[1]
        )
        ranked[key] = rank_holders(holds, unseen=True)
    return reported_finding(workload, local, lacking or ("ClusterQueues" if local else "LocalQueues"), ranked[key])


def _positions(store: Store, judge: TreeJudge, claims: Sequence[Claim]) -> dict[str, int]:
    """Kueue's own answer while it is about the present line; else worked out, if the whole line is in sight."""
    lines: defaultdict[str, list[Claim]] = defaultdict(list)
    for claim in claims:
        local = store.get(LOCAL_QUEUES, claim.workload.queue, claim.job.namespace)
        if claim.workload.stage == "pending" and local and not local.stop_policy:
            lines[claim.queue].append(claim)
    positions: dict[str, int] = {}
    for name, line in lines.items():
        told: dict[tuple[str, str], int] = {}
        for local in store.find(LOCAL_QUEUES, "parent", name):
            told |= answer.of if (answer := store.get(POSITIONS, local.meta.name, local.meta.namespace)) else {}
        told |= answer.of if (answer := store.get(POSITIONS, name)) else {}
        uids = {(claim.job.namespace, claim.workload.meta.name): claim.workload.meta.uid for claim in line}
        queue = judge.tree.queues.get(name)
        submitted = sum(not claim.job.draft for claim in line)
        in_sight = queue and (store.knows(WORKLOADS) or queue.status.pending == submitted)
        if queue and in_sight and not queue.orders_by_usage and told.keys() != uids.keys():
            ordered = sorted((claim.entry for claim in line if claim.entry), key=lambda entry: entry.rank)
            positions |= {entry.uid: number for number, entry in enumerate(ordered, 1)}
        else:
            positions |= {uid: told[key] for key, uid in uids.items() if key in told}
    return positions
