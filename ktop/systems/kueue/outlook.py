"""What becomes of a Workload that is in line and could fit, as read from playing its tree forward."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.findings import Finding
from ktop.model.holders import Holders
from ktop.model.job import Job
from ktop.model.play import Play
from ktop.model.reasons import Backoff, Behind, Preempting, QuotaInUse, Starting
from ktop.systems.kueue import wording
from ktop.systems.kueue.admission_block import admission_block
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.holders import HolderFinder
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import FlavorAmounts
from ktop.systems.kueue.scheduler import KueueScheduler
from ktop.systems.kueue.shortages import fewer_pods, shortages
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import Workload
from ktop.systems.kueue.workload_info import WorkloadInfo

_MAX_BLOCKERS = 3


class _Outcome(NamedTuple):
    """How the play ends for a waiter. Those with the same outcome share one finding."""

    demand: Demand
    priority: int
    verdict: Literal["starts", "stuck"]
    victims_now: tuple[str, ...] | None
    """None unless it would be admitted now."""
    ends_as_head: bool


class Outlook:
    def __init__(self, snapshot: Snapshot, usage: PresentUsage, scheduler: KueueScheduler, jobs: Iterable[Job]) -> None:
        """Plays `scheduler` to its end."""
        self._snapshot = snapshot
        self._usage = usage
        self._holder_finder = HolderFinder(snapshot, usage)
        self._play = Play(scheduler, snapshot.stays, snapshot.context.now)
        self._end = scheduler
        self._admission_block = admission_block(snapshot.context)
        self._last_change = self._find_last_change(jobs)
        self._future_stayers = self._find_future_stayers()
        self._findings: dict[_Outcome, Finding] = {}

    def _find_last_change(self, jobs: Iterable[Job]) -> float:
        """The latest moment at which the room in the tree may have changed."""
        times = [job.finished for job in jobs]
        times += [holder.reserved_at for holder in self._usage.holders]
        times += [queue.status.changed for queue in self._snapshot.tree.queues.values()]
        return max(times, default=0)

    def _find_future_stayers(self) -> tuple[str, ...]:
        """The first few waiting jobs that will get quota and keep it."""
        stayers = [waiter for waiter in self._snapshot.waiters if self._snapshot.stays(waiter.job)]
        starting = [waiter.job for waiter in stayers if self._play.verdict(waiter) == "starts"]
        return tuple(starting[:_MAX_BLOCKERS])

    def finding(self, waiter: WorkloadInfo, workload: Workload) -> Finding:
        finding = self._shared_finding(waiter)
        is_backing_off = workload.stage == "backoff" or workload.requeue_at > self._snapshot.context.now
        if finding.verdict == "starts" and is_backing_off:
            return replace(finding, reason=Backoff(until=workload.requeue_at))
        if not isinstance(finding.reason, Starting):
            return finding
        # The quota is there, but Kueue's message may tell of something else that is in the way.
        message = parse_message(workload.message_text)
        if message.cause == "unmodelled":
            return finding.doubted(NotModelled(wording.TOPOLOGY))
        if self._admission_block:
            return replace(self._admission_block, queue=waiter.cluster_queue)
        if message.waits_for_pods_ready:
            return Finding("starts", Behind(waits_for=wording.OTHER_PODS_READY), NAME, waiter.cluster_queue)
        if workload.requeue_at > finding.reason.clear_since:
            return replace(finding, reason=Starting(clear_since=workload.requeue_at))
        return finding

    def starts_now(self, waiter: WorkloadInfo) -> bool:
        return self._play.starts_now(waiter)

    def flavors_given(self, waiter: WorkloadInfo) -> FlavorAmounts:
        return self._end.flavors_given.get(waiter.key, {})

    def victims(self, waiter: WorkloadInfo) -> Sequence[WorkloadInfo]:
        """Those that it preempts, now or later."""
        return self._end.victims_taken.get(waiter.key, ())

    def _shared_finding(self, waiter: WorkloadInfo) -> Finding:
        outcome = _Outcome(
            demand=waiter.need,
            priority=waiter.priority,
            verdict=self._play.verdict(waiter),
            victims_now=self._play.admitted_now.get(waiter.key),
            ends_as_head=self._end.head_of(waiter.cluster_queue) is waiter,
        )
        finding = self._findings.get(outcome)
        if finding is None:
            if outcome.victims_now is None:
                finding = self._not_admitted_now(waiter, outcome)
            else:
                finding = self._admitted_now(waiter, outcome.victims_now)
            if doubt := self._doubt(waiter, finding):
                finding = finding.doubted(doubt)
            self._findings[outcome] = finding
        return finding

    def _admitted_now(self, waiter: WorkloadInfo, victims: tuple[str, ...]) -> Finding:
        if not victims:
            return Finding("starts", Starting(clear_since=self._last_change), NAME, waiter.cluster_queue)
        return Finding(
            verdict="starts",
            reason=Preempting(),
            system=NAME,
            queue=waiter.cluster_queue,
            shortfall=shortages(waiter.need, self._usage.room_in(waiter.cluster_queue)),
            blockers=victims,
        )

    def _not_admitted_now(self, waiter: WorkloadInfo, outcome: _Outcome) -> Finding:
        room = self._usage.room_in(waiter.cluster_queue)
        shortfall = shortages(waiter.need, room)
        holders = self._holder_finder.holders(waiter.cluster_queue, shortfall) if shortfall else Holders()
        behind = Finding(
            verdict=outcome.verdict,
            reason=Behind(),
            system=NAME,
            queue=waiter.cluster_queue,
            shortfall=shortfall,
            holders=holders,
        )
        is_stuck = outcome.verdict == "stuck"
        final_assignment = self._end.assignment(waiter)
        if is_stuck and final_assignment and final_assignment.is_admissible:
            # There will be room for it, and only the order keeps it out.
            return replace(behind, blockers=self._heads_in_the_way(waiter, outcome))
        blockers = self._future_stayers if is_stuck and not holders.staying else ()
        if not holders.exist:
            return replace(behind, blockers=blockers)
        smaller_size = None if waiter.growth else fewer_pods(waiter.demand, room)
        return replace(behind, reason=QuotaInUse(), blockers=blockers, fewer_pods=smaller_size)

    def _heads_in_the_way(self, waiter: WorkloadInfo, outcome: _Outcome) -> tuple[str, ...]:
        head = self._end.head_of(waiter.cluster_queue)
        if head and not outcome.ends_as_head and self._snapshot.tree.queues[waiter.cluster_queue].is_strict_fifo:
            return (head.job,)
        return tuple(other.job for other in self._end.heads_setting_aside())

    def _doubt(self, waiter: WorkloadInfo, finding: Finding) -> Doubt | None:
        if waiter.demand.namespace_matches is None:
            return CannotRead(wording.NAMESPACE_LABELS)
        if waiter.demand.unmodelled:
            return NotModelled(waiter.demand.unmodelled)
        if waiter.demand.precedent and not waiter.demand.precedent.is_clear:
            return CannotRead(wording.CONFIGURATION)
        if finding.verdict == "stuck" and self._fair_sharing_may_help(waiter, finding):
            return NotModelled(wording.FAIR_SHARING)
        return None

    def _fair_sharing_may_help(self, waiter: WorkloadInfo, finding: Finding) -> bool:
        queue = self._snapshot.tree.queues[waiter.cluster_queue]
        is_enabled = self._snapshot.config.fair_sharing
        may_reorder = isinstance(finding.reason, Behind) and (is_enabled or queue.orders_by_usage)
        may_preempt = is_enabled and queue.preemption.reclaim_within_cohort != "Never"
        return may_reorder or may_preempt
