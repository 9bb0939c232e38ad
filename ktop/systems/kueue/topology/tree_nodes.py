"""The nodes of the topologies as one cohort tree needs them."""

from collections.abc import Iterator, Sequence

from ktop.model.kept import Kept
from ktop.model.system import Context
from ktop.systems.kueue.demand import FULL_SIZE, Demand, Flavors
from ktop.systems.kueue.topology.gang import Gang, Gangs
from ktop.systems.kueue.topology.occupancy import Occupancy, occupancy_in
from ktop.systems.kueue.workload_info import WorkloadInfo


class TreeNodes:
    def __init__(self, occupancy: Occupancy, flavors: frozenset[str], kept: Kept) -> None:
        self.occupancy = occupancy
        self._flavors = flavors
        self._gangs: dict[tuple[Demand, Flavors, float, bool], Gangs] = kept.table("gangs", occupancy.nodes)

    @property
    def ending(self) -> dict[str, list[str]]:
        """By job, the keys of the occupants whose end may make room for the tree's waiters."""
        return self.occupancy.ending_in(self._flavors)

    def gangs(self, demand: Demand, flavors: Flavors, shrink: float, when_healthy: bool = False) -> Gangs:
        """What must be placed before the demand gets these flavors."""
        key = demand, flavors, shrink, when_healthy
        gangs = self._gangs.get(key)
        if gangs is None:
            if shrink != FULL_SIZE and not demand.optional_pods:
                gangs = self.gangs(demand, flavors, FULL_SIZE, when_healthy)
            else:
                gangs = tuple(self._new_gangs(demand, flavors, shrink, when_healthy))
            self._gangs[key] = gangs
        return gangs

    def _new_gangs(self, demand: Demand, flavors: Flavors, shrink: float, when_healthy: bool) -> Iterator[Gang]:
        for pods in demand.topology_pods:
            for request, flavor in zip(demand.requests, flavors, strict=True):
                if request.pod_set == pods.pod_set and flavor in demand.placed_flavors:
                    yield Gang(self.occupancy.nodes.rules(flavor, pods, when_healthy), request.pods(shrink))


def tree_nodes(context: Context, waiters: Sequence[WorkloadInfo], holders: Sequence[WorkloadInfo]) -> TreeNodes | None:
    """None if no waiter must be placed, and no holder would have to be after an eviction."""
    if not waiters:
        return None
    flavors = frozenset[str]().union(*{info.demand.placed_flavors for info in (*waiters, *holders)})
    return TreeNodes(occupancy_in(context), flavors, context.kept) if flavors else None
