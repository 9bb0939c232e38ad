"""The application: it holds the lens, takes each new picture, and opens views."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.theme import Theme

from ktop.kube.errors import KtopError
from ktop.model.job import Family
from ktop.model.queues import QueueKey
from ktop.monitor.backend import Backend
from ktop.monitor.follow import Follower
from ktop.report import health, units
from ktop.report.lens import Lens, Selection
from ktop.report.pages import fetched
from ktop.report.pages.activity import news_in_words
from ktop.report.pages.index import address_behind, jobs_behind, log_behind, page
from ktop.report.sheet import Link, Scene, Sheet
from ktop.report.text import Role, Span, as_text, to_ascii
from ktop.ui import terminal
from ktop.ui.acting import Acting
from ktop.ui.input_queue import REQUESTS, InputQueue, takes_its_turn
from ktop.ui.internals import PatchedApp
from ktop.ui.overview import Overview
from ktop.ui.pages import LogView, PageView, TextView
from ktop.ui.pickers import PICKERS
from ktop.ui.view import View

_THEME = Theme(
    "ktop",
    primary="#4c9be8",
    secondary="#b07ce8",
    accent="#c9c45a",
    success="#3fae6f",
    warning="#e8963c",
    error="#ee5566",
    foreground="#d8dee9",
    background="#11151c",
    surface="#171c26",
    panel="#232a38",
)
_FLASH_SECONDS = 6
_AGES_EVERY = 5
# However fast pictures come, most of the time is left for keys.
_REST_PER_PAINT = 4


class NewPicture(Message):
    pass


class KtopApp(PatchedApp):
    TITLE = "ktop"
    CSS_PATH = "ktop.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("ctrl+c", "quit", "quit", show=False, priority=True),
        Binding("ctrl+q", "quit", show=False),
        Binding("ctrl+z", "suspend_process", "suspend to the shell", show=False, priority=True),
    ]

    def __init__(
        self,
        backend: Backend,
        lens: Lens,
        theme: str = "",
        ascii_only: bool = False,
        save: Callable[..., None] = lambda **_: None,
    ) -> None:
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)  # no colour at all, rather than greys
        self.backend = backend
        self.lens = lens
        self.picture = backend.picture
        self.overview = Overview()
        self.flashed: Span | None = None
        self.input_queue = InputQueue(self, super().on_event)
        self._save = save
        self._selection = Selection(self.picture, lens)
        self._follower = Follower()
        self._is_notified = False
        self._flash_until = 0.0
        self._ticks = 0
        self._terminal_title = ""
        self._focus: object = None
        self.animation_level = "none"
        self.register_theme(_THEME)
        self.theme = (
            theme if theme in self.available_themes else "ansi-dark" if terminal.has_few_colours() else _THEME.name
        )
        self.set_class(ascii_only, "ascii")

    def get_default_screen(self) -> Overview:
        return self.overview

    def on_mount(self) -> None:
        self.backend.on_picture = self._picture_is_ready
        self._write(terminal.SAVE_TITLE)
        self.run_worker(self.input_queue.run())
        self.set_interval(1, self._tick)
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))
        self._picture_is_ready()

    def on_unmount(self) -> None:
        self.backend.on_picture = lambda: None
        self._write(terminal.RESTORE_TITLE)

    async def on_event(self, event: events.Event) -> None:
        if takes_its_turn(event):
            self.input_queue.put(event)
        else:
            await super().on_event(event)

    def _write(self, sequence: str) -> None:
        self.write_to_terminal(to_ascii(sequence) if self.has_class("ascii") else sequence)

    def _picture_is_ready(self) -> None:
        """On the monitor's thread. However many pictures come, one message waits."""
        if not self._is_notified:
            self._is_notified = True
            self.post_message(NewPicture())

    def on_new_picture(self) -> None:
        if self.backend.failure:
            self.crash = self.backend.failure
            return self.exit(return_code=1)
        began, before, self.picture = time.thread_time(), self.picture, self.backend.picture
        if self._view is not self.overview or not self._terminal_title or not self.picture.differs_only_in_pods(before):
            self._show()
        if news := self._follower.news(self.picture, self.lens.followed):
            words = news_in_words(news, self.lens.followed)
            self._write(terminal.notification_sequence(words))
            self.flash(words, "accent")
        title = ": ".join(filter(None, ["ktop", as_text(health.totals(self.scene(0), roomy=True))]))
        if (title := f"{title}{' (STALE)' * bool(self.picture.stale)}") != self._terminal_title:
            self._terminal_title = title
            self._write(terminal.title_sequence(title))
        self.set_timer(max(0.01, min(1, _REST_PER_PAINT * (time.thread_time() - began))), self._listen_again)
        return None

    def _listen_again(self) -> None:
        self._is_notified = False
        if self.picture is not self.backend.picture or self.backend.failure:
            self._picture_is_ready()

    @property
    def _view(self) -> View:
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, View))

    def _show(self) -> None:
        self._view.show_header()
        self._view.reload()

    def _tick(self) -> None:
        self._ticks += 1
        if self.flashed and time.monotonic() > self._flash_until:
            self.flashed = None
            self._view.show_hints()
        if self._ticks % _AGES_EVERY and not self.backend.player:
            self._view.show_header()
        else:
            self._show()

    def scene(self, width: int) -> Scene:
        known = self._selection
        if (
            known.picture.revision != self.picture.revision
            or known.lens is not self.lens
            or known.picture.origin != self.picture.origin
        ):
            self._selection = Selection(self.picture, self.lens)
        return Scene(self.picture, self._selection, self.backend.now(), width)

    def look(self, **changes: Any) -> None:
        self.lens = replace(self.lens, **changes)
        self._show()

    def remember(self, **choices: object) -> None:
        try:
            self._save(**choices)
        except KtopError as error:
            self.flash(str(error), "bad")

    def flash(self, text: str, role: Role = "") -> None:
        self.flashed, self._flash_until = (text, role), time.monotonic() + _FLASH_SECONDS
        self._view.show_hints()

    def report_focus(self, key: QueueKey | None, link: Link | None) -> None:
        """Kinds that cannot be watched are polled only for what is on screen."""
        if (key, link, self.picture.revision) != self._focus:
            self._focus = key, link, self.picture.revision
            views, queue = self.picture.jobs, self.picture.queues.get(key) if key else None
            selected = views.get(str(link.id)) if link and link.view == "job" else None
            namespaces = {views[uid].job.namespace for uid in (queue.line.jobs if queue else ()) if uid in views}
            namespaces |= (
                {selected.job.namespace}
                if selected
                else {link.id.namespace}
                if link and isinstance(link.id, Family)
                else set()
            )
            self.backend.focus(key or (selected and selected.queue) or None, frozenset(namespaces))

    def open(self, link: Link) -> None:
        if link.view == "logs":
            self.open_logs(link)
        elif link.view == "object":
            self.open_object(link, "yaml")
        else:
            self.push_screen(PageView(lambda width: page(self.scene(width), link), link))

    def open_help(self, sheet: Callable[[int], Sheet]) -> None:
        self.push_screen(PageView(sheet))

    def open_logs(self, link: Link | None) -> None:
        if found := link and log_behind(self.picture, link):
            self.push_screen(LogView(*found))
        else:
            self.flash("It has no pod yet, and so no logs.", "warn")

    def open_object(self, link: Link | None, aspect: str) -> None:
        if not (address := link and address_behind(self.picture, link)):
            return self.flash("There is no object behind this row.", "warn")

        async def fetch() -> Sequence[str]:
            if aspect == "yaml":
                return fetched.as_yaml(await self.backend.manifest(address))
            return fetched.event_lines(await self.backend.events(address), self.backend.now())

        self.push_screen(TextView(f"{address.name} {aspect}", fetch))
        return None

    def copy_name(self, link: Link | None) -> None:
        if address := link and address_behind(self.picture, link):
            self.copy_text(address.name, address.name)

    def copy_text(self, text: str, description: str) -> None:
        """Terminals do not acknowledge OSC 52, so what was sent is shown too."""
        self.copy_to_clipboard(text)
        self.flash(f"Sent to the clipboard: {description}")

    def toggle_follow(self, link: Link | None) -> None:
        if link and (jobs := jobs_behind(self.picture, link)):
            self.look(followed=self.lens.followed ^ {link.id})
            name = jobs[0].name if link.view == "job" else f"{jobs[0].family.name} ({units.counted(len(jobs), 'job')})"
            self.flash(
                f"Following {name}: ktop rings when it starts, ends or gets stuck."
                if link.id in self.lens.followed
                else f"No longer following {name}."
            )

    def act_on(self, link: Link | None) -> None:
        if link:
            self.run_worker(Acting(self, link).choose_action(), group=REQUESTS)

    def go_home(self) -> None:
        while len(self.screen_stack) > 1:
            self.pop_screen()

    def go_to_queue(self, key: QueueKey) -> None:
        self.go_home()
        if any(row.key == key for row in self.scene(0).selection.queue_rows):
            self.overview.select_queue(key)
            self._show()
        else:
            self.open(Link("queue", key))

    def start_afresh(self, was_recording: bool) -> None:
        """After a switch of context, nothing that was selected means anything."""
        self.go_home()
        self.picture, self._follower = self.backend.picture, Follower()
        self.overview.forget_cursor()
        self.look(namespace="", toggled=frozenset(), followed=frozenset())
        self.flash(f"Now on {self.picture.origin.label}.{' The recording has ended.' * was_recording}", "good")

    def show_namespace(self, name: str) -> None:
        if name:
            self.backend.include_namespace(name)
        self.look(namespace=name)

    def action_all_namespaces(self) -> None:
        self.show_namespace("")

    def action_open_view(self, view: str) -> None:
        if not (isinstance(self.screen, PageView) and self.screen.link == Link(view)):
            self.open(Link(view))

    def action_pick(self, name: str) -> None:
        PICKERS[name](self)

    def action_sort(self, name: str) -> None:
        self.look(sort=name, reverse=False)

    def action_toggle_lens(self, name: str) -> None:
        self.look(**{name: not getattr(self.lens, name)})
