"""What GPUs really do, as two kinds that ktop makes itself, so that they are stored and recorded like any other."""

from typing import Annotated, Literal

import msgspec

from ktop.kube.kind import Kind
from ktop.kube.meta import FrozenWire, Meta, Object, Record

_GROUP = "ktop.internal"
IDLE_AFTER_SECONDS = 300
ABOUT_ZERO = 0.01
"""A GPU that is no busier than this does nothing."""

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Time = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
SourcePhase = Literal["off", "no-accelerators", "searching", "not-found", "forbidden", "failing", "stale", "reading"]
RouteKind = Literal["", "service", "exporters", "url"]


class GpuDevice(FrozenWire):
    """A card, or a slice of one. None is unknown."""

    name: str
    """Its number on the node, such as `3`, or `3/7` for MIG instance 7 of that card."""
    model: str = ""
    busy: Fraction | None = None
    memory: Fraction | None = None
    shared: bool = False
    """The figures are those of a card that other pods use too, so they say nothing about this pod."""
    idle_since: Time | None = None
    idle_since_is_lower_bound: bool = False
    """It may have been idle for longer: nothing is known of the time before."""
    may_be_idle: bool = False
    """It does nothing now, and has not been seen for long enough to tell more."""

    @property
    def is_measured(self) -> bool:
        """Whether `busy` is known and is the pod's own."""
        return self.busy is not None and not self.shared


class PodGpusObject(Object):
    """It has the namespace, name and uid of its pod."""

    devices: tuple[GpuDevice, ...] = ()


class PodGpus(Record):
    meta: Meta
    devices: tuple[GpuDevice, ...]


class GpuSource(FrozenWire):
    """Where GPU use comes from, or why there is none. There are figures only in the phase `reading`.

    - `off`: not asked for, or not in the file.
    - `no-accelerators`: the cluster shows none, so no source is looked for.
    - `searching`: there has been no answer yet.
    - `not-found`: there is no source. With a route, that one answers and has no GPU metrics.
    - `forbidden`: the user lacks `needs` in `namespace`. With no route, they may not even look for a source.
    - `failing`: it has never been read, for `reason`.
    - `stale`: it was last read at `since`, and fails now for `reason`.
    """

    phase: SourcePhase
    route: RouteKind = ""
    namespace: str = ""
    """Of the service or of the exporters."""
    name: str = ""
    """`SERVICE:PORT` as RBAC's resourceNames has it, or a URL's scheme, host and port."""
    reason: str = ""
    since: Time = 0
    unread_exporters: int = 0
    """Those that failed, or are beyond the limit, while others are read."""
    lacks_pod_labels: bool = False
    """It has GPU metrics, and none of them names a pod that holds accelerators, though such pods run."""

    @property
    def needs(self) -> str:
        """The resource on which the route takes the right to `get`. The exporters also take `list` on pods."""
        return {"service": "services/proxy", "exporters": "pods/proxy"}.get(self.route, "")


NO_SOURCE = GpuSource("off")


class GpuSourceObject(Object):
    status: GpuSource = NO_SOURCE


class GpuSourceRecord(Record):
    meta: Meta
    status: GpuSource


POD_GPUS = Kind(
    group=_GROUP,
    name="PodGpus",
    plural="podgpus",
    wire=PodGpusObject,
    read=lambda wire, meta: PodGpus(meta, wire.devices),
    gives="how busy each GPU is, and who holds idle ones",
    access="poll",
)
GPU_SOURCE = Kind(
    group=_GROUP,
    name="GpuSource",
    plural="gpusources",
    wire=GpuSourceObject,
    read=lambda wire, meta: GpuSourceRecord(meta, wire.status),
    gives="where GPU use comes from",
    namespaced=False,
    access="poll",
)
