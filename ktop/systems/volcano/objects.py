"""Volcano's Queues, PodGroups and Jobs."""

from collections.abc import Mapping

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Meta, Object, Record, Timestamp, TrackedMeta, Wire, seconds
from ktop.kube.owner import Ending, Outcome, Owner, owner_kind, pod_set, tags_of
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.kube.shape import Template

GATE = "volcano"
GROUP = "scheduling.volcano.sh"
ROOT = "root"


class Guarantee(Wire):
    resource: dict[str, Written] = {}


class NodeGroups(Wire):
    required_during_scheduling_ignored_during_execution: tuple[str, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[str, ...] = ()


class Affinity(Wire):
    node_group_affinity: NodeGroups | None = None
    node_group_anti_affinity: NodeGroups | None = None


class ExtendCluster(Wire):
    name: str = ""
    weight: int = 0
    capacity: dict[str, Written] = {}


class QueueSpec(Wire):
    weight: int = 1
    capability: dict[str, Written] = {}
    deserved: dict[str, Written] = {}
    guarantee: Guarantee = field(default_factory=Guarantee)
    parent: str = ""
    priority: int = 0
    reclaimable: bool = True
    dequeue_strategy: str = ""
    affinity: Affinity | None = None
    extend_clusters: tuple[ExtendCluster, ...] = ()
    type: str = ""


class Reservation(Wire):
    nodes: tuple[str, ...] = ()
    resource: dict[str, Written] = {}


class QueueStatus(Wire):
    state: str = "Open"
    allocated: dict[str, Written] = {}
    reservation: Reservation = field(default_factory=Reservation)
    pending: int = 0
    inqueue: int = 0
    running: int = 0
    unknown: int = 0
    completed: int = 0


class QueueObject(Object):
    metadata: TrackedMeta
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)


class VolcanoQueue(Record):
    meta: Meta
    spec: QueueSpec
    status: QueueStatus
    parent: str
    capability: Amounts
    deserved: Amounts
    guarantee: Amounts
    allocated: Amounts
    changed: float


def _read_queue(wire: QueueObject, meta: Meta) -> VolcanoQueue:
    spec = wire.spec
    # A CPU or memory capability of 0 is no limit; for anything else it is a ban.
    capability = {r: a for r, a in parse_amounts(spec.capability).items() if a > 0 or r not in ("cpu", "memory")}
    parent = "" if meta.name == ROOT else spec.parent or ROOT
    amounts = map(parse_amounts, (spec.deserved, spec.guarantee.resource, wire.status.allocated))
    deserved, guarantee, allocated = amounts
    return VolcanoQueue(
        meta, spec, wire.status, parent, capability, deserved, guarantee, allocated, wire.metadata.changed
    )


class Topology(Wire):
    mode: str = "hard"


class PodGroupSpec(Wire):
    queue: str = ""
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: dict[str, Written] | None = None
    priority_class_name: str = ""
    network_topology: Topology | None = None


class PodGroupStatus(Wire):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class PodGroupObject(Object):
    spec: PodGroupSpec = field(default_factory=PodGroupSpec)
    status: PodGroupStatus = field(default_factory=PodGroupStatus)


class PodGroup(Record):
    meta: Meta
    queue: str
    min_member: int
    min_resources: Amounts | None
    """None skips every enqueue test."""
    priority_class: str
    min_tasks: Mapping[str, int] = {}
    phase: str = "Pending"
    needs_topology: bool = False
    conditions: tuple[Condition, ...] = ()


def counted(amounts: Amounts) -> dict[str, int]:
    """Generated minResources repeat each amount under its ResourceQuota keys."""
    return {
        r: a for r, a in amounts.items() if a and r != "pods" and not r.startswith(("requests.", "limits.", "count/"))
    }


def _read_pod_group(wire: PodGroupObject, meta: Meta) -> PodGroup:
    spec = wire.spec
    return PodGroup(
        meta,
        spec.queue or "default",
        spec.min_member,
        None if spec.min_resources is None else counted(parse_amounts(spec.min_resources)),
        spec.priority_class_name,
        spec.min_task_member,
        wire.status.phase or "Pending",
        bool(spec.network_topology and spec.network_topology.mode == "hard"),
        wire.status.conditions,
    )


class Task(Wire):
    name: str = ""
    replicas: int = 0
    min_available: int | None = None
    template: Template = field(default_factory=Template)


class JobSpec(Wire):
    queue: str = ""
    min_available: int = 0
    priority_class_name: str = ""
    ttl_seconds_after_finished: int | None = None
    tasks: tuple[Task, ...] = ()


class JobState(Wire):
    phase: str = ""
    reason: str = ""
    last_transition_time: Timestamp = None


class JobStatus(Wire):
    state: JobState = field(default_factory=JobState)
    pending: int = 0
    running: int = 0


class JobObject(Object):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)


_ENDS: dict[str, Outcome] = {
    "Completed": "succeeded",
    "Completing": "succeeded",
    "Failed": "failed",
    "Terminated": "failed",
    "Terminating": "failed",
}


def _read_job(wire: JobObject, meta: Meta) -> Owner:
    spec, state = wire.spec, wire.status.state
    minimums = [task.replicas if task.min_available is None else task.min_available for task in spec.tasks]
    outcome = _ENDS.get(state.phase)
    return Owner(
        meta,
        tuple(
            pod_set(task.name or f"default{n}", task.template, task.replicas, runs=task.replicas)
            for n, task in enumerate(spec.tasks)
        ),
        tags_of(task.template for task in spec.tasks),
        suspended=state.phase in ("Aborting", "Aborted"),
        ending=Ending(outcome, seconds(state.last_transition_time), state.reason) if outcome else None,
        active=wire.status.pending + wire.status.running,
        ready=wire.status.running,
        cleans_up=spec.ttl_seconds_after_finished is not None,
        priority_class=spec.priority_class_name,
        queue=spec.queue or "default",
        gang=spec.min_available or sum(minimums),
    )


QUEUES = Kind(
    GROUP,
    "Queue",
    "queues",
    QueueObject,
    _read_queue,
    namespaced=False,
    gives="Volcano's quotas, and so computed verdicts",
    refers_to=lambda queue: (f"podgroups.{GROUP}",) if any(queue.allocated.values()) else (),
)
POD_GROUPS = Kind(
    GROUP, "PodGroup", "podgroups", PodGroupObject, _read_pod_group, role="part", bulky=True,
    gives="who waits in Volcano and who holds its quota",
    refers_to=lambda group: (QUEUES.key, "nodes", *(("pods",) if group.phase == "Running" else ())),
)  # fmt: skip
JOBS = owner_kind("batch.volcano.sh", "Job", JobObject, _read_job, role_labels=("volcano.sh/task-spec",))
