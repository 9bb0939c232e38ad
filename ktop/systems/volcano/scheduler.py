"""Volcano's cycle, enqueue and then allocate, played on a copy of every queue."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from heapq import heapify, heappop, heapreplace

from ktop.kube.quantity import Amounts, add_to
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.scheduler import Progress, Scheduler, Stays
from ktop.model.waiting_line import WaitingLine
from ktop.systems.volcano.accounting import Accounting
from ktop.systems.volcano.gang import Gang, JobOrder, PendingPods, Pods, one_at_a_time, without
from ktop.systems.volcano.limits import Limits

LinesByQueue = dict[str, WaitingLine[Gang]]


class VolcanoScheduler(Scheduler[Gang]):
    """A gang waits in two lines in turn: to be enqueued, and then to have its pods allocated."""

    exact_rounds = 30
    allows_overtaking = True

    def __init__(self, limits: Limits, gangs: Iterable[Gang], used_by_others: Amounts) -> None:
        self.gangs_by_job: dict[str, list[Gang]] = {}
        """Only the jobs that have not ended."""
        self._limits = limits
        self._accounting = Accounting(limits, (), used_by_others)
        self._to_enqueue: LinesByQueue = {name: WaitingLine() for name in limits.queues}
        self._to_allocate: LinesByQueue = {name: WaitingLine() for name in limits.queues}
        self._partly_placed: list[Gang] = []
        self._examples: dict[str, Gang] = {}
        self._admissions = 0
        self._is_settled = False
        for gang in gangs:
            self._add(copy(gang))

    def _add(self, gang: Gang) -> None:
        self.gangs_by_job.setdefault(gang.job, []).append(gang)
        self._examples[gang.job] = gang
        self._accounting.add(gang)
        self._line_up(gang)

    def _line_up(self, gang: Gang) -> None:
        if not self._limits.queues[gang.queue].is_open:
            return
        order = gang.order
        if not gang.is_enqueued:
            self._to_enqueue[gang.queue].add(gang.shape, order, gang)
        elif gang.pending.first and not gang.cannot_run:
            # Among equal priorities, the gang plugin serves those that have yet to start first.
            rank = (order.negated_priority, gang.is_placed, order.created, order.name)
            self._to_allocate[gang.queue].add(gang.shape, rank, gang)

    def _line_of(self, gang: Gang) -> WaitingLine[Gang]:
        lines = self._to_allocate if gang.is_enqueued else self._to_enqueue
        return lines[gang.queue]

    # Order

    def order(self, now: float) -> Iterator[Gang]:
        """Runs cycles until one admits nothing."""
        while True:
            admissions_before = self._admissions
            yield from self._enqueue_action()
            self._accounting.forget_deserved()
            yield from self._allocate_action()
            if self._admissions == admissions_before:
                return

    def _enqueue_action(self) -> Iterator[Gang]:
        for name in sorted(_reopen(self._to_enqueue), key=self._accounting.queue_order):
            while gang := self._head_of(self._to_enqueue[name]):
                yield gang

    def _allocate_action(self) -> Iterator[Gang]:
        """Each allocation raises a queue's share, so the queues are put in order again after every one."""
        queues = [self._accounting.queue_order(name) for name in _reopen(self._to_allocate)]
        heapify(queues)
        while queues:
            name = queues[0].name
            gang = self._head_of(self._to_allocate[name])
            if not gang:
                heappop(queues)
                continue
            admissions_before = self._admissions
            yield gang
            if self._admissions > admissions_before:
                heapreplace(queues, self._accounting.queue_order(name))
        for gang in self._partly_placed:
            self._line_up(gang)
        self._partly_placed.clear()

    def _head_of(self, line: WaitingLine[Gang]) -> Gang | None:
        """The gangs of jobs that have ended are dropped only here, as they reach the head."""
        gang = line.head
        while gang and gang.job not in self.gangs_by_job:
            line.pop()
            gang = line.head
        return gang

    def lines(self) -> Iterable[Sequence[Gang]]:
        """Those that are enqueued are ahead of all that are not."""
        waiting: defaultdict[str, list[Gang]] = defaultdict(list)
        for gang in self.gangs():
            if gang.pending.first:
                waiting[gang.queue].append(gang)
        return [sorted(line, key=lambda gang: (not gang.is_enqueued, gang.order)) for line in waiting.values()]

    def gangs(self) -> Iterator[Gang]:
        for gangs in self.gangs_by_job.values():
            yield from gangs

    # Admission

    def fits(self, waiter: Gang) -> bool:
        if waiter.is_enqueued:
            return not self._accounting.allocate_shortfall(waiter)
        return not self._accounting.enqueue_shortfall(waiter)

    def refuse(self, waiter: Gang) -> None:
        self._line_of(waiter).park()

    def admit(self, waiter: Gang, now: float) -> Progress:
        self._line_of(waiter).pop()
        self._admissions += 1
        if not waiter.is_enqueued:
            self._enqueue(waiter)
            return Progress.ENQUEUED
        progress = Progress.GREW if waiter.is_placed else Progress.STARTED
        self._allocate(waiter)
        return progress

    def _enqueue(self, gang: Gang) -> None:
        self._accounting.remove(gang)
        gang.is_enqueued = True
        if not gang.cannot_run:
            # Volcano's job controller creates the pods once their PodGroup is enqueued.
            gang.has_pods = True
        self._accounting.add(gang)
        self._line_up(gang)

    def _allocate(self, gang: Gang) -> None:
        """Places the pods that must go together, and then as many of the rest as fit."""
        first, rest = gang.pending
        self._place(gang, first, still_pending=rest)
        for batch in rest:
            if fitting := self._accounting.count_allocatable(gang.queue, batch):
                pods = (PodBatch(batch.shape, fitting),)
                self._place(gang, pods, still_pending=without(gang.pending.rest, pods))
        if gang.pending.rest:
            gang.pending = one_at_a_time(gang.pending.rest)
            self._partly_placed.append(gang)

    def _place(self, gang: Gang, pods: Pods, still_pending: Pods) -> None:
        allocated = dict(gang.allocated)
        add_to(allocated, requests_of(pods))
        self._accounting.remove(gang)
        gang.allocated = allocated
        gang.is_placed = True
        gang.pending = PendingPods(rest=still_pending)
        self._accounting.add(gang)

    def fits_alone(self, waiter: Gang) -> bool:
        """The waiter may be the gang as it was before the play, so this looks at the scheduler's own copy."""
        copies = self.gangs_by_job.get(waiter.job, ())
        gang = next((each for each in copies if each.order == waiter.order), None)
        if not gang:
            # Its job held room and has ended, so any pods that it still lacked took the room of its earlier ones.
            return True
        if gang.is_stranded:
            # The queue has let it through, and what stops it is for the nodes to explain.
            return True
        if self._is_settled:
            return False
        return not (self._accounting.enqueue_shortfall(gang) or self._accounting.allocate_shortfall(gang))

    # Jobs that end and arrive

    def holders(self) -> Collection[str]:
        return [
            job for job, gangs in self.gangs_by_job.items() if any(gang.is_placed or gang.is_stranded for gang in gangs)
        ]

    def release(self, job: str) -> None:
        for gang in self.gangs_by_job.pop(job, ()):
            self._accounting.remove(gang)
        self._accounting.forget_deserved()

    def release_all_but(self, stays: Stays) -> bool:
        """If nothing is left to end, every gang that still waits has been refused for the last time."""
        released_any = super().release_all_but(stays)
        self._is_settled = not released_any
        return released_any

    def submit(self, uid: str, like: str, now: float) -> None:
        if example := self._examples.get(like):
            gang = Gang(
                job=uid,
                queue=example.queue,
                order=JobOrder(example.order.negated_priority, created=now, name=uid),
                min_resources=example.min_resources,
                pending=example.full_size,
                full_size=example.full_size,
            )
            self._add(gang)


def _reopen(lines: LinesByQueue) -> list[str]:
    """Gives every waiter another try, and returns the queues that have any."""
    for line in lines.values():
        line.reopen()
    return [name for name, line in lines.items() if line.head]
