"""Fills the activity feed and the charts for the time before ktop started: from the store, and from the objects."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest

from msgspec.structs import replace

from ktop.model.job import Job
from ktop.model.queues import Queue, QueueKey
from ktop.model.wording import Wording, preemption_reason
from ktop.monitor.happenings import Told, told_by_job, told_by_record
from ktop.monitor.history import MAX_ACTIVITY
from ktop.monitor.past.earlier_trends import patched, trend_from_jobs
from ktop.monitor.past.watching import Period, gaps_in, watched
from ktop.monitor.picture import Activity, JobView, Picture, QueueHistory
from ktop.monitor.subscriber import FindJob, Subscriber
from ktop.sources.history.entries import Span
from ktop.sources.history.job_record import JobRecord, QueueName
from ktop.sources.history.trends import WEEK, Sample


class Hindsight(Subscriber):
    """It must come after History, to whose part of a picture it adds. Its activities have numbers of 0 and below."""

    def __init__(self, wordings: Sequence[Wording]) -> None:
        self._wordings = wordings
        self._is_loading = True
        self._began = 0.0
        self._first_jobs: dict[str, Job] = {}
        self._first_queues: dict[QueueKey, Queue] = {}
        self._told: list[Told] = []
        self._worked_out: dict[QueueKey, list[Sample]] = {}
        self._stored_records: Sequence[JobRecord] = ()
        self._stored_trends: Mapping[QueueName, Sequence[Sample]] = {}
        self._watched: list[Period] = []
        self._is_due = True
        self._activity: tuple[Activity, ...] = ()
        self._samples: dict[QueueKey, tuple[Sample, ...]] = {}
        self._feeds: tuple[Sequence[Activity], Sequence[Activity]] | None = None
        """The last one that it was given, and what it made of that. So too for each queue's history."""
        self._histories: dict[QueueKey, tuple[QueueHistory, QueueHistory]] = {}

    def on_view(self, old: JobView | None, new: JobView | None, now: float, find_job: FindJob) -> None:
        if self._is_loading and new:
            self._first_jobs[new.job.uid] = new.job
            self._began = now

    def on_queue(self, key: QueueKey, queue: Queue | None, now: float) -> None:
        if self._is_loading and queue:
            self._first_queues[key] = queue
            self._began = now

    def on_settled(self, is_complete: bool) -> None:
        if is_complete and self._is_loading:
            self._is_loading = False
            self._read_the_objects()

    def remember(
        self, records: Sequence[JobRecord], trends: Mapping[QueueName, Sequence[Sample]], spans: Iterable[Span]
    ) -> None:
        self._stored_records, self._stored_trends = records, trends
        self._watched = watched(span for span in spans if span.saw_queues)
        self._is_due = True

    def added_to(self, picture: Picture) -> Picture:
        if self._is_loading:
            return picture
        if self._is_due:
            self._look_back(picture)
        if not self._feeds or self._feeds[0] is not picture.activity:
            self._feeds = picture.activity, (*self._activity, *picture.activity)[-MAX_ACTIVITY:]
        if picture.time - self._began > WEEK:
            return dataclasses.replace(picture, activity=self._feeds[1])
        self._histories = {key: self._lengthened(key, history) for key, history in picture.history.items()}
        histories = {key: longer for key, (_, longer) in self._histories.items()}
        return dataclasses.replace(picture, activity=self._feeds[1], history=histories)

    def _lengthened(self, key: QueueKey, history: QueueHistory) -> tuple[QueueHistory, QueueHistory]:
        known = self._histories.get(key)
        if known and known[0] is history:
            return known
        earlier = (sample for sample in self._samples.get(key, ()) if sample.time < history.samples[0].time)
        return history, replace(history, samples=(*earlier, *history.samples))

    def _look_back(self, picture: Picture) -> None:
        self._began = self._began or picture.time
        stored = (told for record in self._stored_records for told in told_by_record(record))
        # An object tells only of its last eviction, and a record may have an earlier start than the object has now.
        unique = {(told.uid, told.what, told.time): told for told in (*self._told, *stored) if told.time <= self._began}
        latest = nlargest(MAX_ACTIVITY, unique.values(), key=Told.in_order)
        self._activity = tuple(self._as_activity(told, -age) for age, told in enumerate(latest))[::-1]

        gaps = gaps_in(self._watched, self._began - WEEK, self._began)
        for key, worked_out in self._worked_out.items():
            self._samples[key] = patched(self._stored_trends.get(QueueName(*key), ()), worked_out, gaps)
        self._feeds, self._histories, self._is_due = None, {}, False

    def _read_the_objects(self) -> None:
        jobs, self._first_jobs = self._first_jobs, {}
        told = (each for job in jobs.values() for each in told_by_job(job))
        self._told = nlargest(MAX_ACTIVITY, told, key=Told.in_order)
        for key, queue in self._first_queues.items():
            members = [jobs[uid] for uid in queue.jobs.uids if uid in jobs]
            self._worked_out[key] = trend_from_jobs(queue, members, self._began)
        self._first_queues = {}

    def _as_activity(self, told: Told, number: int) -> Activity:
        return Activity(
            number=number,
            time=told.time,
            what=told.what,
            uid=told.uid,
            namespace=told.family.namespace,
            name=told.name,
            family=told.family,
            detail=told.detail,
            by=told.by,
            why=preemption_reason(self._wordings, told.detail) if told.what == "preempted" else None,
        )
