"""How long jobs run, and when their families submit again."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from random import Random
from statistics import NormalDist, fmean

from ktop.model.job import Family, Job
from ktop.monitor.history import FamilyPast
from ktop.monitor.picture import Basis

_NORMAL = NormalDist()
# The scatter of log durations assumed before any has been seen: real training runs differ a lot.
_UNKNOWN_SCATTER = 0.6
_LEAST_SCATTER = 0.02
_OVERDUE = 0.99


class Durations:
    """Each family's runs are taken as log-normal, with a scatter that leans on other families' while it has few."""

    def __init__(self, families: Mapping[Family, FamilyPast], now: float) -> None:
        self._families = families
        self._now = now
        self._fitted: dict[Family, tuple[float, float, int] | None] = {}

    def _spread(self, past: FamilyPast) -> tuple[float, float, int]:
        logs = [math.log(duration) for *_, duration in past.runs]
        mean = fmean(logs)
        return mean, sum((log - mean) ** 2 for log in logs), len(logs)

    @cached_property
    def _usual_variance(self) -> float:
        spreads = [self._spread(past) for past in self._families.values() if len(past.runs) > 1]
        return (_UNKNOWN_SCATTER**2 / 2 + sum(squares for _, squares, _ in spreads)) / (
            0.5 + sum(n - 1 for *_, n in spreads)
        )

    def _fit(self, family: Family) -> tuple[float, float, int] | None:
        if family not in self._fitted:
            self._fitted[family] = None
            if (past := self._families.get(family)) and past.runs:
                mean, squares, runs = self._spread(past)
                variance = (self._usual_variance + squares) / runs
                self._fitted[family] = mean, max(_LEAST_SCATTER, math.sqrt(variance * (1 + 1 / runs))), runs
        return self._fitted[family]

    def basis(self, job: Job) -> Basis | None:
        if job.progress and job.progress[0] and job.started:
            return Basis("progress", job.name)
        if fit := self._fit(job.family):
            return Basis("runs", job.family.name, fit[2])
        return Basis("deadline", job.name) if job.time_limit else None

    def remaining(self, job: Job, random: Random) -> float:
        """For a job that holds room now."""
        if job.progress and job.progress[0] and job.started:
            left = self._by_progress(job, *job.progress, random)
        else:
            left = self._beyond(job.family, self._now - job.started if job.started else 0, random)
        return min(left, max(0, job.deadline - self._now) if job.deadline else job.time_limit or math.inf)

    def whole(self, job: Job, random: Random) -> float:
        return min(self._beyond(job.family, 0, random), job.time_limit or math.inf)

    def _beyond(self, family: Family, elapsed: float, random: Random) -> float:
        if not (fit := self._fit(family)):
            return math.inf
        mean, scatter, _ = fit
        passed = _NORMAL.cdf((math.log(elapsed) - mean) / scatter) if elapsed > 0 else 0
        if passed > _OVERDUE:
            return _overdue(elapsed - math.exp(mean), random)
        return (
            math.exp(mean + scatter * _NORMAL.inv_cdf(passed + (1 - passed) * random.uniform(0.001, 0.999))) - elapsed
        )

    def _by_progress(self, job: Job, done: int, runs: int, random: Random) -> float:
        at_once = max(1, job.pod_sets[0].count)
        last = max((pod.finished for pod in job.members.pods if pod.phase == "Succeeded"), default=0) or self._now
        wave = (last - job.started) / math.ceil(done / at_once)
        left = (
            wave * math.ceil((runs - done) / at_once) * random.lognormvariate(0, _UNKNOWN_SCATTER / math.sqrt(done + 1))
        )
        late = self._now - last - left
        return -late if late < 0 else _overdue(late, random)

    def arrivals(self, family: Family, random: Random) -> Iterator[float]:
        """Future submissions at the family's own recent pace, unless it has stopped."""
        past = self._families.get(family)
        times = [time for time, *_ in past.arrivals] if past else []
        gaps = [later - earlier for earlier, later in pairwise(times)]
        if len(gaps) < 2 or not (mean := fmean(gaps)) > 0 or (quiet := self._now - times[-1]) > 3 * mean:
            return
        longer = [gap for gap in gaps if gap > quiet]
        time = times[-1] + random.choice(longer) if longer else self._now + random.uniform(0, mean / 2)
        while True:
            yield time
            time += random.choice(gaps)


def _overdue(late: float, random: Random) -> float:
    """The later it already is, the less its history says: the range grows with the delay."""
    return max(1, late) * random.lognormvariate(-0.5, 1.2)
