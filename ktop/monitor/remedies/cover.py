"""The fewest and least costly holders that together have enough. It is plain arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.kube.quantity import Amounts, beyond
from ktop.monitor.remedies.cost import Cost

MOST_STOPPED = 12
"""Nobody would follow advice to stop more jobs than this."""
# Of very many holders, only this many of the cheapest and of the largest are looked at.
_SHORTLIST = 24


class Holder(NamedTuple):
    cost: Cost
    uid: str
    amounts: Amounts


def cheapest_cover(holders: Sequence[Holder], lacking: Amounts) -> list[Holder] | None:
    """Idle jobs alone are tried first, then all that are not nearly done, and only then all."""
    idle = [holder for holder in holders if not (holder.cost.uses_its_gpus and holder.cost.runs)]
    spared = [holder for holder in holders if not holder.cost.is_nearly_done]
    return _cover(idle, lacking) or _cover(spared, lacking) or _cover(holders, lacking)


def _cover(holders: Sequence[Holder], lacking: Amounts) -> list[Holder] | None:
    """The largest holders show how few will do. Each place is then given to the cheapest that keeps it so."""
    largest = sorted(holders, key=lambda holder: (-_share(holder, lacking), holder[:2]))[:_SHORTLIST]
    cheapest = sorted(holders, key=lambda holder: holder[:2])[:_SHORTLIST]
    left = sorted({holder.uid: holder for holder in (*largest, *cheapest)}.values(), key=lambda holder: holder[:2])
    if not (plan := _largest_first(left, lacking, MOST_STOPPED)):
        return None
    chosen: list[Holder] = []
    still = lacking
    while still:
        for holder in (each for each in left if _share(each, still)):
            others = [other for other in left if other is not holder]
            if (rest := _largest_first(others, beyond(still, holder.amounts), len(plan) - 1)) is not None:
                break
        else:
            return None
        chosen.append(holder)
        left, plan, still = others, rest, beyond(still, holder.amounts)
    return _without_the_needless(chosen, lacking)


def _share(holder: Holder, lacking: Amounts) -> float:
    return sum(min(holder.amounts.get(key, 0), amount) / amount for key, amount in lacking.items())


def _largest_first(holders: Sequence[Holder], lacking: Amounts, most: int) -> list[Holder] | None:
    chosen: list[Holder] = []
    left = list(holders)
    while lacking:
        shares = [_share(holder, lacking) for holder in left]
        if len(chosen) >= most or not any(shares):
            return None
        chosen.append(left.pop(shares.index(max(shares))))
        lacking = beyond(lacking, chosen[-1].amounts)
    return chosen


def _without_the_needless(chosen: list[Holder], lacking: Amounts) -> list[Holder]:
    for holder in reversed(list(chosen)):
        others = [other for other in chosen if other is not holder]
        if all(sum(other.amounts.get(key, 0) for other in others) >= amount for key, amount in lacking.items()):
            chosen = others
    return chosen
