"""How long jobs run, and when their families submit again."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from random import Random
from statistics import NormalDist, fmean
from typing import NamedTuple

from ktop.model.job import Family, Job
from ktop.monitor.picture import Basis
from ktop.monitor.recent import Observation, Recent
from ktop.monitor.subscriber import Subscriber

MAX_FAMILIES = 2000
_RUNS_KEPT = 30
_NORMAL = NormalDist()
# The scatter of log durations that is assumed before any has been seen. Real training runs differ a lot.
_UNKNOWN_SCATTER = 0.6
_LEAST_SCATTER = 0.02
_OVERDUE = 0.99


class FamilyPast(NamedTuple):
    runs: Recent
    """Their values are durations."""
    arrivals: Recent


class PastRuns(Subscriber):
    """The latest runs and submissions of the families that were seen last."""

    def __init__(self) -> None:
        self.families: OrderedDict[Family, FamilyPast] = OrderedDict()

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if not new or new.ends is False:
            return
        past = self.families.pop(new.family, None) or FamilyPast(Recent(_RUNS_KEPT), Recent(_RUNS_KEPT))
        self.families[new.family] = past
        if len(self.families) > MAX_FAMILIES:
            self.families.popitem(last=False)
        past.arrivals.add(Observation(new.created, new.uid))
        if new.outcome == "succeeded" and new.started and new.finished > new.started:
            past.runs.add(Observation(new.finished, new.uid, new.finished - new.started))


class _LogDurations(NamedTuple):
    mean: float
    sum_of_squares: float
    runs: int


class _LogNormal(NamedTuple):
    mean: float
    scatter: float
    runs: int


def _log_durations(past: FamilyPast) -> _LogDurations:
    logs = [math.log(run.value) for run in past.runs]
    mean = fmean(logs)
    return _LogDurations(mean, sum((log - mean) ** 2 for log in logs), len(logs))


class Durations:
    """Each family's runs are taken as log-normal, with a scatter that leans on other families' while it has few."""

    def __init__(self, families: Mapping[Family, FamilyPast], now: float) -> None:
        self._families = families
        self._now = now
        self._fitted: dict[Family, _LogNormal | None] = {}

    @cached_property
    def _usual_variance(self) -> float:
        """Pooled over all families, with the assumed scatter counting for half a run."""
        seen = [_log_durations(past) for past in self._families.values() if len(past.runs) > 1]
        squares = _UNKNOWN_SCATTER**2 / 2 + sum(each.sum_of_squares for each in seen)
        return squares / (0.5 + sum(each.runs - 1 for each in seen))

    def _fit(self, family: Family) -> _LogNormal | None:
        if family not in self._fitted:
            self._fitted[family] = None
            past = self._families.get(family)
            if past and past.runs:
                mean, squares, runs = _log_durations(past)
                variance = (self._usual_variance + squares) / runs
                scatter = math.sqrt(variance * (1 + 1 / runs))  # The mean is itself uncertain.
                self._fitted[family] = _LogNormal(mean, max(_LEAST_SCATTER, scatter), runs)
        return self._fitted[family]

    def basis(self, job: Job) -> Basis | None:
        if _completions(job):
            return Basis("progress", job.name)
        if fit := self._fit(job.family):
            return Basis("runs", job.family.name, fit.runs)
        return Basis("deadline", job.name) if job.time_limit else None

    def remaining(self, job: Job, random: Random) -> float:
        """For a job that holds room now."""
        if completions := _completions(job):
            left = self._by_progress(job, *completions, random)
        else:
            elapsed = self._now - job.started if job.started else 0
            left = self._beyond(job.family, elapsed, random)
        if job.deadline:
            return min(left, max(0, job.deadline - self._now))
        return min(left, job.time_limit or math.inf)

    def whole(self, job: Job, random: Random) -> float:
        return min(self._beyond(job.family, 0, random), job.time_limit or math.inf)

    def _beyond(self, family: Family, elapsed: float, random: Random) -> float:
        """How much longer a run lasts, drawn from those of the family that last at least this long."""
        if not (fit := self._fit(family)):
            return math.inf
        ended_by_now = _NORMAL.cdf((math.log(elapsed) - fit.mean) / fit.scatter) if elapsed > 0 else 0
        if ended_by_now > _OVERDUE:
            return _overdue(elapsed - math.exp(fit.mean), random)
        quantile = ended_by_now + (1 - ended_by_now) * random.uniform(0.001, 0.999)
        return math.exp(fit.mean + fit.scatter * _NORMAL.inv_cdf(quantile)) - elapsed

    def _by_progress(self, job: Job, done: int, runs: int, random: Random) -> float:
        at_once = max(1, job.pod_sets[0].count)
        completion_times = (pod.finished for pod in job.members.pods if pod.phase == "Succeeded")
        last_completion = max(completion_times, default=0) or self._now
        seconds_per_wave = (last_completion - job.started) / math.ceil(done / at_once)
        waves_left = math.ceil((runs - done) / at_once)
        noise = random.lognormvariate(0, _UNKNOWN_SCATTER / math.sqrt(done + 1))
        late = self._now - last_completion - seconds_per_wave * waves_left * noise
        return -late if late < 0 else _overdue(late, random)

    def arrivals(self, family: Family, random: Random) -> Iterator[float]:
        """Future submissions at the family's own recent pace, unless it has stopped."""
        past = self._families.get(family)
        times = [arrival.time for arrival in past.arrivals] if past else []
        gaps = [later - earlier for earlier, later in pairwise(times)]
        if len(gaps) < 2:
            return
        usual_gap, quiet = fmean(gaps), self._now - times[-1]
        if usual_gap <= 0 or quiet > 3 * usual_gap:
            return
        longer = [gap for gap in gaps if gap > quiet]
        time = times[-1] + random.choice(longer) if longer else self._now + random.uniform(0, usual_gap / 2)
        while True:
            yield time
            time += random.choice(gaps)


def _completions(job: Job) -> tuple[int, int] | None:
    """So far and in all, once there has been one."""
    if not job.progress or not job.started:
        return None
    done, _ = job.progress
    return job.progress if done else None


def _overdue(late: float, random: Random) -> float:
    """The later it already is, the less its history says, so the range grows with the delay."""
    return max(1, late) * random.lognormvariate(-0.5, 1.2)
