"""Objects fetched on demand, as lines of text."""

from collections.abc import Iterable
from typing import Any

from ktop.kube.event import EventObject, last_seen
from ktop.kube.yaml_output import dump_yaml
from ktop.report import units


def as_yaml(manifest: dict[str, Any]) -> list[str]:
    manifest.get("metadata", {}).pop("managedFields", None)
    return dump_yaml([manifest], allow_unicode=True, width=200).split("\n")[:-1]


def event_lines(events: Iterable[EventObject], now: float) -> list[str]:
    return [
        f"{units.age(now - last_seen(event)):>4}  {event.type:<7}  "
        f"{units.repeated(event.reason, event.count)}: {event.message}"
        for event in sorted(events, key=last_seen, reverse=True)
    ]
