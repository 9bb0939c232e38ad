"""Workloads: what a job asks Kueue for, and where that request stands."""

from collections.abc import Iterable

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Message, Meta, Record, shared
from ktop.model.job import Eviction, Job
from ktop.systems.kueue.check_states import AdmissionCheckState, read_check_state, worker_cluster_in
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import GROUP, IS_GROUP_WORKLOAD, VERSIONS
from ktop.systems.kueue.objects import CLUSTER_QUEUES, LOCAL_QUEUES, FlavorResource
from ktop.systems.kueue.pod_sets import WorkloadPodSet, read_assigned_pods, read_pod_sets, read_usage
from ktop.systems.kueue.published import was_edited_since
from ktop.systems.kueue.stages import Stage, read_eviction, read_refusal, read_requeue_at, read_stage, read_time_left
from ktop.systems.kueue.topology.assignment import AssignedPods
from ktop.systems.kueue.workload_wire import WorkloadObject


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
    """Under concurrent admission a Workload has a variant for each flavor. It mirrors the one that gets quota."""
    workloads = [record for record in records if isinstance(record, Workload)]
    if len(workloads) < 2:
        return workloads
    parents = {workload.meta.uid for workload in workloads}
    return [each for each in workloads if not (each.meta.owner and each.meta.owner.uid in parents)] or workloads


def current_workloads(job: Job) -> list[Workload]:
    """An elastic job or a Deployment leaves finished Workloads behind. The last counts only if all are finished."""
    workloads = workloads_among(job.system_objects)
    if len(workloads) == 1:
        return workloads
    return [workload for workload in workloads if workload.stage != "finished"] or workloads[-1:]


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
    pod_sets = read_pod_sets(wire, reservation, reclaimable)
    eviction = read_eviction(conditions.get("Evicted"))
    checks = tuple(read_check_state(check, eviction) for check in status.admission_checks)
    return Workload(
        meta=meta,
        local_queue=shared(spec.queue_name),
        priority=spec.priority,
        priority_class=shared(spec.priority_class_ref.name if spec.priority_class_ref else spec.priority_class_name),
        pod_sets=shared(tuple(pod_sets.by_name.values())),
        stage=read_stage(wire, conditions, reservation),
        admitted_by=shared(status.admission.cluster_queue) if status.admission else "",
        usage=shared(tuple(read_usage(status, pod_sets.by_name, reclaimable).items())),
        assigned_pods=read_assigned_pods(status, pod_sets.by_name),
        reserved_at=reservation.time if reservation and reservation.status == "True" else 0,
        requeue_at=read_requeue_at(status, checks),
        time_left=read_time_left(wire),
        message=read_refusal(reservation),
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
