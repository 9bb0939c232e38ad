"""The history's store, on a real disk and with real processes."""

import asyncio
import contextlib
import functools
import itertools
import multiprocessing
import random
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktop.sources.history import reading, schema
from ktop.sources.history.database import Database
from ktop.sources.history.entries import Batch, Lesson, Prediction, Span
from ktop.sources.history.faults import HistoryError
from ktop.sources.history.job_record import Ending, PastEviction, QueueName, Request, merged
from ktop.sources.history.stretches import MOST_STRETCHES, Stretch, totals
from ktop.sources.history.trends import Sample
from ktop.sources.history.worker import Worker
from ktop.sources.history.writing import Limits, write
from tests.conftest import DATA
from tests.lab.history import GPU, record, store, stored
from tests.lab.world import START

DAY = 86_400
JOBS_PER_ROUND = 20
processes = multiprocessing.get_context("fork")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ktop" / "history" / "cluster.sqlite"


def problem_of(work):
    with pytest.raises(HistoryError) as raised:
        work()
    return raised.value.fault.problem


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


_times = st.integers(0, 6)
_stretch = st.builds(
    lambda start, length, gpus: (Stretch(start, start + length + 1, {GPU: gpus}),), _times, _times, _times
)
_queues = st.sampled_from(
    [None, QueueName("kueue", "ClusterQueue", "", "a"), QueueName("kueue", "LocalQueue", "x", "b")]
)
_sightings = st.builds(
    functools.partial(record, "job"),
    user=st.sampled_from(["", "ana"]),
    request=st.builds(Request, as_of=_times, queue=_queues, pods=_times),
    submitted=_times,
    first_ran=_times,
    last_seen=_times,
    deleted=_times,
    missed=_times,
    ending=st.none() | st.builds(Ending, _times, st.sampled_from(["succeeded", "failed"]), _times),
    evictions=st.tuples(st.builds(PastEviction, st.integers(1, 3), st.booleans(), st.just(""), st.just("why"))),
    held=_stretch,
)


@given(st.lists(_sightings, min_size=3, max_size=3))
def test_it_does_not_matter_who_writes_first_or_how_often(sightings):
    first, *others = [functools.reduce(merged, order) for order in itertools.permutations(sightings)]
    assert all(other == first for other in others)
    assert all(merged(first, sighting) == first for sighting in sightings)


def test_a_known_reason_outranks_an_unknown_one_and_no_second_counts_twice():
    tenant = record("job", waits=(Stretch(0, 100, {"unknown/unreadable": 1}),))
    admin = record("job", waits=(Stretch(40, 150, {"starts/quota": 1}),))
    assert totals(merged(tenant, admin).waits) == {"unknown/unreadable": 40, "starts/quota": 110}


def test_a_job_whose_size_keeps_changing_has_a_short_record_with_the_right_total():
    steps = [record("job", held=(Stretch(10 * n, 10 * n + 10, {GPU: n % 7}),)) for n in range(500)]
    held = functools.reduce(merged, steps).held
    assert len(held) <= MOST_STRETCHES
    assert totals(held)[GPU] == pytest.approx(sum(10 * (n % 7) for n in range(500)), rel=1e-5)


def test_it_is_private_has_no_write_ahead_log_and_is_not_made_by_reading(path):
    assert stored(path) == {}
    assert not path.parent.exists()
    store(path, record("job"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:2])] == [0o600, 0o700, 0o700]
    assert sql(path, "PRAGMA journal_mode") == [("delete",)]


def write_rounds(path, writer, rounds, done=None):
    """Every writer tells its own part of the same jobs."""
    database = Database(path, lock_seconds=60)
    for number in rounds:
        jobs = [record(f"{number}-{n}", flavors=(f"by-{writer}",)) for n in range(JOBS_PER_ROUND)]
        span = Span(START - 1 - writer, START + number)
        write(database, Batch(jobs={job.uid: job for job in jobs}, spans={span.start: span}), START)
        if done is not None:
            done.value = number


def test_four_writers_at_once_lose_nothing(path):
    orders = [random.Random(writer).sample(range(15), 15) for writer in range(4)]
    writers = [processes.Process(target=write_rounds, args=(path, *each)) for each in enumerate(orders)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 4
    jobs = stored(path)
    assert len(jobs) == 15 * JOBS_PER_ROUND
    assert {job.flavors for job in jobs.values()} == {("by-0", "by-1", "by-2", "by-3")}
    assert [span.end for span in reading.spans(Database(path))] == [START + 14] * 4


def test_a_kill_at_any_moment_leaves_every_finished_write_and_no_half_of_one(path):
    moments, done = random.Random(1), processes.Value("i", -1, lock=False)
    for attempt in range(25):
        goal = done.value + attempt % 2  # Every other writer is left alone until it has stored something.
        writer = processes.Process(target=write_rounds, args=(path, 0, itertools.count(done.value + 1), done))
        writer.start()
        while done.value < goal and writer.is_alive():
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.02))
        writer.kill()
        writer.join()
        assert writer.exitcode == -signal.SIGKILL
        reading.check(Database(path))
        rounds, rest = divmod(reading.size(Database(path))[0], JOBS_PER_ROUND)
        assert rest == 0 and rounds in (done.value + 1, done.value + 2)
        assert [span.end for span in reading.spans(Database(path))] == ([START + rounds - 1] if rounds else [])
    assert done.value >= 11


def fill_the_disk(path, answers):
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 8192, resource.RLIM_INFINITY))
    many = [record(f"new-{n}") for n in range(400)]
    answers.put(problem_of(lambda: store(path, *many, spans=[Span(START, START + 60)])))


def test_a_full_disk_keeps_what_was_there_and_claims_no_time_that_it_could_not_store(path):
    store(path, record("old"))
    answers = processes.SimpleQueue()
    writer = processes.Process(target=fill_the_disk, args=(path, answers))
    writer.start()
    writer.join()
    assert (writer.exitcode, answers.get()) == (0, "full")
    assert (list(stored(path)), reading.spans(Database(path))) == (["old"], [])
    store(path, record("later"))
    assert stored(path).keys() == {"old", "later"}


def test_a_locked_store_is_given_up_on_and_works_again(path):
    store(path, record("old"))
    database, batch = Database(path, lock_seconds=0.01), Batch(jobs={"new": record("new")})
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert problem_of(lambda: write(database, batch, START)) == "locked"
        assert problem_of(lambda: reading.spans(database)) == "locked"
    write(database, batch, START)
    assert stored(path).keys() == {"old", "new"}


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda path: overwrite(path, 0, b"not a database at all"), "damaged"),
        (lambda path: overwrite(path, 4096, b"\xff" * 20_000), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "damaged"),
        (lambda path: sql(path, f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}"), "newer"),
    ],
    ids=["header", "pages", "cut short", "another program's", "newer"],
)
def test_a_damaged_or_newer_store_is_left_as_it_is(path, spoil, problem):
    store(path, record("old"))
    spoil(path)
    before = path.read_bytes()
    assert problem_of(lambda: store(path, record("new"))) == problem
    assert problem_of(lambda: stored(path)) == problem
    assert path.read_bytes() == before


def test_a_read_only_store_is_still_read(path):
    store(path, record("old"))
    overwrite(path, 18, b"\3")  # Permissions do not stop root, and SQLite takes this header as read-only.
    assert problem_of(lambda: store(path, record("new"))) == "read-only"
    assert list(stored(path)) == ["old"]


def test_after_one_bad_record_the_rest_is_read_and_nothing_is_written_until_the_file_is_moved_aside(path):
    store(path, record("bad"), record("good"))
    sql(path, "UPDATE jobs SET body = x'ff' WHERE name = 'bad'")
    database, found, batch = Database(path), [], Batch(jobs={"new": record("new")})
    assert problem_of(lambda: found.extend(reading.jobs(database, reading.JobQuery()))) == "damaged"
    assert [each.name for each in found] == ["good"]
    assert problem_of(lambda: write(database, batch, START)) == "damaged"
    path.rename(path.with_suffix(".old"))
    write(database, batch, START)
    assert list(stored(path)) == ["new"]


def test_what_is_too_old_goes_and_a_clock_in_the_future_drops_nothing(path):
    now = time.time()
    store(path, record("old", now - 91 * DAY), record("recent", now - 89 * DAY), now=now - 80 * DAY)
    assert stored(path).keys() == {"old", "recent"}
    store(path, record("new", now), now=now + 1000 * DAY)
    assert stored(path).keys() == {"recent", "new"}


def test_the_size_is_bounded_and_the_time_whose_jobs_were_dropped_counts_as_unwatched(path):
    limits, first = Limits(bytes=1 << 20), START - 6000
    store(path, spans=[Span(first, START)])
    store(path, *(record(f"job-{n}", first + n) for n in range(6000)), limits=limits)
    kept = stored(path)
    assert path.stat().st_size < 1.5 * limits.bytes
    assert "job-5999" in kept and "job-0" not in kept
    [span] = reading.spans(Database(path))
    assert span == Span(min(job.finished for job in kept.values()) - 1, START)


def test_a_migration_runs_once_and_whole(path, monkeypatch):
    store(path, record("old"))
    step = ("CREATE TABLE later (x)", "INSERT INTO later VALUES (1)")
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, (*step, "NOT SQL")))
    problem_of(lambda: stored(path))
    assert sql(path, "SELECT name FROM sqlite_master WHERE name = 'later'") == []
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS[:-1], step))
    assert list(stored(path)) == list(stored(path)) == ["old"]
    assert sql(path, "SELECT x FROM later") == [(1,)]


def version_1_contents():
    failed = record(
        "failed",
        family="train",
        flavors=("a100",),
        models=("A100-80GB",),
        admitted=START - 3601,
        last_seen=START - 5,
        ending=Ending(START, "failed", 137, "OOMKilled", "failed-0", "main"),
        evictions=(PastEviction(START - 3630, True, "ml/urgent", "Preempted"),),
        gpu_use=(Stretch(START - 3600, START, {"measured": 2, "busy": 1.5}),),
    )
    jobs = [
        failed,
        record("deleted", ending=None, last_seen=START - 9, deleted=START - 9),
        record("unseen", ending=None, first_ran=0, taken_up=START - 3600, last_seen=START - 900, missed=START - 20),
    ]
    return Batch(
        jobs={job.uid: job for job in jobs},
        trends={
            QueueName("kueue", "ClusterQueue", "", "research"): [Sample(START - 60, 0.5, 3), Sample(START, None, 0)]
        },
        predictions=[
            Prediction("uid-x", "never", "contradicted", START, START - 99, "Job ml/x", "nodes", "nodes", "q", "1.1")
        ],
        lessons=[Lesson("topic", "key", START, "{}")],
        spans={1: Span(START - 4000, START - 900), 2: Span(START - 20, START, ("ml",), saw_pods=False)},
    )


def test_a_version_1_store_opens_whole(tmp_path):
    path = tmp_path / "copy.sqlite"
    shutil.copy(DATA / "history-v1.sqlite", path)
    database, expected = Database(path), version_1_contents()
    assert {job.uid: job for job in stored(path).values()} == expected.jobs
    assert {name: job.fate for name, job in stored(path).items()} == {
        "failed": "failed",
        "deleted": "deleted",
        "unseen": "unknown",
    }
    assert reading.trends(database) == expected.trends
    assert reading.spans(database) == list(expected.spans.values())
    assert reading.score(database) == ({("never", "contradicted"): 1}, expected.predictions)
    assert reading.lessons(database, "topic", most=5) == expected.lessons
    store(path, record("new"))
    assert len(stored(path)) == 4


async def test_a_hung_disk_holds_up_no_caller_and_gathers_no_threads(path):
    worker, disk_answers = Worker(path), threading.Event()
    try:
        for _ in range(5):
            with pytest.raises(HistoryError, match="slow"):
                await worker.run(lambda database: disk_answers.wait(), seconds=0.02)
        async with asyncio.timeout(30):
            while sum(thread.name == "history" for thread in threading.enumerate()) > 1:
                await asyncio.sleep(0.01)
    finally:
        disk_answers.set()
    assert await worker.run(reading.spans, seconds=30) == []


def test_a_hung_disk_does_not_keep_the_process_alive(path):
    script = """if True:
        import asyncio, contextlib, sys, threading
        from ktop.sources.history.worker import HistoryError, Worker
        with contextlib.suppress(HistoryError):
            asyncio.run(Worker(sys.argv[1]).run(lambda database: threading.Event().wait(), seconds=0.1))
    """
    assert subprocess.run([sys.executable, "-c", script, path], timeout=60).returncode == 0
