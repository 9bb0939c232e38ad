"""Figures that held from one time to another, such as what a job held on nodes."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

MOST_STRETCHES = 16
_MOST_SEPARATE_STRETCHES = 100
Figures = Mapping[str, float]


class Stretch(NamedTuple):
    start: float
    end: float
    figures: Figures


Stretches = tuple[Stretch, ...]
"""In order of time, and never overlapping."""


def overlaid(first: Stretches, second: Stretches, rank: Callable[[Figures], Any]) -> Stretches:
    """No time is counted twice: where both have figures, those of the higher rank are taken."""
    if not first or not second or first == second:
        return first or second
    if first[-1].end <= second[0].start:
        return followed_by(first, second)
    overlap_begins = max(first[0].start, second[0].start)
    pieces = [each for each in (*first, *second) if each.end <= overlap_begins]
    rest = [each for each in (*first, *second) if each.end > overlap_begins]
    for start, end in pairwise(sorted({time for each in rest for time in (each.start, each.end)})):
        if offered := [each.figures for each in rest if each.start <= start and end <= each.end]:
            pieces.append(Stretch(start, end, max(offered, key=rank)))
    return _shortened(_joined(pieces))


def followed_by(earlier: Stretches, later: Iterable[Stretch]) -> Stretches:
    return _shortened(_joined([*earlier, *later]))


def _joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for stretch in stretches:
        if joined and joined[-1].end == stretch.start and joined[-1].figures == stretch.figures:
            joined[-1] = joined[-1]._replace(end=stretch.end)
        else:
            joined.append(stretch)
    return joined


def _shortened(stretches: Sequence[Stretch]) -> Stretches:
    """Averaging neighbours keeps the totals. Only as a last resort is the shortest gap between two filled in."""
    kept = list(stretches)
    while len(kept) > MOST_STRETCHES:
        # The newest are left exact, since another ktop may be about to write the same minutes.
        older = enumerate(pairwise(kept[: -MOST_STRETCHES // 2]))
        gap, _, index = min((b.start - a.end, b.end - a.start, index) for index, (a, b) in older)
        if gap and len(kept) <= _MOST_SEPARATE_STRETCHES:
            break
        kept[index : index + 2] = [_averaged(kept[index], kept[index + 1])]
    return tuple(kept)


def _averaged(first: Stretch, second: Stretch) -> Stretch:
    seconds = (first.end - first.start) + (second.end - second.start)
    means = {name: round(total / seconds, 6) for name, total in totals([first, second]).items()}
    return Stretch(first.start, second.end, means)


def clipped(stretches: Iterable[Stretch], periods: Sequence[tuple[float, float]]) -> Iterator[Stretch]:
    """The parts that lie within the periods, which are in order and do not overlap."""
    for start, end, figures in stretches:
        index = bisect_right(periods, start, key=lambda period: period[1])
        while index < len(periods) and periods[index][0] < end:
            began, ended = periods[index]
            if max(began, start) < min(ended, end):
                yield Stretch(max(began, start), min(ended, end), figures)
            index += 1


def totals(stretches: Iterable[Stretch]) -> dict[str, float]:
    """Each figure times the seconds for which it held."""
    sums: dict[str, float] = {}
    for start, end, figures in stretches:
        for name, figure in figures.items():
            sums[name] = sums.get(name, 0) + figure * (end - start)
    return sums
