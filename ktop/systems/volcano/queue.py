"""Volcano's Queue, as the API server sends it and as ktop keeps it."""

from collections.abc import Mapping

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, TrackedMeta, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.systems.volcano.names import GROUP, ROOT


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
    """Empty only for the root queue."""
    capability: Amounts
    deserved: Amounts
    guarantee: Amounts
    allocated: Amounts
    changed: float

    @property
    def is_open(self) -> bool:
        return self.status.state == "Open"


def ancestry_of(name: str, queues: Mapping[str, VolcanoQueue]) -> list[str]:
    """The queue and those above it, nearest first. It ends early at a parent that is missing or circular."""
    path = [name]
    parent = queues[name].parent
    while parent in queues and parent not in path:
        path.append(parent)
        parent = queues[parent].parent
    return path


def _capability(spec: QueueSpec) -> Amounts:
    """A capability of 0 means no limit for CPU and memory, but forbids any other resource."""
    stated = parse_amounts(spec.capability)
    return {resource: amount for resource, amount in stated.items() if amount > 0 or resource not in ("cpu", "memory")}


def _read_queue(wire: QueueObject, meta: Meta) -> VolcanoQueue:
    spec = wire.spec
    parent = spec.parent or ROOT
    return VolcanoQueue(
        meta=meta,
        spec=spec,
        status=wire.status,
        parent="" if meta.name == ROOT else parent,
        capability=_capability(spec),
        deserved=parse_amounts(spec.deserved),
        guarantee=parse_amounts(spec.guarantee.resource),
        allocated=parse_amounts(wire.status.allocated),
        changed=wire.metadata.changed,
    )


def _refers_to(queue: VolcanoQueue) -> tuple[str, ...]:
    return (f"podgroups.{GROUP}",) if any(queue.allocated.values()) else ()


QUEUES = Kind(
    group=GROUP,
    name="Queue",
    plural="queues",
    wire=QueueObject,
    read=_read_queue,
    gives="Volcano's quotas, and so computed verdicts",
    namespaced=False,
    refers_to=_refers_to,
)
