"""Pods that must be placed at once, in the terms of one flavor's topology."""

from dataclasses import dataclass

from ktop.kube.meta import Record
from ktop.systems.kueue.topology.capacity import PodCounter
from ktop.systems.kueue.topology.domains import Layout
from ktop.systems.kueue.topology.request import TopologyRequest


@dataclass(frozen=True, eq=False)
class GangRules:
    """Pod sets that differ only in their number of pods share one."""

    flavor: str
    pod_set: str
    request: TopologyRequest
    layout: Layout
    counter: PodCounter
    height: int
    """Where Kueue first looks for a single domain that takes the whole gang."""

    @property
    def is_unconstrained(self) -> bool:
        return not (self.request.required or self.request.preferred)

    @property
    def binding_height(self) -> int:
        """One domain of this height must take the whole gang. That is the root unless a level is required."""
        return self.height if self.request.required else len(self.layout.levels)

    @property
    def slice_size(self) -> int:
        return self.counter.slice_sizes[-1]


class Gang(Record, cache_hash=True):
    rules: GangRules
    pods: int
    """Without the leader."""

    @property
    def slices(self) -> int:
        return self.pods // self.rules.slice_size


Gangs = tuple[Gang, ...]
"""Those of one Workload, in the order in which Kueue places them."""


def first_height(request: TopologyRequest, levels: tuple[str, ...]) -> int:
    if level := request.required or request.preferred:
        return height_of(level, levels)
    return len(levels) - 1 if request.slices else 0


def height_of(level: str, levels: tuple[str, ...]) -> int:
    return len(levels) - 1 - levels.index(level)


def slice_sizes(request: TopologyRequest, levels: tuple[str, ...]) -> tuple[int, ...]:
    """By height, up to the root. A layer's size applies from its level up to that of the layer around it."""
    sizes = [1] * (len(levels) + 1)
    for layer in reversed(request.slices):
        for height in range(height_of(layer.topology, levels), len(sizes)):
            sizes[height] = layer.size
    return tuple(sizes)
