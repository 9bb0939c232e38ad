"""What Volcano's controllers and scheduler would write, for a fork of the cluster in which they do not run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from ktop.kube.meta import Labels, Meta, count_in
from ktop.kube.quantity import ONE, Amounts, add_to, as_number
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.job import Job
from ktop.model.replicas import with_gang
from ktop.model.store import Store
from ktop.systems.volcano.gang_builder import members_by_group
from ktop.systems.volcano.names import DEFAULT_QUEUE, MIN_MEMBER_ANNOTATION, QUEUE_NAME_ANNOTATION
from ktop.systems.volcano.pod_group import PodGroup
from ktop.systems.volcano.queue import QUEUES, VolcanoQueue, ancestry_of


def pod_group_for(draft: Job, queue: str, scheduler_names: frozenset[str]) -> PodGroup | None:
    """None if the draft is neither a Volcano Job nor has pods that name Volcano's scheduler."""
    owner = draft.members.owner
    if not owner or not draft.replicas:
        return None
    if not (owner.queue or any(each.shape.scheduler in scheduler_names for each in draft.replicas)):
        return None
    annotations = {**owner.tags, **owner.meta.annotations}
    min_member = owner.gang or _annotated_min_member(annotations)
    minimum = [PodBatch(each.shape, each.minimum) for each in with_gang(draft.replicas, min_member, {})]
    meta = Meta(
        namespace=draft.namespace, name=draft.uid, uid=f"{draft.uid}/podgroup", created=draft.created, owner=draft.ref
    )
    return PodGroup(
        meta=meta,
        queue=queue or owner.queue or annotations.get(QUEUE_NAME_ANNOTATION, DEFAULT_QUEUE),
        min_member=min_member,
        min_resources=requests_of(minimum),
        priority_class=owner.priority_class or draft.replicas[0].shape.priority_class,
    )


def _annotated_min_member(annotations: Labels) -> int:
    stated = count_in(annotations.get(MIN_MEMBER_ANNOTATION, ""))
    return 1 if stated is None else stated


def with_present_status(store: Store, queue: VolcanoQueue) -> VolcanoQueue:
    """Applying a manifest changes a Queue's spec, and leaves its status as it is."""
    if present := store.get(QUEUES, queue.meta.name):
        return replace(queue, status=present.status, allocated=present.allocated)
    return queue


def recharged_queues(store: Store, job: Job, sign: Literal[1, -1]) -> Iterator[VolcanoQueue]:
    """The scheduler's updateQueueStatus counts a bound pod in its queue and all above it, whatever the plugins."""
    queues = {queue.meta.name: queue for queue in store.all(QUEUES)}
    changes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for members in members_by_group(store, job):
        bound = members.bound_pods()
        if not bound or members.group.queue not in queues:
            continue
        held = {**requests_of(bound), "pods": ONE * sum(batch.pods for batch in bound)}
        for name in ancestry_of(members.group.queue, queues):
            add_to(changes[name], held, sign)
    for name, change in changes.items():
        if queues[name].allocated:
            yield _with_allocated_changed(queues[name], change)


def _with_allocated_changed(queue: VolcanoQueue, change: Amounts) -> VolcanoQueue:
    """The scheduler always writes CPU and memory, and any other resource only while some is in use."""
    sums = dict(queue.allocated)
    add_to(sums, change)
    allocated = {"cpu": 0, "memory": 0} | {resource: amount for resource, amount in sums.items() if amount > 0}
    status = replace(queue.status, allocated={resource: as_number(amount) for resource, amount in allocated.items()})
    return replace(queue, status=status, allocated=allocated)
