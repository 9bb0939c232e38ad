"""How the overview's three panes share the terminal's height. Each height counts the pane's title."""

from typing import Literal, NamedTuple

PaneName = Literal["queues", "jobs", "details"]

_ROOM_FOR_ALL_PANES = 15
_ROOM_FOR_TWO_PANES = 10
_SHORTEST_LIST = 4
_EIGHT_JOBS = 10
_SHORT_DETAILS = 4
_USUAL_DETAILS = 6


class Heights(NamedTuple):
    """A pane of height 0 is hidden."""

    queues: int = 0
    jobs: int = 0
    details: int = 0


def only(pane: PaneName, room: int) -> Heights:
    return Heights(**{pane: room})


def pane_heights(room: int, needed: Heights, answer: int, focus: PaneName, queues_lead: bool) -> Heights:
    """`answer` is the height at which the details show their first paragraph whole."""
    if room < _ROOM_FOR_ALL_PANES:
        return _on_a_short_terminal(room, answer, focus)
    # The details have no say in this, or the rows of the jobs would shift with every move of the cursor.
    queues = min(needed.queues, _most_for_queues(room, needed.jobs, queues_lead))
    rest = room - queues
    details = min(needed.details, _most_for_details(rest, answer, has_focus=focus == "details"))
    jobs = min(needed.jobs, rest - details)
    return Heights(queues, jobs, rest - jobs)


def _most_for_queues(room: int, jobs_need: int, queues_lead: bool) -> int:
    beside_eight_jobs = room - _EIGHT_JOBS - _USUAL_DETAILS
    share = room // 2 if queues_lead else min(room * 2 // 5, beside_eight_jobs)
    unwanted = room - jobs_need - max(_USUAL_DETAILS, room // 4)
    return max(_SHORTEST_LIST, share, unwanted)


def _most_for_details(rest: int, answer: int, has_focus: bool) -> int:
    utmost = rest - _SHORTEST_LIST
    if has_focus:
        return utmost
    share = min(rest - _EIGHT_JOBS, max(_USUAL_DETAILS, rest * 2 // 5))
    return min(utmost, max(_SHORT_DETAILS, answer, share))


def _on_a_short_terminal(room: int, answer: int, focus: PaneName) -> Heights:
    """Only the pane in use is shown, with a few lines of details if they fit."""
    if focus == "details" or room < _ROOM_FOR_TWO_PANES:
        return only(focus, room)
    details = min(room - _SHORTEST_LIST, max(_SHORT_DETAILS, answer))
    return only(focus, room - details)._replace(details=details)
