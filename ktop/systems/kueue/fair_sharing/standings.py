"""Where each queue stands under fair sharing, for its row."""

from ktop.model.queues import FairShare
from ktop.systems.kueue.fair_sharing.past_use import past_use_of
from ktop.systems.kueue.fair_sharing.shares import share_of
from ktop.systems.kueue.objects import COHORTS, LocalQueue
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.snapshot import Snapshot


def borrowed_share(snapshot: Snapshot, usage: Usage, node: ResourceNode, reported: float | None) -> FairShare | None:
    """For a ClusterQueue or a cohort. The top of a tree competes with nobody."""
    if not snapshot.fairness.strategies or not node.parent:
        return None
    # Without the Cohorts, what there is to borrow is not known.
    share = reported if snapshot.unreadable_kind is COHORTS else share_of(node, usage).fraction
    return FairShare(basis="borrowed", share=share, weight=node.weight)


def past_use_share(snapshot: Snapshot, local: LocalQueue) -> FairShare | None:
    fairness = snapshot.fairness
    consumed = local.status.consumed
    if local.cluster_queue in snapshot.tree.queues:
        is_measured = local.cluster_queue in fairness.ordered_by_use
    else:
        # The ClusterQueue cannot be read, and the status is all that tells of admission fair sharing.
        is_measured = consumed is not None
    if not is_measured:
        return None
    share = None
    # Several resources cannot be added up without their weights.
    has_one_resource = consumed is not None and sum(map(bool, consumed.values())) <= 1
    if has_one_resource or not fairness.are_past_use_rules_assumed:
        share = past_use_of(local, fairness.past_use_rules)
    return FairShare(basis="past-use", share=share, weight=local.weight)
