"""The nodes played forward, first fit and in order of priority."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from typing import NamedTuple, cast

from ktop.kube.pod import Pod
from ktop.kube.pod_groups import COSCHEDULER
from ktop.kube.quantity import Amounts
from ktop.kube.shape import PodBatch, Shape
from ktop.model.gang_packing import may_fit
from ktop.model.group_members import GroupKey
from ktop.model.job import Job
from ktop.model.neighbours import AfterPreemption
from ktop.model.packing import Binding, Room, after_adding, count_fitting, first_fit, pack_gang
from ktop.model.placement import Placement
from ktop.model.scheduler import Progress, Scheduler
from ktop.model.system import UNSEEN
from ktop.model.waiting_line import WaitingLine


class PendingPods(NamedTuple):
    """The pods that must be placed together for a job to go on."""

    job: str
    needed: tuple[PodBatch, ...]
    rank: tuple[float, ...] = ()
    """Lower goes first. Equals go in the order given."""
    wanted: tuple[PodBatch, ...] = ()
    """All of its pods, if as many of them as fit are to be placed."""
    gang: GroupKey | None = None
    """One that it shares with other jobs. The first of them to be admitted takes the room for all."""

    @property
    def key(self) -> str:
        return self.job


def shared_gang_of(job: Job) -> GroupKey | None:
    waiting = (gang for gang in job.gangs if gang.is_shared and gang.replicas and gang.placed < gang.minimum)
    return next((GroupKey(job.namespace, gang.reference) for gang in waiting), None)


def priority_of(shape: Shape) -> int:
    """A pod with no priority class has priority 0, which is above any negative one."""
    return shape.priority or 0


def preempts(shape: Shape) -> bool:
    """Only kube-scheduler is known to preempt by priority."""
    is_priority_known = shape.priority is not None or not shape.priority_class
    return shape.may_preempt and is_priority_known and (not shape.has_other_scheduler or shape.scheduler == COSCHEDULER)


class NodeScheduler(Scheduler[PendingPods]):
    def __init__(self, placement: Placement, pods: Mapping[str, Iterable[Pod]], waiters: Iterable[PendingPods]) -> None:
        """`pods` are by job. Whatever else is on the nodes counts as one more holder, UNSEEN."""
        self._placement = placement
        self._room = self._on_top_of(placement.free)
        self._held: dict[str, list[Binding]] = {UNSEEN: []}
        for job, own in pods.items():
            if bindings := self._bindings_of(own):
                self._held[job] = bindings
        self._room_by_priority: dict[int, MutableMapping[str, Amounts]] = {}
        self._placed_gangs: set[GroupKey] = set()
        self._line: WaitingLine[PendingPods] = WaitingLine()
        for waiter in waiters:
            self._line.add((waiter.needed, waiter.gang), waiter.rank, waiter)

    def _bindings_of(self, pods: Iterable[Pod]) -> list[Binding]:
        placed = (pod for pod in pods if pod.live and pod.node in self._placement.nodes)
        return [Binding(pod.node, pod.shape, 1) for pod in placed]

    @staticmethod
    def _on_top_of(room: Room) -> MutableMapping[str, Amounts]:
        """Only the nodes that change are copied."""
        return ChainMap({}, cast(MutableMapping[str, Amounts], room))

    def order(self, now: float) -> Iterator[PendingPods]:
        self._line.reopen()
        while head := self._line.head:
            yield head

    def fits(self, waiter: PendingPods) -> bool:
        if waiter.gang in self._placed_gangs:
            return True
        return pack_gang(waiter.needed, self._placement.eligible, self._room) is not None

    def refuse(self, waiter: PendingPods) -> None:
        self._line.park()

    def admit(self, waiter: PendingPods, now: float) -> Progress:
        self._line.pop()
        if waiter.gang not in self._placed_gangs:
            self._hold(waiter.job, first_fit(waiter.wanted or waiter.needed, self._placement.eligible, self._room))
        if waiter.gang:
            self._placed_gangs.add(waiter.gang)
        return Progress.STARTED

    def hold(self, job: str, pods: Iterable[Pod]) -> None:
        """Puts back the pods of a job that was released."""
        self._hold(job, self._bindings_of(pods))

    def _hold(self, job: str, bindings: list[Binding]) -> None:
        self._held[job] = self._held.get(job, []) + bindings
        self._charge(bindings)

    def _charge(self, bindings: list[Binding]) -> None:
        _take(self._room, bindings)
        for priority, room in self._room_by_priority.items():
            _take(room, _safe_from(priority, bindings))

    def holders(self) -> Collection[str]:
        return list(self._held)

    def release(self, job: str) -> None:
        bindings = self._held.pop(job, [])
        if job == UNSEEN:
            # Counting the few pods that are left is far cheaper than taking all the others off one by one.
            self._room = self._room_with_only(self._bindings())
            self._room_by_priority.clear()
        else:
            self._charge([binding._replace(pods=-binding.pods) for binding in bindings])

    def _bindings(self) -> Iterator[Binding]:
        return (binding for bindings in self._held.values() for binding in bindings)

    def _room_with_only(self, bindings: Iterable[Binding]) -> MutableMapping[str, Amounts]:
        room = dict(self._placement.allocatable)
        _take(room, bindings)
        return room

    def fits_alone(self, waiter: PendingPods) -> bool:
        """Asked once the play has ended. Where it cannot be sure, it errs towards "it fits"."""
        if any(batch.shape.ties for batch in waiter.needed) and self.fits(waiter):
            return True  # One role may be what another must join, or it may join a pod that it could also preempt.
        if self.first_misfit(waiter):
            return False
        if len(waiter.needed) == 1:
            return True
        preemptors = [batch.shape for batch in waiter.needed if preempts(batch.shape)]
        room = self.room_for(max(preemptors, key=priority_of)) if preemptors else self._room
        return may_fit(waiter.needed, self._placement.eligible, room)

    def first_misfit(self, waiter: PendingPods) -> PodBatch | None:
        """A role that does not fit even without the others."""
        for batch in waiter.needed:
            nodes = self._placement.eligible(batch.shape.constraints)
            if count_fitting(batch, nodes, self.room_for(batch.shape)) < batch.pods:
                return batch
        return None

    def fits_without_preempting(self, waiter: PendingPods) -> bool:
        return self.fits(waiter) or may_fit(waiter.needed, self._placement.eligible, self._room)

    def room_for(self, shape: Shape) -> Room:
        """What is free, with the room of the pods that such a pod may preempt."""
        if not preempts(shape):
            return self._room
        priority = priority_of(shape)
        if priority not in self._room_by_priority:
            self._room_by_priority[priority] = self._room_with_only(_safe_from(priority, self._bindings()))
        room = self._room_by_priority[priority]
        return AfterPreemption(room, before=self._room) if shape.ties else room


def _safe_from(priority: int, bindings: Iterable[Binding]) -> Iterator[Binding]:
    return (binding for binding in bindings if priority_of(binding.shape) >= priority)


def _take(room: MutableMapping[str, Amounts], bindings: Iterable[Binding]) -> None:
    for node, shape, pods in bindings:
        room[node] = after_adding(room[node], shape, pods)
