"""A Workload's pod sets: what they ask, and what Kueue has given them."""

from collections.abc import Mapping
from typing import NamedTuple

from ktop.kube.meta import Condition, Record
from ktop.kube.quantity import parse_quantity
from ktop.kube.shape import Shape, shape_of
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource
from ktop.systems.kueue.published import published
from ktop.systems.kueue.topology.assignment import AssignedPods, read_assignment
from ktop.systems.kueue.topology.request import TopologyRequest, read_request
from ktop.systems.kueue.workload_wire import PodSetSpec, WorkloadObject, WorkloadStatus


class WorkloadPodSet(Record):
    """Its counts leave out the reclaimable pods, which it no longer needs."""

    name: str
    shape: Shape
    count: int
    min_count: int
    reported_requests: tuple[tuple[str, int], ...] | None = None
    """What Kueue itself worked out for one pod."""
    topology: TopologyRequest | None = None
    assigned: tuple[tuple[FlavorResource, int], ...] | None = None
    """What one pod was admitted with, without the resources that got no flavor."""

    @property
    def figures(self) -> dict[str, int] | None:
        """What Kueue charges for one pod, if it has said."""
        if self.assigned is not None:
            return {key.resource: amount for key, amount in self.assigned if key.resource != "pods"}
        return None if self.reported_requests is None else dict(self.reported_requests)


def _assigned(status: WorkloadStatus, spec: PodSetSpec) -> tuple[tuple[FlavorResource, int], ...] | None:
    assignments = status.admission.pod_set_assignments if status.admission else ()
    assignment = next((each for each in assignments if each.name == spec.name), None)
    if not assignment or not assignment.flavors:
        return None
    count = assignment.count or spec.count or 1
    return tuple(
        (FlavorResource(flavor, resource), parse_quantity(assignment.resource_usage.get(resource, 0)) // count)
        for resource, flavor in assignment.flavors.items()
    )


class PodSets(NamedTuple):
    by_name: dict[str, WorkloadPodSet]
    show_an_edit: bool


def read_pod_sets(wire: WorkloadObject, reservation: Condition | None, reclaimable: Mapping[str, int]) -> PodSets:
    by_name = {}
    show_an_edit = False
    for spec in wire.spec.pod_sets:
        count = max(0, spec.count - reclaimable.get(spec.name, 0))
        shape = shape_of(spec.template.spec)
        requests = published(wire, reservation, spec.name, shape, count)
        show_an_edit = show_an_edit or requests.shows_an_edit
        by_name[spec.name] = WorkloadPodSet(
            name=spec.name,
            shape=shape,
            count=count,
            min_count=count if spec.min_count is None else max(0, min(count, spec.min_count)),
            reported_requests=requests.per_pod,
            topology=read_request(spec.topology_request),
            assigned=_assigned(wire.status, spec),
        )
    return PodSets(by_name, show_an_edit)


def read_usage(
    status: WorkloadStatus, pod_sets: Mapping[str, WorkloadPodSet], reclaimable: Mapping[str, int]
) -> FlavorAmounts:
    """The admission states what was first assigned. Kueue scales that down as pods become reclaimable."""
    usage: FlavorAmounts = {}
    if not status.admission:
        return usage
    for assignment in status.admission.pod_set_assignments:
        wanted = pod_sets[assignment.name].count if assignment.name in pod_sets else 1
        admitted = assignment.count or (wanted + reclaimable.get(assignment.name, 0)) or 1
        for resource, amount in assignment.resource_usage.items():
            key = FlavorResource(assignment.flavors.get(resource, ""), resource)
            usage[key] = usage.get(key, 0) + parse_quantity(amount) * min(admitted, wanted) // admitted
    return usage


def read_assigned_pods(status: WorkloadStatus, pod_sets: Mapping[str, WorkloadPodSet]) -> tuple[AssignedPods, ...]:
    assignments = status.admission.pod_set_assignments if status.admission else ()
    return tuple(
        AssignedPods(pod_sets[each.name].shape, read_assignment(each.topology_assignment, each.flavors.values()))
        for each in assignments
        if each.topology_assignment and each.name in pod_sets
    )
