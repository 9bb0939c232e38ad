"""Judges Volcano's waiting gangs under one policy."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ktop.kube.quantity import Amounts, larger_of
from ktop.kube.shape import requests_of
from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding, Verdict
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.play import Play, positions_in
from ktop.model.reasons import Behind, ExceedsQuota, QueueInactive, QueueStopped, QuotaInUse, Shortage, Starting
from ktop.model.system import UNSEEN
from ktop.systems.volcano import wording
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.names import NAME
from ktop.systems.volcano.scheduler import VolcanoScheduler

_MAX_BLOCKERS = 4


class Demand(NamedTuple):
    """All that competes for the queues, whichever policy is in force."""

    gangs: Sequence[Gang]
    used_by_others: Amounts
    """What the pods of other schedulers take of the nodes."""
    staying: Collection[str]
    """The jobs that never give their room back."""


class _Limit(NamedTuple):
    resource: str
    queue: str
    """Empty for the whole cluster."""


def nothing_in_the_way(gang: Gang) -> Finding:
    return Finding("starts", Starting(), NAME, gang.queue)


class PolicyJudge:
    def __init__(self, limits: Limits, demand: Demand, now: float) -> None:
        self.limits = limits
        self.present = Accounting(limits, demand.gangs, demand.used_by_others)
        self._demand = demand
        # Playing is the costly part, and only a waiting gang needs it.
        has_waiters = any(gang.pending.first for gang in demand.gangs)
        self._after_play = VolcanoScheduler(limits, demand.gangs if has_waiters else (), demand.used_by_others)
        self._play = Play(self._after_play, lambda job: job in demand.staying, now)
        self._findings: dict[Hashable, Finding | None] = {}
        self._holders_by_limits: dict[frozenset[_Limit], Holders] = {}
        self._blockers_by_queue: dict[str, tuple[str, ...]] = {}

    def new_scheduler(self) -> VolcanoScheduler:
        return VolcanoScheduler(self.limits, self._demand.gangs, self._demand.used_by_others)

    def positions_of(self, gangs: Iterable[Gang]) -> dict[Hashable, int]:
        """By job, counting only these gangs."""
        return positions_in(VolcanoScheduler(self.limits, gangs, used_by_others={}))

    def finding(self, gang: Gang) -> Finding | None:
        """None when the queue is not what it waits for. Gangs that are alike share one finding."""
        starts_now, verdict = self._play.starts_now(gang), self._play.verdict(gang)
        key = gang.queue, gang.shape, gang.is_enqueued, gang.has_pods, starts_now, verdict
        if key not in self._findings:
            self._findings[key] = (
                self._too_big(gang) or self._stopped(gang) or self._halt or self._outlook(gang, starts_now, verdict)
            )
        return self._findings[key]

    # What no amount of waiting changes

    def _too_big(self, gang: Gang) -> Finding | None:
        excess = self._excess(gang)
        if not excess:
            return None
        note = None if self.limits.exceeds_a_capability(excess) else wording.SET_BY_NODES
        return Finding(
            verdict="never",
            reason=ExceedsQuota(excess, note),
            system=NAME,
            queue=excess[0].where,
            shortfall=self._shortfall(gang),
        )

    def _excess(self, gang: Gang) -> tuple[Shortage, ...]:
        """What it would lack even if its queue were empty. A gang that has been placed evidently fits."""
        if gang.is_placed:
            return ()
        limits = self.limits
        needs = requests_of(gang.full_size.first)
        if limits.policy.enqueues and not gang.is_enqueued:
            needs = larger_of(gang.min_resources, needs)
        excess = []
        for resource, need in needs.items():
            ceiling, where = min((limits.real_capability(name, resource), name) for name in limits.levels(gang.queue))
            if need > ceiling:
                excess.append(Shortage(resource=resource, flavor=None, amount=need - ceiling, need=need, where=where))
        return tuple(excess)

    def _stopped(self, gang: Gang) -> Finding | None:
        queue = self.limits.queues[gang.queue]
        if queue.is_open:
            return None
        return Finding("blocked", QueueStopped(queue.status.state.lower()), NAME, gang.queue)

    @cached_property
    def _halt(self) -> Finding | None:
        """The capacity plugin schedules nothing at all while its hierarchy has a fault."""
        limits = self.limits
        if not limits.policy.hierarchical:
            return None
        if limits.broken_queue:
            return Finding("blocked", QueueInactive(wording.BROKEN_PARENT), NAME, limits.broken_queue)
        for gang in self._demand.gangs:
            if limits.is_parent(gang.queue):
                return Finding("blocked", QueueInactive(wording.JOB_IN_PARENT_QUEUE), NAME, gang.queue)
        return None

    # Waiting for room

    def _outlook(self, gang: Gang, starts_now: bool, verdict: Verdict) -> Finding | None:
        shortfall = self._shortfall(gang)
        finding = None
        if shortfall or not (starts_now or gang.cannot_run):
            finding = self._waiting_for_room(gang, shortfall, verdict)
        elif not gang.is_enqueued:
            finding = nothing_in_the_way(gang)

        policy = self.limits.policy
        if policy.unknown_plugins:
            return (finding or nothing_in_the_way(gang)).doubted(NotModelled(wording.plugins(policy.unknown_plugins)))
        if finding and finding.verdict == "stuck" and policy.evicts:
            return finding.doubted(NotModelled(wording.PREEMPTION_AND_RECLAIM))
        return finding

    def _waiting_for_room(self, gang: Gang, shortfall: tuple[Shortage, ...], verdict: Verdict) -> Finding:
        holders = self._holders(shortfall)
        is_stuck_behind_waiters = verdict == "stuck" and not holders.staying
        return Finding(
            verdict=verdict,
            reason=QuotaInUse() if shortfall and holders.exist else Behind(),
            system=NAME,
            queue=gang.queue,
            shortfall=shortfall,
            holders=holders,
            blockers=self._blockers(gang.queue) if is_stuck_behind_waiters else (),
        )

    def _shortfall(self, gang: Gang) -> tuple[Shortage, ...]:
        """For each resource, the larger of what enqueue and allocate find lacking."""
        shortages = self.present.enqueue_shortfall(gang) + self.present.allocate_shortfall(gang)
        shortages.sort(key=lambda shortage: shortage.amount)
        largest = {shortage.resource: shortage for shortage in shortages}
        return tuple(largest.values())

    def _blockers(self, queue: str) -> tuple[str, ...]:
        """The jobs that end up enqueued in this queue for good."""
        if queue not in self._blockers_by_queue:
            left = (gang for gang in self._after_play.gangs() if gang.is_enqueued and gang.queue == queue)
            ranked = rank_holders(Holding(gang.job, resource="", amount=1, stays=True) for gang in left)
            self._blockers_by_queue[queue] = tuple(holding.uid for holding in ranked.largest[:_MAX_BLOCKERS])
        return self._blockers_by_queue[queue]

    def _holders(self, shortfall: Iterable[Shortage]) -> Holders:
        reached = frozenset(_Limit(shortage.resource, shortage.where) for shortage in shortfall)
        if reached not in self._holders_by_limits:
            holdings = [holding for limit in sorted(reached) for holding in self._holdings_under(limit)]
            seen = [holding for holding in holdings if holding.uid != UNSEEN]
            self._holders_by_limits[reached] = rank_holders(seen, unseen=len(seen) < len(holdings))
        return self._holders_by_limits[reached]

    def _holdings_under(self, limit: _Limit) -> Iterable[Holding]:
        for gang in self._demand.gangs:
            amount = gang.allocated.get(limit.resource, 0)
            if gang.is_enqueued:
                amount = max(amount, gang.min_resources.get(limit.resource, 0))
            if amount and (not limit.queue or limit.queue in self.limits.levels(gang.queue)):
                yield Holding(gang.job, limit.resource, amount, stays=self._keeps_its_room(gang))

    def _keeps_its_room(self, gang: Gang) -> bool:
        """It either runs for ever, or has a reservation that it can never use."""
        if gang.job not in self._after_play.gangs_by_job:
            return False
        if gang.job in self._demand.staying:
            return True
        return not gang.is_placed and self._play.verdict(gang) == "stuck"
