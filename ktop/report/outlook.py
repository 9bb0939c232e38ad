"""A job in a few words: what it asks, its outlook, and why."""

import humanize

from ktop.model.findings import Verdict
from ktop.model.job import Job
from ktop.model.reasons import Loading, Starting
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.gpu_use import idle_note
from ktop.report.mishaps import trouble_in_brief
from ktop.report.reasons.catalogue import words_for
from ktop.report.reasons.words import Wait
from ktop.report.text import Span
from ktop.report.timing import when

_VERDICTS: dict[Verdict, Span] = {
    "starts": ("will start", ""),
    "unknown": ("unknown", "dim"),
    "stuck": ("stuck", "warn"),
    "blocked": ("blocked", "warn"),
    "never": ("never fits", "bad"),
}


def pods_placed(job: Job) -> int:
    return sum(replicas.placed for replicas in job.replicas)


def pods_wanted(job: Job) -> int:
    return sum(replicas.count for replicas in job.replicas)


def asks(job: Job) -> str:
    """Its request for the most prominent resource, which is given for each pod if they all ask the same."""
    if not job.requests:
        is_size_known = job.pod_sets and not any(replicas.guessed for replicas in job.replicas)
        return "no requests" if is_size_known else ""
    resource = min(job.requests, key=units.prominence)
    asking = [pod_set for pod_set in job.pod_sets if pod_set.count and resource in pod_set.shape.requests]
    pods = sum(pod_set.count for pod_set in asking)
    per_pod = {pod_set.shape.requests[resource] for pod_set in asking}
    if pods > 1 and len(per_pod) == 1:
        return f"{pods} × {units.amount(resource, per_pod.pop())}"
    return units.amount(resource, job.requests[resource])


def outlook(picture: Picture, view: JobView, now: float, estimate_prefix: str = "in") -> Span:
    job, finding = view.job, view.finding
    if job.outcome:
        return ("done", "dim") if job.outcome == "succeeded" else ("failed", "bad")
    if job.trouble:
        return "in trouble", "bad"
    if not finding:
        return "running", "good"
    if isinstance(finding.reason, Starting):
        return "starting", "good"
    if isinstance(finding.reason, Loading):
        return "loading", "dim"
    if finding.verdict == "starts" and job.uid in picture.estimates:
        return when(picture.estimates[job.uid], now, estimate_prefix), "accent"
    if finding.verdict == "unknown" and view.position:
        return f"{humanize.ordinal(view.position)} in line", ""
    return _VERDICTS[finding.verdict]


def why(picture: Picture, view: JobView, now: float) -> list[Span]:
    """The notes in the WHY column."""
    job = view.job
    notes: list[Span] = []
    if job.trouble:
        notes.append((trouble_in_brief(job.trouble), "bad"))
    if idle := idle_note(picture, [view], now):
        notes.append(idle)
    if job.state == "partial":
        notes.append((f"{pods_placed(job)}/{pods_wanted(job)} pods", "good"))
    if view.finding:
        notes += _obstacles(Wait(picture, view, view.finding, now))
    elif job.progress and job.state == "running":
        done, completions = job.progress
        notes.append((f"{done}/{completions} done", "dim"))
    elif job.ends is False and not job.trouble:
        notes.append(("service", "dim"))
    if view.idle:
        notes.append(("holds quota", "warn"))
    if job.eviction and job.eviction.preempted and job.state == "waiting":
        notes.append(("was preempted", "dim"))
    return notes


def _obstacles(wait: Wait) -> list[Span]:
    reason, staying = wait.finding.reason, wait.finding.holders.staying
    notes: list[Span] = [(words_for(reason, wait).brief, "dim" if isinstance(reason, Starting) else "")]
    if reason.is_lack_of_room and wait.finding.verdict == "stuck" and staying:
        notes.append((f"{wait.name_of(staying[0].uid)} never leaves", ""))
    return notes
