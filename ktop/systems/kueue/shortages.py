"""Compares a demand, at its minimum size, with some room: what is available now, or a queue's ceiling."""

from collections.abc import Callable, Iterable

from ktop.model.findings import FewerPods
from ktop.model.reasons import Shortage
from ktop.systems.kueue.demand import MINIMUM_SIZE, Demand, GroupRequest
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource

Room = Callable[[FlavorResource], int]
_MAX_SEARCH_STEPS = 20_000


def shortages(demand: Demand, room: Room) -> tuple[Shortage, ...]:
    """What is short in each eligible flavor, or nothing if every pod set finds one. Each takes the first that fits."""
    short: dict[FlavorResource, Shortage] = {}
    taken: FlavorAmounts = {}
    all_fit = True
    for request in demand.requests:
        options = request.options(MINIMUM_SIZE, taken)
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
    return {
        key: Shortage(key.resource, key.flavor, amount=need - room(key), need=need)
        for key, need in amounts.items()
        if need > room(key)
    }


def could_ever_fit(demand: Demand, ceiling: Room) -> bool:
    """Tries every combination of flavors, since under load Kueue may land on one that it misses when idle."""
    requests = demand.requests
    if not all(_fitting_options(request, ceiling, {}) for request in requests):
        return False
    if len(requests) <= 1:
        return True
    untried: list[tuple[int, FlavorAmounts]] = [(0, {})]
    for _ in range(_MAX_SEARCH_STEPS):
        if not untried:
            return False
        assigned, taken = untried.pop()
        if assigned == len(requests):
            return True
        for option in _fitting_options(requests[assigned], ceiling, taken):
            untried.append((assigned + 1, taken | option))
    # A search that gives up has not proved that the Workload never fits.
    return True


def _fitting_options(request: GroupRequest, room: Room, taken: FlavorAmounts) -> list[FlavorAmounts]:
    options = request.options(MINIMUM_SIZE, taken)
    return [option for option in options if all(amount <= room(key) for key, amount in option.items())]


def fewer_pods(demand: Demand, room: Room) -> FewerPods | None:
    """How many of its pods would fit, for a Workload that has a single pod set."""
    sizes = {(request.count, request.min_count) for request in demand.requests}
    resources = [resource for request in demand.requests for resource in request.resources]
    if len(sizes) != 1 or len(resources) != len(set(resources)):
        return None
    count, min_count = sizes.pop()
    fitting = min(_pods_in_best_flavor(request, room) for request in demand.requests)
    return FewerPods(fitting=fitting, asked=count) if 0 < fitting < min_count else None


def _pods_in_best_flavor(request: GroupRequest, room: Room) -> int:
    most = 0
    for one_pod in request.per_pod.values():
        fitting = min((room(key) // amount for key, amount in one_pod.items() if amount), default=request.count)
        most = max(most, fitting)
    return most


def keys_of(shortfall: Iterable[Shortage]) -> frozenset[FlavorResource]:
    return frozenset(FlavorResource(shortage.flavor or "", shortage.resource) for shortage in shortfall)
