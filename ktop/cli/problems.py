"""`ktop problems`: what needs a person."""

from argparse import Namespace
from functools import partial

from ktop.cli import exit_status
from ktop.cli.common import picture_once, print_data, print_lines, scene_for, session_for
from ktop.cli.names import cluster_flags
from ktop.monitor.advice import is_wholly_idle
from ktop.monitor.remedies.root_causes import fixes_for
from ktop.monitor.what_if.outcome import finished
from ktop.report.problems import problems_json, problems_of, problems_page


def run(args: Namespace) -> int:
    session = session_for(args)
    scene = scene_for(args, picture_once(session))
    is_idle = partial(is_wholly_idle, scene.picture)
    fixes = finished(fixes_for(session.monitor, problems_of(scene.selection), scene.now, is_idle))
    if args.output:
        print_data(args, problems_json(scene.picture, scene.selection, fixes, cluster_flags(args)))
    else:
        print_lines(args, problems_page(scene, fixes, cluster_flags(args)).lines())
    if problems_of(scene.selection):
        return exit_status.NEEDS_A_PERSON
    if not scene.sees_jobs:
        return exit_status.ERROR
    return exit_status.SUCCESS
