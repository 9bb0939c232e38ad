"""The whole cluster's room: how much is in use, and how many accelerators of each model are free."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import is_
from typing import Literal, NamedTuple

from ktop.kube.node import Node
from ktop.kube.topology import accelerator_model
from ktop.model.placement import NodePool
from ktop.model.queues import Meter, NodeRoom, Queue
from ktop.monitor.picture import Picture
from ktop.report import node_room, units
from ktop.report.text import Span


class Capacity(NamedTuple):
    basis: Literal["nodes", "quota"] = "nodes"
    meters: Sequence[Meter] = ()
    """One without a flavor for each resource, and for accelerators one more for each flavor."""
    free: Mapping[str, int] = {}
    """Accelerators, by model or else by flavor. It is empty if that is unknown."""


def capacity_of(picture: Picture, columns: Sequence[str]) -> Capacity:
    """Of the nodes. For a user who cannot see what runs on them, it is of the queues' quota where that adds up."""
    if not picture.nodes or not node_room.is_use_known(picture.nodes):
        of_quota = _of_quota(picture)
        if of_quota.meters or not picture.nodes:
            return of_quota
    return _of_nodes(picture, columns)


def basis_in_words(picture: Picture) -> str:
    capacity = capacity_of(picture, units.MAIN_COLUMNS)
    if not capacity.meters:
        return ""
    if capacity.basis == "quota":
        return "The bars of All jobs add up the queues' quotas, since ktop cannot see what runs on the nodes."
    text = f"The bars of All jobs are what all pods request of {units.counted(len(picture.nodes), 'node')}."
    if out := sum(1 for room in picture.nodes if room.node.outage):
        text += f" They leave out the free room of {out:,} out of service."
    return text


def total_of(meters: Sequence[Meter]) -> Meter | None:
    """Of those in one column, where accelerators of several makes or kinds stand together."""
    if len(meters) < 2:
        return next(iter(meters), None)
    used, quota = _sum([meter.used for meter in meters]), _sum([meter.quota for meter in meters])
    return Meter(meters[0].resource, meters[0].flavor, used, quota)


def free_in_words(capacity: Capacity) -> list[Span]:
    """The model with the most comes first."""
    lead = "GPUs free on nodes: " if capacity.basis == "nodes" else "GPUs free in quota: "
    spans: list[Span] = []
    for model, amount in sorted(capacity.free.items(), key=lambda each: (-each[1], each[0])):
        name = "" if list(capacity.free) == ["GPU"] else f" {model}"
        spans.append((f"{lead}{units.number(units.ACCELERATOR, amount)}{name}", "good" if amount else "dim"))
        lead = ""
    return spans


class _Alike(NamedTuple):
    """Nodes that count towards the same things."""

    flavors: tuple[str, ...]
    model: str
    resources: tuple[str, ...]


class _Grouping(NamedTuple):
    nodes: Sequence[Node]
    pools: Mapping[str, NodePool]
    indexes: Mapping[_Alike, Sequence[int]]

    def holds_for(self, nodes: Sequence[Node], pools: Mapping[str, NodePool]) -> bool:
        return len(nodes) == len(self.nodes) and all(map(is_, nodes, self.nodes)) and pools == self.pools


_last_grouping = _Grouping((), {}, {})
"""Matching every node against every flavor is slow, and seldom gives a new answer."""


def _groups(picture: Picture) -> dict[_Alike, list[NodeRoom]]:
    global _last_grouping
    grouping, nodes = _last_grouping, [room.node for room in picture.nodes]
    if not grouping.holds_for(nodes, picture.pools):
        indexes = defaultdict(list)
        for index, node in enumerate(nodes):
            flavors = tuple(name for name, pool in picture.pools.items() if pool.contains(node))
            indexes[_Alike(flavors, accelerator_model(node), tuple(node.allocatable))].append(index)
        grouping = _last_grouping = _Grouping(nodes, picture.pools, indexes)
    return {alike: [picture.nodes[index] for index in found] for alike, found in grouping.indexes.items()}


def _of_nodes(picture: Picture, columns: Sequence[str]) -> Capacity:
    is_known = node_room.is_use_known(picture.nodes)
    used, whole, free = Counter[tuple[str, str | None]](), Counter[tuple[str, str | None]](), Counter[str]()
    telling = _flavors_of_accelerators(picture)
    for alike, rooms in _groups(picture).items():
        for resource in alike.resources:
            is_accelerator = units.column_of(resource) == units.ACCELERATOR
            if not is_accelerator and resource not in columns:
                continue
            requested, left = _requested_and_left(rooms, resource)
            for flavor in (None, *alike.flavors) if is_accelerator else (None,):
                used[resource, flavor] += requested
                whole[resource, flavor] += requested + left
            if is_accelerator and is_known and requested + left:
                # A node at its limit of pods still has its accelerators, but nobody can get them.
                _, within_reach = _requested_and_left(filter(node_room.takes_another_pod, rooms), resource)
                free[_name_of(alike, resource, telling)] += within_reach
    meters = [Meter(*key, used=used[key] if is_known else None, quota=whole[key]) for key in whole if whole[key]]
    return Capacity("nodes", meters, free)


def _requested_and_left(rooms: Iterable[NodeRoom], resource: str) -> tuple[int, int]:
    """Nothing is left on a node that is out of service."""
    requested = left = 0
    for node, amounts in rooms:
        taken = amounts.get(resource, 0) if amounts else 0
        requested += taken
        if not node.outage:
            left += max(0, node.allocatable[resource] - taken)
    return requested, left


def _flavors_of_accelerators(picture: Picture) -> set[str]:
    """A flavor without labels has every node, and so says nothing of any."""
    meters = (meter for queue in picture.queues.values() for meter in queue.meters)
    with_quota = {meter.flavor for meter in meters if units.column_of(meter.resource) == units.ACCELERATOR}
    return {name for name, pool in picture.pools.items() if pool.labels and name in with_quota}


def _name_of(alike: _Alike, resource: str, telling: Container[str]) -> str:
    flavors = [flavor for flavor in alike.flavors if flavor in telling]
    return node_room.model_name(resource, alike.model or (flavors[0] if len(flavors) == 1 else ""))


def _of_quota(picture: Picture) -> Capacity:
    """Two systems, or two quotas of a namespace, may count the same pods, so those are never added."""
    tops = [queue for queue in picture.queues.values() if not queue.parent and queue.meters]
    if len({queue.key.system for queue in tops}) != 1 or any(queue.key.namespace for queue in tops):
        return Capacity("quota")
    meters = _added_up(tops)
    free = Counter[str]()
    flavored = {meter.resource for meter in meters if meter.flavor}
    for meter in meters:
        if units.column_of(meter.resource) != units.ACCELERATOR or (meter.resource in flavored and not meter.flavor):
            continue
        if meter.used is None or meter.quota is None:
            return Capacity("quota", meters)
        free[node_room.model_name(meter.resource, meter.flavor or "")] += max(0, meter.quota - meter.used)
    return Capacity("quota", meters, free)


def _added_up(queues: Iterable[Queue]) -> list[Meter]:
    parts: dict[tuple[str, str | None], list[Meter]] = defaultdict(list)
    for queue in queues:
        for meter in queue.meters:
            parts[meter.resource, None].append(meter)
            if meter.flavor and units.column_of(meter.resource) == units.ACCELERATOR:
                parts[meter.resource, meter.flavor].append(meter)
    return [
        Meter(
            *key,
            used=_sum([meter.used for meter in meters]),
            # Ceilings overlap, so only quotas that are set aside add up.
            quota=_sum([None if meter.follows_demand else meter.quota for meter in meters]),
        )
        for key, meters in parts.items()
    ]


def _sum(amounts: Sequence[int | None]) -> int | None:
    return None if None in amounts else sum(filter(None, amounts))
