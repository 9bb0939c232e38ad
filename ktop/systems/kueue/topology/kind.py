"""Topologies, which name the node labels that divide a flavor's nodes into domains."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.systems.kueue.names import GROUP, VERSIONS


class Level(Wire):
    node_label: str = ""


class TopologySpec(Wire):
    levels: tuple[Level, ...] = ()


class TopologyObject(Object):
    spec: TopologySpec = field(default_factory=TopologySpec)


class Topology(Record):
    meta: Meta
    levels: tuple[str, ...]
    """From the widest to the narrowest."""


def _read(wire: TopologyObject, meta: Meta) -> Topology:
    levels = tuple(level.node_label for level in wire.spec.levels)
    if not levels or not all(levels):
        raise ValueError("it has no levels, or one without a label")
    return Topology(meta, levels)


TOPOLOGIES = Kind(
    group=GROUP,
    name="Topology",
    plural="topologies",
    wire=TopologyObject,
    read=_read,
    versions=VERSIONS,
    namespaced=False,
    gives="whether a job's pods fit in one rack or block",
    optional=True,
)
