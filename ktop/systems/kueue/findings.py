"""The finding of each waiting job of one tree, from the first source that has one."""

from collections import defaultdict

from msgspec.structs import replace

from ktop.model.doubts import CannotRead, Doubt, MayAddNodes, NodesStarting
from ktop.model.findings import Finding, Witness, worst
from ktop.model.leaving import superseded_pods
from ktop.model.reasons import Behind, QueueInactive, QuotaInUse
from ktop.systems.kueue import wording
from ktop.systems.kueue.check_findings import with_check_facts
from ktop.systems.kueue.flavor_nodes import FlavorNodes, admitted_before_evictions
from ktop.systems.kueue.never_fits import NeverFits
from ktop.systems.kueue.outlook import Outlook
from ktop.systems.kueue.precedents import Precedent
from ktop.systems.kueue.reported import ReportedFindings
from ktop.systems.kueue.snapshot import Snapshot, Unadmitted
from ktop.systems.kueue.topology.findings import TopologyFindings
from ktop.systems.kueue.topology.wording import NoDomain
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import Workload, current_workloads
from ktop.systems.kueue.workload_info import WorkloadInfo


class Findings:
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
            job = unadmitted.job
            if job.waits and job.uid not in self.by_job and unadmitted.workload.pod not in superseded_pods(job):
                self._add(unadmitted)
        self.by_job.update(admitted_before_evictions(snapshot))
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
            for shortage in finding.shortfall:
                self.short_resources[unadmitted.cluster_queue].add(shortage.resource)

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
