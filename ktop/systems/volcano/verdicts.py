"""Judges Volcano's waiting gangs under one policy."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ktop.kube.quantity import Amounts, larger_of, total
from ktop.kube.shape import Shape, requests_of
from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding, Verdict
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.reasons import Behind, ExceedsQuota, NoNode, QueueInactive, QueueStopped, QuotaInUse, Shortage, Starting
from ktop.model.system import UNSEEN
from ktop.systems.volcano import wording
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.demand import Demand
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.names import NAME
from ktop.systems.volcano.outlook import Fate, Outlook

_MAX_BLOCKERS = 4


class _Limit(NamedTuple):
    resource: str
    queue: str
    """Empty for the whole cluster."""
    counts_others: bool
    """The pods of other schedulers count against it."""


def nothing_in_the_way(gang: Gang) -> Finding:
    return Finding("starts", Starting(), NAME, gang.queue)


def _excess(limits: Limits, gang: Gang) -> tuple[Shortage, ...]:
    """What it would lack even if its queue were empty. A gang that has been placed evidently fits."""
    if gang.is_placed:
        return ()
    needs = _tested_at_allocate(limits, gang)
    if limits.policy.enqueues and limits.policy.limits_enqueue and not gang.is_enqueued:
        needs = larger_of(gang.min_resources, needs)
    return _beyond_ceilings(limits, gang.queue, needs)


def _tested_at_allocate(limits: Limits, gang: Gang) -> Amounts:
    return requests_of(gang.full_size.first) if limits.policy.limits_allocate else {}


def _beyond_ceilings(limits: Limits, queue: str, needs: Amounts) -> tuple[Shortage, ...]:
    excess = []
    for resource, need in needs.items():
        ceiling, where = min((limits.real_capability(name, resource), name) for name in limits.levels(queue))
        if need > ceiling:
            excess.append(Shortage(resource=resource, flavor=None, amount=need - ceiling, need=need, where=where))
    return tuple(excess)


class PolicyJudge:
    def __init__(self, limits: Limits, demand: Demand, now: float) -> None:
        self.limits = limits
        self.present = Accounting(limits, demand.gangs, demand.used_by_others)
        self._demand = demand
        self.outlook = Outlook(self.present, demand, now)
        self._findings: dict[Hashable, Finding | None] = {}
        self._holders_by_limits: dict[frozenset[_Limit], Holders] = {}
        self._holders_by_pod: dict[tuple[str, Shape], Holders] = {}
        self._blockers_by_queue: dict[str, tuple[str, ...]] = {}

    def finding(self, gang: Gang) -> Finding | None:
        """None when the queue is not what it waits for. Gangs that are alike share one finding."""
        fate = self.outlook.fate(gang)
        key = gang.queue, gang.shape, gang.is_enqueued, gang.has_pods, fate
        if key not in self._findings:
            lasting = self._too_big(gang) or self._outside_node_groups(gang) or self._stopped(gang) or self._halt
            self._findings[key] = lasting or self._doubted(gang, fate, self._waiting(gang, fate))
        return self._findings[key]

    # What no amount of waiting changes

    def _too_big(self, gang: Gang) -> Finding | None:
        excess = _excess(self.limits, gang)
        if not excess:
            return None
        note = None if self.limits.exceeds_a_capability(excess) else wording.SET_BY_NODES
        if note and not _excess(self._limits_when_healthy, gang):
            finding = Finding("stuck", wording.DevicesOutOfService(excess[0].resource), NAME, gang.queue)
            return finding if gang.cannot_run else finding.doubted(NotModelled(wording.RETURN_OF_DEVICES))
        finding = Finding(
            verdict="never",
            reason=ExceedsQuota(excess, note),
            system=NAME,
            queue=excess[0].where,
            shortfall=self._shortfall(gang),
        )
        if note and all(self._demand.witnesses.using_unlisted(each.resource) for each in excess):
            # Pods run with it on nodes that do not list it, so Volcano may be set to ignore it.
            return finding.doubted(NotModelled(wording.SHARED_DEVICES))
        plugins = self.limits.policy.unknown_plugins
        if plugins and not _beyond_ceilings(self.limits, gang.queue, _tested_at_allocate(self.limits, gang)):
            # One such as sla may enqueue it without the queue's test.
            return finding.doubted(NotModelled(wording.plugins(plugins)))
        return finding

    @cached_property
    def _limits_when_healthy(self) -> Limits:
        installed = total((amounts, 1) for amounts in self._demand.placement.when_healthy.values())
        limits = self.limits
        return Limits(limits.queues.values(), larger_of(installed, limits.total_resource or {}), limits.policy)

    def _outside_node_groups(self, gang: Gang) -> Finding | None:
        nodes = self.outlook.nodes
        if not nodes.is_ruled_out_by_groups(gang.queue, gang.pending.first):
            return None
        usable = self._group_names(gang.queue)
        finding = Finding("never", wording.OutsideNodeGroups(usable, nodes.count_allowed(gang.queue)), NAME, gang.queue)
        # A queue that may use no node at all, and yet runs pods, shows that the rule does not hold here.
        if not (usable.groups or usable.ungrouped) and any(self.present.allocated(gang.queue).values()):
            return finding.doubted(NotModelled(wording.QUEUE_WITHOUT_NODE_GROUPS))
        return finding

    def _group_names(self, queue: str) -> wording.UsableNodes:
        groups = self.outlook.nodes.groups[queue]
        assert groups, "only the nodegroup plugin keeps a queue off nodes"
        return wording.UsableNodes(tuple(sorted(groups.names)), groups.ungrouped)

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

    def _waiting(self, gang: Gang, fate: Fate) -> Finding | None:
        shortfall = self._shortfall(gang)
        if fate.victims and (fate.starts_now or fate.frees_nodes):
            return self._evicting(gang, fate, shortfall)
        if shortfall or fate.frees_nodes:
            return replace(self._waiting_for_room(gang, shortfall, fate.verdict), frees_nodes=fate.frees_nodes)
        if not (fate.starts_now or gang.cannot_run):
            if self.outlook.lacks_room_only_in_its_groups(gang, fate):
                reason = wording.NodeGroupsFull(self._group_names(gang.queue))
                return Finding(fate.verdict, reason, NAME, gang.queue, holders=self._holders_in_groups(gang))
            if fate.verdict == "stuck" or not self.outlook.nodes_are_full_for(gang):
                return self._waiting_for_room(gang, shortfall, fate.verdict)
        return None if gang.is_enqueued else nothing_in_the_way(gang)

    def _doubted(self, gang: Gang, fate: Fate, finding: Finding | None) -> Finding | None:
        doubt = self.outlook.doubt(gang, fate)
        if not doubt:
            return finding
        if not finding and gang.cannot_run:
            finding = Finding("stuck", NoNode(), NAME, gang.queue)
        doubted = (finding or nothing_in_the_way(gang)).doubted(doubt)
        # Evictions that ktop cannot foresee may free the nodes as well.
        return replace(doubted, frees_nodes=self.limits.policy.evicts and self._demand.is_crowded_out(gang))

    def _evicting(self, gang: Gang, fate: Fate, shortfall: tuple[Shortage, ...]) -> Finding:
        victims = tuple(wording.Victim(self._demand.jobs[uid].name, pods) for uid, pods in fate.victims)
        reason = wording.Evicts if fate.starts_now else wording.EvictsLater
        return Finding(
            verdict="starts",
            reason=reason(victims=victims, reclaims=fate.reclaims),
            system=NAME,
            queue=gang.queue,
            shortfall=shortfall,
            holders=Holders() if fate.starts_now else self._holders(gang, shortfall),
            blockers=tuple(uid for uid, _ in fate.victims) if fate.starts_now else (),
            frees_nodes=fate.frees_nodes,
        )

    def _waiting_for_room(self, gang: Gang, shortfall: tuple[Shortage, ...], verdict: Verdict) -> Finding:
        holders = self._holders(gang, shortfall)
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
            left = (gang for gang in self.outlook.end.gangs() if gang.is_enqueued and gang.queue == queue)
            ranked = rank_holders(Holding(gang.job, resource="", amount=1, stays=True) for gang in left)
            self._blockers_by_queue[queue] = tuple(holding.uid for holding in ranked.largest[:_MAX_BLOCKERS])
        return self._blockers_by_queue[queue]

    def _holders_in_groups(self, gang: Gang) -> Holders:
        shape = gang.pending.first[0].shape
        if (gang.queue, shape) not in self._holders_by_pod:
            nodes = self.outlook.nodes.eligible(gang.queue, shape.constraints)
            self._holders_by_pod[gang.queue, shape] = rank_holders(self._demand.holdings_on(nodes, shape.requests))
        return self._holders_by_pod[gang.queue, shape]

    def _holders(self, gang: Gang, shortfall: Iterable[Shortage]) -> Holders:
        overcommitted = {each.resource for each in self.present.enqueue_shortfall(gang) if not each.where}
        reached = frozenset(
            _Limit(each.resource, each.where, counts_others=each.resource in overcommitted) for each in shortfall
        )
        if reached not in self._holders_by_limits:
            holdings = [holding for limit in sorted(reached) for holding in self._holdings_under(limit)]
            seen = [holding for holding in holdings if holding.uid != UNSEEN]
            self._holders_by_limits[reached] = rank_holders(seen, unseen=len(seen) < len(holdings))
        return self._holders_by_limits[reached]

    def _holdings_under(self, limit: _Limit) -> Iterable[Holding]:
        for gang in self._demand.gangs:
            amount = gang.allocated.get(limit.resource, 0)
            if gang.reserves_room:
                amount = max(amount, gang.min_resources.get(limit.resource, 0))
            if amount and (not limit.queue or limit.queue in self.limits.levels(gang.queue)):
                yield Holding(gang.job, limit.resource, amount, stays=self.outlook.keeps_its_room(gang))
        if limit.counts_others:
            yield from self._demand.holdings_of_others(limit.resource)
