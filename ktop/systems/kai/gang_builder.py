"""Makes gangs from a job's PodGroups, and from the use that a queue reports and no visible job explains."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ktop.kube.meta import RECENT, Labels
from ktop.kube.pod import Pod
from ktop.kube.quantity import ONE, total
from ktop.kube.shape import Shape, shape_asking
from ktop.model.as_created import selecting
from ktop.model.devices.shapes import as_held
from ktop.model.job import Job, ReplicaStatus
from ktop.model.leaving import superseded_pods
from ktop.model.replicas import replicas_of_pods, with_gang
from ktop.model.store import Store
from ktop.model.system import UNSEEN
from ktop.systems.kai.fractions import Fraction, fraction_in, fractions_of_waiting
from ktop.systems.kai.gang import Gang, PodSize, Task
from ktop.systems.kai.names import GPU, GROUP_NAME_ANNOTATION
from ktop.systems.kai.pod_group import PodGroup, is_outside_kai, pod_groups_of
from ktop.systems.kai.pools import in_pool
from ktop.systems.kai.priority import Priority, priority_of
from ktop.systems.kai.quantities import NOTHING, Quantities, quantities_of
from ktop.systems.kai.tree import Tree


class JobGang(NamedTuple):
    job: Job
    group: PodGroup
    gang: Gang
    shares_gpus: bool
    is_sized_by_card: bool
    """What its next pods count as depends on the devices that they get."""
    exceeds_every_card: bool = False
    shares_its_group: bool = False
    """Its PodGroup was made by hand, and the pods of other jobs name it too."""
    is_one_of_several: bool = False
    """It is only a part of its job, so the nodes' system does not know that its pods go together."""
    is_superseded: bool = False


def gangs_of(store: Store, job: Job) -> Iterator[JobGang]:
    """Most jobs have one PodGroup, but a Deployment has one for each pod."""
    if job.state == "finished" and not job.live:
        return
    groups = pod_groups_of(store, job.system_objects, job.members.pods)
    active = [pod for pod in job.members.pods if pod.live and not pod.meta.deleting]
    if len(groups) == 1 and not any(map(is_outside_kai, active)):
        yield _job_gang(store, job, groups[0], active, job.replicas)
        return
    superseded = superseded_pods(job)
    by_group = defaultdict(list)
    for pod in active:
        by_group[pod.meta.annotations.get(GROUP_NAME_ANNOTATION)].append(pod)
    for group in groups:
        if pods := by_group.get(group.meta.name):
            replicas = replicas_of_pods(as_held(store, pod) for pod in pods)
            yield _job_gang(store, job, group, pods, replicas)._replace(
                is_one_of_several=True, is_superseded=pods[0].meta.uid in superseded
            )


def _job_gang(
    store: Store, job: Job, group: PodGroup, pods: Sequence[Pod], replicas: Sequence[ReplicaStatus]
) -> JobGang:
    succeeded = sum(1 for pod in job.members.pods if pod.phase == "Succeeded") if group.min_member > 1 else 0
    last_eviction = job.eviction.time if job.eviction else 0
    gang = Gang(
        job=job.uid,
        name=group.meta.name,
        queue=group.queue,
        priority=priority_of(store, group, (each.shape for each in replicas)),
        created=group.meta.created,
        min_member=max(1, group.min_member - succeeded),
        started=min((pod.placed for pod in pods if pod.node), default=0),
        evicts_from=max(group.meta.created, last_eviction) + group.preemption_delay if group.preemption_delay else 0,
        replaces_pods=not job.ref.is_pod_group and job.ref.kind != "Pod",
    )
    fractions = []
    for pod in pods:
        if pod.node:
            fractions.append(fraction := fraction_in(store, pod.meta.annotations, pod.node))
            gang.tasks.append(Task(gang, _placed_size(as_held(store, pod).shape, fraction, group.pool), pod.node))

    minimum: list[PodSize] = []
    rest: list[PodSize] = []
    is_sized_by_card = False
    unplaced = [pod for pod in pods if not pod.node]
    for each in with_gang(replicas, gang.min_member, dict(group.min_by_role)) if job.waits else ():
        if each.placed < each.count:
            asked = _take_fractions(store, job, each, unplaced)
            fractions += asked
            is_sized_by_card = is_sized_by_card or each.shape.uses_dra or any(part.is_by_memory for part in asked)
            sizes = [_waiting_size(each.shape, part, group.pool) for part in asked]
            needed = max(0, each.minimum - each.placed)
            minimum += sizes[:needed]
            rest += sizes[needed:]
    gang.pending = (*minimum, *rest)
    shares_gpus = any(each.devices for each in fractions)
    return JobGang(job, group, gang, shares_gpus, is_sized_by_card, any(each.exceeds_its_card for each in fractions))


def with_shared_groups(job_gangs: Sequence[JobGang]) -> list[JobGang]:
    """Each job in such a group is played as a gang of its own, which needs what the others cannot supply."""
    by_group = defaultdict[str, list[Gang]](list)
    for each in job_gangs:
        if not each.group.meta.owner and each.gang.size:
            by_group[each.group.meta.uid].append(each.gang)
    shared = {uid: gangs for uid, gangs in by_group.items() if len(gangs) > 1}
    for gangs in shared.values():
        in_all = sum(gang.size for gang in gangs)
        for gang in gangs:
            gang.min_member = max(1, gang.min_member - (in_all - gang.size))
    return [each._replace(shares_its_group=True) if each.group.meta.uid in shared else each for each in job_gangs]


def _take_fractions(store: Store, job: Job, replicas: ReplicaStatus, unplaced: list[Pod]) -> list[Fraction]:
    """One for each pod that it lacks, the smallest first. Pods that are otherwise alike may differ in that."""
    lacking = replicas.count - replicas.placed
    own = [pod for pod in unplaced if pod.shape.containers == replicas.shape.containers][:lacking]
    taken = {pod.meta.uid for pod in own}
    unplaced[:] = [pod for pod in unplaced if pod.meta.uid not in taken]
    found = sorted(fractions_of_waiting(store, own)) or [fraction_in(store, _template_annotations(job))]
    return found + found[-1:] * (lacking - len(found))


def _template_annotations(job: Job) -> Labels:
    owner = job.members.owner
    if not owner:
        return {}
    # A pod from a manifest is drafted as a job that has the pod's annotations and no template.
    return owner.tags or owner.meta.annotations


@lru_cache(maxsize=RECENT)
def _placed_size(shape: Shape, fraction: Fraction, pool: str) -> PodSize:
    """On its node, a GPU that it shares is held by a reservation pod."""
    charge = quantities_of(shape.requests).plus(Quantities(gpu=fraction.gpus))
    return PodSize(shape if in_pool(pool) in shape.constraints.selector else selecting(shape, (in_pool(pool),)), charge)


@lru_cache(maxsize=RECENT)
def _waiting_size(shape: Shape, fraction: Fraction, pool: str) -> PodSize:
    """ktop does not pack fractions, so it gives such a pod whole GPUs. If it fits like that, it surely fits."""
    size = _placed_size(shape, fraction, pool)
    if not fraction.devices:
        return size
    claimed = total([(shape.claimed, 1), ({GPU: ONE}, fraction.devices)])
    return size._replace(shape=size.shape.changed(claimed=claimed))


def unseen_gangs(tree: Tree, seen: Iterable[Gang]) -> Iterator[Gang]:
    """For each leaf queue that reports more in use than the visible gangs hold."""
    explained: dict[tuple[str, bool], Quantities] = {}
    for gang in seen:
        key = gang.queue, gang.priority.is_preemptible
        explained[key] = explained.get(key, NOTHING).plus(gang.held)
    for name in tree.leaves:
        queue = tree.queues[name]
        visible_non_preemptible = explained.get((name, False), NOTHING)
        unexplained = queue.allocated.beyond(visible_non_preemptible.plus(explained.get((name, True), NOTHING)))
        non_preemptible = Quantities(*map(min, unexplained, queue.non_preemptible.beyond(visible_non_preemptible)))
        for is_preemptible, held in ((False, non_preemptible), (True, unexplained.beyond(non_preemptible))):
            if any(held):
                priority = Priority(value=0, is_preemptible=is_preemptible, is_guessed=True)
                gang = Gang(job=UNSEEN, name=f"{name}/{is_preemptible}", queue=name, priority=priority)
                gang.tasks.append(Task(gang, PodSize(shape_asking({}, {}), held), node=""))
                yield gang
