"""From a dump or a manifest, in JSON or YAML, to the Kubernetes objects in it."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import yaml

from ktop.kube.errors import KtopError
from ktop.kube.meta import Wire
from ktop.kube.yaml_text import MAX_DEPTH, load_yaml, yaml_as_json, yaml_fault
from ktop.sources.dump_text import read_dump
from ktop.sources.input_file import HOW_TO_DUMP, InputFile, input_files

__all__ = ["Document", "InputFile", "TypedList", "documents", "input_files", "load_yaml", "objects_in", "yaml_fault"]

_START_OF_JSON = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_SEPARATORS = re.compile(rb"(?:---\s*)*")


class Document(NamedTuple):
    api_version: str
    kind: str
    raw: msgspec.Raw
    deleted: bool = False


class TypedList(NamedTuple):
    """A list such as a `PodList`, which shows that its kind was asked for even when it is empty."""

    api_version: str
    kind: str
    """The kind of its items, such as `Pod`."""
    namespaces: frozenset[str]
    """Those of its items. A list does not say which namespace it was asked for, so an empty one has none."""


OnList = Callable[[TypedList], None]


class _Envelope(Wire):
    """Enough of a document to tell an object from a list or a watch event."""

    api_version: str | None = None
    kind: str | None = None
    items: msgspec.Raw = msgspec.Raw()
    type: Any = None
    object: msgspec.Raw = msgspec.Raw(b"null")


class _Namespace(Wire):
    namespace: Any = None


class _Item(Wire):
    metadata: _Namespace | None = None


def documents(file: InputFile, on_list: OnList | None = None) -> Iterator[Document]:
    """The objects in a file. `on_list` is called for each typed list, before its items are yielded."""
    number = 0
    try:
        for number, raw in enumerate(_top_level_documents(file), 1):
            try:
                yield from objects_in(raw, on_list=on_list)
            except (ValueError, msgspec.ValidationError) as error:
                raise KtopError(
                    f"{file.name}, document {number}: not a Kubernetes object ({error}). {HOW_TO_DUMP}"
                ) from None
    except RecursionError:
        raise KtopError(f"{file.name}: nested deeper than the limit of {MAX_DEPTH} levels. {HOW_TO_DUMP}") from None
    if not number:
        raise KtopError(f"{file.name} is empty. {HOW_TO_DUMP}")


def objects_in(
    raw: msgspec.Raw, api_version: str = "", kind: str = "", on_list: OnList | None = None
) -> Iterator[Document]:
    """The items of a typed list carry no kind of their own, so they inherit one."""
    envelope = _envelope_of(raw)
    api_version = envelope.api_version or api_version
    kind = envelope.kind or kind
    # A custom kind may have a name such as AccessList without being a list.
    if kind.endswith("List") and envelope.items:
        item_kind = kind.removesuffix("List")
        items = msgspec.json.decode(envelope.items, type=list[msgspec.Raw] | None) or []
        if item_kind and on_list:
            on_list(TypedList(api_version, item_kind, _namespaces_of(items)))
        for item in items:
            yield from objects_in(item, api_version, item_kind, on_list)
    elif kind == "List":
        raise ValueError("it is a List with no `items`")
    elif kind:
        yield Document(api_version, kind, raw)
    elif envelope.type in ("ADDED", "MODIFIED", "DELETED"):
        for document in objects_in(envelope.object):
            yield document._replace(deleted=envelope.type == "DELETED")
    elif envelope.type not in ("BOOKMARK", "ERROR") and msgspec.json.decode(raw):
        raise ValueError("it has no kind")


def _envelope_of(raw: msgspec.Raw) -> _Envelope:
    first_character = chr(memoryview(raw)[0])
    if first_character == '"':
        raise ValueError("it is plain text, not `key: value` lines with an ordinary space after each colon")
    if first_character == "[":
        return _Envelope(kind="List", items=raw)
    return msgspec.json.decode(raw, type=_Envelope)


def _namespaces_of(items: list[msgspec.Raw]) -> frozenset[str]:
    namespaces = set()
    for item in items:
        try:
            metadata = msgspec.json.decode(item, type=_Item).metadata
        except msgspec.ValidationError:
            continue  # It is reported as malformed when it is decoded in full.
        if metadata and metadata.namespace:
            namespaces.add(str(metadata.namespace))
    return frozenset(namespaces)


def _top_level_documents(file: InputFile) -> Iterator[msgspec.Raw]:
    data = read_dump(file)
    if _START_OF_JSON.match(data):
        return _json_documents(file.name, data)
    return _yaml_documents(file.name, data)


def _json_documents(name: str, data: bytes) -> Iterator[msgspec.Raw]:
    view, start = memoryview(data), 0
    while start < len(data):
        end = len(data)
        try:
            raw = msgspec.json.decode(view[start:], type=msgspec.Raw)
        except msgspec.DecodeError as error:
            # msgspec reads one document, and says where whatever follows it begins.
            cause, _, place = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
            if place:
                end = start + int(place.rstrip(")")) - 1
            if cause != "trailing characters":
                raise KtopError(
                    f"{name}, line {_line_at(data, end + 1)}: invalid JSON: {cause}. Fix it, or save it again."
                ) from None
            raw = msgspec.json.decode(view[start:end], type=msgspec.Raw)
        yield raw
        start = end
        if separators := _SEPARATORS.match(data, start):
            start = separators.end()


def _yaml_documents(name: str, data: bytes) -> Iterator[msgspec.Raw]:
    try:
        yield from yaml_as_json(data)
    except yaml.reader.ReaderError as error:
        # For a character that YAML forbids, libyaml gives the offset and no line.
        line = _line_at(data, error.position)
        raise KtopError(f"{name}, line {line}: invalid YAML: {error.reason}. Fix it, or save it again.") from None
    except yaml.YAMLError as error:
        raise KtopError(f"{name}{yaml_fault(error)}. Fix it, or save it again.") from None


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1
