"""The nodes during a play: what is free on each, and whose pods are there."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from ktop.kube.quantity import Amounts
from ktop.kube.shape import Shape
from ktop.model.packing import Binding, Room, after_adding, pods_fitting
from ktop.systems.volcano.gang import Gang, Pods, is_preemptable
from ktop.systems.volcano.node_groups import QueueNodes
from ktop.systems.volcano.node_scores import node_score
from ktop.systems.volcano.policy import Scoring

# Volcano scores only a sample of a large cluster, so there the first node with room is as good a guess as any.
MOST_NODES_SCORED = 16


@dataclass(eq=False, slots=True)
class Task:
    """Volcano's name for a pod of a gang. This one has a node."""

    gang: Gang
    shape: Shape
    node: str
    is_preemptable: bool


@dataclass
class _OpenNodes:
    """The nodes that were not full for one kind of pod when it last looked."""

    names: dict[str, None]
    frees_seen: int


class NodeState:
    def __init__(self, nodes: QueueNodes, scoring: Scoring) -> None:
        self.nodes = nodes
        self.tasks_on: defaultdict[str, dict[Task, None]] = defaultdict(dict)
        """An ordered set for each node."""
        self._scoring = scoring
        self._free = {name: nodes.placement.free[name] for name in nodes.placement.nodes}
        self._is_scored = len(self._free) <= MOST_NODES_SCORED
        self._tasks_of: defaultdict[Gang, dict[Task, None]] = defaultdict(dict)
        self._nodes_by_priority: defaultdict[str, dict[int, Counter[str]]] = defaultdict(dict)
        """By queue and then by its gangs' priority, how many pods are on each node."""
        self._freed: list[str] = []
        self._open: dict[Hashable, _OpenNodes] = {}

    @property
    def free(self) -> Room:
        return self._free

    # Pods that come and go

    def add_running(self, gang: Gang) -> None:
        """The room of these pods is taken already."""
        for pod in gang.pods:
            if pod.node in self._free and pod.live and not pod.meta.deleting:
                tags = {**pod.meta.labels, **pod.meta.annotations}
                self._index(Task(gang, pod.shape, pod.node, is_preemptable(tags)))

    def bind(self, gang: Gang, bindings: Iterable[Binding]) -> None:
        for node, shape, pods in bindings:
            self._free[node] = after_adding(self._free[node], shape, pods)
            for _ in range(pods):
                self._index(Task(gang, shape, node, gang.is_preemptable))

    def _index(self, task: Task) -> None:
        self.tasks_on[task.node][task] = None
        self._tasks_of[task.gang][task] = None
        by_priority = self._nodes_by_priority[task.gang.queue]
        if task.gang.priority not in by_priority:
            by_priority[task.gang.priority] = Counter()
        by_priority[task.gang.priority][task.node] += 1

    def unbind(self, task: Task) -> None:
        del self.tasks_on[task.node][task]
        del self._tasks_of[task.gang][task]
        counts = self._nodes_by_priority[task.gang.queue][task.gang.priority]
        counts[task.node] -= 1
        if not counts[task.node]:
            del counts[task.node]
        self._free[task.node] = after_adding(self._free[task.node], task.shape, -1)
        self._freed.append(task.node)

    def release(self, gang: Gang) -> None:
        for task in list(self._tasks_of[gang]):
            self.unbind(task)

    def release_others(self, room_without_gangs: Room) -> None:
        self._free = dict(room_without_gangs)
        for node, tasks in self.tasks_on.items():
            for task in tasks:
                self._free[node] = after_adding(self._free[node], task.shape, 1)
        self._open.clear()

    def nodes_running(self, queue: str, below_priority: float) -> set[str]:
        by_priority = self._nodes_by_priority[queue]
        return {node for priority, nodes in by_priority.items() if priority < below_priority for node in nodes}

    # Choosing nodes

    def choose(self, queue: str, pods: Pods) -> list[Binding]:
        """Where as many of the pods as fit would go. Nothing is changed."""
        changed: dict[str, Amounts] = {}
        bindings = []
        choose = self._best_nodes if self._is_scored else self._first_nodes
        for shape, count in pods:
            bindings += list(choose(queue, shape, count, changed))
        return bindings

    def _first_nodes(self, queue: str, shape: Shape, count: int, changed: dict[str, Amounts]) -> Iterator[Binding]:
        for node in self.with_room(queue, shape):
            free = changed.get(node, self._free[node])
            if pods := min(count, pods_fitting(shape, free)):
                changed[node] = after_adding(free, shape, pods)
                count -= pods
                yield Binding(node, shape, pods)
            if not count:
                return

    def _best_nodes(self, queue: str, shape: Shape, count: int, changed: dict[str, Amounts]) -> Iterator[Binding]:
        nodes = list(self.with_room(queue, shape))
        for _ in range(count):
            free = {node: changed.get(node, self._free[node]) for node in nodes}
            fitting = {node: room for node, room in free.items() if pods_fitting(shape, room)}
            if not fitting:
                return
            best = self.best_first(shape, fitting)[0]
            changed[best] = after_adding(free[best], shape, 1)
            yield Binding(best, shape, 1)

    def best_first(self, shape: Shape, free: Room) -> list[str]:
        """Volcano breaks a tie at random, and this goes by the order given."""
        if not self._is_scored:
            return list(free)
        return sorted(free, key=lambda node: -self._score(node, free[node], shape))

    def _score(self, node: str, free: Amounts, shape: Shape) -> float:
        return node_score(self._scoring, self.nodes.placement.allocatable[node], free, shape.requests)

    def with_room(self, queue: str, shape: Shape) -> Iterator[str]:
        """A node that was found full is not looked at again until a pod leaves it."""
        eligible = self.nodes.eligible(queue, shape.constraints)
        key = self.nodes.groups[queue], shape
        known = self._open.get(key)
        if not known or len(self._freed) - known.frees_seen > len(eligible):
            known = self._open[key] = _OpenNodes(dict(eligible), len(self._freed))
        known.names.update((node, None) for node in self._freed[known.frees_seen :] if node in eligible)
        known.frees_seen = len(self._freed)
        for node in list(known.names):
            if pods_fitting(shape, self._free[node]):
                yield node
            else:
                known.names.pop(node, None)
