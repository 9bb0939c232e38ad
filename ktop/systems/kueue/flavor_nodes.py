"""A waiter's pods on the nodes of the flavors that it can get, with the room that Kueue's evictions will make.

Without a topology, Kueue gives quota without looking at nodes, and admission then ties the pods to the nodes of their
flavors.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES
from ktop.kube.meta import Record
from ktop.kube.selectors import TOLERATE_ALL, equalities
from ktop.kube.shape import NodeConstraints, PodBatch, Shape
from ktop.kube.topology import HOSTNAME
from ktop.model.as_created import as_created
from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.node_changes import may_add_nodes
from ktop.model.packing import Room, count_fitting
from ktop.model.reasons import Behind
from ktop.systems.kueue import wording
from ktop.systems.kueue.demand import Demand, GroupRequest
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.node_room import NodeRoom, node_room, pods_of
from ktop.systems.kueue.objects import FLAVORS
from ktop.systems.kueue.outlook import Outlook
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.snapshot import Reservation, Snapshot
from ktop.systems.kueue.topology.eligibility import levels_of
from ktop.systems.kueue.workload import Workload, current_workloads
from ktop.systems.kueue.workload_info import WorkloadInfo

Flavors = tuple[str, ...]
"""One for each resource group that a pod set uses."""


class _Waiter(Struct):
    job: Job
    workload: Workload
    info: WorkloadInfo


class _Pods(Record):
    """The constraints are kept apart, since making a new Shape for each flavor would cost more than all the rest."""

    batch: PodBatch
    constraints: NodeConstraints

    def ignoring_taints(self) -> "_Pods":
        return _Pods(self.batch, self.constraints._replace(tolerations=TOLERATE_ALL))


class FlavorNodes:
    def __init__(self, snapshot: Snapshot, outlook: Outlook) -> None:
        self._snapshot = snapshot
        self._context = snapshot.context
        self._outlook = outlook
        self._misfits: dict[object, Finding | None] = {}
        self._fits_after_evictions: dict[object, bool] = {}
        self._placed_on_nodes: dict[Demand, bool] = {}
        self._tied: dict[tuple[Flavors, NodeConstraints], NodeConstraints] = {}
        self._found_room: dict[tuple[_Pods, tuple[str, ...]], bool] = {}
        self._rooms: dict[tuple[str, ...], Room] = {}

    def checked(self, finding: Finding, job: Job, workload: Workload, info: WorkloadInfo) -> Finding:
        """`finding` is what the quota alone says."""
        if finding.verdict not in ("starts", "stuck") or job.runs_elsewhere:
            return finding
        waiter = _Waiter(job, workload, info)
        if self._context.cannot_run(job):
            if finding.verdict == "stuck":
                return finding
            victims = (self._reservations[uid] for uid in self._victims(waiter))
            whole = tuple(each.job.uid for each in victims if len(current_workloads(each.job)) == 1)
            return replace(finding, frees_nodes=self._evictions_suffice(waiter), clears=whole)
        if info.growth or not self._flavors_choose_nodes:
            return finding
        if (admission := job.admission(NAME)) and admission.provisions_nodes:
            return finding
        # Kueue does not look at claimed devices when it finds nodes.
        if self._is_placed_on_nodes(info) and not any(each.shape.device_claims for each in workload.pod_sets):
            return finding
        misfit = self._misfit(waiter)
        if not misfit or (finding.verdict == "stuck" and misfit.verdict != "never"):
            return finding
        growth = may_add_nodes(self._context.store, job)
        if not growth:
            return misfit
        if growth.has_autoscaler or finding.verdict == "stuck":
            return finding
        return misfit.doubted(growth) if misfit.verdict == "never" else misfit

    def _is_placed_on_nodes(self, info: WorkloadInfo) -> bool:
        """Whether Kueue itself finds a node for each pod, whichever flavor it gets."""
        demand = info.demand.for_quota
        if not demand.placed_flavors:
            return False
        if demand not in self._placed_on_nodes:
            flavors = {flavor for request in demand.requests for flavor in request.per_pod}
            self._placed_on_nodes[demand] = flavors <= demand.placed_flavors and all(
                levels_of(self._context.store, flavor)[-1] == HOSTNAME for flavor in flavors
            )
        return self._placed_on_nodes[demand]

    @cached_property
    def _nodes(self) -> NodeRoom:
        return node_room(self._context)

    @cached_property
    def _flavors_choose_nodes(self) -> bool:
        names = {key.flavor for queue in self._snapshot.tree.queues.values() for key in queue.quotas}
        flavors = (self._context.store.get(FLAVORS, name) for name in names)
        return any(flavor and flavor.pool.labels for flavor in flavors) and self._nodes.placement.sees_nodes

    # Evictions

    @cached_property
    def _reservations(self) -> dict[str, Reservation]:
        by_queue = self._snapshot.reservations.values()
        return {each.workload.meta.uid: each for reservations in by_queue for each in reservations}

    def _victims(self, waiter: _Waiter) -> tuple[str, ...]:
        """The Workloads that it preempts and that would otherwise keep their nodes."""
        if not (victims := self._outlook.victims(waiter.info)):
            return ()
        return tuple(each.key for each in victims if self._snapshot.stays(each.job) and each.key in self._reservations)

    def _room_without(self, victims: tuple[str, ...]) -> Room:
        if victims not in self._rooms:
            pods = set(self._nodes.departing_pods(self._context))
            for each in (*self._snapshot.departing, *(self._reservations[uid] for uid in victims)):
                pods.update(pods_of(each.job, each.workload))
            self._rooms[victims] = self._nodes.lasting_room(pods)
        return self._rooms[victims]

    def _evictions_suffice(self, waiter: _Waiter) -> bool:
        """Whether the job's pods find no room beside the pods that stay, and do once Kueue has evicted some."""
        victims = self._victims(waiter)
        if not (victims or self._snapshot.departing or self._nodes.departing_pods(self._context)):
            return False
        job = waiter.job
        key = victims, job.replicas, job.together
        if key not in self._fits_after_evictions:
            self._fits_after_evictions[key] = self._nodes.fits_only_in(job, self._room_without(victims))
        return self._fits_after_evictions[key]

    # Flavors

    def _misfit(self, waiter: _Waiter) -> Finding | None:
        job, info = waiter.job, waiter.info
        given = tuple(self._outlook.flavors_given(info))
        gang = job.demand if job.together or job.gangs else ()
        key = info.demand, gang, given, self._outlook.starts_now(info), self._victims(waiter)
        if key not in self._misfits:
            misfits = (self._misfit_of(waiter, pod_set) for pod_set in waiter.workload.pod_sets if pod_set.count)
            self._misfits[key] = next(filter(None, misfits), None)
        return self._misfits[key]

    def _misfit_of(self, waiter: _Waiter, pod_set: WorkloadPodSet) -> Finding | None:
        shape = self._as_created(waiter.job.namespace, pod_set.shape)
        pods = _Pods(PodBatch(shape, _pods_needed(waiter.job, pod_set)), shape.constraints)
        requests = [request for request in waiter.info.demand.requests if request.pod_set == pod_set.name]
        if not pods.batch.pods or not requests:
            return None
        possible = list(self._choices(waiter.info, requests))
        given = self._choices_given(waiter.info, requests, possible)
        if any(self._finds_lasting_room(waiter, self._tied_to(flavors, pods)) for flavors in given or possible):
            return None
        choices = {flavors: self._tied_to(flavors, pods) for flavors in possible}
        # What fits on no node of any flavor is for the nodes to explain.
        if not choices or self._has_unmodelled_devices(shape) or not self._ever_fits(pods.ignoring_taints()):
            return None
        if not any(self._finds_lasting_room(waiter, tied) for tied in choices.values()):
            return self._misfit_in_every_flavor(waiter, choices)
        if any(self._ever_fits(choices[flavors].ignoring_taints()) for flavors in given):
            return None
        # Other flavors would do, but Kueue may not pick them.
        reason = wording.NoNodeInFlavor(given[0], others_would_do=True)
        finding = Finding("stuck", reason, NAME, waiter.info.cluster_queue)
        return finding if self._outlook.starts_now(waiter.info) else finding.doubted(NotModelled(wording.FLAVOR_CHOICE))

    def _as_created(self, namespace: str, shape: Shape) -> Shape:
        if shape.device_claims:
            return as_created(self._context.store, namespace, shape)
        if (namespace, shape) not in self._created_shapes:
            self._created_shapes[namespace, shape] = as_created(self._context.store, namespace, shape)
        return self._created_shapes[namespace, shape]

    @cached_property
    def _created_shapes(self) -> dict[tuple[str, Shape], Shape]:
        store = self._context.store
        limit_ranges = {name: store.find(LIMIT_RANGES, "namespace", name) for name in self._snapshot.namespaces}
        return self._context.kept.table("created shapes", (limit_ranges, list(store.all(PRIORITY_CLASSES))))

    def _misfit_in_every_flavor(self, waiter: _Waiter, choices: Mapping[Flavors, _Pods]) -> Finding:
        names = tuple(dict.fromkeys(name for flavors in choices for name in flavors))
        queue = waiter.info.cluster_queue
        if any(self._ever_fits(tied) for tied in choices.values()):
            return Finding("stuck", wording.FlavorNodesTaken(names), NAME, queue)
        never = Finding("never", wording.NoNodeInFlavor(names), NAME, queue)
        if any(self._ever_fits(tied.ignoring_taints()) for tied in choices.values()):
            return never.doubted(NotModelled(wording.ADDED_TOLERATIONS))
        return never

    def _choices_given(
        self, info: WorkloadInfo, requests: Sequence[GroupRequest], choices: Iterable[Flavors]
    ) -> list[Flavors]:
        """Those that the play gave to the Workload."""
        usage = self._outlook.flavors_given(info)
        given = []
        for flavors in choices:
            keys = [key for request, name in zip(requests, flavors, strict=True) for key in request.per_pod[name]]
            if all(key in usage for key in keys):
                given.append(flavors)
        return given

    def _choices(self, info: WorkloadInfo, requests: Sequence[GroupRequest]) -> Iterator[Flavors]:
        """Every way to give the pod set flavors whose quota could ever hold it."""
        ceiling = self._snapshot.tree.nodes[info.cluster_queue].ceiling
        by_group = [
            [
                flavor
                for flavor, one_pod in request.per_pod.items()
                if all(amount * request.min_count <= ceiling(key) for key, amount in one_pod.items())
            ]
            for request in requests
        ]
        return product(*by_group)

    def _tied_to(self, flavors: Flavors, pods: _Pods) -> _Pods:
        key = flavors, pods.constraints
        if key not in self._tied:
            constraints = pods.constraints
            for name in flavors:
                if flavor := self._context.store.get(FLAVORS, name):
                    constraints = constraints._replace(
                        selector=constraints.selector + equalities(flavor.pool.labels),
                        tolerations=constraints.tolerations + flavor.pool.tolerations,
                    )
            self._tied[key] = constraints
        return _Pods(pods.batch, self._tied[key])

    def _has_unmodelled_devices(self, shape: Shape) -> bool:
        context = self._context
        return any(
            resource.startswith(context.shared_devices) or context.witnesses.using_unlisted(resource)
            for resource in shape.requests
        )

    def _ever_fits(self, pods: _Pods) -> bool:
        placement = self._nodes.placement
        accepted = placement.match(pods.constraints).accepted
        return count_fitting(pods.batch, accepted, placement.when_healthy) == pods.batch.pods

    def _finds_lasting_room(self, waiter: _Waiter, pods: _Pods) -> bool:
        placement = self._nodes.placement
        victims = self._victims(waiter)
        found = self._found_room.get((pods, victims))
        if found is None:
            may_preempt_pods = (pods.batch.shape.priority or 0) > self._nodes.lowest_lasting_priority
            room = placement.allocatable if may_preempt_pods else self._room_without(victims)
            found = count_fitting(pods.batch, placement.eligible(pods.constraints), room) == pods.batch.pods
            self._found_room[pods, victims] = found
        return found


def is_stranded_by_its_flavor(finding: Finding) -> bool:
    is_misfit = isinstance(finding.reason, wording.NoNodeInFlavor | wording.FlavorNodesTaken)
    return is_misfit and finding.verdict != "unknown"


def admitted_before_evictions(snapshot: Snapshot) -> Iterator[tuple[str, Finding]]:
    """For each job that has its quota, and gets its nodes only once Kueue has evicted another."""
    context = snapshot.context
    fits: dict[Hashable, bool] = {}
    for queue, reservations in snapshot.reservations.items():
        for job in (each.job for each in reservations):
            if job.queued or not context.cannot_run(job):
                continue
            nodes = node_room(context)
            departing = nodes.departing_pods(context)
            if not departing or not departing.isdisjoint(pod.meta.uid for pod in job.placed_pods):
                continue
            if job.demand not in fits:
                fits[job.demand] = nodes.fits_only_in(job, nodes.lasting_room(departing))
            if fits[job.demand]:
                yield job.uid, Finding("starts", Behind(wording.AN_EVICTION), NAME, queue, frees_nodes=True)


def _pods_needed(job: Job, pod_set: WorkloadPodSet) -> int:
    """A gang needs its minimum at once. Any other job can run one pod at a time."""
    if job.together:
        for replicas in job.replicas:
            if replicas.name.lower() == pod_set.name:
                return min(replicas.minimum, pod_set.min_count)
    return 1
