"""`ktop activity --follow` and `ktop export --listen` on a real API server, through a fault."""

import asyncio
import contextlib
import json
import os
import re
import signal
from asyncio.subprocess import PIPE
from functools import partial

from aiohttp import web

from tests.commands.test_export import fetch
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.proxy import EXPIRED, FaultyProxy
from tests.lab.terminal import KTOP

PATIENCE_SECONDS = 60


@contextlib.asynccontextmanager
async def running(*arguments, state_home, stdout=PIPE):
    """The process, and its first words on standard error, which say that it is ready."""
    env = os.environ | {"XDG_STATE_HOME": str(state_home)}
    # Where the tests run in the background, SIGINT is ignored, and a child would inherit that.
    hear_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = await asyncio.create_subprocess_exec(
        *KTOP, *map(str, arguments), stdout=stdout, stderr=PIPE, env=env, preexec_fn=hear_interrupts
    )
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield process, (await process.stderr.readline()).decode()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def read_until(process, what):
    events = []
    while not events or events[-1][1] != what:
        event = json.loads(await process.stdout.readline())
        events.append((event["name"], event["what"]))
    return events


async def scrape_with(url, name, value, **labels):
    while (got := await asyncio.to_thread(fetch, url)).value(name, **labels) != value:
        await asyncio.sleep(0.1)
    return got


def suspended(ns, name):
    return m.job(ns, name, spec={"suspend": True})


async def test_both_run_through_an_outage_tell_nothing_twice_and_keep_history(plane, ns, tmp_path, monkeypatch):
    plane.create(suspended(ns, "old"))
    doomed = plane.create(suspended(ns, "doomed"))
    async with FaultyProxy(plane) as proxy:
        source = "--kubeconfig", plane.kubeconfig(server=proxy.url), "-n", ns, "--gpu-metrics=off"
        async with (
            running("activity", "--follow", "-o", "json", *source, state_home=tmp_path / "a") as (follower, _),
            running("export", "--listen", "0", *source, state_home=tmp_path / "b") as (exporter, greeting),
        ):
            url = re.search(r"http://127.0.0.1:\d+/metrics", greeting)[0]
            plane.create(suspended(ns, "first"))
            assert await read_until(follower, "blocked") == [("first", "submitted"), ("first", "blocked")]
            before = await scrape_with(url, "ktop_jobs_by_verdict", 3, verdict="blocked")
            assert before.value("ktop_stale") == 0

            proxy.interfere = lambda request: web.Response(status=503, text="busy")
            await proxy.end_watches(EXPIRED)
            assert await read_until(follower, "stale") == [(None, "stale")]
            await scrape_with(url, "ktop_stale", 1)
            plane.delete(doomed)
            plane.create(suspended(ns, "unseen"))
            proxy.interfere = lambda request: None

            caught_up = await read_until(follower, "current")
            assert set(caught_up[:-1]) == {("doomed", "deleted"), ("unseen", "submitted"), ("unseen", "blocked")}
            after = await scrape_with(url, "ktop_stale", 0)
            ids_before, ids_after = (
                {each.labels["id"] for each in got.all("ktop_problem_jobs")} for got in (before, after)
            )
            assert (len(ids_before & ids_after), len(ids_after)) == (2, 3)

            follower.send_signal(signal.SIGINT)
            exporter.send_signal(signal.SIGTERM)
            assert await follower.communicate() == (b"", b"")
            assert (await follower.wait(), await exporter.wait()) == (0, 0)
            assert b"reading again" in await exporter.stderr.read()

        for state_home in ("a", "b"):
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / state_home))
            history = await asyncio.to_thread(ktop, "history", "-o", "json", *source)
            assert [job["name"] for job in history.json["jobs"]] == ["doomed"]


async def test_a_follower_warns_that_it_keeps_no_history_and_ends_when_its_reader_leaves(plane, ns, tmp_path):
    not_a_folder = tmp_path / "file"
    not_a_folder.touch()
    read_end, write_end = os.pipe()
    command = "activity", "--follow", "--kubeconfig", plane.kubeconfig(), "-n", ns
    async with running(*command, state_home=not_a_folder, stdout=write_end) as (follower, said):
        while not ("Following" in said and "history" in said):
            said += (await follower.stderr.readuntil()).decode()
        os.close(read_end)
        os.close(write_end)
        assert await follower.wait() == 0
