"""What the screen shows, as reactives. Keys and new pictures change it, and widgets watch it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from textual.dom import DOMNode
from textual.reactive import var
from textual.widget import Widget

from ktop.model.queues import QueueKey
from ktop.monitor.answers import NO_ANSWERS, Answers, Question
from ktop.monitor.backend import Backend
from ktop.monitor.log_tails import log_source
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.what_if.outcome import WhatIf
from ktop.report import notices, panes
from ktop.report.lens import Lens, Selection
from ktop.report.pages.log_tail import job_with_the_log
from ktop.report.sheet import Link, Scene
from ktop.report.text import Role, Span
from ktop.ui.internals import forget_closed_watchers

_FLASH_SECONDS = 6
_SECONDS_BETWEEN_AGES = 5
_BLANK = Picture(Origin("dump", ""))


class State(DOMNode):
    # Without `always_update`, Textual would compare two whole clusters to see whether the picture changed.
    picture: var[Picture] = var(_BLANK, init=False, always_update=True)
    """Widgets draw this and never the backend's own, so it need not be the latest."""
    selection: var[Selection] = var(Selection(_BLANK, Lens()), init=False)
    """The picture through the user's filters and order."""
    answers: var[Answers] = var(NO_ANSWERS, init=False, always_update=True)
    """To the question about the selected row. In a what-if, `picture` is the one that they hold."""
    seconds: var[int] = var(0, init=False)
    flashed: var[Span | None] = var(None, init=False)
    """A notice that stands in place of the hints for a moment."""

    def __init__(self, backend: Backend, lens: Lens, cluster_flags: Callable[[Origin], Sequence[str]]) -> None:
        super().__init__()
        self.backend = backend
        self.picture = backend.picture
        self.selection = Selection(self.picture, lens)
        self.question = Question()
        self._cluster_flags = cluster_flags
        self._flash_until = 0.0
        self._reported_focus: tuple[QueueKey | None, Link | None, int] | None = None

    @property
    def lens(self) -> Lens:
        return self.selection.lens

    def scene(self, width: int) -> Scene:
        return Scene(
            self.picture,
            self.selection,
            self.backend.now(),
            width,
            self.answers,
            self._cluster_flags(self.picture.origin),
        )

    def subscribe(
        self, widget: Widget, redraw: Callable[[], None], shows_pods: bool = False, shows_clock: bool = False
    ) -> None:
        """Calls `redraw` when the picture or the selection changes, as long as the widget's view is in front.

        Subscribers are called in the order in which they subscribed. Most pictures differ only in their pods, and
        a widget that shows none is spared those. One that shows the clock is also redrawn every second.
        """

        def on_change() -> None:
            if is_in_front(widget):
                redraw()

        def on_picture(old: Picture, new: Picture) -> None:
            if new is not old and (shows_pods or not new.differs_only_in_pods(old)):
                on_change()

        widget.watch(self, "picture", on_picture, init=False)
        widget.watch(self, "selection", on_change, init=False)
        widget.watch(self, "answers", on_change, init=False)
        if shows_clock:
            widget.watch(self, "seconds", on_change, init=False)

    def next_selection(self) -> Selection | None:
        """That of the backend's picture, if it is to be shown and needs a new one."""
        picture = self.backend.picture
        if self.answers.what_if or _is_same_revision(picture, self.selection.picture):
            return None
        return Selection(picture, self.lens)

    def show_the_latest(self, prepared: Selection | None = None) -> None:
        """With `prepared`, it is that selection's picture, which may be a little older than the backend's."""
        answers = self.backend.answers
        is_new = answers is not self.answers and answers.question == self.question
        if is_new and answers.what_if_fault:
            self.leave_what_if()
            self.flash(notices.what_if_ended(answers.what_if_fault), "warn")
            return
        if is_new:
            self.set_reactive(State.answers, answers)
        if prepared and not self.answers.what_if:
            self.set_reactive(State.selection, prepared)
            self.picture = prepared.picture
        else:
            self.show(self._picture_to_show())
        if is_new:
            self.mutate_reactive(State.answers)

    def show(self, picture: Picture) -> None:
        self._select_from(picture)
        self.picture = picture

    def _picture_to_show(self) -> Picture:
        return self.answers.what_if.after if self.answers.what_if else self.backend.picture

    def catch_up(self) -> None:
        """Shows the backend's picture at once, for a key whose effect the next key must see."""
        picture = self._picture_to_show()
        self._select_from(picture)
        self.set_reactive(State.picture, picture)
        self.announce()

    def _select_from(self, picture: Picture) -> None:
        """Watchers are not told here, or they would redraw twice for one picture."""
        if not _is_same_revision(picture, self.selection.picture):
            self.set_reactive(State.selection, self._selection_of(picture, self.lens))

    def _selection_of(self, picture: Picture, lens: Lens) -> Selection:
        return Selection(picture, lens, changed=self.answers.what_if.by_job if self.answers.what_if else ())

    def announce(self) -> None:
        """Has the view in front redraw all of itself."""
        forget_closed_watchers(self)
        self.mutate_reactive(State.picture)
        self.mutate_reactive(State.selection)
        self.mutate_reactive(State.flashed)

    def look(self, **changes: Any) -> None:
        """Changes fields of the lens."""
        self.selection = self._selection_of(self.picture, replace(self.lens, **changes))

    def toggle_fold(self, link: Link) -> None:
        self.look(toggled=self.lens.toggled ^ {link.id})

    def show_namespace(self, name: str) -> None:
        """An empty name means all."""
        if name:
            self.backend.include_namespace(name)
        self.look(namespace=name)

    def ask_about(self, link: Link | None) -> None:
        if not self.question.changes:
            job = job_with_the_log(self.picture, self.selection, link)
            self._ask(panes.question_about(self.selection, link)._replace(log=log_source(job) if job else None))

    def _ask(self, question: Question) -> None:
        if question != self.question:
            self.question = question
            self.backend.ask(question)

    def enter_what_if(self, result: WhatIf) -> None:
        self._ask(Question(changes=tuple(step.change for step in result.steps)))
        self._replace_answers(Answers(self.question, what_if=result))

    def leave_what_if(self) -> None:
        self._ask(Question())
        self._replace_answers(NO_ANSWERS)

    def _replace_answers(self, answers: Answers) -> None:
        self.set_reactive(State.answers, answers)
        self.catch_up()
        self.mutate_reactive(State.answers)

    def flash(self, text: str, role: Role = "") -> None:
        self._flash_until = time.monotonic() + _FLASH_SECONDS
        self.flashed = text, role

    def tick(self) -> None:
        """Called once a second. Ages grow while the picture stands still, and in a replay they grow fast."""
        self.seconds += 1
        if time.monotonic() > self._flash_until:
            self.flashed = None
        if self.backend.player or self.seconds % _SECONDS_BETWEEN_AGES == 0:
            self.mutate_reactive(State.selection)

    def report_focus(self, queue: QueueKey | None, row: Link | None) -> None:
        """Tells the backend what is selected, since kinds that cannot be watched are polled only for that."""
        picture = self.picture
        focus = queue, row, picture.revision
        if focus != self._reported_focus:
            self._reported_focus = focus
            namespaces = panes.namespaces_in_focus(picture, queue, row)
            self.backend.focus(panes.queue_in_focus(picture, queue, row), namespaces)


def _is_same_revision(one: Picture, other: Picture) -> bool:
    return (one.revision, one.origin) == (other.revision, other.origin)


def is_in_front(widget: Widget) -> bool:
    """A dialog does not count, since the view still shows around it."""
    if not (widget.is_mounted and widget.is_attached):
        return False
    views = [screen for screen in widget.app.screen_stack if not screen.is_modal]
    return bool(views) and views[-1] is widget.screen
