"""How many pods and slices a domain takes, as fillInCounts in Kueue's tas_flavor_snapshot.go has it."""

from dataclasses import dataclass

from ktop.kube.meta import Record
from ktop.kube.quantity import Amounts
from ktop.systems.kueue.topology.domains import Domain
from ktop.systems.kueue.topology.pods import PodSize


class Capacity(Record):
    slices: int
    """Of the size that applies at the domain's height. Where no slices are asked for, each pod is one."""
    pods: int
    slices_with_leader: int
    """Those that still fit once the leader has its place."""
    pods_with_leader: int
    takes_leader: bool
    """True if there is no leader."""


@dataclass(frozen=True, eq=False)
class PodCounter:
    """Pod sets whose pods and slices are of the same size share one, and so share its counts."""

    size: PodSize
    leader: PodSize
    slice_sizes: tuple[int, ...]
    """By height. A domain takes only whole slices."""
    slice_height: int
    """That of the outermost slices."""

    def capacity(self, domain: Domain, height: int) -> Capacity:
        capacity: Capacity | None = domain.answers.get(self)
        if capacity is None:
            capacity = self._of_parent(domain, height) if height else self._of_leaf(domain.free)
            domain.answers[self] = capacity
        return capacity

    def _of_leaf(self, free: Amounts) -> Capacity:
        pods = _pods_fitting(self.size, free)
        takes_leader = not self.leader or _pods_fitting(self.leader, free) > 0
        pods_with_leader = pods
        if self.leader and takes_leader:
            left = {resource: free[resource] - amount for resource, amount in self.leader}
            pods_with_leader = _pods_fitting(self.size, {**free, **left})
        return self._in_slices(0, pods, pods_with_leader, takes_leader)

    def _of_parent(self, domain: Domain, height: int) -> Capacity:
        slices = pods = 0
        capacities = [child.answers.get(self) or self.capacity(child, height - 1) for child in domain.children]
        for capacity in capacities:
            slices += capacity.slices
            pods += capacity.pods
        hosts = [each for each in capacities if each.takes_leader] if self.leader else capacities
        # The leader goes where it costs the workers least.
        slices_with_leader, pods_with_leader = (slices, pods) if hosts else (0, 0)
        if self.leader and hosts:
            slices_with_leader -= min(host.slices - host.slices_with_leader for host in hosts)
            pods_with_leader -= min(host.pods - host.pods_with_leader for host in hosts)
        if height > self.slice_height:
            return Capacity(slices, pods, slices_with_leader, pods_with_leader, takes_leader=bool(hosts))
        inner_size = self.slice_sizes[height - 1]
        return self._in_slices(height, slices * inner_size, slices_with_leader * inner_size, bool(hosts))

    def _in_slices(self, height: int, pods: int, pods_with_leader: int, takes_leader: bool) -> Capacity:
        size = self.slice_sizes[height]
        return Capacity(pods // size, pods, pods_with_leader // size, pods_with_leader, takes_leader)


def _pods_fitting(size: PodSize, free: Amounts) -> int:
    return max(0, min(free.get(resource, 0) // amount for resource, amount in size))


def multiples_free(domain: Domain, resource: str, amount: int = 1) -> int:
    """How many times its leaves have that amount free. By default, that is all that is free."""
    question = resource, amount
    if question not in domain.answers:
        if domain.children:
            domain.answers[question] = sum(multiples_free(child, resource, amount) for child in domain.children)
        else:
            domain.answers[question] = max(0, domain.free.get(resource, 0) // amount)
    multiples: int = domain.answers[question]
    return multiples
