"""A PodGroup with its pods, as the scheduler counts it."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec import Struct

from ktop.kube.quantity import Amounts
from ktop.kube.shape import PodBatch, requests_of

Pods = tuple[PodBatch, ...]
"""No shape appears twice."""


class PendingPods(NamedTuple):
    first: Pods = ()
    """Those that must be placed together, before any of the rest."""
    rest: Pods = ()

    def requests(self) -> Amounts:
        return requests_of(self.first + self.rest)


def without(pods: Pods, taken: Pods) -> Pods:
    taken_by_shape = dict(taken)
    left = (PodBatch(shape, count - taken_by_shape.get(shape, 0)) for shape, count in pods)
    return tuple(batch for batch in left if batch.pods > 0)


def one_at_a_time(pods: Pods) -> PendingPods:
    """Once a gang has its minimum, each further pod is placed by itself."""
    if not pods:
        return PendingPods()
    first = (PodBatch(pods[0].shape, 1),)
    return PendingPods(first, without(pods, first))


class JobOrder(NamedTuple):
    """Sorts the PodGroups of a queue, as the scheduler's JobOrderFn does."""

    negated_priority: int
    created: float
    name: str


class Gang(Struct, kw_only=True, eq=False):
    """A scheduler changes its own copy, and only by giving fields new values."""

    job: str
    queue: str
    order: JobOrder
    min_resources: Amounts
    """What enqueue tests and reserves."""
    pending: PendingPods = PendingPods()
    full_size: PendingPods = PendingPods()
    """What would be pending if none of its pods were placed."""
    allocated: Amounts = {}
    is_enqueued: bool = False
    """Its phase is past Pending."""
    is_placed: bool = False
    """Some of its pods have a node, even if they request nothing."""
    has_pods: bool = False
    cannot_run: bool = False

    @property
    def key(self) -> str:
        return self.job

    @property
    def shape(self) -> Hashable:
        """Within a queue, gangs of one shape fit or are refused alike."""
        return self.pending, tuple(self.min_resources.items()), self.is_placed, self.cannot_run

    @property
    def is_stranded(self) -> bool:
        """Room is reserved for it, and no node will ever take its pods."""
        return self.is_enqueued and self.cannot_run
