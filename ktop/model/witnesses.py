"""Running jobs that disprove a rule. If a rule says that such a job cannot run, ktop does not know the whole rule."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from ktop.kube.node import NODES
from ktop.kube.owner import PodSet
from ktop.kube.shape import Shape
from ktop.model.devices.room import DeviceRoom
from ktop.model.findings import Witness
from ktop.model.job import Job
from ktop.model.placement import unlisted_on
from ktop.model.store import Store


class Witnesses:
    """It looks at the jobs only when it is asked, and then only once, so make a new one for each round of judging."""

    def __init__(self, store: Store, jobs: Mapping[str, Job]) -> None:
        self._store = store
        self._jobs = jobs
        self._of_resource: dict[str, Witness | None] = {}
        self._twins: dict[object, Job | None] = {}

    def using_unlisted(self, resource: str) -> Witness | None:
        """A job that runs with the resource on a node that does not list it."""
        if resource not in self._of_resource:
            nodes = {name for name, unlisted in self._unlisted.items() if resource in unlisted}
            users = (
                job.uid
                for job in self._jobs.values()
                for pod in job.members.pods
                if pod.live and pod.node in nodes and resource in pod.shape.requests
            )
            uid = min(users, default="") if nodes else ""
            self._of_resource[resource] = Witness(uid, resource, unlisted_by="node") if uid else None
        return self._of_resource[resource]

    @cached_property
    def _unlisted(self) -> dict[str, Mapping[str, int]]:
        devices = DeviceRoom(self._store)
        return {node.meta.name: unlisted_on(self._store, devices.with_devices(node)) for node in self._store.all(NODES)}

    def twin_of(self, waiter: Job, pods_needed: int, started_from: float) -> Witness | None:
        """A job that runs that many pods like the waiter's, from the same queues, and has started since that time."""
        key = waiter.namespace, _queues_of(waiter), waiter.pod_sets, pods_needed
        if key not in self._twins:
            twins = (job for job in self._running.get(waiter.namespace, ()) if _is_twin(job, waiter, pods_needed))
            self._twins[key] = max(twins, key=lambda job: (job.since, job.uid), default=None)
        newest = self._twins[key]
        return Witness(newest.uid) if newest and newest.since >= started_from else None

    @cached_property
    def _running(self) -> Mapping[str, list[Job]]:
        by_namespace = defaultdict(list)
        for job in self._jobs.values():
            if job.state == "running" and not job.runs_elsewhere:
                by_namespace[job.namespace].append(job)
        return by_namespace


def _queues_of(job: Job) -> tuple[tuple[str, str], ...]:
    return tuple((admission.system, admission.queue) for admission in job.admissions)


def _is_twin(running: Job, waiter: Job, pods_needed: int) -> bool:
    if _queues_of(running) != _queues_of(waiter) or sum(each.placed for each in running.replicas) < pods_needed:
        return False
    wanted = [pods for pods in waiter.pod_sets if pods.count]
    return bool(wanted) and all(
        any(_has_been_through(other, pods, waiter) for other in running.pod_sets if other.count) for pods in wanted
    )


def _has_been_through(running: PodSet, waiting: PodSet, waiter: Job) -> bool:
    """Whether the running pods passed every check that the waiting ones face. Admission may have narrowed them."""
    if _asks(running.shape) != _asks(waiting.shape):
        return False
    if waiting.shape.rules not in (None, running.shape.rules):
        return False
    theirs, ours = running.shape.constraints, waiting.shape.constraints
    yet_to_be_added = {toleration for admission in waiter.admissions for toleration in admission.tolerations}
    return (
        theirs.terms == ours.terms
        and set(theirs.selector) >= set(ours.selector)
        and set(theirs.tolerations) <= {*ours.tolerations, *yet_to_be_added}
    )


def _asks(shape: Shape) -> tuple[object, ...]:
    sizes = [(container.requests, container.limits) for container in shape.containers]
    quota_scopes = shape.priority_class, shape.deadline is None
    devices = [claim.spec or claim for claim in shape.device_claims]
    return sizes, devices, shape.whole_pod, shape.scheduler, shape.runtime_class, quota_scopes
