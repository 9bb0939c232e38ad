"""The fields of a pod spec that ktop reads, as they are in the JSON."""

from msgspec import field

from ktop.kube.meta import Wire
from ktop.kube.pod_rules import PodTerm, Port, Spread, TermNamespaces
from ktop.kube.quantity import Written
from ktop.kube.selectors import NodeSelector, Toleration
from ktop.kube.volumes import ClaimTemplateSpec


class Resources(Wire):
    requests: dict[str, Written] = {}
    limits: dict[str, Written] = {}


class ContainerSpec(Wire):
    name: str = ""
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()


class NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class WeightedPodTerm(Wire):
    pod_affinity_term: TermNamespaces = field(default_factory=TermNamespaces)


class PodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: tuple[PodTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[WeightedPodTerm, ...] = ()


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Name(Wire):
    name: str = ""


class ResourceClaim(Wire):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class VolumeClaim(Wire):
    claim_name: str = ""


class Ephemeral(Wire):
    volume_claim_template: ClaimTemplateSpec = field(default_factory=ClaimTemplateSpec)


class Volume(Wire):
    name: str = ""
    persistent_volume_claim: VolumeClaim | None = None
    ephemeral: Ephemeral | None = None


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class WorkloadReference(Wire):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Wire):
    containers: tuple[ContainerSpec, ...] = ()
    init_containers: tuple[ContainerSpec, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Written] = {}
    node_name: str = ""
    host_network: bool = False
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    resource_claims: tuple[ResourceClaim, ...] = ()
    volumes: tuple[Volume, ...] = ()
    service_account_name: str = ""
    scheduling_gates: tuple[Name, ...] = ()
    scheduler_name: str = ""
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None
    runtime_class_name: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    restart_policy: str = ""
    active_deadline_seconds: int | None = None


class TemplateMeta(Wire):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(Wire):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: PodSpec = field(default_factory=PodSpec)
