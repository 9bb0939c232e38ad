"""One tree at one moment: the queue of each job, and which Workloads hold quota, wait, or are kept back."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from ktop.kube.kind import Kind
from ktop.kube.meta import Record
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.system import Context
from ktop.systems.kueue.config import config_in
from ktop.systems.kueue.demand_builder import DemandBuilder
from ktop.systems.kueue.drafts import draft_workload
from ktop.systems.kueue.fair_sharing.fairness import fairness_in
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import COHORTS, FLAVORS, FlavorAmounts, LocalQueueName
from ktop.systems.kueue.obstacles import (
    cluster_queue_obstacle,
    finding_without_workload,
    local_queue_obstacle,
    workload_obstacle,
)
from ktop.systems.kueue.precedents import Precedents
from ktop.systems.kueue.tree import Tree, cluster_queue_behind, cluster_queue_of, job_root
from ktop.systems.kueue.workload import Workload, current_workloads
from ktop.systems.kueue.workload_info import InfoBuilder, WorkloadInfo


class Reservation(Record):
    job: Job
    workload: Workload


class Unadmitted(Struct, gc=False):
    """A Workload that is neither admitted nor finished."""

    job: Job
    workload: Workload
    cluster_queue: str
    info: WorkloadInfo | None
    """None if its ClusterQueue does not exist or cannot be read."""
    obstacle: Finding | None


class Snapshot:
    """Jobs are named by uid, ClusterQueues by name, and LocalQueues by namespace and name."""

    def __init__(self, tree: Tree, jobs: Sequence[Job], context: Context) -> None:
        self.tree = tree
        self.context = context
        self.store = context.store
        self.config = config_in(context.store)
        self.fairness = fairness_in(context.store, tree, self.config.fair_sharing)
        self.unreadable_kind = self._find_unreadable_kind()
        """A kind that the arithmetic needs, and that cannot be read."""
        self.queue_obstacles = {
            name: cluster_queue_obstacle(self.store, queue, tree.has_cycle) for name, queue in tree.queues.items()
        }

        self.cluster_queue_by_job: dict[str, str] = {}
        self.jobs_by_cluster_queue = defaultdict[str, dict[str, Job]](dict)
        self.jobs_by_local_queue = defaultdict[tuple[str, str], dict[str, Job]](dict)
        self.staying: set[str] = set()
        """The jobs that never give back the quota that they get."""
        self.findings_without_workload: dict[str, Finding] = {}

        self.expected: list[tuple[Workload, WorkloadInfo]] = []
        """The Workloads that Kueue has yet to create, for the jobs that it will place by topology."""

        self.reservations = defaultdict[str, list[Reservation]](list)
        """By ClusterQueue, even one that cannot be read."""
        self.unadmitted: list[Unadmitted] = []
        self.reported_ceilings: FlavorAmounts = {}
        """As Kueue's messages state them."""

        self.holders: list[WorkloadInfo] = []
        self.waiters: list[WorkloadInfo] = []
        self.never_tried: list[WorkloadInfo] = []
        """Those in the line of a stopped or inactive ClusterQueue."""

        self.departing: list[Reservation] = []
        """The Workloads of jobs that go on, from which Kueue is taking or will take the quota."""

        self.precedents = Precedents(self.store, jobs)
        self.namespaces = {job.namespace for job in jobs}
        demands = DemandBuilder(context, tree, self.namespaces, self.config, self.precedents)
        self._infos = InfoBuilder(context, self.config, demands)
        self._local_obstacles: dict[tuple[str, str], Finding | None] = {}
        for job in jobs:
            self._add_job(job)

    def stays(self, job_uid: str) -> bool:
        return job_uid in self.staying

    @cached_property
    def lines_in_doubt(self) -> set[str]:
        """The ClusterQueues whose order rests on past use that ktop cannot weigh."""
        by_use = self.fairness.ordered_by_use
        local_queues = {name: set[LocalQueueName]() for name in by_use}
        for waiter in (*self.waiters, *self.never_tried) if by_use else ():
            if waiter.cluster_queue in by_use:
                local_queues[waiter.cluster_queue].add(waiter.local_queue)
        return {name for name in by_use if not self.fairness.knows_order_of(local_queues[name])}

    def _find_unreadable_kind(self) -> Kind[Any] | None:
        if self.tree.cohorts and not self.store.knows(COHORTS):
            return COHORTS
        return None if self.store.knows(FLAVORS) else FLAVORS

    def _add_job(self, job: Job) -> None:
        workloads = current_workloads(job)
        if not workloads:
            self._add_job_without_workload(job)
        for workload in workloads:
            cluster_queue = cluster_queue_of(self.store, workload)
            # A job with several Workloads may be in several trees.
            if self._is_in_tree(cluster_queue, job.namespace):
                self._place(job, workload.local_queue, cluster_queue)
                if workload.stage != "finished":
                    self._add_workload(job, workload, cluster_queue)

    def _add_job_without_workload(self, job: Job) -> None:
        admission = job.admission(NAME)
        if not admission:
            return
        self._place(job, admission.queue, cluster_queue_behind(self.store, job.namespace, admission.queue))
        if job.waits and admission.queued:
            obstacle = self._local_obstacle(job.namespace, admission.queue)
            finding = obstacle or finding_without_workload(self.store, job, admission.queue)
            self.findings_without_workload[job.uid] = finding
            if finding.verdict == "starts":
                self._add_expected(job, admission.queue)

    def _add_expected(self, job: Job, local_queue: str) -> None:
        queue = self.tree.queues.get(self.cluster_queue_by_job[job.uid])
        if not queue or self.unreadable_kind or self.queue_obstacles[queue.meta.name]:
            return
        if workload := draft_workload(self.store, job, local_queue):
            info = self._infos.build(job, workload, queue, self.context.stays(job))
            if info.demand.topology_pods:
                self.expected.append((workload, info))

    def _is_in_tree(self, cluster_queue: str, namespace: str) -> bool:
        return cluster_queue in self.tree.queues or job_root(self.store, cluster_queue, namespace) == self.tree.root

    def _place(self, job: Job, local_queue: str, cluster_queue: str) -> None:
        uid = job.uid
        self.cluster_queue_by_job.setdefault(uid, cluster_queue)
        self.jobs_by_cluster_queue[cluster_queue][uid] = job
        self.jobs_by_local_queue[job.namespace, local_queue][uid] = job

    def _add_workload(self, job: Job, workload: Workload, cluster_queue: str) -> None:
        info = None
        if queue := self.tree.queues.get(cluster_queue):
            stays = self.context.stays(job)
            info = self._infos.build(job, workload, queue, stays)
            if stays:
                self._add_lasting(job, workload, info)
        if workload.holds_quota:
            self.reservations[cluster_queue].append(Reservation(job, workload))
            if info:
                self.holders.append(info)
        elif workload.message:
            self.reported_ceilings.update(parse_message(workload.message.text).ceilings)
        if workload.stage != "admitted":
            self._add_unadmitted(job, workload, cluster_queue, info)

    def _add_lasting(self, job: Job, workload: Workload, info: WorkloadInfo) -> None:
        if not info.departure:
            self.staying.add(job.uid)
        if not workload.holds_quota:
            return
        if info.departure or info.is_evicted:
            self.departing.append(Reservation(job, workload))
        is_stopped = self.queue_obstacles[info.cluster_queue] or self._local_obstacle(
            job.namespace, workload.local_queue
        )
        # An evicted pod does not come back. Its owner makes another, which has a Workload of its own.
        info.may_requeue = not is_stopped and not (info.is_evicted and workload.pod)

    def _add_unadmitted(self, job: Job, workload: Workload, cluster_queue: str, info: WorkloadInfo | None) -> None:
        obstacle = workload_obstacle(workload, cluster_queue) or self._local_obstacle(
            job.namespace, workload.local_queue
        )
        if info and not obstacle:
            obstacle = self.queue_obstacles[cluster_queue]
            if not obstacle:
                self.waiters.append(info)
            elif workload.stage == "pending":
                self.never_tried.append(info)
        unadmitted = Unadmitted(job=job, workload=workload, cluster_queue=cluster_queue, info=info, obstacle=obstacle)
        self.unadmitted.append(unadmitted)

    def _local_obstacle(self, namespace: str, name: str) -> Finding | None:
        if (namespace, name) not in self._local_obstacles:
            self._local_obstacles[namespace, name] = local_queue_obstacle(self.store, namespace, name)
        return self._local_obstacles[namespace, name]
