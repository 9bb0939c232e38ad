"""Whom a Workload preempts to get its flavors, by Kueue's classical algorithm."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ktop.systems.kueue.objects import FlavorResource
from ktop.systems.kueue.preemptor import Preemptor, Trial, lowest_and_latest
from ktop.systems.kueue.quota import ResourceNode
from ktop.systems.kueue.workload_info import WorkloadInfo, usage_by_queue


class _Candidate(NamedTuple):
    holder: WorkloadInfo
    path: Sequence[ResourceNode] = ()
    """Its queue, and the cohorts above that which the preemptor is not in. Empty for the preemptor's own queue."""
    is_reclaimed: bool = False
    """It uses quota that the preemptor's queue, or a cohort which it is not in, has lent."""
    allows_borrowing: bool = True
    """It may be preempted even if the preemptor ends up borrowing."""


class ClassicalPreemptor(Preemptor):
    def may_take_from_cohort(self, key: FlavorResource, amount: int) -> bool:
        if self._policy.reclaim_within_cohort == "Never":
            return False
        if self.may_preempt_to_borrow:
            return True
        lender = self._usage.lender(self._queue, key, amount)
        return lender is not None and lender.parent is not None

    def _search(self, trial: Trial) -> list[WorkloadInfo]:
        in_queue = [_Candidate(holder) for holder in self._preemptible_in(trial.queue, trial)]
        must_borrow = self._borrows_even_without(in_queue, trial)
        in_cohort = list(self._candidates_in_cohort(trial, must_borrow))
        candidates = sorted([*in_queue, *in_cohort], key=self._preemption_order)
        for may_borrow in (True,) if must_borrow else self._attempts(trial, in_cohort):
            self._remove_until_it_fits(trial, candidates, may_borrow)
            if victims := trial.finish(may_borrow):
                return victims
        return []

    def _borrows_even_without(self, in_queue: Sequence[_Candidate], trial: Trial) -> bool:
        freed = usage_by_queue(candidate.holder for candidate in in_queue).get(trial.queue.name, {})
        return any(
            self._usage.borrows(trial.queue, key, amount - freed.get(key, 0)) for key, amount in trial.needed.items()
        )

    def _attempts(self, trial: Trial, in_cohort: Sequence[_Candidate]) -> tuple[bool, ...]:
        """Whether the waiter may borrow, in each attempt. Without borrowing it has more candidates."""
        if not in_cohort:
            return (True,)
        if self.may_preempt_to_borrow:
            return (True, False)
        if self._has_used_its_quota(trial):
            return (True,)
        return (True, False) if any(candidate.is_reclaimed for candidate in in_cohort) else (False, True)

    def _has_used_its_quota(self, trial: Trial) -> bool:
        return any(self._usage.of(trial.queue, key) >= trial.queue.subtree_quota.get(key, 0) for key in trial.short)

    def _candidates_in_cohort(self, trial: Trial, must_borrow: bool) -> Iterator[_Candidate]:
        if self._policy.reclaim_within_cohort == "Never":
            return
        needed = trial.needed
        is_reclaiming = False
        for node in trial.queue.path_to_root():
            # Once the quota of this subtree covers all that is needed, the waiter only takes back what was lent.
            is_reclaiming = is_reclaiming or not any(self._usage.borrows(node, *item) for item in needed.items())
            needed = self._usage.beyond_local_quota(node, needed)
            if (
                not is_reclaiming
                and not self.may_preempt_to_borrow
                and (must_borrow or self._has_used_its_quota(trial))
            ):
                continue
            for borrower, path in self._borrowers_beside(node, trial.short):
                for holder in self._preemptible_in(borrower, trial):
                    allows_borrowing = is_reclaiming or self._yields_to_a_borrower(holder, trial.waiter)
                    yield _Candidate(holder, path, is_reclaimed=is_reclaiming, allows_borrowing=allows_borrowing)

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
        if self._usage.borrows_any(node, short):
            path = [node, *above]
            yield node, path
            for child in node.children:
                yield from self._borrowers_from(child, path, short)

    def _yields_to_a_borrower(self, holder: WorkloadInfo, waiter: WorkloadInfo) -> bool:
        if not self.may_preempt_to_borrow or holder.priority >= waiter.priority:
            return False
        threshold = self._policy.borrow_within_cohort.max_priority_threshold
        return threshold is None or holder.priority <= threshold

    def _preemption_order(self, candidate: _Candidate) -> tuple[bool, bool, bool, float, tuple[int, float, str]]:
        """First those already evicted, then those on reclaimed quota, and last those of the waiter's own queue."""
        holder = candidate.holder
        is_in_own_queue = not candidate.path
        past_use = self._state.past_use.of(holder.local_queue) if is_in_own_queue else 0
        return not holder.is_evicted, not candidate.is_reclaimed, is_in_own_queue, -past_use, lowest_and_latest(holder)

    def _remove_until_it_fits(self, trial: Trial, candidates: Sequence[_Candidate], may_borrow: bool) -> None:
        for candidate in candidates:
            if may_borrow and not candidate.allows_borrowing:
                continue
            # Earlier removals may have brought its queue back within its own quota.
            if not all(self._usage.borrows_any(node, trial.short) for node in candidate.path):
                continue
            trial.remove(candidate.holder)
            if trial.fits(may_borrow):
                return
