"""Each pending Workload's position in its ClusterQueue: from Kueue's visibility API, or else computed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ktop.kube.requests import Poll
from ktop.model.queues import OrderKey, QueueKey
from ktop.model.store import Store
from ktop.systems.kueue.fair_sharing.past_use import PastUse
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES
from ktop.systems.kueue.snapshot import Snapshot, Unadmitted
from ktop.systems.kueue.tree import local_queues_of
from ktop.systems.kueue.visibility import PENDING_WORKLOADS, WorkloadName
from ktop.systems.kueue.workload import WORKLOADS
from ktop.systems.kueue.workload_info import queued_at


def choose_positions(snapshot: Snapshot, computed: Mapping[Hashable, int]) -> dict[str, int]:
    """By Workload uid. Kueue's own answer wins while it is about the present line, or if none can be computed."""
    positions = {}
    for cluster_queue, line in _pending_by_cluster_queue(snapshot).items():
        reported = _reported_positions(snapshot.store, cluster_queue)
        uids = _uids_by_name(line) if reported else {}
        is_up_to_date = bool(reported) and reported.keys() == uids.keys()
        if not is_up_to_date and _can_compute(snapshot, cluster_queue, line):
            for pending in line:
                uid = pending.workload.meta.uid
                positions[uid] = computed[uid]
        else:
            positions.update({uid: reported[name] for name, uid in uids.items() if name in reported})
    return positions


def order_keys(snapshot: Snapshot, pending: Unadmitted, past_use: PastUse) -> tuple[OrderKey, ...]:
    """What its line is sorted by."""
    workload = pending.workload
    keys = OrderKey("priority", workload.priority), OrderKey("queued-at", queued_at(workload, snapshot.config))
    if pending.info and pending.cluster_queue in snapshot.fairness.ordered_by_use:
        return OrderKey("past-use", past_use.of(pending.info.local_queue)), *keys
    return keys


def _pending_by_cluster_queue(snapshot: Snapshot) -> dict[str, list[Unadmitted]]:
    lines = defaultdict[str, list[Unadmitted]](list)
    for unadmitted in snapshot.unadmitted:
        workload = unadmitted.workload
        local = snapshot.store.get(LOCAL_QUEUES, workload.local_queue, unadmitted.job.namespace)
        # Kueue takes the Workloads of a stopped LocalQueue out of the line.
        if workload.stage == "pending" and local and not local.stop_policy:
            lines[unadmitted.cluster_queue].append(unadmitted)
    return lines


def _uids_by_name(line: Sequence[Unadmitted]) -> dict[WorkloadName, str]:
    return {WorkloadName(each.job.namespace, each.workload.meta.name): each.workload.meta.uid for each in line}


def _reported_positions(store: Store, cluster_queue: str) -> dict[WorkloadName, int]:
    local_queues = local_queues_of(store, cluster_queue)
    answers = [store.get(PENDING_WORKLOADS, local.meta.name, local.meta.namespace) for local in local_queues]
    answers.append(store.get(PENDING_WORKLOADS, cluster_queue))
    positions: dict[WorkloadName, int] = {}
    for answer in filter(None, answers):
        positions.update(answer.positions)
    return positions


def _can_compute(snapshot: Snapshot, cluster_queue: str, line: Sequence[Unadmitted]) -> bool:
    """It takes the whole line in sight, and all that its order rests on."""
    queue = snapshot.tree.queues.get(cluster_queue)
    if not queue or cluster_queue in snapshot.lines_in_doubt:
        return False
    if snapshot.store.knows(WORKLOADS):
        return True
    submitted = [pending for pending in line if not pending.job.draft]
    return queue.status.pending == len(submitted)


def position_polls(store: Store, queue: QueueKey) -> Iterator[Poll]:
    """Asks about the whole ClusterQueue if all Workloads can be read, or else about each LocalQueue that can be."""
    if queue.system != NAME or queue.kind == COHORTS.name:
        return
    if queue.kind == LOCAL_QUEUES.name:
        yield from _local_queue_poll(store, queue.namespace, queue.name)
    elif store.knows(WORKLOADS):
        yield _poll(CLUSTER_QUEUES.plural, "", queue.name)
    else:
        for local in local_queues_of(store, queue.name):
            yield from _local_queue_poll(store, local.meta.namespace, local.meta.name)


def _local_queue_poll(store: Store, namespace: str, name: str) -> Iterator[Poll]:
    if store.knows(WORKLOADS, namespace):
        yield _poll(LOCAL_QUEUES.plural, namespace, name)


def _poll(plural: str, namespace: str, name: str) -> Poll:
    return Poll(kind=PENDING_WORKLOADS, plural=plural, namespace=namespace, name=name, subresource="pendingworkloads")
