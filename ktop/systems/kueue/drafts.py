"""The Workload that Kueue would create for a job that is not yet submitted."""

from msgspec.structs import replace

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.meta import Meta, count_in
from ktop.kube.owner import PodSet
from ktop.model.as_created import as_admitted
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.systems.kueue.names import JOB_MIN_PARALLELISM, PRIORITY_CLASS, QUEUE_NAME
from ktop.systems.kueue.objects import LOCAL_QUEUES, WORKLOAD_PRIORITY_CLASSES
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.topology.kind import TOPOLOGIES
from ktop.systems.kueue.topology.request import request_in
from ktop.systems.kueue.workload import WORKLOADS, Workload


def default_queue(store: Store, namespace: str) -> str:
    """A job that names no queue goes to the LocalQueue called default, if its namespace has one."""
    return "default" if store.get(LOCAL_QUEUES, "default", namespace) else ""


def draft_workload(store: Store, job: Job, local_queue: str) -> Workload | None:
    """An empty `local_queue` is the one that the draft names."""
    owner = job.members.owner
    if not owner or not owner.pod_sets or store.states[WORKLOADS].phase == "absent":
        return None
    tags = {**owner.tags, **owner.meta.annotations, **owner.meta.labels}
    local_queue = local_queue or tags.get(QUEUE_NAME) or default_queue(store, job.namespace)
    priority = _priority(store, job)
    if not local_queue or priority is None:
        return None
    min_parallelism = count_in(tags.get(JOB_MIN_PARALLELISM, ""))
    pod_sets = _first_workloads_pods(job, owner.pod_sets)
    if _is_deployment(job):
        # Its Workloads are made from pods, which the API server has completed, and not from the template.
        pod_sets = [_with_added_tolerations(store, job.namespace, each) for each in pod_sets]
    return Workload(
        meta=Meta(namespace=job.namespace, name=job.uid, uid=f"{job.uid}/workload", created=job.created, owner=job.ref),
        local_queue=local_queue,
        priority=priority,
        priority_class=job.labels.get(PRIORITY_CLASS) or job.pod_sets[0].shape.priority_class,
        pod_sets=tuple(_pod_set(store, each, min_parallelism) for each in pod_sets),
    )


def _is_deployment(job: Job) -> bool:
    return (job.ref.group, job.ref.kind) == ("apps", "Deployment")


def _first_workloads_pods(job: Job, pod_sets: tuple[PodSet, ...]) -> list[PodSet]:
    """A Deployment has a Workload for each pod, and a LeaderWorkerSet one for each group. The first is enough."""
    if _is_deployment(job):
        return [replace(pod_set, count=1) for pod_set in pod_sets]
    if job.ref.kind != "LeaderWorkerSet" or not pod_sets[0].count:
        return list(pod_sets)
    leaders, workers = pod_sets
    workers_each = workers.count // leaders.count
    if leaders.template_of:
        return [replace(workers, count=workers_each + 1)]
    return [replace(leaders, count=1), replace(workers, count=workers_each)]


def _with_added_tolerations(store: Store, namespace: str, pod_set: PodSet) -> PodSet:
    shape = pod_set.shape
    tolerations = as_admitted(store, namespace, shape).constraints.tolerations
    return replace(pod_set, shape=shape.changed(constraints=shape.constraints._replace(tolerations=tolerations)))


def _pod_set(store: Store, pod_set: PodSet, min_parallelism: int | None) -> WorkloadPodSet:
    # A Kueue that is too old to serve Topologies ignores the annotations.
    reads_annotations = store.states[TOPOLOGIES].phase != "absent"
    return WorkloadPodSet(
        name=pod_set.name,
        shape=pod_set.shape,
        count=pod_set.count,
        min_count=min(pod_set.count, min_parallelism or pod_set.count),
        topology=request_in(dict(pod_set.annotations)) if reads_annotations else None,
    )


def _priority(store: Store, job: Job) -> int | None:
    """None if the job names a class that does not exist, since Kueue then creates no Workload."""
    kind, name = WORKLOAD_PRIORITY_CLASSES, job.labels.get(PRIORITY_CLASS, "")
    if not name:
        kind, name = PRIORITY_CLASSES, job.pod_sets[0].shape.priority_class
    if priority_class := store.get(kind, name):
        return priority_class.value
    return None if name and store.has_seen(kind) else 0
