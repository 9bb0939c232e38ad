"""A session on files: a dump stands still, and a recording plays."""

import asyncio
import dataclasses
import math
import time
from collections.abc import AsyncGenerator, Iterator

from ktop.kube.errors import KtopError
from ktop.kube.meta import rfc3339
from ktop.monitor.checkpoints import Checkpoints
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.playhead import OPENING_BURST_SECONDS, Playhead
from ktop.monitor.session import Session
from ktop.monitor.setup import Setup
from ktop.sources.files import Files

SPEEDS = (0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
_TICK_SECONDS = 0.1


def _origin(files: Files, label: str) -> Origin:
    if not files.timeline:
        return Origin("dump", label)
    if not files.timeline.headers:
        return Origin("replay", label)
    header = files.timeline.headers[0]
    return Origin("replay", label, header.namespace, header.me)


class FileSession(Session):
    def __init__(self, setup: Setup, files: Files, at: float | None = None, label: str = "") -> None:
        self._files = files
        self._at = at
        origin = _origin(files, label or files.name)
        self._playhead = Playhead(Monitor(setup, origin), files)
        self._checkpoints = Checkpoints(lambda: Playhead(Monitor(setup, origin), files))
        super().__init__(self._playhead.monitor)
        self.start = files.timeline.start if files.timeline else 0
        self.end = files.end() if files.is_recording else math.inf
        self.speed: float = 1
        self.paused = at is not None or not files.is_recording
        self._notices = list(files.notices)
        if at is not None:
            self._check_at(at)

    def _check_at(self, at: float) -> None:
        files = self._files
        if not files.is_recording:
            raise KtopError(f"--at needs a recording, and {files.name} is a dump of one moment. Leave --at out.")
        if at < self.start:
            raise KtopError(f"{files.name} begins at {rfc3339(math.ceil(self.start))}. Give --at a later time.")

    def notice_at(self, clock: float) -> str:
        notices = list(self._notices)
        if self._at is not None and self._at > math.ceil(self.end) and clock >= self.end:
            asked_for, end = rfc3339(self._at), rfc3339(self.end)
            notices.append(f"{asked_for} is not recorded. This is the end of the recording, {end}.")
        return " ".join(notices)

    @property
    def notice(self) -> str:
        return self.notice_at(self.now())

    def now(self) -> float:
        return self._playhead.clock

    def _seconds_until(self, moment: float) -> float | None:
        return None  # The player wakes the publisher as the clock moves.

    @property
    def _time_asked_for(self) -> float:
        return math.inf if self._at is None else self._at

    def advance(self, target: float) -> None:
        """Jobs are assembled on the way, so that runs which were later deleted still count."""
        for _ in self._playhead.seconds_to(target):
            self.monitor.assemble(self.now())

    def each_second(self) -> Iterator[float]:
        """Pauses after each second in which something was recorded, up to `--at`, and gives its time."""
        for _ in self._playhead.seconds_to(self._time_asked_for):
            yield self.now()
        yield self.now()

    def _snapshot(self, playhead: Playhead) -> Picture:
        return dataclasses.replace(playhead.monitor.snapshot(playhead.clock), notice=self.notice_at(playhead.clock))

    async def once(self) -> Picture:
        self.advance(self._time_asked_for)
        if self.monitor.loading:
            self._notices.append("At that moment the recorder was still loading, so objects may be missing.")
        return self._snapshot(self._playhead)

    async def pictures(self) -> AsyncGenerator[Picture, None]:
        """As fast as they can be made. Estimates cost far more than verdicts, so they are made only on demand."""
        for index, now in enumerate(self.each_second()):
            self.monitor.settle(now)
            # The subjects are not known until the first picture has been seen, and a dump has no other.
            if index == 0 or self._a_subject_lacks_an_estimate():
                for _ in self.monitor.estimating(now):
                    pass
            yield self.monitor.picture(now, self.notice)

    def _a_subject_lacks_an_estimate(self) -> bool:
        return any(
            view.finding and view.finding.verdict == "starts" and self.is_subject(view.job)
            for uid, view in self.monitor.views.items()
            if uid not in self.monitor.estimates
        )

    def cue(self) -> None:
        if self._files.is_recording:
            self.seek(self.start if self._at is None else self._at)
        else:
            self.advance(math.inf)
            self.monitor.snapshot(self.now())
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
                    self.play_to(self.now() + self.speed * elapsed)
                    self.paused = self.now() >= self.end
                    self._wake.set()

    def control(self, name: str) -> None:
        tenth = (self.end - self.start) / 10
        jumps = {"back": -60, "forward": 60, "far back": -tenth, "far forward": tenth}
        if name in jumps:
            self.seek(self.now() + jumps[name])
        elif name == "faster":
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=self.speed)
        elif name == "slower":
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)
        elif name == "pause":
            self.paused = not self.paused
        elif moment := self._playhead.peek():
            self.paused = True
            self.play_to(math.floor(moment.time) + 1)
            self._show(self._playhead)

    def play_to(self, target: float) -> None:
        # Checkpoints are made first, so that the clock does not stand ahead of the picture in the meantime.
        self._checkpoints.keep_up_with(self._playhead)
        self._playhead.play_to(min(self.end, target))

    def seek(self, target: float) -> None:
        """The screen keeps the old clock with the old picture until the new ones are ready."""
        target = min(self.end, max(target, self.start + OPENING_BURST_SECONDS))
        self._show(self._checkpoints.playhead_at(target))

    def _show(self, playhead: Playhead) -> None:
        picture = self._snapshot(playhead)
        self.picture, self.monitor, self._playhead = picture, playhead.monitor, playhead
        self.on_picture()
