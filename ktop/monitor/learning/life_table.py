"""How long runs last where they scatter over orders of magnitude, as real ones do."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

# A band is a doubling of age, and these reach from a second to two years.
_BANDS = 26
# In each band, what the wider group says counts for this many runs.
_WEIGHT_OF_WIDER_GROUP = 6


def _band(seconds: float) -> int:
    return min(_BANDS - 1, int(math.log2(max(1, seconds))))


class Tally(NamedTuple):
    """Of a group's runs, how many have reached each band of age, and how many ended in it."""

    reached: list[int]
    ended: list[int]


def tally_of(lengths: Iterable[float], ages_of_running: Iterable[float]) -> Tally:
    """A run that goes on counts in the bands that it has outlasted."""
    ended, running = Counter(map(_band, lengths)), Counter(map(_band, ages_of_running))
    bands = range(max(ended | running, default=-1) + 1)
    reached, outlasted = [], 0
    for band in reversed(bands):
        reached.append(ended[band] + outlasted)
        outlasted += ended[band] + running[band]
    return Tally(reached[::-1], [ended[band] for band in bands])


class LifeTable(NamedTuple):
    """For each band of age, the chance that a run which reaches it also ends in it."""

    chances: tuple[float, ...]

    def refined(self, tally: Tally) -> "LifeTable":
        """The table of a narrower group. It falls back on this one at the ages that few of its runs have reached."""
        chances = list(self.chances)
        for band, (reached, ended) in enumerate(zip(tally.reached, tally.ended, strict=True)):
            assumed_ends = _WEIGHT_OF_WIDER_GROUP * chances[band]
            chances[band] = (ended + assumed_ends) / (reached + _WEIGHT_OF_WIDER_GROUP)
        return LifeTable(tuple(chances))

    def remaining(self, elapsed: float, quantile: float) -> float:
        """How much longer a run lasts, among those that have lasted this long."""
        hazard_left = -math.log1p(-quantile)
        doublings = math.log2(max(1, elapsed))
        for band in range(int(doublings), _BANDS):
            hazard = -math.log1p(-self.chances[band])
            hazard_in_band = hazard * (band + 1 - doublings)
            if hazard_in_band >= hazard_left:
                return max(1, math.exp2(doublings + hazard_left / hazard) - elapsed)
            hazard_left -= hazard_in_band
            doublings = band + 1
        return math.exp2(_BANDS)


def _assumed_chance(band: int) -> float:
    """Few jobs end in their first half minute, and few are left to run for weeks."""
    if band < _band(32):
        return 0.05
    return 0.3 if band <= _band(24 * 3600) else 0.5


ASSUMED = LifeTable(tuple(map(_assumed_chance, range(_BANDS))))
"""For the ages that no run has been seen to reach."""
