"""Makes one job out of an owner and everything beneath it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from ktop.kube.event import Event
from ktop.kube.meta import RECENT, Labels, Meta, Ref, Stored, latest, shared
from ktop.kube.owner import Locks, Owner, OwnerKind, PodSet
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import Amounts, total
from ktop.kube.shape import PodBatch, requests_of
from ktop.model import lifecycle
from ktop.model.devices.job_devices import with_devices
from ktop.model.gang_builder import GangBuilder, JobGangs, SizedJob
from ktop.model.job import DRAFT, AdmissionStatus, Family, Job, Members
from ktop.model.job_sizer import JobSizer
from ktop.model.lifecycle import Gathered
from ktop.model.node_changes import scale_up
from ktop.model.owners import OwnerGraph
from ktop.model.people import UserRule, name_stem
from ktop.model.references import needed_references
from ktop.model.refusals import StandingRefusal, standing_refusal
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


def _requests(pod_sets: tuple[PodSet, ...], admissions: Sequence[AdmissionStatus]) -> Amounts:
    requests = _size(pod_sets).requests
    for admission in admissions:
        if admission.unstated_requests:
            requests = total([(requests, 1), (admission.unstated_requests, 1)])
    return requests


class JobBuilder:
    def __init__(self, store: Store, graph: OwnerGraph, systems: Sequence[System], users: UserRule) -> None:
        self._store = store
        self._graph = graph
        self._systems = systems
        self._users = users
        self._owner_kinds = {(kind.group, kind.name): kind for kind in store.kinds if isinstance(kind, OwnerKind)}
        self._sizer = JobSizer(store, graph, systems)
        self._gangs = GangBuilder(store, graph)
        graph.look_up_groups_in(store)

    def forget_defaults(self) -> None:
        self._sizer.forget_defaults()

    def build(self, uid: str, now: float) -> Job | None:
        """None if the uid is not that of a job, or is no longer."""
        if not (found := self._objects_of(uid)):
            return None
        refusal = self._refusal(found, now)
        # A system's object outlives its owner until it is collected, and counts only if the system still counts it.
        is_in_a_system = found.admissions or (found.system_objects and not self._is_known_to_be_deleted(found))
        if not (found.top or found.pods or is_in_a_system or refusal):
            return None
        sized = SizedJob(found, self._sizer.replicas(found, refusal))
        if self._sizer.runs_elsewhere(found.top):
            gangs = JobGangs((), sized.replicas)
        else:
            gangs = self._gangs.gangs_of(sized, partial(self._sized, now=now))
        job = with_devices(self._store, self._job(found, gangs, refusal))
        is_scaled_to_nothing = job.ends is False and not (job.replicas or job.outcome or found.pods)
        if is_scaled_to_nothing:
            return None
        references = needed_references(job, found.unplaced)
        return replace(job, references=references) if references else job

    def _objects_of(self, uid: str) -> Gathered | None:
        """With what each system makes of them."""
        if self._graph.root_of(uid) != uid or not (found := self._gather(uid)):
            return None
        objects = JobObjects(
            meta=found.meta, owner=found.top, pods=found.pods, system_objects=found.system_objects, events=found.events
        )
        found.admissions = tuple(filter(None, (system.admission(self._store, objects) for system in self._systems)))
        return found

    def _refusal(self, found: Gathered, now: float) -> StandingRefusal | None:
        return standing_refusal(found, self._graph, self._is_known_to_be_deleted(found), now)

    def _sized(self, uid: str, now: float) -> SizedJob | None:
        found = self._objects_of(uid)
        return SizedJob(found, self._sizer.replicas(found, self._refusal(found, now))) if found else None

    def _job(self, found: Gathered, gangs: JobGangs, refusal: StandingRefusal | None) -> Job:
        replicas = gangs.replicas
        top, pods, admissions = found.top, found.pods, found.admissions
        run = lifecycle.run_of(found, replicas, refusal.message if refusal else None)
        if run.outcome:
            replicas = ()
        pod_sets = self._sizer.pod_sets(found, replicas)
        ref = next((admission.alias for admission in admissions if admission.alias), found.ref)
        user = self._users.user_in(_places_that_may_name_a_user(found))
        unplaced = found.unplaced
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
            requests=_requests(pod_sets, admissions),
            replicas=shared(tuple(replicas)),
            together=gangs.together or self._sizer.runs_together(found, replicas),
            live=shared(tuple(PodBatch(shape, count) for shape, count in live.items())),
            gates=tuple(sorted({gate for pod in unplaced for gate in pod.gates})),
            refusal=refusal.message if refusal and (lacks_pods or lacks_a_claim) else None,
            unschedulable=latest(pod.unschedulable for pod in unplaced),
            scale_up=scale_up(found.events, unplaced),
            nominated=any(pod.nominated for pod in unplaced),
            eviction=run.eviction,
            admissions=admissions,
            system_objects=tuple(found.system_objects),
            runs_elsewhere=self._sizer.runs_elsewhere(top) or any(each.runs_elsewhere for each in admissions),
            draft=found.ref.uid.startswith(DRAFT),
            members=self._members(found),
            locks=top.locks if top else _NO_LOCKS,
            awaited_tasks=found.awaited_tasks,
            gangs=() if run.outcome else gangs.gangs,
        )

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


def _places_that_may_name_a_user(found: Gathered) -> Iterator[Labels]:
    """Nearest to the submitter first."""
    yield from (found.meta.labels, found.meta.annotations)
    yield from (owner.tags for owner in found.owners)
    for record in (*found.pods[:1], *found.system_objects):
        yield from (record.meta.labels, record.meta.annotations)
