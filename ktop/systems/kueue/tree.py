"""Finds the cohort tree around a queue."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ktop.model.store import Store
from ktop.systems.kueue.objects import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, ClusterQueue, Cohort
from ktop.systems.kueue.quota import Branch
from ktop.systems.kueue.workload import Workload


class Root(NamedTuple):
    """A scope. `Namespace` gathers the jobs that name no queue that exists."""

    kind: str
    name: str


def cohort_root(store: Store, name: str) -> Root:
    path = [name]
    while (cohort := store.get(COHORTS, path[-1])) and cohort.parent:
        if cohort.parent in path:
            return Root("Cohort", min(path[path.index(cohort.parent) :]))
        path.append(cohort.parent)
    return Root("Cohort", path[-1])


def queue_root(store: Store, name: str) -> Root:
    queue = store.get(CLUSTER_QUEUES, name)
    return cohort_root(store, queue.parent) if queue and queue.parent else Root("ClusterQueue", name)


def is_root(store: Store, root: Root) -> bool:
    """A scope outlives the change that hung it under another, or emptied it."""
    if root.kind == "Cohort":
        exists = store.get(COHORTS, root.name) or any(
            store.has(kind, "parent", root.name) for kind in (COHORTS, CLUSTER_QUEUES)
        )
        return bool(exists) and cohort_root(store, root.name) == root
    return root.kind == "Namespace" or queue_root(store, root.name) == root


def cluster_queue_of(store: Store, workload: Workload) -> str:
    """Holders are charged where they were admitted; waiters follow their LocalQueue."""
    if workload.charged_to and (workload.holds or workload.stage == "finished"):
        return workload.charged_to
    local = store.get(LOCAL_QUEUES, workload.queue, workload.meta.namespace)
    return local.parent if local else ""


@dataclass
class Tree:
    top: Branch | None = None
    queues: dict[str, ClusterQueue] = field(default_factory=dict)
    branches: dict[str, Branch] = field(default_factory=dict)
    cohorts: dict[Branch, Cohort | None] = field(default_factory=dict)
    has_loop: bool = False

    def add_queue(self, queue: ClusterQueue, parent: Branch | None) -> Branch:
        self.queues[queue.meta.name] = queue
        return self.branches.setdefault(queue.meta.name, Branch(queue.meta.name, queue.quotas, parent))

    def add_cohort(self, store: Store, name: str, parent: Branch | None) -> Branch:
        cohort = store.get(COHORTS, name)
        branch = Branch(name, cohort.quotas if cohort else {}, parent)
        self.cohorts[branch] = cohort
        for child in store.find(COHORTS, "parent", name):
            if any(above.name == child.meta.name for above in branch.upwards()):
                self.has_loop = True
            else:
                branch.children.append(self.add_cohort(store, child.meta.name, branch))
        branch.children += [self.add_queue(queue, branch) for queue in store.find(CLUSTER_QUEUES, "parent", name)]
        return branch


def find_tree(store: Store, root: Root) -> Tree:
    tree = Tree()
    if root.kind == "Cohort":
        tree.top = tree.add_cohort(store, root.name, None)
    elif root.kind == "ClusterQueue" and (queue := store.get(CLUSTER_QUEUES, root.name)):
        tree.top = tree.add_queue(queue, None)
    if tree.top:
        tree.top.settle()
    return tree
