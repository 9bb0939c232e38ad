"""Why a job waits or how it ended, for someone who knows nothing of Kubernetes."""

from msgspec.structs import replace

from ktop.kube.meta import Message
from ktop.kube.shape import requests_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import NoNode
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.holders import held_by, whether_room_frees_up
from ktop.report.mishaps import trouble_in_brief, trouble_in_words
from ktop.report.names import actor_of
from ktop.report.outlook import pods_placed, pods_wanted
from ktop.report.reasons.catalogue import words_for
from ktop.report.reasons.doubts import caveat
from ktop.report.reasons.self_check import witness_in_words
from ktop.report.reasons.words import Wait


def explanation(picture: Picture, view: JobView, now: float) -> str:
    holders = held_by(Wait(picture, view, view.finding, now)) if view.finding else ""
    return units.sentences(situation(picture, view, now), holders, remedy(view))


def situation(picture: Picture, view: JobView, now: float) -> str:
    """What is wrong with the job or in its way. It leaves out the holders, which a page shows as a table."""
    job = view.job
    if job.outcome:
        return _ending(job)
    sentences = []
    if job.trouble:
        held = units.amounts(requests_of(job.live), most=1) or "room"
        sentences.append(f"It holds {held} and is not working: {trouble_in_words(job.trouble)}.")
    if job.state == "partial":
        sentences.append(f"{pods_placed(job)} of its {pods_wanted(job)} pods are placed.")
    if finding := view.finding:
        if view.idle and job.admissions and not job.trouble:
            actor = actor_of(picture, job.admissions[0].system)
            sentences.append(f"{actor} admitted it, so it holds quota while running nothing.")
        wait = Wait(picture, view, finding, now)
        sentences += [words_for(finding.reason, wait).full, whether_room_frees_up(wait)]
        sentences += [_whether_nodes_come(job, finding), witness_in_words(wait), caveat(finding)]
    return units.sentences(*sentences)


def _whether_nodes_come(job: Job, finding: Finding) -> str:
    if isinstance(finding.reason, NoNode) and finding.verdict == "stuck" and job.scale_up:
        return f"{job.scale_up.author} has declined to add a node."
    return ""


def _ending(job: Job) -> str:
    sentences = [f"It failed: {trouble_in_words(job.trouble)}." if job.trouble else f"It {job.outcome}."]
    failure = job.failure
    if failure and job.outcome == "failed":
        is_said = failure.reason == trouble_in_brief(job.trouble)
        exit_code = f"{failure.exit_code}{units.aside(None if is_said else failure.reason)}"
        sentences.append(f"Container {failure.container} of pod {failure.pod} ended with exit code {exit_code}.")
        if message := failure.message.strip():
            sentences.append(f"Its termination message: {message}")
    return units.sentences(*sentences)


def remedy(view: JobView) -> str:
    """What would help, where that can be worked out."""
    finding = view.finding
    if not finding or not finding.fewer_pods:
        return ""
    fits = "could fit" if finding.verdict == "never" else "fits now"
    return f"It {fits} with {units.counted(finding.fewer_pods.fitting, 'pod')} instead of {finding.fewer_pods.asked}."


def without_advice(view: JobView) -> JobView:
    """For a page that shows remedies which were tried, in place of the one that was only worked out."""
    return replace(view, finding=replace(view.finding, fewer_pods=None)) if view.finding else view


def evidence_of(picture: Picture, view: JobView) -> list[Message]:
    """An autoscaler says only why no node comes, so the scheduler's word on today's nodes is shown with it."""
    job = view.job
    messages = [message_of(picture, view)]
    if job.waits and job.scale_up:
        messages += [job.scale_up, job.unschedulable]
    return list(dict.fromkeys(filter(None, messages)))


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
