"""A job in a few words: what it asks, its outlook, and why."""

import humanize

from ktop.kube.quantity import extended_total
from ktop.model.findings import Verdict
from ktop.model.job import Job
from ktop.monitor.picture import Estimate, JobView, Picture
from ktop.report import units
from ktop.report.names import name_of
from ktop.report.reasons.catalogue import words_for
from ktop.report.reasons.words import Wait
from ktop.report.text import Role, Span

VERDICT_WORDS: dict[Verdict, Span] = {
    "starts": ("will start", ""),
    "unknown": ("unknown", "dim"),
    "stuck": ("stuck", "warn"),
    "blocked": ("blocked", "warn"),
    "never": ("never fits", "bad"),
}


def asks(job: Job) -> str:
    if not job.requests:
        return "" if any(part.guessed for part in job.replicas) or not job.pod_sets else "no requests"
    resource = min(job.requests, key=units.prominence)
    sets = [pods for pods in job.pod_sets if pods.count and resource in pods.shape.requests]
    each, count = {pods.shape.requests[resource] for pods in sets}, sum(pods.count for pods in sets)
    if len(each) == 1 and count > 1:
        return f"{count} × {units.amount(resource, each.pop())}"
    return units.amount(resource, job.requests[resource])


def when(estimate: Estimate, now: float) -> str:
    estimate = estimate.from_now(now)
    left = estimate.likely - now
    if estimate.basis.source == "deadline":
        return f"within {units.at_most(left)}"
    return (
        "any moment"
        if left < 5
        else f"in ~{units.roughly(left, (estimate.latest or 2 * estimate.likely) - estimate.earliest)}"
    )


def outlook(picture: Picture, view: JobView, now: float) -> Span:
    job, finding = view.job, view.finding
    if job.outcome:
        return ("done", "dim") if job.outcome == "succeeded" else ("failed", "bad")
    if job.trouble:
        return "in trouble", "bad"
    if not finding:
        return "running", "good"
    if finding.cause in ("starting", "loading"):
        return finding.cause, "good" if finding.cause == "starting" else "dim"
    if finding.verdict == "starts" and (estimate := picture.estimates.get(job.uid)):
        return when(estimate, now), "accent"
    if finding.verdict == "unknown" and view.position:
        return f"{humanize.ordinal(view.position)} in line", ""
    return VERDICT_WORDS[finding.verdict]


def why(picture: Picture, view: JobView) -> list[Span]:
    job, finding = view.job, view.finding
    notes: list[Span] = [(job.trouble, "bad")] if job.trouble else []
    if job.state == "partial":
        notes.append((f"{sum(p.placed for p in job.replicas)}/{sum(p.count for p in job.replicas)} pods", "good"))
    if finding:
        role: Role = "dim" if finding.cause == "starting" else ""
        notes.append((words_for(finding.reason, Wait(picture, view, finding, picture.time)).brief, role))
        if finding.cause in ("quota", "nodes") and finding.verdict == "stuck" and finding.holders.staying:
            notes.append((f"{name_of(picture, finding.holders.staying[0].uid, job)} never leaves", ""))
    elif job.progress and job.state == "running":
        notes.append((f"{job.progress[0]}/{job.progress[1]} done", "dim"))
    elif job.ends is False and not job.trouble:
        notes.append(("service", "dim"))
    if view.idle:
        notes.append(("holds quota", "warn"))
    if job.eviction and job.eviction.preempted and job.state == "waiting":
        notes.append(("was preempted", "dim"))
    return notes


def size_rank(job: Job) -> tuple[int, int]:
    return extended_total(job.requests), job.requests.get("cpu", 0)
