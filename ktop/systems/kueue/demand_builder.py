"""Works out the Demand of a Workload's pod sets."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec import structs

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.meta import RECENT
from ktop.kube.node import NAMESPACES
from ktop.kube.quantity import ONE, Amounts, add_to
from ktop.kube.selectors import matches_all
from ktop.kube.shape import Shape
from ktop.model.devices.allocator import Allocator
from ktop.model.devices.room import DeviceRoom
from ktop.model.devices.shapes import with_templates
from ktop.model.store import Store
from ktop.model.system import Context
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.demand import Demand, GroupRequest, usage_of
from ktop.systems.kueue.device_wording import DEVICE_CHARGE
from ktop.systems.kueue.devices import device_charge
from ktop.systems.kueue.eligible_flavors import eligible_flavors
from ktop.systems.kueue.objects import ClusterQueue, FlavorResource, ResourceGroup
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.precedents import Precedents
from ktop.systems.kueue.published import rounded
from ktop.systems.kueue.requests import adjusted, charged, outputs_for, rejections
from ktop.systems.kueue.topology.eligibility import QueueTopology
from ktop.systems.kueue.topology.pods import TopologyPods, pod_size, with_leaders
from ktop.systems.kueue.topology.request import TopologyRequest
from ktop.systems.kueue.topology.wording import NoSingleTopology
from ktop.systems.kueue.tree import Tree

# Thousands of demands name the same few, and one copy of each saves memory and makes them quick to look up.
_flavor_resource = lru_cache(maxsize=RECENT)(FlavorResource)
_Ask = tuple[str, str, tuple[WorkloadPodSet, ...]]
"""A ClusterQueue, a namespace and pod sets."""


class DemandBuilder:
    """Gives the Workloads that ask the same of a queue the same Demand."""

    def __init__(
        self, context: Context, tree: Tree, namespaces: Iterable[str], config: Config, precedents: Precedents
    ) -> None:
        self._store = store = context.store
        self._config = config
        self._precedents = precedents
        self._devices = DeviceRoom(store)
        self._allocator = Allocator(self._devices)
        self._topologies = {name: QueueTopology(store, queue, precedents) for name, queue in tree.queues.items()}
        self._adjusted_shapes: dict[object, Shape] = {}
        self._lasting: dict[_Ask, Demand] = context.kept.table("demands", self._inputs(tree, namespaces))
        self._passing: dict[_Ask, Demand] = {}
        """Those that also rest on devices, or on what Kueue did with other Workloads."""

    def _inputs(self, tree: Tree, namespaces: Iterable[str]) -> object:
        store = self._store
        of_queues = {
            name: (queue.resource_groups, queue.namespace_selector, self._topologies[name].inputs)
            for name, queue in tree.queues.items()
        }
        of_namespaces = {
            name: (store.get(NAMESPACES, name), store.find(LIMIT_RANGES, "namespace", name)) for name in namespaces
        }
        return of_queues, of_namespaces

    def demand(self, queue: ClusterQueue, namespace: str, pod_sets: tuple[WorkloadPodSet, ...]) -> Demand:
        key = queue.meta.name, namespace, pod_sets
        demand = self._lasting.get(key) or self._passing.get(key)
        if demand is None:
            demand = self._new_demand(queue, namespace, pod_sets)
            table = self._lasting if self._lasts(demand, queue, pod_sets) else self._passing
            table[key] = demand
        return demand

    def _lasts(self, demand: Demand, queue: ClusterQueue, pod_sets: Iterable[WorkloadPodSet]) -> bool:
        if demand.uncovered_resource or demand.precedent or demand.asks_for_devices:
            return False
        return bool(self._topologies[queue.meta.name].flavors) or not any(each.topology for each in pod_sets)

    def _new_demand(self, queue: ClusterQueue, namespace: str, pod_sets: tuple[WorkloadPodSet, ...]) -> Demand:
        topology = self._topologies[queue.meta.name]
        if stated := {each.name: each.topology for each in pod_sets if each.topology}:
            loosened = tuple(structs.replace(each, topology=topology.loosened(each.topology)) for each in pod_sets)
            if loosened != pod_sets:
                return _tightened(self.demand(queue, namespace, loosened), stated)
        demand = Demand(namespace_matches=_namespace_matches(self._store, queue, namespace))
        self._add_pod_sets(demand, queue, namespace, [pod_set for pod_set in pod_sets if pod_set.count])
        for pod_set in pod_sets:
            if not pod_set.count:
                self._check_empty_pod_set(demand, queue, namespace, pod_set)
        return demand

    def _check_empty_pod_set(
        self, demand: Demand, queue: ClusterQueue, namespace: str, pod_set: WorkloadPodSet
    ) -> None:
        """A Ray worker group of no replicas takes no quota, but must still be valid and get its flavors."""
        shape = self._adjusted(namespace, pod_set.shape)
        limit_ranges = self._store.find(LIMIT_RANGES, "namespace", namespace)
        demand.violation = demand.violation or next(rejections(shape, limit_ranges), None)
        topology = self._topologies[queue.meta.name]
        asked = charged(shape, self._config)
        for group in queue.resource_groups:
            if not asked.keys().isdisjoint(group.resources):
                flavors = eligible_flavors(self._store, topology, group, shape, topology.request_of(pod_set.topology))
                demand.no_flavor = demand.no_flavor or flavors.why_none

    def _add_pod_sets(
        self, demand: Demand, queue: ClusterQueue, namespace: str, pod_sets: Sequence[WorkloadPodSet]
    ) -> None:
        topology = self._topologies[queue.meta.name]
        to_place = []
        for pod_set in pod_sets:
            shape = self._adjusted(namespace, pod_set.shape)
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

    def _adjusted(self, namespace: str, shape: Shape) -> Shape:
        key = shape, self._store.has(LIMIT_RANGES, "namespace", namespace) and namespace
        if key not in self._adjusted_shapes:
            self._adjusted_shapes[key] = adjusted(self._store, namespace, shape)
        return self._adjusted_shapes[key]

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

        per_pod = charged(shape, self._config) if is_estimated else dict(pod_set.reported_requests or ())
        if self._devices.classes.are_asked_by(shape):
            demand.asks_for_devices = True
            per_pod = self._with_devices(demand, per_pod, namespace, pod_set, shape)
        covered = {resource for group in queue.resource_groups for resource in group.resources}
        if "pods" in covered:
            per_pod["pods"] = ONE
        if not self._config.ignores_undeclared:
            self._follow_precedents(demand, per_pod, _uncovered(per_pod, covered), is_estimated)
            demand.uncovered_resource = demand.uncovered_resource or next(iter(_uncovered(per_pod, covered)), "")
        return per_pod

    def _with_devices(
        self, demand: Demand, per_pod: dict[str, int], namespace: str, pod_set: WorkloadPodSet, shape: Shape
    ) -> dict[str, int]:
        """Kueue admits pods without looking at devices, so what ktop cannot tell of those leaves the start in doubt."""
        ask = self._allocator.ask_of(with_templates(self._store, namespace, shape))
        if rule := next(self._allocator.unmodelled_rules(ask, pods=1), None):
            demand.unmodelled = rule
        if pod_set.reported_requests is not None:
            return per_pod
        charge = device_charge(self._store, self._config, self._precedents.device_names, namespace, shape)
        if charge.is_unknown or charge.refusal:
            if pod_set.figures is not None:
                return pod_set.figures
            demand.device_refusal = demand.device_refusal or charge.refusal
            demand.unmodelled = demand.unmodelled or DEVICE_CHARGE
        return charge.applied_to(per_pod)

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


def _tightened(loosened: Demand, stated: Mapping[str, TopologyRequest]) -> Demand:
    pods = [structs.replace(each, request=stated.get(each.pod_set, each.request)) for each in loosened.topology_pods]
    return structs.replace(loosened, topology_pods=tuple(pods), loosened=loosened)


def _uncovered(per_pod: Amounts, covered: set[str]) -> list[str]:
    return [resource for resource, amount in per_pod.items() if amount and resource not in covered]


def _group_request(
    pod_set: WorkloadPodSet, amounts: Amounts, flavors: Iterable[str], shares_flavor: tuple[str, ResourceGroup] | None
) -> GroupRequest:
    per_pod = {
        flavor: {_flavor_resource(flavor, resource): amount for resource, amount in amounts.items()}
        for flavor in flavors
    }
    return GroupRequest(
        pod_set=pod_set.name,
        resources=tuple(amounts),
        per_pod=per_pod,
        in_full=usage_of(pod_set.count, per_pod, {}),
        count=pod_set.count,
        min_count=pod_set.min_count,
        shares_flavor=shares_flavor,
    )


def _note_topology(demand: Demand, topology: QueueTopology) -> None:
    for pods in demand.topology_pods:
        requests = [request for request in demand.requests if request.pod_set == pods.pod_set]
        flavors = {flavor for request in requests for flavor in request.per_pod}
        if pods.request.is_unknown:
            demand.topology_doubt = topology.why_request_is_unknown
            continue
        demand.placed_flavors |= topology.placed & flavors
        for flavor, doubt in topology.doubts.items():
            if flavor in flavors:
                demand.topology_doubt = doubt
        # Kueue places a pod set in exactly one topology, and gives up if its flavors have none or several.
        with_topology = sum(1 for request in requests if request.per_pod.keys() <= topology.flavors)
        # Devices whose charge is unknown may yet bring a flavor with them.
        may_have_one = flavors & topology.flavors or pods.leader or demand.unmodelled
        if with_topology > 1 or not may_have_one:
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
