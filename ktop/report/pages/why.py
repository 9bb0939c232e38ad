"""Why a job waits, as the job's page, the detail pane, `ktop why` and `ktop fit` all show it."""

from collections.abc import Sequence

from ktop.model.holders import MAX_HOLDERS, Holding
from ktop.model.job import Job
from ktop.model.reasons import Preempting
from ktop.model.wording import preemption_reason
from ktop.monitor.advice import idle_holders_for
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.remedies.remedy import Remedies
from ktop.report import units
from ktop.report.explanation import evidence_of, remedy, situation, without_advice
from ktop.report.gpu_use import job_use_in_words, waiting_for_idle_gpus
from ktop.report.holders import UNSEEN_WORK, holding_in_words, idle_first
from ktop.report.mishaps import preemption_in_words
from ktop.report.names import name_of
from ktop.report.pages.running import and_holding, when_it_is_stopped, where_it_runs, who_waits_for_it
from ktop.report.real_use import reserved_and_used
from ktop.report.reasons.words import Wait
from ktop.report.remedies import add_remedies_in_brief
from ktop.report.sheet import Link, Page, Scene
from ktop.report.text import cell
from ktop.report.timing import timing
from ktop.report.what_if import only_moves

_LONGEST_MESSAGE = 2000
_MOST_BLOCKERS = 3
_FEW_REMEDIES = 3


def explain(
    page: Page, scene: Scene, view: JobView, holders_shown: int = MAX_HOLDERS, beneath_its_row: bool = False
) -> None:
    """The answer comes first, then what can be done, and last the evidence. A page lists the remedies by itself."""
    picture, now, job = scene.picture, scene.now, view.job
    remedies = (scene.answers.remedies_for(picture, job.uid) or Remedies()).found
    if remedies:
        view = without_advice(view)
    remedies = remedies[:_FEW_REMEDIES] if beneath_its_row else ()
    _add_situation(page, scene, view, beneath_its_row)
    page.end_lead()
    idle = idle_holders_for(picture, view, among=picture.gpu_use) if view.finding else []
    page.say(waiting_for_idle_gpus(job, idle, now), "warn")
    page.say(units.sentences(timing(picture, view, now), remedy(view)), "accent")
    # A job that starts anyway needs no remedy, so there all but the best come after the holders.
    urgent = len(remedies) if view.needs_a_person else 1
    add_remedies_in_brief(page, scene, remedies[:urgent])
    if gpu_use := job_use_in_words(picture, job, now):
        page.paragraph(gpu_use)
    page.say(reserved_and_used(picture, job.members.pods))
    if view.finding:
        wait = Wait(picture, view, view.finding, now)
        holdings = idle_first(wait, idle)[:holders_shown]
        _add_blockers(page, wait, holdings)
        _add_holders(page, wait, holdings)
        add_remedies_in_brief(page, scene, remedies[urgent:])
    elif beneath_its_row and job.state == "running":
        page.say(who_waits_for_it(scene, job))
    if not job.draft and not _is_changed_by_a_what_if(scene, job):
        for message in evidence_of(picture, view):
            author = f"{message.author}, {units.age(now - message.time)} ago: "
            page.paragraph([(author, "dim"), (message.text[:_LONGEST_MESSAGE], "dim")])
    if view.finding and view.unchecked:
        page.say(f"Not checked: {', '.join(view.unchecked)}.", "dim")


def _is_changed_by_a_what_if(scene: Scene, job: Job) -> bool:
    """What a scheduler said of such a job was about the real cluster, and no longer holds."""
    effect = scene.answers.what_if.by_job.get(job.uid) if scene.answers.what_if else None
    return effect is not None and not only_moves(effect)


def _add_situation(page: Page, scene: Scene, view: JobView, beneath_its_row: bool) -> None:
    job = view.job
    if beneath_its_row and job.state == "running":
        past = where_it_runs(job, scene.now)
    else:
        past = _recent_past(scene.picture, job, scene.now)
    paragraphs = [situation(scene.picture, view, scene.now), past]
    if job.outcome == "failed" and job.failure and job.failure.message:
        # The message is the container's own text, so nothing follows it on its line.
        for paragraph in paragraphs:
            page.say(paragraph)
    else:
        page.say(units.sentences(*paragraphs))


def _recent_past(picture: Picture, job: Job, now: float) -> str:
    if job.finished:
        ran = f", after running for {units.duration(job.finished - job.started)}" if job.started else ""
        return f"It ended {units.duration(now - job.finished)} ago{ran}."
    if job.state != "running":
        preemption = preemption_of(picture, job)
        return f"It was {preemption}." if preemption else ""
    placed = f"Placed {units.duration(now - job.since)} ago{and_holding(job)}."
    return units.sentences(placed, when_it_is_stopped(job, now))


def preemption_of(picture: Picture, job: Job) -> str:
    """Empty unless the job's last eviction was a preemption."""
    eviction = job.eviction
    if not eviction or not eviction.preempted:
        return ""
    reason = preemption_reason(picture.wording.values(), eviction.text)
    return preemption_in_words(_preemptor(picture, job, eviction.by), reason)


def _preemptor(picture: Picture, job: Job, uid: str) -> str:
    """The uid is that of a job, or of a system's object for one. The timeline remembers a job that has gone."""
    if uid in picture.jobs:
        return name_of(picture, uid, beside=job)
    for activity in reversed(picture.timelines.get(job.uid, ())):
        if activity.by:
            return activity.by
    if uid:
        for view in picture.jobs.values():
            if any(record.meta.uid == uid for record in view.job.system_objects):
                return name_of(picture, view.job.uid, beside=job)
    return ""


def _add_blockers(page: Page, wait: Wait, holdings: Sequence[Holding]) -> None:
    """A blocker that is also a holder appears only among the holders."""
    holders = {holding.uid for holding in holdings}
    label = "Preempts " if isinstance(wait.finding.reason, Preempting) else "Behind   "
    for uid in wait.finding.blockers[:_MOST_BLOCKERS]:
        if uid not in holders:
            page.row([(label, "dim"), (wait.name_of(uid), "")], Link("job", uid))


def _add_holders(page: Page, wait: Wait, holdings: Sequence[Holding]) -> None:
    rows = [
        [
            cell("Held by" if index == 0 else "", "dim"),
            cell(wait.name_of(holding.uid), "warn" if holding.stays else ""),
            cell(holding_in_words(wait.picture, holding, wait.now), "dim"),
        ]
        for index, holding in enumerate(holdings)
    ]
    page.table(["", "", ""], rows, [Link("job", holding.uid) for holding in holdings])

    holders = wait.finding.holders
    rest = []
    if holders.count > len(holdings):
        rest.append(f"{holders.count - len(holdings)} more")
    if holders.unseen:
        rest.append(UNSEEN_WORK)
    if rest:
        lead = "         and" if holdings else "Held by"
        page.say(f"{lead} {units.listed(rest)}", "dim")
