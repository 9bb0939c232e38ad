"""Looks for pods to move or evict so that one gang can start. KAI tries more combinations than this does."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ktop.kube.durations import seconds_in
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.packing import pods_fitting
from ktop.systems.kai.gang import Gang, PodSize, Task
from ktop.systems.kai.ledger import Ledger
from ktop.systems.kai.lines import Lines
from ktop.systems.kai.node_state import NodeState
from ktop.systems.kai.quantities import NOTHING, Quantities, sum_of
from ktop.systems.kai.reclaim import Reclaim
from ktop.systems.kai.shard import Policy
from ktop.systems.kai.statement import Statement

EvictingAction = Literal["consolidation", "reclaim", "preempt"]
EVICTING_ACTIONS: tuple[EvictingAction, ...] = ("consolidation", "reclaim", "preempt")


class Evictions(NamedTuple):
    action: EvictingAction
    victims: tuple[str, ...]
    """The uids of the jobs whose pods are evicted or moved."""
    rests_on_fair_shares: bool
    """The quotas alone would not allow it."""


@dataclass
class SearchLimits:
    """What all the searches of a play share."""

    policy: Policy
    effort_left: int
    now: float
    """Infinite once the play has waited out every delay and minimum runtime."""
    next_timer: float | None = None
    """The first time at which a search that was held up by one of those could go further."""


def may_evict(gang: Gang, action: EvictingAction, ledger: Ledger, nodes: NodeState) -> bool:
    """What KAI checks before it looks for victims."""
    if action == "consolidation":
        asked = requests_of(PodBatch(pod.shape, 1) for pod in gang.next_pods)
        has_room_in_all = all(amount <= nodes.free_in_all.get(resource, 0) for resource, amount in asked.items())
        return gang.priority.is_preemptible and has_room_in_all and ledger.has_room_for(gang)
    if action == "reclaim" and not ledger.allocated[gang.queue].plus(gang.need).is_within(
        ledger.fair_share[gang.queue]
    ):
        return False
    return gang.priority.is_preemptible or all(lack.bound == "limit" for lack in ledger.lacking_for(gang))


class Search:
    """For a gang that may evict. Its steps are left in the statement, whether or not it succeeds."""

    def __init__(
        self, gang: Gang, action: EvictingAction, statement: Statement, nodes: NodeState, limits: SearchLimits
    ) -> None:
        self._gang = gang
        self._action = action
        self._statement = statement
        self._ledger = statement.ledger
        self._nodes = nodes
        self._limits = limits
        self._reclaim: Reclaim | None = None
        self._candidates: dict[Gang, None] = {}
        self.met_a_timer = False

    def run(self, evictable: Mapping[str, Collection[Gang]], lines: Lines) -> Evictions | None:
        """`evictable` has the running gangs that are preemptible, by queue."""
        gang, pods = self._gang, self._gang.next_pods
        candidates = self._possible_victims(evictable, lines)
        if not candidates or self._is_before(gang.evicts_from):
            return None
        self._limits.effort_left -= len(candidates)
        if self._limits.effort_left < 0:
            return None
        self._candidates = dict.fromkeys(sorted(candidates, key=lambda victim: victim.rank, reverse=True))
        if not (self._make_room_in_queues() and all(map(self._place, pods))):
            return None
        return self._outcome()

    def _is_before(self, time: float) -> bool:
        limits = self._limits
        if limits.now < time:
            limits.next_timer = min(time, limits.next_timer or time)
            self.met_a_timer = True
        return limits.now < time

    def _possible_victims(self, evictable: Mapping[str, Collection[Gang]], lines: Lines) -> list[Gang]:
        gang = self._gang
        if self._action == "preempt":
            return [other for other in evictable.get(gang.queue, ()) if other.priority.value < gang.priority.value]
        queues = list(evictable)
        if self._action == "reclaim":
            self._reclaim = reclaim = Reclaim(self._ledger, lines, gang)
            queues = [name for name in queues if name != gang.queue and reclaim.may_take_from(name)]
        return [other for name in queues for other in evictable[name] if other.key != gang.key]

    def _make_room_in_queues(self) -> bool:
        paths = self._ledger.tree.paths
        while lack := next(self._ledger.lacking_for(self._gang), None):
            beneath = (victim for victim in self._candidates if lack.shortage.where in paths[victim.queue])
            tasks = (task for victim in beneath for task in victim.tasks[::-1])
            if not any(self._evict(task) for task in tasks if task.size.charge.of(lack.shortage.resource)):
                return False
        return True

    def _place(self, pod: PodSize) -> bool:
        if self._statement.place(self._gang, pod):
            return True
        eligible = self._nodes.eligible(pod.shape)
        nodes = dict.fromkeys(task.node for victim in self._candidates for task in victim.tasks[::-1])
        for node in filter(eligible.__contains__, nodes):
            before = len(self._statement.steps)
            if self._clear(node, pod):
                self._statement.apply([(Task(self._gang, pod, node), True)])
                return True
            self._statement.roll_back(before)
        return False

    def _clear(self, node: str, pod: PodSize) -> bool:
        """Takes pods off the node, the least important first, until this one fits."""
        tasks = [task for task in self._nodes.tasks_on[node] if task.gang in self._candidates]
        self._limits.effort_left -= len(tasks)
        if self._limits.effort_left < 0:
            return False
        for task in sorted(tasks, key=lambda task: task.gang.rank, reverse=True):
            free = self._nodes.free[node]
            lacking = {name for name, amount in pod.shape.requests.items() if amount > free.get(name, 0)}
            helps = not lacking or not lacking.isdisjoint(task.size.shape.requests)
            if helps and task in self._nodes.tasks_on[node] and not self._move(task):
                self._evict(task)
            if pods_fitting(pod.shape, self._nodes.free[node]):
                return True
        return False

    def _leaving_with(self, task: Task) -> list[Task]:
        """A gang loses single pods down to its minimum, and then all at once. None, if it is too early for that."""
        victim = task.gang
        if len(victim.tasks) > victim.min_member:
            return [task]
        min_runtime = self._min_runtime(victim)
        return [] if min_runtime and self._is_before(victim.started + min_runtime) else list(victim.tasks)

    def _min_runtime(self, victim: Gang) -> float:
        """That of the nearest queue which states one."""
        tree, policy = self._ledger.tree, self._limits.policy
        if self._action == "consolidation":
            return 0
        if self._action == "preempt":
            stated = [tree.queues[name].spec.preempt_min_runtime for name in tree.paths[victim.queue]]
            default = policy.preempt_min_runtime
        else:
            _, theirs = tree.rivals(self._gang.queue, victim.queue)
            stated = [tree.queues[name].spec.reclaim_min_runtime for name in tree.paths[theirs]]
            default = policy.reclaim_min_runtime
        return next((seconds_in(each) or 0 for each in stated if each is not None), default)

    def _move(self, task: Task) -> bool:
        before, tasks = len(self._statement.steps), self._leaving_with(task)
        self._statement.remove(tasks)
        if tasks and all(self._statement.place(each.gang, each.size, other_than=task.node) for each in tasks):
            return True
        self._statement.roll_back(before)
        return False

    def _evict(self, task: Task) -> bool:
        queue, reclaim = task.gang.queue, self._reclaim
        if self._action == "consolidation" or (reclaim and not reclaim.may_take_from(queue)):
            return False
        self._limits.effort_left -= reclaim.effort_of_a_comparison if reclaim else 0
        if self._limits.effort_left < 0:
            return False
        before, tasks = len(self._statement.steps), self._leaving_with(task)
        self._statement.remove(tasks)
        if reclaim and not reclaim.goes_before(task.gang, sum_of(each.size.charge for each in tasks)):
            self._statement.roll_back(before)
        return len(self._statement.steps) > before

    def _outcome(self) -> Evictions | None:
        lost: dict[str, Quantities] = {}
        victims: dict[str, None] = {}
        for task, is_added in self._statement.steps:
            if task.gang is not self._gang:
                victims[task.gang.job] = None
                lost[task.gang.queue] = lost.get(task.gang.queue, NOTHING).plus(task.size.charge, -1 if is_added else 1)
        reclaim, rests_on_fair_shares = self._reclaim, False
        if reclaim:
            if not all(
                reclaim.leaves_it_fairer_than(queue, amounts) for queue, amounts in lost.items() if any(amounts)
            ):
                return None
            rests_on_fair_shares = not all(map(reclaim.is_within_quota_against, lost))
        return Evictions(self._action, tuple(victims), rests_on_fair_shares)
