"""The API server's time, which ages, estimates and recordings are measured against."""

import time
from collections import deque
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_TOLERANCE_SECONDS = 2
# Connecting takes two requests, and the clock should be right before a recording begins.
_READINGS_AT_FIRST = 2
_READINGS_LATER = 3


class Reading(NamedTuple):
    skew: float
    """How far the server's clock is ahead of this machine's."""
    margin: float

    def allows(self, skew: float) -> bool:
        return abs(self.skew - skew) <= self.margin


class ServerClock:
    """Moves only when several answers in a row agree, so that one wrong Date header changes nothing."""

    def __init__(self) -> None:
        self._skew = 0.0
        self._readings: deque[Reading] = deque(maxlen=_READINGS_LATER)

    def now(self) -> float:
        return time.time() + self._skew

    def observe(self, date_header: str, took: float) -> None:
        try:
            server_time = parsedate_to_datetime(date_header).timestamp()
        except (ValueError, OverflowError):
            return
        # The header is rounded down to a second, and says little when the answer was slow.
        self._readings.append(Reading(skew=server_time + 0.5 - time.time(), margin=_TOLERANCE_SECONDS + took))
        if len(self._readings) < _READINGS_AT_FIRST:
            return
        if any(reading.allows(self._skew) for reading in self._readings):
            return
        sharpest = min(self._readings, key=lambda reading: reading.margin)
        if all(reading.allows(sharpest.skew) for reading in self._readings):
            self._skew = sharpest.skew
