"""How Kueue picks flavors for one workload, and whom it may preempt to get them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ktop.systems.kueue.demand import Demand, Need
from ktop.systems.kueue.objects import ClusterQueue, Slot
from ktop.systems.kueue.quota import Branch, Usage

_COMBINATIONS_TRIED = 6


@dataclass(eq=False)
class Entry:
    """A workload, waiting or holding."""

    job: str
    queue: str
    priority: int
    time: float
    uid: str
    demand: Demand | None
    usage: Sequence[tuple[Slot, int]] = ()
    admitted: float = 0
    stopping: bool = False

    @property
    def rank(self) -> tuple[int, float, str]:
        return -self.priority, self.time, self.uid


class Offer(NamedTuple):
    """Flavors that fit now, or that would if some of the queue's own quota were given back."""

    need: Need
    fits: bool
    borrowing: int
    victims: Sequence[Entry] = ()


class Assigner:
    def __init__(
        self, queue: ClusterQueue, branch: Branch, usage: Usage, holders: Mapping[Branch, Mapping[Entry, None]]
    ):
        self._queue = queue
        self._branch = branch
        self._top = [*branch.upwards()][-1]
        self._usage = usage
        self._holders = holders

    def offer(self, entry: Entry) -> Offer | None:
        demand = entry.demand
        if not demand or demand.is_impossible:
            return None
        full = self._offer_at(entry, demand, 0)
        if (full and (full.fits or full.victims)) or not demand.can_shrink:
            return full
        best, low, high = full, 1, demand.can_shrink
        while low <= high:
            dropped = (low + high) // 2
            offer = self._offer_at(
                entry, demand, (dropped + 0.5) / demand.can_shrink if dropped < demand.can_shrink else 1
            )
            if offer and (offer.fits or offer.victims):
                best, high = offer, dropped - 1
            else:
                low = dropped + 1
        return best

    def _offer_at(self, entry: Entry, demand: Demand, shrink: float) -> Offer | None:
        greedy = next(self._combinations(demand, shrink, Offer({}, True, 0), 0, greedy=True), None)
        policy = self._queue.preemption
        if not greedy or greedy.fits or policy.within_cluster_queue == policy.reclaim_within_cohort == "Never":
            return greedy
        if victims := self._victims(entry, greedy.need):
            return greedy._replace(victims=victims)
        if all(len(choice.flavors) == 1 for choice in demand.choices):
            return greedy
        for offer in islice(
            self._combinations(demand, shrink, Offer({}, True, 0), 0, greedy=False), _COMBINATIONS_TRIED
        ):
            if not offer.fits and offer.need != greedy.need and (victims := self._victims(entry, offer.need)):
                return offer._replace(victims=victims)
        return greedy

    def _combinations(self, demand: Demand, shrink: float, so_far: Offer, index: int, greedy: bool) -> Iterator[Offer]:
        if index == len(demand.choices):
            yield so_far
            return
        choice = demand.choices[index]
        options = [o for flavor in choice.flavors if (o := self._rate(choice.on(flavor, shrink, so_far.need)))]
        avoid_borrowing = self._queue.fungibility.when_can_borrow == "TryNextFlavor"
        options.sort(key=lambda o: (not o.fits, o.borrowing if avoid_borrowing or not o.fits else 0))
        for option in options[: 1 if greedy else None]:
            merged = Offer(
                so_far.need | option.need, so_far.fits and option.fits, max(so_far.borrowing, option.borrowing)
            )
            yield from self._combinations(demand, shrink, merged, index + 1, greedy)

    def _rate(self, need: Need) -> Offer | None:
        branch, usage, fits, borrowing = self._branch, self._usage, True, 0
        for slot, amount in need.items():
            lender = usage.lender(branch, slot, amount)
            if amount > usage.available(branch, slot):
                may_reclaim = amount <= branch.pooled.get(slot, 0) or (lender and lender.parent)
                may_preempt = self._queue.preemption.borrow_within_cohort.policy != "Never"
                if amount > branch.ceiling(slot) or not (may_reclaim or may_preempt):
                    return None
                fits = False
            if lender is not branch:
                borrowing = max(borrowing, (lender or self._top).height)
        return Offer(need, fits, borrowing)

    def set_aside(self, offer: Offer) -> Need:
        """What a head that does not fit keeps from the heads after it."""
        if self._queue.preemption.reclaim_within_cohort == "Any":
            return {}
        branch = self._branch
        return {
            slot: max(0, min(amount, branch.pooled.get(slot, 0) + limit - self._usage.of(branch, slot)))
            for slot, amount in offer.need.items()
            for limit in [branch.borrowing_limit(slot) if offer.borrowing else 0]
        }

    def _borrowers(self, path: list[Branch], short: set[Slot]) -> Iterator[list[Branch]]:
        """Each path, lowest branch first, along which every branch borrows what is short."""
        if any(self._usage.borrows(path[0], slot) for slot in short):
            yield path
            for child in path[0].children:
                yield from self._borrowers([child, *path], short)

    def _candidates(self, entry: Entry, need: Need, short: set[Slot]) -> list[tuple[Entry, list[Branch], bool]]:
        """Each with its path below the common cohort, and whether it may be preempted while borrowing."""
        policy, usage, own = self._queue.preemption, self._usage, self._branch

        def preemptible(holder: Entry, rule: str) -> bool:
            newer = (
                rule == "LowerOrNewerEqualPriority" and holder.priority == entry.priority and holder.time > entry.time
            )
            allowed = rule == "Any" or (rule != "Never" and (holder.priority < entry.priority or newer))
            return allowed and holder.demand is not None and any(slot in short and a for slot, a in holder.usage)

        found = [(h, [own], True) for h in self._holders.get(own, ()) if preemptible(h, policy.within_cluster_queue)]
        if policy.reclaim_within_cohort == "Never":
            return found
        lenders = {usage.lender(own, slot, amount) for slot, amount in need.items()}
        threshold = policy.borrow_within_cohort.max_priority_threshold
        for below in own.upwards():
            lenders.discard(below)
            siblings = [child for child in below.parent.children if child is not below] if below.parent else []
            for path in (path for sibling in siblings for path in self._borrowers([sibling], short)):
                for holder in self._holders.get(path[0], ()):
                    if preemptible(holder, policy.reclaim_within_cohort):
                        outranked = holder.priority < entry.priority and (
                            threshold is None or holder.priority <= threshold
                        )
                        found.append(
                            (holder, path, not lenders or (policy.borrow_within_cohort.policy != "Never" and outranked))
                        )
        return found

    def _victims(self, entry: Entry, need: Need) -> list[Entry]:
        own, usage = self._branch, self._usage
        short = {slot for slot, amount in need.items() if amount > usage.available(own, slot)}
        candidates = self._candidates(entry, need, short)
        if not candidates:
            return []
        candidates.sort(key=lambda c: (not c[0].stopping, c[1][0] is own, c[0].priority, -c[0].admitted, c[0].uid))

        def fits(borrowing: bool) -> bool:
            return usage.fits(own, need.items()) and (
                borrowing or not any(usage.borrows(own, *n) for n in need.items())
            )

        for borrowing in (True, False):
            removed: list[tuple[Entry, Branch]] = []
            for holder, path, while_borrowing in candidates:
                still_over = path[0] is own or all(any(usage.borrows(b, slot) for slot in short) for b in path)
                if still_over and (while_borrowing or not borrowing):
                    usage.add(path[0], holder.usage, -1)
                    removed.append((holder, path[0]))
                    if fits(borrowing):
                        break
            enough = fits(borrowing)
            for holder, branch in reversed(removed[:-1]) if enough else ():  # spare those it turns out not to need
                usage.add(branch, holder.usage)
                if fits(borrowing):
                    removed.remove((holder, branch))
                else:
                    usage.add(branch, holder.usage, -1)
            for holder, branch in removed:
                usage.add(branch, holder.usage)
            if enough:
                return [holder for holder, _ in removed]
        return []
