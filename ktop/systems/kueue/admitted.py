"""The Workloads that hold a tree's quota during a play."""

from collections.abc import Sequence

from ktop.systems.kueue.fair_sharing.past_use import PastUse
from ktop.systems.kueue.ledger import Ledger
from ktop.systems.kueue.tree import Tree
from ktop.systems.kueue.workload_info import WorkloadInfo


class Admitted:
    """It keeps the ledger and the past use in step. Its dictionaries of None serve as sets that keep their order."""

    def __init__(self, tree: Tree, ledger: Ledger, past_use: PastUse) -> None:
        self.by_queue: dict[str, dict[WorkloadInfo, None]] = {name: {} for name in tree.nodes}
        self.by_job: dict[str, list[WorkloadInfo]] = {}
        self.departing: dict[WorkloadInfo, None] = {}
        """Those that Kueue is evicting, or will evict on a timer."""
        self._ledger = ledger
        self._past_use = past_use

    def __contains__(self, holder: WorkloadInfo) -> bool:
        return holder in self.by_queue[holder.cluster_queue]

    def add(self, holder: WorkloadInfo) -> None:
        self._enter(holder)
        self._ledger.add(holder)

    def remove(self, holder: WorkloadInfo) -> None:
        self._strike_out(holder)
        self._ledger.remove(holder)

    def add_all(self, holders: Sequence[WorkloadInfo]) -> None:
        for holder in holders:
            self._enter(holder)
        self._ledger.add_all(holders)

    def remove_all(self, holders: Sequence[WorkloadInfo]) -> None:
        for holder in holders:
            self._strike_out(holder)
        self._ledger.remove_all(holders)

    def _enter(self, holder: WorkloadInfo) -> None:
        self.by_queue[holder.cluster_queue][holder] = None
        self.by_job.setdefault(holder.job, []).append(holder)
        if holder.departure or holder.is_evicted:
            self.departing[holder] = None
        self._past_use.hold(holder)

    def _strike_out(self, holder: WorkloadInfo) -> None:
        del self.by_queue[holder.cluster_queue][holder]
        self.by_job[holder.job].remove(holder)
        if not self.by_job[holder.job]:
            del self.by_job[holder.job]
        self.departing.pop(holder, None)
        self._past_use.release(holder)

    def has_old_slice_of(self, waiter: WorkloadInfo) -> bool:
        return any(holder.key == waiter.replaces for holder in self.by_job.get(waiter.job, ()))
