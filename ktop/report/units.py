"""Amounts and times as people say them."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache

import humanize

from ktop.kube.quantity import MILLI, ONE, Amounts, is_extended

ACCELERATOR = "accelerator"
_BYTE_UNITS = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_NOT_ACCELERATORS = re.compile(
    r"rdma|efa|sriov|hostdev|storageclass|network|fuse|vgpu-(?:memory|cores)|gpumem|gpucores"
)


def base_resource(key: str) -> str:
    return key.removeprefix("requests.").removeprefix("limits.")


@lru_cache(maxsize=1024)
def column_of(key: str) -> str:
    """The column of bars in which a resource stands."""
    resource = base_resource(key)
    return ACCELERATOR if is_extended(resource) and not _NOT_ACCELERATORS.search(resource) else resource


def column_title(column: str) -> str:
    return "GPU" if column == ACCELERATOR else label(column).upper()


def accelerators(values: Amounts) -> int:
    return sum(value for key, value in values.items() if column_of(key) == ACCELERATOR)


def prominence(key: str) -> tuple[int, str]:
    return {ACCELERATOR: 0, "cpu": 1, "memory": 2}.get(column_of(key), 3), key


def label(key: str) -> str:
    resource = base_resource(key)
    name = resource if resource.startswith("count/") else resource.rpartition("/")[2]
    name = name.upper() if name in ("cpu", "gpu", "tpu") else name
    return f"{name} limit" if key.startswith("limits.") else name


def _is_bytes(key: str) -> bool:
    return key.endswith(("memory", "storage")) or "hugepages-" in key


def _digits(value: float, places: int) -> str:
    """Never rounds a real amount to nothing."""
    text = f"{value:.{places}f}" if value < 100 else f"{value:.0f}"
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return text if text != "0" or not value else f"{value:.1g}"


def _byte_unit(amount: int) -> int:
    return min(len(_BYTE_UNITS) - 1, max(0, (amount // ONE).bit_length() - 1) // 10)


def number(key: str, amount: int) -> str:
    if _is_bytes(key):
        unit = _byte_unit(amount)
        return _digits(amount / ONE / 1024**unit, 1) + _BYTE_UNITS[unit]
    return f"{-(-amount // MILLI)}m" if 0 < amount < ONE and key.endswith("cpu") else _digits(amount / ONE, 2)


def amount(key: str, value: int) -> str:
    name = label(key)
    return f"{number(key, value)} {'pod' if name == 'pods' and value == ONE else name}"


def fraction(key: str, used: int, whole: int) -> str:
    """Both in one unit, as in 0.7/1Ti."""
    if not _is_bytes(key):
        return f"{_digits(used / ONE, 1)}/{_digits(whole / ONE, 1)}"
    unit = _byte_unit(whole or used)
    return "/".join(_digits(value / ONE / 1024**unit, 1) for value in (used, whole)) + _BYTE_UNITS[unit]


def amounts(values: Amounts, most: int = 3) -> str:
    keys = sorted((key for key, value in values.items() if value), key=prominence)
    return ", ".join(amount(key, values[key]) for key in keys[:most])


def age(seconds: float) -> str:
    """For columns. It rounds down, as kubectl does."""
    whole = max(0, int(seconds))
    for below, size, unit in ((60, 1, "s"), (7200, 60, "m"), (2 * 86400, 3600, "h")):
        if whole < below:
            return f"{whole // size}{unit}"
    return f"{whole // 86400}d"


def at_most(seconds: float) -> str:
    """As `age`, but rounded up, for an upper bound."""
    size = 1 if seconds < 60 else 60 if seconds < 7200 else 3600 if seconds < 2 * 86400 else 86400
    return age(max(1, -(-seconds // size)) * size)


def duration(seconds: float) -> str:
    """For sentences. Under two hours it stays in minutes, which humanize would round by up to a half."""
    seconds = min(max(1, seconds), 1e10)
    return f"{int(seconds // 60)} minutes" if 3600 <= seconds < 7200 else humanize.naturaldelta(seconds)


def roughly(seconds: float, spread: float) -> str:
    """No more precisely than the spread allows."""
    steps = (10, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600, 86400)
    step = max((step for step in steps if step <= max(10, min(spread / 3, seconds / 2))), default=10)
    step = max(step, 60 if seconds >= 55 else 0)
    return age(max(step, round(seconds / step) * step))


def clock(time: float, now: float | None = None) -> str:
    """In the local time zone, with the date unless it is today's."""
    local = datetime.fromtimestamp(time, UTC).astimezone()
    is_today = now is not None and local.date() == datetime.fromtimestamp(now, UTC).astimezone().date()
    return local.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M:%S")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], total: int | None = None) -> str:
    shown: Sequence[str] = list(names)
    if total and total > len(shown):
        shown = [*shown, f"{total - len(shown):,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def rank(key: str) -> int:
    return prominence(key)[0]


def aside(text: str | None) -> str:
    """In brackets after a space, or nothing if there is no text."""
    return f" ({text})" if text else ""


def sentences(*texts: str) -> str:
    """Those that are not empty, as one paragraph."""
    return " ".join(text for text in texts if text)
