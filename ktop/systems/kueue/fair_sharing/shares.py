"""How much of its cohort's quota a ClusterQueue or cohort borrows, which Kueue calls its dominant resource share."""

import math
from collections.abc import Iterator, Mapping
from heapq import nlargest
from typing import NamedTuple

from ktop.systems.kueue.objects import WHOLE_SHARE, FlavorAmounts, FlavorResource
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.workload_info import WorkloadInfo


class Share(NamedTuple):
    """The lower one is admitted first, and the higher one is preempted first."""

    is_infinite: bool
    """It borrows with a weight of zero. Two such shares are compared without their weights."""
    thousandths: float

    @property
    def fraction(self) -> float:
        return math.inf if self.is_infinite else self.thousandths / WHOLE_SHARE


NO_SHARE = Share(is_infinite=False, thousandths=0)


def share_of(node: ResourceNode, usage: Usage, extra: FlavorAmounts | None = None) -> Share:
    """With `extra` added to what the node uses."""
    if not node.parent:
        return NO_SHARE
    answers, question = usage.answers[node], tuple(extra.items()) if extra else ()
    share: Share | None = answers.get(question)
    if share is None:
        share = answers[question] = _new_share(node, node.parent.lendable, usage, extra)
    return share


def _new_share(node: ResourceNode, lendables: Mapping[str, int], usage: Usage, extra: FlavorAmounts | None) -> Share:
    borrowed: dict[str, int] = {}
    for key, quota in node.subtree_quota.items():
        amount = usage.of(node, key) - quota
        if extra:
            amount += extra.get(key, 0)
        if amount > 0:
            borrowed[key.resource] = borrowed.get(key.resource, 0) + amount
    largest = 0.0
    for resource, amount in borrowed.items():
        if lendable := lendables.get(resource):
            # The steps are in Kueue's order, so that shares which tie there also tie here.
            largest = max(largest, amount * WHOLE_SHARE / lendable)
    if not largest:
        return NO_SHARE
    if not node.weight:
        return Share(is_infinite=True, thousandths=largest)
    return Share(is_infinite=False, thousandths=largest / node.weight)


def shares_with(queue: ResourceNode, usage: Usage, extra: FlavorAmounts) -> Iterator[tuple[ResourceNode, Share]]:
    """Those of a ClusterQueue and of each cohort above it, if the queue used this much more."""
    for node in queue.path_to_root():
        yield node, share_of(node, usage, extra)
        extra = usage.beyond_local_quota(node, extra)


def rival_branches(one: ResourceNode, other: ResourceNode) -> tuple[ResourceNode, ResourceNode]:
    """Two ClusterQueues compete through the branches that hold them, just below the lowest cohort that has both."""
    from_the_top = zip(reversed(list(one.path_to_root())), reversed(list(other.path_to_root())), strict=False)
    return next((first, second) for first, second in from_the_top if first is not second)


class Rival(NamedTuple):
    share: Share
    node: ResourceNode


class Offer(NamedTuple):
    """What one ClusterQueue that borrows could lose to a waiter of another."""

    share: Share
    highest_final_share: Share
    """With just one of the holders gone."""
    queue: ResourceNode
    holders: list[WorkloadInfo]


Offers = dict[ResourceNode | None, list[Offer]]
"""By the cohort that the queues are in, with the highest share first."""


class Rivals:
    """Finds the member of a cohort that has the highest share, without comparing them all for each waiter."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self._highest: dict[tuple[ResourceNode, frozenset[FlavorResource]], list[Rival]] = {}

    def forget(self) -> None:
        """To be called whenever a holder comes or goes."""
        self._highest.clear()

    def beside(self, node: ResourceNode, keys: frozenset[FlavorResource] = frozenset()) -> Rival | None:
        """Among the siblings that borrow any of `keys`, or without those anything at all."""
        cohort = node.parent
        if not cohort:
            return None
        if (cohort, keys) not in self._highest:
            borrowers = [each for each in cohort.children if self._usage.borrows_any(each, keys or each.subtree_quota)]
            rivals = (Rival(share_of(each, self._usage), each) for each in borrowers)
            # The highest may be the node itself.
            self._highest[cohort, keys] = nlargest(2, rivals, key=lambda rival: rival.share)
        for rival in self._highest[cohort, keys]:
            if rival.node is not node:
                return rival
        return None
