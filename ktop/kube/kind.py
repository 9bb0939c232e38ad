"""How a kind of object is declared, and how well ktop can see it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from ktop.kube.meta import Meta, Record, Stored

R = TypeVar("R", bound=Stored)
Phase = Literal["loading", "synced", "stale", "forbidden", "absent"]


class Whereabouts(Record):
    """How to find the one object of a kind that an installer has put outside the kind's home."""

    label_selector: str
    name_part: str
    """Tells it from the other objects with those labels."""
    usual_name: str
    """For an installer that does not label it."""
    other_homes: tuple[str, ...] = ()
    """Namespaces to try for a user who may not search the whole cluster."""


@dataclass(frozen=True, eq=False)
class Kind(Generic[R]):
    group: str
    name: str
    plural: str
    wire: type
    read: Callable[[Any, Meta], R | None]
    """Makes the record, or None for an object of no interest. Raises ValueError for a malformed one."""
    gives: str
    """What users lose when they may not read it."""
    namespaced: bool = True
    versions: tuple[str, ...] = ()
    """The API versions that `read` understands, best first; with none, the server's preferred one."""
    indexes: Mapping[str, Callable[[R], Hashable]] = field(default_factory=dict)
    role: Literal["part", "defaults", "other"] = "other"
    """A `part` belongs to a job through its owner; `defaults` change how every job in reach is sized."""
    access: Literal["watch", "poll", "manifest"] = "watch"
    bulky: bool = False
    """Listed after the queues, and only for the namespaces that matter when one job is asked about."""
    field_selector: str = ""
    home: str = ""
    """The one namespace where it is looked for, unless its whereabouts lead to another."""
    whereabouts: Whereabouts | None = None
    only_with: str = ""
    """An API group without which it is of no use."""
    short_names: tuple[str, ...] = ()
    """As kubectl accepts them."""
    noun: str = ""
    """What users call it, for a kind that jobs refer to by name."""
    optional: bool = False
    """Hardly any verdict needs it, so ktop does not warn that it cannot be read."""
    unknown_to_old_recordings: bool = False
    """It belongs to a system that earlier releases did not read, so its lack in a recording is nothing to warn of."""
    refers_to: Callable[[R], Iterable[str]] = lambda record: ()
    """Kinds that must exist if this record does: a dump that lacks them is incomplete, not empty."""

    @cached_property
    def resource(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def key(self) -> str:
        return f"{self.home}/{self.resource}" if self.home else self.resource


class KindState(Record, omit_defaults=True):
    phase: Phase
    reason: str = ""
    since: float = 0
    """When a stale kind was last known to be current; 0 if it never was."""
    namespaces: tuple[str, ...] | None = None
    """Where it is read; None is everywhere."""
    polled: bool = False
    assumed: bool = False
    """A file does not say how much of the cluster it holds."""
    none_in_file: bool = False
    """A file has no object of the kind, which is taken as empty although it may have been left out."""
    home: str = ""
    """The namespace where it was found, if that is not the kind's own home."""

    @property
    def has_data(self) -> bool:
        return self.phase in ("synced", "absent") or (self.phase == "stale" and self.since > 0)


LOADING = KindState("loading")
SYNCED = KindState("synced")
ABSENT = KindState("absent")
FORBIDDEN = KindState("forbidden", "forbidden")
