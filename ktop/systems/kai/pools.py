"""A node pool: its nodes, and the pods on them that are in none of its queues."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from ktop.kube.pod import Pod
from ktop.kube.selectors import Requirement
from ktop.model.placement import Placement
from ktop.model.system import Context
from ktop.systems.kai.fractions import is_reservation, shared_gpus_of
from ktop.systems.kai.names import DEFAULT_POOL, POOL_LABEL, SCHEDULER_NAME
from ktop.systems.kai.quantities import NOTHING, Quantities, quantities_of, sum_of


@lru_cache(maxsize=64)
def in_pool(pool: str) -> Requirement:
    if pool == DEFAULT_POOL:
        return Requirement(POOL_LABEL, "DoesNotExist")
    return Requirement(POOL_LABEL, "In", (pool,))


class Pool:
    def __init__(self, name: str, members: Collection[str], context: Context) -> None:
        """`members` are the uids of the jobs in its queues."""
        self.placement = Placement(context.store)
        self.nodes = {
            key: node for key, node in self.placement.nodes.items() if in_pool(name).matches(node.meta.labels)
        }
        self._context = context
        self._members = members
        self.other_pods: defaultdict[str, list[Pod]] = defaultdict(list)
        """By job, the pods on its nodes that its queues are not charged for. Those of members are being deleted."""
        for uid, job in context.all_jobs.items():
            for pod in job.members.pods:
                if pod.node in self.nodes and pod.live and (pod.meta.deleting or uid not in members):
                    self.other_pods[f"{uid}/leaving" if pod.meta.deleting else uid].append(pod)
        ready = (quantities_of(node.allocatable) for node in self.nodes.values() if not node.outage)
        self.total = sum_of(ready).beyond(sum_of(map(self.taken_from_total_by, self.other_pods)))
        """What its queues share."""

    def taken_from_total_by(self, uid: str) -> Quantities:
        """Only the pods of other schedulers count."""
        taken = NOTHING
        for pod in self.other_pods.get(uid, ()):
            if pod.shape.scheduler != SCHEDULER_NAME and not is_reservation(pod) and not self.nodes[pod.node].outage:
                taken = taken.plus(quantities_of(pod.shape.requests))
        return taken

    def staying(self) -> set[str]:
        """The jobs that never leave. A reservation pod leaves with the last pod that shares its GPU."""
        jobs = self._context.all_jobs
        staying = {uid for uid in self._members if jobs[uid].stays()}
        shared_for_good = {gpu for uid in staying for pod in jobs[uid].members.pods for gpu in shared_gpus_of(pod)}
        for uid, pods in self.other_pods.items():
            if uid in jobs and is_reservation(pods[0]):
                if not shared_for_good.isdisjoint(shared_gpus_of(pods[0])):
                    staying.add(uid)
            elif uid in jobs and self._context.stays(jobs[uid]):
                staying.add(uid)
        return staying
