"""Volcano, as the monitor sees it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Message, Meta, Ref, Stored
from ktop.kube.owner import Ending, PodSet
from ktop.kube.pod import Pod
from ktop.kube.shape import Batch, requests_of, shape_asking
from ktop.model.cluster import changes_node_room
from ktop.model.job import Eviction, Job, Ticket
from ktop.model.parts import with_gang
from ktop.model.queues import Queue
from ktop.model.store import Edit, Store
from ktop.model.system import Action, Applicant, Context, Judgement, Scope, System
from ktop.systems.volcano import actions
from ktop.systems.volcano.config import CONFIGS
from ktop.systems.volcano.gangs import GROUP_NAME
from ktop.systems.volcano.judge import judge_volcano
from ktop.systems.volcano.objects import GATE, GROUP, JOBS, POD_GROUPS, QUEUES, PodGroup, VolcanoQueue

_QUEUE_NAME = f"{GROUP}/queue-name"
_MIN_MEMBER = f"{GROUP}/group-min-member"


def _message(applicant: Applicant, group: PodGroup) -> Message | None:
    """Its conditions are never cleared and its events outlive their cause, so the phase says which is live."""
    if group.phase == "Pending":
        refusals = [event for event in applicant.events if event.reason == "Unschedulable" and not event.warning]
        if last := max(refusals, key=lambda event: event.time, default=None):
            return Message("Volcano", last.text, last.time)
    said = next((c for c in group.conditions if c.type == "Unschedulable"), None)
    waits = any(not pod.node and pod.live for pod in applicant.pods)
    return Message("Volcano", said.message, said.time) if said and waits else None


def _eviction(applicant: Applicant) -> Eviction | None:
    last = max((e for e in applicant.events if e.reason == "Evict"), key=lambda event: event.time, default=None)
    return Eviction(last.time, "Evicted", last.text, "preempt" in last.text or "reclaim" in last.text) if last else None


class Volcano(System):
    """One scope: every queue's share depends on all the others."""

    name = GATE
    title = "Volcano"
    kinds = (QUEUES, POD_GROUPS, JOBS, CONFIGS)
    annotations = frozenset({GROUP_NAME, _QUEUE_NAME, _MIN_MEMBER})

    def adopt(self, record: Stored) -> Ref | None:
        """Bare pods and the ownerless PodGroup that they name are one job."""
        name = (
            record.meta.tag(GROUP_NAME)
            if isinstance(record, Pod)
            else record.meta.name
            if isinstance(record, PodGroup)
            else ""
        )
        if not name or name == f"podgroup-{record.meta.uid}":
            return None
        return Ref(f"{GROUP}/{record.meta.namespace}/{name}", GROUP, "PodGroup", name)

    def ticket(self, store: Store, applicant: Applicant) -> Ticket | None:
        owner = applicant.owner
        if not (groups := [claim for claim in applicant.claims if isinstance(claim, PodGroup)]):
            if not (owner and owner.queue):
                return None
            return Ticket(GATE, owner.queue, not (owner.active or owner.suspended or applicant.pods), gang=owner.gang)
        group = groups[-1]
        described = applicant.pods or (owner and owner.pod_sets) or not group.min_resources
        return Ticket(
            GATE,
            group.queue,
            queued=group.phase == "Pending",
            running=group.phase == "Running",
            message=_message(applicant, group),
            eviction=_eviction(applicant),
            ending=Ending("succeeded", 0) if group.phase == "Completed" and not applicant.pods else None,
            pod_sets=() if described else _guessed_pods(group),
            gang=group.min_member if len(groups) == 1 else 0,
            gang_roles=group.min_tasks,
            conditions=group.conditions,
        )

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return (GATE,) if job.ticket(GATE) else ()

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        return (GATE,) if edit.kind in (QUEUES, CONFIGS) or (store.all(QUEUES) and changes_node_room(edit)) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return (GATE,) if store.all(QUEUES) else ()

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        return judge_volcano(jobs, context)

    def neighbours(self, store: Store, job: Job) -> Collection[str] | None:
        return None if job.ticket(GATE) and job.waits else ()

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        if isinstance(record, VolcanoQueue) and (existing := store.get(QUEUES, record.meta.name)):
            return replace(record, status=existing.status, allocated=existing.allocated)
        return record

    def submitted(self, store: Store, job: Job, queue: str) -> Iterator[tuple[Kind[Any], Stored]]:
        owner = job.members.owner
        if (
            not owner
            or not job.parts
            or not (owner.queue or any(part.shape.scheduler == "volcano" for part in job.parts))
        ):
            return
        tags = {**owner.tags, **owner.meta.annotations}
        gang = owner.gang or (int(stated) if (stated := tags.get(_MIN_MEMBER, "")).isdecimal() else 1)
        minimum = requests_of(Batch(part.shape, part.minimum) for part in with_gang(job.parts, gang, {}))
        meta = Meta(job.namespace, job.uid, f"{job.uid}/podgroup", job.created, owner=job.ref)
        queue = queue or owner.queue or tags.get(_QUEUE_NAME, "default")
        yield (
            POD_GROUPS,
            PodGroup(meta, queue, gang, minimum, owner.priority_class or job.parts[0].shape.priority_class),
        )

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        """Anyone may submit to any Volcano queue, so a user's own are those that their namespace already uses."""
        ticket = job.ticket(GATE)
        used = {group.queue for group in store.all(POD_GROUPS) if group.meta.namespace == job.namespace}
        return sorted(used - {ticket.queue}) if ticket else ()

    def job_actions(self, store: Store, job: Job) -> Iterable[Action]:
        return actions.job_actions(job)

    def queue_actions(self, queue: Queue) -> Iterable[Action]:
        return actions.queue_actions(queue)


def _guessed_pods(group: PodGroup) -> tuple[PodSet, ...]:
    """With no owner to read, its minimum is spread evenly: no real pod set has a smaller largest pod."""
    count = max(1, group.min_member)
    each = {resource: amount // count for resource, amount in (group.min_resources or {}).items()}
    return (PodSet("", shape_asking(each, {}), count, count),)
