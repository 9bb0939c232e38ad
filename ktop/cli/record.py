"""`ktop record`: save the stream."""

import asyncio
import contextlib
import signal
import sys
from argparse import Namespace

from ktop.cli.common import session_for
from ktop.kube.errors import KtopError
from ktop.report.text import safe


async def _record(args: Namespace) -> int:
    session, stop = session_for(args, recording=args.recording), asyncio.Event()
    await session.connect(may_prompt=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    print(safe(f"Recording {session.picture.origin.label} to {args.recording}. Ctrl-C stops."), file=sys.stderr)
    began = session.now()
    async with contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            if (
                stop.is_set()
                or picture.notice
                or (args.duration is not None and session.now() - began >= args.duration and picture.has_jobs)
            ):
                break
    if session.notice:
        raise KtopError(session.notice)
    return 0


def run(args: Namespace) -> int:
    return asyncio.run(_record(args))
