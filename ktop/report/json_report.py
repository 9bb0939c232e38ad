"""The JSON report. docs/report.schema.json describes it; fields may be added, never changed."""

from typing import Any

from ktop.kube.meta import rfc3339
from ktop.kube.quantity import Amounts, as_number
from ktop.model.holders import MAX_HOLDERS
from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.monitor.picture import Estimate, JobView, Picture
from ktop.report.explanation import explanation, message_of
from ktop.report.health import unseen
from ktop.report.lens import Selection
from ktop.report.timing import basis_in_words

VERSION = 1
Json = dict[str, Any]


def _number(amount: int | None) -> int | float | None:
    return None if amount is None else as_number(amount)


def numbers(amounts: Amounts) -> Json:
    return {resource: as_number(amount) for resource, amount in sorted(amounts.items())}


def stamp(time: float | None) -> str | None:
    return rfc3339(time) if time else None


def identity(job: Job) -> Json:
    return {
        "namespace": job.namespace,
        "group": job.ref.group,
        "kind": job.ref.kind,
        "name": job.name,
        "uid": job.uid,
        "user": job.user or None,
    }


def _queue(queue: Queue) -> Json:
    key, parent = queue.key, queue.parent
    return {
        "system": key.system,
        "kind": key.kind,
        "namespace": key.namespace or None,
        "name": key.name,
        "parent": parent and parent.name,
        "parent_kind": parent and parent.kind,
        "state": queue.state or None,
        "running": queue.jobs.running,
        "waiting": queue.jobs.waiting,
        "resources": [
            {"resource": meter.resource, "flavor": meter.flavor}
            | {name: _number(getattr(meter, name)) for name in ("used", "quota", "ceiling", "available", "idle")}
            | {"unlimited": meter.unlimited}
            for meter in queue.meters
        ],
    }


def _estimate(estimate: Estimate) -> Json:
    times = {name: getattr(estimate, name) for name in ("earliest", "likely", "latest")}
    return {name: stamp(time) for name, time in times.items()} | {"basis": basis_in_words(estimate)}


def _failure(job: Job) -> Json | None:
    if job.outcome != "failed" or not job.failure:
        return None
    return {
        "pod": job.failure.pod,
        "container": job.failure.container,
        "exit_code": job.failure.exit_code,
        "reason": job.failure.reason or None,
        "message": job.failure.message or None,
    }


def job_entry(picture: Picture, view: JobView) -> Json:
    job, finding, message = view.job, view.finding, message_of(picture, view)
    estimate = picture.estimates.get(job.uid) if finding and finding.verdict == "starts" else None
    measured = (
        finding
        if finding
        and (finding.shortfall or (finding.evidence == "computed" and finding.cause not in ("unreadable", "loading")))
        else None
    )
    holders = (
        (picture.jobs[h.uid].job for h in finding.holders.largest[:MAX_HOLDERS] if h.uid in picture.jobs)
        if finding
        else ()
    )
    return identity(job) | {
        "family": job.family.name,
        "system": view.queue.system if view.queue else job.admissions[0].system if job.admissions else None,
        "queue": view.queue and view.queue.name,
        "state": job.state,
        "since": stamp(job.since),
        "outcome": job.outcome,
        "trouble": job.trouble or None,
        "failure": _failure(job),
        "ends": job.ends,
        "idle": view.idle,
        "requests": numbers(job.requests),
        "verdict": finding and finding.verdict,
        "cause": finding and finding.cause,
        "cause_detail": finding and finding.reason.cause_detail,
        "decided_by": finding and finding.system,
        "evidence": finding and finding.evidence,
        "unchecked": list(view.unchecked),
        "position": view.position,
        "shortfall": measured
        and [{"resource": s.resource, "flavor": s.flavor, "amount": as_number(s.amount)} for s in measured.shortfall],
        "holders": finding and [identity(holder) | {"ends": holder.ends} for holder in holders],
        "holder_count": finding and finding.holders.count,
        "start_estimate": estimate and _estimate(estimate.from_now(picture.time)),
        "explanation": explanation(picture, view, picture.time) if finding or job.trouble or _failure(job) else None,
        "message": message and message.text,
    }


def envelope(picture: Picture, **content: Any) -> Json:
    unreadable = [{"resource": kind.key, "reason": reason} for kind, reason in unseen(picture)]
    return {
        "version": VERSION,
        "time": stamp(picture.time),
        **content,
        "unreadable": unreadable,
        "malformed": len(picture.malformed),
        "stale": {"reason": picture.stale.reason, "since": stamp(picture.stale.since)} if picture.stale else None,
        "notice": picture.notice or None,
    }


def hidden(selection: Selection) -> Json:
    """What -n, -l and --mine left out."""
    return {
        "jobs": len(selection.picture.jobs) - len(selection.in_scope),
        "me": selection.me if selection.lens.mine else None,
    }


def status(picture: Picture, selection: Selection) -> Json:
    queues = sorted(selection.queues.values(), key=lambda queue: (queue.key.namespace, queue.key.kind, queue.key.name))
    views = sorted(
        selection.shown.values(), key=lambda view: (view.job.namespace, view.job.ref.kind, view.job.name, view.job.uid)
    )
    jobs = [job_entry(picture, view) for view in views]
    return envelope(picture, queues=list(map(_queue, queues)), jobs=jobs, hidden=hidden(selection))
