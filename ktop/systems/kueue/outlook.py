"""What becomes of a Workload that is in line and could fit, as read from playing its tree forward."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from ktop.kube.meta import Record
from ktop.kube.pod import PODS
from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.findings import FewerPods, Finding, Verdict
from ktop.model.job import Job
from ktop.model.node_changes import may_add_nodes
from ktop.model.play import Play
from ktop.model.reasons import Backoff, Behind, Preempting, Shortage, Starting
from ktop.systems.kueue import wording
from ktop.systems.kueue.admission_block import admission_block
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.fair_sharing.notes import FairNotes
from ktop.systems.kueue.fair_sharing.wording import PAST_USE, STRATEGIES
from ktop.systems.kueue.lack_of_quota import Lack, LackOfQuota
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import FlavorAmounts, LocalQueueName
from ktop.systems.kueue.reported import reported_no_domain
from ktop.systems.kueue.scheduler import KueueScheduler
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.topology.findings import TopologyFindings
from ktop.systems.kueue.topology.wording import NoDomain
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import Workload
from ktop.systems.kueue.workload_info import WorkloadInfo

_MAX_BLOCKERS = 3


class _Outcome(Record):
    """How the play ends for a waiter. Those with the same outcome share one finding."""

    demand: Demand
    priority: int
    verdict: Literal["starts", "stuck"]
    victims_now: tuple[str, ...] | None
    """None unless it would be admitted now."""
    ends_as_head: bool
    local_queue: LocalQueueName
    rests_on_strategies: bool
    """With other preemption strategies, which ktop cannot rule out, the verdict would be another."""


class Outlook:
    def __init__(
        self,
        snapshot: Snapshot,
        usage: PresentUsage,
        scheduler: KueueScheduler,
        topology: TopologyFindings | None,
        jobs: Iterable[Job],
        alternatives: Iterable[KueueScheduler],
    ) -> None:
        """Plays `scheduler` to its end. The `alternatives` differ from it in their preemption strategies."""
        self._snapshot = snapshot
        self._usage = usage
        self._topology = topology
        self._play = Play(scheduler, snapshot.stays, snapshot.context.now)
        self._end = scheduler
        self._other_plays = []
        if scheduler.has_used_a_strategy:
            self._other_plays = [Play(other, snapshot.stays, snapshot.context.now) for other in alternatives]
        self._fair_notes = FairNotes(snapshot, usage)
        self._lack = LackOfQuota(snapshot, usage, self._fair_notes)
        self._admission_block = admission_block(snapshot.context)
        self._last_change = self._find_last_change(jobs)
        self._future_stayers = self._find_future_stayers()
        self._findings: dict[_Outcome, Finding] = {}

    def _find_last_change(self, jobs: Iterable[Job]) -> float:
        """The latest moment at which the room in the tree may have changed."""
        times = [job.finished for job in jobs]
        times += [holder.reserved_at for holder in self._usage.holders]
        times += [queue.status.changed for queue in self._snapshot.tree.queues.values()]
        if self._topology:
            times.append(self._topology.last_change)
        return max(times, default=0)

    def _find_future_stayers(self) -> tuple[str, ...]:
        """The first few waiting jobs that will get quota and keep it."""
        stayers = [waiter for waiter in self._snapshot.waiters if waiter.job in self._snapshot.staying]
        starting = [waiter.job for waiter in stayers if self._play.verdict(waiter) == "starts"]
        return tuple(starting[:_MAX_BLOCKERS])

    def finding(self, waiter: WorkloadInfo, workload: Workload) -> Finding:
        finding = self._shared_finding(waiter)
        if waiter.demand.topology_pods:
            finding = self._with_topology(finding, waiter, workload)
        is_backing_off = workload.stage == "backoff" or workload.requeue_at > self._snapshot.context.now
        if finding.verdict == "starts" and is_backing_off:
            return replace(finding, reason=Backoff(until=workload.requeue_at))
        if not isinstance(finding.reason, Starting):
            return finding
        # The quota is there, but Kueue's message may tell of something else that is in the way.
        message = parse_message(workload.message_text)
        if not waiter.demand.placed_flavors and (no_domain := reported_no_domain(workload)):
            return replace(finding, reason=no_domain).doubted(NotModelled(wording.TOPOLOGY))
        if self._admission_block:
            return replace(self._admission_block, queue=waiter.cluster_queue)
        if message.waits_for_pods_ready:
            return Finding("starts", Behind(waits_for=wording.OTHER_PODS_READY), NAME, waiter.cluster_queue)
        if workload.requeue_at > finding.reason.clear_since:
            return replace(finding, reason=Starting(clear_since=workload.requeue_at))
        return finding

    def _with_topology(self, finding: Finding, waiter: WorkloadInfo, workload: Workload) -> Finding:
        """Adds what may differ between waiters with the same outcome."""
        if finding.doubt and finding.doubt == waiter.demand.topology_doubt and not finding.shortfall:
            no_domain = reported_no_domain(workload)
            return replace(finding, reason=no_domain, evidence="reported") if no_domain else finding
        if finding.verdict == "stuck" and isinstance(finding.reason, NoDomain):
            growth = may_add_nodes(self._snapshot.store, self._snapshot.context.all_jobs[waiter.job])
            if growth and growth.has_autoscaler:
                return finding.doubted(growth)
        return finding

    def starts(self, waiter: WorkloadInfo) -> bool:
        return self._play.verdict(waiter) == "starts"

    def starts_now(self, waiter: WorkloadInfo) -> bool:
        return self._play.starts_now(waiter)

    def flavors_given(self, waiter: WorkloadInfo) -> FlavorAmounts:
        assignment = self._end.first_assignments.get(waiter.key)
        return assignment.usage if assignment else {}

    def victims(self, waiter: WorkloadInfo) -> Sequence[WorkloadInfo]:
        """Those that it preempts, now or later."""
        assignment = self._end.first_assignments.get(waiter.key)
        return assignment.victims if assignment else ()

    def _shared_finding(self, waiter: WorkloadInfo) -> Finding:
        verdict = self._play.verdict(waiter)
        victims_now = self._play.admitted_now.get(waiter.key)
        rests_on_strategies = False
        for other in self._other_plays:
            rests_on_strategies = rests_on_strategies or other.verdict(waiter) != verdict
            if victims_now and not other.starts_now(waiter):
                victims_now = None
        outcome = _Outcome(
            demand=waiter.need,
            priority=waiter.priority,
            verdict=verdict,
            victims_now=victims_now,
            ends_as_head=self._end.head_of(waiter.cluster_queue) is waiter,
            local_queue=waiter.local_queue,
            rests_on_strategies=rests_on_strategies,
        )
        finding = self._findings.get(outcome)
        if finding is None:
            if outcome.victims_now is None:
                finding = self._not_admitted_now(waiter, outcome)
            else:
                finding = self._admitted_now(waiter, outcome.victims_now)
            if doubt := self._doubt(waiter, outcome, finding):
                finding = finding.doubted(doubt)
            self._findings[outcome] = finding
        return finding

    def _admitted_now(self, waiter: WorkloadInfo, victims: tuple[str, ...]) -> Finding:
        if not victims:
            return Finding("starts", Starting(clear_since=self._last_change), NAME, waiter.cluster_queue)
        return Finding(
            verdict="starts",
            reason=Preempting(
                note=self._fair_notes.on_preempting(waiter, self.flavors_given(waiter), self.victims(waiter))
            ),
            system=NAME,
            queue=waiter.cluster_queue,
            shortfall=self._lack.of(waiter).shortfall,
            blockers=victims,
        )

    def _not_admitted_now(self, waiter: WorkloadInfo, outcome: _Outcome) -> Finding:
        lack = self._lack.of(waiter)
        is_stuck = outcome.verdict == "stuck"
        if is_stuck and (final_assignment := self._end.assignment(waiter)) and final_assignment.is_admissible:
            # There will be room for it, and only the order keeps it out.
            return self._behind(waiter, outcome, lack, blockers=self._heads_in_the_way(waiter, outcome))
        if misfit := self._misfit_in_topology(waiter, outcome.verdict, lack.shortfall):
            return misfit
        blockers = self._future_stayers if is_stuck and not lack.holders.staying else ()
        if not lack.holders.exist:
            return self._behind(waiter, outcome, lack, blockers)
        return Finding(
            verdict=outcome.verdict,
            reason=lack.reason,
            system=NAME,
            queue=waiter.cluster_queue,
            shortfall=lack.shortfall,
            holders=lack.holders,
            blockers=blockers,
            fewer_pods=self._fewer_pods(waiter),
        )

    def _behind(self, waiter: WorkloadInfo, outcome: _Outcome, lack: Lack, blockers: tuple[str, ...]) -> Finding:
        return Finding(
            verdict=outcome.verdict,
            reason=Behind(note=self._fair_notes.on_order(waiter, self._loses_to_another_queue(waiter, outcome))),
            system=NAME,
            queue=waiter.cluster_queue,
            shortfall=lack.shortfall,
            holders=lack.holders,
            blockers=blockers,
        )

    def _misfit_in_topology(
        self, waiter: WorkloadInfo, verdict: Verdict, shortfall: tuple[Shortage, ...]
    ) -> Finding | None:
        """Kueue looks at quota first, so a lack of nodes counts only if there is quota, now or in the end."""
        topology = self._topology
        if not topology or not waiter.demand.placed_flavors:
            return None
        misfit = None
        if verdict == "stuck":
            misfit = topology.lasting_misfit(waiter, self._end.room_in(waiter.cluster_queue))
        if not misfit and not shortfall and (misfit := topology.present_misfit(waiter, verdict)):
            misfit = replace(misfit, blockers=self._future_stayers if verdict == "stuck" else ())
        if not misfit:
            return None
        return replace(misfit, shortfall=shortfall or misfit.shortfall, fewer_pods=self._fewer_pods(waiter))

    def _fewer_pods(self, waiter: WorkloadInfo) -> FewerPods | None:
        if waiter.growth:
            return None
        if self._topology:
            return self._topology.fewer_pods(waiter.demand, self._usage.room_in(waiter.cluster_queue), "now")
        return self._lack.of(waiter).fewer_pods

    def _loses_to_another_queue(self, waiter: WorkloadInfo, outcome: _Outcome) -> bool:
        if outcome.verdict == "stuck" and not self._future_stayers:
            return False
        return bool(self._queues_admitting_now) and waiter.cluster_queue not in self._queues_admitting_now

    @cached_property
    def _queues_admitting_now(self) -> set[str]:
        return {waiter.cluster_queue for waiter in self._snapshot.waiters if self._play.starts_now(waiter)}

    def _heads_in_the_way(self, waiter: WorkloadInfo, outcome: _Outcome) -> tuple[str, ...]:
        head = self._end.head_of(waiter.cluster_queue)
        if head and not outcome.ends_as_head and self._snapshot.tree.queues[waiter.cluster_queue].is_strict_fifo:
            return (head.job,)
        return tuple(other.job for other in self._end.heads_setting_aside())

    def _doubt(self, waiter: WorkloadInfo, outcome: _Outcome, finding: Finding) -> Doubt | None:
        if waiter.demand.namespace_matches is None:
            return CannotRead(wording.NAMESPACE_LABELS)
        if waiter.demand.unmodelled:
            return NotModelled(waiter.demand.unmodelled)
        # Nodes that ktop cannot see could only make it worse for one that is stuck for quota which is already taken.
        lacks_quota_for_good = finding.verdict == "stuck" and finding.cause == "quota" and not self._future_stayers
        if waiter.demand.topology_doubt and not lacks_quota_for_good:
            return waiter.demand.topology_doubt
        if waiter.demand.placed_flavors and finding.verdict == "starts" and not self._snapshot.store.knows(PODS):
            return CannotRead(PODS)
        if waiter.demand.precedent and not waiter.demand.precedent.is_clear:
            return CannotRead(wording.CONFIGURATION)
        if outcome.rests_on_strategies:
            return CannotRead(STRATEGIES)
        if waiter.cluster_queue in self._snapshot.lines_in_doubt and self._rests_on_the_order(waiter, finding):
            return CannotRead(PAST_USE)
        return None

    def _rests_on_the_order(self, waiter: WorkloadInfo, finding: Finding) -> bool:
        """Whether the verdict might be another if its own line were in another order."""
        if finding.verdict == "stuck":
            return bool(finding.blockers)
        is_strict_fifo = self._snapshot.tree.queues[waiter.cluster_queue].is_strict_fifo
        return is_strict_fifo and self._end.head_of(waiter.cluster_queue) is not None
