"""The nodes, as the monitor sees them."""

from collections.abc import Iterable, Sequence
from functools import partial
from random import Random

from ktop.kube.node import AUTOSCALER_STATUS, NAMESPACES, NODES
from ktop.kube.pod import PODS
from ktop.kube.volumes import STORAGE_CLASSES, VOLUME_ANNOTATIONS, VOLUME_CLAIMS, VOLUMES
from ktop.model.job import Job
from ktop.model.node_changes import changes_node_room
from ktop.model.placement import NODES_SYSTEM, Placement, requested_on
from ktop.model.queues import NodeRoom
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, Scope, System
from ktop.model.tied_jobs import TiedJobs
from ktop.systems.nodes.growth import next_expiry
from ktop.systems.nodes.scheduler import NodeScheduler, PendingPods, priority_of
from ktop.systems.nodes.verdicts import NodeJudge
from ktop.systems.nodes.wording import WORDING

_ALL_NODES = (NODES_SYSTEM,)


class Nodes(System):
    """There is one scope, with the jobs that wait and those that never leave."""

    name = NODES_SYSTEM
    wording = WORDING
    kinds = (NODES, AUTOSCALER_STATUS, VOLUMES, STORAGE_CLASSES)
    annotations = VOLUME_ANNOTATIONS

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return _ALL_NODES if (job.waits or job.stays()) and not job.runs_elsewhere else ()

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        return _ALL_NODES if changes_node_room(edit) or _changes_ties(edit) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return _ALL_NODES

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        placement = Placement(context.store)
        tied = TiedJobs(context.store, placement, context.all_jobs, [job for job in jobs if job.waits])
        if tied.changed:
            jobs = [tied.changed.get(job.uid, job) for job in jobs]
            context = context._replace(all_jobs={**context.all_jobs, **tied.changed})
        findings = NodeJudge(jobs, placement, context, tied.volumes).findings()
        waiting = [
            context.all_jobs[uid]
            for uid, finding in findings.items()
            if finding.verdict == "starts" and finding.cause == "nodes"
        ]
        return Judgement(
            findings=findings,
            unchecked=() if placement.sees_use else (NODES_SYSTEM,),
            new_scheduler=partial(_new_scheduler, placement, waiting, context) if waiting else None,
            nodes=[
                NodeRoom(node, requested_on(context.store, node.meta.name) if placement.sees_use else None)
                for node in sorted(context.store.all(NODES), key=lambda node: node.meta.name)
            ],
            expires=next_expiry(context, jobs),
        )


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
        waiters.append(PendingPods(job.uid, needed, rank=(-priority, job.since)))
    return NodeScheduler(placement, {uid: job.members.pods for uid, job in context.all_jobs.items()}, waiters)
