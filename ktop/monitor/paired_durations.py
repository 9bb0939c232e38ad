"""Durations for comparing two clusters, in which a job's luck does not depend on which other jobs there are."""

from collections import Counter
from collections.abc import Iterator, Mapping
from random import Random

from ktop.model.job import Family, Job
from ktop.monitor.durations import Durations, FamilyPast


class PairedDurations(Durations):
    """Each job draws from a generator of its own, and leaves the play's alone."""

    def __init__(self, families: Mapping[Family, FamilyPast], now: float) -> None:
        super().__init__(families, now)
        self._seed = 0
        self._draws = Counter[object]()

    def begin_play(self, seed: int) -> None:
        self._seed = seed
        self._draws.clear()

    def _random_for(self, subject: object) -> Random:
        self._draws[subject] += 1
        return Random(f"{self._seed}/{subject}/{self._draws[subject]}")

    def remaining(self, job: Job, random: Random) -> float:
        return super().remaining(job, self._random_for(job.uid))

    def whole(self, job: Job, random: Random) -> float:
        return super().whole(job, self._random_for(job.uid))

    def arrivals(self, family: Family, random: Random) -> Iterator[float]:
        return super().arrivals(family, self._random_for(family))
