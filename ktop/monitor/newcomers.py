"""The jobs that have yet to be submitted, and that may overtake those that wait."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random
from statistics import fmean
from typing import NamedTuple

from ktop.model.job import Job
from ktop.monitor.durations import Durations
from ktop.monitor.learning.past_runs import Group, Profile, Size, Submission

_DAYS_REPEATED = 7
_FEWEST_SUBMISSIONS = 3
# A newcomer that runs for less than this share of the wait so far delays nobody noticeably, so it is not played.
_NEGLIGIBLE_SHARE = 0.05
_MOST_SKIPPED = 100


class Newcomer(NamedTuple):
    time: float
    like: str
    """The uid of the job whose requests and priority it has."""
    seconds: float | None = None
    """How long it runs. None if it is of that job's family."""


class Newcomers:
    """A family that submits steadily goes on at its own pace. For the rest, a queue's last days repeat themselves."""

    def __init__(self, jobs: Sequence[Job], durations: Durations, now: float) -> None:
        """A scheduler can submit only a copy of a job that it has, so every newcomer is modelled on one of `jobs`."""
        self._durations = durations
        self._now = now
        self._examples: dict[Group, dict[Profile, str]] = {}
        """By queue."""
        self._steady: dict[Profile, str] = {}
        self._nearest: dict[Profile, str] = {}
        for job in jobs:
            profile = durations.profile(job)
            self._examples.setdefault(profile.whole_queue, {})[profile] = job.uid
            if durations.has_regular_family(profile) or not durations.knows_runs_like(profile):
                self._steady[profile] = job.uid
        self._repeated = {queue: self._submissions_to_repeat(queue) for queue in self._examples}

    def _submissions_to_repeat(self, queue: Group) -> list[Submission]:
        since = self._now - _DAYS_REPEATED * 24 * 3600
        recent = (each for each in self._durations.past.submissions.of(queue) if since < each.time < self._now)
        return [each for each in recent if not self._durations.has_regular_family(each.profile)]

    def streams(self, random: Random) -> Iterator[Iterator[Newcomer]]:
        """Each is in order of time."""
        for profile, uid in self._steady.items():
            yield self._of_family(profile, uid, self._durations.random_for(profile, random))
        for queue, submissions in self._repeated.items():
            if len(submissions) >= _FEWEST_SUBMISSIONS:
                yield self._of_queue(submissions, self._durations.random_for(queue, random))

    def _of_family(self, profile: Profile, like: str, random: Random) -> Iterator[Newcomer]:
        """At the family's own recent pace, unless it has stopped."""
        times = [submission.time for submission in self._durations.past.submissions.of(profile.family)]
        if len(times) < _FEWEST_SUBMISSIONS:
            return
        gaps = [later - earlier for earlier, later in pairwise(times)]
        usual_gap, quiet = fmean(gaps), self._now - times[-1]
        if usual_gap <= 0 or quiet > 3 * usual_gap:
            return
        longer = [gap for gap in gaps if gap > quiet]
        time = times[-1] + random.choice(longer) if longer else self._now + random.uniform(0, usual_gap / 2)
        while True:
            yield Newcomer(time, like)
            time += random.choice(gaps)

    def _of_queue(self, submissions: Sequence[Submission], random: Random) -> Iterator[Newcomer]:
        skipped = 0
        for delay, profile in self._in_a_loop(submissions, random):
            table = self._durations.table(profile)
            seconds = table.remaining(0, random.random()) if table else 0
            if seconds > _NEGLIGIBLE_SHARE * delay:
                skipped = 0
                yield Newcomer(self._now + delay, self._most_like(profile), seconds)
            else:
                skipped += 1
            if skipped >= _MOST_SKIPPED:
                return

    def _in_a_loop(self, submissions: Sequence[Submission], random: Random) -> Iterator[tuple[float, Profile]]:
        """They repeat from a random moment on, which keeps their bursts and lulls. Each comes with its delay."""
        period = self._now - submissions[0].time
        origin = submissions[0].time + random.uniform(0, period)
        while True:
            yield from ((each.time - origin, each.profile) for each in submissions if each.time >= origin)
            origin -= period

    def _most_like(self, profile: Profile) -> str:
        if profile not in self._nearest:
            examples = self._examples[profile.whole_queue]
            nearest = min(examples, key=lambda other: (_distance(profile.size, other.size), other != profile))
            self._nearest[profile] = examples[nearest]
        return self._nearest[profile]


def _distance(first: Size, second: Size) -> float:
    """By ratios, so that no resource counts for more because of its unit."""
    one, other = dict(first), dict(second)
    return sum(abs(math.log1p(one.get(key, 0)) - math.log1p(other.get(key, 0))) for key in one | other)
