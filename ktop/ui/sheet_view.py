"""Shows a sheet. Only visible rows are drawn, and the cursor follows an object, not a row number."""

from collections.abc import Callable

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from ktop.report.sheet import Link, Sheet
from ktop.report.text import Line, as_text, fit
from ktop.ui.lines import Lines, Painted

BORDERS = 2


class SheetView(Lines, can_focus=True):
    BINDINGS = [
        Binding("down,j", "move(1)", "down", show=False),
        Binding("up,k", "move(-1)", "up", show=False),
        Binding("pagedown,ctrl+f", "page(1)", "page down", show=False),
        Binding("pageup,ctrl+b", "page(-1)", "page up", show=False),
        Binding("home,g", "jump(0)", "first row", show=False),
        Binding("end,G", "jump(-1)", "last row", show=False),
    ]

    class Moved(Message):
        """The user moved the cursor."""

    def __init__(self, source: Callable[[int], Sheet], label: str = "", id: str | None = None) -> None:
        """`source` makes the sheet for a width."""
        super().__init__(id)
        self.sheet = Sheet()
        self.link: Link | None = None
        self.label = label
        self.top = 0
        self.marks_cursor_unfocused = False
        self._source = source
        self._cursor = 0
        self._captions: tuple[str, ...] = ()
        self._drawn: dict[tuple[int, bool], Line] = {}

    @property
    def rows_visible(self) -> int:
        return max(1, self.size.height - (self.sheet.header is not None))

    @property
    def is_at_end(self) -> bool:
        return self.top + self.rows_visible >= len(self.sheet.links)

    def reset(self, link: Link | None = None) -> None:
        self.link, self._cursor, self.top = link, 0, 0

    def reload(self) -> None:
        self.sheet = self._source(max(20, (self.size.width or self.app.size.width - 2) - 2))
        self._drawn.clear()
        links, wanted, before = self.sheet.links, self.link, self._cursor
        if self.sheet.newest_first and not before:
            wanted = None
        if wanted is None and self.sheet.start in links[: self.rows_visible] and not self.top:
            wanted = self.sheet.start
        if wanted and not (before < len(links) and links[before] == wanted) and wanted in links:
            self._cursor = links.index(wanted)
            if self.top and self.link:  # it stays on the same line of the screen
                self.top += self._cursor - before
            self._scroll_to_cursor()
        self._cursor = min(self._cursor, len(links) - 1) if links else 0
        self._settle(1)

    def _scroll_to_cursor(self) -> None:
        self.top = max(min(self.top, self._cursor), self._cursor - self.rows_visible + 1)

    def _settle(self, direction: int) -> None:
        """Puts the cursor on the nearest visible row that leads somewhere."""
        links = self.sheet.links
        self.top = max(0, min(self.top, len(links) - self.rows_visible))
        visible = range(self.top, min(len(links), self.top + self.rows_visible))
        candidates = (index for index in visible if links[index])
        nearest = min(
            candidates, key=lambda index: (abs(index - self._cursor), (self._cursor - index) * direction), default=None
        )
        self._cursor, self.link = (self._cursor, None) if nearest is None else (nearest, links[nearest])
        self.redraw()

    def _line(self, index: int, is_cursor: bool) -> Line:
        if (index, is_cursor) not in self._drawn:
            self._drawn[index, is_cursor] = [("›", "accent") if is_cursor else (" ", ""), *self.sheet.draw(index)]
        return self._drawn[index, is_cursor]

    def redraw(self) -> None:
        sheet, rows = self.sheet, []
        if sheet.header is not None:
            rows.append(Painted([(" ", ""), *sheet.header]))
        for index in range(self.top, min(len(sheet.links), self.top + self.rows_visible)):
            is_cursor = bool(self.link) and index == self._cursor and (self.has_focus or self.marks_cursor_unfocused)
            backdrop = "" if not is_cursor else "cursor" if self.has_focus or not self.can_focus else "resting"
            rows.append(Painted(self._line(index, is_cursor), backdrop))
        self.paint(rows)
        below = len(sheet.links) - self.top - self.rows_visible
        place = (
            f"{self._cursor + 1}/{len(sheet.links)}"
            if sheet.header is not None
            else f"{below} more"
            if below > 0
            else ""
        )
        title, foot = (
            f"{self.label}{sheet.title}",
            " · ".join(filter(None, [sheet.note, place if below > 0 or self.top else ""])),
        )
        room = max(10, (self.size.width or self.app.size.width) - 4)
        captions = tuple(as_text(fit([(caption, "")], room)) for caption in (title, foot))
        if captions != self._captions:
            self._captions = captions
            self.border_title, self.border_subtitle = (
                Content(self.glyphs(text)) if text else None for text in captions
            )

    def on_resize(self) -> None:
        self.sheet = self._source(max(20, self.size.width - 2))
        if self.link in self.sheet.links and self.link and self.sheet.header is not None:
            self._cursor = self.sheet.links.index(self.link)
            self.top = 0 if self._cursor < self.rows_visible else self.top
            self._scroll_to_cursor()
        elif not self.top:
            self.link = None
        self.reload()

    def on_focus(self) -> None:
        self.call_next(self.redraw)

    def on_blur(self) -> None:
        self.call_next(self.redraw)

    def _moved(self, direction: int) -> None:
        self._settle(direction)
        self.post_message(self.Moved())

    def action_move(self, direction: int) -> None:
        """To the next link if that is in sight or one row beyond; otherwise the text scrolls."""
        links = self.sheet.links
        edge = min(len(links), self.top + self.rows_visible + 1) if direction > 0 else max(-1, self.top - 2)
        ahead = range(self._cursor + direction, edge, direction) if self.link else ()
        if (index := next((index for index in ahead if links[index]), None)) is not None:
            self._cursor = index
            self._scroll_to_cursor()
        else:
            self.top += direction
        self._moved(direction)

    def action_page(self, direction: int) -> None:
        self.top += direction * self.rows_visible
        self._cursor += direction * self.rows_visible
        self._moved(direction)

    def action_jump(self, end: int) -> None:
        self.top = self._cursor = len(self.sheet.links) if end else 0
        self._moved(-1 if end else 1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    async def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._cursor = self.top + offset.y - (self.sheet.header is not None)
            self._moved(1)
            if event.chain == 2:
                await self.screen.run_action("open")
