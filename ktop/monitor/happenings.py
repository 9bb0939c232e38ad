"""What happened to a job, for the activity feed: between two views of it, or before it was watched."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from ktop.model.findings import Finding
from ktop.model.job import Family, Job
from ktop.monitor.picture import Happening, JobView
from ktop.sources.history.job_record import JobRecord

_BAD_NEWS: Mapping[str, Happening] = {"stuck": "stuck", "blocked": "blocked", "never": "never"}
_NATURAL_ORDER = {what: index for index, what in enumerate(get_args(Happening))}


def happenings(old: JobView | None, new: JobView | None) -> Iterator[tuple[Happening, str]]:
    """Each with its detail."""
    if not new:
        if old and old.job.state != "finished":
            yield "deleted", ""
        return
    if old:
        yield from _in_its_queue(old.job, new.job)
    else:
        yield "submitted", ""
    yield from _in_its_pods(old.job if old else None, new.job)
    if new.finding:
        yield from _in_its_verdict(old.finding if old else None, new.finding)


def _in_its_queue(before: Job, job: Job) -> Iterator[tuple[Happening, str]]:
    had_room = before.state != "finished" and (before.state != "waiting" or not before.queued)
    if job.eviction and had_room:
        is_new_eviction = not before.eviction or before.eviction.text != job.eviction.text
        if is_new_eviction or (job.queued and not before.queued):
            yield "preempted" if job.eviction.preempted else "evicted", job.eviction.text
    is_aborted = job.suspended and not job.admitted
    if before.queued and job.admissions and not job.queued and not is_aborted:
        yield "admitted", ""


def _in_its_pods(before: Job | None, job: Job) -> Iterator[tuple[Happening, str]]:
    if job.started and not (before and before.started):
        yield "started", ""
    if job.outcome and not (before and before.outcome):
        yield job.outcome, job.trouble
    elif job.trouble and not (before and before.trouble):
        yield "trouble", job.trouble


def _in_its_verdict(before: Finding | None, finding: Finding) -> Iterator[tuple[Happening, str]]:
    if before and before.cause == "loading":
        return
    if finding.verdict in _BAD_NEWS and not (before and before.verdict == finding.verdict):
        yield _BAD_NEWS[finding.verdict], ""
    elif finding.cause in ("quota", "nodes") and not (before and before.cause in ("quota", "nodes", "behind")):
        yield "refused", finding.cause


class Told(NamedTuple):
    """Something that was not seen to happen, and of which a job's objects or its record give the time."""

    time: float
    what: Happening
    uid: str
    name: str
    family: Family
    detail: str = ""
    by: str = ""

    def in_order(self) -> tuple[float, int, str]:
        """Objects give their times in whole seconds, and what happened within one keeps its natural order."""
        return self.time, _NATURAL_ORDER[self.what], self.uid


def told_by_job(job: Job) -> Iterator[Told]:
    times: dict[Happening, float] = {"submitted": job.created, "admitted": job.admitted, "started": job.started}
    for what, time in times.items():
        if time:
            yield Told(time, what, job.uid, job.name, job.family)
    if job.eviction and job.eviction.time > job.admitted:
        what = "preempted" if job.eviction.preempted else "evicted"
        yield Told(job.eviction.time, what, job.uid, job.name, job.family, detail=job.eviction.text)
    if job.outcome:
        yield Told(job.finished, job.outcome, job.uid, job.name, job.family, detail=job.trouble)


def told_by_record(record: JobRecord) -> Iterator[Told]:
    family = Family(record.namespace, record.user, record.family)
    submitted = Told(record.submitted, "submitted", record.uid, record.name, family)
    times: dict[Happening, float] = {
        "submitted": record.submitted,
        "admitted": record.admitted,
        "started": record.started,
        "deleted": record.finished if record.fate == "deleted" else 0,
    }
    for what, time in times.items():
        if time:
            yield submitted._replace(time=time, what=what)
    for eviction in record.evictions:
        if eviction.time:
            what = "preempted" if eviction.was_preempted else "evicted"
            yield submitted._replace(time=eviction.time, what=what, detail=eviction.text, by=eviction.by)
    if record.ending:
        yield submitted._replace(time=record.ending.time, what=record.ending.outcome, detail=record.ending.reason)
