"""The metrics and labels of NVIDIA's dcgm-exporter and AMD's device-metrics-exporter, and what every route gives."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.gpu_metrics import GpuSource
from ktop.kube.meta import Record

T = TypeVar("T")
DeviceId = tuple[str, ...]
_SLICE = 200


class BusyGauge(NamedTuple):
    name: str
    full: int
    """Its value at full use. DCGM writes a far larger one when it has no figure."""
    whole_cards_only: bool = False


class MemoryGauges(NamedTuple):
    used: str
    other: str
    other_is_free: bool
    """Otherwise it is the total."""


# The first that a device has counts. On a MIG instance, GPU_UTIL is missing or falsely 0.
BUSY_GAUGES = (
    BusyGauge("DCGM_FI_DEV_GPU_UTIL", full=100, whole_cards_only=True),
    BusyGauge("DCGM_FI_PROF_GR_ENGINE_ACTIVE", full=1),
    BusyGauge("gpu_gfx_activity", full=100),
    BusyGauge("amd_gpu_gfx_activity", full=100),
)
MEMORY_GAUGES = (
    MemoryGauges("DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_FB_FREE", other_is_free=True),
    MemoryGauges("gpu_used_vram", "gpu_total_vram", other_is_free=False),
    MemoryGauges("amd_gpu_used_vram", "amd_gpu_total_vram", other_is_free=False),
)
MOST_MEBIBYTES = 100_000_000
"""More than any card has, and less than DCGM's values for "no figure"."""
EXPORTER_LAG_SECONDS = 60
"""An exporter samples its cards, and learns whose they are, every 30 seconds."""
DEVICE_LABELS = ("UUID", "GPU_I_ID", "hostname", "gpu_id", "gpu_partition_id")


class Series(msgspec.Struct, frozen=True, gc=False):
    """The labels that say which device a sample is of, and who holds it."""

    namespace: str = ""
    pod: str = ""
    exported_namespace: str = ""
    exported_pod: str = ""
    pod_namespace: str = ""
    pod_name: str = ""
    pod_uid: str = ""
    hostname: str = ""
    # NVIDIA
    legacy_hostname: str = msgspec.field(default="", name="Hostname")
    uuid: str = msgspec.field(default="", name="UUID")
    gpu: str = ""
    mig_instance: str = msgspec.field(default="", name="GPU_I_ID")
    mig_profile: str = msgspec.field(default="", name="GPU_I_PROFILE")
    model_name: str = msgspec.field(default="", name="modelName")
    vgpu: str = ""
    # AMD
    gpu_id: str = ""
    card_model: str = ""
    gpu_partition_id: str = ""
    gpu_compute_partition_type: str = ""

    @property
    def holder(self) -> tuple[str, str]:
        """A namespace and a pod, which is the exporter's own if Prometheus added the labels to a card with none."""
        if self.pod_name and self.pod_namespace:
            return self.pod_namespace, self.pod_name
        return self.exported_namespace or self.namespace, self.exported_pod or self.pod

    @property
    def host(self) -> str:
        """The node's name, or on some installations that of the exporter's pod."""
        return self.hostname or self.legacy_hostname

    @property
    def device(self) -> DeviceId:
        if self.uuid:
            return self.uuid, self.mig_instance
        return self.host, self.gpu_id or self.gpu, self.gpu_partition_id or self.mig_instance

    @property
    def device_name(self) -> str:
        card = self.gpu_id or self.gpu
        return f"{card}/{self.mig_instance}" if self.mig_instance else card

    @property
    def model(self) -> str:
        return f"{self.model_name or self.card_model} {self.mig_profile}".strip()

    @property
    def lacks_own_activity(self) -> bool:
        """A partitioned AMD card reports all of its activity on partition 0, and none on the others."""
        return self.gpu_partition_id.isdecimal() and self.gpu_partition_id != "0"

    @property
    def is_shared(self) -> bool:
        is_partitioned = self.gpu_compute_partition_type.upper() in ("DPX", "TPX", "QPX", "CPX")
        return bool(self.vgpu) or is_partitioned or self.lacks_own_activity


SERIES_LABELS = Series.__struct_encode_fields__


class Reading(Record):
    """Not a tuple, because thousands of those would bring on a full collection, which stops the screen too."""

    series: Series
    busy: float | None
    memory: float | None


class QuietSpell(Record):
    """A device has done nothing from then until now."""

    since: float
    is_lower_bound: bool


class NoGpuMetricsError(KtopError):
    def __init__(self) -> None:
        super().__init__("it has no GPU metrics")


class Route:
    """One way to read. Whatever goes wrong with it is a KtopError."""

    source: GpuSource
    """As it is while all goes well."""
    period: float
    oldest_sample_seconds: float
    """How far back the samples behind a reading may go."""
    polls_to_average: int = 1
    needs_nodes: bool = False
    """It reads only the nodes that it is given, so it cannot begin while pods are loading."""

    async def read(self, nodes: Collection[str]) -> list[Reading]:
        """Of at least these nodes."""
        raise NotImplementedError

    async def quiet_spells(self, now: float) -> Mapping[DeviceId, QuietSpell]:
        """Empty for a route that has no history."""
        return {}


async def in_slices(items: Iterable[T]) -> AsyncIterator[list[T]]:
    """Lets other work run after each slice, so that no key waits for a large cluster's figures."""
    remaining = iter(items)
    while some := list(islice(remaining, _SLICE)):
        yield some
        await asyncio.sleep(0)
