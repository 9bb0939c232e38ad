"""Reading a page, a fetched text or a log: the way back, searching, scrolling sideways, and a log's raw lines."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ktop.kube.meta import Labels
from ktop.report.search import search_lines
from ktop.report.sheet import Link, Sheet
from ktop.report.text import as_text, highlighted, safe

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
