"""KAI's PodGroup, as the API server sends it and as ktop keeps it."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import field

from ktop.kube.durations import seconds_in
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Timestamp, Wire, seconds
from ktop.kube.pod import Pod
from ktop.kube.quantity import UNLIMITED, Written, parse_amounts
from ktop.model.store import Store
from ktop.systems.kai.names import DEFAULT_POOL, GROUP, GROUP_NAME_ANNOTATION, POOL_LABEL
from ktop.systems.kai.quantities import Quantities, quantities_of
from ktop.systems.kai.queue import QUEUES

OVER_LIMIT = "OverLimit"
OVER_QUOTA = "NonPreemptibleOverQuota"
NO_SUCH_QUEUE = "QueueDoesNotExist"


class TopologyConstraint(Wire):
    required_topology_level: str = ""


class SubGroup(Wire):
    name: str = ""
    parent: str = ""
    min_member: int = 0
    min_sub_group: int | None = None
    topology_constraint: TopologyConstraint = field(default_factory=TopologyConstraint)


class PodGroupSpec(Wire):
    queue: str = ""
    min_member: int = 0
    min_sub_group: int | None = None
    sub_groups: tuple[SubGroup, ...] = ()
    priority_class_name: str = ""
    preemptibility: str = ""
    preemption_delay: str | None = None
    topology_constraint: TopologyConstraint = field(default_factory=TopologyConstraint)


class QueueDetails(Wire):
    name: str = ""
    queue_resource_limits: dict[str, Written] = {}
    queue_deserved_resources: dict[str, Written] = {}
    queue_allocated_resources: dict[str, Written] = {}
    queue_allocated_non_preemptible_resources: dict[str, Written] = {}
    pod_group_requested_resources: dict[str, Written] = {}
    pod_group_requested_non_preemptible_resources: dict[str, Written] = {}


class Details(Wire):
    queue_details: QueueDetails | None = None


class Explanation(Wire):
    reason: str = ""
    details: Details = field(default_factory=Details)


class SchedulingCondition(Wire):
    type: str = ""
    status: str = ""
    message: str = ""
    reasons: tuple[Explanation, ...] = ()
    last_transition_time: Timestamp = None


class ResourcesStatus(Wire):
    allocated: dict[str, Written] = {}


class PodGroupStatus(Wire):
    resources_status: ResourcesStatus = field(default_factory=ResourcesStatus)
    scheduling_conditions: tuple[SchedulingCondition, ...] = ()


class PodGroupObject(Object):
    spec: PodGroupSpec = field(default_factory=PodGroupSpec)
    status: PodGroupStatus = field(default_factory=PodGroupStatus)


class QueueFigures(Record):
    """Those of the queue that refused a job, which is its own or one above it.

    KAI writes a number of GPUs above 1 without its fraction, and writes 0 for an unlimited one.
    """

    queue: str
    limit: Quantities
    quota: Quantities
    allocated: Quantities
    non_preemptible: Quantities
    asked: Quantities
    is_preemptible: bool


class Refusal(Record):
    reasons: tuple[str, ...]
    text: str
    time: float
    figures: QueueFigures | None


class PodGroup(Record, kw_only=True):
    meta: Meta
    queue: str
    pool: str
    min_member: int
    priority_class: str
    preemptibility: str
    """Empty where its priority decides."""
    preemption_delay: float
    needs_topology: bool
    refusal: Refusal | None = None
    min_by_role: Mapping[str, int] = {}
    """KAI names a subgroup after the role of its pods."""
    is_allocated: bool = False
    """Its status says that some of its pods are placed."""


def pod_groups_of(store: Store, system_objects: Iterable[object], pods: Sequence[Pod]) -> list[PodGroup]:
    """A job owns its PodGroups, unless its pods name one that was made by hand."""
    owned = [record for record in system_objects if isinstance(record, PodGroup)]
    if owned or not pods or not (name := pods[-1].meta.annotations.get(GROUP_NAME_ANNOTATION)):
        return owned
    named = store.get(POD_GROUPS, name, pods[-1].meta.namespace)
    return [named] if named else []


def is_outside_kai(pod: Pod) -> bool:
    """A RayJob's submitter or a Workflow's step may go to the default scheduler, which knows no queue or pool."""
    return pod.live and not pod.shape.scheduler and GROUP_NAME_ANNOTATION not in pod.meta.annotations


def _fewest_pods(sub_groups: Sequence[SubGroup], parent: str, needed: int | None) -> int:
    """Of the subgroups beneath `parent`, when only so many of them must run. None is all."""
    children = [each for each in sub_groups if each.parent == parent]
    others = [each for each in sub_groups if each.parent != parent]
    sizes = sorted(_fewest_pods(others, each.name, each.min_sub_group) or each.min_member for each in children)
    return sum(sizes[:needed])


def _min_by_role(spec: PodGroupSpec) -> dict[str, int]:
    """Of the subgroups that cannot be left out."""
    if spec.min_sub_group is not None and spec.min_sub_group < sum(not each.parent for each in spec.sub_groups):
        return {}
    return {each.name: each.min_member for each in spec.sub_groups if not each.parent}


def _quantities(written: dict[str, Written]) -> Quantities:
    return Quantities(*(UNLIMITED if amount < 0 else amount for amount in quantities_of(parse_amounts(written))))


def _figures(details: QueueDetails) -> QueueFigures:
    return QueueFigures(
        queue=details.name,
        limit=_quantities(details.queue_resource_limits),
        quota=_quantities(details.queue_deserved_resources),
        allocated=_quantities(details.queue_allocated_resources),
        non_preemptible=_quantities(details.queue_allocated_non_preemptible_resources),
        asked=_quantities(details.pod_group_requested_resources),
        is_preemptible=not any(_quantities(details.pod_group_requested_non_preemptible_resources)),
    )


def _refusal(conditions: Iterable[SchedulingCondition]) -> Refusal | None:
    standing = [each for each in conditions if each.type == "UnschedulableOnNodePool" and each.status == "True"]
    if not standing:
        return None
    last = standing[-1]
    details = next(filter(None, (each.details.queue_details for each in last.reasons)), None)
    return Refusal(
        reasons=tuple(each.reason for each in last.reasons),
        text=last.message,
        time=seconds(last.last_transition_time),
        figures=_figures(details) if details else None,
    )


def _read_pod_group(wire: PodGroupObject, meta: Meta) -> PodGroup:
    spec = wire.spec
    constraints = [spec.topology_constraint, *(each.topology_constraint for each in spec.sub_groups)]
    return PodGroup(
        meta=meta,
        queue=spec.queue,
        pool=meta.labels.get(POOL_LABEL, DEFAULT_POOL),
        min_member=max(1, _fewest_pods(spec.sub_groups, "", spec.min_sub_group) or spec.min_member),
        priority_class=spec.priority_class_name,
        preemptibility=spec.preemptibility,
        preemption_delay=seconds_in(spec.preemption_delay) or 0,
        needs_topology=any(each.required_topology_level for each in constraints),
        refusal=_refusal(wire.status.scheduling_conditions),
        min_by_role=_min_by_role(spec),
        is_allocated=any(parse_amounts(wire.status.resources_status.allocated).values()),
    )


POD_GROUPS = Kind(
    group=GROUP,
    name="PodGroup",
    plural="podgroups",
    wire=PodGroupObject,
    read=_read_pod_group,
    gives="who waits in KAI, why it was refused, and who holds its quota",
    versions=("v2alpha2",),
    indexes={"namespace": lambda group: group.meta.namespace},
    role="part",
    bulky=True,
    unknown_to_old_recordings=True,
    refers_to=lambda group: (QUEUES.key, "nodes", "pods"),
)
