"""A sample of ktop's own estimates, with what then happened."""

import math
from collections.abc import Iterable
from statistics import fmean, median

from msgspec.structs import replace

from ktop.monitor.learning.records import PastEstimate, TrackRecord

MAX_CLOSED = 600
MAX_OPEN = 300
# In the track record, any wait shorter than this is as good as none.
_SHORTEST_WAIT = 60


class PastEstimates:
    def __init__(self) -> None:
        self._closed: tuple[PastEstimate, ...] = ()
        """Those of which no more will be heard, in the order in which they closed."""
        self._open: dict[str, tuple[PastEstimate, ...]] = {}
        """By the uid of a job that still waits, oldest first."""

    def copy(self) -> "PastEstimates":
        copy = PastEstimates()
        copy._closed, copy._open = self._closed, dict(self._open)
        return copy

    def add_closed(self, estimates: Iterable[PastEstimate]) -> None:
        unique = {(each.uid, each.made): each for each in (*self._closed, *estimates)}
        in_order = sorted(unique.values(), key=lambda each: (each.waited_until, each.made, each.uid))
        self._closed = tuple(in_order[-MAX_CLOSED:])

    @property
    def has_room(self) -> bool:
        return sum(map(len, self._open.values())) < MAX_OPEN

    def last_made(self, uid: str) -> float | None:
        """When the latest open estimate of that job was made."""
        return self._open[uid][-1].made if uid in self._open else None

    def open(self, estimate: PastEstimate) -> None:
        self._open[estimate.uid] = (*self._open.get(estimate.uid, ()), estimate)

    def close(self, uid: str, time: float, has_started: bool) -> list[PastEstimate]:
        opened = self._open.pop(uid, ())
        closed = [replace(each, waited_until=max(each.made, time), has_started=has_started) for each in opened]
        if closed:
            self.add_closed(closed)
        return closed

    def as_of(self, now: float) -> list[PastEstimate]:
        still_open = [replace(each, waited_until=now) for opened in self._open.values() for each in opened]
        return [*self._closed, *still_open]


def track_record_of(past: Iterable[PastEstimate]) -> TrackRecord:
    decided = [each for each in past if each.has_started or each.waited_until > (each.latest or math.inf)]
    if not decided:
        return TrackRecord()
    errors = [_error(each) for each in decided if each.has_started]
    return TrackRecord(
        estimates=len(decided),
        share_inside=fmean(map(_is_inside, decided)),
        median_error=median(errors) if errors else None,
    )


def _is_inside(past: PastEstimate) -> bool:
    """A start is known only to the second. A range with no end would hold anything, so it earns nothing."""
    if not past.has_started or past.latest is None:
        return False
    return math.floor(past.earliest) <= past.waited_until <= math.ceil(past.latest)


def _error(past: PastEstimate) -> float:
    waits = [max(_SHORTEST_WAIT, time - past.made) for time in (past.likely, past.waited_until)]
    return max(waits) / min(waits)
