"""The Workload that Kueue would create for a job that is not yet submitted."""

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.meta import Meta
from ktop.kube.owner import PodSet
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.systems.kueue.names import JOB_MIN_PARALLELISM, PRIORITY_CLASS, QUEUE_NAME
from ktop.systems.kueue.objects import LOCAL_QUEUES, WORKLOAD_PRIORITY_CLASSES
from ktop.systems.kueue.workload import WORKLOADS, Workload, WorkloadPodSet


def default_queue(store: Store, namespace: str) -> str:
    """A job that names no queue goes to the LocalQueue called default, if its namespace has one."""
    return "default" if store.get(LOCAL_QUEUES, "default", namespace) else ""


def draft_workload(store: Store, job: Job, local_queue: str) -> Workload | None:
    """An empty `local_queue` is the one that the draft names."""
    owner = job.members.owner
    if not owner or store.states[WORKLOADS].phase == "absent":
        return None
    tags = {**owner.tags, **owner.meta.annotations, **owner.meta.labels}
    local_queue = local_queue or tags.get(QUEUE_NAME) or default_queue(store, job.namespace)
    priority = _priority(store, job)
    if not local_queue or priority is None:
        return None
    annotation = tags.get(JOB_MIN_PARALLELISM, "")
    min_parallelism = int(annotation) if annotation.isdecimal() else None
    return Workload(
        meta=Meta(namespace=job.namespace, name=job.uid, uid=f"{job.uid}/workload", created=job.created, owner=job.ref),
        local_queue=local_queue,
        priority=priority,
        pod_sets=tuple(_pod_set(job, pod_set, min_parallelism) for pod_set in owner.pod_sets),
    )


def _pod_set(job: Job, pod_set: PodSet, min_parallelism: int | None) -> WorkloadPodSet:
    # Each pod of a Deployment is a Workload of its own, and the first is enough to start.
    is_deployment = (job.ref.group, job.ref.kind) == ("apps", "Deployment")
    count = 1 if is_deployment else pod_set.count
    min_count = min(count, min_parallelism) if min_parallelism else count
    return WorkloadPodSet(name=pod_set.name, shape=pod_set.shape, count=count, min_count=min_count)


def _priority(store: Store, job: Job) -> int | None:
    """None if the job names a class that does not exist, since Kueue then creates no Workload."""
    kind, name = WORKLOAD_PRIORITY_CLASSES, job.labels.get(PRIORITY_CLASS, "")
    if not name:
        kind, name = PRIORITY_CLASSES, job.pod_sets[0].shape.priority_class
    if priority_class := store.get(kind, name):
        return priority_class.value
    return None if name and store.has_seen(kind) else 0
