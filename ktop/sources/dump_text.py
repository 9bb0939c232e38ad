"""The text of a dump, without the container logs that `kubectl cluster-info dump` prints between its lists."""

import io
import re
from collections.abc import Iterator
from typing import IO

from ktop.kube.errors import KtopError
from ktop.sources.input_file import InputFile

_CHUNK = 1 << 18
_TAR_HEADER = re.compile(r".{256}\x00ustar", re.DOTALL)
_LOG_START = "==== START logs for "
_LOG_START_LINE = re.compile(rf"{_LOG_START}(.+) ====\n?")


def read_dump(file: InputFile) -> bytes:
    """As UTF-8. A line of a log becomes an empty one, so that errors still name the right line."""
    file.check_size()
    data = io.BytesIO()
    # A log may hold any bytes. Those that are not text are an error only outside the logs, where encoding finds them.
    with file.open(errors="surrogateescape") as text:
        for chunk in _without_logs(file.name, text):
            if not data.tell() and _TAR_HEADER.match(chunk):
                raise KtopError(f"{file.name} is a tar archive. Unpack it, and give ktop the directory.")
            data.write(chunk.encode())
    return data.getvalue()


def _without_logs(name: str, text: IO[str]) -> Iterator[str]:
    container = None  # whose log is being passed over
    while chunk := text.read(_CHUNK) + text.readline():
        if container is None and _LOG_START not in chunk:
            yield chunk
            continue
        kept = []
        for line in io.StringIO(chunk):
            if container is not None:
                kept.append("\n")
                # When a log's last line has no newline, kubectl's marker follows on that line.
                if line.rstrip().endswith(f"==== END logs for {container} ===="):
                    container = None
            elif start := _LOG_START_LINE.fullmatch(line):
                kept.append("\n")
                container = start[1]
            else:
                kept.append(line)
        yield "".join(kept)
    if container is not None:
        raise KtopError(f"{name} is cut short, in the logs for {container}. Run `kubectl cluster-info dump` again.")
