"""KAI, as the monitor sees it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.event import EventFilter
from ktop.kube.kind import Kind
from ktop.kube.meta import Ref, Stored
from ktop.kube.pod import Pod
from ktop.model.job import AdmissionStatus, Job
from ktop.model.node_changes import changes_node_room
from ktop.model.store import Edit, Store
from ktop.model.system import EVERY_SCOPE, Context, JobObjects, Judgement, KindAndRecord, Scope, System
from ktop.systems.kai import controllers, names
from ktop.systems.kai.admission import admission_status
from ktop.systems.kai.editor import KaiEditor
from ktop.systems.kai.judge import judge_pool
from ktop.systems.kai.pod_group import POD_GROUPS, PodGroup, pod_groups_of
from ktop.systems.kai.queue import QUEUES, KaiQueue
from ktop.systems.kai.shard import SHARDS
from ktop.systems.kai.wording import WORDING


class Kai(System):
    """Each node pool has a scheduler of its own, and so is a scope, which goes by the pool's name."""

    name = names.NAME
    wording = WORDING
    editor = KaiEditor()
    kinds = (QUEUES, POD_GROUPS, SHARDS)
    annotations = frozenset(
        {
            names.GROUP_NAME_ANNOTATION,
            names.MIN_MEMBER_ANNOTATION,
            names.PREEMPTION_DELAY_ANNOTATION,
            names.REQUIRED_TOPOLOGY_ANNOTATION,
            names.GPU_FRACTION_ANNOTATION,
            names.GPU_MEMORY_ANNOTATION,
            names.GPU_DEVICES_ANNOTATION,
        }
    )
    events = EventFilter(kept_reasons=("Evict",))
    scheduler_names = frozenset({names.SCHEDULER_NAME})

    def adopt(self, record: Stored) -> Ref | None:
        """Bare pods and the ownerless PodGroup that they name are one job."""
        meta = record.meta
        if isinstance(record, Pod):
            name = meta.annotations.get(names.GROUP_NAME_ANNOTATION, "")
        elif isinstance(record, PodGroup):
            name = meta.name
        else:
            return None
        # A pod for which KAI made a PodGroup owns that group, and remains a job of its own.
        if not name or name == f"pg-{meta.name}-{meta.uid}":
            return None
        uid = f"{names.GROUP}/{meta.namespace}/{name}"
        return Ref(uid=uid, group=names.GROUP, kind=POD_GROUPS.name, name=name, is_pod_group=True)

    def admission(self, store: Store, objects: JobObjects) -> AdmissionStatus | None:
        return admission_status(store, objects)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        if not job.admission(self.name):
            return ()
        return sorted({group.pool for group in pod_groups_of(store, job.system_objects, job.members.pods)})

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        if edit.kind is QUEUES and edit.old and edit.new and edit.old.pool == edit.new.pool:
            return (edit.new.pool,)
        if edit.kind in (QUEUES, SHARDS):
            return (EVERY_SCOPE,)
        if edit.kind is POD_GROUPS:
            return (edit.record.pool,)
        if store.all(QUEUES) and (edit.kind is PRIORITY_CLASSES or changes_node_room(edit)):
            return self.all_scopes(store)
        return ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return {queue.pool for queue in store.all(QUEUES)}

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        return judge_pool(str(scope), jobs, context)

    def submitted(self, store: Store, job: Job, queue: str) -> Iterable[KindAndRecord]:
        if not (job.members.owner and controllers.is_sent_to_kai(store, job)):
            return ()
        group = controllers.pod_group_for(store, job)
        return [(POD_GROUPS, replace(group, queue=queue or group.queue))]

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        """Anyone may submit to any queue, so a user's own are those that their namespace already uses."""
        if not (own := pod_groups_of(store, job.system_objects, job.members.pods)):
            return ()
        used = {
            group.queue for group in store.find(POD_GROUPS, "namespace", job.namespace) if group.pool == own[-1].pool
        }
        return sorted(used - {own[-1].queue})

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        return controllers.with_present_status(store, record) if isinstance(record, KaiQueue) else record

    def recharged(self, store: Store, job: Job, sign: Literal[1, -1]) -> Iterable[KindAndRecord]:
        if not job.admission(self.name):
            return ()
        return [(QUEUES, queue) for queue in controllers.recharged_queues(store, job, sign)]
