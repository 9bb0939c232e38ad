"""The recording format, which docs/formats.md describes: reading a line, and writing a file."""

import codecs
import fcntl
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

import msgspec

from ktop import __version__
from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import rfc3339
from ktop.sources.decode import Decoder
from ktop.sources.documents import Document, objects_in
from ktop.sources.input_file import InputFile
from ktop.sources.salvage import GZIP_WBITS, MAX_LINE, lines_of, pieces_of
from ktop.sources.stream import Change, Delete, Put, SetState

FORMAT_VERSION = 1
TICK_SECONDS = 30
GAP_SECONDS = 3 * TICK_SECONDS
_WATCH_EVENTS = ("ADDED", "MODIFIED", "DELETED")
LINE_TYPES = ("HEADER", "STATE", "TICK", *_WATCH_EVENTS)
# Damage makes the rest of a gzip member unreadable, so a new one begins after this much text.
GZIP_MEMBER_BYTES = 1 << 20
_LINE_START = re.compile(rb'\{"time": ?"[^"]*", ?"type":')
_SIGN_OF_A_HEADER = re.compile(rb'"type": ?"HEADER"|"format": ?"ktop-recording"|"kinds": ?\[')


class Line(msgspec.Struct):
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    type: str
    object: msgspec.Raw = msgspec.Raw(b"null")
    kind: str = ""
    state: KindState | None = None
    version: int = 0
    kinds: tuple[str, ...] = ()
    context: str = ""
    cluster: str = ""
    namespace: str = ""
    me: tuple[str, ...] = ()

    def documents(self) -> list[Document]:
        if self.type not in _WATCH_EVENTS:
            return []
        if self.type == "DELETED":
            return [document._replace(deleted=True) for document in objects_in(self.object)]
        return list(objects_in(self.object))


class Damage(NamedTuple):
    was_header: bool


_decode_line = msgspec.json.Decoder(Line).decode


def _whole(text: bytes) -> Line | None:
    if len(text) > MAX_LINE:
        return None
    try:
        line = _decode_line(text)
        # Decoding a line only skips over its object, so both the object's encoding and its kind are still unchecked.
        text.decode()
        line.documents()
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return line


def read_line(text: bytes) -> list[Line | Damage]:
    """Usually one entry. `cat` joins the line that a recorder died in to the first line of the next file."""
    if line := _whole(text):
        return [line]
    starts = [0, *(match.start() for match in _LINE_START.finditer(text, 1))]
    entries: list[Line | Damage] = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        part = text[start:end].replace(codecs.BOM_UTF8, b"").strip()
        if part:
            entries.append(_whole(part) or Damage(was_header=bool(_SIGN_OF_A_HEADER.search(part))))
    return entries


def lines(file: InputFile) -> Iterator[Line]:
    """Every whole line, as it was written."""
    with file.raw() as stored:
        for piece in pieces_of(stored):
            for text in lines_of(stored, piece):
                yield from (entry for entry in read_line(text) if isinstance(entry, Line))


def _open_standard_output() -> IO[bytes]:
    """Unbuffered, so that Python has nothing left to flush into a broken pipe when it exits."""
    if sys.stdout is None:
        raise KtopError("Cannot record to standard output: it is closed. Name a file instead.")
    return open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)


def _open_for_one_recorder(path: str, overwrite: bool) -> IO[bytes]:
    """The file is locked before it is emptied, so that a recorder that is refused has harmed nothing."""
    file = Path(path).open("ab" if overwrite else "xb", buffering=0)  # noqa: SIM115 - Recorder.close closes it
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return file
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise KtopError(f"Another ktop is recording to {path}. Stop it, or choose another name.") from None
    except OSError:
        pass  # Some network filesystems have no locks, and recording there is better than not recording.
    file.truncate(0)
    return file


class _GzipPacker:
    """Everything that it has returned can be read, though it is never finished."""

    def __init__(self) -> None:
        self._member = zlib.compressobj(wbits=GZIP_WBITS)
        self._member_bytes = 0

    def pack(self, text: bytes) -> bytes:
        end_of_member = self.finish() if self._member_bytes >= GZIP_MEMBER_BYTES else b""
        self._member_bytes += len(text)
        return end_of_member + self._member.compress(text) + self._member.flush(zlib.Z_SYNC_FLUSH)

    def finish(self) -> bytes:
        end_of_member = self._member.flush()
        self._member = zlib.compressobj(wbits=GZIP_WBITS)
        self._member_bytes = 0
        return end_of_member


class Recorder:
    """Buffers lines until `flush`. After a failed write it stops, and `fault` says why.

    The path `-` is standard output.
    """

    def __init__(self, path: str, decoder: Decoder, overwrite: bool = False) -> None:
        self.path = path
        self.fault = ""
        self.changes = 0
        self.objects = 0
        """How many added or modified objects of the cluster's own have been written out."""
        self._name = "standard output" if path == "-" else path
        self._decoder = decoder
        self._pending: list[bytes] = []
        self._pending_objects = 0
        self._last_line = 0.0
        self._packer = _GzipPacker() if path.endswith(".gz") else None
        try:
            self._file = _open_standard_output() if path == "-" else _open_for_one_recorder(path, overwrite)
        except FileExistsError:
            raise KtopError(f"{path} exists. Choose another name, or add --force to overwrite it.") from None
        except OSError as error:
            raise KtopError(f"Cannot write {self._name}: {error.strerror}. Choose another path.") from None

    def begin(self, time: float, context: str, namespace: str, me: tuple[str, ...], cluster: str = "") -> None:
        header = {
            "format": "ktop-recording",
            "version": FORMAT_VERSION,
            "ktop": __version__,
            "context": context,
            "namespace": namespace,
            "me": me,
            "kinds": [kind.key for kind in self._decoder.kinds if kind.access != "manifest"],
        }
        if cluster:
            header["cluster"] = cluster
        self._add(time, "HEADER", **header)

    def add(self, time: float, change: Change, is_new: bool) -> None:
        self.changes += 1
        if isinstance(change, SetState):
            self._add(time, "STATE", kind=change.kind.key, state=change.state)
        elif isinstance(change, Put):
            body = _type_meta(change.kind) | self._scrubbed(msgspec.to_builtins(change.wire))
            self._add(time, "ADDED" if is_new else "MODIFIED", object=body)
            if change.kind.access == "watch":
                self._pending_objects += 1
        elif isinstance(change, Delete):
            metadata = {"name": change.name, "namespace": change.namespace}
            self._add(time, "DELETED", object=_type_meta(change.kind) | {"metadata": metadata})

    def _scrubbed(self, value: Any) -> Any:
        """Pod templates carry annotations too, and any annotation may hold a secret."""
        if isinstance(value, list | tuple):
            return [self._scrubbed(item) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(annotations := value.get("annotations"), dict):
            value["annotations"] = {k: v for k, v in annotations.items() if self._decoder.keeps_annotation(k)}
        return {key: self._scrubbed(item) for key, item in value.items() if key != "resourceVersion"}

    def _add(self, time: float, type: str, **fields: Any) -> None:
        if self.fault:
            return
        self._last_line = time
        line = {"time": rfc3339(time, "milliseconds"), "type": type, **fields}
        self._pending.append(msgspec.json.encode(line) + b"\n")

    def flush(self, time: float) -> None:
        # The last line may be dated in the future, if the clock was wrong then.
        if self._last_line and abs(time - self._last_line) >= TICK_SECONDS:
            self._add(time, "TICK")
        if not self._pending:
            return
        data = b"".join(self._pending)
        self._write(self._packer.pack(data) if self._packer else data)
        if not self.fault:
            self.objects += self._pending_objects
        self._pending, self._pending_objects = [], 0

    def close(self, time: float) -> None:
        if self._file.closed:
            return
        if self._last_line:
            self._add(time, "TICK")
        self.flush(time)
        if self._packer:
            self._write(self._packer.finish())
        self._file.close()

    def _write(self, data: bytes) -> None:
        try:
            while data and not self.fault:
                written = self._file.write(data)
                data = data[written:]
        except OSError as error:
            self.fault = f"Recording to {self._name} stopped: {error.strerror}. What was written still opens."


def _type_meta(kind: Kind[Any]) -> dict[str, Any]:
    """Any version will do: readers go by the group, and read every version's spelling of a field."""
    version = kind.versions[0] if kind.versions else "v1"
    return {"apiVersion": f"{kind.group}/{version}" if kind.group else version, "kind": kind.name}
