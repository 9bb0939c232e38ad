"""A session on files: a dump stands still, and a recording plays."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Iterator

from ktop.kube.errors import KtopError
from ktop.kube.meta import rfc3339
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.session import Session
from ktop.monitor.setup import Setup
from ktop.sources.files import Files
from ktop.sources.stream import Moment

SPEEDS = (0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
_TICK_SECONDS = 0.1
# A recording with no header begins with a burst of every object there is.
_OPENING_BURST_SECONDS = 2
_SAMPLES_ON_A_SEEK = 100


class FileSession(Session):
    def __init__(self, setup: Setup, files: Files, at: float | None = None, label: str = "") -> None:
        head = files.header
        label = label or files.name
        self._origin = Origin("replay", label, head.namespace, head.me) if head else Origin("dump", label)
        super().__init__(Monitor(setup, self._origin))
        if at is not None and not head:
            raise KtopError(f"--at needs a recording, and {files.name} is a dump of one moment. Leave --at out.")
        self.start = head.time.timestamp() if head else 0
        if at is not None and at < self.start:
            raise KtopError(f"{files.name} begins at {rfc3339(math.ceil(self.start))}. Give --at a later time.")
        self.end = math.inf if at is None else at
        self.speed: float = 1
        self.paused = not head
        self._setup, self._files, self._at = setup, files, at
        self._clock = 0.0
        self._moments: Iterator[Moment] = files.moments()
        self._next: Moment | None = None

    def now(self) -> float:
        return self._clock

    def _seconds_until(self, moment: float) -> float | None:
        return None  # the player wakes the publisher as the clock moves

    def _peek(self) -> Moment | None:
        self._next = self._next or next(self._moments, None)
        return self._next

    def _playing_to(self, target: float) -> Iterator[None]:
        """Applies everything up to that time, pausing whenever the clock is about to enter a new second."""
        while (moment := self._peek()) and moment.time <= target:
            if (
                int(moment.time) != int(self._clock)
                and self._clock
                and moment.time > self.start + _OPENING_BURST_SECONDS
            ):
                yield
            self._next, self._clock = None, moment.time
            self.monitor.apply(moment.changes)
        if self._peek():
            self._clock = max(self._clock, target)

    def advance(self, target: float) -> None:
        """Jobs are assembled on the way, so that runs which were later deleted still count."""
        for _ in self._playing_to(target):
            self.monitor.assemble(self._clock)

    async def once(self) -> Picture:
        self.advance(self.end)
        return self.monitor.snapshot(self._clock)

    async def pictures(self) -> AsyncGenerator[Picture, None]:
        """As fast as they can be made."""
        for _ in self._playing_to(self.end):
            yield self.monitor.snapshot(self._clock)
        yield self.monitor.snapshot(self._clock)

    def cue(self) -> None:
        if not self._files.is_recording:
            self.advance(math.inf)
        else:
            self.end = min(self.end, self._files.end())
            self.seek(self.start if self._at is None else self._at)
        self.monitor.snapshot(self._clock)
        self.publish()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.keep_publishing())
            while self._files.is_recording:
                before = time.monotonic()
                await asyncio.sleep(_TICK_SECONDS)
                if not self.paused:
                    self.advance(min(self.end, self._clock + self.speed * min(1, time.monotonic() - before)))
                    self.paused = self._clock >= self.end
                    self._wake.set()

    def control(self, name: str) -> None:
        tenth = (self.end - self.start) / 10
        if jump := {"back": -60, "forward": 60, "far back": -tenth, "far forward": tenth}.get(name):
            self.seek(self._clock + jump)
        elif steps := {"faster": 1, "slower": -1}.get(name):
            self.speed = SPEEDS[max(0, min(len(SPEEDS) - 1, SPEEDS.index(self.speed) + steps))]
        elif name == "pause":
            self.paused = not self.paused
        elif moment := self._peek():
            self.paused = True
            self.seek(math.floor(moment.time) + 1)

    def seek(self, target: float) -> None:
        target = min(self.end, max(target, self.start + _OPENING_BURST_SECONDS))
        if target < self._clock:
            self.monitor = Monitor(self._setup, self._origin)
            self._moments, self._next, self._clock = self._files.moments(), None, 0
        stride, sampled = (target - max(self._clock, self.start)) / _SAMPLES_ON_A_SEEK, self._clock
        for _ in self._playing_to(target):
            if self._clock - sampled >= stride:
                sampled = self._clock
                self.monitor.settle(self._clock)
            else:
                self.monitor.assemble(self._clock)
        while self.monitor.loading and (moment := self._peek()) and moment.time <= self.end:
            self.advance(moment.time)
        self.monitor.snapshot(self._clock)
        self.publish()
