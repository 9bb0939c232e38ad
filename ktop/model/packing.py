"""How many pods fit on nodes, and where a gang would go.

It works on any amounts and any list of nodes, so a device is one more amount, and a topology domain is a shorter list.
A shape with ties is also held to its rules about other pods, whose marks are among the amounts.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import NamedTuple, cast

from ktop.kube.quantity import ONE, UNLIMITED, Amounts, add_to
from ktop.kube.shape import NodeConstraints, PodBatch, Shape
from ktop.kube.ties import Ties
from ktop.model.neighbours import Neighbours, Places

Room = Mapping[str, Amounts]
"""Free amounts by node name."""
Eligible = Callable[[NodeConstraints], Sequence[str]]


class Binding(NamedTuple):
    node: str
    shape: Shape
    pods: int


def pods_fitting(shape: Shape, free: Amounts) -> int:
    fitting = free.get("pods", UNLIMITED) // ONE
    for resource, amount in shape.requests.items():
        fitting = min(fitting, free.get(resource, 0) // amount)
    return max(0, fitting)


def count_fitting(batch: PodBatch, nodes: Iterable[str], room: Room) -> int:
    """Stops counting once all of the batch fits."""
    if (ties := batch.shape.ties) and ties.all:
        return min(batch.pods, Neighbours(room).most_allowed(ties, _places(batch.shape, nodes, room)))
    fitting = 0
    for name in nodes:
        fitting += pods_fitting(batch.shape, room[name])
        if fitting >= batch.pods:
            return batch.pods
    return fitting


def _places(shape: Shape, nodes: Iterable[str], room: Room) -> Places:
    return {name: pods for name in nodes if (pods := pods_fitting(shape, room[name]))}


def nodes_taking(shape: Shape, nodes: Iterable[str], room: Room) -> list[str]:
    """Those that one such pod could go to."""
    neighbours = Neighbours(room)
    return [name for name in _places(shape, nodes, room) if not (shape.ties and neighbours.objection(name, shape.ties))]


def after_adding(free: Amounts, shape: Shape, pods: int) -> Amounts:
    """What is then free on a node. A negative number of pods gives room back."""
    left = dict(free)
    add_to(left, shape.requests, -pods)
    if "pods" in left:
        left["pods"] -= pods * ONE
    if shape.ties:
        add_to(left, dict.fromkeys(shape.ties.marks, 1), pods)
    return left


def first_fit(batches: Iterable[PodBatch], eligible: Eligible, room: Room) -> list[Binding]:
    """Places as many of the pods as fit, the most demanding first. `room` is left as it is."""
    changed: dict[str, Amounts] = {}
    bindings = []
    neighbours = None
    for shape, left in sorted(batches, key=_most_demanding_first):
        if shape.ties:
            neighbours = neighbours or Neighbours(room)
            now_free = ChainMap(changed, cast(dict[str, Amounts], room))
            bindings += _one_by_one(
                PodBatch(shape, left), shape.ties, eligible(shape.constraints), now_free, neighbours
            )
            continue
        for name in eligible(shape.constraints):
            free = changed[name] if name in changed else room[name]
            if pods := min(left, pods_fitting(shape, free)):
                changed[name] = after_adding(free, shape, pods)
                bindings.append(Binding(name, shape, pods))
                left -= pods
            if not left:
                break
    return bindings


def _one_by_one(
    batch: PodBatch, ties: Ties, nodes: Sequence[str], room: MutableMapping[str, Amounts], neighbours: Neighbours
) -> list[Binding]:
    """Each pod changes where the next may go, and spread may open a node again that it had closed."""
    shape = batch.shape
    if neighbours.is_first_of_its_group(ties) and batch.pods > 1:
        nodes = list(neighbours.roomiest_domain(ties, _places(shape, nodes, room)))
    bindings: list[Binding] = []
    while True:
        before = len(bindings)
        for name in nodes:
            while pods_fitting(shape, room[name]) and not neighbours.objection(name, ties):
                room[name] = after_adding(room[name], shape, 1)
                neighbours.add(name, ties)
                bindings.append(Binding(name, shape, 1))
                if len(bindings) >= batch.pods:
                    return bindings
        if len(bindings) == before or not ties.spread:
            return bindings


def pack_gang(batches: Sequence[PodBatch], eligible: Eligible, room: Room) -> list[Binding] | None:
    """All of the pods, or None."""
    bindings = first_fit(batches, eligible, room)
    is_whole = sum(binding.pods for binding in bindings) == sum(batch.pods for batch in batches)
    return bindings if is_whole else None


def _most_demanding_first(batch: PodBatch) -> tuple[bool, int, int]:
    """Pods that must join others come after those."""
    requests, ties = batch.shape.requests, batch.shape.ties
    follows = ties is not None and any(not tie.counts_itself for tie in ties.beside)
    return follows, -len(requests), -requests.get("cpu", 0)
