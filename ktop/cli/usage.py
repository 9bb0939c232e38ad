"""`ktop usage`: GPU-hours and waits, from the kept history or from recordings."""

import sys
from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import files_for, lens_for, print_data, print_lines, setup_for, warn
from ktop.cli.past import past_of_cluster, period_of, report_faults
from ktop.kube.errors import KtopError
from ktop.monitor.past.kept_usage import usage_of_records
from ktop.monitor.picture import Picture
from ktop.monitor.usage import usage_of
from ktop.report.json_report import Json
from ktop.report.text import safe
from ktop.report.usage import usage_json
from ktop.report.usage_text import usage_csv, usage_notes, usage_table
from ktop.sources.history.entries import JobQuery


def _of_recordings(args: Namespace) -> Json:
    setup, lens = setup_for(args), lens_for(args)
    files = files_for(args, setup)
    if not files.is_recording:
        raise KtopError(
            f"{files.name} is a dump of one moment, and usage needs a recording. Make one with `ktop record`."
        )
    since, until = period_of(args, now=args.at or files.end())
    for notice in files.notices:
        warn(notice)
    usages = [usage_of(timeline, setup, since, until, args.by) for timeline in files.timelines]
    recorded_by = [name for timeline in files.timelines for header in timeline.headers for name in header.me]
    return usage_json(usages, args.by, lens, me=lens.me or (lens.login, *recorded_by))


def _of_the_history(args: Namespace) -> tuple[Json, Picture]:
    def query(picture: Picture) -> JobQuery:
        since, _ = period_of(args, picture.time)
        return JobQuery(namespace=args.namespace, since=since, ended=None)

    picture, records = past_of_cluster(args, query)
    since, until = period_of(args, picture.time)
    period = since, max(since, min(until, picture.time))
    usage = usage_of_records(picture.origin.label, records, picture.past.spans, period, args.by)
    lens = lens_for(args)
    return usage_json([usage], args.by, lens, me=lens.me or (lens.login, *picture.origin.me)), picture


def run(args: Namespace) -> int:
    if args.files or args.demo:
        _print(args, _of_recordings(args))
    else:
        report, picture = _of_the_history(args)
        _print(args, report)
        report_faults(picture)
    return exit_status.SUCCESS


def _print(args: Namespace, report: Json) -> None:
    if args.output == "json":
        print_data(args, report)
    elif args.output == "csv":
        sys.stdout.buffer.write(usage_csv(report).encode())
        for note in usage_notes(report):
            print(safe(note), file=sys.stderr)
    else:
        print_lines(args, usage_table(report))
