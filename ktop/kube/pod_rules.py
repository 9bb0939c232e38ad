"""What a pod spec says about the other pods on its node or in its zone: affinity, spread and host ports."""

from msgspec import field

from ktop.kube.meta import Labels, Record, Wire
from ktop.kube.selectors import LabelSelector, Requirement

EVERY_ADDRESS = "0.0.0.0"


class Port(Wire):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")

    @property
    def is_trimmed(self) -> bool:
        """Earlier recordings kept only the host port."""
        return bool(self.host_port) and not (self.container_port or self.protocol)


class TermNamespaces(Wire):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PodTerm(TermNamespaces):
    topology_key: str = ""
    """Every real term has one. Earlier recordings kept neither this nor the selector."""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class Spread(Wire):
    when_unsatisfiable: str = ""
    topology_key: str = ""
    max_skew: int = 1
    min_domains: int = 1
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Term(Record):
    """Some pods, and the node label that says what counts as being beside them."""

    topology_key: str
    requirements: tuple[Requirement, ...] | None
    """None selects no pod."""
    same_keys: tuple[str, ...] = ()
    """The labels in which they equal the pod that has this term."""
    different_keys: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_requirements: tuple[Requirement, ...] | None = None


class SpreadRule(Record):
    term: Term
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


class HostPort(Record):
    number: int
    protocol: str
    address: str


class PodRules(Record):
    """Only the rules that must hold. Preferences keep no pod waiting."""

    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[SpreadRule, ...] = ()
    ports: tuple[HostPort, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.affinity, *self.anti_affinity, *(rule.term for rule in self.spread))


def read_term(wire: PodTerm, labels: Labels) -> Term:
    """A selector that repeats one of the pod's own labels is kept without the value, so a sweep has one shape."""
    same, different = set(wire.match_label_keys), set(wire.mismatch_label_keys)
    requirements = []
    for requirement in wire.label_selector.requirements if wire.label_selector else ():
        names_own_value = requirement.values == (labels.get(requirement.key),)
        if names_own_value and requirement.operator == "In":
            same.add(requirement.key)
        elif names_own_value and requirement.operator == "NotIn":
            different.add(requirement.key)
        else:
            requirements.append(requirement)
    return Term(
        topology_key=wire.topology_key,
        requirements=tuple(requirements) if wire.label_selector else None,
        same_keys=tuple(sorted(same)),
        different_keys=tuple(sorted(different)),
        namespaces=wire.namespaces,
        namespace_requirements=wire.namespace_selector.requirements if wire.namespace_selector else None,
    )


def read_spread(wire: Spread, labels: Labels) -> SpreadRule:
    # Unlike affinity, spread counts no pod for an empty selector.
    selects_pods = wire.label_selector is not None and bool(wire.label_selector.requirements or wire.match_label_keys)
    term = PodTerm(
        topology_key=wire.topology_key,
        label_selector=wire.label_selector if selects_pods else None,
        match_label_keys=wire.match_label_keys,
    )
    return SpreadRule(
        term=read_term(term, labels),
        max_skew=wire.max_skew,
        min_domains=wire.min_domains,
        honours_affinity=wire.node_affinity_policy == "Honor",
        honours_taints=wire.node_taints_policy == "Honor",
    )


def read_port(wire: Port) -> HostPort:
    """On the host's network a container port is a host port, which the API server writes into pods only."""
    return HostPort(wire.host_port or wire.container_port, wire.protocol or "TCP", wire.host_ip or EVERY_ADDRESS)
