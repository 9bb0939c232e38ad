"""Judges pods that are with the scheduler, and that nothing is known to keep out for good."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ktop.kube.node import NODES
from ktop.kube.pod_groups import COSCHEDULER, GROUP_LABELS, is_from_coscheduling
from ktop.kube.shape import SchedulingRule, Shape
from ktop.kube.unschedulable import is_about_nodes, rules_named_in
from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.reasons import NoNode, Preempting, Starting, Unreadable
from ktop.model.system import Context
from ktop.model.volumes import PodVolumes
from ktop.systems.nodes import wording
from ktop.systems.nodes.device_findings import DeviceJudge
from ktop.systems.nodes.tie_doubts import TieDoubts
from ktop.systems.nodes.volume_findings import (
    waits_for_a_volume,
    without_seeing_the_volumes,
)


class ShortWaits:
    def __init__(self, placement: Placement, context: Context, volumes: Mapping[str, Sequence[PodVolumes]]) -> None:
        self._placement = placement
        self._context = context
        self._volumes = volumes
        self._tie_doubts = TieDoubts(placement)

    def finding(self, job: Job, obstacle: Finding | None, devices: DeviceJudge | None) -> Finding | None:
        """`devices` is None for a job that needs none."""
        if job.nominated:
            return Finding("starts", Preempting(), NODES_SYSTEM)
        if not obstacle and (unanswered := _unanswered(job)):
            return unanswered
        volumes = self._volumes.get(job.uid, ())
        if unbound := waits_for_a_volume(volumes):
            return unbound
        if not self._placement.sees_use:
            return self._without_seeing_the_nodes(job)
        if reported := without_seeing_the_volumes(self._context.store, job, volumes):
            return reported
        is_being_bound = not (obstacle or job.draft or job.unschedulable)
        if is_being_bound and (claim := next((each.being_made for each in volumes if each.being_made), "")):
            return Finding("starts", wording.VolumeIsBeingMade(claim), NODES_SYSTEM)
        finding = obstacle or Finding("starts", Starting(self._last_movement), NODES_SYSTEM)
        # A pod that nothing has refused yet is simply about to be placed.
        if (obstacle or job.unschedulable or job.draft) and (doubt := next(self._unmodelled_rules(job, devices), None)):
            return finding.doubted(doubt)
        return finding

    def _without_seeing_the_nodes(self, job: Job) -> Finding | None:
        doubt = CannotRead(wording.OTHER_NAMESPACES if self._placement.sees_nodes else NODES, hides_the_system=True)
        if job.unschedulable and is_about_nodes(job.unschedulable.text):
            rules = tuple(rules_named_in(job.unschedulable.text))
            reason = wording.RefusedByRules(rules) if rules else NoNode()
            return Finding("unknown", reason, NODES_SYSTEM, evidence="reported", doubt=doubt)
        return None if job.draft else Finding("unknown", Unreadable(), NODES_SYSTEM, doubt=doubt)

    def _counts_devices_of(self, shape: Shape) -> bool:
        """Where the class that serves a resource cannot be read, the pods that run with it show how much there is."""
        if self._placement.devices.classes.are_asked_by(shape):
            return True
        return any(self._context.witnesses.using_unlisted(resource) for resource in shape.requests)

    def _unmodelled_rules(self, job: Job, devices: DeviceJudge | None) -> Iterator[Doubt]:
        if devices and (doubt := devices.unreadable(job) or devices.doubt(job)):
            yield doubt
        shapes = [replicas.shape for replicas in job.replicas if replicas.placed < replicas.count]
        for shape in shapes:
            yield from map(NotModelled, shape.unmodelled)
        if job.unschedulable:
            volumes = self._volumes.get(job.uid, ())
            for rule in self._tie_doubts.unreproduced_in(job.unschedulable.text, shapes, volumes):
                if rule is not SchedulingRule.RESOURCE_CLAIMS or not any(map(self._counts_devices_of, shapes)):
                    yield NotModelled(rule)
        for shape in shapes:
            if has_unmodelled_scheduler(job, shape):
                yield NotModelled(wording.other_scheduler(shape.scheduler))

    @cached_property
    def _last_movement(self) -> float:
        job_ends = (job.finished for job in self._context.all_jobs.values())
        return max([*job_ends, *(node.meta.created for node in self._placement.nodes.values())])


def _has_own_scheduler(job: Job) -> bool:
    """A system that states a gang's size places the pods itself, whatever name its scheduler goes by."""
    return any(admission.gang for admission in job.admissions)


def is_coscheduled(job: Job) -> bool:
    """Whether its pods go to a kube-scheduler with the coscheduling plugin, whatever name that goes by."""
    if not job.gangs or not any(gang.reference.kind in GROUP_LABELS for gang in job.gangs):
        return False
    has_answered = job.unschedulable is not None and is_from_coscheduling(job.unschedulable.text)
    return has_answered or any(replicas.shape.scheduler == COSCHEDULER for replicas in job.replicas)


def has_unmodelled_scheduler(job: Job, shape: Shape) -> bool:
    return shape.has_other_scheduler and not (
        job.admission(shape.scheduler) or _has_own_scheduler(job) or is_coscheduled(job)
    )


def _unanswered(job: Job) -> Finding | None:
    if job.unschedulable or job.draft:
        return None
    for replicas in job.replicas:
        if replicas.placed < replicas.created and has_unmodelled_scheduler(job, replicas.shape):
            scheduler = replicas.shape.scheduler
            doubt = NotModelled(wording.other_scheduler(scheduler))
            return Finding("unknown", wording.Unanswered(scheduler), NODES_SYSTEM, doubt=doubt)
    return None
