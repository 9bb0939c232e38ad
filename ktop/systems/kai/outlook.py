"""What becomes of each waiting gang when a pool is played forward, and how far that can be trusted."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.shape import PodBatch
from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.gang_packing import may_fit, merged
from ktop.model.play import Play
from ktop.systems.kai import wording
from ktop.systems.kai.evictions import Evictions
from ktop.systems.kai.gang import Gang
from ktop.systems.kai.gang_builder import JobGang
from ktop.systems.kai.pools import Pool
from ktop.systems.kai.scheduler import KaiScheduler
from ktop.systems.kai.shard import Policy
from ktop.systems.kai.tree import Tree


class Fate(NamedTuple):
    verdict: Literal["starts", "stuck"]
    starts_now: bool
    evictions: Evictions | None


class Outlook:
    def __init__(
        self, tree: Tree, pool: Pool, policy: Policy, job_gangs: Sequence[JobGang], gangs: Sequence[Gang], now: float
    ) -> None:
        """`gangs` are those of `job_gangs` and those that cannot be seen."""
        self.staying = pool.staying()
        self.end = KaiScheduler(tree, pool, policy, gangs)
        """The scheduler as the play leaves it."""
        self._play = Play(self.end, self.staying.__contains__, now)
        self._pool = pool
        self._policy = policy
        self._lasting = [each for each in job_gangs if each.job.uid in self.staying]
        self._fates_alone: dict[Hashable, Fate] = {}
        self._lack_nodes_now: dict[Hashable, bool] = {}

    def fate(self, gang: Gang) -> Fate:
        if gang.key in self._play.admitted:
            return Fate("starts", self._play.starts_now(gang), self.end.evictions.get(gang.key))
        key = gang.queue, gang.shape
        if key not in self._fates_alone:
            verdict = self._play.verdict(gang)
            self._fates_alone[key] = Fate(verdict, starts_now=False, evictions=self.end.evictions.get(gang.key))
        return self._fates_alone[key]

    def nodes_are_full_for(self, gang: Gang) -> bool:
        placement, pods = self._pool.placement, gang.next_pods
        if pods not in self._lack_nodes_now:
            batches = merged(PodBatch(pod.shape, 1) for pod in pods)
            self._lack_nodes_now[pods] = not may_fit(batches, placement.eligible, placement.free)
        return self._lack_nodes_now[pods]

    @cached_property
    def grown_services(self) -> list[Gang]:
        """Those that end up with room which they do not have now, as they end up."""
        held = {each.gang.key: len(each.gang.tasks) for each in self._lasting}
        at_the_end = (gang for uid in sorted(self.staying) for gang in self.end.gangs_by_job.get(uid, ()))
        return [gang for gang in at_the_end if len(gang.tasks) > held.get(gang.key, 0)]

    @cached_property
    def _has_lasting_fractions(self) -> bool:
        return any(each.shares_gpus for each in self._lasting)

    @cached_property
    def _queues_with_evictable_services(self) -> set[str]:
        priorities = ((each.gang.queue, each.gang.priority) for each in self._lasting)
        return {queue for queue, priority in priorities if priority.is_preemptible or priority.is_guessed}

    @cached_property
    def _has_guessed_services(self) -> bool:
        return any(each.gang.priority.is_guessed for each in self._lasting)

    def doubt(self, waiter: JobGang, fate: Fate) -> Doubt | None:
        gang, evictions = waiter.gang, fate.evictions
        if waiter.group.needs_topology:
            return NotModelled(wording.TOPOLOGY)
        if fate.verdict == "stuck":
            return self._doubt_about_being_stuck(waiter)
        if not evictions or not (fate.starts_now or self.staying.intersection(evictions.victims)):
            return None
        if any(pod.shape.rules or pod.shape.unmodelled or pod.shape.uses_dra for pod in gang.next_pods):
            return NotModelled(wording.POD_RULES_AFTER_EVICTION)
        return self._doubt_about_evictions(gang, evictions.rests_on_fair_shares)

    def _doubt_about_being_stuck(self, waiter: JobGang) -> Doubt | None:
        gang, evictable = waiter.gang, self._queues_with_evictable_services
        lacking = list(self.end.ledger.lacking_for(gang))
        if not lacking and (waiter.shares_gpus or self._has_lasting_fractions) and gang.need.gpu:
            return NotModelled(wording.PACKING_OF_FRACTIONS)
        if waiter.is_sized_by_card:
            return NotModelled(wording.SIZE_OF_THE_CARD)
        if not evictable or any(lack.bound == "quota" for lack in lacking):
            return CannotRead(PRIORITY_CLASSES) if lacking and self._has_guessed_services else None
        if self.end.gave_up_searching:
            return NotModelled(wording.SO_MANY_EVICTIONS)
        return self._doubt_about_evictions(gang, rests_on_fair_shares=bool(evictable - {gang.queue}))

    def _doubt_about_evictions(self, gang: Gang, rests_on_fair_shares: bool) -> Doubt | None:
        if gang.priority.is_guessed or self._has_guessed_services:
            return CannotRead(PRIORITY_CLASSES)
        if not self._policy.is_read:
            return CannotRead(wording.CONFIGURATION)
        if not self._policy.is_modelled:
            return NotModelled(wording.CONFIGURATION)
        return NotModelled(wording.PAST_USE) if rests_on_fair_shares and self._policy.counts_past_use else None
