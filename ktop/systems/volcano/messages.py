"""Reads Volcano's refusals. Most of its messages say nothing of the cause."""

import re
from typing import NamedTuple

from ktop.model.reasons import Cause

_SHORT_RESOURCE = re.compile(r"(?:: |, )(?:insufficient|overused) ([\w./-]+)")
_SEPARATOR = ", "


class Reported(NamedTuple):
    cause: Cause | None
    resources: str = ""
    """Those that the message says are short, separated by commas."""

    @property
    def resource_names(self) -> tuple[str, ...]:
        return tuple(self.resources.split(_SEPARATOR)) if self.resources else ()


def parse_message(text: str) -> Reported:
    if text.startswith(("queue resource quota insufficient", "resource in cluster is overused")):
        return Reported("quota", _SEPARATOR.join(_SHORT_RESOURCE.findall(text)))
    if text.startswith("resource quota insufficient"):
        return Reported("quota")
    if "nodes are unavailable" in text:
        return Reported("nodes")
    return Reported(None)


def is_preemption(eviction_text: str) -> bool:
    """An Evict event names the action that caused it."""
    return "preempt" in eviction_text or "reclaim" in eviction_text
