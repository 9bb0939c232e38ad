"""What the API server does to a pod as it is created: defaults, overhead, priority and LimitRange bounds."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import field
from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, TrackedMeta, Wire
from ktop.kube.quantity import ONE, Amounts, Written, parse_amounts
from ktop.kube.selectors import Requirement, Toleration, equalities
from ktop.kube.shape import Container, Shape


class LimitItem(Wire):
    type: str = ""
    min: dict[str, Written] = {}
    max: dict[str, Written] = {}
    default: dict[str, Written] = {}
    default_request: dict[str, Written] = {}
    max_limit_request_ratio: dict[str, Written] = {}


class LimitRangeSpec(Wire):
    limits: tuple[LimitItem, ...] = ()


class LimitRangeObject(Object):
    metadata: TrackedMeta
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


class Bounds(Record):
    per: str
    least: Amounts
    most: Amounts
    ratio: Amounts


class LimitRange(Record):
    meta: Meta
    default_limits: Amounts
    default_requests: Amounts
    bounds: tuple[Bounds, ...]
    changed: float


def _read_limit_range(wire: LimitRangeObject, meta: Meta) -> LimitRange:
    limits: dict[str, Written] = {}
    requests: dict[str, Written] = {}
    for item in wire.spec.limits:
        if item.type == "Container":
            limits |= item.max | item.default
            requests |= item.min | item.max | item.default | item.default_request
    bounds = tuple(
        Bounds(
            per=item.type,
            least=parse_amounts(item.min),
            most=parse_amounts(item.max),
            ratio=parse_amounts(item.max_limit_request_ratio),
        )
        for item in wire.spec.limits
        if item.type in ("Container", "Pod")
    )
    return LimitRange(meta, parse_amounts(limits), parse_amounts(requests), bounds, wire.metadata.changed)


class Overhead(Wire):
    pod_fixed: dict[str, Written] = {}


class Scheduling(Wire):
    tolerations: tuple[Toleration, ...] = ()
    node_selector: dict[str, str] = {}


class RuntimeClassObject(Object):
    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)


class RuntimeClass(Record):
    meta: Meta
    overhead: Amounts
    tolerations: tuple[Toleration, ...]
    selector: tuple[Requirement, ...]


def _read_runtime_class(wire: RuntimeClassObject, meta: Meta) -> RuntimeClass:
    return RuntimeClass(
        meta=meta,
        overhead=parse_amounts(wire.overhead.pod_fixed),
        tolerations=wire.scheduling.tolerations,
        selector=equalities(wire.scheduling.node_selector),
    )


class PriorityClassObject(Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class PriorityClass(Record):
    meta: Meta
    value: int
    is_default: bool
    may_preempt: bool = True


def read_priority_class(wire: PriorityClassObject, meta: Meta) -> PriorityClass:
    return PriorityClass(
        meta, wire.value, is_default=wire.global_default, may_preempt=wire.preemption_policy != "Never"
    )


LIMIT_RANGES = Kind(
    group="",
    name="LimitRange",
    plural="limitranges",
    wire=LimitRangeObject,
    read=_read_limit_range,
    gives="default requests, and the bounds that reject a pod",
    indexes={"namespace": lambda record: record.meta.namespace},
    role="defaults",
)
RUNTIME_CLASSES = Kind(
    group="node.k8s.io",
    name="RuntimeClass",
    plural="runtimeclasses",
    wire=RuntimeClassObject,
    read=_read_runtime_class,
    gives="the overhead of sandboxed pods",
    noun="runtime class",
    namespaced=False,
    role="defaults",
)
PRIORITY_CLASSES = Kind(
    group="scheduling.k8s.io",
    name="PriorityClass",
    plural="priorityclasses",
    wire=PriorityClassObject,
    read=read_priority_class,
    gives="the priority of jobs that have no pod yet",
    noun="priority class",
    namespaced=False,
    role="defaults",
)


def with_defaults(shape: Shape, ranges: Iterable[LimitRange], limits_first: bool) -> Shape:
    """Fills missing requests. Pods take their own limits before LimitRange defaults; Kueue does the reverse."""
    limits: dict[str, int] = {}
    requests: dict[str, int] = {}
    for limit_range in ranges:
        limits = {**limit_range.default_limits, **limits}
        requests = {**limit_range.default_requests, **requests}

    def fill(container: Container) -> Container:
        implied = {**requests, **container.limits} if limits_first else {**limits, **container.limits, **requests}
        return replace(container, requests={**implied, **container.requests}, limits={**limits, **container.limits})

    containers = tuple(map(fill, shape.containers))
    whole = shape.whole_pod
    if whole:
        # The API server fills in the pod-level requests before any LimitRange has its turn.
        whole = _with_pod_level_requests(whole, shape.containers if limits_first else containers)
    return shape.changed(containers=containers, whole_pod=whole)


def _with_pod_level_requests(whole: Container, containers: Iterable[Container]) -> Container:
    """A pod-level limit stands in for the request where no container asks, and always for huge pages."""
    asked = {resource for container in containers for resource in (*container.requests, *container.limits)}
    implied = {
        resource: limit
        for resource, limit in whole.limits.items()
        if resource not in asked or resource.startswith("hugepages-")
    }
    return replace(whole, requests={**implied, **whole.requests})


class Violation(Record):
    """`rule` is min, max, ratio, or limit for a request above its own limit. `asked` is None when left out."""

    rule: str
    resource: str
    per: str
    asked: int | None
    allowed: int


def violations(shape: Shape, ranges: Iterable[LimitRange]) -> Iterator[Violation]:
    """Why a pod, with its defaults filled in, would be rejected."""
    for limit_range in ranges:
        for bounds in limit_range.bounds:
            if bounds.per == "Pod":
                yield from _out_of_bounds(shape.as_one_container(), bounds)
            else:
                for container in shape.containers:
                    yield from _out_of_bounds(container, bounds)
    for container in shape.containers:
        for resource, limit in container.limits.items():
            if container.requests.get(resource, 0) > limit:
                yield Violation(
                    rule="limit", resource=resource, per="Container", asked=container.requests[resource], allowed=limit
                )


def _out_of_bounds(sized: Container, bounds: Bounds) -> Iterator[Violation]:
    violation = partial(Violation, per=bounds.per)
    for resource, least in bounds.least.items():
        if (request := sized.requests.get(resource)) is None or request < least:
            yield violation("min", resource, asked=request, allowed=least)
    for resource, most in bounds.most.items():
        if resource not in sized.limits:
            yield violation("max", resource, asked=None, allowed=most)
        elif (asked := max(sized.limits[resource], sized.requests.get(resource, 0))) > most:
            yield violation("max", resource, asked=asked, allowed=most)
    for resource, ratio in bounds.ratio.items():
        request, limit = sized.requests.get(resource), sized.limits.get(resource)
        if not request or not limit:
            yield violation("ratio", resource, asked=None, allowed=ratio)
        elif limit * ONE > ratio * request:
            yield violation("ratio", resource, asked=limit * ONE // request, allowed=ratio)
