"""The Spark operator's SparkApplication.

A driver writes the refusal of an executor only to its own log, so the executors are sized here as Spark sizes them.
"""

import re

from msgspec import field
from msgspec.structs import replace

from ktop.kube.meta import Message, Meta, Object, Timestamp, Wire, seconds
from ktop.kube.owner import Ending, Owner, PodSet, pod_set
from ktop.kube.pod_spec import Affinity, ContainerSpec, Resources, Template
from ktop.kube.quantity import Written
from ktop.kube.refusal import refusal_in
from ktop.kube.selectors import TOLERATE_ALL, Toleration

# The rest of sparkConf often holds passwords, and must not reach a recording.
_SETTING_IN_USE = re.compile(
    r"spark\.(?:driver|executor)\.(?:instances|cores|memory|memoryOverhead|memoryOverheadFactor)"
    r"|spark\.kubernetes\.(?:driver|executor)\.(?:request\.cores|limit\.cores|podTemplateFile)"
    r"|spark\.executor\.pyspark\.memory|spark\.memory\.offHeap\.(?:enabled|size)"
    r"|spark\.kubernetes\.memoryOverheadFactor|spark\.dynamicAllocation\.(?:enabled|minExecutors)"
)
_JVM_SIZE = re.compile(r"(\d{1,15})([kmgt]?)b?")
_MEBIBYTES_IN = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024**2}
_DEFAULT_HEAP_MEBIBYTES = 1024
_LEAST_OVERHEAD_MEBIBYTES = 384
_JVM_OVERHEAD_FACTOR = 0.1
_OTHER_OVERHEAD_FACTOR = 0.4
_STATES_WITHOUT_PODS = ("", "SUBMISSION_FAILED", "PENDING_RERUN", "SUSPENDED")
_STATES_OF_ENDING = ("SUCCEEDING", "FAILING")


class Gpu(Wire):
    name: str = ""
    quantity: int = 0


class Role(Wire):
    instances: int | None = None
    cores: Written = ""
    core_request: Written = ""
    core_limit: Written = ""
    memory: str = ""
    memory_overhead: str = ""
    memory_limit: str = ""
    gpu: Gpu | None = None
    labels: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    service_account: str = ""
    priority_class_name: str = ""
    scheduler_name: str = ""
    sidecars: tuple[ContainerSpec, ...] = ()
    init_containers: tuple[ContainerSpec, ...] = ()
    template: Template = field(default_factory=Template)


class DynamicAllocation(Wire):
    enabled: bool = False
    min_executors: int = 0


class RestartPolicy(Wire):
    type: str = ""
    on_submission_failure_retries: int = 0


class SparkSpec(Wire):
    type: str = ""
    driver: Role = field(default_factory=Role)
    executor: Role = field(default_factory=Role)
    spark_conf: dict[str, str | float | bool] = {}
    memory_overhead_factor: str = ""
    node_selector: dict[str, str] = {}
    batch_scheduler: str = ""
    dynamic_allocation: DynamicAllocation = field(default_factory=DynamicAllocation)
    restart_policy: RestartPolicy = field(default_factory=RestartPolicy)
    suspend: bool = False
    time_to_live_seconds: int | None = None

    def __post_init__(self) -> None:
        self.spark_conf = {key: value for key, value in self.spark_conf.items() if _SETTING_IN_USE.fullmatch(key)}

    def setting(self, key: str) -> str:
        return str(self.spark_conf.get(f"spark.{key}", "")).strip()


class ApplicationState(Wire):
    state: str = ""
    error_message: str = ""

    def __post_init__(self) -> None:
        # This is all that spark-submit printed, which must not reach a recording.
        self.error_message = refusal_in(self.error_message)


class SparkStatus(Wire):
    application_state: ApplicationState = field(default_factory=ApplicationState)
    submission_attempts: int = 0
    last_submission_attempt_time: Timestamp = None
    termination_time: Timestamp = None


class SparkApplication(Object):
    spec: SparkSpec = field(default_factory=SparkSpec)
    status: SparkStatus = field(default_factory=SparkStatus)


def read_spark_application(wire: SparkApplication, meta: Meta) -> Owner:
    spec, status = wire.spec, wire.status
    state, error = status.application_state.state, status.application_state.error_message
    submitted = seconds(status.last_submission_attempt_time)
    is_refused = state == "SUBMISSION_FAILED" and error != ""
    return Owner(
        meta,
        (pod_set("driver", _template(spec, "driver", spec.driver), count=1, runs=1), _executors(spec, state)),
        tags=spec.driver.labels,
        suspended=spec.suspend,
        ending=_ending(spec, status),
        active=0 if state in _STATES_WITHOUT_PODS else None,
        cleans_up=spec.time_to_live_seconds is not None,
        refusal=Message("The Spark operator", error, submitted or meta.created) if is_refused else None,
    )


def _ending(spec: SparkSpec, status: SparkStatus) -> Ending | None:
    state = status.application_state.state
    time = seconds(status.termination_time) or seconds(status.last_submission_attempt_time)
    if state == "COMPLETED":
        return Ending("succeeded", time)
    if state == "FAILED" or (state == "SUBMISSION_FAILED" and not _is_submitted_again(spec.restart_policy, status)):
        return Ending("failed", time, refusal=status.application_state.error_message)
    return None


def _is_submitted_again(policy: RestartPolicy, status: SparkStatus) -> bool:
    has_retries_left = status.submission_attempts <= policy.on_submission_failure_retries
    return policy.type == "Always" or (policy.type == "OnFailure" and has_retries_left)


def _executors(spec: SparkSpec, state: str) -> PodSet:
    """Spark starts work with a single executor, however many it asks for."""
    if state in _STATES_OF_ENDING:
        count = 0
    elif spec.dynamic_allocation.enabled or spec.setting("dynamicAllocation.enabled").lower() == "true":
        count = spec.dynamic_allocation.min_executors or int(_number(spec.setting("dynamicAllocation.minExecutors"), 0))
    elif spec.executor.instances is None:
        count = int(_number(spec.setting("executor.instances"), 1))
    else:
        count = spec.executor.instances
    return replace(pod_set("executor", _template(spec, "executor", spec.executor), count), minimum=1)


def _template(spec: SparkSpec, name: str, role: Role) -> Template:
    base = role.template.spec
    resources = _resources(spec, name, role)
    tolerations = base.tolerations + role.tolerations
    if spec.setting(f"kubernetes.{name}.podTemplateFile"):
        # That file cannot be read, so it is taken to give the pod whatever a node or a quota demands.
        tolerations = TOLERATE_ALL
        resources.limits.setdefault("cpu", resources.requests["cpu"])
    pod = replace(
        base,
        containers=(ContainerSpec(name=f"spark-kubernetes-{name}", resources=resources), *role.sidecars),
        init_containers=base.init_containers + role.init_containers,
        node_selector=base.node_selector | spec.node_selector | role.node_selector,
        affinity=role.affinity or base.affinity,
        tolerations=tolerations,
        service_account_name=role.service_account or base.service_account_name,
        priority_class_name=role.priority_class_name or base.priority_class_name,
        scheduler_name=spec.batch_scheduler or role.scheduler_name or base.scheduler_name,
        restart_policy="Never",
    )
    return Template(spec=pod)


def _resources(spec: SparkSpec, name: str, role: Role) -> Resources:
    """The application's own fields override sparkConf, which overrides the pod template."""
    containers = role.template.spec.containers
    base = containers[0].resources if containers else Resources()
    cores = role.cores or spec.setting(f"{name}.cores") or 1
    memory = _memory_mebibytes(spec, name, role)
    requests: dict[str, Written] = {
        "cpu": role.core_request or spec.setting(f"kubernetes.{name}.request.cores") or cores,
        "memory": f"{memory}Mi",
    }
    limits: dict[str, Written] = {"memory": f"{max(memory, _mebibytes(role.memory_limit) or 0)}Mi"}
    if core_limit := role.core_limit or spec.setting(f"kubernetes.{name}.limit.cores"):
        limits["cpu"] = core_limit
    if role.gpu and role.gpu.name:
        limits[role.gpu.name] = role.gpu.quantity
    return Resources(requests=base.requests | requests, limits=base.limits | limits)


def _memory_mebibytes(spec: SparkSpec, name: str, role: Role) -> int:
    heap = _mebibytes(role.memory or spec.setting(f"{name}.memory")) or _DEFAULT_HEAP_MEBIBYTES
    overhead = _mebibytes(role.memory_overhead or spec.setting(f"{name}.memoryOverhead"))
    if overhead is None:
        factor = (
            spec.setting(f"{name}.memoryOverheadFactor")
            or spec.memory_overhead_factor
            or spec.setting("kubernetes.memoryOverheadFactor")
        )
        default = _OTHER_OVERHEAD_FACTOR if spec.type in ("Python", "R") else _JVM_OVERHEAD_FACTOR
        overhead = max(int(heap * _number(factor, default)), _LEAST_OVERHEAD_MEBIBYTES)
    return heap + overhead + (_executors_extra_mebibytes(spec) if name == "executor" else 0)


def _executors_extra_mebibytes(spec: SparkSpec) -> int:
    python = _mebibytes(spec.setting("executor.pyspark.memory")) if spec.type == "Python" else 0
    off_heap = spec.setting("memory.offHeap.size") if spec.setting("memory.offHeap.enabled").lower() == "true" else ""
    # Unlike the other sizes, this one is in bytes if it has no unit.
    return (python or 0) + (int(off_heap) // 2**20 if off_heap.isdecimal() else _mebibytes(off_heap) or 0)


def _mebibytes(size: str) -> int | None:
    """Spark's sizes are the JVM's: 512m is 512 MiB, and so is 512."""
    found = _JVM_SIZE.fullmatch(size.strip().lower())
    return int(int(found[1]) * _MEBIBYTES_IN[found[2]]) if found else None


def _number(text: str, default: float) -> float:
    """A setting that Spark cannot read fails the submission, which the application's status then tells."""
    try:
        return max(0, float(text))
    except ValueError:
        return default
