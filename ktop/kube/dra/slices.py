"""ResourceSlices, in which a driver publishes its devices."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import field

from ktop.kube.dra.cel_functions import Quantity, Version
from ktop.kube.dra.classes import DEVICE_CLASSES, VERSIONS
from ktop.kube.dra.names import GROUP
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire, shared
from ktop.kube.quantity import Written, parse_quantity
from ktop.kube.selectors import Taint


class Attribute(Wire):
    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Capacity(Wire):
    value: Written = 0


class CounterUse(Wire):
    counter_set: str = ""


class DeviceFields(Wire):
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: tuple[CounterUse, ...] = ()
    node_name: str = ""
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False


class DeviceSpec(DeviceFields):
    name: str = ""
    basic: DeviceFields | None = None  # v1beta1 has the fields in here.


class Pool(Wire):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(Wire):
    driver: str = ""
    pool: Pool = field(default_factory=Pool)
    node_name: str = ""
    devices: tuple[DeviceSpec, ...] = ()


class SliceObject(Object):
    spec: SliceSpec = field(default_factory=SliceSpec)


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Property(NamedTuple):
    """An attribute or a capacity."""

    domain: str
    name: str
    value: bool | int | str | Version | Quantity | None
    """None for a type that is newer than ktop."""


Properties = tuple[Property, ...]


class Device(Record):
    id: DeviceId
    node: str
    """Empty for one that several nodes can reach."""
    attributes: Properties
    capacity: Properties
    taints: tuple[Taint, ...]
    is_shareable: bool
    """Several claims may each take a part of its capacity."""
    partition_of: str
    """The hardware that it shares with other devices, which cannot all be in use at once. Usually empty."""

    @property
    def model(self) -> str:
        return next((str(each.value) for each in self.attributes if each.name == "productName"), "")


class ResourceSlice(Record):
    meta: Meta
    pool: tuple[str, str]
    """The driver, and its name for the pool."""
    generation: int
    slices_in_pool: int
    node: str
    devices: tuple[Device, ...]


def _property(driver: str, qualified_name: str, value: bool | int | str | Version | Quantity | None) -> Property:
    domain, _, name = qualified_name.rpartition("/")
    return Property(shared(domain or driver), shared(name), shared(value))


def _attributes(driver: str, fields: DeviceFields) -> Iterator[Property]:
    for name, attribute in fields.attributes.items():
        version = None if attribute.version is None else Version(attribute.version)
        values = (attribute.string, attribute.number, attribute.flag, version)
        yield _property(driver, name, next((value for value in values if value is not None), None))


def _device(spec: SliceSpec, wire: DeviceSpec) -> Device:
    fields = wire.basic or wire
    capacity = (
        _property(spec.driver, name, Quantity(parse_quantity(each.value))) for name, each in fields.capacity.items()
    )
    return Device(
        id=DeviceId(shared(spec.driver), spec.pool.name, shared(wire.name)),
        node=spec.node_name or fields.node_name,
        attributes=tuple(_attributes(spec.driver, fields)),
        capacity=shared(tuple(capacity)),
        taints=tuple(taint for taint in fields.taints if taint.effect in ("NoSchedule", "NoExecute")),
        is_shareable=fields.allow_multiple_allocations,
        partition_of=fields.consumes_counters[0].counter_set if fields.consumes_counters else "",
    )


def _read(wire: SliceObject, meta: Meta) -> ResourceSlice:
    spec = wire.spec
    return ResourceSlice(
        meta=meta,
        pool=(spec.driver, spec.pool.name),
        generation=spec.pool.generation,
        slices_in_pool=spec.pool.resource_slice_count,
        node=spec.node_name,
        devices=tuple(_device(spec, device) for device in spec.devices),
    )


RESOURCE_SLICES = Kind(
    group=GROUP,
    name="ResourceSlice",
    plural="resourceslices",
    wire=SliceObject,
    read=_read,
    gives="the devices that drivers offer on each node",
    namespaced=False,
    versions=VERSIONS,
    indexes={"all": lambda each: True},
    optional=True,
    refers_to=lambda each: (DEVICE_CLASSES.key,),
)
