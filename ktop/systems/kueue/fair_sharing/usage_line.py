"""The line of a ClusterQueue under admission fair sharing."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from heapq import heappop, heappush
from itertools import chain
from typing import Any, NamedTuple

from ktop.model.waiting_line import WaitingLine
from ktop.systems.kueue.fair_sharing.past_use import PastUse
from ktop.systems.kueue.objects import LocalQueueName
from ktop.systems.kueue.workload_info import WorkloadInfo


class _Turn(NamedTuple):
    past_use: float
    rank_of_head: tuple[int, float, str]
    local_queue: LocalQueueName


class UsageLine:
    """Works as a WaitingLine does. It keeps one for each LocalQueue, and the one that has used least goes first."""

    def __init__(self, past_use: PastUse) -> None:
        self._past_use = past_use
        self._lines = defaultdict[LocalQueueName, WaitingLine[WorkloadInfo]](WaitingLine)
        self._turns: list[_Turn] = []
        """A heap of the LocalQueues that have a waiter which this pass has not parked."""
        self.additions = 0

    def add(self, shape: Hashable, rank: Any, waiter: WorkloadInfo) -> None:
        self.additions += 1
        self._lines[waiter.local_queue].add(shape, rank, waiter)

    def reopen(self) -> None:
        self._turns = []
        for local_queue, line in self._lines.items():
            line.reopen()
            self._give_a_turn(local_queue)

    @property
    def head(self) -> WorkloadInfo | None:
        return self._lines[self._turns[0].local_queue].head if self._turns else None

    def park(self) -> None:
        local_queue = heappop(self._turns).local_queue
        self._lines[local_queue].park()
        self._give_a_turn(local_queue)

    def pop(self) -> None:
        """The head's entry penalty must have been added by now."""
        local_queue = heappop(self._turns).local_queue
        self._lines[local_queue].pop()
        self._give_a_turn(local_queue)

    def park_all(self) -> None:
        self._turns = []

    def one_of_each_shape(self) -> list[WorkloadInfo]:
        return [waiter for line in self._lines.values() for waiter in line.one_of_each_shape()]

    def __iter__(self) -> Iterator[WorkloadInfo]:
        return chain.from_iterable(self._lines.values())

    def _give_a_turn(self, local_queue: LocalQueueName) -> None:
        if head := self._lines[local_queue].head:
            heappush(self._turns, _Turn(self._past_use.of(local_queue), head.rank, local_queue))
