"""What changes the room on the nodes: pods and nodes now, and an autoscaler later."""

from collections.abc import Sequence

from ktop.kube.autoscaling import (
    SCALE_UP,
    SCHEDULERS_THAT_ADD_NODES,
    Declined,
    autoscaler_behind,
    is_from_autoscaler,
    why_declined,
)
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.dra.slices import RESOURCE_SLICES
from ktop.kube.event import EVENTS, Event
from ktop.kube.karpenter import KARPENTER_POOLS
from ktop.kube.kind import FORBIDDEN
from ktop.kube.meta import Message
from ktop.kube.node import AUTOSCALER_STATUS, NODES
from ktop.kube.pod import PODS, Pod
from ktop.kube.shape import Shape
from ktop.model.doubts import MayAddNodes
from ktop.model.job import Job
from ktop.model.placement import node_mismatch
from ktop.model.store import Edit, Store

# An autoscaler gives up on a node after 15 minutes and says so, and its event may be held back for five more.
PROMISE_SECONDS = 20 * 60


class AutoscalerMessage(Message):
    """The latest word on a job's waiting pods, with what still stands of the words on each of them."""

    promised: float = 0
    """When a node was last promised to a pod that has not been refused since; 0 if none was."""
    first_promised: float = 0
    """Since when such promises have been made to that pod."""
    declined: Declined | None = None


def _room_taken(pod: Pod | None) -> tuple[str, Shape] | None:
    return (pod.node, pod.shape) if pod and pod.node and pod.live else None


def changes_node_room(edit: Edit) -> bool:
    if edit.kind is PODS:
        return _room_taken(edit.old) != _room_taken(edit.new)
    if edit.kind is EVENTS:
        return is_from_autoscaler(edit.record.reason, edit.record.source)
    return edit.kind in (NODES, AUTOSCALER_STATUS, KARPENTER_POOLS, RESOURCE_SLICES, DEVICE_CLASSES)


def has_autoscaler(store: Store) -> bool:
    return (
        bool(store.all(AUTOSCALER_STATUS))
        or bool(store.all(KARPENTER_POOLS))
        # Only a kind that the cluster serves can be forbidden, so Karpenter is installed.
        or store.states[KARPENTER_POOLS] == FORBIDDEN
        or store.has(EVENTS, "autoscaler", True)
        or store.has(NODES, "autoscaled", True)
    )


def gets_nodes_made(store: Store, job: Job) -> bool:
    """Whether its queue, its scheduler or a virtual kubelet has machines made for this job in particular."""
    if any(admission.provisions_nodes for admission in job.admissions):
        return True
    shapes = [replicas.shape for replicas in job.replicas]
    if any(shape.scheduler in SCHEDULERS_THAT_ADD_NODES for shape in shapes):
        return True
    virtual_nodes = store.find(NODES, "virtual", True)
    return any(not node_mismatch(node, shape.constraints) for node in virtual_nodes for shape in shapes)


def may_add_nodes(store: Store, job: Job) -> MayAddNodes | None:
    """None if today's nodes are all that this job can count on."""
    if job.scale_up or has_autoscaler(store) or gets_nodes_made(store, job):
        return MayAddNodes(has_autoscaler=True)
    # An autoscaler comments on every pod that cannot be placed, so its silence is evidence too.
    is_ruled_out = store.knows(EVENTS, job.namespace) and (store.knows(AUTOSCALER_STATUS) or job.unschedulable)
    return None if is_ruled_out else MayAddNodes(has_autoscaler=False)


def _in_order_said(event: Event) -> tuple[float, bool, str]:
    """Times are in whole seconds, and a scale-up that fails at once is announced and withdrawn in the same one."""
    return event.time, event.reason not in SCALE_UP, event.text


def scale_up(events: Sequence[Event], unplaced: Sequence[Pod]) -> AutoscalerMessage | None:
    """An autoscaler's last word on the pods that still wait, be it that a node is coming or that none is."""
    if not events or not unplaced:
        return None
    waiting = {pod.meta.uid for pod in unplaced}
    standing: dict[tuple[str, str], Event] = {}
    since: dict[tuple[str, str], float] = {}
    author_of_last, last = "", None
    for event in sorted(events, key=_in_order_said):
        author = autoscaler_behind(event.reason, event.source, event.text)
        if author and event.meta.owner and event.meta.owner.uid in waiting:
            key = author, event.meta.owner.uid
            first_said = event.meta.created or event.time  # An event that is repeated keeps that time.
            before = standing.get(key)
            if not before or before.reason not in SCALE_UP or first_said > before.time + PROMISE_SECONDS:
                since[key] = max(first_said, before.time if before else 0)
            standing[key] = event
            author_of_last, last = author, event
    if not last:
        return None
    promises = {uid: event.time for (_, uid), event in standing.items() if event.reason in SCALE_UP}
    # Where two autoscalers run, one's refusal does not take back the other's promise.
    refusals = [why_declined(event.reason, event.text) for (_, uid), event in standing.items() if uid not in promises]
    return AutoscalerMessage(
        author=author_of_last,
        text=last.text,
        time=last.time,
        promised=max(promises.values(), default=0),
        first_promised=max((since[key] for key, event in standing.items() if event.reason in SCALE_UP), default=0),
        declined=max(refusals, key=lambda declined: declined.value, default=None),
    )


def autoscalers_word(job: Job) -> AutoscalerMessage | None:
    return job.scale_up if isinstance(job.scale_up, AutoscalerMessage) else None
