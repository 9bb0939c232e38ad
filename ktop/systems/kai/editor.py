"""What a what-if can change in KAI."""

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, get_args

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.kind import Kind
from ktop.kube.meta import count_in
from ktop.kube.patches import Document, Path
from ktop.kube.quantity import is_unlimited
from ktop.model.editor import Editor, QuotaLine
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import Shortage
from ktop.model.store import Store
from ktop.model.system import KindAndRecord
from ktop.systems.kai import controllers, names
from ktop.systems.kai.gang_builder import gangs_of
from ktop.systems.kai.ledger import Bound
from ktop.systems.kai.pod_group import POD_GROUPS, pod_groups_of
from ktop.systems.kai.quantities import RESOURCES, SPEC_UNITS, sum_of
from ktop.systems.kai.queue import QUEUES, SPEC_KEYS, KaiQueue
from ktop.systems.kai.tree import Tree


class KaiEditor(Editor):
    # Changing a job

    def queues_for(self, store: Store, job: Job) -> Sequence[str] | None:
        """Only a queue with no children takes jobs, and only from its own node pool."""
        if not (groups := pod_groups_of(store, job.system_objects, job.members.pods)):
            return ()
        return Tree(store, groups[-1].pool).leaves if store.knows(QUEUES) else None

    def set_queue(self, job: Job, document: Document, queue: str) -> None:
        document["metadata"]["labels"][names.QUEUE_LABEL] = queue

    def priority_classes(self, job: Job) -> Kind[Any] | None:
        return PRIORITY_CLASSES if job.admission(names.NAME) else None

    def set_priority_class(self, document: Document, name: str) -> None:
        """This label outweighs the class of the pods."""
        document["metadata"]["labels"][names.PRIORITY_LABEL] = name

    def follow_size(self, document: Document, before: int, after: int) -> None:
        annotations = document["metadata"]["annotations"]
        stated = count_in(annotations.get(names.MIN_MEMBER_ANNOTATION, ""))
        if stated is not None:
            gang = after if stated == before else min(stated, after)
            annotations[names.MIN_MEMBER_ANNOTATION] = str(gang)

    def mutable_fields(self, job: Job, fields: AbstractSet[Path]) -> AbstractSet[Path]:
        return set() if job.admission(names.NAME) else fields  # Its PodGroup follows its pods, and they stay.

    # Playing the part of its controllers

    def resubmitted(self, store: Store, before: Job, job: Job) -> Iterator[KindAndRecord]:
        if not controllers.is_sent_to_kai(store, job) and not before.admission(names.NAME):
            return
        if old := pod_groups_of(store, before.system_objects, before.members.pods):
            yield POD_GROUPS, controllers.pod_group_like(store, old[-1], before, job)
        else:
            yield POD_GROUPS, controllers.pod_group_for(store, job)

    # Changing a quota. Each resource has two amounts, which take the place of flavors: team/limit and team/quota.

    def quota_lines(self, store: Store) -> Iterator[QuotaLine]:
        for queue in store.all(QUEUES):
            for bound in get_args(Bound):
                yield from (_line(queue, bound, resource) for resource in RESOURCES)

    def quota_patch(self, store: Store, line: QuotaLine, document: Document) -> Document:
        index = RESOURCES.index(line.resource)
        in_its_units = -(-(line.amount or 0) // SPEC_UNITS[index])
        return {"spec": {"resources": {SPEC_KEYS[index]: {line.flavor: in_its_units}}}}

    # Finding remedies

    def amount_held(self, store: Store, job: Job, holder: Job, shortage: Shortage) -> int:
        return sum_of(each.gang.held for each in gangs_of(store, holder)).of(shortage.resource)

    def amount_wanted(self, store: Store, job: Job, rival: Job, shortage: Shortage) -> int:
        pods = (pod for each in gangs_of(store, rival) for pod in each.gang.pending)
        return sum_of(pod.charge for pod in pods).of(shortage.resource)

    def quotas_for(self, store: Store, job: Job, finding: Finding, shortage: Shortage) -> list[tuple[QuotaLine, int]]:
        """Every limit on its path must leave the room, and so must every quota if it is non-preemptible."""
        gang = next((each.gang for each in gangs_of(store, job) if each.gang.pending), None)
        if not gang:
            return []
        in_use = {}
        for queue in reversed(controllers.queues_upwards(store, gang.queue)):
            in_use[_line(queue, "limit", shortage.resource)] = queue.allocated.of(shortage.resource)
            if not gang.priority.is_preemptible:
                in_use[_line(queue, "quota", shortage.resource)] = queue.non_preemptible.of(shortage.resource)
        rooms = {line: line.amount - used for line, used in in_use.items() if line.amount is not None}
        if finding.verdict == "never":
            rooms = {line: line.amount or 0 for line in rooms}
        wanted = max(0, min(rooms.values(), default=0)) + shortage.amount
        return [(line, (line.amount or 0) + wanted - room) for line, room in rooms.items() if room < wanted]


def _line(queue: KaiQueue, bound: Bound, resource: str) -> QuotaLine:
    amount = (queue.limit if bound == "limit" else queue.quota).of(resource)
    return QuotaLine(QUEUES, "", queue.meta.name, bound, resource, None if is_unlimited(amount) else amount)
