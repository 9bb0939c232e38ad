"""Judges one cohort tree: takes a snapshot, plays it forward, and gathers the findings, positions and queues."""

from collections.abc import Iterator, Sequence
from random import Random

from ktop.model.job import Job
from ktop.model.play import positions_in
from ktop.model.queues import QueuePosition
from ktop.model.system import Context, Judgement
from ktop.systems.kueue.fair_sharing.fairness import Fairness
from ktop.systems.kueue.fair_sharing.settings import OTHER_STRATEGIES
from ktop.systems.kueue.findings import Findings
from ktop.systems.kueue.flavor_nodes import is_stranded_by_its_flavor
from ktop.systems.kueue.outlook import Outlook
from ktop.systems.kueue.positions import choose_positions, order_keys
from ktop.systems.kueue.queues import QueueRows, cluster_queue_key
from ktop.systems.kueue.scheduler import KueueScheduler
from ktop.systems.kueue.snapshot import Snapshot, Unadmitted
from ktop.systems.kueue.topology.findings import TopologyFindings
from ktop.systems.kueue.topology.tree_nodes import TreeNodes, tree_nodes
from ktop.systems.kueue.tree import Root, find_tree
from ktop.systems.kueue.usage import PresentUsage


def judge_tree(root: Root, jobs: Sequence[Job], context: Context) -> Judgement:
    judgement = _judge(root, jobs, context)
    freed = {uid: each for uid, each in judgement.findings.items() if each.frees_nodes}
    # These were played as if they ended, but no node of their flavor takes their pods, so they keep their quota.
    stranded = {uid: each for uid, each in judgement.findings.items() if is_stranded_by_its_flavor(each)}
    if not (freed or stranded):
        return judgement
    # These jobs were played as if they could never run and so kept their quota, which they do not.
    pod_outlooks = {uid: outlook for uid, outlook in context.pod_outlooks.items() if uid not in freed}
    pod_outlooks |= dict.fromkeys(stranded, "cannot-run")
    again = _judge(root, jobs, context._replace(pod_outlooks=pod_outlooks))
    return again._replace(findings={**again.findings, **freed, **stranded})


def _judge(root: Root, jobs: Sequence[Job], context: Context) -> Judgement:
    snapshot = Snapshot(find_tree(context.store, root), jobs, context)
    usage = PresentUsage(snapshot)
    nodes = _nodes_of(snapshot)
    topology = TopologyFindings(snapshot, usage, nodes) if nodes else None
    new_scheduler = _SchedulerFactory(snapshot, usage, nodes)
    is_playable = bool(snapshot.waiters) and snapshot.unreadable_kind is None

    workload_positions: dict[str, int] = {}
    outlook = None
    if snapshot.unadmitted:
        scheduler = new_scheduler()
        # The positions are read first, since playing the scheduler forward empties its lines.
        workload_positions = choose_positions(snapshot, positions_in(scheduler))
        if is_playable:
            outlook = Outlook(snapshot, usage, scheduler, topology, jobs, new_scheduler.with_other_strategies())

    findings = Findings(snapshot, usage, outlook, topology)
    positions = _job_positions(snapshot, findings.deciding_workloads, workload_positions)
    if nodes and is_playable:
        # Estimates foresee the end of only those jobs that are listed here, so that must take in all on the nodes.
        positions = dict.fromkeys(nodes.ending, QueuePosition(None)) | positions
    return Judgement(
        queues=QueueRows(snapshot, usage, findings.short_resources).all(),
        findings=findings.by_job,
        positions=positions,
        new_scheduler=new_scheduler if is_playable else None,
        expires=_next_expiry(snapshot),
    )


def _nodes_of(snapshot: Snapshot) -> TreeNodes | None:
    infos = [each.info for each in snapshot.unadmitted if each.info]
    infos += [info for _, info in snapshot.expected]
    return tree_nodes(snapshot.context, infos, snapshot.holders)


class _SchedulerFactory:
    """It outlives the judgement, so it keeps only what a scheduler needs rather than the whole snapshot."""

    def __init__(self, snapshot: Snapshot, usage: PresentUsage, nodes: TreeNodes | None) -> None:
        self._tree = snapshot.tree
        self._nodes = nodes
        self._kept = snapshot.context.kept
        self._holders = usage.holders
        self._waiters = snapshot.waiters
        self._never_tried = snapshot.never_tried
        self._fairness = snapshot.fairness
        self._inactive_queues = {name for name, obstacle in snapshot.queue_obstacles.items() if obstacle}

    def __call__(self, random: Random | None = None) -> KueueScheduler:
        """Kueue leaves nothing to chance, so `random` goes unused."""
        return self._new(self._fairness)

    def with_other_strategies(self) -> Iterator[KueueScheduler]:
        """One for each other way in which fair sharing may be set to preempt, if the configuration was not read."""
        if self._fairness.are_strategies_assumed:
            for strategies in OTHER_STRATEGIES:
                yield self._new(self._fairness._replace(strategies=strategies))

    def _new(self, fairness: Fairness) -> KueueScheduler:
        return KueueScheduler(
            tree=self._tree,
            holders=self._holders,
            waiters=self._waiters,
            never_tried=self._never_tried,
            inactive_queues=self._inactive_queues,
            nodes=self._nodes,
            fairness=fairness,
            kept=self._kept,
        )


def _job_positions(
    snapshot: Snapshot, deciding_workloads: dict[str, Unadmitted], workload_positions: dict[str, int]
) -> dict[str, QueuePosition]:
    # The jobs of a queue that have no position share one record.
    unnumbered = {
        name: QueuePosition(cluster_queue_key(name) if name else None)
        for name in set(snapshot.cluster_queue_by_job.values())
    }
    positions = {job: unnumbered[name] for job, name in snapshot.cluster_queue_by_job.items()}
    past_use = snapshot.fairness.past_use()
    for job, pending in deciding_workloads.items():
        if position := workload_positions.get(pending.workload.meta.uid):
            positions[job] = QueuePosition(positions[job].queue, position, order_keys(snapshot, pending, past_use))
    return positions


def _next_expiry(snapshot: Snapshot) -> float:
    times = [unadmitted.workload.requeue_at for unadmitted in snapshot.unadmitted]
    times += [holder.departure.assumed_until for holder in snapshot.holders if holder.departure]
    return min((time for time in times if time > snapshot.context.now), default=0)
