"""Drives a monitor from a source, and publishes its pictures."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ktop.kube.errors import KtopError
from ktop.model.job import Job
from ktop.model.queues import QueueKey
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Picture

if TYPE_CHECKING:  # importing the HTTP client takes longer than reading a small file
    from ktop.sources.api import Api

Subjects = Callable[[Iterable[Job]], Sequence[Job]]
_SHORTEST_PAUSE = 0.1
_LOADING_PAUSE = 1
# However much changes, judging takes at most a quarter of the time.
_REST_PER_WORK = 3


async def until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Not `wait_for`, which on Python 3.11 swallows a cancellation that arrives as the event is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Session:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.picture = Picture(monitor.origin)
        self.on_picture: Callable[[], None] = lambda: None
        self._wake = asyncio.Event()

    def now(self) -> float:
        """The source's time. Safe to call from any thread."""
        raise NotImplementedError

    async def connect(self, may_prompt: bool = False) -> None:
        """Raises KtopError if the source cannot be reached."""

    def cue(self) -> None:
        """Prepares for `run`."""

    async def read_only_for(self, names: Sequence[str], namespace: str, subjects: Subjects) -> None:
        """Allows the source to leave out whatever does not decide these jobs."""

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

    @property
    def api(self) -> "Api":
        raise KtopError("That needs a live cluster: a file holds only what ktop computes from.")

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
                began, now, monitor = time.thread_time(), self.now(), self.monitor
                published = time.monotonic()
                if monitor.is_dirty or (monitor.next_alarm or now + 1) <= now:
                    monitor.settle(now)
                    self.publish()
                is_idle = not estimating or estimating.done()
                if is_idle and (due := monitor.next_estimate) is not None and due <= now:
                    estimating, is_idle = tasks.create_task(self._estimate(now)), False
                await asyncio.sleep(max(_SHORTEST_PAUSE, min(1, _REST_PER_WORK * (time.thread_time() - began))))
                # While only counts change, painting them often would just slow the loading down.
                while self._is_only_counting() and time.monotonic() < published + _LOADING_PAUSE:
                    await asyncio.sleep(_SHORTEST_PAUSE / 5)
                moments = (monitor.next_alarm, monitor.next_estimate if is_idle else None)
                waits = [
                    wait
                    for moment in moments
                    if moment is not None and (wait := self._seconds_until(moment)) is not None
                ]
                await until_set(self._wake, min(waits, default=None))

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
