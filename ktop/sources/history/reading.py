"""Reads a store. Each read is a short transaction on an index, since a reader keeps every writer waiting."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from ktop.sources.history.database import Database
from ktop.sources.history.entries import JobQuery, Lesson, Prediction, Score, Span
from ktop.sources.history.faults import Fault
from ktop.sources.history.job_record import JobRecord, QueueName
from ktop.sources.history.trends import Sample
from ktop.sources.history.writing import used_bytes

_ROWS_PER_TRANSACTION = 1000
_MOST_CONTRADICTIONS = 10
_decode_job = msgspec.json.Decoder(JobRecord).decode


def jobs(database: Database, query: JobQuery) -> Iterator[JobRecord]:
    """The newest first. Every record that can be read is given before damage is reported."""
    conditions, values = _conditions(query)
    statement = f"""SELECT time, rowid, CAST(body AS BLOB) FROM jobs WHERE {conditions} AND (time, rowid) < (?, ?)
        ORDER BY time DESC, rowid DESC LIMIT {_ROWS_PER_TRANSACTION}"""
    position = math.inf, 0
    has_bad_rows = False
    while True:
        with database.reading() as connection:
            rows = connection.execute(statement, [*values, *position]).fetchall()
        for time, rowid, body in rows:
            position = time, rowid
            try:
                record = _decode_job(body)
            except (msgspec.DecodeError, UnicodeError, TypeError):
                has_bad_rows = True
                continue
            if query.accepts(record):
                yield record
        if len(rows) < _ROWS_PER_TRANSACTION:
            break
    if has_bad_rows:
        raise database.failure(Fault("damaged", "a record in it cannot be read"))


def _conditions(query: JobQuery) -> tuple[str, list[Any]]:
    """They spare decoding most of the rows that the query does not accept."""
    conditions = ["time >= ?"]
    values: list[Any] = [query.since]
    if query.ended is not None:
        conditions.append("NOT is_open" if query.ended else "is_open")
    for column, value in (("namespace", query.namespace), ("name", query.name)):
        if value:
            conditions.append(f"{column} = ?")
            values.append(_storable(value))
    if query.users is not None:
        conditions.append(f"user IN ({', '.join('?' for _ in query.users)})")
        values += map(_storable, query.users)
    return " AND ".join(conditions), values


def _storable(text: str) -> str:
    """A word on a command line need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def spans(database: Database) -> list[Span]:
    """In order of their start."""
    query = """SELECT max(start, horizon.time), spans.time, scope FROM spans, horizon
        WHERE spans.time > max(start, horizon.time) ORDER BY start"""
    with database.reading() as connection:
        return [
            Span(start, end, *msgspec.json.decode(scope, type=tuple[tuple[str, ...] | None, bool, bool]))
            for start, end, scope in connection.execute(query)
        ]


def trends(database: Database) -> dict[QueueName, list[Sample]]:
    with database.reading() as connection:
        rows = connection.execute("SELECT queue, body FROM trends")
        return {
            msgspec.json.decode(queue, type=QueueName): msgspec.json.decode(body, type=list[Sample])
            for queue, body in rows
        }


def lessons(database: Database, topic: str, most: int) -> list[Lesson]:
    """The latest, oldest first."""
    with database.reading() as connection:
        rows = connection.execute("SELECT * FROM lessons WHERE topic = ? ORDER BY time DESC LIMIT ?", [topic, most])
        return [Lesson(*row) for row in rows][::-1]


def score(database: Database) -> Score:
    with database.reading() as connection:
        counts = connection.execute("SELECT verdict, result, count(*) FROM predictions GROUP BY result, verdict")
        latest = connection.execute(
            "SELECT body FROM predictions WHERE result = 'contradicted' ORDER BY time DESC LIMIT ?",
            [_MOST_CONTRADICTIONS],
        )
        return Score(
            counts={(verdict, result): count for verdict, result, count in counts},
            contradictions=[msgspec.json.decode(body, type=Prediction) for [body] in latest],
        )


def size(database: Database) -> tuple[int, int]:
    """In jobs and in bytes."""
    with database.reading() as connection:
        [count] = connection.execute("SELECT count(*) FROM jobs").fetchone()
        return count, used_bytes(connection)


def check(database: Database) -> None:
    """Looks for damage in the whole file."""
    with database.reading() as connection:
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise database.failure(Fault("damaged", "it fails SQLite's own check"))
