"""Estimates that a replay makes on its way and shows to nobody, so that it has a record of misses when it arrives."""

from collections.abc import Mapping
from functools import cache
from random import Random

from ktop.model.job import Job
from ktop.model.store import Store
from ktop.monitor.durations import Durations
from ktop.monitor.forecast import Forecast, cast_of
from ktop.monitor.gates import Gates
from ktop.monitor.learning.experience import Experience
from ktop.monitor.views import Clock, ViewMaker

# Work is counted in steps of a play. This keeps it to a small share of the time that it takes to read a recording.
_WORK_PER_CHANGE = 0.2
_WORK_TO_JUDGE_A_JOB = 1
_SECONDS_BETWEEN_LOOKS = 15 * 60
# At some looks nobody waits.
_LOOKS_PER_REHEARSAL = 2


class Rehearsals:
    """They judge in forks of the monitor's tables, so that no verdict depends on whether there was one."""

    def __init__(
        self, experience: Experience, jobs: Mapping[str, Job], store: Store, gates: Gates, view_maker: ViewMaker
    ) -> None:
        self._experience = experience
        self._jobs = jobs
        self._store = store
        self._gates = gates
        self._view_maker = view_maker
        self._work_allowed = 0.0
        self._work_done = 0
        self._work_of_the_last = 0
        self._began: float | None = None
        self._next_look = 0.0

    def note_change(self) -> None:
        self._work_allowed += _WORK_PER_CHANGE

    def rehearse_if_due(self, now: float) -> None:
        """Each time is fixed in advance. Rehearsing as soon as the work allowed it would sample only busy moments."""
        if self._began is None:
            self._began, self._next_look = now, now + _SECONDS_BETWEEN_LOOKS
        if now < self._next_look:
            return
        work_to_judge = _WORK_TO_JUDGE_A_JOB * len(self._jobs)
        if self._work_done + work_to_judge <= self._work_allowed and self._experience.wants_notes(now):
            waiting = sorted(uid for uid, job in self._jobs.items() if self._experience.is_worth_a_note(job, now))
            if waiting:
                self._work_of_the_last = work_to_judge + self._rehearse(Random(now).choice(waiting), now)
                self._work_done += self._work_of_the_last
        seconds_per_work = (now - self._began) / max(1, self._work_allowed)
        seconds_to_afford_another = self._work_of_the_last * seconds_per_work
        self._next_look = now + max(_SECONDS_BETWEEN_LOOKS, seconds_to_afford_another / _LOOKS_PER_REHEARSAL)

    def _rehearse(self, uid: str, now: float) -> int:
        """Forecasts the scopes in which that job waits, and returns the work that this took."""
        gates = self._gates.fork(self._store)
        gates.judge(self._jobs, set(), now)
        view_maker, clock = self._view_maker.fork(gates), Clock(now, seen_until=now, is_loading=False)
        durations = Durations(self._experience.past_runs, now)
        work = 0
        for judgement in gates.judgements_of(uid):
            if not judgement.new_scheduler or uid not in judgement.findings:
                continue
            uids = {*judgement.findings, *judgement.positions} & self._jobs.keys()
            views = {each: view_maker.view_of(self._jobs[each], None, clock) for each in uids}
            cast = cast_of(judgement, judgement.new_scheduler, views, self._jobs)
            forecast = Forecast(judgement.new_scheduler, cast, durations, now)
            for _ in forecast.play():
                pass
            predictions = forecast.predictions(cache(self._experience.calibration))
            self._experience.note_some(predictions, self._jobs, now)
            work += forecast.work
        return work
