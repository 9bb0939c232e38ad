"""A job in a few words: what it asks, its outlook, and why."""

import humanize

from ktop.kube.quantity import extended_total
from ktop.model.findings import Finding, NodeFacts, Short, Verdict
from ktop.model.job import Job
from ktop.monitor.picture import Estimate, JobView, Picture
from ktop.report import units
from ktop.report.text import Role, Span

VERDICT_WORDS: dict[Verdict, Span] = {
    "starts": ("will start", ""),
    "unknown": ("unknown", "dim"),
    "stuck": ("stuck", "warn"),
    "blocked": ("blocked", "warn"),
    "never": ("never fits", "bad"),
}


def name_of(picture: Picture, uid: str, beside: Job | None = None) -> str:
    if not (view := picture.jobs.get(uid)):
        return "a job that has gone"
    job = view.job
    name = job.family.name if job.draft else job.name
    return name if beside and beside.namespace == job.namespace else f"{job.namespace}/{name}"


def asks(job: Job) -> str:
    if not job.requests:
        return "" if any(part.guessed for part in job.parts) or not job.pod_sets else "no requests"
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


def leading(shorts: tuple[Short, ...]) -> Short:
    """The one to name first: the scarcest kind of resource, in the flavor that comes closest."""
    return min(shorts, key=lambda short: (units.prominence(short.resource)[0], short.amount, short.resource))


def in_flavor(short: Short) -> str:
    return f" ({short.flavor})" if short.flavor else ""


def _nodes(facts: NodeFacts) -> str:
    need = units.amount(facts.resource, facts.need)
    return {
        "ruled-out": f"no node: {facts.ruled_out[0][0] if facts.ruled_out else ''}",
        "too-big": f"no node has {need}",
        "too-few": f"nodes hold {facts.fitting} of its {facts.pods} pods",
        "outage": f"its nodes are {facts.ruled_out[0][0] if facts.ruled_out else 'down'}",
        "full": f"nodes are full ({units.label(facts.resource)})",
        "fragmented": f"no node has {need} free"
        if not facts.fitting
        else f"room for {facts.fitting} of {facts.pods} pods",
    }[facts.problem]


def _reason(picture: Picture, view: JobView, finding: Finding) -> str:
    subject, detail = finding.subject, finding.detail
    match finding.cause:
        case "quota" if finding.shortfall:
            short = leading(finding.shortfall)
            was = "was " if finding.evidence == "reported" else ""
            return f"{was}{units.amount(short.resource, short.amount)} short{in_flavor(short)}"
        case "exceeds-quota" if finding.excess and (short := leading(finding.excess)).need is not None:
            most = units.number(short.resource, short.need - short.amount)
            return f"asks {units.amount(short.resource, short.need)}; {short.where or subject} can reach {most}"
        case "behind" if finding.blockers:
            return f"behind {name_of(picture, finding.blockers[0], view.job)}"
        case "nodes" if finding.nodes:
            return _nodes(finding.nodes)
        case "queue-missing":
            return f"no queue {subject}" + (f"; did you mean {finding.suggestion}?" if finding.suggestion else "")
        case "invalid-request" if finding.missing:
            missing = finding.missing
            return f"no {missing.noun} {missing.name}" + (
                f"; did you mean {missing.nearest}?" if missing.nearest else ""
            )
        case "invalid-request" if finding.violation:
            return f"{units.label(finding.violation.resource)} is out of bounds"
    return {
        "quota": f"short of {detail or 'quota'}",
        "exceeds-quota": f"bigger than {subject}",
        "behind": f"waits for {detail}" if detail else "waits its turn",
        "nodes": "no node takes it",
        "namespace-not-allowed": f"{subject} excludes this namespace",
        "no-flavor": "no flavor matches",
        "resource-not-covered": f"{subject} has no {units.label(detail)}",
        "invalid-request": f"must state {detail}"
        if subject and finding.gate == "resourcequota"
        else "its request is rejected",
        "queue-stopped": f"{subject} is {detail or 'stopped'}",
        "queue-inactive": f"{subject} is inactive",
        "deactivated": "suspended",
        "admission-check": f"waits on {detail or 'a check'}",
        "backoff": detail or "backing off",
        "preempting": "preempting others",
        "scaling": "a node is on its way",
        "starting": "nothing in its way",
        "stalled": "fits, yet not started",
        "unreadable": f"cannot read {finding.lacking}",
        "unmodelled": f"depends on {finding.lacking}",
    }.get(finding.cause, "")


def why(picture: Picture, view: JobView) -> list[Span]:
    job, finding = view.job, view.finding
    notes: list[Span] = [(job.trouble, "bad")] if job.trouble else []
    if job.state == "partial":
        notes.append((f"{sum(p.placed for p in job.parts)}/{sum(p.count for p in job.parts)} pods", "good"))
    if finding:
        role: Role = "dim" if finding.cause == "starting" else ""
        notes.append((_reason(picture, view, finding), role))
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
