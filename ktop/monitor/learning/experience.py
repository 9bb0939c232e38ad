"""All that estimates have learned on one cluster."""

from collections.abc import Callable, Iterable, Mapping
from heapq import nlargest
from random import Random
from typing import NamedTuple

from ktop.model.job import Job
from ktop.monitor.learning.calibration import Calibration, calibration_from
from ktop.monitor.learning.past_estimates import PastEstimates, track_record_of
from ktop.monitor.learning.past_runs import PastRuns, Submission, profile_of
from ktop.monitor.learning.records import EstimateKind, PastEstimate, PastRun, TrackRecord
from ktop.monitor.picture import Estimate
from ktop.monitor.subscriber import Subscriber

MOST_RUNS_AT_ONCE = 10_000
# Estimates that are made close together miss together, so noting more of them would teach nothing.
_SECONDS_BETWEEN_NOTES = 15 * 60
_NOTES_AT_ONCE = 3


class Prediction(NamedTuple):
    """An estimate, with what is needed to learn from it."""

    made: float
    kind: EstimateKind
    unadjusted: Estimate
    shown: Estimate


class Experience(Subscriber):
    """It is bounded in size, but for one entry for each job that runs."""

    def __init__(self) -> None:
        self.now = 0.0
        """The monitor keeps it up to date, since a deletion comes with no time of its own."""
        self.past_runs = PastRuns()
        self.run_listeners: list[Callable[[PastRun], None]] = []
        """Each hears of every run that is seen to have ended, but not of those that `learn` is given."""
        self.estimate_listeners: list[Callable[[PastEstimate], None]] = []
        """Each hears of a noted estimate once its job has started or gone."""
        self._past_estimates = PastEstimates()
        self._next_note = 0.0

    def copy(self) -> "Experience":
        """It shares every record with this one, and has no listeners."""
        copy = Experience()
        copy.now, copy._next_note = self.now, self._next_note
        copy.past_runs, copy._past_estimates = self.past_runs.copy(), self._past_estimates.copy()
        return copy

    def learn(self, runs: Iterable[PastRun] = (), estimates: Iterable[PastEstimate] = ()) -> None:
        """Takes records that were kept earlier, in any order. One that is known already counts once."""
        for run in reversed(nlargest(MOST_RUNS_AT_ONCE, runs, key=lambda run: (run.finished, run.uid))):
            self.past_runs.add_run(run)
        self._past_estimates.add_closed(estimates)

    def past_estimates(self) -> list[PastEstimate]:
        """With those whose jobs still wait, which no listener has heard of yet."""
        return self._past_estimates.as_of(self.now)

    def track_record(self) -> TrackRecord:
        return track_record_of(self.past_estimates())

    def calibration(self, kind: EstimateKind) -> Calibration:
        return calibration_from([each for each in self.past_estimates() if each.kind == kind])

    # Jobs

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if old and _is_running(old):
            self.past_runs.remove_running(profile_of(old), old.uid)
        if new and _is_running(new):
            self.past_runs.add_running(profile_of(new), new.uid, new.started)
        if new and new.ends is not False and (not old or profile_of(old) != profile_of(new)):
            self.past_runs.add_submission(Submission(new.created, new.uid, profile_of(new)))
        if new and _has_run(new) and not (old and _has_run(old)):
            self._add_run(new, new.finished)
        elif old and not new and _is_running(old):
            self._add_run(old, self.now)
        if new and new.started:
            self._close_estimates(new.uid, new.started, has_started=True)
        elif old and (not new or new.outcome):
            self._close_estimates(old.uid, self.now, has_started=False)

    def _add_run(self, job: Job, finished: float) -> None:
        run = PastRun(
            uid=job.uid,
            user=job.user,
            namespace=job.namespace,
            queue=profile_of(job).queue,
            family=job.family.name,
            size=job.requests,
            submitted=job.created,
            started=job.started,
            finished=finished,
            outcome=job.outcome or "deleted",
        )
        if self.past_runs.add_run(run):
            for listener in self.run_listeners:
                listener(run)

    def _close_estimates(self, uid: str, time: float, has_started: bool) -> None:
        for closed in self._past_estimates.close(uid, time, has_started):
            for listener in self.estimate_listeners:
                listener(closed)

    # Estimates

    def wants_notes(self, now: float) -> bool:
        return now >= self._next_note and self._past_estimates.has_room

    def is_worth_a_note(self, job: Job, now: float) -> bool:
        """A job is noted again only once its wait has doubled, so that one long wait does not fill the record."""
        last = self._past_estimates.last_made(job.uid)
        return job.state == "waiting" and not job.started and (last is None or now - last >= last - job.created)

    def note_some(self, predictions: Mapping[str, Prediction], jobs: Mapping[str, Job], now: float) -> None:
        uids = sorted(uid for uid in predictions if uid in jobs and self.is_worth_a_note(jobs[uid], now))
        if uids:
            self._next_note = now + _SECONDS_BETWEEN_NOTES
        for uid in Random(now).sample(uids, min(_NOTES_AT_ONCE, len(uids))):
            made, kind, unadjusted, shown = predictions[uid]
            note = PastEstimate(
                uid=uid,
                made=made,
                kind=kind,
                earliest=shown.earliest,
                likely=shown.likely,
                latest=shown.latest,
                unadjusted_earliest=unadjusted.earliest,
                unadjusted_latest=unadjusted.latest,
                waited_until=made,
            )
            self._past_estimates.open(note)


def _is_running(job: Job) -> bool:
    return bool(job.started) and job.ends is not False and job.state in ("running", "partial")


def _has_run(job: Job) -> bool:
    return job.ends is not False and job.outcome is not None and 0 < job.started < job.finished
