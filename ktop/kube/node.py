"""Nodes, and the namespaces whose labels queues select on."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Named, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, is_extended, parse_amounts
from ktop.kube.selectors import Taint


class NodeCondition(Wire):
    type: str = ""
    status: str = ""


class NodeSpec(Wire):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Wire):
    allocatable: dict[str, Written] = {}
    capacity: dict[str, Written] = {}
    conditions: tuple[NodeCondition, ...] = ()


class NodeObject(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class Node(Record):
    meta: Meta
    allocatable: Amounts
    when_healthy: Amounts
    """Allocatable, plus the devices that are installed but reported unhealthy."""
    taints: tuple[Taint, ...]
    outage: str
    """Why it takes no pods for the time being: cordoned, NotReady or under pressure."""


def _read(wire: NodeObject, meta: Meta) -> Node:
    passing = [t for t in wire.spec.taints if t.key.startswith("node.kubernetes.io/")]
    if wire.spec.unschedulable:
        outage = "cordoned"
    elif any(c.type == "Ready" and c.status != "True" for c in wire.status.conditions):
        outage = "NotReady"
    else:
        outage = next((t.key.rpartition("/")[2] for t in passing if t.effect != "PreferNoSchedule"), "")
    allocatable = parse_amounts(wire.status.allocatable)
    devices = {r: a for r, a in parse_amounts(wire.status.capacity).items() if is_extended(r)}
    sick = {r: a for r, a in devices.items() if a > allocatable.get(r, 0)}
    lasting = tuple(t for t in wire.spec.taints if t not in passing)
    return Node(meta, allocatable, allocatable | sick if sick else allocatable, lasting, outage)


NODES = Kind(
    "",
    "Node",
    "nodes",
    NodeObject,
    _read,
    gives="whether any node can take a pod, and free GPUs",
    namespaced=False,
    indexes={"autoscaled": lambda node: any("karpenter.sh/" in key for key in node.meta.labels) or None},
)
AUTOSCALER_STATUS = Kind(
    "",
    "ConfigMap",
    "configmaps",
    Object,
    lambda wire, meta: Named(meta) if meta.name == "cluster-autoscaler-status" else None,
    gives="whether a node autoscaler may add a node that fits",
    home="kube-system",
    field_selector="metadata.name=cluster-autoscaler-status",
)
NAMESPACES = Kind(
    "",
    "Namespace",
    "namespaces",
    Object,
    lambda wire, meta: Named(meta),
    gives="whether a queue's namespace selector admits a job",
    noun="namespace",
    namespaced=False,
)
