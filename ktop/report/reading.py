"""Reading a page, a fetched text or a log: the way back, searching, scrolling sideways, and a log's raw lines."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ktop.kube.meta import Labels
from ktop.report.search import search_lines
from ktop.report.sheet import Link, Sheet
from ktop.report.text import Line, Role, Span, as_text, fit, highlighted, safe, width_of

# Colours, and the erasing and cursor movement of progress bars.
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[mKA-Ghl]")


def with_trail(sheet: Sheet, earlier_titles: Sequence[str], width: int) -> Sheet:
    """Its title is led by those of the views beneath it. A long trail loses its start."""
    trail = " › ".join([*earlier_titles, sheet.title])
    room = width - 5
    if len(trail) > room:
        trail = f"…{trail[-room:]}"
    return replace(sheet, title=trail)


def searched(sheet: Sheet, search: str, labels_behind: Callable[[Link], Labels | None]) -> Sheet:
    """Only the lines that match."""
    if sheet.unfolded:
        sheet = replace(sheet.unfolded(), title=sheet.title)
    lines = sheet.lines()
    labels = [labels_behind(link) if link else None for link in sheet.links]

    def labels_of(row: int) -> list[Labels]:
        return [] if (found := labels[row]) is None else [found]

    has_labels = any(each is not None for each in labels)
    found = search_lines(search, list(map(as_text, lines)), labels_of if has_labels else None)
    return replace(
        sheet,
        links=[sheet.links[index] for index in found.rows],
        draw=lambda row: highlighted(lines[found.rows[row]], found.marks),
        note=found.note(search) if found.fault else f"/{search}: {len(found.rows)} of {len(lines)} lines",
    )


def text_sheet(title: str, lines: Sequence[str], first_column: int, note: str) -> Sheet:
    return Sheet(title, [None] * len(lines), draw=lambda index: [(lines[index][first_column:], "")], note=note)


def for_the_clipboard(lines: Sequence[str]) -> str:
    return "\n".join(safe(line).rstrip() for line in lines)


def clean_log_line(line: str) -> str:
    """Without colours. A progress bar rewrites its line with carriage returns, and only the last version counts."""
    versions = _COLOUR_CODES.sub("", line).rstrip("\r").split("\r")
    return versions[-1].expandtabs()


def log_note(is_previous: bool, is_streaming: bool) -> str:
    if is_previous:
        return "previous container"
    return "following" if is_streaming else "ended"


def title_rule(title: str, facts: Sequence[Span], note: str, width: int, has_focus: bool, is_what_if: bool) -> Line:
    """The line above a pane. Nothing in a what-if is real, so even its lines differ."""
    stroke = "┄" if is_what_if else "─"
    stroke_role: Role = "accent" if has_focus else "track"
    if is_what_if:
        stroke_role = "warn"
    right: Line = [(f" {note} ", "dim")] if note else []
    left: Line = [(f" {title} ", "title" if has_focus else "strong")]
    room = width - len(stroke) * 3
    if width_of([*left, *right]) > room:
        right = fit(right, min(width_of(right), max(room * 2 // 3, room - width_of(left))))
        left = fit(left, min(width_of(left), room - width_of(right)))
    for fact in facts:
        longer: Line = [*left, ("· ", "dim"), fact, (" ", "")]
        if width_of([*longer, *right]) > room - len("… "):
            left += [("… ", "dim")] if width_of([*left, *right]) <= room - len("… ") else []
            break
        left = longer
    between = stroke * (1 + room - width_of([*left, *right]))
    return [(stroke, stroke_role), *left, (between, stroke_role), *right, (stroke, stroke_role)]


def scroll_note(sheet: Sheet, cursor: int, top: int, rows_visible: int) -> str:
    """The sheet's own note, and where the reader is in it if it does not all fit."""
    rows = len(sheet.links)
    below = rows - top - rows_visible
    parts = [sheet.note] if sheet.note else []
    if sheet.header is not None and (below > 0 or top):
        parts.append(f"{cursor + 1}/{rows}")
    elif below > 0:
        parts.append(f"{below} more")
    return " · ".join(parts)
