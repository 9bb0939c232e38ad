"""The lists that a key opens: namespaces, contexts, orders, bars, themes, and the palette of everything."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ktop.kube.errors import KtopError
from ktop.report import choices
from ktop.report.lens import SORTS
from ktop.ui.dialogs import Picker
from ktop.ui.input_queue import REQUESTS

if TYPE_CHECKING:
    from ktop.ui.app import KtopApp


def _namespace(app: "KtopApp") -> None:
    def show(name: str) -> None:
        app.show_namespace("" if name == choices.ALL_NAMESPACES else name)

    current = app.lens.namespace or choices.ALL_NAMESPACES
    Picker("Namespace", choices.namespaces(app.picture), current, free_text=True).ask(app, show)


def _context(app: "KtopApp") -> None:
    async def switch(name: str) -> None:
        app.flash(f"Connecting to {name}…")
        was_recording = app.backend.is_recording
        try:
            await app.backend.switch_context(name)
        except KtopError as error:
            app.flash(str(error), "bad")
        else:
            app.start_afresh(was_recording)

    if app.backend.contexts:
        picker = Picker("Context", app.backend.contexts, app.picture.origin.label)
        picker.ask(app, lambda name: app.run_worker(switch(name), group=REQUESTS))
    else:
        app.flash("There is no other context to switch to.", "warn")


def _sort(app: "KtopApp") -> None:
    Picker("Sort by", list(SORTS), app.lens.sort).ask(app, app.action_sort)


def _resources(app: "KtopApp") -> None:
    bars = choices.bars(app.picture, app.lens.resources)

    def show(choice: str) -> None:
        app.look(resources=bars[choice])
        app.remember(resources=bars[choice])

    Picker("Bars", list(bars)).ask(app, show)


def _theme(app: "KtopApp") -> None:
    def use(name: str) -> None:
        app.theme = name
        app.remember(theme=name)

    Picker("Theme", sorted(app.available_themes), app.theme).ask(app, use)


def _command(app: "KtopApp") -> None:
    commands: dict[str, Callable[[], object]] = {"overview": app.go_home}
    commands |= {view: partial(app.action_open_view, view) for view in ("problems", "nodes", "activity", "access")}
    commands |= {name: partial(app.action_pick, name) for name in PICKERS if name != "command"}
    commands |= {"help": app.overview.action_help, "quit": app.exit}
    commands |= {name: partial(app.go_to_queue, key) for name, key in choices.queues(app.picture).items()}
    Picker("Go to", list(commands)).ask(app, lambda name: commands[name]())


PICKERS: dict[str, Callable[["KtopApp"], None]] = {
    "namespace": _namespace,
    "context": _context,
    "sort": _sort,
    "resources": _resources,
    "theme": _theme,
    "command": _command,
}
