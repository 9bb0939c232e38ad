"""How many pods of each shape a job wants, has created, and has placed."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from ktop.kube.owner import Owner, OwnerKind, PodSet
from ktop.kube.pod import Pod
from ktop.kube.quantity import extended_total
from ktop.kube.refusal import Refusal
from ktop.kube.shape import Shape, shape_asking
from ktop.model.job import ReplicaStatus
from ktop.model.owners import OwnerGraph

WORKERS = "owned pods"
"""Names the replicas that a pod, such as a Spark driver, creates and owns. No pod set's name has a space."""


def _counted(pod_set: PodSet, pods: Sequence[Pod]) -> ReplicaStatus:
    unplaced = [pod for pod in pods if not pod.node]
    count = max(pod_set.count, len(pods))
    shape = pod_set.shape
    if pods:  # The newest real pod shows what webhooks and admission made of the template.
        shape = min(unplaced or pods, key=lambda pod: (-pod.meta.created, pod.meta.name)).shape
    return ReplicaStatus(
        name=pod_set.name,
        shape=shape,
        count=count,
        minimum=min(pod_set.minimum, count),
        created=len(pods),
        placed=len(pods) - len(unplaced),
        gated=sum(1 for pod in unplaced if pod.gates),
    )


def _active(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.live and not pod.meta.deleting]


def replicas_of_pods(pods: Iterable[Pod]) -> list[ReplicaStatus]:
    """For pods whose owner does not say what it wants."""
    by_shape: defaultdict[Shape, list[Pod]] = defaultdict(list)
    for pod in sorted(_active(pods), key=lambda pod: pod.meta.name):
        by_shape[pod.shape].append(pod)
    return [_counted(PodSet("", shape, len(alike)), alike) for shape, alike in by_shape.items()]


def _worker_replicas(workers: Iterable[Pod]) -> list[ReplicaStatus]:
    """A driver needs one worker to do anything, and nothing says that it needs more."""
    replicas = [replace(each, name=WORKERS) for each in replicas_of_pods(workers)]
    if placed := next((each for each in replicas if each.placed), None):
        return [replace(each, minimum=1 if each is placed else 0) for each in replicas]
    return with_gang(replicas, size=1, roles={})


def unseen_replicas(pod_set: PodSet, created: int, placed: int) -> ReplicaStatus:
    return ReplicaStatus(
        name=pod_set.name,
        shape=pod_set.shape,
        count=pod_set.count,
        minimum=min(pod_set.minimum, pod_set.count),
        created=min(created, pod_set.count),
        placed=min(placed, pod_set.count),
    )


def refused_replicas(refusal: Refusal | None) -> ReplicaStatus:
    """One pod, sized from the quota keys that its refusal names."""
    requests, limits = {}, {}
    for key, amount in (refusal.requested if refusal else {}).items():
        if key.startswith("limits."):
            limits[key.removeprefix("limits.")] = amount
        elif key != "pods" and not key.startswith("count/"):
            requests[key.removeprefix("requests.")] = amount
    return ReplicaStatus("", shape_asking(requests, limits), count=1, minimum=1, guessed=True)


def unsized_replicas() -> ReplicaStatus:
    """One pod of which nothing is known, for a step that its engine has yet to start."""
    return refused_replicas(None)


class ReplicaCounter:
    """Walks one job's owners. Where its pods cannot be seen, the owners' own counts must do."""

    def __init__(
        self, graph: OwnerGraph, sees_pods: bool, is_held_back: bool, is_said_to_run: bool, superseded: Container[str]
    ) -> None:
        self._graph = graph
        self._sees_pods = sees_pods
        self._is_held_back = is_held_back
        self._is_said_to_run = is_said_to_run
        self._superseded = superseded
        self._visited: set[str] = set()

    def under(self, uid: str) -> list[ReplicaStatus]:
        if uid in self._visited:  # Owner references may form a loop.
            return []
        self._visited.add(uid)
        owner, kind = self._graph.records.get(uid), self._graph.kinds.get(uid)
        pods = [owner] if isinstance(owner, Pod) else self._pods_owned_by(uid)
        parents = [pod for pod in pods if self._graph.children(pod.meta.uid)]
        inner_owners = self._inner_owners(uid, parents)
        if not (isinstance(owner, Owner) and isinstance(kind, OwnerKind) and owner.pod_sets):
            replicas = replicas_of_pods(pods)
        elif kind.delegates and inner_owners:
            replicas = replicas_of_pods(pods)  # The owners that it created speak for it.
        elif owner.ending:
            return []
        elif uid in self._superseded:
            replicas = replicas_of_pods(pod for pod in pods if pod.node)
        elif kind.role_labels:
            return self._of_pod_sets(owner, self._by_role(uid, kind))
        else:
            replicas = self._of_pod_sets(owner, {owner.pod_sets[0].name: pods})
        # A pod without a node has created nothing. Those that it owns are its scheduler's placeholders.
        if workers := self._workers_of([pod for pod in parents if pod.node]):
            replicas += _worker_replicas(workers)
        for inner in inner_owners:
            replicas += self.under(inner.meta.uid)
        return replicas

    def _pods_owned_by(self, uid: str) -> list[Pod]:
        return [child for child in self._graph.children(uid).values() if isinstance(child, Pod)]

    def _workers_of(self, drivers: Sequence[Pod]) -> list[Pod]:
        """The pods that these pods own, at any depth."""
        workers = []
        pending = list(drivers)
        while pending:
            for worker in self._pods_owned_by(pending.pop().meta.uid):
                if worker.meta.uid not in self._visited:
                    self._visited.add(worker.meta.uid)
                    workers.append(worker)
                    pending.append(worker)
        return workers

    def _inner_owners(self, uid: str, pods: Sequence[Pod]) -> list[Owner]:
        """A LeaderWorkerSet's workers hang under its leader pods."""
        parents = [uid, *(pod.meta.uid for pod in pods)]
        children = (child for parent in parents for child in self._graph.children(parent).values())
        # What a launcher has launched is a job of its own, and so has no parent.
        owners = [child for child in children if isinstance(child, Owner) and self._graph.parent_of(child)]
        return sorted(owners, key=lambda owner: owner.meta.name)

    def _by_role(self, uid: str, kind: OwnerKind) -> dict[str, list[Pod]]:
        by_role: defaultdict[str, list[Pod]] = defaultdict(list)
        for record in self._graph.beneath(uid):
            if isinstance(record, Pod):
                role = next(filter(None, map(record.meta.tag, kind.role_labels)), "")
                by_role[role].append(record)
        return by_role

    def _of_pod_sets(self, owner: Owner, by_role: dict[str, list[Pod]]) -> list[ReplicaStatus]:
        replicas = []
        for pod_set in owner.pod_sets:
            pods = by_role.pop(pod_set.name, [])
            succeeded = max(owner.succeeded, sum(1 for pod in pods if pod.phase == "Succeeded"))
            wanted = _still_wanted(pod_set, succeeded + owner.given_up)
            if owner.creates_in_order and any(pod.trouble for pod in _active(pods)):
                wanted = replace(wanted, count=0)
            counted = _counted(wanted, _active(pods)) if self._sees_pods or pods else self._from_status(owner, wanted)
            if counted.count:
                replicas.append(counted)
        return replicas + replicas_of_pods(pod for pods in by_role.values() for pod in pods)

    def _from_status(self, owner: Owner, pod_set: PodSet) -> ReplicaStatus:
        active = owner.active
        if active is None:
            active = 0 if self._is_held_back else pod_set.count
        placed = active if owner.ready is None else owner.ready
        if self._is_said_to_run and not active:
            placed = max(placed, pod_set.count)
        return unseen_replicas(pod_set, created=max(active, placed), placed=placed)


def _still_wanted(pod_set: PodSet, succeeded: int) -> PodSet:
    if pod_set.runs is None or not succeeded:
        return pod_set
    left = max(0, min(pod_set.count, pod_set.runs - succeeded))
    return replace(pod_set, count=left, minimum=max(min(1, left), pod_set.minimum - succeeded))


def with_gang(replicas: Sequence[ReplicaStatus], size: int, roles: dict[str, int]) -> list[ReplicaStatus]:
    """Spreads a gang's size over the replicas: each role's minimum first, then the smallest pods."""
    if sum(roles.values()) > size:
        roles = {}
    minimums = [min(each.count, roles.get(each.name, 0)) for each in replicas]

    def pod_size(index: int) -> tuple[int, ...]:
        requests = replicas[index].shape.requests
        return extended_total(requests), requests.get("cpu", 0), requests.get("memory", 0)

    for index in sorted(range(len(replicas)), key=pod_size):
        spare_pods = replicas[index].count - minimums[index]
        minimums[index] += max(0, min(spare_pods, size - sum(minimums)))
    return [replace(each, minimum=minimum) for each, minimum in zip(replicas, minimums, strict=True)]
