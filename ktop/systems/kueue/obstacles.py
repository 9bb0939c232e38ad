"""What keeps a Workload out of the scheduler's sight: its own state, or that of its queues."""

from ktop.kube.meta import count_in
from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import (
    AdmissionCheck,
    Backoff,
    Deactivated,
    QueueInactive,
    QueueMissing,
    QueueStopped,
    Starting,
    Unreadable,
    queue_missing,
)
from ktop.model.store import Store
from ktop.systems.kueue import wording
from ktop.systems.kueue.checks import first_inactive
from ktop.systems.kueue.device_refusals import refused_for_its_devices
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import NAME, POD_GROUP_TOTAL_COUNT
from ktop.systems.kueue.objects import CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, WORKLOAD_PRIORITY_CLASSES, ClusterQueue
from ktop.systems.kueue.topology.kind import TOPOLOGIES
from ktop.systems.kueue.topology.wording import topology_missing
from ktop.systems.kueue.workload import WORKLOADS, Workload

HELD = "held"
"""The state of a queue that has a stop policy."""


def local_queue_obstacle(store: Store, namespace: str, name: str) -> Finding | None:
    local = store.get(LOCAL_QUEUES, name, namespace)
    if not local:
        if not store.knows(LOCAL_QUEUES, namespace):
            return None
        existing = [queue.meta.name for queue in store.find(LOCAL_QUEUES, "namespace", namespace)]
        missing = queue_missing(name, existing)
        return Finding("blocked", missing if name else wording.NamesNoQueue(nearest=missing.nearest), NAME, name)
    if local.stop_policy:
        return Finding("blocked", QueueStopped(HELD), NAME, f"{namespace}/{name}")
    if store.get(CLUSTER_QUEUES, local.cluster_queue):
        return None
    # If ClusterQueues cannot be read, the LocalQueue's status still tells what is wrong with its own.
    inactive = local.status.inactive
    if store.knows(CLUSTER_QUEUES) or (inactive and inactive.reason == "ClusterQueueDoesNotExist"):
        return Finding("blocked", QueueMissing(named_by=f"{namespace}/{name}"), NAME, local.cluster_queue)
    if inactive:
        reason = QueueInactive(inactive.message)
        return Finding(verdict="blocked", reason=reason, system=NAME, queue=local.cluster_queue, evidence="reported")
    return None


def cluster_queue_obstacle(store: Store, queue: ClusterQueue, has_cohort_cycle: bool) -> Finding | None:
    name = queue.meta.name
    if queue.stop_policy:
        return Finding("blocked", QueueStopped(HELD), NAME, name)
    # The check itself says what is wrong with it, and the queue's status only names it.
    if check := first_inactive(store, (rule.name for rule in queue.admission_checks)):
        return Finding("blocked", QueueInactive(wording.check_inactive(check.meta.name, check.fault)), NAME, name)
    fault = _configuration_fault(store, queue, has_cohort_cycle)
    inactive = queue.status.inactive
    # The status of a queue that was just resumed still says Stopped, which alone is no obstacle.
    if inactive and (fault or inactive.reason != "Stopped"):
        return Finding("blocked", QueueInactive(inactive.message), NAME, name)
    if fault:
        return Finding("blocked", QueueInactive(fault), NAME, name)
    return None


def _configuration_fault(store: Store, queue: ClusterQueue, has_cohort_cycle: bool) -> str:
    for group in queue.resource_groups:
        for name in group.flavors:
            flavor = store.get(FLAVORS, name)
            if not flavor and store.knows(FLAVORS):
                return wording.flavor_missing(name)
            # A queue that sends its jobs to other clusters, as one with a check may, needs no Topology of its own.
            if flavor and flavor.topology and not queue.admission_checks and _is_missing(store, flavor.topology):
                return topology_missing(flavor.topology, name)
    return wording.COHORT_CYCLE if has_cohort_cycle else ""


def _is_missing(store: Store, topology: str) -> bool:
    return store.has_seen(TOPOLOGIES) and not store.get(TOPOLOGIES, topology)


def workload_obstacle(workload: Workload, cluster_queue: str) -> Finding | None:
    if workload.stage == "deactivated":
        # Kueue's message is worth repeating only if it says why, as when the retries ran out.
        text = workload.eviction.text if workload.eviction else ""
        return Finding("blocked", Deactivated(text if "due to" in text else ""), NAME, cluster_queue)
    if workload.stage == "checking":
        return Finding("unknown", AdmissionCheck(), NAME, cluster_queue)
    if workload.stage == "held":
        gates = parse_message(workload.message.text).detail if workload.message else ""
        return Finding("unknown", AdmissionCheck((gates,) if gates else ()), NAME, cluster_queue)
    if workload.stage == "refused":
        return refused_for_its_devices(workload.message_text, cluster_queue)
    if workload.stage == "stopping":
        return Finding("starts", Backoff(why=wording.OLD_PODS_STOPPING), NAME, cluster_queue)
    return None


def finding_without_workload(store: Store, job: Job, local_queue: str) -> Finding:
    if not store.knows(WORKLOADS, job.namespace):
        doubt = CannotRead(WORKLOADS)
        return Finding(verdict="unknown", reason=Unreadable(), system=NAME, queue=local_queue, doubt=doubt)
    if job.ref.is_pod_group and (pods := job.members.pods):
        total = count_in(pods[-1].meta.tag(POD_GROUP_TOTAL_COUNT))
        runnable = sum(pod.phase != "Failed" and not pod.meta.deleting for pod in pods)
        if total and runnable < total:
            return Finding("blocked", wording.IncompletePodGroup(total, runnable), NAME, local_queue)
    note = wording.NO_WORKLOAD
    priority_class = next((each.name for each in job.references if each.kind is WORKLOAD_PRIORITY_CLASSES), None)
    if priority_class and not store.has_seen(WORKLOAD_PRIORITY_CLASSES):
        note = wording.no_workload_without(priority_class)
    return Finding("starts", Starting(note=note), NAME, local_queue)
