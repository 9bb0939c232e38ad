"""`ktop usage`: GPU-hours and waits in recordings."""

import math
import sys
from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import files_for, lens_for, print_data, print_lines, setup_for, warn
from ktop.kube.errors import KtopError
from ktop.monitor.usage import usage_of
from ktop.report.text import safe
from ktop.report.usage import usage_json
from ktop.report.usage_text import usage_csv, usage_notes, usage_table


def run(args: Namespace) -> int:
    setup, lens = setup_for(args), lens_for(args)
    since, until = args.since or 0, args.until or args.at or math.inf
    if since >= until:
        raise KtopError("The period is empty: --since is not before its end. Give an earlier --since.")
    files = files_for(args, setup)
    if not files.is_recording:
        raise KtopError(
            f"{files.name} is a dump of one moment, and usage needs a recording. Make one with `ktop record`."
        )
    for notice in files.notices:
        warn(notice)
    usages = [usage_of(timeline, setup, since, until, args.by) for timeline in files.timelines]
    recorded_by = [name for timeline in files.timelines for header in timeline.headers for name in header.me]
    report = usage_json(usages, args.by, lens, me=lens.me or (lens.login, *recorded_by))
    if args.output == "json":
        print_data(args, report)
    elif args.output == "csv":
        sys.stdout.buffer.write(usage_csv(report).encode())
        for note in usage_notes(report):
            print(safe(note), file=sys.stderr)
    else:
        print_lines(args, usage_table(report))
    return exit_status.SUCCESS
