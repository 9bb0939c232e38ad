"""DeviceClasses, which give a name to the devices that their selectors match."""

from collections.abc import Iterable

from msgspec import field

from ktop.kube.dra.names import GROUP
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire, shared

VERSIONS = ("v1", "v1beta2", "v1beta1")


class CelSelector(Wire):
    expression: str = ""


class DeviceSelector(Wire):
    cel: CelSelector = field(default_factory=CelSelector)


class ClassSpec(Wire):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class ClassObject(Object):
    spec: ClassSpec = field(default_factory=ClassSpec)


class DeviceClass(Record):
    meta: Meta
    selectors: tuple[str, ...]
    extended_resource: str
    """An ordinary request for this is served from the class, on nodes that do not list it themselves."""


def expressions_of(selectors: Iterable[DeviceSelector]) -> tuple[str, ...]:
    return shared(tuple(selector.cel.expression for selector in selectors))


def _read(wire: ClassObject, meta: Meta) -> DeviceClass:
    return DeviceClass(meta, expressions_of(wire.spec.selectors), wire.spec.extended_resource_name)


DEVICE_CLASSES = Kind(
    group=GROUP,
    name="DeviceClass",
    plural="deviceclasses",
    wire=ClassObject,
    read=_read,
    gives="which devices a claim can get",
    namespaced=False,
    versions=VERSIONS,
    indexes={"all": lambda device_class: True},
    role="defaults",
    noun="device class",
    optional=True,
)
