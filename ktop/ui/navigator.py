"""Opens views, and goes back to the overview."""

from collections.abc import Callable

from textual.app import App

from ktop.model.queues import QueueKey
from ktop.report import notices, panes
from ktop.report.pages.index import address_behind, log_behind, page
from ktop.report.sheet import Link, Sheet
from ktop.ui.messages import Aspect
from ktop.ui.overview import Overview
from ktop.ui.pages import PageView
from ktop.ui.state import State
from ktop.ui.texts import LogView, ObjectView


class Navigator:
    def __init__(self, app: App[None], state: State) -> None:
        self._app = app
        self._state = state
        self.overview = Overview(state)

    def open(self, link: Link) -> None:
        state = self._state
        if link.view == "logs":
            self.open_logs(link)
        elif link.view == "object":
            self.open_object(link, "yaml")
        else:
            self._app.push_screen(PageView(state, lambda width: page(state.scene(width), link), link))

    def open_view(self, name: str) -> None:
        """One of the views of the whole cluster, unless it is open already."""
        current = self._app.screen
        if not (isinstance(current, PageView) and current.link == Link(name)):
            self.open(Link(name))

    def open_sheet(self, source: Callable[[int], Sheet]) -> None:
        self._app.push_screen(PageView(self._state, source))

    def open_logs(self, link: Link | None) -> None:
        if link and (found := log_behind(self._state.picture, link)):
            pod, container = found
            self._app.push_screen(LogView(self._state, pod, container))
        else:
            self._state.flash(notices.NO_LOGS, "warn")

    def open_object(self, link: Link | None, aspect: Aspect) -> None:
        if link and (address := address_behind(self._state.picture, link)):
            self._app.push_screen(ObjectView(self._state, address, aspect))
        else:
            self._state.flash(notices.NO_OBJECT, "warn")

    def go_home(self) -> None:
        while self._app.screen is not self.overview:
            self._app.pop_screen()

    def go_to_queue(self, key: QueueKey) -> None:
        """To its row, or to its page if it is folded away or filtered out."""
        self.go_home()
        if panes.has_row(self._state.selection, key):
            self.overview.select_queue(key)
            self._state.announce()
        else:
            self.open(Link("queue", key))
