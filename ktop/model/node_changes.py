"""What changes the room on the nodes: pods and nodes now, and an autoscaler later."""

from collections.abc import Sequence

from ktop.kube.autoscaling import AUTOSCALER_REASONS, SCALE_UP
from ktop.kube.event import EVENTS, Event
from ktop.kube.meta import Message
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


def scale_up(events: Sequence[Event], unplaced: Sequence[Pod]) -> Message | None:
    """The autoscaler's last word on a pod that still waits, if that word is that a node is coming."""
    waiting = {pod.meta.uid for pod in unplaced}
    reasons = (*AUTOSCALER_REASONS, "FailedScaleUp")
    said = [
        event for event in events if event.reason in reasons and event.meta.owner and event.meta.owner.uid in waiting
    ]
    last = max(said, key=lambda event: event.time, default=None)
    return Message("The autoscaler", last.text, last.time) if last and last.reason in SCALE_UP else None
