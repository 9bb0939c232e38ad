"""A job or a family of jobs: why it waits, and all that it is made of."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from ktop.kube.pod import Pod
from ktop.kube.requests import address_of
from ktop.model.holders import MAX_HOLDERS
from ktop.model.job import Family, Job
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.gpu_use import totals_in_words
from ktop.report.job_table import fold_counts
from ktop.report.lens import Fold
from ktop.report.mishaps import trouble_in_brief
from ktop.report.names import job_title
from ktop.report.outlook import outlook, pods_placed
from ktop.report.pages.activity import happening
from ktop.report.pages.gpus import add_gpus_by_pod
from ktop.report.pages.log_tail import add_log_tail
from ktop.report.pages.pod import add_events, most_telling_first, pod_columns, pod_row
from ktop.report.pages.position import add_place_in_line, place_in_brief
from ktop.report.pages.why import explain, preemption_of
from ktop.report.remedies import add_remedies
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Line, cell, joined, styled, table_header

_FEW_HOLDERS = 3
_MOST_FAILED_MEMBERS = 10
_MOST_POD_SETS = 50
_MOST_OTHER_OBJECTS = 20
_LONGEST_CONDITION = 500


class _Moment(NamedTuple):
    time: float
    line: Line


def job_summary(scene: Scene, uid: str) -> Sheet | None:
    view = scene.picture.jobs.get(uid)
    if not view:
        return None
    page = Page(scene.width)
    explain(page, scene, view, beneath_its_row=True)
    page.say(place_in_brief(scene.picture, view), "dim")
    return page.sheet(_summary_title(view.job.name, view), facts=_place_and_wait(scene, view))


def _place_and_wait(scene: Scene, view: JobView) -> Line:
    """A narrow table has no columns for these."""
    facts = []
    if view.job.waits:
        facts.append(f"{units.age(scene.now - view.job.since)} so far")
    if view.queue:
        facts.append(f"#{view.position} in {view.queue.title}" if view.position else f"in {view.queue.title}")
    else:
        facts.append(f"namespace {view.job.namespace}")
    return styled(facts, "dim")


def family_page(scene: Scene, family: Family) -> Sheet | None:
    return family_summary(scene, family, beneath_its_row=False)


def family_summary(scene: Scene, family: Family, beneath_its_row: bool = True) -> Sheet | None:
    views = scene.selection.members_of(family)
    if not views:
        return None
    fold = Fold(family, views)
    page = Page(scene.width)
    if not beneath_its_row:
        page.row(fold_counts(fold))
    if fold.worst.needs_a_person:
        _add_member(page, scene, "Worst: ", fold.worst)
    elif fold.lead.finding or fold.lead.job.trouble:
        _add_member(page, scene, "Next: " if fold.lead.finding else "Latest: ", fold.lead)
    if gpu_use := totals_in_words(scene.picture, views):
        page.paragraph(gpu_use)
    page.say(_how_its_runs_go(views, scene.now))
    failed = [view.job for view in views if view.job.outcome == "failed"]
    for job in sorted(failed, key=lambda job: -job.finished)[:_MOST_FAILED_MEMBERS]:
        page.row(
            [("Failed: ", "bad"), (job.name, ""), (f"  {trouble_in_brief(job.trouble)}", "dim")], Link("job", job.uid)
        )
    return page.sheet(_summary_title(f"{family.name} ×{len(views)}", fold.lead))


def _how_its_runs_go(views: Sequence[JobView], now: float) -> str:
    jobs = [view.job for view in views]
    sentences = []
    if lengths := [job.finished - job.started for job in jobs if job.outcome == "succeeded" and job.started]:
        sentences.append(f"A run takes {units.duration(median(lengths))}, going by {len(lengths):,} that succeeded.")
    if running := [job for job in jobs if job.state == "running"]:
        oldest = min(running, key=lambda job: job.since)
        sentences.append(f"{oldest.name} has run longest, for {units.duration(now - oldest.since)}.")
    return units.sentences(*sentences)


def _summary_title(name: str, view: JobView) -> str:
    return f"Why {name} waits" if view.finding else name


def _add_member(page: Page, scene: Scene, label: str, view: JobView) -> None:
    place = f", number {view.position} in line" if view.position else ""
    page.row([(label, "dim"), (view.job.name, "strong"), (place, "dim")], Link("job", view.job.uid))
    explain(page, scene, view, holders_shown=_FEW_HOLDERS, beneath_its_row=True)


def headline(scene: Scene, view: JobView) -> Line:
    job = view.job
    facts = [job.user] if job.user else []
    if view.queue:
        facts.append(f"number {view.position} in {view.queue.title}" if view.position else view.queue.title)
    age = units.age(scene.now - job.since)
    facts.append(f"ended {age} ago" if job.state == "finished" else f"{job.state} for {age}")
    return joined([(job_title(job), "strong"), outlook(scene.picture, view, scene.now), *styled(facts)], " · ")


def job_page(scene: Scene, uid: str) -> Sheet | None:
    view = scene.picture.jobs.get(uid)
    if not view:
        return None
    job = view.job
    pods = sorted(job.members.pods, key=most_telling_first)
    page = Page(scene.width)
    page.paragraph(headline(scene, view))
    if job.worker_cluster:
        page.say(f"{'Ran' if job.state == 'finished' else 'Runs'} on cluster {job.worker_cluster}.")
    explain(page, scene, view, holders_shown=_FEW_HOLDERS if pods else MAX_HOLDERS)
    if remedies := scene.answers.remedies_for(scene.picture, uid):
        add_remedies(page, scene.picture, remedies, scene.cluster_flags)
    add_place_in_line(page, scene, view)
    idle_pod = add_gpus_by_pod(page, scene, job)
    _add_pods(page, scene, job, pods)
    add_log_tail(page, scene, job)
    _add_pod_sets(page, job)
    _add_timeline(page, scene, job)
    _add_conditions(page, job)
    add_events(page, job.members.events, scene.now)
    _add_other_objects(page, job)
    first_pod = _pod_link(job, pods[0]) if pods else None
    return page.sheet(job.name, start=first_pod if job.trouble else idle_pod or first_pod)


def _pod_link(job: Job, pod: Pod) -> Link:
    return Link("pod", (job.uid, pod.meta.uid))


def _add_pods(page: Page, scene: Scene, job: Job, pods: Sequence[Pod]) -> None:
    if not pods:
        return
    columns = pod_columns(pods, scene.width)
    page.heading(units.counted(len(pods), "pod"))
    page.row(table_header(columns))
    for pod in pods:
        page.row(partial(pod_row, scene, columns, pod), _pod_link(job, pod))


def _add_pod_sets(page: Page, job: Job) -> None:
    if not job.pod_sets:
        return
    heading = ["Pod sets"]
    gang = sum(replicas.minimum for replicas in job.replicas)
    if job.together and gang:
        heading.append(f"gang: {min(gang, pods_placed(job))} of {gang} placed")
    if job.progress:
        done, completions = job.progress
        heading.append(f"{done} of {completions} completions")
    page.heading(" · ".join(heading))
    rows = []
    for pod_set in job.pod_sets[:_MOST_POD_SETS]:
        requests = units.amounts(pod_set.shape.requests, most=5) or "no requests"
        rows.append([cell(pod_set.name or "-"), cell(str(pod_set.count)), cell(requests)])
    page.table(["NAME", ">PODS", "EACH ASKS"], rows)


def _add_timeline(page: Page, scene: Scene, job: Job) -> None:
    page.heading("Timeline")
    # Objects give their times in whole seconds, and moments within one second keep their natural order.
    for moment in sorted(_timeline(scene.picture, job), key=lambda moment: int(moment.time)):
        page.paragraph([(f"{units.clock(moment.time, scene.now)}  ", "dim"), *moment.line], indent=10)


def _timeline(picture: Picture, job: Job) -> Iterator[_Moment]:
    """What was seen to happen, and for the time before ktop looked, what the objects tell."""
    seen = picture.timelines.get(job.uid, ())
    for activity in seen:
        yield _Moment(activity.time, happening(activity))
    already_told = {activity.what for activity in seen}
    for what, moment in _told_by_objects(picture, job).items():
        if moment.time and what not in already_told:
            yield moment


def _told_by_objects(picture: Picture, job: Job) -> dict[str, _Moment]:
    """The keys are those of `Activity.what`. What has not happened has the time 0."""
    refusals = [job.refusal, job.unschedulable, *(admission.message for admission in job.admissions)]
    times = {
        "submitted": job.created,
        "refused": next((message.time for message in refusals if message), 0),
        "admitted": job.admitted,
        "started": job.started,
        job.outcome or "": job.finished,
    }
    moments = {what: _Moment(time, cell(what)) for what, time in times.items()}
    if job.eviction and job.eviction.preempted:
        moments["preempted"] = _Moment(job.eviction.time, cell(preemption_of(picture, job)))
    elif job.eviction:
        moments["evicted"] = _Moment(job.eviction.time, cell(f"evicted: {job.eviction.text}"))
    return moments


def _add_conditions(page: Page, job: Job) -> None:
    conditions = [condition for admission in job.admissions for condition in admission.conditions]
    if conditions:
        page.heading("Conditions and admission checks")
    for condition in conditions:
        details = ": ".join(text for text in (condition.reason, condition.message[:_LONGEST_CONDITION]) if text)
        page.paragraph([(f"{condition.type}={condition.status}", ""), (f"  {details}", "dim")], indent=2)


def _add_other_objects(page: Page, job: Job) -> None:
    if job.members.others:
        page.heading("Other objects")
    for kind, record in job.members.others[:_MOST_OTHER_OBJECTS]:
        address = address_of(kind, record.meta)
        page.row([(f"{address.plural}/", "dim"), (address.name, "")], Link("object", address))
