"""Judges one cohort tree: takes a snapshot, plays it forward, and gathers the findings, positions and queues."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from ktop.model.findings import Finding, worst
from ktop.model.job import Job
from ktop.model.play import positions_in
from ktop.model.queues import QueuePosition
from ktop.model.reasons import QueueInactive
from ktop.model.system import Context, Judgement
from ktop.systems.kueue.never_fits import NeverFits
from ktop.systems.kueue.outlook import Outlook
from ktop.systems.kueue.positions import choose_positions
from ktop.systems.kueue.queues import QueueRows, cluster_queue_key
from ktop.systems.kueue.reported import ReportedFindings
from ktop.systems.kueue.scheduler import KueueScheduler
from ktop.systems.kueue.snapshot import Snapshot, Unadmitted
from ktop.systems.kueue.tree import Root, find_tree
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import current_workloads


def judge_tree(root: Root, jobs: Sequence[Job], context: Context) -> Judgement:
    snapshot = Snapshot(find_tree(context.store, root), jobs, context)
    usage = PresentUsage(snapshot)
    new_scheduler = _SchedulerFactory(snapshot, usage)
    is_playable = bool(snapshot.waiters) and snapshot.unreadable_kind is None

    workload_positions: dict[str, int] = {}
    outlook = None
    if snapshot.unadmitted:
        scheduler = new_scheduler()
        # The positions are read first, since playing the scheduler forward empties its lines.
        workload_positions = choose_positions(snapshot, positions_in(scheduler))
        if is_playable:
            outlook = Outlook(snapshot, usage, scheduler, jobs)

    findings = _Findings(snapshot, usage, outlook)
    return Judgement(
        queues=QueueRows(snapshot, usage, findings.short_resources).all(),
        findings=findings.by_job,
        positions=_job_positions(snapshot, findings.deciding_workloads, workload_positions),
        new_scheduler=new_scheduler if is_playable else None,
        expires=_next_requeue(snapshot),
    )


class _SchedulerFactory:
    """It outlives the judgement, so it keeps only what a scheduler needs rather than the whole snapshot."""

    def __init__(self, snapshot: Snapshot, usage: PresentUsage) -> None:
        self._tree = snapshot.tree
        self._holders = usage.holders
        self._waiters = snapshot.waiters
        self._never_tried = snapshot.never_tried

    def __call__(self, random: Random | None = None) -> KueueScheduler:
        """Kueue leaves nothing to chance, so `random` goes unused."""
        return KueueScheduler(self._tree, self._holders, self._waiters, self._never_tried)


class _Findings:
    """One for each waiting job. Of a job's Workloads, the one that is furthest ahead in line decides."""

    def __init__(self, snapshot: Snapshot, usage: PresentUsage, outlook: Outlook | None) -> None:
        self._unreadable_kind = snapshot.unreadable_kind
        self._never_fits = NeverFits(snapshot, usage)
        self._reported = ReportedFindings(snapshot)
        self._outlook = outlook
        self.by_job = dict(snapshot.findings_without_workload)
        self.deciding_workloads: dict[str, str] = {}
        """The Workload's uid, by that of its job."""
        self.short_resources = defaultdict[str, set[str]](set)
        """By ClusterQueue."""
        for unadmitted in sorted(snapshot.unadmitted, key=_rank):
            if unadmitted.job.waits and unadmitted.job.uid not in self.by_job:
                self._add(unadmitted)

    def _add(self, unadmitted: Unadmitted) -> None:
        job = unadmitted.job
        finding = self._finding(unadmitted)
        if finding.holders.count and any(workload.holds_quota for workload in current_workloads(job)):
            finding = finding.apart_from(job.uid)
        self.by_job[job.uid] = finding
        self.deciding_workloads[job.uid] = unadmitted.workload.meta.uid
        self.short_resources[unadmitted.cluster_queue].update(shortage.resource for shortage in finding.shortfall)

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
            return worst([obstacle, self._never_fits.finding(info, workload)]) or obstacle
        assert self._outlook, "a tree that can be read is played whenever it has a waiter"
        return self._never_fits.finding(info, workload) or self._outlook.finding(info, workload)


def _rank(unadmitted: Unadmitted) -> tuple[int, float, str]:
    return unadmitted.info.rank if unadmitted.info else (0, 0, "")


def _job_positions(
    snapshot: Snapshot, deciding_workloads: dict[str, str], workload_positions: dict[str, int]
) -> dict[str, QueuePosition]:
    # The jobs of a queue that have no position share one record.
    unnumbered = {
        name: QueuePosition(cluster_queue_key(name) if name else None)
        for name in set(snapshot.cluster_queue_by_job.values())
    }
    positions = {job: unnumbered[name] for job, name in snapshot.cluster_queue_by_job.items()}
    for job, workload in deciding_workloads.items():
        if workload in workload_positions:
            positions[job] = QueuePosition(positions[job].queue, workload_positions[workload])
    return positions


def _next_requeue(snapshot: Snapshot) -> float:
    times = [unadmitted.workload.requeue_at for unadmitted in snapshot.unadmitted]
    return min((time for time in times if time > snapshot.context.now), default=0)
