"""The list of problems, as a page and as JSON."""

from functools import lru_cache

from ktop.model.reasons import QueueMissing
from ktop.monitor.picture import Picture
from ktop.monitor.problems import Problem, find_problems
from ktop.report import units
from ktop.report.filters import hidden_by_filters
from ktop.report.health import why_blind
from ktop.report.json_report import Json, envelope, hidden, identity, numbers
from ktop.report.lens import Selection
from ktop.report.problem_words import problem_in_words, reason_of
from ktop.report.sheet import Link, Page, Scene, Sheet

HEALTHY = "No problems: nothing needs a person."
_MOST_SHOWN = 200


@lru_cache(maxsize=1)
def problems_of(selection: Selection) -> list[Problem]:
    """With a filter, problems that concern none of its jobs are left out."""
    problems = find_problems(selection.picture, selection.in_scope)
    lens = selection.lens
    if lens.namespace or lens.selector or lens.mine:
        return [problem for problem in problems if problem.affected or problem.culprits]
    return problems


def problems_page(scene: Scene) -> Sheet:
    page, picture = Page(scene.width), scene.picture
    problems = problems_of(scene.selection)
    for number, problem in enumerate(problems[:_MOST_SHOWN], start=1):
        if number > 1:
            page.row([])
        _add_problem(page, scene, number, problem)
    if len(problems) > _MOST_SHOWN:
        page.say(f"And {len(problems) - _MOST_SHOWN} more; `ktop problems -o json` lists them all.", "dim")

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


def _add_problem(page: Page, scene: Scene, number: int, problem: Problem) -> None:
    words = problem_in_words(scene.picture, problem, scene.now)
    page.paragraph([(f"{number:>2} ", "dim"), (words.headline, "strong")], _link(problem), indent=3)
    page.paragraph([("   ", ""), (words.facts, "dim")], indent=3)
    page.paragraph([("   ", ""), (words.remedy, "accent")], indent=3)


def _link(problem: Problem) -> Link:
    if problem.kind in ("outage", "overpromised"):
        return Link("nodes")
    first = (problem.culprits or problem.affected)[0]
    if problem.kind == "queue" and problem.queue and not isinstance(reason_of(first), QueueMissing):
        return Link("queue", problem.queue)
    return Link("job", first.job.uid)


def problems_json(picture: Picture, selection: Selection) -> Json:
    entries = [_entry(picture, problem) for problem in problems_of(selection)]
    return envelope(picture, problems=entries, hidden=hidden(selection))


def _entry(picture: Picture, problem: Problem) -> Json:
    words = problem_in_words(picture, problem, picture.time)
    return {
        "kind": problem.kind,
        "summary": words.headline,
        "explanation": words.facts,
        "remedy": words.remedy,
        "cost": numbers(problem.cost),
        "culprits": [identity(view.job) for view in problem.culprits],
        "jobs": [identity(view.job) for view in problem.affected],
        "nodes": problem.nodes,
    }
