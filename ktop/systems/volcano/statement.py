"""Evictions and placements that are being tried out for one gang. Nothing real changes until they are committed."""

from collections import defaultdict

from ktop.kube.quantity import Amounts, add_to, total
from ktop.kube.shape import Shape
from ktop.model.packing import Binding, after_adding, pods_fitting
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.node_state import NodeState, Task


class Statement:
    def __init__(self, gang: Gang, accounting: Accounting, nodes: NodeState) -> None:
        self.gang = gang
        self.accounting = accounting
        self.bindings: list[Binding] = []
        self.victims: dict[Gang, list[Task]] = {}
        self._nodes = nodes
        self._evicted: set[Task] = set()
        self._free: dict[str, Amounts] = {}
        self._queue_changes: defaultdict[str, dict[str, int]] = defaultdict(dict)

    # Trying things out

    def place(self, shape: Shape, node: str) -> None:
        self.bindings.append(Binding(node, shape, 1))
        self._charge(self.gang.queue, shape, node, 1)

    def evict(self, task: Task) -> None:
        self.victims.setdefault(task.gang, []).append(task)
        self._evicted.add(task)
        self._charge(task.gang.queue, task.shape, task.node, -1)

    def spare(self, task: Task) -> None:
        """Takes back an eviction that did not help."""
        self.victims[task.gang].remove(task)
        if not self.victims[task.gang]:
            del self.victims[task.gang]
        self._evicted.remove(task)
        self._charge(task.gang.queue, task.shape, task.node, 1)

    def _charge(self, queue: str, shape: Shape, node: str, pods: int) -> None:
        self._free[node] = after_adding(self.free_on(node), shape, pods)
        for level in self.accounting.limits.levels(queue):
            add_to(self._queue_changes[level], shape.requests, pods)

    # How things would then stand

    def free_on(self, node: str) -> Amounts:
        return self._free.get(node, self._nodes.free[node])

    def has_room_on(self, node: str, shape: Shape) -> bool:
        return pods_fitting(shape, self.free_on(node)) > 0

    def tasks_on(self, node: str) -> list[Task]:
        return [task for task in self._nodes.tasks_on[node] if task not in self._evicted]

    def placed_pods(self, gang: Gang) -> int:
        return gang.placed - len(self.victims.get(gang, ()))

    def held_by(self, gang: Gang) -> dict[str, int]:
        held = dict(gang.allocated)
        for task in self.victims.get(gang, ()):
            add_to(held, task.shape.requests, -1)
        if gang is self.gang:
            for binding in self.bindings:
                add_to(held, binding.shape.requests)
        return held

    def allocated(self, queue: str) -> dict[str, int]:
        return total([(self.accounting.allocated(queue), 1), (self._queue_changes[queue], 1)])

    def beyond_limits(self, more: Amounts) -> dict[str, int]:
        """By how much the gang's queue, or one above it, would exceed its limits with this much more."""
        excess: dict[str, int] = {}
        for level in self.accounting.limits.levels(self.gang.queue):
            allocated, changes = self.accounting.allocated(level), self._queue_changes[level]
            for resource, amount in more.items():
                held = allocated.get(resource, 0) + changes.get(resource, 0) + amount
                over = held - self.accounting.most_allocatable(level, resource)
                if over > excess.get(resource, 0):
                    excess[resource] = over
        return excess

    def is_within_limits(self, more: Amounts) -> bool:
        return not self.beyond_limits(more)
