"""When waiting jobs will start: each scope is played forward many times, with the rules that give the verdicts."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from heapq import heappop, heappush
from itertools import count
from random import Random

from ktop.model.job import Job
from ktop.model.system import Judgement, Playback
from ktop.monitor.durations import Durations
from ktop.monitor.history import History
from ktop.monitor.picture import Basis, Estimate, JobView

_SOONEST_REFRESH = 2
_LATEST_REFRESH = 30
# Work is bounded by counting, not by the clock, so that a recording gives the same estimates on any machine.
_MOST_PLAYS, _FEWEST_PLAYS = 21, 7
_WORK = 600
_WORK_A_SECOND = 50
_MOST_STEPS = 600
# Submissions may stop at any time, so each play lets in a different number, up to this.
_MOST_NEWCOMERS = 12
# So few plays miss the tails, and the model misses more, so the range reaches this much further each way.
_MARGIN = 0.2
_START_UP_SECONDS = 1


class Estimator:
    def __init__(self, jobs: Mapping[str, Job], history: History) -> None:
        self.estimates: Mapping[str, Estimate] = {}
        self._jobs = jobs
        self._history = history
        self._judgements: dict[Hashable, Judgement] = {}
        self._by_scope: dict[Hashable, dict[str, Estimate]] = {}
        self._due: dict[Hashable, float] = {}
        self._rested: dict[Hashable, float] = {}

    @property
    def next_due(self) -> float | None:
        return min(self._due.values(), default=None)

    def note(self, scope: Hashable, judgement: Judgement) -> None:
        if judgement.play or scope in self._judgements:
            self._judgements[scope] = judgement
            self._due[scope] = self._rested.get(scope, 0)

    def refresh(self, views: Mapping[str, JobView], now: float, everything: bool) -> Iterator[None]:
        durations = Durations(dict(self._history.families), now)
        for scope in [s for s in self._judgements if everything or self._due.get(s, math.inf) <= now]:
            self._due.pop(scope, None)
            judgement, estimates = self._judgements[scope], dict[str, Estimate]()
            if judgement.play:
                forecast = _Forecast(judgement, judgement.play, views, self._jobs, durations, now)
                yield from forecast.fill(estimates)
                self._rested[scope] = now + _SOONEST_REFRESH + forecast.work / _WORK_A_SECOND
                if scope in self._due:
                    self._due[scope] = self._rested[scope]
            elif judgement is self._judgements[scope]:
                del self._judgements[scope]
                self._rested.pop(scope, None)
            if estimates:
                self._due.setdefault(scope, max(self._rested[scope], now + _LATEST_REFRESH))
            if estimates or self._by_scope.pop(scope, {}):
                self._by_scope |= {scope: estimates} if estimates else {}
                self.estimates = {uid: e for found in self._by_scope.values() for uid, e in found.items()}


class _Forecast:
    def __init__(
        self,
        judgement: Judgement,
        play: Callable[[Random], Playback],
        views: Mapping[str, JobView],
        jobs: Mapping[str, Job],
        durations: Durations,
        now: float,
    ) -> None:
        self._play = play
        self._durations = durations
        self._now = now
        self.work = 0
        self._waiting = {
            uid: view.finding
            for uid, own in judgement.findings.items()
            if (view := views.get(uid))
            and view.finding
            and view.finding.verdict == "starts"
            and view.finding.gate == own.gate
        }
        uids = {*judgement.findings, *(judgement.seats or play(Random(0)).holders())} if self._waiting else set()
        self._jobs = {uid: jobs[uid] for uid in sorted(uids) if uid in jobs and jobs[uid].state != "finished"}
        self._ending = {
            uid
            for uid, job in self._jobs.items()
            if not job.stays(uid in views and views[uid].idle and views[uid].needs_a_person)
        }

    def fill(self, estimates: dict[str, Estimate]) -> Iterator[None]:
        bases = {uid: self._durations.basis(self._jobs[uid]) for uid in self._ending}
        if not self._waiting or not any(bases.values()):
            return
        starts: dict[str, list[float]] = {uid: [] for uid in self._waiting}
        enablers: dict[str, Counter[str]] = {uid: Counter() for uid in self._waiting}
        plays = 0
        while plays < _FEWEST_PLAYS or (plays < _MOST_PLAYS and self.work < _WORK):
            played = self._run(Random(plays := plays + 1), newcomers=plays * 5 % (_MOST_NEWCOMERS + 1))
            for uid, times in starts.items():
                time, after = played.get(uid, (math.inf, ""))
                times.append(time)
                enablers[uid][after] += 1
            yield
        # A holder with no basis, or only a deadline, may end at any moment.
        vague = {uid for uid, basis in bases.items() if not basis or basis.source == "deadline"}
        soonest = self._run(Random(0), newcomers=0, ending_now=vague) if vague else {}
        undisturbed = None
        for uid, times in starts.items():
            times.sort()
            outliers = plays // 20
            earliest, likely, latest = times[outliers], times[plays // 2], times[-1 - outliers]
            after = next((other for other, _ in enablers[uid].most_common() if other), "")
            if likely == math.inf:  # newcomers may keep overtaking it, so there is no latest
                undisturbed = self._run(Random(0), newcomers=0) if undisturbed is None else undisturbed
                likely, after = undisturbed.get(uid, (math.inf, ""))
            if likely < math.inf:
                earliest = min(earliest, likely, soonest.get(uid, (math.inf,))[0])
                basis = bases.get(after) or Basis("retry")
                margin = 0 if basis.source == "deadline" else _MARGIN
                earliest, latest = (
                    earliest - margin * (earliest - self._now),
                    latest * (1 + margin) - margin * self._now,
                )
                estimates[uid] = Estimate(
                    earliest, likely, latest + _START_UP_SECONDS if latest < math.inf else None, basis
                )

    def _run(self, random: Random, newcomers: int, ending_now: set[str] | None = None) -> dict[str, tuple[float, str]]:
        """When each job starts, and after whose end."""
        playback, now, serial = self._play(random), self._now, count()
        like = {uid: uid for uid in self._jobs}
        self.work += len(like) // 10
        ends: dict[str, float] = {}
        agenda: list[tuple[float, int, str, Iterator[float] | None]] = []

        def plan(time: float, uid: str, arrivals: Iterator[float] | None = None) -> None:
            if time < math.inf:
                heappush(agenda, (time, next(serial), uid, arrivals))

        def runs(uid: str, length: Callable[[Job, Random], float]) -> None:
            if like.get(uid) in self._ending:
                ends[uid] = now + (
                    0 if ending_now and like[uid] in ending_now else length(self._jobs[like[uid]], random)
                )
                plan(ends[uid], uid)

        for uid in sorted(playback.holders()):
            runs(uid, self._durations.remaining)
        for family, uid in {
            job.family: uid for uid, job in self._jobs.items() if newcomers and uid in self._ending
        }.items():
            arrivals = self._durations.arrivals(family, random)
            plan(next(arrivals, math.inf), uid, arrivals)
        started: dict[str, tuple[float, str]] = {}
        last_end, awaited = "", set(self._waiting)
        for _ in range(_MOST_STEPS):
            self.work += 1
            moves = playback.step(now)
            for uid in moves.evicted:
                ends.pop(uid, None)
            for uid in moves.started:
                wait = self._waiting[uid].until if uid in self._waiting else 0
                started.setdefault(uid, (max(now, wait) + _START_UP_SECONDS, last_end))
                awaited.discard(uid)
                if uid not in ends:
                    runs(uid, lambda job, random: _START_UP_SECONDS + self._durations.whole(job, random))
            if not awaited or not (agenda or moves.again):
                break
            if moves.again and not (agenda and agenda[0][0] < moves.again):
                now = moves.again
                continue
            time, number, uid, upcoming = heappop(agenda)
            now = max(now, time)
            if upcoming:
                like[newcomer := f"{uid}+{number}"] = uid
                playback.submit(newcomer, uid, now)
                plan(next(upcoming), uid, upcoming)
                if len(like) - len(self._jobs) >= newcomers:
                    agenda[:] = sorted(entry for entry in agenda if not entry[3])
            elif ends.get(uid) == time:
                playback.finish(uid)
                last_end = like[uid]
        return started
