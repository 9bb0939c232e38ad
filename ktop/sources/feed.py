"""Keeps one collection current: list, watch, and recover from whatever interrupts that.

A feed is always in one of these stages. Any other failure is tried again after a backoff.

    Stage      Request   On success   On 403                           On 410
    Unlisted   list      Listed       Forbidden
    Forbidden  list      Listed       Forbidden
    Listed     watch     Watching     Relisting, to poll               Relisting
    Watching   watch     Watching     Refused                          Relisting
    Relisting  list      Listed       Refused                          Relisting
    Refused    list      Listed       Forbidden, once that has lasted  Relisting
"""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.kind import ABSENT, LOADING, Kind, KindState
from ktop.sources.connection import SILENCE, ApiError, Connection, lines_of, status_error
from ktop.sources.decode import UNDECODABLE, Decoder, decode, identify
from ktop.sources.lister import Lister
from ktop.sources.stream import Change, Delete, Prune, Put, Sink

log = logging.getLogger(__name__)
_TRIES_WHILE_LOADING = 3
_CATCH_UP_SECONDS = 0.3
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class Unlisted:
    """No list has succeeded, so the feed holds no objects."""


@dataclass(frozen=True)
class Forbidden:
    """The user may not list the collection. It is tried again now and then."""


@dataclass(frozen=True)
class Listed:
    """A list has just ended. If the watch is refused now, it is only the right to watch that is missing."""

    version: str
    is_polling: bool


@dataclass
class Watching:
    """Changes are followed from this version, which each event moves on."""

    version: str


@dataclass(frozen=True)
class Relisting:
    """The feed holds objects, and no version from which it may watch."""

    is_polling: bool = False


@dataclass(frozen=True)
class Refused:
    """What was readable has been answered with nothing but 403 since this monotonic time."""

    since: float


Stage = Unlisted | Forbidden | Listed | Watching | Relisting | Refused


class WatchEvent(msgspec.Struct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class Feed:
    def __init__(
        self,
        connection: Connection,
        decoder: Decoder,
        *,
        kind: Kind[Any],
        path: str,
        namespace: str | None,
        sink: Sink,
        on_state: Callable[[], None],
    ) -> None:
        self.path = path
        self.state = LOADING
        """What users are told of the collection. The stage is what the feed does next."""
        self._stage: Stage = Unlisted()
        self._connection = connection
        self._timing = connection.timing
        self._decoder = decoder
        self._kind = kind
        self._namespace = namespace
        self._sink = sink
        self._on_state = on_state
        self._lister = Lister(connection, decoder, kind, path, sink)
        self._failures = 0
        self._last_heard = 0.0

    @property
    def is_forbidden(self) -> bool:
        """This stays true while a later try fails for another reason."""
        return isinstance(self._stage, Forbidden)

    async def run(self, follow: bool) -> None:
        self._lister.may_ask_the_cache = follow and self._namespace is None
        while follow or self.state.phase == "loading":
            try:
                if isinstance(self._stage, Listed | Watching):
                    await self._watch(self._stage.version)
                else:
                    await self._list()
            except KtopError as fault:
                log.info("%s: %s", self.path, fault)
                error = fault if isinstance(fault, ApiError) else ApiError(0, str(fault))
                await asyncio.sleep(self._recover(error))

    def interrupt(self, reason: str, since: float) -> None:
        if self.state.phase == "synced":
            self._set_state(KindState("stale", reason, since=since))

    def _set_state(self, state: KindState) -> None:
        if state != self.state:
            self.state = state
            self._on_state()

    def _mark_synced(self, is_polling: bool) -> None:
        self._last_heard = self._connection.now()
        self._set_state(KindState("synced", polled=is_polling))

    def _recover(self, error: ApiError) -> float:
        """Moves to the stage that the failure calls for, and returns how long to wait."""
        match self._stage:
            case Listed() if error.status in (403, 405):
                return self._poll_instead()
            case Unlisted() | Forbidden() if error.status == 403:
                return self._give_up(Forbidden(), KindState("forbidden", "forbidden"))
            case Unlisted() | Forbidden() if error.status == 404:
                return self._give_up(Unlisted(), ABSENT)
            case Refused(since) if error.status == 403 and time.monotonic() - since >= self._timing.doubt:
                return self._give_up(Forbidden(), KindState("forbidden", "forbidden"))
        self._stage = _stage_for_retry(self._stage, error)
        self._failures += 1
        if _is_expired(error) and self._failures == 1:
            # This is routine for a quiet watch, so the new list follows at once and nothing is marked stale.
            return 0
        self._mark_stale(error)
        return max(self._backoff(), error.retry_after)

    def _poll_instead(self) -> float:
        self._stage = Relisting(is_polling=True)
        self._failures = 0
        self._mark_synced(is_polling=True)
        return self._timing.poll

    def _give_up(self, stage: Stage, state: KindState) -> float:
        self._stage = stage
        self._set_state(state)
        return self._timing.recheck * random.uniform(0.9, 1.1)

    def _mark_stale(self, error: ApiError) -> None:
        reason = str(error)
        if self.state.has_data:
            current_until = self._last_heard if reason == SILENCE else self._connection.now()
            self._set_state(KindState("stale", reason, since=self.state.since or current_until))
        elif self._failures >= _TRIES_WHILE_LOADING or error.is_throttling:
            # The connection has already tried a throttled list again for as long as kubectl would.
            self._set_state(KindState("stale", reason))

    def _backoff(self) -> float:
        doublings = min(self._failures - 1, _MOST_DOUBLINGS)
        longest = min(self._timing.first_retry * 2.0**doublings, self._timing.longest_retry)
        return longest * random.uniform(0.5, 1)

    async def _list(self) -> None:
        # What is shown as current must be marked stale at once, not after the wait.
        listed = await self._lister.list(wait_if_throttled=self.state.phase != "synced")
        self._sink([Prune(self._kind, self._namespace, listed.keys)])
        is_polling = isinstance(self._stage, Relisting) and self._stage.is_polling
        self._stage = Listed(listed.version, is_polling)
        self._mark_synced(is_polling)

    async def _watch(self, version: str) -> None:
        length = max(1, round(self._timing.watch * random.uniform(0.7, 1)))
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": length,
            "fieldSelector": self._decoder.field_selector(self._kind),
        }
        began = time.monotonic()
        silence = length + self._timing.watch_grace
        async with self._connection.open(self.path, query, silence=silence, wait_if_throttled=False) as response:
            watching = self._stage = Watching(version)
            # An expired version is answered 200 and then an error, so success is not believed at once.
            timer = asyncio.get_running_loop().call_later(_CATCH_UP_SECONDS, self._mark_established)
            try:
                async for lines in lines_of(response):
                    self._last_heard = self._connection.now()
                    self._apply_events(lines, watching)
            finally:
                timer.cancel()
        if time.monotonic() - began < _CATCH_UP_SECONDS:
            raise ApiError(0, "the server keeps closing the watch")

    def _mark_established(self) -> None:
        self._failures = 0
        self._mark_synced(is_polling=False)

    def _apply_events(self, lines: list[bytes], watching: Watching) -> None:
        changes: list[Change] = []
        try:
            for line in filter(bytes.strip, lines):
                change, version = self._read_event(line)
                if change:
                    changes.append(change)
                watching.version = version or watching.version
        finally:
            # The version has moved past the events before an error, so they will not come again.
            self._sink(changes)

    def _read_event(self, line: bytes) -> tuple[Change | None, str]:
        """The change, which a bookmark lacks, and the event's resource version."""
        try:
            event = decode(line, WatchEvent)
        except UNDECODABLE:
            raise ApiError(0, "the answer to a watch is not a Kubernetes event") from None
        if event.type == "ERROR":
            raise status_error(event.object)
        if event.type == "BOOKMARK":
            return None, identify(event.object).resource_version
        if event.type == "DELETED":
            deleted = identify(event.object)
            return Delete(self._kind, deleted.namespace, deleted.name), deleted.resource_version
        change = self._decoder.change(self._kind, event.object)
        if isinstance(change, Put) and change.wire:
            return change, change.wire.metadata.resource_version
        return change, identify(event.object).resource_version


def _is_expired(error: ApiError) -> bool:
    return error.status == 410 or (error.status == 504 and "resource version" in str(error))


def _stage_for_retry(stage: Stage, error: ApiError) -> Stage:
    """What has been read is not given up lightly.

    A server that is starting answers 403 until it has read the roles, and a load balancer without a server answers 404.
    Only discovery says that a kind has gone.
    """
    if isinstance(stage, Unlisted | Forbidden):
        return stage
    if error.status == 403:
        return stage if isinstance(stage, Refused) else Refused(since=time.monotonic())
    if isinstance(stage, Listed | Watching) and not _is_expired(error) and error.status not in (404, 405):
        return Watching(stage.version)
    return Relisting(is_polling=isinstance(stage, Listed | Relisting) and stage.is_polling)
