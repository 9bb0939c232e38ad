"""Brings the monitor's pictures to the screen, no faster than it can paint them."""

import asyncio
import time
from collections.abc import Callable

from textual.app import App

from ktop.report.lens import Selection
from ktop.ui.state import State

# However fast pictures come, most of the time is left for keys.
_REST_PER_PAINT = 4
_SHORTEST_REST = 0.01
_LONGEST_REST = 1
MANY_JOBS = 2000


class PictureFeed:
    def __init__(
        self,
        app: App[None],
        state: State,
        preparation: Callable[[Selection], Callable[[], None]],
        on_failure: Callable[[BaseException], None],
    ) -> None:
        self._app = app
        self._state = state
        self._backend = state.backend
        self._preparation = preparation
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
        selection = self._state.next_selection()
        if selection and len(selection.picture.jobs) >= MANY_JOBS:
            self._app.run_worker(self._prepare_and_show(selection))
        else:
            self._show(None, spent=0)

    async def _prepare_and_show(self, selection: Selection) -> None:
        """Sorting a large cluster's jobs takes many frames, so another thread does it while keys go on working."""
        shown, began = self._state.selection, time.monotonic()
        await asyncio.to_thread(self._preparation(selection))
        # A key may meanwhile have changed the filters, or gone to another time or cluster.
        is_still_wanted = self._state.selection is shown
        self._show(selection if is_still_wanted else None, spent=time.monotonic() - began)

    def _show(self, prepared: Selection | None, spent: float) -> None:
        began = time.thread_time()
        self._state.show_the_latest(prepared)
        rest = _REST_PER_PAINT * (spent + time.thread_time() - began)
        self._app.set_timer(max(_SHORTEST_REST, min(_LONGEST_REST, rest)), self._end_the_rest)

    def _end_the_rest(self) -> None:
        self._is_busy = False
        if self._has_missed_one:
            self._picture_is_ready()
