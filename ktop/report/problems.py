"""Problems in words, each with its remedy."""

from functools import lru_cache

from ktop.kube.quantity import is_extended
from ktop.kube.shape import requests_of
from ktop.model.reasons import MissingReference, Stalled
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.problems import Problem, find_problems
from ktop.report import units
from ktop.report.explanation import arithmetic, remedy
from ktop.report.filters import hidden_by_filters
from ktop.report.health import why_blind
from ktop.report.json_report import Json, envelope, hidden, identity, numbers
from ktop.report.lens import Selection
from ktop.report.mishaps import trouble_in_words
from ktop.report.names import actor_of
from ktop.report.sheet import Link, Page, Scene, Sheet

HEALTHY = "No problems: nothing needs a person."
_NEVER_REMEDIES = {
    "exceeds-quota": "Resubmit it smaller, or raise the quota.",
    "nodes": "Resubmit it with smaller pods or other selectors, or add a node that fits.",
    "namespace-not-allowed": "Submit it to another queue, or widen the queue's namespaceSelector.",
    "no-flavor": "Fix its node selector or tolerations, and resubmit it.",
    "resource-not-covered": "Drop that request, or give the queue a quota for it.",
    "invalid-request": "Fix its requests and limits, and resubmit it.",
}


def _who(views: list[JobView]) -> str:
    job = views[0].job
    if any(view.job.family != job.family for view in views):
        return f"{_who(views[:1])}, like {units.counted(len(views) - 1, 'other job')},"
    name = f"{job.namespace}/{job.name}" if len(views) == 1 else f"{job.namespace}/{job.family.name} ×{len(views)}"
    return f"{name} ({job.user})" if job.user else name


def _jobs_in_queues(views: list[JobView]) -> str:
    queues = {view.queue.title for view in views if view.queue}
    where = "" if not queues else f" in {queues.pop() if len(queues) == 1 else f'{len(queues)} queues'}"
    return units.counted(len(views), "job") + where


def _words(picture: Picture, problem: Problem, now: float) -> tuple[str, str, str]:
    """Its headline, the facts behind it, and its remedy."""
    culprits, affected = problem.culprits, problem.affected
    blocks = f" and blocks {_jobs_in_queues(problem.bystanders)}" if problem.bystanders else ""
    first = (affected if problem.kind in ("stuck", "outage") else culprits or affected)[:1]
    facts = " ".join(sentence for view in first for sentence in arithmetic(picture, view, now))
    finding = first[0].finding if first else None
    match problem.kind:
        case "never":
            held = f", holds {units.amounts(culprits[0].job.requests, 1) or 'quota'}" if culprits[0].idle else ""
            fix = _NEVER_REMEDIES.get(finding.cause if finding else "", "")
            fix = f"Delete or suspend it to free the others. {fix}" if blocks or held else fix
            return f"{_who(culprits)} never fits{held}{blocks}", facts, f"{fix} {remedy(first[0])}".strip()
        case "blocked" if finding and isinstance(finding.reason, MissingReference):
            missing = finding.reason
            headline = f"{_who(culprits)} names the missing {missing.noun} {missing.name}"
            return f"{headline}{blocks}", facts, "Create it, or fix the name and resubmit."
        case "blocked":
            return f"{_who(culprits)} is suspended{blocks}", facts, "Resume it, or delete it."
        case "trouble":
            job, held = (
                culprits[0].job,
                units.amounts(requests_of(b for v in culprits for b in v.job.live), 1) or "room",
            )
            headline = f"{_who(culprits)} has held {held} for {units.age(now - job.since)} in {job.trouble}{blocks}"
            return (
                headline,
                f"It does no work: {trouble_in_words(job.trouble)}.",
                "Fix that and resubmit it, or delete it.",
            )
        case "queue":
            state = {"queue-missing": "does not exist", "queue-stopped": "is stopped"}.get(
                finding.cause if finding else "", "is inactive"
            )
            fixes = {
                "does not exist": "Create it, or resubmit to a queue that exists.",
                "is stopped": "Resume or open it.",
            }
            return (
                f"queue {problem.subject} {state} and blocks {units.counted(len(affected), 'job')}",
                facts,
                fixes.get(state, "Fix its configuration."),
            )
        case "stalled":
            fitting = [
                view.finding.reason.clear_since
                for view in affected
                if view.finding and isinstance(view.finding.reason, Stalled)
            ]
            gate, count = actor_of(picture, problem.subject or None), len(fitting)
            verb = picture.wording[problem.subject].passed if problem.subject else "started"
            headline = (
                f"nothing has been {verb} for {units.age(now - min(fitting, default=now))} "
                f"although {units.counted(count, 'job')} fit{'s' * (count == 1)}"
            )
            return headline, facts, f"Check that {gate.replace('its', 'their')} is running, and read its log."
        case "stuck":
            names = units.listed((_who([view]) for view in culprits[:2]), len(culprits)) or "their own pods"
            return (
                f"{_jobs_in_queues(affected)} stuck: {names} will never free the room",
                facts,
                "Stop or shrink what holds it, or raise the limit.",
            )
        case "outage":
            devices = {resource: amount for resource, amount in problem.cost.items() if is_extended(resource)}
            stranded = f", which strands {_jobs_in_queues(affected)}" if affected else ""
            headline = (
                f"{units.amounts(devices or problem.cost, 2)} are on cordoned, NotReady or unhealthy nodes{stranded}"
            )
            return (
                headline,
                f"Out of service: {units.listed(problem.nodes[:5], len(problem.nodes))}.",
                "Repair or uncordon them.",
            )
    resource, promised, present = problem.promised or ("", 0, 0)
    headline = (
        f"the {problem.subject} quotas promise {units.amount(resource, promised)}; "
        f"the nodes have {units.number(resource, present)}"
    )
    return headline, "Jobs can be admitted and then find no node.", "Lower the quotas, or add nodes."


def _link(problem: Problem) -> Link:
    if problem.kind in ("outage", "overpromised"):
        return Link("nodes")
    if (
        problem.kind == "queue"
        and problem.queue
        and problem.affected[0].finding
        and problem.affected[0].finding.cause != "queue-missing"
    ):
        return Link("queue", problem.queue)
    return Link("job", (problem.culprits or problem.affected)[0].job.uid)


@lru_cache(maxsize=1)
def problems_of(selection: Selection) -> list[Problem]:
    problems = find_problems(selection.picture, selection.in_scope)
    narrowed = selection.lens.namespace or selection.lens.selector or selection.lens.mine
    return [problem for problem in problems if problem.affected or problem.culprits or not narrowed]


def problems_page(scene: Scene) -> Sheet:
    page, picture = Page(scene.width), scene.picture
    problems = problems_of(scene.selection)
    for number, problem in enumerate(problems[:200], 1):
        headline, facts, fix = _words(picture, problem, scene.now)
        if number > 1:
            page.row([])
        page.paragraph([(f"{number:>2} ", "dim"), (headline, "strong")], _link(problem), indent=3)
        page.paragraph([("   ", ""), (facts, "dim")], indent=3)
        page.paragraph([("   ", ""), (fix, "accent")], indent=3)
    page.say(
        f"And {len(problems) - 200} more; `ktop problems -o json` lists them all." if len(problems) > 200 else "", "dim"
    )
    if not scene.sees_jobs:
        page.say(why_blind(scene) if picture.has_jobs else "Still loading.", "warn")
    elif not problems and picture.stale:
        page.say(f"ktop cannot tell whether there are problems now ({picture.stale.reason}).", "warn")
    elif not problems:
        unjudged = scene.selection.totals["unknown"]
        caveat = f" ktop cannot judge {units.counted(unjudged, 'waiting job')}." if unjudged else ""
        page.say(HEALTHY + caveat, "good")
    page.say(hidden_by_filters(scene.selection), "dim")
    return page.sheet("problems")


def problems_json(picture: Picture, selection: Selection) -> Json:
    def entry(problem: Problem) -> Json:
        headline, facts, fix = _words(picture, problem, picture.time)
        return {
            "kind": problem.kind,
            "summary": headline,
            "explanation": facts,
            "remedy": fix,
            "cost": numbers(problem.cost),
            "culprits": [identity(view.job) for view in problem.culprits],
            "jobs": [identity(view.job) for view in problem.affected],
            "nodes": problem.nodes,
        }

    return envelope(picture, problems=list(map(entry, problems_of(selection))), hidden=hidden(selection))
