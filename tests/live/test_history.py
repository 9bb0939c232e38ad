import asyncio
import contextlib
import sqlite3
import subprocess

import pytest

from ktop.sources.history import schema
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.history import store_behind
from tests.lab.plane import until
from tests.lab.screen import screen
from tests.lab.terminal import KTOP
from tests.live.test_wait import kill_for_memory, running_pod


@pytest.fixture
def source(plane, ns):
    return "--kubeconfig", plane.kubeconfig("watcher", ns), "-n", ns


def delete_whole(plane, job):
    plane.delete(job)
    until(lambda: not plane.pods_of(job))


async def command(*arguments):
    return await asyncio.to_thread(ktop, *arguments)


async def test_a_job_that_ran_and_was_deleted_is_there_after_a_restart(plane, ns, source):
    unseen = plane.create(m.job(ns, "unseen", {"cpu": 1}))
    async with screen(*source) as ui:
        failed = plane.create(m.job(ns, "failed", {"cpu": 2}, spec={"backoffLimit": 0}))
        stopped = plane.create(m.job(ns, "stopped", {"cpu": 1}))
        for job in (unseen, failed, stopped):
            running_pod(plane, job)
        await ui.see("3 running")
        kill_for_memory(plane, running_pod(plane, failed))
        await ui.press("H")
        await ui.see("OOMKilled")
        delete_whole(plane, failed)
        delete_whole(plane, stopped)
        await ui.see(f"{ns}/stopped")
    delete_whole(plane, unseen)

    jobs = {job["name"]: job for job in (await command("history", *source, "-o", "json")).json["jobs"]}
    assert {name: (job["outcome"], job["exit_code"], bool(job["started"])) for name, job in jobs.items()} == {
        "failed": ("failed", 137, True),
        "stopped": ("deleted", None, True),
        "unseen": (None, None, True),
    }
    assert b"batch 7" not in store_behind(source[1]).read_bytes()

    why = await command("why", "job/failed", *source)
    assert (why.status, "it ran out of memory" in why.out) == (1, True)
    assert (await command("why", "job/failed", *source, "--no-history"))[:2] == (1, "")
    [row] = (await command("usage", *source, "--by=namespace", "-o", "json")).json["rows"]
    assert (row["jobs"], row["failures"], row["core_hours"] > 0) == (3, 1, True)
    assert "track record" in (await command("doctor", *source)).out
    assert "ran out of memory" in (await command("activity", *source)).out
    async with screen(*source) as ui:
        await ui.press("H")
        assert "its end was not seen" in await ui.see(f"{ns}/failed")
        await ui.press("escape", "a")
        await ui.see("ran out of memory")


def test_wait_and_record_keep_history_unless_told_not_to(plane, ns, source, tmp_path):
    running_pod(plane, plane.create(m.job(ns, "job", {"cpu": 1})))
    path = store_behind(source[1])
    assert ktop("wait", "job", *source, "--no-history").status == 0
    assert not path.parent.exists()
    for command in (["wait", "job"], ["record", tmp_path / "tape.jsonl", "--duration=0s"]):
        assert ktop(*command, *source).status == 0
        assert f'"namespace":"{ns}"'.encode() in path.read_bytes()
        path.unlink()


def test_a_store_that_is_locked_or_newer_changes_no_answer(plane, ns, source):
    running_pod(plane, plane.create(m.job(ns, "job", {"cpu": 1})))
    assert ktop("wait", "job", *source).status == 0
    path = store_behind(source[1])
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
        other.execute("BEGIN EXCLUSIVE")
        assert subprocess.run([*KTOP, "wait", "job", *source], timeout=60).returncode == 0
    before = path.read_bytes()
    assert ktop("wait", "job", *source)[::2] == (0, "")
    doctor = ktop("doctor", *source)
    assert (doctor.status, "a newer ktop wrote it" in " ".join(doctor.out.split())) == (0, True)
    assert path.read_bytes() == before
