"""How Kueue picks the flavors for one Workload."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ktop.systems.kueue.demand import FULL_SIZE, MINIMUM_SIZE, GroupRequest
from ktop.systems.kueue.objects import ClusterQueue, FlavorAmounts, FlavorResource
from ktop.systems.kueue.preemption import Preemptor
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.workload_info import WorkloadInfo

_MAX_COMBINATIONS = 6


class Assignment(NamedTuple):
    """Flavors that fit now, or that would if quota were given back."""

    usage: FlavorAmounts
    fits: bool
    borrowing: int
    """The height of the highest cohort that it borrows from, or 0 if it stays within its queue's quota."""
    victims: Sequence[WorkloadInfo] = ()

    @property
    def is_admissible(self) -> bool:
        return self.fits or bool(self.victims)

    def extended(self, more: "Assignment") -> "Assignment":
        """The usage of `more` already includes what this one uses of the same flavors."""
        return Assignment(
            usage=self.usage | more.usage,
            fits=self.fits and more.fits,
            borrowing=max(self.borrowing, more.borrowing),
        )


_NOTHING_ASSIGNED = Assignment(usage={}, fits=True, borrowing=0)


class FlavorAssigner:
    """For the Workloads of one ClusterQueue."""

    def __init__(
        self, queue: ClusterQueue, nodes: Mapping[str, ResourceNode], usage: Usage, preemptor: Preemptor
    ) -> None:
        self._queue = queue
        self._nodes = nodes
        self._node = nodes[queue.meta.name]
        self._usage = usage
        self._preemptor = preemptor

    def assign(self, waiter: WorkloadInfo) -> Assignment | None:
        """None if some pod set has no flavor that it could get even by preempting."""
        if waiter.demand.is_inadmissible:
            return None
        at_full_size = self._assign_at(waiter, FULL_SIZE)
        if at_full_size and at_full_size.is_admissible:
            return at_full_size
        return self._largest_partial_admission(waiter) or at_full_size

    def _largest_partial_admission(self, waiter: WorkloadInfo) -> Assignment | None:
        """A binary search for the fewest pods to drop."""
        optional_pods = waiter.demand.optional_pods
        best = None
        low, high = 1, optional_pods
        while low <= high:
            dropped = (low + high) // 2
            # The extra half pod keeps a rounding error from dropping one pod too few.
            shrink = min((dropped + 0.5) / optional_pods, MINIMUM_SIZE)
            assignment = self._assign_at(waiter, shrink)
            if assignment and assignment.is_admissible:
                best = assignment
                high = dropped - 1
            else:
                low = dropped + 1
        return best

    def _assign_at(self, waiter: WorkloadInfo, shrink: float) -> Assignment | None:
        requests = waiter.demand.requests
        preferred = self._preferred(waiter, shrink)
        if not preferred or preferred.fits or not self._preemptor.is_enabled:
            return preferred
        if victims := self._preemptor.victims(waiter, preferred.usage):
            return preferred._replace(victims=victims)
        if all(len(request.per_pod) == 1 for request in requests):
            return preferred
        # Nobody can be preempted in the preferred flavors, but somebody may be in others.
        for other in islice(self._combinations(requests, shrink, _NOTHING_ASSIGNED), _MAX_COMBINATIONS):
            if other.fits or other.usage == preferred.usage:
                continue
            if victims := self._preemptor.victims(waiter, other.usage):
                return other._replace(victims=victims)
        return preferred

    def _preferred(self, waiter: WorkloadInfo, shrink: float) -> Assignment | None:
        """Gives each request its best flavor in turn, and like Kueue never goes back on a choice."""
        assignment = _NOTHING_ASSIGNED
        for request in waiter.demand.requests:
            options = self._options(request, shrink, assignment)
            if not options:
                return None
            best = self._choice_with_preemption(waiter, options) or min(options, key=self._preference)
            assignment = assignment.extended(best)
        return assignment

    def _choice_with_preemption(self, waiter: WorkloadInfo, options: Sequence[Assignment]) -> Assignment | None:
        """For a queue that may preempt in one flavor although another has room. None for any other queue."""
        fungibility = self._queue.fungibility
        stops_to_preempt = fungibility.when_can_preempt != "TryNextFlavor"
        stops_to_borrow = fungibility.when_can_borrow != "TryNextFlavor"
        shuns_borrowing = fungibility.preference == "PreemptionOverBorrowing"
        if len(options) == 1 or not self._preemptor.is_enabled or not (stops_to_preempt or shuns_borrowing):
            return None
        viable = []
        for option in options:
            candidate = option if option.fits else self._after_preempting(waiter, option)
            if not candidate:
                continue
            if (candidate.fits or stops_to_preempt) and (not candidate.borrowing or stops_to_borrow):
                return candidate
            viable.append(candidate)
        if shuns_borrowing:
            return min(viable, key=lambda option: (option.borrowing, not option.fits), default=None)
        return min(viable, key=lambda option: (not option.fits, option.borrowing), default=None)

    def _after_preempting(self, waiter: WorkloadInfo, option: Assignment) -> Assignment | None:
        """The option with what it would borrow once its victims are gone, or None if it finds no victims."""
        victims = self._preemptor.victims(waiter, option.usage)
        for victim in victims:
            self._usage.remove(self._nodes[victim.cluster_queue], victim.usage)
        afterwards = self._assess(option.usage) if victims else None
        for victim in victims:
            self._usage.add(self._nodes[victim.cluster_queue], victim.usage)
        return option._replace(borrowing=afterwards.borrowing) if afterwards else None

    def _combinations(
        self, requests: Sequence[GroupRequest], shrink: float, so_far: Assignment
    ) -> Iterator[Assignment]:
        if not requests:
            yield so_far
            return
        request, *later = requests
        for option in sorted(self._options(request, shrink, so_far), key=self._preference):
            yield from self._combinations(later, shrink, so_far.extended(option))

    def _options(self, request: GroupRequest, shrink: float, so_far: Assignment) -> list[Assignment]:
        """In the ClusterQueue's order."""
        options = [self._assess(usage) for usage in request.options(shrink, so_far.usage)]
        return list(filter(None, options))

    def _preference(self, option: Assignment) -> tuple[bool, int]:
        minds_borrowing = not option.fits or self._queue.fungibility.when_can_borrow == "TryNextFlavor"
        return not option.fits, option.borrowing if minds_borrowing else 0

    def _assess(self, usage: FlavorAmounts) -> Assignment | None:
        """None if not even preemption could make room in this flavor."""
        fits = True
        borrowing = 0
        for key, amount in usage.items():
            lender = self._usage.lender(self._node, key, amount)
            if amount > self._usage.available(self._node, key):
                if not self._may_preempt_for(key, amount, lender):
                    return None
                fits = False
            if lender is not self._node:
                borrowing = max(borrowing, (lender or self._node.root).height)
        return Assignment(usage, fits, borrowing)

    def _may_preempt_for(self, key: FlavorResource, amount: int, lender: ResourceNode | None) -> bool:
        if amount > self._node.ceiling(key):
            return False
        is_within_nominal_quota = amount <= self._node.subtree_quota.get(key, 0)
        may_reclaim_for_subtree = lender is not None and lender.parent is not None
        may_preempt_to_borrow = self._queue.preemption.borrow_within_cohort.policy != "Never"
        return is_within_nominal_quota or may_reclaim_for_subtree or may_preempt_to_borrow

    def quota_to_set_aside(self, assignment: Assignment) -> FlavorAmounts:
        """What a head that cannot be admitted keeps from the heads after it in the same cycle."""
        if self._queue.preemption.reclaim_within_cohort == "Any":
            # It can take its quota back from whoever borrows it, so it need not keep any.
            return {}
        set_aside = {}
        for key, amount in assignment.usage.items():
            limit = self._node.subtree_quota.get(key, 0)
            if assignment.borrowing:
                limit += self._node.borrowing_limit(key)
            unused = limit - self._usage.of(self._node, key)
            set_aside[key] = max(0, min(amount, unused))
        return set_aside
