"""The opening view: queues, their jobs, and why the selected one waits."""

from collections.abc import Iterable

from textual.binding import Binding
from textual.widget import Widget

from ktop.model.queues import QueueKey
from ktop.report import health
from ktop.report.job_table import job_table, link_of
from ktop.report.lens import Fold
from ktop.report.pages.index import summary
from ktop.report.queue_table import queue_table
from ktop.report.sheet import Link, Sheet
from ktop.ui.sheet_view import SheetView
from ktop.ui.view import View

_BORDERS = 2


class Overview(View):
    crumb = "ktop"

    BINDINGS = [
        Binding("m", "toggle_lens('mine')", "mine", tooltip="only my jobs"),
        Binding("exclamation_mark", "toggle_lens('attention')", "stuck", tooltip="only what needs a person"),
        Binding("s", "app.pick('sort')", "sort"),
        Binding("r,R", "app.toggle_lens('reverse')", "reverse the order", show=False),
        Binding("N", "app.sort('name')", "sort by name", show=False),
        Binding("A", "app.sort('age')", "sort by age", show=False),
        Binding("S", "app.sort('outlook')", "sort by outlook", show=False),
        Binding("t", "history", "history", tooltip="the queue's history"),
        Binding("b", "app.pick('resources')", "choose the bars", show=False),
        Binding("right,l", "right", "unfold; a job's logs", show=False),
        Binding("left,h", "left", "fold", show=False),
        Binding("ctrl+w", "wide", "more columns", show=False),
        Binding("1", "pane(0)", "queues pane", show=False),
        Binding("2", "pane(1)", "jobs pane", show=False),
        Binding("3", "pane(2)", "details pane", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.queues = SheetView(lambda width: queue_table(self.app.scene(width)), "1 ", id="queues")
        self.jobs = SheetView(self._job_sheet, "2 ", id="jobs")
        self.details = SheetView(self._detail_sheet, "3 ", id="details")
        self.queues.marks_cursor_unfocused = self.jobs.marks_cursor_unfocused = True
        self._panes = self.queues, self.jobs, self.details
        self._leading = self.queues
        """The list that the details follow."""
        self._shown_queue: QueueKey | None = None
        self._detailed: Link | None = None
        self._is_placed = False
        self._is_wide = False
        self._heights: tuple[int, ...] = ()

    def body(self) -> Iterable[Widget]:
        return self._panes

    @property
    def queue(self) -> QueueKey | None:
        link = self.queues.link
        return link.id if link and isinstance(link.id, QueueKey) else None

    @property
    def subject(self) -> Link | None:
        return (self.details.link if self.focused is self.details else None) or self._leading.link

    def _job_sheet(self, width: int) -> Sheet:
        scene = self.app.scene(width)
        if not scene.picture.has_jobs:
            return health.loading(scene)
        if not self.queue and not scene.selection.in_scope and not (scene.lens.mine or scene.lens.selector):
            return health.nothing_here(scene)
        return job_table(scene, self.queue, self._is_wide)

    def _detail_sheet(self, width: int) -> Sheet:
        return summary(self.app.scene(width), self._leading.link)

    def reload(self) -> None:
        if not self._is_placed and self.app.picture.has_jobs:
            self._place_cursor()
        self.queues.reload()
        self._follow_queue()
        self._arrange()

    def _place_cursor(self) -> None:
        self._is_placed = True
        selection = self.app.scene(0).selection
        key, mine = selection.opening()
        rows = selection.job_rows(key) if mine else []
        row = next(
            (r for r in rows if r is mine or (isinstance(r, Fold) and mine and r.family == mine.job.family)), None
        )
        self.select_queue(key, link_of(row) if row else None, focus_jobs=bool(mine or selection.totals["waiting"]))

    def forget_cursor(self) -> None:
        self._is_placed = False

    def select_queue(self, key: QueueKey | None, job: Link | None = None, focus_jobs: bool = False) -> None:
        self._is_placed, self._shown_queue = True, key
        self.queues.reset(Link("queue", key))
        self.jobs.reset(job)
        self._leading = self.jobs if focus_jobs else self.queues
        self.action_pane(int(focus_jobs))

    def _follow_queue(self) -> None:
        if self.queue != self._shown_queue:
            self._shown_queue = self.queue
            self.jobs.reset()
        self.jobs.reload()
        self._follow_job()

    def _follow_job(self) -> None:
        if self._leading.link != self._detailed:
            self._detailed = self._leading.link
            self.details.reset()
        self.details.reload()
        self.app.report_focus(self.queue, self.jobs.link)

    def _arrange(self) -> None:
        """Each list gets what it needs. On a short terminal, only the pane in use is shown."""
        room = self.app.size.height - 2 - self._warnings.display
        if room < 16:
            details = 5 if room >= 12 and self.focused is not self.details else 0
            active = self.details if self.focused is self.details else self._leading
            heights = tuple(
                room - details if pane is active else details * (pane is self.details) for pane in self._panes
            )
        else:
            details = room // 2 if self.focused is self.details else min(12, max(6, room * 3 // 10))
            share = (room - details) * (3 if self._leading is self.queues and room < 30 else 2) // 4
            queues = min(len(self.queues.sheet.links) + 1 + _BORDERS, max(4, share))
            heights = queues, room - queues - details, details
        if heights != self._heights:
            self._heights = heights
            for pane, height in zip(self._panes, heights, strict=True):
                pane.display, pane.styles.height = bool(height), height

    def on_sheet_view_moved(self) -> None:
        self._is_placed = self._is_placed or bool(self.queue)
        if self._leading is self.queues:
            self._follow_queue()
        else:
            self._follow_job()

    def on_descendant_focus(self) -> None:
        if self.focused is self.queues or self.focused is self.jobs:
            self._leading = self.queues if self.focused is self.queues else self.jobs
        self._follow_job()
        self._arrange()

    def filter_text(self, pane: Widget | None) -> str:
        return self.app.lens.queue_text if pane is self.queues else self.app.lens.text

    def set_filter(self, pane: Widget | None, text: str) -> None:
        self.app.look(**{"queue_text" if pane is self.queues else "text": text})

    def action_pane(self, number: int) -> None:
        self._panes[number].display = True
        self._heights = ()
        self.set_focus(self._panes[number])

    def go_up(self) -> None:
        self.action_pane(int(self.focused is self.details))

    def action_leave(self) -> None:
        self.app.exit()

    def action_open(self) -> None:
        if self.focused is self.queues:
            self.action_pane(1)
        elif self.subject and self.subject.view == "family":
            self._toggle(self.subject)
        else:
            super().action_open()

    def _toggle(self, link: Link) -> None:
        self.app.look(toggled=self.app.lens.toggled ^ {link.id})

    def _is_open(self, link: Link) -> bool:
        rows = self.app.scene(0).selection.queue_rows
        return (
            link.id in self.app.lens.toggled
            if link.view == "family"
            else any(r.key == link.id and r.is_open for r in rows)
        )

    def action_right(self) -> None:
        if (link := self.subject) and link.view == "job":
            self.app.open_logs(link)
        elif link and link.id and not self._is_open(link):
            self._toggle(link)

    def action_left(self) -> None:
        link = self.subject
        if link and link.view == "job" and (view := self.app.picture.jobs.get(str(link.id))):
            link = Link("family", view.job.family)
        if link and self._is_open(link):
            self._leading.link = link
            self._toggle(link)

    def action_toggle_lens(self, name: str) -> None:
        """These ask about the whole cluster, not about the queue that happens to be selected."""
        if not getattr(self.app.lens, name):
            self.select_queue(None, self.jobs.link, focus_jobs=True)
        self.app.action_toggle_lens(name)

    def action_history(self) -> None:
        view = self.app.picture.jobs.get(str(self.jobs.link.id)) if self.jobs.link else None
        self.app.open(Link("history", self.queue or (view and view.queue)))

    def action_wide(self) -> None:
        self._is_wide = not self._is_wide
        self.jobs.reload()
