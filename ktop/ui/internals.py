"""Every use of Textual's private parts. When Textual is upgraded, this is the file to check."""

import codecs
from bisect import insort
from collections.abc import Iterable
from functools import partial
from typing import Any

from rich.console import RenderableType
from textual import events
from textual._compositor import ChopsUpdate
from textual._styles_cache import StylesCache
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.await_complete import AwaitComplete
from textual.dom import DOMNode
from textual.drivers import linux_driver
from textual.screen import Screen

_ESCAPE = "\x1b"
# After an escape, these go on to spell one key: an arrow, a function key, or shift+tab on the Linux console.
_CONTINUES_A_KEY = "[O\t"


class PatchedApp(App[None]):
    """Textual's App, with a crash that tells no secrets and repaints that send less."""

    crash: BaseException | None = None
    """What ended the app, for the command line to report."""

    def exit_with_crash(self, error: BaseException) -> None:
        self.crash = self.crash or error
        self.exit(return_code=1)

    def write_to_terminal(self, sequence: str) -> None:
        if self._driver:
            self._driver.write(sequence)

    def pop_screen(self) -> AwaitComplete:
        """Textual caches a method by its `self`, which would keep all that the last few hundred views had painted."""
        StylesCache.get_inner_outer.cache_clear()
        return super().pop_screen()

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report prints local variables, and with them credentials."""
        self._exception = self._exception or error
        self._exception_event.set()
        self.exit_with_crash(error)

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if isinstance(renderable, ChopsUpdate):
            _skip_unchanged_cells_on_the_left(renderable)
        super()._display(screen, renderable)


def _skip_unchanged_cells_on_the_left(update: ChopsUpdate) -> None:
    """Textual sends a changed line from its widget's left edge, unless the line is cut where the change starts."""
    lines = update.chops = list(update.chops)
    for y, start, _ in update.spans:
        pieces = dict(lines[y])
        left = max((x for x in pieces if x < start), default=0)
        strip = pieces.get(left)
        if strip and start not in pieces:
            pieces[left] = strip.crop(0, start - left)
            pieces[start] = strip.crop(start - left)
            lines[y] = dict(sorted(pieces.items()))
            insort(update.chop_ends[y], start)


def awaits_layout(screen: Screen[Any]) -> bool:
    """Whether the next frame will resize its widgets, or run something that was put off until then."""
    return screen._layout_required or bool(screen._callbacks)


def forget_closed_watchers(watched: DOMNode) -> None:
    """Textual drops them only when the reactive changes, which on a quiet cluster may be never."""
    for watchers in getattr(watched, "__watchers", {}).values():
        watchers[:] = [(node, callback) for node, callback in watchers if not node._closing]


def paint_now(screen: Screen[Any]) -> None:
    """Textual would wait for the next tick of its frame timer, which takes longer than most keys do."""
    screen._on_timer_update()


class _ParserWithoutAlt(XTermParser):
    """On a slow link, Esc and the next key arrive together. Textual takes that for Alt, which ktop has no use for."""

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        if len(sequence) == 2 and sequence[0] == _ESCAPE and sequence[1] not in _CONTINUES_A_KEY:
            return [events.Key("escape", _ESCAPE), *super()._sequence_to_key_events(sequence[1])]
        return super()._sequence_to_key_events(sequence, alt)


def _lenient_decoder(encoding: str) -> partial[codecs.IncrementalDecoder]:
    """Textual's strict decoder would end the app on one Latin-1 key."""
    return partial(codecs.getincrementaldecoder(encoding), "ignore")


def patch_terminal_input() -> None:
    vars(linux_driver).update(getincrementaldecoder=_lenient_decoder, XTermParser=_ParserWithoutAlt)
