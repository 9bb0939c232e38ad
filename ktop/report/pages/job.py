"""A job: why it waits, and all that it is made of."""

from collections.abc import Iterator
from functools import partial

from ktop.kube.requests import address_of
from ktop.kube.shape import requests_of
from ktop.model.holders import MAX_HOLDERS
from ktop.model.job import Family, Job
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.explanation import arithmetic, describe_hold, message_of, remedy
from ktop.report.job_table import fold_counts
from ktop.report.lens import Fold
from ktop.report.mishaps import preemption_in_words
from ktop.report.names import name_of
from ktop.report.outlook import outlook
from ktop.report.pages.activity import happening
from ktop.report.pages.pod import add_events, pod_columns, pod_row
from ktop.report.real_use import reserved_and_used
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Line, joined, styled, table_header
from ktop.report.timing import timing


def _preemption(picture: Picture, job: Job) -> str:
    if not (eviction := job.eviction) or not eviction.preempted:
        return ""
    seen = next((a.by for a in reversed(picture.timelines.get(job.uid, ())) if a.by), "")
    owners = (
        uid
        for uid, view in picture.jobs.items()
        if any(claim.meta.uid == eviction.by for claim in view.job.system_objects)
    )
    by = eviction.by if eviction.by in picture.jobs else next(owners, "") if eviction.by and not seen else ""
    return preemption_in_words(picture, eviction.text, name_of(picture, by, job) if by else seen)


def _standing(picture: Picture, view: JobView, now: float) -> str:
    job = view.job
    if job.finished:
        ran = f", after running for {units.duration(job.finished - job.started)}" if job.started else ""
        return f"It ended {units.duration(now - job.finished)} ago{ran}."
    if job.state != "running":
        return f"It was {words}." if (words := _preemption(picture, job)) else ""
    held = units.amounts(requests_of(job.live) or job.requests)
    deadline = f" It will be stopped in {units.duration(job.deadline - now)}." if job.deadline > now else ""
    return f"Placed {units.duration(now - job.since)} ago{f', holding {held}' if held else ''}.{deadline}"


def explain(page: Page, scene: Scene, view: JobView, holders_shown: int = MAX_HOLDERS) -> None:
    picture, now, job, finding = scene.picture, scene.now, view.job, view.finding
    if job.outcome == "failed" and job.failure and job.failure.message:
        # The message is the container's own text, so nothing follows it on its line.
        page.say(" ".join(arithmetic(picture, view, now)))
        page.say(_standing(picture, view, now))
    else:
        page.say(" ".join(filter(None, [*arithmetic(picture, view, now), _standing(picture, view, now)])))
    page.say(" ".join(filter(None, [timing(picture, view, now), remedy(view)])), "accent")
    page.say(reserved_and_used(picture, job.members.pods))
    if (message := message_of(picture, view)) and not job.draft:
        page.paragraph(
            [(f"{message.author}, {units.age(now - message.time)} ago: ", "dim"), (message.text[:2000], "dim")]
        )
    if not finding:
        return
    holds = finding.holders.largest[:holders_shown]
    blockers = [uid for uid in finding.blockers[:3] if uid not in {hold.uid for hold in holds}]
    for uid in blockers:
        word = "Preempts " if finding.cause == "preempting" else "Behind   "
        page.row([(word, "dim"), (name_of(picture, uid, job), "")], Link("job", uid))
    rows: list[list[Line]] = [
        [
            [("" if number else "Held by", "dim")],
            [(name_of(picture, hold.uid, job), "warn" if hold.stays else "")],
            [(", ".join(describe_hold(picture, hold, now)), "dim")],
        ]
        for number, hold in enumerate(holds)
    ]
    page.table(["", "", ""], rows, (Link("job", hold.uid) for hold in holds))
    rest = [f"{finding.holders.count - len(holds)} more"] * (finding.holders.count > len(holds)) + [
        "work that you cannot see"
    ] * finding.holders.unseen
    page.say(f"{'         and' if holds else 'Held by'} {' and '.join(rest)}" if rest else "", "dim")
    page.say(f"Not checked: {', '.join(view.unchecked)}." if view.unchecked else "", "dim")


def job_summary(scene: Scene, uid: str) -> Sheet | None:
    if not (view := scene.picture.jobs.get(uid)):
        return None
    page = Page(scene.width)
    explain(page, scene, view)
    return page.sheet(f"Why {view.job.name} waits" if view.finding else view.job.name)


def family_summary(scene: Scene, family: Family) -> Sheet | None:
    if not (views := [view for view in scene.selection.shown.values() if view.job.family == family]):
        return None
    page, fold = Page(scene.width), Fold(family, views)
    page.row(fold_counts(fold))
    subject = fold.worst if fold.worst.needs_a_person else fold.lead
    if subject.finding or subject.job.trouble:
        place = f", number {subject.position} in line" if subject.position else ""
        page.row(
            [("Worst: " if subject.needs_a_person else "Next: ", "dim"), (subject.job.name, "strong"), (place, "dim")],
            Link("job", subject.job.uid),
        )
        explain(page, scene, subject, holders_shown=3)
    for view in sorted((v for v in views if v.job.outcome == "failed"), key=lambda v: -v.job.finished)[:10]:
        page.row(
            [("Failed: ", "bad"), (view.job.name, ""), (f"  {view.job.trouble}", "dim")], Link("job", view.job.uid)
        )
    return page.sheet(
        f"{'Why ' * bool(fold.lead.finding)}{family.name} ×{len(views)}{' waits' * bool(fold.lead.finding)}"
    )


def headline(scene: Scene, view: JobView) -> Line:
    job = view.job
    place = (
        f"number {view.position} in {view.queue.title}"
        if view.position and view.queue
        else view.queue.title
        if view.queue
        else ""
    )
    facts = filter(None, [job.user, place, f"{job.state} for {units.age(scene.now - job.since)}"])
    return joined(
        [
            (f"{job.ref.kind} {job.namespace}/{job.name}", "strong"),
            outlook(scene.picture, view, scene.now),
            *((fact, "") for fact in facts),
        ],
        " · ",
    )


def _timeline(picture: Picture, job: Job) -> Iterator[tuple[float, Line]]:
    """What was seen to happen, and for the time before ktop looked, what the objects tell."""
    seen = picture.timelines.get(job.uid, ())
    yield from ((activity.time, happening(activity, picture)) for activity in seen)
    eviction = job.eviction
    told = [
        ("submitted", job.created, "submitted"),
        (
            "refused",
            next((m.time for m in (job.refusal, job.unschedulable, *(t.message for t in job.admissions)) if m), 0),
            "refused",
        ),
        ("admitted", max((admission.admitted for admission in job.admissions), default=0), "admitted"),
        ("started", job.started, "started"),
        (job.outcome, job.finished, job.outcome or ""),
        *(
            [
                (
                    "preempted" if eviction.preempted else "evicted",
                    eviction.time,
                    _preemption(picture, job) or f"evicted: {eviction.text}",
                )
            ]
            if eviction
            else []
        ),
    ]
    yield from ((time, styled([words])) for what, time, words in told if time and all(a.what != what for a in seen))


def job_page(scene: Scene, uid: str) -> Sheet | None:
    if not (view := scene.picture.jobs.get(uid)):
        return None
    page, job, now = Page(scene.width), view.job, scene.now
    page.paragraph(headline(scene, view))
    explain(page, scene, view, holders_shown=3 if job.members.pods else MAX_HOLDERS)
    pods = sorted(job.members.pods, key=lambda pod: (not pod.trouble, not pod.live, pod.meta.name))
    if pods:
        page.heading(units.counted(len(pods), "pod"))
        columns = pod_columns(pods, scene.width)
        page.row(table_header(columns))
        for pod in pods:
            page.row(partial(pod_row, scene, columns, pod), Link("pod", (uid, pod.meta.uid)))
    _add_pod_sets(page, job)
    page.heading("Timeline")
    for time, line in sorted(_timeline(scene.picture, job), key=lambda entry: int(entry[0])):
        page.paragraph([(f"{units.clock(time, now)}  ", "dim"), *line], indent=10)
    if conditions := [condition for admission in job.admissions for condition in admission.conditions]:
        page.heading("Conditions and admission checks")
        for c in conditions:
            page.paragraph(
                [(f"{c.type}={c.status}", ""), (f"  {': '.join(filter(None, [c.reason, c.message[:500]]))}", "dim")],
                indent=2,
            )
    add_events(page, job.members.events, now)
    if parts := job.members.others[:20]:
        page.heading("Other objects")
        for address in (address_of(kind, record.meta) for kind, record in parts):
            page.row([(f"{address.plural}/", "dim"), (address.name, "")], Link("object", address))
    return page.sheet(job.name, Link("pod", (uid, pods[0].meta.uid)) if pods else None)


def _add_pod_sets(page: Page, job: Job) -> None:
    if not job.pod_sets:
        return
    gang = sum(part.minimum for part in job.replicas)
    progress = (
        f"gang: {min(gang, sum(part.placed for part in job.replicas))} of {gang} placed"
        if job.together and gang
        else ""
    )
    done = f"{job.progress[0]} of {job.progress[1]} completions" if job.progress else ""
    page.heading(" · ".join(filter(None, ["Pod sets", progress, done])))
    rows: list[list[Line]] = [
        [
            [(pods.name or "-", "")],
            [(str(pods.count), "")],
            [(units.amounts(pods.shape.requests, 5) or "no requests", "")],
        ]
        for pods in job.pod_sets[:50]
    ]
    page.table(["NAME", ">PODS", "EACH ASKS"], rows)
