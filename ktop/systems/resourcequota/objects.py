"""ResourceQuotas, and what a pod is charged."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import RECENT, FrozenWire, Meta, Object, Record, TrackedMeta, Wire
from ktop.kube.quantity import ONE, Amounts, Written, is_extended, parse_amounts, total
from ktop.kube.selectors import Requirement
from ktop.kube.shape import Batch, Shape

GATE = "resourcequota"
_COMPUTE = ("cpu", "memory", "ephemeral-storage")


class ScopeRule(FrozenWire):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()

    def matches(self, shape: Shape) -> bool:
        match self.scope_name:
            case "Terminating" | "NotTerminating":
                return (shape.deadline is not None) == (self.scope_name == "Terminating")
            case "BestEffort" | "NotBestEffort":
                sized = [*shape.containers, *([shape.whole_pod] if shape.whole_pod else [])]
                asks = any(c.requests.get(r) or c.limits.get(r) for c in sized for r in ("cpu", "memory"))
                return asks == (self.scope_name == "NotBestEffort")
            case "PriorityClass":
                named = {"class": shape.priority_class} if shape.priority_class else {}
                return Requirement("class", self.operator, self.values).matches(named)
        return self.scope_name == "CrossNamespacePodAffinity" and shape.crosses_namespaces


class ScopeSelector(Wire):
    match_expressions: tuple[ScopeRule, ...] = ()


class QuotaSpec(Wire):
    hard: dict[str, Written] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class QuotaStatus(Wire):
    hard: dict[str, Written] = {}
    used: dict[str, Written] = {}


class QuotaObject(Object):
    metadata: TrackedMeta
    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)


class Quota(Record):
    meta: Meta
    hard: Amounts
    """From the status: that is what admission reads."""
    used: Amounts
    announced: Amounts
    """In the spec, and not yet in force."""
    scopes: tuple[ScopeRule, ...]
    changed: float

    def covers(self, shape: Shape) -> bool:
        return all(scope.matches(shape) for scope in self.scopes)

    def charge(self, pods: Iterable[Batch]) -> dict[str, int]:
        charged = total((_charge(batch.shape), batch.pods) for batch in pods if self.covers(batch.shape))
        return {key: amount for key, amount in charged.items() if amount and key in self.hard}

    def unspecified(self, shape: Shape) -> list[str]:
        """A quota on CPU or memory demands that every container state it."""
        if shape.whole_pod or not self.covers(shape):
            return []
        keys = ((key, *key.rpartition(".")[::2]) for key in sorted(self.hard))
        return [
            key
            for key, side, resource in keys
            if resource in ("cpu", "memory") and side in ("", "requests", "limits")
            if any(resource not in (c.limits if side == "limits" else c.requests) for c in shape.containers)
        ]


@lru_cache(maxsize=RECENT)
def _charge(shape: Shape) -> Amounts:
    charge = {"pods": ONE, "count/pods": ONE}
    for resource, amount in shape.requests.items():
        charge[f"requests.{resource}"] = amount
        if not is_extended(resource):
            charge[resource] = amount
    return charge | {f"limits.{resource}": amount for resource, amount in shape.limits.items() if resource in _COMPUTE}


def _read(wire: QuotaObject, meta: Meta) -> Quota:
    hard = parse_amounts(wire.status.hard)
    announced = {key: amount for key, amount in parse_amounts(wire.spec.hard).items() if hard.get(key) != amount}
    scopes = (*map(ScopeRule, wire.spec.scopes), *wire.spec.scope_selector.match_expressions)
    return Quota(meta, hard, parse_amounts(wire.status.used), announced, scopes, wire.metadata.changed)


def _counts_pods(quota: Quota) -> bool:
    return any(used for key, used in quota.used.items() if key.endswith(("cpu", "memory", "pods", "gpu")))


QUOTAS = Kind(
    "",
    "ResourceQuota",
    "resourcequotas",
    QuotaObject,
    _read,
    gives="namespace quotas, and verdicts on refused jobs",
    indexes={"namespace": lambda quota: quota.meta.namespace},
    refers_to=lambda quota: ("pods",) if _counts_pods(quota) else (),
)
