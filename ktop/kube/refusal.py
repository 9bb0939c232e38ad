"""The API server's reasons for refusing a pod, found in whatever text a controller wraps them in."""

import re
from functools import lru_cache
from typing import Literal

from ktop.kube.meta import RECENT, Record
from ktop.kube.quantity import Amounts, parse_quantity

_PAIRS = r"((?:[\w./-]+=[\w.+-]+,?)*)"
_EXCEEDED = re.compile(rf"exceeded quota: ([\w.-]+), requested: {_PAIRS},? used: {_PAIRS},? limited: {_PAIRS}")
_UNSIZED = re.compile(r"failed quota: ([\w.-]+): must specify ([^\"]+)")
_UNCOUNTED = re.compile(r"status unknown for quota: ([\w.-]+)")
_REJECTED = re.compile(
    r"(?:(?:minimum|maximum) \S{1,100} usage per |\b[\w./-]{1,100} max limit to request ratio per "
    r"|insufficient quota to (?:consume|match these scopes)|must be less than or equal to \S{1,100} limit)[^\"]*"
)
_DENIED = re.compile(
    r"admission webhook \\?\"[^\"]{1,300}\" denied|(?:pods|Pod) \\?\"[^\"]{0,300}\" is (?:forbidden|invalid)"
)


class Refusal(Record):
    """`denied` is any other admission check, such as a webhook or Pod Security."""

    kind: Literal["exceeded", "unsized", "uncounted", "rejected", "denied"]
    quota: str = ""
    requested: Amounts = {}
    used: Amounts = {}
    limited: Amounts = {}
    detail: str = ""


def _amounts(pairs: str) -> Amounts:
    return {key: parse_quantity(value.rstrip(".")) for key, value in re.findall(r"([^=,]+)=([^,]+)", pairs)}


@lru_cache(maxsize=RECENT)
def _exceeded(quota: str, requested: str, used: str, limited: str) -> Refusal:
    """Cached by its figures: the whole text names a pod, and so never repeats."""
    try:
        return Refusal(
            kind="exceeded", quota=quota, requested=_amounts(requested), used=_amounts(used), limited=_amounts(limited)
        )
    except ValueError:
        return Refusal("denied")


def parse_refusal(text: str) -> Refusal | None:
    if found := _EXCEEDED.search(text):
        return _exceeded(*found.groups())
    if found := _UNSIZED.search(text):
        keys = re.findall(r"(?:^|; |,)((?:requests\.|limits\.)?(?:cpu|memory))\b", found[2])
        return Refusal("unsized", found[1], detail=", ".join(keys))
    if found := _UNCOUNTED.search(text):
        return Refusal("uncounted", found[1])
    if found := _REJECTED.search(text):
        return Refusal("rejected", detail=found[0].rstrip("]\\"))
    return Refusal("denied") if _DENIED.search(text) else None
