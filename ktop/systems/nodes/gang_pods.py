"""One pod's shape stands for a whole role of a gang. This sets apart the pods that do not go by its rules for nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

from msgspec.structs import replace

from ktop.kube.pod import Pod
from ktop.kube.references import GroupReference
from ktop.kube.selectors import Requirement, Toleration
from ktop.kube.shape import Shape
from ktop.model.job import Job, ReplicaStatus
from ktop.model.placement import Placement, is_in_service, node_mismatch
from ktop.model.waiting_pods import pods_of

# With more pods than this to place, each is taken to accept any of the gang's nodes.
_MOST_TOLD_APART = 32
Replicas = tuple[ReplicaStatus, ...]


def gangs_as_their_pods_are(jobs: Iterable[Job], all_jobs: Iterable[Job], placement: Placement) -> dict[str, Job]:
    """By uid, only those that change."""
    gangs = [job for job in jobs if job.waits and (job.together or job.gangs) and job.members.pods]
    in_group = defaultdict[object, list[Pod]](list)
    if any(gang.replicas and gang.placed for job in gangs for gang in job.gangs):
        for pod in (pod for job in all_jobs if job.gangs for pod in job.placed_pods):
            in_group[pod.meta.namespace, pod.group].append(pod)

    @cache
    def shared(namespace: str, group: GroupReference, all_replicas: Replicas) -> Replicas:
        pods = in_group[namespace, group]
        return tuple(part for each in all_replicas for part in _with_strays_apart(each, pods, placement))

    changed = {}
    for job in gangs:
        own = _own_replicas(job, placement) if job.together else job.replicas
        groups = tuple(
            replace(gang, replicas=shared(job.namespace, gang.reference, gang.replicas)) for gang in job.gangs
        )
        if (own, groups) != (job.replicas, job.gangs):
            changed[job.uid] = replace(job, replicas=own, gangs=groups)
    return changed


def _own_replicas(job: Job, placement: Placement) -> Replicas:
    replicas = list(_by_selector(job))
    parts = {each: _with_strays_apart(each, pods_of(job, each), placement) for each in set(replicas) if each.placed}
    return tuple(part for each in replicas for part in parts.get(each, [each]))


def _by_selector(job: Job) -> Iterator[ReplicaStatus]:
    """A queue that assigns a topology gives each pod the node selector of its own host or rack."""
    counted: set[str] = set()
    for replicas in job.replicas:
        pods = pods_of(job, replicas) if replicas.placed < replicas.created else []
        selectors = {pod.shape.constraints.selector for pod in pods}
        if len(selectors) < 2:
            yield replicas
            continue
        of_some = {each for selector in selectors for each in selector}
        of_some -= of_some.intersection(*selectors)
        shared = tuple(each for each in replicas.shape.constraints.selector if each not in of_some)
        rest = replace(replicas, shape=_selecting(replicas.shape, shared))
        unplaced = [pod for pod in pods if not (pod.node or pod.gates or pod.meta.uid in counted)]
        if len(unplaced) <= _MOST_TOLD_APART and replicas.minimum >= replicas.count:
            own = unplaced[: replicas.created - replicas.placed - replicas.gated]
            counted.update(pod.meta.uid for pod in own)
            for selector, count in Counter(pod.shape.constraints.selector for pod in own).items():
                shape = _selecting(replicas.shape, tuple(dict.fromkeys(shared + selector)))
                yield ReplicaStatus(replicas.name, shape, count=count, minimum=count, created=count)
            rest = _fewer(rest, len(own))
        if rest.count:
            yield rest


def _with_strays_apart(replicas: ReplicaStatus, pods: Iterable[Pod], placement: Placement) -> list[ReplicaStatus]:
    """A pod keeps its node, even if that has since been cordoned, tainted or relabelled."""
    constraints = replicas.shape.constraints
    nodes = filter(None, (placement.nodes.get(pod.node) for pod in pods))
    unsuited = (node for node in nodes if node_mismatch(node, constraints) or not is_in_service(node, constraints))
    if not (strays := len(list(islice(unsuited, replicas.placed)))):
        return [replicas]
    anywhere = constraints._replace(selector=(), terms=None, tolerations=(Toleration(operator="Exists"),))
    shape, minimum = replicas.shape.changed(constraints=anywhere), min(strays, replicas.minimum)
    apart = ReplicaStatus(replicas.name, shape, count=strays, minimum=minimum, created=strays, placed=strays)
    return [replace(_fewer(replicas, strays), placed=replicas.placed - strays), apart]


def _fewer(replicas: ReplicaStatus, pods: int) -> ReplicaStatus:
    minimum = max(0, replicas.minimum - pods)
    return replace(replicas, count=replicas.count - pods, minimum=minimum, created=replicas.created - pods)


def _selecting(shape: Shape, selector: tuple[Requirement, ...]) -> Shape:
    return shape.changed(constraints=shape.constraints._replace(selector=selector))
