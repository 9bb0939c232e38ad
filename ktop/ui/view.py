"""What every view has: the header, the hints, a filter line, and the keys that work everywhere."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from ktop.report import health
from ktop.report.sheet import Link
from ktop.report.text import joined
from ktop.ui import chrome
from ktop.ui.dialogs import Prompt
from ktop.ui.lines import Lines, Painted

if TYPE_CHECKING:
    from ktop.ui.app import KtopApp


class View(Screen[None]):
    app: "KtopApp"
    crumb = ""

    BINDINGS = [
        Binding("tab", "app.focus_next", "next pane", show=False),
        Binding("shift+tab", "app.focus_previous", "previous pane", show=False),
        Binding("enter", "open", "open", tooltip="open, or unfold"),
        Binding("escape", "back", "back", tooltip="clear filter, or go back"),
        Binding("slash", "filter", "filter", tooltip="filter or search"),
        Binding("space", "replay('pause')", "pause", tooltip="pause the replay"),
        Binding("left_square_bracket", "replay('back')", "rewind", tooltip="rewind a minute"),
        Binding("right_square_bracket", "replay('forward')", "skip", tooltip="skip a minute"),
        Binding("left_curly_bracket", "replay('far back')", "rewind a tenth", show=False),
        Binding("right_curly_bracket", "replay('far forward')", "skip a tenth", show=False),
        Binding("full_stop", "replay('step')", "step to the next change", show=False),
        Binding("plus,equals_sign", "replay('faster')", "faster", show=False),
        Binding("minus", "replay('slower')", "slower", show=False),
        Binding("x", "act", "act", tooltip="suspend, delete, hold…"),
        Binding("d", "describe", "describe"),
        Binding("y", "yaml", "YAML", show=False),
        Binding("e", "events", "all its events", show=False),
        Binding("c", "copy", "copy its name", show=False),
        Binding("f", "follow", "follow", tooltip="follow: ring on news"),
        Binding("p", "app.open_view('problems')", "problems"),
        Binding("o", "app.open_view('nodes')", "nodes"),
        Binding("a", "app.open_view('activity')", "activity"),
        Binding("i", "app.open_view('access')", "what ktop can see", show=False),
        Binding("n", "app.pick('namespace')", "namespace"),
        Binding("0", "app.all_namespaces", "all namespaces", show=False),
        Binding("C", "app.pick('context')", "switch context", show=False),
        Binding("colon,ctrl+p", "app.pick('command')", "go to", tooltip="any view, queue or theme"),
        Binding("question_mark", "help", "help"),
        Binding("q", "leave", "quit", tooltip="go back, or quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._header, self._warnings, self._footer = Lines(), Lines(), Lines()
        self._prompt = Prompt("filter; enter keeps it, esc clears it")
        self._prompt.display = self._warnings.display = False
        self._filtered: Widget | None = None

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def reload(self) -> None:
        """Shows the present picture."""
        raise NotImplementedError

    @property
    def subject(self) -> Link | None:
        """What a key such as `y` applies to."""
        return None

    def filter_text(self, pane: Widget | None) -> str:
        return ""

    def set_filter(self, pane: Widget | None, text: str) -> None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._header, self._warnings, *self.body(), self._prompt, self._footer)

    def on_screen_resume(self) -> None:
        self.show()

    def on_resize(self) -> None:
        self.call_after_refresh(self.show)

    def on_descendant_focus(self) -> None:
        self.show_hints()

    def show(self) -> None:
        self.show_header()
        self.reload()
        self.show_hints()

    def show_header(self) -> None:
        scene = self.app.scene(self.app.size.width)
        self._header.paint([Painted(chrome.header(scene, self.app.backend.player))])
        warnings = health.warnings(scene.picture, scene.now)
        is_worth_a_line = bool(warnings) and (warnings[0][1] != "dim" or self.app.size.height >= 20)
        if self._warnings.display != is_worth_a_line:
            self._warnings.display = is_worth_a_line
            self.call_after_refresh(self.show)
        self._warnings.paint([Painted([(" ", ""), *joined(warnings, " · "), (" (i: details)", "dim")])])

    def show_hints(self) -> None:
        flash = self.app.flashed
        self._footer.paint(
            [Painted([(" ", ""), flash] if flash else chrome.hints(self.active_bindings, self.app.size.width))]
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        backend = self.app.backend
        return {"replay": backend.player is not None, "act": backend.may_write}.get(action, True)

    def action_filter(self) -> None:
        self._filtered = self.focused
        self._prompt.value = self.filter_text(self._filtered)
        self._prompt.display, self._footer.display = True, False
        self.set_focus(self._prompt)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._prompt.display:
            self.set_filter(self._filtered, event.value)

    def on_input_submitted(self) -> None:
        self.set_focus(self._filtered)
        self._prompt.display, self._footer.display = False, True
        self.call_after_refresh(self.show)

    def action_back(self) -> None:
        if self._prompt.display:
            self.on_input_submitted()
        elif not self.filter_text(self.focused):
            return self.go_up()
        return self.set_filter(self.focused, "")

    def go_up(self) -> None:
        self.app.pop_screen()

    def action_leave(self) -> None:
        self.go_up()

    def action_open(self) -> None:
        if self.subject:
            self.app.open(self.subject)

    def action_describe(self) -> None:
        View.action_open(self)

    def action_help(self) -> None:
        bindings = dict(self.active_bindings)
        self.app.open_help(lambda width: chrome.help_sheet(bindings, width))

    def action_yaml(self) -> None:
        self.app.open_object(self.subject, "yaml")

    def action_events(self) -> None:
        self.app.open_object(self.subject, "events")

    def action_copy(self) -> None:
        self.app.copy_name(self.subject)

    def action_follow(self) -> None:
        self.app.toggle_follow(self.subject)

    def action_act(self) -> None:
        self.app.act_on(self.subject)

    async def action_replay(self, control: str) -> None:
        await self.app.backend.play(control)
        self.app.picture = self.app.backend.picture
        self.show()
