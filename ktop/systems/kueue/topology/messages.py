"""Parses what Kueue says when a topology has no room for a pod set, or rules a flavor out."""

import re
from typing import NamedTuple

from ktop.kube.meta import Record
from ktop.systems.kueue.topology.request import FlavorRefusal, FlavorRule

_COUNT = r"\d{1,9}"
_NO_ROOM = re.compile(
    rf'topology "[^"]{{1,253}}" (?:allows to fit only (?P<fitting>{_COUNT}) out of (?P<asked>{_COUNT})'
    rf"|doesn't allow to fit any of (?P<all>{_COUNT})) (?P<unit>pod|slice)\(s\)"
    r"""|topology "[^"]{1,253}" doesn't allow to fit|no topology domains at level"""
)
_LAYER = re.compile(rf"; ({_COUNT})/({_COUNT}) slice\(s\) fit on level ([\w./-]{{0,320}}\w)")
_POD_SET = re.compile(r"couldn't assign flavors to pod set ([\w.-]{1,253}): ")
_TOTAL_NODES = re.compile(rf"Total nodes: ({_COUNT}); excluded: ([^;]*)")
_EXCLUSION = re.compile(rf'(resource|taint|nodeSelector|affinity)(?: "([^"]{{1,700}})")?: ({_COUNT})')
_FLAVOR = re.compile(r'Flavor "([\w.-]{1,253})" (supports only|does not support|does not contain)')
_FLAVOR_RULES: dict[str, FlavorRule] = {
    "supports only": "only-topology",
    "does not support": "no-topology",
    "does not contain": "missing-level",
}


class Fitting(NamedTuple):
    fitting: int
    asked: int
    of_slices: bool
    level: str = ""
    """Of the slices, where the message has figures for several layers."""


class Exclusion(NamedTuple):
    rule: str
    """`resource`, `taint`, `nodeSelector` or `affinity`."""
    what: str
    nodes: int


class NoRoomMessage(Record):
    """It tells of the room at the time, and so proves nothing about the future."""

    pod_set: str
    counts: tuple[Fitting, ...]
    """Empty if the topology had no node at all."""
    total_nodes: int = 0
    exclusions: tuple[Exclusion, ...] = ()


def parse_no_room(text: str) -> NoRoomMessage | None:
    found = _NO_ROOM.search(text)
    if not found:
        return None
    rest = text[found.end() :]
    if found["unit"]:
        counts = [Fitting(int(found["fitting"] or 0), int(found["asked"] or found["all"]), found["unit"] == "slice")]
    else:
        counts = [Fitting(int(fitting), int(asked), True, level) for fitting, asked, level in _LAYER.findall(rest)]
    pod_sets = _POD_SET.findall(text, 0, found.start())
    nodes = _TOTAL_NODES.search(rest)
    exclusions = _EXCLUSION.findall(nodes[2]) if nodes else []
    return NoRoomMessage(
        pod_set=pod_sets[-1] if pod_sets else "",
        counts=tuple(counts),
        total_nodes=int(nodes[1]) if nodes else 0,
        exclusions=tuple(Exclusion(rule, what, int(count)) for rule, what, count in exclusions),
    )


def parse_flavor_refusals(text: str) -> tuple[FlavorRefusal, ...]:
    return tuple(FlavorRefusal(flavor, _FLAVOR_RULES[words]) for flavor, words in _FLAVOR.findall(text))
