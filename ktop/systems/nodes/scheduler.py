"""The nodes played forward, first fit and in order of priority."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from typing import NamedTuple, cast

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts
from ktop.kube.shape import PodBatch, Shape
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

    @property
    def key(self) -> str:
        return self.job


class NodeScheduler(Scheduler[PendingPods]):
    def __init__(self, placement: Placement, pods: Mapping[str, Iterable[Pod]], waiters: Iterable[PendingPods]) -> None:
        """`pods` are by job. Whatever else is on the nodes counts as one more holder, UNSEEN."""
        self._placement = placement
        self._room = self._on_top_of(placement.free)
        self._held: dict[str, list[Binding]] = {UNSEEN: []}
        for job, own in pods.items():
            bindings = [Binding(pod.node, pod.shape, 1) for pod in own if pod.live and pod.node in placement.nodes]
            if bindings:
                self._held[job] = bindings
        self._room_by_priority: dict[int, Room] = {}
        self._line: WaitingLine[PendingPods] = WaitingLine()
        for waiter in waiters:
            self._line.add(waiter.needed, waiter.rank, waiter)

    @staticmethod
    def _on_top_of(room: Room) -> MutableMapping[str, Amounts]:
        """Only the nodes that change are copied."""
        return ChainMap({}, cast(MutableMapping[str, Amounts], room))

    def order(self, now: float) -> Iterator[PendingPods]:
        self._line.reopen()
        while head := self._line.head:
            yield head

    def fits(self, waiter: PendingPods) -> bool:
        return pack_gang(waiter.needed, self._placement.eligible, self._room) is not None

    def refuse(self, waiter: PendingPods) -> None:
        self._line.park()

    def admit(self, waiter: PendingPods, now: float) -> Progress:
        self._line.pop()
        bindings = first_fit(waiter.wanted or waiter.needed, self._placement.eligible, self._room)
        self._held[waiter.job] = self._held.get(waiter.job, []) + bindings
        _take(self._room, bindings)
        return Progress.STARTED

    def holders(self) -> Collection[str]:
        return list(self._held)

    def release(self, job: str) -> None:
        bindings = self._held.pop(job, [])
        if job == UNSEEN:
            # Counting the few pods that are left is far cheaper than taking all the others off one by one.
            self._room = self._room_with_only(self._bindings())
        else:
            _take(self._room, [binding._replace(pods=-binding.pods) for binding in bindings])

    def _bindings(self) -> Iterator[Binding]:
        return (binding for bindings in self._held.values() for binding in bindings)

    def _room_with_only(self, bindings: Iterable[Binding]) -> MutableMapping[str, Amounts]:
        room = dict(self._placement.allocatable)
        _take(room, bindings)
        return room

    def fits_alone(self, waiter: PendingPods) -> bool:
        return self.first_misfit(waiter) is None

    def first_misfit(self, waiter: PendingPods) -> PodBatch | None:
        """Asked once the play has ended. Each shape is tried alone, so this errs only towards "it fits"."""
        for batch in waiter.needed:
            nodes = self._placement.eligible(batch.shape.constraints)
            if count_fitting(batch, nodes, self._room_after_preemption(batch.shape)) < batch.pods:
                return batch
        return None

    def _room_after_preemption(self, shape: Shape) -> Room:
        """Only kube-scheduler is known to preempt by priority."""
        priority = shape.priority
        if priority is None or not shape.may_preempt or shape.scheduler:
            return self._room
        if priority not in self._room_by_priority:
            safe = (binding for binding in self._bindings() if (binding.shape.priority or 0) >= priority)
            self._room_by_priority[priority] = self._room_with_only(safe)
        return self._room_by_priority[priority]


def _take(room: MutableMapping[str, Amounts], bindings: Iterable[Binding]) -> None:
    for node, shape, pods in bindings:
        room[node] = after_adding(room[node], shape, pods)
