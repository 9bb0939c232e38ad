"""The jobs that hold what a waiting job needs."""

from collections import Counter
from collections.abc import Iterable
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


def rank_holders(holdings: Iterable[Holding], unseen: bool = False) -> Holders:
    """One entry for each job, ranked by its largest share of any of the resources."""
    sums: dict[tuple[str, str], Holding] = {}
    totals = Counter[str]()
    for holding in holdings:
        if holding.amount <= 0:
            continue
        totals[holding.resource] += holding.amount
        if earlier := sums.get((holding.uid, holding.resource)):
            holding = holding._replace(amount=holding.amount + earlier.amount)
        sums[holding.uid, holding.resource] = holding

    by_job: dict[str, _Ranked] = {}
    for holding in sums.values():
        rank = -holding.amount / totals[holding.resource]
        if "/" in holding.resource:
            rank -= 1  # People ask about accelerators, so those come before any share of CPU or memory.
        entry = _Ranked(rank, holding)
        by_job[holding.uid] = min(entry, by_job.get(holding.uid, entry))

    def first(entries: Iterable[_Ranked]) -> tuple[Holding, ...]:
        return tuple(entry.holding for entry in nsmallest(MAX_HOLDERS + 1, entries))

    staying = [entry for entry in by_job.values() if entry.holding.stays]
    return Holders(largest=first(by_job.values()), count=len(by_job), staying=first(staying), unseen=unseen)
