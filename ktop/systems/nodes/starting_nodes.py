"""What the nodes will take once those that are still starting have shed their taints and registered their devices."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from ktop.kube.karpenter import KARPENTER_POOLS, POOL_LABEL
from ktop.kube.meta import Labels
from ktop.kube.node import NODES, Node
from ktop.kube.node_startup import (
    instance_type,
    is_being_partitioned,
    is_discovered,
    is_startup_taint,
    may_be_startup_taint,
    may_yet_register,
)
from ktop.kube.quantity import UNLIMITED, Amounts, is_extended
from ktop.kube.selectors import Taint
from ktop.kube.shape import NodeConstraints, PodBatch, Shape
from ktop.model.job import NextPods
from ktop.model.packing import count_fitting, pack_gang, pods_fitting
from ktop.model.placement import node_mismatch, requested_on
from ktop.model.store import Store

# Karpenter and the cluster autoscaler both give up on a node that has taken this long.
STARTUP_SECONDS = 15 * 60
_NOT_YET_READY = ("NotReady", "not-ready", "network-unavailable")


class StartingNodes:
    """It remembers its answers, so make a new one for each judgement."""

    def __init__(self, store: Store, now: float) -> None:
        self._store = store
        self._now = now
        self._nodes = {node.meta.name: node for node in sorted(store.all(NODES), key=lambda node: node.meta.name)}
        self._first_joined = min((node.meta.created for node in self._nodes.values()), default=0)
        self._at_best: dict[object, dict[str, Node]] = {}
        self._eligible: dict[NodeConstraints, list[str]] = {}

    def node_for(self, wanted: Sequence[NextPods]) -> Node | None:
        """A starting node that the pods will go to, if there is room for all of them once such nodes are up."""
        if not self._expected:
            return None
        used: list[str] = []
        for pods in wanted:
            bindings = pack_gang(pods.needed, self._eligible_when_up, self._free_when_up)
            if bindings is None:
                return None
            used += [binding.node for binding in bindings]
        return next((self._expected[name] for name in used if name in self._expected), None)

    def may_help(self, wanted: Sequence[NextPods]) -> bool:
        """Whether the pods would fit if every sign of a node that is starting came true."""
        batches = [batch for pods in wanted for batch in pods.minimum]
        devices = frozenset(name for batch in batches for name in batch.shape.requests if is_extended(name))
        labels = dict(_discovered_labels(batches))
        key = devices, tuple(labels.items())
        if key not in self._at_best:
            hoped_for = (
                (node, self._labelled(self._hoped_for(node, devices), labels)) for node in self._nodes.values()
            )
            self._at_best[key] = {node.meta.name: best for node, best in hoped_for if best != node}
        changed = self._at_best[key]
        if not any(takes(node, batch.shape) for node in changed.values() for batch in batches):
            return False
        nodes = (self._nodes | changed).values()
        return all(_fits_when_empty(batch, nodes) for batch in batches)

    def _is_young(self, node: Node) -> bool:
        return self._now < node.meta.created + STARTUP_SECONDS

    def _is_newcomer(self, node: Node) -> bool:
        """It has just joined a cluster that was there before it."""
        return self._is_young(node) and node.meta.created > self._first_joined + STARTUP_SECONDS

    def _will_shed(self, node: Node, taint: Taint) -> bool:
        pool = self._store.get(KARPENTER_POOLS, node.meta.labels.get(POOL_LABEL, ""))
        is_declared = pool is not None and any(each.key == taint.key for each in pool.startup_taints)
        return is_declared or is_startup_taint(taint)

    @cached_property
    def _devices_by_type(self) -> dict[str, Amounts]:
        """The devices that machines of each instance type have registered."""
        devices = {}
        for node in self._nodes.values():
            if instance_type(node) and (registered := _devices_of(node)):
                devices[instance_type(node)] = registered
        return devices

    def _when_up(self, node: Node) -> Node:
        taints = tuple(taint for taint in node.taints if not self._will_shed(node, taint))
        is_newcomer = self._is_newcomer(node)
        is_coming_up = node.outage in _NOT_YET_READY and (is_newcomer or taints != node.taints)
        devices: Amounts = {}
        if is_newcomer and not _devices_of(node):
            devices = self._devices_by_type.get(instance_type(node), {})
        return replace(
            node,
            taints=taints,
            outage="" if is_coming_up else node.outage,
            allocatable={**node.allocatable, **devices},
            when_healthy={**node.when_healthy, **devices},
        )

    @cached_property
    def _expected(self) -> dict[str, Node]:
        """The young nodes that are starting, as they will be."""
        young = ((node, self._when_up(node)) for node in self._nodes.values() if self._is_young(node))
        return {node.meta.name: when_up for node, when_up in young if when_up != node}

    @cached_property
    def _free_when_up(self) -> dict[str, Amounts]:
        free: dict[str, Amounts] = {}
        for name, node in (self._nodes | self._expected).items():
            used = requested_on(self._store, name)
            free[name] = {resource: amount - used.get(resource, 0) for resource, amount in node.allocatable.items()}
        return free

    def _eligible_when_up(self, constraints: NodeConstraints) -> list[str]:
        if constraints not in self._eligible:
            nodes = (self._nodes | self._expected).items()
            self._eligible[constraints] = [
                name for name, node in nodes if not node.outage and not node_mismatch(node, constraints)
            ]
        return self._eligible[constraints]

    def _hoped_for(self, node: Node, devices: Iterable[str]) -> Node:
        """Age is no bar to shedding a taint, since an agent puts its taint back while it restarts."""
        if is_being_partitioned(node):
            gained = {name: UNLIMITED for name in devices if name.startswith("nvidia.com/")}
            return replace(node, when_healthy={**node.when_healthy, **gained})
        if not node.taints and not self._is_young(node):
            return node
        best = self._when_up(node)
        taints = tuple(taint for taint in best.taints if not may_be_startup_taint(taint))
        unregistered: Amounts = {}
        if self._is_young(node):
            unregistered = {name: UNLIMITED for name in devices if self._may_gain(best, name)}
        return replace(best, taints=taints, when_healthy={**best.when_healthy, **unregistered})

    def _labelled(self, node: Node, labels: Labels) -> Node:
        if not (labels and self._is_newcomer(node)):
            return node
        return replace(node, meta=replace(node.meta, labels={**labels, **node.meta.labels}))

    def _may_gain(self, node: Node, device: str) -> bool:
        if device in requested_on(self._store, node.meta.name):
            return False  # It was registered once, so its plugin is down and not starting.
        is_yet_to_be_counted = self._is_newcomer(node) and node.when_healthy.get(device) == 0
        return is_yet_to_be_counted or may_yet_register(node, device)


def takes(node: Node, shape: Shape) -> bool:
    """If it were empty."""
    return not node_mismatch(node, shape.constraints) and pods_fitting(shape, node.when_healthy) > 0


def _discovered_labels(batches: Iterable[PodBatch]) -> Iterator[tuple[str, str]]:
    for shape, _ in batches:
        in_terms = (each for term in shape.constraints.terms or () for each in term.match_expressions)
        for wanted in (*shape.constraints.selector, *in_terms):
            if is_discovered(wanted.key) and wanted.operator in ("In", "Exists"):
                yield wanted.key, next(iter(wanted.values), "")


def _devices_of(node: Node) -> Amounts:
    return {name: amount for name, amount in node.when_healthy.items() if amount and is_extended(name)}


def _fits_when_empty(batch: PodBatch, nodes: Iterable[Node]) -> bool:
    room = {node.meta.name: node.when_healthy for node in nodes if not node_mismatch(node, batch.shape.constraints)}
    return count_fitting(batch, room, room) == batch.pods
