"""How the overview's three panes share the terminal's height."""

from typing import NamedTuple

from ktop.ui.sheet_view import BORDERS

_ROOM_FOR_ALL_PANES = 16
_ROOM_FOR_TWO_PANES = 12
_ROOM_FOR_EVEN_LISTS = 30
_SMALL_DETAILS = 5


class Heights(NamedTuple):
    """A pane of height 0 is hidden."""

    queues: int = 0
    jobs: int = 0
    details: int = 0


def pane_heights(room: int, queue_rows: int, queues_lead: bool, details_have_focus: bool) -> Heights:
    """The queues get the rows that they need, up to a share of the room, and the jobs get the rest."""
    if room < _ROOM_FOR_ALL_PANES:
        return _on_a_short_terminal(room, queues_lead, details_have_focus)
    details = room // 2 if details_have_focus else min(12, max(6, room * 3 // 10))
    lists = room - details
    share = lists * 3 // 4 if queues_lead and room < _ROOM_FOR_EVEN_LISTS else lists // 2
    needed = queue_rows + 1 + BORDERS  # the table has a header line
    queues = min(needed, max(4, share))
    return Heights(queues, lists - queues, details)


def _on_a_short_terminal(room: int, queues_lead: bool, details_have_focus: bool) -> Heights:
    """Only the pane in use is shown, with a few lines of details if they fit."""
    if details_have_focus:
        return Heights(details=room)
    details = _SMALL_DETAILS if room >= _ROOM_FOR_TWO_PANES else 0
    if queues_lead:
        return Heights(queues=room - details, details=details)
    return Heights(jobs=room - details, details=details)
