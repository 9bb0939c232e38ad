"""Karpenter's NodePools, which say what nodes it may add even while there are none."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Meta, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.kube.selectors import Requirement, Taint, equalities

POOL_LABEL = "karpenter.sh/nodepool"


class NodeClaimMeta(Wire):
    labels: dict[str, str] = {}


class NodeClaimSpec(Wire):
    requirements: tuple[Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()


class NodeClaimTemplate(Wire):
    metadata: NodeClaimMeta = field(default_factory=NodeClaimMeta)
    spec: NodeClaimSpec = field(default_factory=NodeClaimSpec)


class NodePoolSpec(Wire):
    template: NodeClaimTemplate = field(default_factory=NodeClaimTemplate)
    limits: dict[str, Written] = {}
    replicas: int | None = None


class NodePoolStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    resources: dict[str, Written] = {}


class NodePoolObject(Object):
    spec: NodePoolSpec = field(default_factory=NodePoolSpec)
    status: NodePoolStatus = field(default_factory=NodePoolStatus)


class KarpenterPool(Record):
    meta: Meta
    requirements: tuple[Requirement, ...]
    """On the labels of its nodes, with those that it sets itself."""
    taints: tuple[Taint, ...]
    startup_taints: tuple[Taint, ...]
    limits: Amounts
    used: Amounts
    adds_nodes: bool
    """Not if it is unwell, is being deleted, or keeps a fixed number of nodes."""


def _is_unwell(condition: Condition) -> bool:
    if condition.type == "Ready":
        return condition.status != "True"
    # This one stays Unknown until the pool has made its first node.
    return condition.type == "NodeRegistrationHealthy" and condition.status == "False"


def _read(wire: NodePoolObject, meta: Meta) -> KarpenterPool:
    template = wire.spec.template
    is_unwell = any(map(_is_unwell, wire.status.conditions))
    return KarpenterPool(
        meta=meta,
        requirements=template.spec.requirements + equalities({**template.metadata.labels, POOL_LABEL: meta.name}),
        taints=template.spec.taints,
        startup_taints=template.spec.startup_taints,
        limits=parse_amounts(wire.spec.limits),
        used=parse_amounts(wire.status.resources),
        adds_nodes=not is_unwell and not meta.deleting and wire.spec.replicas is None,
    )


KARPENTER_POOLS = Kind(
    group="karpenter.sh",
    name="NodePool",
    plural="nodepools",
    wire=NodePoolObject,
    read=_read,
    gives="whether Karpenter can add a node that fits",
    namespaced=False,
    versions=("v1", "v1beta1"),
    optional=True,
)
