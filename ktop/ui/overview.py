"""The opening view: queues, their jobs, and why the selected one waits."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from textual.binding import Binding
from textual.reactive import var
from textual.timer import Timer
from textual.widget import Widget

from ktop.model.queues import QueueKey
from ktop.report import panes
from ktop.report.lens import Selection
from ktop.report.pages.index import summary
from ktop.report.queue_table import ALL_JOBS, queue_table
from ktop.report.sheet import Link, Sheet
from ktop.ui.messages import OpenLink, OpenLogs
from ktop.ui.pane_heights import Heights, PaneName, only, pane_heights
from ktop.ui.sheet_view import MARGINS, Pane
from ktop.ui.state import State, is_in_front
from ktop.ui.view import View

_HEADER_AND_FOOTER = 2
_PANES: tuple[PaneName, ...] = ("queues", "jobs", "details")
SECONDS_TO_REST = 0.3
"""The panes keep their heights until no key has come for this long."""


class Overview(View):
    crumb = "ktop"

    BINDINGS = [
        Binding("z", "zoom", "zoom", tooltip="zoom the pane, and back"),
        Binding("escape", "back", "clear filter, or go back", show=False),
        Binding("tab", "next_pane(1)", "next pane", show=False),
        Binding("shift+tab", "next_pane(-1)", "previous pane", show=False),
        Binding("m", "toggle_filter('mine')", "mine", tooltip="only my jobs"),
        Binding("exclamation_mark", "toggle_filter('attention')", "stuck", tooltip="only what needs a person"),
        Binding("s", "app.pick('sort')", "sort"),
        Binding("r,R", "reverse", "reverse the order", show=False),
        Binding("N", "sort('name')", "sort by name", show=False),
        Binding("A", "sort('age')", "sort by age", show=False),
        Binding("S", "sort('outlook')", "sort by outlook", show=False),
        Binding("P", "sort('priority')", "sort by priority", show=False),
        Binding("t", "history", "history", tooltip="the queue's history"),
        Binding("b", "app.pick('resources')", "choose the bars", show=False),
        Binding("right,l", "right", "unfold; a job's logs", show=False),
        Binding("left,h", "left", "fold", show=False),
        Binding("ctrl+w", "wide", "more columns", show=False),
        Binding("1", "pane('queues')", "queues pane", show=False),
        Binding("2", "pane('jobs')", "jobs pane", show=False),
        Binding("3", "pane('details')", "details pane", show=False),
    ]

    queue: var[QueueKey | None] = var(None, init=False)
    """The queue whose jobs are listed. None is "All jobs"."""
    detailed: var[Link | None] = var(None, init=False)
    """The row that the details pane describes."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        # This subscribes before the panes do, so that they first draw with the cursor in its place.
        state.subscribe(self, self._place_cursor_once)
        self.queues = Pane(state, self._queue_sheet, label="1 ", id="queues")
        self.jobs = Pane(state, self._job_sheet, label="2 ", id="jobs")
        self.details = Pane(state, self._detail_sheet, label="3 ", id="details")
        self.queues.marks_cursor_unfocused = True
        self.jobs.marks_cursor_unfocused = True
        self._leading = self.queues
        """The list that last had the focus. The details follow its cursor."""
        self._is_placed = False
        self._is_wide = False
        self._is_zoomed = False
        self._heights: Heights | None = None
        self._last_key_at = 0.0
        self._queues_need = 0
        self._rest_timer: Timer | None = None
        self.watch(self.queues, "link", self._follow_queues_pane, init=False)
        self.watch(self.jobs, "link", self._follow_jobs_pane, init=False)
        self.watch(self.details, "link", self._arrange_at_rest, init=False)
        self.watch(self.warnings, "is_needed", self._arrange, init=False)
        self.watch(self.banner, "rows", self._arrange, init=False)
        state.subscribe(self, self._ask_about_the_details)
        self.watch(state, "answers", self._return_to_the_first_detail, init=False)

    def body(self) -> Iterable[Pane]:
        return self.queues, self.jobs, self.details

    @property
    def subject(self) -> Link | None:
        if self.focused is self.details and self.details.link:
            return self.details.link
        return self._leading.link

    def _queue_sheet(self, width: int) -> Sheet:
        return queue_table(self.state.scene(width))

    def _job_sheet(self, width: int) -> Sheet:
        return panes.jobs_pane(self.state.scene(width), self.queue, self._is_wide)

    def _detail_sheet(self, width: int) -> Sheet:
        return summary(self.state.scene(width), self.detailed)

    def preparation(self, selection: Selection) -> Callable[[], None]:
        """The slow part of drawing this selection, which another thread can do."""
        if not is_in_front(self.jobs):
            return lambda: None
        width = self.app.size.width - MARGINS
        scene = self.state.scene(width)._replace(picture=selection.picture, selection=selection)
        queues, rows = {self.queue}, {self.detailed}
        if self._leading is self.queues:  # "All jobs" is the slowest row, and only a key away.
            queues.add(None)
            rows.add(ALL_JOBS)
        return partial(panes.prepare, scene, queues, self._is_wide, rows)

    # Each pane follows the one above it.

    def _follow_queues_pane(self) -> None:
        self.queue = panes.queue_key_of(self.queues.link)
        self.detailed = self._leading.link
        self._arrange_at_rest()

    def _follow_jobs_pane(self) -> None:
        self.detailed = self._leading.link
        self._arrange_at_rest()
        self.state.report_focus(self.queue, self.jobs.link)

    def watch_queue(self) -> None:
        if self.queue:  # a user who picks a queue while the jobs still load keeps it
            self._is_placed = True
        self.jobs.start_over()

    def watch_detailed(self) -> None:
        self.details.start_over()
        self._ask_about_the_details()

    def _return_to_the_first_detail(self) -> None:
        """Remedies arrive above the holders, on which the pane's cursor has meanwhile settled."""
        if is_in_front(self.details) and self.focused is not self.details:
            self.details.start_over()

    def _ask_about_the_details(self) -> None:
        self.state.ask_about(self.detailed)

    def on_descendant_focus(self) -> None:
        for pane in (self.queues, self.jobs):
            if self.focused is pane:
                self._leading = pane
        self.detailed = self._leading.link
        self._arrange()

    # Sharing the height.

    @property
    def _pane_in_use(self) -> PaneName:
        if self.focused is self.details:
            return "details"
        return "queues" if self._leading is self.queues else "jobs"

    def on_key(self) -> None:
        self._last_key_at = time.monotonic()

    def _arrange_at_rest(self) -> None:
        """Panes that changed size under a moving cursor would flicker, and slow every key down."""
        if self._rest_timer:
            self._rest_timer.stop()
        wait = self._last_key_at + SECONDS_TO_REST - time.monotonic()
        # Queues that have just arrived or been unfolded are what the user is about to move through.
        if wait > 0 and self.queues.height_needed == self._queues_need:
            self._rest_timer = self.set_timer(wait, self._arrange)
        else:
            self._arrange()

    def _arrange(self) -> None:
        self._queues_need = self.queues.height_needed
        room = self.app.size.height - _HEADER_AND_FOOTER - self.banner.rows
        if self.warnings.is_needed:
            room -= 1
        if self._is_zoomed:
            heights = only(self._pane_in_use, room)
        else:
            heights = pane_heights(
                room,
                needed=Heights(*(pane.height_needed for pane in self.body())),
                answer=self.details.height_for(self.details.sheet.lead),
                focus=self._pane_in_use,
                queues_lead=self._leading is self.queues,
            )
        if heights != self._heights:
            self._heights = heights
            for pane, height in zip(self.body(), heights, strict=True):
                pane.display = height > 0
                pane.styles.height = height

    # Placing the cursor.

    def _place_cursor_once(self) -> None:
        if not self._is_placed and self.state.picture.has_jobs:
            opening = panes.opening(self.state.selection)
            self.select_queue(opening.queue, opening.row, focus_jobs=opening.in_jobs_pane)

    def forget_cursor(self) -> None:
        self._is_placed = False
        self.queues.reset()

    def select_queue(self, key: QueueKey | None, job: Link | None = None, focus_jobs: bool = False) -> None:
        """It shows when the panes next reload."""
        self._is_placed = True
        self.set_reactive(Overview.queue, key)  # its watcher would send the cursor to the first job
        self.queues.reset(Link("queue", key))
        self.jobs.reset(job)
        self._leading = self.jobs if focus_jobs else self.queues
        self._focus(self._leading)

    def show_the_first_jobs(self) -> None:
        """Of all queues, since a change in one may free jobs in another."""
        self.select_queue(None, focus_jobs=True)
        self.state.announce()

    def _focus(self, pane: Widget) -> None:
        """A short terminal hides some panes, and a hidden one cannot take the focus."""
        pane.display = True
        self._heights = None
        self.set_focus(pane)

    # Keys.

    def filter_text(self, pane: Widget | None) -> str:
        lens = self.state.lens
        return lens.queue_text if pane is self.queues else lens.text

    def set_filter(self, pane: Widget | None, text: str) -> None:
        if pane is self.queues:
            self.state.look(queue_text=text)
        else:
            self.state.look(text=text)

    def go_up(self) -> None:
        if self.state.answers.what_if:
            self.state.leave_what_if()
        elif self._is_zoomed:
            self.action_zoom()
        else:
            self._focus(self.jobs if self.focused is self.details else self.queues)

    def action_pane(self, pane_id: str) -> None:
        self._focus(self.get_child_by_id(pane_id))

    def action_next_pane(self, step: int) -> None:
        """Textual's own would pass over the hidden ones."""
        index = _PANES.index(self._pane_in_use) + step
        self.action_pane(_PANES[index % len(_PANES)])

    def action_zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed
        for pane in self.body():
            pane.reminder = "zoomed (z)" if self._is_zoomed else ""
        self._arrange()

    def action_leave(self) -> None:
        self.app.exit()

    def action_open(self) -> None:
        if self.focused is self.queues:
            self._focus(self.jobs)
        elif self.subject and self.subject.view == "family":
            self.state.toggle_fold(self.subject)
        else:
            self.action_describe()

    def action_right(self) -> None:
        link = self.subject
        if link and link.view == "job":
            self.post_message(OpenLogs(link))
        elif link and link.id and not panes.is_unfolded(self.state.selection, link):
            self.state.toggle_fold(link)

    def action_left(self) -> None:
        if not self.subject:
            return
        link = panes.row_to_fold(self.state.picture, self.subject)
        if panes.is_unfolded(self.state.selection, link):
            self._leading.aim_at(link)
            self.state.toggle_fold(link)

    def action_toggle_filter(self, name: str) -> None:
        """These filters ask about the whole cluster, not about the queue that happens to be selected."""
        was_on = getattr(self.state.lens, name)
        if not was_on:
            self.select_queue(None, self.jobs.link, focus_jobs=True)
        self.state.look(**{name: not was_on})

    def action_sort(self, name: str) -> None:
        self.state.look(sort=name, reverse=False)

    def action_reverse(self) -> None:
        self.state.look(reverse=not self.state.lens.reverse)

    def action_history(self) -> None:
        queue = panes.queue_in_focus(self.state.picture, self.queue, self.jobs.link)
        self.post_message(OpenLink(Link("history", queue)))

    def action_wide(self) -> None:
        self._is_wide = not self._is_wide
        self.jobs.reload()
