"""The list of problems, as a page and as JSON."""

from collections.abc import Sequence

from ktop.model.reasons import QueueMissing
from ktop.monitor.picture import Picture
from ktop.monitor.problems import Problem, find_problems
from ktop.monitor.remedies.remedy import Remedy
from ktop.monitor.remedies.root_causes import Fixes
from ktop.report import units
from ktop.report.advice import add_advice, advice_json
from ktop.report.changes import command_for
from ktop.report.filters import hidden_by_filters
from ktop.report.health import why_blind
from ktop.report.json_report import Json, envelope, hidden, identity, numbers
from ktop.report.lens import Selection
from ktop.report.problem_words import ProblemWords, problem_in_words, reason_of
from ktop.report.remedies import link_to, remedy_in_words, remedy_json
from ktop.report.remembered import for_each_selection
from ktop.report.sheet import Link, Page, Scene, Sheet

HEALTHY = "No problems: nothing needs a person."
_MOST_SHOWN = 200
_NO_FIXES: Fixes = {}


@for_each_selection
def problems_of(selection: Selection) -> list[Problem]:
    """With a filter, problems that concern none of its jobs are left out."""
    problems = find_problems(selection.picture, selection.in_scope)
    lens = selection.lens
    if lens.namespace or lens.selector or lens.mine:
        return [problem for problem in problems if problem.affected or problem.culprits]
    return problems


def _most_freed_first(problems: Sequence[Problem], fixes: Fixes) -> list[Problem]:
    """A fix that helps only the job at fault does not move its problem up."""

    def others_freed(problem: Problem) -> int:
        if not (fix := fixes.get(problem.key)):
            return 0
        return len({fix.uid, *fix.gains} - {"", *(view.job.uid for view in problem.culprits)})

    return sorted(problems, key=others_freed, reverse=True)


def problems_page(scene: Scene, fixes: Fixes = _NO_FIXES, cluster_flags: Sequence[str] = ()) -> Sheet:
    page, picture = Page(scene.width), scene.picture
    problems = _most_freed_first(problems_of(scene.selection), fixes)
    for number, problem in enumerate(problems[:_MOST_SHOWN], start=1):
        if number > 1:
            page.row([])
        _add_problem(page, scene, number, problem, fixes.get(problem.key), cluster_flags)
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
    add_advice(page, scene)
    page.say(hidden_by_filters(scene.selection), "dim")
    return page.sheet("problems")


def _add_problem(
    page: Page, scene: Scene, number: int, problem: Problem, fix: Remedy | None, cluster_flags: Sequence[str]
) -> None:
    words = _in_words(scene.picture, problem, fix, scene.now)
    page.paragraph([(f"{number}. ", "dim"), (words.headline, "strong")], _link(problem), indent=3)
    page.paragraph([("   ", ""), (words.facts, "dim")], indent=3)
    page.paragraph([("   ", ""), (words.remedy, "accent")], link_to(fix, cluster_flags) if fix else None, indent=3)
    if fix and (command := command_for(fix.steps, cluster_flags)):
        page.row([("   " + command, "dim")])


def _in_words(picture: Picture, problem: Problem, fix: Remedy | None, now: float) -> ProblemWords:
    """A remedy that was tried takes the place of the usual advice."""
    words = problem_in_words(picture, problem, now)
    return words._replace(remedy=remedy_in_words(picture, fix, names_its_job=True)) if fix else words


def _link(problem: Problem) -> Link:
    if problem.kind in ("outage", "overpromised"):
        return Link("nodes")
    first = (problem.culprits or problem.affected)[0]
    if problem.kind == "queue" and problem.queue and not isinstance(reason_of(first), QueueMissing):
        return Link("queue", problem.queue)
    return Link("job", first.job.uid)


def problems_json(
    picture: Picture, selection: Selection, fixes: Fixes = _NO_FIXES, cluster_flags: Sequence[str] = ()
) -> Json:
    problems = _most_freed_first(problems_of(selection), fixes)
    entries = [_entry(picture, problem, fixes.get(problem.key), cluster_flags) for problem in problems]
    return envelope(picture, problems=entries, advice=advice_json(picture, selection), hidden=hidden(selection))


def _entry(picture: Picture, problem: Problem, fix: Remedy | None, cluster_flags: Sequence[str]) -> Json:
    words = _in_words(picture, problem, fix, picture.time)
    return {
        "id": problem.id,
        "kind": problem.kind,
        "summary": words.headline,
        "explanation": words.facts,
        "remedy": words.remedy,
        "fix": remedy_json(picture, fix, cluster_flags, names_its_job=True) | {"frees": fix.frees} if fix else None,
        "cost": numbers(problem.cost),
        "culprits": [identity(view.job) for view in problem.culprits],
        "jobs": [identity(view.job) for view in problem.affected],
        "nodes": problem.nodes,
    }
