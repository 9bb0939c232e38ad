"""What changes the room on the nodes: pods and nodes now, and an autoscaler later."""

from ktop.kube.event import AUTOSCALER_REASONS, EVENTS
from ktop.kube.node import AUTOSCALER_STATUS, NODES
from ktop.kube.pod import PODS, Pod
from ktop.kube.shape import Shape
from ktop.model.doubts import MayAddNodes
from ktop.model.job import Job
from ktop.model.store import Edit, Store


def _room_taken(pod: Pod | None) -> tuple[str, Shape] | None:
    return (pod.node, pod.shape) if pod and pod.node and pod.live else None


def changes_node_room(edit: Edit) -> bool:
    if edit.kind is PODS:
        return _room_taken(edit.old) != _room_taken(edit.new)
    if edit.kind is EVENTS:
        return edit.record.reason in AUTOSCALER_REASONS
    return edit.kind is NODES or edit.kind is AUTOSCALER_STATUS


def has_autoscaler(store: Store) -> bool:
    return (
        bool(store.all(AUTOSCALER_STATUS))
        or store.has(EVENTS, "autoscaler", True)
        or store.has(NODES, "autoscaled", True)
    )


def may_add_nodes(store: Store, job: Job) -> MayAddNodes | None:
    """None if today's nodes are all that this job can count on."""
    if has_autoscaler(store):
        return MayAddNodes(has_autoscaler=True)
    # An autoscaler comments on every pod that cannot be placed, so its silence is evidence too.
    is_ruled_out = store.knows(EVENTS, job.namespace) and (store.knows(AUTOSCALER_STATUS) or job.unschedulable)
    return None if is_ruled_out else MayAddNodes(has_autoscaler=False)
