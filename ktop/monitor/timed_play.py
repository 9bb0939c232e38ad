"""One play with a clock: jobs end after durations that are drawn at random, and new ones are submitted."""

import math
from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Any, NamedTuple

from ktop.model.job import Job
from ktop.model.play import schedule
from ktop.model.scheduler import Scheduler
from ktop.monitor.durations import Durations

START_UP_SECONDS = 1
_MOST_STEPS = 600


class Cast(NamedTuple):
    """The jobs of one scope."""

    jobs: Mapping[str, Job]
    ending: AbstractSet[str]
    """Those that give their room back."""
    not_before: Mapping[str, float]
    """Those whose start is wanted, each with the end of its backoff, or 0."""


class Start(NamedTuple):
    time: float = math.inf
    after: str = ""
    """The job whose end came last before it."""


class _Event(NamedTuple):
    time: float
    number: int
    uid: str
    later_arrivals: Iterator[float] | None
    """None if the job ends. Otherwise another like it is submitted."""


class TimedPlay:
    def __init__(self, scheduler: Scheduler[Any], cast: Cast, durations: Durations, random: Random, now: float) -> None:
        self.steps = 0
        self._scheduler = scheduler
        self._cast = cast
        self._durations = durations
        self._random = random
        self._now = now
        self._agenda: list[_Event] = []
        self._numbers = count()
        self._ends: dict[str, float] = {}
        self._modelled_on = {uid: uid for uid in cast.jobs}
        """Newcomers are copies of real jobs."""
        self._last_to_end = ""

    def run(self, newcomers: int, ending_at_once: AbstractSet[str] = frozenset()) -> dict[str, Start]:
        for uid in sorted(self._scheduler.holders()):
            self._plan_end(uid, ending_at_once, is_running=True)
        if newcomers:
            self._plan_arrivals()
        starts: dict[str, Start] = {}
        awaited = set(self._cast.not_before)
        while self.steps < _MOST_STEPS:
            self.steps += 1
            moves = schedule(self._scheduler, self._now)
            for uid in moves.evicted:
                self._ends.pop(uid, None)
            for uid in moves.started:
                time = max(self._now, self._cast.not_before.get(uid, 0)) + START_UP_SECONDS
                starts.setdefault(uid, Start(time, self._last_to_end))
                awaited.discard(uid)
                if uid not in self._ends:
                    self._plan_end(uid, ending_at_once, is_running=False)
            if not awaited or not self._advance(newcomers):
                break
        return starts

    def _plan(self, time: float, uid: str, later_arrivals: Iterator[float] | None = None) -> None:
        if time < math.inf:
            heappush(self._agenda, _Event(time, next(self._numbers), uid, later_arrivals))

    def _plan_end(self, uid: str, ending_at_once: AbstractSet[str], is_running: bool) -> None:
        model = self._modelled_on.get(uid, uid)
        if model not in self._cast.ending:
            return
        if model in ending_at_once:
            length = 0.0
        elif is_running:
            length = self._durations.remaining(self._cast.jobs[model], self._random)
        else:
            length = START_UP_SECONDS + self._durations.whole(self._cast.jobs[model], self._random)
        self._ends[uid] = self._now + length
        self._plan(self._ends[uid], uid)

    def _plan_arrivals(self) -> None:
        examples = {job.family: uid for uid, job in self._cast.jobs.items() if uid in self._cast.ending}
        for family, uid in examples.items():
            arrivals = self._durations.arrivals(family, self._random)
            self._plan(next(arrivals, math.inf), uid, arrivals)

    def _advance(self, newcomers: int) -> bool:
        """Moves the clock on to whatever comes next, and returns False if nothing does."""
        attempt = self._scheduler.next_attempt
        if attempt and not (self._agenda and self._agenda[0].time < attempt):
            self._now = attempt
            return True
        if not self._agenda:
            return False
        event = heappop(self._agenda)
        self._now = max(self._now, event.time)
        if event.later_arrivals:
            self._submit_another(event, event.later_arrivals, newcomers)
        elif self._ends.get(event.uid) == event.time:  # Otherwise it was evicted in the meantime.
            self._scheduler.release(event.uid)
            self._last_to_end = self._modelled_on[event.uid]
        return True

    def _submit_another(self, event: _Event, later_arrivals: Iterator[float], newcomers: int) -> None:
        newcomer = f"{event.uid}+{event.number}"
        self._modelled_on[newcomer] = event.uid
        self._scheduler.submit(newcomer, event.uid, self._now)
        self._plan(next(later_arrivals), event.uid, later_arrivals)
        if len(self._modelled_on) - len(self._cast.jobs) >= newcomers:
            self._agenda = sorted(each for each in self._agenda if not each.later_arrivals)
