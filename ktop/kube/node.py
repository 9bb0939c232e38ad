"""Nodes, and the namespaces whose labels queues select on."""

from collections.abc import Iterator

from msgspec import field

from ktop.kube.autoscaling import is_autoscaled, is_virtual
from ktop.kube.devices import devices_without_plugin
from ktop.kube.kind import Kind
from ktop.kube.meta import Labels, Meta, Named, Object, Record, Timestamp, Wire, seconds
from ktop.kube.quantity import Amounts, Written, is_extended, parse_amounts
from ktop.kube.selectors import Taint

_HYPERPOD_HEALTH = "sagemaker.amazonaws.com/node-health-status"
_HYPERPOD_IS_WELL = {_HYPERPOD_HEALTH: "Schedulable", "sagemaker.amazonaws.com/deep-health-check-status": "Passed"}
# Controllers put these on a node while it is unwell, stopped, cordoned or serviced, and take them off again.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "medik8s.io/",
    "remediation.medik8s.io/",
    "kubevirt.io/drain",
    "weave.works/kured-node-reboot",
    "remediator.kubernetes.azure.com/",
    "remediator.aks.microsoft.com/",
    "NodeWithImpairedVolumes",
    _HYPERPOD_HEALTH,
)
_OUTAGE_NAMES = {_HYPERPOD_HEALTH: "unschedulable", "NodeWithImpairedVolumes": "impaired"}
_CORDONED = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")
_UNREACHABLE = Taint("node.kubernetes.io/unreachable", effect="NoSchedule")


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
    outage_taints: tuple[Taint, ...] = ()
    """A pod that tolerates all of these is placed on it despite the outage."""
    unreported_devices: tuple[str, ...] = ()
    """Its labels show this hardware, and no device plugin reports any of it."""
    device_model: str = ""
    """As a driver's ResourceSlices name it. Only the nodes of a picture have it."""


def lasting_labels(node: Node) -> Labels:
    """HyperPod changes the labels that jobs select on, for as long as it checks or repairs a node."""
    if node.outage and any(taint.key == _HYPERPOD_HEALTH for taint in node.outage_taints):
        return {**node.meta.labels, **_HYPERPOD_IS_WELL}
    return node.meta.labels


def _is_passing(taint: Taint) -> bool:
    return taint.key.startswith(_PASSING_TAINTS)


def _outage(wire: NodeObject) -> str:
    if wire.spec.unschedulable:
        return "cordoned"
    if any(condition.type == "Ready" and condition.status != "True" for condition in wire.status.conditions):
        return "NotReady"
    for taint in wire.spec.taints:
        if _is_passing(taint) and taint.effect != "PreferNoSchedule":
            return _OUTAGE_NAMES.get(taint.key) or taint.key.rpartition("/")[2]
    return ""


def _outage_taints(wire: NodeObject) -> Iterator[Taint]:
    """With those that the node controller is about to add."""
    if wire.spec.unschedulable:
        yield _CORDONED
    for condition in wire.status.conditions:
        if condition.type == "Ready" and condition.status != "True":
            yield _NOT_READY if condition.status == "False" else _UNREACHABLE
    for taint in wire.spec.taints:
        if _is_passing(taint):
            yield Taint(taint.key, taint.value, taint.effect)


def _read(wire: NodeObject, meta: Meta) -> Node:
    allocatable = parse_amounts(wire.status.allocatable)
    partly_unhealthy = {
        resource: installed
        for resource, installed in parse_amounts(wire.status.capacity).items()
        if is_extended(resource) and installed > allocatable.get(resource, 0)
    }
    lasting = [taint for taint in wire.spec.taints if not _is_passing(taint)]
    when_healthy = allocatable | partly_unhealthy if partly_unhealthy else allocatable
    return Node(
        meta=meta,
        allocatable=allocatable,
        when_healthy=when_healthy,
        taints=tuple(Taint(taint.key, taint.value, taint.effect) for taint in lasting),
        tainted=max((seconds(taint.time_added) for taint in lasting), default=0),
        outage=_outage(wire),
        outage_taints=tuple(_outage_taints(wire)),
        unreported_devices=devices_without_plugin(meta.labels, when_healthy),
    )


NODES = Kind(
    group="",
    name="Node",
    plural="nodes",
    wire=NodeObject,
    read=_read,
    gives="whether any node can take a pod, and free GPUs",
    namespaced=False,
    indexes={
        "autoscaled": lambda node: is_autoscaled(node.meta, node.taints) or None,
        "virtual": lambda node: is_virtual(node.meta, node.taints) or None,
    },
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
DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"
"""A namespace's annotation. The PodTolerationRestriction plugin, where it is on, adds these to each pod."""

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
