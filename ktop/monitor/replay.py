"""A session on files: a dump stands still, and a recording plays."""

import asyncio
import dataclasses
import math
import time
from collections.abc import AsyncGenerator, Iterator

from ktop.kube.errors import KtopError
from ktop.kube.meta import rfc3339
from ktop.model.job import Job
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.session import Session
from ktop.monitor.setup import Setup
from ktop.monitor.subscriber import Subscriber
from ktop.sources.files import Files
from ktop.sources.stream import Moment

SPEEDS = (0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
_TICK_SECONDS = 0.1
# A recording with no header begins with a burst of every object there is.
_OPENING_BURST_SECONDS = 2
_SAMPLES_ON_A_SEEK = 100


def _origin(files: Files, label: str) -> Origin:
    if not files.timeline:
        return Origin("dump", label)
    if not files.timeline.headers:
        return Origin("replay", label)
    header = files.timeline.headers[0]
    return Origin("replay", label, header.namespace, header.me)


class _Setbacks(Subscriber):
    """Notices a failure, trouble or an eviction, which a later state of the job might no longer show."""

    def __init__(self) -> None:
        self.has_unseen = False

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if not new:
            return
        has_failed = new.outcome == "failed" and not (old and old.outcome)
        is_in_trouble = new.trouble and not (old and old.trouble)
        was_evicted = new.eviction and not (old and old.eviction == new.eviction)
        if has_failed or is_in_trouble or was_evicted:
            self.has_unseen = True


class FileSession(Session):
    def __init__(self, setup: Setup, files: Files, at: float | None = None, label: str = "") -> None:
        self._setup = setup
        self._files = files
        self._at = at
        self._origin = _origin(files, label or files.name)
        self._setbacks = _Setbacks()
        super().__init__(self._new_monitor())
        self.start = files.timeline.start if files.timeline else 0
        self.end = math.inf if at is None else at
        self.speed: float = 1
        self.paused = not files.is_recording
        self._notices = list(files.notices)
        self._clock = 0.0
        self._moments: Iterator[Moment] = files.moments()
        self._next: Moment | None = None
        if at is not None:
            self._check_at(at)

    def _check_at(self, at: float) -> None:
        files = self._files
        if not files.is_recording:
            raise KtopError(f"--at needs a recording, and {files.name} is a dump of one moment. Leave --at out.")
        if at < self.start:
            raise KtopError(f"{files.name} begins at {rfc3339(math.ceil(self.start))}. Give --at a later time.")
        if at > math.ceil(files.end()):
            self._notices.append(
                f"{rfc3339(at)} is not recorded. This is the end of the recording, {rfc3339(files.end())}."
            )

    def _new_monitor(self) -> Monitor:
        monitor = Monitor(self._setup, self._origin)
        monitor.subscribers.append(self._setbacks)
        return monitor

    @property
    def notice(self) -> str:
        return " ".join(self._notices)

    def now(self) -> float:
        return self._clock

    def _seconds_until(self, moment: float) -> float | None:
        return None  # The player wakes the publisher as the clock moves.

    def _peek(self) -> Moment | None:
        if not self._next:
            self._next = next(self._moments, None)
        return self._next

    def _playing_to(self, target: float) -> Iterator[None]:
        """Applies everything up to that time, pausing whenever the clock is about to enter a new second or a gap."""
        while (moment := self._peek()) and moment.time <= target:
            is_under_way = self._clock > 0 and moment.time > self.start + _OPENING_BURST_SECONDS
            if is_under_way and (int(moment.time) != int(self._clock) or moment.after_gap):
                yield
            self._next = None
            self._clock = moment.time
            self.monitor.apply(moment.changes)
        if self._peek():
            self._clock = max(self._clock, target)

    def advance(self, target: float) -> None:
        """Jobs are assembled on the way, so that runs which were later deleted still count."""
        for _ in self._playing_to(target):
            self.monitor.assemble(self._clock)

    def _play(self, target: float, seconds_between_samples: float = math.inf) -> None:
        """Advances for the screen, which shows what happened on the way as well as where it led.

        The activity feed compares one judged state with the next. Judging every second would make a seek slow, so
        between samples it is done only for what a later state might no longer show.
        """
        monitor, sampled = self.monitor, self._clock
        for _ in self._playing_to(target):
            monitor.assemble(self._clock)
            is_sample = self._clock - sampled >= seconds_between_samples
            # Until the first state after loading is judged, the feed takes nothing for news.
            has_just_loaded = not monitor.is_complete and not monitor.loading
            if is_sample or has_just_loaded or self._setbacks.has_unseen:
                monitor.settle(self._clock)
                monitor.is_dirty = True  # It has yet to be published.
                self._setbacks.has_unseen = False
                sampled = self._clock

    def _snapshot(self) -> Picture:
        return dataclasses.replace(self.monitor.snapshot(self._clock), notice=self.notice)

    async def once(self) -> Picture:
        self.advance(self.end)
        if self.monitor.loading:
            self._notices.append("At that moment the recorder was still loading, so objects may be missing.")
        return self._snapshot()

    async def pictures(self) -> AsyncGenerator[Picture, None]:
        """As fast as they can be made."""
        for _ in self._playing_to(self.end):
            yield self._snapshot()
        yield self._snapshot()

    def cue(self) -> None:
        if self._files.is_recording:
            self.end = min(self.end, self._files.end())
            self.seek(self.start if self._at is None else self._at)
        else:
            self.advance(math.inf)
            self.monitor.snapshot(self._clock)
            self.publish()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.keep_publishing())
            while self._files.is_recording:
                before = time.monotonic()
                await asyncio.sleep(_TICK_SECONDS)
                if not self.paused:
                    # After the process was stopped for a while, it goes on from where it was.
                    elapsed = min(1, time.monotonic() - before)
                    self._play(min(self.end, self._clock + self.speed * elapsed))
                    self.paused = self._clock >= self.end
                    self._wake.set()

    def control(self, name: str) -> None:
        tenth = (self.end - self.start) / 10
        jumps = {"back": -60, "forward": 60, "far back": -tenth, "far forward": tenth}
        if name in jumps:
            self.seek(self._clock + jumps[name])
        elif name == "faster":
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=self.speed)
        elif name == "slower":
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)
        elif name == "pause":
            self.paused = not self.paused
        elif moment := self._peek():
            self.paused = True
            self.seek(math.floor(moment.time) + 1)

    def seek(self, target: float) -> None:
        target = min(self.end, max(target, self.start + _OPENING_BURST_SECONDS))
        if target < self._clock:
            self._rewind()
        distance = target - max(self._clock, self.start)
        self._play(target, seconds_between_samples=distance / _SAMPLES_ON_A_SEEK)
        while self.monitor.loading and (moment := self._peek()) and moment.time <= self.end:
            self._play(moment.time)
        self.monitor.snapshot(self._clock)
        self.publish()

    def _rewind(self) -> None:
        self.monitor = self._new_monitor()
        self._moments = self._files.moments()
        self._next = None
        self._clock = 0
