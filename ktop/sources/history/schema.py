"""The tables of a store, and the steps from each version to the next."""

import sqlite3
from collections.abc import Sequence

from ktop.sources.history.faults import Fault, HistoryError

APPLICATION_ID = int.from_bytes(b"ktop")
_VERSION_1 = (
    """CREATE TABLE jobs (
        uid TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, name TEXT NOT NULL, user TEXT NOT NULL,
        time REAL NOT NULL, is_open INTEGER NOT NULL, body TEXT NOT NULL)""",
    "CREATE INDEX jobs_by_time ON jobs (time)",
    "CREATE INDEX jobs_by_name ON jobs (name, time)",
    "CREATE INDEX open_jobs ON jobs (time) WHERE is_open",
    "CREATE TABLE trends (queue TEXT NOT NULL PRIMARY KEY, time REAL NOT NULL, body TEXT NOT NULL)",
    "CREATE TABLE spans (start REAL NOT NULL, time REAL NOT NULL, scope TEXT NOT NULL, PRIMARY KEY (start, scope))",
    "CREATE INDEX spans_by_time ON spans (time)",
    """CREATE TABLE predictions (
        uid TEXT NOT NULL, verdict TEXT NOT NULL, result TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (uid, verdict))""",
    "CREATE INDEX predictions_by_time ON predictions (time)",
    "CREATE INDEX predictions_by_result ON predictions (result, time, verdict)",
    """CREATE TABLE lessons (
        topic TEXT NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL, PRIMARY KEY (topic, key))""",
    "CREATE INDEX lessons_by_time ON lessons (time)",
    "CREATE INDEX lessons_by_topic ON lessons (topic, time)",
    # Whatever happened before this time has been dropped to keep the size, and so counts as not watched.
    "CREATE TABLE horizon (time REAL NOT NULL)",
    "INSERT INTO horizon VALUES (0)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
MIGRATIONS: Sequence[Sequence[str]] = (_VERSION_1,)
"""Each takes a store from the version that is its index to the next, and is never edited once it is released.

A new field in a body needs a step too, even an empty one: an older ktop would drop that field when it merges.
"""
AGED_TABLES = ("jobs", "trends", "spans", "predictions", "lessons")


def version_of(connection: sqlite3.Connection) -> int:
    """0 for an empty file. Raises HistoryError for one that this release must not touch."""
    [version] = connection.execute("PRAGMA user_version").fetchone()
    [application] = connection.execute("PRAGMA application_id").fetchone()
    if application != APPLICATION_ID or version < 1:
        if application or version or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise HistoryError(Fault("damaged", "it is some other database"))
    elif version > len(MIGRATIONS):
        raise HistoryError(Fault("newer", f"its format is version {version}, and this ktop knows {len(MIGRATIONS)}"))
    return int(version)


def migrate(connection: sqlite3.Connection) -> None:
    """Within the caller's write transaction, so that it happens whole and once however many ktops start together."""
    for version in range(version_of(connection), len(MIGRATIONS)):
        for statement in MIGRATIONS[version]:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version + 1}")
