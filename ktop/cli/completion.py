"""`ktop completion`: a script for the shell."""

from argparse import Namespace

import shtab

from ktop.cli import exit_status
from ktop.cli.parser import build_parser


def run(args: Namespace) -> int:
    print(shtab.complete(build_parser(), args.shell))
    return exit_status.SUCCESS
