"""Reads from the exporters themselves: one request for each node, and no history."""

import asyncio
import contextlib
import math
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.gpu_metrics import GpuSource
from ktop.kube.meta import Object, Wire
from ktop.sources.connection import SILENCE, Connection
from ktop.sources.gpu_metrics.endpoints import Endpoint, Proxied
from ktop.sources.gpu_metrics.exposition import Exposition
from ktop.sources.gpu_metrics.listing import list_some
from ktop.sources.gpu_metrics.readings import EXPORTER_LAG_SECONDS, NoGpuMetricsError, Reading, Route
from ktop.sources.gpu_metrics.setting import Pace

MOST_EXPORTERS = 1000
MOST_AT_ONCE = 8
_REQUESTS_PER_SECOND = 8
_MOST_BYTES = 4 << 20
_LONGEST_ROUND_SECONDS = 45
_SECONDS_BETWEEN_LISTS = 600
_SECONDS_BETWEEN_LISTS_AFTER_A_FAULT = 120
_MOST_PROBES = 3
# An exporter gives the use of one instant, which jumps about.
_POLLS_TO_AVERAGE = 4


class ExporterSet(NamedTuple):
    """The pods of one daemon set."""

    namespace: str
    selector: str
    port: int


class _PodSpec(Wire):
    node_name: str = ""


class _Pod(Object):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)


def period_for(exporters: int, pace: Pace) -> float:
    """The more there are, the less often they are read, which spares the API server."""
    return max(pace.exporter_period, exporters // _REQUESTS_PER_SECOND)


class _Exporter:
    def __init__(self, endpoint: Endpoint, node: str = "") -> None:
        self.node = node
        self._endpoint = endpoint
        self._exposition = Exposition(node)

    async def read(self, seconds: float, now: float) -> list[Reading]:
        page = await self._endpoint.get("/metrics", {}, seconds, _MOST_BYTES)
        readings = await self._exposition.readings(bytes(page), now)
        if not readings:
            raise NoGpuMetricsError
        return readings


class OneExporter(Route):
    """At a URL that the user gave."""

    oldest_sample_seconds = EXPORTER_LAG_SECONDS
    polls_to_average = _POLLS_TO_AVERAGE

    def __init__(self, connection: Connection, endpoint: Endpoint, source: GpuSource, pace: Pace) -> None:
        self.source = source
        self.period = pace.exporter_period
        self._connection = connection
        self._exporter = _Exporter(endpoint)
        self._pace = pace

    async def read(self, nodes: Collection[str]) -> list[Reading]:
        return await self._exporter.read(self._pace.request, self._connection.now())


class ExporterPods(Route):
    """Through the API server."""

    oldest_sample_seconds = EXPORTER_LAG_SECONDS
    polls_to_average = _POLLS_TO_AVERAGE
    needs_nodes = True

    def __init__(self, connection: Connection, sets: Sequence[ExporterSet], pace: Pace) -> None:
        self.source = GpuSource("reading", route="exporters", namespace=sets[0].namespace)
        self.period = pace.exporter_period
        self.sets = sets
        self._connection = connection
        self._pace = pace
        self._exporters: dict[tuple[str, str], _Exporter] = {}
        self._listed_at = -math.inf

    async def list_pods(self) -> int:
        """Returns how many there are."""
        exporters = {}
        for each in self.sets:
            path = f"/api/v1/namespaces/{quote(each.namespace, safe='')}/pods"
            selectors = {"labelSelector": each.selector, "fieldSelector": "status.phase=Running"}
            for pod in await list_some(self._connection, path, _Pod, self._pace.request, **selectors):
                key = each.namespace, pod.metadata.name
                endpoint = Proxied(self._connection, each.namespace, "pods", f"{pod.metadata.name}:{each.port}")
                exporters[key] = self._exporters.get(key) or _Exporter(endpoint, pod.spec.node_name)
        self._exporters = exporters
        self._listed_at = time.monotonic()
        return len(exporters)

    async def probe(self) -> None:
        """A few tell whether the user may read them, and whether the API server reaches the pods' network."""
        await self._read_all(list(self._exporters.values())[:_MOST_PROBES])

    async def read(self, nodes: Collection[str]) -> list[Reading]:
        # A node that is new, or whose exporter was replaced, shows as one that is not read.
        covered = {exporter.node for exporter in self._exporters.values()}
        has_fault = self.source.unread_exporters or not covered.issuperset(nodes)
        between_lists = _SECONDS_BETWEEN_LISTS_AFTER_A_FAULT if has_fault else _SECONDS_BETWEEN_LISTS
        if time.monotonic() - self._listed_at >= between_lists:
            await self.list_pods()
        wanted = [exporter for exporter in self._exporters.values() if exporter.node in nodes]
        asked = wanted[:MOST_EXPORTERS]
        self.period = period_for(len(asked), self._pace)
        answers = await self._read_all(asked) if asked else []
        self.source = replace(self.source, unread_exporters=len(wanted) - len(answers))
        return [reading for readings in answers for reading in readings]

    async def _read_all(self, exporters: list[_Exporter]) -> list[list[Reading]]:
        """The answers of those that gave one. It raises only if none did."""
        pending = iter(exporters)
        answers: list[list[Reading]] = []
        first_fault: KtopError | None = None

        async def work() -> None:
            nonlocal first_fault
            for exporter in pending:
                try:
                    answers.append(await exporter.read(self._pace.request, self._connection.now()))
                except KtopError as error:
                    first_fault = first_fault or error

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_ROUND_SECONDS):
                await asyncio.gather(*(work() for _ in range(MOST_AT_ONCE)))
        if not answers:
            raise first_fault or KtopError(SILENCE)
        return answers
