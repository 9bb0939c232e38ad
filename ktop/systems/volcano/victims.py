"""Which of a node's pods the plugins allow to be evicted for a waiting pod."""

from collections.abc import Callable, Mapping, Sequence

from ktop.kube.quantity import Amounts, add_to
from ktop.kube.shape import Shape
from ktop.systems.volcano.accounting import TOLERANCE
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.node_state import Task
from ktop.systems.volcano.policy import Tiers
from ktop.systems.volcano.statement import Statement

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")
# The drf plugin takes two shares as equal if they differ by less than this.
_SHARE_TOLERANCE = 1e-6

Vote = Callable[[Statement, Shape, Sequence[Task]], list[Task]]


def allowed_victims(tiers: Tiers, statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    """The first tier whose plugins agree on any victim decides, so one that finds none protects nobody."""
    for tier in tiers:
        victims: list[Task] = []
        for plugin in tier:
            allowed = _VOTES[plugin](statement, pod, candidates)
            if not allowed:
                victims = []
                break
            # As in Volcano, a plugin starts afresh if those before it had no victim in common.
            victims = [task for task in victims if task in allowed] if victims else allowed
        if victims:
            return victims
    return []


def _priority(statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    return [task for task in candidates if task.gang.priority < statement.gang.priority]


def _gang(statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    """Only the pods that a gang has beyond its minimum."""
    left: dict[Gang, int] = {}
    victims = []
    for task in candidates:
        if left.setdefault(task.gang, statement.placed_pods(task.gang)) > task.gang.min_member:
            left[task.gang] -= 1
            victims.append(task)
    return victims


def _conformance(statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    return [
        task
        for task in candidates
        if task.shape.priority_class not in _CRITICAL_CLASSES and task.gang.namespace != "kube-system"
    ]


def _drf(statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    """Only from a gang that would still hold as much of the cluster as the one that gains."""
    limits = statement.accounting.limits
    gained = statement.held_by(statement.gang)
    add_to(gained, pod.requests)
    least_share = limits.dominant_share(gained) - _SHARE_TOLERANCE
    held: dict[Gang, dict[str, int]] = {}
    victims = []
    for task in candidates:
        if task.gang not in held:
            held[task.gang] = statement.held_by(task.gang)
        left = held[task.gang]
        add_to(left, task.shape.requests, -1)
        if limits.dominant_share(left) >= least_share:
            victims.append(task)
    return victims


def _proportion(statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    """Only while the pod's queue holds more than it deserves of any resource."""
    excess = {queue: _beyond_deserved(statement, queue) for queue in {task.gang.queue for task in candidates}}
    victims = []
    for task in candidates:
        left = excess[task.gang.queue]
        if left and max(left.values()) > TOLERANCE:
            add_to(left, task.shape.requests, -1)
            victims.append(task)
    return victims


def _beyond_deserved(statement: Statement, queue: str) -> dict[str, int]:
    deserved = statement.accounting.deserved
    return {resource: amount - deserved(queue, resource) for resource, amount in statement.allocated(queue).items()}


def _capacity(statement: Statement, pod: Shape, candidates: Sequence[Task]) -> list[Task]:
    """Only while the pod's queue holds more than it deserves, and never so that it falls below its guarantee."""
    limits = statement.accounting.limits
    held: dict[str, dict[str, int]] = {}
    victims = []
    for task in candidates:
        queue, asks = task.gang.queue, task.shape.requests
        if asks.keys().isdisjoint(pod.requests) or _are_undeserving_kin(limits, statement.gang.queue, pod, task):
            continue
        levels = [queue, *_ancestors_apart(limits, queue, statement.gang.queue)]
        for level in levels:
            if level not in held:
                held[level] = statement.allocated(level)
        guarantee = limits.queues[queue].guarantee
        if any(held[queue].get(name, 0) - asks.get(name, 0) < amount for name, amount in guarantee.items()):
            continue
        if all(_holds_more_than_deserved(limits, level, held[level], asks) for level in levels):
            for level in levels:
                add_to(held[level], asks, -1)
            victims.append(task)
    return victims


def _deserved_of(limits: Limits, queue: str, asks: Amounts) -> dict[str, int]:
    return {resource: amount for resource in asks if (amount := limits.capacity_deserved(queue, resource))}


def _holds_more_than_deserved(limits: Limits, queue: str, held: Amounts, asks: Amounts) -> bool:
    """A queue that deserves none of what a pod asks has only borrowed it."""
    deserved = _deserved_of(limits, queue, asks)
    return not deserved or any(held.get(resource, 0) > amount for resource, amount in deserved.items())


def _ancestors_apart(limits: Limits, queue: str, other: str) -> list[str]:
    """Those of the queue's that count in reclaim, and that the other does not have at the same height."""
    others = limits.reclaim_ancestors(other)
    return [
        name for height, name in enumerate(limits.reclaim_ancestors(queue)) if others[height : height + 1] != [name]
    ]


def _are_undeserving_kin(limits: Limits, queue: str, pod: Shape, task: Task) -> bool:
    """Two queues that both live on a common ancestor's share take nothing from each other."""
    common = set(limits.reclaim_ancestors(queue)) & set(limits.reclaim_ancestors(task.gang.queue))
    if not common:
        return False
    return not (_deserved_of(limits, queue, pod.requests) or _deserved_of(limits, task.gang.queue, task.shape.requests))


_VOTES: Mapping[str, Vote] = {
    "priority": _priority,
    "gang": _gang,
    "conformance": _conformance,
    "drf": _drf,
    "proportion": _proportion,
    "capacity": _capacity,
}
