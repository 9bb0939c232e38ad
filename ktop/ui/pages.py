"""A view that fills the screen with one sheet."""

from collections.abc import Callable, Iterable

from textual.binding import Binding
from textual.widget import Widget

from ktop.report import panes, reading
from ktop.report.history import query_for
from ktop.report.pages.index import label_finder
from ktop.report.sheet import Link, Sheet
from ktop.ui.messages import OpenLink, OpenLogs
from ktop.ui.sheet_view import Pane
from ktop.ui.state import State
from ktop.ui.view import View


class PageView(View):
    BINDINGS = [
        Binding("l", "logs", "logs"),
        Binding("t", "history", "the queue's history", show=False),
        Binding("q", "leave", "back", tooltip="go back, or quit"),
    ]

    def __init__(self, state: State, source: Callable[[int], Sheet], link: Link | None = None) -> None:
        """`source` makes the sheet for a width, and `link` is what the page is about, if it is in the picture."""
        super().__init__(state)
        self.link = link
        self.page = Pane(state, self._sheet, shows_pods=True)
        self._source = source
        self._search = ""
        if link and link.view in ("job", "queue"):
            state.subscribe(self, lambda: state.report_focus(panes.queue_key_of(link), link))
        state.subscribe(self, lambda: state.ask_about(link), shows_pods=bool(link and link.view == "job"))
        if link and link.view == "ended":
            self._recall()
            state.subscribe(self, self._recall)

    def _recall(self) -> None:
        self.state.backend.recall(query_for(self.state.selection))

    def body(self) -> Iterable[Widget]:
        return [self.page]

    def _sheet(self, width: int) -> Sheet:
        sheet = self._source(width)
        self.crumb = sheet.title
        crumbs = [view.crumb for view in self.app.screen_stack if isinstance(view, View) and view is not self]
        sheet = reading.with_trail(sheet, crumbs, width)
        return reading.searched(sheet, self._search, label_finder(self.state.picture)) if self._search else sheet

    @property
    def subject(self) -> Link | None:
        """The page's own object. On a page that only lists others, it is the one under the cursor."""
        under_cursor = self.page.link
        if under_cursor and under_cursor.view in ("object", "remedy"):
            return under_cursor
        if self.link and self.link.id is not None and self.link.view != "user":
            return self.link
        return under_cursor

    def filter_text(self, pane: Widget | None) -> str:
        return self._search

    def set_filter(self, pane: Widget | None, text: str) -> None:
        self._search = text
        self.page.start_over()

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
        link = self.page.link
        if link and link.view == "domain":
            self.state.toggle_fold(link)
        elif link:
            self.post_message(OpenLink(link))

    def action_logs(self) -> None:
        under_cursor = self.page.link
        if under_cursor and under_cursor.view in ("pod", "logs"):
            self.post_message(OpenLogs(under_cursor))
        else:
            self.post_message(OpenLogs(self.link))

    def action_history(self) -> None:
        self.post_message(OpenLink(Link("history", panes.queue_key_of(self.link))))
