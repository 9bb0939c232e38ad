"""A tree's cohorts, ClusterQueues and LocalQueues as rows with meters."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ktop.kube.requests import address_of
from ktop.model.queues import Meter, Queue, QueueJobs, QueueKey, count_jobs
from ktop.systems.kueue import wording
from ktop.systems.kueue.counts import unseen_workloads, with_unseen
from ktop.systems.kueue.fair_sharing.standings import borrowed_share, past_use_share
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, FlavorResource, LocalQueue
from ktop.systems.kueue.obstacles import HELD
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.tree import local_queues_of


def cluster_queue_key(name: str) -> QueueKey:
    return QueueKey(NAME, CLUSTER_QUEUES.name, "", name)


def _cohort_key(name: str) -> QueueKey:
    return QueueKey(NAME, COHORTS.name, "", name)


def _state(stop_policy: str, is_inactive: bool) -> str:
    if stop_policy:
        return HELD
    return "inactive" if is_inactive else ""


class QueueRows:
    def __init__(self, snapshot: Snapshot, usage: Usage, short_resources: Mapping[str, set[str]]) -> None:
        """`short_resources` are those that each ClusterQueue's waiters are short of."""
        self._snapshot = snapshot
        self._tree = snapshot.tree
        self._usage = usage
        self._short_resources = short_resources
        self._knows_limits = snapshot.unreadable_kind is not COHORTS
        self._idle = defaultdict[str | tuple[str, str, str], Counter[FlavorResource]](Counter)
        """By ClusterQueue, and by that with the namespace and name of a LocalQueue."""
        self._add_up_idle_quota()
        self._unseen = {
            name: unseen_workloads(snapshot.store, queue.status, snapshot.jobs_by_cluster_queue[name].values())
            for name, queue in self._tree.queues.items()
        }

    def all(self) -> list[Queue]:
        rows = []
        if self._tree.top:
            for node in self._tree.top.subtree():
                rows.append(self._cohort_row(node) if node in self._tree.cohorts else self._cluster_queue_row(node))
        # The LocalQueues are shown even if their ClusterQueue does not exist or cannot be read.
        root = self._tree.root
        cluster_queues = [root.name] if root.level == "cluster-queue" else list(self._tree.queues)
        for name in cluster_queues:
            rows += [self._local_queue_row(local) for local in local_queues_of(self._snapshot.store, name)]
        return rows

    def _cohort_row(self, node: ResourceNode) -> Queue:
        cohort = self._tree.cohorts[node]
        cluster_queues = [below.name for below in node.subtree() if below not in self._tree.cohorts]
        return Queue(
            key=_cohort_key(node.name),
            parent=_cohort_key(node.parent.name) if node.parent else None,
            meters=tuple(self._meters(node, cluster_queues)),
            jobs=self._jobs_in(cluster_queues),
            address=address_of(COHORTS, cohort.meta) if cohort else None,
            settings=wording.cohort_settings(cohort) if cohort else (),
            refusing=self._short_in(cluster_queues),
            fair_share=borrowed_share(self._snapshot, self._usage, node, reported=None),
        )

    def _cluster_queue_row(self, node: ResourceNode) -> Queue:
        name = node.name
        queue = self._tree.queues[name]
        return Queue(
            key=cluster_queue_key(name),
            parent=_cohort_key(node.parent.name) if node.parent else None,
            meters=tuple(self._meters(node, [name])),
            jobs=self._jobs_in([name]),
            address=address_of(CLUSTER_QUEUES, queue.meta),
            state=_state(queue.stop_policy, is_inactive=self._snapshot.queue_obstacles[name] is not None),
            settings=wording.cluster_queue_settings(queue),
            refusing=self._short_in([name]),
            fair_share=borrowed_share(self._snapshot, self._usage, node, reported=queue.status.share),
        )

    def _local_queue_row(self, local: LocalQueue) -> Queue:
        namespace, name = local.meta.namespace, local.meta.name
        jobs = self._snapshot.jobs_by_local_queue[namespace, name].values()
        unseen = unseen_workloads(self._snapshot.store, local.status, jobs, namespace)
        return Queue(
            key=QueueKey(NAME, LOCAL_QUEUES.name, namespace, name),
            parent=cluster_queue_key(local.cluster_queue),
            meters=tuple(self._local_meters(local)),
            jobs=with_unseen(count_jobs(jobs), [unseen]),
            address=address_of(LOCAL_QUEUES, local.meta),
            state=_state(local.stop_policy, is_inactive=local.status.inactive is not None),
            settings=wording.local_queue_settings(local),
            refusing=self._short_in([local.cluster_queue]),
            is_local=True,
            fair_share=past_use_share(self._snapshot, local),
        )

    def _meters(self, node: ResourceNode, cluster_queues: Sequence[str]) -> Iterator[Meter]:
        for key, nominal in self._nominal_quotas(node, cluster_queues).items():
            ceiling = node.ceiling(key)
            if node.children:
                # A cohort's meter also counts the quota that its members do not lend.
                ceiling = max(ceiling, nominal)
            yield Meter(
                resource=key.resource,
                flavor=key.flavor,
                used=sum(self._used(name, key) for name in cluster_queues),
                quota=nominal,
                ceiling=ceiling if self._knows_limits else None,
                available=self._usage.available(node, key) if self._knows_limits else None,
                idle=sum(self._idle[name][key] for name in cluster_queues),
            )

    def _nominal_quotas(self, node: ResourceNode, cluster_queues: Sequence[str]) -> dict[FlavorResource, int]:
        nominal: dict[FlavorResource, int] = {}
        for below in node.subtree():
            for key, quota in below.quotas.items():
                nominal[key] = nominal.get(key, 0) + quota.nominal
        # A flavor that was taken out of the spec is still held by whoever was admitted to it.
        for name in cluster_queues:
            for key in self._tree.queues[name].status.reserved or {}:
                nominal.setdefault(key, 0)
        return nominal

    def _used(self, cluster_queue: str, key: FlavorResource) -> int:
        reserved = self._tree.queues[cluster_queue].status.reserved
        if reserved is None:
            return self._usage.of(self._tree.nodes[cluster_queue], key)
        return reserved.get(key, 0)

    def _local_meters(self, local: LocalQueue) -> Iterator[Meter]:
        idle = self._idle[local.cluster_queue, local.meta.namespace, local.meta.name]
        node = self._tree.nodes.get(local.cluster_queue) if self._knows_limits else None
        for key, used in (local.status.reserved or {}).items():
            yield Meter(
                resource=key.resource,
                flavor=key.flavor,
                used=used,
                ceiling=node.ceiling(key) if node else self._snapshot.reported_ceilings.get(key),
                available=self._usage.available(node, key) if node else None,
                idle=idle[key],
            )

    def _add_up_idle_quota(self) -> None:
        for name, reservations in self._snapshot.reservations.items():
            for each in reservations:
                if self._snapshot.context.runs_nothing(each.job):
                    usage = dict(each.workload.usage)
                    self._idle[name].update(usage)
                    self._idle[name, each.job.namespace, each.workload.local_queue].update(usage)

    def _jobs_in(self, cluster_queues: Sequence[str]) -> QueueJobs:
        jobs = {}
        for name in cluster_queues:
            jobs.update(self._snapshot.jobs_by_cluster_queue[name])
        return with_unseen(count_jobs(jobs.values()), [self._unseen[name] for name in cluster_queues])

    def _short_in(self, cluster_queues: Sequence[str]) -> frozenset[str]:
        return frozenset(resource for name in cluster_queues for resource in self._short_resources.get(name, ()))
