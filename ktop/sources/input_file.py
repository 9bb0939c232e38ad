"""Files as people save and pass them: plain or gzipped, in UTF-8 or UTF-16, piped in or in a directory."""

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
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ktop.kube.errors import KtopError

MAX_BYTES = 2 << 30
HOW_TO_DUMP = "Save one with `kubectl get ... -o json` or `ktop record`."
_CHUNK = 1 << 22
_GZIP_MAGIC = b"\x1f\x8b"
# xz, Zstandard, bzip2 and zip.
_OTHER_COMPRESSION = re.compile(rb"\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY|PK\x03\x04")
_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")


class InputFile:
    """A path or `-` that can be read more than once."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        self._path = Path(path)
        with self._explained():
            if path == "-":
                if sys.stdin is None:
                    raise KtopError("Cannot read standard input: it is closed. Name a file instead.")
                self._keep_copy(sys.stdin.buffer)
            elif not stat.S_ISREG(self._path.stat().st_mode):
                with self._path.open("rb") as pipe:
                    self._keep_copy(pipe)
        with self.raw() as file:
            if _OTHER_COMPRESSION.match(file.peek(8)):
                raise KtopError(f"{self.name} is compressed with something other than gzip. Unpack it first.")

    def _keep_copy(self, pipe: IO[bytes]) -> None:
        self._copy = tempfile.NamedTemporaryFile(prefix="ktop-")  # noqa: SIM115 - lives as long as this object
        self._path = Path(self._copy.name)
        while chunk := pipe.read(_CHUNK):
            self._copy.write(chunk)
            self._refuse_past_limit(self._copy.tell())
        self._copy.flush()

    def _refuse_past_limit(self, size: int) -> None:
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
    def _decompressed(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        with self.raw() as file:
            if file.peek(2).startswith(_GZIP_MAGIC):
                with gzip.GzipFile(fileobj=file) as unzipped:
                    yield unzipped
            else:
                yield file

    @contextmanager
    def open(self, errors: str = "strict") -> Iterator[IO[str]]:
        """The text, of any length. `errors` is as for the built-in `open`."""
        with self._decompressed() as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors)

    def check_size(self) -> None:
        """Measures the file without keeping any of it, so that refusing a huge one costs no memory."""
        with self._decompressed() as file:
            if isinstance(file, gzip.GzipFile):
                self._refuse_past_limit(file.seek(MAX_BYTES + 1))
            else:
                self._refuse_past_limit(file.seek(0, io.SEEK_END))

    def read(self) -> str:
        self.check_size()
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
        raise KtopError(f"{directory} has no .json, .jsonl, .yaml or .yml files. {HOW_TO_DUMP}")
    return sorted(found)
