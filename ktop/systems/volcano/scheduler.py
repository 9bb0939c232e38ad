"""Volcano's sessions, each of which runs the configured actions, played on a copy of every queue."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from heapq import heapify, heappop, heapreplace
from typing import NamedTuple

from ktop.model.scheduler import Progress, Scheduler, Stays
from ktop.model.system import UNSEEN
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.demand import Demand
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.lines import Lines
from ktop.systems.volcano.node_groups import QueueNodes
from ktop.systems.volcano.node_state import NodeState, Task
from ktop.systems.volcano.policy import EvictingAction
from ktop.systems.volcano.steps import NO_STEP, Step, StepFinder


class Evictions(NamedTuple):
    """What a gang did to get its room."""

    action: EvictingAction
    pods_by_job: dict[str, int]


class VolcanoScheduler(Scheduler[Gang]):
    """A gang waits in two lines in turn: to be enqueued, and then to have its pods allocated."""

    exact_rounds = 30
    allows_overtaking = True

    def __init__(self, present: Accounting, gangs: Iterable[Gang], demand: Demand, nodes: QueueNodes | None) -> None:
        """`present` already counts the gangs. Without `nodes`, only the queues are played."""
        self.gangs_by_job: dict[str, list[Gang]] = {}
        """Only the jobs that have not ended."""
        self.evictions: dict[str, Evictions] = {}
        """By job, the first that it caused."""
        self._limits = limits = present.limits
        self._demand = demand
        self._accounting = present.copy()
        self._nodes = NodeState(nodes, limits.policy.scoring) if nodes else None
        self._steps = StepFinder(self._accounting, self._nodes)
        self._to_enqueue = Lines(limits)
        self._to_allocate = Lines(limits)
        self._awaiting_pods: list[Gang] = []
        self._just_evicted: set[Gang] = set()
        self._examples: dict[str, Gang] = {}
        self._evicting: EvictingAction | None = None
        self._step = NO_STEP
        self._admissions = 0
        self._others_can_end = bool(demand.used_by_others)
        self._is_settled = False
        for gang in gangs:
            self._add(copy(gang))

    def _add(self, gang: Gang) -> None:
        self.gangs_by_job.setdefault(gang.job, []).append(gang)
        self._examples[gang.job] = gang
        if self._nodes:
            self._nodes.add_running(gang)
        self._line_up(gang)

    def _line_up(self, gang: Gang) -> None:
        self._to_enqueue.discard(gang)
        self._to_allocate.discard(gang)
        if not self._limits.queues[gang.queue].is_open:
            return
        if not gang.is_enqueued:
            self._to_enqueue.add(gang)
        elif not gang.has_pods:
            if gang.gets_pods:
                self._awaiting_pods.append(gang)
        elif gang.pending.first and not gang.cannot_run:
            self._to_allocate.add(gang, alone=gang in self._just_evicted)

    def gangs(self) -> Iterator[Gang]:
        for gangs in self.gangs_by_job.values():
            yield from gangs

    @property
    def gave_up_evicting(self) -> bool:
        return self._steps.gave_up_evicting

    # Order

    def order(self, now: float) -> Iterator[Gang]:
        """Runs sessions until one admits nothing."""
        self._just_evicted.clear()
        while True:
            admissions_before = self._admissions
            self._create_pods()
            self._accounting.forget_deserved()
            for action in self._limits.policy.actions:
                if action == "enqueue":
                    yield from self._queue_by_queue(self._to_enqueue)
                elif action == "allocate":
                    yield from self._allocate_action()
                elif self._nodes:
                    self._evicting = action
                    yield from self._queue_by_queue(self._to_allocate)
                    self._evicting = None
            if self._admissions == admissions_before:
                return

    def _create_pods(self) -> None:
        """Volcano's job controller creates a gang's pods only after the session that enqueued it."""
        for gang in self._awaiting_pods:
            if gang.job in self.gangs_by_job:
                self._accounting.remove(gang)
                gang.has_pods = True
                self._accounting.add(gang)
                self._line_up(gang)
        self._awaiting_pods.clear()

    def _queue_by_queue(self, lines: Lines) -> Iterator[Gang]:
        for name in sorted(lines.reopen(), key=self._accounting.queue_order):
            while gang := lines.head(name):
                yield gang

    def _allocate_action(self) -> Iterator[Gang]:
        """Each allocation raises a queue's share, so the queues are put in order again after every one."""
        queues = [self._accounting.queue_order(name) for name in self._to_allocate.reopen()]
        heapify(queues)
        while queues:
            name = queues[0].name
            gang = self._to_allocate.head(name)
            if not gang:
                heappop(queues)
                continue
            admissions_before = self._admissions
            yield gang
            if self._admissions > admissions_before:
                heapreplace(queues, self._accounting.queue_order(name))

    # Admission

    def fits(self, waiter: Gang) -> bool:
        if not waiter.is_enqueued:
            self._step = NO_STEP
            return not self._accounting.enqueue_shortfall(waiter)
        step = self._step_by_evicting(self._evicting, waiter) if self._evicting else self._steps.by_allocating(waiter)
        if step:
            self._step = step
        return step is not None

    def _step_by_evicting(self, action: EvictingAction, gang: Gang) -> Step | None:
        # Two gangs may evict each other for ever, so a victim gets its own turn only once something else has changed.
        return None if gang in self._just_evicted else self._steps.by_evicting(action, gang)

    def refuse(self, waiter: Gang) -> None:
        lines = self._to_allocate if waiter.is_enqueued else self._to_enqueue
        lines.park(waiter.queue)

    def victims(self, waiter: Gang) -> Sequence[Gang]:
        """Only the gangs that lose all their pods, and so must start again. The others run on."""
        return [gang for gang, tasks in self._step.victims.items() if len(tasks) == gang.placed]

    def evict(self, victim: Gang) -> None:
        """`admit` evicts pod by pod, for these gangs and the others alike."""

    def admit(self, waiter: Gang, now: float) -> Progress:
        self._admissions += 1
        if not waiter.is_enqueued:
            self._accounting.remove(waiter)
            waiter.is_enqueued = True
            self._accounting.add(waiter)
            self._line_up(waiter)
            return Progress.ENQUEUED
        progress = Progress.GREW if waiter.is_placed else Progress.STARTED
        if self._evicting:
            lost = {gang.job: len(tasks) for gang, tasks in self._step.victims.items()}
            self.evictions.setdefault(waiter.job, Evictions(self._evicting, lost))
            for gang, tasks in self._step.victims.items():
                self._evict_pods(gang, tasks)
        self._place(waiter, self._step)
        return progress

    def _place(self, gang: Gang, step: Step) -> None:
        self._accounting.place(gang, step.pods)
        if self._nodes:
            self._nodes.bind(gang, step.bindings)
        self._to_allocate.discard(gang)
        if gang.pending.first:
            self._to_allocate.add_to_this_pass(gang)

    def _evict_pods(self, gang: Gang, tasks: Sequence[Task]) -> None:
        assert self._nodes, "only pods on the nodes are chosen as victims"
        self._accounting.remove(gang)
        for task in tasks:
            self._nodes.unbind(task)
            gang.lose(task.shape)
        self._accounting.add(gang)
        self._just_evicted.add(gang)
        self._line_up(gang)
        if not (gang.is_placed or gang.pending.first):
            self.release(gang.job)

    # How things stand once the play has ended

    def own_copy(self, waiter: Gang) -> Gang | None:
        """The waiter may be the gang as it was before the play. None if its job has ended."""
        return next((each for each in self.gangs_by_job.get(waiter.job, ()) if each.name == waiter.name), None)

    def queue_has_room(self, gang: Gang) -> bool:
        return not (self._accounting.enqueue_shortfall(gang) or self._accounting.allocate_shortfall(gang))

    def fits_alone(self, waiter: Gang) -> bool:
        gang = self.own_copy(waiter)
        if not gang:
            # Its job held room and has ended, so any pods that it still lacked took the room of its earlier ones.
            return True
        if gang.is_stranded:
            # The queue has let it through, and what stops it is for the nodes to explain.
            return True
        # Roles that were placed in a poor order may still fit together, so only a gang with one is surely refused.
        if self._is_settled and len(gang.pending.first) < 2:
            return False
        if self.queue_has_room(gang) and self._steps.nodes_have_room(gang):
            return True
        if self._is_settled or self._accounting.enqueue_shortfall(gang):
            return False
        return any(self._step_by_evicting(action, gang) for action in self._limits.policy.evicting_actions)

    # Jobs that end and arrive

    def holders(self) -> Collection[str]:
        """UNSEEN stands for the pods of other schedulers too, as far as they end."""
        jobs = [
            job for job, gangs in self.gangs_by_job.items() if any(gang.is_placed or gang.is_stranded for gang in gangs)
        ]
        return [*jobs, UNSEEN] if self._others_can_end and UNSEEN not in jobs else jobs

    def release(self, job: str) -> None:
        for gang in self.gangs_by_job.pop(job, ()):
            self._accounting.remove(gang)
            self._to_enqueue.discard(gang)
            self._to_allocate.discard(gang)
            if self._nodes:
                self._nodes.release(gang)
        if job == UNSEEN and self._others_can_end:
            self._others_can_end = False
            self._accounting.used_by_others = self._demand.kept_by_others
            if self._nodes:
                self._nodes.release_others(self._demand.room_beside_others_that_stay)

    def release_all_but(self, stays: Stays) -> bool:
        """If nothing is left to end, every gang that still waits has been refused for the last time."""
        released_any = super().release_all_but(stays)
        self._is_settled = not released_any
        self._accounting.forget_deserved()
        return released_any

    def submit(self, uid: str, like: str, now: float) -> None:
        if example := self._examples.get(like):
            newcomer = example.submitted_again(uid, now)
            self._accounting.add(newcomer)
            self._add(newcomer)
