"""What the rules between pods count: the pods that a selector matches, that avoid those, or that use a port."""

from collections import defaultdict
from collections.abc import Iterator

from ktop.kube.meta import Labels, Record
from ktop.kube.node import NAMESPACES
from ktop.kube.pod_rules import EVERY_ADDRESS, HostPort, Term
from ktop.kube.selectors import Requirement, matches_all
from ktop.model.store import Store

_NAME_LABEL = "kubernetes.io/metadata.name"


class PodSelector(Record):
    """A term, with the labels and the namespace of the pod that has it filled in."""

    requirements: tuple[Requirement, ...] | None
    namespaces: tuple[str, ...]
    namespace_requirements: tuple[Requirement, ...] | None


class Matches(Record):
    selectors: tuple[PodSelector, ...]
    """A pod must match all of them."""
    counts_terminating: bool = True

    def __str__(self) -> str:
        return ", ".join(str(each) for selector in self.selectors for each in selector.requirements or ())


class Avoids(Record):
    pods: Matches
    topology_key: str

    def __str__(self) -> str:
        return str(self.pods)


class UsesPort(Record):
    number: int
    protocol: str
    address: str | None
    """None stands for whichever address the pod listens on."""

    def __str__(self) -> str:
        return str(self.number) if self.protocol == "TCP" else f"{self.number}/{self.protocol}"


class UsesClaim(Record):
    namespace: str
    name: str

    def __str__(self) -> str:
        return self.name


Mark = Matches | Avoids | UsesPort | UsesClaim


def selector_of(term: Term, namespace: str, labels: Labels) -> PodSelector:
    requirements = term.requirements
    if requirements is not None:
        for operator, keys in (("In", term.same_keys), ("NotIn", term.different_keys)):
            requirements += tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
    names_none = not term.namespaces and term.namespace_requirements is None
    return PodSelector(requirements, (namespace,) if names_none else term.namespaces, term.namespace_requirements)


def avoided_by(term: Term, namespace: str, labels: Labels) -> Avoids:
    return Avoids(Matches((selector_of(term, namespace, labels),)), term.topology_key)


def marks_of_port(port: HostPort) -> tuple[UsesPort, ...]:
    return UsesPort(port.number, port.protocol, None), UsesPort(port.number, port.protocol, port.address)


def in_the_way_of(port: HostPort) -> tuple[UsesPort, ...]:
    addresses = (None,) if port.address == EVERY_ADDRESS else (port.address, EVERY_ADDRESS)
    return tuple(UsesPort(port.number, port.protocol, address) for address in addresses)


def knows_namespaces_of(store: Store, term: Term) -> bool:
    by_name_only = all(requirement.key == _NAME_LABEL for requirement in term.namespace_requirements or ())
    return by_name_only or store.has_seen(NAMESPACES)


class SelectorIndex:
    """Finds the selectors that match a pod without trying them all, since each job of a sweep may have its own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: set[Matches] = set()
        self._by_label: defaultdict[tuple[str, str] | None, list[Matches]] = defaultdict(list)
        self._namespaces: set[str] = set()
        self._selects_namespaces = False

    def add(self, mark: Matches) -> None:
        if mark in self._known or any(selector.requirements is None for selector in mark.selectors):
            return
        self._known.add(mark)
        first = mark.selectors[0]
        self._namespaces.update(first.namespaces)
        self._selects_namespaces |= first.namespace_requirements is not None
        choices: list[list[tuple[str, str] | None]] = [
            [(each.key, value) for value in each.values] for each in first.requirements or () if each.operator == "In"
        ]
        rarest = min(choices, key=lambda labels: sum(len(self._by_label[each]) for each in labels), default=[None])
        for label in dict.fromkeys(rarest):
            self._by_label[label].append(mark)

    def reaches(self, namespace: str) -> bool:
        return self._selects_namespaces or namespace in self._namespaces

    def matching(self, namespace: str, labels: Labels) -> Iterator[Matches]:
        if not self.reaches(namespace):
            return
        for label in (None, *labels.items()):
            for mark in self._by_label.get(label, ()):
                if all(self._selects(selector, namespace, labels) for selector in mark.selectors):
                    yield mark

    def _selects(self, selector: PodSelector, namespace: str, labels: Labels) -> bool:
        if not matches_all(selector.requirements or (), labels):
            return False
        if namespace in selector.namespaces or selector.namespace_requirements is None:
            return namespace in selector.namespaces
        stored = self._store.get(NAMESPACES, namespace)
        namespace_labels = {**(stored.meta.labels if stored else {}), _NAME_LABEL: namespace}
        return matches_all(selector.namespace_requirements, namespace_labels)
