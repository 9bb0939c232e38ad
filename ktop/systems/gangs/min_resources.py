"""Coscheduling tries no pod of a group until its minResources are free, summed over all the nodes."""

from collections.abc import Iterable
from functools import cached_property

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, total
from ktop.model.findings import Finding, Verdict, worst
from ktop.model.job import Gang, Job
from ktop.model.node_changes import may_add_nodes
from ktop.model.placement import Placement
from ktop.model.system import Context
from ktop.systems.gangs.wording import LacksMinResources

NAME = "gangs"


def _held_by(pods: Iterable[Pod]) -> Amounts:
    return total((pod.shape.requests, 1) for pod in pods if pod.node and pod.live)


class MinResources:
    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self._context.store)

    @cached_property
    def _installed(self) -> Amounts:
        return total((room, 1) for room in self._placement.when_healthy.values())

    @cached_property
    def _free(self) -> Amounts:
        return total([(self._placement.total_allocatable(), 1), (self._placement.total_requested(), -1)])

    @cached_property
    def _held_for_good(self) -> Amounts:
        return _held_by(pod for job in self._context.all_jobs.values() if job.stays() for pod in job.members.pods)

    def finding(self, job: Job, gang: Gang) -> Finding | None:
        """Up to what the gang's own pods need, the nodes' finding says the same and more."""
        if not (gang.group and gang.group.min_resources):
            return None
        needed = total((each.shape.requests, each.minimum) for each in gang.replicas or job.replicas)
        beyond = {name: need for name, need in gang.group.min_resources.items() if need > needed.get(name, 0)}
        beyond.pop("pods", None)  # The plugin puts minMember in its place.
        if not beyond or not self._placement.sees_nodes:
            return None
        finding = worst(self._shortage(job, gang, resource, need) for resource, need in beyond.items())
        if finding and finding.verdict != "starts" and (doubt := may_add_nodes(self._context.store, job)):
            return finding.doubted(doubt)
        return finding

    def _shortage(self, job: Job, gang: Gang, resource: str, need: int) -> Finding | None:
        def lacking(verdict: Verdict, room: int) -> Finding:
            reason = LacksMinResources(gang.name, resource, need, room, is_all_there_is=verdict == "never")
            return Finding(verdict, reason, NAME)

        installed = self._installed.get(resource, 0)
        if need > installed:
            return lacking("never", installed)
        is_with_scheduler = job.draft or (not job.queued and job.has_unplaced_pods)
        # The plugin counts the room of the group's own pods as free, and only this job's are known here.
        if not (is_with_scheduler and self._placement.sees_use) or (gang.is_shared and gang.placed):
            return None
        own = _held_by(job.members.pods).get(resource, 0)
        free = max(0, self._free.get(resource, 0) + own)
        if need <= free:
            return None
        held_for_good = self._held_for_good.get(resource, 0) - (own if job.stays() else 0)
        return lacking("starts" if need <= installed - held_for_good else "stuck", free)
