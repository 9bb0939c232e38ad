"""A live cluster as a stream: one feed for each kind, as widely as the user may read it."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.kind import ABSENT, LOADING, Kind, KindState
from ktop.kube.pod import PODS
from ktop.sources import kubernetes_client
from ktop.sources.api import Api
from ktop.sources.connection import ApiError, Connection, Timing
from ktop.sources.decode import Decoder
from ktop.sources.discovery import Discovery
from ktop.sources.feed import Feed
from ktop.sources.homes import Search, find_home
from ktop.sources.kubeconfig import Target
from ktop.sources.namespaces import probe_namespaces
from ktop.sources.stream import SetState, Sink

log = logging.getLogger(__name__)
_HEAD_START_SECONDS = 2
_SLEEP_CHECK_SECONDS = 2
_SHORTEST_SLEEP_SECONDS = 10
_LEAST_SHARE_OF_A_CORE = 0.25
_SERVICE_ACCOUNT_NAME = re.compile(r"system:serviceaccount:(?P<namespace>[a-z0-9-]+):")


class FeedKey(NamedTuple):
    kind: Kind[Any]
    namespace: str | None = None
    """None is the whole cluster."""


class RunningFeed(NamedTuple):
    feed: Feed
    task: asyncio.Task[None]


class ProbeFailure(NamedTuple):
    reason: str
    since: float


class Cluster:
    def __init__(self, target: Target, decoder: Decoder, timing: Timing, namespace: str = "") -> None:
        self.connection = Connection(target, timing)
        self.discovery = Discovery(self.connection, decoder.kinds)
        self.api = Api(self.connection, self.discovery, decoder)
        self.profile = self.connection.profile
        self._decoder = decoder
        self._kinds = [kind for kind in decoder.kinds if kind.access == "watch"]
        self._named_namespaces = {namespace or self.profile.namespace}
        self._probed_namespaces: set[str] | None = None
        """None until they have been looked for."""
        self._probe_failure: ProbeFailure | None = None
        self._only_namespaces: set[str] | None = None
        self._feeds: dict[FeedKey, RunningFeed] = {}
        self._searches: dict[Kind[Any], Search | None] = {}
        """For the kinds that have whereabouts, with None while the first search is under way."""
        self._reported: dict[Kind[Any], KindState] = {}
        self._changed = asyncio.Event()
        self._settled = asyncio.Event()
        self._may_load_bulky_kinds = False

    async def connect(self, may_prompt: bool) -> None:
        self.connection.credentials.may_prompt = may_prompt
        try:
            await self.connection.through_faults(self.discovery.refresh)
            await self.api.learn_username()
        except ApiError as error:
            place = f"{self.connection.url} (context {self.profile.context})"
            raise KtopError(f"Cannot read {place}: {error}. {self._advice(error)}") from None
        finally:
            self.connection.credentials.may_prompt = False
        # A service account's kubeconfig seldom names its namespace, and its name always does.
        if account := _SERVICE_ACCOUNT_NAME.match(self.api.username):
            self._named_namespaces.add(account["namespace"])

    def _advice(self, error: ApiError) -> str:
        if not self.connection.uses_tls and error.status in (400, 401, 403):
            return "Plain HTTP carries no credentials: start the kubeconfig's server with https://."
        if error.status in (401, 403):
            return "Log in again."
        return "Check the network and the kubeconfig."

    def read_only_in(self, namespaces: Collection[str] | None) -> None:
        """Limits the bulky kinds to these namespaces; None lifts the limit."""
        self._only_namespaces = None if namespaces is None else set(namespaces)
        self._wake()

    def include(self, namespace: str) -> None:
        """Tries a namespace that the user named, for kinds that are forbidden cluster-wide."""
        self._named_namespaces.add(namespace)
        self._wake()

    def _wake(self) -> None:
        self._settled.clear()
        self._changed.set()

    async def settled(self) -> None:
        """Returns once no kind is loading."""
        await self._settled.wait()

    async def run(self, sink: Sink, follow: bool) -> None:
        """Runs until it is cancelled. Without `follow`, each collection is listed once."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._end_head_start())
                if follow:
                    tasks.create_task(self._load_the_client())
                    tasks.create_task(self._keep_discovering())
                    tasks.create_task(self._notice_sleep())
                    tasks.create_task(self._keep_probing())
                while True:
                    self._changed.clear()
                    self._start_searches(tasks)
                    self._reconcile(tasks, sink, follow)
                    if self._needs_first_probe():
                        await self._probe()
                        continue
                    self._report(sink)
                    await self._changed.wait()
        finally:
            await self.connection.reset()

    async def _end_head_start(self) -> None:
        await asyncio.sleep(_HEAD_START_SECONDS)
        self._may_load_bulky_kinds = True
        self._changed.set()

    async def _load_the_client(self) -> None:
        await self.settled()
        await kubernetes_client.load()

    def _start_searches(self, tasks: asyncio.TaskGroup) -> None:
        """The usual home is read meanwhile, so that a usual installation loads no slower."""
        for kind in self._kinds:
            if kind.whereabouts and kind not in self._searches and self.discovery.path(kind):
                self._searches[kind] = None
                tasks.create_task(self._search(kind))

    async def _search(self, kind: Kind[Any]) -> None:
        root = self.discovery.root(kind.group, kind.plural, kind.versions)
        self._searches[kind] = await find_home(self.connection, root, kind) if root else Search(has_failed=True)
        self._changed.set()

    async def _repeat_failed_searches(self) -> None:
        for kind, search in list(self._searches.items()):
            if search and search.has_failed:
                await self._search(kind)

    def _path(self, key: FeedKey) -> str | None:
        kind = key.kind
        search = self._searches.get(kind)
        if search and search.home and (root := self.discovery.root(kind.group, kind.plural, kind.versions)):
            return search.home.path(root, kind)
        return self.discovery.path(kind, key.namespace)

    def _with_search(self, kind: Kind[Any], state: KindState) -> KindState:
        if kind not in self._searches:
            return state
        search = self._searches[kind]
        if search is None:
            return LOADING
        return replace(state, home=search.home.namespace) if search.home else state

    def _feed_state(self, key: FeedKey) -> KindState:
        return self._feeds[key].feed.state if key in self._feeds else LOADING

    def _is_forbidden_cluster_wide(self, kind: Kind[Any]) -> bool:
        running = self._feeds.get(FeedKey(kind))
        return running is not None and running.feed.is_forbidden

    def _wanted_feeds(self, kind: Kind[Any]) -> list[FeedKey]:
        if not self.discovery.path(kind):
            return []
        if not kind.namespaced or kind.home:
            return [FeedKey(kind)]
        if kind.bulky and self._only_namespaces is not None:
            return [FeedKey(kind, namespace) for namespace in sorted(self._only_namespaces)]
        if not self._is_forbidden_cluster_wide(kind):
            return [FeedKey(kind)]
        # The cluster-wide feed stays, to notice when the right is granted.
        namespaces = self._named_namespaces.union(self._probed_namespaces or (), self._only_namespaces or ())
        return [FeedKey(kind)] + [FeedKey(kind, namespace) for namespace in sorted(namespaces)]

    def _reconcile(self, tasks: asyncio.TaskGroup, sink: Sink, follow: bool) -> None:
        """Stops the feeds that are no longer wanted, and starts those that are missing."""
        paths = {key: self._path(key) for kind in self._kinds for key in self._wanted_feeds(kind)}
        for key, running in list(self._feeds.items()):
            if paths.get(key) != running.feed.path:
                running.task.cancel()
                del self._feeds[key]
        # Queues are small and come first, so that their bars are on screen while the rest loads.
        if all(self._feed_state(key).phase != "loading" for key in paths if not key.kind.bulky):
            self._may_load_bulky_kinds = True
        for key, path in paths.items():
            must_wait = key.kind.bulky and not self._may_load_bulky_kinds
            if not path or key in self._feeds or must_wait:
                continue
            feed = Feed(
                self.connection,
                self._decoder,
                kind=key.kind,
                path=path,
                namespace=key.namespace,
                sink=sink,
                on_state=self._changed.set,
            )
            self._feeds[key] = RunningFeed(feed, tasks.create_task(feed.run(follow)))

    def _kind_state(self, kind: Kind[Any]) -> KindState:
        states = {key.namespace: self._feed_state(key) for key in self._wanted_feeds(kind)}
        if not states:
            return self._state_without_feeds(kind)
        by_namespace = {namespace: state for namespace, state in states.items() if namespace}
        if not by_namespace:
            return states[None]
        readable = {namespace: state for namespace, state in by_namespace.items() if state.phase != "forbidden"}
        # The search matters only for a kind that is wanted everywhere, and is made only while pods are forbidden.
        depends_on_probe = None in states and self._is_forbidden_cluster_wide(PODS)
        probe_failure = self._probe_failure if depends_on_probe else None
        if not readable:
            if probe_failure:
                return KindState("stale", probe_failure.reason)
            return states.get(None, KindState("forbidden", "forbidden"))
        worst = min(readable.values(), key=_health)
        if probe_failure and worst.phase == "synced":
            worst = KindState("stale", probe_failure.reason, since=probe_failure.since)
        return KindState(worst.phase, worst.reason, since=worst.since, namespaces=tuple(readable), polled=worst.polled)

    def _state_without_feeds(self, kind: Kind[Any]) -> KindState:
        """Only a discovery document that was read can say that a kind is not served."""
        is_of_use = not kind.only_with or self.discovery.serves(kind.only_with)
        broken = self.discovery.broken_in(kind.group)
        if broken and is_of_use:
            return KindState("stale", f"the discovery of {broken[0]} failed")
        return ABSENT

    def _report(self, sink: Sink) -> None:
        states = {kind: self._with_search(kind, self._kind_state(kind)) for kind in self._kinds}
        changes = [SetState(kind, state) for kind, state in states.items() if state != self._reported.get(kind)]
        self._reported = states
        for change in changes:
            log.info("%s is %s %s", change.kind.key, change.state.phase, change.state.reason)
        sink(changes)
        if any(state.phase == "loading" for state in states.values()):
            self._settled.clear()
        else:
            self._settled.set()

    def _needs_first_probe(self) -> bool:
        if self._probed_namespaces is not None or self._only_namespaces is not None:
            return False
        return self._is_forbidden_cluster_wide(PODS)

    async def _probe(self) -> None:
        """Until one search has been whole, what was read may lack namespaces. After that, a failed one loses none."""
        has_been_whole = self._probed_namespaces is not None and not self._probe_failure
        known = self._probed_namespaces or set()
        probed = await probe_namespaces(self.connection, besides=self._named_namespaces | known)
        self._probed_namespaces = known | probed.readable
        if not probed.failure:
            self._probe_failure = None
        elif not has_been_whole and not self._probe_failure:
            reason = f"the search for your namespaces failed: {probed.failure}"
            self._probe_failure = ProbeFailure(reason, since=self.connection.now())

    async def _keep_probing(self) -> None:
        timing = self.connection.timing
        last_probe = time.monotonic()
        while True:
            await asyncio.sleep(min(timing.longest_retry, timing.probe))
            is_due = self._probe_failure is not None or time.monotonic() - last_probe >= timing.probe
            if is_due and self._probed_namespaces is not None and self._is_forbidden_cluster_wide(PODS):
                await self._probe()
                last_probe = time.monotonic()
                self._changed.set()

    async def _keep_discovering(self) -> None:
        """Finds kinds that come and go. These requests also tell a dead link from a quiet one."""
        timing = self.connection.timing
        while True:
            last_alive = self.connection.now()
            await asyncio.sleep(timing.doubt if self.discovery.is_in_doubt else timing.discovery)
            try:
                await self.discovery.refresh()
                self._changed.set()
                await self._repeat_failed_searches()
            except KtopError as error:
                if isinstance(error, ApiError) and not error.status:
                    await self._interrupt(str(error), since=last_alive)

    async def _notice_sleep(self) -> None:
        while True:
            before, last_alive = time.time(), self.connection.now()
            cpu_before = time.process_time()
            await asyncio.sleep(_SLEEP_CHECK_SECONDS)
            # Judging the largest cluster for the first time also keeps this task waiting.
            longest_work = (time.process_time() - cpu_before) / _LEAST_SHARE_OF_A_CORE
            if abs(time.time() - before) > _SLEEP_CHECK_SECONDS + _SHORTEST_SLEEP_SECONDS + longest_work:
                await self._interrupt("this machine was asleep", since=last_alive)

    async def _interrupt(self, reason: str, since: float) -> None:
        for running in self._feeds.values():
            running.feed.interrupt(reason, since)
        with contextlib.suppress(OSError):
            await self.connection.reset()


def _health(state: KindState) -> int:
    """A kind that is read in several namespaces takes the state of the lowest."""
    if state.phase == "loading":
        return 0
    if not state.has_data:
        return 1
    if state.phase == "stale":
        return 2
    return 3 if state.polled else 4
