"""A job's PodGroups as the scheduler counts them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.pod import Pod
from ktop.kube.shape import Batch, Shape, requests_of
from ktop.model.job import Job, Part
from ktop.model.parts import loose_parts, with_gang
from ktop.model.store import Store
from ktop.model.system import Context
from ktop.systems.volcano.objects import PodGroup
from ktop.systems.volcano.scheduler import Gang

GROUP_NAME = "scheduling.k8s.io/group-name"


def groups_of(job: Job) -> list[PodGroup]:
    return [claim for claim in job.claims if isinstance(claim, PodGroup)]


def priority_of(store: Store, group: PodGroup) -> int:
    named = store.get(PRIORITY_CLASSES, group.priority_class)
    found = named or next((c for c in store.all(PRIORITY_CLASSES) if c.is_default), None)
    return found.value if found else 0


def _batches(pods: Iterable[tuple[Shape, int]]) -> tuple[Batch, ...]:
    counted = Counter[Shape]()
    for shape, count in pods:
        counted[shape] += max(0, count)
    return tuple(Batch(shape, count) for shape, count in counted.items() if count)


def _split(parts: Iterable[Part], together: bool, placed: bool) -> tuple[tuple[Batch, ...], tuple[Batch, ...]]:
    """The pods that must go next, and the others."""
    behind = [(part, part.placed if placed else 0) for part in parts]
    first = _batches((part.shape, part.minimum - has) for part, has in behind) if together else ()
    waiting = _batches((part.shape, part.count - has) for part, has in behind)
    first = first or tuple(Batch(batch.shape, 1) for batch in waiting[:1])
    return first, _batches((shape, count - dict(first).get(shape, 0)) for shape, count in waiting)


def gangs_of(job: Job, context: Context) -> Iterator[tuple[PodGroup, Gang]]:
    groups = groups_of(job)
    for group in groups:
        pods: Iterable[Pod] = job.members.pods
        parts = list(job.parts)
        if len(groups) > 1:  # such as a Deployment in the middle of a rollout
            pods = [pod for pod in pods if pod.meta.tag(GROUP_NAME) == group.meta.name]
            parts = with_gang(loose_parts(pods), group.min_member, {})
        bound = [Batch(pod.shape, 1) for pod in pods if pod.node and pod.live and not pod.meta.deleting]
        bound = bound or [Batch(part.shape, part.placed) for part in parts if part.placed]
        if not (bound or parts):
            continue
        together = group.min_member > 1
        yield (
            group,
            Gang(
                job.uid,
                group.queue,
                (-priority_of(context.store, group), group.meta.created, f"{group.meta.namespace}/{group.meta.name}"),
                group.min_resources,
                _split(parts, together, placed=False),
                *_split(parts, together, placed=True),
                held={"pods": 0, **requests_of(bound)} if bound else {},
                admitted=group.phase != "Pending",
                has_pods=any(part.created for part in parts),
                cannot_run=context.cannot_run(job),
            ),
        )
