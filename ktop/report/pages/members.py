"""A family's members in a few lines, for `ktop why`."""

from collections import defaultdict

from ktop.monitor.picture import JobView
from ktop.report import units
from ktop.report.lens import Fold
from ktop.report.mishaps import trouble_in_brief
from ktop.report.ordering import by_outlook
from ktop.report.pages.log_tail import latest_failure
from ktop.report.sheet import Page
from ktop.report.text import Role, cell, joined, styled

_MOST_GROUPS = 8
_MOST_NAMES = 3
_VERDICTS = {"starts": "will start", "never": "never fits"}


def members_to_explain(fold: Fold) -> list[JobView]:
    """The one that most needs a person or is next in line, and the one that failed last."""
    telling = fold.most_telling
    failed = latest_failure(view.job for view in fold.views)
    chosen = [telling] if telling.finding or telling.needs_a_person else []
    return chosen + [view for view in fold.views if view.job is failed]


def _condition(view: JobView) -> tuple[str, Role]:
    job = view.job
    if job.trouble:
        return (job.outcome or "in trouble") + units.aside(trouble_in_brief(job.trouble)), "bad"
    if job.outcome:
        return job.outcome, "bad" if job.outcome == "failed" else "dim"
    if finding := view.finding:
        verdict = _VERDICTS.get(finding.verdict, finding.verdict)
        return f"{job.state}, {verdict} ({finding.cause})", "warn" if view.needs_a_person else ""
    return job.state, "good"


def add_members(page: Page, fold: Fold) -> None:
    family = fold.family
    facts = styled(filter(None, [units.counted(len(fold.views), "job"), family.user]))
    page.paragraph(joined([(f"Family {family.namespace}/{family.name}", "strong"), *facts], " · "))
    groups = defaultdict[tuple[str, Role], list[str]](list)
    for view in sorted(fold.views, key=by_outlook):
        groups[_condition(view)].append(view.job.name)
    rows = [
        [cell(f"{len(names):,}"), [condition], cell(units.listed(names[:_MOST_NAMES], len(names)), "dim")]
        for condition, names in groups.items()
    ]
    page.table([">JOBS", "STATE", "NAMES"], rows[:_MOST_GROUPS])
    if len(rows) > _MOST_GROUPS:
        page.say(f"And {units.counted(len(rows) - _MOST_GROUPS, 'more state')}; -o json lists every job.", "dim")
