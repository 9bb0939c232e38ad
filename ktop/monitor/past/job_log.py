"""Keeps a record of each job as it changes, and of the latest that have ended."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from heapq import nlargest

from msgspec.structs import replace

from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.model.job import Job
from ktop.model.owners import OwnerGraph
from ktop.model.store import Store
from ktop.monitor.past.gpu_stretches import GpuStretches
from ktop.monitor.past.records import bare_record, held_on_nodes, models_under, record_of
from ktop.monitor.past.summary import Past
from ktop.monitor.past.watching import Watching
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.progress import Progress, is_being_torn_down
from ktop.monitor.subscriber import FindJob, Subscriber
from ktop.sources.history.entries import JobQuery
from ktop.sources.history.job_record import JobRecord, merge_into
from ktop.sources.history.stretches import Figures, Stretch, Stretches, clipped
from ktop.sources.stream import Change, SetState

MOST_RECALLED = 1000
_MOST_ENDED_WITH_NO_STORE = 3000
# Choosing which to forget takes a sort, so it waits until there are this many.
_FORGOTTEN_AT_ONCE = 50


def _reason(view: JobView) -> str:
    finding = view.finding
    if not finding or view.job.state != "waiting" or finding.cause == "loading":
        return ""
    return f"{finding.verdict}/{finding.cause}"


class JobLog(Subscriber):
    """A job costs almost nothing until it changes or is asked for, so a large cluster opens no slower."""

    def __init__(self, store: Store, graph: OwnerGraph, has_store: bool = False) -> None:
        """It keeps fewer ended jobs if the others can be recalled from a store."""
        self.query = JobQuery()
        """The latest ended jobs that match are kept, besides the latest of all."""
        self.watching = Watching(store)
        self.on_record: Callable[[JobRecord], None] = lambda record: None
        """It is given each job's present state, with only the stretches that are new."""
        self.records: dict[str, JobRecord] = {}
        """Of the jobs that are still there, once they have been noted."""
        self._store = store
        self._graph = graph
        self._gpus = GpuStretches()
        self._now = 0.0
        self._noted_until: dict[str, float] = {}
        self._progress: dict[str, Progress] = {}
        self._gone: dict[str, Job] = {}
        self._found_finished: set[str] = set()
        """Jobs that had finished when they were first seen, until the next picture."""
        self._ended: dict[str, JobRecord] = {}
        self._published: Mapping[str, JobRecord] | None = None
        self._is_cut = False
        self._most_ended = MOST_RECALLED if has_store else _MOST_ENDED_WITH_NO_STORE
        self._forget_beyond = self._most_ended + _FORGOTTEN_AT_ONCE

    def on_change(self, change: Change, old: Stored | None) -> None:
        if isinstance(change, SetState):
            self.watching.on_state()

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if old and old.uid not in self._progress:
            self._progress[old.uid] = Progress(old, self._store)
        if old and not new:
            self._gone[old.uid] = old
        elif new:
            self._gone.pop(new.uid, None)
            if progress := self._progress.get(new.uid):
                progress.observe(new)

    def on_view(self, old: JobView | None, new: JobView | None, now: float, find_job: FindJob) -> None:
        self._now = now
        self.watching.advance(now)
        if new and not old and not self.watching.current:
            self._noted_until[new.job.uid] = now
            if new.job.outcome:
                self._found_finished.add(new.job.uid)
        elif new and not (old and old.job is new.job and _reason(old) == _reason(new)):
            self._note(old or new, new)
        elif old and not new:
            self._note(old, old)

    def on_settled(self, is_complete: bool) -> None:
        """A job may come and go between two views, so its going is dealt with here."""
        for job in self._gone.values():
            self._note_gone(job)
        self._gone = {}
        self.watching.on_settled()

    def bring_up_to_date(self, views: Iterable[JobView], now: float) -> None:
        self._now = now
        self.watching.advance(now)
        for view in views:
            is_at_rest = view.job.outcome and not view.job.live and view.job.uid in self.records
            if not is_at_rest:
                self._note(view, view)

    def _note(self, before: JobView, view: JobView) -> None:
        """`before` is how the job has been since it was last noted."""
        uid, now = view.job.uid, self._now
        progress = self._progress.get(uid) or Progress(view.job, self._store)
        if view.job.outcome and not progress.job.outcome and uid not in self._gone:
            progress.observe(view.job)  # It may have been doubted only while kinds were loading.
        since = self._noted_until.get(uid, now)
        self._noted_until[uid] = now
        periods = self.watching.periods_since(since)

        def while_watched(figures: Figures) -> Stretches:
            return tuple(clipped([Stretch(since, now, figures)], periods)) if figures else ()

        # A session that reads only some namespaces may have wrong verdicts.
        reason = _reason(before) if self.watching.sees_queues else ""
        record = replace(
            record_of(progress, view.queue or before.queue, self._graph, seen=self._last_watched()),
            models=models_under(view.job, self._store),
            waits=while_watched({reason: 1} if reason else {}),
            held=while_watched(held_on_nodes(before.job)),
            gpu_use=tuple(clipped(self._gpus.take(uid, now), periods)),
        )
        self._keep(record)

    def _last_watched(self) -> float:
        if self.watching.current or not self.watching.earlier:
            return self._now
        return self.watching.earlier[-1].end

    def _note_gone(self, job: Job) -> None:
        uid, progress = job.uid, self._progress.pop(job.uid)
        if self._graph.root_of(uid) != uid:
            if uid in self.records:
                self._keep(replace(bare_record(job), is_part=True))
        else:
            record = record_of(progress, None, self._graph, seen=self._last_watched())
            self._keep(record if record.ending else self._with_its_going(record, progress.job))
        self.records.pop(uid, None)
        self._noted_until.pop(uid, None)
        self._gpus.forget(uid)

    def _with_its_going(self, record: JobRecord, job: Job) -> JobRecord:
        kind = job.members.kind if job.members.kind and job.members.owner else PODS
        if not self._store.knows(kind, job.namespace):
            return record  # It has only gone out of sight.
        may_have_ended_unseen = self._store.states[kind].polled or is_being_torn_down(job, self._store)
        if may_have_ended_unseen or not self.watching.current:
            return replace(record, missed=self._now)
        return replace(record, deleted=self._now)

    def _keep(self, record: JobRecord) -> None:
        self.on_record(record)
        whole = merge_into(self.records, record)
        if whole.fate or record.uid in self._ended:
            self.remember([whole])

    def remember(self, records: Iterable[JobRecord], has_more: bool = False) -> None:
        for record in records:
            whole = merge_into(self._ended, record)
            if not whole.fate or whole.is_part:
                del self._ended[record.uid]
        self._is_cut |= has_more
        if len(self._ended) > self._forget_beyond:
            self._forget_the_oldest()
        self._published = None

    def _forget_the_oldest(self) -> None:
        records = sorted(self._ended.values(), key=lambda record: record.last_time)
        matching = [record for record in records if self.query.accepts(record)]
        self._ended = {record.uid: record for record in matching[-MOST_RECALLED:] + records[-self._most_ended :]}
        self._is_cut |= len(self._ended) < len(records)
        self._forget_beyond = len(self._ended) + _FORGOTTEN_AT_ONCE

    def added_to(self, picture: Picture) -> Picture:
        self._now = picture.time
        self.watching.advance(picture.time)
        self._gpus.update(picture.gpu_use, picture.time)
        if self._found_finished and not picture.kinds_in("loading"):
            self._note_the_latest_finished(picture)
        if self._published is None:
            self._published = dict(self._ended)
        past = Past(ended=self._published, is_cut=self._is_cut, spans=self.watching.spans)
        return dataclasses.replace(picture, past=past)

    def _note_the_latest_finished(self, picture: Picture) -> None:
        views = [picture.jobs[uid] for uid in self._found_finished if uid in picture.jobs]
        self._found_finished = set()
        self._is_cut |= len(views) > MOST_RECALLED
        for view in reversed(nlargest(MOST_RECALLED, views, key=lambda view: view.job.finished)):
            self._note(view, view)
