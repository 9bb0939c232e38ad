"""Which pods a job wants, from its owners, its queueing system's objects or its refusal."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.meta import RECENT, shared
from ktop.kube.owner import Owner, OwnerKind, PodSet
from ktop.kube.owners import JOBS, REPLICA_SETS
from ktop.kube.pod import PODS
from ktop.kube.refusal import parse_refusal
from ktop.kube.shape import Shape
from ktop.model.as_created import as_admitted, selecting, tolerating
from ktop.model.job import AdmissionStatus, ReplicaStatus
from ktop.model.launches import is_launch
from ktop.model.lifecycle import Gathered
from ktop.model.owners import OwnerGraph
from ktop.model.refusals import StandingRefusal, lowered_as_refused
from ktop.model.replicas import (
    WORKERS,
    ReplicaCounter,
    refused_replicas,
    unseen_replicas,
    unsized_replicas,
    with_gang,
)
from ktop.model.store import Store
from ktop.model.system import System


class JobSizer:
    def __init__(self, store: Store, graph: OwnerGraph, systems: Sequence[System]) -> None:
        self._store = store
        self._graph = graph
        self._remote_managers = {name for system in systems for name in system.remote_managers}
        self._as_admitted = lru_cache(maxsize=RECENT)(partial(as_admitted, store))

    def forget_defaults(self) -> None:
        self._as_admitted.cache_clear()

    def runs_elsewhere(self, owner: Owner | None) -> bool:
        return owner is not None and owner.managed_by in self._remote_managers

    def _completed(self, namespace: str, shape: Shape) -> Shape:
        """Namespaces differ only by their LimitRanges, so those without any share one answer."""
        has_own_defaults = self._store.has(LIMIT_RANGES, "namespace", namespace)
        return self._as_admitted(namespace if has_own_defaults else "", shape)

    def _sees_pods(self, found: Gathered) -> bool:
        needed = (PODS, JOBS, REPLICA_SETS) if found.kind and found.kind.delegates else (PODS,)
        is_readable = all(self._store.knows(kind, found.meta.namespace) for kind in needed)
        return is_readable and not self.runs_elsewhere(found.top)

    def replicas(self, found: Gathered, refusal: StandingRefusal | None) -> list[ReplicaStatus]:
        sees_pods = self._sees_pods(found)
        tolerations = tuple(toleration for admission in found.admissions for toleration in admission.tolerations)
        requirements = tuple(each for admission in found.admissions for each in admission.node_requirements)
        replicas = []
        for each in self._counted_replicas(found, refusal, sees_pods):
            is_template = not (sees_pods and each.created) and not each.guessed
            shape = self._completed(found.meta.namespace, each.shape) if is_template else each.shape
            if is_template and refusal and found.kind is JOBS:  # Its template cannot have been edited since.
                shape = lowered_as_refused(shape, refusal)
            shape = selecting(shape, requirements) if requirements else shape
            replicas.append(replace(each, shape=tolerating(shape, tolerations) if tolerations else shape))
        if gang := next((admission for admission in found.admissions if admission.gang > 1), None):
            succeeded = sum(1 for pod in found.pods if pod.phase == "Succeeded")
            return with_gang(replicas, max(1, gang.gang - succeeded), dict(gang.gang_roles))
        if _needs_every_pod(found):
            return _all_but_earlier_steps(found, replicas)
        if inner := self._only_inner_gang(found):
            roles = {pods.name for pods in inner.pod_sets}
            return [each if each.name in roles else replace(each, minimum=0) for each in replicas]
        return replicas

    def _only_inner_gang(self, found: Gathered) -> Owner | None:
        """One that a Workflow or a Katib Trial runs, say. Several need not run at the same time."""
        if found.kind and found.kind.together:
            return None
        kinds = ((owner, self._graph.kinds.get(owner.meta.uid)) for owner in found.owners if not owner.ending)
        gangs = [owner for owner, kind in kinds if isinstance(kind, OwnerKind) and kind.together]
        uids = {owner.meta.uid for owner in gangs}
        outermost = [owner for owner in gangs if not (owner.meta.owner and owner.meta.owner.uid in uids)]
        return outermost[0] if len(outermost) == 1 else None

    def runs_together(self, found: Gathered, replicas: Sequence[ReplicaStatus]) -> bool:
        if (found.kind and found.kind.together) or any(admission.gang > 1 for admission in found.admissions):
            return True
        if _needs_every_pod(found) or self._only_inner_gang(found):
            return True
        return any(each.name == WORKERS for each in replicas)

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
            superseded=found.superseded,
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

    def pod_sets(self, found: Gathered, replicas: Sequence[ReplicaStatus]) -> tuple[PodSet, ...]:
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


def _needs_every_pod(found: Gathered) -> bool:
    return is_launch(found.ref) or (found.top is not None and found.top.needs_every_pod)


def _all_but_earlier_steps(found: Gathered, replicas: Sequence[ReplicaStatus]) -> list[ReplicaStatus]:
    """A TrainJob's initializers have ended by the time that its trainers need room."""
    earlier = {name for owner in found.owners for name in owner.earlier_steps}
    if all(each.name in earlier for each in replicas):
        return list(replicas)
    return [replace(each, minimum=0 if each.name in earlier else each.count) for each in replicas]


def _first_pod_sets(sources: Sequence[AdmissionStatus | Owner]) -> tuple[PodSet, ...]:
    return next((source.pod_sets for source in sources if source.pod_sets), ())
