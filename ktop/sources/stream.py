"""The changes that every source emits."""

from collections.abc import Callable, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple

from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import Object, Stored

NOT_RECORDED = "not recorded"
"""Why every kind is stale in a gap of a recording."""


class Put(NamedTuple):
    kind: Kind[Any]
    record: Stored
    wire: Object | None = None
    """The trimmed object that the record was read from, for the recorder."""
    body: bytes = b""
    """What is kept of that object for a what-if to patch. If empty, whatever was kept before still holds."""


class Delete(NamedTuple):
    kind: Kind[Any]
    namespace: str
    name: str
    malformed: str = ""
    """Why the object could not be read, when that is the reason it goes."""


class Prune(NamedTuple):
    """Ends a list: whatever it did not mention is gone."""

    kind: Kind[Any]
    namespace: str | None
    keep: AbstractSet[tuple[str, str]]


class SetState(NamedTuple):
    kind: Kind[Any]
    state: KindState


Change = Put | Delete | Prune | SetState
Sink = Callable[[Sequence[Change]], None]


class Moment(NamedTuple):
    time: float
    changes: Sequence[Change]
    after_gap: bool = False
    """Nothing was being recorded since the moment before."""


def key_of(change: Put | Delete) -> tuple[str, str]:
    named = change.record.meta if isinstance(change, Put) else change
    return named.namespace, named.name
