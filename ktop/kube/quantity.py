"""Exact Kubernetes quantities, as integer billionths of the base unit."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

ONE = 10**9
MILLI = 10**6
_MAX_EXPONENT = 100
_MAX_LENGTH = 100
# Far above any quantity that parses, so that "no limit" takes part in ordinary integer arithmetic.
UNLIMITED = 10**250

Written = str | int | float
Amounts = Mapping[str, int]

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_FORM = re.compile(r"([-+]?)(\d*)(?:\.(\d*))?(?:[eE]([-+]?\d+)|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)


@lru_cache(maxsize=4096)
def parse_quantity(written: Written) -> int:
    text = str(written).strip()
    match = _FORM.fullmatch(text) if 0 < len(text) <= _MAX_LENGTH else None
    if not match:
        raise ValueError(f"{text[:40]!r} is not a quantity such as 500m, 4 or 16Gi")
    sign, whole, fraction, exponent, suffix = match.groups("")
    power = int(exponent) if exponent else _DECIMAL.get(suffix, 0)
    if power > _MAX_EXPONENT:
        raise ValueError(f"{text[:40]!r} is too large a quantity")
    digits = int(whole + fraction or 0) << _BINARY.get(suffix, 0)
    power = max(power + 9 - len(fraction), -2 * _MAX_LENGTH)
    value: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if suffix in _BINARY:
        value = min(value, (2**63 - 1) * ONE)
    return -value if sign == "-" else value


def parse_amounts(written: Mapping[str, Written]) -> dict[str, int]:
    return {name: parse_quantity(value) for name, value in written.items()}


def is_unlimited(amount: int) -> bool:
    return amount > UNLIMITED // 2


def round_up(amount: int, step: int) -> int:
    return -(-amount // step) * step


def as_number(amount: int) -> int | float:
    """In base units: cores, bytes or a count."""
    return amount // ONE if amount % ONE == 0 else amount / ONE


def add_to(target: dict[str, int], amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        target[name] = target.get(name, 0) + amount * times


def total(counted: Iterable[tuple[Amounts, int]]) -> dict[str, int]:
    result: dict[str, int] = {}
    for amounts, times in counted:
        add_to(result, amounts, times)
    return result


def larger_of(first: Amounts, second: Amounts) -> dict[str, int]:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in {**first, **second}}


def beyond(amounts: Amounts, floor: Amounts) -> dict[str, int]:
    """The part of each amount that exceeds the floor."""
    return {name: over for name, amount in amounts.items() if (over := amount - floor.get(name, 0)) > 0}


def is_in_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or "hugepages-" in resource


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource and not resource.startswith("count/")


def extended_total(amounts: Amounts) -> int:
    return sum(amount for resource, amount in amounts.items() if is_extended(resource))
