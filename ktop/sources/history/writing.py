"""Merges a batch into a store in short transactions, and keeps the store within its limits."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from ktop.sources.history.database import Database
from ktop.sources.history.entries import Batch, Lesson, Prediction, Span
from ktop.sources.history.job_record import JobRecord, QueueName, merged
from ktop.sources.history.schema import AGED_TABLES
from ktop.sources.history.trends import Sample, merged_trends

_ROWS_PER_TRANSACTION = 500
# More can be dropped than a transaction adds, so a store that is over its limit shrinks.
_MOST_ROWS_DROPPED = 2 * _ROWS_PER_TRANSACTION


class Limits(NamedTuple):
    seconds: float = 90 * 24 * 3600
    bytes: int = 100 * 2**20


LIMITS = Limits()


def write(database: Database, batch: Batch, now: float, limits: Limits = LIMITS) -> None:
    """The spans go last, so that a write that is cut short never claims a time whose jobs are missing."""
    # If either the server's clock or this machine's is right, nothing is dropped early.
    oldest_kept = min(now, time.time()) - limits.seconds
    jobs = [record for record in batch.jobs.values() if record.last_time >= oldest_kept]
    steps: list[tuple[Callable[[sqlite3.Connection, Any], None], Any]] = []
    steps += [(_write_job, record) for record in jobs]
    steps += [(_write_prediction, prediction) for prediction in batch.predictions]
    steps += [(_write_lesson, lesson) for lesson in batch.lessons]
    steps += [(_write_trend, trend) for trend in batch.trends.items()]
    steps += [(_write_span, span) for span in batch.spans.values()]
    for first in range(0, len(steps), _ROWS_PER_TRANSACTION):
        with database.writing() as connection:
            _drop_older_than(connection, oldest_kept)
            if used_bytes(connection) > limits.bytes:
                _drop_the_oldest(connection)
            for write_row, row in steps[first : first + _ROWS_PER_TRANSACTION]:
                write_row(connection, row)


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def _body(connection: sqlite3.Connection, query: str, keys: Sequence[str]) -> Any:
    row = connection.execute(query, keys).fetchone()
    return row[0] if row else None


def _write_job(connection: sqlite3.Connection, record: JobRecord) -> None:
    if body := _body(connection, "SELECT body FROM jobs WHERE uid = ?", [record.uid]):
        stored = msgspec.json.decode(body, type=JobRecord)
        record = merged(stored, record)
        if record == stored:
            return
    is_open = record.fate is None and not record.is_part
    connection.execute(
        """INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (uid) DO UPDATE SET name = excluded.name,
        user = excluded.user, time = excluded.time, is_open = excluded.is_open, body = excluded.body""",
        (record.uid, record.namespace, record.name, record.user, record.last_time, is_open, _json(record)),
    )


def _write_prediction(connection: sqlite3.Connection, prediction: Prediction) -> None:
    key = prediction.uid, prediction.verdict
    body = _body(connection, "SELECT body FROM predictions WHERE uid = ? AND verdict = ?", key)
    if not body or msgspec.json.decode(body, type=Prediction).rank < prediction.rank:
        row = *key, prediction.result, prediction.time, _json(prediction)
        connection.execute("INSERT OR REPLACE INTO predictions VALUES (?, ?, ?, ?, ?)", row)


def _write_lesson(connection: sqlite3.Connection, lesson: Lesson) -> None:
    connection.execute(
        """INSERT INTO lessons VALUES (?, ?, ?, ?) ON CONFLICT (topic, key) DO UPDATE
        SET time = excluded.time, body = excluded.body WHERE (excluded.time, excluded.body) > (time, body)""",
        lesson,
    )


def _write_trend(connection: sqlite3.Connection, trend: tuple[QueueName, Iterable[Sample]]) -> None:
    queue, news = trend
    body = _body(connection, "SELECT body FROM trends WHERE queue = ?", [_json(queue)])
    if samples := merged_trends(msgspec.json.decode(body or "[]", type=list[Sample]), list(news)):
        row = _json(queue), samples[-1].time, _json(samples)
        connection.execute("INSERT OR REPLACE INTO trends VALUES (?, ?, ?)", row)


def _write_span(connection: sqlite3.Connection, span: Span) -> None:
    connection.execute(
        "INSERT INTO spans VALUES (?, ?, ?) ON CONFLICT (start, scope) DO UPDATE SET time = max(time, excluded.time)",
        (span.start, span.end, _json([span.namespaces, span.saw_pods, span.saw_queues])),
    )


def used_bytes(connection: sqlite3.Connection) -> int:
    """The file keeps the pages of dropped rows, and fills them again before it grows."""
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(connection.execute(query).fetchone()[0])


def _drop_older_than(connection: sqlite3.Connection, time: float) -> None:
    dropped = 0
    for table in AGED_TABLES:
        oldest = f"SELECT rowid FROM {table} WHERE time < ? ORDER BY time LIMIT {_MOST_ROWS_DROPPED}"
        dropped += connection.execute(f"DELETE FROM {table} WHERE rowid IN ({oldest})", [time]).rowcount
    if dropped:
        connection.execute("UPDATE horizon SET time = max(time, ?)", [time])


def _drop_the_oldest(connection: sqlite3.Connection) -> None:
    oldest = f"SELECT rowid, time FROM jobs ORDER BY time LIMIT {_MOST_ROWS_DROPPED}"
    [until] = connection.execute(f"SELECT max(time) FROM ({oldest})").fetchone()
    if until is not None:
        connection.execute(f"DELETE FROM jobs WHERE rowid IN (SELECT rowid FROM ({oldest}))")
        connection.execute("UPDATE horizon SET time = max(time, ?)", [until])
        _drop_older_than(connection, until)
