"""Workloads: what a job asks Kueue for, and where that request stands."""

import re
from typing import Literal

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Message, Meta, Object, Record, Timestamp, Wire, seconds, shared
from ktop.kube.quantity import Written, parse_quantity
from ktop.kube.shape import PodSpec, Shape, shape_of
from ktop.model.job import Eviction
from ktop.systems.kueue.objects import CLUSTER_QUEUES, GROUP, LOCAL_QUEUES, VERSIONS, Slot

Stage = Literal["finished", "deactivated", "stopping", "admitted", "checking", "held", "backoff", "pending"]
_PREEMPTOR = re.compile(r"\(UID: ([\w-]+)(?:, JobUID: ([\w-]+))?\)")


class TopologyRequest(Wire):
    required: str = ""
    pod_set_slice_required_topology: str = ""


class SpecOnly(Wire):
    spec: PodSpec = field(default_factory=PodSpec)


class PodSetSpec(Wire):
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    template: SpecOnly = field(default_factory=SpecOnly)
    topology_request: TopologyRequest | None = None


class WorkloadSpec(Wire):
    queue_name: str = ""
    priority: int = 0
    active: bool = True
    pod_sets: tuple[PodSetSpec, ...] = ()
    maximum_execution_time_seconds: int = 0


class Assignment(Wire):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = {}
    resource_usage: dict[str, Written] = {}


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


class RequeueState(Wire):
    requeue_at: Timestamp = None


class WorkloadStatus(Wire):
    admission: Admission | None = None
    conditions: tuple[Condition, ...] = ()
    admission_checks: tuple[Check, ...] = ()
    reclaimable_pods: tuple[PodSetFacts, ...] = ()
    resource_requests: tuple[PodSetFacts, ...] = ()
    requeue_state: RequeueState | None = None
    accumulated_past_execution_time_seconds: int = 0
    accumulated_past_exexcution_time_seconds: int = 0  # as v1beta1 spells it


class WorkloadObject(Object):
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)


class PodGroup(Record):
    """One pod set, less the pods that it no longer needs."""

    name: str
    shape: Shape
    count: int
    least: int
    reported: tuple[tuple[str, int], ...] | None = None
    """What Kueue itself worked out for one pod."""
    needs_topology: bool = False


class Workload(Record):
    meta: Meta
    queue: str
    priority: int
    pod_sets: tuple[PodGroup, ...]
    stage: Stage = "pending"
    charged_to: str = ""
    usage: tuple[tuple[Slot, int], ...] = ()
    admitted: float = 0
    requeue_at: float = 0
    time_left: int = 0
    message: Message | None = None
    eviction: Eviction | None = None
    conditions: tuple[Condition, ...] = ()
    """With its admission checks, whose `type` starts with "check "."""

    @property
    def holds(self) -> bool:
        return self.stage in ("stopping", "admitted", "checking")

    def condition(self, type: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type), None)


def _stage(wire: WorkloadObject, conditions: dict[str, Condition], reservation: Condition | None) -> Stage:
    true = {type for type, condition in conditions.items() if condition.status == "True"}
    reserved = wire.status.admission and reservation and reservation.status == "True"
    if "Finished" in true:
        return "finished"
    if not wire.spec.active:
        return "deactivated"
    if reserved:
        return "stopping" if "Evicted" in true else "admitted" if "Admitted" in true else "checking"
    if (reservation and reservation.reason in ("OnHold", "AdmissionGated")) or "WaitingForReplacementPods" in true:
        return "held"
    requeued = conditions.get("Requeued")
    timed = requeued and requeued.status == "False" and requeued.reason in ("PodsReadyTimeout", "AdmissionCheck")
    return "backoff" if timed else "pending"


def _eviction(conditions: dict[str, Condition]) -> Eviction | None:
    if not (evicted := conditions.get("Evicted")):
        return None
    text = evicted.message.removeprefix("Previously: ")
    if not (evicted.reason == "Preempted" or text.startswith("Preempted")):
        return Eviction(evicted.time, evicted.reason if evicted.status == "True" else "", text)
    found = _PREEMPTOR.search(text)
    by = next((uid for uid in (found[2], found[1]) if uid and uid != "UNKNOWN"), "") if found else ""
    return Eviction(evicted.time, "Preempted", text, True, by)


def _read(wire: WorkloadObject, meta: Meta) -> Workload:
    spec, status = wire.spec, wire.status
    for condition in status.conditions:
        condition.type, condition.status = shared(condition.type), shared(condition.status)
        condition.reason, condition.message = shared(condition.reason), shared(condition.message)
    conditions = {condition.type: condition for condition in status.conditions}
    reservation = conditions.get("QuotaReserved") or conditions.get("Admitted")
    reclaimable = {pods.name: pods.count for pods in status.reclaimable_pods}
    reported = {pods.name: pods.resources for pods in status.resource_requests}
    sets = {}
    for pods in spec.pod_sets:
        count, totals = max(0, pods.count - reclaimable.get(pods.name, 0)), reported.get(pods.name)
        each = (
            tuple((r, parse_quantity(a) // count) for r, a in totals.items() if r != "pods")
            if totals and count
            else None
        )
        topology = pods.topology_request
        required = bool(topology and (topology.required or topology.pod_set_slice_required_topology))
        least = count if pods.min_count is None else min(count, pods.min_count)
        sets[pods.name] = PodGroup(pods.name, shape_of(pods.template.spec), count, least, each, required)
    usage: dict[Slot, int] = {}
    for assigned in status.admission.pod_set_assignments if status.admission else ():
        wanted = sets[assigned.name].count if assigned.name in sets else 1
        admitted = assigned.count or wanted + reclaimable.get(assigned.name, 0) or 1
        for resource, amount in assigned.resource_usage.items():
            slot = assigned.flavors.get(resource, ""), resource
            usage[slot] = usage.get(slot, 0) + parse_quantity(amount) * min(admitted, wanted) // admitted
    refused = reservation if reservation and reservation.status == "False" and reservation.message else None
    past = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
    return Workload(
        meta,
        shared(spec.queue_name),
        spec.priority,
        shared(tuple(sets.values())),
        _stage(wire, conditions, reservation),
        shared(status.admission.cluster_queue) if status.admission else "",
        shared(tuple(usage.items())),
        reservation.time if reservation and reservation.status == "True" else 0,
        seconds(status.requeue_state.requeue_at) if status.requeue_state else 0,
        spec.maximum_execution_time_seconds and max(1, spec.maximum_execution_time_seconds - past),
        Message("Kueue", refused.message, refused.time) if refused else None,
        _eviction(conditions),
        status.conditions
        + tuple(Condition(f"check {c.name}", c.state, "", c.message) for c in status.admission_checks),
    )


WORKLOADS = Kind(
    GROUP, "Workload", "workloads", WorkloadObject, _read, versions=VERSIONS, role="part", bulky=True,
    gives="who waits in Kueue and who holds its quota",
    refers_to=lambda workload: (LOCAL_QUEUES.key, CLUSTER_QUEUES.key, *(("pods",) if workload.holds else ())),
)  # fmt: skip
