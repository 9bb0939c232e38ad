"""`ktop record`: save the stream."""

import asyncio
import contextlib
import signal
import sys
import time
from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.common import session_for, warn
from ktop.cli.outcome import failed_read
from ktop.kube.errors import KtopError
from ktop.monitor.live import LiveSession
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.text import safe

# The first lists may outlast a short --duration, but only for as long as they keep arriving.
_LONGEST_PAUSE_IN_LOADING = 3


class _Commentary:
    """Says on standard error when reading fails, and when it works again."""

    def __init__(self) -> None:
        self._reasons: set[str] = set()

    def update(self, picture: Picture, now: float) -> None:
        fault = _fault(picture)
        reason = picture.stale.reason if picture.stale else fault
        if fault and reason not in self._reasons:
            self._reasons.add(reason)
            warn(f"{units.clock(now)}: cannot read {fault}. Still trying.")
        elif self._reasons and not fault and not picture.kinds_in("loading"):
            self._reasons.clear()
            warn(f"{units.clock(now)}: reading again.")


def _fault(picture: Picture) -> str:
    if picture.stale:
        return failed_read(picture)
    if picture.has_jobs and not picture.kinds_in("loading") and not picture.reads_jobs(""):
        return "jobs or pods (forbidden)"
    return ""


def _stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # It is ignored under nohup.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def _follow(session: LiveSession, duration: float | None, stop: asyncio.Event) -> None:
    assert session.recorder
    commentary = _Commentary()
    began = last_arrival = time.monotonic()
    saved = 0
    has_loaded = False
    async with contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            commentary.update(picture, session.now())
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
    stop = _stop_on_signals()
    target = "standard output" if args.recording == "-" else args.recording
    print(safe(f"Recording {session.picture.origin.label} to {target}. Ctrl-C stops."), file=sys.stderr)
    await _follow(session, args.duration, stop)

    if session.notice:
        raise KtopError(session.notice)
    fault = _fault(session.picture) or failed_read(session.picture)
    if not (session.recorder and session.recorder.objects):
        cause = f"could not read {fault}" if fault else "found no objects"
        raise KtopError(f"Nothing was recorded: ktop {cause}. `ktop doctor` shows what it can read.")
    if fault:
        warn(f"The recording ends without {fault}.")
    return exit_status.SUCCESS


def run(args: Namespace) -> int:
    return asyncio.run(_record(args))
