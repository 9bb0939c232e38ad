"""Judges the waiting jobs against the nodes: too big for any, out of service, full, or fragmented."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.dra.names import class_named_by
from ktop.kube.node import DEFAULT_TOLERATIONS, NAMESPACES
from ktop.kube.quantity import is_extended
from ktop.kube.selectors import TOLERATE_ALL, Taint, Toleration
from ktop.kube.shape import PodBatch
from ktop.kube.unschedulable import resources_lacking_in
from ktop.model.as_created import tolerating
from ktop.model.doubts import CannotRead, Doubt, NotModelled, SchedulingGate
from ktop.model.findings import Finding, worst
from ktop.model.gang_packing import merged, outnumbered_domains
from ktop.model.job import Job, NextPods, ReplicaStatus
from ktop.model.packing import count_fitting, pack_gang
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.play import schedule
from ktop.model.reasons import Behind, NodeFacts, NoNode, Starting, Unreadable
from ktop.model.system import UNSEEN, Context
from ktop.model.volumes import PodVolumes
from ktop.systems.nodes import wording
from ktop.systems.nodes.capacity import gang_facts, never_fits, node_facts, waits_for_repair
from ktop.systems.nodes.device_findings import DeviceJudge
from ktop.systems.nodes.growth import Growth, node_on_its_way
from ktop.systems.nodes.lasting import LastingPods
from ktop.systems.nodes.node_holders import NodeHolders
from ktop.systems.nodes.scheduler import NodeScheduler, PendingPods, shared_gang_of
from ktop.systems.nodes.short_waits import ShortWaits, has_unmodelled_scheduler, is_coscheduled
from ktop.systems.nodes.tie_doubts import TieDoubts
from ktop.systems.nodes.tie_findings import TieBlame, reason_for
from ktop.systems.nodes.volume_findings import (
    naming_volumes,
    with_its_own_volumes,
)
from ktop.systems.nodes.waiting_services import WaitingServices

_HIGHEST_PRIORITY = 2**31 - 1
_is_guessed = attrgetter("guessed")
_part_of_its_system = attrgetter("system", "queued", "gang")


class NodeJudge:
    def __init__(
        self, jobs: Sequence[Job], placement: Placement, context: Context, volumes: Mapping[str, Sequence[PodVolumes]]
    ) -> None:
        self._volumes = volumes
        self._jobs = jobs
        self._placement = placement
        self._context = context
        self._obstacles: dict[object, Finding | None] = {}
        self._obstacles_to_pods: dict[object, Finding | None] = {}
        self._need_devices: dict[object, bool] = {}
        self._tie_doubts = TieDoubts(placement)
        self._short_waits = ShortWaits(placement, context, volumes)

    def findings(self) -> dict[str, Finding]:
        findings = {}
        for job in self._jobs:
            if job.waits and (finding := self._finding(job)):
                findings[job.uid] = finding.apart_from(job.uid) if job.state == "partial" else finding
        return findings | self._behind_earlier_drafts(findings)

    def _finding(self, job: Job) -> Finding | None:
        """A job that has yet to reach the scheduler gets only a finding that lasts."""
        is_with_scheduler = job.draft or (not job.queued and job.has_unplaced_pods)
        if not is_with_scheduler and any(map(_is_guessed, job.replicas)):
            return None
        if is_with_scheduler and (scaling := node_on_its_way(self._context, job)):
            return scaling
        obstacle = self._obstacle(job) if self._placement.sees_nodes else None
        if obstacle and job.uid in self._volumes:
            obstacle = with_its_own_volumes(obstacle, self._volumes[job.uid])
        if obstacle and any(gang.minimum > 1 for gang in job.gangs):
            obstacle = replace(obstacle, fewer_pods=None)  # With fewer, its group would lack its minimum.
        if obstacle and obstacle.verdict == "never" and (doubt := _may_not_be_counted(job, obstacle)):
            obstacle = obstacle.doubted(doubt)
        if obstacle and obstacle.verdict == "never" and self._may_be_given_tolerations_at_its_gate(job):
            obstacle = obstacle.doubted(SchedulingGate(job.gates[0]))
        unread_devices = self._devices.unreadable(job) if self._needs_devices(job) else None
        if obstacle and obstacle.verdict != "starts":
            lasting = self._growth.unless_nodes_can_change(job, self._dated(job, obstacle))
            return lasting.doubted(unread_devices) if unread_devices else lasting
        if is_with_scheduler:
            return self._short_waits.finding(job, obstacle, self._devices if self._needs_devices(job) else None)
        if isinstance(unread_devices, CannotRead):
            return Finding("unknown", Unreadable(), NODES_SYSTEM, doubt=replace(unread_devices, hides_the_system=True))
        return None

    def _needs_devices(self, job: Job) -> bool:
        needs = self._need_devices.get(job.replicas)
        if needs is None:
            are_asked_by = self._placement.devices.classes.are_asked_by
            needs = self._placement.sees_nodes and any(are_asked_by(replicas.shape) for replicas in job.replicas)
            self._need_devices[job.replicas] = needs
        return needs

    def _obstacle(self, job: Job) -> Finding | None:
        is_stranded = job.together and job.state == "partial" and job.uid in self._lasting.stranded_gangs
        systems = tuple(map(_part_of_its_system, job.admissions))
        key = job.demand, is_stranded, job.stays(), systems, is_coscheduled(job), self._gets_default_tolerations(job)
        if key not in self._obstacles:
            finding = worst(self._obstacle_for(job, pods, is_stranded) for pods in job.next_pods("placed"))
            if self._needs_devices(job):
                finding = self._devices.checked(finding, job)
            if finding and finding.verdict == "never" and self._fits_with_added_tolerations(job):
                finding = finding.doubted(NotModelled(wording.ADDED_TOLERATIONS))
            if finding and finding.verdict == "never" and self._may_be_served_by_a_class(finding):
                finding = finding.doubted(CannotRead(DEVICE_CLASSES))
            self._obstacles[key] = finding
        return self._obstacles[key]

    def _may_be_served_by_a_class(self, finding: Finding) -> bool:
        """No node lists a resource that a DRA driver serves, and only its DeviceClass tells of it."""
        facts = finding.node_facts
        is_unlisted = facts is not None and not facts.is_offered and is_extended(facts.resource)
        return is_unlisted and self._context.store.states[DEVICE_CLASSES].phase == "forbidden"

    def _obstacle_for(self, job: Job, pods: NextPods, is_stranded: bool) -> Finding | None:
        if pods not in self._obstacles_to_pods:
            obstacle = self._obstacle_to(pods)
            self._obstacles_to_pods[pods] = obstacle and naming_volumes(obstacle, pods, self._placement)
        finding = self._obstacles_to_pods[pods]
        if not finding or not _is_about_room_in_use(finding):
            return finding
        if finding.verdict == "stuck":
            doubt = self._unknown_preemption(job, pods) or self._tie_doubts.about_being_stuck(pods, self._lasting.end)
            return finding.doubted(doubt) if doubt else finding
        if is_stranded:
            return replace(finding, verdict="stuck")
        if doubt := self._tie_doubts.about_starting(pods, self._lasting.end):
            return finding.doubted(doubt)
        return self._after_waiting_services(job, pods, finding)

    def _obstacle_to(self, pods: NextPods) -> Finding | None:
        placement = self._placement
        if lasting := never_fits(placement, pods) or waits_for_repair(placement, pods):
            return lasting
        if not placement.sees_use or pack_gang(pods.needed, placement.eligible, placement.free) is not None:
            return None
        waiter = PendingPods(UNSEEN, merged(pods.needed))
        verdict = self._lasting.play.verdict(waiter)
        batch = self._lasting.end.first_misfit(waiter) or self._first_misfit_now(waiter.needed)
        if batch:
            facts = self._facts_of_full_nodes(batch, placement.eligible(batch.shape.constraints))
        else:
            facts = gang_facts("full", waiter.needed, placement.eligible, placement.free)
            batch = max(waiter.needed, key=lambda each: each.shape.requests.get(facts.resource, 0))
        if verdict == "starts" and not self._lasting.end.fits_without_preempting(waiter):
            facts = replace(facts, must_preempt=True)
        nodes = placement.eligible(batch.shape.constraints)
        finding = Finding(
            verdict, NoNode(facts), NODES_SYSTEM, holders=self._holders.of_resource(facts.resource, nodes)
        )
        if not batch.shape.ties:
            return finding
        room = self._lasting.end.room_for(batch.shape) if verdict == "stuck" else placement.free
        if facts.is_about_all_roles and (tie := outnumbered_domains(waiter.needed, placement.eligible, room)):
            return replace(finding, reason=reason_for(tie, facts, nodes))
        return TieBlame(placement, self._holders, self._facts_of_full_nodes).restated(finding, batch, room)

    def _facts_of_full_nodes(self, batch: PodBatch, nodes: Sequence[str]) -> NodeFacts:
        facts = node_facts(self._placement, "full", batch, nodes, self._placement.free)
        return replace(facts, problem="fragmented") if facts.total >= facts.need * batch.pods else facts

    @cached_property
    def _holders(self) -> NodeHolders:
        return NodeHolders(self._context.all_jobs, self._lasting.stays)

    @cached_property
    def _devices(self) -> DeviceJudge:
        return DeviceJudge(self._placement, self._context, self._lasting, self._holders)

    @cached_property
    def _growth(self) -> Growth:
        return Growth(self._context)

    @cached_property
    def _lasting(self) -> LastingPods:
        return LastingPods(self._jobs, self._placement, self._growth, self._context)

    @cached_property
    def _waiting_services(self) -> WaitingServices:
        return WaitingServices(self._jobs, self._placement, self._lasting, self._context.store)

    def _first_misfit_now(self, batches: Sequence[PodBatch]) -> PodBatch | None:
        """None if each fits alone, and only together they do not."""
        for batch in batches:
            nodes = self._placement.eligible(batch.shape.constraints)
            if count_fitting(batch, nodes, self._placement.free) < batch.pods:
                return batch
        return None

    def _unknown_preemption(self, job: Job, pods: NextPods) -> Doubt | None:
        """A job is not surely stuck behind pods that it might preempt, for all that ktop knows."""
        doubt: Doubt | None = None
        at_best = []
        for shape, count in pods.needed:
            if has_unmodelled_scheduler(job, shape):
                doubt = NotModelled(wording.other_scheduler(shape.scheduler))
                at_best.append(PodBatch(shape.changed(scheduler=""), count))
            elif shape.priority_class and shape.priority is None:
                doubt = CannotRead(PRIORITY_CLASSES)
                at_best.append(PodBatch(shape.changed(priority=_HIGHEST_PRIORITY), count))
            else:
                at_best.append(PodBatch(shape, count))
        return doubt if doubt and self._lasting.end.fits_alone(PendingPods(UNSEEN, tuple(at_best))) else None

    def _after_waiting_services(self, job: Job, pods: NextPods, finding: Finding) -> Finding:
        """The room that it waits for may go to a service that waits too, and that never gives it back."""
        race = self._waiting_services.race(merged(pods.needed), job)
        if not race:
            return finding
        if race.is_lost:
            holders = replace(finding.holders, staying=())
            return replace(finding, verdict="stuck", holders=holders, blockers=(race.service.uid,))
        return finding.doubted(NotModelled(wording.who_goes_first(f"{race.service.namespace}/{race.service.name}")))

    def _dated(self, job: Job, finding: Finding) -> Finding:
        """A pod that runs under a taint disproves it only if it was placed after the taint was added."""
        facts = finding.node_facts
        ruled_out = facts.ruled_out if facts else ()
        taints = {mismatch.what for mismatch, _ in ruled_out if isinstance(mismatch.what, Taint)}
        if finding.verdict != "never" or not taints:
            return finding
        times = [node.tainted for node in self._placement.nodes.values() if taints.intersection(node.taints)]
        if job.unschedulable and all(taint.key in job.unschedulable.text for taint in taints):
            times.append(job.unschedulable.time)
        return replace(finding, holds_since=max([finding.holds_since, *times]))

    @cached_property
    def _added_tolerations(self) -> tuple[Toleration, ...]:
        """Those that pods here have and their templates lack, which is the mark of a mutating webhook."""
        added: set[Toleration] = set()
        for pod_sets, live in {(job.pod_sets, job.live) for job in self._context.all_jobs.values()}:
            in_templates = {each for pods in pod_sets for each in pods.shape.constraints.tolerations}
            on_pods = {each for batch in live for each in batch.shape.constraints.tolerations}
            added |= on_pods - in_templates
        return tuple(added)

    def _gets_default_tolerations(self, job: Job) -> bool:
        namespace = self._context.store.get(NAMESPACES, job.namespace)
        return namespace is not None and DEFAULT_TOLERATIONS in namespace.meta.annotations

    def _fits_with_added_tolerations(self, job: Job) -> bool:
        if not any(node.taints for node in self._placement.nodes.values()):
            return False
        added = TOLERATE_ALL if self._gets_default_tolerations(job) else self._added_tolerations
        gangs = tuple(replace(gang, replicas=_once_admitted(gang.replicas, added)) for gang in job.gangs)
        admitted = replace(job, replicas=_once_admitted(job.replicas, added), gangs=gangs)
        return not any(never_fits(self._placement, pods) for pods in admitted.next_pods("placed"))

    def _may_be_given_tolerations_at_its_gate(self, job: Job) -> bool:
        """Whoever lifts a gate may add any. A queueing system says which it adds."""
        if not job.gates or job.admissions:
            return False
        replicas = tuple(replace(each, shape=tolerating(each.shape, TOLERATE_ALL)) for each in job.replicas)
        return not any(
            never_fits(self._placement, pods) for pods in replace(job, replicas=replicas).next_pods("placed")
        )

    def _behind_earlier_drafts(self, findings: Mapping[str, Finding]) -> dict[str, Finding]:
        """Drafts are submitted together, so those that would fit alone take their room in turn."""
        waiters = [
            _as_waiting_draft(job)
            for job in self._jobs
            if job.draft and job.uid in findings and isinstance(findings[job.uid].reason, Starting)
        ]
        admitted = schedule(NodeScheduler(self._placement, {}, waiters), self._context.now).admitted
        return {
            waiter.job: Finding("starts", Behind(), NODES_SYSTEM) for waiter in waiters if waiter.key not in admitted
        }


def _once_admitted(replicas: Sequence[ReplicaStatus], added: tuple[Toleration, ...]) -> tuple[ReplicaStatus, ...]:
    """Pods that exist have been through admission already."""
    return tuple(each if each.created else replace(each, shape=tolerating(each.shape, added)) for each in replicas)


def _may_not_be_counted(job: Job, finding: Finding) -> Doubt | None:
    """A scheduler can be told to leave a resource to an extender, and then no node need list it."""
    facts = finding.node_facts
    if not facts or facts.is_offered or not is_extended(facts.resource) or class_named_by(facts.resource):
        return None
    shapes = [each.shape for each in job.replicas if each.placed < each.count]
    lacking = resources_lacking_in(job.unschedulable.text) if job.unschedulable else set()
    if facts.resource in lacking:
        return None
    is_left_out = bool(lacking) and all(facts.resource in each.requests and not each.scheduler for each in shapes)
    if is_left_out or any(has_unmodelled_scheduler(job, shape) for shape in shapes):
        return NotModelled(wording.whether_counted(facts.resource))
    return None


def _as_waiting_draft(job: Job) -> PendingPods:
    needed = job.next_pods("placed")[0].needed
    if gang := shared_gang_of(job):
        return PendingPods(job.uid, needed, gang=gang)
    return PendingPods(job.uid, needed, wanted=tuple(PodBatch(each.shape, each.count) for each in job.replicas))


def _is_about_room_in_use(finding: Finding) -> bool:
    facts = finding.node_facts
    return facts is not None and facts.problem in ("full", "fragmented")
