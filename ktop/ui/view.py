"""What every view has: the status lines, a filter line, and the keys that work everywhere."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from ktop.model.job import Family
from ktop.report import notices, search
from ktop.report.family_names import name_to_type
from ktop.report.pages.index import address_behind, jobs_behind
from ktop.report.remedies import ShownRemedy
from ktop.report.sheet import Link
from ktop.report.text import safe
from ktop.ui.dialogs import Prompt
from ktop.ui.messages import OpenActions, OpenHelp, OpenLink, OpenObject, OpenWhatIf
from ktop.ui.state import State
from ktop.ui.status_lines import Footer, Header, Warnings, WhatIfBanner, shortcuts


class View(Screen[None]):
    crumb = ""
    """Its name in the titles of the views that are opened from it."""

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
        Binding("x", "say_read_only", show=False),
        Binding("w", "what_if", "what if", tooltip="what if: try a change"),
        Binding("d", "describe", "describe"),
        Binding("y", "yaml", "YAML", show=False),
        Binding("e", "events", "all its events", show=False),
        Binding("c", "copy", "copy its name or command", show=False),
        Binding("f", "follow", "follow", tooltip="follow: ring on news"),
        Binding("p", "app.open_view('problems')", "problems"),
        Binding("o", "app.open_view('nodes')", "nodes"),
        Binding("u", "app.open_view('users')", "users: who holds what", show=False),
        Binding("a", "app.open_view('activity')", "activity"),
        Binding("H", "app.open_view('ended')", "history: ended jobs", show=False),
        Binding("i", "app.open_view('access')", "what ktop can see", show=False),
        Binding("n", "app.pick('namespace')", "namespace"),
        Binding("0", "all_namespaces", "all namespaces", show=False),
        Binding("C", "app.pick('context')", "switch context", show=False),
        Binding("colon,ctrl+p", "app.pick('command')", "go to", tooltip="any view, queue or theme"),
        Binding("question_mark", "help", "help"),
        Binding("q", "leave", "quit", tooltip="go back, or quit"),
    ]

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.warnings = Warnings(state)
        self.banner = WhatIfBanner(state)
        self._header = Header(state)
        self._footer = Footer(state)
        self._prompt = Prompt(search.PLACEHOLDER)
        self._prompt.display = False
        self._filtered_pane: Widget | None = None

    # What each view provides.

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    @property
    def subject(self) -> Link | None:
        """What a key such as `y` applies to."""
        raise NotImplementedError

    def filter_text(self, pane: Widget | None) -> str:
        raise NotImplementedError

    def set_filter(self, pane: Widget | None, text: str) -> None:
        raise NotImplementedError

    def go_up(self) -> None:
        """What Esc does when there is no filter to clear."""
        self.app.pop_screen()

    # Drawing.

    def compose(self) -> ComposeResult:
        yield self._header
        yield self.banner
        yield self.warnings
        yield from self.body()
        yield self._prompt
        yield self._footer

    def on_screen_resume(self) -> None:
        """Its widgets have ignored all changes while another view was in front."""
        self.state.announce()

    def on_resize(self) -> None:
        self.call_after_refresh(self.state.announce)

    # Filtering.

    def action_filter(self) -> None:
        self._filtered_pane = self.focused
        self._prompt.value = self.filter_text(self._filtered_pane)
        self._prompt.display = True
        self._footer.display = False
        self.set_focus(self._prompt)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._prompt.display:
            self.set_filter(self._filtered_pane, event.value)

    def on_input_submitted(self) -> None:
        self._close_prompt()

    def _close_prompt(self) -> None:
        self.set_focus(self._filtered_pane)
        self._prompt.display = False
        self._footer.display = True

    def action_back(self) -> None:
        if self._prompt.display:
            self._close_prompt()
            self.set_filter(self.focused, "")
        elif self.filter_text(self.focused):
            self.set_filter(self.focused, "")
        else:
            self.go_up()

    # The other keys.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "replay":
            return self.state.backend.player is not None
        if action == "act":
            return self.state.backend.may_write and not self.state.answers.what_if
        return True

    def action_leave(self) -> None:
        self.go_up()

    def action_open(self) -> None:
        self.action_describe()

    def action_describe(self) -> None:
        if self.subject:
            self.post_message(OpenLink(self.subject))

    def action_help(self) -> None:
        self.post_message(OpenHelp(shortcuts(self)))

    def action_yaml(self) -> None:
        self.post_message(OpenObject(self.subject, "yaml"))

    def action_events(self) -> None:
        self.post_message(OpenObject(self.subject, "events"))

    def action_act(self) -> None:
        if self.subject:
            self.post_message(OpenActions(self.subject))

    def action_say_read_only(self) -> None:
        self.state.flash(notices.READ_ONLY, "warn")

    def action_what_if(self) -> None:
        self.post_message(OpenWhatIf(self.subject))

    def action_all_namespaces(self) -> None:
        self.state.show_namespace("")

    def action_copy(self) -> None:
        if self.subject and isinstance(remedy := self.subject.id, ShownRemedy):
            self._copy_command(remedy.command)
        elif self.subject and isinstance(family := self.subject.id, Family):
            name = name_to_type(family, (view.job for view in self.state.picture.jobs.values()))
            self.copy_text(safe(name), description=name)
        elif self.subject and (address := address_behind(self.state.picture, self.subject)):
            self.copy_text(address.name, description=address.name)

    def _copy_command(self, command: str | None) -> None:
        if command:
            self.copy_text(safe(command), description=command)
        else:
            self.state.flash(notices.NO_COMMAND, "warn")

    def copy_text(self, text: str, description: str) -> None:
        self.app.copy_to_clipboard(text)
        self.state.flash(notices.copied(description))

    def action_follow(self) -> None:
        link = self.subject
        if link and (jobs := jobs_behind(self.state.picture, link)):
            followed = self.state.lens.followed ^ {link.id}
            self.state.look(followed=followed)
            self.state.flash(notices.follow_toggled(link, jobs, is_followed=link.id in followed))

    async def action_replay(self, control: str) -> None:
        await self.state.backend.play(control)
        self.state.catch_up()
