"""A widget that paints styled lines, and sends the terminal only the cells that changed."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple, get_args

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ktop.report.text import Line, Role, Span, fit, to_ascii


class Painted(NamedTuple):
    line: Line
    backdrop: str = ""


def _placed(line: Line) -> list[tuple[int, Span]]:
    starts = accumulate((cell_len(text) for text, _ in line), initial=0)
    return [(start, span) for start, span in zip(starts, line, strict=False) if span[0]]


def _changed_cells(old: Painted | None, new: Painted | None, width: int) -> Iterator[tuple[int, int]]:
    """Where each run of changed spans starts, and its width."""
    if not (old and new and old.backdrop == new.backdrop):
        yield 0, width
        return
    for is_same, run in groupby(_placed(new.line), set(_placed(old.line)).__contains__):
        if not is_same:
            spans = list(run)
            yield spans[0][0], sum(cell_len(text) for _, (text, _) in spans)


class Lines(Widget):
    COMPONENT_CLASSES = {f"role--{role}" for role in (*get_args(Role), "cursor", "resting") if role}
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._painted: Sequence[Painted] = ()
        self._rows: Sequence[Painted] = ()
        self._width = 0
        self._fitted: dict[int, tuple[Line, Line]] = {}
        self._styles: dict[tuple[str, str], Style] = {}

    def glyphs(self, text: str) -> str:
        return to_ascii(text) if self._is_ascii else text

    @cached_property
    def _is_ascii(self) -> bool:
        return self.app.has_class("ascii")

    def paint(self, rows: Sequence[Painted]) -> None:
        """A line that is the same list as last time is not measured again."""
        width, old, self._rows = self.size.width, self._painted, rows
        known = self._fitted if width == self._width else {}
        self._fitted = {id(line): known.get(id(line)) or (line, fit(line, width)) for line, _ in rows}
        self._width, self._painted = width, [Painted(self._fitted[id(line)][1], backdrop) for line, backdrop in rows]
        for y in range(max(len(old), len(rows))):
            before, after = (side[y] if y < len(side) else None for side in (old, self._painted))
            for left, cells in _changed_cells(before, after, width) if before != after else ():
                self.refresh(Region(left, y, cells, 1))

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
        if y >= len(self._painted):
            return Strip.blank(self._width or self.size.width, self._style("", ""))
        line, backdrop = self._painted[y]
        segments = (Segment(self.glyphs(text), self._style(role, backdrop)) for text, role in line if text)
        return Strip(segments, self._width).simplify()
