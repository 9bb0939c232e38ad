"""What to add to a job's explanation when fair sharing decides that it waits, or whom it preempts."""

from collections.abc import Sequence
from functools import cached_property

from ktop.model.reasons import Shortage
from ktop.model.wording import Phrase
from ktop.systems.kueue.fair_sharing import wording
from ktop.systems.kueue.fair_sharing.shares import NO_SHARE, Rivals, rival_branches, share_of, shares_with
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource
from ktop.systems.kueue.quota import Usage
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.workload_info import WorkloadInfo


class FairNotes:
    def __init__(self, snapshot: Snapshot, usage: Usage) -> None:
        self._snapshot = snapshot
        self._fairness = snapshot.fairness
        self._nodes = snapshot.tree.nodes
        self._usage = usage
        self._past_use = snapshot.fairness.past_use()
        self._rivals = Rivals(usage)

    def on_preempting(
        self, waiter: WorkloadInfo, flavors: FlavorAmounts, victims: Sequence[WorkloadInfo]
    ) -> Phrase | None:
        queue = self._nodes[waiter.cluster_queue]
        others = [victim.cluster_queue for victim in victims if victim.cluster_queue != waiter.cluster_queue]
        # A queue that stays within its own quota takes that back whatever the shares are.
        if not self._fairness.strategies or not others or share_of(queue, self._usage, flavors) == NO_SHARE:
            return None
        own_branch, rival = rival_branches(queue, self._nodes[others[0]])
        return wording.preempts_by_share(own_branch.name, rival.name)

    def on_shortfall(self, waiter: WorkloadInfo, shortfall: Sequence[Shortage]) -> Phrase | None:
        """For a job that must borrow, and whose queue may preempt those that have borrowed already."""
        policy = self._snapshot.tree.queues[waiter.cluster_queue].preemption.reclaim_within_cohort
        if not self._fairness.strategies or policy == "Never" or not shortfall:
            return None
        flavor = shortfall[0].flavor or ""
        extra = {FlavorResource(flavor, each.resource): each.need or 0 for each in shortfall if each.flavor == flavor}
        for node, own_share in shares_with(self._nodes[waiter.cluster_queue], self._usage, extra):
            if own_share == NO_SHARE:
                break
            if rival := self._rivals.beside(node, frozenset(extra)):
                return wording.limited_by_share(node.name, own_share.fraction, rival.node.name, rival.share.fraction)
        return None

    def on_order(self, waiter: WorkloadInfo, loses_to_another_queue: bool) -> Phrase | None:
        """For a job that has room, and does not get it."""
        if loses_to_another_queue and self._fairness.strategies:
            return wording.LOWEST_SHARE_FIRST
        if waiter.cluster_queue not in self._fairness.ordered_by_use:
            return None
        has_used_more = self._past_use.of(waiter.local_queue) > self._least_used[waiter.cluster_queue]
        return wording.least_used_first(waiter.cluster_queue) if has_used_more else None

    @cached_property
    def _least_used(self) -> dict[str, float]:
        """By ClusterQueue, the lowest past use of a LocalQueue that has a waiter."""
        least: dict[str, float] = {}
        for waiter in self._snapshot.waiters:
            past_use = self._past_use.of(waiter.local_queue)
            least[waiter.cluster_queue] = min(past_use, least.get(waiter.cluster_queue, past_use))
        return least
