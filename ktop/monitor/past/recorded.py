"""The history that a ktop would have kept, had it watched what a recording shows."""

from collections.abc import Iterable

from ktop.model.job import Job
from ktop.monitor.finished_jobs import FinishedJobs
from ktop.monitor.monitor import Monitor
from ktop.monitor.past.job_log import JobLog
from ktop.monitor.past.summary import Past
from ktop.monitor.subscriber import Subscriber
from ktop.sources.history.job_record import JobRecord, merge_into
from ktop.sources.stream import Delete, Moment, Prune, SetState

# Jobs give their own times. Only how long each reason held a job up is as coarse as this.
_SECONDS_BETWEEN_LOOKS = 30


class Replayer(Subscriber):
    def __init__(self, monitor: Monitor) -> None:
        self.now = 0.0
        self._monitor = monitor
        self._finished = FinishedJobs(monitor)
        self._records: dict[str, JobRecord] = {}
        self._log = JobLog(monitor.store, monitor.graph)
        self._log.on_record = self._keep
        self._last_look = 0.0
        self._has_new_jobs = False
        self._is_urgent = False
        monitor.subscribers += [self._log, self]

    def _keep(self, record: JobRecord) -> None:
        merge_into(self._records, record)

    def on_job(self, old: Job | None, new: Job | None) -> None:
        self._has_new_jobs |= not old
        self._is_urgent |= bool(old and not new and not old.outcome)

    def past_of(self, moments: Iterable[Moment], until: float) -> Past:
        for moment in moments:
            if moment.time > until:
                break
            if self.now and moment.time > self.now and self._monitor.is_dirty:
                self._catch_up_before(moment)
            self.now = moment.time
            self._is_urgent |= any(isinstance(change, SetState) for change in moment.changes)
            self._finished.apply(moment.changes)
        self._look()
        ended = {uid: record for uid, record in self._records.items() if record.fate and not record.is_part}
        return Past(ended=ended, spans=self._log.watching.spans)

    def _catch_up_before(self, moment: Moment) -> None:
        if int(moment.time) == int(self.now) and not moment.after_gap:
            return
        self._monitor.assemble(self.now)
        # A job's queue is known only once it has been judged, which must be before it goes.
        may_lose_a_job = self._has_new_jobs and any(isinstance(change, Delete | Prune) for change in moment.changes)
        if self._is_urgent or may_lose_a_job or moment.time - self._last_look > _SECONDS_BETWEEN_LOOKS:
            self._look()

    def _look(self) -> None:
        monitor = self._monitor
        monitor.settle(self.now)
        monitor.picture(self.now)
        self._last_look, self._has_new_jobs, self._is_urgent = self.now, False, False
        finished = [view for view in monitor.views.values() if view.job.outcome]
        self._log.bring_up_to_date(finished, self.now)
        for view in finished:
            if not view.job.live and not monitor.loading:
                self._finished.put_away(view.job.uid)
