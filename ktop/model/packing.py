"""How many pods fit on nodes, and where a gang would go.

It works on any amounts and any list of nodes, so a device is one more amount, and a topology domain is a shorter list.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ktop.kube.quantity import ONE, UNLIMITED, Amounts, add_to
from ktop.kube.shape import NodeConstraints, PodBatch, Shape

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
    fitting = 0
    for name in nodes:
        fitting += pods_fitting(batch.shape, room[name])
        if fitting >= batch.pods:
            return batch.pods
    return fitting


def after_adding(free: Amounts, shape: Shape, pods: int) -> Amounts:
    """What is then free on a node. A negative number of pods gives room back."""
    left = dict(free)
    add_to(left, shape.requests, -pods)
    if "pods" in left:
        left["pods"] -= pods * ONE
    return left


def first_fit(batches: Iterable[PodBatch], eligible: Eligible, room: Room) -> list[Binding]:
    """Places as many of the pods as fit, the most demanding first. `room` is left as it is."""
    changed: dict[str, Amounts] = {}
    bindings = []
    for shape, left in sorted(batches, key=_most_demanding_first):
        for name in eligible(shape.constraints):
            free = changed[name] if name in changed else room[name]
            if pods := min(left, pods_fitting(shape, free)):
                changed[name] = after_adding(free, shape, pods)
                bindings.append(Binding(name, shape, pods))
                left -= pods
            if not left:
                break
    return bindings


def pack_gang(batches: Sequence[PodBatch], eligible: Eligible, room: Room) -> list[Binding] | None:
    """All of the pods, or None."""
    bindings = first_fit(batches, eligible, room)
    is_whole = sum(binding.pods for binding in bindings) == sum(batch.pods for batch in batches)
    return bindings if is_whole else None


def _most_demanding_first(batch: PodBatch) -> tuple[int, int]:
    requests = batch.shape.requests
    return -len(requests), -requests.get("cpu", 0)
