"""Whom a Workload preempts under fair sharing: each time from the branch of the tree that has the highest share."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from heapq import merge
from typing import NamedTuple

from ktop.systems.kueue.fair_sharing.settings import FINAL_SHARE
from ktop.systems.kueue.fair_sharing.shares import Offer, Offers, Share, rival_branches, share_of, shares_with
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource
from ktop.systems.kueue.preemptor import Preemptor, TreeState, Trial, lowest_and_latest
from ktop.systems.kueue.queue_wire import Preemption
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.workload_info import WorkloadInfo

_Candidates = dict[ResourceNode, deque[WorkloadInfo]]
"""By ClusterQueue, each in the order in which they would be preempted."""


class FairPreemptor(Preemptor):
    def __init__(self, queue: ResourceNode, policy: Preemption, state: TreeState, strategies: tuple[str, ...]) -> None:
        super().__init__(queue, policy, state)
        self._strategies = strategies
        self.has_used_a_strategy = False
        """Until it has, other strategies would have found the same victims."""

    @property
    def may_preempt_to_borrow(self) -> bool:
        return super().may_preempt_to_borrow or self._policy.reclaim_within_cohort != "Never"

    def _search(self, trial: Trial) -> list[WorkloadInfo]:
        own = self._preemptible_in(trial.queue, trial)
        if not own and not self._may_take_from_others(trial):
            return []
        candidates = self._candidates(trial, own)
        if not candidates:
            return []
        search = _Search(trial, self._usage)
        spared = search.first_pass(candidates, self._strategies[0])
        if len(self._strategies) > 1:
            search.second_pass(spared)
        self.has_used_a_strategy = self.has_used_a_strategy or search.has_used_a_strategy
        return trial.finish()

    def _may_take_from_others(self, trial: Trial) -> bool:
        """No strategy lets the highest share preempt, which in a full cohort spares most waiters the search."""
        if self._policy.reclaim_within_cohort == "Never":
            return False
        if _stays_within_quota(trial, self._usage):
            return True
        return self._has_rival_as_high(trial.needed)

    def may_take_from_cohort(self, key: FlavorResource, amount: int) -> bool:
        if self._policy.reclaim_within_cohort == "Never":
            return False
        return not self._usage.borrows(self._queue, key, amount) or self._has_rival_as_high({key: amount})

    def _has_rival_as_high(self, needed: FlavorAmounts) -> bool:
        node = self._queue
        while node.parent:
            rival = self._state.rivals.beside(node)
            if rival and share_of(node, self._usage, needed) <= rival.share:
                return True
            node, needed = node.parent, self._usage.beyond_local_quota(node, needed)
        return False

    def _candidates(self, trial: Trial, own: list[WorkloadInfo]) -> _Candidates:
        by_queue = {trial.queue: own} if own else {}
        for cohort, offers in self._offers(trial).items():
            is_decided_by_shares = cohort is trial.queue.parent and not _stays_within_quota(trial, self._usage)
            for offer in self._within_reach(offers, trial, own) if is_decided_by_shares else offers:
                if offer.queue is not trial.queue:
                    by_queue[offer.queue] = offer.holders
        return {queue: deque(sorted(holders, key=self._order_in_queue)) for queue, holders in by_queue.items()}

    def _offers(self, trial: Trial) -> Offers:
        policy = self._policy.reclaim_within_cohort
        if policy == "Never":
            return {}
        key = policy, trial.waiter.priority, frozenset(trial.short)
        if key not in self._state.offers:
            by_cohort: Offers = {}
            for offer in sorted(self._new_offers(trial, key), key=lambda offer: offer.share, reverse=True):
                by_cohort.setdefault(offer.queue.parent, []).append(offer)
            self._state.offers[key] = by_cohort
        return self._state.offers[key]

    def _new_offers(self, trial: Trial, question: Hashable) -> Iterator[Offer]:
        """Most queues have the same holders as when they were last asked."""
        for queue in self._state.preemptible:
            answers = self._usage.answers[queue]
            if question not in answers:
                answers[question] = self._offer_of(queue, trial)
            if offer := answers[question]:
                yield offer

    def _offer_of(self, queue: ResourceNode, trial: Trial) -> Offer | None:
        usage = self._usage
        if not usage.borrows_any(queue, trial.short):
            return None
        if not (holders := self._allowed_in(queue, self._policy.reclaim_within_cohort, trial)):
            return None
        final_share = max(share_of(queue, usage, _less({}, [holder])) for holder in holders)
        return Offer(share_of(queue, usage), final_share, queue, holders)

    def _within_reach(self, siblings: list[Offer], trial: Trial, own: list[WorkloadInfo]) -> Iterator[Offer]:
        """Leaves out those that the strategies would spare whatever else is preempted, as they do most of a cohort."""
        lowest_share = share_of(trial.queue, self._usage, _less(trial.needed, own))
        goes_by_initial_share = self._strategies != (FINAL_SHARE,)
        for offer in siblings:
            if lowest_share > offer.share:
                return
            if lowest_share <= offer.highest_final_share or (goes_by_initial_share and lowest_share < offer.share):
                yield offer
            else:
                self.has_used_a_strategy = True

    def _order_in_queue(self, holder: WorkloadInfo) -> tuple[bool, float, tuple[int, float, str]]:
        return not holder.is_evicted, -self._state.past_use.of(holder.local_queue), lowest_and_latest(holder)


def _less(amounts: FlavorAmounts, holders: Iterable[WorkloadInfo]) -> FlavorAmounts:
    left = dict(amounts)
    for holder in holders:
        for key, amount in holder.usage:
            left[key] = left.get(key, 0) - amount
    return left


def _stays_within_quota(trial: Trial, usage: Usage) -> bool:
    """Then the waiter only takes back what its queue has lent, and the shares do not matter."""
    return not any(usage.borrows(trial.queue, key, trial.needed[key]) for key in trial.short)


class _Target(NamedTuple):
    """The ClusterQueue that one child of a cohort offers. The lowest is taken first."""

    negated_share: tuple[bool, float]
    tie_break: tuple[object, ...]
    queue: ResourceNode

    def order(self) -> tuple[object, ...]:
        return self.negated_share, self.tie_break


class _Search:
    def __init__(self, trial: Trial, usage: Usage) -> None:
        self.has_used_a_strategy = False
        self._trial = trial
        self._usage = usage
        self._own_path = list(trial.queue.path_to_root())
        self._has_room = False

    def first_pass(self, candidates: _Candidates, strategy: str) -> _Candidates:
        """Returns those that the strategy spared."""
        trial = self._trial
        spared = defaultdict[ResourceNode, deque[WorkloadInfo]](deque)
        stays_within_quota = _stays_within_quota(trial, self._usage)
        for queue in self._targets(candidates):
            if queue is trial.queue or stays_within_quota:
                trial.remove(candidates[queue].popleft())
            elif not self._remove_one_by(strategy, queue, candidates[queue], spared[queue]):
                continue
            if trial.fits():
                self._has_room = True
                break
        return spared

    def second_pass(self, candidates: _Candidates) -> None:
        """Takes at most one more from each queue, even if that leaves its share below the waiter's."""
        if self._has_room:
            return
        for queue in self._targets(candidates):
            holder = candidates.pop(queue)[0]
            own_branch, rival = rival_branches(self._trial.queue, queue)
            if self._share(own_branch) < self._share(rival):
                self.has_used_a_strategy = True
                self._trial.remove(holder)
                if self._trial.fits():
                    return

    def _remove_one_by(
        self, strategy: str, queue: ResourceNode, holders: deque[WorkloadInfo], spared: deque[WorkloadInfo]
    ) -> bool:
        """Removes the first of the holders that the strategy allows, and moves those before it to `spared`."""
        own_branch, rival = rival_branches(self._trial.queue, queue)
        own_share, initial_share = self._share(own_branch), self._share(rival)
        while holders and own_share <= initial_share:
            holder = holders.popleft()
            self._trial.remove(holder)
            is_allowed = own_share <= self._share(rival) if strategy == FINAL_SHARE else own_share < initial_share
            # Another strategy may allow what this one does not.
            self.has_used_a_strategy = True
            if is_allowed:
                return True
            self._trial.put_back(holder)
            spared.append(holder)
        spared.extend(holders)
        holders.clear()
        return False

    def _share(self, node: ResourceNode) -> Share:
        """As if the waiter had been admitted."""
        if node not in self._own_path:
            return share_of(node, self._usage)
        return dict(shares_with(self._trial.queue, self._usage, self._trial.needed))[node]

    def _targets(self, candidates: _Candidates) -> Iterator[ResourceNode]:
        """The caller must take at least one candidate from each queue before it asks for the next."""
        return (target.queue for target in self._targets_in(self._own_path[-1], candidates))

    def _targets_in(self, node: ResourceNode, candidates: _Candidates) -> Iterator[_Target]:
        # A removal changes only the shares on the victim's path, and `merge` asks just that child for a new target.
        children = (child for child in node.children if child.children or child in candidates)
        from_below = merge(*(self._targets_in(child, candidates) for child in children), key=_Target.order)
        while node in self._own_path or self._usage.borrows_any(node, node.subtree_quota):
            if holders := candidates.get(node):
                first = holders[0]
                tie_break = (not first.is_evicted, node is self._trial.queue, lowest_and_latest(first))
                yield self._target(node, node, tie_break)
            elif target := next(from_below, None):
                # An empty tie-break puts a cohort before a ClusterQueue of the same share.
                yield self._target(node, target.queue, tie_break=())
            else:
                return

    def _target(self, node: ResourceNode, queue: ResourceNode, tie_break: tuple[object, ...]) -> _Target:
        share = self._share(node)
        return _Target((not share.is_infinite, -share.thousandths), tie_break, queue)
