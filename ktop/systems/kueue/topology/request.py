"""What a pod set asks of a topology: as its Workload states it, or as Kueue will read it from a pod template."""

from typing import Literal

import msgspec

from ktop.kube.meta import FrozenWire, Labels, Record, Wire
from ktop.systems.kueue.names import GROUP

_REQUIRED = f"{GROUP}/podset-required-topology"
_PREFERRED = f"{GROUP}/podset-preferred-topology"
_UNCONSTRAINED = f"{GROUP}/podset-unconstrained-topology"
_SLICE_LEVEL = f"{GROUP}/podset-slice-required-topology"
_SLICE_SIZE = f"{GROUP}/podset-slice-size"
_SLICE_LAYERS = f"{GROUP}/podset-slice-required-topology-constraints"
_GROUP_NAME = f"{GROUP}/podset-group-name"
TOPOLOGY_ANNOTATIONS = (_REQUIRED, _PREFERRED, _UNCONSTRAINED, _SLICE_LEVEL, _SLICE_SIZE, _SLICE_LAYERS, _GROUP_NAME)


class SliceLayer(FrozenWire):
    """Every `size` pods must share one domain of the level `topology`."""

    topology: str = ""
    size: int = 1


class TopologyRequestSpec(Wire):
    required: str = ""
    preferred: str = ""
    unconstrained: bool | None = None
    pod_index_label: str = ""
    pod_set_group_name: str = ""
    pod_set_slice_required_topology: str = ""
    pod_set_slice_size: int = 1
    podset_slice_required_topology_constraints: tuple[SliceLayer, ...] = ()


class TopologyRequest(Record, cache_hash=True):
    """With no level at all, it is unconstrained: any nodes of the topology will do."""

    required: str = ""
    preferred: str = ""
    slices: tuple[SliceLayer, ...] = ()
    """From the outermost layer in."""
    group: str = ""
    """A leader and its workers name the same group, and so share a flavor and a domain."""
    is_unknown: bool = False
    """It may ask nothing: a recording has left the request out, or Kueue may be set to ignore topologies."""

    @property
    def levels(self) -> list[str]:
        named = [self.required or self.preferred, *(layer.topology for layer in self.slices)]
        return [level for level in named if level]


FlavorRule = Literal["only-topology", "no-topology", "missing-level", "slices-do-not-nest"]


class FlavorRefusal(Record):
    """Why a flavor's topology, or its lack of one, rules a pod set out for good."""

    flavor: str
    rule: FlavorRule
    level: str = ""
    """The one that is missing, if that is known."""
    levels: tuple[str, ...] = ()
    """Those that the flavor has, if they are known."""


def read_request(wire: TopologyRequestSpec | None) -> TopologyRequest | None:
    """None if the pod set asks nothing."""
    if wire is None:
        return None
    # Kueue never writes an empty request, but ktop 1.0 recorded only the fields that name a required level.
    if wire == TopologyRequestSpec():
        return TopologyRequest(is_unknown=True)
    layers = wire.podset_slice_required_topology_constraints
    layers = tuple(layer for layer in layers if layer.topology)
    if not layers and wire.pod_set_slice_required_topology:
        layers = (SliceLayer(wire.pod_set_slice_required_topology, wire.pod_set_slice_size),)
    if not (wire.required or wire.preferred or layers) and wire.unconstrained is None:
        return None
    return TopologyRequest(
        required=wire.required,
        preferred="" if wire.required else wire.preferred,
        slices=tuple(SliceLayer(layer.topology, max(1, layer.size)) for layer in layers),
        group=wire.pod_set_group_name,
    )


def request_in(annotations: Labels) -> TopologyRequest | None:
    """As in Kueue's jobframework/tas.go. Slices that its webhook would reject are left out."""
    required, preferred = annotations.get(_REQUIRED, ""), annotations.get(_PREFERRED, "")
    layers = _layers_in(annotations)
    if not (required or preferred or layers or _UNCONSTRAINED in annotations):
        return None
    wire = TopologyRequestSpec(
        required=required,
        preferred=preferred,
        unconstrained=not (required or preferred),
        pod_set_group_name=annotations.get(_GROUP_NAME, "") if required or preferred else "",
        podset_slice_required_topology_constraints=layers,
    )
    return read_request(wire)


def _layers_in(annotations: Labels) -> tuple[SliceLayer, ...]:
    try:
        if _SLICE_LAYERS in annotations:
            return msgspec.json.decode(annotations[_SLICE_LAYERS], type=tuple[SliceLayer, ...])
        if _SLICE_LEVEL in annotations and _SLICE_SIZE in annotations:
            return (SliceLayer(annotations[_SLICE_LEVEL], int(annotations[_SLICE_SIZE])),)
    except (msgspec.DecodeError, ValueError):
        return ()
    return ()
