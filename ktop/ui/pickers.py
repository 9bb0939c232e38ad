"""The lists that a key opens: namespaces, contexts, orders, bars, themes, and the palette of everything."""

from collections.abc import Callable
from functools import partial

from textual.app import App

from ktop.kube.errors import KtopError
from ktop.report import choices, notices
from ktop.report.ordering import SORTS
from ktop.ui.dialogs import Picker
from ktop.ui.input_queue import REQUESTS
from ktop.ui.navigator import Navigator
from ktop.ui.state import State

_CLUSTER_VIEWS = ("problems", "nodes", "users", "activity", "access")


class Pickers:
    def __init__(self, app: App[None], state: State, navigator: Navigator, save: Callable[..., None]) -> None:
        """`save` stores preferences for the next run."""
        self._app = app
        self._state = state
        self._navigator = navigator
        self._save = save
        self._by_name = {
            "namespace": self._pick_namespace,
            "context": self._pick_context,
            "sort": self._pick_sort,
            "resources": self._pick_bars,
            "theme": self._pick_theme,
        }

    def open(self, name: str) -> None:
        if name == "command":
            self._pick_command()
        else:
            self._by_name[name]()

    def _pick_command(self) -> None:
        navigator = self._navigator
        commands: dict[str, Callable[[], None]] = {"overview": navigator.go_home}
        for view in _CLUSTER_VIEWS:
            commands[view] = partial(navigator.open_view, view)
        commands["history"] = partial(navigator.open_view, "ended")
        commands |= self._by_name
        commands["help"] = navigator.overview.action_help
        commands["quit"] = self._app.exit
        for name, key in choices.queues(self._state.picture).items():
            commands[name] = partial(navigator.go_to_queue, key)
        Picker("Go to", list(commands)).ask(self._app, lambda name: commands[name]())

    def _pick_namespace(self) -> None:
        def show(name: str) -> None:
            self._state.show_namespace("" if name == choices.ALL_NAMESPACES else name)

        names = choices.namespaces(self._state.picture)
        current = self._state.lens.namespace or choices.ALL_NAMESPACES
        Picker("Namespace", names, current, free_text=True).ask(self._app, show)

    def _pick_sort(self) -> None:
        Picker("Sort by", list(SORTS), self._state.lens.sort).ask(self._app, self._navigator.overview.action_sort)

    def _pick_bars(self) -> None:
        bars = choices.bars(self._state.picture, self._state.lens.resources)

        def show(choice: str) -> None:
            self._state.look(resources=bars[choice])
            self._remember(resources=bars[choice])

        Picker("Bars", list(bars)).ask(self._app, show)

    def _pick_theme(self) -> None:
        def use(name: str) -> None:
            self._app.theme = name
            self._remember(theme=name)

        Picker("Theme", sorted(self._app.available_themes), self._app.theme).ask(self._app, use)

    def _remember(self, **preferences: object) -> None:
        try:
            self._save(**preferences)
        except KtopError as error:
            self._state.flash(str(error), "bad")

    def _pick_context(self) -> None:
        def switch(name: str) -> None:
            self._app.run_worker(self._switch_context(name), group=REQUESTS)

        if contexts := self._state.backend.contexts:
            Picker("Context", contexts, self._state.picture.origin.label).ask(self._app, switch)
        else:
            self._state.flash(notices.NO_OTHER_CONTEXT, "warn")

    async def _switch_context(self, name: str) -> None:
        state = self._state
        state.flash(notices.connecting(name))
        was_recording = state.backend.is_recording
        try:
            await state.backend.switch_context(name)
        except KtopError as error:
            state.flash(str(error), "bad")
            return
        # Nothing that was open, selected or followed means anything in another cluster.
        self._navigator.go_home()
        state.leave_what_if()
        state.look(namespace="", toggled=frozenset(), followed=frozenset())
        self._navigator.overview.forget_cursor()
        state.catch_up()
        state.flash(notices.context_switched(state.picture.origin.label, was_recording), "good")
