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

    def settle(self) -> None:
        self.pooled = {slot: quota.nominal for slot, quota in self.quotas.items()}
        for child in self.children:
            child.settle()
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
        pooled = self.pooled.get(slot, 0)
        if not self.parent:
            return pooled
        return min(self.kept.get(slot, 0) + self.parent.ceiling(slot), pooled + self.borrowing_limit(slot))


class Usage:
    """What each branch uses. A cohort counts only what its children take from the shared pool."""

    def __init__(self, used: Mapping[tuple[Branch, Slot], int] | None = None) -> None:
        self._used = dict(used or {})

    def copy(self) -> "Usage":
        return Usage(self._used)

    def of(self, branch: Branch, slot: Slot) -> int:
        return self._used.get((branch, slot), 0)

    def add(self, queue: Branch, amounts: Iterable[tuple[Slot, int]], sign: int = 1) -> None:
        used = self._used
        for slot, amount in amounts:
            branch: Branch | None = queue
            amount *= sign
            while branch and amount:
                before, kept = used.get((branch, slot), 0), branch.kept.get(slot, 0)
                used[branch, slot] = before + amount
                amount = max(0, before + amount - kept) - max(0, before - kept)
                branch = branch.parent

    def _room(self, branch: Branch, slot: Slot) -> int:
        pooled, used = branch.pooled.get(slot, 0), self._used.get((branch, slot), 0)
        if not branch.parent:
            return pooled - used
        kept = branch.kept.get(slot, 0)
        may_take = pooled - kept - max(0, used - kept) + branch.borrowing_limit(slot)
        return max(0, kept - used) + min(self._room(branch.parent, slot), may_take)

    def available(self, branch: Branch, slot: Slot) -> int:
        return max(0, self._room(branch, slot))

    def fits(self, queue: Branch, amounts: Iterable[tuple[Slot, int]]) -> bool:
        return all(amount <= self.available(queue, slot) for slot, amount in amounts)

    def borrows(self, branch: Branch, slot: Slot, more: int = 0) -> bool:
        return self.of(branch, slot) + more > branch.pooled.get(slot, 0)

    def lender(self, queue: Branch, slot: Slot, amount: int) -> Branch | None:
        """The lowest branch whose own quota still has this much."""
        for branch in queue.upwards():
            if not self.borrows(branch, slot, amount):
                return branch
            amount -= max(0, branch.kept.get(slot, 0) - self.of(branch, slot))
        return None


def height(branch: Branch) -> int:
    cohorts = [child for child in branch.children if child.children]
    return 1 + max(map(height, cohorts), default=0) if branch.children else 0
