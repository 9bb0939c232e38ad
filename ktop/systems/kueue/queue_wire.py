"""The JSON of Kueue's queues and flavors. Where API versions spell a field differently, each spelling is listed."""

from msgspec import field

from ktop.kube.meta import Condition, FrozenWire, Object, TrackedMeta, Wire
from ktop.kube.quantity import Written
from ktop.kube.selectors import LabelSelector, Taint, Toleration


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
    preference: str = ""


class CheckRule(FrozenWire):
    name: str = ""
    on_flavors: tuple[str, ...] = ()
    """Empty for all."""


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


class AdmissionFairSharingStatus(Wire):
    consumed_resources: dict[str, Written] = {}


class FairSharingStatus(Wire):
    weighted_share: int = 0
    admission_fair_sharing_status: AdmissionFairSharingStatus | None = None


class QueueStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    flavors_reservation: tuple[FlavorTotals, ...] | None = None
    flavors_usage: tuple[FlavorTotals, ...] | None = None
    flavor_usage: tuple[FlavorTotals, ...] | None = None
    pending_workloads: int | None = None
    admitted_workloads: int | None = None
    fair_sharing: FairSharingStatus | None = None


class QueueObject(Object):
    metadata: TrackedMeta
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)


class FlavorSpec(Wire):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class FlavorObject(Object):
    spec: FlavorSpec = field(default_factory=FlavorSpec)
