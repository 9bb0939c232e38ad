"""Label selectors, node affinity and taints."""

import re
from collections.abc import Iterable

from ktop.kube.meta import FrozenWire, Labels, Wire


class Requirement(FrozenWire):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return _compares(self.operator, value or "", self.values[0] if self.values else "")

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


def _compares(operator: str, left: str, right: str) -> bool:
    try:
        difference = int(left) - int(right)
    except ValueError:
        return False
    return (operator == "Gt" and difference > 0) or (operator == "Lt" and difference < 0)


def equalities(labels: Labels) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def matches_all(requirements: Iterable[Requirement], labels: Labels) -> bool:
    return all(requirement.matches(labels) for requirement in requirements)


class LabelSelector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return equalities(self.match_labels) + self.match_expressions


class NodeTerm(FrozenWire):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels, node_name: str) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and matches_all(self.match_expressions, labels)
            and matches_all(self.match_fields, {"metadata.name": node_name})
        )


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class Taint(FrozenWire):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(FrozenWire):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(self.operator, taint.value, self.value)
        return self.operator == "Exists" or self.value == taint.value


# It stands for tolerations that cannot be read. No real `Exists` has a value, which tells it from a pod's own.
TOLERATE_ALL = (Toleration(operator="Exists", value="assumed"),)


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    for taint in taints:
        if taint.effect != "PreferNoSchedule" and not any(t.tolerates(taint) for t in tolerations):
            return taint
    return None


_CLAUSE = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=|>|<)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*(?:,|$)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> tuple[Requirement, ...]:
    """kubectl's `-l` syntax."""
    requirements, at = [], 0
    while at < len(text):
        if not (clause := _CLAUSE.match(text, at)):
            raise ValueError(f"cannot read {text[at:]!r}; write a selector such as app=train,tier in (a,b)")
        if clause["absent"]:
            requirements.append(Requirement(clause["absent"], "DoesNotExist"))
        elif operator := clause["sign"] or clause["set"]:
            values = tuple(v.strip() for v in (clause["value"] or clause["values"] or "").split(","))
            requirements.append(Requirement(clause["key"], _OPERATORS[operator], values))
        else:
            requirements.append(Requirement(clause["key"], "Exists"))
        at = clause.end()
    return tuple(requirements)
