"""Places in line, as Kueue's visibility API gives them."""

from collections.abc import Mapping

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.systems.kueue.objects import GROUP, VERSIONS


class PendingName(Wire):
    name: str = ""
    namespace: str = ""


class PendingItem(Wire):
    metadata: PendingName = field(default_factory=PendingName)
    position_in_cluster_queue: int = 0


class PendingObject(Object):
    # Not called `items`, which would make it a list to every reader of the recording.
    pending: tuple[PendingItem, ...] = ()
    items: tuple[PendingItem, ...] | None = None

    def __post_init__(self) -> None:
        self.pending, self.items = self.items or self.pending, None


class Positions(Record):
    """The visibility API's answer for the queue of that name."""

    meta: Meta
    of: Mapping[tuple[str, str], int]


def _read_positions(wire: PendingObject, meta: Meta) -> Positions:
    return Positions(
        meta, {(p.metadata.namespace, p.metadata.name): p.position_in_cluster_queue + 1 for p in wire.pending}
    )


POSITIONS = Kind(
    f"visibility.{GROUP}", "PendingWorkloadsSummary", "localqueues/pendingworkloads", PendingObject, _read_positions,
    versions=VERSIONS, access="poll", gives="the place in line when other namespaces cannot be read",
)  # fmt: skip
