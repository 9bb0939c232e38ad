"""The API server's reasons for refusing a pod, found in whatever text a controller wraps them in."""

import re
from functools import lru_cache
from typing import Literal

from ktop.kube.meta import RECENT, Record
from ktop.kube.quantity import Amounts, parse_quantity

_PAIRS = r"((?:[\w./-]+=[\w.+-]+,?)*)"
_EXCEEDED = re.compile(rf"exceeded quota: ([\w.-]+), requested: {_PAIRS},? used: {_PAIRS},? limited: {_PAIRS}")
_UNSTATED_KEY = r"(?:requests\.|limits\.)?(?:cpu|memory)(?: for: [\w,-]+)?"
_UNSIZED = re.compile(rf"failed quota: ([\w.-]+): must specify ({_UNSTATED_KEY}(?:(?:; |,){_UNSTATED_KEY})*)")
_UNCOUNTED = re.compile(r"status unknown for quota: ([\w.-]+)")
# Spark's client and Tekton each add a sentence of their own to the API server's.
_NOT_AN_AFTERWORD = r"(?!\. (?:Received status|Maybe ))"
_REJECTED = re.compile(
    r"(?:(?:minimum|maximum) \S{1,100} usage per |\b[\w./-]{1,100} max limit to request ratio per "
    r"|insufficient quota to (?:consume|match these scopes)|must be less than or equal to \S{1,100} limit)"
    rf"(?:{_NOT_AN_AFTERWORD}[^\"\n]){{0,1000}}"
)
_DENIED = re.compile(
    r"(?:admission webhook \\?\"[^\"]{1,300}\" denied"
    # A user who may not read or patch a pod is told so in the same words, and that refuses no new pod.
    r"|(?:pods|Pod) \\?\"[^\"]{0,300}\" is (?:forbidden|invalid)(?!: User \S{1,300} cannot (?!create))"
    r"|no PriorityClass with name |error looking up service account |pod rejected: RuntimeClass "
    r"|translating TaskSpec to Pod: serviceaccounts |failed calling webhook )"
    rf"(?:{_NOT_AN_AFTERWORD}[^\n]){{0,300}}"
)
_INSECURE = re.compile(
    r'violates PodSecurity "[\w:.]{1,40}"|unable to validate against any security context constraint'
)
# JobSet's webhook holds a Job's other pods back until the first has a node, and says so.
_IS_EXPECTED = "not creating follower pod"
_REFUSED_OBJECT = re.compile(r"\b([\w.]{1,100}) \\?\"[\w.-]{0,300}\\?\" is forbidden: \[?")
# Argo and Tekton write this before the last words of a container, which may be anything.
_CONTAINER_EXIT = re.compile(r"\(exit code \d+\)|exited with code \d+")


class Refusal(Record):
    """`denied` is any other admission check, such as a webhook."""

    kind: Literal["exceeded", "unsized", "uncounted", "rejected", "insecure", "denied"]
    quota: str = ""
    requested: Amounts = {}
    used: Amounts = {}
    limited: Amounts = {}
    detail: str = ""
    containers: tuple[str, ...] = ()
    """Those that leave out what a quota demands."""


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
        names = (name for listed in re.findall(r"for: ([\w,-]+)", found[2]) for name in listed.split(","))
        return Refusal("unsized", found[1], detail=", ".join(keys), containers=tuple(dict.fromkeys(names)))
    if found := _UNCOUNTED.search(text):
        return Refusal("uncounted", found[1])
    if found := _REJECTED.search(text):
        return Refusal("rejected", detail=found[0].rstrip("]\\"))
    if found := _INSECURE.search(text):
        return Refusal("insecure", detail=found[0])
    return Refusal("denied") if _DENIED.search(text) else None


@lru_cache(maxsize=RECENT)
def refusal_in(text: str) -> str:
    """The API server's own words, without whatever a controller wrote around them. Empty if there are none."""
    if _CONTAINER_EXIT.search(text) or _IS_EXPECTED in text:
        return ""
    for pattern in (_EXCEEDED, _UNSIZED, _UNCOUNTED, _REJECTED, _DENIED):
        if found := pattern.search(text):
            leads = (each[0] for each in _REFUSED_OBJECT.finditer(text) if each.end() == found.start())
            return next(leads, "") + found[0].rstrip(".,\\")
    return ""


def is_of_a_pod(text: str) -> bool:
    """False if the refusal names an object of another kind, such as a volume claim."""
    found = _REFUSED_OBJECT.search(text)
    return not found or found[1] == "pods"
