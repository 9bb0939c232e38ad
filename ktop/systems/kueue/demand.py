"""What a Workload asks of one ClusterQueue, and which flavors could give it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ktop.kube.admission import LIMIT_RANGES, RUNTIME_CLASSES, Violation, violations, with_defaults
from ktop.kube.meta import Record
from ktop.kube.node import NAMESPACES
from ktop.kube.quantity import MILLI, ONE, Amounts, add_to, round_up
from ktop.kube.selectors import matches_all
from ktop.kube.shape import Shape
from ktop.model.placement import Mismatch
from ktop.model.store import Store
from ktop.model.wording import Phrase
from ktop.systems.kueue import wording
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.objects import FLAVORS, ClusterQueue, FlavorAmounts, FlavorResource, ResourceGroup
from ktop.systems.kueue.workload import WorkloadPodSet

# Partial admission shrinks every pod set by the same fraction of the pods that it can do without.
FULL_SIZE = 0.0
MINIMUM_SIZE = 1.0


class GroupRequest(Record):
    """What one pod set asks of one resource group. All of it must come from a single flavor."""

    resources: tuple[str, ...]
    per_pod: Mapping[str, FlavorAmounts]
    """One pod's usage in each eligible flavor, in the ClusterQueue's order."""
    count: int
    min_count: int

    def options(self, shrink: float, earlier: FlavorAmounts) -> list[FlavorAmounts]:
        """For each eligible flavor, what this and the earlier pod sets together would use of it."""
        pods = self.count - int((self.count - self.min_count) * shrink)
        return [
            {key: amount * pods + earlier.get(key, 0) for key, amount in one_pod.items()}
            for one_pod in self.per_pod.values()
        ]


@dataclass(eq=False)
class Demand:
    """The Workloads of a queue that ask the same share one of these, so that they can be judged together."""

    namespace_matches: bool | None
    """None if the queue's selector needs labels that ktop cannot read."""
    requests: list[GroupRequest] = field(default_factory=list)
    uncovered_resource: str = ""
    ruled_out_flavors: tuple[tuple[str, Mismatch | None], ...] = ()
    """The flavors of a resource group in which none is eligible."""
    violation: Violation | None = None
    depends_on_limit_ranges: bool = False
    """The LimitRanges cannot be read, and might make it ask less than it seems to."""
    unmodelled: Phrase | None = None

    @property
    def is_namespace_excluded(self) -> bool:
        return self.namespace_matches is False

    @property
    def is_inadmissible(self) -> bool:
        """Whether Kueue refuses it however much quota there is."""
        return bool(self.uncovered_resource or self.ruled_out_flavors or self.violation or self.is_namespace_excluded)

    @property
    def optional_pods(self) -> int:
        """The most pods that any one of its pod sets can do without."""
        return max((request.count - request.min_count for request in self.requests), default=0)


def demand_of(
    store: Store, config: Config, queue: ClusterQueue, namespace: str, pod_sets: Iterable[WorkloadPodSet]
) -> Demand:
    demand = Demand(namespace_matches=_namespace_matches(store, queue, namespace))
    limit_ranges = store.find(LIMIT_RANGES, "namespace", namespace)
    covered = {resource for group in queue.resource_groups for resource in group.resources}
    for pod_set in pod_sets:
        if not pod_set.count:
            continue
        shape = _with_overhead(store, with_defaults(pod_set.shape, limit_ranges, limits_first=False))
        demand.violation = demand.violation or next(violations(shape, limit_ranges), None)
        is_estimated = pod_set.reported_requests is None and shape is not pod_set.shape
        if is_estimated and not store.knows(LIMIT_RANGES, namespace):
            demand.depends_on_limit_ranges = True
        if shape.uses_dra:
            demand.unmodelled = wording.DYNAMIC_RESOURCES

        per_pod = _charged_per_pod(pod_set, shape, config)
        if "pods" in covered:
            per_pod["pods"] = ONE
        if not config.ignores_undeclared and not demand.uncovered_resource:
            demand.uncovered_resource = next((resource for resource in per_pod if resource not in covered), "")
        for group in queue.resource_groups:
            if amounts := {resource: per_pod[resource] for resource in group.resources if resource in per_pod}:
                _add_request(demand, pod_set, amounts, _flavor_mismatches(store, group, shape))
    return demand


def _add_request(
    demand: Demand, pod_set: WorkloadPodSet, amounts: Amounts, mismatches: Mapping[str, Mismatch | None]
) -> None:
    per_pod = {
        flavor: {FlavorResource(flavor, resource): amount for resource, amount in amounts.items()}
        for flavor, mismatch in mismatches.items()
        if mismatch is None
    }
    if not per_pod:
        demand.ruled_out_flavors = tuple(mismatches.items())
    if pod_set.needs_topology:
        demand.unmodelled = wording.TOPOLOGY
    request = GroupRequest(resources=tuple(amounts), per_pod=per_pod, count=pod_set.count, min_count=pod_set.min_count)
    demand.requests.append(request)


def _flavor_mismatches(store: Store, group: ResourceGroup, shape: Shape) -> dict[str, Mismatch | None]:
    """A flavor that does not exist or cannot be read rules nothing out."""
    mismatches = {}
    for name in group.flavors:
        flavor = store.get(FLAVORS, name)
        mismatches[name] = flavor.pool.mismatch(shape.constraints) if flavor else None
    return mismatches


def _namespace_matches(store: Store, queue: ClusterQueue, name: str) -> bool | None:
    selector = queue.namespace_selector
    if selector is None:
        return False
    # Every namespace has this label, so a selector that uses no other needs no right to read namespaces.
    labels = {"kubernetes.io/metadata.name": name}
    if namespace := store.get(NAMESPACES, name):
        labels.update(namespace.meta.labels)
    elif any(requirement.key not in labels for requirement in selector):
        return None
    return matches_all(selector, labels)


def _with_overhead(store: Store, shape: Shape) -> Shape:
    runtime_class = store.get(RUNTIME_CLASSES, shape.runtime_class)
    if runtime_class and not shape.overhead:
        return shape.changed(overhead=runtime_class.overhead)
    return shape


def _charged_per_pod(pod_set: WorkloadPodSet, shape: Shape, config: Config) -> dict[str, int]:
    if pod_set.reported_requests is None:
        charged = _transformed(shape.requests, config)
    else:
        charged = dict(pod_set.reported_requests)
    return {resource: amount for resource, amount in charged.items() if amount}


def _transformed(requests: Amounts, config: Config) -> dict[str, int]:
    """Applies the configuration's exclusions and transformations, and rounds as Kueue does."""
    included = {name: amount for name, amount in requests.items() if not name.startswith(config.excluded_prefixes)}
    charged = dict(included)
    for rule in config.transformations:
        amount = included.get(rule.input, 0) * included.get(rule.multiply_by, ONE) // ONE
        if not amount:
            continue
        charged[rule.input] -= included[rule.input]
        if not rule.replaces_input:
            charged[rule.input] += amount
        add_to(charged, {name: factor * amount // ONE for name, factor in rule.outputs.items()})
    return {name: round_up(amount, MILLI if name == "cpu" else ONE) for name, amount in charged.items()}
