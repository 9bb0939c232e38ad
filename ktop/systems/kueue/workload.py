"""Workloads: what a job asks Kueue for, and where that request stands."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Message, Meta, Record, seconds, shared
from ktop.kube.quantity import parse_quantity
from ktop.kube.shape import Shape, shape_of
from ktop.model.job import Eviction, Job
from ktop.systems.kueue.check_states import AdmissionCheckState, read_check_state, worker_cluster_in
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import GROUP, IS_GROUP_WORKLOAD, VERSIONS
from ktop.systems.kueue.objects import CLUSTER_QUEUES, LOCAL_QUEUES, FlavorAmounts, FlavorResource
from ktop.systems.kueue.published import published, was_edited_since
from ktop.systems.kueue.topology.assignment import AssignedPods, read_assignment
from ktop.systems.kueue.topology.request import TopologyRequest, read_request
from ktop.systems.kueue.workload_wire import PodSetSpec, WorkloadObject, WorkloadStatus

Stage = Literal[
    "pending",  # It is in line.
    "backoff",  # It was evicted, and rejoins the line after a delay.
    "held",  # Another controller keeps it out of the line.
    "refused",  # Kueue cannot count the devices that it claims, and keeps it out of the line.
    "checking",  # It has quota, and its admission checks have yet to pass.
    "admitted",
    "stopping",  # It was evicted, and keeps its quota until its pods are gone.
    "deactivated",
    "finished",
]
_PREEMPTOR = re.compile(r"\(UID: (?P<workload>[\w-]+)(?:, JobUID: (?P<job>[\w-]+))?\)")


class WorkloadPodSet(Record):
    """Its counts leave out the reclaimable pods, which it no longer needs."""

    name: str
    shape: Shape
    count: int
    min_count: int
    reported_requests: tuple[tuple[str, int], ...] | None = None
    """What Kueue itself worked out for one pod."""
    topology: TopologyRequest | None = None
    assigned: tuple[tuple[FlavorResource, int], ...] | None = None
    """What one pod was admitted with, without the resources that got no flavor."""

    @property
    def figures(self) -> dict[str, int] | None:
        """What Kueue charges for one pod, if it has said."""
        if self.assigned is not None:
            return {key.resource: amount for key, amount in self.assigned if key.resource != "pods"}
        return None if self.reported_requests is None else dict(self.reported_requests)


class Workload(Record):
    meta: Meta
    local_queue: str
    priority: int
    pod_sets: tuple[WorkloadPodSet, ...]
    priority_class: str = ""
    stage: Stage = "pending"
    admitted_by: str = ""
    """The ClusterQueue that its usage is charged to."""
    usage: tuple[tuple[FlavorResource, int], ...] = ()
    assigned_pods: tuple[AssignedPods, ...] = ()
    """Where Kueue placed its pods, if it did so by topology."""
    reserved_at: float = 0
    requeue_at: float = 0
    time_left: int = 0
    """The seconds that it may still run, or 0 if there is no limit."""
    message: Message | None = None
    """Why Kueue last refused it."""
    is_message_outdated: bool = False
    """The Workload was edited after that refusal."""
    eviction: Eviction | None = None
    conditions: tuple[Condition, ...] = ()
    admission_checks: tuple[AdmissionCheckState, ...] = ()
    nominated_clusters: tuple[str, ...] = ()
    """Those to which MultiKueue offers it."""
    worker_cluster: str = ""
    """The one of them that took it."""

    @property
    def holds_quota(self) -> bool:
        return self.stage in ("checking", "admitted", "stopping")

    @property
    def counts_as_admitted(self) -> bool:
        """Whether it is among the admittedWorkloads in its queues' status."""
        return self.stage in ("admitted", "stopping")

    @property
    def counts_as_pending(self) -> bool:
        """Whether it is among the pendingWorkloads in its queues' status."""
        return self.stage in ("pending", "backoff")

    @property
    def message_text(self) -> str:
        """Empty unless the refusal is about the Workload as it is now."""
        return self.message.text if self.message and not self.is_message_outdated else ""

    @property
    def pod(self) -> str:
        """The uid of its pod, if it stands for just one, as each Workload of a Deployment does."""
        owner = self.meta.owner
        is_for_one_pod = owner is not None and owner.kind == "Pod" and not self.meta.tag(IS_GROUP_WORKLOAD)
        return owner.uid if owner and is_for_one_pod else ""

    @property
    def lacks_ready_pods(self) -> bool:
        """Whether it has quota, and keeps all other Workloads out where blockAdmission is on."""
        if not self.holds_quota:
            return False
        ready = self.condition("PodsReady")
        return ready is None or ready.status != "True"

    @property
    def is_told_to_await_ready_pods(self) -> bool:
        return self.stage == "pending" and parse_message(self.message_text).waits_for_pods_ready

    def condition(self, type: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type), None)


def workloads_among(records: Iterable[object]) -> list[Workload]:
    return [record for record in records if isinstance(record, Workload)]


def current_workloads(job: Job) -> list[Workload]:
    """An elastic job or a Deployment leaves finished Workloads behind. The last counts only if all are finished."""
    workloads = workloads_among(job.system_objects)
    return [workload for workload in workloads if workload.stage != "finished"] or workloads[-1:]


def _stage(wire: WorkloadObject, conditions: Mapping[str, Condition], reservation: Condition | None) -> Stage:
    true_conditions = {type for type, condition in conditions.items() if condition.status == "True"}
    if "Finished" in true_conditions:
        return "finished"
    if not wire.spec.active:
        return "deactivated"
    if wire.status.admission and reservation and reservation.status == "True":
        if "Evicted" in true_conditions:
            return "stopping"
        return "admitted" if "Admitted" in true_conditions else "checking"
    if reservation and reservation.reason in ("OnHold", "AdmissionGated"):
        return "held"
    if "WaitingForReplacementPods" in true_conditions:
        return "held"
    requeued = conditions.get("Requeued")
    if requeued and requeued.status == "False" and requeued.reason in ("PodsReadyTimeout", "AdmissionCheck"):
        return "backoff"
    if requeued and requeued.status == "False" and requeued.reason == "Inadmissible":
        return "refused"
    return "pending"


def _preemptor(text: str) -> str:
    """The uid of the job that a preemption message names, or else that of its Workload."""
    if found := _PREEMPTOR.search(text):
        for uid in (found["job"], found["workload"]):
            if uid and uid != "UNKNOWN":
                return uid
    return ""


def _eviction(evicted: Condition | None) -> Eviction | None:
    if not evicted:
        return None
    # When Kueue admits a Workload again, it sets the condition to false and puts this before the old message.
    text = evicted.message.removeprefix("Previously: ")
    if evicted.reason == "Preempted" or text.startswith("Preempted"):
        return Eviction(time=evicted.time, reason="Preempted", text=text, preempted=True, by=_preemptor(text))
    return Eviction(time=evicted.time, reason=evicted.reason if evicted.status == "True" else "", text=text)


def _assigned(status: WorkloadStatus, spec: PodSetSpec) -> tuple[tuple[FlavorResource, int], ...] | None:
    assignments = status.admission.pod_set_assignments if status.admission else ()
    assignment = next((each for each in assignments if each.name == spec.name), None)
    if not assignment or not assignment.flavors:
        return None
    count = assignment.count or spec.count or 1
    return tuple(
        (FlavorResource(flavor, resource), parse_quantity(assignment.resource_usage.get(resource, 0)) // count)
        for resource, flavor in assignment.flavors.items()
    )


class _PodSets(NamedTuple):
    by_name: dict[str, WorkloadPodSet]
    show_an_edit: bool


def _pod_sets(wire: WorkloadObject, reservation: Condition | None, reclaimable: Mapping[str, int]) -> _PodSets:
    by_name = {}
    show_an_edit = False
    for spec in wire.spec.pod_sets:
        count = max(0, spec.count - reclaimable.get(spec.name, 0))
        shape = shape_of(spec.template.spec)
        requests = published(wire, reservation, spec.name, shape, count)
        show_an_edit = show_an_edit or requests.shows_an_edit
        by_name[spec.name] = WorkloadPodSet(
            name=spec.name,
            shape=shape,
            count=count,
            min_count=count if spec.min_count is None else max(0, min(count, spec.min_count)),
            reported_requests=requests.per_pod,
            topology=read_request(spec.topology_request),
            assigned=_assigned(wire.status, spec),
        )
    return _PodSets(by_name, show_an_edit)


def _usage(
    status: WorkloadStatus, pod_sets: Mapping[str, WorkloadPodSet], reclaimable: Mapping[str, int]
) -> FlavorAmounts:
    """The admission states what was first assigned. Kueue scales that down as pods become reclaimable."""
    usage: FlavorAmounts = {}
    if not status.admission:
        return usage
    for assignment in status.admission.pod_set_assignments:
        wanted = pod_sets[assignment.name].count if assignment.name in pod_sets else 1
        admitted = assignment.count or (wanted + reclaimable.get(assignment.name, 0)) or 1
        for resource, amount in assignment.resource_usage.items():
            key = FlavorResource(assignment.flavors.get(resource, ""), resource)
            usage[key] = usage.get(key, 0) + parse_quantity(amount) * min(admitted, wanted) // admitted
    return usage


def _assigned_pods(status: WorkloadStatus, pod_sets: Mapping[str, WorkloadPodSet]) -> tuple[AssignedPods, ...]:
    assignments = status.admission.pod_set_assignments if status.admission else ()
    return tuple(
        AssignedPods(pod_sets[each.name].shape, read_assignment(each.topology_assignment, each.flavors.values()))
        for each in assignments
        if each.topology_assignment and each.name in pod_sets
    )


def _time_left(wire: WorkloadObject) -> int:
    limit, status = wire.spec.maximum_execution_time_seconds, wire.status
    if not limit:
        return 0
    spent = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
    return max(1, limit - spent)


def _requeue_at(status: WorkloadStatus, checks: Iterable[AdmissionCheckState]) -> float:
    """A check states its own delay, which Kueue copies into the requeue state a moment later."""
    stated = seconds(status.requeue_state.requeue_at) if status.requeue_state else 0
    return max([stated, *(check.retry_at for check in checks)])


def _refusal(reservation: Condition | None) -> Message | None:
    if reservation and reservation.status == "False" and reservation.message:
        return Message("Kueue", reservation.message, reservation.time)
    return None


def _share_strings(conditions: Iterable[Condition]) -> None:
    """Thousands of Workloads have the same conditions, so one copy of each string saves much memory."""
    for condition in conditions:
        condition.type = shared(condition.type)
        condition.status = shared(condition.status)
        condition.reason = shared(condition.reason)
        condition.message = shared(condition.message)


def _read_workload(wire: WorkloadObject, meta: Meta) -> Workload:
    spec, status = wire.spec, wire.status
    _share_strings(status.conditions)
    conditions: dict[str, Condition] = {condition.type: condition for condition in status.conditions}
    # Old versions of Kueue have no QuotaReserved condition.
    reservation = conditions.get("QuotaReserved") or conditions.get("Admitted")
    reclaimable = {pod_set.name: pod_set.count for pod_set in status.reclaimable_pods}
    pod_sets = _pod_sets(wire, reservation, reclaimable)
    eviction = _eviction(conditions.get("Evicted"))
    checks = tuple(read_check_state(check, eviction) for check in status.admission_checks)
    return Workload(
        meta=meta,
        local_queue=shared(spec.queue_name),
        priority=spec.priority,
        priority_class=shared(spec.priority_class_ref.name if spec.priority_class_ref else spec.priority_class_name),
        pod_sets=shared(tuple(pod_sets.by_name.values())),
        stage=_stage(wire, conditions, reservation),
        admitted_by=shared(status.admission.cluster_queue) if status.admission else "",
        usage=shared(tuple(_usage(status, pod_sets.by_name, reclaimable).items())),
        assigned_pods=_assigned_pods(status, pod_sets.by_name),
        reserved_at=reservation.time if reservation and reservation.status == "True" else 0,
        requeue_at=_requeue_at(status, checks),
        time_left=_time_left(wire),
        message=_refusal(reservation),
        is_message_outdated=pod_sets.show_an_edit or was_edited_since(wire, reservation),
        eviction=eviction,
        conditions=status.conditions,
        admission_checks=checks,
        nominated_clusters=status.nominated_cluster_names,
        worker_cluster=worker_cluster_in(status),
    )


def _implied_kinds(workload: Workload) -> tuple[str, ...]:
    queues = LOCAL_QUEUES.key, CLUSTER_QUEUES.key
    return (*queues, "pods") if workload.holds_quota else queues


WORKLOADS = Kind(
    group=GROUP,
    name="Workload",
    plural="workloads",
    wire=WorkloadObject,
    read=_read_workload,
    versions=VERSIONS,
    role="part",
    bulky=True,
    gives="who waits in Kueue and who holds its quota",
    indexes={
        "lacks_ready_pods": lambda workload: workload.lacks_ready_pods or None,
        "awaits_ready_pods": lambda workload: workload.is_told_to_await_ready_pods or None,
    },
    refers_to=_implied_kinds,
)
