"""The JSON report. docs/report.schema.json describes it; fields may be added, never changed."""

import math
from typing import Any

from ktop.kube.meta import rfc3339
from ktop.kube.quantity import Amounts, as_number
from ktop.model.findings import Finding
from ktop.model.gpu_use import GpuUse
from ktop.model.holders import MAX_HOLDERS
from ktop.model.job import Job
from ktop.model.priority import priority_of
from ktop.model.queues import FairShare, Meter, Queue
from ktop.model.reasons import Loading, Unreadable
from ktop.monitor.picture import JobView, Picture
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


def _meter(meter: Meter) -> Json:
    return {
        "resource": meter.resource,
        "flavor": meter.flavor,
        "used": _number(meter.used),
        "quota": _number(meter.quota),
        "ceiling": _number(meter.ceiling),
        "available": _number(meter.available),
        "idle": _number(meter.idle),
        "unlimited": meter.unlimited,
    }


def _fair_share(fair: FairShare) -> Json:
    """JSON has no infinity, which is the share of a borrower whose weight is zero."""
    is_finite = fair.share is not None and math.isfinite(fair.share)
    return {"basis": fair.basis, "share": fair.share if is_finite else None, "weight": fair.weight}


def _queue(queue: Queue) -> Json:
    key, parent = queue.key, queue.parent
    return {
        "system": key.system,
        "kind": key.kind,
        "namespace": key.namespace or None,
        "name": key.name,
        "parent": parent.name if parent else None,
        "parent_kind": parent.kind if parent else None,
        "state": queue.state or None,
        "running": queue.jobs.running,
        "waiting": queue.jobs.waiting,
        "resources": [_meter(meter) for meter in queue.meters],
        "fair_share": _fair_share(queue.fair_share) if queue.fair_share else None,
    }


def _start_estimate(picture: Picture, view: JobView) -> Json | None:
    if not view.finding or view.finding.verdict != "starts" or view.job.uid not in picture.estimates:
        return None
    estimate = picture.estimates[view.job.uid].from_now(picture.time)
    return {
        "earliest": stamp(estimate.earliest),
        "likely": stamp(estimate.likely),
        "latest": stamp(estimate.latest),
        "basis": basis_in_words(estimate),
    }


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


def _gpu_use(use: GpuUse | None) -> Json | None:
    if not use or (use.busy is None and use.memory is None):
        return None
    return {"busy": use.busy, "memory": use.memory, "idle_gpus": use.idle_gpus, "idle_since": stamp(use.idle_since)}


def _shortfall(finding: Finding) -> list[Json] | None:
    """An empty list says that nothing is lacking, and None that ktop could not work it out."""
    is_computed = finding.evidence == "computed" and not isinstance(finding.reason, Unreadable | Loading)
    if not finding.shortfall and not is_computed:
        return None
    return [
        {"resource": shortage.resource, "flavor": shortage.flavor, "amount": as_number(shortage.amount)}
        for shortage in finding.shortfall
    ]


def _holders(picture: Picture, finding: Finding) -> list[Json]:
    views = (picture.jobs.get(holding.uid) for holding in finding.holders.largest[:MAX_HOLDERS])
    return [identity(view.job) | {"ends": view.job.ends} for view in views if view]


def _system(view: JobView) -> str | None:
    if view.queue:
        return view.queue.system
    return view.job.admissions[0].system if view.job.admissions else None


def job_entry(picture: Picture, view: JobView) -> Json:
    job, finding = view.job, view.finding
    failure, priority = _failure(job), priority_of(job)
    message = message_of(picture, view)
    return identity(job) | {
        "family": job.family.name,
        "system": _system(view),
        "queue": view.queue.name if view.queue else None,
        "worker_cluster": job.worker_cluster or None,
        "state": job.state,
        "since": stamp(job.since),
        "outcome": job.outcome,
        "trouble": job.trouble or None,
        "failure": failure,
        "ends": job.ends,
        "idle": view.idle,
        "gpu_use": _gpu_use(picture.gpu_use.get(job.uid)),
        "requests": numbers(job.requests),
        "verdict": finding.verdict if finding else None,
        "cause": finding.cause if finding else None,
        "cause_detail": finding.reason.cause_detail if finding else None,
        "decided_by": finding.system if finding else None,
        "evidence": finding.evidence if finding else None,
        "unchecked": list(view.unchecked),
        "position": view.position,
        "priority": priority.value,
        "priority_class": priority.name or None,
        "shortfall": _shortfall(finding) if finding else None,
        "holders": _holders(picture, finding) if finding else None,
        "holder_count": finding.holders.count if finding else None,
        "start_estimate": _start_estimate(picture, view),
        "explanation": explanation(picture, view, picture.time) if finding or job.trouble or failure else None,
        "message": message.text if message else None,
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
    return envelope(picture, queues=[_queue(queue) for queue in queues], jobs=jobs, hidden=hidden(selection))
