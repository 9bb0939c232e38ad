"""A live cluster as a stream: one feed for each kind, as widely as the user may read it."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Collection, Iterable
from typing import Any

from ktop.kube.errors import KtopError
from ktop.kube.kind import ABSENT, LOADING, Kind, KindState
from ktop.sources.api import Api
from ktop.sources.connection import ApiError, Connection, Timing
from ktop.sources.decode import Decoder
from ktop.sources.discovery import Discovery
from ktop.sources.feed import Feed
from ktop.sources.kubeconfig import Target
from ktop.sources.stream import SetState, Sink

log = logging.getLogger(__name__)
_HEAD_START_SECONDS = 2
_PULSE_SECONDS = 2
_SLEEP_SECONDS = 10
FeedKey = tuple[Kind[Any], str | None]


class Cluster:
    def __init__(self, target: Target, decoder: Decoder, timing: Timing, namespace: str = "") -> None:
        self.connection = Connection(target, timing)
        self.discovery = Discovery(self.connection, decoder.kinds)
        self.api = Api(self.connection, self.discovery, decoder)
        self.profile = self.connection.profile
        self._decoder = decoder
        self._kinds = [kind for kind in decoder.kinds if kind.access == "watch"]
        self._own = {namespace or self.profile.namespace}
        self._probed: set[str] | None = None
        self._narrowed: set[str] | None = None
        self._feeds: dict[FeedKey, tuple[Feed, asyncio.Task[None]]] = {}
        self._states: dict[Kind[Any], KindState] = {}
        self._changed = asyncio.Event()
        self._settled = asyncio.Event()
        self._bulk_released = False

    async def connect(self, may_prompt: bool) -> None:
        self.connection.credentials.may_prompt = may_prompt
        try:
            await self._discover_patiently()
            await self.api.learn_username()
            # A service account's kubeconfig seldom names its namespace, and its name always does.
            self._own.update(re.findall(r"^system:serviceaccount:([a-z0-9-]+):", self.api.username))
        except ApiError as error:
            advice = "Log in again" if error.status in (401, 403) else "Check the network and the kubeconfig"
            raise KtopError(
                f"Cannot read {self.connection.url} (context {self.profile.context}): {error}. {advice}."
            ) from None
        finally:
            self.connection.credentials.may_prompt = False

    async def _discover_patiently(self) -> None:
        for _ in range(2):
            try:
                return await self.discovery.refresh()
            except ApiError as error:
                if error.status != 429 and error.status < 500:
                    raise
                await asyncio.sleep(min(error.retry_after, 10) or self.connection.timing.first_retry)
        return await self.discovery.refresh()

    def read_only_in(self, namespaces: Collection[str] | None) -> None:
        """Limits the bulky kinds to these namespaces; None lifts the limit."""
        self._narrowed = None if namespaces is None else set(namespaces)
        self._wake()

    def include(self, namespace: str) -> None:
        """Tries a namespace that the user named, for kinds that are forbidden cluster-wide."""
        self._own.add(namespace)
        self._wake()

    def _wake(self) -> None:
        self._settled.clear()
        self._changed.set()

    async def settled(self) -> None:
        """Returns once no kind is loading."""
        await self._settled.wait()

    async def run(self, sink: Sink, follow: bool) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._release_bulk())
                if follow:
                    tasks.create_task(self._rediscover())
                    tasks.create_task(self._notice_sleep())
                    tasks.create_task(self._keep_probing())
                while True:
                    self._changed.clear()
                    self._reconcile(tasks, sink, follow)
                    if self._probed is None and self._narrowed is None and self._is_confined():
                        self._probed = set(await self.api.readable_namespaces(self._own))
                        continue
                    self._report(sink)
                    await self._changed.wait()
        finally:
            await self.connection.reset()

    async def _release_bulk(self) -> None:
        await asyncio.sleep(_HEAD_START_SECONDS)
        self._bulk_released = True
        self._changed.set()

    def _phase(self, key: FeedKey) -> str:
        return self._feeds[key][0].state.phase if key in self._feeds else "loading"

    def _is_confined(self) -> bool:
        return any(self._phase((kind, None)) == "forbidden" for kind in self._kinds if kind.key == "pods")

    def _wanted(self, kind: Kind[Any]) -> list[str | None]:
        if not self.discovery.path(kind):
            return []
        if not kind.namespaced or kind.home:
            return [None]
        if kind.bulky and self._narrowed is not None:
            return [*sorted(self._narrowed)]
        confined = self._phase((kind, None)) == "forbidden"
        return [None, *sorted(self._own | (self._probed or set()) | (self._narrowed or set()))] if confined else [None]

    def _reconcile(self, tasks: asyncio.TaskGroup, sink: Sink, follow: bool) -> None:
        wanted = {
            (kind, namespace): self.discovery.path(kind, namespace)
            for kind in self._kinds
            for namespace in self._wanted(kind)
        }
        for key, (feed, task) in list(self._feeds.items()):
            if wanted.get(key) != feed.path:
                task.cancel()
                del self._feeds[key]
        # Queues are small and come first, so that their bars are on screen while the rest loads.
        self._bulk_released |= not any(self._phase(key) == "loading" for key in wanted if not key[0].bulky)
        for (kind, namespace), path in wanted.items():
            if path and (kind, namespace) not in self._feeds and (self._bulk_released or not kind.bulky):
                feed = Feed(self.connection, self._decoder, kind, path, namespace, sink, self._changed.set)
                self._feeds[kind, namespace] = feed, tasks.create_task(feed.run(follow))

    def _state(self, kind: Kind[Any]) -> KindState:
        states = {n: self._feeds[kind, n][0].state if (kind, n) in self._feeds else LOADING for n in self._wanted(kind)}
        if not states:
            return ABSENT
        if None in states and (states[None].phase != "forbidden" or len(states) == 1):
            return states[None]
        readable = {namespace: state for namespace, state in states.items() if namespace and state.phase != "forbidden"}
        if not readable:
            return KindState("forbidden", "forbidden")
        worst = min(
            readable.values(), key=lambda s: (s.phase != "loading", s.has_data, s.phase != "stale", not s.polled)
        )
        return KindState(worst.phase, worst.reason, worst.since, tuple(readable), worst.polled)

    def _report(self, sink: Sink) -> None:
        states = {kind: self._state(kind) for kind in self._kinds}
        changes = [SetState(kind, state) for kind, state in states.items() if state != self._states.get(kind)]
        self._states = states
        for change in changes:
            log.info("%s is %s %s", change.kind.key, change.state.phase, change.state.reason)
        sink(changes)
        if any(state.phase == "loading" for state in states.values()):
            self._settled.clear()
        else:
            self._settled.set()

    async def _rediscover(self) -> None:
        """Finds kinds that come and go. It is also the pulse that tells a dead link from a quiet one."""
        timing = self.connection.timing
        while True:
            alive = self.connection.now()
            await asyncio.sleep(timing.doubt if self.discovery.is_in_doubt else timing.discovery)
            try:
                await self.discovery.refresh()
                self._changed.set()
            except KtopError as error:
                if isinstance(error, ApiError) and not error.status:
                    await self._interrupt(str(error), alive)

    async def _keep_probing(self) -> None:
        while True:
            await asyncio.sleep(self.connection.timing.probe)
            if self._probed is not None and self._is_confined():
                self._probed.update(await self.api.readable_namespaces(self._own | self._probed))
                self._changed.set()

    async def _notice_sleep(self) -> None:
        while True:
            before, alive = time.time(), self.connection.now()
            await asyncio.sleep(_PULSE_SECONDS)
            if abs(time.time() - before) > _PULSE_SECONDS + _SLEEP_SECONDS:
                await self._interrupt("this machine was asleep", alive)

    async def _interrupt(self, reason: str, since: float) -> None:
        feeds: Iterable[Feed] = (feed for feed, _ in self._feeds.values())
        for feed in feeds:
            feed.interrupt(reason, since)
        with contextlib.suppress(OSError):
            await self.connection.reset()
