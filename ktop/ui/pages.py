"""The views beneath the overview: a page of the picture, a fetched text, and a log."""

import re
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace

from textual.binding import Binding
from textual.widget import Widget

from ktop.kube.errors import KtopError
from ktop.kube.requests import Address
from ktop.model.queues import QueueKey
from ktop.report.sheet import Link, Sheet, notice
from ktop.report.text import Line, as_text, highlighted
from ktop.ui.input_queue import REQUESTS
from ktop.ui.sheet_view import SheetView
from ktop.ui.view import View

MAX_LOG_LINES = 5000
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[mK]")
_SHIFT = 20


class PageView(View):
    BINDINGS = [
        Binding("l", "logs", "logs"),
        Binding("t", "history", "the queue's history", show=False),
        Binding("q", "leave", "back", tooltip="go back, or quit"),
    ]

    def __init__(self, source: Callable[[int], Sheet], link: Link | None = None) -> None:
        super().__init__()
        self.link = link
        self.page = SheetView(self._sheet)
        self._source = source
        self._search = ""

    def body(self) -> Iterable[Widget]:
        return [self.page]

    def _sheet(self, width: int) -> Sheet:
        sheet = self._source(width)
        self.crumb = sheet.title
        crumbs = [view.crumb for view in self.app.screen_stack if isinstance(view, View) and view is not self]
        trail = " › ".join([*crumbs, sheet.title])
        sheet = replace(sheet, title=trail if len(trail) < width - 4 else f"…{trail[5 - width :]}")
        return self._searched(sheet) if self._search else sheet

    def _searched(self, sheet: Sheet) -> Sheet:
        search = self._search
        found = [
            (link, line)
            for link, line in zip(sheet.links, sheet.lines(), strict=True)
            if search.lower() in as_text(line).lower()
        ]
        note = f"/{search}: {len(found)} of {len(sheet.links)} lines"
        return replace(
            sheet, links=[link for link, _ in found], draw=lambda index: highlighted(found[index][1], search), note=note
        )

    def reload(self) -> None:
        self.page.reload()
        if self.link and self.link.view in ("job", "queue"):
            self.app.report_focus(self.link.id if isinstance(self.link.id, QueueKey) else None, self.link)

    @property
    def subject(self) -> Link | None:
        """The page's own object; on a page that only lists others, the one under the cursor."""
        is_own = self.link and self.link.id is not None and not (self.page.link and self.page.link.view == "object")
        return self.link if is_own else self.page.link

    def filter_text(self, pane: Widget | None) -> str:
        return self._search

    def set_filter(self, pane: Widget | None, text: str) -> None:
        self._search = text
        self.page.reset()
        self.reload()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        view = self.link.view if self.link else ""
        applies = {
            "logs": view in ("job", "pod"),
            "history": view == "queue",
            "describe": False,
            "open": bool(view),
            "follow": view not in ("", "pod", "queue"),
        }
        return applies.get(action, True) and super().check_action(action, parameters)

    def action_open(self) -> None:
        if self.page.link:
            self.app.open(self.page.link)

    def action_logs(self) -> None:
        under_cursor = self.page.link
        self.app.open_logs(under_cursor if under_cursor and under_cursor.view in ("pod", "logs") else self.link)

    def action_history(self) -> None:
        self.app.open(Link("history", self.link and self.link.id))


class TextView(PageView):
    """Lines that are fetched once it opens."""

    BINDINGS = [
        Binding("right,l", "shift(1)", "scroll right", show=False),
        Binding("left,h", "shift(-1)", "scroll left", show=False),
        Binding("c", "copy", "copy", tooltip="copy the text"),
    ]

    worker_group = REQUESTS

    def __init__(self, title: str, fetch: Callable[[], Awaitable[Sequence[str]]]) -> None:
        super().__init__(self._text_sheet)
        self.lines: Sequence[str] = ()
        self.status = "Fetching…"
        self._title, self._fetch = title, fetch
        self._shift = 0

    def on_mount(self) -> None:
        self.start()

    def start(self) -> None:
        self.run_worker(self._load, group=self.worker_group, exclusive=True)  # type: ignore[arg-type]

    async def _load(self) -> None:
        try:
            self.lines, self.status = await self._fetch(), "Nothing there."
        except KtopError as error:
            self.status = f"Cannot show it: {error}"
        self.reload()

    def _text_sheet(self, width: int) -> Sheet:
        if not (lines := self.lines):
            return notice(self._title, self.status, width)

        def draw(index: int) -> Line:
            return [(lines[index][self._shift :], "")]

        return Sheet(self._title, [None] * len(lines), draw, note=self.note())

    def note(self) -> str:
        return ""

    def action_shift(self, direction: int) -> None:
        self._shift = max(0, self._shift + direction * _SHIFT)
        self.reload()

    def action_copy(self) -> None:
        self.app.copy_text("\n".join(as_text([(line, "")]) for line in self.lines), f"{len(self.lines)} lines")


class LogView(TextView):
    """Follows while scrolled to the end."""

    BINDINGS = [Binding("p", "previous", "previous", tooltip="the previous container")]

    worker_group = "logs"  # a log may never end, so keys do not wait for it

    def __init__(self, pod: Address, container: str) -> None:
        super().__init__(f"logs of {container}", self._follow)
        self._pod, self._container = pod, container
        self._previous = False
        self._is_streaming = False
        self._arrived: deque[str] = deque(maxlen=MAX_LOG_LINES)
        self._lock = threading.Lock()

    def on_mount(self) -> None:
        self.set_interval(0.1, self._take_arrivals)

    async def _follow(self) -> Sequence[str]:
        arrived = self._arrived = deque[str](maxlen=MAX_LOG_LINES)

        def take(lines: list[str]) -> None:
            with self._lock:
                arrived.extend(lines)

        self.lines, self.status, self._is_streaming = (), "Waiting for output…", True
        try:
            await self.app.backend.follow_logs(self._pod, self._container, self._previous, MAX_LOG_LINES, take)
        finally:
            self._is_streaming = arrived is not self._arrived
        self._take_arrivals()
        return self.lines

    def _take_arrivals(self) -> None:
        with self._lock:
            fresh = list(self._arrived)
            self._arrived.clear()
        if fresh:
            follows = self.page.is_at_end
            # A progress bar rewrites its line with carriage returns; only the last version counts.
            lines = [
                *self.lines,
                *(_COLOUR_CODES.sub("", line).rstrip("\r").rpartition("\r")[2].expandtabs() for line in fresh),
            ]
            self.lines = lines[-MAX_LOG_LINES:]
            self.page.top = len(lines) if follows else self.page.top - (len(lines) - len(self.lines))
            self.reload()

    def note(self) -> str:
        if self.status.startswith("Cannot"):
            return self.status
        return "previous container" if self._previous else "following" if self._is_streaming else "ended"

    def action_previous(self) -> None:
        self._previous = not self._previous
        self.start()
