"""Kueue, as the monitor sees it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES
from ktop.kube.kind import Kind
from ktop.kube.meta import Labels, Meta, Ref, Stored
from ktop.kube.node import NAMESPACES
from ktop.kube.owner import Ending, PodSet
from ktop.kube.pod import Pod
from ktop.kube.references import Reference
from ktop.kube.requests import Poll
from ktop.kube.selectors import TOLERATE_ALL, Toleration
from ktop.model.job import Job, Ticket
from ktop.model.jobs import DRAFT
from ktop.model.queues import Queue, QueueKey
from ktop.model.store import Edit, Store
from ktop.model.system import EVERY_SCOPE, Action, Applicant, Context, Judgement, Scope, System
from ktop.systems.kueue import actions
from ktop.systems.kueue.config import CONFIGS
from ktop.systems.kueue.judge import judge_tree, workloads_of
from ktop.systems.kueue.objects import (
    CLUSTER_QUEUES,
    COHORTS,
    FLAVORS,
    GROUP,
    LOCAL_QUEUES,
    PRIORITIES,
    ClusterQueue,
    LocalQueue,
)
from ktop.systems.kueue.standing import GATE
from ktop.systems.kueue.tree import Root, cluster_queue_of, cohort_root, find_tree, is_root, queue_root
from ktop.systems.kueue.visibility import POSITIONS
from ktop.systems.kueue.workload import WORKLOADS, PodGroup, Workload

QUEUE_NAME = f"{GROUP}/queue-name"
PRIORITY_CLASS = f"{GROUP}/priority-class"
_POD_GROUP = f"{GROUP}/pod-group-name"
_IS_GROUP = f"{GROUP}/is-group-workload"
_MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"


class Kueue(System):
    name = GATE
    title = "Kueue"
    kinds = (CLUSTER_QUEUES, LOCAL_QUEUES, COHORTS, FLAVORS, WORKLOADS, PRIORITIES, CONFIGS, POSITIONS, NAMESPACES)
    annotations = frozenset({QUEUE_NAME, _POD_GROUP, _IS_GROUP, _MIN_PARALLELISM})

    def adopt(self, record: Stored) -> Ref | None:
        if isinstance(record, Pod) and (name := record.meta.tag(_POD_GROUP)):
            return Ref(f"{GROUP}/{record.meta.namespace}/{name}", GROUP, "PodGroup", name)
        return None

    def ticket(self, store: Store, applicant: Applicant) -> Ticket | None:
        if not (workloads := [claim for claim in applicant.claims if isinstance(claim, Workload)]):
            return self._ticket_by_label(store, applicant)
        current = [workload for workload in workloads if workload.stage != "finished"]
        waiting = [workload for workload in current if workload.stage != "admitted"]
        first = (waiting or current or workloads[-1:])[0]
        is_group = first.meta.tag(_IS_GROUP) and not applicant.pods and not applicant.owner
        return Ticket(
            GATE,
            first.queue,
            queued=bool(waiting),
            admitted=max(workload.admitted for workload in workloads),
            message=first.message,
            eviction=first.eviction,
            ending=None if current else _ending(first),
            deadline=first.time_left,
            pod_sets=()
            if applicant.owner and applicant.owner.pod_sets
            else tuple(PodSet(s.name, s.shape, s.count) for s in first.pod_sets),
            tolerations=_flavor_tolerations(store) if waiting else (),
            conditions=first.conditions,
            alias=Ref(applicant.meta.uid, GROUP, "PodGroup", first.meta.name) if is_group else None,
        )

    def _ticket_by_label(self, store: Store, applicant: Applicant) -> Ticket | None:
        """For a job that has no Workload yet, or whose Workload cannot be read."""
        meta, is_draft = applicant.meta, applicant.meta.uid.startswith(DRAFT)
        queue = meta.tag(QUEUE_NAME) or (_default_queue(store, meta.namespace) if is_draft else "")
        if not queue or store.states[WORKLOADS].phase == "absent":
            return None
        gated = any(gate.startswith(GROUP) for pod in applicant.pods for gate in pod.gates)
        # Kueue's webhook would suspend a draft as it is created.
        if not (gated or is_draft or (applicant.owner and applicant.owner.suspended)):
            return Ticket(GATE, queue)
        # Kueue creates no Workload while the class is missing. One that already exists no longer needs the class.
        priority_class = meta.labels.get(PRIORITY_CLASS)
        lacks_workload = is_draft or store.knows(WORKLOADS, meta.namespace)
        references = (Reference(PRIORITIES, priority_class),) if priority_class and lacks_workload else ()
        return Ticket(GATE, queue, queued=True, tolerations=_flavor_tolerations(store), references=references)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        if not (ticket := job.ticket(GATE)):
            return ()
        names = {cluster_queue_of(store, workload) for workload in workloads_of(job)}
        if not names:
            local = store.get(LOCAL_QUEUES, ticket.queue, job.namespace)
            names = {local.parent if local else ""}
        return sorted({queue_root(store, name) if name else Root("Namespace", job.namespace) for name in names})

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        kind, old, new = edit
        if kind in (CLUSTER_QUEUES, LOCAL_QUEUES, COHORTS):
            if not (old and new and old.parent == new.parent):
                return (EVERY_SCOPE,)
            root_of = cohort_root if kind is COHORTS else queue_root
            return (root_of(store, new.parent if kind is LOCAL_QUEUES else new.meta.name),)
        if kind is POSITIONS:
            meta = (new or old).meta
            local = store.get(LOCAL_QUEUES, meta.name, meta.namespace)
            return (queue_root(store, local.parent if local else meta.name),)
        if kind in (NAMESPACES, LIMIT_RANGES):
            meta = (new or old).meta
            return {
                queue_root(store, q.parent) for q in store.find(LOCAL_QUEUES, "namespace", meta.namespace or meta.name)
            }
        return (EVERY_SCOPE,) if kind in (FLAVORS, CONFIGS, RUNTIME_CLASSES) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        yield from (cohort_root(store, cohort.meta.name) for cohort in store.all(COHORTS))
        yield from (queue_root(store, queue.meta.name) for queue in store.all(CLUSTER_QUEUES))
        yield from (queue_root(store, local.parent) for local in store.all(LOCAL_QUEUES))

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        assert isinstance(scope, Root)
        return judge_tree(scope, jobs, context) if is_root(context.store, scope) else Judgement()

    def neighbours(self, store: Store, job: Job) -> Collection[str] | None:
        roots = [root for root in self.scopes_of(store, job) if isinstance(root, Root)] if job.queued else []
        names = [name for root in roots for name in find_tree(store, root).queues]
        return {local.meta.namespace for name in names for local in store.find(LOCAL_QUEUES, "parent", name)}

    def pools(self, store: Store) -> Mapping[str, Labels]:
        return {flavor.meta.name: flavor.labels for flavor in store.all(FLAVORS)}

    def polls(self, store: Store, queue: QueueKey) -> Iterator[Poll]:
        if queue.system != GATE or queue.kind == "Cohort":
            return
        if queue.kind == "ClusterQueue" and store.knows(WORKLOADS):
            yield Poll(POSITIONS, "clusterqueues", "", queue.name, "pendingworkloads")
            return
        metas = (local.meta for local in store.find(LOCAL_QUEUES, "parent", queue.name))
        for namespace, name in [queue[2:]] if queue.kind == "LocalQueue" else ((m.namespace, m.name) for m in metas):
            if store.knows(WORKLOADS, namespace):
                yield Poll(POSITIONS, "localqueues", namespace, name, "pendingworkloads")

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        if not isinstance(record, ClusterQueue | LocalQueue):
            return record
        existing = store.get(kind, record.meta.name, record.meta.namespace)
        # Kueue decides afresh whether a changed queue is active, and so does ktop.
        return replace(record, status=replace(existing.status, inactive=None)) if existing else record

    def submitted(self, store: Store, job: Job, queue: str) -> Iterator[tuple[Kind[Any], Stored]]:
        owner = job.members.owner
        if not owner or store.states[WORKLOADS].phase == "absent":
            return
        tags = {**owner.tags, **owner.meta.annotations, **owner.meta.labels}
        queue = queue or tags.get(QUEUE_NAME) or _default_queue(store, job.namespace)
        priority = _priority(store, job)
        if not queue or priority is None:
            return
        minimum = int(least) if (least := tags.get(_MIN_PARALLELISM, "")).isdecimal() else None
        # Each pod of a Deployment is a workload of its own, and the first is enough to start.
        counts = [1 if job.ref.kind == "Deployment" else pods.count for pods in owner.pod_sets]
        sets = tuple(
            PodGroup(s.name, s.shape, n, min(n, minimum or n)) for s, n in zip(owner.pod_sets, counts, strict=True)
        )
        meta = Meta(job.namespace, job.uid, f"{job.uid}/workload", job.created, owner=job.ref)
        yield WORKLOADS, Workload(meta, queue, priority, sets)

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        ticket = job.ticket(GATE)
        names = (local.meta.name for local in store.find(LOCAL_QUEUES, "namespace", job.namespace))
        return [name for name in names if ticket and name != ticket.queue]

    def job_actions(self, store: Store, job: Job) -> Iterable[Action]:
        return actions.job_actions(store, job)

    def queue_actions(self, queue: Queue) -> Iterable[Action]:
        return actions.queue_actions(queue)


def _default_queue(store: Store, namespace: str) -> str:
    """A job that names no queue goes to the LocalQueue called default, if its namespace has one."""
    return "default" if store.get(LOCAL_QUEUES, "default", namespace) else ""


def _priority(store: Store, job: Job) -> int | None:
    """None if the job names a class that does not exist, since Kueue then creates no Workload."""
    kind, name = PRIORITIES, job.labels.get(PRIORITY_CLASS, "")
    if not name:
        kind, name = PRIORITY_CLASSES, job.pod_sets[0].shape.priority_class
    if found := store.get(kind, name):
        return found.value
    return None if name and store.has_seen(kind) else 0


def _ending(workload: Workload) -> Ending | None:
    finished = workload.condition("Finished")
    return (
        Ending("failed" if finished.reason.startswith("Failed") else "succeeded", finished.time) if finished else None
    )


def _flavor_tolerations(store: Store) -> tuple[Toleration, ...]:
    if not store.knows(FLAVORS):
        return TOLERATE_ALL
    flavors = sorted(
        (flavor for flavor in store.all(FLAVORS) if flavor.tolerations), key=lambda flavor: flavor.meta.name
    )
    return tuple(toleration for flavor in flavors for toleration in flavor.tolerations)
