"""What keeps others waiting although nothing is broken: idle GPUs, and jobs that bypass the queues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import merge
from itertools import islice
from typing import Literal, NamedTuple

from ktop.kube.node import Node
from ktop.kube.quantity import ONE, add_to
from ktop.model.gpu_use import GpuUse, reserved_gpus
from ktop.model.job import Family, Job
from ktop.model.queues import QueueKey
from ktop.monitor.contention import Contention
from ktop.monitor.holdings import accelerator_resources, accelerators_in
from ktop.monitor.picture import JobView, Picture

_PROOFS_OF_QUEUEING = ("workloads", "podgroups")


@dataclass(eq=False)
class Advice:
    kind: Literal["idle", "unqueued"]
    culprits: list[JobView]
    """They are of one family."""
    waiters: Sequence[Sequence[JobView]]
    """The jobs that could use what the culprits hold, in groups."""
    cost: dict[str, int]
    nodes: list[str]
    queues: list[QueueKey] = field(default_factory=list)
    """Those whose nodes are taken without them."""

    @property
    def waiter_count(self) -> int:
        return sum(map(len, self.waiters))

    def longest_waiting(self, most: int) -> list[JobView]:
        """Each group is already in that order."""
        return list(islice(merge(*self.waiters, key=_longest_first), most))


class IdleHolder(NamedTuple):
    view: JobView
    use: GpuUse


def _longest_first(view: JobView) -> tuple[float, str]:
    return view.job.since, view.job.uid


def idle_holders(picture: Picture, uids: Iterable[str]) -> list[IdleHolder]:
    """Those of these jobs that have idle GPUs, the most first. One that is in trouble is a problem instead."""
    holders = []
    for uid in uids:
        use = picture.gpu_use.get(uid)
        if use and use.idle_gpus and (view := picture.jobs.get(uid)) and not view.job.trouble:
            holders.append(IdleHolder(view, use))
    return sorted(holders, key=lambda each: (-(each.use.idle_gpus or 0), each.use.idle_since or 0, each.view.job.uid))


def is_wholly_idle(picture: Picture, uid: str) -> bool:
    """Stopping such a job loses no work on a GPU. One with a single idle rank may lose a great deal."""
    holders = idle_holders(picture, [uid])
    return any((use.idle_gpus or 0) >= reserved_gpus(view.job, use) for view, use in holders)


def idle_holders_for(picture: Picture, waiter: JobView, among: Iterable[str]) -> list[IdleHolder]:
    """Those of these jobs whose idle GPUs the waiter could use."""
    holders = [holder for holder in idle_holders(picture, among) if holder.view.job.uid != waiter.job.uid]
    if not holders:
        return []
    contention = Contention(picture, [waiter])
    return [holder for holder in holders if contention.has_waiters and contention.waiting_for([holder.view])]


def find_advice(picture: Picture) -> list[Advice]:
    """What keeps someone waiting comes first, and then what holds the most."""
    waiters = sorted((view for view in picture.jobs.values() if view.finding), key=_longest_first)
    contention = Contention(picture, waiters)
    advice = [*_idle(picture, contention), *_unqueued(picture, contention)]
    return sorted(advice, key=lambda each: (not each.waiters, -sum(each.cost.values()), each.culprits[0].job.uid))


def _by_family(views: Iterable[JobView]) -> Iterable[list[JobView]]:
    families = defaultdict[Family, list[JobView]](list)
    for view in sorted(views, key=_longest_first):
        families[view.job.family].append(view)
    return families.values()


def _others_waiting(contention: Contention, culprits: Sequence[JobView]) -> list[list[JobView]]:
    """A job that has only some of its pods may be among those that wait for the very room that it holds."""
    groups = contention.waiting_for(culprits)
    if waiting_culprits := {view.job.uid for view in culprits if view.finding}:
        groups = [[view for view in group if view.job.uid not in waiting_culprits] for group in groups]
    return [group for group in groups if group]


def _idle(picture: Picture, contention: Contention) -> Iterator[Advice]:
    if not contention.has_waiters:
        return
    views = (holder.view for holder in idle_holders(picture, picture.gpu_use))
    for culprits in _by_family(view for view in views if _others_waiting(contention, [view])):
        cost: dict[str, int] = {}
        nodes: set[str] = set()
        for job in (view.job for view in culprits):
            use = picture.gpu_use[job.uid]
            for pod in job.placed_pods:
                devices = use.pods.get(pod.meta.name, ())
                if idle := sum(1 for device in devices if device.is_measured and device.idle_since is not None):
                    resource = min(accelerators_in(pod.shape.requests) or accelerator_resources(job))
                    add_to(cost, {resource: idle * ONE})
                    nodes.add(pod.node)
        yield Advice("idle", culprits, waiters=_others_waiting(contention, culprits), cost=cost, nodes=sorted(nodes))


_QueuesByFlavor = Mapping[str | None, list[QueueKey]]


def _queues_by_resource(picture: Picture) -> dict[str, _QueuesByFlavor]:
    """Of the queues that jobs are sent to. A namespace's own quota binds every pod, so nothing bypasses that."""
    queues = [queue for queue in picture.queues.values() if not queue.key.namespace]
    parents = {queue.parent for queue in queues}
    found: dict[str, dict[str | None, list[QueueKey]]] = {}
    for queue in queues:
        if queue.key not in parents and not queue.is_whole_cluster:
            for meter in queue.meters:
                if meter.quota or meter.ceiling or meter.used:
                    found.setdefault(meter.resource, {}).setdefault(meter.flavor, []).append(queue.key)
    return dict(found)


def _is_unqueued(picture: Picture, job: Job) -> bool:
    """A job with no sign of a queue may still be in one, if the objects that would show it cannot be read."""
    if job.admissions or not accelerators_in(job.requests):
        return False
    kinds = (kind for kind in picture.states if kind.plural in _PROOFS_OF_QUEUEING and not kind.optional)
    states = (picture.states[kind] for kind in kinds)
    return all(state.has_data and job.namespace in (state.namespaces or (job.namespace,)) for state in states)


def _queues_with(picture: Picture, by_flavor: _QueuesByFlavor, node: Node) -> Iterator[QueueKey]:
    for flavor, keys in by_flavor.items():
        if flavor is None or (flavor in picture.pools and picture.pools[flavor].contains(node)):
            yield from keys


def _unqueued(picture: Picture, contention: Contention) -> Iterator[Advice]:
    queues = _queues_by_resource(picture)
    if not queues:
        return
    for family in _by_family(view for view in picture.jobs.values() if _is_unqueued(picture, view.job)):
        culprits: dict[str, JobView] = {}
        cost: dict[str, int] = {}
        nodes: set[str] = set()
        bypassed: set[QueueKey] = set()
        for view in family:
            for pod in view.job.placed_pods:
                node = contention.nodes.get(pod.node)
                for resource in accelerators_in(pod.shape.requests).keys() & queues.keys():
                    owners = list(_queues_with(picture, queues[resource], node)) if node else []
                    if node and picture.pools and not owners:
                        continue  # The node was set aside from the queues, so they lose nothing.
                    culprits[view.job.uid] = view
                    add_to(cost, {resource: pod.shape.requests[resource]})
                    nodes.add(pod.node)
                    bypassed.update(owners)
        if views := list(culprits.values()):
            waiters = _others_waiting(contention, views)
            yield Advice("unqueued", views, waiters=waiters, cost=cost, nodes=sorted(nodes), queues=sorted(bypassed))
