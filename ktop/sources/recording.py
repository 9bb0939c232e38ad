"""The recording format: JSON Lines, described in docs/formats.md."""

import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from ktop import __version__
from ktop.kube.errors import KtopError
from ktop.kube.kind import KindState
from ktop.kube.meta import rfc3339
from ktop.sources.decode import Decoder
from ktop.sources.documents import InputFile
from ktop.sources.stream import Change, Delete, Put, SetState

FORMAT_VERSION = 1
TICK_SECONDS = 30
MAX_LINE = 16 << 20


class Line(msgspec.Struct):
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    type: str
    object: msgspec.Raw = msgspec.Raw(b"null")
    kind: str = ""
    state: KindState | None = None
    version: int = 0
    kinds: tuple[str, ...] = ()
    context: str = ""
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


class Recorder:
    """Buffers lines until `flush`. After a failed write it stops, and `fault` says why."""

    def __init__(self, path: str, decoder: Decoder, overwrite: bool = False) -> None:
        self.path = path
        self.fault = ""
        self.changes = 0
        self._decoder = decoder
        self._pending: list[bytes] = []
        self._last_line = 0.0
        self._packer = zlib.compressobj(wbits=zlib.MAX_WBITS | 16) if path.endswith(".gz") else None
        try:
            self._file = Path(path).open("wb" if overwrite else "xb", buffering=0)  # noqa: SIM115 - see close()
        except FileExistsError:
            raise KtopError(f"{path} exists. Choose another name, or add --force to overwrite it.") from None
        except OSError as error:
            raise KtopError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None

    def begin(self, time: float, context: str, namespace: str, me: tuple[str, ...]) -> None:
        kinds = [kind.key for kind in self._decoder.kinds if kind.access != "manifest"]
        self._add(
            time,
            "HEADER",
            format="ktop-recording",
            version=FORMAT_VERSION,
            ktop=__version__,
            context=context,
            namespace=namespace,
            me=me,
            kinds=kinds,
        )

    def add(self, time: float, change: Change, is_new: bool) -> None:
        self.changes += 1
        if isinstance(change, SetState):
            self._add(time, "STATE", kind=change.kind.key, state=change.state)
        elif isinstance(change, Put | Delete):
            kind = change.kind
            # Readers go by the group, and read every version's spelling of a field.
            body: dict[str, Any] = {
                "apiVersion": f"{kind.group}/{(*kind.versions, 'v1')[0]}".lstrip("/"),
                "kind": kind.name,
            }
            if isinstance(change, Put):
                body |= self._scrubbed(msgspec.to_builtins(change.wire))
                self._add(time, "ADDED" if is_new else "MODIFIED", object=body)
            else:
                self._add(
                    time, "DELETED", object=body | {"metadata": {"name": change.name, "namespace": change.namespace}}
                )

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
        if not self.fault:
            self._last_line = time
            self._pending.append(
                msgspec.json.encode({"time": rfc3339(time, "milliseconds"), "type": type, **fields}) + b"\n"
            )

    def flush(self, time: float) -> None:
        if self._last_line and time - self._last_line >= TICK_SECONDS:
            self._add(time, "TICK")
        if self._pending:
            data, self._pending = b"".join(self._pending), []
            self._write(self._packer.compress(data) + self._packer.flush(zlib.Z_SYNC_FLUSH) if self._packer else data)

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
                data = data[self._file.write(data) :]
        except OSError as error:
            self.fault = f"Recording to {self.path} stopped: {error.strerror}. What was written still opens."
