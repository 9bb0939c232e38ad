"""Does all of a store's I/O on other threads, one piece at a time, so that a home that hangs stops nothing else."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from ktop.sources.history.database import Database
from ktop.sources.history.faults import Fault, HistoryError

T = TypeVar("T")
log = logging.getLogger(__name__)


class Worker:
    """Its threads are daemons, unlike an executor's, which Python would wait for when it exits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database = Database(path)
        self._turn = threading.Lock()

    async def run(self, work: Callable[[Database], T], seconds: float) -> T:
        """Raises only HistoryError. Work that has begun goes on after that time, or if the caller is cancelled."""
        future: Future[T] = Future()
        threading.Thread(target=self._take_turn, args=(work, future, seconds), name="history", daemon=True).start()
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            raise HistoryError(Fault("slow")) from None

    def _take_turn(self, work: Callable[[Database], T], future: "Future[T]", seconds: float) -> None:
        """It gives up with its caller, so that threads do not pile up behind one that hangs."""
        if not self._turn.acquire(timeout=seconds):
            return
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(work(self._database))
        except HistoryError as error:
            log.info("history: %s", error)
            future.set_exception(error)
        except Exception as error:  # Nothing in a file, however odd, may stop the monitor.
            log.info("history: %s", type(error).__name__)
            future.set_exception(HistoryError(Fault("failing", type(error).__name__)))
        finally:
            self._turn.release()
