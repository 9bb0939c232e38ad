"""The nodes of the flavors that have a topology: which leaf each is in, and which leaves suit a pod set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from ktop.kube.meta import Record
from ktop.kube.node import Node
from ktop.kube.node_startup import is_startup_taint, may_be_startup_taint
from ktop.kube.quantity import Amounts, total
from ktop.kube.selectors import Toleration
from ktop.kube.shape import NodeConstraints
from ktop.kube.topology import HOSTNAME
from ktop.model.placement import NodePool, Placement, is_in_service, node_mismatch
from ktop.model.store import Store
from ktop.systems.kueue.objects import FLAVORS
from ktop.systems.kueue.topology.assignment import PodsByLeaf, leaf_name
from ktop.systems.kueue.topology.capacity import PodCounter
from ktop.systems.kueue.topology.domains import DomainPool, DomainRoom, Layout
from ktop.systems.kueue.topology.eligibility import levels_of
from ktop.systems.kueue.topology.gang import GangRules, first_height, height_of, slice_sizes
from ktop.systems.kueue.topology.listed_room import ListedRoom
from ktop.systems.kueue.topology.pods import TopologyPods


class _Member(Record):
    leaf: str
    values: tuple[str, ...]


class _Flavor(NamedTuple):
    pool: NodePool
    levels: tuple[str, ...]
    members: dict[str, _Member]
    """By node name."""


def _is_out_of_service(node: Node) -> bool:
    """Kueue leaves such a node out of its topologies, whatever a pod tolerates."""
    return node.outage in ("cordoned", "NotReady")


class NodeInputs(NamedTuple):
    """All that `TopologyNodes` reads, so that one can serve for as long as these stay equal."""

    nodes: Mapping[str, Node]
    flavors: Mapping[str, tuple[NodePool, tuple[str, ...]]]
    """With the levels of each one's topology."""
    listed: Mapping[str, Amounts]
    listed_when_healthy: Mapping[str, Amounts]


def node_inputs(store: Store, placement: Placement) -> NodeInputs:
    listed = ListedRoom(store, placement)
    flavors = {each.meta.name: (each.pool, levels_of(store, each.meta.name)) for each in store.all(FLAVORS)}
    return NodeInputs(placement.nodes, flavors, listed.now(), listed.when_healthy())


class TopologyNodes:
    """`when_healthy` stands for the nodes as they would be if every node and device were back in service."""

    def __init__(self, inputs: NodeInputs) -> None:
        self.inputs = inputs
        self._nodes = inputs.nodes
        self._pool = DomainPool()
        self._flavors = {
            name: _Flavor(pool, levels, dict(self._members(name, pool, levels)))
            for name, (pool, levels) in inputs.flavors.items()
            if levels
        }
        self._in_service = {name for name, node in self._nodes.items() if not _is_out_of_service(node)}
        self._layouts: dict[tuple[str, NodeConstraints, bool], Layout] = {}
        self._layouts_by_nodes: dict[tuple[str, frozenset[str]], Layout] = {}
        self._counters: dict[object, PodCounter] = {}
        self._rules: dict[tuple[str, TopologyPods, bool], GangRules] = {}

    def _members(self, flavor: str, pool: NodePool, levels: tuple[str, ...]) -> Iterator[tuple[str, _Member]]:
        needed = set(levels)
        for name, node in self._nodes.items():
            labels = node.meta.labels
            if labels.keys() >= needed and pool.contains(node):
                values = tuple(map(labels.__getitem__, levels))
                yield name, _Member(leaf_name(flavor, levels, values), values)

    @cached_property
    def leaves_by_node(self) -> dict[str, PodsByLeaf]:
        """What one pod on each node in service is charged to."""
        leaves: dict[str, PodsByLeaf] = {}
        for flavor in self._flavors.values():
            for node, member in flavor.members.items():
                if node in self._in_service and (member.leaf, 1) not in leaves.get(node, ()):
                    leaves[node] = (*leaves.get(node, ()), (member.leaf, 1))
        return leaves

    @cached_property
    def _for_startup_taints(self) -> tuple[Toleration, ...]:
        taints = {taint for node in self._nodes.values() for taint in node.taints}
        keys = {taint.key for taint in taints if is_startup_taint(taint) or may_be_startup_taint(taint)}
        return tuple(Toleration(key, "Exists") for key in sorted(keys))

    def has_starting_nodes(self, flavor: str) -> bool:
        keys = {toleration.key for toleration in self._for_startup_taints}
        nodes = (self._nodes[name] for name in self._flavors[flavor].members)
        return bool(keys) and any(taint.key in keys for node in nodes for taint in node.taints)

    def has_hosts_as_leaves(self, flavor: str) -> bool:
        return self._flavors[flavor].levels[-1] == HOSTNAME

    def leaves_of(self, flavor: str) -> set[str]:
        return {member.leaf for member in self._flavors[flavor].members.values()}

    @cached_property
    def all_leaves(self) -> set[str]:
        return {leaf for flavor in self._flavors for leaf in self.leaves_of(flavor)}

    @cached_property
    def empty(self) -> DomainRoom:
        return self._room_of({name: self.inputs.listed[name] for name in self._in_service})

    @cached_property
    def empty_when_healthy(self) -> DomainRoom:
        now, when_healthy = self.inputs.listed, self.inputs.listed_when_healthy
        is_healthy = len(self._in_service) == len(now) and when_healthy == now
        return self.empty if is_healthy else self._room_of(when_healthy)

    def _room_of(self, amounts: Mapping[str, Amounts]) -> DomainRoom:
        by_leaf = defaultdict[str, dict[str, Amounts]](dict)
        for flavor in self._flavors.values():
            for node, member in flavor.members.items():
                if node in amounts:
                    by_leaf[member.leaf][node] = amounts[node]
        leaves = {}
        for leaf, nodes in by_leaf.items():
            free, *others = nodes.values()
            leaves[leaf] = self._pool.leaf(total((each, 1) for each in nodes.values()) if others else free)
        return DomainRoom(self._pool, leaves)

    def rules(self, flavor: str, pods: TopologyPods, when_healthy: bool = False) -> GangRules:
        key = flavor, pods, when_healthy
        rules = self._rules.get(key)
        if rules is None:
            levels = self._flavors[flavor].levels
            rules = self._rules[key] = GangRules(
                flavor=flavor,
                pod_set=pods.pod_set,
                request=pods.request,
                layout=self._layout(flavor, pods.constraints, when_healthy),
                counter=self._counter(pods, levels),
                height=first_height(pods.request, levels),
            )
        return rules

    def _counter(self, pods: TopologyPods, levels: tuple[str, ...]) -> PodCounter:
        slices = pods.request.slices
        sizes = slice_sizes(pods.request, levels)
        height = height_of(slices[0].topology, levels) if slices else 0
        counter = PodCounter(size=pods.size, leader=pods.leader, slice_sizes=sizes, slice_height=height)
        return self._counters.setdefault((pods.size, pods.leader, sizes, height), counter)

    def _layout(self, name: str, constraints: NodeConstraints, when_healthy: bool) -> Layout:
        key = name, constraints, when_healthy
        if key not in self._layouts:
            flavor = self._flavors[name]
            nodes = self._suitable_nodes(flavor, constraints, when_healthy)
            if (name, nodes) not in self._layouts_by_nodes:
                members = [flavor.members[node] for node in nodes]
                values_by_leaf = {member.leaf: member.values for member in members}
                self._layouts_by_nodes[name, nodes] = Layout(flavor.levels, values_by_leaf)
            self._layouts[key] = self._layouts_by_nodes[name, nodes]
        return self._layouts[key]

    def _suitable_nodes(self, flavor: _Flavor, constraints: NodeConstraints, when_healthy: bool) -> frozenset[str]:
        nodes = frozenset(flavor.members)
        # Kueue looks at selectors, affinity and taints only where each leaf is a single node.
        if flavor.levels[-1] == HOSTNAME:
            tolerations = constraints.tolerations + flavor.pool.tolerations
            if when_healthy:
                tolerations += self._for_startup_taints
            asked = NodeConstraints(constraints.selector, constraints.terms, tolerations)
            accepted = (name for name in nodes if not node_mismatch(self._nodes[name], asked))
            nodes = frozenset(name for name in accepted if when_healthy or is_in_service(self._nodes[name], asked))
        return nodes if when_healthy else nodes & self._in_service
