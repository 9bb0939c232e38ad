"""Widens or narrows a range by how far earlier estimates of its kind were off.

A miss is measured in reaches, on a logarithmic scale: a start at `likely` is 0, one at the unadjusted `earliest` is -1,
and one at the unadjusted `latest` is 1.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from ktop.monitor.learning.records import PastEstimate
from ktop.monitor.picture import PROBABLE, Estimate

# The range is meant to leave out this share of the starts at each end.
_TAIL = 0.1
# Where four starts in five have happened, if misses are logistic and nine in ten are below 1.
_PROBABLE_REACH = 0.63
_FEWEST_OCCASIONS = 10
_STANDARD_ERRORS = 2
# What is assumed counts for this many occasions.
_WEIGHT_OF_ASSUMED = 20
# Timestamps are whole seconds, so the ratio of two very short waits says nothing.
_SLACK_SECONDS = 2
_LEAST_REACH = 0.01
# No record, however odd, moves an end of a range further out than this many reaches.
_MOST_REACHES = 10


class _Scale(NamedTuple):
    """Converts between times and reaches, for one unadjusted estimate."""

    made: float
    earliest: float
    likely: float
    latest: float

    def _log(self, time: float) -> float:
        return math.log(max(0, time - self.made) + _SLACK_SECONDS)

    def _reach(self, is_early: bool) -> float:
        end = self.earliest if is_early else self.latest
        return max(_LEAST_REACH, abs(self._log(end) - self._log(self.likely)))

    def reaches_to(self, time: float) -> float:
        return (self._log(time) - self._log(self.likely)) / self._reach(is_early=time < self.likely)

    def time_at(self, reaches: float) -> float:
        log = self._log(self.likely) + reaches * self._reach(is_early=reaches < 0)
        return self.made + max(0, math.exp(log) - _SLACK_SECONDS)


class Calibration(NamedTuple):
    """Each field is in reaches."""

    earliest: float = -1
    probably_by: float = _PROBABLE_REACH
    latest: float = 1

    def applied_to(self, estimate: Estimate, now: float) -> Estimate:
        if estimate.latest is None:
            return estimate
        scale = _Scale(now, estimate.earliest, estimate.likely, estimate.latest)
        return replace(
            estimate,
            earliest=min(estimate.likely, scale.time_at(self.earliest)),
            probably_by=max(estimate.likely, scale.time_at(min(self.probably_by, self.latest))),
            latest=max(estimate.likely, scale.time_at(self.latest)),
        )


def calibration_from(past: Sequence[PastEstimate]) -> Calibration:
    """Misses come in streaks, so each figure moves from what is assumed only as far as the record proves."""
    assumed = Calibration()
    # Estimates that were made together miss together, and so count once.
    occasions = len({each.made for each in past})
    if occasions < _FEWEST_OCCASIONS:
        return assumed
    misses = _Misses(past)

    def corrected(reaches: float, share: float) -> float:
        doubt = _STANDARD_ERRORS * math.sqrt(share * (1 - share) / occasions)
        least, most = misses.at_least(share - doubt), misses.at_most(share + doubt)
        proven = min(max(reaches, least), most)
        proven = min(max(proven, -_MOST_REACHES), _MOST_REACHES)
        return fmean([reaches, proven], weights=[_WEIGHT_OF_ASSUMED, occasions])

    return Calibration(
        earliest=corrected(assumed.earliest, _TAIL),
        probably_by=corrected(assumed.probably_by, PROBABLE),
        latest=corrected(assumed.latest, 1 - _TAIL),
    )


class _Misses:
    """Their distribution, by the method of Kaplan and Meier.

    A job that has not started has missed by at least its wait so far. Leaving it out would hide the worst misses.
    """

    def __init__(self, past: Sequence[PastEstimate]) -> None:
        misses = []
        for each in past:
            if each.unadjusted_latest is not None:
                scale = _Scale(each.made, each.unadjusted_earliest, each.likely, each.unadjusted_latest)
                misses.append((scale.reaches_to(each.waited_until), not each.has_started))
        misses.sort()
        self._largest = misses[-1][0] if misses else -math.inf
        self._steps: list[tuple[float, float]] = []
        """Each miss, with the share of jobs that have started by then."""
        still_waiting = 1.0
        for number, (miss, waits) in enumerate(misses):
            if not waits:
                still_waiting *= 1 - 1 / (len(misses) - number)
                self._steps.append((miss, 1 - still_waiting))

    def _quantile(self, share: float, if_not_reached: float) -> float:
        return next((miss for miss, started in self._steps if started >= share), if_not_reached)

    def at_least(self, share: float) -> float:
        """That share of jobs does not start before this."""
        return self._quantile(share, if_not_reached=self._largest) if share > 0 else -math.inf

    def at_most(self, share: float) -> float:
        """That share of jobs starts by this."""
        return self._quantile(share, if_not_reached=math.inf)
