"""What stays on the nodes for good: services, and the placed part of a gang that can never be whole."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ktop.kube.pod import Pod
from ktop.kube.refusal import parse_refusal
from ktop.kube.shape import requests_of
from ktop.model.findings import Finding
from ktop.model.gang_packing import merged
from ktop.model.job import Job
from ktop.model.leaving import pods_that_leave
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.play import Play
from ktop.model.reasons import NoNode
from ktop.model.system import UNSEEN, Context
from ktop.systems.nodes.growth import Growth, node_on_its_way
from ktop.systems.nodes.scheduler import NodeScheduler, PendingPods


class LastingPods:
    """The nodes once all that can end has ended. Nobody is in line, since any pod may be first to a freed node."""

    def __init__(self, jobs: Sequence[Job], placement: Placement, growth: Growth, context: Context) -> None:
        self._growth = growth
        self._context = context
        gangs = [job for job in jobs if _is_part_placed(job)]
        holding = [job for job in gangs if self._holds_until_whole(job)]
        self._staying = {job.uid: _lasting_pods(job) for job in [*filter(Job.stays, jobs), *holding]}
        self.end = NodeScheduler(placement, self._staying, waiters=())
        self.play = Play(self.end, self._staying.__contains__, context.now)
        self.stranded_gangs: set[str] = set()
        """The uids of the gangs that are placed in part, and whose other pods will find no room."""
        if placement.sees_use:
            others = [job for job in gangs if job.uid not in self._staying]
            self.stranded_gangs.update(self._end_gangs_that_become_whole(holding))
            self.stranded_gangs.update(job.uid for job in others if not self._fits_beside_its_own_pods(job))

    def stays(self, job: Job) -> bool:
        return job.uid in self._staying

    def _holds_until_whole(self, job: Job) -> bool:
        """One whose other pods may come in a way that ktop cannot follow is taken to end, like any unknown holder."""
        context = self._context
        if not job.stays(cannot_run=True):
            return False
        stranded = Finding("stuck", NoNode(), NODES_SYSTEM)
        if node_on_its_way(context, job) or self._growth.unless_nodes_can_change(job, stranded).verdict == "starts":
            return False
        lacking = {resource for batch in _other_pods(job).needed for resource in batch.shape.requests}
        return not any(
            resource.startswith(context.shared_devices) or context.witnesses.using_unlisted(resource)
            for resource in lacking
        )

    def _end_gangs_that_become_whole(self, gangs: Iterable[Job]) -> list[str]:
        """Each one that ends may make room for another. Those that are left wait for one another, or for nothing."""
        left = {job.uid: job for job in gangs}
        has_moved = True
        while has_moved:
            has_moved = False
            refused = set()
            for job in list(left.values()):
                waiter = _other_pods(job)
                if waiter in refused or self._is_held_up_elsewhere(job):
                    continue
                if not self.end.fits_alone(waiter):
                    refused.add(waiter)
                    continue
                del left[job.uid]
                if not job.stays():
                    del self._staying[job.uid]
                    self.end.release(job.uid)
                    has_moved = True
        return [uid for uid, job in left.items() if not self._is_held_up_elsewhere(job)]

    def _is_held_up_elsewhere(self, gang: Job) -> bool:
        return self._context.cannot_run(gang) or _exceeds_a_quota(gang)

    def _fits_beside_its_own_pods(self, job: Job) -> bool:
        self.end.hold(job.uid, _lasting_pods(job))
        fits = self.end.fits_alone(_other_pods(job))
        self.end.release(job.uid)
        return fits


def _exceeds_a_quota(gang: Job) -> bool:
    """Quotas are judged after the nodes, so this goes by the refusal: its own pods leave no room for the next."""
    if not (gang.refusal and gang.lacks_its_minimum and (refusal := parse_refusal(gang.refusal.text))):
        return False
    held = requests_of(gang.live)
    return any(
        held.get(key.removeprefix("requests."), 0) + refusal.requested.get(key, 0) > hard
        for key, hard in refusal.limited.items()
    )


def _is_part_placed(job: Job) -> bool:
    return job.together and job.state == "partial" and any(each.placed < each.minimum for each in job.replicas)


def _other_pods(gang: Job) -> PendingPods:
    return PendingPods(UNSEEN, merged(gang.next_pods("placed")[0].needed))


def _lasting_pods(job: Job) -> list[Pod]:
    leaving = {pod.meta.uid for pod in pods_that_leave(job)}
    staying = (pod for pod in job.members.pods if not pod.meta.deleting and pod.meta.uid not in leaving)
    return [replace(pod, shape=pod.resized_to) if pod.resized_to else pod for pod in staying]
