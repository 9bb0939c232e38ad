"""A tree's cohorts, ClusterQueues and LocalQueues as rows with meters."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ktop.kube.requests import address_of
from ktop.model.job import Job
from ktop.model.queues import Meter, Queue, QueueKey, line_of
from ktop.model.system import Context
from ktop.systems.kueue import settings
from ktop.systems.kueue.counts import unseen_workloads, with_unseen
from ktop.systems.kueue.objects import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, LocalQueue, Slot
from ktop.systems.kueue.quota import Branch
from ktop.systems.kueue.standing import GATE
from ktop.systems.kueue.tree import Root
from ktop.systems.kueue.verdicts import TreeJudge
from ktop.systems.kueue.workload import Workload


@dataclass
class Occupants:
    of_queue: defaultdict[str, dict[str, Job]] = field(default_factory=lambda: defaultdict(dict))
    of_local: defaultdict[tuple[str, str], dict[str, Job]] = field(default_factory=lambda: defaultdict(dict))
    holding: defaultdict[str, list[tuple[Job, Workload]]] = field(default_factory=lambda: defaultdict(list))
    refusing: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    ceilings: dict[Slot, int] = field(default_factory=dict)
    """As Kueue's messages state them."""


def _idle(holding: Iterable[tuple[Job, Workload]], context: Context) -> Counter[Slot]:
    idle = Counter[Slot]()
    for job, workload in holding:
        if context.idles(job):
            idle.update(dict(workload.usage))
    return idle


def queues_of(root: Root, judge: TreeJudge, occupants: Occupants, context: Context) -> list[Queue]:
    names = list(judge.tree.queues) or ([root.name] if root.kind == "ClusterQueue" else [])
    entrances = (local for name in names for local in context.store.find(LOCAL_QUEUES, "parent", name))
    return [
        *_tree_rows(judge, occupants, context),
        *(_entrance(local, judge, occupants, context) for local in entrances),
    ]


def _tree_rows(judge: TreeJudge, occupants: Occupants, context: Context) -> Iterator[Queue]:
    tree = judge.tree
    sure = judge.unreadable != "Cohorts"
    idle = {name: _idle(occupants.holding[name], context) for name in tree.queues}

    unseen = {
        name: unseen_workloads(context.store, queue.status, occupants.of_queue[name].values())
        for name, queue in tree.queues.items()
    }

    def used(name: str, slot: Slot) -> int:
        reserved = tree.queues[name].status.reserved
        return judge.usage.of(tree.branches[name], slot) if reserved is None else reserved.get(slot, 0)

    def meters(branch: Branch, names: list[str]) -> tuple[Meter, ...]:
        nominal = Counter[Slot]()
        for below in branch.downwards():
            nominal.update({slot: quota.nominal for slot, quota in below.quotas.items()})
        # A flavor that was taken out of the spec is still held by whoever was admitted to it.
        slots = [*nominal, *(s for n in names for s in tree.queues[n].status.reserved or () if s not in nominal)]
        return tuple(
            Meter(
                slot[1],
                slot[0],
                sum(used(name, slot) for name in names),
                nominal[slot],
                max(branch.ceiling(slot), nominal[slot] if branch.children else 0) if sure else None,
                judge.usage.available(branch, slot) if sure else None,
                idle=sum(idle[name][slot] for name in names),
            )
            for slot in dict.fromkeys(slots)
        )

    for branch in tree.top.downwards() if tree.top else ():
        names = [below.name for below in branch.downwards() if below not in tree.cohorts]
        parent = QueueKey(GATE, "Cohort", "", branch.parent.name) if branch.parent else None
        line = line_of({uid: job for name in names for uid, job in occupants.of_queue[name].items()}.values())
        line = with_unseen(line, (unseen[name] for name in names))
        refusing = frozenset(resource for name in names for resource in occupants.refusing[name])
        if branch in tree.cohorts:
            cohort = tree.cohorts[branch]
            address = address_of(COHORTS, cohort.meta) if cohort else None
            kind, state, described = "Cohort", "", settings.of_cohort(cohort)
        else:
            queue, obstacle = tree.queues[branch.name], judge.obstacles[branch.name]
            address = address_of(CLUSTER_QUEUES, queue.meta)
            state = "held" if queue.stop_policy else "inactive" if obstacle else ""
            kind, described = "ClusterQueue", settings.of_cluster_queue(queue)
        yield Queue(
            QueueKey(GATE, kind, "", branch.name),
            parent,
            meters(branch, names),
            line,
            address,
            state,
            described,
            refusing,
        )


def _entrance(local: LocalQueue, judge: TreeJudge, occupants: Occupants, context: Context) -> Queue:
    namespace, name = local.meta.namespace, local.meta.name
    holding = (
        pair for pair in occupants.holding[local.parent] if (pair[0].namespace, pair[1].queue) == (namespace, name)
    )
    idle, branch = _idle(holding, context), judge.tree.branches.get(local.parent)
    sure = branch if judge.unreadable != "Cohorts" else None
    jobs = occupants.of_local[namespace, name].values()
    return Queue(
        QueueKey(GATE, "LocalQueue", namespace, name),
        QueueKey(GATE, "ClusterQueue", "", local.parent),
        tuple(
            Meter(
                slot[1],
                slot[0],
                used,
                ceiling=sure.ceiling(slot) if sure else occupants.ceilings.get(slot),
                available=judge.usage.available(sure, slot) if sure else None,
                idle=idle[slot],
            )
            for slot, used in (local.status.reserved or {}).items()
        ),
        with_unseen(line_of(jobs), [unseen_workloads(context.store, local.status, jobs, namespace)]),
        address_of(LOCAL_QUEUES, local.meta),
        "held" if local.stop_policy else "inactive" if local.status.inactive else "",
        settings.of_local_queue(local),
        frozenset(occupants.refusing[local.parent]),
        is_entrance=True,
    )
