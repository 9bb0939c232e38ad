"""Kueue's queues and flavors. Fields are read by shape, since each version spells some differently."""

from collections.abc import Mapping

from msgspec import field

from ktop.kube.admission import PriorityClassObject, read_priority_class
from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, FrozenWire, Labels, Meta, Object, Record, TrackedMeta, Wire
from ktop.kube.quantity import Written, parse_quantity
from ktop.kube.selectors import LabelSelector, Requirement, Taint, Toleration

GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
Slot = tuple[str, str]
"""A flavor and a resource."""


class ResourceQuota(Wire):
    name: str
    nominal_quota: Written = 0
    borrowing_limit: Written | None = None
    lending_limit: Written | None = None


class FlavorQuotas(Wire):
    name: str
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Wire):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class BorrowWithinCohort(FrozenWire):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class Preemption(FrozenWire):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class Fungibility(FrozenWire):
    when_can_borrow: str = "MayStopSearch"
    when_can_preempt: str = "TryNextFlavor"


class CheckRule(Wire):
    name: str = ""


class ChecksStrategy(Wire):
    admission_checks: tuple[CheckRule, ...] = ()


class AdmissionScope(Wire):
    admission_mode: str = ""


class FairSharing(Wire):
    weight: Written | None = None


class QueueSpec(Wire):
    cohort: str = ""
    cohort_name: str = ""
    parent: str = ""
    parent_name: str = ""
    cluster_queue: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()
    queueing_strategy: str = "BestEffortFIFO"
    namespace_selector: LabelSelector | None = None
    preemption: Preemption = Preemption()
    flavor_fungibility: Fungibility = Fungibility()
    stop_policy: str = "None"
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: ChecksStrategy = field(default_factory=ChecksStrategy)
    admission_scope: AdmissionScope = field(default_factory=AdmissionScope)
    fair_sharing: FairSharing = field(default_factory=FairSharing)


class ResourceTotal(Wire):
    name: str
    total: Written = 0


class FlavorTotals(Wire):
    name: str
    resources: tuple[ResourceTotal, ...] = ()


class QueueStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    flavors_reservation: tuple[FlavorTotals, ...] | None = None
    flavors_usage: tuple[FlavorTotals, ...] | None = None
    flavor_usage: tuple[FlavorTotals, ...] | None = None
    pending_workloads: int | None = None
    admitted_workloads: int | None = None


class QueueObject(Object):
    metadata: TrackedMeta
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)


class Quota(Record):
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class Group(Record):
    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Standing(Record):
    """What a queue's status says."""

    reserved: Mapping[Slot, int] | None
    pending: int | None
    admitted: int | None
    inactive: Condition | None
    changed: float


class Cohort(Record):
    meta: Meta
    parent: str
    quotas: Mapping[Slot, Quota]
    weight: str = ""


class ClusterQueue(Record):
    meta: Meta
    parent: str
    quotas: Mapping[Slot, Quota]
    weight: str
    groups: tuple[Group, ...]
    strict: bool
    namespaces: tuple[Requirement, ...] | None
    """None admits no namespace at all."""
    preemption: Preemption
    fungibility: Fungibility
    stop_policy: str
    checks: tuple[str, ...]
    orders_by_usage: bool
    status: Standing


class LocalQueue(Record):
    meta: Meta
    parent: str
    stop_policy: str
    weight: str
    status: Standing


def _optional(written: Written | None) -> int | None:
    return None if written is None else parse_quantity(written)


def _quotas(spec: QueueSpec) -> dict[Slot, Quota]:
    return {
        (flavor.name, r.name): Quota(
            parse_quantity(r.nominal_quota), *map(_optional, (r.borrowing_limit, r.lending_limit))
        )
        for group in spec.resource_groups
        for flavor in group.flavors
        for r in flavor.resources
    }


def _standing(wire: QueueObject) -> Standing:
    status = wire.status
    totals = status.flavors_reservation or status.flavors_usage or status.flavor_usage
    reserved = totals and {(f.name, r.name): parse_quantity(r.total) for f in totals for r in f.resources}
    inactive = next((c for c in status.conditions if c.type == "Active" and c.status == "False"), None)
    return Standing(
        reserved or None, status.pending_workloads, status.admitted_workloads, inactive, wire.metadata.changed
    )


def _weight(spec: QueueSpec) -> str:
    return "" if spec.fair_sharing.weight is None else str(spec.fair_sharing.weight)


def _stop_policy(spec: QueueSpec) -> str:
    return "" if spec.stop_policy == "None" else spec.stop_policy


def _read_cluster_queue(wire: QueueObject, meta: Meta) -> ClusterQueue:
    spec = wire.spec
    return ClusterQueue(
        meta,
        spec.cohort_name or spec.cohort,
        _quotas(spec),
        _weight(spec),
        tuple(Group(g.covered_resources, tuple(f.name for f in g.flavors)) for g in spec.resource_groups),
        spec.queueing_strategy == "StrictFIFO",
        spec.namespace_selector.requirements if spec.namespace_selector else None,
        spec.preemption,
        spec.flavor_fungibility,
        _stop_policy(spec),
        spec.admission_checks + tuple(rule.name for rule in spec.admission_checks_strategy.admission_checks),
        spec.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing",
        _standing(wire),
    )


def _read_local_queue(wire: QueueObject, meta: Meta) -> LocalQueue:
    return LocalQueue(meta, wire.spec.cluster_queue, _stop_policy(wire.spec), _weight(wire.spec), _standing(wire))


def _read_cohort(wire: QueueObject, meta: Meta) -> Cohort:
    return Cohort(meta, wire.spec.parent_name or wire.spec.parent, _quotas(wire.spec), _weight(wire.spec))


class FlavorSpec(Wire):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class FlavorObject(Object):
    spec: FlavorSpec = field(default_factory=FlavorSpec)


class Flavor(Record):
    meta: Meta
    labels: Labels
    taints: tuple[Taint, ...]
    tolerations: tuple[Toleration, ...]
    topology: str


def _read_flavor(wire: FlavorObject, meta: Meta) -> Flavor:
    return Flavor(meta, wire.spec.node_labels, wire.spec.node_taints, wire.spec.tolerations, wire.spec.topology_name)


def _parent(record: Cohort | ClusterQueue | LocalQueue) -> str:
    return record.parent


FLAVORS = Kind(
    GROUP, "ResourceFlavor", "resourceflavors", FlavorObject, _read_flavor, versions=VERSIONS, namespaced=False,
    gives="which flavors a job may use", role="defaults",
)  # fmt: skip
COHORTS = Kind(
    GROUP, "Cohort", "cohorts", QueueObject, _read_cohort, versions=VERSIONS, namespaced=False,
    gives="what a queue may borrow", indexes={"parent": _parent},
)  # fmt: skip
CLUSTER_QUEUES = Kind(
    GROUP, "ClusterQueue", "clusterqueues", QueueObject, _read_cluster_queue, versions=VERSIONS, namespaced=False,
    gives="Kueue's quotas, and so computed verdicts", indexes={"parent": _parent}, refers_to=lambda _: (FLAVORS.key,),
)  # fmt: skip
LOCAL_QUEUES = Kind(
    GROUP, "LocalQueue", "localqueues", QueueObject, _read_local_queue, versions=VERSIONS,
    gives="which ClusterQueue a job waits in, and the namespace's use",
    indexes={"parent": _parent, "namespace": lambda queue: queue.meta.namespace},
    refers_to=lambda _: (CLUSTER_QUEUES.key, FLAVORS.key),
)  # fmt: skip
PRIORITIES = Kind(
    GROUP, "WorkloadPriorityClass", "workloadpriorityclasses", PriorityClassObject, read_priority_class,
    versions=VERSIONS, namespaced=False, gives="the priority of a job that is not yet submitted",
    noun="workload priority class",
)  # fmt: skip
