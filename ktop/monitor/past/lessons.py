"""The past runs and past estimates that estimates learn from, as a store keeps them."""

import msgspec

from ktop.monitor.learning.past_estimates import MAX_CLOSED
from ktop.monitor.learning.records import PastEstimate, PastRun
from ktop.sources.history import reading
from ktop.sources.history.database import Database
from ktop.sources.history.entries import Lesson

_MOST_RUNS = 2000


def lesson_of(past: PastRun | PastEstimate) -> Lesson:
    body = msgspec.json.encode(past, order="deterministic").decode()
    if isinstance(past, PastRun):
        return Lesson(topic="run", key=past.uid, time=past.finished, body=body)
    return Lesson(topic="estimate", key=f"{past.uid}/{past.made}", time=past.waited_until, body=body)


def read_lessons(database: Database) -> tuple[list[PastRun], list[PastEstimate]]:
    runs = reading.lessons(database, "run", _MOST_RUNS)
    estimates = reading.lessons(database, "estimate", MAX_CLOSED)
    return (
        [msgspec.json.decode(lesson.body, type=PastRun) for lesson in runs],
        [msgspec.json.decode(lesson.body, type=PastEstimate) for lesson in estimates],
    )
