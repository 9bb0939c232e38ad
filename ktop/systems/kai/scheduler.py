"""KAI's cycle, for one node pool: allocate, then consolidate, reclaim and preempt."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ktop.model.scheduler import Progress, Scheduler, Stays
from ktop.systems.kai.evictions import EVICTING_ACTIONS, EvictingAction, Evictions, Search, SearchLimits, may_evict
from ktop.systems.kai.gang import Gang, Task
from ktop.systems.kai.ledger import Ledger
from ktop.systems.kai.lines import Lines
from ktop.systems.kai.node_state import NodeState
from ktop.systems.kai.pools import Pool
from ktop.systems.kai.shard import Policy
from ktop.systems.kai.statement import Statement, Step
from ktop.systems.kai.tree import Tree

# Queues may take room from each other in turn, so the cycles need not come to rest.
_MOST_CYCLES = 6
# These keep a play short in a large pool. A search that is cut short makes `stuck` unknown.
_MOST_VICTIMS_EXAMINED = 10_000
_MOST_ATTEMPTS_IN_ORDER = 3_000


class _Plan(NamedTuple):
    steps: list[Step]
    evictions: Evictions | None


class KaiScheduler(Scheduler[Gang]):
    def __init__(self, tree: Tree, pool: Pool, policy: Policy, gangs: Iterable[Gang]) -> None:
        self._originals = {gang.key: gang for gang in gangs}
        self._own = {key: gang.copy() for key, gang in self._originals.items()}
        self.ledger = Ledger(tree, pool.total, self._own.values())
        self.evictions: dict[Hashable, Evictions] = {}
        """By gang, those that first let it start."""
        self.held_up_by_timers: set[Hashable] = set()
        self._pool = pool
        self._nodes = NodeState(pool) if pool.placement.sees_use else None
        self._other_jobs = dict(pool.other_pods) if self._nodes else {}
        self._lines = Lines(self.ledger)
        self._limits = SearchLimits(policy, effort_left=_MOST_VICTIMS_EXAMINED, now=0)
        self._actions = [action for action in EVICTING_ACTIONS if action not in policy.disabled_actions]
        self._action: EvictingAction | None = None
        self._plan = _Plan([], None)
        self._has_admitted = False
        self.gangs_by_job: defaultdict[str, list[Gang]] = defaultdict(list)
        self._evictable: defaultdict[str, dict[Gang, None]] = defaultdict(dict)
        self._lowest_priority: dict[str, int] = {}
        """By queue, of the preemptible gangs that have run in it."""
        self._attempts = 0
        for gang in self._own.values():
            self.gangs_by_job[gang.job].append(gang)
            self._note_change(gang)
            if self._nodes:
                self._nodes.add_running(gang.tasks)

    @property
    def gave_up_searching(self) -> bool:
        return self._limits.effort_left < 0

    def _note_change(self, gang: Gang, in_this_pass: bool = False) -> None:
        self._lines.update(gang, in_this_pass)
        if gang.priority.is_preemptible and any(task.node for task in gang.tasks):
            self._evictable[gang.queue][gang] = None
            priority = gang.priority.value
            self._lowest_priority[gang.queue] = min(priority, self._lowest_priority.get(gang.queue, priority))
        elif gang in self._evictable.get(gang.queue, ()):
            del self._evictable[gang.queue][gang]
            if not self._evictable[gang.queue]:
                del self._evictable[gang.queue]

    # Starting gangs

    def order(self, now: float) -> Iterator[Gang]:
        self._limits.now = max(now, self._limits.now)
        self._limits.next_timer = None
        for _ in range(_MOST_CYCLES):
            self.ledger.divide()
            self._action = None
            yield from self._lines.one_pass()
            self._has_admitted = False
            for action in self._actions:
                self._action = action
                if self._evictable and not self.gave_up_searching:
                    yield from self._lines.one_pass(partial(self._may_evict, action))
            if not self._has_admitted or self.gave_up_searching:
                break
        self.next_attempt = self._limits.next_timer

    def _may_evict(self, action: EvictingAction, gang: Gang) -> bool:
        if not self._nodes or self.gave_up_searching:
            return False
        if action == "preempt" and gang.priority.value <= self._lowest_priority.get(gang.queue, math.inf):
            return False
        return may_evict(gang, action, self.ledger, self._nodes)

    def fits(self, waiter: Gang) -> bool:
        self._attempts += 1
        plan = self._plan_for(waiter, self._action)
        self._plan = plan or _Plan([], None)
        return plan is not None

    def _plan_for(self, gang: Gang, action: EvictingAction | None) -> _Plan | None:
        statement, evictions = Statement(self.ledger, self._nodes), None
        if not action:
            fits = self.ledger.has_room_for(gang) and all(statement.place(gang, pod) for pod in gang.next_pods)
        elif self._nodes:
            search = Search(gang, action, statement, self._nodes, self._limits)
            evictions = search.run(self._evictable, self._lines)
            fits = evictions is not None
            if search.met_a_timer and not fits:
                self.held_up_by_timers.add(gang.key)
        else:
            fits = False
        plan = _Plan(list(statement.steps), evictions if evictions and evictions.victims else None)
        statement.roll_back()
        return plan if fits else None

    def victims(self, waiter: Gang) -> Sequence[Gang]:
        """Only those that stop altogether. Others go on with fewer pods, or on other nodes."""
        return [gang for gang, tasks in self._losses().items() if len(tasks) == len(gang.tasks)]

    def _losses(self) -> dict[Gang, list[Task]]:
        """The pods that the plan evicts and does not place again."""
        losses: dict[Gang, list[Task]] = {}
        for task, is_added in self._plan.steps:
            if not is_added:
                losses.setdefault(task.gang, []).append(task)
            elif task.gang in losses:
                losses[task.gang].pop()
        return losses

    def evict(self, victim: Gang) -> None:
        """The plan's steps depend on their order, so `admit` carries out all of them."""

    def admit(self, waiter: Gang, now: float) -> Progress:
        was_running = bool(waiter.tasks)
        waiter.pending = waiter.pending[len(waiter.next_pods) :]
        Statement(self.ledger, self._nodes).apply(self._plan.steps)
        for victim, tasks in self._losses().items():
            if victim.replaces_pods:
                victim.pending += tuple(task.size for task in tasks)
            else:
                for task in tasks:
                    self.ledger.request(victim, task.size.charge, -1)
            self._note_change(victim)
        if self._plan.evictions:
            self.evictions.setdefault(waiter.key, self._plan.evictions)
        waiter.started = waiter.started if was_running else now
        self._has_admitted = True
        self._note_change(waiter, in_this_pass=self._action is None)
        return Progress.GREW if was_running else Progress.STARTED

    def fits_alone(self, waiter: Gang) -> bool:
        gang = self._own.get(waiter.key) or waiter.copy()
        if not gang.pending:
            return True
        for action in (None, *(action for action in self._actions if self._may_evict(action, gang))):
            if plan := self._plan_for(gang, action):
                if plan.evictions:
                    self.evictions.setdefault(waiter.key, plan.evictions)
                return True
        return False

    def submit(self, uid: str, like: str, now: float) -> None:
        for original in self._originals.values():
            if original.job == like:
                gang = original.submitted_again(uid, now)
                self.gangs_by_job[uid].append(gang)
                self.ledger.enter(gang)
                self._note_change(gang)

    # Ending jobs

    def holders(self) -> Collection[str]:
        running = [job for job, gangs in self.gangs_by_job.items() if any(gang.tasks for gang in gangs)]
        return [*running, *self._other_jobs]

    def release(self, job: str) -> None:
        for gang in self.gangs_by_job.pop(job, ()):
            self.ledger.enter(gang, -1)
            while self._nodes and gang.tasks:
                self._nodes.unbind(gang.tasks.pop())
            gang.tasks, gang.pending = [], ()
            self._own.pop(gang.key, None)
            self._note_change(gang)
        if self._nodes and (pods := self._other_jobs.pop(job, None)):
            self.ledger.total = self.ledger.total.plus(self._pool.taken_from_total_by(job))
            for pod in pods:
                self._nodes.change(pod.node, pod.shape, -1)

    def release_all_but(self, stays: Stays) -> bool:
        """This takes long enough for every delay and minimum runtime to pass."""
        has_released = super().release_all_but(stays)
        has_waited = self._limits.next_timer is not None
        self._limits = SearchLimits(self._limits.policy, effort_left=_MOST_VICTIMS_EXAMINED, now=math.inf)
        self.ledger.divide()
        return has_released or has_waited

    def order_matters(self, stays: Stays) -> bool:
        if self._attempts > _MOST_ATTEMPTS_IN_ORDER:
            return False
        lasting = (gang for job, gangs in self.gangs_by_job.items() if stays(job) for gang in gangs)
        return any(gang.pending or gang.priority.is_preemptible for gang in lasting)
