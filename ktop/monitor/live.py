"""A session on a live cluster."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence

from ktop.kube.event import EVENTS
from ktop.kube.meta import Stored
from ktop.kube.metrics import POD_METRICS
from ktop.kube.requests import Poll
from ktop.model.queues import QueueKey
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.session import Session, Subjects, until_set
from ktop.monitor.setup import Setup
from ktop.sources.api import Api
from ktop.sources.cluster import Cluster
from ktop.sources.recording import Recorder
from ktop.sources.stream import Change, Delete, Prune

_FLUSH_SECONDS = 0.5
_HEARTBEAT_SECONDS = 0.5
_CURSOR_REST_SECONDS = 0.3
_MOST_NAMESPACES = 20
_PARALLEL_POLLS = 8


class LiveSession(Session):
    def __init__(self, setup: Setup, cluster: Cluster, new_recorder: Callable[[], Recorder] | None = None) -> None:
        profile = cluster.profile
        super().__init__(Monitor(setup, Origin("live", profile.context, profile.namespace)))
        self.cluster = cluster
        self.recorder: Recorder | None = None
        self._new_recorder = new_recorder
        self._focus: tuple[QueueKey | None, frozenset[str]] = None, frozenset()
        self._refocused = asyncio.Event()
        self._polled: set[Poll] = set()
        self._subjects: Subjects | None = None
        self._reach: set[str] | None = None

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

    @property
    def is_recording(self) -> bool:
        return self.recorder is not None

    @property
    def notice(self) -> str:
        return self.recorder.fault if self.recorder else ""

    async def connect(self, may_prompt: bool = False) -> None:
        try:
            await self.cluster.connect(may_prompt)
            self.recorder = self._new_recorder() if self._new_recorder else None
        except BaseException:
            await self.cluster.connection.reset()
            raise
        name = self.api.username
        # Such as oidc:ana@example.org or system:serviceaccount:ci:builder.
        me = tuple(
            dict.fromkeys(filter(None, [name, name.rpartition(":")[2], name.rpartition(":")[2].partition("@")[0]]))
        )
        origin = self.monitor.origin = self.monitor.origin._replace(me=me)
        if self.recorder:
            self.recorder.begin(self.now(), origin.label, origin.namespace, me)
            self.monitor.tap = self._record
        self.publish()

    def _record(self, change: Change, old: Stored | None) -> None:
        if self.recorder:
            self.recorder.add(self.now(), change, is_new=old is None)

    def _apply(self, changes: Sequence[Change]) -> None:
        self.monitor.apply(changes)
        if self.monitor.is_dirty:
            self._wake.set()

    async def read_only_for(self, names: Sequence[str], namespace: str, subjects: Subjects) -> None:
        kinds = [kind for kind in self.monitor.store.kinds if kind.role == "part" and kind is not EVENTS]
        found = (
            {namespace} if namespace else set().union(*[await self.api.namespaces_with(name, kinds) for name in names])
        )
        if 0 < len(found) <= _MOST_NAMESPACES:
            self._reach = found
            self.cluster.read_only_in(found)
        self._subjects = subjects

    def _widen(self) -> bool:
        """Reads what turns out to decide the subjects, and returns whether there was any more."""
        monitor = self.monitor
        if self._reach is None or not self._subjects or monitor.loading:
            return False
        monitor.assemble(self.now())
        wanted = [
            system.neighbours(monitor.store, job)
            for job in self._subjects(monitor.jobs.values())
            for system in monitor.systems
        ]
        reach = self._reach.union(*(found or () for found in wanted))
        if None not in wanted and reach == self._reach:
            return False
        self._reach = None if None in wanted or len(reach) > _MOST_NAMESPACES else reach
        self.cluster.read_only_in(self._reach)
        return True

    def _waiting_queues(self) -> set[QueueKey]:
        monitor = self.monitor
        jobs = self._subjects(monitor.jobs.values()) if self._subjects else monitor.jobs.values()
        return {
            queue for job in jobs if job.queued and job.uid in monitor.views and (queue := monitor.views[job.uid].queue)
        }

    async def once(self) -> Picture:
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(self.cluster.run(self._apply, follow=False))
            await self.cluster.settled()
            while self._widen():
                await self.cluster.settled()
            self.monitor.settle(self.now())
            await self._poll(self._position_polls(self._waiting_queues()))
            reading.cancel()
        return self.monitor.snapshot(self.now())

    async def pictures(self) -> AsyncGenerator[Picture, None]:
        published = asyncio.Event()
        self.on_picture = published.set
        running = asyncio.create_task(self.run())
        try:
            while not running.done():
                await until_set(published, _HEARTBEAT_SECONDS)
                published.clear()
                if self._widen():
                    await self.cluster.settled()
                    self.monitor.settle(self.now())
                    self.publish()
                    continue
                if self._subjects:
                    self.focus(min(self._waiting_queues(), default=None), frozenset())
                yield self.picture
            running.result()
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.cluster.run(self._apply, follow=True))
                tasks.create_task(self.keep_publishing())
                tasks.create_task(self._keep_polling())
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
        if (queue, namespaces) != self._focus:
            self._focus = queue, namespaces
            self._refocused.set()

    def _position_polls(self, queues: Iterable[QueueKey]) -> set[Poll]:
        return {
            poll
            for queue in queues
            for system in self.monitor.systems
            for poll in system.polls(self.monitor.store, queue)
        }

    async def _keep_polling(self) -> None:
        await self.cluster.settled()
        while True:
            self._refocused.clear()
            key, namespaces = self._focus
            queue = self.picture.queues.get(key) if key else None
            polls = self._position_polls([key] if key and (not queue or queue.line.waiting) else [])
            if len(namespaces) <= _MOST_NAMESPACES:
                polls |= {Poll(POD_METRICS, "pods", namespace) for namespace in namespaces}
            # An answer that is no longer refreshed must not pass for a current one.
            self._apply(
                [
                    Delete(p.kind, p.namespace, p.name) if p.name else Prune(p.kind, p.namespace, set())
                    for p in self._polled - polls
                ]
            )
            self._polled = polls
            await self._poll(polls)
            await until_set(self._refocused, 1.5 * self.cluster.connection.timing.poll)
            await asyncio.sleep(_CURSOR_REST_SECONDS)

    async def _poll(self, polls: Iterable[Poll]) -> None:
        pending = list(polls)

        async def work() -> None:
            while pending:
                self._apply(await self.cluster.api.poll(pending.pop()))

        await asyncio.gather(*(work() for _ in range(_PARALLEL_POLLS)))
