"""How Kueue picks the flavors for one Workload."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from ktop.kube.meta import Record
from ktop.systems.kueue.demand import FULL_SIZE, MINIMUM_SIZE, Demand, Flavors
from ktop.systems.kueue.ledger import Ledger
from ktop.systems.kueue.objects import ClusterQueue, FlavorAmounts, FlavorResource
from ktop.systems.kueue.preemptor import Preemptor
from ktop.systems.kueue.quota import ResourceNode
from ktop.systems.kueue.topology.gang import Gangs
from ktop.systems.kueue.topology.tree_nodes import TreeNodes
from ktop.systems.kueue.workload_info import WorkloadInfo

_MAX_COMBINATIONS = 6
_MAX_RETRIES = 64
_MAX_SEARCH_STEPS = 300


class Assignment(Record):
    """Flavors that fit now, or that would if quota or nodes were given back."""

    usage: FlavorAmounts
    fits: bool
    borrowing: int
    """The height of the highest cohort that it borrows from, or 0 if it stays within its queue's quota."""
    flavors: Flavors = ()
    gangs: Gangs = ()
    """The pods for which Kueue must also find nodes."""
    victims: Sequence[WorkloadInfo] = ()
    lacks_quota: bool = False
    """For one with gangs: it would be refused wherever its pods had to go."""

    @property
    def is_admissible(self) -> bool:
        return self.fits or bool(self.victims)

    def extended(self, more: "Assignment") -> "Assignment":
        """The usage of `more` already includes what this one uses of the same flavors."""
        return Assignment(
            usage=self.usage | more.usage,
            fits=self.fits and more.fits,
            borrowing=max(self.borrowing, more.borrowing),
            flavors=self.flavors + more.flavors,
        )


_NOTHING_ASSIGNED = Assignment(usage={}, fits=True, borrowing=0)


class FlavorAssigner:
    """For the Workloads of one ClusterQueue."""

    def __init__(
        self, queue: ClusterQueue, node: ResourceNode, ledger: Ledger, preemptor: Preemptor, nodes: TreeNodes | None
    ) -> None:
        self._queue = queue
        self._node = node
        self._ledger = ledger
        self._usage = ledger.usage
        self._nodes = nodes
        self._shared_attempts: dict[tuple[Demand, int, float], list[Assignment]] = {}
        self._revision = ledger.revision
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
        if waiter.demand.topology_pods:
            return self._assign_with_nodes(waiter, shrink)
        requests = waiter.demand.requests
        preferred = self._preferred(waiter, shrink)
        may_retry = len(requests) > 1 and not (preferred and preferred.fits)
        if may_retry and (retried := self._on_a_retry(waiter.demand, shrink)):
            return retried
        if not preferred or preferred.fits or not self._preemptor.is_enabled:
            return preferred
        if preempting := self._with_victims(waiter, preferred):
            return preempting
        if all(len(request.per_pod) == 1 for request in requests):
            return preferred
        # Nobody can be preempted in the preferred flavors, but somebody may be in others.
        for other in islice(self._combinations(waiter.demand, shrink), _MAX_COMBINATIONS):
            if other.fits or other.usage == preferred.usage:
                continue
            if preempting := self._with_victims(waiter, other):
                return preempting
        return preferred

    def _assign_with_nodes(self, waiter: WorkloadInfo, shrink: float) -> Assignment | None:
        """Quota alone picks the flavors. If their nodes will not do, Kueue tries again with the next ones."""
        waiting_for_room = None
        attempts = self._attempts(waiter, shrink)
        for option in attempts:
            gangs = self._nodes.gangs(waiter.demand, option.flavors, shrink) if self._nodes else ()
            if option.fits and self._ledger.has_nodes_for(gangs):
                return replace(option, gangs=gangs)
            if self._ledger.nodes and not self._ledger.nodes.fits_without_workloads(gangs):
                continue
            has_no_way_round = not (self._preemptor.is_enabled or waiter.demand.optional_pods)
            lacks_quota = has_no_way_round and not any(each.fits for each in attempts)
            short = replace(option, gangs=gangs, fits=False, lacks_quota=lacks_quota)
            if self._preemptor.is_enabled and (preempting := self._with_victims(waiter, short)):
                return preempting
            waiting_for_room = waiting_for_room or short
        return waiting_for_room

    def _attempts(self, waiter: WorkloadInfo, shrink: float) -> list[Assignment]:
        """Waiters that differ only in their topology share them, until a holder comes or goes."""
        if self._revision != self._ledger.revision:
            self._shared_attempts.clear()
        key = waiter.demand.for_quota, waiter.priority, shrink
        if key not in self._shared_attempts:
            self._shared_attempts[key] = list(self._new_attempts(waiter, shrink))
            self._revision = self._ledger.revision
        return self._shared_attempts[key]

    def _new_attempts(self, waiter: WorkloadInfo, shrink: float) -> Iterator[Assignment]:
        preferred = self._preferred(waiter, shrink)
        if preferred:
            yield preferred
        if any(len(request.per_pod) > 1 for request in waiter.demand.requests):
            others = islice(self._combinations(waiter.demand, shrink), _MAX_RETRIES)
            yield from (other for other in others if not preferred or other.flavors != preferred.flavors)

    def _preferred(self, waiter: WorkloadInfo, shrink: float) -> Assignment | None:
        """Gives each request its best flavor in turn, and like Kueue never goes back on a choice."""
        assignment = _NOTHING_ASSIGNED
        for _ in waiter.demand.requests:
            options = self._options(waiter.demand, shrink, assignment)
            if not options:
                return None
            best = options[0]
            if len(options) > 1:
                best = self._choice_with_preemption(waiter, options) or min(options, key=self._preference)
            assignment = best if assignment is _NOTHING_ASSIGNED else assignment.extended(best)
        return assignment

    def _on_a_retry(self, demand: Demand, shrink: float) -> Assignment | None:
        """After a refusal, each request goes on from the flavor after the one that it got, until all have run out."""
        if not demand.competes_with_itself:
            return None
        starts = [0] * len(demand.requests)
        for _ in range(_MAX_RETRIES):
            so_far, next_starts = _NOTHING_ASSIGNED, [0] * len(starts)
            for index, request in enumerate(demand.requests):
                flavors = list(request.per_pod)
                options = self._options(demand, shrink, so_far)
                fitting = [each for each in options if each.fits and each.flavors[0] in flavors[starts[index] :]]
                if not fitting:
                    break
                best = min(fitting, key=self._preference)
                next_starts[index] = (flavors.index(best.flavors[0]) + 1) % len(flavors)
                so_far = so_far.extended(best)
            else:
                return so_far
            if not any(next_starts):
                break
            starts = next_starts
        return None

    def _choice_with_preemption(self, waiter: WorkloadInfo, options: Sequence[Assignment]) -> Assignment | None:
        """For a queue that may preempt in one flavor although another has room. None for any other queue."""
        fungibility = self._queue.fungibility
        stops_to_preempt = fungibility.when_can_preempt != "TryNextFlavor"
        stops_to_borrow = fungibility.when_can_borrow != "TryNextFlavor"
        shuns_borrowing = fungibility.preference == "PreemptionOverBorrowing"
        if not self._preemptor.is_enabled or not (stops_to_preempt or shuns_borrowing):
            return None
        viable = []
        for option in options:
            candidate = option if option.fits else self._with_victims(waiter, option)
            if not candidate:
                continue
            if (candidate.fits or stops_to_preempt) and (not candidate.borrowing or stops_to_borrow):
                return candidate
            viable.append(candidate)
        if shuns_borrowing:
            return min(viable, key=lambda option: (option.borrowing, not option.fits), default=None)
        return min(viable, key=lambda option: (not option.fits, option.borrowing), default=None)

    def _with_victims(self, waiter: WorkloadInfo, option: Assignment) -> Assignment | None:
        """The option with what it would borrow once its victims are gone, or None if it finds no victims."""
        victims = self._preemptor.victims(waiter, option.usage, option.gangs)
        if not victims:
            return None
        with self._ledger.without(victims):
            lenders = [self._usage.lender(self._node, key, amount) for key, amount in option.usage.items()]
        return replace(option, borrowing=max(map(self._height_of, lenders), default=0), victims=victims)

    def _combinations(self, demand: Demand, shrink: float) -> Iterator[Assignment]:
        """In order of preference. Many pod sets and flavors make too many dead ends to follow them all."""
        untried = [_NOTHING_ASSIGNED]
        for _ in range(_MAX_SEARCH_STEPS):
            if not untried:
                return
            so_far = untried.pop()
            if len(so_far.flavors) == len(demand.requests):
                yield so_far
                continue
            options = sorted(self._options(demand, shrink, so_far), key=self._preference)
            untried += [so_far.extended(option) for option in reversed(options)]

    def _options(self, demand: Demand, shrink: float, so_far: Assignment) -> list[Assignment]:
        """For the first request that has no flavor yet, in the ClusterQueue's order."""
        usages = demand.options_after(so_far.flavors, shrink, so_far.usage)
        return list(filter(None, map(self._assess, usages, usages.values())))

    def _preference(self, option: Assignment) -> tuple[bool, int]:
        minds_borrowing = not option.fits or self._queue.fungibility.when_can_borrow == "TryNextFlavor"
        return not option.fits, option.borrowing if minds_borrowing else 0

    def _assess(self, flavor: str, usage: FlavorAmounts) -> Assignment | None:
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
                borrowing = max(borrowing, self._height_of(lender))
        return Assignment(usage, fits, borrowing, flavors=(flavor,))

    def _height_of(self, lender: ResourceNode | None) -> int:
        return (lender or self._node.root).height

    def _may_preempt_for(self, key: FlavorResource, amount: int, lender: ResourceNode | None) -> bool:
        if amount > self._node.ceiling(key):
            return False
        is_within_nominal_quota = amount <= self._node.subtree_quota.get(key, 0)
        may_reclaim_for_subtree = lender is not None and lender.parent is not None
        return is_within_nominal_quota or may_reclaim_for_subtree or self._preemptor.may_preempt_to_borrow

    @property
    def sets_room_aside(self) -> bool:
        """A head that can take its quota back from whoever borrows it need not keep any."""
        return self._queue.preemption.reclaim_within_cohort != "Any"

    def quota_to_set_aside(self, assignment: Assignment) -> FlavorAmounts:
        """What a head that cannot be admitted keeps from the heads after it in the same cycle."""
        set_aside = {}
        for key, amount in assignment.usage.items():
            limit = self._node.subtree_quota.get(key, 0)
            if assignment.borrowing:
                limit += self._node.borrowing_limit(key)
            unused = limit - self._usage.of(self._node, key)
            set_aside[key] = max(0, min(amount, unused))
        return set_aside
