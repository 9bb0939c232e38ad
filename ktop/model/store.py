"""Every object that ktop knows, with its indexes and how current each kind is."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple, TypeVar

from ktop.kube.kind import LOADING, SYNCED, Kind, KindState, R
from ktop.kube.meta import Stored

T = TypeVar("T")
Key = tuple[str, str]


class Edit(NamedTuple):
    kind: Kind[Any]
    old: Any
    new: Any

    @property
    def record(self) -> Any:
        """The new object, or the old one if it was deleted."""
        return self.new or self.old


class _Bucket(dict[Key, Any]):
    __slots__ = ("summary",)

    def __init__(self) -> None:
        self.summary: Any = None

    def fork(self) -> "_Bucket":
        fork = _Bucket()
        fork.update(self)
        fork.summary = self.summary
        return fork


class Store:
    def __init__(self, kinds: Iterable[Kind[Any]]) -> None:
        self.kinds = tuple(kind for kind in kinds if kind.access != "manifest")
        self.states = {kind: LOADING if kind.access == "watch" else SYNCED for kind in self.kinds}
        self.malformed: dict[tuple[Kind[Any], Key], str] = {}
        self._objects: dict[Kind[Any], dict[Key, Any]] = {kind: {} for kind in self.kinds}
        self._indexes: dict[tuple[Kind[Any], str], dict[Hashable, _Bucket]] = {
            (kind, index): {} for kind in self.kinds for index in kind.indexes
        }

    def fork(self) -> "Store":
        """A copy that shares the records, which are immutable."""
        fork = copy(self)
        fork.states = dict(self.states)
        fork.malformed = dict(self.malformed)
        fork._objects = {kind: dict(objects) for kind, objects in self._objects.items()}
        fork._indexes = {
            index: {value: bucket.fork() for value, bucket in buckets.items()}
            for index, buckets in self._indexes.items()
        }
        return fork

    def replace(self, kind: Kind[Any], key: Key, record: Stored | None) -> Edit | None:
        """Stores or removes an object. A change that leaves it equal is dropped."""
        objects = self._objects[kind]
        old = objects.get(key)
        if old == record:
            return None
        if record is None:
            del objects[key]
        else:
            objects[key] = record
        for index, value_of in kind.indexes.items():
            buckets = self._indexes[kind, index]
            if old and (value := value_of(old)) is not None:
                del buckets[value][key]
                buckets[value].summary = None
                if not buckets[value]:
                    del buckets[value]
            if record and (value := value_of(record)) is not None:
                bucket = buckets[value] if value in buckets else buckets.setdefault(value, _Bucket())
                bucket[key] = record
                bucket.summary = None
        return Edit(kind, old, record)

    def mark_malformed(self, kind: Kind[Any], key: Key, fault: str) -> bool:
        """An empty fault clears the mark. Returns whether it came or went."""
        was_marked = bool(self.malformed.pop((kind, key), ""))
        if fault:
            self.malformed[kind, key] = fault
        return was_marked != bool(fault)

    def describe_malformed(self) -> list[str]:
        return sorted(
            f"{kind.name} {'/'.join(filter(None, key))}: {why}" for (kind, key), why in self.malformed.items()
        )

    def keys(self, kind: Kind[Any]) -> Iterator[Key]:
        yield from self._objects[kind]
        yield from (key for of, key in self.malformed if of is kind)

    def get(self, kind: Kind[R], name: str, namespace: str = "") -> R | None:
        return self._objects[kind].get((namespace, name))

    def all(self, kind: Kind[R]) -> Collection[R]:
        return self._objects[kind].values()

    def find(self, kind: Kind[R], index: str, value: Hashable) -> list[R]:
        """In order of namespace and name, so that results never depend on the order of arrival."""
        bucket = self._indexes[kind, index].get(value)
        return [bucket[key] for key in sorted(bucket)] if bucket else []

    def has(self, kind: Kind[Any], index: str, value: Hashable) -> bool:
        return value in self._indexes[kind, index]

    def summarise(self, kind: Kind[R], index: str, value: Hashable, summary: Callable[[Iterable[R]], T]) -> T:
        """Remembered until one of those objects changes. An index has one summary."""
        if not (bucket := self._indexes[kind, index].get(value)):
            return summary(())
        if bucket.summary is None:
            bucket.summary = summary(bucket.values())
        remembered: T = bucket.summary
        return remembered

    def has_all(self, kind: Kind[Any]) -> bool:
        """Whether its objects outweigh a status that a stopped controller no longer updates."""
        return self.knows(kind) and not self.states[kind].assumed and not any(of is kind for of, _ in self.malformed)

    def has_seen(self, kind: Kind[Any], namespace: str | None = None) -> bool:
        """As `knows`, but not for a kind that is merely assumed to be empty because a file has none of it."""
        return self.knows(kind, namespace) and not self.states[kind].none_in_file

    def knows(self, kind: Kind[Any], namespace: str | None = None) -> bool:
        """Whether the absence of an object means that it does not exist: in one namespace, or anywhere."""
        state: KindState = self.states[kind]
        if not state.has_data or (state.namespaces is not None and namespace not in state.namespaces):
            return False
        # A settings object that could not be read is as unknown as one that may not be.
        return kind.bulky or not any(of is kind and namespace in (None, key[0]) for of, key in self.malformed)
