"""Volcano's refusals in ktop's terms. Most of its messages say nothing of the cause."""

import re
from typing import NamedTuple

from ktop.model.findings import Cause


class Reported(NamedTuple):
    cause: Cause | None
    resources: str = ""


def parse_message(text: str) -> Reported:
    if text.startswith(("queue resource quota insufficient", "resource in cluster is overused")):
        return Reported("quota", ", ".join(re.findall(r"(?:: |, )(?:insufficient|overused) ([\w./-]+)", text)))
    if text.startswith("resource quota insufficient"):
        return Reported("quota")
    return Reported("nodes" if "nodes are unavailable" in text else None)
