"""The nodes of a pool during a play: what is free on each, and whose pods are there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ktop.kube.quantity import add_to, total
from ktop.kube.shape import Shape
from ktop.model.packing import after_adding, pods_fitting
from ktop.systems.kai.gang import Task
from ktop.systems.kai.names import GPU
from ktop.systems.kai.pools import Pool

# In a large pool it matters little which node a pod gets, and comparing them all for each pod takes too long.
_MOST_NODES_COMPARED = 32


@dataclass
class _OpenNodes:
    """The nodes that were not full for one kind of pod when it last looked. The last is tried first."""

    names: list[str]
    eligible: frozenset[str]
    frees_seen: int


class NodeState:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.free = {name: pool.placement.free[name] for name in pool.nodes}
        self.free_in_all = total((free, 1) for free in self.free.values())
        self.tasks_on: defaultdict[str, dict[Task, None]] = defaultdict(dict)
        """An ordered set for each node."""
        self._freed: list[str] = []
        self._open: dict[Shape, _OpenNodes] = {}

    def add_running(self, tasks: Iterable[Task]) -> None:
        """The room of these pods is taken already."""
        for task in tasks:
            self.tasks_on[task.node][task] = None

    def bind(self, task: Task) -> None:
        self.tasks_on[task.node][task] = None
        self.change(task.node, task.size.shape, 1)

    def unbind(self, task: Task) -> None:
        del self.tasks_on[task.node][task]
        self.change(task.node, task.size.shape, -1)

    def change(self, node: str, shape: Shape, pods: int) -> None:
        if node in self.free:
            self.free[node] = after_adding(self.free[node], shape, pods)
            add_to(self.free_in_all, shape.requests, -pods)
            if pods < 0:
                self._freed.append(node)

    def eligible(self, shape: Shape) -> frozenset[str]:
        return self._open_for(shape).eligible

    def choose(self, shape: Shape, other_than: str = "") -> str | None:
        """KAI fills one node before it starts on the next, and keeps the nodes with GPUs for pods that use them."""
        nodes = (node for node in self._with_room(shape) if node != other_than)
        if len(self.free) > _MOST_NODES_COMPARED:
            return next(nodes, None)
        resource = GPU if GPU in shape.requests else "cpu"

        def fullest_first(node: str) -> tuple[bool, int, str]:
            return GPU in self._pool.nodes[node].allocatable, self.free[node].get(resource, 0), node

        return min(nodes, key=fullest_first, default=None)

    def _open_for(self, shape: Shape) -> _OpenNodes:
        known = self._open.get(shape)
        if not known or len(self._freed) - known.frees_seen > len(known.eligible):
            eligible = self._pool.placement.eligible(shape.constraints)
            known = self._open[shape] = _OpenNodes(eligible[::-1], frozenset(eligible), len(self._freed))
        elif known.frees_seen < len(self._freed):
            freed = (node for node in self._freed[known.frees_seen :] if node in known.eligible)
            known.names = list(dict.fromkeys([*known.names, *freed]))
            known.frees_seen = len(self._freed)
        return known

    def _with_room(self, shape: Shape) -> Iterator[str]:
        """A node that was found full is not looked at again until a pod leaves it."""
        names = self._open_for(shape).names
        for index in reversed(range(len(names))):
            if pods_fitting(shape, self.free[names[index]]):
                yield names[index]
            else:
                del names[index]
