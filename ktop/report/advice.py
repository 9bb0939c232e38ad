"""Advice, as the rows below the problems and as JSON."""

from ktop.model.gpu_use import gpu_totals
from ktop.monitor.advice import Advice, find_advice
from ktop.monitor.picture import Picture
from ktop.monitor.problems import stable_id
from ktop.report import units
from ktop.report.gpu_use import gpus, idle_duration, percent
from ktop.report.json_report import Json, identity, numbers
from ktop.report.lens import Selection
from ktop.report.names import name_of, queue_title
from ktop.report.problem_words import ProblemWords
from ktop.report.remembered import until_figures_change
from ktop.report.sheet import Link, Page, Scene

_MOST_SHOWN = 50
_MOST_NAMED = 2
_MOST_WAITERS_IN_JSON = 10


@until_figures_change
def advice_of(picture: Picture, selection: Selection) -> list[Advice]:
    """With a filter, advice that concerns none of its jobs is left out."""
    advice = find_advice(picture)
    if len(selection.in_scope) == len(selection.picture.jobs):
        return advice
    in_scope = {view.job.uid for view in selection.in_scope}
    return [
        each
        for each in advice
        if any(view.job.uid in in_scope for group in (each.culprits, *each.waiters) for view in group)
    ]


def add_advice(page: Page, scene: Scene) -> None:
    advice = advice_of(scene.picture, scene.selection)
    if advice:
        page.heading("Advice")
    for index, each in enumerate(advice[:_MOST_SHOWN]):
        words = _in_words(scene.picture, each, scene.now)
        if index:
            page.row([])
        # One job may be the subject of a problem, and of each kind of advice.
        link = Link("job", each.culprits[0].job.uid, serial=index + 1)
        page.paragraph([(" · ", "dim"), (words.headline, "strong")], link, indent=3)
        page.paragraph([("   ", ""), (words.facts, "dim")], indent=3)
        page.paragraph([("   ", ""), (words.remedy, "accent")], indent=3)
    if len(advice) > _MOST_SHOWN:
        page.say(f"And {len(advice) - _MOST_SHOWN} more; `ktop problems -o json` lists them all.", "dim")


def advice_json(picture: Picture, selection: Selection) -> list[Json]:
    return [_entry(picture, advice) for advice in advice_of(picture, selection)]


def _entry(picture: Picture, advice: Advice) -> Json:
    words = _in_words(picture, advice, picture.time)
    return {
        "id": stable_id(advice.kind, advice.culprits[0].job.family),
        "kind": advice.kind,
        "summary": words.headline,
        "explanation": words.facts,
        "remedy": words.remedy,
        "fix": None,
        "cost": numbers(advice.cost),
        "culprits": [identity(view.job) for view in advice.culprits],
        "jobs": [identity(view.job) for view in advice.longest_waiting(_MOST_WAITERS_IN_JSON)],
        "job_count": advice.waiter_count,
        "nodes": advice.nodes,
    }


def _in_words(picture: Picture, advice: Advice, now: float) -> ProblemWords:
    return _idle(picture, advice, now) if advice.kind == "idle" else _unqueued(picture, advice, now)


def _idle(picture: Picture, advice: Advice, now: float) -> ProblemWords:
    jobs = [view.job for view in advice.culprits]
    totals = gpu_totals(picture.gpu_use, jobs)
    latest = max((picture.gpu_use[job.uid] for job in jobs), key=lambda use: use.idle_since or 0)
    held, use, fix = gpus(totals.idle), "", "Ask its owner to stop it, or to run it without GPUs."
    if totals.idle < totals.reserved:
        held = f"{totals.idle} of its {gpus(totals.reserved)}"
        fix = "Check it for a hung process, or ask its owner to run it with fewer GPUs."
    if totals.idle < totals.measured:
        use = f"The rest are {percent(min(1, totals.busy / (totals.measured - totals.idle)))} busy."
    return ProblemWords(
        headline=f"{_who(advice)} has held {held} at 0% for {idle_duration(latest, now)}{_while_others_wait(advice)}",
        facts=units.sentences(use, _who_waits(picture, advice, now)),
        remedy=fix,
    )


def _unqueued(picture: Picture, advice: Advice, now: float) -> ProblemWords:
    nodes = units.first_few(advice.nodes, _MOST_NAMED)
    if advice.queues:
        queues = units.first_few(map(queue_title, advice.queues), _MOST_NAMED)
        taken = f"It runs on {nodes}, where {queues} may then admit jobs that find no room."
    else:
        taken = f"It runs on {nodes}, and no queue counts it."
    return ProblemWords(
        headline=f"{_who(advice)} holds {units.amounts(advice.cost)} outside the queues{_while_others_wait(advice)}",
        facts=units.sentences(taken, _who_waits(picture, advice, now)),
        remedy="Submit it through a queue, or lower the quotas by what it holds.",
    )


def _who(advice: Advice) -> str:
    job, count = advice.culprits[0].job, len(advice.culprits)
    name = job.name if count == 1 else units.repeated(job.family.name, count)
    return f"{job.namespace}/{name}{units.aside(job.user)}"


def _while_others_wait(advice: Advice) -> str:
    count = advice.waiter_count
    if not count:
        return ""
    verb = "waits" if count == 1 else "wait"
    return f" while {units.counted(count, 'job')} {verb}"


def _who_waits(picture: Picture, advice: Advice, now: float) -> str:
    described = []
    for job in (view.job for view in advice.longest_waiting(_MOST_NAMED)):
        facts = ", ".join(filter(None, [job.user, units.amounts(job.requests, most=1), units.age(now - job.since)]))
        described.append(f"{name_of(picture, job.uid)} ({facts})")
    return f"Waiting for them: {units.listed(described, advice.waiter_count)}." if described else ""
