"""A pod spec as schedulers and quotas see it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from ktop.kube.autoscaling import GKE_PACKING_PROFILE
from ktop.kube.dra.claims import PodClaim
from ktop.kube.meta import RECENT, Labels, Record
from ktop.kube.pod_rules import PodRules, Port, TermNamespaces, read_port, read_spread, read_term
from ktop.kube.pod_spec import (
    Affinity,
    NodeAffinity,
    PodAffinity,
    PodSpec,
    Resources,
)
from ktop.kube.quantity import Amounts, add_to, larger_of, parse_amounts, total
from ktop.kube.selectors import NodeTerm, Requirement, Toleration, equalities
from ktop.kube.ties import Ties
from ktop.kube.volumes import ClaimTemplate, read_storage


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
    volume_nodes: frozenset[str] | None = None
    """Those that reach its volumes, once these have been looked up. None is any node."""
    device_claims: tuple[PodClaim, ...] = ()


class SchedulingRule(Enum):
    """Rules of kube-scheduler that ktop cannot always evaluate."""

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
    crosses_namespaces: bool
    unmodelled: tuple[SchedulingRule, ...]
    claimed: Amounts
    """What the devices of its claims add to its requests, once those claims have been looked up."""
    rules: PodRules | None = None
    ephemeral_claims: tuple[ClaimTemplate, ...] = ()
    ties: Ties | None = None
    """Its rules and those of its neighbours, matched against each other. Such a shape lasts for one judgement."""

    @property
    def device_claims(self) -> tuple[PodClaim, ...]:
        return self.constraints.device_claims

    @property
    def has_other_scheduler(self) -> bool:
        """Not for a profile of kube-scheduler that only scores the nodes differently."""
        return self.scheduler not in ("", GKE_PACKING_PROFILE)

    @property
    def uses_dra(self) -> bool:
        return bool(self.device_claims)

    @cached_property
    def requests(self) -> Amounts:
        if not self.claimed:
            return self.stated_requests
        amounts = total([(self.stated_requests, 1), (self.claimed, 1)])
        return {name: amount for name, amount in amounts.items() if amount}

    @cached_property
    def stated_requests(self) -> Amounts:
        """Without the devices that it claims."""
        amounts = self._sum([c.requests for c in self.containers], self.whole_pod.requests if self.whole_pod else {})
        add_to(amounts, self.overhead)
        return {name: amount for name, amount in amounts.items() if amount}

    @cached_property
    def limits(self) -> Amounts:
        amounts = self._sum([c.limits for c in self.containers], self.whole_pod.limits if self.whole_pod else {})
        return {name: amount + self.overhead.get(name, 0) for name, amount in amounts.items() if amount}

    def as_one_container(self) -> Container:
        """As a LimitRange bounds it: without its overhead, and with the amounts that it states as zero."""
        whole = self.whole_pod or Container("", {}, {})
        requests = self._sum([each.requests for each in self.containers], whole.requests)
        return Container("", requests, self._sum([each.limits for each in self.containers], whole.limits))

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
    if shape.ties:
        return shape
    return _by_value.setdefault(_encode([getattr(shape, name) for name in shape.__dataclass_fields__]), shape)


def shape_of(spec: PodSpec, labels: Labels | None = None) -> Shape:
    """With the pod's labels, specs whose selectors differ only in repeating those share a shape too."""
    plain = msgspec.structs.replace(spec, node_name="", scheduling_gates=(), volumes=(), topology_spread_constraints=())
    plain.scheduling_group = plain.workload_ref = None  # Each job names a group of its own.
    if spec.affinity:
        plain.affinity = Affinity(spec.affinity.node_affinity)
    key = _encode(plain)
    if (shape := _by_spec.get(key)) is None:
        shape = _by_spec[key] = _shared(_read(plain))
    if spec.affinity or spec.topology_spread_constraints:
        shape = _with_pod_terms(shape, spec, labels or {})
    if spec.volumes and (claims := tuple(_ephemeral_claims(spec))):
        shape = _changed(shape, ephemeral_claims=claims)
    return shape


@lru_cache(maxsize=RECENT)
def _changed(shape: Shape, **fields: Any) -> Shape:
    return shape.changed(**fields)


def _ephemeral_claims(spec: PodSpec) -> Iterator[ClaimTemplate]:
    for volume in spec.volumes:
        if volume.ephemeral:
            yield ClaimTemplate(volume.name, read_storage(volume.ephemeral.volume_claim_template.spec))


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
        device_claims=tuple(
            PodClaim(template=claim.resource_claim_template_name, name=claim.resource_claim_name)
            for claim in spec.resource_claims
        ),
    )


def _with_pod_terms(shape: Shape, spec: PodSpec, labels: Labels) -> Shape:
    affinity = spec.affinity or Affinity()
    near, apart = affinity.pod_affinity or PodAffinity(), affinity.pod_anti_affinity or PodAffinity()
    near_terms = near.required_during_scheduling_ignored_during_execution
    apart_terms = apart.required_during_scheduling_ignored_during_execution
    spreads = [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]
    rules = PodRules(
        affinity=tuple(read_term(term, labels) for term in near_terms if term.topology_key),
        anti_affinity=tuple(read_term(term, labels) for term in apart_terms if term.topology_key),
        spread=tuple(read_spread(spread, labels) for spread in spreads if spread.topology_key),
        ports=shape.rules.ports if shape.rules else (),
    )
    # Earlier recordings say that there is such a rule, and not what it is.
    trimmed = {
        SchedulingRule.POD_AFFINITY: any(not term.topology_key for term in near_terms + apart_terms),
        SchedulingRule.TOPOLOGY_SPREAD: any(not spread.topology_key for spread in spreads),
    }
    terms: list[TermNamespaces] = [*near_terms, *apart_terms]
    for rule in (near, apart):
        terms += [each.pod_affinity_term for each in rule.preferred_during_scheduling_ignored_during_execution]
    return _changed(
        shape,
        rules=rules if rules != PodRules() else None,
        crosses_namespaces=any(term.namespaces or term.namespace_selector is not None for term in terms),
        unmodelled=tuple(rule for rule, is_trimmed in trimmed.items() if is_trimmed) + shape.unmodelled,
    )


def _host_ports(spec: PodSpec) -> list[Port]:
    """Those of a plain init container do not count, since it is gone before long."""
    sidecars = [container for container in spec.init_containers if container.restart_policy == "Always"]
    ports = (port for container in (*sidecars, *spec.containers) for port in container.ports)
    return [port for port in ports if port.host_port or (spec.host_network and port.container_port)]


def _read(spec: PodSpec) -> Shape:
    """Without its terms about other pods."""
    ports = _host_ports(spec)
    known_ports = tuple(read_port(port) for port in ports if not port.is_trimmed)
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
        claimed={},
        crosses_namespaces=False,
        rules=PodRules(ports=known_ports) if known_ports else None,
        unmodelled=(SchedulingRule.HOST_PORTS,) if len(known_ports) < len(ports) else (),
    )


def shape_asking(requests: Amounts, limits: Amounts) -> Shape:
    """A pod of which only the size is known."""
    return shape_of(PodSpec(restart_policy="Never")).changed(containers=(Container("", requests, limits),))
