"""The hints at the foot of the screen, and the help page. Both are built from the keys that are really bound."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.report import charts
from ktop.report.sheet import Page, Sheet
from ktop.report.text import Line, fit, width_of

_FIRST_HINTS = ("enter", "/", "l", "x", "w", "z", "p", "space", "m", "!", "esc")
_LAST_HINTS = ("?", "q")
_WELL_KNOWN = ("down", "up", "pgdn", "pgup", "home", "end", "tab", "shift+tab", "ctrl+c", "ctrl+z")
_COLUMN_WIDTH = 38
_OUTLOOKS = (
    ("in ~12m", "It starts once running work ends; this is the estimate."),
    ("80% in <6h", "The same, where run times scatter: four in five such jobs start by then."),
    ("will start", "The same, with nothing to base an estimate on."),
    ("3rd in line", "ktop may not read the quota, but knows the place."),
    ("stuck", "It would fit, but what is in its way never leaves."),
    ("blocked", "Someone must act: its queue is missing or held, or it is suspended."),
    ("never fits", "It cannot start even in an empty cluster."),
    ("in trouble", "It holds room and does no work."),
)
_BARS = (
    "22/16 +6 is 22 used of a quota of 16, 6 borrowed. Each GPU flavor has a column if there is room; any other bar "
    "shows the tightest flavor. `pods!` names another resource that is refusing jobs. #2 is second in its queue."
)


class Shortcut(NamedTuple):
    keys: Sequence[str]
    hint: str
    """A word for the foot of the screen, or empty if it is only in the help."""
    help: str


def hints(shortcuts: Sequence[Shortcut], width: int) -> Line:
    """As many as fit, and always the ways to the help and out."""
    by_key: dict[str, Line] = {}
    for shortcut in shortcuts:
        if shortcut.hint:
            key = shortcut.keys[0]
            by_key[key] = [(f" {key} ", "accent"), (f"{shortcut.hint} ", "dim")]
    last = [span for key in _LAST_HINTS for span in by_key.pop(key, [])]
    first = [by_key.pop(key) for key in _FIRST_HINTS if key in by_key]
    line: Line = []
    for hint in [*first, *by_key.values()]:
        if width_of([*line, *hint, *last]) <= width:
            line += hint
    return line + last


def help_sheet(shortcuts: Sequence[Shortcut], width: int) -> Sheet:
    page = Page(width)
    # What a newcomer could not guess comes before the ways to move.
    shortcuts = sorted(shortcuts, key=lambda shortcut: (not shortcut.hint, shortcut.keys[0] in _WELL_KNOWN))
    entries: list[Line] = [
        [(f"{' '.join(shortcut.keys):<12} ", "accent"), (shortcut.help, "")] for shortcut in shortcuts
    ]
    columns = max(1, width // _COLUMN_WIDTH)
    for first in range(0, len(entries), columns):
        page.row([span for entry in entries[first : first + columns] for span in fit(entry, width // columns)])
    page.heading("Bars")
    for (glyph, role), meaning in charts.LEGEND:
        page.row([(f"{glyph * 5:<13}", role), (meaning, "")])
    page.say(_BARS, "dim")
    page.heading("Outlooks")
    for word, meaning in _OUTLOOKS:
        page.paragraph([(f"{word:<13}", "accent"), (meaning, "")], indent=13)
    return page.sheet("help")
