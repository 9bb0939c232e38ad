"""Files as people save them, down to the Kubernetes objects in them."""

import gzip
import io
import json
import os
import re
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import yaml

from ktop.kube.errors import KtopError
from ktop.kube.meta import Wire
from ktop.kube.yaml_text import MAX_DEPTH, load_yaml, yaml_fault

MAX_BYTES = 2 << 30
_CHUNK = 1 << 22
_GZIP_MAGIC = b"\x1f\x8b"
_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
_HOW_TO_DUMP = "Save one with `kubectl get ... -o json` or `ktop record`."


class InputFile:
    """A path or `-` that can be read more than once."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        self._path = Path(path)
        with self._explained():
            if path == "-":
                self._keep_copy(sys.stdin.buffer)
            elif not stat.S_ISREG(self._path.stat().st_mode):
                with self._path.open("rb") as pipe:
                    self._keep_copy(pipe)

    def _keep_copy(self, pipe: IO[bytes]) -> None:
        self._copy = tempfile.NamedTemporaryFile(prefix="ktop-")  # noqa: SIM115 - lives as long as this object
        self._path = Path(self._copy.name)
        while chunk := pipe.read(_CHUNK):
            self._copy.write(chunk)
            self._check_size(self._copy.tell())
        self._copy.flush()

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise KtopError(f"{self.name}: larger than the limit of {MAX_BYTES >> 30} GiB. Dump fewer namespaces.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise KtopError(f"{self.name}: not UTF-8 or UTF-16 text ({error}). Save it again as UTF-8.") from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise KtopError(f"{self.name}: damaged gzip data ({error}). Copy the file again.") from None
        except OSError as error:
            raise KtopError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None

    @contextmanager
    def raw(self) -> Iterator[io.BufferedReader]:
        """The bytes as they are stored: seekable, not decompressed and not decoded."""
        with self._explained(), self._path.open("rb") as file:
            yield file

    @contextmanager
    def _bytes(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        with self.raw() as file, ExitStack() as stack:
            yield stack.enter_context(gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == _GZIP_MAGIC else file

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self._bytes() as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))

    def read(self) -> str:
        with self._bytes() as file:
            # Measured before any of it is kept, so that refusing a huge file costs no memory.
            self._check_size(file.seek(MAX_BYTES + 1) if isinstance(file, gzip.GzipFile) else file.seek(0, io.SEEK_END))
        with self.open() as text:
            return text.read()


def input_files(paths: Sequence[str]) -> list[InputFile]:
    """The files that `-f` names. A directory stands for the JSON and YAML files in it and below it."""
    files: list[InputFile] = []
    for path in paths:
        if path != "-" and os.path.isdir(path):
            files.extend(InputFile(found) for found in _files_in(path))
        else:
            files.append(InputFile(path))
    return files


def _files_in(directory: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise KtopError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    found = []
    for parent, subdirectories, names in os.walk(directory, onerror=refuse):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        for name in names:
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(_SUFFIXES):
                found.append(os.path.join(parent, name))
    if not found:
        raise KtopError(f"{directory} has no .json, .jsonl, .yaml or .yml files. {_HOW_TO_DUMP}")
    return sorted(found)


class Envelope(Wire):
    """Enough of a document to tell an object from a list or a watch event."""

    api_version: str | None = None
    kind: str | None = None
    items: msgspec.Raw = msgspec.Raw(b"null")
    type: Any = None
    object: msgspec.Raw = msgspec.Raw(b"null")


class Document(NamedTuple):
    api_version: str
    kind: str
    raw: msgspec.Raw
    deleted: bool = False


def documents(file: InputFile) -> Iterator[Document]:
    text, number = file.read(), 0
    try:
        looks_like_json = re.match(r'\s*(\[\s*)?\{\s*["}]', text)
        found = _json_documents(file.name, text.encode()) if looks_like_json else _yaml_documents(file.name, text)
        del text
        for number, raw in enumerate(found, 1):
            try:
                yield from objects_in(raw)
            except (ValueError, msgspec.ValidationError) as error:
                raise KtopError(
                    f"{file.name}, document {number}: not a Kubernetes object ({error}). {_HOW_TO_DUMP}"
                ) from None
    except RecursionError:
        raise KtopError(f"{file.name}: nested deeper than the limit of {MAX_DEPTH} levels. {_HOW_TO_DUMP}") from None
    if not number:
        raise KtopError(f"{file.name} is empty. {_HOW_TO_DUMP}")


def objects_in(raw: msgspec.Raw, api_version: str = "", kind: str = "") -> Iterator[Document]:
    """The items of a typed list carry no kind of their own, so they inherit one."""
    envelope = (
        Envelope(kind="List", items=raw) if memoryview(raw)[0] == ord("[") else msgspec.json.decode(raw, type=Envelope)
    )
    api_version, kind = envelope.api_version or api_version, envelope.kind or kind
    if kind.endswith("List"):
        for item in msgspec.json.decode(envelope.items, type=list[msgspec.Raw] | None) or ():
            yield from objects_in(item, api_version, kind.removesuffix("List"))
    elif kind:
        yield Document(api_version, kind, raw)
    elif envelope.type in ("ADDED", "MODIFIED", "DELETED"):
        for document in objects_in(envelope.object):
            yield document._replace(deleted=envelope.type == "DELETED")
    elif envelope.type not in ("BOOKMARK", "ERROR") and msgspec.json.decode(raw):
        raise ValueError("it has no kind")


def _json_documents(name: str, data: bytes) -> Iterator[msgspec.Raw]:
    view, start = memoryview(data), 0
    while start < len(data):
        end = len(data)
        try:
            raw = msgspec.json.decode(view[start:], type=msgspec.Raw)
        except msgspec.DecodeError as error:
            # msgspec reads one document, and says where whatever follows it begins.
            cause, _, place = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
            end = start + int(place.rstrip(")")) - 1 if place else end
            if cause != "trailing characters":
                line = data.count(b"\n", 0, end + 1) + 1
                raise KtopError(f"{name}, line {line}: invalid JSON: {cause}. Fix it, or save it again.") from None
            raw = msgspec.json.decode(view[start:end], type=msgspec.Raw)
        yield raw
        start = end
        if separator := re.compile(rb"(?:---\s*)+").match(data, start):
            start = separator.end()


def _yaml_documents(name: str, text: str) -> Iterator[msgspec.Raw]:
    try:
        for document in load_yaml(_separated(text)):
            if document is not None:
                yield msgspec.Raw(msgspec.json.encode(document))
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise KtopError(f"{name}{yaml_fault(error)}. Fix it, or save it again.") from None


def _separated(text: str) -> str:
    """`kubectl get -o yaml >> file` writes no `---`, and YAML would silently keep only the last dump."""
    lines, keys = text.split("\n"), set[str]()
    for number, line in enumerate(lines):
        if line.startswith("---"):
            keys.clear()
        elif line.startswith(("apiVersion:", "object:", "type:")):
            if (key := line.partition(":")[0]) in keys:
                keys.clear()
                lines[number] = f"---\n{line}"
            keys.add(key)
    return "\n".join(lines)
