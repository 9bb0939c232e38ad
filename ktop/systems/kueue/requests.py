"""What Kueue charges for one pod, and what it rejects, as in its resources.go and workload.go."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, RUNTIME_CLASSES, Bounds, LimitRange, Violation, violations, with_defaults
from ktop.kube.quantity import ONE, Amounts, add_to
from ktop.kube.shape import Container, Shape
from ktop.model.store import Store
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.published import rounded


def adjusted(store: Store, namespace: str, shape: Shape) -> Shape:
    """Fills in the overhead, then a LimitRange's defaults, and then the limits where requests are still missing."""
    runtime_class = store.get(RUNTIME_CLASSES, shape.runtime_class)
    if runtime_class and not shape.overhead:
        shape = shape.changed(overhead=runtime_class.overhead)
    if whole := shape.whole_pod:
        # Unlike the API server, Kueue takes a pod-level limit even if the containers state requests.
        shape = shape.changed(whole_pod=replace(whole, requests={**whole.limits, **whole.requests}))
    return with_defaults(shape, store.find(LIMIT_RANGES, "namespace", namespace), limits_first=False)


def charged(shape: Shape, config: Config) -> dict[str, int]:
    """Applies the exclusions and transformations. A request of zero is kept, since it still needs a flavor."""
    requests = {name: 0 for container in shape.containers for name in container.requests} | dict(shape.requests)
    included = {name: amount for name, amount in requests.items() if not name.startswith(config.excluded_prefixes)}
    retained = dict(included)
    generated: dict[str, int] = {}
    for rule in config.transformations:
        if rule.input not in included:
            continue
        amount = included[rule.input] * included.get(rule.multiply_by, ONE) // ONE
        add_to(generated, outputs_for(amount, rule.outputs))
        if rule.replaces_input:
            retained.pop(rule.input, None)
    # A negative output offsets other outputs, but never what the pod itself asks.
    add_to(retained, {name: max(0, amount) for name, amount in generated.items()})
    return rounded(retained)


def outputs_for(amount: int, per_unit: Amounts) -> dict[str, int]:
    return {name: factor * amount // ONE for name, factor in per_unit.items()}


def rejections(shape: Shape, limit_ranges: Sequence[LimitRange]) -> Iterator[Violation]:
    """Kueue checks only the bounds of what is stated. Ratios and missing limits are left to the API server."""
    whole_pod = Container(name="", requests=shape.requests, limits={})
    for limit_range in limit_ranges:
        for bounds in limit_range.bounds:
            sized = (whole_pod,) if bounds.per == "Pod" else shape.containers
            for container in sized:
                yield from _out_of_bounds(container, bounds)
    yield from violations(shape, ())


def _out_of_bounds(container: Container, bounds: Bounds) -> Iterator[Violation]:
    for resource, request in container.requests.items():
        limit = container.limits.get(resource, request)
        smallest, largest = min(request, limit), max(request, limit)
        if smallest < bounds.least.get(resource, 0):
            yield Violation(
                rule="min", resource=resource, per=bounds.per, asked=smallest, allowed=bounds.least[resource]
            )
        if largest > bounds.most.get(resource, largest):
            yield Violation(rule="max", resource=resource, per=bounds.per, asked=largest, allowed=bounds.most[resource])
