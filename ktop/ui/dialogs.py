"""Asking the user: a line of text, a choice from a list, a confirmation."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from ktop.report.sheet import Link, Page, Sheet
from ktop.report.text import Line
from ktop.ui.sheet_view import SheetView

_MOST_ROWS = 14


class Prompt(Input):
    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, select_on_focus=False)
        self.cursor_blink = False  # a blinking cursor is traffic on an idle link


class Dialog(ModalScreen[str | None]):
    BINDINGS = [Binding("escape", "dismiss(None)", "cancel")]


class Picker(Dialog):
    """Typing narrows the list. With `free_text`, what is typed may itself be the answer."""

    BINDINGS = [Binding("down", "move(1)"), Binding("up", "move(-1)")]

    def __init__(self, title: str, choices: Sequence[str], current: str = "", free_text: bool = False) -> None:
        super().__init__()
        self._title, self._choices, self._free_text = title, choices, free_text
        self._prompt = Prompt("type to narrow; enter picks, esc cancels")
        self._list = SheetView(self._sheet)
        self._list.can_focus, self._list.marks_cursor_unfocused = False, True
        self._list.styles.height = min(_MOST_ROWS, len(choices) + free_text or 1) + 3
        self._list.reset(Link("choice", current))

    def compose(self) -> ComposeResult:
        yield Vertical(self._list, self._prompt)

    def _sheet(self, width: int) -> Sheet:
        typed = self._prompt.value.strip()
        words = typed.lower().split()
        matching = [choice for choice in self._choices if all(word in choice.lower() for word in words)]
        matching.sort(
            key=lambda choice: (
                bool(words) and choice != typed,
                bool(words) and not choice.lower().startswith(words[0]),
            )
        )
        matching += [typed] if self._free_text and typed and typed not in matching else []
        return Sheet(
            self._title,
            [Link("choice", choice) for choice in matching],
            lambda index: [(matching[index], "")],
            header=[],
        )

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value:
            self._list.reset()
        self._list.reload()

    def on_input_submitted(self) -> None:
        self.dismiss(str(self._list.link.id) if self._list.link else None)

    def action_move(self, direction: int) -> None:
        self._list.action_move(direction)


class Confirmation(Dialog):
    """Only `y` agrees, so that a stray Enter cannot."""

    BINDINGS = [Binding("y", "dismiss('yes')", "yes"), Binding("n,q", "dismiss(None)", "no")]

    def __init__(self, title: str, paragraphs: Sequence[Line]) -> None:
        super().__init__()
        self._title, self._paragraphs = title, paragraphs

    def compose(self) -> ComposeResult:
        view = SheetView(self._sheet)
        view.styles.height = len(self._sheet(min(68, self.app.size.width - 4)).links) + 2
        yield Vertical(view)

    def _sheet(self, width: int) -> Sheet:
        page = Page(width)
        for paragraph in self._paragraphs:
            page.paragraph(paragraph)
            page.row([])
        page.row([("y", "accent"), (" go ahead   ", ""), ("n", "accent"), (" cancel", "")])
        return page.sheet(self._title)
