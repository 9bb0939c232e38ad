"""Bytes into records. One malformed object never takes down its neighbours."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar, cast

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.event import EVENTS, KUBERNETES_EVENTS, Event, EventFilter
from ktop.kube.kind import Kind
from ktop.kube.meta import Object, Wire, read_meta
from ktop.sources.bodies import body_of
from ktop.sources.stream import Delete, Put

T = TypeVar("T")
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError)
_DEEPEST = 100
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{}]')


class ListMeta(Wire):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class NotAListError(KtopError):
    def __init__(self) -> None:
        super().__init__("the answer is not a Kubernetes list")


class Page(msgspec.Struct, Generic[T]):
    kind: str = ""
    metadata: ListMeta = msgspec.field(default_factory=ListMeta)
    items: list[T] | None = None

    def __post_init__(self) -> None:
        """A gateway may answer 200 with any JSON, so an answer without objects must say that it is a list."""
        # A CRD may give its list any kind, and some APIs write null for no items.
        says_so = self.kind.endswith("List") or (self.kind != "" and self.items is not None)
        if not self.items and not says_so:
            raise NotAListError


class Identity(Wire):
    """The fields take any type, so that even a malformed object can be named."""

    name: Any = ""
    namespace: Any = ""
    resource_version: Any = ""


class Identified(Wire):
    metadata: Identity = msgspec.field(default_factory=Identity)


@cache
def _decoder(wire: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(wire)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def shallow(data: bytes) -> bytes:
    """With null for whatever is nested too deeply to decode. The API server stores it, and no field in use is there."""
    kept: list[bytes] = []
    keep_from = 0
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept.append(data[keep_from : token.start()])
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                keep_from = token.end()
            depth -= 1
    is_cut_short = depth >= _DEEPEST
    kept.append(b"" if is_cut_short else data[keep_from:])
    return b"null".join(kept)


def decode(raw: bytes | msgspec.Raw, wire: type[T]) -> T:
    try:
        return _leniently(raw, wire)
    except RecursionError:
        return _leniently(shallow(bytes(raw)), wire)


def _leniently(raw: bytes | msgspec.Raw, wire: type[T]) -> T:
    """As in Kubernetes, a null field is an absent one, and 2.0 is a whole number."""
    try:
        decoded: T = _decoder(cast(Hashable, wire)).decode(raw)
    except msgspec.ValidationError:
        return msgspec.convert(_without_nulls(msgspec.json.decode(raw)), wire, strict=False)
    return decoded


def decode_page(body: bytes, item: type[T]) -> Page[T]:
    try:
        return decode(body, Page[item])  # type: ignore[valid-type]
    except UNDECODABLE:
        raise NotAListError from None


def identify(raw: bytes | msgspec.Raw) -> Identity:
    try:
        return decode(raw, Identified).metadata
    except UNDECODABLE:
        return Identity()


class Decoder:
    def __init__(
        self,
        kinds: Iterable[Kind[Any]],
        keeps_annotation: Callable[[str], bool],
        events: EventFilter = KUBERNETES_EVENTS,
    ) -> None:
        self._events = events
        self.kinds = tuple(kinds)
        self.keeps_annotation = lru_cache(maxsize=1024)(keeps_annotation)
        self._by_name: defaultdict[tuple[str, str], list[Kind[Any]]] = defaultdict(list)
        for kind in self.kinds:
            self._by_name[kind.group, kind.name].append(kind)

    def kinds_named(self, group: str, name: str) -> Sequence[Kind[Any]]:
        if group == "events.k8s.io":
            # Kubernetes serves the same Events under the core group.
            group = ""
        return self._by_name.get((group, name), ())

    def field_selector(self, kind: Kind[Any]) -> str:
        return self._events.field_selector if kind is EVENTS else kind.field_selector

    def page(self, kind: Kind[Any], body: bytes) -> "Page[Object] | Page[msgspec.Raw]":
        """If any object is malformed, all are left undecoded, so that `change` can read them one by one."""
        try:
            page: Page[Object] = _decoder(Page[kind.wire]).decode(body)  # type: ignore[name-defined]
        except (*UNDECODABLE, RecursionError):
            return decode_page(body, msgspec.Raw)
        return page

    def change(self, kind: Kind[Any], item: Object | msgspec.Raw) -> Put | Delete:
        """An object that is malformed or of no interest is a Delete, since an earlier version may be in the store."""
        try:
            wire: Object = item if isinstance(item, Object) else decode(item, kind.wire)
            meta = wire.metadata
            if meta.annotations:
                meta.annotations = {key: value for key, value in meta.annotations.items() if self.keeps_annotation(key)}
            record = kind.read(wire, read_meta(meta, kind.key))
        except (ValueError, OverflowError, msgspec.ValidationError) as error:
            named = item.metadata if isinstance(item, Object) else identify(item)
            return Delete(kind, str(named.namespace), str(named.name), malformed=str(error))
        if isinstance(record, Event) and not self._events.keeps(record):
            record = None
        return Put(kind, record, wire, body_of(kind, wire)) if record else Delete(kind, meta.namespace, meta.name)
