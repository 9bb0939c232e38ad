"""Kueue's scheduling cycles, played on a private copy of one tree's usage."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from ktop.model.kept import Kept
from ktop.model.scheduler import Progress, Scheduler, Stays
from ktop.systems.kueue.admitted import Admitted
from ktop.systems.kueue.assigners import Assigners
from ktop.systems.kueue.cycle import Cycle
from ktop.systems.kueue.fair_sharing.fairness import Fairness
from ktop.systems.kueue.fair_sharing.shares import Rivals
from ktop.systems.kueue.flavor_assigner import Assignment
from ktop.systems.kueue.ledger import Ledger
from ktop.systems.kueue.lines import Lines
from ktop.systems.kueue.preemptor import TreeState
from ktop.systems.kueue.quota import ResourceNode
from ktop.systems.kueue.shortages import Room, could_ever_fit
from ktop.systems.kueue.shut_out import ShutOut
from ktop.systems.kueue.topology.ledger import NodeLedger
from ktop.systems.kueue.topology.tree_nodes import TreeNodes
from ktop.systems.kueue.tree import Tree
from ktop.systems.kueue.workload_info import WorkloadInfo

# Jobs may preempt one another for ever, so one that is evicted this often sits out the rest of a call of `order`.
_MAX_EVICTIONS_EACH = 4
_MAX_VICTIMS = 500
_SECONDS_TO_REPLACE_A_POD = 1


class KueueScheduler(Scheduler[WorkloadInfo]):
    exact_rounds = 20
    allows_overtaking = False

    def __init__(
        self,
        tree: Tree,
        holders: Sequence[WorkloadInfo],
        waiters: Sequence[WorkloadInfo],
        never_tried: Sequence[WorkloadInfo],
        inactive_queues: Collection[str],
        nodes: TreeNodes | None,
        fairness: Fairness,
        kept: Kept,
    ) -> None:
        """`never_tried` are pending in a stopped or inactive ClusterQueue, where they still have a position."""
        self.first_assignments: dict[str, Assignment] = {}
        """By the uid of each Workload that has been admitted."""
        self._tree = tree
        self._never_tried = never_tried
        self._fairness = fairness
        self._kept = kept
        self._past_use = fairness.past_use()
        self._ledger = Ledger(tree.nodes, NodeLedger(nodes) if nodes else None)
        self._cycle = Cycle(tree, self._ledger)
        self._lines = Lines(tree.queues, fairness.ordered_by_use, self._past_use)
        self._admitted = Admitted(tree, self._ledger, self._past_use)
        # Kueue leaves a stopped or inactive ClusterQueue out of its cycles, so nothing there is ever preempted.
        active_queues = [name for name in tree.queues if name not in inactive_queues]
        state = TreeState(
            nodes=tree.nodes,
            ledger=self._ledger,
            preemptible={tree.nodes[name]: self._admitted.by_queue[name] for name in active_queues},
            past_use=self._past_use,
            rivals=Rivals(self._ledger.usage),
            offers={},
        )
        self._assigners = Assigners(tree, state, fairness.strategies, nodes)
        self._strict_queues = {name for name, queue in tree.queues.items() if queue.is_strict_fifo}
        self._quiet_queues = set(filter(self._refuses_quietly, tree.queues))
        self._shut_out = {name: ShutOut(self.room_in(name), self._assigners.preemptor_of(name)) for name in tree.queues}
        self._admitted.add_all(holders)
        self._example_by_job = {holder.job: holder for holder in holders}
        for waiter in waiters:
            self._example_by_job[waiter.job] = waiter
            if waiter.requeue_at:
                self._lines.delayed.append(waiter)
            else:
                self._lines.add(waiter)

    @property
    def has_used_a_strategy(self) -> bool:
        """Whether other preemption strategies of fair sharing might have led it elsewhere."""
        return self._assigners.have_used_a_strategy

    # The order

    def order(self, now: float) -> Iterator[WorkloadInfo]:
        """Runs cycles until one changes nothing."""
        self._past_use.move_clock(now)
        self._run_timers(now)
        lines = self._lines.reopen()
        evictions = Counter[str]()
        cycles = 0
        while len(evictions) < _MAX_VICTIMS:
            cycles += 1
            # The look may cost as much as many cycles, so it is taken ever more rarely: before cycle 1, 2, 4 and so on.
            if cycles.bit_count() == 1:
                self._park_all_if_none_fits()
            heads = [head for line in lines if (head := line.head)]
            if not heads:
                return
            cycle = self._cycle = self._new_cycle(heads)
            yield from cycle.heads_in_order(is_fair=bool(self._fairness.strategies))
            self._end_cycle(now, evictions)
            if not cycle.has_new_head:
                return
            # Freed quota wakes every Workload that was found inadmissible.
            lines = self._lines.reopen() if cycle.victims else [self._lines.of(head.cluster_queue) for head in heads]

    def _park_all_if_none_fits(self) -> None:
        """The cycles would come to the same, one head at a time. A StrictFIFO head is never parked for lack of room."""
        heads = self._lines.heads()
        for name, head in heads.items():
            if name in self._strict_queues:
                if head.demand.is_namespace_excluded or self._is_admissible(head):
                    return
            elif not self._shut_out[name].applies_to_all(self._lines.of(name), self._is_admissible):
                return
        for name in heads.keys() - self._strict_queues:
            self._lines.of(name).park_all()

    def _new_cycle(self, heads: Iterable[WorkloadInfo]) -> Cycle:
        """In a full cohort nearly every head is refused, and most of those need no flavors and no turn for that."""
        cycle = Cycle(self._tree, self._ledger)
        for head in heads:
            name = head.cluster_queue
            if name in self._quiet_queues and not head.growth and self._assigners.preemptor_of(name).rules_out(head):
                self._lines.park(head, lacks_quota=False)
                cycle.has_new_head = True
            else:
                cycle.assignments[head] = self.assignment(head)
        return cycle

    def _refuses_quietly(self, name: str) -> bool:
        """Whether it makes no difference to the other queues at which point in a cycle this one's head is refused."""
        if name in self._strict_queues or self._assigners.of(name).sets_room_aside:
            return False
        # Whether a head is parked for the nodes that another has set aside depends on the refusals before it.
        if self._ledger.nodes:
            return False
        # In a tournament, even a head that is refused decides when its cohort's turn comes.
        return not self._fairness.strategies or self._tree.nodes[name].parent is self._tree.top

    def _is_admissible(self, waiter: WorkloadInfo) -> bool:
        assignment = self.assignment(waiter)
        return assignment is not None and assignment.is_admissible

    def _run_timers(self, now: float) -> None:
        """Ends the backoffs and evicts the holders that are due, and notes when the next one is."""
        self._lines.end_delays(until=now)
        times = [waiter.requeue_at for waiter in self._lines.delayed]
        for holder in list(self._admitted.departing):
            time = holder.departure.time if holder.departure else 0
            if time > now:
                times.append(time)
            elif time and time == self.next_attempt:
                # A holder that was overdue from the start still has its quota, so only the clock evicts one.
                self._discharge(holder)
        self.next_attempt = min(times, default=None)

    def _end_cycle(self, now: float, evictions: Counter[str]) -> None:
        self._cycle.end()
        for victim in self._cycle.victims:
            evictions[victim.key] += 1
            queued_at = now + _SECONDS_TO_REPLACE_A_POD if victim.is_for_one_pod else victim.queued_at
            self._requeue(replace(victim, queued_at=queued_at), sits_out=evictions[victim.key] >= _MAX_EVICTIONS_EACH)

    def _requeue(self, evicted: WorkloadInfo, sits_out: bool = False) -> None:
        if not evicted.may_requeue:
            return
        waiter = replace(evicted, usage=(), placement=(), is_evicted=False, is_backing_off=False)
        if sits_out:
            self._lines.delayed.append(waiter)
        else:
            self._lines.add(waiter)

    def lines(self) -> Iterator[Sequence[WorkloadInfo]]:
        return self._lines.by_position(self._never_tried)

    def order_matters(self, stays: Stays) -> bool:
        """Only the holders that stay are left when this is asked."""
        strict = self._strict_queues
        # A StrictFIFO head may keep a cohort's quota, and where past use counts each start may change the head.
        if (strict and self._tree.cohorts) or not strict.isdisjoint(self._fairness.ordered_by_use):
            return True
        return self._has_waiter_that(stays) or self._may_slip_past_a_service()

    def _has_waiter_that(self, stays: Stays) -> bool:
        return any(stays(waiter.job) for waiter in self._lines)

    def _may_slip_past_a_service(self) -> bool:
        """A service that is preempted must queue again, and a job that could not preempt it may then go first."""
        services = [holder for holders in self._admitted.by_job.values() for holder in holders]
        if not services:
            return False
        weakest = max(services, key=lambda holder: holder.rank)
        one_of_each_shape = {(waiter.need, waiter.priority): waiter for waiter in self._lines}.values()
        if not any(
            self._assigners.preemptor_of(each.cluster_queue).outranks(each, weakest) for each in one_of_each_shape
        ):
            return False
        return any(map(self._is_kept_out, one_of_each_shape))

    def _is_kept_out(self, waiter: WorkloadInfo) -> bool:
        """Whether it would fit if it were not for the present holders, which it cannot preempt."""
        assignment = self.assignment(waiter)
        if assignment:
            return not assignment.is_admissible
        return not waiter.demand.is_inadmissible and could_ever_fit(waiter.demand, self._node_of(waiter).ceiling)

    def head_of(self, cluster_queue: str) -> WorkloadInfo | None:
        return self._lines.of(cluster_queue).head

    def room_in(self, cluster_queue: str) -> Room:
        return partial(self._ledger.usage.available, self._tree.nodes[cluster_queue])

    def heads_setting_aside(self) -> Collection[WorkloadInfo]:
        """Those that could not be admitted in the last cycle, and kept quota or nodes from the others."""
        return self._cycle.set_aside.keys()

    # Trying a head

    def assignment(self, waiter: WorkloadInfo) -> Assignment | None:
        """A head keeps the one that it got when the cycle began."""
        if waiter in self._cycle.assignments:
            return self._cycle.assignments[waiter]
        if waiter.growth and self._admitted.has_old_slice_of(waiter):
            waiter = replace(waiter, demand=waiter.growth)
        return self._assigners.assign(waiter)

    def fits(self, waiter: WorkloadInfo) -> bool:
        assignment = self.assignment(waiter)
        if not assignment or not assignment.is_admissible:
            return False
        # Earlier heads of this cycle may have taken the victims, or the room.
        if any(victim not in self._admitted for victim in assignment.victims):
            return False
        return self._ledger.fits_without(assignment.victims, self._node_of(waiter), assignment.usage, assignment.gangs)

    def victims(self, waiter: WorkloadInfo) -> Sequence[WorkloadInfo]:
        assignment = self.assignment(waiter)
        return assignment.victims if assignment else ()

    def refuse(self, waiter: WorkloadInfo) -> None:
        assignment = self.assignment(waiter)
        if assignment and not assignment.is_admissible:
            self._set_aside(waiter, assignment)
        elif assignment and not self._cycle.keeps_off_nodes(assignment):
            # It only lost to an earlier head, so it stays the head for the next cycle.
            return
        # Even StrictFIFO passes over a Workload from a namespace that it does not admit.
        if not self._tree.queues[waiter.cluster_queue].is_strict_fifo or waiter.demand.is_namespace_excluded:
            self._lines.park(waiter, lacks_quota=assignment is not None and assignment.lacks_quota)
            self._cycle.has_new_head = True

    def _set_aside(self, head: WorkloadInfo, assignment: Assignment) -> None:
        assigner = self._assigners.of(head.cluster_queue)
        if assigner.sets_room_aside:
            self._cycle.set_room_aside(head, assigner.quota_to_set_aside(assignment), assignment.gangs)

    def admit(self, waiter: WorkloadInfo, now: float) -> Progress:
        assignment = self.assignment(waiter)
        assert assignment, "only a waiter that fits is admitted"
        self.pass_through(waiter, now)
        nodes = self._ledger.nodes
        placement = nodes.place(assignment.gangs) if nodes and assignment.gangs else ()
        self._charge(replace(waiter, usage=tuple(assignment.usage.items()), placement=placement, reserved_at=now))
        return Progress.STARTED

    def pass_through(self, waiter: WorkloadInfo, now: float) -> None:
        assignment = self.assignment(waiter)
        assert assignment, "only a waiter that fits is admitted"
        self.first_assignments.setdefault(waiter.key, assignment)
        self._past_use.add_entry_penalty(waiter.local_queue, assignment.usage.items())
        self._lines.pop(waiter)
        self._cycle.has_new_head = True

    def pass_all_through(self, stays: Stays) -> Iterable[Hashable]:
        """If none keeps its room, or keeps back those behind it, or adds to past use, each is on its own."""
        if self._strict_queues or self._fairness.ordered_by_use or self._has_waiter_that(stays):
            return ()
        passed: dict[str, Assignment] = {}
        for first, assignment in self._last_assignments():
            if assignment and assignment.is_admissible:
                for waiter in self._lines.pop_all_like(first):
                    passed[waiter.key] = assignment
        self.first_assignments = passed | self.first_assignments
        return passed

    def _last_assignments(self) -> Iterator[tuple[WorkloadInfo, Assignment | None]]:
        """For one waiter of each shape. What stays seldom changes, so those that rest on quota alone are kept."""
        held = [(each.cluster_queue, each.usage) for holders in self._admitted.by_job.values() for each in holders]
        kept = self._kept.table("last assignments", (self._tree.terms, held))
        for name in self._tree.queues:
            may_preempt = bool(held) and self._assigners.preemptor_of(name).is_enabled
            for first in self._lines.of(name).one_of_each_shape():
                if may_preempt or first.growth or first.demand.topology_pods:
                    yield first, self.assignment(first)
                    continue
                if first.demand not in kept:
                    kept[first.demand] = self.assignment(first)
                yield first, kept[first.demand]

    def evict(self, victim: WorkloadInfo) -> None:
        """It rejoins its line when the cycle ends."""
        self._discharge(victim)
        self._cycle.victims.append(victim)

    # Jobs that come and go

    def holders(self) -> Collection[str]:
        """With the jobs from outside the tree that are on the nodes of its topologies."""
        nodes = self._ledger.nodes
        return list(self._admitted.by_job | nodes.ending) if nodes else list(self._admitted.by_job)

    def release(self, job: str) -> None:
        for holder in list(self._admitted.by_job.get(job, ())):
            self._discharge(holder)
        if self._ledger.nodes:
            self._ledger.nodes.release(job)
            self._assigners.forget()

    def release_all_but(self, stays: Stays) -> bool:
        """Meanwhile every backoff ends, and Kueue completes the evictions that are under way or on a timer."""
        nodes = self._ledger.nodes
        leaving = [job for job in self._admitted.by_job if not stays(job)]
        has_changed = bool(leaving or self._admitted.departing or self._lines.delayed or (nodes and nodes.ending))
        self._admitted.remove_all([holder for job in leaving for holder in self._admitted.by_job[job]])
        self._assigners.forget()
        for job in leaving if nodes else ():
            self.release(job)
        for holder in list(self._admitted.departing):
            self._discharge(holder)
            if not holder.departure:
                self._requeue(holder)
        self._lines.end_delays(until=math.inf)
        if nodes:
            nodes.release_all_that_end()
            self._assigners.forget()
        # Once nothing else happens, past use comes to depend only on what stays, which may change a line's head.
        return has_changed or self._past_use.settle()

    def submit(self, uid: str, like: str, now: float) -> None:
        if example := self._example_by_job.get(like):
            newcomer = WorkloadInfo(
                job=uid,
                key=uid,
                cluster_queue=example.cluster_queue,
                demand=example.demand,
                local_queue=example.local_queue,
                priority=example.priority,
                queued_at=now,
            )
            self._lines.add(newcomer)

    def _node_of(self, info: WorkloadInfo) -> ResourceNode:
        return self._tree.nodes[info.cluster_queue]

    def _charge(self, holder: WorkloadInfo) -> None:
        self._example_by_job[holder.job] = holder
        self._admitted.add(holder)
        self._assigners.forget()

    def _discharge(self, holder: WorkloadInfo) -> None:
        self._admitted.remove(holder)
        self._assigners.forget()
