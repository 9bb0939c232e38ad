"""Judges the gangs that wait for room. Where only the nodes are in the way, it leaves the words to their system."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ktop.kube.node import NODES
from ktop.kube.pod import PODS
from ktop.model.doubts import CannotRead, NotModelled
from ktop.model.findings import Finding
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.node_changes import may_add_nodes
from ktop.model.reasons import Behind, NoNode, Preempting, QuotaInUse, Starting, Unreadable
from ktop.model.system import UNSEEN, Context
from ktop.systems.kai import wording
from ktop.systems.kai.gang import Gang
from ktop.systems.kai.gang_builder import JobGang
from ktop.systems.kai.ledger import Bound, Lack, Ledger, largest
from ktop.systems.kai.names import NAME
from ktop.systems.kai.outlook import Fate, Outlook
from ktop.systems.kai.pod_group import POD_GROUPS

_MOST_BLOCKERS = 4
_Limit = tuple[Bound, str, str]
"""With its queue and resource."""


class RoomJudge:
    def __init__(self, present: Ledger, outlook: Outlook, gangs: Sequence[Gang], context: Context) -> None:
        self._present = present
        self._outlook = outlook
        self._running = [gang for gang in gangs if gang.tasks]
        self._context = context
        self._holders_by_limits: dict[frozenset[_Limit], Holders] = {}
        store = context.store
        # Any start, end or change to a queue may be what cleared a job's way.
        job_changes = (max(job.finished, job.started) for job in context.all_jobs.values())
        self._clear_since = max([0, *job_changes, *(queue.changed for queue in present.tree.queues.values())])
        self._hidden: CannotRead | None = None
        if not (store.knows(POD_GROUPS) and store.knows(PODS)):
            self._hidden = CannotRead(wording.OTHER_NAMESPACES)
        elif not (store.knows(NODES) and store.all(NODES)):
            self._hidden = CannotRead(NODES)

    def finding(self, waiter: JobGang) -> Finding | None:
        job, gang = waiter.job, waiter.gang
        lacking = largest(self._present.lacking_for(gang))
        if self._hidden:
            if lacking:
                return self._short_of_quota(gang, lacking).doubted(self._hidden)
            reason = NoNode() if job.unschedulable else Unreadable()
            return Finding("unknown", reason, NAME, gang.queue, evidence="reported", doubt=self._hidden)

        fate = self._outlook.fate(gang)
        finding = self._stuck(waiter, lacking) if fate.verdict == "stuck" else self._starts(waiter, fate, lacking)
        is_stuck_on_nodes = self._context.cannot_run(job)
        if doubt := self._outlook.doubt(waiter, fate):
            doubted = (finding or Finding("stuck", NoNode(), NAME, gang.queue)).doubted(doubt)
            return replace(doubted, frees_nodes=is_stuck_on_nodes and not waiter.group.needs_topology)
        if fate.verdict == "starts" and is_stuck_on_nodes and self._gets_nodes(gang, fate):
            return replace(finding or Finding("starts", Behind(), NAME, gang.queue), frees_nodes=True)
        return finding

    def _gets_nodes(self, gang: Gang, fate: Fate) -> bool:
        """The play knows nothing of rules about other pods, so there the nodes' own verdict stands."""
        return bool(fate.evictions) or not any(pod.shape.rules or pod.shape.uses_dra for pod in gang.next_pods)

    def _starts(self, waiter: JobGang, fate: Fate, lacking: Sequence[Lack]) -> Finding | None:
        job, gang = waiter.job, waiter.gang
        if fate.starts_now and fate.evictions:
            reason = Preempting(note=wording.why_it_evicts(fate.evictions.action))
            shortfall = tuple(lack.shortage for lack in lacking)
            return Finding("starts", reason, NAME, gang.queue, shortfall=shortfall, blockers=fate.evictions.victims)
        if fate.starts_now:
            return Finding("starts", Starting(self._clear_since), NAME, gang.queue)
        if fate.evictions and self._outlook.staying.intersection(fate.evictions.victims):
            is_delayed = gang.key in self._outlook.end.held_up_by_timers
            if is_delayed or not lacking:
                waits_for = wording.ITS_TIME_TO_EVICT if is_delayed else wording.ITS_TURN_TO_EVICT
                return Finding("starts", Behind(waits_for), NAME, gang.queue)
        if lacking:
            return self._short_of_quota(gang, lacking)
        if not self._outlook.nodes_are_full_for(gang):
            return Finding("starts", Behind(), NAME, gang.queue)
        if waiter.shares_gpus:
            finding = Finding("starts", Behind(wording.A_SHARED_GPU), NAME, gang.queue)
            return finding if job.unschedulable else finding.doubted(NotModelled(wording.PACKING_OF_FRACTIONS))
        return None

    def _stuck(self, waiter: JobGang, lacking: Sequence[Lack]) -> Finding | None:
        gang, outlook = waiter.gang, self._outlook
        waiting_for_quota = self._short_of_quota(gang, lacking) if lacking else None
        lasting = largest(outlook.end.ledger.lacking_for(gang))
        paths = self._present.tree.paths
        grown = [other for other in outlook.grown_services if other.job != gang.job]
        if lasting:
            grown = [other for other in grown if any(lack.shortage.where in paths[other.queue] for lack in lasting)]
        blockers = tuple(dict.fromkeys(other.job for other in grown))[:_MOST_BLOCKERS]
        behind_services = Finding("stuck", Behind(), NAME, gang.queue, blockers=blockers)
        if lasting and waiting_for_quota:
            staying = self._holders(lasting).staying
            holders = replace(waiting_for_quota.holders, staying=staying)
            return replace(waiting_for_quota, verdict="stuck", holders=holders, blockers=() if staying else blockers)
        if lasting:
            return behind_services
        is_unknown_gang = waiter.is_one_of_several and len(gang.next_pods) > 1
        if not (blockers or is_unknown_gang) or self._context.cannot_run(waiter.job):
            return waiting_for_quota
        stuck, doubt = behind_services, may_add_nodes(self._context.store, waiter.job)
        if not blockers:
            if doubt and doubt.has_autoscaler:
                return waiting_for_quota
            stuck = replace(stuck, reason=wording.NoNodesForGroup(len(gang.next_pods)))
        return stuck.doubted(doubt) if doubt else stuck

    def _short_of_quota(self, gang: Gang, lacking: Sequence[Lack]) -> Finding:
        return Finding(
            verdict="starts",
            reason=QuotaInUse(note=wording.about_the_shortfall(lacking[0], gang.priority)),
            system=NAME,
            queue=gang.queue,
            shortfall=tuple(lack.shortage for lack in lacking),
            holders=self._holders(lacking),
        )

    def _holders(self, lacking: Iterable[Lack]) -> Holders:
        limits = frozenset((bound, shortage.where, shortage.resource) for bound, shortage in lacking)
        if limits not in self._holders_by_limits:
            holdings = [holding for limit in sorted(limits) for holding in self._holdings_under(*limit)]
            seen = [holding for holding in holdings if holding.uid != UNSEEN]
            self._holders_by_limits[limits] = rank_holders(seen, unseen=len(seen) < len(holdings))
        return self._holders_by_limits[limits]

    def _holdings_under(self, bound: Bound, queue: str, resource: str) -> Iterable[Holding]:
        for gang in self._running:
            counts = bound == "limit" or not gang.priority.is_preemptible
            if counts and queue in self._present.tree.paths[gang.queue] and (amount := gang.held.of(resource)):
                yield Holding(gang.job, resource, amount, stays=gang.job in self._outlook.staying)
