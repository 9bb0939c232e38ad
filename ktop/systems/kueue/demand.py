"""What a Workload asks of one ClusterQueue, and which flavors could give it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from ktop.kube.admission import LIMIT_RANGES, Violation
from ktop.kube.meta import Record
from ktop.kube.node import NAMESPACES
from ktop.kube.quantity import ONE, Amounts, add_to
from ktop.kube.selectors import matches_all
from ktop.kube.shape import Shape
from ktop.model.doubts import CannotRead
from ktop.model.reasons import Reason
from ktop.model.store import Store
from ktop.model.wording import Phrase
from ktop.systems.kueue import wording
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.eligible_flavors import eligible_flavors
from ktop.systems.kueue.objects import ClusterQueue, FlavorAmounts, FlavorResource, ResourceGroup
from ktop.systems.kueue.precedents import Precedent, Precedents
from ktop.systems.kueue.published import rounded
from ktop.systems.kueue.requests import adjusted, charged, outputs_for, rejections
from ktop.systems.kueue.topology.eligibility import QueueTopology
from ktop.systems.kueue.topology.pods import TopologyPods, pod_size, with_leaders
from ktop.systems.kueue.topology.wording import UNRECORDED_REQUEST, NoSingleTopology
from ktop.systems.kueue.workload import WorkloadPodSet

# Partial admission shrinks every pod set by the same fraction of the pods that it can do without.
FULL_SIZE = 0.0
MINIMUM_SIZE = 1.0

Flavors = tuple[str, ...]
"""One for each of a demand's requests."""


class GroupRequest(Record):
    """What one pod set asks of one resource group. All of it must come from a single flavor."""

    pod_set: str
    resources: tuple[str, ...]
    per_pod: Mapping[str, FlavorAmounts]
    """One pod's usage in each eligible flavor, in the ClusterQueue's order."""
    count: int
    min_count: int
    shares_flavor: tuple[str, ResourceGroup] | None = None
    """A leader and its workers have the same value here, and must get the same flavor."""

    def pods(self, shrink: float) -> int:
        return self.count - int((self.count - self.min_count) * shrink)

    def options(self, shrink: float, earlier: FlavorAmounts) -> dict[str, FlavorAmounts]:
        """For each eligible flavor, what this and the earlier pod sets together would use of it."""
        pods = self.pods(shrink)
        return {
            flavor: {key: amount * pods + earlier.get(key, 0) for key, amount in one_pod.items()}
            for flavor, one_pod in self.per_pod.items()
        }


@dataclass(eq=False)
class Demand:
    """The Workloads of a queue that ask the same share one of these, so that they can be judged together."""

    namespace_matches: bool | None
    """None if the queue's selector needs labels that ktop cannot read."""
    requests: list[GroupRequest] = field(default_factory=list)
    uncovered_resource: str = ""
    no_flavor: Reason | None = None
    """Why some pod set can get no flavor."""
    violation: Violation | None = None
    depends_on_limit_ranges: bool = False
    """The LimitRanges cannot be read, and might make it ask less than it seems to."""
    unmodelled: Phrase | None = None
    precedent: Precedent | None = None
    """Why it is not charged for a resource that its queue does not cover."""
    topology_pods: tuple[TopologyPods, ...] = ()
    placed_flavors: frozenset[str] = frozenset()
    """Those in which Kueue must find nodes for `topology_pods` before it gives quota."""
    topology_doubt: CannotRead | None = None
    """Why ktop cannot tell whether Kueue finds those nodes."""

    @property
    def is_namespace_excluded(self) -> bool:
        return self.namespace_matches is False

    @property
    def is_inadmissible(self) -> bool:
        """Whether Kueue refuses it however much quota there is."""
        return bool(self.uncovered_resource or self.no_flavor or self.violation or self.is_namespace_excluded)

    @property
    def optional_pods(self) -> int:
        """The most pods that any one of its pod sets can do without."""
        return max((request.count - request.min_count for request in self.requests), default=0)

    def options_after(self, chosen: Flavors, shrink: float, earlier: FlavorAmounts) -> dict[str, FlavorAmounts]:
        """The options of the first request that has no flavor yet."""
        request = self.requests[len(chosen)]
        options = request.options(shrink, earlier)
        if request.shares_flavor:
            for other, flavor in zip(self.requests, chosen, strict=False):
                if other.shares_flavor == request.shares_flavor:
                    return {flavor: options[flavor]} if flavor in options else {}
        return options


class DemandBuilder:
    """Gives the Workloads that ask the same of a queue the same Demand."""

    def __init__(self, store: Store, config: Config, precedents: Precedents) -> None:
        self._store = store
        self._config = config
        self._precedents = precedents
        self._demands: dict[tuple[str, str, tuple[WorkloadPodSet, ...]], Demand] = {}
        self._topologies: dict[str, QueueTopology] = {}

    def demand(self, queue: ClusterQueue, namespace: str, pod_sets: tuple[WorkloadPodSet, ...]) -> Demand:
        key = queue.meta.name, namespace, pod_sets
        demand = self._demands.get(key)
        if demand is None:
            demand = Demand(namespace_matches=_namespace_matches(self._store, queue, namespace))
            self._add_pod_sets(demand, queue, namespace, [pod_set for pod_set in pod_sets if pod_set.count])
            self._demands[key] = demand
        return demand

    def _add_pod_sets(
        self, demand: Demand, queue: ClusterQueue, namespace: str, pod_sets: Sequence[WorkloadPodSet]
    ) -> None:
        if queue.meta.name not in self._topologies:
            self._topologies[queue.meta.name] = QueueTopology(self._store, queue)
        topology = self._topologies[queue.meta.name]
        to_place = []
        for pod_set in pod_sets:
            shape = adjusted(self._store, namespace, pod_set.shape)
            per_pod = self._charged_per_pod(demand, queue, namespace, pod_set, shape)
            request = topology.request_of(pod_set.topology)
            for group in queue.resource_groups:
                if amounts := {resource: per_pod[resource] for resource in group.resources if resource in per_pod}:
                    flavors = eligible_flavors(self._store, topology, group, shape, request)
                    demand.no_flavor = demand.no_flavor or flavors.why_none
                    shares_flavor = (request.group, group) if request and request.group else None
                    demand.requests.append(_group_request(pod_set, amounts, flavors.names, shares_flavor))
            if request:
                to_place.append(
                    (TopologyPods(pod_set.name, request, pod_size(shape), shape.constraints), pod_set.count)
                )
        if to_place:
            demand.topology_pods = with_leaders(to_place)
            _note_topology(demand, topology)
            if isinstance(demand.no_flavor, NoSingleTopology) and not self._store.knows(LIMIT_RANGES, namespace):
                demand.depends_on_limit_ranges = True

    def _charged_per_pod(
        self, demand: Demand, queue: ClusterQueue, namespace: str, pod_set: WorkloadPodSet, shape: Shape
    ) -> Amounts:
        """It also notes in `demand` whatever is wrong with the pod set's requests."""
        store = self._store
        limit_ranges = store.find(LIMIT_RANGES, "namespace", namespace)
        demand.violation = demand.violation or next(rejections(shape, limit_ranges), None)
        is_estimated = pod_set.reported_requests is None
        if is_estimated and shape is not pod_set.shape and not store.knows(LIMIT_RANGES, namespace):
            demand.depends_on_limit_ranges = True
        if shape.uses_dra:
            demand.unmodelled = wording.DYNAMIC_RESOURCES

        per_pod = charged(shape, self._config) if is_estimated else dict(pod_set.reported_requests or ())
        covered = {resource for group in queue.resource_groups for resource in group.resources}
        if "pods" in covered:
            per_pod["pods"] = ONE
        if not self._config.ignores_undeclared:
            self._follow_precedents(demand, per_pod, _uncovered(per_pod, covered), is_estimated)
            demand.uncovered_resource = demand.uncovered_resource or next(iter(_uncovered(per_pod, covered)), "")
        return per_pod

    def _follow_precedents(
        self, demand: Demand, per_pod: dict[str, int], uncovered: Iterable[str], is_estimated: bool
    ) -> None:
        """Changes `per_pod` as Kueue changed the requests of other Workloads."""
        for resource in uncovered:
            precedent = self._precedents.leaving_out(resource)
            if not precedent:
                continue
            amount = per_pod.pop(resource)
            # The figures that Kueue published, or that its configuration gave, already have the outputs.
            if is_estimated and self._config.is_assumed:
                add_to(per_pod, rounded(outputs_for(amount, precedent.outputs)))
            if not demand.precedent or precedent.outputs or not precedent.is_clear:
                demand.precedent = precedent


def _uncovered(per_pod: Amounts, covered: set[str]) -> list[str]:
    return [resource for resource, amount in per_pod.items() if amount and resource not in covered]


def growth_of(demand: Demand, old_slice: Sequence[WorkloadPodSet]) -> Demand:
    """What an elastic job's new slice needs beyond the one that it replaces. It must stay in the same flavors."""
    old_pod_sets = {pod_set.name: pod_set for pod_set in old_slice}
    requests = []
    for request in demand.requests:
        old = old_pod_sets.get(request.pod_set)
        if not old:
            requests.append(request)
        elif request.count > old.count:
            flavors = {key.flavor for key, _ in old.assigned or () if key.resource in request.resources}
            per_pod = {flavor: amounts for flavor, amounts in request.per_pod.items() if flavor in flavors}
            more = request.count - old.count
            requests.append(structs.replace(request, per_pod=per_pod or request.per_pod, count=more, min_count=more))
    return replace(demand, requests=requests)


def _group_request(
    pod_set: WorkloadPodSet, amounts: Amounts, flavors: Iterable[str], shares_flavor: tuple[str, ResourceGroup] | None
) -> GroupRequest:
    return GroupRequest(
        pod_set=pod_set.name,
        resources=tuple(amounts),
        per_pod={
            flavor: {FlavorResource(flavor, resource): amount for resource, amount in amounts.items()}
            for flavor in flavors
        },
        count=pod_set.count,
        min_count=pod_set.min_count,
        shares_flavor=shares_flavor,
    )


def _note_topology(demand: Demand, topology: QueueTopology) -> None:
    for pods in demand.topology_pods:
        requests = [request for request in demand.requests if request.pod_set == pods.pod_set]
        flavors = {flavor for request in requests for flavor in request.per_pod}
        if pods.request.is_unrecorded:
            demand.topology_doubt = CannotRead(UNRECORDED_REQUEST)
            continue
        demand.placed_flavors |= topology.placed & flavors
        if topology.unreadable & flavors:
            demand.topology_doubt = topology.doubt
        # Kueue places a pod set in exactly one topology, and gives up if its flavors have none or several.
        with_topology = sum(1 for request in requests if request.per_pod.keys() <= topology.flavors)
        if with_topology > 1 or not (flavors & topology.flavors or pods.leader):
            demand.no_flavor = demand.no_flavor or NoSingleTopology(pods.pod_set, has_several=with_topology > 1)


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
