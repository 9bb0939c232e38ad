"""Brings the monitor's pictures to the screen, no faster than it can paint them."""

import time
from collections.abc import Callable

from textual.app import App

from ktop.ui.state import State

# However fast pictures come, most of the time is left for keys.
_REST_PER_PAINT = 4
_SHORTEST_REST = 0.01
_LONGEST_REST = 1


class PictureFeed:
    def __init__(self, app: App[None], state: State, on_failure: Callable[[BaseException], None]) -> None:
        self._app = app
        self._state = state
        self._backend = state.backend
        self._on_failure = on_failure
        self._is_busy = False
        self._has_missed_one = False

    def start(self) -> None:
        self._backend.on_picture = self._picture_is_ready
        self._picture_is_ready()

    def stop(self) -> None:
        self._backend.on_picture = lambda: None

    def _picture_is_ready(self) -> None:
        """Runs on the monitor's thread. However many pictures come, only one call waits for the screen."""
        self._has_missed_one = True
        if not self._is_busy:
            self._is_busy = True
            self._app.call_later(self._show_the_latest)

    def _show_the_latest(self) -> None:
        self._has_missed_one = False
        if self._backend.failure:
            self._on_failure(self._backend.failure)
            return
        began = time.thread_time()
        self._state.show_the_latest()
        rest = _REST_PER_PAINT * (time.thread_time() - began)
        self._app.set_timer(max(_SHORTEST_REST, min(_LONGEST_REST, rest)), self._end_the_rest)

    def _end_the_rest(self) -> None:
        self._is_busy = False
        if self._has_missed_one:
            self._picture_is_ready()
