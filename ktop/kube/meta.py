"""What every object has. `Wire` structs mirror the JSON; `Record`s are what ktop keeps of them."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Protocol, TypeVar, cast, dataclass_transform

import msgspec

Timestamp = Annotated[datetime, msgspec.Meta(tz=True)] | None
Labels = Mapping[str, str]
T = TypeVar("T")
# Siblings arrive together and repeat their values, so small caches let them share one copy. Where every job differs,
# larger ones would only fill with what has been deleted.
RECENT = 256


class Wire(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Declares only the fields in use: the rest is never decoded, and so never recorded."""


@dataclass_transform(frozen_default=True)
class Record(msgspec.Struct, frozen=True, gc=False):
    """Immutable, and compared by value."""


class FrozenWire(Record, rename="camel", omit_defaults=True):
    """A piece of JSON that is kept as it is."""


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Wire):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Timestamp = None
    deletion_timestamp: Timestamp = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()


class ManagedField(Wire):
    time: Timestamp = None
    subresource: str = ""


class TrackedMeta(ObjectMeta):
    """For objects whose last write matters. That of a queue is the only trace that a deleted holder leaves."""

    managed_fields: tuple[ManagedField, ...] = ()

    @property
    def changed(self) -> float:
        return max(seconds(self.creation_timestamp), 0, *(seconds(field.time) for field in self.managed_fields))

    @property
    def edited(self) -> float:
        """When anything but its status or scale was last written; 0 in kubectl's output, which leaves that out."""
        return max((seconds(field.time) for field in self.managed_fields if not field.subresource), default=0)


class Object(Wire):
    metadata: ObjectMeta


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Timestamp = None

    @property
    def time(self) -> float:
        return seconds(self.last_transition_time)


class Ref(Record):
    uid: str
    group: str
    kind: str
    name: str
    is_pod_group: bool = False
    """It stands for ownerless pods that a queueing system or a launcher makes one job, and need not be an object."""


class Meta(Record):
    namespace: str
    name: str
    uid: str
    created: float = 0
    labels: Labels = {}
    annotations: Labels = {}
    owner: Ref | None = None
    deleting: bool = False
    prefix: str = ""

    def tag(self, key: str) -> str:
        return self.labels.get(key) or self.annotations.get(key, "")


class Stored(Protocol):
    @property
    def meta(self) -> Meta: ...


class Named(Record):
    """An object of which only the metadata matters."""

    meta: Meta


class Message(Record):
    """What a controller said, verbatim."""

    author: str
    text: str
    time: float


def latest(messages: Iterable[Message | None]) -> Message | None:
    return max(filter(None, messages), key=lambda message: (message.time, message.text), default=None)


@lru_cache(maxsize=RECENT)
def seconds(time: datetime | None) -> float:
    """The cache lets pods that were made in one second share the number."""
    return time.timestamp() if time else 0


def rfc3339(time: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def count_in(annotation: str) -> int | None:
    """Anyone may write an annotation, and Python refuses to convert a very long number."""
    return int(annotation) if annotation.isdecimal() and len(annotation) <= len(str(2**31)) else None


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def true_condition(conditions: Iterable[Condition], *types: str) -> Condition | None:
    for condition in conditions:
        if condition.type in types and condition.status == "True":
            return condition
    return None


class _Identity(Protocol):
    def __call__(self, value: T, /) -> T: ...


shared = cast("_Identity", lru_cache(maxsize=4 * RECENT, typed=True)(lambda value: value))


@lru_cache(maxsize=RECENT)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return dict(pairs)


@lru_cache(maxsize=RECENT)
def reference(uid: str, api_version: str, kind: str, name: str) -> Ref:
    return Ref(uid, shared(group_of(api_version)), shared(kind), name)


def _controller_first_and_pods_last(owner: OwnerReference) -> tuple[bool, bool]:
    return not owner.controller, owner.kind == "Pod"


def read_meta(wire: ObjectMeta, kind: str) -> Meta:
    owner = None
    if owners := wire.owner_references:
        chosen = owners[0] if len(owners) == 1 else min(owners, key=_controller_first_and_pods_last)
        owner = reference(chosen.uid, chosen.api_version, chosen.kind, chosen.name)
    return Meta(
        namespace=shared(wire.namespace),
        name=wire.name,
        uid=wire.uid or f"{kind}/{wire.namespace}/{wire.name}",
        created=seconds(wire.creation_timestamp),
        labels=_shared_labels(tuple(wire.labels.items())),
        annotations=_shared_labels(tuple(wire.annotations.items())),
        owner=owner,
        deleting=wire.deletion_timestamp is not None,
        prefix=shared(wire.generate_name),
    )
