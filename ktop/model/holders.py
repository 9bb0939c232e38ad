"""The jobs that hold what a waiting job needs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import NamedTuple

from ktop.kube.meta import Record

MAX_HOLDERS = 10


class Holding(NamedTuple):
    uid: str
    resource: str
    amount: int
    stays: bool
    """It never gives this back."""


class Holders(Record):
    """Each list has one more than is shown, since a job is left out of its own."""

    largest: tuple[Holding, ...] = ()
    count: int = 0
    staying: tuple[Holding, ...] = ()
    unseen: bool = False
    """Part of the room is held by work that ktop cannot read."""

    @property
    def exist(self) -> bool:
        return bool(self.count or self.unseen)

    def without(self, uid: str) -> "Holders":
        largest = tuple(holding for holding in self.largest if holding.uid != uid)
        staying = tuple(holding for holding in self.staying if holding.uid != uid)
        count = self.count - (len(self.largest) - len(largest))
        return Holders(largest, count, staying, self.unseen)


class _Ranked(NamedTuple):
    rank: float
    holding: Holding


_ByJob = dict[str, dict[str, Holding]]
"""By uid, and then by resource."""


def rank_holders(holdings: Iterable[Holding], unseen: bool = False) -> Holders:
    """One entry for each job, ranked by its largest share of any of the resources."""
    return Ranking(holdings).holders(unseen=unseen)


class Ranking:
    """Goes through many holdings once, so that they can be ranked cheaply together with any few more."""

    def __init__(self, holdings: Iterable[Holding]) -> None:
        self._by_job: _ByJob = {}
        self._totals = Counter[str]()
        _add_up(holdings, self._by_job, self._totals)
        alike = defaultdict[tuple[str, bool], list[Holding]](list)
        for of_job in self._by_job.values():
            for holding in of_job.values():
                alike[holding.resource, holding.stays].append(holding)
        # Whatever is added, any other job has too many ahead of it to be listed.
        self._leaders = {
            holding.uid for group in alike.values() for holding in nsmallest(MAX_HOLDERS + 1, group, key=_largest_first)
        }

    def holders(self, more: Sequence[Holding] = (), unseen: bool = False) -> Holders:
        uids = self._leaders | {holding.uid for holding in more}
        by_job = {uid: dict(self._by_job[uid]) for uid in uids if uid in self._by_job}
        totals = self._totals.copy()
        _add_up(more, by_job, totals)
        entries = sorted(min(_ranked(holding, totals) for holding in each.values()) for each in by_job.values())
        in_order = [entry.holding for entry in entries]
        return Holders(
            largest=tuple(in_order[: MAX_HOLDERS + 1]),
            count=len(self._by_job) + sum(uid not in self._by_job for uid in by_job),
            staying=tuple([holding for holding in in_order if holding.stays][: MAX_HOLDERS + 1]),
            unseen=unseen,
        )


def _add_up(holdings: Iterable[Holding], by_job: _ByJob, totals: Counter[str]) -> None:
    for holding in holdings:
        if holding.amount <= 0:
            continue
        totals[holding.resource] += holding.amount
        of_job = by_job.setdefault(holding.uid, {})
        if earlier := of_job.get(holding.resource):
            holding = holding._replace(amount=holding.amount + earlier.amount)
        of_job[holding.resource] = holding


def _largest_first(holding: Holding) -> tuple[int, str]:
    return -holding.amount, holding.uid


def _ranked(holding: Holding, totals: Counter[str]) -> _Ranked:
    rank = -holding.amount / totals[holding.resource]
    if "/" in holding.resource:
        rank -= 1  # People ask about accelerators, so those come before any share of CPU or memory.
    return _Ranked(rank, holding)
