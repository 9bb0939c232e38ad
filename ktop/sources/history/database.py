"""A store's file: opening it, transactions, and every failure as a HistoryError."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from ktop.sources.history import schema
from ktop.sources.history.faults import Fault, HistoryError, Problem

_SQLITE_PROBLEMS: dict[int, Problem] = {
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_LOCKED: "locked",
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_READONLY: "read-only",
    sqlite3.SQLITE_PERM: "read-only",
    sqlite3.SQLITE_CORRUPT: "damaged",
    sqlite3.SQLITE_NOTADB: "damaged",
    sqlite3.SQLITE_ERROR: "damaged",  # A table or a column is missing.
}
_SYSTEM_PROBLEMS: dict[int | None, Problem] = {
    errno.ENOSPC: "full",
    errno.EDQUOT: "full",
    errno.EROFS: "read-only",
    errno.EACCES: "read-only",
}


def path_for(fingerprint: str) -> Path:
    return user_state_path("ktop") / "history" / f"{fingerprint}.sqlite"


def _fault_of(error: Exception) -> Fault:
    if isinstance(error, OSError):
        return Fault(_SYSTEM_PROBLEMS.get(error.errno, "failing"), error.strerror or "")
    code = getattr(error, "sqlite_errorcode", None)
    if code is None:  # The database itself works, and a row in it does not decode.
        return Fault("damaged", "a record in it cannot be read")
    # SQLite reports a quota that is used up as a write that failed.
    if code in (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC):
        return Fault("full", str(error))
    return Fault(_SQLITE_PROBLEMS.get(code & 0xFF, "failing"), str(error))


class Database:
    """Each transaction opens the file anew, so a stale NFS handle or a file that was moved aside does not last.

    The journal is SQLite's default one, since a write-ahead log needs memory that hosts cannot share.
    """

    def __init__(self, path: Path, lock_seconds: float = 3) -> None:
        self.path = path
        self._lock_seconds = lock_seconds
        self._damage: tuple[int, Fault] | None = None
        """With the inode of the file in which it was found."""

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A store that does not exist reads as an empty one, and is not created."""
        with self._faults():
            if self.path.exists():
                with self._transaction("BEGIN") as connection:
                    version = schema.version_of(connection)
                    if version == len(schema.MIGRATIONS):
                        yield connection
                        return
                if version:
                    with self.writing() as connection:
                        yield connection
                    return
            with contextlib.closing(sqlite3.connect(":memory:")) as connection:
                schema.migrate(connection)
                yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._faults():
            self._create()
            if self._damage and self._damage[0] == self.path.stat().st_ino:
                raise HistoryError(self._damage[1])
            with self._transaction("BEGIN IMMEDIATE") as connection:
                schema.migrate(connection)
                yield connection

    def _create(self) -> None:
        """SQLite would make a file that everyone may read. Its journal takes the file's permissions."""
        if not self.path.exists():
            self._damage = None
            for folder in reversed(self.path.parents):
                if not folder.exists():
                    folder.mkdir(mode=0o700, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(address, uri=True, timeout=self._lock_seconds, isolation_level=None)
        with contextlib.closing(connection):  # Closing rolls back whatever was not committed.
            connection.execute(begin)
            yield connection
            connection.execute("COMMIT")

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError, UnicodeError) as error:
            raise self.failure(_fault_of(error)) from None

    def failure(self, fault: Fault) -> HistoryError:
        """Once damage is found nothing more is written to that file, since that could spread it."""
        if fault.problem == "damaged":
            with contextlib.suppress(OSError):
                self._damage = self.path.stat().st_ino, fault
        return HistoryError(fault)
