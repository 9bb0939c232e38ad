"""The application. It puts the parts together, and passes each message to the part that deals with it."""

from collections.abc import Callable, Sequence
from functools import partial

from textual import events
from textual.binding import Binding

from ktop.monitor.backend import Backend
from ktop.monitor.picture import Origin, Picture
from ktop.report.help import help_sheet
from ktop.report.lens import Lens
from ktop.report.text import Span, to_ascii
from ktop.ui.acting import Acting
from ktop.ui.announcer import Announcer
from ktop.ui.feed import PictureFeed
from ktop.ui.input_queue import InputQueue, takes_its_turn
from ktop.ui.internals import PatchedApp
from ktop.ui.messages import OpenActions, OpenHelp, OpenLink, OpenLogs, OpenObject, OpenWhatIf
from ktop.ui.navigator import Navigator
from ktop.ui.overview import Overview
from ktop.ui.pickers import Pickers
from ktop.ui.state import State
from ktop.ui.theme import KTOP_LIGHT_THEME, KTOP_THEME, opening_theme, wants_no_colour
from ktop.ui.what_if import Trying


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
        cluster_flags: Callable[[Origin], Sequence[str]] = lambda origin: (),
    ) -> None:
        # Left to itself, Textual answers NO_COLOR with shades of grey.
        super().__init__(ansi_color=True if wants_no_colour() else None)
        self.animation_level = "none"
        self.register_theme(KTOP_THEME)
        self.register_theme(KTOP_LIGHT_THEME)
        self.theme = opening_theme(theme, self.available_themes)
        self.set_class(ascii_only, "ascii")

        self.backend = backend
        self.state = State(backend, lens, cluster_flags)
        self.input_queue = InputQueue(self, backend, deliver=super().on_event)
        self._navigator = Navigator(self, self.state)
        self._pickers = Pickers(self, self.state, self._navigator, save)
        self._feed = PictureFeed(self, self.state, self.overview.preparation, on_failure=self.exit_with_crash)
        self._announcer = Announcer(self.state, self._write)

    @property
    def overview(self) -> Overview:
        return self._navigator.overview

    @property
    def picture(self) -> Picture:
        return self.state.picture

    @property
    def flashed(self) -> Span | None:
        return self.state.flashed

    @flashed.setter
    def flashed(self, notice: Span | None) -> None:
        self.state.flashed = notice

    def get_default_screen(self) -> Overview:
        return self.overview

    def on_mount(self) -> None:
        self._announcer.start()
        self.watch(self.state, "picture", self._announcer.on_picture, init=False)
        self._feed.start()
        self.run_worker(self.input_queue.run())
        self.set_interval(1, self.state.tick)
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))

    def on_unmount(self) -> None:
        self._feed.stop()
        self._announcer.stop()

    def _write(self, sequence: str) -> None:
        self.write_to_terminal(to_ascii(sequence) if self.has_class("ascii") else sequence)

    async def on_event(self, event: events.Event) -> None:
        if takes_its_turn(event):
            self.input_queue.put(event)
        else:
            await super().on_event(event)

    def on_open_link(self, message: OpenLink) -> None:
        if message.link.view == "remedy":
            Trying(self, self.state, self._navigator).start(message.link)
        else:
            self._navigator.open(message.link)

    def on_open_what_if(self, message: OpenWhatIf) -> None:
        Trying(self, self.state, self._navigator).start(message.link)

    def on_open_logs(self, message: OpenLogs) -> None:
        self._navigator.open_logs(message.link)

    def on_open_object(self, message: OpenObject) -> None:
        self._navigator.open_object(message.link, message.aspect)

    def on_open_help(self, message: OpenHelp) -> None:
        self._navigator.open_sheet(partial(help_sheet, message.shortcuts))

    def on_open_actions(self, message: OpenActions) -> None:
        Acting(self, self.state, message.link).start()

    def action_open_view(self, name: str) -> None:
        self._navigator.open_view(name)

    def action_pick(self, name: str) -> None:
        self._pickers.open(name)
