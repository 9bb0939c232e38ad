"""Durations for comparing two clusters, in which a job's luck does not depend on which other jobs there are."""

from collections import Counter
from random import Random

from ktop.monitor.durations import Durations
from ktop.monitor.learning.past_runs import PastRuns


class PairedDurations(Durations):
    """Each job draws from a generator of its own, and leaves the play's alone."""

    def __init__(self, past: PastRuns, now: float) -> None:
        super().__init__(past, now)
        self._draws = Counter[object]()

    def begin_play(self, seed: int) -> None:
        super().begin_play(seed)
        self._draws.clear()

    def random_for(self, subject: object, random: Random) -> Random:
        self._draws[subject] += 1
        return Random(f"{self._play}/{subject}/{self._draws[subject]}")
