"""A PodGroup with its pods, as the scheduler counts it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from ktop.kube.meta import RECENT, Labels
from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, add_to, total
from ktop.kube.shape import PodBatch, Shape, requests_of
from ktop.systems.volcano.names import PREEMPTABLE_ANNOTATION

_TRUE_IN_GO = ("1", "t", "T", "true", "True", "TRUE")

Pods = tuple[PodBatch, ...]
"""No shape appears twice."""


class PendingPods(NamedTuple):
    first: Pods = ()
    """Those that must be placed together, before any of the rest."""
    rest: Pods = ()

    def requests(self) -> Amounts:
        return requests_of(self.first + self.rest)

    def all(self) -> Pods:
        return _together(self.first + self.rest)


def _together(pods: Pods) -> Pods:
    counts = Counter[Shape]()
    for shape, count in pods:
        counts[shape] += count
    return tuple(PodBatch(shape, count) for shape, count in counts.items())


def without(pods: Pods, taken: Pods) -> Pods:
    taken_by_shape = dict(taken)
    left = (PodBatch(shape, count - taken_by_shape.get(shape, 0)) for shape, count in pods)
    return tuple(batch for batch in left if batch.pods > 0)


def needing(pods: Pods, at_once: int) -> PendingPods:
    """So many of the pods must be placed together. Once a gang has its minimum, each further pod goes by itself."""
    first = []
    lacking = max(1, at_once)
    for shape, count in pods:
        if taken := min(count, lacking):
            first.append(PodBatch(shape, taken))
            lacking -= taken
    return PendingPods(tuple(first), without(pods, tuple(first)))


@lru_cache(maxsize=RECENT)
def _after_placing(pending: PendingPods, placed: Pods) -> PendingPods:
    return needing(without(pending.all(), placed), at_once=1)


def is_preemptable(tags: Labels) -> bool:
    """A pod may be evicted unless it says otherwise, and a value that is not a boolean counts as saying so."""
    return tags.get(PREEMPTABLE_ANNOTATION, "true") in _TRUE_IN_GO


class Gang(Struct, kw_only=True, eq=False):
    """A scheduler changes its own copy, and only by giving fields new values."""

    job: str
    queue: str
    namespace: str = ""
    name: str = ""
    """Its PodGroup's."""
    priority: int = 0
    created: float = 0
    min_member: int = 1
    min_resources: Amounts
    """What enqueue tests and reserves."""
    pending: PendingPods = PendingPods()
    full_size: PendingPods = PendingPods()
    """What would be pending if none of its pods were placed."""
    allocated: Amounts = {}
    is_enqueued: bool = False
    """Its phase is past Pending."""
    placed: int = 0
    """How many of its pods have a node, even if they request nothing."""
    pods: Sequence[Pod] = ()
    """As they were before any play."""
    has_pods: bool = False
    gets_pods: bool = True
    """False if its pods would be refused. Those that only find no node do count in what its queue asks for."""
    replaces_pods: bool = True
    """A controller makes a new pod for each that is evicted."""
    is_preemptable: bool = True
    """Of the pods that it has yet to place."""
    cannot_run: bool = False
    has_too_few_pods: bool = False
    """It can be enqueued, and then keeps its reservation without ever being placed."""
    skips_nodes: bool = False
    """A play takes it that there are nodes for it."""

    @property
    def key(self) -> str:
        return self.job

    @property
    def shape(self) -> Hashable:
        """Within a queue, gangs of one shape fit or are refused alike."""
        amounts = tuple(self.min_resources.items())
        return self.pending, amounts, self.priority, self.placed, self.is_ready, self.cannot_run, self.skips_nodes

    @property
    def is_placed(self) -> bool:
        return self.placed > 0

    @property
    def is_ready(self) -> bool:
        """It has its minimum."""
        return self.placed >= self.min_member

    @property
    def reserves_room(self) -> bool:
        """A gang that runs with fewer pods than its minimum has the phase Unknown, in which nothing is reserved."""
        return self.is_enqueued and (self.is_ready or not self.is_placed)

    @property
    def is_stranded(self) -> bool:
        """Room is reserved for it, and no node will ever take its pods."""
        return self.is_enqueued and self.cannot_run

    def place(self, pods: Pods) -> None:
        allocated = dict(self.allocated)
        for shape, count in pods:
            add_to(allocated, shape.requests, count)
            self.placed += count
        self.allocated = allocated
        self.pending = _after_placing(self.pending, pods)

    def lose(self, pod: Shape) -> None:
        """A PodGroup that is left with no pod on a node falls back to Pending."""
        self.allocated = total([(self.allocated, 1), (pod.requests, -1)])
        self.placed -= 1
        self.is_enqueued = self.is_placed
        replacement = (PodBatch(pod, 1),) if self.replaces_pods else ()
        self.pending = needing(_together(self.pending.all() + replacement), at_once=self.min_member - self.placed)

    def submitted_again(self, uid: str, now: float) -> "Gang":
        return Gang(
            job=uid,
            queue=self.queue,
            namespace=self.namespace,
            name=uid,
            priority=self.priority,
            created=now,
            min_member=self.min_member,
            min_resources=self.min_resources,
            pending=self.full_size,
            full_size=self.full_size,
            is_preemptable=self.is_preemptable,
        )
