"""Places in line, as Kueue's visibility API gives them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.systems.kueue.names import GROUP, VERSIONS


class PendingName(Wire):
    name: str = ""
    namespace: str = ""


class PendingItem(Wire):
    metadata: PendingName = field(default_factory=PendingName)
    position_in_cluster_queue: int = 0


class PendingObject(Object):
    # The server's `items` is recorded as `pending`, since an object with `items` would be read back as a list.
    pending: tuple[PendingItem, ...] = ()
    items: tuple[PendingItem, ...] | None = None

    def __post_init__(self) -> None:
        self.pending, self.items = self.items or self.pending, None


class WorkloadName(NamedTuple):
    namespace: str
    name: str


class PendingWorkloads(Record):
    """The visibility API's answer for the LocalQueue or ClusterQueue of the same name."""

    meta: Meta
    positions: Mapping[WorkloadName, int]
    """In the ClusterQueue, counting from 1."""


def _read_pending_workloads(wire: PendingObject, meta: Meta) -> PendingWorkloads:
    positions = {
        WorkloadName(item.metadata.namespace, item.metadata.name): item.position_in_cluster_queue + 1
        for item in wire.pending
    }
    return PendingWorkloads(meta, positions)


PENDING_WORKLOADS = Kind(
    group=f"visibility.{GROUP}",
    name="PendingWorkloadsSummary",
    plural="localqueues/pendingworkloads",
    wire=PendingObject,
    read=_read_pending_workloads,
    versions=VERSIONS,
    access="poll",
    gives="the place in line when other namespaces cannot be read",
)
