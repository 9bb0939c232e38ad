"""ResourceQuotas, and what a pod is charged."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import RECENT, FrozenWire, Meta, Object, Record, TrackedMeta, Wire
from ktop.kube.quantity import ONE, Amounts, Written, add_to, is_extended, parse_amounts, total
from ktop.kube.selectors import Requirement
from ktop.kube.shape import PodBatch, Shape
from ktop.systems.resourcequota.device_claims import charge_of_batches

NAME = "resourcequota"
POD_OBJECTS = "count/pods"
"""Unlike `pods`, this key counts finished pods too."""
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_MUST_BE_STATED = {f"{side}{name}": name for side in ("", "requests.", "limits.") for name in ("cpu", "memory")}


def is_storage_key(key: str) -> bool:
    return key.endswith(("requests.storage", "persistentvolumeclaims"))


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

    def charge(self, pods: Iterable[PodBatch]) -> dict[str, int]:
        """With the claims that are made for them."""
        covered = [batch for batch in pods if self.covers(batch.shape)]
        charged = total((_charge(batch.shape), batch.pods) for batch in covered)
        add_to(charged, self.charge_for_claims(charge_of_batches(covered)))
        return {key: amount for key, amount in charged.items() if amount and key in self.hard}

    def charge_for_claims(self, amounts: Amounts) -> dict[str, int]:
        """Scopes select pods, so a quota that has any counts no claim."""
        return {key: amount for key, amount in amounts.items() if key in self.hard and not self.scopes}

    def unspecified(self, shape: Shape) -> list[str]:
        """A quota on CPU or memory demands that every container state it."""
        if shape.whole_pod or not self.covers(shape):
            return []
        missing = []
        for key in sorted(self.hard.keys() & _MUST_BE_STATED.keys()):
            resource = _MUST_BE_STATED[key]
            is_limit = key.startswith("limits.")
            if any(resource not in (each.limits if is_limit else each.requests) for each in shape.containers):
                missing.append(key)
        return missing


@lru_cache(maxsize=RECENT)
def _charge(shape: Shape) -> Amounts:
    charge = {"pods": ONE, POD_OBJECTS: ONE}
    for resource, amount in shape.stated_requests.items():
        charge[f"requests.{resource}"] = amount
        if not is_extended(resource):
            charge[resource] = amount
    return charge | {f"limits.{resource}": amount for resource, amount in shape.limits.items() if resource in _COMPUTE}


def _read(wire: QuotaObject, meta: Meta) -> Quota:
    hard = parse_amounts(wire.status.hard)
    announced = {key: amount for key, amount in parse_amounts(wire.spec.hard).items() if hard.get(key) != amount}
    scopes = (*map(ScopeRule, wire.spec.scopes), *wire.spec.scope_selector.match_expressions)
    used = parse_amounts(wire.status.used)
    return Quota(meta, hard=hard, used=used, announced=announced, scopes=scopes, changed=wire.metadata.changed)


def _counts_pods(quota: Quota) -> bool:
    return any(used for key, used in quota.used.items() if key.endswith(("cpu", "memory", "pods", "gpu")))


QUOTAS = Kind(
    group="",
    name="ResourceQuota",
    plural="resourcequotas",
    wire=QuotaObject,
    read=_read,
    gives="namespace quotas, and verdicts on refused jobs",
    indexes={"namespace": lambda quota: quota.meta.namespace},
    refers_to=lambda quota: ("pods",) if _counts_pods(quota) else (),
)
