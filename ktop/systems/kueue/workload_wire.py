"""The JSON of a Workload."""

from msgspec import field

from ktop.kube.meta import Condition, Object, ObjectMeta, Timestamp, Wire
from ktop.kube.pod_spec import Name, PodSpec
from ktop.kube.quantity import Written
from ktop.systems.kueue.topology.assignment import TopologyAssignment
from ktop.systems.kueue.topology.request import TopologyRequestSpec


class SpecOnly(Wire):
    spec: PodSpec = field(default_factory=PodSpec)


class PodSetSpec(Wire):
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    template: SpecOnly = field(default_factory=SpecOnly)
    topology_request: TopologyRequestSpec | None = None


class WorkloadSpec(Wire):
    queue_name: str = ""
    priority: int = 0
    priority_class_name: str = ""  # This is v1beta1.
    priority_class_ref: Name | None = None  # This is v1beta2.
    active: bool = True
    pod_sets: tuple[PodSetSpec, ...] = ()
    maximum_execution_time_seconds: int = 0


class Assignment(Wire):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = {}
    resource_usage: dict[str, Written] = {}
    topology_assignment: TopologyAssignment | None = None


class Admission(Wire):
    cluster_queue: str = ""
    pod_set_assignments: tuple[Assignment, ...] = ()


class PodSetFacts(Wire):
    name: str = ""
    count: int = 0
    resources: dict[str, Written] = {}


class Check(Wire):
    name: str = ""
    state: str = ""
    message: str = ""
    last_transition_time: Timestamp = None
    retry_count: int = 0
    requeue_after_seconds: int = 0


class RequeueState(Wire):
    requeue_at: Timestamp = None


class ObservedCondition(Condition):
    observed_generation: int = 0


class WorkloadStatus(Wire):
    admission: Admission | None = None
    conditions: tuple[ObservedCondition, ...] = ()
    admission_checks: tuple[Check, ...] = ()
    nominated_cluster_names: tuple[str, ...] = ()
    cluster_name: str = ""
    reclaimable_pods: tuple[PodSetFacts, ...] = ()
    resource_requests: tuple[PodSetFacts, ...] = ()
    requeue_state: RequeueState | None = None
    accumulated_past_execution_time_seconds: int = 0
    accumulated_past_exexcution_time_seconds: int = 0  # v1beta1 has this misspelling.


class GenerationMeta(ObjectMeta):
    generation: int = 0


class WorkloadObject(Object):
    metadata: GenerationMeta
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)
