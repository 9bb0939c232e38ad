"""What KAI's pod-grouper and queue controller would write, for a fork of the cluster in which they do not run."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.durations import seconds_in
from ktop.kube.kind import FORBIDDEN
from ktop.kube.meta import Labels, Meta, count_in
from ktop.kube.owners import JOBS
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.systems.kai import names
from ktop.systems.kai.gang_builder import gangs_of
from ktop.systems.kai.pod_group import POD_GROUPS, PodGroup
from ktop.systems.kai.quantities import NOTHING
from ktop.systems.kai.queue import QUEUES, KaiQueue

_CLASS_BY_KIND = {"Deployment": "inference", "Notebook": "build"}
_CLASS_OF_OTHER_KINDS = "train"


def is_sent_to_kai(store: Store, job: Job) -> bool:
    # Only a kind that the cluster serves can be forbidden.
    is_installed = store.all(QUEUES) or store.all(POD_GROUPS) or store.states[QUEUES] == FORBIDDEN
    return bool(is_installed) and any(each.shape.scheduler == names.SCHEDULER_NAME for each in job.replicas)


def pod_group_for(store: Store, job: Job) -> PodGroup:
    """A Deployment really gets one for each pod, which comes to the same as one with a minimum of 1."""
    tags = _tags_of(job)
    pool = tags.get(names.POOL_LABEL, names.DEFAULT_POOL)
    project = "-".join(filter(None, (tags.get(names.PROJECT_LABEL), pool))) if names.PROJECT_LABEL in tags else ""
    return PodGroup(
        meta=Meta(job.namespace, f"pg-{job.uid}", f"{job.uid}/{names.NAME}", created=job.created, owner=job.ref),
        queue=tags.get(names.QUEUE_LABEL) or project or names.DEFAULT_QUEUE,
        pool=pool,
        min_member=_min_member(job, tags),
        priority_class=_priority_class(store, job, tags),
        preemptibility=tags.get(names.PREEMPTIBILITY_LABEL, ""),
        preemption_delay=seconds_in(tags.get(names.PREEMPTION_DELAY_ANNOTATION)) or 0,
        needs_topology=names.REQUIRED_TOPOLOGY_ANNOTATION in tags,
    )


def _tags_of(job: Job) -> Labels:
    """What the owner says outweighs what its pods do."""
    if owner := job.members.owner:
        of_pods = {key: value for key, value in owner.tags.items() if key != names.MIN_MEMBER_ANNOTATION}
        return {**of_pods, **owner.meta.annotations, **owner.meta.labels}
    return next(({**pod.meta.annotations, **pod.meta.labels} for pod in job.members.pods), {})


def _min_member(job: Job, tags: Labels) -> int:
    kind, stated = job.members.kind, count_in(tags.get(names.MIN_MEMBER_ANNOTATION, ""))
    if kind and kind.together:
        return max(1, stated if stated is not None else sum(pods.minimum for pods in job.pod_sets))
    return stated if kind is JOBS and stated else 1


def _priority_class(store: Store, job: Job, tags: Labels) -> str:
    """A class that does not exist is passed over."""
    named = tags.get(names.PRIORITY_LABEL) or next((each.shape.priority_class for each in job.replicas), "")
    if named and (store.get(PRIORITY_CLASSES, named) or not store.has_seen(PRIORITY_CLASSES)):
        return named
    return _CLASS_BY_KIND.get(job.ref.kind, _CLASS_OF_OTHER_KINDS)


def pod_group_like(store: Store, old: PodGroup, before: Job, job: Job) -> PodGroup:
    """The old one shows what this cluster's settings made of the job, so only what the change touches is renewed."""
    was, new = pod_group_for(store, before), pod_group_for(store, job)
    fields = ("queue", "pool", "min_member", "priority_class", "preemptibility", "preemption_delay", "needs_topology")
    kept = {field: getattr(old, field) for field in fields if getattr(was, field) == getattr(new, field)}
    return replace(new, **kept)


def with_present_status(store: Store, queue: KaiQueue) -> KaiQueue:
    """Applying a manifest changes a Queue's spec, and leaves its status as it is."""
    if present := store.get(QUEUES, queue.meta.name):
        return replace(queue, allocated=present.allocated, non_preemptible=present.non_preemptible)
    return queue


def queues_upwards(store: Store, name: str) -> list[KaiQueue]:
    path: list[KaiQueue] = []
    while (queue := store.get(QUEUES, name)) and queue not in path:
        path.append(queue)
        name = queue.parent
    return path


def recharged_queues(store: Store, job: Job, sign: Literal[1, -1]) -> Iterator[KaiQueue]:
    changed: dict[str, KaiQueue] = {}
    for each in gangs_of(store, job):
        gang = each.gang
        non_preemptible = NOTHING if gang.priority.is_preemptible else gang.held
        for stored in queues_upwards(store, gang.queue) if gang.tasks else ():
            queue = changed.get(stored.meta.name, stored)
            changed[queue.meta.name] = replace(
                queue,
                allocated=queue.allocated.plus(gang.held, sign).beyond(NOTHING),
                non_preemptible=queue.non_preemptible.plus(non_preemptible, sign).beyond(NOTHING),
            )
    yield from changed.values()
