"""Kueue, as the monitor sees it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, RUNTIME_CLASSES
from ktop.kube.dra.claims import CLAIM_TEMPLATES
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.event import EventFilter
from ktop.kube.kind import Kind
from ktop.kube.meta import Ref, Stored
from ktop.kube.node import NAMESPACES
from ktop.kube.pod import PODS, Pod
from ktop.kube.requests import Poll
from ktop.model.job import AdmissionStatus, Job
from ktop.model.node_changes import changes_node_room
from ktop.model.placement import NodePool
from ktop.model.queues import Queue, QueueKey
from ktop.model.store import Edit, Store
from ktop.model.system import EVERY_SCOPE, Action, Context, JobObjects, Judgement, KindAndRecord, Scope, System
from ktop.systems.kueue import actions, names
from ktop.systems.kueue.admission import admission_status, pod_group_ref
from ktop.systems.kueue.admission_block import changes_admission_block
from ktop.systems.kueue.checks import ADMISSION_CHECKS
from ktop.systems.kueue.config import CONFIGS
from ktop.systems.kueue.drafts import draft_workload
from ktop.systems.kueue.editor import KueueEditor
from ktop.systems.kueue.judge import judge_tree
from ktop.systems.kueue.objects import (
    CLUSTER_QUEUES,
    COHORTS,
    FLAVORS,
    LOCAL_QUEUES,
    WORKLOAD_PRIORITY_CLASSES,
    ClusterQueue,
    LocalQueue,
)
from ktop.systems.kueue.positions import position_polls
from ktop.systems.kueue.recharge import recharged_queues
from ktop.systems.kueue.topology.changes import scopes_touched_on_nodes
from ktop.systems.kueue.topology.eligibility import levels_of
from ktop.systems.kueue.topology.kind import TOPOLOGIES
from ktop.systems.kueue.topology.request import TOPOLOGY_ANNOTATIONS
from ktop.systems.kueue.tree import (
    Root,
    cluster_queue_behind,
    cluster_queue_of,
    cohort_root,
    is_root,
    job_root,
    queue_root,
    roots_with_waiters,
)
from ktop.systems.kueue.visibility import PENDING_WORKLOADS
from ktop.systems.kueue.wording import WORDING
from ktop.systems.kueue.workload import WORKLOADS, current_workloads


class Kueue(System):
    name = names.NAME
    wording = WORDING
    editor = KueueEditor()
    kinds = (
        CLUSTER_QUEUES,
        LOCAL_QUEUES,
        COHORTS,
        FLAVORS,
        TOPOLOGIES,
        WORKLOADS,
        WORKLOAD_PRIORITY_CLASSES,
        ADMISSION_CHECKS,
        CONFIGS,
        PENDING_WORKLOADS,
        NAMESPACES,
    )
    annotations = frozenset(
        {
            names.QUEUE_NAME,
            names.POD_GROUP_NAME,
            names.POD_GROUP_TOTAL_COUNT,
            names.IS_GROUP_WORKLOAD,
            names.JOB_MIN_PARALLELISM,
            names.SLICE_REPLACEMENT_FOR,
            *TOPOLOGY_ANNOTATIONS,
        }
    )
    # A Workload's events only repeat its conditions.
    events = EventFilter(
        routine_reasons=("CreatedWorkload", "FinishedWorkload"),
        ignored_kinds=((names.GROUP, "Workload"),),
    )
    remote_managers = (names.MULTIKUEUE,)

    # Assembling jobs

    def adopt(self, record: Stored) -> Ref | None:
        if not isinstance(record, Pod):
            return None
        name = record.meta.tag(names.POD_GROUP_NAME)
        return pod_group_ref(f"{names.GROUP}/{record.meta.namespace}/{name}", name) if name else None

    def admission(self, store: Store, objects: JobObjects) -> AdmissionStatus | None:
        return admission_status(store, objects)

    # Judging them

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        admission = job.admission(self.name)
        if not admission:
            return ()
        cluster_queues = {cluster_queue_of(store, workload) for workload in current_workloads(job)}
        if not cluster_queues:
            cluster_queues = {cluster_queue_behind(store, job.namespace, admission.queue)}
        return sorted({job_root(store, name, job.namespace) for name in cluster_queues})

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        if edit.kind in (CLUSTER_QUEUES, LOCAL_QUEUES, COHORTS):
            return (_scope_of_changed_queue(store, edit),)
        if edit.kind is PENDING_WORKLOADS:
            meta = edit.record.meta
            local = store.get(LOCAL_QUEUES, meta.name, meta.namespace)
            return (queue_root(store, local.cluster_queue if local else meta.name),)
        if edit.kind is NAMESPACES:
            return _scopes_in_namespace(store, edit.record.meta.name)
        if edit.kind in (LIMIT_RANGES, CLAIM_TEMPLATES):
            return _scopes_in_namespace(store, edit.record.meta.namespace)
        if edit.kind in (FLAVORS, TOPOLOGIES, ADMISSION_CHECKS, CONFIGS, RUNTIME_CLASSES, DEVICE_CLASSES):
            return (EVERY_SCOPE,)
        if edit.kind is WORKLOADS:
            blocks_or_frees_all = changes_admission_block(store, edit)
            return _scopes_with_waiters(store) if blocks_or_frees_all else scopes_touched_on_nodes(store, edit)
        # Without a topology, only the pods of services change the room that a flavor's nodes have in the end.
        is_passing_pod = edit.kind is PODS and not edit.record.shape.restarts_always
        if not is_passing_pod and changes_node_room(edit):
            return _scopes_with_waiters(store)
        return scopes_touched_on_nodes(store, edit)

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        yield from (cohort_root(store, cohort.meta.name) for cohort in store.all(COHORTS))
        yield from (queue_root(store, queue.meta.name) for queue in store.all(CLUSTER_QUEUES))
        yield from (queue_root(store, local.cluster_queue) for local in store.all(LOCAL_QUEUES))

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        assert isinstance(scope, Root)
        return judge_tree(scope, jobs, context) if is_root(context.store, scope) else Judgement()

    def pools(self, store: Store) -> Mapping[str, NodePool]:
        return {
            each.meta.name: replace(each.pool, levels=levels_of(store, each.meta.name)) for each in store.all(FLAVORS)
        }

    def polls(self, store: Store, queue: QueueKey) -> Iterable[Poll]:
        return position_polls(store, queue)

    # Playing the part of its controllers, in a fork

    def submitted(self, store: Store, job: Job, queue: str) -> Iterator[KindAndRecord]:
        if workload := draft_workload(store, job, queue):
            yield WORKLOADS, workload

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        admission = job.admission(self.name)
        if not admission:
            return []
        local_queues = store.find(LOCAL_QUEUES, "namespace", job.namespace)
        return [local.meta.name for local in local_queues if local.meta.name != admission.queue]

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        if not isinstance(record, ClusterQueue | LocalQueue):
            return record
        existing = store.get(kind, record.meta.name, record.meta.namespace)
        if not existing:
            return record
        # Kueue decides afresh whether a changed queue is active, and so does ktop.
        return replace(record, status=replace(existing.status, inactive=None, is_of_old_spec=True))

    def recharged(self, store: Store, job: Job, sign: Literal[1, -1]) -> Iterable[KindAndRecord]:
        return recharged_queues(store, job, sign)

    # Acting

    def job_actions(self, store: Store, job: Job) -> Iterable[Action]:
        return actions.job_actions(store, job)

    def queue_actions(self, queue: Queue) -> Iterable[Action]:
        return actions.queue_actions(queue)


def _scope_of_changed_queue(store: Store, edit: Edit) -> Scope:
    """A queue or cohort that comes, goes or moves may join or split trees."""
    old, new = edit.old, edit.new
    if not old or not new:
        return EVERY_SCOPE
    if edit.kind is COHORTS and old.parent == new.parent:
        return cohort_root(store, new.meta.name)
    if edit.kind is CLUSTER_QUEUES and old.cohort == new.cohort:
        return queue_root(store, new.meta.name)
    if edit.kind is LOCAL_QUEUES and old.cluster_queue == new.cluster_queue:
        return queue_root(store, new.cluster_queue)
    return EVERY_SCOPE


def _scopes_in_namespace(store: Store, namespace: str) -> set[Root]:
    return {queue_root(store, local.cluster_queue) for local in store.find(LOCAL_QUEUES, "namespace", namespace)}


def _scopes_with_waiters(store: Store) -> set[Root]:
    return roots_with_waiters(store, store.all(CLUSTER_QUEUES))
