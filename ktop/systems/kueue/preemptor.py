"""What Kueue's two ways of finding victims have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ktop.model.system import UNSEEN
from ktop.systems.kueue.demand import MINIMUM_SIZE
from ktop.systems.kueue.fair_sharing.past_use import PastUse
from ktop.systems.kueue.fair_sharing.shares import Offers, Rivals
from ktop.systems.kueue.ledger import Ledger
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource
from ktop.systems.kueue.queue_wire import Preemption
from ktop.systems.kueue.quota import ResourceNode
from ktop.systems.kueue.topology.gang import Gangs
from ktop.systems.kueue.workload_info import WorkloadInfo


class TreeState(NamedTuple):
    """The parts of a scheduler's state that a search for victims reads."""

    nodes: Mapping[str, ResourceNode]
    ledger: Ledger
    preemptible: Mapping[ResourceNode, Collection[WorkloadInfo]]
    past_use: PastUse
    rivals: Rivals
    offers: dict[object, Offers]
    """Waiters with the same priority, policy and shortage share them, until a holder comes or goes."""


class Trial:
    """Takes holders out one by one, to see whether a waiter then fits. `finish` puts them all back."""

    def __init__(self, state: TreeState, waiter: WorkloadInfo, needed: FlavorAmounts, gangs: Gangs) -> None:
        self.waiter = waiter
        self.needed = needed
        self.queue = state.nodes[waiter.cluster_queue]
        # Any holder of its flavors may be on the nodes that its gangs need, even if there is quota to spare.
        usage = state.ledger.usage
        self.short = {key for key, amount in needed.items() if gangs or amount > usage.available(self.queue, key)}
        self._gangs = gangs
        self._ledger = state.ledger
        self._removed: dict[WorkloadInfo, None] = {}
        """A set that keeps its order."""

    def remove(self, holder: WorkloadInfo) -> None:
        self._ledger.remove(holder)
        self._removed[holder] = None

    def put_back(self, holder: WorkloadInfo) -> None:
        self._ledger.add(holder)
        del self._removed[holder]

    def fits(self, may_borrow: bool = True) -> bool:
        return self._ledger.fits(self.queue, self.needed, self._gangs, may_borrow)

    def finish(self, may_borrow: bool = True) -> list[WorkloadInfo]:
        """The victims, or none if the waiter still does not fit."""
        victims = self._fill_back(may_borrow) if self._removed and self.fits(may_borrow) else []
        for holder in list(self._removed):
            self.put_back(holder)
        return victims

    def _fill_back(self, may_borrow: bool) -> list[WorkloadInfo]:
        """Spares those that turn out not to be in the way. The last one is, since its removal made the room."""
        in_order = list(self._removed)
        for holder in reversed(in_order[:-1]):
            self.put_back(holder)
            if not self.fits(may_borrow):
                self.remove(holder)
        return [holder for holder in in_order if holder in self._removed]


class Preemptor(ABC):
    """Finds victims for one ClusterQueue. It changes the ledger as it searches, and leaves it as it was."""

    def __init__(self, queue: ResourceNode, policy: Preemption, state: TreeState) -> None:
        self._queue = queue
        self._policy = policy
        self._state = state
        self._usage = state.ledger.usage
        self.is_enabled = policy.within_cluster_queue != "Never" or policy.reclaim_within_cohort != "Never"

    @property
    def may_preempt_to_borrow(self) -> bool:
        return self._policy.borrow_within_cohort.policy != "Never"

    def victims(self, waiter: WorkloadInfo, needed: FlavorAmounts, gangs: Gangs) -> list[WorkloadInfo]:
        """Empty if preempting all that it may would still not make room."""
        return self._search(Trial(self._state, waiter, needed, gangs))

    def has_candidates_in_queue(self, waiter: WorkloadInfo) -> bool:
        holders = self._state.preemptible.get(self._queue, ())
        return bool(_allowed_by(self._policy.within_cluster_queue, waiter, holders))

    @abstractmethod
    def may_take_from_cohort(self, key: FlavorResource, amount: int) -> bool:
        """False if no waiter finds victims that lacks this much or more, and has no candidates in its own queue."""

    def rules_out(self, waiter: WorkloadInfo) -> bool:
        """Whether the amounts alone show that some pod set is refused in every flavor, whoever is preempted."""
        for request in waiter.demand.requests:
            if all(map(self._is_out_of_reach, request.options(MINIMUM_SIZE, {}).values())):
                return not self.has_candidates_in_queue(waiter)
        return False

    def _is_out_of_reach(self, amounts: FlavorAmounts) -> bool:
        for key, amount in amounts.items():
            if amount > self._usage.available(self._queue, key) and not self.may_take_from_cohort(key, amount):
                return True
        return False

    def outranks(self, waiter: WorkloadInfo, holder: WorkloadInfo) -> bool:
        """Whether either of its policies would allow the preemption, wherever the holder is."""
        policies = self._policy.within_cluster_queue, self._policy.reclaim_within_cohort
        return any(_allowed_by(policy, waiter, [holder]) for policy in policies)

    @abstractmethod
    def _search(self, trial: Trial) -> list[WorkloadInfo]: ...

    def _preemptible_in(self, queue: ResourceNode, trial: Trial) -> list[WorkloadInfo]:
        """The holders that the policy allows it to preempt, and that use something it is short of."""
        policy = self._policy.within_cluster_queue if queue is trial.queue else self._policy.reclaim_within_cohort
        return self._allowed_in(queue, policy, trial)

    def _allowed_in(self, queue: ResourceNode, policy: str, trial: Trial) -> list[WorkloadInfo]:
        allowed = _allowed_by(policy, trial.waiter, self._state.preemptible.get(queue, ()))
        # Nothing is known of the priority of work that ktop cannot read, so no start may rest on preempting it.
        return [holder for holder in allowed if holder.job != UNSEEN and _uses_any(holder, trial.short)]


def lowest_and_latest(holder: WorkloadInfo) -> tuple[int, float, str]:
    """Among candidates that are otherwise equal, the lowest priority goes first, and then the latest admitted."""
    return holder.priority, -holder.reserved_at, holder.key


def _allowed_by(policy: str, waiter: WorkloadInfo, holders: Collection[WorkloadInfo]) -> list[WorkloadInfo]:
    if policy == "Never":
        return []
    allowed = [holder for holder in holders if holder.priority < waiter.priority or policy == "Any"]
    if policy == "LowerOrNewerEqualPriority":
        equals = [holder for holder in holders if holder.priority == waiter.priority]
        allowed += [holder for holder in equals if holder.queued_at > waiter.queued_at]
    return allowed


def _uses_any(holder: WorkloadInfo, keys: set[FlavorResource]) -> bool:
    return any(amount and key in keys for key, amount in holder.usage)
