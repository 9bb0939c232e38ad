"""Volcano's PodGroup, as the API server sends it and as ktop keeps it."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import field

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Meta, Object, Record, Wire
from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.model.store import Store
from ktop.systems.volcano.names import DEFAULT_QUEUE, GROUP, GROUP_NAME_ANNOTATION, SCHEDULER_NAME
from ktop.systems.volcano.queue import QUEUES

_RESOURCE_QUOTA_PREFIXES = ("requests.", "limits.", "count/")
_NAMES_WITHOUT_A_DOMAIN = ("cpu", "memory", "ephemeral-storage", "hugepages-", "attachable-volumes-")


class Topology(Wire):
    mode: str = "hard"


class SubGroupPolicy(Wire):
    network_topology: Topology | None = None


class PodGroupSpec(Wire):
    queue: str = ""
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: dict[str, Written] | None = None
    priority_class_name: str = ""
    network_topology: Topology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class PodGroupStatus(Wire):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class PodGroupObject(Object):
    spec: PodGroupSpec = field(default_factory=PodGroupSpec)
    status: PodGroupStatus = field(default_factory=PodGroupStatus)


class PodGroup(Record):
    meta: Meta
    queue: str
    min_member: int
    min_resources: Amounts | None
    """With None, it is enqueued without any test."""
    priority_class: str
    min_task_member: Mapping[str, int] = {}
    phase: str = "Pending"
    needs_topology: bool = False
    conditions: tuple[Condition, ...] = ()


def pod_groups_of(store: Store, system_objects: Iterable[object], pods: Sequence[Pod]) -> list[PodGroup]:
    """A job owns its PodGroups, unless its pods name one that was made by hand."""
    owned = [record for record in system_objects if isinstance(record, PodGroup)]
    if owned or not pods or not (name := pods[-1].meta.annotations.get(GROUP_NAME_ANNOTATION)):
        return owned
    named = store.get(POD_GROUPS, name, pods[-1].meta.namespace)
    return [named] if named and not named.meta.owner else []


def missing_group_of(store: Store, pods: Sequence[Pod]) -> str:
    """The PodGroup that the newest pod waits in, if there is none of that name. Volcano then passes over the pod."""
    if not pods or (pod := pods[-1]).node or pod.shape.scheduler != SCHEDULER_NAME:
        return ""
    name, namespace = pod.meta.tag(GROUP_NAME_ANNOTATION), pod.meta.namespace
    return name if store.has_seen(POD_GROUPS, namespace) and not store.get(POD_GROUPS, name, namespace) else ""


def priority_of(store: Store, priority_class: str) -> int | None:
    """A PodGroup whose class does not exist gets the default priority. None if the classes cannot be read."""
    if named := store.get(PRIORITY_CLASSES, priority_class):
        return named.value
    if not store.knows(PRIORITY_CLASSES):
        return None
    return next((each.value for each in store.all(PRIORITY_CLASSES) if each.is_default), 0)


def _min_resources(spec: PodGroupSpec) -> Amounts | None:
    """Volcano's controllers repeat each amount under its ResourceQuota keys, which no queue limits."""
    if spec.min_resources is None:
        return None
    return {
        resource: amount
        for resource, amount in parse_amounts(spec.min_resources).items()
        if amount and _is_counted(resource)
    }


def _is_counted(resource: str) -> bool:
    """The scheduler drops a name that no resource can have, such as a bare `gpu`."""
    is_a_resource = "/" in resource or resource.startswith(_NAMES_WITHOUT_A_DOMAIN)
    return is_a_resource and not resource.startswith(_RESOURCE_QUOTA_PREFIXES)


def _read_pod_group(wire: PodGroupObject, meta: Meta) -> PodGroup:
    spec = wire.spec
    topologies = [spec.network_topology, *(each.network_topology for each in spec.sub_group_policy)]
    return PodGroup(
        meta=meta,
        queue=spec.queue or DEFAULT_QUEUE,
        min_member=spec.min_member,
        min_resources=_min_resources(spec),
        priority_class=spec.priority_class_name,
        min_task_member=spec.min_task_member,
        phase=wire.status.phase or "Pending",
        needs_topology=any(topology and topology.mode == "hard" for topology in topologies),
        conditions=wire.status.conditions,
    )


def _refers_to(group: PodGroup) -> tuple[str, ...]:
    if group.phase == "Running":
        return QUEUES.key, "nodes", "pods"
    return QUEUES.key, "nodes"


POD_GROUPS = Kind(
    group=GROUP,
    name="PodGroup",
    plural="podgroups",
    wire=PodGroupObject,
    read=_read_pod_group,
    gives="who waits in Volcano and who holds its quota",
    role="part",
    bulky=True,
    refers_to=_refers_to,
)
