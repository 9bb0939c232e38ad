"""Durations as Go writes them, such as 1h30m."""

import re

_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)(h|ms|m|s)")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def seconds_in(duration: str | int | None) -> float | None:
    if duration is None:
        return None
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(str(duration)))
