"""Keeps one collection current: list, watch, and recover from whatever interrupts that."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.kind import ABSENT, LOADING, Kind, KindState
from ktop.sources.connection import SILENCE, ApiError, Connection, lines_of, status_error
from ktop.sources.decode import UNDECODABLE, Decoder, decode, identify
from ktop.sources.stream import Change, Delete, Prune, Put, Sink, key_of

log = logging.getLogger(__name__)
# Decoding a page holds the interpreter, so its size bounds how long a key waits.
PAGE_SIZE = 500
_SLICE = 25
_TRIES_WHILE_LOADING = 3
_CATCH_UP_SECONDS = 0.3


class WatchEvent(msgspec.Struct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


def _read_event(line: bytes) -> WatchEvent:
    try:
        return decode(line, WatchEvent)
    except UNDECODABLE:
        raise ApiError(0, "the answer to a watch is not a Kubernetes event") from None


class Feed:
    def __init__(
        self,
        connection: Connection,
        decoder: Decoder,
        kind: Kind[Any],
        path: str,
        namespace: str | None,
        sink: Sink,
        on_state: Callable[[], None],
    ) -> None:
        self.path = path
        self.state = LOADING
        self.is_forbidden = False
        self._connection = connection
        self._timing = connection.timing
        self._decoder = decoder
        self._kind = kind
        self._namespace = namespace
        self._sink = sink
        self._on_state = on_state
        self._version: str | None = None
        self._polled = False
        self._has_objects = False
        self._is_just_listed = False
        self._failures = 0
        self._refused_since = 0.0
        self._heard = 0.0

    async def run(self, follow: bool) -> None:
        while follow or self.state.phase == "loading":
            try:
                if self._version is None:
                    await self._list()
                else:
                    await self._watch()
            except KtopError as fault:
                log.info("%s: %s", self.path, fault)
                await asyncio.sleep(self._recover(fault))

    def interrupt(self, reason: str, since: float) -> None:
        if self.state.phase == "synced":
            self._set(KindState("stale", reason, since))

    def _set(self, state: KindState) -> None:
        if state != self.state:
            self.state = state
            self._on_state()

    def _synced(self) -> None:
        self._heard = self._connection.now()
        self._set(KindState("synced", polled=self._polled))

    def _recover(self, error: KtopError) -> float:
        """Notes the fault, and returns how long to wait."""
        status, watching = error.status if isinstance(error, ApiError) else 0, self._version is not None
        expired = status == 410 or (status == 504 and "resource version" in str(error))
        was_just_listed, self._is_just_listed = self._is_just_listed, False
        if expired or status in (403, 404, 405):
            self._version = None
        if watching and was_just_listed and status in (403, 405):
            self._polled, self._failures = True, 0
            self._synced()
            return self._timing.poll
        if self._is_out_of_reach(status, watching):
            self._has_objects = False
            self.is_forbidden = status == 403
            self._set(KindState("forbidden", "forbidden") if status == 403 else ABSENT)
            return self._timing.recheck * random.uniform(0.9, 1.1)
        self._failures += 1
        if expired and self._failures == 1:
            return 0  # routine for a quiet watch; the new list follows at once
        if self.state.has_data:
            current_until = self._heard if str(error) == SILENCE else self._connection.now()
            self._set(KindState("stale", str(error), self.state.since or current_until))
        elif self._failures >= _TRIES_WHILE_LOADING or (isinstance(error, ApiError) and error.is_throttling):
            self._set(KindState("stale", str(error)))
        backoff = min(self._timing.first_retry * 2.0 ** min(self._failures - 1, 20), self._timing.longest_retry)
        return max(backoff * random.uniform(0.5, 1), error.retry_after if isinstance(error, ApiError) else 0)

    def _is_out_of_reach(self, status: int, watching: bool) -> bool:
        """What has been read is not given up lightly: a server that is starting answers 403 until it has read the
        roles, and a load balancer without a server answers 404. Only discovery says that a kind has gone."""
        now = time.monotonic()
        self._refused_since = (self._refused_since or now) if status == 403 else 0
        if not self._has_objects:
            return status in (403, 404)
        return status == 403 and not watching and now - self._refused_since >= self._timing.doubt

    def _request_page(self, token: str) -> "asyncio.Task[bytes]":
        query: dict[str, str | int] = {
            "limit": PAGE_SIZE,
            "continue": token,
            "fieldSelector": self._kind.field_selector,
        }
        # What is shown as current must be marked stale at once, not after the wait.
        may_wait = self.state.phase != "synced"
        return asyncio.create_task(self._connection.read(self.path, query, wait_if_throttled=may_wait))

    async def _list(self) -> None:
        listed: set[tuple[str, str]] = set()
        request = self._request_page("")
        try:
            while True:
                page = self._decoder.page(self._kind, await request)
                if page.metadata.token:  # the server prepares the next page while this one is read
                    request = self._request_page(page.metadata.token)
                items = page.items or []
                for start in range(0, len(items), _SLICE):
                    await asyncio.sleep(0)
                    changes = [self._decoder.change(self._kind, item) for item in items[start : start + _SLICE]]
                    listed.update(map(key_of, changes))
                    self._sink(changes)
                if not page.metadata.token:
                    break
                del page, items
        finally:
            request.cancel()
        self._sink([Prune(self._kind, self._namespace, listed)])
        self._version = page.metadata.resource_version
        self._has_objects = self._is_just_listed = True
        self._refused_since = 0
        self.is_forbidden = False
        self._synced()

    async def _watch(self) -> None:
        length = max(1, round(self._timing.watch * random.uniform(0.7, 1)))
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": self._version or "",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": length,
            "fieldSelector": self._kind.field_selector,
        }
        began = time.monotonic()
        silence = length + self._timing.watch_grace
        async with self._connection.open(self.path, query, silence=silence, wait_if_throttled=False) as response:
            self._polled = self._is_just_listed = False
            # An expired version is answered 200 and then an error, so success is not believed at once.
            believed = asyncio.get_running_loop().call_later(_CATCH_UP_SECONDS, self._established)
            try:
                async for lines in lines_of(response):
                    self._heard = self._connection.now()
                    self._apply(lines)
            finally:
                believed.cancel()
        if time.monotonic() - began < _CATCH_UP_SECONDS:
            raise ApiError(0, "the server keeps closing the watch")

    def _established(self) -> None:
        self._failures = 0
        self._synced()

    def _apply(self, lines: list[bytes]) -> None:
        changes: list[Change] = []
        try:
            for event in (_read_event(line) for line in lines if line.strip()):
                if event.type == "ERROR":
                    raise status_error(event.object)
                change = self._decoder.change(self._kind, event.object) if event.type in ("ADDED", "MODIFIED") else None
                named = change.wire.metadata if isinstance(change, Put) and change.wire else identify(event.object)
                if event.type == "DELETED":
                    change = Delete(self._kind, named.namespace, named.name)
                if change:
                    changes.append(change)
                self._version = named.resource_version or self._version
        finally:
            self._sink(changes)
