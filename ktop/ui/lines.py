"""A widget that paints styled lines, and sends the terminal only the cells that changed."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple, get_args

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ktop.report.text import Line, Role, Span, fit, to_ascii


class Row(NamedTuple):
    line: Line
    backdrop: str = ""
    """The role that colours its background, if the cursor is on it."""


class _PlacedSpan(NamedTuple):
    left: int
    width: int
    span: Span


def _placed(line: Line) -> list[_PlacedSpan]:
    placed = []
    left = 0
    for span in line:
        if width := cell_len(span[0]):
            placed.append(_PlacedSpan(left, width, span))
            left += width
    return placed


def _changed_cells(old: Row | None, new: Row | None, width: int) -> Iterator[tuple[int, int]]:
    """Where each run of changed spans starts, and its width."""
    if old == new:
        return
    if old is None or new is None or old.backdrop != new.backdrop:
        yield 0, width
        return
    old_spans = set(_placed(old.line))
    for is_unchanged, run in groupby(_placed(new.line), key=lambda span: span in old_spans):
        if not is_unchanged:
            spans = list(run)
            yield spans[0].left, sum(span.width for span in spans)


class Lines(Widget):
    COMPONENT_CLASSES = {f"role--{role}" for role in (*get_args(Role), "cursor", "resting") if role}
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._rows: Sequence[Row] = ()
        self._fitted_rows: Sequence[Row] = ()
        """The same rows, each padded or cut to the width."""
        self._width = 0
        self._styles: dict[tuple[str, str], Style] = {}

    def glyphs(self, text: str) -> str:
        return to_ascii(text) if self._is_ascii else text

    @cached_property
    def _is_ascii(self) -> bool:
        return self.app.has_class("ascii")

    def paint(self, rows: Sequence[Row]) -> None:
        width = self.size.width
        fitted_rows = self._fit(rows, width)
        for y, (old, new) in enumerate(zip_longest(self._fitted_rows, fitted_rows)):
            for left, cells in _changed_cells(old, new, width):
                self.refresh(Region(left, y, cells, 1))
        self._rows = rows
        self._fitted_rows = fitted_rows
        self._width = width

    def _fit(self, rows: Sequence[Row], width: int) -> list[Row]:
        """Measuring text is slow, so a line that is the very same list as last time is not measured again."""
        known = {}
        if width == self._width:
            known = {id(row.line): fitted.line for row, fitted in zip(self._rows, self._fitted_rows, strict=True)}
        return [Row(known.get(id(row.line)) or fit(row.line, width), row.backdrop) for row in rows]

    def on_resize(self) -> None:
        self.paint(self._rows)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._styles.clear()

    def _style(self, role: str, backdrop: str) -> Style:
        if (style := self._styles.get((role, backdrop))) is None:
            style = self.rich_style
            if role:
                style += self.get_component_rich_style(f"role--{role}")
            if backdrop:
                behind = self.get_component_rich_style(f"role--{backdrop}")
                style += Style(bgcolor=behind.bgcolor, bold=behind.bold, underline=behind.underline)
            self._styles[role, backdrop] = style
        return style

    def render_line(self, y: int) -> Strip:
        if y >= len(self._fitted_rows):
            return Strip.blank(self._width or self.size.width, self._style("", ""))
        line, backdrop = self._fitted_rows[y]
        segments = (Segment(self.glyphs(text), self._style(role, backdrop)) for text, role in line if text)
        return Strip(segments, self._width).simplify()
