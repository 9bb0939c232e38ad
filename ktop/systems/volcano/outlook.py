"""What becomes of each waiting gang when Volcano is played forward, and how far that can be trusted."""

from typing import NamedTuple

from ktop.kube.node import NODES
from ktop.kube.quantity import total
from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.findings import Verdict
from ktop.model.gang_packing import may_fit
from ktop.model.job import Job
from ktop.model.play import Play
from ktop.systems.volcano import wording
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.demand import Demand
from ktop.systems.volcano.gang import Gang, Pods
from ktop.systems.volcano.node_groups import QueueNodes
from ktop.systems.volcano.scheduler import Evictions, VolcanoScheduler
from ktop.systems.volcano.staggered import StaggeredPlays

# On a larger cluster little room is lost between the nodes, so the shares alone are played unless more is needed.
_MOST_NODES_FOR_SHARES = 100
# Each staggered play costs a few times as much as the main one, so only a small cluster gets them.
_MOST_NODES_TO_STAGGER = 100
_MOST_PODS_TO_STAGGER = 400


class Fate(NamedTuple):
    verdict: Verdict
    starts_now: bool
    victims: tuple[tuple[str, int], ...]
    """The jobs that lose pods for it, each with how many."""
    reclaims: bool
    frees_nodes: bool
    """It starts only because pods that would otherwise stay on the nodes are evicted."""


class Outlook:
    def __init__(self, present: Accounting, demand: Demand, now: float) -> None:
        limits = present.limits
        self._present = present
        self.nodes = QueueNodes(limits, demand.placement)
        self._limits = limits
        self._demand = demand
        self._lack_room_now: dict[Pods, bool] = {}
        policy = limits.policy
        # Playing is the costly part, and only a waiting gang needs it.
        has_waiters = any(gang.pending.first for gang in demand.gangs)
        self._plays_nodes = has_waiters and demand.placement.sees_use and self._nodes_matter()
        evicts = self._plays_nodes and bool(policy.evicting_actions)
        self._gangs, self._staying = demand.as_played(self._plays_nodes, evicts) if has_waiters else ([], set())
        self.end = self.new_scheduler()
        """The scheduler as the play leaves it."""
        self._play = Play(self.end, self._staying.__contains__, now)
        self._staggered = StaggeredPlays(self.new_scheduler, self._staying, now) if self._may_stagger() else None

    def _nodes_matter(self) -> bool:
        """Elsewhere the nodes only delay what the queues let through, and are left to their own system."""
        limits, gangs = self._limits, self._demand.gangs
        if limits.policy.evicting_actions or limits.policy.node_groups:
            return True
        if limits.policy.queue_plugin != "proportion" or len(self._demand.placement.nodes) > _MOST_NODES_FOR_SHARES:
            return False
        asked = total((amounts, 1) for gang in gangs for amounts in (gang.allocated, gang.pending.requests()))
        is_contended = any(amount > limits.in_cluster(resource) for resource, amount in asked.items())
        return is_contended and len({gang.queue for gang in gangs}) > 1

    def _may_stagger(self) -> bool:
        if not self._plays_nodes or len(self._demand.placement.nodes) > _MOST_NODES_TO_STAGGER:
            return False
        pods = sum(batch.pods for gang in self._gangs for batch in gang.full_size.first + gang.full_size.rest)
        return pods <= _MOST_PODS_TO_STAGGER

    def new_scheduler(self) -> VolcanoScheduler:
        return VolcanoScheduler(self._present, self._gangs, self._demand, self.nodes if self._plays_nodes else None)

    def fate(self, gang: Gang) -> Fate:
        verdict = self._play.verdict(gang)
        if verdict == "stuck" and self._staggered and (outcome := self._staggered.usual_start(gang)):
            return self._fate(gang, "starts", outcome.evictions.get(gang.job), is_placed_in_the_end=True)
        at_the_end = self.end.own_copy(gang)
        is_placed_in_the_end = gang.key in self._play.admitted or (at_the_end is not None and not at_the_end.cannot_run)
        return self._fate(gang, verdict, self.end.evictions.get(gang.job), is_placed_in_the_end)

    def _fate(self, gang: Gang, verdict: Verdict, evictions: Evictions | None, is_placed_in_the_end: bool) -> Fate:
        return Fate(
            verdict=verdict,
            starts_now=self._play.starts_now(gang),
            victims=tuple(evictions.pods_by_job.items()) if evictions else (),
            reclaims=evictions is not None and evictions.action == "reclaim",
            frees_nodes=gang.cannot_run and verdict == "starts" and is_placed_in_the_end,
        )

    def doubt(self, gang: Gang, fate: Fate) -> Doubt | None:
        policy = self._limits.policy
        if policy.unknown_plugins:
            return NotModelled(wording.plugins(policy.unknown_plugins))
        if not policy.evicts:
            return None
        is_stuck = fate.verdict == "stuck" or (gang.cannot_run and self._could_use_evictions(gang, fate))
        rests_on_evictions = bool(fate.victims) or fate.frees_nodes
        if policy.lacks_options and (is_stuck or rests_on_evictions):
            return CannotRead(wording.CONFIGURATION)
        if rests_on_evictions and policy.unmodelled_voters:
            return NotModelled(wording.plugins(policy.unmodelled_voters))
        if rests_on_evictions and any(shape.rules or shape.unmodelled for shape, _ in gang.pending.first):
            return NotModelled(wording.POD_RULES_AFTER_EVICTION)
        return self._evictions_not_played() if is_stuck else None

    def _could_use_evictions(self, gang: Gang, fate: Fate) -> bool:
        return not fate.frees_nodes and self._demand.is_crowded_out(gang)

    def _evictions_not_played(self) -> Doubt | None:
        placement = self._demand.placement
        if self._limits.policy.evicts_whole_gangs:
            return NotModelled(wording.EVICTION_OF_GANGS)
        if not placement.sees_use:
            return CannotRead(wording.OTHER_NAMESPACES if placement.sees_nodes else NODES)
        return NotModelled(wording.SO_MANY_EVICTIONS) if self.end.gave_up_evicting else None

    # Whether it is the nodes that keep a gang waiting

    def nodes_are_full_for(self, gang: Gang) -> bool:
        placement, pods = self._demand.placement, gang.pending.first
        if self._plays_nodes and pods not in self._lack_room_now:
            self._lack_room_now[pods] = not may_fit(pods, placement.eligible, placement.free)
        return self._lack_room_now.get(pods, False)

    def lacks_room_only_in_its_groups(self, gang: Gang, fate: Fate) -> bool:
        """If so, the nodes' own system sees nothing of it."""
        if not (self._plays_nodes and self._limits.policy.node_groups):
            return False
        if self.nodes.may_fit(gang.queue, gang.pending.first, self._demand.placement.free):
            return False
        return self.ends_without_nodes(gang) if fate.verdict == "stuck" else not self.nodes_are_full_for(gang)

    def ends_without_nodes(self, gang: Gang) -> bool:
        """It still waits when the play ends, although its queue has room for it."""
        at_the_end = self.end.own_copy(gang)
        return self._plays_nodes and at_the_end is not None and self.end.queue_has_room(at_the_end)

    # Who is left

    def keeps_its_room(self, gang: Gang) -> bool:
        """It either runs for ever, or has a reservation that it can never use."""
        if gang.job not in self.end.gangs_by_job:
            return False
        if gang.job in self._staying:
            return True
        return not gang.is_placed and self.fate(gang).verdict == "stuck"

    def job_that_never_runs(self, uid: str) -> Job | None:
        gangs = self.end.gangs_by_job.get(uid, ())
        return None if any(gang.is_placed for gang in gangs) else self._demand.jobs.get(uid)
