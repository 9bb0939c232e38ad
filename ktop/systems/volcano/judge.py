"""Puts together all that Volcano has to say: its findings, positions and queues."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ktop.kube.pod import PODS
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.leaving import superseded_pods
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.queues import QueuePosition
from ktop.model.reasons import Starting
from ktop.model.store import Store
from ktop.model.system import Context, Judgement
from ktop.systems.volcano.config import possible_policies
from ktop.systems.volcano.demand import Demand
from ktop.systems.volcano.findings import finding_for, finding_for_missing_group, finding_without_pod_group
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.gang_builder import JobGang, gangs_of, unseen_gangs
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.members import Members
from ktop.systems.volcano.names import NAME
from ktop.systems.volcano.pod_group import POD_GROUPS, pod_groups_of
from ktop.systems.volcano.positions import numbered_positions
from ktop.systems.volcano.queue import QUEUES
from ktop.systems.volcano.queue_rows import queue_key, queue_rows
from ktop.systems.volcano.verdicts import PolicyJudge


def judge_volcano(jobs: Sequence[Job], context: Context) -> Judgement:
    store = context.store
    placement = Placement(store)
    outside = [job for job in jobs if not job.admission(NAME)]
    jobs = [job for job in jobs if job.admission(NAME)]
    members = Members((job_gang for job in jobs for job_gang in gangs_of(job, context)), context)
    job_gangs = members.job_gangs
    gangs = [each.gang for each in job_gangs if store.get(QUEUES, each.gang.queue)]
    judges = _judge_for_each_policy(jobs, gangs, placement, context)

    findings, in_line = _judge_waiters(store, job_gangs, judges, clear_since=_last_change(store, jobs))
    findings |= _judge_jobs_without_pod_group(store, jobs)
    findings |= {job.uid: finding for job in outside if (finding := finding_for_missing_group(store, job))}
    findings |= {group: findings[job] for group, job in members.stand_ins.items() if job in findings}
    return Judgement(
        queues=queue_rows(judges, jobs, gangs, findings, context),
        findings=findings,
        positions=_positions(store, jobs, in_line, judges[0].limits),
        unchecked=() if judges[0].limits.total_resource else (NODES_SYSTEM,),
        new_scheduler=(lambda random: judges[-1].outlook.new_scheduler()) if findings else None,
        expires=members.expires,
    )


def _judge_for_each_policy(
    jobs: Sequence[Job], gangs: Sequence[Gang], placement: Placement, context: Context
) -> list[PolicyJudge]:
    store = context.store
    total_resource = placement.total_allocatable() if placement.sees_nodes else None
    all_limits = [Limits(store.all(QUEUES), total_resource, policy) for policy in possible_policies(store)]
    if not (store.has_all(POD_GROUPS) and store.has_all(PODS)):
        gangs = [*gangs, *unseen_gangs(all_limits[0], gangs)]
    demand = Demand(jobs, gangs, placement, context)
    return [PolicyJudge(limits, demand, context.now) for limits in all_limits]


def _last_change(store: Store, jobs: Iterable[Job]) -> float:
    """Any start, end or change to a queue may be what cleared a job's way."""
    job_changes = [max(job.finished, job.started) for job in jobs]
    queue_changes = [queue.changed for queue in store.all(QUEUES)]
    return max([0, *job_changes, *queue_changes])


def _judge_waiters(
    store: Store, job_gangs: Iterable[JobGang], judges: Sequence[PolicyJudge], clear_since: float
) -> tuple[dict[str, Finding], list[Gang]]:
    """Returns the findings, and the gangs that take a position. A job's first gang with a finding speaks for it."""
    findings: dict[str, Finding] = {}
    in_line = []
    for waiter in job_gangs:
        job, gang = waiter.job, waiter.gang
        if not (job.waits and gang.pending.first):
            continue
        if (superseded := superseded_pods(job)) and any(pod.meta.uid in superseded for pod in gang.pods):
            continue
        if job.state == "waiting" and store.get(QUEUES, gang.queue):
            in_line.append(gang)
        if job.uid not in findings and (finding := finding_for(store, waiter, judges)):
            if isinstance(finding.reason, Starting):
                finding = replace(finding, reason=Starting(clear_since))
            findings[job.uid] = finding
    return findings, in_line


def _judge_jobs_without_pod_group(store: Store, jobs: Iterable[Job]) -> dict[str, Finding]:
    findings = {}
    for job in jobs:
        admission = job.admission(NAME)
        if not (admission and admission.queued and job.waits):
            continue
        if not pod_groups_of(store, job.system_objects, job.members.pods):
            findings[job.uid] = finding_without_pod_group(store, job, admission.queue)
    return findings


def _positions(store: Store, jobs: Iterable[Job], in_line: Iterable[Gang], limits: Limits) -> dict[str, QueuePosition]:
    """Every job gets its queue, but a number means something only if all the PodGroups can be read."""
    numbered = numbered_positions(limits, in_line) if store.knows(POD_GROUPS) else {}
    positions = {}
    for job in jobs:
        if admission := job.admission(NAME):
            positions[job.uid] = numbered.get(job.uid) or QueuePosition(queue_key(admission.queue))
    return positions
