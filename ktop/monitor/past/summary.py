"""What a picture tells of the past."""

from collections.abc import Mapping, Sequence

from ktop.kube.meta import Record
from ktop.monitor.learning.records import TrackRecord
from ktop.sources.history.entries import Score, Span
from ktop.sources.history.faults import Fault
from ktop.sources.history.job_record import JobRecord


class StoreState(Record):
    path: str
    read_fault: Fault | None = None
    write_fault: Fault | None = None
    size: tuple[int, int] | None = None
    """In jobs and in bytes, once it has been examined."""


class Past(Record):
    ended: Mapping[str, JobRecord] = {}
    """By uid, whether or not the cluster still has them."""
    is_cut: bool = False
    """There are more than `ended` holds."""
    spans: Sequence[Span] = ()
    store: StoreState | None = None
    """None if no history is kept."""
    score: Score = Score()
    estimates: TrackRecord = TrackRecord()


NO_PAST = Past()
