"""Standard output and standard error, made safe against a reader that leaves, a full disk and being closed."""

import errno
import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from ktop.kube.errors import KtopError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Outlet(io.FileIO):
    """Beneath both the text stream and its `buffer`, so that every write passes through it.

    After a failed write it drops everything, which leaves Python nothing to complain of when it exits.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._is_dropping = False
        self.has_lost_output = False

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            if not self._is_dropping:
                return super().write(data)
        except BrokenPipeError:
            # The reader has all that it wants, as `head` has. The command goes on to its own status.
            self._is_dropping = True
        except OSError as error:
            self._is_dropping = self.has_lost_output = True
            self._report(error)
        return memoryview(data).nbytes

    def _report(self, error: OSError) -> None:
        """A failure of standard error has nowhere to be reported, and shows only in the exit status."""
        if self.fileno() == 1:
            cause = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise KtopError(f"Cannot write to standard output: {cause}. Redirect it elsewhere.") from None


_outlets: list[_Outlet] = []


def _reserve(descriptor: int) -> None:
    """Otherwise the next file or socket would take the closed stream's number, and receive what is printed."""
    read_only = os.open(os.devnull, os.O_RDONLY)
    if read_only != descriptor:
        os.dup2(read_only, descriptor)
        os.close(read_only)


def _guarded(stream: TextIO | None, descriptor: int) -> io.TextIOWrapper:
    if stream is None:
        _reserve(descriptor)
    outlet = _Outlet(descriptor)
    _outlets.append(outlet)
    return io.TextIOWrapper(
        io.BufferedWriter(outlet),
        encoding=stream.encoding if stream else "utf-8",
        errors=stream.errors if stream else "backslashreplace",
        line_buffering=descriptor == 2 or outlet.isatty(),
    )


def guard() -> None:
    """Replaces the process's streams. Python gives None for one that was closed."""
    sys.stdout = _guarded(sys.stdout, 1)
    sys.stderr = _guarded(sys.stderr, 2)
    if sys.__stderr__ is None:
        sys.__stderr__ = sys.stderr  # type: ignore[misc]  # Textual draws on it.


def has_lost_output() -> bool:
    return any(outlet.has_lost_output for outlet in _outlets)
