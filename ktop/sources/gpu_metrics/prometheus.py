"""Reads from Prometheus, or from anything that has its query API."""

import math
from collections.abc import Collection, Mapping

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.gpu_metrics import GpuSource
from ktop.sources.connection import Connection
from ktop.sources.gpu_metrics import queries
from ktop.sources.gpu_metrics.endpoints import Endpoint, Proxied
from ktop.sources.gpu_metrics.readings import (
    EXPORTER_LAG_SECONDS,
    DeviceId,
    NoGpuMetricsError,
    QuietSpell,
    Reading,
    Route,
    Series,
    in_slices,
)
from ktop.sources.gpu_metrics.setting import Pace, ServicePort

_MOST_BYTES = 32 << 20


class _Data(msgspec.Struct):
    result: list[msgspec.Raw]


class _Answer(msgspec.Struct):
    data: _Data


class _Sample(msgspec.Struct, gc=False):
    metric: Series
    value: tuple[float, str]


_decode_answer = msgspec.json.Decoder(_Answer).decode
_decode_sample = msgspec.json.Decoder(_Sample).decode


class Prometheus(Route):
    oldest_sample_seconds = queries.AVERAGED_SECONDS + EXPORTER_LAG_SECONDS

    def __init__(self, endpoint: Endpoint, source: GpuSource, pace: Pace, path_prefix: str = "") -> None:
        self.source = source
        self.period = pace.prometheus_period
        self._endpoint = endpoint
        self._pace = pace
        self._path = f"{path_prefix}/api/v1/query"

    async def probe(self) -> None:
        if not await self._query(queries.HAS_GPUS, self._pace.request):
            raise NoGpuMetricsError

    async def read(self, nodes: Collection[str]) -> list[Reading]:
        busy = await self._query(queries.BUSY, self._pace.request)
        memory = await self._query(queries.MEMORY, self._pace.request)
        readings: list[Reading] = []
        async for some in in_slices(busy | memory):
            readings += [Reading(each, _fraction(busy.get(each)), _fraction(memory.get(each))) for each in some]
        if not readings:
            raise NoGpuMetricsError
        return readings

    async def quiet_spells(self, now: float) -> Mapping[DeviceId, QuietSpell]:
        step = queries.STEP_SECONDS
        end_of_step = math.ceil(now / step) * step
        first_quiet = await self._steps(queries.FIRST_QUIET_STEP, end_of_step)
        last_busy = await self._steps(queries.LAST_BUSY_STEP, end_of_step) if first_quiet else {}
        spells = {}
        for device, first in first_quiet.items():
            # A step is dated by its end. After a gap, its samples may have begun only then.
            if last_busy.get(device) == first - step:
                spells[device] = QuietSpell(first - step, is_lower_bound=False)
            elif last_busy.get(device, 0) < first:
                spells[device] = QuietSpell(first, is_lower_bound=True)
        return spells

    async def _steps(self, query: str, time: int) -> dict[DeviceId, float]:
        latest: dict[DeviceId, float] = {}
        async for some in in_slices((await self._query(query, self._pace.history_request, time=str(time))).items()):
            for series, step in some:
                if time - queries.LOOKBACK_SECONDS <= step <= time:
                    latest[series.device] = max(step, latest.get(series.device, 0))
        return latest

    async def _query(self, query: str, seconds: float, **parameters: str) -> dict[Series, float]:
        body = await self._endpoint.get(self._path, {"query": query, **parameters}, seconds, _MOST_BYTES)
        values = {}
        try:
            async for some in in_slices(_decode_answer(body).data.result):
                for sample in map(_decode_sample, some):
                    values[sample.metric] = float(sample.value[1])
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise KtopError("it does not answer as Prometheus does") from None
        return values


def _fraction(value: float | None) -> float | None:
    return value if value is not None and 0 <= value <= 1 else None


def prometheus_behind(connection: Connection, service: ServicePort, pace: Pace) -> Prometheus:
    scheme = "https:" if service.uses_tls else ""
    target = f"{scheme}{service.name}:{service.port}"
    endpoint = Proxied(connection, service.namespace, "services", target)
    source = GpuSource("reading", route="service", namespace=service.namespace, name=target)
    return Prometheus(endpoint, source, pace, path_prefix=_path_prefix(service.name))


def _path_prefix(service: str) -> str:
    """A VictoriaMetrics cluster and Mimir serve Prometheus's API below a path of their own."""
    if "vmselect" in service:
        return "/select/0/prometheus"
    return "/prometheus" if "mimir" in service else ""
