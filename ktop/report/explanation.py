"""Why a job waits, for someone who knows nothing of Kubernetes."""

from collections.abc import Iterator
from itertools import groupby

from ktop.kube.admission import Violation
from ktop.kube.meta import Message
from ktop.kube.quantity import ONE
from ktop.kube.shape import requests_of
from ktop.model.findings import Finding, Hold, NodeFacts, Short
from ktop.model.job import Job
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.mishaps import trouble_in_words
from ktop.report.outlook import in_flavor, leading, name_of


def message_of(view: JobView) -> Message | None:
    """The words of the gate that decides, if it has said anything; else the latest of any."""
    job, gate = view.job, view.finding.gate if view.finding else None
    if not job.waits:
        return None
    said = {"nodes": job.scale_up or job.unschedulable, "resourcequota": job.refusal} | {
        t.system: t.message for t in job.tickets
    }
    return said.get(gate or "") or max(filter(None, said.values()), key=lambda message: message.time, default=None)


def gate_title(picture: Picture, gate: str | None) -> str:
    return {"nodes": "the scheduler", "resourcequota": "its controller", None: "its controller"}.get(
        gate
    ) or picture.titles.get(gate or "", "")


def describe_hold(picture: Picture, hold: Hold, now: float) -> list[str]:
    """What to say beside a holder's name."""
    notes = [units.amount(hold.resource, hold.amount)]
    if view := picture.jobs.get(hold.uid):
        job = view.job
        notes += [job.user] if job.user else []
        if job.ends is False:
            notes.append("a service")
        elif job.trouble or job.state in ("waiting", "finished"):
            notes.append(
                job.trouble
                or ("finished" if job.state == "finished" else "cannot run" if hold.stays else "not running yet")
            )
        else:
            notes.append(f"{units.age(now - job.since)} so far")
    return notes


def _held_by(picture: Picture, job: Job, finding: Finding, now: float) -> Iterator[str]:
    holders = finding.holders
    names = [
        f"{name_of(picture, h.uid, job)} ({', '.join(describe_hold(picture, h, now))})" for h in holders.largest[:2]
    ]
    if names:
        yield (
            f"Held by {units.listed(names, holders.count)}"
            f"{', and by work that you cannot see' if holders.unseen else ''}."
        )
    elif holders.unseen and finding.evidence == "computed":
        yield "Held by work that you cannot see, which may end."


def _fate(picture: Picture, job: Job, finding: Finding) -> Iterator[str]:
    holders = finding.holders
    if finding.verdict == "starts":
        unsure = [h.uid for h in holders.largest if (view := picture.jobs.get(h.uid)) and view.job.ends is None]
        if unsure:
            yield (
                "Its start may rest on "
                f"{units.listed((name_of(picture, uid, job) for uid in unsure[:2]), len(unsure))}, "
                "which need not end."
            )
    elif finding.verdict == "stuck":
        if staying := [hold.uid for hold in holders.staying]:
            names = units.listed((name_of(picture, uid, job) for uid in staying[:2]), min(len(staying), 3))
            yield f"That will not change by itself: {names.replace('1 more', 'others')} will never give the room back."
        elif finding.blockers:
            yield (
                f"That will not change by itself: {name_of(picture, finding.blockers[0], job)} "
                "gets the room first, and keeps it."
            )
        else:
            yield "That will not change by itself: its own pods fill the room."


def _need(shorts: list[Short]) -> str:
    first = shorts[0]
    if first.need is None:
        return f"Was {units.amount(first.resource, first.amount)} short{in_flavor(first)} when last tried."
    free = [units.number(s.resource, (s.need or 0) - s.amount) for s in shorts]
    need = units.amount(first.resource, first.need)
    if len(shorts) > 1:
        return f"Needs {need}; available: {', '.join(f'{n}{in_flavor(s)}' for n, s in zip(free, shorts, strict=True))}."
    left = (
        "none is"
        if first.need == first.amount
        else f"{free[0]} {'are' if free[0].isdecimal() and free[0] != '1' else 'is'}"
    )
    return f"Needs {need}{in_flavor(first)}; {left} available{f' in {first.where}' if first.where else ''}."


def _shortage(picture: Picture, view: JobView, finding: Finding) -> Iterator[str]:
    ordered = sorted(finding.shortfall, key=lambda short: (units.prominence(short.resource), short.amount))
    by_resource = [list(shorts) for _, shorts in groupby(ordered, key=lambda short: short.resource)]
    if not by_resource:
        yield f"When last tried, {finding.subject} was short of {finding.detail or 'quota'}."
        return
    yield _need(by_resource[0])
    if others := [units.amount(shorts[0].resource, shorts[0].amount) for shorts in by_resource[1:]]:
        yield f"It is also {units.listed(others)} short."
    short, queue = by_resource[0][0], picture.queues.get(view.queue) if view.queue else None
    meter = (
        next((m for m in queue.meters if (m.resource, m.flavor) == (short.resource, short.flavor)), None)
        if queue
        else None
    )
    if queue and queue.parent and short.flavor and meter and meter.used is not None and meter.quota is not None:
        own, name = units.number(short.resource, meter.quota), queue.key.name
        if meter.used > meter.quota:
            yield (
                f"{name} uses its own {own} and borrows "
                f"{units.number(short.resource, meter.used - meter.quota)} from {queue.parent.name}."
            )
        elif meter.quota - meter.used > (meter.available or 0):
            yield (
                f"{name} uses {units.number(short.resource, meter.used)} of its own "
                f"{own}; the rest is lent within {queue.parent.name}."
            )


def _nodes(facts: NodeFacts) -> str:
    resource, need = facts.resource, units.amount(facts.resource, facts.need)
    out = units.listed(f"{reason} ({units.counted(count, 'node')})" for reason, count in facts.ruled_out)
    others = f" Other nodes are ruled out by {out}." if out else ""
    most, nodes = units.number(resource, facts.most), units.counted(facts.eligible, "node")
    pods = f"each pod needs {units.number(resource, facts.need)}" + (
        f", and {facts.pods} must start together" if facts.pods > 1 else ""
    )
    return {
        "ruled-out": f"No node accepts its pods: they are ruled out by {out}.",
        "too-big": f"Each pod needs {need}, and the largest node it may use has {most}.{others}",
        "too-few": (
            f"It needs {facts.pods} pods of {need} together; the {nodes} it may use hold {facts.fitting}.{others}"
        ),
        "outage": f"The nodes that could take it are out of service: {out}.",
        "full": (
            f"The nodes are full: {units.amount(resource, facts.total)} free on the {nodes} it may use; {pods}.{others}"
        ),
        "fragmented": f"{units.amount(resource, facts.total)} free, but at most {most} on one node; {pods}.{others}",
    }[facts.problem]


def _violation(violation: Violation) -> str:
    resource, per = violation.resource, violation.per.lower()
    if violation.rule == "ratio":
        return (
            f"A {per}'s {units.label(resource)} limit may be at most {violation.allowed / ONE:g} "
            "times its request here, and both must be set."
        )
    asked = "states none" if violation.asked is None else f"asks {units.number(resource, violation.asked)}"
    if violation.rule == "limit":
        return (
            f"A container {asked} {units.label(resource)}, above its limit of "
            f"{units.number(resource, violation.allowed)}, so its pods are rejected."
        )
    bound = "at most" if violation.rule == "max" else "at least"
    return f"This namespace allows {bound} {units.amount(resource, violation.allowed)} per {per}, and it {asked}."


def _excess(finding: Finding) -> str:
    if not finding.excess:
        return f"It asks for more than {finding.subject} can ever hold."
    short = leading(finding.excess)
    need = short.need or 0
    most = units.number(short.resource, need - short.amount)
    aside = f" ({finding.detail})" if finding.detail else ""
    return (
        f"Asks {units.amount(short.resource, need)}{in_flavor(short)}; {short.where or finding.subject} "
        f"can reach at most {most}, even when empty{aside}."
    )


def _behind(picture: Picture, view: JobView, finding: Finding) -> str:
    if finding.detail:
        return f"It waits for {finding.detail}."
    if finding.verdict == "starts" or not (
        ahead := picture.jobs.get(finding.blockers[0]) if finding.blockers else None
    ):
        return "Jobs ahead of it get the room first."
    name = name_of(picture, ahead.job.uid, view.job)
    if ahead.finding and ahead.finding.verdict == "starts":
        return f"{name} gets the room first, and keeps it."
    if ahead.queue != view.queue:
        return f"There is room, but {name}, first in another queue, sets it aside and cannot start."
    if ahead.job.queued and ahead.position == 1:
        return f"Nobody may overtake in {finding.subject}, and {name}, which is first, cannot start."
    return f"{name} gets the room first, and cannot run in it."


def _cause(picture: Picture, view: JobView, finding: Finding, now: float) -> str:
    subject, detail, gate = finding.subject, finding.detail, gate_title(picture, finding.gate)
    match finding.cause:
        case "exceeds-quota":
            return _excess(finding)
        case "behind":
            return _behind(picture, view, finding)
        case "nodes":
            return _nodes(finding.nodes) if finding.nodes else "When last tried, no node took its pods."
        case "invalid-request" if finding.missing:
            missing = finding.missing
            hint = f"; did you mean `{missing.nearest}`?" if missing.nearest else "."
            return f"It names {missing.noun} `{missing.name}`, which does not exist{hint}"
        case "invalid-request" if finding.violation:
            return _violation(finding.violation)
        case "invalid-request" if finding.gate == "resourcequota" and subject:
            return f"Quota {subject} rejects its pods: every container must state {detail}."
        case "queue-missing":
            hint = (
                f"; did you mean `{finding.suggestion}`?"
                if finding.suggestion
                else f", though {detail} leads to it."
                if detail
                else "."
            )
            return f"Queue `{subject}` does not exist{hint}"
        case "starting" if view.job.refusal:
            return "There is room now. Its controller will try again, usually within a minute."
        case "preempting":
            victims = units.listed(
                (name_of(picture, uid, view.job) for uid in finding.blockers[:2]), len(finding.blockers)
            )
            return f"It takes the room of {victims or 'other jobs'}, and starts once that is free."
        case "backoff":
            until = f" It may try again in {units.duration(finding.until - now)}." if finding.until > now else ""
            return f"It is backing off: {detail or 'it was evicted'}.{until}"
        case "stalled":
            return (
                f"Nothing has been in its way for {units.duration(now - finding.clear_since)}, yet "
                f"{gate} has not acted{f' ({detail})' if detail else ''}. It may be down."
            )
    return {
        "namespace-not-allowed": f"{subject} does not accept jobs from namespace {view.job.namespace}.",
        "no-flavor": f"No kind of node in {subject} suits it ({detail}).",
        "resource-not-covered": f"It asks for {detail}, and {subject} has no quota for that.",
        "invalid-request": f"Its pods are rejected: {detail}.",
        "queue-stopped": f"Queue {subject} is {detail or 'stopped'}, and starts nothing.",
        "queue-inactive": f"Queue {subject} cannot start jobs: {detail.rstrip('.') or 'it is misconfigured'}.",
        "deactivated": f"{detail or 'It is suspended'}, and waits until someone resumes it.",
        "admission-check": f"It waits on another controller{f': {detail}' if detail else ''}.",
        "scaling": "A node is being added for it.",
        "starting": "Nothing is in its way." if view.job.draft else f"Nothing is in its way; {gate} has yet to act.",
        "loading": "ktop is still reading what decides this.",
    }.get(finding.cause, "")


def _caveat(finding: Finding) -> str:
    unread = finding.evidence == "reported" or finding.cause == "unreadable"
    if finding.cause in ("unreadable", "unmodelled"):
        return f"It depends on {finding.lacking}, which ktop {'cannot read' if unread else 'cannot judge'}."
    return f"Whether it starts depends on {finding.lacking}, which ktop {'cannot read' if unread else 'cannot judge'}."


def _ending(job: Job) -> list[str]:
    sentences = [f"It failed: {trouble_in_words(job.trouble)}." if job.trouble else f"It {job.outcome}."]
    if job.outcome == "failed" and (failure := job.failure):
        reason = f" ({failure.reason})" if failure.reason else ""
        sentences.append(
            f"Container {failure.container} of pod {failure.pod} ended with exit code {failure.exit_code}{reason}."
        )
        if message := failure.message.strip():
            sentences.append(f"Its termination message: {message}")
    return sentences


def arithmetic(picture: Picture, view: JobView, now: float) -> list[str]:
    """The sentences on what is in its way, without the holders."""
    job, finding, sentences = view.job, view.finding, []
    if job.outcome:
        return _ending(job)
    if job.trouble:
        sentences.append(
            f"It holds {units.amounts(requests_of(job.live), 1) or 'room'} "
            f"and is not working: {trouble_in_words(job.trouble)}."
        )
    if job.state == "partial":
        sentences.append(
            f"{sum(p.placed for p in job.parts)} of its {sum(p.count for p in job.parts)} pods are placed."
        )
    if not finding:
        return sentences
    if view.idle and job.tickets and not job.trouble:
        sentences.append(
            f"{gate_title(picture, job.tickets[0].system)} admitted it, so it holds quota while running nothing."
        )
    sentences += (
        _shortage(picture, view, finding) if finding.cause == "quota" else [_cause(picture, view, finding, now)]
    )
    if finding.cause == "quota" or (finding.nodes and finding.nodes.problem != "outage"):
        sentences += _fate(picture, job, finding)
    sentences += [_caveat(finding)] if finding.lacking else []
    return list(filter(None, sentences))


def remedy(view: JobView) -> str:
    """What would help, where that can be worked out."""
    if not (finding := view.finding):
        return ""
    if finding.smaller:
        fits, pods = finding.smaller
        return (
            f"It {'could fit' if finding.verdict == 'never' else 'fits now'} "
            f"with {units.counted(fits, 'pod')} instead of {pods}."
        )
    return ""


def explanation(picture: Picture, view: JobView, now: float) -> str:
    holders = _held_by(picture, view.job, view.finding, now) if view.finding else ()
    return " ".join([*arithmetic(picture, view, now), *holders, remedy(view)]).strip()
