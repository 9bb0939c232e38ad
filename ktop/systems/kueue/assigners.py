"""The flavor assigners of all of a tree's ClusterQueues, with their answers for as long as those hold."""

from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.fair_sharing.preemption import FairPreemptor
from ktop.systems.kueue.flavor_assigner import Assignment, FlavorAssigner
from ktop.systems.kueue.preemption import ClassicalPreemptor
from ktop.systems.kueue.preemptor import Preemptor, TreeState
from ktop.systems.kueue.topology.tree_nodes import TreeNodes
from ktop.systems.kueue.tree import Tree
from ktop.systems.kueue.workload_info import WorkloadInfo


class Assigners:
    def __init__(self, tree: Tree, state: TreeState, strategies: tuple[str, ...], nodes: TreeNodes | None) -> None:
        self._state = state
        self._preemptors: dict[str, Preemptor] = {}
        self._assigners: dict[str, FlavorAssigner] = {}
        self._assignments: dict[tuple[Demand, int], Assignment | None] = {}
        for name, queue in tree.queues.items():
            preemptor: Preemptor
            if strategies:
                preemptor = FairPreemptor(tree.nodes[name], queue.preemption, state, strategies)
            else:
                preemptor = ClassicalPreemptor(tree.nodes[name], queue.preemption, state)
            self._preemptors[name] = preemptor
            self._assigners[name] = FlavorAssigner(queue, tree.nodes[name], state.ledger, preemptor, nodes)

    def of(self, cluster_queue: str) -> FlavorAssigner:
        return self._assigners[cluster_queue]

    def preemptor_of(self, cluster_queue: str) -> Preemptor:
        return self._preemptors[cluster_queue]

    def assign(self, waiter: WorkloadInfo) -> Assignment | None:
        """Waiters that ask the same share one."""
        key = waiter.demand, waiter.priority
        if key not in self._assignments:
            self._assignments[key] = self._assigners[waiter.cluster_queue].assign(waiter)
        return self._assignments[key]

    def forget(self) -> None:
        """To be called whenever a holder comes or goes."""
        self._assignments.clear()
        self._state.rivals.forget()
        self._state.offers.clear()

    @property
    def have_used_a_strategy(self) -> bool:
        return any(isinstance(each, FairPreemptor) and each.has_used_a_strategy for each in self._preemptors.values())
