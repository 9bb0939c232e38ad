"""Pods."""

from functools import lru_cache

from msgspec import field
from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Message, Meta, Object, Record, Timestamp, Wire, seconds, shared
from ktop.kube.quantity import Written, larger_of, parse_amounts
from ktop.kube.shape import PodSpec, Shape, shape_of

_STARTING_UP = ("", "ContainerCreating", "PodInitializing")
# The kubelet retries these for ever, and they count against no backoff limit.
ENDLESS_TROUBLE = frozenset(
    {"ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"}
)
# Unlike what siblings share, these recur in no order.
_node_name = lru_cache(maxsize=8192)(str)


class StateDetail(Wire):
    reason: str = ""
    exit_code: int | None = None
    started_at: Timestamp = None
    finished_at: Timestamp = None


class ContainerState(Wire):
    waiting: StateDetail | None = None
    running: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(Wire):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = field(default_factory=ContainerState)
    last_state: ContainerState | None = None
    allocated_resources: dict[str, Written] | None = None


class PodStatus(Wire):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: Timestamp = None
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class PodObject(Object):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class ContainerRun(Record):
    name: str
    state: str
    reason: str
    exit_code: int | None
    ready: bool
    restarts: int
    previous_reason: str


class Pod(Record):
    meta: Meta
    shape: Shape
    node: str
    phase: str
    gates: tuple[str, ...]
    nominated: bool
    placed: float
    started: float
    """When a container of it first ran; 0 if none has."""
    finished: float
    trouble: str
    containers: tuple[ContainerRun, ...]
    unschedulable: Message | None
    disruption: Message | None

    @property
    def live(self) -> bool:
        return self.phase != "Succeeded" and self.phase != "Failed"


def _read(wire: PodObject, meta: Meta) -> Pod:
    spec, status = wire.spec, wire.status
    shape = shape_of(spec)
    placed = meta.created if spec.node_name else 0
    unschedulable = disruption = None
    for condition in status.conditions:
        if condition.type == "PodScheduled":
            if condition.status == "True":
                placed = condition.time or placed
            elif condition.message and not spec.scheduling_gates:
                unschedulable = Message("The scheduler", condition.message, condition.time)
        elif condition.reason == "Evict" or (condition.type == "DisruptionTarget" and condition.status == "True"):
            if not disruption or condition.reason == "Evict":
                disruption = Message(condition.reason, condition.message, condition.time)
        elif condition.type.startswith("PodResize"):
            shape = _while_resizing(shape, status, condition.reason == "Infeasible")
    runs, started, finished, trouble = [], 0.0, 0.0, ""
    failed = status.phase == "Failed"
    for container in status.init_container_statuses + status.container_statuses:
        state, previous = container.state, container.last_state.terminated if container.last_state else None
        now = state.running or state.terminated or state.waiting or StateDetail()
        name = "running" if state.running else "terminated" if state.terminated else "waiting"
        why = previous.reason if previous else ""
        runs.append(
            ContainerRun(container.name, name, now.reason, now.exit_code, container.ready, container.restart_count, why)
        )
        if began := seconds((previous or now).started_at):
            started = min(started or began, began)
        if state.terminated:
            finished = max(finished, seconds(now.finished_at))
        if (state.waiting and not failed and now.reason not in _STARTING_UP) or (failed and now.exit_code):
            trouble = trouble or now.reason or "Error"
    if not started and status.phase in ("Running", "Succeeded") and not any(r.state == "waiting" for r in runs):
        started = seconds(status.start_time) or placed
    if failed and status.reason:
        trouble = status.reason
        disruption = disruption or Message(status.reason, status.message, finished)
    return Pod(
        meta,
        shape,
        _node_name(spec.node_name),
        shared(status.phase),
        tuple(gate.name for gate in spec.scheduling_gates),
        bool(status.nominated_node_name),
        placed,
        started,
        finished if failed or status.phase == "Succeeded" else 0,
        trouble,
        shared(tuple(runs)),
        unschedulable,
        disruption,
    )


def _while_resizing(shape: Shape, status: PodStatus, infeasible: bool) -> Shape:
    allocated = {c.name: parse_amounts(c.allocated_resources or {}) for c in status.container_statuses}
    return shape.changed(
        containers=tuple(
            replace(c, requests=has if infeasible else larger_of(c.requests, has))
            if (has := allocated.get(c.name))
            else c
            for c in shape.containers
        )
    )


PODS = Kind(
    "",
    "Pod",
    "pods",
    PodObject,
    _read,
    gives="what runs where, trouble, logs, and who holds a ResourceQuota or a node",
    indexes={"node": lambda pod: pod.node if pod.node and pod.live else None},
    role="part",
    bulky=True,
    refers_to=lambda pod: ("nodes",),
)
