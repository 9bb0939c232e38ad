"""Durations and times as they are written on the command line."""

import argparse
import re
from datetime import datetime
from typing import NamedTuple


class Ago(NamedTuple):
    seconds: float


def duration(text: str) -> float:
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
    if not re.fullmatch(r"(?:\d{1,9}(?:\.\d+)?(?:ms|[smhd]))+|\d{1,9}(?:\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)([a-z]*)", text))


def timestamp(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2026-03-02T14:02:11Z") from None


def moment(text: str) -> float | Ago:
    try:
        return Ago(duration(text)) if text.endswith(tuple("smhd")) else timestamp(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time such as 2026-03-02T14:02:11Z, or a duration such as 7d"
        ) from None
