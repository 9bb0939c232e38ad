"""Volume claims, the volumes behind them, and the classes that make those."""

from msgspec import field
from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire, shared
from ktop.kube.quantity import Written, parse_amounts
from ktop.kube.selectors import NodeSelector, NodeTerm, Requirement

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
VOLUME_ANNOTATIONS = frozenset({_SELECTED_NODE, _IS_DEFAULT})
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
"""Each with the label that may stand for it on a node."""


class TemplateName(Wire):
    name: str = ""


class StorageRequest(Wire):
    requests: dict[str, Written] = {}


class ClaimSpec(Wire):
    access_modes: tuple[str, ...] = ()
    resources: StorageRequest = field(default_factory=StorageRequest)
    storage_class_name: str | None = None
    volume_name: str = ""


class ClaimTemplateSpec(Wire):
    metadata: TemplateName = field(default_factory=TemplateName)
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class ClaimObject(Object):
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class Storage(Record):
    """What a claim asks for."""

    size: int
    storage_class: str | None
    """None leaves it to the cluster's default class, and an empty name asks for no class."""
    access_modes: tuple[str, ...]


class ClaimTemplate(Record):
    """Each pod gets a claim of its own from it."""

    name: str
    storage: Storage


class Claim(Record):
    meta: Meta
    storage: Storage | None
    """None in an earlier recording, which kept only the name."""
    volume: str
    selected_node: str
    """Where the scheduler has asked for its volume to be made."""


def read_storage(spec: ClaimSpec) -> Storage:
    size = parse_amounts(spec.resources.requests).get("storage", 0)
    return shared(Storage(size, spec.storage_class_name, spec.access_modes))


def _read_claim(wire: ClaimObject, meta: Meta) -> Claim:
    return Claim(
        meta=Meta(meta.namespace, meta.name, meta.uid, owner=meta.owner, deleting=meta.deleting),
        storage=read_storage(wire.spec) if wire.spec.access_modes else None,
        volume=wire.spec.volume_name,
        selected_node=meta.annotations.get(_SELECTED_NODE, ""),
    )


class VolumeAffinity(Wire):
    required: NodeSelector | None = None


class ClaimReference(Wire):
    name: str = ""
    namespace: str = ""


class VolumeSpec(Wire):
    capacity: dict[str, Written] = {}
    storage_class_name: str = ""
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity = field(default_factory=VolumeAffinity)


class VolumeObject(Object):
    spec: VolumeSpec = field(default_factory=VolumeSpec)


class Zone(Record):
    """A zone or region that a volume is labelled with."""

    label: str
    newer_label: str
    values: tuple[str, ...]


class Reach(Record):
    """The nodes from which a volume can be used."""

    terms: tuple[NodeTerm, ...] | None = None
    zones: tuple[Zone, ...] = ()


class PersistentVolume(Record):
    meta: Meta
    reach: Reach
    size: int
    storage_class: str
    claimed_by: tuple[str, str] | None
    """The claim's namespace and name."""


def is_in_zones(zones: tuple[Zone, ...], node: Meta) -> bool:
    """A node with no zone or region label at all takes any volume."""
    labels = node.labels
    if labels.keys().isdisjoint(_ZONE_LABELS):
        return True
    return all(labels.get(zone.label, labels.get(zone.newer_label)) in zone.values for zone in zones)


def _with_newer_labels(terms: tuple[NodeTerm, ...]) -> tuple[NodeTerm, ...]:
    """The scheduler translates the zone of a volume whose driver has been migrated to CSI."""

    def translated(term: NodeTerm) -> NodeTerm:
        wanted = (replace(each, key=_ZONE_LABELS.get(each.key, each.key)) for each in term.match_expressions)
        return NodeTerm(tuple(wanted), term.match_fields)

    return tuple(dict.fromkeys((*terms, *map(translated, terms))))


def _read_volume(wire: VolumeObject, meta: Meta) -> PersistentVolume:
    spec = wire.spec
    required = spec.node_affinity.required
    zones = tuple(
        Zone(label, newer_label, tuple(meta.labels[label].split("__")))
        for label, newer_label in _ZONE_LABELS.items()
        if meta.labels.get(label)
    )
    return PersistentVolume(
        meta=Meta(meta.namespace, meta.name, meta.uid),
        reach=shared(Reach(_with_newer_labels(required.node_selector_terms) if required else None, zones)),
        size=parse_amounts(spec.capacity).get("storage", 0),
        storage_class=shared(spec.storage_class_name),
        claimed_by=(spec.claim_ref.namespace, spec.claim_ref.name) if spec.claim_ref else None,
    )


class AllowedValues(Wire):
    key: str = ""
    values: tuple[str, ...] = ()


class AllowedTopology(Wire):
    match_label_expressions: tuple[AllowedValues, ...] = ()


class StorageClassObject(Object):
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[AllowedTopology, ...] = ()


class StorageClass(Record):
    meta: Meta
    is_default: bool
    makes_volumes: bool
    waits_for_pod: bool
    """A claim gets its volume once its pod has a node. Otherwise the pod waits for the volume."""
    reach: Reach


def _read_class(wire: StorageClassObject, meta: Meta) -> StorageClass:
    terms = tuple(
        NodeTerm(tuple(Requirement(each.key, "In", each.values) for each in allowed.match_label_expressions))
        for allowed in wire.allowed_topologies
    )
    return StorageClass(
        meta=meta,
        is_default=meta.annotations.get(_IS_DEFAULT) == "true",
        makes_volumes=wire.provisioner not in ("", "kubernetes.io/no-provisioner"),
        waits_for_pod=wire.volume_binding_mode == "WaitForFirstConsumer",
        reach=Reach(terms or None),
    )


VOLUME_CLAIMS = Kind(
    group="",
    name="PersistentVolumeClaim",
    plural="persistentvolumeclaims",
    wire=ClaimObject,
    read=_read_claim,
    gives="whether a job's volume claim exists and has a volume, and who holds a storage quota",
    indexes={"namespace": lambda claim: claim.meta.namespace},
    noun="volume claim",
    optional=True,
)
VOLUMES = Kind(
    group="",
    name="PersistentVolume",
    plural="persistentvolumes",
    wire=VolumeObject,
    read=_read_volume,
    gives="which nodes a job's volumes tie it to",
    namespaced=False,
    indexes={"class": lambda volume: volume.storage_class},
    optional=True,
)
STORAGE_CLASSES = Kind(
    group="storage.k8s.io",
    name="StorageClass",
    plural="storageclasses",
    wire=StorageClassObject,
    read=_read_class,
    gives="where and when a new volume can be made",
    namespaced=False,
    optional=True,
)
