"""The requests that Kueue published in a Workload's status, which stay as they are when the Workload is edited."""

from functools import lru_cache
from typing import NamedTuple

from ktop.kube.admission import with_defaults
from ktop.kube.meta import RECENT, Condition
from ktop.kube.quantity import MILLI, ONE, Amounts, is_extended, parse_quantity, round_up
from ktop.kube.shape import Shape
from ktop.systems.kueue.workload_wire import ObservedCondition, WorkloadObject

# Only the scheduler words a refusal so, and it publishes the requests in the same write.
_SCHEDULERS_REFUSAL = "couldn't assign flavors"


class Published(NamedTuple):
    per_pod: tuple[tuple[str, int], ...] | None = None
    """None if there are no figures that still hold."""
    shows_an_edit: bool = False


def rounded(requests: Amounts) -> dict[str, int]:
    """Kueue counts CPU in thousandths, and everything else in whole units."""
    return {name: round_up(amount, MILLI if name == "cpu" else ONE) for name, amount in requests.items()}


def _observed_generation(reservation: Condition | None) -> int:
    return reservation.observed_generation if isinstance(reservation, ObservedCondition) else 0


def was_edited_since(wire: WorkloadObject, reservation: Condition | None) -> bool:
    return 0 < _observed_generation(reservation) < wire.metadata.generation


def published(wire: WorkloadObject, reservation: Condition | None, name: str, shape: Shape, count: int) -> Published:
    written = next((pod_set.resources for pod_set in wire.status.resource_requests if pod_set.name == name), None)
    if not written or not count or was_edited_since(wire, reservation):
        return Published()
    totals = {resource: parse_quantity(total) for resource, total in written.items() if resource != "pods"}
    is_dated = bool(wire.metadata.generation and _observed_generation(reservation))
    if is_dated and reservation and reservation.message.startswith(_SCHEDULERS_REFUSAL):
        return Published(_per_pod(totals, count))
    return _compared_with_spec(totals, shape, count)


def _compared_with_spec(totals: Amounts, shape: Shape, count: int) -> Published:
    """Where nothing dates the figures, they are old if they contradict what the pods now state."""
    asked = _asked(shape)
    if shape.device_claims or (shape.runtime_class and not shape.overhead):
        return Published(_per_pod(totals, count))
    # A LimitRange may explain any other difference.
    stated = [resource for resource in asked if resource in totals and _is_stated(shape, resource)]
    if all(totals[resource] == asked[resource] * count for resource in stated):
        return Published(_per_pod(totals, count))
    if asked.keys() == {resource for resource, total in totals.items() if total}:
        return Published(shows_an_edit=True)
    # The configuration has changed the list of resources. Several of them may still agree on an earlier count.
    earlier_count = totals[stated[0]] // asked[stated[0]]
    if len(stated) > 1 and earlier_count and all(totals[each] == asked[each] * earlier_count for each in stated):
        return Published(_per_pod(totals, earlier_count), shows_an_edit=True)
    return Published(_per_pod(totals, count))


@lru_cache(maxsize=RECENT)
def _asked(shape: Shape) -> Amounts:
    return rounded(with_defaults(shape, (), limits_first=False).requests)


def _is_stated(shape: Shape, resource: str) -> bool:
    return is_extended(resource) or all(resource in container.requests for container in shape.containers)


def _per_pod(totals: Amounts, count: int) -> tuple[tuple[str, int], ...]:
    return tuple((resource, total // count) for resource, total in totals.items())
