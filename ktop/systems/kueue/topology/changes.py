"""Which trees must be judged again when a pod or a Workload, of any queue or none, changes the room in a topology."""

from ktop.kube.pod import PODS, Pod
from ktop.model.node_changes import changes_node_room
from ktop.model.store import Edit, Store
from ktop.systems.kueue.objects import CLUSTER_QUEUES, FLAVORS, ClusterQueue
from ktop.systems.kueue.tree import Root, roots_with_waiters
from ktop.systems.kueue.workload import WORKLOADS, Workload


def scopes_touched_on_nodes(store: Store, edit: Edit) -> set[Root]:
    if not store.has(FLAVORS, "has_topology", True) or not _changes_occupancy(edit):
        return set()
    flavors = {flavor.meta.name for flavor in store.find(FLAVORS, "has_topology", True)}
    return roots_with_waiters(store, (queue for queue in store.all(CLUSTER_QUEUES) if _uses_any(queue, flavors)))


def _uses_any(queue: ClusterQueue, flavors: set[str]) -> bool:
    return any(not flavors.isdisjoint(group.flavors) for group in queue.resource_groups)


def _changes_occupancy(edit: Edit) -> bool:
    if edit.kind is WORKLOADS:
        return _held_by(edit.old) != _held_by(edit.new)
    if edit.kind is PODS:
        return changes_node_room(edit) or _signs_of_staying(edit.old) != _signs_of_staying(edit.new)
    return False


def _held_by(workload: Workload | None) -> object:
    if not workload or not workload.assigned_pods or not workload.holds_quota:
        return None
    return workload.assigned_pods, workload.stage, workload.time_left, workload.lacks_ready_pods


def _signs_of_staying(pod: Pod | None) -> tuple[str, bool]:
    return (pod.trouble, pod.meta.deleting) if pod and pod.node else ("", False)
