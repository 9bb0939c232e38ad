"""How many pods the very devices of a node can serve. Where it cannot be sure, it errs towards "they fit"."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product
from math import prod
from typing import NamedTuple

from ktop.kube.dra.claims import RESOURCE_CLAIMS, Alternatives, ClaimSpec, DeviceRequest, PodClaim, ResourceClaim
from ktop.kube.dra.slices import DeviceId
from ktop.kube.node import NODES, Node
from ktop.kube.quantity import ONE, UNLIMITED, beyond
from ktop.kube.selectors import untolerated
from ktop.kube.shape import Shape
from ktop.model.devices.inventory import NO_DEVICES, DeviceRule
from ktop.model.devices.room import DeviceRoom

_MOST_COMBINATIONS = 16
_MOST_SETS_COMPARED = 5


class DeviceAsk(NamedTuple):
    """All that one pod asks of the devices of its node."""

    own: tuple[ClaimSpec, ...] = ()
    named: tuple[ResourceClaim, ...] = ()
    """It shares these with every other pod that names them."""
    ordinary: tuple[tuple[str, DeviceRequest], ...] = ()
    """By resource, the requests that a class serves on a node that does not list the resource."""
    has_unread_claim: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.own or self.named or self.ordinary or self.has_unread_claim)

    @property
    def specs(self) -> list[ClaimSpec]:
        return [*self.own, *(claim.spec for claim in self.named if claim.spec)]

    @property
    def requests(self) -> list[DeviceRequest]:
        claimed = [request for spec in self.specs for alternatives in spec.requests for request in alternatives]
        return claimed + [request for _, request in self.ordinary]


class _Need(NamedTuple):
    devices: frozenset[DeviceId]
    """Those that would do."""
    count_needed: int
    is_for_each_pod: bool


class Allocator:
    def __init__(self, room: DeviceRoom) -> None:
        self._room = room
        self._unsuited: dict[tuple[PodClaim, ...], set[str]] = {}

    def unsuited_nodes(self, claims: tuple[PodClaim, ...]) -> set[str]:
        """Those that could not serve one such pod, although their amounts do not show that."""
        if not (claims and self._room.is_in_use):
            return set()
        if claims not in self._unsuited:
            ask = self._ask_of_claims(claims)
            amounts = self._room.classes.amounts(sum((spec.least_taken for spec in ask.own), Counter[str]()))
            self._unsuited[claims] = {
                node.meta.name
                for node in self._room.store.all(NODES)
                if not self.pods_served(ask, node)
                and not beyond(amounts, {**node.when_healthy, **self._room.offered_on(node)})
            }
        return self._unsuited[claims]

    def _ask_of_claims(self, claims: Sequence[PodClaim]) -> DeviceAsk:
        named = [self._room.store.get(RESOURCE_CLAIMS, each.name, each.namespace) for each in claims if each.name]
        own = tuple(each.spec for each in claims if each.spec)
        readable = tuple(claim for claim in named if claim and claim.spec)
        return DeviceAsk(own, readable, has_unread_claim=len(own) + len(readable) < len(claims))

    def ask_of(self, shape: Shape) -> DeviceAsk:
        serving = self._room.classes.serving
        ordinary = tuple(
            (resource, DeviceRequest(serving[resource].meta.name, count=-(-amount // ONE)))
            for resource, amount in shape.stated_requests.items()
            if resource in serving
        )
        return self._ask_of_claims(shape.device_claims)._replace(ordinary=ordinary)

    def pods_served(self, ask: DeviceAsk, node: Node, taken: frozenset[DeviceId] | None = None) -> int:
        """Without `taken`, every device is free and in service. `node` is as it describes itself, without devices."""
        if taken is None and self._room.unreported_on(node):
            return UNLIMITED  # Its driver may be down.
        for_each_pod: list[Alternatives] = [alternatives for spec in ask.own for alternatives in spec.requests]
        for_each_pod += [(request,) for resource, request in ask.ordinary if not node.allocatable.get(resource)]
        for_all = [alternatives for claim in ask.named if claim.spec for alternatives in claim.spec.requests]
        requests = for_each_pod + for_all
        if prod(map(len, requests)) > _MOST_COMBINATIONS:
            return UNLIMITED
        served = 0
        for choice in product(*requests):
            needs = [
                self._need(request, node.meta.name, taken, is_for_each_pod=index < len(for_each_pod))
                for index, request in enumerate(choice)
            ]
            served = max(served, _pods_served(filter(None, needs)))
        return served

    def _need(
        self, request: DeviceRequest, node: str, taken: frozenset[DeviceId] | None, is_for_each_pod: bool
    ) -> _Need | None:
        """None if it keeps no pod out, as far as ktop can tell."""
        matching = self._room.matching(request)
        if not matching or matching.is_unbounded_on(node):
            return None
        devices = matching.on(node)
        count = request.count
        if request.takes_all:
            count = 1 if node in matching.unsure else max(1, len(devices))
        if taken is not None:
            devices -= self._tainted_for(request, devices)
        if request.is_for_admin:
            return None if len(devices) >= count else _Need(NO_DEVICES, count, is_for_each_pod)
        return _Need(devices - (taken or NO_DEVICES), count, is_for_each_pod)

    def _tainted_for(self, request: DeviceRequest, devices: frozenset[DeviceId]) -> set[DeviceId]:
        inventory = self._room.inventory
        tainted = devices & inventory.tainted
        return {each for each in tainted if untolerated(inventory.devices[each].taints, request.tolerations)}

    def unmodelled_rules(self, ask: DeviceAsk, pods: int, nodes: Iterable[str] | None = None) -> Iterator[DeviceRule]:
        """What may keep that many pods off these nodes, or off any, although `pods_served` says that they fit."""
        if ask.has_unread_claim:
            yield DeviceRule.UNREAD_CLAIM
        requests = [alternatives for spec in ask.specs for alternatives in spec.requests]
        combinations_to_try = prod(map(len, requests))
        # Each pod of a gang may get another alternative.
        if combinations_to_try > (1 if pods > 1 else _MOST_COMBINATIONS):
            yield DeviceRule.ALTERNATIVES
        if any(spec.has_constraints for spec in ask.specs) or len(set(ask.requests)) > _MOST_SETS_COMPARED:
            yield DeviceRule.CONSTRAINTS
        for request in ask.requests:
            if request.asks_for_capacity:
                yield DeviceRule.SHARED_CAPACITY
            if (matching := self._room.matching(request)) and matching.rules:
                yield from filter(None, map(matching.rule_on, matching.rules if nodes is None else nodes))


def _pods_served(needs: Iterable[_Need]) -> int:
    """No device serves two requests, so every group of requests must have enough between them. That also suffices."""
    for_each_pod, for_all = Counter[frozenset[DeviceId]](), Counter[frozenset[DeviceId]]()
    for need in needs:
        (for_each_pod if need.is_for_each_pod else for_all)[need.devices] += need.count_needed
    device_sets = list({*for_each_pod, *for_all})
    largest_group = len(device_sets) if len(device_sets) <= _MOST_SETS_COMPARED else 1
    served = UNLIMITED
    for size in range(1, largest_group + 1):
        for group in combinations(device_sets, size):
            spare = len(NO_DEVICES.union(*group)) - sum(for_all[devices] for devices in group)
            if spare < 0:
                return 0
            if each := sum(for_each_pod[devices] for devices in group):
                served = min(served, spare // each)
    return served
