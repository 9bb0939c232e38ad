"""The next pods that an enqueued gang can get, in free room or by evicting others."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.kube.shape import PodBatch
from ktop.model.packing import Binding
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.evictions import Evictor
from ktop.systems.volcano.gang import Gang, Pods
from ktop.systems.volcano.node_state import NodeState, Task
from ktop.systems.volcano.policy import EvictingAction

# Volcano ranks the gangs again after every pod. A gang with this many gets two at a turn, and so on.
_PODS_FOR_A_LARGER_STEP = 32


class Step(NamedTuple):
    """The pods that a gang is about to get, where they go, and who must leave."""

    pods: Pods
    bindings: Sequence[Binding]
    victims: dict[Gang, list[Task]]


NO_STEP = Step((), (), {})


class StepFinder:
    """It changes nothing. Without `nodes`, any pod that its queue has room for is placed, and nobody is evicted."""

    def __init__(self, accounting: Accounting, nodes: NodeState | None) -> None:
        self._accounting = accounting
        self._nodes = nodes
        self._evictor = Evictor(accounting, nodes) if nodes else None

    @property
    def gave_up_evicting(self) -> bool:
        return self._evictor is not None and self._evictor.has_given_up

    def by_allocating(self, gang: Gang) -> Step | None:
        if gang.is_placed and gang.is_ready:
            return self._step_beyond_minimum(gang)
        return None if self._accounting.allocate_shortfall(gang) else self._step_for(gang, gang.pending.first)

    def by_evicting(self, action: EvictingAction, gang: Gang) -> Step | None:
        statement = self._evictor.plan(action, gang) if self._evictor else None
        return Step(gang.pending.first, statement.bindings, statement.victims) if statement else None

    def _step_for(self, gang: Gang, pods: Pods) -> Step | None:
        if not self._nodes or gang.skips_nodes:
            return Step(pods, (), {})
        bindings = self._nodes.choose(gang.queue, pods)
        is_whole = sum(binding.pods for binding in bindings) == sum(batch.pods for batch in pods)
        return Step(pods, bindings, {}) if is_whole else None

    def _step_beyond_minimum(self, gang: Gang) -> Step | None:
        most = 1 + gang.placed // _PODS_FOR_A_LARGER_STEP
        for batch in gang.pending.all():
            fitting = min(most, self._accounting.count_allocatable(gang.queue, batch))
            for count in (fitting, 1) if fitting > 1 else (fitting,):
                if count and (step := self._step_for(gang, (PodBatch(batch.shape, count),))):
                    return step
        return None

    def nodes_have_room(self, gang: Gang) -> bool:
        if not self._nodes or gang.skips_nodes or gang.cannot_run:
            return True
        return self._nodes.nodes.may_fit(gang.queue, gang.pending.first, self._nodes.free)
