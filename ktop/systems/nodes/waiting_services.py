"""Services that wait for a node too. One that gets the freed room first keeps it, and the job is then stuck.

kube-scheduler tries pods by priority. Among equals the order follows their retries and backoff, which nobody can see,
and which of several nodes a pod gets is not known either. So each answer here must hold for every such choice.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ktop.kube.pod import PODS
from ktop.kube.quantity import Amounts
from ktop.kube.shape import PodBatch, Shape
from ktop.kube.unschedulable import rules_named_in
from ktop.model.gang_packing import may_fit
from ktop.model.job import Job
from ktop.model.packing import after_adding, count_fitting, first_fit, nodes_taking, pods_fitting
from ktop.model.placement import Placement
from ktop.model.store import Store
from ktop.systems.nodes.lasting import LastingPods
from ktop.systems.nodes.scheduler import preempts, priority_of

# With more shapes of service than this in a job's way, only the quick count is made.
_MOST_RIVALS_COMPARED = 12
_Pods = frozenset[tuple[Shape, int]]


class Race(NamedTuple):
    service: Job
    is_lost: bool
    """False if it could go either way."""


def _waiting_pods_of(job: Job) -> Counter[Shape]:
    """The pods that are with the scheduler, if the job would keep the room that they get."""
    waiting = Counter[Shape]()
    if job.waits and job.stays() and not job.queued:
        for each in job.replicas:
            waiting[each.shape] += each.created - each.placed - each.gated
    return +waiting


class WaitingServices:
    def __init__(self, jobs: Sequence[Job], placement: Placement, lasting: LastingPods, store: Store) -> None:
        self._placement = placement
        self._end = lasting.end
        self._store = store
        self._lasting_pods = {
            pod.meta.uid for job in jobs if lasting.stays(job) for pod in job.members.pods if not pod.meta.deleting
        }
        self._waiting = Counter[Shape]()
        self._services: defaultdict[Shape, list[Job]] = defaultdict(list)
        self._nodes: dict[Shape, frozenset[str]] = {}
        self._own: dict[str, _Pods] = {}
        self._others: dict[_Pods, Counter[Shape]] = {}
        self._races: dict[object, Race | None] = {}
        for job in jobs:
            if job.waits and job.stays():
                self._add(job)

    def _add(self, service: Job) -> None:
        waiting = _waiting_pods_of(service)
        self._own[service.uid] = frozenset(waiting.items())
        for shape, pods in waiting.items():
            nodes = self._placement.eligible(shape.constraints)
            # One that is refused although there is room lacks something that no freed node gives it.
            if service.unschedulable and count_fitting(PodBatch(shape, 1), nodes, self._placement.free):
                continue
            self._waiting[shape] += pods
            self._services[shape].append(service)

    def race(self, needed: tuple[PodBatch, ...], job: Job) -> Race | None:
        """None if the job gets its room wherever the services go. It may be one of them."""
        # Other schedulers keep an order of their own.
        if not self._waiting or any(batch.shape.has_other_scheduler for batch in needed):
            return None
        own = self._own.get(job.uid, frozenset())
        if own not in self._others:
            self._others[own] = self._waiting - Counter(dict(own))
        key = needed, own
        if key not in self._races:
            others = self._others[own]
            races = [race for batch in needed if (race := self._race_of(batch, others, is_service=bool(own)))]
            self._races[key] = max(races, key=lambda race: race.is_lost, default=None)
        return self._races[key]

    def _race_of(self, batch: PodBatch, waiting: Mapping[Shape, int], is_service: bool) -> Race | None:
        rivals = [PodBatch(shape, pods) for shape, pods in waiting.items() if self._may_go_before(shape, batch)]
        if excluding := [rival for rival in rivals if self._may_shut_out(rival, batch)]:
            return Race(self._one_that_waits_with(excluding, unless=None), is_lost=False)
        if not rivals or self._has_slots_to_spare(batch, rivals):
            return None
        rivals.sort(key=lambda rival: -priority_of(rival.shape))
        is_lost = False
        if len(rivals) <= _MOST_RIVALS_COMPARED:
            if self._fits_beside_them_on_any_node(batch, rivals):
                return None
            ahead = [rival for rival in rivals if self._is_known(rival.shape) and self._goes_first(rival, batch.shape)]
            if is_lost := bool(ahead) and self._leave_no_room(ahead, batch):
                rivals = ahead
        return Race(self._one_that_waits_with(rivals, unless=batch.shape if is_service else None), is_lost)

    def _may_shut_out(self, rival: PodBatch, batch: PodBatch) -> bool:
        """Whether the service's pods may take every domain that is left, by a port or by anti-affinity."""
        if not (rival.shape.ties and batch.shape.ties):
            return False
        for tie in batch.shape.ties.apart:
            if tie.mark in rival.shape.ties.marks:
                domains = {tie.topology.domain_of.get(name) for name in self._nodes_for(batch.shape)}
                if len(domains) < rival.pods + batch.pods:
                    return True
        return False

    def _one_that_waits_with(self, rivals: Sequence[PodBatch], unless: Shape | None) -> Job:
        shape = next((rival.shape for rival in rivals if rival.shape is not unless), rivals[0].shape)
        return min(self._services[shape], key=lambda job: (job.since, job.uid))

    def _nodes_for(self, shape: Shape) -> frozenset[str]:
        """Those that will have room for such a pod."""
        if shape not in self._nodes:
            room = self._end.room_for(shape)
            eligible = self._placement.eligible(shape.constraints)
            self._nodes[shape] = frozenset(nodes_taking(shape, eligible, room))
        return self._nodes[shape]

    def _may_go_before(self, service: Shape, batch: PodBatch) -> bool:
        if not self._nodes_for(service) or (preempts(batch.shape) and priority_of(service) < priority_of(batch.shape)):
            return False
        if self._nodes_for(service).isdisjoint(self._placement.eligible(batch.shape.constraints)):
            return False
        return not self._goes_first(batch, service)

    def _has_slots_to_spare(self, batch: PodBatch, rivals: Sequence[PodBatch]) -> bool:
        """Wherever a service's pod goes, it takes the place of only so many of the job's."""
        displaced = 0
        for rival in rivals:
            asks = rival.shape.requests
            places = [-(-asks.get(resource, 0) // amount) for resource, amount in batch.shape.requests.items()]
            displaced += rival.pods * max([1, *places])
        with_spare = PodBatch(batch.shape, batch.pods + displaced)
        nodes = self._placement.eligible(batch.shape.constraints)
        return count_fitting(with_spare, nodes, self._end.room_for(batch.shape)) == with_spare.pods

    def _fits_beside_them_on_any_node(self, batch: PodBatch, rivals: Sequence[PodBatch]) -> bool:
        """Either there are more nodes than the services can touch, or enough room is left even where all of them go."""
        nodes = self._nodes_for(batch.shape)
        if len(nodes) >= batch.pods + sum(rival.pods for rival in rivals):
            return True
        room = self._end.room_for(batch.shape)
        fitting = 0
        for name in nodes:
            free = room[name]
            for shape, pods in rivals:
                if name in self._nodes_for(shape):
                    free = after_adding(free, shape, min(pods, pods_fitting(shape, self._end.room_for(shape)[name])))
            fitting += pods_fitting(batch.shape, free)
            if fitting >= batch.pods:
                return True
        return False

    def _is_known(self, service: Shape) -> bool:
        """Whether room is all that it waits for."""
        if service.has_other_scheduler or service.unmodelled or (service.ties and service.ties.all):
            return False
        return not any(job.unschedulable and rules_named_in(job.unschedulable.text) for job in self._services[service])

    def _goes_first(self, first: PodBatch, second: Shape) -> bool:
        """It has the higher priority, and no node has room for the second before it has room for the first."""
        if priority_of(first.shape) <= priority_of(second):
            return False
        if all(amount <= second.requests.get(resource, 0) for resource, amount in first.shape.requests.items()):
            return True
        room = self._end.room_for(first.shape)
        for name in self._nodes_for(first.shape) & self._nodes_for(second):
            in_the_end = min(first.pods, pods_fitting(first.shape, room[name]))
            if pods_fitting(first.shape, self._least_room_once_it_fits(second, name, first.shape)) < in_the_end:
                return False
        return True

    def _least_room_once_it_fits(self, second: Shape, node: str, first: Shape) -> Amounts:
        """What the first pod can count on when the second fits: pods that are not in the second's way may still run."""
        room_for_second = self._end.room_for(second)[node]
        free = self._end.room_for(first)[node]
        for pod in self._store.find(PODS, "node", node):
            is_preempted = preempts(first) and priority_of(pod.shape) < priority_of(first)
            if pod.meta.uid in self._lasting_pods or is_preempted:
                continue
            if pods_fitting(second, after_adding(room_for_second, pod.shape, 1)):
                free = after_adding(free, pod.shape, 1)
        return free

    def _leave_no_room(self, ahead: Sequence[PodBatch], batch: PodBatch) -> bool:
        """Whether no placement holds the job's pods beside as many of the services' as there is room for."""
        room = self._end.room_for(batch.shape)
        placed = Counter[Shape]()
        for binding in first_fit(ahead, self._placement.eligible, room):
            placed[binding.shape] += binding.pods
        everyone = [batch, *(PodBatch(shape, pods) for shape, pods in placed.items())]
        return not may_fit(everyone, self._placement.eligible, room)
