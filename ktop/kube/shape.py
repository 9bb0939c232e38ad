"""A pod spec as schedulers and quotas see it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec import field

from ktop.kube.meta import Record, Wire
from ktop.kube.quantity import Amounts, Written, add_to, larger_of, parse_amounts, total
from ktop.kube.selectors import NodeTerm, Requirement, Toleration, equalities


class Resources(Wire):
    requests: dict[str, Written] = {}
    limits: dict[str, Written] = {}


class Port(Wire):
    host_port: int = 0


class ContainerSpec(Wire):
    name: str = ""
    resources: Resources = field(default_factory=Resources)
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodTerm(Wire):
    namespaces: tuple[str, ...] = ()
    namespace_selector: dict[str, Any] | None = None


class WeightedPodTerm(Wire):
    pod_affinity_term: PodTerm = field(default_factory=PodTerm)


class PodAffinity(Wire):
    required_during_scheduling_ignored_during_execution: tuple[PodTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[WeightedPodTerm, ...] = ()


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Wire):
    when_unsatisfiable: str = ""


class Name(Wire):
    name: str = ""


class ResourceClaim(Wire):
    name: str = ""
    resource_claim_template_name: str = ""


class VolumeClaim(Wire):
    claim_name: str = ""


class Volume(Wire):
    persistent_volume_claim: VolumeClaim | None = None


class PodSpec(Wire):
    containers: tuple[ContainerSpec, ...] = ()
    init_containers: tuple[ContainerSpec, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Written] = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    resource_claims: tuple[ResourceClaim, ...] = ()
    volumes: tuple[Volume, ...] = ()
    service_account_name: str = ""
    scheduling_gates: tuple[Name, ...] = ()
    scheduler_name: str = ""
    runtime_class_name: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    restart_policy: str = ""
    active_deadline_seconds: int | None = None


class TemplateMeta(Wire):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Template(Wire):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: PodSpec = field(default_factory=PodSpec)


class Container(Record):
    name: str
    requests: Amounts
    limits: Amounts
    init: bool = False
    sidecar: bool = False


class NodeConstraints(NamedTuple):
    """Which nodes a pod accepts."""

    selector: tuple[Requirement, ...] = ()
    terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()


class SchedulingRule(Enum):
    """Rules of kube-scheduler that ktop does not evaluate."""

    POD_AFFINITY = auto()
    TOPOLOGY_SPREAD = auto()
    HOST_PORTS = auto()
    RESOURCE_CLAIMS = auto()
    VOLUMES = auto()


@dataclass(frozen=True, eq=False)
class Shape:
    """Equal specs share one Shape, so it is compared by identity and its sums are made once."""

    containers: tuple[Container, ...]
    whole_pod: Container | None
    overhead: Amounts
    constraints: NodeConstraints
    scheduler: str
    runtime_class: str
    priority_class: str
    priority: int | None
    may_preempt: bool
    restarts_always: bool
    deadline: int | None
    uses_dra: bool
    crosses_namespaces: bool
    unmodelled: tuple[SchedulingRule, ...]

    @cached_property
    def requests(self) -> Amounts:
        amounts = self._sum([c.requests for c in self.containers], self.whole_pod.requests if self.whole_pod else {})
        add_to(amounts, self.overhead)
        return {name: amount for name, amount in amounts.items() if amount}

    @cached_property
    def limits(self) -> Amounts:
        amounts = self._sum([c.limits for c in self.containers], self.whole_pod.limits if self.whole_pod else {})
        return {name: amount + self.overhead.get(name, 0) for name, amount in amounts.items() if amount}

    def _sum(self, per_container: list[Amounts], whole_pod: Amounts) -> dict[str, int]:
        """An init container runs alone but for the sidecars before it, so only the largest such moment counts."""
        lasting: dict[str, int] = {}
        peak: dict[str, int] = {}
        for container, amounts in zip(self.containers, per_container, strict=True):
            if container.init and not container.sidecar:
                peak = larger_of(peak, total([(lasting, 1), (amounts, 1)]))
            else:
                add_to(lasting, amounts)
        return {**larger_of(lasting, peak), **whole_pod}

    def changed(self, **fields: Any) -> "Shape":
        if all(getattr(self, name) == value for name, value in fields.items()):
            return self
        return _shared(replace(self, **fields))


class PodBatch(NamedTuple):
    shape: Shape
    pods: int


def requests_of(batches: Iterable[PodBatch]) -> dict[str, int]:
    return total((batch.shape.requests, batch.pods) for batch in batches)


_by_spec: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
_by_value: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
_encode = msgspec.json.Encoder().encode


def _shared(shape: Shape) -> Shape:
    return _by_value.setdefault(_encode([getattr(shape, name) for name in shape.__dataclass_fields__]), shape)


def shape_of(spec: PodSpec) -> Shape:
    key = _encode(msgspec.structs.replace(spec, node_name="", scheduling_gates=(), volumes=()))
    if (shape := _by_spec.get(key)) is None:
        shape = _by_spec[key] = _shared(_read(spec))
    return shape


def _container(name: str, resources: Resources, init: bool = False, sidecar: bool = False) -> Container:
    requests, limits = parse_amounts(resources.requests), parse_amounts(resources.limits)
    return Container(name, requests, limits, init=init, sidecar=sidecar)


def _containers(spec: PodSpec) -> Iterator[Container]:
    for each in spec.init_containers:
        yield _container(each.name, each.resources, init=True, sidecar=each.restart_policy == "Always")
    for each in spec.containers:
        yield _container(each.name, each.resources)


def _node_constraints(spec: PodSpec) -> NodeConstraints:
    node_affinity = (spec.affinity or Affinity()).node_affinity or NodeAffinity()
    required = node_affinity.required_during_scheduling_ignored_during_execution
    return NodeConstraints(
        selector=equalities(spec.node_selector),
        terms=required.node_selector_terms if required else None,
        tolerations=spec.tolerations,
    )


def _pod_affinity_terms(spec: PodSpec) -> tuple[list[PodTerm], list[PodTerm]]:
    """The required and the preferred ones, of affinity and anti-affinity alike."""
    affinity = spec.affinity or Affinity()
    required: list[PodTerm] = []
    preferred: list[PodTerm] = []
    for rule in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
        required += rule.required_during_scheduling_ignored_during_execution
        preferred += [each.pod_affinity_term for each in rule.preferred_during_scheduling_ignored_during_execution]
    return required, preferred


def _read(spec: PodSpec) -> Shape:
    required, preferred = _pod_affinity_terms(spec)
    must_spread = any(spread.when_unsatisfiable == "DoNotSchedule" for spread in spec.topology_spread_constraints)
    unmodelled = {
        SchedulingRule.POD_AFFINITY: bool(required),
        SchedulingRule.TOPOLOGY_SPREAD: must_spread,
        SchedulingRule.HOST_PORTS: any(port.host_port for container in spec.containers for port in container.ports),
        SchedulingRule.RESOURCE_CLAIMS: bool(spec.resource_claims),
    }
    whole = spec.resources
    return Shape(
        containers=tuple(_containers(spec)),
        whole_pod=_container("", whole) if whole and (whole.requests or whole.limits) else None,
        overhead=parse_amounts(spec.overhead),
        constraints=_node_constraints(spec),
        scheduler="" if spec.scheduler_name == "default-scheduler" else spec.scheduler_name,
        runtime_class=spec.runtime_class_name,
        priority_class=spec.priority_class_name,
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        restarts_always=spec.restart_policy in ("", "Always"),
        deadline=spec.active_deadline_seconds,
        uses_dra=bool(spec.resource_claims),
        crosses_namespaces=any(t.namespaces or t.namespace_selector is not None for t in required + preferred),
        unmodelled=tuple(name for name, present in unmodelled.items() if present),
    )


def shape_asking(requests: Amounts, limits: Amounts) -> Shape:
    """A pod of which only the size is known."""
    return shape_of(PodSpec(restart_policy="Never")).changed(containers=(Container("", requests, limits),))
