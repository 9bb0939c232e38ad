"""Finds the cohort tree around a queue. Each tree is one scope, and is judged on its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ktop.model.store import Store
from ktop.systems.kueue.objects import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, ClusterQueue, Cohort, LocalQueue
from ktop.systems.kueue.quota import ResourceNode
from ktop.systems.kueue.workload import Workload


class Root(NamedTuple):
    """Names a scope. That of a namespace gathers its jobs that lead to no ClusterQueue."""

    level: Literal["cohort", "cluster-queue", "namespace"]
    name: str


def cohort_root(store: Store, name: str) -> Root:
    path = [name]
    cohort = store.get(COHORTS, name)
    while cohort and cohort.parent:
        if cohort.parent in path:
            # A cycle has no top, so its members agree on the one whose name sorts first.
            cycle = path[path.index(cohort.parent) :]
            return Root("cohort", min(cycle))
        path.append(cohort.parent)
        cohort = store.get(COHORTS, cohort.parent)
    return Root("cohort", path[-1])


def queue_root(store: Store, name: str) -> Root:
    queue = store.get(CLUSTER_QUEUES, name)
    if queue and queue.cohort:
        return cohort_root(store, queue.cohort)
    return Root("cluster-queue", name)


def roots_with_waiters(store: Store, queues: Iterable[ClusterQueue]) -> set[Root]:
    """A queue whose status has yet to count a new waiter is judged again when it does."""
    return {queue_root(store, queue.meta.name) for queue in queues if queue.status.pending != 0}


def job_root(store: Store, cluster_queue: str, namespace: str) -> Root:
    return queue_root(store, cluster_queue) if cluster_queue else Root("namespace", namespace)


def is_root(store: Store, root: Root) -> bool:
    """The monitor may still ask about a scope that has since been put under another, or emptied."""
    if root.level == "namespace":
        return True
    if root.level == "cluster-queue":
        return queue_root(store, root.name) == root
    # A cohort needs no object of its own. It exists as soon as something names it.
    is_named = store.has(COHORTS, "parent", root.name) or store.has(CLUSTER_QUEUES, "cohort", root.name)
    exists = is_named or store.get(COHORTS, root.name) is not None
    return exists and cohort_root(store, root.name) == root


def local_queues_of(store: Store, cluster_queue: str) -> list[LocalQueue]:
    return store.find(LOCAL_QUEUES, "cluster_queue", cluster_queue)


def cluster_queue_behind(store: Store, namespace: str, local_queue: str) -> str:
    """Empty if the LocalQueue does not exist or cannot be read."""
    local = store.get(LOCAL_QUEUES, local_queue, namespace)
    return local.cluster_queue if local else ""


def cluster_queue_of(store: Store, workload: Workload) -> str:
    """A holder is charged where it was admitted, and a waiter follows its LocalQueue."""
    if workload.admitted_by and (workload.holds_quota or workload.stage == "finished"):
        return workload.admitted_by
    return cluster_queue_behind(store, workload.meta.namespace, workload.local_queue)


@dataclass
class Tree:
    """It is empty if the root is a namespace, or a ClusterQueue that does not exist or cannot be read."""

    root: Root
    top: ResourceNode | None = None
    queues: dict[str, ClusterQueue] = field(default_factory=dict)
    nodes: dict[str, ResourceNode] = field(default_factory=dict)
    """The node of each ClusterQueue."""
    cohorts: dict[ResourceNode, Cohort | None] = field(default_factory=dict)
    """With None for a cohort that has no object of its own."""
    has_cycle: bool = False

    @cached_property
    def terms(self) -> object:
        """Equal for as long as every quota, and every rule for sharing it, stays the same."""
        nodes = self.top.subtree() if self.top else ()
        quotas = [(node.name, node.parent and node.parent.name, node.quotas, node.weight) for node in nodes]
        return quotas, [(queue.preemption, queue.fungibility) for queue in self.queues.values()]

    def add_queue(self, queue: ClusterQueue, parent: ResourceNode | None) -> ResourceNode:
        node = ResourceNode(queue.meta.name, queue.quotas, parent, weight=queue.weight)
        self.queues[node.name] = queue
        self.nodes[node.name] = node
        return node

    def add_cohort(self, store: Store, name: str, parent: ResourceNode | None) -> ResourceNode:
        cohort = store.get(COHORTS, name)
        node = ResourceNode(name, cohort.quotas if cohort else {}, parent, weight=cohort.weight if cohort else 1)
        self.cohorts[node] = cohort
        for child in store.find(COHORTS, "parent", name):
            if any(ancestor.name == child.meta.name for ancestor in node.path_to_root()):
                self.has_cycle = True
            else:
                node.children.append(self.add_cohort(store, child.meta.name, node))
        for queue in store.find(CLUSTER_QUEUES, "cohort", name):
            node.children.append(self.add_queue(queue, node))
        return node


def find_tree(store: Store, root: Root) -> Tree:
    tree = Tree(root)
    if root.level == "cohort":
        tree.top = tree.add_cohort(store, root.name, parent=None)
    elif root.level == "cluster-queue":
        queue = store.get(CLUSTER_QUEUES, root.name)
        tree.top = tree.add_queue(queue, parent=None) if queue else None
    if tree.top:
        tree.top.accumulate_quotas()
    return tree
