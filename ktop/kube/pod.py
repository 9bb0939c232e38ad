"""Pods."""

from functools import lru_cache

from msgspec import field
from msgspec.structs import replace

from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Message, Meta, Object, Record, Timestamp, Wire, seconds, shared
from ktop.kube.pod_spec import Name, PodSpec, Resources
from ktop.kube.quantity import Written, larger_of, parse_amounts
from ktop.kube.references import GroupReference, Reference, group_in, labelled_group, references_in
from ktop.kube.shape import Container, Shape, shape_of

_STARTING_UP = ("", "ContainerCreating", "PodInitializing")
# The kubelet retries these for ever, and they count against no backoff limit.
ENDLESS_TROUBLE = frozenset(
    {
        "ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError",
        "CreateContainerError", "FailedMount",
    }
)  # fmt: skip
# Pods on one node share one string. Node names recur in no order, so they need a larger cache than `shared` has.
_node_name = lru_cache(maxsize=8192)(str)


class StateDetail(Wire):
    reason: str = ""
    message: str = ""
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
    resources: Resources | None = None


class PodStatus(Wire):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: Timestamp = None
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[Name, ...] = ()
    allocated_resources: dict[str, Written] | None = None
    resources: Resources | None = None
    resize: str = ""
    """Before Kubernetes 1.33, this said what the PodResize conditions now do."""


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


class Failure(Record):
    """A container that exited with an error."""

    pod: str
    container: str
    exit_code: int
    reason: str
    message: str
    """Its termination message, which a recording leaves out."""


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
    failure: Failure | None = None
    references: tuple[Reference, ...] = ()
    """The objects that it names, for as long as it has no node."""
    resized_to: Shape | None = None
    """What it will hold once a resize that is under way is done."""
    claims: tuple[str, ...] = ()
    """The names of its volume claims."""
    group: GroupReference | None = None

    @property
    def live(self) -> bool:
        return self.phase != "Succeeded" and self.phase != "Failed"


def _read(wire: PodObject, meta: Meta) -> Pod:
    spec, status = wire.spec, wire.status
    containers = status.init_container_statuses + status.container_statuses
    has_failed = status.phase == "Failed"
    has_ended = has_failed or status.phase == "Succeeded"
    shape = stated = shape_of(spec, meta.labels)
    is_infeasible = status.resize == "Infeasible"
    placed = meta.created if spec.node_name else 0
    unschedulable = disruption = None
    for condition in status.conditions:
        if condition.type == "PodScheduled":
            if condition.status == "True":
                placed = condition.time or placed
            elif condition.message and not spec.scheduling_gates:
                unschedulable = Message("The scheduler", condition.message, condition.time)
        elif condition.reason == "Evict":  # Batch schedulers that predate DisruptionTarget write this.
            disruption = Message(condition.reason, condition.message, condition.time)
        elif condition.type == "DisruptionTarget" and condition.status == "True":
            disruption = disruption or Message(condition.reason, condition.message, condition.time)
        elif condition.type == "PodResizePending":
            is_infeasible = condition.reason == "Infeasible"
    if not has_ended and _differs_from_its_spec(wire):
        shape = _while_resizing(stated, status, is_infeasible)

    runs, started, finished, trouble, failure = [], 0.0, 0.0, "", None
    for container in containers:
        state = container.state
        current = state.running or state.terminated or state.waiting or StateDetail()
        previous = container.last_state.terminated if container.last_state else None
        runs.append(_run(container, current, previous))
        if began := seconds((previous or current).started_at):
            started = min(started or began, began)
        if state.terminated:
            finished = max(finished, seconds(current.finished_at))
        is_stuck_waiting = state.waiting and not has_failed and current.reason not in _STARTING_UP
        if is_stuck_waiting or (has_failed and current.exit_code):
            trouble = trouble or current.reason or "Error"
        last_exit = state.terminated or previous
        if last_exit and last_exit.exit_code and not failure:
            failure = Failure(
                pod=meta.name,
                container=container.name,
                exit_code=last_exit.exit_code,
                reason=last_exit.reason,
                message=last_exit.message,
            )
        # A termination message may be the tail of a log, so it must not reach a recording.
        current.message = ""
        if container.last_state:
            container.last_state = ContainerState(terminated=previous and replace(previous, message=""))

    if not started and status.phase in ("Running", "Succeeded") and not any(r.state == "waiting" for r in runs):
        started = seconds(status.start_time) or placed
    if has_failed and status.reason:
        trouble = status.reason
        disruption = disruption or Message(status.reason, status.message, finished)
    return Pod(
        meta=meta,
        shape=shape,
        node=_node_name(spec.node_name),
        phase=shared(status.phase),
        gates=tuple(gate.name for gate in spec.scheduling_gates) if spec.scheduling_gates else (),
        nominated=bool(status.nominated_node_name),
        placed=placed,
        started=started,
        finished=finished if has_ended else 0,
        trouble=trouble,
        containers=shared(tuple(runs)),
        unschedulable=unschedulable,
        disruption=disruption,
        failure=failure,
        references=() if spec.node_name else _references(wire),
        resized_to=None if shape is stated or is_infeasible else stated,
        claims=_claims(wire) if spec.volumes else (),
        group=group_in(spec) or labelled_group(meta.labels),
    )


def _claims(wire: PodObject) -> tuple[str, ...]:
    """It also drops the other volumes, which are of no use to a recording."""
    spec = wire.spec
    kept, names = [], []
    for volume in spec.volumes:
        claim = volume.persistent_volume_claim
        if claim or volume.ephemeral:
            kept.append(volume)
            names.append(claim.claim_name if claim else f"{wire.metadata.name}-{volume.name}")
    spec.volumes = tuple(kept)
    return shared(tuple(names)) if names else ()


def _references(wire: PodObject) -> tuple[Reference, ...]:
    references = references_in(wire.spec)
    if wire.status.resource_claim_statuses:  # its claims have been made, so their templates no longer matter
        return tuple(reference for reference in references if reference.kind is not CLAIM_TEMPLATES)
    return references


def _run(container: ContainerStatus, current: StateDetail, previous: StateDetail | None) -> ContainerRun:
    state = "waiting"
    if container.state.running:
        state = "running"
    elif container.state.terminated:
        state = "terminated"
    return ContainerRun(
        name=container.name,
        state=state,
        reason=current.reason,
        exit_code=current.exit_code,
        ready=container.ready,
        restarts=container.restart_count,
        previous_reason=previous.reason if previous else "",
    )


def _differs_from_its_spec(wire: PodObject) -> bool:
    """Nearly every status repeats the spec, and seeing that in the text spares parsing it."""
    status = wire.status
    if wire.spec.resources and _reports_another_size(status, wire.spec.resources):
        return True
    for container in status.init_container_statuses + status.container_statuses:
        if container.resources or container.allocated_resources:
            for stated in wire.spec.init_containers + wire.spec.containers:
                if stated.name == container.name and _reports_another_size(container, stated.resources):
                    return True
    return False


def _reports_another_size(status: ContainerStatus | PodStatus, stated: Resources) -> bool:
    if status.resources and status.resources != stated:
        return True
    return bool(status.allocated_resources) and status.allocated_resources != stated.requests


def _while_resizing(shape: Shape, status: PodStatus, is_infeasible: bool) -> Shape:
    statuses = {each.name: each for each in status.init_container_statuses + status.container_statuses}
    containers = []
    for container in shape.containers:
        can_be_resized = container.sidecar or not container.init
        if can_be_resized and container.name in statuses:
            containers.append(_as_counted(container, statuses[container.name], is_infeasible))
        else:
            containers.append(container)
    whole_pod = _as_counted(shape.whole_pod, status, is_infeasible) if shape.whole_pod else None
    return shape.changed(containers=tuple(containers), whole_pod=whole_pod)


def _as_counted(stated: Container, status: ContainerStatus | PodStatus, is_infeasible: bool) -> Container:
    """The largest of what is asked, allocated and in force, without a new size that the kubelet has refused."""
    in_force = status.resources or Resources()
    requests = larger_of(parse_amounts(in_force.requests), parse_amounts(status.allocated_resources or {}))
    limits = parse_amounts(in_force.limits)
    if is_infeasible:
        return replace(stated, requests={**stated.requests, **requests}, limits={**stated.limits, **limits})
    return replace(stated, requests=larger_of(stated.requests, requests), limits=larger_of(stated.limits, limits))


def _keeps_others_away(pod: Pod) -> bool:
    return pod.shape.rules is not None and bool(pod.shape.rules.anti_affinity and pod.node and pod.live)


def _implied_kinds(pod: Pod) -> tuple[str, ...]:
    has_devices = pod.shape.device_claims and pod.node and pod.live
    return ("nodes", RESOURCE_CLAIMS.key) if has_devices else ("nodes",)


PODS = Kind(
    group="",
    name="Pod",
    plural="pods",
    wire=PodObject,
    read=_read,
    gives="what runs where, trouble, logs, and who holds a ResourceQuota or a node",
    indexes={
        "node": lambda pod: pod.node if pod.node and pod.live else None,
        "repels": lambda pod: _keeps_others_away(pod) or None,
    },
    role="part",
    bulky=True,
    refers_to=_implied_kinds,
)
