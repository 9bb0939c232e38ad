"""`ktop doctor`: what ktop can read here, and the rights that would give the rest."""

import asyncio
import sys
from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import print_lines, scene_for, session_for, warn, warned_about
from ktop.kube.errors import KtopError
from ktop.monitor.picture import Picture
from ktop.monitor.rights import STEPS, Examination, examine
from ktop.report.doctor import diagnosis
from ktop.report.grants import NAME_THE_GPU_SOURCE, grant_lines
from ktop.report.text import cell


async def _examine(args: Namespace) -> tuple[Picture, Examination | None]:
    session = session_for(args)
    await session.connect(may_prompt=True)
    picture = warned_about(await session.once())
    if picture.origin.mode != "live":
        return picture, None
    picture = await session.with_history_examined(picture)
    try:
        return picture, await examine(session.api, picture, args.namespace or picture.origin.namespace)
    except KtopError:
        if picture.stale:  # What was read is still worth printing, and the failed read decides the status.
            return picture, None
        raise


def _print_grant(args: Namespace, examination: Examination) -> None:
    """Only YAML goes to standard output, since kubectl may be reading it."""
    steps = [step for step in STEPS if args.grant in (step, "all") and step in examination.lacking]
    if not steps:
        warn("There is nothing to grant: you have those rights, or this cluster has no use for them.")
    if "gpu" in steps and not examination.lacking["gpu"]:
        complaint = f"There is no grant for GPU use yet: {NAME_THE_GPU_SOURCE}"
        if args.grant == "gpu":
            raise KtopError(complaint)
        warn(complaint)
    print_lines(args, [cell(text) for step in steps for text in grant_lines(examination, step)])


def run(args: Namespace) -> int:
    picture, examination = asyncio.run(_examine(args))
    if not args.grant:
        # On a terminal the kinds and the manifests would scroll the answer out of sight.
        print_lines(args, diagnosis(scene_for(args, picture), examination, in_full=not sys.stdout.isatty()))
    elif examination:
        _print_grant(args, examination)
    return exit_status.SUCCESS
