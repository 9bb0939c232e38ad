"""Plays one scope forward many times, and reads an estimate for each of its waiting jobs from the plays."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from random import Random
from statistics import median_high
from typing import Any

from ktop.model.job import Job
from ktop.model.reasons import Backoff
from ktop.model.scheduler import Scheduler
from ktop.model.system import Judgement
from ktop.monitor.durations import STRATA, Durations
from ktop.monitor.learning.calibration import Calibration
from ktop.monitor.learning.experience import Prediction
from ktop.monitor.learning.records import EstimateKind
from ktop.monitor.newcomers import Newcomers
from ktop.monitor.picture import Basis, Estimate, JobView
from ktop.monitor.timed_play import START_UP_SECONDS, Cast, Script, Start, TimedPlay

# Work is bounded by counting and not by the clock, so that a recording gives the same estimates on any machine.
_MOST_PLAYS, _FEWEST_PLAYS = 21, 7
_WORK = 600
_JOBS_PER_UNIT_OF_WORK = 10
_MOST_STEPS = 600
# Where runs scatter, playing a line further than this is no more accurate than extrapolating it.
_MOST_ROUGH_STEPS = 150
# Submissions may stop at any time, so each play lets in a different number, up to this.
_MOST_NEWCOMERS = 12
# So few plays miss the tails, and the model misses more, so the range reaches this much further each way.
_MARGIN = 0.2
# Where runs scatter, the plays agree with each other far better than with what happens. On a real trace, about
# five starts in six came between these multiples of the likely wait.
_ROUGH_EARLIEST, _ROUGH_LATEST = 0.12, 4.5
# A job that has already waited longer than the plays give it is held up by something that they lack. Its likely wait
# moves this far towards the wait so far, on a logarithmic scale.
_WEIGHT_OF_WAIT_SO_FAR = 0.35
_NEVER = Start()

NewScheduler = Callable[[Random], Scheduler[Any]]
_Playing = Generator[None, None, dict[str, Start]]
"""It pauses, and in the end returns the start of each job."""


def cast_of(
    judgement: Judgement, new_scheduler: NewScheduler, views: Mapping[str, JobView], all_jobs: Mapping[str, Job]
) -> Cast:
    """A job gets its estimate from the system whose finding won."""
    not_before = {}
    for uid, own in judgement.findings.items():
        finding = views[uid].finding if uid in views else None
        if finding and finding.verdict == "starts" and finding.system == own.system:
            not_before[uid] = finding.reason.until if isinstance(finding.reason, Backoff) else 0
    if not not_before:
        return Cast({}, set(), {})
    uids = sorted({*judgement.findings, *(judgement.positions or new_scheduler(Random(0)).holders())})
    jobs = {uid: all_jobs[uid] for uid in uids if uid in all_jobs and all_jobs[uid].state != "finished"}
    ending = set()
    for uid, job in jobs.items():
        cannot_run = uid in views and views[uid].idle and views[uid].needs_a_person
        if not job.stays(cannot_run):
            ending.add(uid)
    return Cast(jobs, ending, {uid: time for uid, time in not_before.items() if uid in jobs})


def _likely(starts: Sequence[Start]) -> float:
    return median_high(start.time for start in starts)


class Forecast:
    def __init__(self, new_scheduler: NewScheduler, cast: Cast, durations: Durations, now: float) -> None:
        self.work = 0
        self.plays = 0
        self._new_scheduler = new_scheduler
        self._cast = cast
        self._durations = durations
        self._now = now
        self._bases = {uid: durations.basis(job) for uid, job in cast.jobs.items() if uid in cast.ending}
        self._rough = {uid for uid, basis in self._bases.items() if basis and basis.is_rough}
        self._is_mostly_rough = 2 * len(self._rough) > len(self._bases)
        self._most_steps = _MOST_STEPS
        if self._is_mostly_rough:
            self._most_steps = min(_MOST_STEPS, _MOST_ROUGH_STEPS + len(cast.jobs) - len(cast.not_before))
        self._starts: dict[str, list[Start]] = {}
        self._at_the_soonest: dict[str, Start] = {}
        self._at_the_latest: dict[str, Start] = {}
        self._without_newcomers: dict[str, Start] = {}

    # Playing

    def play(self, exactly: int | None = None) -> Iterator[None]:
        """It pauses after each play, and within a long one."""
        if not any(self._bases.values()):
            return
        if self._is_mostly_rough:
            exactly = exactly or STRATA
        newcomers = Newcomers([self._cast.jobs[uid] for uid in self._bases], self._durations, self._now)
        for number in range(1, (exactly or _MOST_PLAYS) + 1):
            if not exactly and number > _FEWEST_PLAYS and self.work >= _WORK:
                break
            self.plays = number
            random = Random(number)
            # Steps of five spread the numbers evenly, however few plays there are.
            most_newcomers = _MOST_NEWCOMERS if self._is_mostly_rough else number * 5 % (_MOST_NEWCOMERS + 1)
            script = Script(self._most_steps, newcomers.streams(random), most_newcomers)
            starts = yield from self._play_once(script, number, random)
            for uid in self._cast.not_before:
                self._starts.setdefault(uid, []).append(starts.get(uid, _NEVER))
            yield
        yield from self._play_the_extremes()
        if any(_likely(starts) == math.inf for starts in self._starts.values()):
            self._without_newcomers = yield from self._play_without_newcomers({})

    def _play_the_extremes(self) -> Iterator[None]:
        """A job with no basis, a deadline or runs that scatter may end at once, or use all the time that it has."""
        vague = {uid for uid, basis in self._bases.items() if not basis or basis.source == "deadline"} | self._rough
        if vague:
            self._at_the_soonest = yield from self._play_without_newcomers(dict.fromkeys(vague, 0))
            yield
        if self._rough:
            allowed = {uid: self._durations.time_allowed(self._cast.jobs[uid]) for uid in self._rough}
            self._at_the_latest = yield from self._play_without_newcomers(allowed)
            yield

    def _play_without_newcomers(self, lengths: Mapping[str, float]) -> _Playing:
        return self._play_once(Script(self._most_steps, lengths=lengths), 0, Random(0))

    def _play_once(self, script: Script, number: int, random: Random) -> _Playing:
        self._durations.begin_play(number)
        play = TimedPlay(
            scheduler=self._new_scheduler(random),
            cast=self._cast,
            script=script,
            durations=self._durations,
            random=random,
            now=self._now,
        )
        yield from play.run()
        self.work += len(self._cast.jobs) // _JOBS_PER_UNIT_OF_WORK + play.steps
        return play.starts

    # Reading the plays

    def predictions(self, calibration_of: Callable[[EstimateKind], Calibration]) -> dict[str, Prediction]:
        predictions = {}
        for uid, starts in self._starts.items():
            if found := self._estimate(uid, starts):
                kind, unadjusted = found
                shown = unadjusted if kind == "bound" else calibration_of(kind).applied_to(unadjusted, self._now)
                predictions[uid] = Prediction(self._now, kind, unadjusted, shown)
        return predictions

    def _estimate(self, uid: str, starts: Sequence[Start]) -> tuple[EstimateKind, Estimate] | None:
        times = sorted(start.time for start in starts)
        likely = _likely(starts)
        ended_before = Counter(start.after for start in starts if start.after)
        after = ended_before.most_common(1)[0][0] if ended_before else ""
        if likely == math.inf:  # Newcomers may keep overtaking it, so there is no latest.
            likely, after, _ = self._without_newcomers.get(uid, _NEVER)
        if likely == math.inf:
            return None
        basis = self._bases.get(after) or Basis("retry")
        if basis.is_rough or 2 * sum(start.is_extrapolated for start in starts) > len(starts):
            return "rough", self._rough_estimate(uid, times, likely, basis)
        kind: EstimateKind = "bound" if basis.source in ("deadline", "retry") else "regular"
        return kind, self._estimate_from_span(uid, times, likely, basis)

    def _estimate_from_span(self, uid: str, times: Sequence[float], likely: float, basis: Basis) -> Estimate:
        outliers = len(times) // 20
        earliest = min(times[outliers], likely, self._at_the_soonest.get(uid, _NEVER).time)
        latest = times[-1 - outliers]
        margin = 0 if basis.source == "deadline" else _MARGIN
        return Estimate(
            earliest=earliest - margin * (earliest - self._now),
            likely=likely,
            latest=latest + margin * (latest - self._now) + START_UP_SECONDS if latest < math.inf else None,
            basis=basis,
        )

    def _rough_estimate(self, uid: str, times: Sequence[float], likely: float, basis: Basis) -> Estimate:
        waits = [time - self._now for time in times]
        # Progress, regular runs and deadlines still bound the range.
        least = min(waits[0], self._at_the_soonest.get(uid, _NEVER).time - self._now)
        most = max(waits[-1], self._at_the_latest.get(uid, _NEVER).time - self._now)
        wait, so_far = likely - self._now, self._now - self._cast.jobs[uid].since
        if so_far > wait:
            wait = min(most, wait * (so_far / wait) ** _WEIGHT_OF_WAIT_SO_FAR)
        outliers = len(waits) // 4
        shortest = max(least * (1 - _MARGIN), min(wait * _ROUGH_EARLIEST, waits[outliers]))
        longest = min(most + START_UP_SECONDS, max(wait * _ROUGH_LATEST, waits[-1 - outliers]))
        return Estimate(
            earliest=self._now + min(shortest, wait),
            likely=self._now + wait,
            latest=self._now + longest if longest < math.inf else None,
            basis=basis,
        )
