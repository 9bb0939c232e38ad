"""What is kept of an object's JSON, so that a what-if can patch it and read it again.

Only the fields that ktop reads are kept, compressed. The metadata is left out, since the record has it.
"""

import zlib
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from ktop.kube.dra.claims import RESOURCE_CLAIMS
from ktop.kube.dra.slices import RESOURCE_SLICES
from ktop.kube.event import EVENTS
from ktop.kube.kind import Kind
from ktop.kube.meta import RECENT, Meta, Object, ObjectMeta, rfc3339
from ktop.kube.patches import Document
from ktop.kube.pod import PodObject

_NO_METADATA = ObjectMeta()
_encode = msgspec.json.Encoder().encode


def body_of(kind: Kind[Any], wire: Object) -> bytes:
    """Empty for what is never patched: what only controllers write, and the pods that an owner makes."""
    if kind in (EVENTS, RESOURCE_SLICES, RESOURCE_CLAIMS) or kind.access == "poll":
        return b""
    left_out: dict[str, Any] = {"metadata": _NO_METADATA}
    if isinstance(wire, PodObject):
        if wire.metadata.owner_references:
            return b""
        left_out["spec"] = replace(wire.spec, node_name="")
    if kind.role == "part" and hasattr(wire, "status"):
        left_out["status"] = None  # A job that is patched starts afresh.
    return _compressed(_encode(replace(wire, **left_out)))


@lru_cache(maxsize=RECENT)
def _compressed(text: bytes) -> bytes:
    """The cache lets equal objects, such as the Workloads of a sweep, share one copy."""
    return zlib.compress(text, level=1)


def document_of(kind: Kind[Any], meta: Meta, body: bytes) -> Document:
    """With every default written out, so that a patch finds a field whether or not the object stated it."""
    stated = {name: value for name, value in msgspec.json.decode(zlib.decompress(body)).items() if value is not None}
    document: Document = _with_defaults(msgspec.convert(stated, kind.wire, strict=False))
    document["metadata"] = {
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
        "creationTimestamp": rfc3339(meta.created),
        "labels": dict(meta.labels),
        "annotations": dict(meta.annotations),
    }
    return document


def _with_defaults(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        named = ((name, getattr(value, field)) for field, name in _names_in(type(value)))
        return {name: _with_defaults(item) for name, item in named if item is not None}
    if isinstance(value, dict):
        return {name: _with_defaults(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_defaults(item) for item in value]
    return msgspec.to_builtins(value)


@cache
def _names_in(wire: type[msgspec.Struct]) -> list[tuple[str, str]]:
    """Each field's name in Python and in JSON."""
    return [(field.name, field.encode_name) for field in fields(wire)]
