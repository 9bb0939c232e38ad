"""Makes gangs from a job's PodGroups, and from the use that a queue reports and no visible job explains."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ktop.kube.meta import RECENT, Labels
from ktop.kube.owners import JOBS
from ktop.kube.pod import Pod
from ktop.kube.quantity import add_to, beyond
from ktop.kube.shape import PodBatch, Shape, requests_of
from ktop.model.job import Job, ReplicaStatus
from ktop.model.reasons import Reason
from ktop.model.replicas import replicas_of_pods, with_gang
from ktop.model.store import Store
from ktop.model.system import UNSEEN, Context
from ktop.systems.volcano.config import gang_size
from ktop.systems.volcano.gang import Gang, PendingPods, Pods, is_preemptable, needing, without
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.names import GROUP_NAME_ANNOTATION
from ktop.systems.volcano.pod_group import PodGroup, pod_groups_of, priority_of
from ktop.systems.volcano.vcjob import VolcanoJob


class GroupMembers(NamedTuple):
    """The part of a job that belongs to one PodGroup."""

    group: PodGroup
    pods: Sequence[Pod]
    replicas: Sequence[ReplicaStatus]

    def bound_pods(self) -> list[PodBatch]:
        """Where the pods cannot be read, their owner's counts stand in for them."""
        bound = [PodBatch(pod.shape, 1) for pod in self.pods if pod.node and pod.live and not pod.meta.deleting]
        return bound or [PodBatch(each.shape, each.placed) for each in self.replicas if each.placed]


class JobGang(NamedTuple):
    job: Job
    group: PodGroup
    gang: Gang
    shares_its_group: bool = False
    too_few_pods: Reason | None = None


def members_by_group(store: Store, job: Job) -> Iterator[GroupMembers]:
    """Most jobs have one PodGroup, but a Deployment in the middle of a rollout has one for each ReplicaSet."""
    groups = pod_groups_of(store, job.system_objects, job.members.pods)
    if len(groups) == 1 and not _has_pods_outside_volcano(job):
        yield GroupMembers(groups[0], job.members.pods, job.replicas)
        return
    for group in groups:
        pods = [pod for pod in job.members.pods if pod.meta.tag(GROUP_NAME_ANNOTATION) == group.meta.name]
        yield GroupMembers(group, pods, with_gang(replicas_of_pods(pods), gang_size(store, group.min_member), {}))


def _has_pods_outside_volcano(job: Job) -> bool:
    """A launcher or a Workflow's step may go to the default scheduler, which knows no queue."""
    if isinstance(job.members.owner, VolcanoJob):
        return False
    return any(
        pod.live and not (pod.shape.scheduler or pod.meta.tag(GROUP_NAME_ANNOTATION)) for pod in job.members.pods
    )


def _is_left_behind(job: Job, members: GroupMembers) -> bool:
    """When a Job is suspended or fails, its pods are deleted and its PodGroup is not. Volcano enqueues that again."""
    owner = job.members.owner
    if job.members.kind is not JOBS or not owner or any(pod.live for pod in members.pods):
        return False
    if job.state == "finished":
        return members.group.phase == "Inqueue" and not owner.cleans_up
    return job.suspended and len(job.admissions) == 1  # Another queueing system would resume it.


def gangs_of(job: Job, context: Context) -> Iterator[JobGang]:
    for members in members_by_group(context.store, job):
        group, replicas = members.group, members.replicas
        bound = members.bound_pods()
        is_left_behind = _is_left_behind(job, members)
        if not (bound or replicas or is_left_behind):
            continue
        min_member = gang_size(context.store, group.min_member)
        cannot_run = is_left_behind or context.cannot_run(job)
        gang = Gang(
            job=job.uid,
            queue=group.queue,
            namespace=group.meta.namespace,
            name=group.meta.name,
            priority=priority_of(context.store, group.priority_class) or 0,
            created=group.meta.created,
            # Pods that have succeeded count towards the minimum, and are no longer among the replicas.
            min_member=min(min_member, sum(each.minimum for each in replicas)),
            min_resources=group.min_resources or {},
            pending=_pending_pods(min_member, tuple(replicas), from_scratch=False),
            full_size=_pending_pods(min_member, tuple(replicas), from_scratch=True),
            allocated=requests_of(bound),
            is_enqueued=group.phase != "Pending",
            placed=sum(batch.pods for batch in bound),
            pods=members.pods,
            has_pods=any(each.created for each in replicas),
            gets_pods=not cannot_run,
            replaces_pods=not job.ref.is_pod_group and job.ref.kind != "Pod",
            is_preemptable=is_preemptable(_pod_tags(job, members)),
            cannot_run=cannot_run,
            has_too_few_pods=is_left_behind,
        )
        yield JobGang(job, group, gang)


def unseen_gangs(limits: Limits, seen: Iterable[Gang]) -> list[Gang]:
    """One gang for each leaf queue that reports more in use than the visible gangs hold."""
    explained: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for gang in seen:
        add_to(explained[gang.queue], gang.allocated)
    unseen = []
    for name, queue in limits.queues.items():
        unexplained = beyond(queue.allocated, explained[name])
        unexplained.pop("pods", None)
        if unexplained and not limits.is_parent(name):
            gang = Gang(
                job=UNSEEN,
                queue=name,
                min_resources=unexplained,
                allocated=unexplained,
                is_enqueued=True,
                placed=1,
            )
            unseen.append(gang)
    return unseen


def _pod_tags(job: Job, members: GroupMembers) -> Labels:
    """Volcano's job controller copies the preemptable mark from a job to its pods."""
    if members.pods:
        meta = members.pods[-1].meta
        return {**meta.labels, **meta.annotations}
    owner = job.members.owner
    return {**owner.tags, **owner.meta.labels, **owner.meta.annotations} if owner else {}


@lru_cache(maxsize=RECENT)
def _pending_pods(min_member: int, replicas: tuple[ReplicaStatus, ...], from_scratch: bool) -> PendingPods:
    unplaced: defaultdict[Shape, int] = defaultdict(int)
    below_minimum: defaultdict[Shape, int] = defaultdict(int)
    for each in replicas:
        placed = 0 if from_scratch else each.placed
        unplaced[each.shape] += max(0, each.count - placed)
        below_minimum[each.shape] += max(0, each.minimum - placed)
    pods, first = _batches(unplaced), _batches(below_minimum)
    if min_member > 1 and first:
        return PendingPods(first, without(pods, first))
    return needing(pods, at_once=1)


def _batches(counts: Mapping[Shape, int]) -> Pods:
    return tuple(PodBatch(shape, count) for shape, count in counts.items() if count)
