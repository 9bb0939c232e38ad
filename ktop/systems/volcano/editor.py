"""What a what-if can change in Volcano."""

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import Any

from msgspec.structs import replace

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.kubectl import written_quantity
from ktop.kube.meta import Meta
from ktop.kube.node import NODES
from ktop.kube.patches import ANY_ITEM, Document, Path
from ktop.kube.quantity import UNLIMITED
from ktop.kube.requests import Write
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.editor import Editor, QuotaLine
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import Shortage
from ktop.model.replicas import with_gang
from ktop.model.store import Store
from ktop.model.system import KindAndRecord
from ktop.systems.volcano.controllers import pod_group_for
from ktop.systems.volcano.names import NAME, QUEUE_NAME_ANNOTATION, ROOT
from ktop.systems.volcano.pod_group import POD_GROUPS, PodGroup, pod_groups_of
from ktop.systems.volcano.queue import QUEUES, VolcanoQueue, ancestry_of
from ktop.systems.volcano.vcjob import JOBS

# Its webhook refuses a change to any other field of a Job's spec.
_MUTABLE_IN_A_JOB = {
    ("spec", "minAvailable"),
    ("spec", "priorityClassName"),
    ("spec", "tasks", ANY_ITEM, "replicas"),
    ("spec", "tasks", ANY_ITEM, "minAvailable"),
}


class VolcanoEditor(Editor):
    short_names = {"q": QUEUES, "pg": POD_GROUPS}

    # Changing a job

    def queues_for(self, store: Store, job: Job) -> Sequence[str] | None:
        """Only a queue with no children takes jobs, and only from Volcano's own scheduler."""
        if not job.admission(NAME):
            return ()
        if not store.knows(QUEUES):
            return None
        parents = {ROOT, *(queue.parent for queue in store.all(QUEUES))}
        return [queue.meta.name for queue in store.all(QUEUES) if queue.meta.name not in parents]

    def set_queue(self, job: Job, document: Document, queue: str) -> None:
        if job.members.kind is JOBS:
            document["spec"]["queue"] = queue
        else:
            document["metadata"]["annotations"][QUEUE_NAME_ANNOTATION] = queue

    def priority_classes(self, job: Job) -> Kind[Any] | None:
        return PRIORITY_CLASSES if job.members.kind is JOBS else None

    def set_priority_class(self, document: Document, name: str) -> None:
        document["spec"]["priorityClassName"] = name

    def mutable_fields(self, job: Job, fields: AbstractSet[Path]) -> AbstractSet[Path]:
        if job.members.kind is JOBS:
            return _MUTABLE_IN_A_JOB
        return set() if job.admission(NAME) else fields  # Its PodGroup would keep the old size.

    # Playing the part of its controllers

    def resubmitted(self, store: Store, before: Job, job: Job) -> Iterator[KindAndRecord]:
        old = next(reversed(pod_groups_of(store, before.system_objects, before.members.pods)), None)
        if old and not old.meta.owner and not before.ref.is_pod_group:
            # It was made by hand, so it keeps its size. Until the job has pods again, only ownership ties the two.
            yield POD_GROUPS, replace(old, meta=replace(old.meta, owner=job.ref), phase="Pending", conditions=())
        elif old and job.members.kind is not JOBS:
            yield POD_GROUPS, _made_like(old, before, job)
        elif group := pod_group_for(job, queue="", scheduler_names=frozenset({NAME})):
            yield POD_GROUPS, group

    def commanded(self, store: Store, write: Write) -> Iterator[KindAndRecord]:
        queue = store.get(QUEUES, write.subject.name)
        action = write.body.get("action")
        if queue and action == "CloseQueue":
            yield QUEUES, replace(queue, status=replace(queue.status, state="Closed"))
        if not queue or action != "OpenQueue":
            return
        parent = store.get(QUEUES, queue.parent)
        if parent and not parent.is_open:
            raise KtopError(f"Volcano opens no queue whose parent is closed. Give --resume {queue.parent} first.")
        yield QUEUES, replace(queue, status=replace(queue.status, state="Open"))

    # Changing a quota

    def quota_lines(self, store: Store) -> Iterator[QuotaLine]:
        """A queue's quota is its capability, which may also be set for a resource that has none yet."""
        offered = {"cpu", "memory", *(resource for node in store.all(NODES) for resource in node.when_healthy)}
        for queue in store.all(QUEUES):
            for resource in sorted({*offered, *queue.capability, *queue.allocated} - {"pods"}):
                yield QuotaLine(QUEUES, "", queue.meta.name, "", resource, queue.capability.get(resource))

    def quota_patch(self, store: Store, line: QuotaLine, document: Document) -> Document:
        queues = {queue.meta.name: queue for queue in store.all(QUEUES)}
        amount = line.amount or 0
        if refusal := _refusal_of(queues, line.name, line.resource, amount):
            raise KtopError(f"Volcano refuses a capability of {line.resource} in {line.name} that is {refusal}.")
        return {"spec": {"capability": {line.resource: written_quantity(line.resource, amount)}}}

    # Finding remedies

    def amount_held(self, store: Store, job: Job, holder: Job, shortage: Shortage) -> int:
        """A PodGroup that is enqueued has room reserved, even before it has pods."""
        groups = pod_groups_of(store, holder.system_objects, holder.members.pods)
        enqueued = [group for group in groups if group.phase in ("Inqueue", "Running")]
        reserved = sum((group.min_resources or {}).get(shortage.resource, 0) for group in enqueued)
        placed = requests_of(PodBatch(each.shape, each.placed) for each in holder.replicas)
        return max(reserved, placed.get(shortage.resource, 0)) if holder.state != "finished" else 0

    def quotas_for(self, store: Store, job: Job, finding: Finding, shortage: Shortage) -> list[tuple[QuotaLine, int]]:
        """From the top down, since no queue's capability may exceed that of a queue above it."""
        queues = {queue.meta.name: queue for queue in store.all(QUEUES)}
        name, resource = shortage.where, shortage.resource
        if name == ROOT or name not in queues or resource not in queues[name].capability:
            return []
        amount = queues[name].capability[resource] + shortage.amount
        if finding.verdict == "never":
            amount = shortage.need or 0  # The rest of the shortage, if any, is in the nodes.
        raised = []
        for level in reversed(ancestry_of(name, queues)):
            present = queues[level].capability.get(resource, UNLIMITED)
            if level != ROOT and present < amount:
                raised.append((QuotaLine(QUEUES, "", level, "", resource, present), amount))
        return raised


def _refusal_of(queues: dict[str, VolcanoQueue], name: str, resource: str, capability: int) -> str:
    """What its webhook has against that capability, and the way round it."""
    if capability < queues[name].deserved.get(resource, 0):
        return "below what the queue deserves. Lower that first, with --patch"
    for above in ancestry_of(name, queues)[1:]:
        if above != ROOT and capability > queues[above].capability.get(resource, UNLIMITED):
            return f"above that of {above}. Raise that first, with another --quota"
    return ""


def _made_like(old: PodGroup, before: Job, job: Job) -> PodGroup:
    """Whoever made the old PodGroup, such as a training operator, is taken to make the new one by the same rule."""
    pods_before, pods = (sum(each.count for each in side.replicas) for side in (before, job))
    min_member = pods if old.min_member >= pods_before > 1 else min(old.min_member, pods)
    minimum = [PodBatch(each.shape, each.minimum) for each in with_gang(job.replicas, min_member, {})]
    classes = [next((each.shape.priority_class for each in side.replicas), "") for side in (before, job)]
    queues = [_annotated_queue(side) for side in (before, job)]
    return replace(
        old,
        meta=Meta(job.namespace, old.meta.name, old.meta.uid, created=job.created, owner=job.ref),
        queue=old.queue if queues[0] == queues[1] else queues[1],
        min_member=min_member,
        min_task_member=old.min_task_member if pods == pods_before else {},
        min_resources=None if old.min_resources is None else requests_of(minimum),
        priority_class=old.priority_class if classes[0] == classes[1] else classes[1],
        phase="Pending",
        conditions=(),
    )


def _annotated_queue(job: Job) -> str:
    members = job.members
    if members.owner:
        return members.owner.meta.tag(QUEUE_NAME_ANNOTATION) or members.owner.tags.get(QUEUE_NAME_ANNOTATION, "")
    return next((pod.meta.tag(QUEUE_NAME_ANNOTATION) for pod in members.pods), "")
