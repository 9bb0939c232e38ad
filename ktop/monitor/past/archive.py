"""One cluster's store as the monitor uses it: nothing here blocks, and a fault is noted instead of raised."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ktop.monitor.past.summary import StoreState
from ktop.sources.history import reading
from ktop.sources.history.database import Database
from ktop.sources.history.entries import Batch, JobQuery
from ktop.sources.history.faults import HistoryError
from ktop.sources.history.job_record import JobRecord
from ktop.sources.history.worker import Worker
from ktop.sources.history.writing import write

T = TypeVar("T")
_PATIENCE_SECONDS = 20


class Archive:
    def __init__(self, path: Path) -> None:
        self.state = StoreState(str(path))
        self.patience: float = _PATIENCE_SECONDS
        self._worker = Worker(path)

    @property
    def _is_hung(self) -> bool:
        """Each further read would only wait as long again."""
        return self.state.read_fault is not None and self.state.read_fault.problem == "slow"

    async def read(self, work: Callable[[Database], T], otherwise: T) -> T:
        """A fault stands until a write succeeds, so that a later read cannot hide that this one fell short."""
        if self._is_hung:
            return otherwise
        try:
            return await self._worker.run(work, self.patience)
        except HistoryError as error:
            self.state = replace(self.state, read_fault=error.fault)
            return otherwise

    async def jobs(self, query: JobQuery, most: int | None = None) -> list[JobRecord]:
        """The newest first. After a fault, it is those that were read until then."""
        found: list[JobRecord] = []
        await self.read(lambda database: found.extend(islice(reading.jobs(database, query), most)), None)
        return list(found)

    async def write(self, batch: Batch, now: float) -> bool:
        """The batch must not be changed afterwards, since a slow write may still be reading it."""
        try:
            await self._worker.run(lambda database: write(database, batch, now), self.patience)
        except HistoryError as error:
            self.state = replace(self.state, write_fault=error.fault)
            if error.fault.problem == "slow":
                self.state = replace(self.state, read_fault=error.fault)
            return False
        self.state = replace(self.state, read_fault=None, write_fault=None)
        return True
