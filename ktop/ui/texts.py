"""Views of text that is fetched from the cluster: an object's YAML or events, and a container's log."""

import threading
from collections import deque
from collections.abc import Sequence

from textual.binding import Binding

from ktop.kube.errors import KtopError
from ktop.kube.requests import Address
from ktop.report import notices, reading
from ktop.report.pages import fetched
from ktop.report.sheet import Sheet, notice
from ktop.ui.input_queue import REQUESTS
from ktop.ui.messages import Aspect
from ktop.ui.pages import PageView
from ktop.ui.state import State

MAX_LOG_LINES = 5000
_SECONDS_BETWEEN_LOG_PAINTS = 0.1
_COLUMNS_PER_SHIFT = 20


class TextView(PageView):
    """Plain lines, which can be scrolled sideways and copied."""

    BINDINGS = [
        Binding("right,l", "shift(1)", "scroll right", show=False),
        Binding("left,h", "shift(-1)", "scroll left", show=False),
        Binding("c", "copy", "copy", tooltip="copy the text"),
    ]

    def __init__(self, state: State, heading: str) -> None:
        super().__init__(state, self._text_sheet)
        self.lines: Sequence[str] = ()
        self.placeholder = notices.FETCHING
        """Shown while there are no lines."""
        self.note = ""
        self._heading = heading
        self._first_column = 0

    def _text_sheet(self, width: int) -> Sheet:
        if not self.lines:
            return notice(self._heading, self.placeholder, width)
        return reading.text_sheet(self._heading, self.lines, self._first_column, self.note)

    def action_shift(self, direction: int) -> None:
        self._first_column = max(0, self._first_column + direction * _COLUMNS_PER_SHIFT)
        self.page.reload()

    def action_copy(self) -> None:
        self.copy_text(reading.for_the_clipboard(self.lines), description=f"{len(self.lines)} lines")


class ObjectView(TextView):
    def __init__(self, state: State, address: Address, aspect: Aspect) -> None:
        super().__init__(state, f"{address.name} {aspect}")
        self._address = address
        self._aspect = aspect

    def on_mount(self) -> None:
        self.run_worker(self._load(), group=REQUESTS)

    async def _load(self) -> None:
        try:
            self.lines = await self._fetch()
            self.placeholder = notices.EMPTY_TEXT
        except KtopError as error:
            self.placeholder = notices.cannot_show(error)
        self.page.reload()

    async def _fetch(self) -> Sequence[str]:
        backend = self.state.backend
        if self._aspect == "yaml":
            return fetched.as_yaml(await backend.manifest(self._address))
        return fetched.event_lines(await backend.events(self._address), backend.now())


class _LogBuffer:
    """Lines on their way from the monitor's thread to the screen's."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=MAX_LOG_LINES)
        self._lock = threading.Lock()

    def add(self, lines: list[str]) -> None:
        with self._lock:
            self._lines.extend(lines)

    def take_all(self) -> list[str]:
        with self._lock:
            lines = list(self._lines)
            self._lines.clear()
        return lines


class LogView(TextView):
    """Follows while scrolled to the end."""

    BINDINGS = [Binding("p", "previous", "previous", tooltip="the previous container")]

    def __init__(self, state: State, pod: Address, container: str) -> None:
        super().__init__(state, f"logs of {container}")
        self._pod = pod
        self._container = container
        self._is_previous = False
        self._buffer = _LogBuffer()

    def on_mount(self) -> None:
        self.set_interval(_SECONDS_BETWEEN_LOG_PAINTS, self._show_new_lines)
        self._start()

    def action_previous(self) -> None:
        self._is_previous = not self._is_previous
        self._start()

    def _start(self) -> None:
        # A stream that is being cancelled may still deliver lines, so each has a buffer of its own.
        self._buffer = _LogBuffer()
        self.lines = ()
        self.placeholder = notices.WAITING_FOR_OUTPUT
        self.note = reading.log_note(self._is_previous, is_streaming=True)
        self.run_worker(self._follow(), exclusive=True)

    async def _follow(self) -> None:
        try:
            await self.state.backend.follow_logs(
                self._pod, self._container, self._is_previous, tail=MAX_LOG_LINES, take=self._buffer.add
            )
        except KtopError as error:
            self.placeholder = self.note = notices.cannot_show(error)
        else:
            self.placeholder = notices.EMPTY_TEXT
            self.note = reading.log_note(self._is_previous, is_streaming=False)
        self._show_new_lines()
        self.page.reload()

    def _show_new_lines(self) -> None:
        arrived = self._buffer.take_all()
        if not arrived:
            return
        lines = [*self.lines, *map(reading.clean_log_line, arrived)]
        dropped = max(0, len(lines) - MAX_LOG_LINES)
        self.lines = lines[dropped:]
        if self.page.is_at_end:
            self.page.top = len(self.lines)
        else:
            self.page.top -= dropped  # so that what is being read stays where it is
        self.page.reload()
