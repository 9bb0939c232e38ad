"""Keeps the status of ClusterQueues and LocalQueues in step with a fork's jobs, as Kueue's controllers would."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ktop.model.job import Job
from ktop.model.store import Store
from ktop.model.system import KindAndRecord
from ktop.systems.kueue.objects import CLUSTER_QUEUES, LOCAL_QUEUES, ReportedStatus
from ktop.systems.kueue.tree import cluster_queue_of
from ktop.systems.kueue.workload import Workload, workloads_among


def recharged_queues(store: Store, job: Job, sign: int) -> Iterator[KindAndRecord]:
    by_cluster_queue = defaultdict[str, list[Workload]](list)
    by_local_queue = defaultdict[str, list[Workload]](list)
    for workload in workloads_among(job.system_objects):
        if _is_in_status(store, workload):
            by_cluster_queue[cluster_queue_of(store, workload)].append(workload)
            by_local_queue[workload.local_queue].append(workload)
    for name, workloads in by_cluster_queue.items():
        if queue := store.get(CLUSTER_QUEUES, name):
            yield CLUSTER_QUEUES, replace(queue, status=_recharged(queue.status, workloads, sign))
    for name, workloads in by_local_queue.items():
        if local := store.get(LOCAL_QUEUES, name, job.namespace):
            yield LOCAL_QUEUES, replace(local, status=_recharged(local.status, workloads, sign))


def _is_in_status(store: Store, workload: Workload) -> bool:
    if workload.holds_quota:
        return True
    # Kueue does not count the pending Workloads of a stopped LocalQueue.
    local = store.get(LOCAL_QUEUES, workload.local_queue, workload.meta.namespace)
    return workload.counts_as_pending and local is not None and not local.stop_policy


def _recharged(status: ReportedStatus, workloads: Iterable[Workload], sign: int) -> ReportedStatus:
    for workload in workloads:
        if workload.holds_quota and status.reserved is not None:
            reserved = dict(status.reserved)
            for key, amount in workload.usage:
                reserved[key] = max(0, reserved.get(key, 0) + sign * amount)
            status = replace(status, reserved=reserved)
        if workload.counts_as_admitted and status.admitted is not None:
            status = replace(status, admitted=max(0, status.admitted + sign))
        if workload.counts_as_pending and status.pending is not None:
            status = replace(status, pending=max(0, status.pending + sign))
    return status
