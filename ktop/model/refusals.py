"""Which refusal, of all those in a job's statuses and events, still stands."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ktop.kube.event import Event
from ktop.kube.meta import Message, Stored
from ktop.kube.owner import Owner
from ktop.kube.pod import Pod
from ktop.kube.refusal import is_of_a_pod, parse_refusal
from ktop.kube.shape import Container, Shape
from ktop.model.lifecycle import Gathered
from ktop.model.owners import OwnerGraph

# A live refusal is repeated at least this often. Without an owner to ask, an older one is taken as over.
REFUSAL_LIFETIME = 20 * 60
_NAMES_A_CLAIM = re.compile("persistentvolumeclaim|resourceclaim", re.IGNORECASE)
Refused = Literal["pod", "worker", "claim"]
"""A `pod` is one that an owner creates, a `worker` one that a running pod creates, and a `claim` is a pod's own."""


class StandingRefusal(NamedTuple):
    message: Message
    of: Refused


def standing_refusal(found: Gathered, graph: OwnerGraph, is_deleted: bool, now: float) -> StandingRefusal | None:
    superseded = found.superseded
    current = (owner for owner in found.owners if owner.meta.uid not in superseded)
    refusals = [StandingRefusal(owner.refusal, "pod") for owner in current if owner.refusal]
    if found.events and not is_deleted:
        refusals += _in_events(found, graph, now)
    return max(refusals, key=lambda refusal: (refusal.message.time, refusal.message.text), default=None)


def _in_events(found: Gathered, graph: OwnerGraph, now: float) -> Iterator[StandingRefusal]:
    """Nothing announces the end of a refusal, so one counts only if nothing was created or edited after it."""
    events = [event for event in found.events if event.is_refusal]
    if not events:
        return
    children = [*found.pods, *graph.children(found.ref.uid).values()]
    since = max((child.meta.created for child in children if isinstance(child, Pod | Owner)), default=0)
    since = max(since, found.top.edited if found.top else now - REFUSAL_LIFETIME + 1)
    superseded = found.superseded
    for event in events:
        if event.meta.owner and event.meta.owner.uid in superseded:
            continue
        about = graph.records.get(event.meta.owner.uid) if event.meta.owner else None
        if event.time >= since and (refused := _what_is_refused(event, about)):
            yield StandingRefusal(Message("Kubernetes", event.text, event.time), refused)


def _what_is_refused(event: Event, about: Stored | None) -> Refused | None:
    if not isinstance(about, Pod):
        return "pod"
    if not about.live or about.meta.deleting:
        return None
    if is_of_a_pod(event.text):
        return "worker" if about.phase == "Running" else None
    has_moved_on = about.unschedulable is not None and not _NAMES_A_CLAIM.search(about.unschedulable.text)
    return None if about.node or has_moved_on else "claim"


def lowered_as_refused(shape: Shape, standing: StandingRefusal) -> Shape:
    """A webhook that overcommits the nodes cuts a pod's requests before a quota sees them."""
    refusal = parse_refusal(standing.message.text)
    if not refusal or standing.of != "pod" or shape.whole_pod or shape.overhead:
        return shape
    asked = {key.removeprefix("requests."): amount for key, amount in refusal.requested.items()}
    lowered = {name: asked[name] for name in ("cpu", "memory") if 0 < asked.get(name, 0) < shape.requests.get(name, 0)}
    return shape.changed(whole_pod=Container("", lowered, {})) if lowered else shape
