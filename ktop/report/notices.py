"""What the screen says about the user's own doings."""

from collections.abc import Sequence

from ktop.report.sheet import Page, Sheet
from ktop.report.text import Line

_MOST_REFUSALS = 5


def question_sheet(title: str, paragraphs: Sequence[Line], width: int, answered_too_early: bool) -> Sheet:
    page = Page(width)
    for paragraph in paragraphs:
        page.paragraph(paragraph)
        page.row([])
    page.row([("y", "accent"), (" go ahead   ", ""), ("n", "accent"), (" cancel", "")])
    return page.sheet(title, note="read this, then press y again" if answered_too_early else "")


def action_done(name: str) -> str:
    return f"Done: {name}. The screen shows the effect when the cluster has acted."


def refused(refusals: Sequence[str], writes: int) -> str:
    reasons = " ".join(dict.fromkeys(refusals[:_MOST_REFUSALS]))
    if writes == 1:
        return reasons
    return f"{len(refusals)} of {writes} refused. {reasons}"
