"""The waiters of one tree: each in the line of its ClusterQueue, or kept out of it for a while."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from ktop.model.waiting_line import WaitingLine
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.fair_sharing.past_use import PastUse
from ktop.systems.kueue.fair_sharing.usage_line import UsageLine
from ktop.systems.kueue.workload_info import WorkloadInfo

Line = WaitingLine[WorkloadInfo] | UsageLine


class Lines:
    def __init__(self, cluster_queues: Iterable[str], ordered_by_use: Collection[str], past_use: PastUse) -> None:
        self.delayed: list[WorkloadInfo] = []
        """Each rejoins its line at its `requeue_at`."""
        self._past_use = past_use
        self._lacking_quota: set[Demand] = set()
        """Until the lines are reopened."""
        self._lines: dict[str, Line] = {
            name: UsageLine(past_use) if name in ordered_by_use else WaitingLine() for name in cluster_queues
        }

    def of(self, cluster_queue: str) -> Line:
        return self._lines[cluster_queue]

    def heads(self) -> dict[str, WorkloadInfo]:
        """By ClusterQueue."""
        return {name: head for name, line in self._lines.items() if (head := line.head)}

    def add(self, waiter: WorkloadInfo) -> None:
        self._lines[waiter.cluster_queue].add((waiter.need, waiter.priority), waiter.rank, waiter)

    def pop(self, head: WorkloadInfo) -> None:
        line = self._lines[head.cluster_queue]
        line.pop()
        self._pass_over_those_lacking_quota(line)

    def pop_all_like(self, waiter: WorkloadInfo) -> list[WorkloadInfo]:
        line = self._lines[waiter.cluster_queue]
        assert isinstance(line, WaitingLine), "where past use counts, each admission changes the order"
        return line.pop_all_of((waiter.need, waiter.priority))

    def park(self, head: WorkloadInfo, lacks_quota: bool) -> None:
        """If the head lacks quota, so does each later one that differs from it only in its topology."""
        if lacks_quota:
            self._lacking_quota.add(head.need.for_quota)
        line = self._lines[head.cluster_queue]
        line.park()
        self._pass_over_those_lacking_quota(line)

    def _pass_over_those_lacking_quota(self, line: Line) -> None:
        while self._lacking_quota and (head := line.head) and head.need.for_quota in self._lacking_quota:
            line.park()

    def end_delays(self, until: float) -> None:
        delayed, self.delayed = self.delayed, []
        for waiter in delayed:
            if waiter.requeue_at <= until:
                self.add(waiter)
            else:
                self.delayed.append(waiter)

    def reopen(self) -> list[Line]:
        self._lacking_quota.clear()
        for line in self._lines.values():
            line.reopen()
        return list(self._lines.values())

    def __iter__(self) -> Iterator[WorkloadInfo]:
        """Those that are in line, in no particular order."""
        return chain.from_iterable(self._lines.values())

    def by_position(self, never_tried: Iterable[WorkloadInfo]) -> Iterator[Sequence[WorkloadInfo]]:
        pending: dict[str, list[WorkloadInfo]] = {name: [] for name in self._lines}
        for waiter in chain(self, self.delayed, never_tried):
            if not waiter.is_backing_off:
                pending[waiter.cluster_queue].append(waiter)
        for name, waiters in pending.items():
            waiters.sort(key=attrgetter("rank"))
            if isinstance(self._lines[name], UsageLine):
                waiters.sort(key=lambda waiter: self._past_use.of(waiter.local_queue))
            yield waiters
