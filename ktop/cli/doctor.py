"""`ktop doctor`: what ktop can read here, and the rights that would give the rest."""

import asyncio
from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import print_lines, scene_for, session_for, warned_about
from ktop.kube.errors import KtopError
from ktop.monitor.picture import Picture
from ktop.monitor.rights import Examination, examine
from ktop.report.doctor import diagnosis


async def _examine(args: Namespace) -> tuple[Picture, Examination | None]:
    session = session_for(args)
    await session.connect(may_prompt=True)
    picture = warned_about(await session.once())
    if picture.origin.mode != "live":
        return picture, None
    try:
        return picture, await examine(session.api, picture, args.namespace or picture.origin.namespace)
    except KtopError:
        if picture.stale:  # What was read is still worth printing, and the failed read decides the status.
            return picture, None
        raise


def run(args: Namespace) -> int:
    picture, examination = asyncio.run(_examine(args))
    print_lines(args, diagnosis(scene_for(args, picture), examination))
    return exit_status.SUCCESS
