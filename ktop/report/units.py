"""Amounts and times as people say them. A `key` is the name of a resource, or a quota's key such as `limits.cpu`."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

import humanize

from ktop.kube.accelerators import is_accelerator
from ktop.kube.dra.names import class_named_by
from ktop.kube.quantity import MILLI, ONE, Amounts, is_in_bytes

ACCELERATOR = "accelerator"
MAIN_COLUMNS = (ACCELERATOR, "cpu", "memory")
"""In the order in which people care about them."""
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_BYTE_UNITS = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_ROUND_STEPS = (10, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 6 * HOUR, DAY)
_LONGEST_DURATION = 1e10  # A timedelta overflows on a broken timestamp.


def base_resource(key: str) -> str:
    return key.removeprefix("requests.").removeprefix("limits.")


@lru_cache(maxsize=1024)
def column_of(key: str) -> str:
    """The column of bars in which a resource stands."""
    resource = base_resource(key)
    return ACCELERATOR if is_accelerator(resource) else resource


def column_title(column: str) -> str:
    return "GPU" if column == ACCELERATOR else label(column).upper()


def accelerators(values: Amounts) -> int:
    return sum(value for key, value in values.items() if column_of(key) == ACCELERATOR)


def rank(key: str) -> int:
    """Accelerators come first, then CPU, then memory, and all the others share the last place."""
    column = column_of(key)
    return MAIN_COLUMNS.index(column) if column in MAIN_COLUMNS else len(MAIN_COLUMNS)


def prominence(key: str) -> tuple[int, str]:
    """The order in which resources are listed."""
    return rank(key), key


def label(key: str) -> str:
    name = base_resource(key)
    if device_class := class_named_by(name):
        # A class is named as in gpu.nvidia.com. Other first words, as in dra.net, say too little by themselves.
        first_word, _, _vendor = device_class.partition(".")
        name = first_word if column_of(key) == ACCELERATOR else device_class
    elif not name.startswith("count/"):
        _vendor, _, name = name.rpartition("/")
    if name in ("cpu", "gpu", "tpu"):
        name = name.upper()
    return f"{name} limit" if key.startswith("limits.") else name


def _digits(value: float, places: int) -> str:
    """It has no trailing zeros, and never rounds a real amount to nothing."""
    rounded = round(value, places if value < 100 else 0)
    if value and not rounded:
        return f"{value:.1g}"
    return f"{rounded:.0f}" if rounded.is_integer() else str(rounded)


def _byte_power(value: int) -> int:
    """The largest power of 1024 that fits into the value."""
    power = 0
    while power + 1 < len(_BYTE_UNITS) and abs(value) >= ONE * 1024 ** (power + 1):
        power += 1
    return power


def _scaled(value: int, power: int) -> str:
    return _digits(value / ONE / 1024**power, places=1)


def number(key: str, value: int) -> str:
    if is_in_bytes(key):
        power = _byte_power(value)
        return _scaled(value, power) + _BYTE_UNITS[power]
    if key.endswith("cpu") and 0 < value < ONE:
        return f"{math.ceil(value / MILLI)}m"
    return _digits(value / ONE, places=2)


def amount(key: str, value: int) -> str:
    name = label(key)
    if name == "pods" and value == ONE:
        name = "pod"
    return f"{number(key, value)} {name}"


def fraction(key: str, used: int, whole: int) -> str:
    """Both are in one unit, as in 0.7/1Ti."""
    power = _byte_power(whole or used) if is_in_bytes(key) else 0
    return f"{_scaled(used, power)}/{_scaled(whole, power)}{_BYTE_UNITS[power]}"


def amounts(values: Amounts, most: int = 3) -> str:
    keys = sorted((key for key, value in values.items() if value), key=prominence)
    return ", ".join(amount(key, values[key]) for key in keys[:most])


def _time_unit(seconds: float) -> tuple[int, str]:
    """The length and the letter of the unit that suits a span of time."""
    if seconds < MINUTE:
        return 1, "s"
    if seconds < 2 * HOUR:
        return MINUTE, "m"
    if seconds < 2 * DAY:
        return HOUR, "h"
    return DAY, "d"


def age(seconds: float) -> str:
    """For columns. It rounds down, as kubectl does."""
    length, letter = _time_unit(seconds)
    return f"{max(0, int(seconds)) // length}{letter}"


def at_most(seconds: float) -> str:
    """Like `age`, but it rounds up, as an upper bound must."""
    length, _ = _time_unit(seconds)
    return age(max(1, math.ceil(seconds / length)) * length)


def duration(seconds: float) -> str:
    """For sentences. It rounds down to the same unit as `age`, so that one span never has two lengths."""
    seconds = min(max(1, seconds), _LONGEST_DURATION)
    if HOUR <= seconds < 2 * HOUR:
        return f"{int(seconds // MINUTE)} minutes"
    length, _ = _time_unit(seconds)
    if length == HOUR:
        return counted(int(seconds // HOUR), "hour")
    return humanize.naturaldelta(seconds // length * length)


def roughly(seconds: float, spread: float) -> str:
    """An estimate, given no more precisely than its spread allows."""
    precision = min(spread / 3, seconds / 2)
    step = max((step for step in _ROUND_STEPS if step <= precision), default=min(_ROUND_STEPS))
    if seconds >= 55:  # From here on it is shown in minutes.
        step = max(step, MINUTE)
    return age(max(1, round(seconds / step)) * step)


def _local(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC).astimezone()


def clock(time: float, now: float | None = None) -> str:
    """In the local time zone, with the date unless it is today's."""
    local = _local(time)
    is_today = now is not None and local.date() == _local(now).date()
    return local.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M:%S")


def short(value: float) -> str:
    """In a few characters, as for a priority of two billion."""
    if math.isinf(value):
        return "∞"
    if abs(value) < 100_000:
        return _digits(float(value), places=2)
    return humanize.metric(value, precision=1).replace(" ", "")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def repeated(text: str, times: int) -> str:
    return f"{text} ×{times}" if times > 1 else text


def listed(names: Iterable[str], total: int | None = None) -> str:
    """As in "a, b and c". With a larger `total`, it ends in "and 3 more"."""
    shown = list(names)
    if total and total > len(shown):
        shown.append(f"{total - len(shown):,} more")
    if len(shown) < 2:
        return "".join(shown)
    *others, last = shown
    return f"{', '.join(others)} and {last}"


def first_few(names: Iterable[str], most: int) -> str:
    """Like `listed`, but those beyond the first few are only counted."""
    everything = list(names)
    return listed(everything[:most], len(everything))


def aside(text: str | None) -> str:
    """In brackets after a space, or nothing if there is no text."""
    return f" ({text})" if text else ""


def sentences(*texts: str) -> str:
    """Those that are not empty, as one paragraph."""
    return " ".join(text for text in texts if text)
