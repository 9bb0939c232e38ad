"""Changes to a play that can be taken back, since a gang gets all of its room or none."""

from collections.abc import Iterable

from ktop.systems.kai.gang import Gang, PodSize, Task
from ktop.systems.kai.ledger import Ledger
from ktop.systems.kai.node_state import NodeState

Step = tuple[Task, bool]
"""A task, and whether it is added or removed."""


class Statement:
    def __init__(self, ledger: Ledger, nodes: NodeState | None) -> None:
        """Without `nodes`, any pod is taken to have one."""
        self.ledger = ledger
        self.nodes = nodes
        self.steps: list[Step] = []

    def place(self, gang: Gang, size: PodSize, other_than: str = "") -> bool:
        node = self.nodes.choose(size.shape, other_than) if self.nodes else ""
        if node is not None:
            self.apply([(Task(gang, size, node), True)])
        return node is not None

    def remove(self, tasks: Iterable[Task]) -> None:
        self.apply([(task, False) for task in tasks])

    def apply(self, steps: Iterable[Step]) -> None:
        for task, is_added in steps:
            self._do(task, is_added)
            self.steps.append((task, is_added))

    def roll_back(self, to: int = 0) -> None:
        """Until only so many steps are left."""
        while len(self.steps) > to:
            task, was_added = self.steps.pop()
            self._do(task, not was_added)

    def _do(self, task: Task, is_added: bool) -> None:
        self.ledger.charge(task.gang, task.size.charge, 1 if is_added else -1)
        if is_added:
            task.gang.tasks.append(task)
        else:
            task.gang.tasks.remove(task)
        if self.nodes and is_added:
            self.nodes.bind(task)
        elif self.nodes:
            self.nodes.unbind(task)
