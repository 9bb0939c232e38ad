"""Which kinds of fair sharing apply in one cohort tree, as the configuration or else the queues' status shows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ktop.model.store import Store
from ktop.systems.kueue.fair_sharing.past_use import PastUse, has_one_order
from ktop.systems.kueue.fair_sharing.settings import DEFAULT_STRATEGIES, FairSharingRules, PastUseRules
from ktop.systems.kueue.objects import LocalQueue, LocalQueueName
from ktop.systems.kueue.tree import Tree, local_queues_of


class Fairness(NamedTuple):
    strategies: tuple[str, ...]
    """Empty if fair sharing between ClusterQueues is off."""
    are_strategies_assumed: bool
    ordered_by_use: frozenset[str]
    """The ClusterQueues under admission fair sharing."""
    local_queues: Mapping[LocalQueueName, LocalQueue]
    """Those that lead to them."""
    past_use_rules: PastUseRules
    are_past_use_rules_assumed: bool

    def past_use(self) -> PastUse:
        """A new copy, as the LocalQueues' status has it."""
        return PastUse(self.local_queues, self.past_use_rules)

    def knows_order_of(self, names: Iterable[LocalQueueName]) -> bool:
        """For the LocalQueues that have waiters in one ClusterQueue."""
        if not self.are_past_use_rules_assumed:
            return True
        return has_one_order(self.local_queues[name] for name in names if name in self.local_queues)


def fairness_in(store: Store, tree: Tree, rules: FairSharingRules) -> Fairness:
    # Kueue writes a share in the status of every ClusterQueue exactly while fair sharing is on.
    reports_shares = any(queue.status.share is not None for queue in tree.queues.values())
    strategies = rules.strategies
    if reports_shares and not strategies:
        strategies = DEFAULT_STRATEGIES
    # A ClusterQueue's wish to order by past use is ignored unless the configuration says how to measure that.
    may_measure_use = rules.past_use is not None or rules.is_assumed
    ordered_by_use = [name for name, queue in tree.queues.items() if queue.orders_by_usage and may_measure_use]
    local_queues = (local for name in ordered_by_use for local in local_queues_of(store, name))
    return Fairness(
        strategies=strategies,
        are_strategies_assumed=rules.is_assumed or not rules.strategies,
        ordered_by_use=frozenset(ordered_by_use),
        local_queues={LocalQueueName(local.meta.namespace, local.meta.name): local for local in local_queues},
        past_use_rules=rules.past_use or PastUseRules(),
        are_past_use_rules_assumed=rules.past_use is None,
    )
