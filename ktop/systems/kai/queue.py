"""KAI's Queue, as the API server sends it and as ktop keeps it."""

from collections.abc import Iterable

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, TrackedMeta, Wire
from ktop.kube.quantity import UNLIMITED, Written, parse_amounts, parse_quantity
from ktop.systems.kai.names import DEFAULT_POOL, GROUP, POOL_LABEL
from ktop.systems.kai.quantities import SPEC_UNITS, Quantities, quantities_of

_NO_BOUND = -1
SPEC_KEYS = ("gpu", "cpu", "memory")


class ResourceSpec(Wire):
    quota: float = 0
    limit: float = 0
    over_quota_weight: float = 0


class ResourcesSpec(Wire):
    gpu: ResourceSpec = field(default_factory=ResourceSpec)
    cpu: ResourceSpec = field(default_factory=ResourceSpec)
    memory: ResourceSpec = field(default_factory=ResourceSpec)


class QueueSpec(Wire):
    display_name: str = ""
    parent_queue: str = ""
    priority: int = 100
    resources: ResourcesSpec = field(default_factory=ResourcesSpec)
    preempt_min_runtime: str | None = None
    reclaim_min_runtime: str | None = None


class QueueStatus(Wire):
    allocated: dict[str, Written] = {}
    allocated_non_preemptible: dict[str, Written] = {}


class QueueObject(Object):
    metadata: TrackedMeta
    spec: QueueSpec = field(default_factory=QueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)


class KaiQueue(Record):
    meta: Meta
    spec: QueueSpec
    quota: Quantities
    limit: Quantities
    weights: tuple[float, ...]
    allocated: Quantities
    """As its status has it, with that of the queues beneath it."""
    non_preemptible: Quantities
    """The part of `allocated` that cannot be evicted."""
    changed: float

    @property
    def parent(self) -> str:
        return self.spec.parent_queue

    @property
    def pool(self) -> str:
        return self.meta.labels.get(POOL_LABEL, DEFAULT_POOL)


def _bounds(stated: Iterable[float]) -> Quantities:
    amounts = []
    for value, unit in zip(stated, SPEC_UNITS, strict=True):
        amounts.append(UNLIMITED if value <= _NO_BOUND else parse_quantity(max(0, value)) * unit // SPEC_UNITS.gpu)
    return Quantities(*amounts)


def _read_queue(wire: QueueObject, meta: Meta) -> KaiQueue:
    stated = wire.spec.resources
    resources = stated.gpu, stated.cpu, stated.memory
    return KaiQueue(
        meta=meta,
        spec=wire.spec,
        quota=_bounds(each.quota for each in resources),
        limit=_bounds(each.limit for each in resources),
        weights=tuple(max(0, each.over_quota_weight) for each in resources),
        allocated=quantities_of(parse_amounts(wire.status.allocated)),
        non_preemptible=quantities_of(parse_amounts(wire.status.allocated_non_preemptible)),
        changed=wire.metadata.changed,
    )


QUEUES = Kind(
    group=GROUP,
    name="Queue",
    plural="queues",
    wire=QueueObject,
    read=_read_queue,
    gives="KAI's quotas and limits, and so computed verdicts",
    namespaced=False,
    versions=("v2",),
    unknown_to_old_recordings=True,
    refers_to=lambda queue: (f"podgroups.{GROUP}",) if any(queue.allocated) else (),
)
