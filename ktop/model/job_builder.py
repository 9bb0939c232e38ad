"""Makes one job out of an owner and everything beneath it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.event import Event
from ktop.kube.meta import RECENT, Labels, Meta, Ref, Stored, latest, shared
from ktop.kube.owner import Locks, Owner, OwnerKind, PodSet
from ktop.kube.owners import JOBS, REPLICA_SETS
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import Amounts
from ktop.kube.refusal import parse_refusal
from ktop.kube.shape import PodBatch, Shape, requests_of
from ktop.model import lifecycle
from ktop.model.as_created import as_admitted, tolerating
from ktop.model.devices.job_devices import with_devices
from ktop.model.job import DRAFT, AdmissionStatus, Family, Job, Members, ReplicaStatus
from ktop.model.launches import is_launch
from ktop.model.lifecycle import Gathered
from ktop.model.node_changes import scale_up
from ktop.model.owners import OwnerGraph
from ktop.model.people import UserRule, name_stem
from ktop.model.references import needed_references
from ktop.model.refusals import StandingRefusal, standing_refusal
from ktop.model.replicas import (
    WORKERS,
    ReplicaCounter,
    refused_replicas,
    unseen_replicas,
    unsized_replicas,
    with_gang,
)
from ktop.model.store import Store
from ktop.model.system import JobObjects, System

_NO_LOCKS = Locks()


class _Size(NamedTuple):
    requests: Amounts
    signature: tuple[Any, ...]
    """Equal for jobs that ask the same, which makes them one family."""


@lru_cache(maxsize=RECENT)
def _size(pod_sets: tuple[PodSet, ...]) -> _Size:
    signature = sorted((tuple(sorted(pods.shape.requests.items())), pods.count) for pods in pod_sets)
    return _Size(requests_of(PodBatch(pods.shape, pods.count) for pods in pod_sets), tuple(signature))


class JobBuilder:
    def __init__(self, store: Store, graph: OwnerGraph, systems: Sequence[System], users: UserRule) -> None:
        self._store = store
        self._graph = graph
        self._systems = systems
        self._users = users
        self._owner_kinds = {(kind.group, kind.name): kind for kind in store.kinds if isinstance(kind, OwnerKind)}
        self._remote_managers = {name for system in systems for name in system.remote_managers}
        self._as_admitted = lru_cache(maxsize=RECENT)(partial(as_admitted, store))

    def forget_defaults(self) -> None:
        self._as_admitted.cache_clear()

    def build(self, uid: str, now: float) -> Job | None:
        """None if the uid is not that of a job, or is no longer."""
        if self._graph.root_of(uid) != uid or not (found := self._gather(uid)):
            return None
        objects = JobObjects(
            meta=found.meta, owner=found.top, pods=found.pods, system_objects=found.system_objects, events=found.events
        )
        found.admissions = tuple(filter(None, (system.admission(self._store, objects) for system in self._systems)))
        refusal = standing_refusal(found, self._graph, self._is_known_to_be_deleted(found), now)
        if not (found.top or found.pods or found.system_objects or refusal):
            return None
        job = with_devices(self._store, self._job(found, self._replicas(found, refusal), refusal))
        is_scaled_to_nothing = job.ends is False and not (job.replicas or job.outcome or found.pods)
        if is_scaled_to_nothing:
            return None
        references = needed_references(job)
        return replace(job, references=references) if references else job

    def _job(self, found: Gathered, replicas: Sequence[ReplicaStatus], refusal: StandingRefusal | None) -> Job:
        top, pods, admissions = found.top, found.pods, found.admissions
        run = lifecycle.run_of(found, replicas, refusal.message if refusal else None)
        if run.outcome:
            replicas = ()
        pod_sets = self._pod_sets(found, replicas)
        ref = next((admission.alias for admission in admissions if admission.alias), found.ref)
        user = self._users.user_in(_places_that_may_name_a_user(found))
        unplaced = [pod for pod in pods if not pod.node and pod.live]
        live = Counter(pod.shape for pod in pods if pod.live)
        lacks_pods = any(each.created < each.count for each in replicas)
        lacks_a_claim = refusal is not None and refusal.of == "claim" and not run.outcome
        return Job(
            ref=ref,
            namespace=found.meta.namespace,
            labels=found.meta.labels,
            user=user,
            family=self._family(found.meta, ref, user, pod_sets),
            ends=lifecycle.ends(found),
            state=run.state,
            outcome=run.outcome,
            trouble=run.trouble,
            failure=next((pod.failure for pod in reversed(pods) if pod.failure), None),
            suspended=bool(top and top.suspended),
            created=found.meta.created,
            since=run.since,
            started=run.started,
            finished=run.finished,
            deadline=run.deadline,
            time_limit=run.time_limit,
            last_failure=max((pod.finished for pod in pods if pod.phase == "Failed"), default=0),
            progress=lifecycle.progress(top, pod_sets),
            pod_sets=pod_sets,
            requests=_size(pod_sets).requests,
            replicas=shared(tuple(replicas)),
            together=_runs_together(found, replicas),
            live=shared(tuple(PodBatch(shape, count) for shape, count in live.items())),
            gates=tuple(sorted({gate for pod in unplaced for gate in pod.gates})),
            refusal=refusal.message if refusal and (lacks_pods or lacks_a_claim) else None,
            unschedulable=latest(pod.unschedulable for pod in unplaced),
            scale_up=scale_up(found.events, unplaced),
            nominated=any(pod.nominated for pod in unplaced),
            eviction=run.eviction,
            admissions=admissions,
            system_objects=tuple(found.system_objects),
            runs_elsewhere=self._runs_elsewhere(top),
            draft=found.ref.uid.startswith(DRAFT),
            members=self._members(found),
            locks=top.locks if top else _NO_LOCKS,
            awaited_tasks=found.awaited_tasks,
        )

    def _runs_elsewhere(self, owner: Owner | None) -> bool:
        return owner is not None and owner.managed_by in self._remote_managers

    def _family(self, meta: Meta, ref: Ref, user: str, pod_sets: tuple[PodSet, ...]) -> Family:
        launcher = meta.owner
        # A launcher that is itself a job launches its different steps, and not runs of one job.
        if launcher and self._graph.is_launcher(launcher) and (launcher.group, launcher.kind) not in self._owner_kinds:
            return shared(Family(meta.namespace, user, launcher.name))
        return shared(Family(meta.namespace, user, name_stem(ref.name, meta.prefix), _size(pod_sets).signature))

    def _members(self, found: Gathered) -> Members:
        others: list[Stored] = [owner for owner in found.owners if owner is not found.top]
        others += found.system_objects
        return Members(
            kind=found.kind,
            owner=found.top,
            pods=tuple(found.pods),
            events=tuple(found.events),
            others=tuple((self._graph.kinds[record.meta.uid], record) for record in others),
        )

    def _gather(self, uid: str) -> Gathered | None:
        records = sorted(self._graph.beneath(uid), key=lambda record: (record.meta.created, record.meta.name))
        if root := self._graph.records.get(uid):
            kind = self._graph.kinds.get(uid, PODS)
            ref, meta = Ref(uid, kind.group, kind.name, root.meta.name), root.meta
            records.insert(0, root)
        elif named := self._as_named_by(uid, records):
            ref, meta = named
        else:
            return None
        found = Gathered(
            ref, meta, kind=self._owner_kinds.get((ref.group, ref.kind)), top=root if isinstance(root, Owner) else None
        )
        for record in records:
            found.add(record)
        if found.top and self._graph.is_launcher(ref):
            found.tasks = [task for task in self._graph.launched_by(uid) if isinstance(task, Owner)]
            found.tasks.sort(key=lambda task: (task.meta.created, task.meta.name))
            found.awaited_tasks = () if found.top.ending else self._awaited_tasks(found.tasks)
        return found

    def _awaited_tasks(self, tasks: Sequence[Owner]) -> tuple[str, ...]:
        unfinished = [task for task in tasks if not task.ending]
        return tuple(task.meta.uid for task in unfinished) if all(map(self._task_waits, unfinished)) else ()

    def _task_waits(self, task: Owner) -> bool:
        pods = [child for child in self._graph.beneath(task.meta.uid) if isinstance(child, Pod) and child.live]
        if pods:
            return not any(pod.node for pod in pods)
        return task.is_pending or not task.started

    def _as_named_by(self, uid: str, records: Sequence[Stored]) -> tuple[Ref, Meta] | None:
        """An owner that ktop cannot read is known by its children's references to it, and by its oldest child."""
        owners = map(self._graph.owner_of, records)
        if not (ref := next((owner for owner in owners if owner and owner.uid == uid), None)):
            return None
        oldest = next((record for record in records if not isinstance(record, Event)), records[0]).meta
        return ref, Meta(
            namespace=oldest.namespace,
            name=ref.name,
            uid=uid,
            created=oldest.created,
            labels=oldest.labels,
            annotations=oldest.annotations,
        )

    def _is_known_to_be_deleted(self, found: Gathered) -> bool:
        """Events outlive their objects."""
        kind = PODS if (found.ref.group, found.ref.kind) == (PODS.group, PODS.name) else found.kind
        if found.top or found.bare_pod or kind is None:
            return False
        is_in_sight = self._store.has_seen if kind.optional else self._store.knows
        return is_in_sight(kind, found.meta.namespace)

    def _completed(self, namespace: str, shape: Shape) -> Shape:
        """Namespaces differ only by their LimitRanges, so those without any share one answer."""
        has_own_defaults = self._store.has(LIMIT_RANGES, "namespace", namespace)
        return self._as_admitted(namespace if has_own_defaults else "", shape)

    def _sees_pods(self, found: Gathered) -> bool:
        needed = (PODS, JOBS, REPLICA_SETS) if found.kind and found.kind.delegates else (PODS,)
        is_readable = all(self._store.knows(kind, found.meta.namespace) for kind in needed)
        return is_readable and not self._runs_elsewhere(found.top)

    def _replicas(self, found: Gathered, refusal: StandingRefusal | None) -> list[ReplicaStatus]:
        sees_pods = self._sees_pods(found)
        tolerations = tuple(toleration for admission in found.admissions for toleration in admission.tolerations)
        replicas = []
        for each in self._counted_replicas(found, refusal, sees_pods):
            is_template = not (sees_pods and each.created) and not each.guessed
            shape = self._completed(found.meta.namespace, each.shape) if is_template else each.shape
            replicas.append(replace(each, shape=tolerating(shape, tolerations) if tolerations else shape))
        if gang := next((admission for admission in found.admissions if admission.gang > 1), None):
            succeeded = sum(1 for pod in found.pods if pod.phase == "Succeeded")
            return with_gang(replicas, max(1, gang.gang - succeeded), dict(gang.gang_roles))
        if is_launch(found.ref):
            return [replace(each, minimum=each.count) for each in replicas]
        return replicas

    def _counted_replicas(
        self, found: Gathered, refusal: StandingRefusal | None, sees_pods: bool
    ) -> list[ReplicaStatus]:
        """From its owners if they say what they want; else from its queueing system's objects, or from its refusal."""
        is_held_back = bool(refusal) or found.is_held_back
        counter = ReplicaCounter(
            self._graph,
            sees_pods=sees_pods,
            is_held_back=is_held_back,
            is_said_to_run=any(admission.running for admission in found.admissions),
        )
        replicas = counter.under(found.ref.uid)
        states_its_size = bool(found.top and found.top.pod_sets)
        if not (replicas or found.pods or states_its_size):
            for pod_set in _first_pod_sets(found.admissions):
                running = 0 if sees_pods or is_held_back else pod_set.count
                replicas.append(unseen_replicas(pod_set, created=running, placed=running))
        if all(each.created == each.count for each in replicas):
            replicas += _unstated_replicas(found, refusal, replicas)
        return replicas

    def _pod_sets(self, found: Gathered, replicas: Sequence[ReplicaStatus]) -> tuple[PodSet, ...]:
        """Its full size, from the outermost object that states one."""
        stated = found.top.pod_sets if found.top else ()
        if not stated and (found.top or not found.pods):
            stated = _first_pod_sets([*found.admissions, *found.owners])
        if stated:
            namespace = found.meta.namespace
            return shared(tuple(replace(pods, shape=self._completed(namespace, pods.shape)) for pods in stated))
        if replicas:
            return tuple(PodSet(each.name, each.shape, each.count, each.minimum) for each in replicas)
        return tuple(PodSet("", shape, count) for shape, count in Counter(pod.shape for pod in found.pods).items())


def _unstated_replicas(
    found: Gathered, refusal: StandingRefusal | None, stated: Sequence[ReplicaStatus]
) -> list[ReplicaStatus]:
    """A pod that no spec asks for, and that the job is nevertheless known to wait for."""
    top = found.top
    if refusal and refusal.of != "claim":
        refused = refused_replicas(parse_refusal(refusal.message.text))
        has_workers = any(each.name == WORKERS for each in stated)
        if has_workers or refusal.of == "worker":
            return [replace(refused, name=WORKERS, minimum=0 if has_workers else 1)]
        if not (top and top.pod_sets):
            return [refused]
    if found.awaited_tasks or (top and top.locks.awaited):
        return [unsized_replicas()]
    return []


def _runs_together(found: Gathered, replicas: Sequence[ReplicaStatus]) -> bool:
    if (found.kind and found.kind.together) or any(admission.gang > 1 for admission in found.admissions):
        return True
    return is_launch(found.ref) or any(each.name == WORKERS for each in replicas)


def _first_pod_sets(sources: Sequence[AdmissionStatus | Owner]) -> tuple[PodSet, ...]:
    return next((source.pod_sets for source in sources if source.pod_sets), ())


def _places_that_may_name_a_user(found: Gathered) -> Iterator[Labels]:
    """Nearest to the submitter first."""
    yield from (found.meta.labels, found.meta.annotations)
    yield from (owner.tags for owner in found.owners)
    for record in (*found.pods[:1], *found.system_objects):
        yield from (record.meta.labels, record.meta.annotations)
