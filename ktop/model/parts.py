"""How many pods of each shape a job wants, has, and has placed."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES, with_defaults
from ktop.kube.meta import RECENT
from ktop.kube.owner import Owner, OwnerKind, PodSet
from ktop.kube.pod import Pod
from ktop.kube.quantity import extended_total, is_extended
from ktop.kube.refusal import Refusal
from ktop.kube.selectors import TOLERATE_ALL, Toleration
from ktop.kube.shape import Shape, shape_asking
from ktop.model.job import Part
from ktop.model.owners import OwnerGraph
from ktop.model.store import Store


def as_created(store: Store, namespace: str, shape: Shape) -> Shape:
    """A template as the API server will complete it."""
    shape = with_defaults(shape, store.find(LIMIT_RANGES, "namespace", namespace), limits_first=True)
    # Many clusters add these; assuming so can only spare a job from a wrong "never".
    tolerations = tuple(Toleration(resource, "Exists") for resource in shape.requests if is_extended(resource))
    if shape.runtime_class:
        runtime = store.get(RUNTIME_CLASSES, shape.runtime_class)
        tolerations += runtime.tolerations if runtime else TOLERATE_ALL
        shape = shape.changed(overhead=shape.overhead or (runtime.overhead if runtime else {}))
    defaults = (c for c in store.all(PRIORITY_CLASSES) if c.is_default)
    if priority := store.get(PRIORITY_CLASSES, shape.priority_class) if shape.priority_class else next(defaults, None):
        shape = shape.changed(priority_class=priority.meta.name, priority=priority.value)
    return tolerating(shape, tolerations)


@lru_cache(maxsize=RECENT)
def tolerating(shape: Shape, tolerations: tuple[Toleration, ...]) -> Shape:
    return shape.changed(placement=shape.placement._replace(tolerations=shape.placement.tolerations + tolerations))


def _counted(name: str, shape: Shape, count: int, minimum: int, pods: Sequence[Pod]) -> Part:
    waiting = [pod for pod in pods if not pod.node]
    if pods:  # a real pod shows what webhooks and admission made of the template
        shape = min(waiting or pods, key=lambda pod: (-pod.meta.created, pod.meta.name)).shape
    gated = sum(1 for pod in waiting if pod.gates)
    return Part(name, shape, max(count, len(pods)), min(minimum, count), len(pods), len(pods) - len(waiting), gated)


def _wanted(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.live and not pod.meta.deleting]


def loose_parts(pods: Iterable[Pod]) -> list[Part]:
    """For pods whose owner does not say what it wants."""
    by_shape: dict[Shape, list[Pod]] = {}
    for pod in sorted(_wanted(pods), key=lambda pod: pod.meta.name):
        by_shape.setdefault(pod.shape, []).append(pod)
    return [_counted("", shape, len(alike), 1, alike) for shape, alike in by_shape.items()]


def unseen_part(pods: PodSet, created: int, placed: int) -> Part:
    return Part(pods.name, pods.shape, pods.count, pods.minimum, min(created, pods.count), min(placed, pods.count))


def refused_part(refusal: Refusal | None) -> Part:
    asked = refusal.requested if refusal else {}
    requests = {key.removeprefix("requests."): amount for key, amount in asked.items()}
    limits = {key.removeprefix("limits."): amount for key, amount in asked.items() if key.startswith("limits.")}
    sized = {key: a for key, a in requests.items() if key != "pods" and not key.startswith(("limits.", "count/"))}
    return Part("", shape_asking(sized, limits), 1, 1, guessed=True)


class PartFinder:
    """Walks one job's owners. `blind` is for when its pods cannot be seen, and the owners' counts must do."""

    def __init__(self, graph: OwnerGraph, blind: bool, held_back: bool, running: bool) -> None:
        self._graph = graph
        self._blind = blind
        self._held_back = held_back
        self._running = running
        self._visited: set[str] = set()

    def under(self, uid: str) -> list[Part]:
        if uid in self._visited:
            return []
        self._visited.add(uid)
        owner, kind = self._graph.records.get(uid), self._graph.kinds.get(uid)
        children = self._graph.children(uid).values()
        pods = [child for child in children if isinstance(child, Pod)]
        # A LeaderWorkerSet's workers hang under its leader pods.
        nearby = [*children, *(below for pod in pods for below in self._graph.children(pod.meta.uid).values())]
        inner = sorted((child for child in nearby if isinstance(child, Owner)), key=lambda child: child.meta.name)
        if not (isinstance(owner, Owner) and isinstance(kind, OwnerKind) and owner.pod_sets) or (
            kind.delegates and inner
        ):
            parts = loose_parts(pods)
        elif owner.ending:
            return []
        elif kind.role_labels:
            return self._of_sets(owner, kind, [r for r in self._graph.beneath(uid) if isinstance(r, Pod)])
        else:
            parts = self._of_sets(owner, kind, pods)
        return parts + [part for child in inner for part in self.under(child.meta.uid)]

    def _of_sets(self, owner: Owner, kind: OwnerKind, pods: list[Pod]) -> list[Part]:
        by_role: dict[str, list[Pod]] = {owner.pod_sets[0].name: pods}
        if kind.role_labels:
            by_role = {}
            for pod in pods:
                by_role.setdefault(next(filter(None, map(pod.meta.tag, kind.role_labels)), ""), []).append(pod)
        parts = []
        for pod_set in owner.pod_sets:
            own = by_role.pop(pod_set.name, [])
            if pod_set.runs is not None:
                done = max(owner.succeeded, sum(1 for pod in own if pod.phase == "Succeeded"))
                if done:
                    left = max(0, min(pod_set.count, pod_set.runs - done))
                    pod_set = replace(pod_set, count=left, minimum=max(min(1, left), pod_set.minimum - done))
            if self._blind and not own:
                active = (0 if self._held_back else pod_set.count) if owner.active is None else owner.active
                placed = max(
                    active if owner.ready is None else owner.ready, pod_set.count * (self._running and not active)
                )
                parts.append(unseen_part(pod_set, max(active, placed), placed))
            else:
                parts.append(_counted(pod_set.name, pod_set.shape, pod_set.count, pod_set.minimum, _wanted(own)))
        return [part for part in parts if part.count] + loose_parts(pod for rest in by_role.values() for pod in rest)


def with_gang(parts: Sequence[Part], size: int, roles: dict[str, int]) -> list[Part]:
    """Spreads a gang over the parts: each role's minimum first, then the smallest pods."""
    roles = roles if sum(roles.values()) <= size else {}
    minimums = [min(part.count, roles.get(part.name, 0)) for part in parts]

    def weight(index: int) -> tuple[int, ...]:
        asks = parts[index].shape.requests
        return extended_total(asks), asks.get("cpu", 0), asks.get("memory", 0)

    for index in sorted(range(len(parts)), key=weight):
        minimums[index] += max(0, min(parts[index].count - minimums[index], size - sum(minimums)))
    return [replace(part, minimum=minimum) for part, minimum in zip(parts, minimums, strict=True)]
