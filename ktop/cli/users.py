"""`ktop users`: who holds, waits for and wastes what."""

from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import picture_once, print_data, print_lines, scene_for, session_for
from ktop.report.pages.users import users_json, users_page


def run(args: Namespace) -> int:
    scene = scene_for(args, picture_once(session_for(args)))
    if args.output:
        print_data(args, users_json(scene))
    else:
        sheet = users_page(scene, on_screen=False)
        print_lines(args, [sheet.header, *sheet.lines()] if sheet.header else sheet.lines())
    return exit_status.SUCCESS
