"""A PodGroup with its pods, as the scheduler counts it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from ktop.kube.meta import RECENT
from ktop.kube.shape import Shape
from ktop.systems.kai.priority import Priority
from ktop.systems.kai.quantities import NOTHING, Quantities, sum_of


class PodSize(NamedTuple):
    shape: Shape
    """What it takes on a node."""
    charge: Quantities
    """What it takes in its queue."""


@lru_cache(maxsize=RECENT)
def _charge_of(pods: tuple[PodSize, ...]) -> Quantities:
    return sum_of(pod.charge for pod in pods)


@dataclass(eq=False, slots=True)
class Task:
    """KAI's name for a pod of a gang. This one is placed, though its node is empty if that cannot be seen."""

    gang: "Gang"
    size: PodSize
    node: str


@dataclass(eq=False, slots=True, kw_only=True)
class Gang:
    """A scheduler changes only its own copy."""

    job: str
    name: str
    queue: str
    priority: Priority
    created: float = 0
    min_member: int = 1
    pending: tuple[PodSize, ...] = ()
    """Those of its minimum come first."""
    passed_over: Quantities = NOTHING
    """What those of its pods ask that KAI never tries to place. They still add to their queue's demand."""
    tasks: list[Task] = field(default_factory=list)
    started: float = 0
    evicts_from: float = 0
    """The end of its preemption delay, if it has one."""
    replaces_pods: bool = True
    """A controller makes a new pod for each that is evicted."""

    @property
    def key(self) -> Hashable:
        return self.job, self.name

    @property
    def size(self) -> int:
        return len(self.tasks) + len(self.pending)

    @property
    def next_pods(self) -> tuple[PodSize, ...]:
        """Its minimum is placed together, and each further pod by itself."""
        return self.pending[: max(1, self.min_member - len(self.tasks))]

    @property
    def need(self) -> Quantities:
        return _charge_of(self.next_pods)

    @property
    def held(self) -> Quantities:
        return sum_of(task.size.charge for task in self.tasks)

    @property
    def shape(self) -> Hashable:
        """Within a queue, gangs of one shape fit or are refused alike."""
        return self.next_pods, self.priority, self.evicts_from

    @property
    def readiness(self) -> int:
        """0 below its minimum, 1 at it, and 2 above it."""
        return (len(self.tasks) >= self.min_member) + (len(self.tasks) > self.min_member)

    @property
    def rank(self) -> tuple[int, int, float, str]:
        """The lowest is tried first, and evicted last."""
        return -self.priority.value, self.readiness, self.created, self.name

    def leave_the_line(self, has_pods: bool) -> None:
        self.passed_over = _charge_of(self.pending) if has_pods else NOTHING
        self.pending = ()

    def copy(self) -> "Gang":
        twin = replace(self)
        twin.tasks = [Task(twin, task.size, task.node) for task in self.tasks]
        return twin

    def submitted_again(self, uid: str, now: float) -> "Gang":
        pods = (*(task.size for task in self.tasks), *self.pending)
        return replace(self, job=uid, name=uid, created=now, pending=pods, tasks=[], started=0)
