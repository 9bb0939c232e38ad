"""`ktop status`: the picture once."""

from argparse import Namespace
from collections.abc import Iterator

from ktop.cli import exit_status
from ktop.cli.common import picture_once, print_data, print_lines, scene_for, session_for
from ktop.report import health, json_report, units
from ktop.report.capacity import capacity_of, free_in_words
from ktop.report.filters import hidden_by_filters
from ktop.report.job_table import job_table
from ktop.report.queue_table import queue_table
from ktop.report.sheet import Scene, Sheet, notice
from ktop.report.text import Line, joined

_NARROWEST_JOB_TABLE = 130


def _heading(scene: Scene) -> Iterator[Line]:
    picture = scene.picture
    namespaces = scene.lens.namespace or health.visible_namespaces(picture)
    where = f"{picture.origin.label} · {namespaces} · {units.clock(scene.now)}   "
    yield [(where, "strong"), *health.totals(scene, roomy=True)]
    if free := free_in_words(capacity_of(picture, units.MAIN_COLUMNS)):
        yield joined(free)
    if picture.stale:
        since = f" since {units.clock(picture.stale.since)}" if picture.stale.since else ""
        yield [(f"STALE{since}: {picture.stale.reason}. What follows is as it was last seen.", "bad")]
    for text, role in health.warnings(picture, scene.now):
        if role == "dim":  # The more urgent ones went to standard error.
            yield [(text, role)]


def _tables(scene: Scene, wide: bool) -> Iterator[Sheet]:
    if scene.selection.queue_rows:
        yield queue_table(scene, on_screen=False)
    if scene.selection.shown:
        widened = scene._replace(width=max(scene.width, _NARROWEST_JOB_TABLE))
        yield job_table(widened, None, wide, on_screen=False)


def _text(scene: Scene, wide: bool, headers: bool) -> Iterator[Line]:
    if headers:
        yield from _heading(scene)
    for table in _tables(scene, wide):
        if headers:
            yield []
            yield table.header or []
        yield from table.lines()
    if headers and not scene.selection.shown:
        yield []
        yield from health.nothing_here(scene).lines()
    elif headers and (hidden := hidden_by_filters(scene.selection)):
        yield []
        yield from notice("", hidden, scene.width).lines()


def run(args: Namespace) -> int:
    scene = scene_for(args, picture_once(session_for(args)))
    if args.output in ("json", "yaml"):
        print_data(args, json_report.status(scene.picture, scene.selection))
    else:
        print_lines(args, _text(scene, wide=args.output == "wide", headers=not args.no_headers))
    return exit_status.SUCCESS
