"""Puts together all that KAI has to say about one node pool: its findings, positions and queues."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ktop.kube.pod import PODS
from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.placement import NODES_SYSTEM
from ktop.model.queues import OrderKey, QueuePosition
from ktop.model.reasons import Behind, QueueInactive, Starting
from ktop.model.system import Context, Judgement
from ktop.systems.kai import wording
from ktop.systems.kai.gang import Gang
from ktop.systems.kai.gang_builder import JobGang, gangs_of, unseen_gangs, with_shared_groups
from ktop.systems.kai.lasting import (
    too_big_for_any_card,
    too_big_for_its_queue,
    with_too_few_pods,
    without_a_usable_queue,
)
from ktop.systems.kai.ledger import Ledger
from ktop.systems.kai.names import NAME
from ktop.systems.kai.outlook import Outlook
from ktop.systems.kai.pod_group import POD_GROUPS
from ktop.systems.kai.pools import Pool
from ktop.systems.kai.queue import QUEUES
from ktop.systems.kai.queue_rows import queue_key, queue_rows
from ktop.systems.kai.reported import Reported
from ktop.systems.kai.scheduler import KaiScheduler
from ktop.systems.kai.shard import lacks_a_shard, policy_of
from ktop.systems.kai.tree import Tree
from ktop.systems.kai.verdicts import RoomJudge


def judge_pool(name: str, jobs: Sequence[Job], context: Context) -> Judgement:
    store = context.store
    job_gangs = with_shared_groups([each for job in jobs for each in gangs_of(store, job) if each.group.pool == name])
    if not store.knows(QUEUES):
        return _from_refusals(jobs, job_gangs)
    tree, policy = Tree(store, name), policy_of(store, name)
    is_unserved = lacks_a_shard(store, name) and not any(each.gang.tasks or each.group.refusal for each in job_gangs)
    found = [(each.job, _lasting_obstacle(tree, each, context, is_unserved)) for each in _first_waiting(job_gangs)]
    for each in job_gangs:
        if not (tree.takes_jobs(each.gang.queue) and _is_with_the_scheduler(each, context)):
            each.gang.leave_the_line(has_pods=each.job.has_unplaced_pods)
    obstructed = {job.uid for job, finding in found if finding}
    waiters = [each for each in _first_waiting(job_gangs) if each.job.uid not in obstructed]

    in_queues = [each for each in job_gangs if each.gang.queue in tree.paths]
    gangs = [each.gang for each in in_queues]
    if not (store.has_all(POD_GROUPS) and store.has_all(PODS)):
        gangs += list(unseen_gangs(tree, gangs))
    pool = Pool(name, {each.job.uid for each in in_queues}, context)
    present = Ledger(tree, pool.total, gangs)
    if waiters:
        judge = RoomJudge(present, Outlook(tree, pool, policy, in_queues, gangs, context.now), gangs, context)
        found += [(each.job, _allowing_for_its_group(each, judge.finding(each))) for each in waiters]
    if policy.ignores_parents:
        found = [(job, _allowing_for_flat_queues(tree, finding)) for job, finding in found]
    findings = _by_job([*found, *((each.job, _without_pods(each)) for each in job_gangs)])
    findings = _with_stand_ins(findings, job_gangs)

    sees_all = pool.placement.sees_use and store.knows(POD_GROUPS)
    knows_fair_shares = sees_all and policy.is_read and policy.is_modelled and not policy.counts_past_use
    in_line = [each.gang for each in in_queues if each.job.state == "waiting" and each.gang.pending]
    return Judgement(
        queues=list(queue_rows(present, knows_fair_shares, jobs, in_queues, findings, context)),
        findings=findings,
        positions=_positions(jobs, in_line if store.knows(POD_GROUPS) else ()),
        unchecked=() if pool.placement.sees_use else (NODES_SYSTEM,),
        new_scheduler=(lambda random: KaiScheduler(tree, pool, policy, gangs)) if waiters and sees_all else None,
    )


def _from_refusals(jobs: Sequence[Job], job_gangs: Sequence[JobGang]) -> Judgement:
    reported = Reported(job_gangs)
    waiters = (each for each in _first_waiting(job_gangs) if not each.job.queued)
    findings = _by_job((each.job, with_too_few_pods(each) or reported.finding(each)) for each in waiters)
    findings = _with_stand_ins(findings, job_gangs)
    return Judgement(queues=reported.queue_rows(), findings=findings, positions=_positions(jobs, in_line=()))


def _first_waiting(job_gangs: Iterable[JobGang]) -> list[JobGang]:
    """A job with several gangs goes on once one of them does, so the oldest that waits speaks for it."""
    first: dict[str, JobGang] = {}
    for each in job_gangs:
        if each.gang.pending and not each.is_superseded:
            first.setdefault(each.job.uid, each)
    return list(first.values())


def _is_with_the_scheduler(waiter: JobGang, context: Context) -> bool:
    """Pods that are held back elsewhere, or are too few for their gang, take no room."""
    job, gang = waiter.job, waiter.gang
    is_refused_for_good = job.refusal is not None and job.lacks_its_minimum and context.cannot_run(job)
    is_held_back = not job.draft and (job.queued or job.suspended or bool(job.gates) or is_refused_for_good)
    return not is_held_back and gang.size >= gang.min_member


def _lasting_obstacle(tree: Tree, waiter: JobGang, context: Context, is_unserved: bool) -> Finding | None:
    return (
        without_a_usable_queue(context.store, tree, waiter)
        or (Finding("blocked", QueueInactive(wording.NO_SCHEDULER), NAME, waiter.gang.queue) if is_unserved else None)
        or with_too_few_pods(waiter)
        or too_big_for_its_queue(tree, waiter)
        or too_big_for_any_card(context.store, waiter)
    )


def _allowing_for_its_group(waiter: JobGang, finding: Finding | None) -> Finding | None:
    if not waiter.shares_its_group:
        return finding
    finding = finding or Finding("starts", Starting(), NAME, waiter.gang.queue)
    return finding.doubted(NotModelled(wording.SHARED_POD_GROUP))


def _allowing_for_flat_queues(tree: Tree, finding: Finding | None) -> Finding | None:
    if not finding:
        return None
    limiting = (finding.queue, *(shortage.where for shortage in finding.shortfall))
    rests_on_a_parent = finding.verdict in ("never", "stuck") and any(map(tree.children.get, filter(None, limiting)))
    return finding.doubted(NotModelled(wording.FLAT_FAIRNESS)) if rests_on_a_parent else finding


def _without_pods(waiter: JobGang) -> Finding | None:
    """For a gang whose owner does not say whether the pods that it lacks will come."""
    job, gang = waiter.job, waiter.gang
    if job.state != "waiting" or job.queued or sum(each.count for each in job.replicas) >= gang.min_member:
        return None
    return Finding("starts", Behind(wording.ITS_PODS), NAME, gang.queue).doubted(NotModelled(wording.MORE_PODS))


def _with_stand_ins(findings: dict[str, Finding], job_gangs: Sequence[JobGang]) -> dict[str, Finding]:
    """The row of a PodGroup that was made by hand has no pods, and says what the first job that names it does."""
    by_hand = [each for each in job_gangs if not each.group.meta.owner]
    members = {each.group.meta.uid: each.job.uid for each in reversed(by_hand) if each.gang.size}
    for each in by_hand:
        if not each.gang.size and (member := members.get(each.group.meta.uid)):
            findings.pop(each.job.uid, None)
            if each.job.waits and member in findings:
                findings[each.job.uid] = findings[member]
    return findings


def _by_job(found: Iterable[tuple[Job, Finding | None]]) -> dict[str, Finding]:
    """The first for each job."""
    findings: dict[str, Finding] = {}
    for job, finding in found:
        if finding and job.uid not in findings:
            findings[job.uid] = finding.apart_from(job.uid) if job.state == "partial" else finding
    return findings


def _positions(jobs: Iterable[Job], in_line: Iterable[Gang]) -> dict[str, QueuePosition]:
    """Every job gets its queue. One with several gangs stands where its first does."""
    positions: dict[str, QueuePosition] = {}
    lengths = Counter[str]()
    for gang in sorted(in_line, key=lambda gang: gang.rank):
        if gang.job not in positions:
            lengths[gang.queue] += 1
            order = OrderKey("priority", gang.priority.value), OrderKey("queued-at", gang.created)
            positions[gang.job] = QueuePosition(queue_key(gang.queue), lengths[gang.queue], order)
    for job in jobs:
        if job.uid not in positions and (admission := job.admission(NAME)):
            positions[job.uid] = QueuePosition(queue_key(admission.queue))
    return positions
