"""YAML from people and clusters, read as kubectl reads it and within limits.

libyaml parses, and kubectl's parser is a port of it, so the two agree on syntax. Values are built here straight from
its events. PyYAML's own loader would first build a tree of nodes for the whole document, which takes over 40 times the
size of the file, and would meet the limits on depth and aliases only afterwards.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from ktop.kube.yaml_scalars import json_key, json_number, read_plain, read_tagged

MAX_DEPTH = 200
MAX_ALIASED_NODES = 1_000_000
_CHARACTERS_PER_NODE = 64
_MERGE_TAG = "tag:yaml.org,2002:merge"
_STILL_OPEN = object()
# The keys that an object or a watch event begins with.
_FIRST_KEYS = ("apiVersion", "kind", "object", "type")


def yaml_fault(error: Exception) -> str:
    """The place and the cause, without the offending text, which may be a credential."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f", line {error.problem_mark.line + 1}: invalid YAML: {error.problem}"
    return f": invalid YAML: {str(error).splitlines()[0]}"


def load_yaml(text: str) -> list[Any]:
    """Every document, as JSON's types. Raises `yaml.YAMLError`."""
    return list(_Reader(text).documents())


def yaml_as_json(text: bytes) -> Iterator[msgspec.Raw]:
    """Every document of a dump or manifest that is not empty, as JSON. Raises `yaml.YAMLError`."""
    for document in _DumpReader(text).documents():
        if document is not None:
            yield _as_json(document)


def _as_json(value: Any) -> msgspec.Raw:
    # The copy has the exact size, while the encoder's buffer has room to spare.
    return msgspec.Raw(memoryview(msgspec.json.encode(value))).copy()


def _fault(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Reader:
    """Each method is given the first event of a node, and takes the rest of that node from the parser.

    `depth` is the number of lists and mappings around the node.
    """

    def __init__(self, text: str | bytes) -> None:
        parser: Any = yaml.CBaseLoader(text)
        self._next_event = parser.get_event
        self._anchors: dict[str, Any] = {}
        self._aliased_nodes = 0

    def documents(self) -> Iterator[Any]:
        for event in iter(self._next_event, None):
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield from self._document(self._next_event())

    def _document(self, event: Any) -> Iterator[Any]:
        yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> Any:
        value = self._node(event, depth)
        if type(value) is not float:
            return value
        try:
            return json_number(value)
        except ValueError as error:
            raise _fault(str(error), event) from None

    def _key(self, event: Any, depth: int) -> str:
        key = self._node(event, depth)
        try:
            return json_key(key)
        except ValueError as error:
            raise _fault(str(error), event) from None

    def _node(self, event: Any, depth: int) -> Any:
        node: Any
        if type(event) is yaml.ScalarEvent:
            node = self._scalar(event)
        elif type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        else:
            node = self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any) -> Any:
        if event.tag is None:
            is_quoted_or_block = event.style
            return event.value if is_quoted_or_block else read_plain(event.value)
        try:
            return read_tagged(event.tag, event.value)
        except ValueError as error:
            raise _fault(str(error), event) from None

    def _collection(self, start: Any, depth: int) -> dict[str, Any] | list[Any]:
        if depth >= MAX_DEPTH:
            raise _fault(f"past the limit of {MAX_DEPTH} levels", start)
        if start.anchor:
            self._anchors[start.anchor] = _STILL_OPEN
        if type(start) is yaml.MappingStartEvent:
            return self._mapping(depth)
        return self._sequence(depth)

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._key(event, depth + 1)
            value = self._value(self._next_event(), depth + 1)
            if key == "<<" and _is_merge_key(event):
                _merge(mapping, value, event)
            else:
                mapping[key] = value
        return mapping

    def _alias(self, alias: Any, depth: int) -> Any:
        if alias.anchor not in self._anchors:
            raise _fault("found undefined alias; put a value that starts with * in quotes", alias)
        node = self._anchors[alias.anchor]
        self._count_aliased(node, depth, alias)
        return node

    def _count_aliased(self, node: Any, depth: int, alias: Any) -> None:
        """An alias costs nothing here, but it is written out in full as JSON, so a few lines can become gigabytes."""
        self._aliased_nodes += 1
        if isinstance(node, str):
            self._aliased_nodes += len(node) // _CHARACTERS_PER_NODE
        # An alias inside the node that it names would never end.
        if node is _STILL_OPEN or self._aliased_nodes > MAX_ALIASED_NODES:
            raise _fault(f"past the limit of {MAX_ALIASED_NODES:,} aliased nodes", alias)
        if isinstance(node, dict | list):
            if depth >= MAX_DEPTH:
                raise _fault(f"past the limit of {MAX_DEPTH} levels", alias)
            children = [*node, *node.values()] if isinstance(node, dict) else node
            for child in children:
                self._count_aliased(child, depth + 1, alias)


def _is_merge_key(event: Any) -> bool:
    """In quotes, `<<` is an ordinary key."""
    return type(event) is yaml.ScalarEvent and (event.implicit[0] or event.tag == _MERGE_TAG)


def _merge(mapping: dict[str, Any], value: Any, event: Any) -> None:
    """The first of several sources wins. As in kubectl, and unlike the specification, they replace keys above `<<`."""
    sources = value if isinstance(value, list) else [value]
    for source in reversed(sources):
        if not isinstance(source, dict):
            raise _fault("<< takes a mapping or a list of mappings", event)
        mapping.update(source)


class _DumpReader(_Reader):
    """Turns each item of a list into JSON as soon as it ends, so that only one object at a time is held as a tree."""

    def _document(self, event: Any) -> Iterator[Any]:
        if type(event) is yaml.MappingStartEvent and not event.anchor:
            yield from self._top_level_mappings()
        else:
            yield self._items(event, 0)

    def _top_level_mappings(self) -> Iterator[dict[str, Any]]:
        """`kubectl get -o yaml >> file` writes no `---`, and YAML would silently keep only the last dump."""
        previous: dict[str, Any] = {}
        mapping: dict[str, Any] = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._key(event, 1)
            if key in _FIRST_KEYS and key in mapping and _is_whole(mapping):
                if previous:
                    yield previous
                previous, mapping = mapping, {}
            if key == "items":
                mapping[key] = self._items(self._next_event(), 1)
            elif key == "<<" and _is_merge_key(event):
                _merge(mapping, self._value(self._next_event(), 1), event)
            else:
                mapping[key] = self._value(self._next_event(), 1)
        if previous and ("apiVersion" in mapping or _is_whole(mapping)):
            yield previous
            yield mapping
        else:
            # What is left is no object, so a key was only written twice. kubectl takes the last.
            yield previous | mapping

    def _items(self, start: Any, depth: int) -> Any:
        # A list with an anchor stays a tree, because an alias may need it later.
        if type(start) is not yaml.SequenceStartEvent or start.anchor:
            return self._value(start, depth)
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(_as_json(self._value(event, depth + 1)))
        return items


def _is_whole(mapping: dict[str, Any]) -> bool:
    """Whether it has the keys of an object, a list or a watch event."""
    if "kind" in mapping:
        return "metadata" in mapping or "items" in mapping
    return "type" in mapping and "object" in mapping
