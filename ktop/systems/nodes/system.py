"""The nodes, as the monitor sees them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from random import Random
from typing import Literal

from msgspec.structs import replace

from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.dra.names import EXTENDED_RESOURCE_CLAIM
from ktop.kube.dra.slices import RESOURCE_SLICES
from ktop.kube.node import AUTOSCALER_STATUS, DEFAULT_TOLERATIONS, NAMESPACES, NODES
from ktop.kube.pod import PODS
from ktop.kube.volumes import STORAGE_CLASSES, VOLUME_ANNOTATIONS, VOLUME_CLAIMS, VOLUMES
from ktop.model.devices.reservations import reserved_or_released
from ktop.model.devices.shown import ShownDevices
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.node_changes import changes_node_room
from ktop.model.placement import NODES_SYSTEM, Placement, requested_on
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, KindAndRecord, Scope, System
from ktop.model.tied_jobs import TiedJobs
from ktop.systems.nodes.device_wording import ClaimIsOnAFullNode, LacksDevices
from ktop.systems.nodes.gang_pods import gangs_as_their_pods_are
from ktop.systems.nodes.growth import next_expiry
from ktop.systems.nodes.scheduler import NodeScheduler, PendingPods, priority_of, shared_gang_of
from ktop.systems.nodes.verdicts import NodeJudge
from ktop.systems.nodes.wording import WORDING

_ALL_NODES = (NODES_SYSTEM,)
_DEVICE_KINDS = (DEVICE_CLASSES, RESOURCE_SLICES, RESOURCE_CLAIMS, CLAIM_TEMPLATES)


class Nodes(System):
    """There is one scope, with the jobs that wait and those that never leave."""

    name = NODES_SYSTEM
    wording = WORDING
    kinds = (NODES, AUTOSCALER_STATUS, VOLUMES, STORAGE_CLASSES, *_DEVICE_KINDS)
    annotations = VOLUME_ANNOTATIONS | {EXTENDED_RESOURCE_CLAIM, DEFAULT_TOLERATIONS}

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return _ALL_NODES if (job.waits or job.stays()) and not job.runs_elsewhere else ()

    def minds(self, old: Job, new: Job) -> bool:
        return not (old.queued and new.queued) or _apart_from_its_line(old) != _apart_from_its_line(new)

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        return _ALL_NODES if changes_node_room(edit) or _changes_ties(edit) or edit.kind in _DEVICE_KINDS else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return _ALL_NODES

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        placement = Placement(context.store)
        gangs = gangs_as_their_pods_are(jobs, context.all_jobs.values(), placement)
        jobs, context = _with_changed(gangs, jobs, context)
        tied = TiedJobs(context.store, placement, context.all_jobs, [job for job in jobs if job.waits])
        jobs, context = _with_changed(tied.changed, jobs, context)
        findings = NodeJudge(jobs, placement, context, tied.volumes).findings()
        waiting = [context.all_jobs[uid] for uid, finding in findings.items() if _can_be_estimated(finding)]
        shown = ShownDevices(placement.devices)
        return Judgement(
            findings=findings,
            unchecked=() if placement.sees_use else (NODES_SYSTEM,),
            new_scheduler=partial(_new_scheduler, placement, waiting, context) if waiting else None,
            nodes=[
                shown.node_room(node, requested_on(context.store, node.meta.name) if placement.sees_use else None)
                for node in sorted(context.store.all(NODES), key=lambda node: node.meta.name)
            ],
            expires=next_expiry(context, jobs),
        )

    def recharged(self, store: Store, job: Job, sign: Literal[1, -1]) -> Iterable[KindAndRecord]:
        return [(RESOURCE_CLAIMS, claim) for claim in reserved_or_released(store, job, is_reserved=sign > 0)]


def _with_changed(changed: Mapping[str, Job], jobs: Sequence[Job], context: Context) -> tuple[Sequence[Job], Context]:
    if not changed:
        return jobs, context
    return [changed.get(job.uid, job) for job in jobs], context._replace(all_jobs={**context.all_jobs, **changed})


def _apart_from_its_line(job: Job) -> Job:
    """Without where it stands in its queue and what the queue says to it, which change often and concern no node."""
    admissions = (
        replace(each, priority=None, priority_class="", message=None, is_refused=False, conditions=())
        for each in job.admissions
    )
    return replace(job, admissions=tuple(admissions), system_objects=(), members=replace(job.members, others=()))


def _can_be_estimated(finding: Finding) -> bool:
    """Estimates play amounts forward, which do not show that a job waits for certain devices."""
    if isinstance(finding.reason, LacksDevices | ClaimIsOnAFullNode):
        return False
    return finding.verdict == "starts" and finding.cause == "nodes"


def _changes_ties(edit: Edit) -> bool:
    if edit.kind is PODS and edit.old and edit.new:
        old, new = edit.old.meta, edit.new.meta
        return bool(old.labels != new.labels or old.deleting != new.deleting)
    return edit.kind in (VOLUME_CLAIMS, VOLUMES, STORAGE_CLASSES, NAMESPACES)


def _new_scheduler(placement: Placement, waiting: Iterable[Job], context: Context, random: Random) -> NodeScheduler:
    waiters = []
    for job in waiting:
        needed = job.next_pods("placed")[0].needed
        priority = priority_of(needed[0].shape)
        waiters.append(PendingPods(job.uid, needed, rank=(-priority, job.since), gang=shared_gang_of(job)))
    return NodeScheduler(placement, {uid: job.members.pods for uid, job in context.all_jobs.items()}, waiters)
