"""Kueue's Cohorts, ClusterQueues, LocalQueues, ResourceFlavors and priority classes, as ktop keeps them."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ktop.kube.admission import PriorityClassObject, read_priority_class
from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Meta, Record
from ktop.kube.quantity import ONE, Amounts, Written, parse_amounts, parse_quantity
from ktop.kube.selectors import Requirement
from ktop.model.placement import NodePool
from ktop.systems.kueue.names import GROUP, VERSIONS
from ktop.systems.kueue.queue_wire import CheckRule, FlavorObject, Fungibility, Preemption, QueueObject, QueueSpec
from ktop.systems.kueue.topology.kind import TOPOLOGIES

WHOLE_SHARE = 1000
"""Kueue counts a share in thousandths."""
_INFINITE_SHARE = 2**63 - 1


class LocalQueueName(NamedTuple):
    namespace: str
    name: str


class FlavorResource(NamedTuple):
    """What Kueue counts quota in."""

    flavor: str
    resource: str


FlavorAmounts = dict[FlavorResource, int]
FlavorItems = Iterable[tuple[FlavorResource, int]]


class Quota(Record):
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Record):
    """A pod set must get all of these resources from the same flavor."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class ReportedStatus(Record):
    """What Kueue wrote in a queue's status. A figure that it did not write is None."""

    reserved: Mapping[FlavorResource, int] | None
    pending: int | None
    admitted: int | None
    inactive: Condition | None
    """The Active condition, if that is false."""
    changed: float
    """When the queue was last written."""
    share: float | None = None
    """The part of its cohort's quota that it borrows, divided by its weight."""
    consumed: Amounts | None = None
    """A moving average of what a LocalQueue has used, kept where Kueue is configured for admission fair sharing."""
    is_of_old_spec: bool = False
    """The queue was changed in a fork, so nothing that Kueue has written takes the change into account."""


class Cohort(Record):
    meta: Meta
    parent: str
    quotas: Mapping[FlavorResource, Quota]
    weight: float = 1


class ClusterQueue(Record):
    meta: Meta
    cohort: str
    quotas: Mapping[FlavorResource, Quota]
    weight: float
    resource_groups: tuple[ResourceGroup, ...]
    is_strict_fifo: bool
    namespace_selector: tuple[Requirement, ...] | None
    """None admits no namespace at all."""
    preemption: Preemption
    fungibility: Fungibility
    stop_policy: str
    admission_checks: tuple[CheckRule, ...]
    orders_by_usage: bool
    """It asks for admission fair sharing, under which the LocalQueues that have used less go first."""
    status: ReportedStatus


class LocalQueue(Record):
    meta: Meta
    cluster_queue: str
    stop_policy: str
    weight: float
    status: ReportedStatus


class ResourceFlavor(Record):
    meta: Meta
    pool: NodePool
    topology: str


def _limit(written: Written | None) -> int | None:
    return None if written is None else parse_quantity(written)


def _quotas(spec: QueueSpec) -> dict[FlavorResource, Quota]:
    quotas = {}
    for group in spec.resource_groups:
        for flavor in group.flavors:
            for resource in flavor.resources:
                quotas[FlavorResource(flavor.name, resource.name)] = Quota(
                    nominal=parse_quantity(resource.nominal_quota),
                    borrowing_limit=_limit(resource.borrowing_limit),
                    lending_limit=_limit(resource.lending_limit),
                )
    return quotas


def _resource_groups(spec: QueueSpec) -> tuple[ResourceGroup, ...]:
    return tuple(
        ResourceGroup(resources=group.covered_resources, flavors=tuple(flavor.name for flavor in group.flavors))
        for group in spec.resource_groups
    )


def _reported_status(wire: QueueObject) -> ReportedStatus:
    status = wire.status
    flavors = status.flavors_reservation or status.flavors_usage or status.flavor_usage or ()
    reserved = {
        FlavorResource(flavor.name, resource.name): parse_quantity(resource.total)
        for flavor in flavors
        for resource in flavor.resources
    }
    inactive = (each for each in status.conditions if each.type == "Active" and each.status == "False")
    return ReportedStatus(
        reserved=reserved or None,
        pending=status.pending_workloads,
        admitted=status.admitted_workloads,
        inactive=next(inactive, None),
        changed=wire.metadata.changed,
        share=_reported_share(wire),
        consumed=_consumed(wire),
    )


def _reported_share(wire: QueueObject) -> float | None:
    status = wire.status.fair_sharing
    if status is None:
        return None
    return math.inf if status.weighted_share >= _INFINITE_SHARE else status.weighted_share / WHOLE_SHARE


def _consumed(wire: QueueObject) -> Amounts | None:
    status = wire.status.fair_sharing
    if status is None or status.admission_fair_sharing_status is None:
        return None
    return parse_amounts(status.admission_fair_sharing_status.consumed_resources)


def _weight(spec: QueueSpec) -> float:
    return 1 if spec.fair_sharing.weight is None else max(0, parse_quantity(spec.fair_sharing.weight)) / ONE


def _stop_policy(spec: QueueSpec) -> str:
    return "" if spec.stop_policy == "None" else spec.stop_policy


def _read_cluster_queue(wire: QueueObject, meta: Meta) -> ClusterQueue:
    spec = wire.spec
    checks_on_all_flavors = tuple(CheckRule(name) for name in spec.admission_checks)
    return ClusterQueue(
        meta=meta,
        cohort=spec.cohort_name or spec.cohort,
        quotas=_quotas(spec),
        weight=_weight(spec),
        resource_groups=_resource_groups(spec),
        is_strict_fifo=spec.queueing_strategy == "StrictFIFO",
        namespace_selector=spec.namespace_selector.requirements if spec.namespace_selector else None,
        preemption=spec.preemption,
        fungibility=spec.flavor_fungibility,
        stop_policy=_stop_policy(spec),
        admission_checks=checks_on_all_flavors + spec.admission_checks_strategy.admission_checks,
        orders_by_usage=spec.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing",
        status=_reported_status(wire),
    )


def _read_local_queue(wire: QueueObject, meta: Meta) -> LocalQueue:
    return LocalQueue(
        meta=meta,
        cluster_queue=wire.spec.cluster_queue,
        stop_policy=_stop_policy(wire.spec),
        weight=_weight(wire.spec),
        status=_reported_status(wire),
    )


def _read_cohort(wire: QueueObject, meta: Meta) -> Cohort:
    spec = wire.spec
    return Cohort(meta=meta, parent=spec.parent_name or spec.parent, quotas=_quotas(spec), weight=_weight(spec))


def _read_flavor(wire: FlavorObject, meta: Meta) -> ResourceFlavor:
    spec = wire.spec
    pool = NodePool(labels=spec.node_labels, taints=spec.node_taints, tolerations=spec.tolerations)
    return ResourceFlavor(meta=meta, pool=pool, topology=spec.topology_name)


FLAVORS = Kind(
    group=GROUP,
    name="ResourceFlavor",
    plural="resourceflavors",
    wire=FlavorObject,
    read=_read_flavor,
    versions=VERSIONS,
    namespaced=False,
    gives="which flavors a job may use",
    role="defaults",
    indexes={"has_topology": lambda flavor: bool(flavor.topology) or None},
    refers_to=lambda flavor: (TOPOLOGIES.key,) if flavor.topology else (),
)
COHORTS = Kind(
    group=GROUP,
    name="Cohort",
    plural="cohorts",
    wire=QueueObject,
    read=_read_cohort,
    versions=VERSIONS,
    namespaced=False,
    gives="what a queue may borrow",
    indexes={"parent": lambda cohort: cohort.parent},
)
CLUSTER_QUEUES = Kind(
    group=GROUP,
    name="ClusterQueue",
    plural="clusterqueues",
    wire=QueueObject,
    read=_read_cluster_queue,
    versions=VERSIONS,
    namespaced=False,
    gives="Kueue's quotas, and so computed verdicts",
    indexes={"cohort": lambda queue: queue.cohort},
    refers_to=lambda _: (FLAVORS.key,),
)
LOCAL_QUEUES = Kind(
    group=GROUP,
    name="LocalQueue",
    plural="localqueues",
    wire=QueueObject,
    read=_read_local_queue,
    versions=VERSIONS,
    gives="which ClusterQueue a job waits in, and the namespace's use",
    indexes={"cluster_queue": lambda queue: queue.cluster_queue, "namespace": lambda queue: queue.meta.namespace},
    refers_to=lambda _: (CLUSTER_QUEUES.key, FLAVORS.key),
)
WORKLOAD_PRIORITY_CLASSES = Kind(
    group=GROUP,
    name="WorkloadPriorityClass",
    plural="workloadpriorityclasses",
    wire=PriorityClassObject,
    read=read_priority_class,
    versions=VERSIONS,
    namespaced=False,
    gives="the priority of a job that is not yet submitted",
    noun="workload priority class",
)
