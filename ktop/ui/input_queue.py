"""Hands keys and clicks to the app one at a time, so that a burst does what the same keys do when typed slowly.

Textual routes each key to the focused widget as soon as it arrives. What a key does, such as opening a dialog or moving
the focus, happens some messages later, so the rest of a burst would go to widgets that the user has already left.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from textual import events
from textual.app import App
from textual.widget import Widget
from textual.worker import Worker

from ktop.monitor.backend import Backend
from ktop.ui.internals import awaits_layout, paint_now

REQUESTS = "requests"
"""The group of workers that ask the backend for something. The next key waits for their answer."""

# A server that does not answer must not freeze the keyboard.
_LONGEST_WAIT_FOR_A_REQUEST = 2
_POLL_SECONDS = 0.002
_INTERRUPTS = ("ctrl+c", "ctrl+z")


def takes_its_turn(event: events.Event) -> bool:
    """Whether this is fresh input whose order matters. Interrupts go first, as they do in a shell."""
    if event.is_forwarded or isinstance(event, events.MouseMove):
        return False
    if isinstance(event, events.Key):
        return event.key not in _INTERRUPTS
    return isinstance(event, events.MouseEvent | events.Paste)


class InputQueue:
    def __init__(self, app: App[None], backend: Backend, deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app = app
        self._backend = backend
        self._deliver = deliver
        self._waiting: asyncio.Queue[events.Event] = asyncio.Queue()
        self.unfinished = 0
        """How many events have yet to take their full effect."""

    def put(self, event: events.Event) -> None:
        self.unfinished += 1
        self._waiting.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            self._backend.hold_back()
            earlier_requests = self._open_requests()
            await self._deliver(event)
            await self._until_settled(earlier_requests)
            if self._waiting.empty():
                paint_now(self._app.screen)
            self._backend.carry_on()
            self.unfinished -= 1

    async def _until_settled(self, earlier_requests: set[Worker[Any]]) -> None:
        """It takes two quiet looks in a row, because a message that is being handled is in nobody's queue."""
        deadline = time.monotonic() + _LONGEST_WAIT_FOR_A_REQUEST
        quiet_looks = 0
        while quiet_looks < 2:
            await self._until_the_app_catches_up()
            awaits_answer = bool(self._open_requests() - earlier_requests) and time.monotonic() < deadline
            if self._has_messages():
                quiet_looks = 0
            elif awaits_answer or awaits_layout(self._app.screen):
                quiet_looks = 0
                self._backend.carry_on()
                await asyncio.sleep(_POLL_SECONDS)
            else:
                quiet_looks += 1

    async def _until_the_app_catches_up(self) -> None:
        """Once the app is exiting this never returns, so the keys that follow a quit are dropped."""
        caught_up = asyncio.Event()
        self._app.call_later(caught_up.set)
        await caught_up.wait()

    def _has_messages(self) -> bool:
        widgets = self._app.screen.walk_children(Widget, with_self=True)
        if any(widget.message_queue_size or not widget.is_mounted for widget in widgets):
            return True
        return self._app.message_queue_size > 0

    def _open_requests(self) -> set[Worker[Any]]:
        return {worker for worker in self._app.workers if worker.group == REQUESTS and not worker.is_finished}
