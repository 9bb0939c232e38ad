"""Where Kueue put an admitted pod set: its topologyAssignment, in the encoding of either API version."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import field

from ktop.kube.meta import Wire
from ktop.kube.shape import Shape
from ktop.kube.topology import HOSTNAME

PodsByLeaf = tuple[tuple[str, int], ...]
"""A leaf is a domain of a topology's narrowest level, and goes by its `leaf_name`."""


class AssignedDomain(Wire):
    values: tuple[str, ...] = ()
    count: int = 0


class IndividualValues(Wire):
    prefix: str = ""
    suffix: str = ""
    roots: tuple[str, ...] = ()


class LevelValues(Wire):
    universal: str = ""
    individual: IndividualValues | None = None

    def of_domain(self, index: int) -> str:
        if not self.individual or not self.individual.roots:
            return self.universal
        return self.individual.prefix + self.individual.roots[index] + self.individual.suffix


class PodCounts(Wire):
    universal: int = 0
    individual: tuple[int, ...] = ()


class AssignedSlice(Wire):
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = field(default_factory=PodCounts)

    def domains(self) -> Iterator[AssignedDomain]:
        """As many as its lists have entries, or one if every value is universal."""
        counts = self.pod_counts
        lists = [counts.individual, *(level.individual.roots for level in self.values_per_level if level.individual)]
        for index in range(min((len(each) for each in lists if each), default=1)):
            values = tuple(level.of_domain(index) for level in self.values_per_level)
            yield AssignedDomain(values, counts.individual[index] if counts.individual else counts.universal)


class TopologyAssignment(Wire):
    levels: tuple[str, ...] = ()
    domains: tuple[AssignedDomain, ...] = ()  # This is v1beta1.
    slices: tuple[AssignedSlice, ...] = ()  # This is v1beta2.


class AssignedPods(NamedTuple):
    shape: Shape
    leaves: PodsByLeaf


def leaf_name(flavor: str, levels: Sequence[str], values: Sequence[str]) -> str:
    """Kueue shares the use of a node between all flavors, but counts any wider leaf for each flavor apart."""
    return values[-1] if levels[-1] == HOSTNAME else "/".join((flavor, *values))


def read_assignment(wire: TopologyAssignment, flavors: Iterable[str]) -> PodsByLeaf:
    """At most one of `flavors` has a topology, so the leaves that are named after the others match nothing."""
    domains = [*wire.domains, *(domain for each in wire.slices for domain in each.domains())]
    pods: dict[str, int] = {}
    for flavor in sorted(set(flavors)) or [""]:
        for domain in domains:
            if wire.levels and domain.values and domain.count > 0:
                pods[leaf_name(flavor, wire.levels, domain.values)] = domain.count
    return tuple(pods.items())
