"""What LocalQueues have used lately, by which admission fair sharing orders the line of their ClusterQueue."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from ktop.kube.quantity import ONE
from ktop.systems.kueue.fair_sharing.settings import PastUseRules
from ktop.systems.kueue.objects import FlavorItems, LocalQueue, LocalQueueName
from ktop.systems.kueue.workload_info import WorkloadInfo

# Enough for what is held to decide the order, and few enough for earlier use still to break a tie.
_HALF_LIVES_TO_SETTLE = 30


class _Account(NamedTuple):
    weight: float
    used: float
    held: int = 0
    """What its Workloads hold now, towards which its past use moves."""
    released: int = 0
    """A scheduler hears of a job's end before it is told the time, so this was held until the clock next moves."""


def _weighed(amounts: Iterable[tuple[str, int]], rules: PastUseRules) -> int:
    return sum(round(amount * rules.resource_weights.get(resource, 1)) for resource, amount in amounts)


def _consumed_by(local: LocalQueue, rules: PastUseRules) -> int:
    return _weighed((local.status.consumed or {}).items(), rules)


def _for_its_weight(amount: float, weight: float) -> float:
    return amount / ONE / weight if weight > 0 else math.inf


def past_use_of(local: LocalQueue, rules: PastUseRules) -> float:
    """As its status states it."""
    return _for_its_weight(_consumed_by(local, rules), local.weight)


def has_one_order(local_queues: Iterable[LocalQueue]) -> bool:
    """Whether their order is the same however the resources are weighed."""
    in_order = sorted(local_queues, key=lambda local: past_use_of(local, PastUseRules()))
    return all(_used_no_more(first, second) for first, second in pairwise(in_order))


def _used_no_more(first: LocalQueue, second: LocalQueue) -> bool:
    by_first, by_second = first.status.consumed, second.status.consumed
    if by_first is None or by_second is None:
        return False
    return all(
        _for_its_weight(amount, first.weight) <= _for_its_weight(by_second.get(name, 0), second.weight)
        for name, amount in by_first.items()
    )


class PastUse:
    """A scheduler's private copy, which follows its admissions and its clock."""

    def __init__(self, local_queues: Mapping[LocalQueueName, LocalQueue], rules: PastUseRules) -> None:
        self._rules = rules
        self._accounts = {
            name: _Account(weight=local.weight, used=_consumed_by(local, rules)) for name, local in local_queues.items()
        }
        self._time: float | None = None
        self._is_settled = not local_queues

    def of(self, local_queue: LocalQueueName) -> float:
        """0 for one whose ClusterQueue does not order by past use."""
        account = self._accounts.get(local_queue)
        return _for_its_weight(account.used, account.weight) if account else 0

    def hold(self, holder: WorkloadInfo) -> None:
        if account := self._accounts.get(holder.local_queue):
            amount = self._weighed_usage(holder.usage)
            self._accounts[holder.local_queue] = account._replace(held=account.held + amount)

    def release(self, holder: WorkloadInfo) -> None:
        if account := self._accounts.get(holder.local_queue):
            amount = self._weighed_usage(holder.usage)
            changed = account._replace(held=account.held - amount, released=account.released + amount)
            self._accounts[holder.local_queue] = changed

    def add_entry_penalty(self, local_queue: LocalQueueName, usage: FlavorItems) -> None:
        """Kueue at once counts a job that it admits as if it had run for one sampling interval."""
        account = self._accounts.get(local_queue)
        if account and self._rules.half_life:
            rate = 1 - 0.5 ** (self._rules.sampling_interval / self._rules.half_life)
            penalty = rate * self._weighed_usage(usage)
            self._accounts[local_queue] = account._replace(used=account.used + penalty)

    def move_clock(self, now: float) -> None:
        elapsed = 0 if self._time is None else now - self._time
        self._decay(elapsed / self._rules.half_life if self._rules.half_life else 0)
        self._time = now

    def settle(self) -> bool:
        """Lets a long time pass in which nothing starts or ends. Returns whether that is news."""
        if self._is_settled:
            return False
        self._decay(_HALF_LIVES_TO_SETTLE)
        self._is_settled = True
        return True

    def _weighed_usage(self, usage: FlavorItems) -> int:
        return _weighed(((key.resource, amount) for key, amount in usage), self._rules)

    def _decay(self, half_lives: float) -> None:
        kept = 0.5**half_lives
        for name, account in self._accounts.items():
            used = account.used * kept + (account.held + account.released) * (1 - kept)
            self._accounts[name] = account._replace(used=used, released=0)
