"""Which of a ClusterQueue's flavors a pod set may have, and in which of them Kueue must first find it nodes."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from ktop.kube.node import NODES
from ktop.model.doubts import CannotRead
from ktop.model.store import Store
from ktop.systems.kueue.checks import ADMISSION_CHECKS, postpones_placement
from ktop.systems.kueue.objects import FLAVORS, ClusterQueue, ResourceGroup
from ktop.systems.kueue.precedents import Precedents
from ktop.systems.kueue.topology.kind import TOPOLOGIES
from ktop.systems.kueue.topology.request import FlavorRefusal, TopologyRequest
from ktop.systems.kueue.topology.wording import FEATURE_GATES, UNRECORDED_REQUEST


def levels_of(store: Store, flavor_name: str) -> tuple[str, ...]:
    """Empty if the flavor has no topology, or if that is missing or cannot be read."""
    flavor = store.get(FLAVORS, flavor_name)
    topology = store.get(TOPOLOGIES, flavor.topology) if flavor else None
    return topology.levels if topology else ()


class QueueTopology:
    def __init__(self, store: Store, queue: ClusterQueue, precedents: Precedents) -> None:
        self._precedents = precedents
        names = [name for group in queue.resource_groups for name in group.flavors]
        with_topology = [name for name in names if _has_topology(store, name)]
        if with_topology and precedents.places_by_topology is False:
            with_topology = []
        self._levels = {name: levels_of(store, name) for name in with_topology}
        self._has_no_other_flavor = bool(names) and with_topology == names
        self._loosened: dict[TopologyRequest, TopologyRequest | None] = {}
        self.flavors = frozenset(with_topology)
        """Those that have a topology."""
        self.placed: set[str] = set()
        """The flavors in which Kueue needs nodes before it gives quota, and ktop can look for them."""
        self.doubts: dict[str, CannotRead] = {}
        """By flavor, why ktop cannot."""
        for name in with_topology:
            is_postponed = postpones_placement(store, queue, name)
            if is_postponed:
                continue
            if not self._levels[name]:
                self.doubts[name] = CannotRead(TOPOLOGIES)
            elif not (store.knows(NODES) and store.all(NODES)):
                self.doubts[name] = CannotRead(NODES)
            elif is_postponed is None:
                self.doubts[name] = CannotRead(ADMISSION_CHECKS)
            else:
                self.placed.add(name)

    @property
    def inputs(self) -> object:
        """What its answers rest on beside the flavors and Topologies, if some flavor has a topology."""
        return (self.flavors, self.placed, self.doubts, self._precedents.places_by_topology) if self.flavors else None

    def request_of(self, stated: TopologyRequest | None) -> TopologyRequest | None:
        """A pod set that asks nothing is placed as unconstrained if all of the queue's flavors have a topology."""
        if not (stated or self.flavors) or self._precedents.places_by_topology is False:
            return None
        if self._precedents.places_by_topology is None:
            return TopologyRequest(is_unknown=True)
        if self._has_no_other_flavor:
            return stated or TopologyRequest()
        return None if stated and stated.is_unknown and not self.flavors else stated

    @property
    def why_request_is_unknown(self) -> CannotRead:
        return CannotRead(UNRECORDED_REQUEST if self._precedents.places_by_topology else FEATURE_GATES)

    def loosened(self, stated: TopologyRequest | None) -> TopologyRequest | None:
        """The simplest request that has the same flavors to choose from."""
        if stated is None or stated.is_unknown:
            return stated
        if stated not in self._loosened:
            rules_out_none = not any(self._refusal_by_levels(stated, flavor) for flavor in self.flavors)
            is_implied = self._has_no_other_flavor and not stated.group
            simplest = None if is_implied else TopologyRequest(group=stated.group)
            self._loosened[stated] = simplest if rules_out_none else stated
        return self._loosened[stated]

    def refusal(
        self, request: TopologyRequest | None, flavor: str, group: ResourceGroup, resources: Collection[str]
    ) -> FlavorRefusal | None:
        """`resources` are those that the pods themselves ask for, before any transformation."""
        if request is None:
            return FlavorRefusal(flavor, "only-topology") if flavor in self.flavors else None
        if request.is_unknown:
            return None
        if flavor not in self.flavors:
            gives_only_quota = not any(resource in resources for resource in group.resources)
            return None if gives_only_quota else FlavorRefusal(flavor, "no-topology")
        return self._refusal_by_levels(request, flavor)

    def _refusal_by_levels(self, request: TopologyRequest, flavor: str) -> FlavorRefusal | None:
        levels = self._levels[flavor]
        if not levels:
            return None
        for level in request.levels:
            if level not in levels:
                return FlavorRefusal(flavor, "missing-level", level, levels)
        return None if _slices_nest(request, levels) else FlavorRefusal(flavor, "slices-do-not-nest", levels=levels)


def _has_topology(store: Store, name: str) -> bool:
    flavor = store.get(FLAVORS, name)
    return flavor is not None and bool(flavor.topology)


def _slices_nest(request: TopologyRequest, levels: Sequence[str]) -> bool:
    """No slice may be wider than the whole pod set, and each layer must divide the one around it."""
    if request.slices and levels.index(request.levels[0]) > levels.index(request.slices[0].topology):
        return False
    return all(
        levels.index(outer.topology) < levels.index(inner.topology) and outer.size % inner.size == 0
        for outer, inner in pairwise(request.slices)
    )
