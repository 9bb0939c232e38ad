"""Shows a sheet. Only visible rows are drawn, and the cursor follows an object, not a row number."""

from collections.abc import Callable

from textual import events
from textual.binding import Binding
from textual.reactive import var

from ktop.report.reading import scroll_note, title_rule
from ktop.report.sheet import Link, Sheet
from ktop.report.text import Line, Span
from ktop.ui.lines import Lines, Row
from ktop.ui.state import State

MARGINS = 2
_NARROWEST_SHEET = 20


class SheetView(Lines, can_focus=True):
    BINDINGS = [
        Binding("down,j", "move(1)", "down", show=False),
        Binding("up,k", "move(-1)", "up", show=False),
        Binding("pagedown,ctrl+f", "page(1)", "page down", show=False),
        Binding("pageup,ctrl+b", "page(-1)", "page up", show=False),
        Binding("home,g", "first_row", "first row", show=False),
        Binding("end,G", "last_row", "last row", show=False),
    ]

    TITLE_ROWS = 1

    link: var[Link | None] = var(None, init=False, always_update=True)
    """What the cursor is on. Watchers hear of it after every move and every reload."""

    def __init__(self, source: Callable[[int], Sheet], label: str = "", id: str | None = None) -> None:
        """`source` makes the sheet for a width."""
        super().__init__(id)
        self.sheet = Sheet()
        self.top = 0
        """The first row in sight."""
        self.marks_cursor_unfocused = False
        self.reminder = ""
        """It stands with the sheet's note."""
        self._source = source
        self._label = label
        self._cursor = 0
        self._rows_wanted = 0
        self._drawn: dict[tuple[int, bool], Line] = {}

    @property
    def _is_table(self) -> bool:
        return self.sheet.header is not None

    @property
    def _header_rows(self) -> int:
        return self.TITLE_ROWS + (1 if self.sheet.header else 0)

    def height_for(self, rows: int) -> int:
        return self._header_rows + rows

    @property
    def height_needed(self) -> int:
        return self.height_for(self._rows_wanted)

    @property
    def rows_visible(self) -> int:
        return max(1, self.size.height - self._header_rows)

    @property
    def _rows_in_sight(self) -> range:
        return range(self.top, min(len(self.sheet.links), self.top + self.rows_visible))

    @property
    def is_at_end(self) -> bool:
        return self.top + self.rows_visible >= len(self.sheet.links)

    # Loading the sheet.

    def aim_at(self, link: Link | None) -> None:
        """The next reload puts the cursor on this row, if there is one."""
        self.set_reactive(SheetView.link, link)

    def reset(self, link: Link | None = None) -> None:
        """The next reload starts from the top, or from this row."""
        self.aim_at(link)
        self._cursor = 0
        self.top = 0

    def start_over(self) -> None:
        self.reset()
        self.reload()

    def reload(self) -> None:
        self._make_sheet()
        self._find_cursor()

    def on_resize(self) -> None:
        self._make_sheet()
        if self._is_table and self.link and self.link in self.sheet.links:
            self._cursor = self.sheet.links.index(self.link)
            if self._cursor < self.rows_visible:
                self.top = 0
            self._scroll_to_cursor()
        elif not self.top:
            self.aim_at(None)
        self._find_cursor()

    def on_unmount(self) -> None:
        """A closed widget stays in memory until the collector runs, and its sheet holds a whole picture."""
        self.sheet = Sheet()

    def _make_sheet(self) -> None:
        width = self.size.width or self.app.size.width  # it has no size before its first layout
        self.sheet = self._source(max(_NARROWEST_SHEET, width - MARGINS))
        self._rows_wanted = len(self.sheet.links)
        if self.sheet.fitted:
            self.sheet = self.sheet.fitted(self.rows_visible)
        self._drawn.clear()

    # Keeping the cursor.

    def _find_cursor(self) -> None:
        """In a new sheet, the cursor goes to wherever its object is now."""
        links = self.sheet.links
        wanted = self._wanted_link()
        is_still_there = self._cursor < len(links) and links[self._cursor] == wanted
        if wanted and not is_still_there and wanted in links:
            row = links.index(wanted)
            if self.top and self.link:  # it stays on the same line of the screen
                self.top += row - self._cursor
            hides_the_answer = self.sheet.lead and not self.top and row >= self.rows_visible
            self._cursor = 0 if hides_the_answer else row
            self._scroll_to_cursor()
        self._cursor = min(self._cursor, len(links) - 1) if links else 0
        if self._is_table and not self.display:  # a hidden pane has room for one row, and that must be the cursor's
            self._scroll_to_cursor()
        self._settle(direction=1)

    def _wanted_link(self) -> Link | None:
        sheet = self.sheet
        stays_on_the_newest = sheet.newest_first and self._cursor == 0
        if self.link and not stays_on_the_newest:
            return self.link
        if self.top == 0 and sheet.start in sheet.links[: self.rows_visible]:
            return sheet.start
        return None

    def _scroll_to_cursor(self) -> None:
        self.top = max(min(self.top, self._cursor), self._cursor - self.rows_visible + 1)

    def _settle(self, direction: int) -> None:
        """Puts the cursor on the nearest visible row that leads somewhere. Of two as near, `direction` picks one."""
        links = self.sheet.links
        self.top = max(0, min(self.top, len(links) - self.rows_visible))
        candidates = [row for row in self._rows_in_sight if links[row]]
        if candidates:
            start = self._cursor
            self._cursor = min(candidates, key=lambda row: (abs(row - start), (start - row) * direction))
            self.link = links[self._cursor]
        else:
            self.link = None
        self._redraw()

    # Drawing.

    def on_focus(self) -> None:
        self.call_next(self._redraw)

    def on_blur(self) -> None:
        self.call_next(self._redraw)

    def _redraw(self) -> None:
        rows = [self._row(index) for index in self._rows_in_sight]
        if self.sheet.header:
            rows.insert(0, Row([(" ", ""), *self.sheet.header]))
        note = scroll_note(self.sheet, self._cursor, self.top, self.rows_visible)
        self._paint_under_title(rows, " · ".join(filter(None, (self.reminder, note))))

    def _paint_under_title(self, rows: list[Row], note: str) -> None:
        rule = title_rule(
            title=self._label + self.sheet.title,
            facts=self.sheet.facts,
            note=note,
            width=self.size.width,
            has_focus=self.has_focus,
            is_what_if=self.is_attached and self.screen.has_class("what-if"),
        )
        self.paint([Row(rule), *rows])

    def _row(self, index: int) -> Row:
        shows_cursor = self.link is not None and (self.has_focus or self.marks_cursor_unfocused)
        is_cursor = shows_cursor and index == self._cursor
        if (index, is_cursor) not in self._drawn:
            marker: Span = ("›", "accent") if is_cursor else (" ", "")
            self._drawn[index, is_cursor] = [marker, *self.sheet.draw(index)]
        line = self._drawn[index, is_cursor]
        if not is_cursor:
            return Row(line)
        # A picker's list is steered from its prompt, and never has the focus itself.
        is_steered = self.has_focus or not self.can_focus
        return Row(line, backdrop="cursor" if is_steered else "resting")

    # Keys and the mouse.

    def action_move(self, direction: int) -> None:
        """To the next link if that is in sight or one row beyond. Otherwise the text scrolls."""
        row = self._next_row_with_a_link(direction)
        if row is None:
            self.top += direction
        else:
            self._cursor = row
            self._scroll_to_cursor()
        self._settle(direction)

    def _next_row_with_a_link(self, direction: int) -> int | None:
        if not self.link:
            return None
        links = self.sheet.links
        if direction > 0:
            ahead = range(self._cursor + 1, min(len(links), self.top + self.rows_visible + 1))
        else:
            ahead = range(self._cursor - 1, max(-1, self.top - 2), -1)
        return next((row for row in ahead if links[row]), None)

    def action_page(self, direction: int) -> None:
        self.top += direction * self.rows_visible
        self._cursor = max(0, self._cursor + direction * self.rows_visible)
        self._settle(direction)

    def action_first_row(self) -> None:
        self.top = self._cursor = 0
        self._settle(direction=1)

    def action_last_row(self) -> None:
        self.top = self._cursor = len(self.sheet.links)
        self._settle(direction=-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if not offset or offset.y < self.TITLE_ROWS:
            return
        self._cursor = max(0, self.top + offset.y - self._header_rows)
        self._settle(direction=1)
        if event.chain == 2:
            await self.screen.run_action("open")


class Pane(SheetView):
    """A sheet that reloads itself when the picture or the selection changes."""

    def __init__(
        self,
        state: State,
        source: Callable[[int], Sheet],
        label: str = "",
        id: str | None = None,
        shows_pods: bool = False,
    ) -> None:
        super().__init__(source, label, id)
        state.subscribe(self, self.reload, shows_pods=shows_pods)
