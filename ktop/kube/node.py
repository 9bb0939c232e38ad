"""Nodes, and the namespaces whose labels queues select on."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Named, Object, Record, Timestamp, Wire, seconds
from ktop.kube.quantity import Amounts, Written, is_extended, parse_amounts
from ktop.kube.selectors import Taint


class NodeCondition(Wire):
    type: str = ""
    status: str = ""


class NodeTaint(Taint):
    time_added: Timestamp = None


class NodeSpec(Wire):
    unschedulable: bool = False
    taints: tuple[NodeTaint, ...] = ()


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
    tainted: float = 0
    """When the newest of `taints` was added; 0 if none of them says."""


def _is_passing(taint: Taint) -> bool:
    """Kubernetes puts these on a node while it is unwell or cordoned, and takes them off again."""
    return taint.key.startswith("node.kubernetes.io/")


def _outage(wire: NodeObject) -> str:
    if wire.spec.unschedulable:
        return "cordoned"
    if any(condition.type == "Ready" and condition.status != "True" for condition in wire.status.conditions):
        return "NotReady"
    for taint in wire.spec.taints:
        if _is_passing(taint) and taint.effect != "PreferNoSchedule":
            return taint.key.rpartition("/")[2]
    return ""


def _read(wire: NodeObject, meta: Meta) -> Node:
    allocatable = parse_amounts(wire.status.allocatable)
    partly_unhealthy = {
        resource: installed
        for resource, installed in parse_amounts(wire.status.capacity).items()
        if is_extended(resource) and installed > allocatable.get(resource, 0)
    }
    lasting = [taint for taint in wire.spec.taints if not _is_passing(taint)]
    return Node(
        meta=meta,
        allocatable=allocatable,
        when_healthy=allocatable | partly_unhealthy if partly_unhealthy else allocatable,
        taints=tuple(Taint(taint.key, taint.value, taint.effect) for taint in lasting),
        tainted=max((seconds(taint.time_added) for taint in lasting), default=0),
        outage=_outage(wire),
    )


NODES = Kind(
    group="",
    name="Node",
    plural="nodes",
    wire=NodeObject,
    read=_read,
    gives="whether any node can take a pod, and free GPUs",
    namespaced=False,
    indexes={"autoscaled": lambda node: any("karpenter.sh/" in key for key in node.meta.labels) or None},
)
AUTOSCALER_STATUS = Kind(
    group="",
    name="ConfigMap",
    plural="configmaps",
    wire=Object,
    read=lambda wire, meta: Named(meta) if meta.name == "cluster-autoscaler-status" else None,
    gives="whether a node autoscaler may add a node that fits",
    home="kube-system",
    field_selector="metadata.name=cluster-autoscaler-status",
)
NAMESPACES = Kind(
    group="",
    name="Namespace",
    plural="namespaces",
    wire=Object,
    read=lambda wire, meta: Named(meta),
    gives="whether a queue's namespace selector admits a job",
    noun="namespace",
    namespaced=False,
)
