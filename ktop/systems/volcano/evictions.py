"""The preempt action, which makes room within a queue, and reclaim, which takes it from other queues."""

import math
from collections.abc import Callable, Sequence

from ktop.kube.quantity import add_to
from ktop.kube.shape import Shape, requests_of
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.config import EvictingAction
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.node_state import NodeState, Task
from ktop.systems.volcano.statement import Statement
from ktop.systems.volcano.victims import allowed_victims

# This keeps the play of a very large cluster to a fraction of a second.
_MOST_PODS_EXAMINED = 100_000


class Evictor:
    def __init__(self, accounting: Accounting, nodes: NodeState) -> None:
        self._accounting = accounting
        self._limits = accounting.limits
        self._rules = accounting.limits.policy.eviction
        self._nodes = nodes
        self._pods_examined = 0

    @property
    def has_given_up(self) -> bool:
        """If so, a gang that was refused might yet have found victims."""
        return self._pods_examined > _MOST_PODS_EXAMINED

    def plan(self, action: EvictingAction, gang: Gang) -> Statement | None:
        """The evictions that let all of the gang's next pods be placed, if there are any."""
        if not self._is_starving(gang) or not all(batch.shape.may_preempt for batch in gang.pending.first):
            return None
        if action == "preempt" and not self._nodes_to_preempt_on(gang):
            return None
        statement = Statement(gang, self._accounting, self._nodes)
        place = self._preempt_for if action == "preempt" else self._reclaim_for
        for shape, count in gang.pending.first:
            if not all(place(statement, shape) for _ in range(count)):
                return None
        # Reclaim does not look at the limits of a queue's parents, but allocate must still pass the pods.
        is_allocatable = statement.is_within_limits(dict.fromkeys(requests_of(gang.pending.first), 0))
        return statement if statement.victims and is_allocatable else None

    def _is_starving(self, gang: Gang) -> bool:
        if "gang" in self._rules.starving:
            return not gang.is_ready
        return bool(self._rules.starving)

    # Preempt

    def _nodes_to_preempt_on(self, gang: Gang) -> set[str]:
        needs_lower_priority = all(tier[0] == "priority" for tier in self._rules.preempt)
        return self._nodes.nodes_running(gang.queue, gang.priority if needs_lower_priority else math.inf)

    def _preempt_for(self, statement: Statement, pod: Shape) -> bool:
        """The victims must make room both on the node and in the queue."""
        gang = statement.gang

        def fits_on(node: str) -> bool:
            return statement.has_room_on(node, pod) and statement.is_within_limits(pod.requests)

        def is_candidate(task: Task) -> bool:
            spares_it = not pod.requests and bool(task.shape.requests)
            return task.gang.queue == gang.queue and task.gang is not gang and not spares_it

        if statement.is_within_limits(pod.requests):
            for node in self._nodes.with_room(gang.queue, pod):
                if statement.has_room_on(node, pod):
                    statement.place(pod, node)
                    return True
        eligible = self._nodes.nodes.eligible(gang.queue, pod.constraints)
        for node in sorted(self._nodes_to_preempt_on(gang) & eligible.keys()):
            if self.has_given_up:
                break
            victims = allowed_victims(self._rules.preempt, statement, pod, self._on(node, statement, is_candidate))
            if _evict_until(fits_on, statement, pod, node, victims):
                return True
        return False

    # Reclaim

    def _reclaim_for(self, statement: Statement, pod: Shape) -> bool:
        """It evicts only for room on a node, and looks only at nodes that run another queue's pods."""
        gang = statement.gang

        def fits_on(node: str) -> bool:
            return statement.has_room_on(node, pod)

        def is_candidate(task: Task) -> bool:
            return task.gang.queue != gang.queue and self._limits.queues[task.gang.queue].spec.reclaimable

        if not self._may_reclaim(statement, pod):
            return False
        for node in self._nodes.nodes.eligible(gang.queue, pod.constraints):
            if self.has_given_up:
                break
            if candidates := self._on(node, statement, is_candidate):
                victims = allowed_victims(self._rules.reclaim, statement, pod, candidates)
                if _evict_until(fits_on, statement, pod, node, victims):
                    return True
        return False

    def _may_reclaim(self, statement: Statement, pod: Shape) -> bool:
        """Under proportion the queue must deserve all that the pod asks, and under capacity any one resource."""
        limits, queue = self._limits, statement.gang.queue
        if not self._rules.only_for_deserved:
            return True
        if limits.policy.queue_plugin == "proportion":
            return statement.is_within_limits(pod.requests)
        for level in [queue, *limits.reclaim_ancestors(queue)]:
            held = statement.allocated(level)
            add_to(held, pod.requests)
            if level == queue and any(held[name] > limits.real_capability(queue, name) for name in pod.requests):
                return False
            if any(held[name] <= (limits.capacity_deserved(level, name) or 0) for name in pod.requests):
                return True
        return False

    # Both

    def _on(self, node: str, statement: Statement, is_candidate: Callable[[Task], bool]) -> list[Task]:
        """The pods that might be evicted. Those that the scheduler would serve last come first."""
        tasks = statement.tasks_on(node)
        self._pods_examined += 1 + len(tasks)
        candidates = [task for task in tasks if task.is_preemptable and is_candidate(task)]
        own_levels = set(self._limits.levels(statement.gang.queue))
        queue_ranks = {
            queue: (len(own_levels.intersection(self._limits.levels(queue))), self._accounting.queue_order(queue))
            for queue in {task.gang.queue for task in candidates}
        }
        gang_ranks = {gang: self._limits.job_order(gang) for gang in {task.gang for task in candidates}}
        return sorted(candidates, key=lambda task: (queue_ranks[task.gang.queue], gang_ranks[task.gang]), reverse=True)


def _evict_until(
    fits_on: Callable[[str], bool], statement: Statement, pod: Shape, node: str, victims: Sequence[Task]
) -> bool:
    """Places the pod on the node once it fits there. If it never does, nobody is evicted."""
    evicted = []
    for victim in victims:
        if fits_on(node):
            break
        statement.evict(victim)
        evicted.append(victim)
    if fits_on(node):
        statement.place(pod, node)
        return True
    for victim in evicted:
        statement.spare(victim)
    return False
