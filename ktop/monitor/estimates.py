"""When waiting jobs will start: each scope is played forward many times, by the scheduler that gives its verdicts."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import cached_property
from random import Random
from typing import Any

from ktop.model.job import Job
from ktop.model.reasons import Backoff
from ktop.model.scheduler import Scheduler
from ktop.model.system import Judgement
from ktop.monitor.durations import Durations, PastRuns
from ktop.monitor.paired_durations import PairedDurations
from ktop.monitor.picture import Basis, Estimate, JobView
from ktop.monitor.timed_play import START_UP_SECONDS, Cast, Start, TimedPlay

_SOONEST_REFRESH = 2
_LATEST_REFRESH = 30
# Work is bounded by counting and not by the clock, so that a recording gives the same estimates on any machine.
_MOST_PLAYS, _FEWEST_PLAYS = 21, 7
_WORK = 600
_WORK_A_SECOND = 50
_JOBS_PER_UNIT_OF_WORK = 10
# Submissions may stop at any time, so each play lets in a different number, up to this.
_MOST_NEWCOMERS = 12
# So few plays miss the tails, and the model misses more, so the range reaches this much further each way.
_MARGIN = 0.2
_NEVER = Start()


class Estimator:
    """Keeps every scope's estimates, and refreshes each no more often than its cost allows."""

    def __init__(self, jobs: Mapping[str, Job], past_runs: PastRuns) -> None:
        self.estimates: Mapping[str, Estimate] = {}
        self._jobs = jobs
        self._past_runs = past_runs
        self._judgements: dict[Hashable, Judgement] = {}
        self._by_scope: dict[Hashable, dict[str, Estimate]] = {}
        self._due: dict[Hashable, float] = {}
        self._rests_until: dict[Hashable, float] = {}
        self._inherited: Mapping[Hashable, Judgement] = {}
        """In a fork, the judgements that its original had."""

    def fork(self, jobs: Mapping[str, Job]) -> "Estimator":
        """It keeps the present estimates of any scope that is not judged again."""
        fork = Estimator(jobs, self._past_runs)
        fork.estimates = self.estimates
        fork._by_scope = dict(self._by_scope)
        fork._inherited = {**self._inherited, **self._judgements}
        return fork

    def durations(self, now: float) -> Durations:
        return Durations(dict(self._past_runs.families), now)

    @property
    def next_due(self) -> float | None:
        return min(self._due.values(), default=None)

    def note(self, scope: Hashable, judgement: Judgement) -> None:
        was_playable = scope in self._judgements or scope in self._by_scope or scope in self._inherited
        if judgement.new_scheduler or was_playable:
            self._judgements[scope] = judgement
            self._due[scope] = self._rests_until.get(scope, 0)

    def refresh(self, views: Mapping[str, JobView], now: float, everything: bool) -> Iterator[None]:
        """It pauses after each play, and the scope may be judged again in the meantime."""
        durations = self.durations(now)
        for scope in [scope for scope in self._judgements if everything or self._due.get(scope, math.inf) <= now]:
            self._due.pop(scope, None)
            judgement = self._judgements[scope]
            if not judgement.new_scheduler:
                del self._judgements[scope]
                self._rests_until.pop(scope, None)
                self._publish(scope, {})
                continue
            cast = _cast_of(judgement, judgement.new_scheduler, views, self._jobs)
            forecast = _Forecast(judgement.new_scheduler, cast, durations, now)
            yield from forecast.play()
            estimates = forecast.estimates()
            self._rests_until[scope] = now + _SOONEST_REFRESH + forecast.work / _WORK_A_SECOND
            if scope in self._due:
                self._due[scope] = self._rests_until[scope]
            elif estimates:
                self._due[scope] = max(self._rests_until[scope], now + _LATEST_REFRESH)
            self._publish(scope, estimates)

    def compare(
        self, original: "Estimator", views: Mapping[str, JobView], original_views: Mapping[str, JobView], now: float
    ) -> Iterator[None]:
        """Estimates what has changed in a fork, there and in its original, with each job drawing the same in both."""
        families = dict(self._past_runs.families)
        for scope, judgement in self._judgements.items():
            earlier = self._inherited.get(scope, Judgement())
            if (earlier.findings, earlier.queues, earlier.nodes) == (
                judgement.findings,
                judgement.queues,
                judgement.nodes,
            ):
                continue
            plays = None
            for side, side_views, judged in ((original, original_views, earlier), (self, views, judgement)):
                if not judged.new_scheduler:
                    side._publish(scope, {})
                    continue
                cast = _cast_of(judged, judged.new_scheduler, side_views, side._jobs)
                forecast = _Forecast(judged.new_scheduler, cast, PairedDurations(families, now), now)
                yield from forecast.play(plays)
                plays = forecast.plays or None
                side._publish(scope, forecast.estimates())

    def _publish(self, scope: Hashable, estimates: dict[str, Estimate]) -> None:
        if estimates:
            self._by_scope[scope] = estimates
        elif not self._by_scope.pop(scope, None):
            return
        self.estimates = {uid: estimate for found in self._by_scope.values() for uid, estimate in found.items()}


NewScheduler = Callable[[Random], Scheduler[Any]]


def _cast_of(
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
    return Cast(jobs, ending, not_before)


class _Forecast:
    def __init__(self, new_scheduler: NewScheduler, cast: Cast, durations: Durations, now: float) -> None:
        self.work = 0
        self.plays = 0
        self._new_scheduler = new_scheduler
        self._cast = cast
        self._durations = durations
        self._now = now
        self._bases = {uid: durations.basis(cast.jobs[uid]) for uid in cast.ending}
        self._starts: dict[str, list[Start]] = {}

    def play(self, exactly: int | None = None) -> Iterator[None]:
        if not any(self._bases.values()):
            return
        for number in range(1, (exactly or _MOST_PLAYS) + 1):
            if not exactly and number > _FEWEST_PLAYS and self.work >= _WORK:
                break
            self.plays = number
            # Steps of five spread the numbers evenly, however few plays there are.
            starts = self._play_once(seed=number, newcomers=number * 5 % (_MOST_NEWCOMERS + 1))
            for uid in self._cast.not_before:
                self._starts.setdefault(uid, []).append(starts.get(uid, _NEVER))
            yield

    def _play_once(self, seed: int, newcomers: int, ending_at_once: AbstractSet[str] = frozenset()) -> dict[str, Start]:
        random = Random(seed)
        if isinstance(self._durations, PairedDurations):
            self._durations.begin_play(seed)
        play = TimedPlay(
            scheduler=self._new_scheduler(random),
            cast=self._cast,
            durations=self._durations,
            random=random,
            now=self._now,
        )
        starts = play.run(newcomers, ending_at_once)
        self.work += len(self._cast.jobs) // _JOBS_PER_UNIT_OF_WORK + play.steps
        return starts

    @cached_property
    def _at_the_soonest(self) -> dict[str, Start]:
        """A holder with no basis, or only a deadline, may end at any moment."""
        vague = {uid for uid, basis in self._bases.items() if not basis or basis.source == "deadline"}
        return self._play_once(seed=0, newcomers=0, ending_at_once=vague) if vague else {}

    @cached_property
    def _without_newcomers(self) -> dict[str, Start]:
        return self._play_once(seed=0, newcomers=0)

    def estimates(self) -> dict[str, Estimate]:
        found = {uid: self._estimate(uid, starts) for uid, starts in self._starts.items()}
        return {uid: estimate for uid, estimate in found.items() if estimate}

    def _estimate(self, uid: str, starts: Sequence[Start]) -> Estimate | None:
        times = sorted(start.time for start in starts)
        outliers = len(times) // 20
        earliest, likely, latest = times[outliers], times[len(times) // 2], times[-1 - outliers]
        soonest = self._at_the_soonest.get(uid, _NEVER).time
        ended_before = Counter(start.after for start in starts if start.after)
        after = ended_before.most_common(1)[0][0] if ended_before else ""
        if likely == math.inf:  # Newcomers may keep overtaking it, so there is no latest.
            likely, after = self._without_newcomers.get(uid, _NEVER)
        if likely == math.inf:
            return None
        basis = self._bases.get(after) or Basis("retry")
        margin = 0 if basis.source == "deadline" else _MARGIN
        earliest = min(earliest, likely, soonest)
        widened_latest = latest * (1 + margin) - margin * self._now + START_UP_SECONDS
        return Estimate(
            earliest=earliest - margin * (earliest - self._now),
            likely=likely,
            latest=widened_latest if latest < math.inf else None,
            basis=basis,
        )
