"""Why a job waits, for someone who knows nothing of Kubernetes."""

from collections.abc import Iterator

from ktop.kube.meta import Message
from ktop.kube.shape import requests_of
from ktop.model.findings import Finding
from ktop.model.holders import Holding
from ktop.model.job import Job
from ktop.model.reasons import NoNode, QuotaInUse
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.mishaps import trouble_in_words
from ktop.report.names import actor_of, name_of
from ktop.report.reasons.catalogue import words_for
from ktop.report.reasons.doubts import caveat
from ktop.report.reasons.words import Wait


def message_of(picture: Picture, view: JobView) -> Message | None:
    """The words of the system that decides, if it has said anything, and otherwise the latest of any system."""
    job = view.job
    if not job.waits:
        return None
    said: dict[str | None, Message] = {}
    for system, wording in reversed(list(picture.wording.items())):
        if message := wording.message(job):
            said[system] = message
    for admission in job.admissions:
        if admission.message:
            said[admission.system] = admission.message
    if view.finding and view.finding.system in said:
        return said[view.finding.system]
    return max(said.values(), key=lambda message: message.time, default=None)


def describe_hold(picture: Picture, hold: Holding, now: float) -> list[str]:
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
            f"{sum(p.placed for p in job.replicas)} of its {sum(p.count for p in job.replicas)} pods are placed."
        )
    if not finding:
        return sentences
    if view.idle and job.admissions and not job.trouble:
        sentences.append(
            f"{actor_of(picture, job.admissions[0].system)} admitted it, so it holds quota while running nothing."
        )
    reason = finding.reason
    sentences.append(words_for(reason, Wait(picture, view, finding, now)).full)
    if isinstance(reason, QuotaInUse) or (
        isinstance(reason, NoNode) and reason.facts and reason.facts.problem != "outage"
    ):
        sentences += _fate(picture, job, finding)
    sentences.append(caveat(finding))
    return list(filter(None, sentences))


def remedy(view: JobView) -> str:
    """What would help, where that can be worked out."""
    if not (finding := view.finding):
        return ""
    if finding.fewer_pods:
        fits, pods = finding.fewer_pods
        return (
            f"It {'could fit' if finding.verdict == 'never' else 'fits now'} "
            f"with {units.counted(fits, 'pod')} instead of {pods}."
        )
    return ""


def explanation(picture: Picture, view: JobView, now: float) -> str:
    holders = _held_by(picture, view.job, view.finding, now) if view.finding else ()
    return " ".join([*arithmetic(picture, view, now), *holders, remedy(view)]).strip()
