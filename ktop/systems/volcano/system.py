"""Volcano, as the monitor sees it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.event import EventFilter
from ktop.kube.kind import Kind
from ktop.kube.meta import Ref, Stored
from ktop.kube.pod import Pod
from ktop.model.job import AdmissionStatus, Job
from ktop.model.node_changes import changes_node_room
from ktop.model.queues import Queue
from ktop.model.store import Edit, Store
from ktop.model.system import Action, Context, JobObjects, Judgement, KindAndRecord, Scope, System
from ktop.systems.volcano import actions, controllers, names
from ktop.systems.volcano.admission import admission_status
from ktop.systems.volcano.config import CONFIGS
from ktop.systems.volcano.editor import VolcanoEditor
from ktop.systems.volcano.judge import judge_volcano
from ktop.systems.volcano.pod_group import POD_GROUPS, PodGroup, missing_group_of
from ktop.systems.volcano.queue import QUEUES, VolcanoQueue
from ktop.systems.volcano.vcjob import JOBS
from ktop.systems.volcano.wording import WORDING

# Every queue's share depends on all the others, so they are all judged together.
_ONLY_SCOPE: Scope = names.NAME


class Volcano(System):
    name = names.NAME
    wording = WORDING
    editor = VolcanoEditor()
    kinds = (QUEUES, POD_GROUPS, JOBS, CONFIGS)
    annotations = frozenset(
        {
            names.GROUP_NAME_ANNOTATION,
            names.QUEUE_NAME_ANNOTATION,
            names.MIN_MEMBER_ANNOTATION,
            names.PREEMPTABLE_ANNOTATION,
        }
    )
    events = EventFilter(kept_reasons=("Unschedulable", "Evict"))
    launchers = frozenset({(names.BATCH_GROUP, "CronJob")})
    scheduler_names = frozenset({names.SCHEDULER_NAME})
    shared_devices = names.SHARED_DEVICES

    def adopt(self, record: Stored) -> Ref | None:
        """Bare pods and the ownerless PodGroup that they name are one job."""
        meta = record.meta
        if isinstance(record, Pod):
            name = meta.tag(names.GROUP_NAME_ANNOTATION)
        elif isinstance(record, PodGroup):
            name = meta.name
        else:
            return None
        # A pod for which Volcano generated a PodGroup owns that group, and remains a job of its own.
        if not name or name == f"podgroup-{meta.uid}":
            return None
        uid = f"{names.GROUP}/{meta.namespace}/{name}"
        return Ref(uid=uid, group=names.GROUP, kind=POD_GROUPS.name, name=name, is_pod_group=True)

    def admission(self, store: Store, objects: JobObjects) -> AdmissionStatus | None:
        return admission_status(store, objects)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return (_ONLY_SCOPE,) if job.admission(self.name) or missing_group_of(store, job.members.pods) else ()

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        if edit.kind in (QUEUES, CONFIGS):
            return (_ONLY_SCOPE,)
        if store.all(QUEUES) and (edit.kind is PRIORITY_CLASSES or changes_node_room(edit)):
            return (_ONLY_SCOPE,)
        return ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return (_ONLY_SCOPE,) if store.all(QUEUES) else ()

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        return judge_volcano(jobs, context)

    def submitted(self, store: Store, job: Job, queue: str) -> Iterable[KindAndRecord]:
        group = controllers.pod_group_for(job, queue, self.scheduler_names)
        return [(POD_GROUPS, group)] if group else []

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        """Anyone may submit to any Volcano queue, so a user's own are those that their namespace already uses."""
        admission = job.admission(self.name)
        if not admission:
            return ()
        used = {group.queue for group in store.all(POD_GROUPS) if group.meta.namespace == job.namespace}
        return sorted(used - {admission.queue})

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        if isinstance(record, VolcanoQueue):
            return controllers.with_present_status(store, record)
        return record

    def recharged(self, store: Store, job: Job, sign: Literal[1, -1]) -> Iterable[KindAndRecord]:
        return [(QUEUES, queue) for queue in controllers.recharged_queues(store, job, sign)]

    def job_actions(self, store: Store, job: Job) -> Iterable[Action]:
        return actions.job_actions(job)

    def queue_actions(self, queue: Queue) -> Iterable[Action]:
        return actions.queue_actions(queue)
