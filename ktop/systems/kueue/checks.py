"""Admission checks: the controllers that must agree, after a Workload has its quota, before it starts."""

from collections.abc import Iterable

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Meta, Object, Record, Wire
from ktop.kube.shape import Shape
from ktop.model.store import Store
from ktop.systems.kueue.names import GROUP, MULTIKUEUE, PROVISIONING_REQUEST, VERSIONS
from ktop.systems.kueue.objects import CLUSTER_QUEUES, FLAVORS, ClusterQueue


class CheckSpec(Wire):
    controller_name: str = ""


class CheckStatus(Wire):
    conditions: tuple[Condition, ...] = ()


class CheckObject(Object):
    spec: CheckSpec = field(default_factory=CheckSpec)
    status: CheckStatus = field(default_factory=CheckStatus)


class Check(Record):
    meta: Meta
    controller: str
    fault: str | None
    """Why it is not active, in its controller's words. None while it is."""


def _read_check(wire: CheckObject, meta: Meta) -> Check:
    faults = (each.message for each in wire.status.conditions if each.type == "Active" and each.status == "False")
    return Check(meta=meta, controller=wire.spec.controller_name, fault=next(faults, None))


ADMISSION_CHECKS = Kind(
    group=GROUP,
    name="AdmissionCheck",
    plural="admissionchecks",
    wire=CheckObject,
    read=_read_check,
    versions=VERSIONS,
    namespaced=False,
    gives="what an admission check does (without it, any may add nodes)",
    role="defaults",
    optional=True,
)


def checks_ahead(store: Store, cluster_queue: str, shapes: Iterable[Shape]) -> list[str]:
    """Those that a job with these pods may have to pass, in one or another of the flavors that it can get."""
    queue = store.get(CLUSTER_QUEUES, cluster_queue)
    if not queue or not queue.admission_checks:
        return []
    shapes = list(shapes)
    return [
        rule.name
        for rule in queue.admission_checks
        if not rule.on_flavors or any(_may_get(store, flavor, shapes) for flavor in rule.on_flavors)
    ]


def _may_get(store: Store, name: str, shapes: list[Shape]) -> bool:
    flavor = store.get(FLAVORS, name)
    return not flavor or not shapes or any(flavor.pool.mismatch(shape.constraints) is None for shape in shapes)


def any_provisions_nodes(store: Store, names: Iterable[str]) -> bool:
    """Whether one of these checks finds nodes other than today's. One that cannot be read may."""
    checks = (store.get(ADMISSION_CHECKS, name) for name in names)
    return any(check is None or check.controller in (PROVISIONING_REQUEST, MULTIKUEUE) for check in checks)


def any_dispatches(store: Store, names: Iterable[str]) -> bool:
    """Whether one of these checks is known to send jobs to other clusters."""
    checks = (store.get(ADMISSION_CHECKS, name) for name in names)
    return any(check and check.controller == MULTIKUEUE for check in checks)


def postpones_placement(store: Store, queue: ClusterQueue, flavor: str) -> bool | None:
    """Whether a check has nodes made or finds another cluster, so that quota comes first. None if that is unread."""
    names = [rule.name for rule in queue.admission_checks if not rule.on_flavors or flavor in rule.on_flavors]
    if names and not store.has_seen(ADMISSION_CHECKS):
        return None
    return any_provisions_nodes(store, names)


def first_inactive(store: Store, names: Iterable[str]) -> Check | None:
    checks = (store.get(ADMISSION_CHECKS, name) for name in names)
    return next((check for check in checks if check and check.fault is not None), None)
