"""The plain records that are learned from, which a store can keep and hand back."""

from typing import Literal, NamedTuple

from ktop.kube.meta import Record
from ktop.kube.quantity import Amounts

EstimateKind = Literal["regular", "rough", "bound"]
"""It rests on progress or on runs that are alike, on runs that scatter, or on a deadline or a timer."""


class PastRun(Record):
    uid: str
    user: str
    namespace: str
    queue: str
    """As the job names it, which for Kueue is the LocalQueue. It is empty if the job names none."""
    family: str
    size: Amounts
    """The requests of all its pods together."""
    submitted: float
    started: float
    finished: float
    outcome: Literal["succeeded", "failed", "deleted"]


class PastEstimate(Record):
    """An estimate, and what then happened. Every time is a point in time."""

    uid: str
    made: float
    kind: EstimateKind
    earliest: float
    likely: float
    latest: float | None
    unadjusted_earliest: float
    unadjusted_latest: float | None
    """The range before past misses had widened or narrowed it, which is what later misses are measured against."""
    waited_until: float
    """When the job started, or else when it was last known to be waiting."""
    has_started: bool = False


class TrackRecord(NamedTuple):
    """Of the estimates whose job has started, or has waited beyond the range."""

    estimates: int = 0
    share_inside: float | None = None
    median_error: float | None = None
    """As a factor of the wait that was left, for the jobs that have started."""
