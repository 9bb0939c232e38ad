"""Compares a demand, at its minimum size, with some room: what is available now, or a queue's ceiling."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import le

from ktop.model.findings import FewerPods
from ktop.model.reasons import Shortage
from ktop.systems.kueue.demand import MINIMUM_SIZE, Demand, Flavors, GroupRequest
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource

Room = Callable[[FlavorResource], int]
Placeable = Callable[[str, int], int]
"""How many of that many pods find nodes in a flavor."""
_MAX_SEARCH_STEPS = 20_000


def shortages(demand: Demand, room: Room) -> tuple[Shortage, ...]:
    """What is short in each eligible flavor, or nothing if every pod set finds one. Each takes the first that fits."""
    short: dict[FlavorResource, Shortage] = {}
    taken: FlavorAmounts = {}
    all_fit = True
    for request in demand.requests:
        options = request.options(MINIMUM_SIZE, taken).values()
        fitting = []
        for option in options:
            if lacking := _lacking(option, room):
                short.update(lacking)
            else:
                fitting.append(option)
        if not fitting:
            all_fit = False
        taken.update(next(iter(fitting or options), {}))
    return () if all_fit else tuple(short.values())


def _lacking(amounts: FlavorAmounts, room: Room) -> dict[FlavorResource, Shortage]:
    lacking = {}
    for key, need in amounts.items():
        if (missing := need - room(key)) > 0:
            lacking[key] = Shortage(key.resource, key.flavor, amount=missing, need=need)
    return lacking


def _has_room(amounts: FlavorAmounts, room: Room) -> bool:
    return all(map(le, amounts.values(), map(room, amounts)))


def could_ever_fit(demand: Demand, ceiling: Room) -> bool:
    """Tries every combination of flavors, since under load Kueue may land on one that it misses when idle."""
    for request in demand.requests:
        if not any(_has_room(option, ceiling) for option in request.options(MINIMUM_SIZE, {}).values()):
            return False
    return len(demand.requests) <= 1 or any(True for _ in flavor_choices(demand, ceiling))


def flavor_choices(demand: Demand, room: Room) -> Iterator[Flavors | None]:
    """Each combination of flavors that has the quota. A search that gives up ends with None: there may be more."""
    untried: list[tuple[Flavors, FlavorAmounts]] = [((), {})]
    for _ in range(_MAX_SEARCH_STEPS):
        if not untried:
            return
        chosen, taken = untried.pop()
        if len(chosen) == len(demand.requests):
            yield chosen
            continue
        for flavor, option in reversed(_within(demand.options_after(chosen, MINIMUM_SIZE, taken), room)):
            untried.append(((*chosen, flavor), taken | option))
    yield None


def _within(options: Mapping[str, FlavorAmounts], room: Room) -> list[tuple[str, FlavorAmounts]]:
    return [(flavor, option) for flavor, option in options.items() if _has_room(option, room)]


def fewer_pods(demand: Demand, room: Room, placeable: Placeable | None = None) -> FewerPods | None:
    """How many of its pods would fit, for a Workload that has a single pod set."""
    if not demand.requests or demand.requests[0].min_count <= 1:
        return None
    sizes = {(request.count, request.min_count) for request in demand.requests}
    resources = [resource for request in demand.requests for resource in request.resources]
    if len(sizes) != 1 or len(resources) != len(set(resources)) or len(demand.topology_pods) > 1:
        return None
    count, min_count = sizes.pop()
    fitting = min(_pods_in_best_flavor(request, room, placeable) for request in demand.requests)
    return FewerPods(fitting=fitting, asked=count) if 0 < fitting < min_count else None


def _pods_in_best_flavor(request: GroupRequest, room: Room, placeable: Placeable | None) -> int:
    most = 0
    for flavor, one_pod in request.per_pod.items():
        fitting = min((room(key) // amount for key, amount in one_pod.items() if amount), default=request.count)
        most = max(most, placeable(flavor, fitting) if placeable else fitting)
    return most


def keys_of(shortfall: Iterable[Shortage]) -> frozenset[FlavorResource]:
    return frozenset(FlavorResource(shortage.flavor or "", shortage.resource) for shortage in shortfall)
