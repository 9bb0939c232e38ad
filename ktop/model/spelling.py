"""The name that was probably meant, where one is misspelt."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


@lru_cache(maxsize=256)
def _closest(name: str, names: tuple[str, ...]) -> str:
    matches = get_close_matches(name, names, n=1, cutoff=0.5)
    return matches[0] if matches else ""


def nearest_name(name: str, existing: Iterable[str]) -> str:
    """Empty if none is near."""
    return _closest(name, tuple(sorted(existing)))
