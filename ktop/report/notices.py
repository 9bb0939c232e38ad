"""What the screen says about the user's own doings."""

from collections.abc import Sequence

from ktop.kube.errors import KtopError
from ktop.model.job import Job
from ktop.report import units
from ktop.report.sheet import Link, Page, Sheet
from ktop.report.text import Line

NO_LOGS = "It has no pod yet, and so no logs."
NO_OBJECT = "There is no object behind this row."
NO_ACTIONS = "There is nothing that you may do to this."
READ_ONLY = "ktop changes a cluster only if you start it with --write, and never from a what-if."
NO_OTHER_CONTEXT = "There is no other context to switch to."
NO_COMMAND = "No kubectl line does that: the job must be submitted again, or the nodes provided."
FETCHING = "Fetching…"
WAITING_FOR_OUTPUT = "Waiting for output…"
EMPTY_TEXT = "Nothing there."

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


def follow_toggled(link: Link, jobs: Sequence[Job], is_followed: bool) -> str:
    name = jobs[0].name if link.view == "job" else f"{jobs[0].family.name} ({units.counted(len(jobs), 'job')})"
    if is_followed:
        return f"Following {name}: ktop rings when it starts, ends or gets stuck."
    return f"No longer following {name}."


def what_if_ended(fault: str) -> str:
    return f"Back to what is real, since the cluster has changed: {fault}"


def copied(description: str) -> str:
    """Terminals do not acknowledge a copy, so this says what was sent."""
    return f"Sent to the clipboard: {description}"


def connecting(context: str) -> str:
    return f"Connecting to {context}…"


def context_switched(label: str, was_recording: bool) -> str:
    if was_recording:
        return f"Now on {label}. The recording has ended."
    return f"Now on {label}."


def cannot_show(error: KtopError) -> str:
    return f"Cannot show it: {error}"
