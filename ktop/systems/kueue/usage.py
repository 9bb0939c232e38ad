"""What a tree's quota is used for now, including the use that only a ClusterQueue's status tells of."""

from functools import partial

from ktop.model.system import UNSEEN
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.quota import Usage
from ktop.systems.kueue.shortages import Room
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.workload import WORKLOADS
from ktop.systems.kueue.workload_info import WorkloadInfo, usage_by_queue


class PresentUsage(Usage):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._snapshot = snapshot
        self._nodes = snapshot.tree.nodes
        self.holders: list[WorkloadInfo] = []

        for name, total in usage_by_queue(snapshot.holders).items():
            self.add(self._nodes[name], total.items())
        # The status still counts the jobs that have ended, so it is compared before they are taken out.
        unseen = self._unseen_holders()
        for holder in snapshot.holders:
            if self._has_ended(holder):
                self.remove(self._nodes[holder.cluster_queue], holder.usage)
            else:
                self.holders.append(holder)
        for holder in unseen:
            self.add(self._nodes[holder.cluster_queue], holder.usage)
            self.holders.append(holder)

    def room_in(self, cluster_queue: str) -> Room:
        return partial(self.available, self._nodes[cluster_queue])

    def _unseen_holders(self) -> list[WorkloadInfo]:
        """Whatever a queue reports beyond the holders in sight belongs to work that cannot be read, and may end."""
        if self._snapshot.store.has_all(WORKLOADS):
            return []
        holders = []
        for name, queue in self._snapshot.tree.queues.items():
            reserved = queue.status.reserved or {}
            differences = {key: total - self.of(self._nodes[name], key) for key, total in reserved.items()}
            if usage := [(key, amount) for key, amount in differences.items() if amount > 0]:
                demand = Demand(namespace_matches=None)
                holders.append(WorkloadInfo(job=UNSEEN, key=UNSEEN, cluster_queue=name, demand=demand, usage=usage))
        return holders

    def _has_ended(self, holder: WorkloadInfo) -> bool:
        """Kueue frees a finished job's quota at once. If it has not, it is down, and its waiters show as stalled."""
        job = self._snapshot.context.all_jobs[holder.job]
        return job.state == "finished" and not self._snapshot.context.stays(job)
