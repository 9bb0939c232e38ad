"""What Kueue's controllers make of a job that leaves its queue or is submitted again."""

from collections.abc import Iterator

from msgspec.structs import replace

from ktop.kube.meta import Meta
from ktop.kube.owner import Owner, PodSet, pod_set_annotations
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.model.system import KindAndRecord
from ktop.systems.kueue.drafts import draft_workload
from ktop.systems.kueue.names import NAME, PRIORITY_CLASS, QUEUE_NAME
from ktop.systems.kueue.objects import LOCAL_QUEUES
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.tree import cluster_queue_of
from ktop.systems.kueue.visibility import PENDING_WORKLOADS, PendingWorkloads, WorkloadName
from ktop.systems.kueue.workload import WORKLOADS, Workload, current_workloads


def objects_for(store: Store, before: Job, job: Job) -> Iterator[KindAndRecord]:
    """A new Workload. It keeps what Kueue worked out for the old one, wherever the job is the same as it was."""
    if not (before.admission(NAME) or QUEUE_NAME in job.labels):
        return
    old = next(iter(current_workloads(before)), None)
    owner = job.members.owner
    if not (owner and owner.pod_sets):
        owner = _stand_in_owner(before, job)
    elif old and old.holds_quota and job.members.kind:
        owner = replace(owner, pod_sets=tuple(_as_submitted(pods, before, old) for pods in owner.pod_sets))
        yield job.members.kind, owner
    if not owner.pod_sets:
        return
    queue = old.local_queue if old and not owner.meta.tag(QUEUE_NAME) else ""
    sized = replace(job, pod_sets=job.pod_sets or owner.pod_sets, members=replace(job.members, owner=owner))
    if not (workload := draft_workload(store, sized, queue)):
        return
    if old:
        pod_sets = tuple(_with_what_kueue_found(pods, before, job, old) for pods in workload.pod_sets)
        priority = old.priority if _priority_classes(before) == _priority_classes(sized) else workload.priority
        workload = replace(workload, pod_sets=pod_sets, priority=priority)
    yield WORKLOADS, workload


def _stand_in_owner(before: Job, job: Job) -> Owner:
    """For bare pods, and for an owner whose pods are defined elsewhere."""
    meta = Meta(job.namespace, job.name, job.uid, labels=job.labels)
    annotations = pod_set_annotations(job.members.pods[0].meta.annotations) if job.members.pods else ()
    pod_sets = [replace(pods, annotations=annotations) for pods in job.pod_sets or before.pod_sets]
    return Owner(meta, tuple(replace(pods, name=pods.name or "main") for pods in pod_sets))


def _is_unchanged(name: str, before: Job, pod_sets: tuple[PodSet, ...]) -> bool:
    old_pod_sets = before.members.owner.pod_sets if before.members.owner else before.pod_sets
    shapes = [{pods.shape for pods in each if pods.name in (name, "")} for each in (old_pod_sets, pod_sets)]
    return shapes[0] == shapes[1]


def _as_submitted(pods: PodSet, before: Job, old: Workload) -> PodSet:
    """Kueue ties an admitted job's template to its flavor's nodes, and its Workload has the template as it was."""
    original = next((each for each in old.pod_sets if each.name == pods.name), None)
    return replace(pods, shape=original.shape) if original and _is_unchanged(pods.name, before, (pods,)) else pods


def _with_what_kueue_found(pods: WorkloadPodSet, before: Job, job: Job, old: Workload) -> WorkloadPodSet:
    earlier = next((each for each in old.pod_sets if each.name == pods.name), None)
    if not earlier:
        return pods
    if earlier.min_count < earlier.count:
        pods = replace(pods, min_count=min(pods.count, earlier.min_count))
    if _annotations_of(pods.name, before) == _annotations_of(pods.name, job):
        pods = replace(pods, topology=earlier.topology)
    if _is_unchanged(pods.name, before, job.members.owner.pod_sets if job.members.owner else job.pod_sets):
        pods = replace(pods, reported_requests=earlier.reported_requests)
    return pods


def _annotations_of(name: str, job: Job) -> list[object]:
    """Those that ask for a topology are on a pod set's template, or on each bare pod."""
    if owner := job.members.owner:
        return [pods.annotations for pods in owner.pod_sets if pods.name == name]
    return [pod_set_annotations(pod.meta.annotations) for pod in job.members.pods[:1]]


def _priority_classes(job: Job) -> tuple[str, set[str]]:
    return job.labels.get(PRIORITY_CLASS, ""), {pods.shape.priority_class for pods in job.pod_sets}


def _answers_about(store: Store, workload: Workload) -> Iterator[PendingWorkloads]:
    """All that the visibility API has said of the line that the Workload is in."""
    cluster_queue = cluster_queue_of(store, workload)
    for answer in store.all(PENDING_WORKLOADS):
        local = store.get(LOCAL_QUEUES, answer.meta.name, answer.meta.namespace)
        if (local.cluster_queue if local else answer.meta.name) == cluster_queue:
            yield answer


def positions_without(store: Store, job: Job) -> Iterator[KindAndRecord]:
    """Those who were behind it move up."""
    for workload in current_workloads(job):
        name = WorkloadName(job.namespace, workload.meta.name)
        answers = list(_answers_about(store, workload))
        if not (left := next((answer.positions[name] for answer in answers if name in answer.positions), 0)):
            continue
        for answer in answers:
            others = {other: place for other, place in answer.positions.items() if other != name}
            moved_up = {other: place - 1 if place > left else place for other, place in others.items()}
            yield PENDING_WORKLOADS, replace(answer, positions=moved_up)


def forgotten_positions(store: Store, job: Job) -> Iterator[KindAndRecord]:
    """Only Kueue could say where a newcomer goes in a line that ktop cannot work out."""
    for workload in current_workloads(job):
        for answer in list(_answers_about(store, workload)):
            yield PENDING_WORKLOADS, replace(answer, positions={})
