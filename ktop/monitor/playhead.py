"""A monitor, and the place in the files up to which it has been fed."""

from collections.abc import Iterator
from typing import Any

from ktop.model.job import Job
from ktop.monitor.monitor import Monitor
from ktop.monitor.subscriber import Subscriber
from ktop.sources.files import Files
from ktop.sources.stream import Moment

# A recording with no header begins with a burst of every object there is.
OPENING_BURST_SECONDS = 2
# Judging a job takes less time than reading a line, so at these rates judging stays the smaller part of the work.
_JOBS_JUDGED_PER_LINE = 0.5
_JOBS_JUDGED_PER_SECOND = 0.5
# However short a recording is, this many more may be judged in the course of it, which takes about a second.
_JOBS_JUDGED_FOR_FREE = 10_000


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


class Playhead:
    def __init__(self, monitor: Monitor, files: Files) -> None:
        self.monitor = monitor
        self.clock = 0.0
        self.moments_read = 0
        self._files = files
        self._start = files.timeline.start if files.timeline else 0
        self._cursor = files.timeline.new_cursor() if files.timeline else None
        self._moments: Iterator[Moment] | None = None
        self._next: Moment | None = None
        self._setbacks = _Setbacks()
        monitor.subscribers.append(self._setbacks)
        recordings = files.timeline.recordings if files.timeline else ()
        lines = sum(run.lines for recording in recordings for run in recording.runs)
        self._jobs_judged_per_moment = _JOBS_JUDGED_PER_LINE + _JOBS_JUDGED_FOR_FREE / max(1, lines)
        self._judged_at = 0.0
        self._moments_judged = 0

    def __getstate__(self) -> dict[str, Any]:
        """A copy opens the files again, at its own cursor."""
        return vars(self) | {"_moments": None}

    @property
    def _can_be_saved(self) -> bool:
        return self._cursor is not None and self._cursor.can_resume

    def peek(self) -> Moment | None:
        if self._moments is None:
            self._moments = self._files.moments(self._cursor)
        if not self._next:
            self._next = next(self._moments, None)
        return self._next

    def _applying_to(self, target: float) -> Iterator[Moment]:
        """Applies everything up to that time. It pauses before each moment that begins a new second or a gap."""
        while (moment := self.peek()) and moment.time <= target:
            is_under_way = self.clock > 0 and moment.time > self._start + OPENING_BURST_SECONDS
            if is_under_way and (int(moment.time) != int(self.clock) or moment.after_gap):
                yield moment
            self._next = None
            self.clock = moment.time
            self.moments_read += 1
            self.monitor.apply(moment.changes)

    def wait_until(self, target: float) -> None:
        """Moves the clock on from the last moment that was applied, but never past the end."""
        if self.peek():
            self.clock = max(self.clock, target)

    def seconds_to(self, target: float) -> Iterator[None]:
        """Pauses after each second in which something was recorded, and leaves all judging to the caller."""
        for _ in self._applying_to(target):
            yield
        self.wait_until(target)

    def play_to(self, target: float) -> None:
        """For a caller that judges at its own pace. Only what a later state might no longer show is judged here."""
        for _ in self.seconds_to(target):
            self.monitor.assemble(self.clock)
            if self._must_be_judged():
                self._judge()

    def reading_to(self, target: float) -> Iterator[None]:
        """Judges at times that depend on the recording alone, so the state never depends on where a seek began.

        It pauses where a copy may be taken, and leaves the clock at the last moment that it applied.
        """
        for coming in self._applying_to(target):
            if self._can_be_saved:
                yield
            self.monitor.assemble(self.clock)
            if self._must_be_judged() or self._can_afford_judging(coming):
                self._judge()
        if self._can_be_saved and not self.monitor.loading:
            yield

    def _must_be_judged(self) -> bool:
        # Until the first state after loading is judged, the feed takes nothing for news.
        has_just_loaded = not self.monitor.is_complete and not self.monitor.loading
        return has_just_loaded or self._setbacks.has_unseen

    def _can_afford_judging(self, coming: Moment) -> bool:
        """The feed and the charts compare one judged state with the next, but judging every second would be slow.

        So the more jobs there are, the more lines, or else the more seconds, lie between two judgements.
        """
        by_lines = (self.moments_read - self._moments_judged) * self._jobs_judged_per_moment
        by_time = (coming.time - self._judged_at) * _JOBS_JUDGED_PER_SECOND
        return max(by_lines, by_time) >= len(self.monitor.jobs)

    def _judge(self) -> None:
        self.monitor.settle(self.clock)
        self.monitor.is_dirty = True  # It has yet to be published.
        self._setbacks.has_unseen = False
        self._judged_at, self._moments_judged = self.clock, self.moments_read
