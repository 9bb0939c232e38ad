"""Reaches a user who is looking elsewhere: the terminal's title, and a bell for the jobs that they follow."""

from collections.abc import Callable

from ktop.monitor.follow import Follower
from ktop.report.header import terminal_title
from ktop.report.pages.activity import news_in_words
from ktop.ui import terminal
from ktop.ui.state import State


class Announcer:
    def __init__(self, state: State, write: Callable[[str], None]) -> None:
        self._state = state
        self._write = write
        self._follower = Follower()
        self._cluster = ""
        self._title = ""

    def start(self) -> None:
        self._write(terminal.SAVE_TITLE)

    def stop(self) -> None:
        self._write(terminal.RESTORE_TITLE)

    def on_picture(self) -> None:
        self._ring_for_news()
        self._update_title()

    def _ring_for_news(self) -> None:
        picture = self._state.backend.picture  # The real one, even while the screen shows a what-if.
        cluster = picture.origin.label
        if cluster != self._cluster:  # each cluster numbers its news from the start
            self._cluster = cluster
            self._follower = Follower()
        followed = self._state.lens.followed
        if news := self._follower.news(picture, followed):
            words = news_in_words(news, followed)
            self._write(terminal.notification_sequence(words))
            self._state.flash(words, "accent")

    def _update_title(self) -> None:
        title = terminal_title(self._state.scene(width=0))
        if title != self._title:
            self._title = title
            self._write(terminal.title_sequence(title))
