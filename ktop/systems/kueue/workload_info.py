"""A Workload as the scheduler sees it, which Kueue calls workload.Info."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct

from ktop.model.job import Job
from ktop.model.system import Context
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.demand import Demand, growth_of
from ktop.systems.kueue.demand_builder import DemandBuilder
from ktop.systems.kueue.departures import Departure, departure_of
from ktop.systems.kueue.names import SLICE_REPLACEMENT_FOR
from ktop.systems.kueue.objects import ClusterQueue, FlavorAmounts, FlavorResource, LocalQueueName
from ktop.systems.kueue.topology.domains import Charges
from ktop.systems.kueue.workload import Workload, current_workloads

_NO_LOCAL_QUEUE = LocalQueueName("", "")


class WorkloadInfo(Struct, eq=False, kw_only=True, gc=False):
    """Schedulers share these, so they copy one rather than change it."""

    job: str
    key: str
    """The Workload's uid."""
    cluster_queue: str
    demand: Demand
    local_queue: LocalQueueName = _NO_LOCAL_QUEUE
    priority: int = 0
    queued_at: float = 0
    usage: Sequence[tuple[FlavorResource, int]] = ()
    placement: Charges | None = None
    """The nodes that a play has given it. None for one that is where the cluster has it."""
    reserved_at: float = 0
    is_evicted: bool = False
    """It still holds its quota, while its pods stop."""
    is_backing_off: bool = False
    """It has no position yet."""
    requeue_at: float = 0
    """When it rejoins its line, if that is still ahead."""
    departure: Departure | None = None
    """Set if Kueue takes its quota back even though its job goes on."""
    may_requeue: bool = True
    """False if it does not rejoin its line after an eviction."""
    is_for_one_pod: bool = False
    """An eviction deletes the pod, and the one that takes its place has a new Workload."""
    replaces: str = ""
    """The uid of the admitted slice that this larger one of an elastic job replaces."""
    growth: Demand | None = None
    """What it needs beyond that slice."""

    @property
    def need(self) -> Demand:
        """What it needs now."""
        return self.growth or self.demand

    @property
    def rank(self) -> tuple[int, float, str]:
        """Sorts the Workloads of a ClusterQueue into their line."""
        return -self.priority, self.queued_at, self.key


def usage_by_queue(holders: Iterable[WorkloadInfo]) -> dict[str, FlavorAmounts]:
    totals = defaultdict[str, FlavorAmounts](dict)
    for holder in holders:
        total = totals[holder.cluster_queue]
        for key, amount in holder.usage:
            total[key] = total.get(key, 0) + amount
    return totals


class InfoBuilder:
    def __init__(self, context: Context, config: Config, demands: DemandBuilder) -> None:
        self._context = context
        self._config = config
        self._demands = demands
        self._local_queue_name = cache(LocalQueueName)

    def build(self, job: Job, workload: Workload, queue: ClusterQueue, stays: bool) -> WorkloadInfo:
        info = WorkloadInfo(
            job=job.uid,
            key=workload.meta.uid,
            cluster_queue=queue.meta.name,
            demand=self._demands.demand(queue, workload.meta.namespace, workload.pod_sets),
            local_queue=self._local_queue_name(workload.meta.namespace, workload.local_queue),
            priority=workload.priority,
            queued_at=queued_at(workload, self._config),
            usage=workload.usage if workload.holds_quota else (),
            reserved_at=workload.reserved_at,
            is_evicted=workload.stage == "stopping",
            is_for_one_pod=bool(workload.pod),
            is_backing_off=workload.stage == "backoff",
            requeue_at=workload.requeue_at if workload.requeue_at > self._context.now else 0,
        )
        if stays:
            info.departure = departure_of(job, workload, queue, self._config, self._context)
        if old_slice := _replaced_slice(job, workload, queue):
            info.replaces = old_slice.meta.uid
            info.growth = growth_of(info.demand, old_slice.pod_sets)
        return info


def queued_at(workload: Workload, config: Config) -> float:
    """Two kinds of eviction send a Workload to the back of its priority's line."""
    eviction = workload.eviction
    if eviction and eviction.reason == "AdmissionCheck":
        return eviction.time
    if eviction and eviction.reason == "PodsReadyTimeout" and not config.requeues_by_creation:
        return eviction.time
    return workload.meta.created


def _replaced_slice(job: Job, workload: Workload, queue: ClusterQueue) -> Workload | None:
    replaced = workload.meta.annotations.get(SLICE_REPLACEMENT_FOR)
    if not replaced or workload.holds_quota:
        return None
    for other in current_workloads(job):
        is_named = replaced == f"{other.meta.namespace}/{other.meta.name}"
        if is_named and other.holds_quota and other.admitted_by == queue.meta.name:
            return other
    return None
