"""Judges one cohort tree: takes a snapshot, plays it forward, and gathers the findings, positions and queues."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from ktop.model.doubts import CannotRead, Doubt, MayAddNodes, NodesStarting
from ktop.model.findings import Finding, Witness, worst
from ktop.model.job import Job
from ktop.model.play import positions_in
from ktop.model.queues import QueuePosition
from ktop.model.reasons import Behind, QueueInactive, QuotaInUse
from ktop.model.system import Context, Judgement
from ktop.systems.kueue import wording
from ktop.systems.kueue.check_findings import with_check_facts
from ktop.systems.kueue.fair_sharing.fairness import Fairness
from ktop.systems.kueue.fair_sharing.settings import OTHER_STRATEGIES
from ktop.systems.kueue.flavor_nodes import FlavorNodes
from ktop.systems.kueue.never_fits import NeverFits
from ktop.systems.kueue.outlook import Outlook
from ktop.systems.kueue.positions import choose_positions, order_keys
from ktop.systems.kueue.precedents import Precedent
from ktop.systems.kueue.queues import QueueRows, cluster_queue_key
from ktop.systems.kueue.reported import ReportedFindings
from ktop.systems.kueue.scheduler import KueueScheduler
from ktop.systems.kueue.snapshot import Snapshot, Unadmitted
from ktop.systems.kueue.topology.findings import TopologyFindings
from ktop.systems.kueue.topology.tree_nodes import TreeNodes, tree_nodes
from ktop.systems.kueue.topology.wording import NoDomain
from ktop.systems.kueue.tree import Root, find_tree
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import Workload, current_workloads
from ktop.systems.kueue.workload_info import WorkloadInfo


def judge_tree(root: Root, jobs: Sequence[Job], context: Context) -> Judgement:
    judgement = _judge(root, jobs, context)
    freed = {uid: each for uid, each in judgement.findings.items() if each.frees_nodes}
    if not freed:
        return judgement
    # These jobs were played as if they could never run and so kept their quota, which they do not.
    pod_outlooks = {uid: outlook for uid, outlook in context.pod_outlooks.items() if uid not in freed}
    again = _judge(root, jobs, context._replace(pod_outlooks=pod_outlooks))
    return again._replace(findings={**again.findings, **freed})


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

    findings = _Findings(snapshot, usage, outlook, topology)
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
        )


class _Findings:
    """One for each waiting job. Of a job's Workloads, the one that is furthest ahead in line decides."""

    def __init__(
        self, snapshot: Snapshot, usage: PresentUsage, outlook: Outlook | None, topology: TopologyFindings | None
    ) -> None:
        self._unreadable_kind = snapshot.unreadable_kind
        self._never_fits = NeverFits(snapshot, usage, topology)
        self._topology = topology
        self._strict_queues = {name for name, queue in snapshot.tree.queues.items() if queue.is_strict_fifo}
        self._doubts_ahead: dict[str, Doubt] = {}
        """By StrictFIFO queue, why ktop cannot tell whether a Workload in its line finds nodes."""
        self._reported = ReportedFindings(snapshot)
        self._outlook = outlook
        self._flavor_nodes = FlavorNodes(snapshot, outlook) if outlook else None
        self._store = snapshot.store
        self._all_jobs = snapshot.context.all_jobs
        self.by_job = dict(snapshot.findings_without_workload)
        self.deciding_workloads: dict[str, Unadmitted] = {}
        """By the uid of the job."""
        self.short_resources = defaultdict[str, set[str]](set)
        """By ClusterQueue."""
        for unadmitted in sorted(snapshot.unadmitted, key=_rank):
            if unadmitted.job.waits and unadmitted.job.uid not in self.by_job:
                self._add(unadmitted)
        for workload, info in snapshot.expected:
            if never := self._never(info, workload):
                self.by_job[info.job] = never

    def _add(self, unadmitted: Unadmitted) -> None:
        job = unadmitted.job
        finding = with_check_facts(self._store, self._finding(unadmitted), unadmitted.workload)
        if finding.holders.count and any(workload.holds_quota for workload in current_workloads(job)):
            finding = finding.apart_from(job.uid)
        if doubt := self._doubt_about_head(finding):
            finding = finding.doubted(doubt)
        if unadmitted.info and not unadmitted.obstacle and unadmitted.cluster_queue in self._strict_queues:
            finding = self._in_strict_line(finding, unadmitted.info)
        precedent = unadmitted.info.demand.precedent if unadmitted.info else None
        if precedent and precedent.job != job.uid and not unadmitted.obstacle:
            finding = self._with_witness(finding, precedent)
        self.by_job[job.uid] = finding
        self.deciding_workloads[job.uid] = unadmitted
        if not isinstance(finding.reason, NoDomain):
            self.short_resources[unadmitted.cluster_queue].update(shortage.resource for shortage in finding.shortfall)

    def _doubt_about_head(self, finding: Finding) -> Doubt | None:
        """A job is stuck behind another only if that one surely cannot start."""
        if finding.verdict != "stuck" or not isinstance(finding.reason, Behind) or not finding.blockers:
            return None
        head = self.by_job.get(finding.blockers[0])
        if head is None:
            return None
        may_get_nodes = isinstance(head.reason, NoDomain) and isinstance(head.doubt, MayAddNodes | NodesStarting)
        return head.doubt if may_get_nodes or head.doubt == CannotRead(wording.CONFIGURATION) else None

    def _in_strict_line(self, finding: Finding, info: WorkloadInfo) -> Finding:
        """Called in the order of the line. Nobody is sure to start behind a Workload that may find no nodes."""
        doubt_ahead = self._doubts_ahead.get(info.cluster_queue)
        if info.demand.topology_doubt:
            self._doubts_ahead.setdefault(info.cluster_queue, info.demand.topology_doubt)
        return finding.doubted(doubt_ahead) if doubt_ahead and finding.verdict == "starts" else finding

    def _with_witness(self, finding: Finding, precedent: Precedent) -> Finding:
        witness = self._all_jobs[precedent.job]
        if witness.state != "waiting":
            return replace(finding, witness=Witness(witness.uid, precedent.resource, unlisted_by="queue"))
        if not isinstance(finding.reason, QuotaInUse):
            return finding
        short = tuple(dict.fromkeys(shortage.resource for shortage in finding.shortfall))
        reason = wording.QuotaInUseAsForWaiter(short=short, witness=witness.name, uncounted=precedent.resource)
        return replace(finding, reason=reason)

    def _never(self, info: WorkloadInfo, workload: Workload) -> Finding | None:
        never = self._never_fits.finding(info, workload)
        return never or (self._topology.never(info, workload) if self._topology else None)

    def _finding(self, unadmitted: Unadmitted) -> Finding:
        workload, info, obstacle = unadmitted.workload, unadmitted.info, unadmitted.obstacle
        if info is None:
            return obstacle or self._reported.finding(workload)
        if self._unreadable_kind:
            return obstacle or self._reported.finding(workload, self._unreadable_kind)
        if obstacle:
            # A Workload that has its quota does fit, and the quotas of a misconfigured queue prove nothing.
            if workload.stage == "checking" or isinstance(obstacle.reason, QueueInactive):
                return obstacle
            return worst([obstacle, self._never(info, workload)]) or obstacle
        assert self._outlook, "a tree that can be read is played whenever it has a waiter"
        assert self._flavor_nodes
        if never := self._never_fits.finding(info, workload):
            return never
        if self._topology and not self._outlook.starts(info) and (never := self._topology.never(info, workload)):
            return never
        return self._flavor_nodes.checked(self._outlook.finding(info, workload), unadmitted.job, workload, info)


def _rank(unadmitted: Unadmitted) -> tuple[int, float, str]:
    return unadmitted.info.rank if unadmitted.info else (0, 0, "")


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
