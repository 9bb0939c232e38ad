"""`ktop record`: save the stream."""

import asyncio
import contextlib
import sys
import time
from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import session_for, warn
from ktop.cli.outcome import failed_read
from ktop.cli.unattended import ReadFaults, read_fault, stop_on_signals
from ktop.kube.errors import KtopError
from ktop.monitor.live import LiveSession
from ktop.report.text import safe

# The first lists may outlast a short --duration, but only for as long as they keep arriving.
_LONGEST_PAUSE_IN_LOADING = 3


async def _follow(session: LiveSession, duration: float | None, stop: asyncio.Event) -> None:
    assert session.recorder
    read_faults = ReadFaults()
    began = last_arrival = time.monotonic()
    saved = 0
    has_loaded = False
    async with contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            read_faults.update(picture, session.now())
            now = time.monotonic()
            if session.recorder.objects > saved:
                saved, last_arrival = session.recorder.objects, now
            if picture.stale or (picture.has_jobs and not picture.kinds_in("loading")):
                has_loaded = True
            is_loading = not has_loaded and now - last_arrival < _LONGEST_PAUSE_IN_LOADING
            is_over = duration is not None and now - began >= duration and not is_loading
            if is_over or stop.is_set() or session.notice:
                return


async def _record(args: Namespace) -> int:
    if args.recording == "-" and sys.__stdout__ is None:
        raise KtopError("Cannot record to standard output: it is closed. Name a file instead.")
    session = session_for(args, recording=args.recording)
    assert isinstance(session, LiveSession)
    await session.connect(may_prompt=True)
    stop = stop_on_signals()
    target = "standard output" if args.recording == "-" else args.recording
    print(safe(f"Recording {session.picture.origin.label} to {target}. Ctrl-C stops."), file=sys.stderr)
    await _follow(session, args.duration, stop)

    if session.notice:
        raise KtopError(session.notice)
    fault = read_fault(session.picture) or failed_read(session.picture)
    if not (session.recorder and session.recorder.objects):
        cause = f"could not read {fault}" if fault else "found no objects"
        raise KtopError(f"Nothing was recorded: ktop {cause}. `ktop doctor` shows what it can read.")
    if fault:
        warn(f"The recording ends without {fault}.")
    return exit_status.SUCCESS


def run(args: Namespace) -> int:
    return asyncio.run(_record(args))
