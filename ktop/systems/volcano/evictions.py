"""The preempt action, which makes room within a queue, and reclaim, which takes it from other queues."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import islice

from ktop.kube.quantity import Amounts, add_to, beyond, larger_of
from ktop.kube.shape import Shape, requests_of
from ktop.systems.volcano.accounting import Accounting, QueueOrder
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import JobOrder
from ktop.systems.volcano.node_state import MOST_NODES_SCORED, NodeState, Task
from ktop.systems.volcano.policy import EvictingAction, Tiers
from ktop.systems.volcano.statement import Statement
from ktop.systems.volcano.victims import allowed_victims

# This bounds the time that a play spends looking for victims, however large the cluster.
_MOST_PODS_EXAMINED = 100_000


class Evictor:
    def __init__(self, accounting: Accounting, nodes: NodeState) -> None:
        self._accounting = accounting
        self._limits = accounting.limits
        self._rules = accounting.limits.policy.eviction
        self._nodes = nodes
        self._pods_examined = 0
        self._last_reclaimed = ""
        self._queue_ranks: dict[str, tuple[int, QueueOrder]] = {}
        """They hold for one plan."""
        self._job_orders: dict[tuple[Gang, int], JobOrder] = {}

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
        self._queue_ranks.clear()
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

        with_room = (node for node in self._nodes.with_room(gang.queue, pod) if fits_on(node))
        excess = statement.beyond_limits(pod.requests)
        if not excess and (nodes := list(islice(with_room, MOST_NODES_SCORED))):
            statement.place(pod, self._best_first(statement, pod, nodes)[0])
            return True
        eligible = self._nodes.nodes.eligible(gang.queue, pod.constraints)
        for node in self._best_first(statement, pod, sorted(self._nodes_to_preempt_on(gang) & eligible.keys())):
            if self.has_given_up:
                break
            candidates = self._on(node, statement, is_candidate)
            # Most nodes fail on these sums, which cost far less than asking the plugins and trying the evictions.
            lacking = larger_of(excess, beyond(pod.requests, statement.free_on(node)))
            if not _hold_at_least(candidates, lacking):
                continue
            victims = self._victims(self._rules.preempt, statement, pod, candidates)
            if _hold_at_least(victims, lacking) and _evict_until(fits_on, statement, pod, node, victims):
                return True
        return False

    def _best_first(self, statement: Statement, pod: Shape, nodes: Sequence[str]) -> list[str]:
        return self._nodes.best_first(pod, {node: statement.free_on(node) for node in nodes})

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
        # Volcano tries the nodes in no particular order. Going on from the last success skips those that are spent.
        nodes = list(self._nodes.nodes.eligible(gang.queue, pod.constraints))
        start = bisect_left(nodes, self._last_reclaimed)
        for node in nodes[start:] + nodes[:start]:
            if self.has_given_up:
                break
            if not (candidates := self._on(node, statement, is_candidate)):
                continue
            victims = [] if fits_on(node) else self._victims(self._rules.reclaim, statement, pod, candidates)
            if _evict_until(fits_on, statement, pod, node, victims):
                self._last_reclaimed = node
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
        tasks = statement.tasks_on(node)
        self._pods_examined += 1 + len(tasks)
        return [task for task in tasks if task.is_preemptable and is_candidate(task)]

    def _victims(self, tiers: Tiers, statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
        """The pods of the nearest queues go first, and then those that the scheduler would serve last."""
        ranks = {
            gang: (self._queue_rank(statement.gang.queue, gang.queue), self._job_order(gang))
            for gang in {task.gang for task in candidates}
        }
        ranked = sorted(candidates, key=lambda task: ranks[task.gang], reverse=True)
        return allowed_victims(tiers, statement, pod, ranked)

    def _queue_rank(self, own: str, other: str) -> tuple[int, QueueOrder]:
        if other not in self._queue_ranks:
            common_levels = set(self._limits.levels(own)).intersection(self._limits.levels(other))
            self._queue_ranks[other] = len(common_levels), self._accounting.queue_order(other)
        return self._queue_ranks[other]

    def _job_order(self, gang: Gang) -> JobOrder:
        """A gang's order changes only as it gains or loses pods."""
        if (gang, gang.placed) not in self._job_orders:
            self._job_orders[gang, gang.placed] = self._limits.job_order(gang)
        return self._job_orders[gang, gang.placed]


def _hold_at_least(tasks: Sequence[Task], amounts: Amounts) -> bool:
    return all(
        sum([task.shape.requests.get(resource, 0) for task in tasks]) >= amount for resource, amount in amounts.items()
    )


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
