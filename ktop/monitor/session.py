"""Drives a monitor from a source, and publishes its pictures."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import TYPE_CHECKING

from ktop.kube.errors import KtopError
from ktop.model.job import Job
from ktop.model.queues import QueueKey
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Picture
from ktop.sources.history.entries import JobQuery

if TYPE_CHECKING:  # importing the HTTP client takes longer than reading a small file
    from ktop.monitor.past.archive import Archive
    from ktop.sources.api import Api

_SHORTEST_PAUSE = 0.1
_LONGEST_PAUSE = 1
_LOADING_PAUSE = 1
# However much changes, judging takes at most a quarter of the time.
_REST_PER_WORK = 3


async def until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Not `wait_for`, which on Python 3.11 swallows a cancellation that arrives as the event is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _is_due(moment: float | None, now: float) -> bool:
    return moment is not None and moment <= now


class Session:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.picture = Picture(monitor.origin)
        self.on_picture: Callable[[], None] = lambda: None
        self.is_subject: Callable[[Job], bool] = lambda job: True
        """Whether the user asked about this job. Nothing is fetched for the sake of the others."""
        self.is_narrowed = False
        """Some namespaces are left out, so the jobs' states are right but their verdicts may not be."""
        self._wake = asyncio.Event()

    def now(self) -> float:
        """The source's time. Safe to call from any thread."""
        raise NotImplementedError

    async def connect(self, may_prompt: bool = False) -> None:
        """Raises KtopError if the source cannot be reached."""

    def cue(self) -> None:
        """Prepares for `run`."""

    async def narrow_to(self, names: Sequence[str], namespace: str) -> None:
        """Allows the source to read only the namespaces of these jobs. `once` reads the rest if a subject waits."""

    def pictures(self) -> AsyncGenerator[Picture, None]:
        """Each new picture, and the last one again at least once a second, until the source ends."""
        raise NotImplementedError

    async def once(self) -> Picture:
        """The whole picture, one time."""
        raise NotImplementedError

    async def run(self) -> None:
        """Publishes pictures until cancelled."""
        raise NotImplementedError

    def focus(self, queue: QueueKey | None, namespaces: frozenset[str]) -> None:
        """What is on screen, for the kinds that must be polled."""

    def include(self, namespace: str) -> None:
        """The user named this namespace, so it is worth trying even if it was not found."""

    def look_back(self) -> None:
        """Has the feed that `once` gives tell of the time before it."""

    def recall(self, query: JobQuery) -> None:
        """These ended jobs are on screen, so the pictures should have those that are stored."""

    async def with_history_examined(self, picture: Picture) -> Picture:
        """With the size, the faults and the track record of the kept history."""
        return picture

    @property
    def archive(self) -> "Archive | None":
        """The kept history, which only a live cluster has."""
        return None

    @property
    def api(self) -> "Api":
        raise KtopError("That needs a live cluster, and ktop is reading a file.")

    @property
    def contexts(self) -> Sequence[str]:
        return ()

    @property
    def is_recording(self) -> bool:
        return False

    def close(self) -> None:
        """Saves what must not be lost."""

    @property
    def notice(self) -> str:
        return ""

    def publish(self) -> None:
        self.picture = self.monitor.picture(self.now(), self.notice)
        self.on_picture()

    def _seconds_until(self, moment: float) -> float | None:
        return moment - self.now()

    async def keep_publishing(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            estimating: asyncio.Task[None] | None = None
            while True:
                self._wake.clear()
                now = self.now()
                began, cpu_before = time.monotonic(), time.thread_time()
                if self.monitor.is_dirty or _is_due(self.monitor.next_alarm, now):
                    self.monitor.settle(now)
                    self.publish()
                is_estimating = estimating is not None and not estimating.done()
                if not is_estimating and _is_due(self.monitor.next_estimate, now):
                    estimating = tasks.create_task(self._estimate(now))
                    is_estimating = True
                await self._rest(began, worked=time.thread_time() - cpu_before)
                await until_set(self._wake, self._seconds_until_due(is_estimating))

    async def _rest(self, began: float, worked: float) -> None:
        pause = min(_LONGEST_PAUSE, _REST_PER_WORK * worked)
        await asyncio.sleep(max(_SHORTEST_PAUSE, pause))
        # While only counts change, painting them often would just slow the loading down.
        while self._is_only_counting() and time.monotonic() < began + _LOADING_PAUSE:
            await asyncio.sleep(_SHORTEST_PAUSE / 5)

    def _seconds_until_due(self, is_estimating: bool) -> float | None:
        """How long until there is work even if nothing changes; None if there will be none."""
        moments = [self.monitor.next_alarm]
        if not is_estimating:
            moments.append(self.monitor.next_estimate)
        first = min((moment for moment in moments if moment is not None), default=None)
        return None if first is None else self._seconds_until(first)

    def _is_only_counting(self) -> bool:
        awaited = self.picture.kinds_in("loading")
        return bool(awaited and self.monitor.loading) and all(kind.bulky for kind in awaited)

    async def _estimate(self, now: float) -> None:
        monitor, began = self.monitor, time.thread_time()
        for _ in monitor.estimating(now):
            await asyncio.sleep(min(0.5, time.thread_time() - began))
            began = time.thread_time()
        monitor.is_dirty |= monitor.estimates is not self.picture.estimates
        self._wake.set()
