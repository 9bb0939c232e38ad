"""Finds the source of GPU use and polls it. Whatever goes wrong becomes the state of the source, and nothing else."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence

from msgspec.structs import replace

from ktop.kube.accelerators import count_accelerators
from ktop.kube.errors import KtopError
from ktop.kube.gpu_metrics import NO_SOURCE, GpuSource
from ktop.monitor.gpus.holders import Holders, Holding
from ktop.monitor.gpus.idleness import Idleness
from ktop.monitor.gpus.statements import PodFigures, pod_changes, source_change
from ktop.monitor.monitor import Monitor
from ktop.monitor.session import until_set
from ktop.sources.cluster import Cluster
from ktop.sources.connection import SILENCE
from ktop.sources.gpu_metrics.endpoints import Direct, ForbiddenError
from ktop.sources.gpu_metrics.exporters import OneExporter
from ktop.sources.gpu_metrics.prometheus import Prometheus, prometheus_behind
from ktop.sources.gpu_metrics.readings import Reading, Route, in_slices
from ktop.sources.gpu_metrics.search import Search, state_after
from ktop.sources.gpu_metrics.setting import Pace, ServicePort, Setting, Url
from ktop.sources.stream import Change

log = logging.getLogger(__name__)
_FAILURES_BEFORE_BACKING_OFF = 3
_TICK_SECONDS = 2
_LOADING_TICK_SECONDS = 0.05


class GpuReader:
    def __init__(
        self,
        monitor: Monitor,
        cluster: Cluster,
        apply: Callable[[Sequence[Change]], None],
        setting: Setting,
        pace: Pace,
    ) -> None:
        self._store = monitor.store
        self._cluster = cluster
        self._now = cluster.connection.now
        self._apply = apply
        self._pace = pace
        self._searches = setting == "auto"
        self._holders = Holders(monitor.store)
        monitor.subscribers.append(self._holders)
        self._idleness = Idleness()
        self._loaded = asyncio.Event()
        self._source = NO_SOURCE
        self._last_read = 0.0
        self._last_fault = ""
        self._failures = 0
        self._search_retry = pace.first_search_retry
        self._next_search = self._next_history = -math.inf
        self._direct: Direct | None = None
        self._route = self._named_route(setting)

    def _named_route(self, setting: Setting) -> Route | None:
        connection = self._cluster.connection
        if isinstance(setting, ServicePort):
            return prometheus_behind(connection, setting, self._pace)
        if not isinstance(setting, Url):
            return None
        self._direct = Direct(connection, setting)
        source = GpuSource("reading", route="url", name=self._direct.origin)
        if self._direct.is_exporter:
            return OneExporter(connection, self._direct, source, self._pace)
        return Prometheus(self._direct, source, self._pace)

    @contextlib.asynccontextmanager
    async def reading_once(self) -> AsyncIterator[None]:
        """Reads while the block loads the cluster, and for a short time more."""
        async with self._closing(), asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self._read_once())
            yield
            self._loaded.set()
            await asyncio.wait([reading], timeout=self._pace.one_shot)
            reading.cancel()
        if self._source.phase == "searching":
            self._state(replace(self._source, phase="failing", reason=SILENCE))

    async def _read_once(self) -> None:
        if await self._is_wanted_at_first():
            await self._poll()

    async def run(self) -> None:
        """Until it is cancelled."""
        async with self._closing(), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._notice_loading())
            if not await self._is_wanted_at_first():
                while not self._holders.has_seen_accelerators:
                    await asyncio.sleep(min(_TICK_SECONDS, self._pace.exporter_period))
            while True:
                await self._poll()
                await self._rest()

    @contextlib.asynccontextmanager
    async def _closing(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._direct:
                await self._direct.close()

    async def _notice_loading(self) -> None:
        await self._cluster.settled()
        self._loaded.set()

    async def _is_wanted_at_first(self) -> bool:
        """Nodes load before pods, so on most clusters the search is over by the time that everything has loaded."""
        while self._searches and not self._holders.has_seen_accelerators:
            if self._loaded.is_set():
                self._state(GpuSource("no-accelerators"))
                return False
            await until_set(self._loaded, _LOADING_TICK_SECONDS)
        return True

    async def _rest(self) -> None:
        """In short steps, because the figures must not pass for current ones after this machine has slept."""
        pause = self._route.period if self._route else self._next_search - time.monotonic()
        if self._route and self._failures >= _FAILURES_BEFORE_BACKING_OFF:
            pause = min(pause * self._failures, max(pause, self._pace.longest_retry))
        end = time.monotonic() + pause
        while (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _TICK_SECONDS))
            if self._source.phase == "reading" and self._now() - self._last_read > self._longest_gap:
                self._go_stale()
                return

    @property
    def _longest_gap(self) -> float:
        """One poll may fail without consequence."""
        return max(self._pace.longest_gap, 2.5 * self._route.period if self._route else 0)

    async def _poll(self) -> None:
        if self._source.phase in ("off", "no-accelerators"):
            self._state(replace(self._route.source if self._route else NO_SOURCE, phase="searching"))
        needs_a_route = not self._route or self._failures >= _FAILURES_BEFORE_BACKING_OFF
        if self._searches and needs_a_route and time.monotonic() >= self._next_search:
            await self._search()
        if not self._route:
            return
        try:
            await self._read(self._route)
        except KtopError as error:
            self._note_failure(error, self._route)

    async def _search(self) -> None:
        search = Search(self._cluster.connection, self._pace)
        route = await search.find()
        self._next_search = time.monotonic() + self._search_retry
        self._search_retry = min(2 * self._search_retry, self._pace.longest_search_retry)
        if route:
            self._route = route
            if self._source.phase == "searching":
                self._state(replace(route.source, phase="searching"))
        elif not self._route:
            self._state(search.outcome)

    async def _read(self, route: Route) -> None:
        if route.needs_nodes:
            await self._loaded.wait()
        readings = await route.read(self._holders.nodes())
        now = self._now()
        await self._loaded.wait()
        self._last_read, self._last_fault, self._failures = now, "", 0
        self._search_retry = self._pace.first_search_retry
        started_by = now - route.oldest_sample_seconds
        holdings = await self._holders.holdings(readings, started_by)
        await self._idleness.note(holdings, route, now, self._longest_gap)
        await self._publish(holdings, now)
        lacks_pod_labels = not holdings and self._should_name_a_pod(readings, started_by)
        self._state(replace(route.source, lacks_pod_labels=lacks_pod_labels))
        if await self._learn_history(route, now):
            await self._publish(holdings, now)

    def _should_name_a_pod(self, readings: list[Reading], started_by: float) -> bool:
        return bool(readings) and any(
            0 < holder.running_since <= started_by and count_accelerators(holder.pod.shape.requests)
            for holder in self._holders.by_pod.values()
        )

    async def _learn_history(self, route: Route, now: float) -> bool:
        """Returns whether there is anything new. History is costly for the server, and what follows is watched."""
        if time.monotonic() < self._next_history or not self._idleness.lacks_history:
            return False
        self._next_history = time.monotonic() + self._pace.between_histories
        try:
            spells = await route.quiet_spells(now)
        except KtopError as error:
            log.info("the history of GPU use was not read: %s", error)
            # A server that finds the query too heavy is spared it for a long time.
            self._next_history = time.monotonic() + self._pace.after_failed_history
            return False
        self._idleness.learn(spells)
        return bool(spells)

    async def _publish(self, holdings: list[Holding], now: float) -> None:
        everyone: list[PodFigures] = []
        async for some in in_slices(holdings):
            everyone += [PodFigures(each.holder.pod.meta, self._idleness.devices(each, now)) for each in some]
        changes = await pod_changes(self._store, everyone, all_drifts=self._source.phase != "reading")
        async for some_changes in in_slices(changes):
            self._apply(some_changes)

    def _note_failure(self, error: KtopError, route: Route) -> None:
        self._failures += 1
        self._last_fault = str(error)
        if not self._last_read or isinstance(error, ForbiddenError):
            self._state(state_after(error, route.source))
        elif self._source.phase != "reading" or self._now() - self._last_read > self._longest_gap:
            self._go_stale()

    def _go_stale(self) -> None:
        reason = self._last_fault or "this machine was asleep"
        self._state(replace(self._source, phase="stale", reason=reason, since=round(self._last_read)))

    def _state(self, source: GpuSource) -> None:
        if source != self._source:
            self._source = source
            log.info("GPU use is %s %s", source.phase, source.reason)
            self._apply([source_change(source)])
