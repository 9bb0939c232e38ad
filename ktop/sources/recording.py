"""The recording format: JSON Lines, described in docs/formats.md."""

import fcntl
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from ktop import __version__
from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import rfc3339
from ktop.sources.decode import Decoder
from ktop.sources.documents import InputFile
from ktop.sources.stream import Change, Delete, Put, SetState

FORMAT_VERSION = 1
TICK_SECONDS = 30
MAX_LINE = 16 << 20
GZIP_WBITS = zlib.MAX_WBITS | 16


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


_decode_line = msgspec.json.Decoder(Line).decode


def _whole_lines(text: IO[str]) -> Iterator[str]:
    try:
        while line := text.readline(MAX_LINE):
            yield line
    except EOFError:  # a killed recorder leaves its gzip stream unfinished
        return


def first_line(file: InputFile) -> Line | None:
    """None if the file is not a recording."""
    with file.open() as text:
        head = next((line for _, line in zip(range(100), _whole_lines(text), strict=False) if line.strip()), "")
    try:
        line = _decode_line(head)
    except (msgspec.DecodeError, RecursionError):
        return None
    if line.version > FORMAT_VERSION:
        raise KtopError(
            f"{file.name} is a version {line.version} recording; this ktop reads up to version "
            f"{FORMAT_VERSION}. Upgrade ktop."
        )
    return line


def lines(file: InputFile) -> Iterator[Line]:
    with file.open() as text:
        for number, line in enumerate(_whole_lines(text), 1):
            if len(line) >= MAX_LINE:
                raise KtopError(
                    f"{file.name}, line {number}: longer than the limit of {MAX_LINE >> 20} MiB. Remove it."
                )
            try:
                if line.strip():
                    yield _decode_line(line)
            except (msgspec.DecodeError, RecursionError) as error:
                if line.endswith("\n"):  # otherwise it is the line that the recorder died in
                    raise KtopError(f"{file.name}, line {number}: {error}. Remove that line.") from None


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


class Recorder:
    """Buffers lines until `flush`. After a failed write it stops, and `fault` says why.

    The path `-` is standard output.
    """

    def __init__(self, path: str, decoder: Decoder, overwrite: bool = False) -> None:
        self.path = path
        self.fault = ""
        self.changes = 0
        self.objects = 0
        """How many added or modified objects have been written out."""
        self._name = "standard output" if path == "-" else path
        self._decoder = decoder
        self._pending: list[bytes] = []
        self._pending_objects = 0
        self._last_line = 0.0
        self._packer = zlib.compressobj(wbits=GZIP_WBITS) if path.endswith(".gz") else None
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
        if self._last_line and time - self._last_line >= TICK_SECONDS:
            self._add(time, "TICK")
        if not self._pending:
            return
        data = b"".join(self._pending)
        if self._packer:
            data = self._packer.compress(data) + self._packer.flush(zlib.Z_SYNC_FLUSH)
        self._write(data)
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
            self._write(self._packer.flush())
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
