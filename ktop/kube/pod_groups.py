"""The objects that make pods a gang without putting them in a queue: Kubernetes' own, and coscheduling's."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts

COSCHEDULER = "scheduler-plugins-scheduler"
"""What scheduler-plugins' chart calls its kube-scheduler. It can also be installed in place of the default one."""
_COSCHEDULING_WORDS = (
    "cannot find enough sibling pods",
    "gated pods in the same PodGroup",
    "is unschedulable even after PostFilter",
    "optimistic rejection in PostFilter",
    "rejection in Unreserve",
    "failed recently",
    "resource gap",
)
_NO_SUCH_GROUP = ("PodGroup not found", "can not find pod group")


class PodGroup(Record):
    meta: Meta
    minimums: Mapping[str, int]
    """By the name of each group in a Workload; a PodGroup has one, with no name. 0 for a group that is no gang."""
    min_resources: Amounts = {}
    """What must be free on all the nodes together before any of its pods is tried."""
    has_further_rules: bool = False
    """It is confined to a topology domain, or is part of a composite group."""


class GangPolicy(Wire):
    min_count: int = 0


class Policy(Wire):
    gang: GangPolicy = field(default_factory=GangPolicy)


class TopologyConstraint(Wire):
    key: str = ""


class Constraints(Wire):
    topology: tuple[TopologyConstraint, ...] = ()


class PodGroupSpec(Wire):
    scheduling_policy: Policy = field(default_factory=Policy)
    scheduling_constraints: Constraints = field(default_factory=Constraints)
    parent_composite_pod_group_name: str = ""


class PodGroupObject(Object):
    spec: PodGroupSpec = field(default_factory=PodGroupSpec)


class WorkloadGroup(Wire):
    name: str = ""
    policy: Policy = field(default_factory=Policy)


class WorkloadSpec(Wire):
    pod_groups: tuple[WorkloadGroup, ...] = ()


class WorkloadObject(Object):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)


class CoschedulingSpec(Wire):
    min_member: int = 0
    min_resources: dict[str, Written] = {}


class CoschedulingObject(Object):
    spec: CoschedulingSpec = field(default_factory=CoschedulingSpec)


def _read_pod_group(wire: PodGroupObject, meta: Meta) -> PodGroup:
    spec = wire.spec
    has_further_rules = bool(spec.scheduling_constraints.topology or spec.parent_composite_pod_group_name)
    return PodGroup(meta, {"": spec.scheduling_policy.gang.min_count}, has_further_rules=has_further_rules)


def _read_workload(wire: WorkloadObject, meta: Meta) -> PodGroup:
    return PodGroup(meta, {group.name: group.policy.gang.min_count for group in wire.spec.pod_groups})


def _read_coscheduling(wire: CoschedulingObject, meta: Meta) -> PodGroup:
    return PodGroup(meta, {"": wire.spec.min_member}, min_resources=parse_amounts(wire.spec.min_resources))


def _group_kind(group: str, name: str, wire: type, read: Callable[[Any, Meta], PodGroup]) -> Kind[PodGroup]:
    return Kind(
        group=group,
        name=name,
        plural=f"{name.lower()}s",
        wire=wire,
        read=read,
        gives="how many pods of a gang must be placed together",
        indexes={"namespace": lambda record: record.meta.namespace},
        noun=name,
        optional=True,
    )


KUBERNETES_GROUPS = _group_kind("scheduling.k8s.io", "PodGroup", PodGroupObject, _read_pod_group)
"""From Kubernetes 1.36."""
KUBERNETES_WORKLOADS = _group_kind("scheduling.k8s.io", "Workload", WorkloadObject, _read_workload)
"""In Kubernetes 1.35. Later ones hold only the templates of PodGroups, and no pod names them."""
COSCHEDULING_GROUPS = _group_kind("scheduling.x-k8s.io", "PodGroup", CoschedulingObject, _read_coscheduling)
OLD_COSCHEDULING_GROUPS = _group_kind("scheduling.sigs.k8s.io", "PodGroup", CoschedulingObject, _read_coscheduling)
GROUP_KINDS = (KUBERNETES_GROUPS, KUBERNETES_WORKLOADS, COSCHEDULING_GROUPS, OLD_COSCHEDULING_GROUPS)
GROUP_LABELS = {
    COSCHEDULING_GROUPS: "scheduling.x-k8s.io/pod-group",
    OLD_COSCHEDULING_GROUPS: "pod-group.scheduling.sigs.k8s.io",
}
"""The label by which a pod names a group of each of coscheduling's kinds."""


def says_group_is_missing(message: str) -> bool:
    return any(words in message for words in _NO_SUCH_GROUP)


def is_from_coscheduling(message: str) -> bool:
    return says_group_is_missing(message) or any(words in message for words in _COSCHEDULING_WORDS)
