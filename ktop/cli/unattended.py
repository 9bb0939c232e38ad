"""What the commands that are left running share: a way to stop them, and warnings so that none fails in silence."""

import asyncio
import signal

from ktop.cli.common import warn
from ktop.cli.outcome import failed_read
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.pages.kept import faults_in_words


class StoreFaults:
    """Warns of each fault of the kept history when it begins."""

    def __init__(self) -> None:
        self._standing: list[str] = []

    def update(self, picture: Picture) -> None:
        faults = list(faults_in_words(picture.past.store))
        for fault in faults:
            if fault not in self._standing:
                warn(fault)
        self._standing = faults


class ReadFaults:
    """Says on standard error when reading fails, and when it works again."""

    def __init__(self) -> None:
        self._reasons: set[str] = set()

    def update(self, picture: Picture, now: float) -> None:
        fault = read_fault(picture)
        reason = picture.stale.reason if picture.stale else fault
        if fault and reason not in self._reasons:
            self._reasons.add(reason)
            warn(f"{units.clock(now)}: cannot read {fault}. Still trying.")
        elif self._reasons and not fault and not picture.kinds_in("loading"):
            self._reasons.clear()
            warn(f"{units.clock(now)}: reading again.")


def read_fault(picture: Picture) -> str:
    if picture.stale:
        return failed_read(picture)
    if picture.has_jobs and not picture.kinds_in("loading") and not picture.reads_jobs(""):
        return "jobs or pods (forbidden)"
    return ""


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # It is ignored under nohup.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
