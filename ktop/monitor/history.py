"""What happened, in bounded memory."""

from bisect import insort
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import count

from ktop.model.job import Family, Job
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.picture import Activity, Happening, JobView, QueueHistory, Sample

MAX_ACTIVITY = 2000
MAX_FAMILIES = 2000
_RUNS_KEPT = 30
_WAITS_KEPT = 100
_TIMELINE_KEPT = 20
# Samples older than the first figure, in seconds, are thinned to one in the second. None outlives a week.
_THINNING = ((0, 5), (15 * 60, 60), (3 * 3600, 600), (24 * 3600, 3600))
_WEEK = 7 * 24 * 3600
_THIN_EVERY = 64
_BAD_NEWS: Mapping[str, Happening] = {"stuck": "stuck", "blocked": "blocked", "never": "never"}


class Latest(list[tuple[float, str, float]]):
    """The newest few (time, uid, value), however they arrive."""

    def note(self, time: float, uid: str, value: float, keep: int) -> bool:
        if (len(self) >= keep and time < self[0][0]) or (time, uid, value) in self:
            return False
        insort(self, (time, uid, value))
        del self[:-keep]
        return True


class FamilyPast:
    def __init__(self) -> None:
        self.runs = Latest()
        self.arrivals = Latest()


class History:
    def __init__(self) -> None:
        self.is_watching = False
        """False while loading, when a job that appears is not news."""
        self.families: OrderedDict[Family, FamilyPast] = OrderedDict()
        self._activity: deque[Activity] = deque(maxlen=MAX_ACTIVITY)
        self._numbers = count(1)
        self._timelines: dict[str, tuple[Activity, ...]] = {}
        self._waits: dict[QueueKey, Latest] = {}
        self._samples: dict[QueueKey, list[Sample]] = {}
        self._stale: set[QueueKey] = set()
        self._queues: Mapping[QueueKey, QueueHistory] = {}
        self._published: tuple[Sequence[Activity], Mapping[str, tuple[Activity, ...]]] | None = None

    def fork(self) -> "History":
        """Only what estimates need."""
        fork = History()
        fork.families = deepcopy(self.families)
        return fork

    def learn(self, job: Job) -> None:
        if job.ends is False or job.draft:
            return
        past = self.families.pop(job.family, None) or FamilyPast()
        self.families[job.family] = past
        if len(self.families) > MAX_FAMILIES:
            self.families.popitem(last=False)
        past.arrivals.note(job.created, job.uid, 0, _RUNS_KEPT)
        if job.outcome == "succeeded" and job.started and job.finished > job.started:
            past.runs.note(job.finished, job.uid, job.finished - job.started, _RUNS_KEPT)

    def observe(self, old: JobView | None, new: JobView | None, now: float, name_of: Callable[[str], str]) -> None:
        if not (view := new or old):
            return
        job = view.job
        if new and new.queue and job.started and job.ends is not False and not (old and old.job.started):
            waits = self._waits.setdefault(new.queue, Latest())
            if waits.note(job.started, job.uid, max(0, job.started - job.created), _WAITS_KEPT):
                self._stale.add(new.queue)
        for what, detail in _happenings(old, new) if self.is_watching else ():
            by = name_of(job.eviction.by) if what == "preempted" and job.eviction and job.eviction.by else ""
            activity = Activity(
                next(self._numbers), now, what, job.uid, job.namespace, job.name, job.family, detail, by
            )
            self._activity.append(activity)
            self._timelines[job.uid] = (*self._timelines.get(job.uid, ()), activity)[-_TIMELINE_KEPT:]
            self._published = None
        if not new and job.uid in self._timelines:
            del self._timelines[job.uid]
            self._published = None

    def sample(self, key: QueueKey, queue: Queue | None, now: float) -> None:
        self._stale.add(key)
        if not queue:
            self._samples.pop(key, None)
            self._waits.pop(key, None)
            return
        samples = self._samples.setdefault(key, [])
        uses = (meter.used / meter.scale for meter in queue.meters if meter.used is not None and meter.scale)
        sample = Sample(now, max(uses, default=None), queue.line.waiting)
        if samples and samples[-1].time // _THINNING[0][1] == now // _THINNING[0][1]:
            samples[-1] = sample._replace(time=samples[-1].time)
        elif not samples or samples[-1][1:] != sample[1:]:
            samples.append(sample)
            if len(samples) % _THIN_EVERY == 0:
                samples[:] = _thinned(samples, now)

    def queues(self) -> Mapping[QueueKey, QueueHistory]:
        if self._stale:
            queues = {key: past for key, past in self._queues.items() if key not in self._stale}
            for key in self._stale & self._samples.keys():
                queues[key] = QueueHistory(
                    tuple(self._samples[key]), tuple(sorted(w for *_, w in self._waits.get(key, ())))
                )
            self._queues, self._stale = queues, set()
        return self._queues

    def _publish(self) -> tuple[Sequence[Activity], Mapping[str, tuple[Activity, ...]]]:
        self._published = self._published or (tuple(self._activity), dict(self._timelines))
        return self._published

    def activity(self) -> Sequence[Activity]:
        return self._publish()[0]

    def timelines(self) -> Mapping[str, tuple[Activity, ...]]:
        return self._publish()[1]


def _thinned(samples: Sequence[Sample], now: float) -> list[Sample]:
    kept = {}
    for sample in samples:
        age = max(0, now - sample.time)
        step = max(step for older, step in _THINNING if age >= older)
        kept[None if age > _WEEK else (step, sample.time // step)] = sample
    return list(kept.values())


def _happenings(old: JobView | None, new: JobView | None) -> Iterator[tuple[Happening, str]]:
    if not new:
        if old and old.job.state != "finished":
            yield "deleted", ""
        return
    job, before = new.job, old.job if old else None
    if not before:
        yield "submitted", ""
    was_running = before is not None and before.state != "finished" and (before.state != "waiting" or not before.queued)
    if (
        job.eviction
        and before
        and was_running
        and (not before.eviction or before.eviction.text != job.eviction.text or (job.queued and not before.queued))
    ):
        yield "preempted" if job.eviction.preempted else "evicted", job.eviction.text
    is_aborted = job.suspended and not any(ticket.admitted for ticket in job.tickets)
    if job.tickets and not job.queued and not is_aborted and before and before.queued:
        yield "admitted", ""
    if job.started and not (before and before.started):
        yield "started", ""
    if job.outcome and not (before and before.outcome):
        yield job.outcome, job.trouble
    elif job.trouble and not (before and before.trouble):
        yield "trouble", job.trouble
    finding, earlier = new.finding, old.finding if old else None
    if not finding or (earlier and earlier.cause == "loading"):
        return
    if finding.verdict in _BAD_NEWS and not (earlier and earlier.verdict == finding.verdict):
        yield _BAD_NEWS[finding.verdict], ""
    elif finding.cause in ("quota", "nodes") and not (earlier and earlier.cause in ("quota", "nodes", "behind")):
        yield "refused", finding.cause
