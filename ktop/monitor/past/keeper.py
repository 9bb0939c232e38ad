"""Keeps the history of a live cluster: reads the store at the start, and adds to it in batches."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from ktop.model.queues import Queue, QueueKey
from ktop.monitor.history import History, sample_of
from ktop.monitor.learning.records import PastEstimate, PastRun, TrackRecord
from ktop.monitor.monitor import Monitor
from ktop.monitor.past.archive import Archive
from ktop.monitor.past.hindsight import Hindsight
from ktop.monitor.past.job_log import MOST_RECALLED, JobLog
from ktop.monitor.past.lessons import lesson_of, read_lessons
from ktop.monitor.past.missing import gone_before
from ktop.monitor.past.verdict_log import VerdictLog
from ktop.monitor.picture import Picture
from ktop.monitor.session import until_set
from ktop.monitor.subscriber import Subscriber
from ktop.sources.history import reading
from ktop.sources.history.entries import Batch, JobQuery, Score, Span
from ktop.sources.history.job_record import JobRecord, QueueName
from ktop.sources.history.trends import SECONDS_PER_SAMPLE, Sample

_SECONDS_BETWEEN_WRITES = 10
_SECONDS_AFTER_A_FAULT = 60
_LONGEST_SILENCE = 60
_LONGEST_WAIT_FOR_THE_SCREEN = 30
# At a checkpoint every unfinished job is written again, so a large cluster has fewer of them.
_SECONDS_BETWEEN_CHECKPOINTS = 60
_CHECKPOINT_SECONDS_PER_JOB = 0.03
_JOBS_BETWEEN_PAUSES = 200
_LARGEST_BACKLOG = 50_000
_CLOSING_SECONDS = 0.8


class Keeper(Subscriber):
    """With no archive it remembers only what it sees, in memory. All of it runs on the monitor's thread."""

    def __init__(self, monitor: Monitor, clock: Callable[[], float], archive: Archive | None) -> None:
        self.archive = archive
        self.log = JobLog(monitor.store, monitor.graph, has_store=archive is not None)
        self.log.watching.is_one_look = True
        self.may_read = asyncio.Event()
        """Cleared while the screen starts, since Python's threads take turns and reading would slow that down."""
        self.may_read.set()
        self._on_news: Callable[[], None] = lambda: None
        self._monitor = monitor
        self._clock = clock
        self._hindsight = Hindsight([system.wording for system in monitor.systems])
        self._verdicts = VerdictLog(self.log.watching, clock, lambda each: self._batch.predictions.append(each))
        self._batch = Batch()
        self._samples: dict[QueueKey, list[Sample]] = {}
        self._stored_spans: list[Span] = []
        self._score = Score()
        self._estimates = TrackRecord()
        self._checkpoint = 0.0
        self._searched_for_missing = 0.0
        self._query_changed = asyncio.Event()
        if archive:
            self.log.on_record = lambda record: self._batch.add_job(record)
            monitor.experience.run_listeners.append(self._keep_lesson)
            monitor.experience.estimate_listeners.append(self._keep_lesson)
        monitor.subscribers += [self.log, self]

    def _keep_lesson(self, past: PastRun | PastEstimate) -> None:
        """One that is dated by when a job was found to be gone would teach a wrong length after a gap."""
        has_its_own_time = past.outcome != "deleted" if isinstance(past, PastRun) else past.has_started
        if has_its_own_time or self.log.watching.current:
            self._batch.lessons.append(lesson_of(past))

    def on_queue(self, key: QueueKey, queue: Queue | None, now: float) -> None:
        if queue and self.archive and self.log.watching.sees_queues:
            samples = self._samples.setdefault(key, [])
            if samples and samples[-1].time // SECONDS_PER_SAMPLE == now // SECONDS_PER_SAMPLE:
                now = samples.pop().time
            samples.append(sample_of(queue, now))

    def added_to(self, picture: Picture) -> Picture:
        if not self.archive:
            return picture
        spans = [*self._stored_spans, *picture.past.spans]
        past = replace(
            picture.past, spans=spans, store=self.archive.state, score=self._score, estimates=self._estimates
        )
        return dataclasses.replace(picture, past=past)

    def begin_watching(self, is_narrowed: bool) -> None:
        """To be called before anything is loaded. A narrowed session may have wrong verdicts, and they are not kept."""
        self.log.watching.is_one_look = False
        self.log.watching.longest_silence = _LONGEST_SILENCE
        self.log.watching.sees_queues = not is_narrowed
        if not is_narrowed:
            self.add_hindsight()
            if self.archive:
                self._monitor.subscribers.append(self._verdicts)

    def add_hindsight(self) -> None:
        """To be called before anything is loaded."""
        self._monitor.subscribers.append(self._hindsight)

    async def run(self, on_news: Callable[[], None]) -> None:
        """Until it is cancelled, when it saves what it can within a second. `on_news` asks for a new picture."""
        self._on_news = on_news
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_time())
                if self.archive:
                    tasks.create_task(self._keep_reading(self.archive))
                    tasks.create_task(self._keep_writing(self.archive))
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await self._close()

    async def _close(self) -> None:
        self._verdicts.tick(self._clock(), is_last=True)
        # No listener has heard of the estimates of jobs that still wait.
        for estimate in self._monitor.experience.past_estimates():
            self._keep_lesson(estimate)
        await self.save()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_WRITES)
            self.tick()

    def tick(self) -> None:
        if not self._monitor.is_dirty:
            self.log.watching.on_settled()
        self.log.watching.advance(self._clock())
        self._verdicts.tick(self._clock())

    def recall(self, query: JobQuery) -> None:
        """Brings the latest stored jobs that match into the pictures."""
        self.may_read.set()
        if query != self.log.query:
            self.log.query = query
            self._query_changed.set()

    async def _keep_reading(self, archive: Archive) -> None:
        await until_set(self.may_read, _LONGEST_WAIT_FOR_THE_SCREEN)
        while True:
            await self.teach_estimates()
            await self.look_back()
            if not archive.state.read_fault:
                break
            await asyncio.sleep(_SECONDS_AFTER_A_FAULT)
        while True:
            await self._query_changed.wait()
            self._query_changed.clear()
            self._remember(await archive.jobs(self.log.query, MOST_RECALLED))

    async def teach_estimates(self) -> None:
        if self.archive:
            runs, estimates = await self.archive.read(read_lessons, (list[PastRun](), list[PastEstimate]()))
            self._monitor.experience.learn(runs, estimates)
            if runs or estimates:
                self._monitor.estimate_again()

    async def look_back(self) -> None:
        """It reads a bounded amount, however much is stored."""
        if not (archive := self.archive):
            return
        ended = await archive.jobs(JobQuery(), MOST_RECALLED)
        self._stored_spans = await archive.read(reading.spans, [])
        self._hindsight.remember(ended, await archive.read(reading.trends, {}), self._stored_spans)
        for subscriber in self._monitor.subscribers:
            if isinstance(subscriber, History):
                subscriber.remember(ended)
        await self._read_scores(archive)
        self._remember(ended)

    async def _read_scores(self, archive: Archive) -> None:
        self._score = await archive.read(reading.score, self._score)
        self._estimates = self._monitor.experience.track_record()

    def _remember(self, newest_first: list[JobRecord]) -> None:
        self.log.remember(reversed(newest_first), has_more=len(newest_first) == MOST_RECALLED)
        self._on_news()

    async def _keep_writing(self, archive: Archive) -> None:
        while True:
            await asyncio.sleep(_SECONDS_AFTER_A_FAULT if archive.state.write_fault else _SECONDS_BETWEEN_WRITES)
            state = archive.state
            changes_the_scores = bool(self._batch.predictions or self._batch.lessons)
            pause = max(_SECONDS_BETWEEN_CHECKPOINTS, _CHECKPOINT_SECONDS_PER_JOB * len(self._monitor.views))
            if abs(self._clock() - self._checkpoint) >= pause:
                await self.save()
            else:
                await self._write(archive)
            if changes_the_scores:
                await self._read_scores(archive)
            if changes_the_scores or archive.state != state:
                self._on_news()

    async def save(self) -> None:
        """A checkpoint. The time until now counts as watched only once every job has been written up to now."""
        if not self.archive:
            return
        # What has happened goes first, in case there is no time for the rest.
        is_writable = await self._write(self.archive)
        await self.note_every_job()
        is_writable = is_writable and await self._write(self.archive)
        await self._search_for_missing_jobs(self.archive)
        if is_writable:
            await self._write(self.archive)

    async def note_every_job(self) -> None:
        now = self._checkpoint = self._clock()
        self.log.watching.advance(now)
        spans = self.log.watching.spans
        uids, views = list(self._monitor.views), self._monitor.views
        for first in range(0, len(uids), _JOBS_BETWEEN_PAUSES):
            some = uids[first : first + _JOBS_BETWEEN_PAUSES]
            self.log.bring_up_to_date([views[uid] for uid in some if uid in views], self._clock())
            await asyncio.sleep(0)
        for key, samples in self._samples.items():
            self._batch.add_trend(QueueName(*key), samples)
        self._samples = {}
        self._batch.spans |= {span.start: span for span in spans}

    def known_jobs(self) -> list[JobRecord]:
        """What it has noted, whether or not the store took it."""
        return [*self.log.records.values(), *self._batch.jobs.values()]

    async def _write(self, archive: Archive) -> bool:
        batch, self._batch = self._batch, Batch()
        is_written = not batch
        try:
            is_written = is_written or await archive.write(batch, self._clock())
        finally:
            if not is_written:
                self._put_back(batch)
        return is_written

    def _put_back(self, batch: Batch) -> None:
        backlog = Batch()
        if len(batch) <= _LARGEST_BACKLOG:
            backlog.absorb(batch)
        else:  # What is dropped must show as a gap.
            self.log.watching.stop(0)
            self.log.watching.earlier.clear()
        backlog.absorb(self._batch)
        self._batch = backlog

    async def _search_for_missing_jobs(self, archive: Archive) -> None:
        """Once in each span, for those that went before it."""
        span = self.log.watching.current
        if not span or span.start == self._searched_for_missing:
            return
        unended = await archive.jobs(JobQuery(ended=False, besides=frozenset(self._monitor.jobs)))
        if not self.log.watching.current:
            return
        for record in gone_before(span.start, unended, self._monitor):
            self._batch.add_job(record)
            self.log.remember([record])
        if not archive.state.read_fault:
            self._searched_for_missing = span.start
        self._on_news()

    async def examine(self) -> None:
        """For `doctor`: tries a write, and looks through the whole store."""
        if not self.archive:
            return
        await self.archive.read(reading.check, None)
        if not self.archive.state.read_fault:
            await self.save()
            self._stored_spans = await self.archive.read(reading.spans, [])
            await self._read_scores(self.archive)
            size = await self.archive.read(reading.size, None)
            self.archive.state = replace(self.archive.state, size=size)
