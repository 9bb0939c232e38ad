"""All that competes for the queues and the nodes, whichever policy is in force."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, beyond, total
from ktop.model.gang_packing import may_fit
from ktop.model.holders import Holding
from ktop.model.job import Job
from ktop.model.packing import Room, after_adding
from ktop.model.placement import Placement
from ktop.model.system import Context
from ktop.systems.volcano.gang import Gang, Pods
from ktop.systems.volcano.names import NAME


class Demand:
    """The pods on the nodes that belong to no gang, such as those of the default scheduler, are called others."""

    def __init__(self, jobs: Sequence[Job], gangs: Sequence[Gang], placement: Placement, context: Context) -> None:
        self.gangs = gangs
        self.placement = placement
        self.jobs = context.all_jobs
        self.witnesses = context.witnesses
        self.staying = {job.uid for job in jobs if context.stays(job)}
        """The jobs that never give their room back."""
        self.staying.update(gang.job for gang in gangs if gang.has_too_few_pods)
        self._fits_beside_services: dict[Pods, bool] = {}

    @cached_property
    def used_by_others(self) -> Amounts:
        if not self.placement.sees_nodes:
            return {}
        return beyond(self.placement.total_requested(), total((gang.allocated, 1) for gang in self.gangs))

    @cached_property
    def kept_by_others(self) -> Amounts:
        """The part of `used_by_others` that is never given back."""
        return total((pod.shape.requests, 1) for pod in self._others_that_stay)

    @cached_property
    def room_beside_others_that_stay(self) -> Room:
        return _room_beside(self.placement.allocatable, self._others_that_stay)

    @cached_property
    def _others_that_stay(self) -> list[Pod]:
        return [pod for job in self._other_jobs() if job.stays() for pod in self._placed(job.members.pods)]

    def holdings_of_others(self, resource: str) -> Iterator[Holding]:
        for job in self._other_jobs():
            amount = sum(pod.shape.requests.get(resource, 0) for pod in self._placed(job.members.pods))
            yield Holding(job.uid, resource, amount, job.stays())

    def holdings_on(self, nodes: Collection[str], resources: Collection[str]) -> Iterator[Holding]:
        for job in self.jobs.values():
            for pod in self._placed(job.members.pods):
                if pod.node in nodes:
                    for resource in resources:
                        yield Holding(job.uid, resource, pod.shape.requests.get(resource, 0), job.stays())

    def _other_jobs(self) -> Iterator[Job]:
        return (job for job in self.jobs.values() if job.live and not job.admission(NAME))

    def _placed(self, pods: Iterable[Pod]) -> Iterator[Pod]:
        return (pod for pod in pods if pod.live and pod.node in self.placement.nodes and not pod.meta.deleting)

    def is_crowded_out(self, gang: Gang) -> bool:
        """Whether the nodes have no room for its next pods even once all that can end has ended."""
        pods = gang.pending.first
        if not (pods and self.placement.sees_use):
            return False
        if pods not in self._fits_beside_services:
            self._fits_beside_services[pods] = may_fit(pods, self.placement.eligible, self._room_beside_services)
        return not self._fits_beside_services[pods]

    @cached_property
    def _room_beside_services(self) -> Room:
        services = (gang for gang in self.gangs if gang.pods and self.jobs[gang.job].stays())
        pods = (pod for gang in services for pod in self._placed(gang.pods))
        return _room_beside(self.room_beside_others_that_stay, pods)

    def as_played(self, on_nodes: bool, evicts: bool) -> tuple[list[Gang], set[str]]:
        """The gangs and the jobs that stay, with what the nodes found about each put in the scheduler's terms."""
        gangs, staying = [], set(self.staying)
        for gang in self.gangs:
            if gang.has_too_few_pods or not ((gang.cannot_run or on_nodes) and self.is_crowded_out(gang)):
                gangs.append(gang)
            elif not gang.cannot_run:
                # The nodes know of a way that the play does not, such as an autoscaler.
                gangs.append(replace(gang, skips_nodes=True))
            elif evicts and may_fit(gang.pending.first, self.placement.eligible, self.placement.allocatable):
                gangs.append(replace(gang, cannot_run=False, gets_pods=True))
                if not self.jobs[gang.job].stays():
                    staying.discard(gang.job)
            else:
                gangs.append(replace(gang, gets_pods=True))
        return gangs, staying


def _room_beside(room: Room, pods: Iterable[Pod]) -> Room:
    left = dict(room)
    for pod in pods:
        left[pod.node] = after_adding(left[pod.node], pod.shape, 1)
    return left
