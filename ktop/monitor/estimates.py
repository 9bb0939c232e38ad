"""When waiting jobs will start: each scope is played forward many times, by the scheduler that gives its verdicts."""

import math
from collections.abc import Hashable, Iterator, Mapping
from functools import cache

from ktop.model.job import Job
from ktop.model.system import Judgement
from ktop.monitor.durations import Durations
from ktop.monitor.forecast import Forecast, cast_of
from ktop.monitor.learning.experience import Experience, Prediction
from ktop.monitor.paired_durations import PairedDurations
from ktop.monitor.picture import Estimate, JobView

_SOONEST_REFRESH = 2
_LATEST_REFRESH = 30
_WORK_A_SECOND = 50


class Estimator:
    """Keeps every scope's estimates, and refreshes each no more often than its cost allows."""

    def __init__(self, jobs: Mapping[str, Job], experience: Experience) -> None:
        self.estimates: Mapping[str, Estimate] = {}
        self._jobs = jobs
        self._experience = experience
        self._judgements: dict[Hashable, Judgement] = {}
        self._by_scope: dict[Hashable, dict[str, Prediction]] = {}
        self._due: dict[Hashable, float] = {}
        self._rests_until: dict[Hashable, float] = {}
        self._inherited: Mapping[Hashable, Judgement] = {}
        """In a fork, the judgements that its original had."""

    def fork(self, jobs: Mapping[str, Job], experience: Experience) -> "Estimator":
        """It keeps the present estimates of any scope that is not judged again."""
        fork = Estimator(jobs, experience)
        fork.estimates = self.estimates
        fork._by_scope = dict(self._by_scope)
        fork._inherited = {**self._inherited, **self._judgements}
        return fork

    def durations(self, now: float) -> Durations:
        return Durations(self._experience.past_runs, now)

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
        durations, calibration_of = self.durations(now), cache(self._experience.calibration)
        for scope in [scope for scope in self._judgements if everything or self._due.get(scope, math.inf) <= now]:
            self._due.pop(scope, None)
            judgement = self._judgements[scope]
            if not judgement.new_scheduler:
                del self._judgements[scope]
                self._rests_until.pop(scope, None)
                self._publish(scope, {})
                continue
            cast = cast_of(judgement, judgement.new_scheduler, views, self._jobs)
            forecast = Forecast(judgement.new_scheduler, cast, durations, now)
            yield from forecast.play()
            predictions = forecast.predictions(calibration_of)
            self._rests_until[scope] = now + _SOONEST_REFRESH + forecast.work / _WORK_A_SECOND
            if scope in self._due:
                self._due[scope] = self._rests_until[scope]
            elif predictions:
                self._due[scope] = max(self._rests_until[scope], now + _LATEST_REFRESH)
            self._publish(scope, predictions)
        if self._by_scope and self._experience.wants_notes(now):
            self._experience.note_some(self._predictions(), self._jobs, now)

    def compare(
        self, original: "Estimator", views: Mapping[str, JobView], original_views: Mapping[str, JobView], now: float
    ) -> Iterator[None]:
        """Estimates what has changed in a fork, there and in its original, with each job drawing the same in both."""
        past_runs, calibration_of = self._experience.past_runs, cache(self._experience.calibration)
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
                cast = cast_of(judged, judged.new_scheduler, side_views, side._jobs)
                forecast = Forecast(judged.new_scheduler, cast, PairedDurations(past_runs, now), now)
                yield from forecast.play(plays)
                plays = forecast.plays or None
                side._publish(scope, forecast.predictions(calibration_of))

    def _publish(self, scope: Hashable, predictions: dict[str, Prediction]) -> None:
        if predictions:
            self._by_scope[scope] = predictions
        elif not self._by_scope.pop(scope, None):
            return
        self.estimates = {uid: prediction.shown for uid, prediction in self._predictions().items()}

    def _predictions(self) -> dict[str, Prediction]:
        return {uid: each for found in self._by_scope.values() for uid, each in found.items()}
