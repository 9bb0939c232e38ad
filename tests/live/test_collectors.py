"""`ktop activity --follow` and `ktop export --listen` on a real API server, through a fault."""

import asyncio
import contextlib
import json
import os
import re
import signal
from asyncio.subprocess import PIPE

from aiohttp import web

from tests.commands.test_export import fetch
from tests.lab import manifests as m
from tests.lab.proxy import EXPIRED, FaultyProxy
from tests.lab.terminal import KTOP

PATIENCE_SECONDS = 60


@contextlib.asynccontextmanager
async def running(*arguments, stdout=PIPE):
    """The process, and its first words on standard error, which say that it is ready."""
    process = await asyncio.create_subprocess_exec(*KTOP, *map(str, arguments), stdout=stdout, stderr=PIPE)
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


async def test_both_run_through_an_outage_and_tell_nothing_twice(plane, ns):
    plane.create(suspended(ns, "old"))
    doomed = plane.create(suspended(ns, "doomed"))
    async with FaultyProxy(plane) as proxy:
        source = "--kubeconfig", plane.kubeconfig(server=proxy.url), "-n", ns, "--gpu-metrics=off"
        async with (
            running("activity", "--follow", "-o", "json", *source) as (follower, _),
            running("export", "--listen", "0", *source) as (exporter, greeting),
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


async def test_a_follower_ends_when_its_reader_leaves_although_nothing_happens(plane, ns):
    read_end, write_end = os.pipe()
    async with running("activity", "--follow", "--kubeconfig", plane.kubeconfig(), "-n", ns, stdout=write_end) as (
        follower,
        greeting,
    ):
        assert "Following" in greeting
        os.close(read_end)
        os.close(write_end)
        assert (await follower.wait(), await follower.stderr.read()) == (0, b"")
