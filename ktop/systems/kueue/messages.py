"""Kueue's refusals, of every version, in ktop's terms."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ktop.kube.meta import Record
from ktop.kube.quantity import parse_quantity
from ktop.model.findings import Cause, Short

_NAME = r"[\w./-]{1,320}"
_WHERE = rf"(?P<resource>{_NAME}) in flavor (?P<flavor>[\w.-]{{0,253}}\w)"
_AMOUNT = r"[\w.+-]{1,60}"
_SHORT = re.compile(rf"insufficient unused quota (?:in cohort )?for {_WHERE}, (?P<amount>{_AMOUNT}) more needed")
_AT_LIMIT = re.compile(rf"borrowing limit for {_WHERE} exceeded")
_TOO_BIG = re.compile(
    rf"insufficient quota for {_WHERE}(?: in ClusterQueue"
    rf"|, request > maximum capacity \((?P<asked>{_AMOUNT}) > (?P<most>{_AMOUNT})\)"
    rf"|, previously considered podsets requests \({_AMOUNT}\) \+ current podset request \((?P<own>{_AMOUNT})\)"
    rf" > maximum capacity \((?P<limit>{_AMOUNT})\))"
)
_INELIGIBLE = re.compile(
    r"untolerated taint .{0,700}? in flavor ([\w.-]*\w)|flavor ([\w.-]{1,253}) doesn't match node affinity"
)
_CAUSES: tuple[tuple[re.Pattern[str], Cause], ...] = (
    (re.compile(r"Pending the (?:preemption|migration) of|\. Preempted \d+ workload"), "preempting"),
    (re.compile(rf"resource ({_NAME}) unavailable in ClusterQueue"), "resource-not-covered"),
    (re.compile(r"orkload namespace doesn't match ClusterQueue selector"), "namespace-not-allowed"),
    (re.compile(r"^resources (?:validation failed|didn't satisfy LimitRange constraints): (.*)"), "invalid-request"),
    (re.compile(rf"Queue ({_NAME}) (?:doesn't exist|not found|is terminating or missing)"), "queue-missing"),
    (re.compile(rf"Queue ({_NAME}) is stopped"), "queue-stopped"),
    (re.compile(rf"Queue ({_NAME}) is inactive"), "queue-inactive"),
    (
        re.compile(r"failed admission checks|^Admission is gated by: (.*)|requires preemption, but it's gated"),
        "admission-check",
    ),
    (re.compile(r"(topology) \"|Flavor \".{1,300}Topology"), "unmodelled"),
    (re.compile(r"waiting for all admitted workloads to be in (PodsReady)"), "behind"),
    (
        re.compile(r"no longer fits after processing|overlapping preemption targets|in the cohort were prioritized"),
        "behind",
    ),
)


class Reported(Record):
    cause: Cause | None = None
    detail: str = ""
    shortfall: tuple[Short, ...] = ()
    excess: tuple[Short, ...] = ()
    ceilings: tuple[tuple[str, str, int], ...] = ()
    too_small: frozenset[str] = frozenset()
    """Flavors whose ceiling is below what it asks."""
    ineligible: frozenset[str] = frozenset()


def _too_big(text: str) -> Iterator[tuple[str, str, int | None, int | None]]:
    for found in _TOO_BIG.finditer(text):
        asked, most = found["asked"] or found["own"], found["most"] or found["limit"]
        yield found["flavor"], found["resource"], asked and parse_quantity(asked), most and parse_quantity(most)  # type: ignore[misc]


@lru_cache(maxsize=2048)
def parse_message(text: str) -> Reported:
    try:
        shortfall = tuple(Short(m["resource"], m["flavor"], parse_quantity(m["amount"])) for m in _SHORT.finditer(text))
        too_big = list(_too_big(text))
    except ValueError:
        return Reported()
    sized = [(f, r, asked, most) for f, r, asked, most in too_big if asked is not None and most is not None]
    ineligible = frozenset(first or second for first, second in _INELIGIBLE.findall(text))
    cause: Cause | None
    if named := next(((found, cause) for pattern, cause in _CAUSES if (found := pattern.search(text))), None):
        cause, detail = named[1], next(filter(None, named[0].groups()), "")
    else:
        short = shortfall or _AT_LIMIT.search(text)
        cause, detail = "quota" if short else "exceeds-quota" if too_big else "no-flavor" if ineligible else None, ""
    return Reported(
        cause,
        detail,
        shortfall,
        tuple(Short(r, flavor, asked - most, asked) for flavor, r, asked, most in sized if asked > most),
        tuple((flavor, resource, most) for flavor, resource, _, most in sized),
        frozenset(flavor for flavor, _, asked, most in too_big if asked is None or most is None or asked > most),
        ineligible,
    )
