"""The lists that a key opens: namespaces, contexts, orders, bars, themes, and the palette of everything."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from ktop.kube.errors import KtopError
from ktop.report import units
from ktop.report.lens import SORTS
from ktop.ui.dialogs import Picker

if TYPE_CHECKING:
    from ktop.ui.app import KtopApp

_ALL = "(all namespaces)"


async def _namespace(app: "KtopApp") -> None:
    picture = app.picture
    known = {view.job.namespace for view in picture.jobs.values()} | {key.namespace for key in picture.queues}
    names = [_ALL, *sorted((known | {picture.origin.namespace}) - {""})]
    if name := await app.push_screen_wait(Picker("Namespace", names, app.lens.namespace or _ALL, free_text=True)):
        app.show_namespace("" if name == _ALL else name)


async def _context(app: "KtopApp") -> None:
    if not app.backend.contexts:
        return app.flash("There is no other context to switch to.", "warn")
    if name := await app.push_screen_wait(Picker("Context", app.backend.contexts, app.picture.origin.label)):
        app.flash(f"Connecting to {name}…")
        was_recording = app.backend.is_recording
        try:
            await app.backend.switch_context(name)
        except KtopError as error:
            return app.flash(str(error), "bad")
        app.start_afresh(was_recording)
    return None


async def _sort(app: "KtopApp") -> None:
    if name := await app.push_screen_wait(Picker("Sort by", list(SORTS), app.lens.sort)):
        app.action_sort(name)


async def _resources(app: "KtopApp") -> None:
    shown = app.lens.resources
    known = {units.column_of(meter.resource) for queue in app.picture.queues.values() for meter in queue.meters}
    choices = {f"{'hide' if r in shown else 'show'} {r}": r for r in (*shown, *sorted(known - set(shown)))}
    if choice := await app.push_screen_wait(Picker("Bars", list(choices))):
        resource = choices[choice]
        resources = tuple(r for r in shown if r != resource) if resource in shown else (*shown, resource)
        app.look(resources=resources or shown)
        app.remember(resources=app.lens.resources)


async def _theme(app: "KtopApp") -> None:
    if name := await app.push_screen_wait(Picker("Theme", sorted(app.available_themes), app.theme)):
        app.theme = name
        app.remember(theme=name)


async def _command(app: "KtopApp") -> None:
    commands: dict[str, Callable[[], object]] = {"overview": app.go_home}
    commands |= {view: partial(app.action_open_view, view) for view in ("problems", "nodes", "activity", "access")}
    commands |= {name: partial(app.action_pick, name) for name in PICKERS if name != "command"}
    commands |= {"help": app.overview.action_help, "quit": app.exit}
    commands |= {f"{key.kind} {key.title}": partial(app.go_to_queue, key) for key in sorted(app.picture.queues)}
    if name := await app.push_screen_wait(Picker("Go to", list(commands))):
        commands[name]()


PICKERS: dict[str, Callable[["KtopApp"], Awaitable[None]]] = {
    "namespace": _namespace,
    "context": _context,
    "sort": _sort,
    "resources": _resources,
    "theme": _theme,
    "command": _command,
}
