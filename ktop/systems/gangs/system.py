"""Finds the jobs that their pod group holds back. Whether a gang has room is for the quotas and the nodes to say."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ktop.kube.pod_groups import GROUP_KINDS, GROUP_LABELS, says_group_is_missing
from ktop.model.doubts import CannotRead, NotModelled
from ktop.model.findings import Finding, worst
from ktop.model.job import Gang, Job
from ktop.model.node_changes import changes_node_room
from ktop.model.reasons import MissingReference, Unmodelled, Unreadable
from ktop.model.spelling import nearest_name
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, Scope, System
from ktop.systems.gangs.min_resources import NAME, MinResources
from ktop.systems.gangs.wording import FURTHER_RULES, WORDING, AwaitsPods, TooFewPods

_ALL_GANGS = (NAME,)
# For this long after a job's newest pod was created, whoever creates them is taken to be still at it.
_CREATING_SECONDS = 5 * 60
_MOST_BLOCKERS = 10


class Gangs(System):
    """There is one scope, with the waiting jobs that name a pod group."""

    name = NAME
    wording = WORDING
    kinds = GROUP_KINDS

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return _ALL_GANGS if job.gangs and job.waits else ()

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        """A changed group changes its jobs, so only minResources depend on anything else."""
        return _ALL_GANGS if any(map(store.all, GROUP_LABELS)) and changes_node_room(edit) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return ()

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        min_resources = MinResources(context)
        findings = {}
        for job in jobs:
            if finding := worst(_findings(job, context, min_resources)):
                findings[job.uid] = finding
        deadlines = (_creating_until(job) for job in jobs if any(gang.created < gang.minimum for gang in job.gangs))
        return Judgement(findings=findings, expires=min((time for time in deadlines if time > context.now), default=0))


def _findings(job: Job, context: Context, min_resources: MinResources) -> Iterator[Finding | None]:
    for gang in job.gangs:
        reference, group = gang.reference, gang.group
        if not group:
            yield _without_its_group(job, gang, context.store)
        elif reference.pod_group not in group.minimums:
            nearest = nearest_name(reference.pod_group, group.minimums)
            yield Finding("blocked", MissingReference("pod group", job.namespace, reference.pod_group, nearest), NAME)
        else:
            yield _lack_of_pods(job, gang, context)
            yield min_resources.finding(job, gang)
            if group.has_further_rules and not job.queued:
                yield Finding("unknown", Unmodelled(), NAME, doubt=NotModelled(FURTHER_RULES))


def _without_its_group(job: Job, gang: Gang, store: Store) -> Finding | None:
    kind = gang.reference.kind
    if store.has_seen(kind, job.namespace):
        return None  # It is one of the job's references, and is reported missing like any other.
    if job.unschedulable and says_group_is_missing(job.unschedulable.text):
        reason = MissingReference(kind.noun, job.namespace, gang.reference.name, nearest="")
        return Finding("blocked", reason, NAME, evidence="reported")
    return Finding("unknown", Unreadable(), NAME, doubt=CannotRead(kind, hides_the_system=True))


def _creating_until(job: Job) -> float:
    return max((pod.meta.created for pod in job.members.pods), default=job.created) + _CREATING_SECONDS


def _lack_of_pods(job: Job, gang: Gang, context: Context) -> Finding | None:
    """The scheduler tries no pod of a gang until enough of them exist."""
    if gang.minimum <= 1 or gang.created >= gang.minimum:
        return None
    is_with_scheduler = not job.queued and job.has_unplaced_pods
    may_be_creating = context.now < _creating_until(job)
    awaits_pods = AwaitsPods(gang.name, gang.minimum, gang.created)
    if gang.wanted < gang.minimum:
        if gang.is_size_stated or (is_with_scheduler and not may_be_creating):
            has_succeeded_pods = any(pod.phase == "Succeeded" for pod in job.members.pods)
            return Finding("blocked", TooFewPods(gang.name, gang.minimum, gang.wanted, has_succeeded_pods), NAME)
        return Finding("unknown", awaits_pods, NAME) if is_with_scheduler else None
    if gang.is_shared and (is_with_scheduler or job.refusal):
        # Its jobs may hold the very quota that the others lack, which no one job's verdict shows.
        others = tuple(uid for uid in gang.lacking_pods[:_MOST_BLOCKERS] if uid != job.uid)
        names = tuple(context.all_jobs[uid].name for uid in others if uid in context.all_jobs)
        return Finding("unknown", replace(awaits_pods, other_jobs=names), NAME, blockers=others)
    return Finding("starts", awaits_pods, NAME) if is_with_scheduler and may_be_creating else None
