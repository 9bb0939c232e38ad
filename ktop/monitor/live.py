"""A session on a live cluster."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Callable, Sequence

from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.event import EVENTS
from ktop.kube.meta import Stored
from ktop.kube.requests import Address
from ktop.model.queues import QueueKey
from ktop.monitor.gpus.reader import GpuReader
from ktop.monitor.monitor import Monitor
from ktop.monitor.past.archive import Archive
from ktop.monitor.past.keeper import Keeper
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.poller import Focus, Poller
from ktop.monitor.session import Session, until_set
from ktop.monitor.setup import Setup
from ktop.monitor.subscriber import Subscriber
from ktop.sources.api import Api
from ktop.sources.cluster import Cluster
from ktop.sources.fingerprint import fingerprint
from ktop.sources.gpu_metrics.setting import Pace, Setting
from ktop.sources.history.database import path_for
from ktop.sources.history.entries import JobQuery
from ktop.sources.recording import Recorder
from ktop.sources.stream import Change

_FLUSH_SECONDS = 0.5
_HEARTBEAT_SECONDS = 0.5
_MOST_NAMESPACES = 20
_PATIENCE_WITH_THE_STORE = 1
_FIRST_PAINT_SECONDS = 0.5


def _spellings(username: str) -> tuple[str, ...]:
    """A label may name `oidc:ana@example.org` in full, as `ana@example.org`, or as `ana`."""
    unprefixed = username.rpartition(":")[2]
    spellings = [username, unprefixed, unprefixed.partition("@")[0]]
    return tuple(dict.fromkeys(filter(None, spellings)))


def _archive_of(cluster: Cluster) -> Archive | None:
    try:
        return Archive(path_for(fingerprint(cluster.connection)))
    except KtopError:  # Its authority cannot be read. If that matters, connecting says so.
        return None


class _Recording(Subscriber):
    def __init__(self, recorder: Recorder, clock: Callable[[], float]) -> None:
        self._recorder = recorder
        self._clock = clock

    def on_change(self, change: Change, old: Stored | None) -> None:
        self._recorder.add(self._clock(), change, is_new=old is None)


class LiveSession(Session):
    def __init__(
        self,
        setup: Setup,
        cluster: Cluster,
        new_recorder: Callable[[], Recorder] | None = None,
        keeps_history: bool = False,
    ) -> None:
        profile = cluster.profile
        super().__init__(Monitor(setup, Origin("live", profile.context, profile.namespace)))
        self.cluster = cluster
        self.recorder: Recorder | None = None
        self.keeper = Keeper(self.monitor, cluster.connection.now, _archive_of(cluster) if keeps_history else None)
        self._new_recorder = new_recorder
        self._focus = Focus()
        self._looks_back = False
        self._gpu_reader: GpuReader | None = None

    def read_gpu_use(self, setting: Setting, pace: Pace) -> None:
        """To be called before anything is loaded."""
        if setting != "off":
            self._gpu_reader = GpuReader(self.monitor, self.cluster, self._apply, setting, pace)

    def now(self) -> float:
        return self.cluster.connection.now()

    @property
    def api(self) -> Api:
        return self.cluster.api

    @property
    def contexts(self) -> Sequence[str]:
        return self.cluster.profile.contexts

    def include(self, namespace: str) -> None:
        self.cluster.include(namespace)

    def cue(self) -> None:
        self.keeper.may_read.clear()

    def look_back(self) -> None:
        self._looks_back = True
        self.keeper.add_hindsight()

    def recall(self, query: JobQuery) -> None:
        self.keeper.recall(query)

    async def with_history_examined(self, picture: Picture) -> Picture:
        await self.keeper.examine()
        return self.keeper.added_to(picture)

    @property
    def archive(self) -> Archive | None:
        return self.keeper.archive

    @property
    def is_recording(self) -> bool:
        return self.recorder is not None

    @property
    def notice(self) -> str:
        return self.recorder.fault if self.recorder else ""

    async def connect(self, may_prompt: bool = False) -> None:
        try:
            await self.cluster.connect(may_prompt)
            self.monitor.origin = self.monitor.origin._replace(me=_spellings(self.api.username))
            if self._new_recorder:
                self._begin_recording(self._new_recorder())
        except BaseException:
            await self.cluster.connection.reset()
            raise
        self.publish()

    def _begin_recording(self, recorder: Recorder) -> None:
        origin = self.monitor.origin
        cluster = fingerprint(self.cluster.connection)
        recorder.begin(self.now(), origin.label, origin.namespace, origin.me, cluster=cluster)
        self.recorder = recorder
        self.monitor.subscribers.append(_Recording(recorder, self.cluster.connection.now))

    def _apply(self, changes: Sequence[Change]) -> None:
        self.monitor.apply(changes)
        if self.monitor.is_dirty:
            self._wake.set()

    def _publish_soon(self) -> None:
        self.monitor.is_dirty = True
        self._wake.set()

    def publish(self) -> None:
        revision = self.picture.revision
        super().publish()
        if self.picture.revision != revision:
            self._focus.changed.set()

    async def narrow_to(self, names: Sequence[str], namespace: str) -> None:
        try:
            # Someone who reads only a few namespaces has little to gain, and must still learn what they cannot see.
            if not await self._may_list_everywhere():
                return
            namespaces = {namespace} if namespace else await self._namespaces_with(names)
        except KtopError:
            return  # Reading everything gives the same answer, and reports the fault if it lasts.
        if 0 < len(namespaces) <= _MOST_NAMESPACES:
            self.cluster.read_only_in(namespaces)
            self.is_narrowed = True

    async def _may_list_everywhere(self) -> bool:
        kinds = [kind for kind in self.monitor.store.kinds if kind.bulky and self.cluster.discovery.path(kind)]
        reviews = [self.api.may("list", Address(kind.group, kind.plural)) for kind in kinds]
        answers = await asyncio.gather(*reviews, return_exceptions=True)
        return all(answer is True for answer in answers)

    async def _namespaces_with(self, names: Sequence[str]) -> set[str]:
        """Empty unless every name is found: a job may be known only by its pods' references to it."""
        kinds = [kind for kind in self.monitor.store.kinds if kind.role == "part" and kind is not EVENTS]
        namespaces: set[str] = set()
        for name in names:
            found = await self.api.namespaces_with(name, kinds)
            if not found:
                return set()
            namespaces |= found
        return namespaces

    async def once(self) -> Picture:
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self.cluster.run(self._apply, follow=False))
            learning = tasks.create_task(self.keeper.teach_estimates())
            async with self._gpu_reader.reading_once() if self._gpu_reader else contextlib.nullcontext():
                await self._load_once()
            reading.cancel()
            await asyncio.wait([learning], timeout=_PATIENCE_WITH_THE_STORE)
            learning.cancel()
        if self._looks_back:
            await self.keeper.look_back()
        picture = self.monitor.snapshot(self.now())
        if not self.is_narrowed:
            return picture
        # The other namespaces were left out by choice, and must not be reported as unreadable.
        states = {
            kind: replace(state, namespaces=None) if kind.bulky else state for kind, state in picture.states.items()
        }
        return dataclasses.replace(picture, states=states)

    async def _load_once(self) -> None:
        await self.cluster.settled()
        if self.is_narrowed and self._a_subject_waits():
            self.is_narrowed = False
            self.cluster.read_only_in(None)
            await self.cluster.settled()
        self.monitor.settle(self.now())
        await Poller(self, self.cluster, self._apply).poll_once()

    def _a_subject_waits(self) -> bool:
        """A verdict depends on every namespace, since they all share the nodes."""
        self.monitor.assemble(self.now())
        return any(job.waits and self.is_subject(job) for job in self.monitor.jobs.values())

    async def pictures(self) -> AsyncGenerator[Picture, None]:
        published = asyncio.Event()
        self.on_picture = published.set
        running = asyncio.create_task(self.run())
        try:
            while not running.done():
                await until_set(published, _HEARTBEAT_SECONDS)
                published.clear()
                yield self.picture
            running.result()
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def run(self) -> None:
        self.keeper.begin_watching(self.is_narrowed)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.keeper.run(on_news=self._publish_soon))
                tasks.create_task(self.cluster.run(self._apply, follow=True))
                tasks.create_task(self.keep_publishing())
                if not self.is_narrowed:
                    tasks.create_task(Poller(self, self.cluster, self._apply).keep_polling(self._focus))
                if self._gpu_reader:
                    tasks.create_task(self._gpu_reader.run())
                if self.recorder:
                    tasks.create_task(self._keep_flushing(self.recorder))
        finally:
            self.close()

    def close(self) -> None:
        if self.recorder:
            self.recorder.close(self.now())

    async def _keep_flushing(self, recorder: Recorder) -> None:
        while not recorder.fault:
            await asyncio.sleep(_FLUSH_SECONDS)
            recorder.flush(self.now())
        self.publish()

    def focus(self, queue: QueueKey | None, namespaces: frozenset[str]) -> None:
        self._focus.move(queue, namespaces)
        if not self.keeper.may_read.is_set():  # The screen is up, and about to paint.
            asyncio.get_running_loop().call_later(_FIRST_PAINT_SECONDS, self.keeper.may_read.set)
