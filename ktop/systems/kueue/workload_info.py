"""A Workload as the scheduler sees it, which Kueue calls workload.Info."""

from collections.abc import Sequence
from dataclasses import dataclass

from ktop.model.store import Store
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.demand import Demand, demand_of
from ktop.systems.kueue.objects import ClusterQueue, FlavorResource
from ktop.systems.kueue.workload import Workload, WorkloadPodSet


@dataclass(eq=False, kw_only=True, slots=True)
class WorkloadInfo:
    """Schedulers share these, so they copy one rather than change it."""

    job: str
    key: str
    """The Workload's uid."""
    cluster_queue: str
    demand: Demand
    priority: int = 0
    queued_at: float = 0
    usage: Sequence[tuple[FlavorResource, int]] = ()
    reserved_at: float = 0
    is_evicted: bool = False
    """It still holds its quota, while its pods stop."""
    is_backing_off: bool = False
    """It has no position yet, but is played as if its delay were over."""

    @property
    def rank(self) -> tuple[int, float, str]:
        """Sorts the Workloads of a ClusterQueue into their line."""
        return -self.priority, self.queued_at, self.key


class InfoBuilder:
    """Gives the Workloads that ask the same of a queue the same Demand."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._config = config
        self._demands: dict[tuple[str, str, tuple[WorkloadPodSet, ...]], Demand] = {}

    def build(self, job_uid: str, workload: Workload, queue: ClusterQueue) -> WorkloadInfo:
        return WorkloadInfo(
            job=job_uid,
            key=workload.meta.uid,
            cluster_queue=queue.meta.name,
            demand=self._demand(workload, queue),
            priority=workload.priority,
            queued_at=self._queued_at(workload),
            usage=workload.usage if workload.holds_quota else (),
            reserved_at=workload.reserved_at,
            is_evicted=workload.stage == "stopping",
            is_backing_off=workload.stage == "backoff",
        )

    def _demand(self, workload: Workload, queue: ClusterQueue) -> Demand:
        namespace = workload.meta.namespace
        key = queue.meta.name, namespace, workload.pod_sets
        demand = self._demands.get(key)
        if demand is None:
            demand = demand_of(self._store, self._config, queue, namespace, workload.pod_sets)
            self._demands[key] = demand
        return demand

    def _queued_at(self, workload: Workload) -> float:
        """Two kinds of eviction send a Workload to the back of its priority's line."""
        eviction = workload.eviction
        if eviction and eviction.reason == "AdmissionCheck":
            return eviction.time
        if eviction and eviction.reason == "PodsReadyTimeout" and not self._config.requeues_by_creation:
            return eviction.time
        return workload.meta.created
