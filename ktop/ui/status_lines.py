"""The lines above and below every view."""

from typing import Any

from textual.binding import Binding
from textual.keys import format_key
from textual.reactive import var
from textual.screen import Screen

from ktop.report.header import header, warning_line
from ktop.report.help import Shortcut, hints
from ktop.report.what_if_screen import banner
from ktop.ui.lines import Lines, Row
from ktop.ui.state import State, is_in_front

# Textual writes these as glyphs that many fonts lack.
_KEY_NAMES = {
    "enter": "enter",
    "escape": "esc",
    "pagedown": "pgdn",
    "pageup": "pgup",
    "up": "up",
    "down": "down",
    "left": "left",
    "right": "right",
}


class Header(Lines):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        state.subscribe(self, self._redraw, shows_clock=True)

    def _redraw(self) -> None:
        scene = self._state.scene(self.app.size.width)
        self.paint([Row(header(scene, self._state.backend.player))])


class Warnings(Lines):
    """Takes up its line only while there is something to say."""

    is_needed: var[bool] = var(False, init=False)

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.display = False
        state.subscribe(self, self._redraw, shows_clock=True)

    def _redraw(self) -> None:
        line = warning_line(self._state.scene(self.app.size.width), self.app.size.height)
        self.is_needed = bool(line)
        self.paint([Row(line)])

    def watch_is_needed(self) -> None:
        self.display = self.is_needed


class WhatIfBanner(Lines):
    """Marks every view for as long as it shows a what-if."""

    rows: var[int] = var(0, init=False)

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self.display = False
        state.subscribe(self, self._redraw)

    def _redraw(self) -> None:
        result = self._state.answers.what_if
        lines = banner(result, self.app.size.width) if result else []
        self.screen.set_class(bool(result), "what-if")
        self.rows = len(lines)
        self.paint([Row(line) for line in lines])

    def watch_rows(self) -> None:
        self.display = self.rows > 0
        self.styles.height = self.rows


class Footer(Lines):
    """Hints for the keys that work where the focus is, or a notice."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def on_mount(self) -> None:
        self.watch(self._state, "flashed", self._redraw, init=False)
        self.watch(self.screen, "focused", self._redraw, init=False)

    def _redraw(self) -> None:
        if not is_in_front(self):
            return
        if notice := self._state.flashed:
            self.paint([Row([(" ", ""), notice])])
        else:
            self.paint([Row(hints(shortcuts(self.screen), self.app.size.width))])


def shortcuts(screen: Screen[Any]) -> list[Shortcut]:
    """What can be done on this screen now, each with all of its keys."""
    by_action: dict[str, list[Binding]] = {}
    for active in screen.active_bindings.values():
        binding = active.binding
        if active.enabled and binding.description and not binding.system and "super" not in binding.key:
            by_action.setdefault(binding.action, []).append(binding)
    return [_shortcut(bindings) for bindings in by_action.values()]


def _shortcut(bindings: list[Binding]) -> Shortcut:
    first = bindings[0]
    return Shortcut(
        keys=[_key_name(binding.key) for binding in bindings],
        hint=first.description if first.show else "",
        help=first.tooltip or first.description,
    )


def _key_name(key: str) -> str:
    if key in _KEY_NAMES:
        return _KEY_NAMES[key]
    return key if "+" in key else format_key(key)
