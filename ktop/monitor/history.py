"""What happened to jobs and queues while ktop watched, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from ktop.model.job import Job
from ktop.model.queues import Queue, QueueKey
from ktop.model.wording import Wording, preemption_reason
from ktop.monitor.happenings import happenings
from ktop.monitor.past.teardowns import Teardowns
from ktop.monitor.picture import Activity, JobView, Picture, QueueHistory
from ktop.monitor.recent import Observation, Recent
from ktop.monitor.subscriber import FindJob, Subscriber
from ktop.sources.history.job_record import JobRecord
from ktop.sources.history.trends import SECONDS_PER_SAMPLE, Sample, thinned

MAX_ACTIVITY = 2000
_WAITS_KEPT = 100
_TIMELINE_KEPT = 20
_THIN_EVERY = 64


def sample_of(queue: Queue, now: float) -> Sample:
    uses = (meter.used / meter.scale for meter in queue.meters if meter.used is not None and meter.scale)
    return Sample(now, max(uses, default=None), queue.jobs.waiting)


class History(Subscriber):
    """What it adds to a picture is copied only after it has changed, so that successive pictures share it."""

    def __init__(self, wordings: Sequence[Wording], teardowns: Teardowns) -> None:
        self._teardowns = teardowns
        self._wordings = wordings
        self._stand_ins: dict[str, JobView] = {}
        """How the feed last saw each job that is being deleted."""
        self._is_watching = False
        """False while loading, when a job that appears is not news."""
        self._numbers = count(1)
        self._activity: deque[Activity] = deque(maxlen=MAX_ACTIVITY)
        self._timelines: dict[str, tuple[Activity, ...]] = {}
        self._waits: dict[QueueKey, Recent] = {}
        self._samples: dict[QueueKey, list[Sample]] = {}
        self._changed_queues: set[QueueKey] = set()
        self._has_new_activity = False
        self._published_queues: Mapping[QueueKey, QueueHistory] = {}
        self._published_activity: Sequence[Activity] = ()
        self._published_timelines: Mapping[str, tuple[Activity, ...]] = {}

    def on_settled(self, is_complete: bool) -> None:
        self._is_watching = is_complete

    def on_view(self, old: JobView | None, new: JobView | None, now: float, find_job: FindJob) -> None:
        real_job = new.job if new else None
        if new:
            new = self._teardowns.as_it_stood(new)
        if old:
            old = self._stand_ins.pop(old.job.uid, old)
        if new and new.job is not real_job:
            self._stand_ins[new.job.uid] = new
        if not (view := new or old):
            return
        if new and new.queue and new.job.started and not (old and old.job.started) and new.job.ends is not False:
            self._note_wait(new.queue, new.job.uid, new.job.created, new.job.started)
        if self._is_watching:
            for what, detail in happenings(old, new):
                job = view.job
                activity = Activity(
                    number=next(self._numbers),
                    time=now,
                    what=what,
                    uid=job.uid,
                    namespace=job.namespace,
                    name=job.name,
                    family=job.family,
                    detail=detail,
                    by=_preemptor(job, find_job) if what == "preempted" else "",
                    why=preemption_reason(self._wordings, detail) if what == "preempted" else None,
                )
                self._add(activity)
        if not new and view.job.uid in self._timelines:
            del self._timelines[view.job.uid]
            self._has_new_activity = True

    def remember(self, ended: Iterable[JobRecord]) -> None:
        """Counts the waits of jobs that finished before it began."""
        for record in ended:
            if record.request.queue and record.started and record.ending:
                self._note_wait(QueueKey(*record.request.queue), record.uid, record.submitted, record.started)

    def _note_wait(self, queue: QueueKey, uid: str, submitted: float, started: float) -> None:
        waits = self._waits.setdefault(queue, Recent(_WAITS_KEPT))
        if waits.add(Observation(started, uid, max(0, started - submitted))):
            self._changed_queues.add(queue)

    def _add(self, activity: Activity) -> None:
        self._activity.append(activity)
        self._timelines[activity.uid] = (*self._timelines.get(activity.uid, ()), activity)[-_TIMELINE_KEPT:]
        self._has_new_activity = True

    def on_queue(self, key: QueueKey, queue: Queue | None, now: float) -> None:
        self._changed_queues.add(key)
        if not queue:
            self._samples.pop(key, None)
            self._waits.pop(key, None)
            return
        sample = sample_of(queue, now)
        samples = self._samples.setdefault(key, [])
        last = samples[-1] if samples else None
        if last and last.time // SECONDS_PER_SAMPLE == now // SECONDS_PER_SAMPLE:
            samples[-1] = sample._replace(time=last.time)
        elif not last or (last.use, last.waiting) != (sample.use, sample.waiting):
            samples.append(sample)
            if len(samples) % _THIN_EVERY == 0:
                self._samples[key] = thinned(samples, now)

    def added_to(self, picture: Picture) -> Picture:
        if self._changed_queues:
            self._publish_queues()
        if self._has_new_activity:
            self._published_activity, self._published_timelines = tuple(self._activity), dict(self._timelines)
            self._has_new_activity = False
        return replace(
            picture,
            history=self._published_queues,
            activity=self._published_activity,
            timelines=self._published_timelines,
        )

    def _publish_queues(self) -> None:
        queues = {key: past for key, past in self._published_queues.items() if key not in self._changed_queues}
        for key in self._changed_queues & self._samples.keys():
            waits = sorted(wait.value for wait in self._waits.get(key, ()))
            queues[key] = QueueHistory(tuple(self._samples[key]), tuple(waits))
        self._published_queues = queues
        self._changed_queues = set()


def _preemptor(job: Job, find_job: FindJob) -> str:
    preemptor = find_job(job.eviction.by) if job.eviction and job.eviction.by else None
    return f"{preemptor.namespace}/{preemptor.name}" if preemptor else ""
