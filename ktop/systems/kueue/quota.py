"""The arithmetic of one cohort tree. Usage is an argument, so the same rules serve now, later and never."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ktop.kube.quantity import UNLIMITED
from ktop.systems.kueue.objects import Quota, Slot

_NO_QUOTA = Quota(0)


@dataclass(eq=False)
class Branch:
    """A ClusterQueue or a cohort."""

    name: str
    quotas: Mapping[Slot, Quota]
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)
    pooled: dict[Slot, int] = field(default_factory=dict)
    """Its own quota and what its children lend."""
    kept: dict[Slot, int] = field(default_factory=dict)
    """The part of that which it lends to nobody."""

    height: int = 0
    ceilings: dict[Slot, int] = field(default_factory=dict)

    def settle(self) -> None:
        self.pooled = {slot: quota.nominal for slot, quota in self.quotas.items()}
        for child in self.children:
            child.settle()
            self.height = max(self.height, child.height + 1)
            for slot, amount in child.pooled.items():
                self.pooled[slot] = self.pooled.get(slot, 0) + amount - child.kept.get(slot, 0)
        limits = ((slot, quota.lending_limit) for slot, quota in self.quotas.items())
        self.kept = {slot: max(0, self.pooled[slot] - limit) for slot, limit in limits if limit is not None}

    def upwards(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    def downwards(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            yield from child.downwards()

    def borrowing_limit(self, slot: Slot) -> int:
        limit = self.quotas.get(slot, _NO_QUOTA).borrowing_limit
        return UNLIMITED if limit is None else limit

    def ceiling(self, slot: Slot) -> int:
        if slot not in self.ceilings:
            most = self.pooled.get(slot, 0)
            if self.parent:
                most = min(self.kept.get(slot, 0) + self.parent.ceiling(slot), most + self.borrowing_limit(slot))
            self.ceilings[slot] = most
        return self.ceilings[slot]


class Usage:
    """What each branch uses. A cohort counts only what its children take from the shared pool."""

    def __init__(self) -> None:
        self._used: dict[tuple[Branch, Slot], int] = {}
        self._rooms: dict[tuple[Branch, Slot], int] = {}

    def of(self, branch: Branch, slot: Slot) -> int:
        return self._used.get((branch, slot), 0)

    def add(self, queue: Branch, amounts: Iterable[tuple[Slot, int]], sign: int = 1) -> None:
        used = self._used
        self._rooms.clear()
        for slot, amount in amounts:
            branch: Branch | None = queue
            amount *= sign
            while branch and amount:
                before, kept = used.get((branch, slot), 0), branch.kept.get(slot, 0)
                used[branch, slot] = before + amount
                amount = max(0, before + amount - kept) - max(0, before - kept)
                branch = branch.parent

    def _room(self, branch: Branch, slot: Slot) -> int:
        if (room := self._rooms.get(key := (branch, slot))) is None:
            pooled, used = branch.pooled.get(slot, 0), self._used.get(key, 0)
            room = pooled - used
            if branch.parent:
                kept = branch.kept.get(slot, 0)
                may_take = pooled - kept - max(0, used - kept) + branch.borrowing_limit(slot)
                room = max(0, kept - used) + min(self._room(branch.parent, slot), may_take)
            self._rooms[key] = room
        return room

    def available(self, branch: Branch, slot: Slot) -> int:
        return max(0, self._room(branch, slot))

    def fits(self, queue: Branch, amounts: Iterable[tuple[Slot, int]]) -> bool:
        return all(amount <= self.available(queue, slot) for slot, amount in amounts)

    def borrows(self, branch: Branch, slot: Slot, more: int = 0) -> bool:
        return self.of(branch, slot) + more > branch.pooled.get(slot, 0)

    def lender(self, queue: Branch, slot: Slot, amount: int) -> Branch | None:
        """The lowest branch whose own quota still has this much."""
        branch: Branch | None = queue
        while branch and (used := self._used.get((branch, slot), 0)) + amount > branch.pooled.get(slot, 0):
            amount -= max(0, branch.kept.get(slot, 0) - used)
            branch = branch.parent
        return branch
