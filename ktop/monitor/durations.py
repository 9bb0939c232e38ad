"""How long jobs run: by their progress, by their family's runs if those are alike, and else by a life table."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from random import Random
from statistics import NormalDist, fmean
from typing import NamedTuple

from ktop.model.job import Job
from ktop.monitor.learning.life_table import ASSUMED, LifeTable, Tally, tally_of
from ktop.monitor.learning.past_runs import CLUSTER, Group, PastRuns, Profile, Run, profile_of
from ktop.monitor.picture import Basis

STRATA = 11
"""Over this many plays, a job draws once from each such part of its life table. It must be a prime."""
_NORMAL = NormalDist()
# The scatter of log durations that is assumed before any has been seen. Real training runs differ a lot.
_UNKNOWN_SCATTER = 0.6
_LEAST_SCATTER = 0.02
_OVERDUE = 0.99
# A family is regular if its runs scatter no more than this, and this share of them succeed.
_MOST_REGULAR_SCATTER = 1
_LEAST_REGULAR_SUCCESS = 2 / 3
# A job that has run this many times as long as its family usually does is something else under the same name.
_UNLIKE_ITS_FAMILY = 3
# With fewer runs of other families than these, a life table would be little more than what is assumed.
_FEWEST_RUNS_IN_QUEUE, _FEWEST_RUNS_IN_CLUSTER = 10, 50
_BURST_SECONDS = 3600


class _LogDurations(NamedTuple):
    mean: float
    sum_of_squares: float
    runs: int


class _LogNormal(NamedTuple):
    mean: float
    scatter: float
    runs: int


def _log_durations(runs: Sequence[Run]) -> _LogDurations | None:
    """Of the runs that succeeded."""
    logs = [math.log(run.seconds) for run in runs if run.succeeded]
    if not logs:
        return None
    mean = fmean(logs)
    return _LogDurations(mean, sum((log - mean) ** 2 for log in logs), len(logs))


class Durations:
    def __init__(self, past: PastRuns, now: float) -> None:
        self.past = past
        self._now = now
        self._play: int | None = None
        self._profiles: dict[str, Profile] = {}
        self._tallies: dict[Group, Tally] = {}
        self._lucks: dict[str, int] = {}
        self._fitted: dict[Profile, _LogNormal | None] = {}
        self._tables: dict[Profile, LifeTable | None] = {}
        self._refined: dict[tuple[Group, ...], LifeTable] = {}

    def begin_play(self, seed: int) -> None:
        self._play = seed

    def random_for(self, subject: object, random: Random) -> Random:
        """The generator from which a job or a stream of jobs draws."""
        return random

    def profile(self, job: Job) -> Profile:
        if job.uid not in self._profiles:
            self._profiles[job.uid] = profile_of(job)
        return self._profiles[job.uid]

    # What is known

    @cached_property
    def _usual_variance(self) -> float:
        """Pooled over all families, with the assumed scatter counting for half a run."""
        seen = list(filter(None, map(_log_durations, self.past.runs.families.values())))
        squares = _UNKNOWN_SCATTER**2 / 2 + sum(each.sum_of_squares for each in seen)
        return squares / (0.5 + sum(each.runs - 1 for each in seen))

    def _fit(self, profile: Profile) -> _LogNormal | None:
        """A regular family's runs are log-normal, with a scatter that leans on other families' while it has few."""
        if profile not in self._fitted:
            self._fitted[profile] = None
            runs = self.past.runs.of(profile.family)
            logs = _log_durations(runs)
            if logs and logs.runs >= _LEAST_REGULAR_SUCCESS * len(runs):
                variance = (self._usual_variance + logs.sum_of_squares) / logs.runs
                scatter = math.sqrt(variance * (1 + 1 / logs.runs))  # The mean is itself uncertain.
                if scatter <= _MOST_REGULAR_SCATTER:
                    self._fitted[profile] = _LogNormal(logs.mean, max(_LEAST_SCATTER, scatter), logs.runs)
        return self._fitted[profile]

    def _fit_that_holds(self, job: Job, elapsed: float) -> _LogNormal | None:
        fit = self._fit(self.profile(job))
        return fit if fit and elapsed <= _UNLIKE_ITS_FAMILY * math.exp(fit.mean + fit.scatter) else None

    def _groups(self, profile: Profile) -> tuple[Group, ...]:
        """Those that speak for such a job, from the narrowest. The cluster does only if its queue has few runs."""
        if len(self.past.runs.of(profile.whole_queue)) >= _FEWEST_RUNS_IN_QUEUE:
            return tuple(group for group in profile.groups if group != CLUSTER)
        if len(self.past.runs.of(CLUSTER)) >= _FEWEST_RUNS_IN_CLUSTER:
            return profile.groups
        return profile.groups if any(run.succeeded for run in self.past.runs.of(profile.family)) else ()

    def table(self, profile: Profile) -> LifeTable | None:
        if profile not in self._tables:
            groups = self._groups(profile)
            self._tables[profile] = self._table_of(groups) if groups else None
        return self._tables[profile]

    def _table_of(self, groups: tuple[Group, ...]) -> LifeTable:
        if not groups:
            return ASSUMED
        if groups not in self._refined:
            self._refined[groups] = self._table_of(groups[1:]).refined(self._tally(groups[0]))
        return self._refined[groups]

    def _tally(self, group: Group) -> Tally:
        if group not in self._tallies:
            lengths = (run.seconds for run in self.past.runs.of(group))
            ages = (self._now - started for started in self.past.starts_of_running(group))
            self._tallies[group] = tally_of(lengths, ages)
        return self._tallies[group]

    def knows_runs_like(self, profile: Profile) -> bool:
        return bool(self._groups(profile))

    def has_regular_family(self, profile: Profile) -> bool:
        return self._fit(profile) is not None

    def basis(self, job: Job) -> Basis | None:
        if _completions(job):
            return Basis("progress", job.name)
        if fit := self._fit_that_holds(job, self._elapsed(job)):
            return Basis("runs", job.family.name, fit.runs)
        for group in self._groups(self.profile(job)):
            if runs := self.past.runs.of(group):
                return _basis_in(group, len(runs))
        return Basis("deadline", job.name) if job.time_limit else None

    # Draws

    def _elapsed(self, job: Job) -> float:
        return self._now - job.started if job.started else 0

    def remaining(self, job: Job, random: Random) -> float:
        """For a job that holds room now."""
        random = self.random_for(job.uid, random)
        if completions := _completions(job):
            left = self._by_progress(job, *completions, random)
        else:
            left = self._beyond(job, self._elapsed(job), random)
        return min(left, self.time_allowed(job))

    def time_allowed(self, job: Job) -> float:
        """The longest that a job which holds room now can go on."""
        return max(0, job.deadline - self._now) if job.deadline else job.time_limit or math.inf

    def whole(self, job: Job, random: Random) -> float:
        return min(self._beyond(job, 0, self.random_for(job.uid, random)), job.time_limit or math.inf)

    def _beyond(self, job: Job, elapsed: float, random: Random) -> float:
        """How much longer a run lasts, drawn from those like it that last at least this long."""
        if fit := self._fit_that_holds(job, elapsed):
            return _beyond_in_fit(fit, elapsed, random)
        table = self.table(self.profile(job))
        return table.remaining(elapsed, self._quantile(job, random)) if table else math.inf

    def _quantile(self, job: Job, random: Random) -> float:
        """A few plays of free draws from so wide a table would disagree wildly, so each job steps through it."""
        if self._play is None:
            return random.random()
        stride, first = divmod(self._luck(job) % (STRATA * (STRATA - 1)), STRATA)
        return ((first + (stride + 1) * self._play) % STRATA + 0.5) / STRATA

    def _luck(self, job: Job) -> int:
        """Waiting jobs of a family that were submitted together share it, as they tend to be all short or all long."""
        if job.uid not in self._lucks:
            subject = job.uid if job.started else (self.profile(job), job.created // _BURST_SECONDS)
            self._lucks[job.uid] = zlib.crc32(repr(subject).encode())
        return self._lucks[job.uid]

    def _by_progress(self, job: Job, done: int, runs: int, random: Random) -> float:
        at_once = max(1, job.pod_sets[0].count)
        completion_times = (pod.finished for pod in job.members.pods if pod.phase == "Succeeded")
        last_completion = max(completion_times, default=0) or self._now
        seconds_per_wave = (last_completion - job.started) / math.ceil(done / at_once)
        waves_left = math.ceil((runs - done) / at_once)
        noise = random.lognormvariate(0, _UNKNOWN_SCATTER / math.sqrt(done + 1))
        late = self._now - last_completion - seconds_per_wave * waves_left * noise
        return -late if late < 0 else _overdue(late, random)


def _basis_in(group: Group, runs: int) -> Basis:
    names = {"family": group.name, "user": group.user, "cluster": ""}
    return Basis(group.level, names.get(group.level, group.namespace), runs)


def _beyond_in_fit(fit: _LogNormal, elapsed: float, random: Random) -> float:
    ended_by_now = _NORMAL.cdf((math.log(elapsed) - fit.mean) / fit.scatter) if elapsed > 0 else 0
    if ended_by_now > _OVERDUE:
        return _overdue(elapsed - math.exp(fit.mean), random)
    quantile = ended_by_now + (1 - ended_by_now) * random.uniform(0.001, 0.999)
    return math.exp(fit.mean + fit.scatter * _NORMAL.inv_cdf(quantile)) - elapsed


def _completions(job: Job) -> tuple[int, int] | None:
    """So far and in all, once there has been one."""
    if not job.progress or not job.started:
        return None
    done, _ = job.progress
    return job.progress if done else None


def _overdue(late: float, random: Random) -> float:
    """The later it already is, the less its history says, so the range grows with the delay."""
    return max(1, late) * random.lognormvariate(-0.5, 1.2)
