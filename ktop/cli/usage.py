"""`ktop usage`: GPU-hours and waits in recordings."""

import math
import sys
from argparse import Namespace

from ktop.cli.common import files_for, lens_for, print_data, print_lines, setup_for
from ktop.kube.errors import KtopError
from ktop.kube.selectors import matches_all
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Origin
from ktop.monitor.usage import Ledger
from ktop.report.usage import period_notes, usage_csv, usage_json, usage_table


def run(args: Namespace) -> int:
    setup, lens = setup_for(args), lens_for(args)
    files = files_for(args, setup)
    if not files.header:
        raise KtopError(
            f"{files.name} is a dump of one moment, and usage needs a recording. Make one with `ktop record`."
        )
    ledger = Ledger(Monitor(setup, Origin("replay", files.name)), args.since or 0, args.until or args.at or math.inf)
    usage, me = ledger.measure(files.moments()), lens.me or (lens.login, *files.header.me)
    jobs = (
        job
        for job in usage.jobs.values()
        if lens.namespace in ("", job.namespace)
        and matches_all(lens.selector, job.labels)
        and (not lens.mine or job.user in me)
    )
    report = usage_json(usage, jobs, args.by)
    if args.output == "json":
        print_data(args, report)
    elif args.output == "csv":
        sys.stdout.buffer.write(usage_csv(report).encode())
        print(*period_notes(report), sep="\n", file=sys.stderr)
    else:
        print_lines(args, usage_table(report))
    return 0
