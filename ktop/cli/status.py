"""`ktop status`: the picture once."""

from argparse import Namespace
from collections.abc import Iterator

from ktop.cli.common import picture_once, print_data, print_lines, scene_for, session_for
from ktop.report import health, json_report, units
from ktop.report.job_table import job_table
from ktop.report.queue_table import queue_table
from ktop.report.sheet import Scene
from ktop.report.text import Line


def _text(scene: Scene, wide: bool, headers: bool) -> Iterator[Line]:
    picture, selection = scene.picture, scene.selection
    if headers:
        where = (
            f"{picture.origin.label} · {scene.lens.namespace or health.visible_namespaces(picture)} "
            f"· {units.clock(scene.now)}   "
        )
        yield [(where, "strong"), *health.totals(scene, roomy=True)]
        yield from ([warning] for warning in health.warnings(picture, scene.now) if warning[1] == "dim")
    tables = [queue_table(scene, on_screen=False)] if selection.queue_rows else []
    tables += (
        [job_table(scene._replace(width=max(scene.width, 130)), None, wide, on_screen=False)] if selection.shown else []
    )
    for table in tables:
        yield from [[], table.header or []] if headers else []
        yield from table.lines()
    if headers and not selection.shown:
        yield from [[], *health.nothing_here(scene).lines()]


def run(args: Namespace) -> int:
    scene = scene_for(args, picture_once(session_for(args)))
    if args.output in ("json", "yaml"):
        print_data(args, json_report.status(scene.picture, scene.selection))
    else:
        print_lines(args, _text(scene, args.output == "wide", not args.no_headers))
    return 0
