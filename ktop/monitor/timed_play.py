"""One play with a clock: jobs end after durations that are drawn at random, and new ones are submitted."""

import math
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Any, NamedTuple

from ktop.model.job import Job
from ktop.model.play import schedule
from ktop.model.scheduler import Scheduler
from ktop.monitor.durations import Durations
from ktop.monitor.newcomers import Newcomer

START_UP_SECONDS = 1
_JOB_STEPS_TO_A_PAUSE = 100_000
# After each end, start or eviction Kueue tries the head of every line, so a play among many queues stops sooner.
_MOST_TRIES = 40_000
# With fewer, the pace of the line would be that of the jobs which start at once.
_FEWEST_STEPS = 30


class Cast(NamedTuple):
    """The jobs of one scope."""

    jobs: Mapping[str, Job]
    ending: AbstractSet[str]
    """Those that give their room back."""
    not_before: Mapping[str, float]
    """Those whose start is wanted, each with the end of its backoff, or 0."""


class Script(NamedTuple):
    """What sets one play apart from another, beside its luck."""

    most_steps: int
    streams: Iterable[Iterator[Newcomer]] = ()
    most_newcomers: int = 0
    lengths: Mapping[str, float] = {}
    """How much longer these jobs run, in place of a draw."""


class Start(NamedTuple):
    time: float = math.inf
    after: str = ""
    """The job whose end came last before it."""
    is_extrapolated: bool = False


class _Arrival(NamedTuple):
    newcomer: Newcomer
    stream: Iterator[Newcomer]


class _Event(NamedTuple):
    time: float
    number: int
    what: str | _Arrival
    """A uid is that of a job that ends."""


class TimedPlay:
    def __init__(
        self, scheduler: Scheduler[Any], cast: Cast, script: Script, durations: Durations, random: Random, now: float
    ) -> None:
        self.steps = 0
        self.starts: dict[str, Start] = {}
        self._scheduler = scheduler
        self._cast = cast
        self._script = script
        self._durations = durations
        self._random = random
        self._began = self._now = now
        self._agenda: list[_Event] = []
        self._numbers = count()
        self._ends: dict[str, float] = {}
        self._newcomers: dict[str, Newcomer] = {}
        self._last_to_end = ""

    def run(self) -> Iterator[None]:
        """Fills in `starts`. A step costs more the more jobs there are, so in a large scope it pauses now and then."""
        for uid in sorted(self._scheduler.holders()):
            self._plan_end(uid, is_running=True)
        if self._script.most_newcomers:
            for stream in self._script.streams:
                self._plan_arrival(stream)
        steps_to_a_pause = max(1, _JOB_STEPS_TO_A_PAUSE // max(1, len(self._cast.jobs)))
        steps_since_a_pause = 0
        awaited = set(self._cast.not_before)
        lines, tries = sum(1 for _ in self._scheduler.lines()), 0
        while self.steps < self._script.most_steps and (tries < _MOST_TRIES or self.steps < _FEWEST_STEPS):
            self.steps += 1
            moves = schedule(self._scheduler, self._now)
            tries += lines * (1 + len(moves.started) + len(moves.evicted))
            for uid in moves.evicted:
                self._ends.pop(uid, None)
            for uid in moves.started:
                self.starts.setdefault(uid, Start(self._start_time(uid, self._now), self._last_to_end))
                awaited.discard(uid)
                if uid not in self._ends:
                    self._plan_end(uid, is_running=False)
            if not awaited or not self._advance():
                return
            # After an eviction the waiters are tried again, which costs as much as a step.
            steps_since_a_pause += 1 + len(moves.evicted)
            if steps_since_a_pause >= steps_to_a_pause:
                steps_since_a_pause = 0
                yield
        self.starts |= self._extrapolated(awaited)

    def _start_time(self, uid: str, admitted: float) -> float:
        return max(admitted, self._cast.not_before.get(uid, 0)) + START_UP_SECONDS

    def _extrapolated(self, awaited: AbstractSet[str]) -> dict[str, Start]:
        """The rest of a line that is too long to play moves at the pace of the part that was played."""
        started = len(self._cast.not_before) - len(awaited)
        # Any of them might be waiting for a job of which nothing tells when it ends.
        if not started or math.inf in self._ends.values():
            return {}
        seconds_per_start = (self._now - self._began) / started
        positions = {waiter.job: place for line in self._scheduler.lines() for place, waiter in enumerate(line)}
        in_order = sorted(awaited, key=lambda uid: (positions.get(uid, 0), self._cast.jobs[uid].created, uid))
        times = {uid: self._now + seconds_per_start * place for place, uid in enumerate(in_order, 1)}
        return {
            uid: Start(self._start_time(uid, time), self._last_to_end, is_extrapolated=True)
            for uid, time in times.items()
        }

    def _plan(self, time: float, what: str | _Arrival) -> None:
        if time < math.inf:
            heappush(self._agenda, _Event(time, next(self._numbers), what))

    def _model_of(self, uid: str) -> str:
        """Newcomers are copies of real jobs."""
        return self._newcomers[uid].like if uid in self._newcomers else uid

    def _plan_end(self, uid: str, is_running: bool) -> None:
        if self._model_of(uid) in self._cast.ending:
            self._ends[uid] = self._now + self._length(uid, is_running)
            self._plan(self._ends[uid], uid)

    def _length(self, uid: str, is_running: bool) -> float:
        if uid in self._script.lengths:
            return self._script.lengths[uid]
        job = self._cast.jobs[self._model_of(uid)]
        if is_running:
            return self._durations.remaining(job, self._random)
        own_length = self._newcomers[uid].seconds if uid in self._newcomers else None
        return START_UP_SECONDS + (own_length or self._durations.whole(job, self._random))

    def _plan_arrival(self, stream: Iterator[Newcomer]) -> None:
        if newcomer := next(stream, None):
            self._plan(newcomer.time, _Arrival(newcomer, stream))

    def _advance(self) -> bool:
        """Moves the clock on to whatever comes next, and returns False if nothing does."""
        attempt = self._scheduler.next_attempt
        if attempt and not (self._agenda and self._agenda[0].time < attempt):
            self._now = attempt
            return True
        if not self._agenda:
            return False
        time, _, what = heappop(self._agenda)
        self._now = max(self._now, time)
        if isinstance(what, _Arrival):
            self._submit(what)
        elif self._ends.get(what) == time:  # Otherwise it was evicted in the meantime.
            self._scheduler.release(what)
            self._last_to_end = self._model_of(what)
        return True

    def _submit(self, arrival: _Arrival) -> None:
        uid = f"{arrival.newcomer.like}+{len(self._newcomers)}"
        self._newcomers[uid] = arrival.newcomer
        self._scheduler.submit(uid, arrival.newcomer.like, self._now)
        if len(self._newcomers) < self._script.most_newcomers:
            self._plan_arrival(arrival.stream)
        else:
            self._agenda = sorted(event for event in self._agenda if not isinstance(event.what, _Arrival))
