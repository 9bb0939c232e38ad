"""One scheduling cycle: Kueue assigns flavors to the head of every ClusterQueue, then tries the heads one by one."""

from collections.abc import Iterable

from ktop.systems.kueue.fair_sharing.tournament import Entry, tournament
from ktop.systems.kueue.flavor_assigner import Assignment
from ktop.systems.kueue.ledger import Ledger
from ktop.systems.kueue.objects import FlavorAmounts
from ktop.systems.kueue.topology.gang import Gangs
from ktop.systems.kueue.tree import Tree
from ktop.systems.kueue.workload_info import WorkloadInfo


class Cycle:
    def __init__(self, tree: Tree, ledger: Ledger) -> None:
        self.assignments: dict[WorkloadInfo, Assignment | None] = {}
        """By head, until the cycle ends."""
        self.victims: list[WorkloadInfo] = []
        self.has_new_head = False
        self.set_aside: dict[WorkloadInfo, FlavorAmounts] = {}
        """The heads that could not be admitted, with the quota that each keeps from those after it."""
        self._tree = tree
        self._ledger = ledger
        self._keeps_nodes = False

    def heads_in_order(self, is_fair: bool) -> Iterable[WorkloadInfo]:
        if not is_fair or not self._tree.top:
            return sorted(self.assignments, key=self._least_borrowing_first)
        entries = {
            self._tree.nodes[head.cluster_queue]: Entry(head, assignment.usage if assignment else {})
            for head, assignment in self.assignments.items()
        }
        return tournament(self._tree.top, entries, self._ledger.usage)

    def _least_borrowing_first(self, head: WorkloadInfo) -> tuple[int, tuple[int, float, str]]:
        assignment = self.assignments[head]
        return assignment.borrowing if assignment else 0, head.rank

    def set_room_aside(self, head: WorkloadInfo, amounts: FlavorAmounts, gangs: Gangs) -> None:
        nodes = self._ledger.nodes
        # It keeps the nodes that it would get if they were empty. That lasts only where it stays the head.
        keeps_nodes = bool(gangs) and self._tree.queues[head.cluster_queue].is_strict_fifo
        if nodes and keeps_nodes:
            nodes.set(head.key, nodes.place_without_workloads(gangs))
            self._keeps_nodes = True
        if keeps_nodes or any(amounts.values()):
            self._ledger.usage.add(self._tree.nodes[head.cluster_queue], amounts.items())
            self.set_aside[head] = amounts

    def keeps_off_nodes(self, assignment: Assignment) -> bool:
        """Whether a head has set aside the nodes that it needs, and will do so again in every cycle."""
        return self._keeps_nodes and not self.has_new_head and not self._ledger.has_nodes_for(assignment.gangs)

    def end(self) -> None:
        """Gives back what was set aside."""
        self.assignments = {}
        for head, amounts in self.set_aside.items():
            self._ledger.usage.remove(self._tree.nodes[head.cluster_queue], amounts.items())
            if self._ledger.nodes and self._keeps_nodes:
                self._ledger.nodes.set(head.key, ())
