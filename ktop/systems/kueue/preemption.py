"""Whom a Workload preempts to get its flavors, by Kueue's classical algorithm."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ktop.model.system import UNSEEN
from ktop.systems.kueue.ledger import Ledger
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource
from ktop.systems.kueue.queue_wire import Preemption
from ktop.systems.kueue.quota import ResourceNode
from ktop.systems.kueue.topology.gang import Gangs
from ktop.systems.kueue.workload_info import WorkloadInfo


class _Candidate(NamedTuple):
    holder: WorkloadInfo
    queue: ResourceNode
    path: Sequence[ResourceNode]
    """Its queue, and the cohorts above that which the preemptor is not in. Empty for the preemptor's own queue."""
    allows_borrowing: bool
    """It may be preempted even if the preemptor ends up borrowing."""


class Preemptor:
    """Finds victims for one ClusterQueue. It changes `ledger` as it searches, and leaves it as it was."""

    def __init__(
        self,
        policy: Preemption,
        queue: ResourceNode,
        ledger: Ledger,
        holders: Mapping[ResourceNode, Collection[WorkloadInfo]],
    ) -> None:
        self._policy = policy
        self._queue = queue
        self._ledger = ledger
        self._usage = ledger.usage
        self._holders = holders
        self.is_enabled = policy.within_cluster_queue != "Never" or policy.reclaim_within_cohort != "Never"

    def victims(self, waiter: WorkloadInfo, needed: FlavorAmounts, gangs: Gangs = ()) -> list[WorkloadInfo]:
        """Empty if preempting all that it may would still not make room."""
        # Any holder of its flavors may be on the nodes that its gangs need, even if there is quota to spare.
        short = {key for key, amount in needed.items() if gangs or amount > self._usage.available(self._queue, key)}
        candidates = [*self._candidates_in_queue(waiter, short), *self._candidates_in_cohort(waiter, needed, short)]
        if not candidates:
            return []
        candidates.sort(key=self._preemption_order)
        for may_borrow in (True, False):
            fits = partial(self._ledger.fits, self._queue, needed, gangs, may_borrow)
            removed = self._remove_until_it_fits(candidates, short, may_borrow, fits)
            is_enough = fits()
            if is_enough:
                self._fill_back(removed, fits)
            for candidate in removed:
                self._ledger.add(candidate.holder)
            if is_enough:
                return [candidate.holder for candidate in removed]
        return []

    def _candidates_in_queue(self, waiter: WorkloadInfo, short: set[FlavorResource]) -> Iterator[_Candidate]:
        for holder in _preemptible(
            self._policy.within_cluster_queue, waiter, self._holders.get(self._queue, ()), short
        ):
            yield _Candidate(holder, self._queue, path=(), allows_borrowing=True)

    def _candidates_in_cohort(
        self, waiter: WorkloadInfo, needed: FlavorAmounts, short: set[FlavorResource]
    ) -> Iterator[_Candidate]:
        policy = self._policy.reclaim_within_cohort
        if policy == "Never":
            return
        lenders_above = {self._usage.lender(self._queue, key, amount) for key, amount in needed.items()}
        for node in self._queue.path_to_root():
            # Once the quota of this subtree covers all that is needed, the waiter only takes back what was lent.
            lenders_above.discard(node)
            is_reclaiming = not lenders_above
            for borrower, path in self._borrowers_beside(node, short):
                for holder in _preemptible(policy, waiter, self._holders.get(borrower, ()), short):
                    allows_borrowing = is_reclaiming or self._may_preempt_to_borrow(waiter, holder)
                    yield _Candidate(holder, borrower, path, allows_borrowing)

    def _borrowers_beside(
        self, node: ResourceNode, short: set[FlavorResource]
    ) -> Iterator[tuple[ResourceNode, list[ResourceNode]]]:
        if node.parent:
            for sibling in node.parent.children:
                if sibling is not node:
                    yield from self._borrowers_from(sibling, [], short)

    def _borrowers_from(
        self, node: ResourceNode, above: list[ResourceNode], short: set[FlavorResource]
    ) -> Iterator[tuple[ResourceNode, list[ResourceNode]]]:
        """Each node, with its path, that can be reached through nodes which all borrow something that is short."""
        if self._borrows_any(node, short):
            path = [node, *above]
            yield node, path
            for child in node.children:
                yield from self._borrowers_from(child, path, short)

    def _borrows_any(self, node: ResourceNode, keys: set[FlavorResource]) -> bool:
        return any(self._usage.borrows(node, key) for key in keys)

    def _may_preempt_to_borrow(self, waiter: WorkloadInfo, holder: WorkloadInfo) -> bool:
        rule = self._policy.borrow_within_cohort
        if rule.policy == "Never" or holder.priority >= waiter.priority:
            return False
        return rule.max_priority_threshold is None or holder.priority <= rule.max_priority_threshold

    def _preemption_order(self, candidate: _Candidate) -> tuple[bool, bool, int, float, str]:
        """First those already evicted, then other queues', then the lowest priority, then the latest admitted."""
        holder = candidate.holder
        is_in_own_queue = candidate.queue is self._queue
        return not holder.is_evicted, is_in_own_queue, holder.priority, -holder.reserved_at, holder.key

    def _remove_until_it_fits(
        self, candidates: list[_Candidate], short: set[FlavorResource], may_borrow: bool, fits: Callable[[], bool]
    ) -> list[_Candidate]:
        removed = []
        for candidate in candidates:
            if may_borrow and not candidate.allows_borrowing:
                continue
            # Earlier removals may have brought its queue back within its own quota.
            if not all(self._borrows_any(node, short) for node in candidate.path):
                continue
            self._ledger.remove(candidate.holder)
            removed.append(candidate)
            if fits():
                break
        return removed

    def _fill_back(self, removed: list[_Candidate], fits: Callable[[], bool]) -> None:
        """Spares those that turn out not to be in the way. The last one is, since its removal made the room."""
        for candidate in reversed(removed[:-1]):
            self._ledger.add(candidate.holder)
            if fits():
                removed.remove(candidate)
            else:
                self._ledger.remove(candidate.holder)


def _preemptible(
    policy: str, waiter: WorkloadInfo, holders: Collection[WorkloadInfo], short: set[FlavorResource]
) -> list[WorkloadInfo]:
    """The holders that the policy allows it to preempt, and that use something it is short of."""
    if policy == "Never":
        return []
    allowed = [holder for holder in holders if holder.priority < waiter.priority or policy == "Any"]
    if policy == "LowerOrNewerEqualPriority":
        equals = [holder for holder in holders if holder.priority == waiter.priority]
        allowed += [holder for holder in equals if holder.queued_at > waiter.queued_at]
    # Nothing is known of the priority of work that ktop cannot read, so no start may rest on preempting it.
    return [holder for holder in allowed if holder.job != UNSEEN and _uses_any(holder, short)]


def _uses_any(holder: WorkloadInfo, keys: set[FlavorResource]) -> bool:
    return any(amount and key in keys for key, amount in holder.usage)
