"""Asking the user: a line of text, a choice from a list, a confirmation."""

from collections.abc import Callable, Sequence

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widgets import Input

from ktop.report.choices import choice_list
from ktop.report.notices import question_sheet
from ktop.report.sheet import Link, Sheet
from ktop.report.text import Line, as_text, fit
from ktop.ui.lines import Row
from ktop.ui.sheet_view import MARGINS, SheetView

_BORDERS = 2
_MOST_ROWS = 14
_WIDTH = 72  # as in ktop.tcss


class Prompt(Input):
    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, select_on_focus=False)
        self.cursor_blink = False  # a blinking cursor is traffic on an idle link


class Box(SheetView):
    """A sheet that lies over others. It has a border, and its title is in that."""

    TITLE_ROWS = 0

    def _paint_under_title(self, rows: list[Row], note: str) -> None:
        self.paint(rows)
        self.border_title = self._caption(self.sheet.title)
        self.border_subtitle = self._caption(note)

    def _caption(self, text: str) -> Content | None:
        """Textual would read a plain string as markup."""
        room = (self.size.width or _WIDTH) - 4
        return Content(self.glyphs(as_text(fit([(text, "")], room)))) if text else None


class Dialog(ModalScreen[str | None]):
    BINDINGS = [Binding("escape", "dismiss(None)", "cancel")]

    def ask(self, app: App[None], then: Callable[[str], object]) -> None:
        """Opens the dialog. `then` gets the answer, and is not called if the user cancels."""

        def on_close(answer: str | None) -> None:
            if answer:
                then(answer)

        app.push_screen(self, on_close)

    def answer(self, text: str | None) -> None:
        # Textual closes whichever screen is on top, and a late reply from the server may have opened another.
        if self.is_active:
            self.dismiss(text)


class Picker(Dialog):
    """Typing narrows the list. With `free_text`, what is typed may itself be the answer."""

    BINDINGS = [Binding("down", "move(1)"), Binding("up", "move(-1)")]

    def __init__(self, title: str, choices: Sequence[str], current: str = "", free_text: bool = False) -> None:
        super().__init__()
        self.title = title
        self._prompt = Prompt("type to narrow; enter picks, esc cancels")
        self._list = Box(lambda width: choice_list(title, choices, self._prompt.value, free_text))
        self._list.can_focus = False
        self._list.marks_cursor_unfocused = True
        self._list.reset(Link("choice", current))
        rows = len(choices) + 1 if free_text else max(1, len(choices))
        self._list.styles.height = min(_MOST_ROWS, rows) + _BORDERS

    def compose(self) -> ComposeResult:
        yield Vertical(self._list, self._prompt)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value:
            self._list.reset()
        self._list.reload()

    def on_input_submitted(self) -> None:
        link = self._list.link
        self.answer(str(link.id) if link else None)

    def action_move(self, direction: int) -> None:
        self._list.action_move(direction)


class _Question(Box):
    """Notes when its text was first drawn."""

    drawn_at: float | None = None

    def render_line(self, y: int) -> Strip:
        if self.drawn_at is None and self.sheet.links:
            self.drawn_at = Message().time  # the clock that stamps keys as they arrive
        return super().render_line(y)


class Confirmation(Dialog):
    """Only `y` agrees, so that a stray Enter cannot, and only a `y` that came after the question was drawn."""

    BINDINGS = [Binding("n,q", "dismiss(None)", "no")]

    def __init__(self, title: str, paragraphs: Sequence[Line]) -> None:
        super().__init__()
        self._heading = title
        self._paragraphs = paragraphs
        self._came_too_early = False
        self._question = _Question(self._sheet)

    def compose(self) -> ComposeResult:
        text_width = min(_WIDTH, self.app.size.width) - _BORDERS - MARGINS
        self._question.styles.height = len(self._sheet(text_width).links) + _BORDERS
        yield Vertical(self._question)

    def _sheet(self, width: int) -> Sheet:
        return question_sheet(self._heading, self._paragraphs, width, self._came_too_early)

    def on_key(self, event: events.Key) -> None:
        if event.key != "y":
            return
        event.stop()
        drawn_at = self._question.drawn_at
        if drawn_at is not None and event.time > drawn_at:
            self.answer("yes")
        else:
            self._came_too_early = True
            self._question.reload()
