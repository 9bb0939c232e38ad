"""Durations and times as they are written on the command line."""

import argparse
import re
from datetime import UTC, datetime
from typing import NamedTuple

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class Ago(NamedTuple):
    seconds: float


def duration(text: str) -> float:
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "": 1}
    if not re.fullmatch(r"(?:\d{1,9}(?:\.\d+)?(?:ms|[smhdw]))+|\d{1,9}(?:\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)([a-z]*)", text))


def timestamp(text: str) -> float:
    """Kept within what can be printed as a date, and above 0, which stands for no time."""
    try:
        return min(max(1, datetime.fromisoformat(text.upper()).timestamp()), _LATEST)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2026-03-02T14:02:11Z") from None


def moment(text: str) -> float | Ago:
    try:
        return Ago(duration(text)) if text.endswith(tuple("smhdw")) else timestamp(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time such as 2026-03-02T14:02:11Z, or a duration such as 7d"
        ) from None
