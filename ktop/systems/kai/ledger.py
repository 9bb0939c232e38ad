"""What each queue holds and asks for, and what follows from that: its room, its fair share and its turn."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ktop.kube.quantity import ONE, is_unlimited
from ktop.model.reasons import Shortage
from ktop.systems.kai.fair_share import fair_shares
from ktop.systems.kai.gang import Gang
from ktop.systems.kai.quantities import NOTHING, RESOURCES, Quantities, sum_of
from ktop.systems.kai.tree import Tree

Bound = Literal["limit", "quota"]
"""A limit binds every job, and a quota only those that cannot be evicted."""
_PENALTY_WITHOUT_A_SHARE = 1000


class Lack(NamedTuple):
    bound: Bound
    shortage: Shortage


class Turn(NamedTuple):
    """Among sibling queues, the lowest is served first."""

    is_over_its_share: bool
    goes_over_its_quota: bool
    negated_priority: int
    uses_what_it_has_no_share_of: bool
    share_with_the_job: float
    share: float
    allowance: Quantities
    created: float
    name: str


def lacks(need: Quantities, room: Quantities, bound: Bound, queue: str) -> Iterator[Lack]:
    """A resource that is not asked for never lacks, even in a queue that is over its bound."""
    for resource, needed, available in zip(RESOURCES, need, room, strict=True):
        if needed > max(0, available):
            amount = needed - max(0, available)
            yield Lack(bound, Shortage(resource=resource, flavor=None, amount=amount, need=needed, where=queue))


def largest(found: Iterable[Lack]) -> list[Lack]:
    """One for each resource: among equals, the first."""
    by_resource: dict[str, Lack] = {}
    for lack in sorted(found, key=lambda lack: -lack.shortage.amount):
        by_resource.setdefault(lack.shortage.resource, lack)
    return [by_resource[resource] for resource in RESOURCES if resource in by_resource]


class Ledger:
    """Each queue's amounts include those of the queues beneath it."""

    def __init__(self, tree: Tree, total: Quantities, gangs: Iterable[Gang] = ()) -> None:
        self.tree = tree
        self.total = total
        self.allocated = dict.fromkeys(tree.paths, NOTHING)
        self.non_preemptible = dict.fromkeys(tree.paths, NOTHING)
        self._requested = dict.fromkeys(tree.paths, NOTHING)
        for gang in gangs:
            self.enter(gang)
        self.divide()

    def enter(self, gang: Gang, sign: int = 1) -> None:
        held = gang.held
        self.charge(gang, held, sign)
        self.request(gang, sum_of([held, gang.passed_over, *(pod.charge for pod in gang.pending)]), sign)

    def request(self, gang: Gang, amounts: Quantities, sign: int) -> None:
        for name in self.tree.paths[gang.queue]:
            self._requested[name] = self._requested[name].plus(amounts, sign)

    def charge(self, gang: Gang, amounts: Quantities, sign: int = 1) -> None:
        for name in self.tree.paths[gang.queue]:
            self.allocated[name] = self.allocated[name].plus(amounts, sign)
            if not gang.priority.is_preemptible:
                self.non_preemptible[name] = self.non_preemptible[name].plus(amounts, sign)

    def divide(self) -> None:
        """The scheduler does this once in each cycle."""
        self.fair_share = fair_shares(self.tree, self.total, self._requested)
        self.allowance = {name: self._allowance(name) for name in self.tree.paths}
        """What a queue may hold before others can take back their fair share from it."""

    def _allowance(self, name: str) -> Quantities:
        queue = self.tree.queues[name]
        return Quantities(*map(min, queue.limit, map(max, queue.quota, self.fair_share[name])))

    def lacking(self, queue: str, need: Quantities, is_preemptible: bool) -> Iterator[Lack]:
        for name in self.tree.paths[queue]:
            level = self.tree.queues[name]
            if not self.allocated[name].plus(need).is_within(level.limit):
                yield from lacks(need, level.limit.plus(self.allocated[name], -1), "limit", name)
            if not is_preemptible:
                yield from lacks(need, level.quota.plus(self.non_preemptible[name], -1), "quota", name)

    def lacking_for(self, gang: Gang) -> Iterator[Lack]:
        return self.lacking(gang.queue, gang.need, gang.priority.is_preemptible)

    def has_room_for(self, gang: Gang) -> bool:
        return next(self.lacking_for(gang), None) is None

    def dominant_share(self, name: str, allocated: Quantities) -> float:
        shares = [0.0]
        for amount, allowed, in_all in zip(allocated, self.allowance[name], self.total, strict=True):
            whole = in_all if is_unlimited(allowed) else allowed
            shares.append(amount / whole if whole else amount / ONE * _PENALTY_WITHOUT_A_SHARE)
        return max(shares)

    def turn(self, name: str, need: Quantities) -> Turn:
        """`need` is that of the job which it would start next."""
        queue, allocated, allowance = self.tree.queues[name], self.allocated[name], self.allowance[name]
        with_the_job = allocated.plus(need)
        return Turn(
            is_over_its_share=all(held > fair for held, fair in zip(allocated, self.fair_share[name], strict=True)),
            goes_over_its_quota=not with_the_job.is_within(queue.quota),
            negated_priority=-queue.spec.priority,
            uses_what_it_has_no_share_of=any(
                held and not most for held, most in zip(with_the_job, allowance, strict=True)
            ),
            share_with_the_job=self.dominant_share(name, with_the_job),
            share=self.dominant_share(name, allocated),
            allowance=allowance,
            created=queue.meta.created,
            name=name,
        )
