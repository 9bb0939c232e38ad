"""A queue's use and line over time, thinned as they age."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

SECONDS_PER_SAMPLE = 5
WEEK = 7 * 24 * 3600
# Samples older than a key, in seconds, are thinned to one in its value.
_THINNING = {0: SECONDS_PER_SAMPLE, 15 * 60: 60, 3 * 3600: 600, 24 * 3600: 3600}


class Sample(NamedTuple):
    """It holds until the next."""

    time: float
    use: float | None
    """Of the tightest resource, as a fraction of the quota."""
    waiting: int | None


def thinned(samples: Iterable[Sample], now: float) -> list[Sample]:
    """Keeps the last sample of each period. All that is older than a week is one period."""
    by_period: dict[tuple[int, float] | None, Sample] = {}
    for sample in samples:
        age = max(0, now - sample.time)
        length = max(length for older_than, length in _THINNING.items() if age >= older_than)
        by_period[None if age > WEEK else (length, sample.time // length)] = sample
    return list(by_period.values())


def merged_trends(first: Sequence[Sample], second: Sequence[Sample]) -> list[Sample]:
    samples = sorted([*first, *second], key=_in_order)
    return thinned(samples, now=samples[-1].time) if samples else []


def _in_order(sample: Sample) -> tuple[float, float, int]:
    """Of two samples of one moment, the one that knows more comes last, and so is kept."""
    use = -1 if sample.use is None else sample.use
    waiting = -1 if sample.waiting is None else sample.waiting
    return sample.time, use, waiting
