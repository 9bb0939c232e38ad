"""Which nodes take a pod, and what is free on them. Any system may ask; `packing.py` then says how many pods fit."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ktop.kube.accelerators import is_accelerator, total_accelerators
from ktop.kube.devices import has_others_of_its_vendor
from ktop.kube.dra.names import class_named_by
from ktop.kube.meta import Labels, Record
from ktop.kube.node import NODES, Node, lasting_labels
from ktop.kube.node_startup import instance_type
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import ONE, UNLIMITED, Amounts, add_to, is_extended, larger_of, total
from ktop.kube.selectors import TOLERATE_ALL, Requirement, Taint, Toleration, matches_all, untolerated
from ktop.kube.shape import NodeConstraints
from ktop.model.devices.allocator import Allocator
from ktop.model.devices.room import DeviceRoom
from ktop.model.packing import Room
from ktop.model.store import Store

NODES_SYSTEM = "nodes"
"""The name under which a verdict says that it could not check the nodes."""


class Mismatch(Record):
    """What keeps a pod off a node."""

    rule: Literal["selector", "affinity", "taint", "outage", "unhealthy-devices", "device-plugin", "claimed-devices"]
    what: Requirement | Taint | str = ""


class NodePool(Record):
    """Nodes that a queueing system sends jobs to, such as those of a ResourceFlavor."""

    labels: Labels
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    """Those that are added to a pod that is sent there."""
    levels: tuple[str, ...] = ()
    """The node labels of its topology, from the widest domain to the narrowest."""

    def contains(self, node: Node) -> bool:
        return self.labels.items() <= node.meta.labels.items()

    def mismatch(self, constraints: NodeConstraints) -> Mismatch | None:
        """From the pool's description alone. Its nodes may have any other label, so other keys rule nothing out."""
        if taint := untolerated(self.taints, constraints.tolerations + self.tolerations):
            return Mismatch("taint", taint)
        for requirement in constraints.selector:
            if requirement.key in self.labels and not requirement.matches(self.labels):
                return Mismatch("selector", requirement)
        terms = [
            [requirement for requirement in term.match_expressions if requirement.key in self.labels]
            for term in constraints.terms or ()
        ]
        if terms and not any(matches_all(term, self.labels) for term in terms):
            return Mismatch("affinity", terms[0][0])
        return None


def node_mismatch(node: Node, constraints: NodeConstraints) -> Mismatch | None:
    labels = lasting_labels(node)
    for requirement in constraints.selector:
        if not requirement.matches(labels):
            return Mismatch("selector", requirement)
    terms = constraints.terms
    if terms is not None and not any(term.matches(labels, node.meta.name) for term in terms):
        requirements = (each for term in terms for each in term.match_expressions + term.match_fields)
        return Mismatch("affinity", next((each for each in requirements if not each.matches(labels)), ""))
    if taint := untolerated(node.taints, constraints.tolerations):
        return Mismatch("taint", taint)
    return None


def is_in_service(node: Node, constraints: NodeConstraints) -> bool:
    """A node that is cordoned, NotReady or under pressure still takes the pods that tolerate that."""
    if not node.outage:
        return True
    stated = tuple(toleration for toleration in constraints.tolerations if toleration not in TOLERATE_ALL)
    return untolerated(node.outage_taints, stated) is None


class Match(NamedTuple):
    """The names of the nodes that suit a pod."""

    accepted: list[str]
    in_service: list[str]
    """Those of them that are neither cordoned nor down, or whose outage the pod tolerates."""
    ruled_out: Counter[Mismatch]


def _requested(pods: Iterable[Pod]) -> Amounts:
    amounts = {"pods": 0}
    for pod in pods:
        amounts["pods"] += ONE
        add_to(amounts, pod.shape.requests)
    return amounts


def requested_on(store: Store, node: str) -> Amounts:
    return store.summarise(PODS, "node", node, _requested)


def unlisted_on(store: Store, node: Node) -> Amounts:
    """What its pods run with and it does not list. Something else provides that, or the scheduler ignores it."""
    requested = requested_on(store, node.meta.name)
    return {name: requested[name] for name in requested.keys() - node.when_healthy.keys() if is_extended(name)}


def _as_its_pods_show_it(store: Store, node: Node) -> Node:
    """A node has at least what is running on it."""
    if not (unlisted := unlisted_on(store, node)):
        return node
    return replace(node, allocatable={**node.allocatable, **unlisted}, when_healthy={**node.when_healthy, **unlisted})


def _has_devices_like(resource: str, reported: Amounts) -> bool:
    if is_accelerator(resource):
        return bool(total_accelerators(reported))
    return has_others_of_its_vendor(reported, resource)


def _machine(node: Node) -> tuple[str, int]:
    """Some distributions give every node the same instance type."""
    return instance_type(node), node.allocatable.get("cpu", 0)


class _FreeRoom(dict[str, Amounts]):
    """Worked out only for the nodes that are asked about."""

    def __init__(self, store: Store, nodes: dict[str, Node], devices: DeviceRoom) -> None:
        self._store = store
        self._devices = devices
        self._nodes = nodes

    def __missing__(self, name: str) -> Amounts:
        used = self._devices.with_allocated(name, requested_on(self._store, name))
        allocatable = self._nodes[name].allocatable
        self[name] = {resource: amount - used.get(resource, 0) for resource, amount in allocatable.items()}
        return self[name]


class Placement:
    """The nodes as they are now. It remembers its answers, so make a new one for each judgement."""

    def __init__(self, store: Store) -> None:
        in_order = sorted(store.all(NODES), key=lambda node: node.meta.name)
        self.devices = DeviceRoom(store)
        self.allocator = Allocator(self.devices)
        self.nodes = {node.meta.name: _as_its_pods_show_it(store, self.devices.with_devices(node)) for node in in_order}
        self.sees_nodes = bool(self.nodes) and store.knows(NODES)
        self.sees_use = self.sees_nodes and store.knows(PODS)
        """Whether `free` means anything, which takes the pods of every namespace."""
        self._free = _FreeRoom(store, self.nodes, self.devices)
        self.free: Room = self._free
        self._store = store
        self._matches: dict[NodeConstraints, Match] = {}

    def add_marks(self, node: str, marks: Iterable[str]) -> None:
        """Those of a pod that is on the node. `kube/ties.py` says what they are."""
        free = self._free[node]
        self._free[node] = {**free, **{mark: free.get(mark, 0) + 1 for mark in marks}}

    @cached_property
    def allocatable(self) -> Room:
        return {name: node.allocatable for name, node in self.nodes.items()}

    @cached_property
    def when_healthy(self) -> Room:
        """With the devices that are installed but reported unhealthy, or not reported at all."""
        return {name: self._with_unreported_devices(node) for name, node in self.nodes.items()}

    @cached_property
    def _reported(self) -> Amounts:
        return total((node.when_healthy, 1) for node in self.nodes.values())

    def _with_unreported_devices(self, node: Node) -> Amounts:
        """While a device plugin is down, nothing says how many devices there are, so any number may come back."""
        unreported = {each: UNLIMITED for each in node.unreported_devices if not node.when_healthy.get(each)}
        for resource, amount in node.when_healthy.items():
            if amount or resource in unreported or not is_extended(resource):
                continue
            # A node lists a device only once a plugin has registered it. Beside others of its kind, it may be renamed.
            is_plugin_gone = not _has_devices_like(resource, self._reported)
            if is_plugin_gone or requested_on(self._store, node.meta.name).get(resource):
                unreported[resource] = UNLIMITED
            elif instance_type(node) and not _has_devices_like(resource, node.when_healthy):
                unreported[resource] = self._by_machine[_machine(node)].get(resource, 0)
        return {**node.when_healthy, **unreported} if unreported else node.when_healthy

    @cached_property
    def _by_machine(self) -> dict[object, Amounts]:
        """The most that any node of each kind reports."""
        most: dict[object, Amounts] = {}
        for node in self.nodes.values():
            most[_machine(node)] = larger_of(most.get(_machine(node), {}), node.when_healthy)
        return most

    @cached_property
    def offered(self) -> Amounts:
        """Each resource that some node has, or may have once its device plugin is back, with the amount reported."""
        present = {resource for room in self.when_healthy.values() for resource, amount in room.items() if amount}
        return {resource: self._reported.get(resource, 0) for resource in present}

    def total_allocatable(self) -> Amounts:
        """A queueing system that shares this out sees no device that only claims can get, and so sets them no limit."""
        amounts = total((node.allocatable, 1) for node in self.nodes.values())
        return amounts | {resource: UNLIMITED for resource in amounts if class_named_by(resource)}

    def total_requested(self) -> Amounts:
        return total((requested_on(self._store, name), 1) for name in self.nodes)

    def match(self, constraints: NodeConstraints) -> Match:
        if constraints not in self._matches:
            match = Match([], [], Counter())
            reachable = constraints.volume_nodes
            lacking_devices = self.allocator.unsuited_nodes(constraints.device_claims)
            for name in self.nodes if reachable is None else sorted(filter(self.nodes.__contains__, reachable)):
                node = self.nodes[name]
                if mismatch := node_mismatch(node, constraints):
                    match.ruled_out[mismatch] += 1
                    continue
                if name in lacking_devices:
                    match.ruled_out[Mismatch("claimed-devices")] += 1
                    continue
                match.accepted.append(name)
                if is_in_service(node, constraints):
                    match.in_service.append(name)
            self._matches[constraints] = match
        return self._matches[constraints]

    def eligible(self, constraints: NodeConstraints) -> list[str]:
        """The nodes that would take such a pod today, if they had room."""
        return self.match(constraints).in_service
