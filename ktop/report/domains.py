"""The nodes sorted into the domains of their topology, such as blocks and racks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ktop.kube.topology import HOSTNAME, WELL_KNOWN_LEVELS
from ktop.model.queues import NodeRoom
from ktop.monitor.picture import Picture

DomainPath = tuple[tuple[str, str], ...]
"""The label and its value at each level, from the widest down. Racks of one name in two blocks are two domains."""


class Domain(NamedTuple):
    path: DomainPath
    rooms: Sequence[NodeRoom]
    """Of all the nodes beneath it."""
    children: Sequence["Domain"]
    own_rooms: Sequence[NodeRoom]
    """Of the nodes that are in none of its children."""

    @property
    def level(self) -> str:
        return self.path[-1][0]

    @property
    def name(self) -> str:
        return self.path[-1][1]

    def descendants(self) -> Iterator["Domain"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def whole_cluster(picture: Picture) -> Domain:
    """A queueing system's own topology says best what matters here. Without one, the clouds' labels do."""
    paths = _paths_in_pools(picture) or _paths_by_well_known_labels(picture.nodes)
    return _domain((), picture.nodes, paths)


def _paths_in_pools(picture: Picture) -> dict[str, DomainPath]:
    """By node name. A node that is in two topologies is shown in the deeper."""
    topologies = {pool.levels for pool in picture.pools.values() if pool.levels}
    paths: dict[str, DomainPath] = {}
    for levels in sorted(topologies, key=lambda levels: (-len(levels), levels)):
        above_the_nodes = [level for level in levels if level != HOSTNAME]
        for room in picture.nodes:
            meta = room.node.meta
            if above_the_nodes and all(level in meta.labels for level in above_the_nodes):
                paths.setdefault(meta.name, tuple((level, meta.labels[level]) for level in above_the_nodes))
    return paths


def _paths_by_well_known_labels(rooms: Sequence[NodeRoom]) -> dict[str, DomainPath]:
    """A label that is the same on all nodes, or different on each, groups nothing."""
    metas = [room.node.meta for room in rooms]
    levels = []
    for level in WELL_KNOWN_LEVELS:
        values = [meta.labels[level] for meta in metas if level in meta.labels]
        if 1 < len(set(values)) < len(values):
            levels.append(level)
    return {meta.name: tuple((level, meta.labels[level]) for level in levels if level in meta.labels) for meta in metas}


def _domain(path: DomainPath, rooms: Sequence[NodeRoom], paths: dict[str, DomainPath]) -> Domain:
    by_path: defaultdict[DomainPath, list[NodeRoom]] = defaultdict(list)
    for room in rooms:
        by_path[paths.get(room.node.meta.name, ())[: len(path) + 1]].append(room)
    own_rooms = by_path.pop(path, [])
    children = [_domain(child, by_path[child], paths) for child in sorted(by_path)]
    return Domain(path, rooms, children, own_rooms)
