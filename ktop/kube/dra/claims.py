"""ResourceClaims, and the templates from which each pod gets one of its own."""

from collections import Counter

from msgspec import field

from ktop.kube.dra.classes import VERSIONS, DeviceSelector, expressions_of
from ktop.kube.dra.names import EXTENDED_RESOURCE_CLAIM, GROUP
from ktop.kube.dra.slices import RESOURCE_SLICES, DeviceId
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire, shared
from ktop.kube.quantity import Written
from ktop.kube.selectors import NodeTerm, Toleration


class CapacityRequests(Wire):
    requests: dict[str, Written] = {}


class RequestFields(Wire):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests | None = None


class RequestSpec(RequestFields):
    """v1beta1 has the fields of `exactly` in the request itself."""

    exactly: RequestFields | None = None
    first_available: tuple[RequestFields, ...] = ()


class Constraint(Wire):
    """Only that there is one is of use."""


class DevicesSpec(Wire):
    requests: tuple[RequestSpec, ...] = ()
    constraints: tuple[Constraint, ...] = ()


class ClaimSpecFields(Wire):
    devices: DevicesSpec | None = None


class Result(Wire):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class Results(Wire):
    results: tuple[Result, ...] = ()


class AllocatedNodes(Wire):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class AllocationStatus(Wire):
    devices: Results = field(default_factory=Results)
    node_selector: AllocatedNodes = field(default_factory=AllocatedNodes)


class Consumer(Wire):
    uid: str = ""


class ClaimStatus(Wire):
    allocation: AllocationStatus | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimObject(Object):
    spec: ClaimSpecFields = field(default_factory=ClaimSpecFields)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class TemplateSpec(Wire):
    spec: ClaimSpecFields = field(default_factory=ClaimSpecFields)


class TemplateObject(Object):
    spec: TemplateSpec = field(default_factory=TemplateSpec)


class DeviceRequest(Record):
    device_class: str
    count: int = 1
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    takes_all: bool = False
    """It wants every device of the node that matches, however many that is."""
    is_for_admin: bool = False
    """It gets devices whether or not they are in use, and takes them from nobody."""
    asks_for_capacity: bool = False


Alternatives = tuple[DeviceRequest, ...]
"""The first of these that a node can serve is taken. Nearly always there is just one."""


class ClaimSpec(Record):
    requests: tuple[Alternatives, ...]
    has_alternatives: bool = False
    has_constraints: bool = False
    """Its devices must agree in some attribute, or differ in it."""

    @property
    def classes(self) -> list[str]:
        return [request.device_class for alternatives in self.requests for request in alternatives]

    @property
    def least_taken(self) -> Counter[str]:
        """By class, the devices that it takes on any node."""
        taken = Counter[str]()
        for alternatives in self.requests:
            first = alternatives[0]
            if not first.is_for_admin and all(each.device_class == first.device_class for each in alternatives):
                taken[first.device_class] += min(1 if each.takes_all else each.count for each in alternatives)
        return taken


class PodClaim(Record):
    """One of a pod's claims: either its own, from a template, or one that it names and may share with other pods."""

    template: str = ""
    name: str = ""
    namespace: str = ""
    """Of the named claim, once that has been filled in."""
    spec: ClaimSpec | None = None
    """Of its own claim, once that has been filled in and if it can be read."""


class Allocation(Record):
    node: str
    """Empty if the devices are not those of one node."""
    devices: tuple[DeviceId, ...]
    by_class: tuple[tuple[str, int], ...]


class ResourceClaim(Record):
    meta: Meta
    spec: ClaimSpec | None
    allocation: Allocation | None
    consumers: tuple[str, ...]
    """The uids of the pods that it is reserved for."""
    given_back: Allocation | None = None
    """In a fork, what it had before its last pod went. It gets that again if a pod is only being changed."""

    @property
    def pod(self) -> str:
        """The uid of the pod that it was made for, and ends with. Empty for one that someone created by name."""
        owner = self.meta.owner
        return owner.uid if owner and (owner.group, owner.kind) == ("", "Pod") else ""

    @property
    def serves_ordinary_requests(self) -> bool:
        return EXTENDED_RESOURCE_CLAIM in self.meta.annotations

    @property
    def taken(self) -> Counter[str]:
        """By class, the devices that it has, or else the fewest that it will get."""
        if self.allocation:
            return Counter(dict(self.allocation.by_class))
        return self.spec.least_taken if self.spec else Counter()


class ClaimTemplate(Record):
    meta: Meta
    spec: ClaimSpec | None
    """None in recordings that have only its name."""


def _request(wire: RequestFields) -> DeviceRequest:
    return DeviceRequest(
        device_class=wire.device_class_name,
        count=max(1, wire.count),
        selectors=expressions_of(wire.selectors),
        tolerations=wire.tolerations,
        takes_all=wire.allocation_mode == "All",
        is_for_admin=wire.admin_access,
        asks_for_capacity=bool(wire.capacity and wire.capacity.requests),
    )


def _alternatives(wire: RequestSpec) -> tuple[RequestFields, ...]:
    return wire.first_available or (wire.exactly or wire,)


def _spec(wire: ClaimSpecFields) -> ClaimSpec | None:
    """None unless ktop understands all of its requests."""
    if not wire.devices:
        return None
    requests = [_alternatives(request) for request in wire.devices.requests]
    for alternatives in requests:
        if not all(each.device_class_name and each.allocation_mode in ("ExactCount", "All") for each in alternatives):
            return None
    spec = ClaimSpec(
        requests=tuple(tuple(map(_request, alternatives)) for alternatives in requests),
        has_alternatives=any(request.first_available for request in wire.devices.requests),
        has_constraints=bool(wire.devices.constraints),
    )
    return shared(spec)


def _node_of(wire: AllocatedNodes) -> str:
    fields = [each for term in wire.node_selector_terms for each in term.match_fields]
    names = [name for each in fields if each.operator == "In" for name in each.values]
    return names[0] if len(names) == 1 else ""


def _allocation(spec: ClaimSpecFields, wire: AllocationStatus) -> Allocation:
    class_of_request = {}
    for request in spec.devices.requests if spec.devices else ():
        class_of_request[request.name] = (request.exactly or request).device_class_name
        class_of_request |= {f"{request.name}/{each.name}": each.device_class_name for each in request.first_available}
    results = [result for result in wire.devices.results if not result.admin_access]
    by_class = Counter(class_of_request[result.request] for result in results if result.request in class_of_request)
    return Allocation(
        node=_node_of(wire.node_selector),
        devices=tuple(DeviceId(shared(result.driver), result.pool, shared(result.device)) for result in results),
        by_class=shared(tuple(by_class.items())),
    )


def _read_claim(wire: ClaimObject, meta: Meta) -> ResourceClaim:
    status = wire.status
    return ResourceClaim(
        meta=meta,
        spec=_spec(wire.spec),
        allocation=_allocation(wire.spec, status.allocation) if status.allocation else None,
        consumers=tuple(consumer.uid for consumer in status.reserved_for),
    )


def _read_template(wire: TemplateObject, meta: Meta) -> ClaimTemplate:
    return ClaimTemplate(Meta(meta.namespace, meta.name, meta.uid), _spec(wire.spec.spec))


RESOURCE_CLAIMS = Kind(
    group=GROUP,
    name="ResourceClaim",
    plural="resourceclaims",
    wire=ClaimObject,
    read=_read_claim,
    gives="which devices are in use, and by whom",
    versions=VERSIONS,
    indexes={
        "namespace": lambda claim: claim.meta.namespace,
        "node": lambda claim: claim.allocation.node if claim.allocation else None,
        "pod": lambda claim: claim.pod or None,
        "named_in": lambda claim: None if claim.pod else claim.meta.namespace,
    },
    noun="resource claim",
    optional=True,
    refers_to=lambda claim: (RESOURCE_SLICES.key,) if claim.allocation else (),
)
CLAIM_TEMPLATES = Kind(
    group=GROUP,
    name="ResourceClaimTemplate",
    plural="resourceclaimtemplates",
    wire=TemplateObject,
    read=_read_template,
    gives="which devices a job claims",
    indexes={"namespace": lambda template: template.meta.namespace, "all": lambda template: True},
    role="defaults",
    noun="claim template",
    optional=True,
)
