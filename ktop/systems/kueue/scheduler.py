"""Kueue's scheduling cycles, played on a private copy of one tree's usage."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ktop.model.scheduler import Progress, Scheduler, Stays
from ktop.model.waiting_line import WaitingLine
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.flavor_assigner import Assignment, FlavorAssigner
from ktop.systems.kueue.objects import FlavorAmounts
from ktop.systems.kueue.preemption import Preemptor
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.tree import Tree
from ktop.systems.kueue.workload_info import WorkloadInfo

# Two jobs may preempt each other for ever, so `order` gives up after this many evictions.
_MAX_EVICTIONS = 500


@dataclass
class _Cycle:
    """In a cycle, Kueue assigns flavors to the head of every ClusterQueue, and then tries the heads one by one."""

    assignments: dict[WorkloadInfo, Assignment | None] = field(default_factory=dict)
    set_aside: dict[WorkloadInfo, FlavorAmounts] = field(default_factory=dict)
    victims: list[WorkloadInfo] = field(default_factory=list)
    has_new_head: bool = False

    def order(self, head: WorkloadInfo) -> tuple[int, tuple[int, float, str]]:
        """Those that borrow least go first."""
        assignment = self.assignments[head]
        return assignment.borrowing if assignment else 0, head.rank


class KueueScheduler(Scheduler[WorkloadInfo]):
    exact_rounds = 20
    allows_overtaking = False

    def __init__(
        self,
        tree: Tree,
        holders: Iterable[WorkloadInfo],
        waiters: Sequence[WorkloadInfo],
        never_tried: Sequence[WorkloadInfo],
        inactive_queues: Collection[str],
    ) -> None:
        """`never_tried` are pending in a stopped or inactive ClusterQueue, where they still have a position."""
        self.flavors_given: dict[str, FlavorAmounts] = {}
        """By the uid of each Workload that has been admitted, as of the first time."""
        self.victims_taken: dict[str, Sequence[WorkloadInfo]] = {}
        self._tree = tree
        self._never_tried = never_tried
        self._never_admitted = {waiter.key: waiter.job for waiter in waiters}
        self._usage = Usage()
        self._cycle = _Cycle()
        self._lines = {name: WaitingLine[WorkloadInfo]() for name in tree.queues}
        # The inner dictionaries serve as sets that keep their order.
        self._holders_by_queue: dict[ResourceNode, dict[WorkloadInfo, None]] = {n: {} for n in tree.nodes.values()}
        # Kueue leaves a stopped or inactive ClusterQueue out of its cycles, so nothing there is ever preempted.
        self._preemptible = {
            node: self._holders_by_queue[node] for name, node in tree.nodes.items() if name not in inactive_queues
        }
        self._departing: dict[WorkloadInfo, None] = {}
        self._delayed = [waiter for waiter in waiters if waiter.requeue_at]
        self._holders_by_job: dict[str, list[WorkloadInfo]] = {}
        self._example_by_job: dict[str, WorkloadInfo] = {}
        self._assignments: dict[tuple[Demand, int], Assignment | None] = {}
        self._assigners = {name: self._new_assigner(name) for name in tree.queues}
        for holder in holders:
            self._charge(holder)
        for waiter in waiters:
            if not waiter.requeue_at:
                self._enqueue(waiter)

    def _new_assigner(self, name: str) -> FlavorAssigner:
        queue, node = self._tree.queues[name], self._tree.nodes[name]
        preemptor = Preemptor(queue.preemption, node, self._usage, self._preemptible)
        return FlavorAssigner(queue, self._tree.nodes, self._usage, preemptor)

    # The order

    def order(self, now: float) -> Iterator[WorkloadInfo]:
        """Runs cycles until one changes nothing."""
        self._run_timers(now)
        lines = self._reopen_lines()
        evictions = 0
        while evictions < _MAX_EVICTIONS:
            heads = [line.head for line in lines if line.head]
            if not heads:
                return
            cycle = _Cycle(assignments={head: self.assignment(head) for head in heads})
            self._cycle = cycle
            yield from sorted(heads, key=cycle.order)
            self._end_cycle()
            if not cycle.has_new_head:
                return
            evictions += len(cycle.victims)
            # Freed quota wakes every Workload that was found inadmissible.
            lines = self._reopen_lines() if cycle.victims else [self._lines[head.cluster_queue] for head in heads]

    def _run_timers(self, now: float) -> None:
        """Ends the backoffs and evicts the holders that are due, and notes when the next one is."""
        delayed, self._delayed = self._delayed, []
        for waiter in delayed:
            if waiter.requeue_at <= now:
                self._enqueue(waiter)
            else:
                self._delayed.append(waiter)
        times = [waiter.requeue_at for waiter in self._delayed]
        for holder in list(self._departing):
            time = holder.departure.time if holder.departure else 0
            if time > now:
                times.append(time)
            elif time and time == self.next_attempt:
                # A holder that was overdue from the start still has its quota, so only the clock evicts one.
                self._discharge(holder)
        self.next_attempt = min(times, default=None)

    def _end_cycle(self) -> None:
        self._cycle.assignments = {}
        for head, amounts in self._cycle.set_aside.items():
            self._usage.remove(self._node_of(head), amounts.items())
        for victim in self._cycle.victims:
            self._requeue(victim)

    def _requeue(self, evicted: WorkloadInfo) -> None:
        if evicted.may_requeue:
            self._enqueue(replace(evicted, usage=(), is_evicted=False, is_backing_off=False))

    def _reopen_lines(self) -> list[WaitingLine[WorkloadInfo]]:
        for line in self._lines.values():
            line.reopen()
        return list(self._lines.values())

    def lines(self) -> Iterator[Sequence[WorkloadInfo]]:
        pending = {name: [each for each in line if not each.is_backing_off] for name, line in self._lines.items()}
        delayed = [waiter for waiter in self._delayed if not waiter.is_backing_off]
        for waiter in (*self._never_tried, *delayed):
            pending[waiter.cluster_queue].append(waiter)
        for waiters in pending.values():
            yield sorted(waiters, key=lambda waiter: waiter.rank)

    def order_matters(self, stays: Stays) -> bool:
        """It does while a job that would stay has yet to start, or a StrictFIFO head may keep a cohort's quota."""
        if self._tree.cohorts and any(queue.is_strict_fifo for queue in self._tree.queues.values()):
            return True
        return any(stays(job) for job in self._never_admitted.values())

    def head_of(self, cluster_queue: str) -> WorkloadInfo | None:
        return self._lines[cluster_queue].head

    def heads_setting_aside(self) -> Collection[WorkloadInfo]:
        """Those that could not be admitted in the last cycle, and kept quota from the others."""
        return self._cycle.set_aside.keys()

    # Trying a head

    def assignment(self, waiter: WorkloadInfo) -> Assignment | None:
        """A head keeps the one that it got when the cycle began. Waiters that ask the same share one."""
        if waiter in self._cycle.assignments:
            return self._cycle.assignments[waiter]
        if waiter.growth and self._holds_old_slice(waiter):
            waiter = replace(waiter, demand=waiter.growth)
        key = waiter.demand, waiter.priority
        if key not in self._assignments:
            self._assignments[key] = self._assigners[waiter.cluster_queue].assign(waiter)
        return self._assignments[key]

    def _holds_old_slice(self, waiter: WorkloadInfo) -> bool:
        return any(holder.key == waiter.replaces for holder in self._holders_by_job.get(waiter.job, ()))

    def fits(self, waiter: WorkloadInfo) -> bool:
        assignment = self.assignment(waiter)
        if not assignment or not assignment.is_admissible:
            return False
        # Earlier heads of this cycle may have taken the victims, or the room.
        if any(victim not in self._holders_by_queue[self._node_of(victim)] for victim in assignment.victims):
            return False
        for victim in assignment.victims:
            self._usage.remove(self._node_of(victim), victim.usage)
        fits = self._usage.fits(self._node_of(waiter), assignment.usage.items())
        for victim in assignment.victims:
            self._usage.add(self._node_of(victim), victim.usage)
        return fits

    def victims(self, waiter: WorkloadInfo) -> Sequence[WorkloadInfo]:
        assignment = self.assignment(waiter)
        return assignment.victims if assignment else ()

    def refuse(self, waiter: WorkloadInfo) -> None:
        assignment = self.assignment(waiter)
        if assignment and assignment.is_admissible:
            # It only lost to an earlier head, so it stays the head for the next cycle.
            return
        if assignment:
            self._set_aside(waiter, assignment)
        # Even StrictFIFO passes over a Workload from a namespace that it does not admit.
        if not self._tree.queues[waiter.cluster_queue].is_strict_fifo or waiter.demand.is_namespace_excluded:
            self._lines[waiter.cluster_queue].park()
            self._cycle.has_new_head = True

    def _set_aside(self, head: WorkloadInfo, assignment: Assignment) -> None:
        amounts = self._assigners[head.cluster_queue].quota_to_set_aside(assignment)
        if any(amounts.values()):
            self._usage.add(self._node_of(head), amounts.items())
            self._cycle.set_aside[head] = amounts

    def admit(self, waiter: WorkloadInfo, now: float) -> Progress:
        assignment = self.assignment(waiter)
        assert assignment, "only a waiter that fits is admitted"
        self.pass_through(waiter, now)
        self._charge(replace(waiter, usage=tuple(assignment.usage.items()), reserved_at=now))
        return Progress.STARTED

    def pass_through(self, waiter: WorkloadInfo, now: float) -> None:
        assignment = self.assignment(waiter)
        if assignment and waiter.key not in self.flavors_given:
            self.flavors_given[waiter.key] = assignment.usage
            if assignment.victims:
                self.victims_taken[waiter.key] = assignment.victims
        self._dequeue(waiter)

    def evict(self, victim: WorkloadInfo) -> None:
        """It rejoins its line when the cycle ends."""
        self._discharge(victim)
        self._cycle.victims.append(victim)

    # Jobs that come and go

    def holders(self) -> Collection[str]:
        return list(self._holders_by_job)

    def release(self, job: str) -> None:
        for holder in list(self._holders_by_job.get(job, ())):
            self._discharge(holder)

    def release_all_but(self, stays: Stays) -> bool:
        """Meanwhile every backoff ends, and Kueue completes the evictions that are under way or on a timer."""
        has_changed = super().release_all_but(stays) or bool(self._departing or self._delayed)
        for holder in list(self._departing):
            self._discharge(holder)
            if not holder.departure:
                self._requeue(holder)
                self._never_admitted[holder.key] = holder.job
        for waiter in self._delayed:
            self._enqueue(waiter)
        self._delayed = []
        return has_changed

    def submit(self, uid: str, like: str, now: float) -> None:
        if example := self._example_by_job.get(like):
            newcomer = WorkloadInfo(
                job=uid,
                key=uid,
                cluster_queue=example.cluster_queue,
                demand=example.demand,
                priority=example.priority,
                queued_at=now,
            )
            self._enqueue(newcomer)

    def _node_of(self, info: WorkloadInfo) -> ResourceNode:
        return self._tree.nodes[info.cluster_queue]

    def _enqueue(self, waiter: WorkloadInfo) -> None:
        self._example_by_job[waiter.job] = waiter
        self._lines[waiter.cluster_queue].add((waiter.need, waiter.priority), waiter.rank, waiter)

    def _dequeue(self, head: WorkloadInfo) -> None:
        self._lines[head.cluster_queue].pop()
        self._never_admitted.pop(head.key, None)
        self._cycle.has_new_head = True

    def _charge(self, holder: WorkloadInfo) -> None:
        node = self._node_of(holder)
        self._example_by_job[holder.job] = holder
        self._holders_by_queue[node][holder] = None
        if holder.departure or holder.is_evicted:
            self._departing[holder] = None
        self._holders_by_job.setdefault(holder.job, []).append(holder)
        self._usage.add(node, holder.usage)
        self._assignments.clear()

    def _discharge(self, holder: WorkloadInfo) -> None:
        node = self._node_of(holder)
        del self._holders_by_queue[node][holder]
        self._departing.pop(holder, None)
        self._holders_by_job[holder.job].remove(holder)
        if not self._holders_by_job[holder.job]:
            del self._holders_by_job[holder.job]
        self._usage.remove(node, holder.usage)
        self._assignments.clear()
