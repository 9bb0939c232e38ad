"""Plays in which jobs end at different moments, for the fates that depend on which job ends first.

The main play ends all the running jobs at once. That frees enough room to enqueue large gangs which can never be
allocated, and what they reserve then keeps everyone else out. When room comes back bit by bit, small gangs get it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from random import Random
from typing import NamedTuple

from ktop.model.play import schedule
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.scheduler import Evictions, VolcanoScheduler

_PLAYS = 12
# Jobs do sometimes end together, so it takes nearly all of these plays to outvote the main one.
_MOST_FAILED_PLAYS = 2
# The jobs that run at one time end at up to so many different moments.
_MOMENTS = 4


class Outcome(NamedTuple):
    admitted: Collection[Hashable]
    evictions: dict[str, Evictions]


class StaggeredPlays:
    """Each is played only when it is first needed."""

    def __init__(self, new_scheduler: Callable[[], VolcanoScheduler], staying: Collection[str], now: float) -> None:
        self._new_scheduler = new_scheduler
        self._staying = staying
        self._now = now
        self._outcomes: dict[int, Outcome] = {}

    def usual_start(self, gang: Gang) -> Outcome | None:
        """One of the plays in which the gang starts, if it does so in nearly all."""
        starts, failures = [], 0
        for seed in range(_PLAYS):
            if seed not in self._outcomes:
                self._outcomes[seed] = self._play(seed)
            if gang.key in self._outcomes[seed].admitted:
                starts.append(self._outcomes[seed])
            else:
                failures += 1
            if failures > _MOST_FAILED_PLAYS:
                return None
        return starts[0]

    def _play(self, seed: int) -> Outcome:
        scheduler = self._new_scheduler()
        admitted = set(schedule(scheduler, self._now).admitted)
        for _ in range(scheduler.exact_rounds):
            ending = [job for job in scheduler.holders() if job not in self._staying]
            if not ending:
                break
            for jobs in _by_moment_of_ending(ending, seed):
                # A job that was evicted in the meantime has to start again before it can end.
                still_running = set(scheduler.holders())
                for job in jobs:
                    if job in still_running:
                        scheduler.release(job)
                admitted.update(schedule(scheduler, self._now).admitted)
        return Outcome(admitted, scheduler.evictions)


def _by_moment_of_ending(jobs: Collection[str], seed: int) -> list[list[str]]:
    """A job's moment depends on no other job, so that a verdict does not flicker as unrelated ones come and go."""
    by_moment = defaultdict(list)
    for job in jobs:
        by_moment[Random(f"{seed}/{job}").randrange(_MOMENTS)].append(job)
    return [by_moment[moment] for moment in sorted(by_moment)]
