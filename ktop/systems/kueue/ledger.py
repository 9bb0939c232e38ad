"""What the holders of one tree take of its quota and of the nodes, and the one test of whether a waiter fits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ktop.systems.kueue.objects import FlavorAmounts
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.topology.gang import Gangs
from ktop.systems.kueue.topology.ledger import NodeLedger
from ktop.systems.kueue.workload_info import WorkloadInfo, usage_by_queue


class Ledger:
    def __init__(self, queues: Mapping[str, ResourceNode], nodes: NodeLedger | None) -> None:
        self.usage = Usage()
        self.nodes = nodes
        """None unless some Workload of the tree is placed by topology."""
        self.revision = 0
        """Goes up whenever a holder comes or goes, and not for what is only set aside during a cycle."""
        self._queues = queues

    def add(self, holder: WorkloadInfo) -> None:
        self.revision += 1
        self.usage.add(self._queues[holder.cluster_queue], holder.usage)
        if self.nodes:
            self.nodes.set(holder.key, self.nodes.charges_of(holder))

    def remove(self, holder: WorkloadInfo) -> None:
        self.revision += 1
        self.usage.remove(self._queues[holder.cluster_queue], holder.usage)
        if self.nodes:
            self.nodes.set(holder.key, ())

    def add_all(self, holders: Sequence[WorkloadInfo]) -> None:
        """As `add`, but each queue's total goes up the tree only once."""
        self.revision += 1
        for name, total in usage_by_queue(holders).items():
            self.usage.add(self._queues[name], total.items())
        if self.nodes:
            for holder in holders:
                self.nodes.set(holder.key, self.nodes.charges_of(holder))

    def remove_all(self, holders: Sequence[WorkloadInfo]) -> None:
        self.revision += 1
        for name, total in usage_by_queue(holders).items():
            self.usage.remove(self._queues[name], total.items())
        if self.nodes:
            for holder in holders:
                self.nodes.set(holder.key, ())

    @contextmanager
    def without(self, holders: Sequence[WorkloadInfo]) -> Iterator[None]:
        for holder in holders:
            self.remove(holder)
        yield
        for holder in holders:
            self.add(holder)

    def fits(self, queue: ResourceNode, amounts: FlavorAmounts, gangs: Gangs, may_borrow: bool = True) -> bool:
        if not self.usage.fits(queue, amounts.items()):
            return False
        if not may_borrow and any(self.usage.borrows(queue, key, amount) for key, amount in amounts.items()):
            return False
        return self.has_nodes_for(gangs)

    def fits_without(
        self, victims: Sequence[WorkloadInfo], queue: ResourceNode, amounts: FlavorAmounts, gangs: Gangs
    ) -> bool:
        if not victims:
            return self.fits(queue, amounts, gangs)
        with self.without(victims):
            return self.fits(queue, amounts, gangs)

    def has_nodes_for(self, gangs: Gangs) -> bool:
        return not gangs or self.nodes is None or self.nodes.fits(gangs)
