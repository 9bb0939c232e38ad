"""What happened to a job between two views of it, for the activity feed."""

from collections.abc import Iterator, Mapping

from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.monitor.picture import Happening, JobView

_BAD_NEWS: Mapping[str, Happening] = {"stuck": "stuck", "blocked": "blocked", "never": "never"}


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
    is_aborted = job.suspended and not any(admission.admitted for admission in job.admissions)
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
