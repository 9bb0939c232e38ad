"""Facts about the nodes that more than one system needs."""

from collections.abc import Iterable

from ktop.kube.event import EVENTS
from ktop.kube.node import AUTOSCALER_STATUS, NODES
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import ONE, Amounts, add_to
from ktop.model.job import Job
from ktop.model.store import Edit, Store

AUTOSCALER = "what the node autoscaler may add"


def _requested(pods: Iterable[Pod]) -> Amounts:
    amounts = {"pods": 0}
    for pod in pods:
        amounts["pods"] += ONE
        add_to(amounts, pod.shape.requests)
    return amounts


def requested_on(store: Store, node: str) -> Amounts:
    return store.summarise(PODS, "node", node, _requested)


def changes_node_room(edit: Edit) -> bool:
    if edit.kind is PODS:
        before, after = ((pod.node, pod.shape) if pod and pod.node and pod.live else None for pod in edit[1:])
        return before != after
    is_autoscaler = edit.kind is EVENTS and bool(EVENTS.indexes["autoscaler"](edit.new or edit.old))
    return is_autoscaler or edit.kind is NODES or edit.kind is AUTOSCALER_STATUS


def has_autoscaler(store: Store) -> bool:
    return (
        bool(store.all(AUTOSCALER_STATUS))
        or store.has(EVENTS, "autoscaler", True)
        or store.has(NODES, "autoscaled", True)
    )


def may_gain_nodes(store: Store, job: Job) -> str:
    """Why today's nodes prove nothing about this job, if that is so."""
    if has_autoscaler(store):
        return AUTOSCALER
    # An autoscaler comments on every pod that cannot be placed, so its silence is evidence too.
    ruled_out = store.knows(EVENTS, job.namespace) and (store.knows(AUTOSCALER_STATUS) or job.unschedulable)
    return "" if ruled_out else "whether there is a node autoscaler"
