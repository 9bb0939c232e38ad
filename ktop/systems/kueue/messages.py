"""Parses the messages with which Kueue, in any version, refuses a Workload."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ktop.kube.meta import Record
from ktop.kube.quantity import parse_quantity
from ktop.model.reasons import Cause, Shortage
from ktop.systems.kueue.objects import FlavorResource
from ktop.systems.kueue.topology.messages import NoRoomMessage, parse_flavor_refusals, parse_no_room
from ktop.systems.kueue.topology.request import FlavorRefusal

_NAME = r"[\w./-]{1,320}"
_WHERE = rf"(?P<resource>{_NAME}) in flavor (?P<flavor>[\w.-]{{0,253}}\w)"
_AMOUNT = r"[\w.+-]{1,60}"
_SHORT = re.compile(rf"insufficient unused quota (?:in cohort )?for {_WHERE}, (?P<amount>{_AMOUNT}) more needed")
_AT_BORROWING_LIMIT = re.compile(rf"borrowing limit for {_WHERE} exceeded")
_OVER_CAPACITY = re.compile(
    rf"insufficient quota for {_WHERE}(?: in ClusterQueue"
    rf"|, request > maximum capacity \((?P<asked>{_AMOUNT}) > (?P<most>{_AMOUNT})\)"
    rf"|, previously considered podsets requests \((?P<earlier>{_AMOUNT})\)"
    rf" \+ current podset request \((?P<own>{_AMOUNT})\) > maximum capacity \((?P<limit>{_AMOUNT})\))"
)
_INELIGIBLE = re.compile(
    r"untolerated taint .{0,700}? in flavor ([\w.-]*\w)|flavor ([\w.-]{1,253}) doesn't match node affinity"
)
# The first pattern that matches gives the cause, and its group gives the detail.
_CAUSES: tuple[tuple[re.Pattern[str], Cause], ...] = (
    (re.compile(r"Pending the (?:preemption|migration) of|\. Preempted \d+ workload"), "preempting"),
    (re.compile(rf"resource ({_NAME}) unavailable in ClusterQueue"), "resource-not-covered"),
    (re.compile(r"[Ww]orkload namespace doesn't match ClusterQueue selector"), "namespace-not-allowed"),
    (re.compile(r"^resources (?:validation failed|didn't satisfy LimitRange constraints): (.*)"), "invalid-request"),
    (re.compile(rf"Queue ({_NAME}) (?:doesn't exist|not found|is terminating or missing)"), "queue-missing"),
    (re.compile(rf"Queue ({_NAME}) is stopped"), "queue-stopped"),
    (re.compile(rf"Queue ({_NAME}) is inactive"), "queue-inactive"),
    (
        re.compile(r"failed admission checks|^Admission is gated by: (.*)|requires preemption, but it's gated"),
        "admission-check",
    ),
    (re.compile(r"waiting for all admitted workloads to be in (PodsReady)"), "behind"),
    (
        re.compile(r"no longer fits after processing|overlapping preemption targets|in the cohort were prioritized"),
        "behind",
    ),
)


class ParsedMessage(Record):
    cause: Cause | None = None
    detail: str = ""
    """Whatever the message names beside its cause, such as a resource, a queue or a gate."""
    shortfall: tuple[Shortage, ...] = ()
    excess: tuple[Shortage, ...] = ()
    excess_together: tuple[Shortage, ...] = ()
    """With the pod sets before it, which other flavors might take."""
    ceilings: tuple[tuple[FlavorResource, int], ...] = ()
    """The most that the ClusterQueue can ever reach."""
    too_small: frozenset[str] = frozenset()
    """The flavors whose ceiling is below what the Workload asks."""
    ineligible: frozenset[str] = frozenset()
    """The flavors whose taints or labels rule the Workload out."""
    counts_earlier_pod_sets: bool = False
    """It states each pod set's own request apart from those of the pod sets before it."""
    no_room: NoRoomMessage | None = None
    """A topology had no room for the pods."""
    topology_refusals: tuple[FlavorRefusal, ...] = ()

    @property
    def waits_for_pods_ready(self) -> bool:
        return self.cause == "behind" and self.detail == "PodsReady"


class _OverCapacity(NamedTuple):
    """Old versions of Kueue give no figures."""

    key: FlavorResource
    asked: int | None
    ceiling: int | None
    earlier: int


def _quantity(text: str | None) -> int | None:
    return parse_quantity(text) if text else None


def _shortfall(text: str) -> Iterator[Shortage]:
    for found in _SHORT.finditer(text):
        yield Shortage(found["resource"], found["flavor"], parse_quantity(found["amount"]))


def _over_capacity(text: str) -> Iterator[_OverCapacity]:
    for found in _OVER_CAPACITY.finditer(text):
        yield _OverCapacity(
            key=FlavorResource(found["flavor"], found["resource"]),
            asked=_quantity(found["asked"] or found["own"]),
            ceiling=_quantity(found["most"] or found["limit"]),
            earlier=_quantity(found["earlier"]) or 0,
        )


def _cause_and_detail(text: str) -> tuple[Cause | None, str]:
    for pattern, cause in _CAUSES:
        if found := pattern.search(text):
            return cause, next(filter(None, found.groups()), "")
    # Kueue gives a reason for each flavor. The flavor that comes closest to fitting decides.
    if parse_no_room(text):
        return "nodes", ""
    if _SHORT.search(text) or _AT_BORROWING_LIMIT.search(text):
        return "quota", ""
    if _OVER_CAPACITY.search(text):
        return "exceeds-quota", ""
    if _INELIGIBLE.search(text) or parse_flavor_refusals(text):
        return "no-flavor", ""
    return None, ""


@lru_cache(maxsize=2048)
def parse_message(text: str) -> ParsedMessage:
    try:
        shortfall = tuple(_shortfall(text))
        over_capacity = list(_over_capacity(text))
    except ValueError:
        return ParsedMessage()
    excess, together, ceilings, too_small = [], [], [], set()
    for key, asked, ceiling, earlier in over_capacity:
        if asked is None or ceiling is None:
            too_small.add(key.flavor)
            continue
        ceilings.append((key, ceiling))
        together.append(Shortage(key.resource, key.flavor, amount=earlier + asked - ceiling, need=earlier + asked))
        if asked > ceiling:
            too_small.add(key.flavor)
            excess.append(Shortage(key.resource, key.flavor, amount=asked - ceiling, need=asked))
    cause, detail = _cause_and_detail(text)
    return ParsedMessage(
        cause=cause,
        detail=detail,
        shortfall=shortfall,
        excess=tuple(excess),
        excess_together=tuple(together),
        ceilings=tuple(ceilings),
        too_small=frozenset(too_small),
        ineligible=frozenset(by_taint or by_affinity for by_taint, by_affinity in _INELIGIBLE.findall(text)),
        counts_earlier_pod_sets="previously considered" in text,
        no_room=parse_no_room(text),
        topology_refusals=parse_flavor_refusals(text),
    )
