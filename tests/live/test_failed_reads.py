"""A read that fails is never taken for an answer."""

import asyncio
import json
import subprocess

import pytest
from aiohttp import web

from tests.lab import manifests as m
from tests.lab.proxy import FaultyProxy
from tests.lab.terminal import KTOP


async def start(*arguments):
    """In a process of its own, so that several can run at once."""
    command = [*KTOP, *map(str, arguments)]
    return await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


async def finish(process):
    out, err = await asyncio.wait_for(process.communicate(), 60)
    return process.returncode, out.decode(), err.decode()


def is_a_list(request):
    return "limit" in request.query


async def test_every_command_fails_when_jobs_answer_500(plane, ns, tmp_path):
    plane.create(m.quota(ns, {"requests.cpu": 4}), m.job(ns, "held", {"cpu": 1}, spec={"suspend": True}))
    (manifest := tmp_path / "small.json").write_text(json.dumps(m.job(ns, "small", {"cpu": 1})))
    commands = [
        ["status"],
        ["problems"],
        ["doctor"],
        ["fit", manifest],
        ["why", "held"],
        ["wait", "held", "--patience=0"],
        ["wait", "held", "--timeout=0"],
    ]
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = lambda r: web.Response(status=500) if r.path.endswith("/jobs") else None
        source = ("-n", ns, "--kubeconfig", plane.kubeconfig("watcher", ns, proxy.url))
        processes = [await start(*command, *source) for command in commands]
        results = [await finish(process) for process in processes]
    for command, (status, _, err) in zip(commands, results, strict=True):
        assert status == 1, command
        assert "Could not read jobs (the server answered 500)" in err and "No job" not in err, command
    assert "compute" in results[0][1], "what was read is still printed"


@pytest.mark.parametrize("answer", [{"status": 503}, {"status": 200, "text": '{"error": "no upstream"}'}])
async def test_lists_that_fail_are_not_empty_lists(plane, answer):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = lambda request: web.Response(**answer) if is_a_list(request) else None
        status, _, err = await finish(await start("status", "--kubeconfig", plane.kubeconfig(server=proxy.url)))
    assert (status, "Could not read" in err) == (1, True)


async def test_record_says_when_it_cannot_read_and_fails_if_it_saved_nothing(plane, user, tmp_path):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = lambda request: web.Response(status=401) if is_a_list(request) else None
        source = ("--kubeconfig", plane.kubeconfig(server=proxy.url))
        patient = await start("record", tmp_path / "patient", *source)
        try:
            brief = await start("record", tmp_path / "brief", "--duration=4s", *source)
            blind = await start("record", tmp_path / "blind", "--duration=0", "--kubeconfig", plane.kubeconfig(user))
            for process, cause in ((brief, "rejected the credentials"), (blind, "forbidden")):
                status, _, err = await finish(process)
                assert (status, "Nothing was recorded" in err, cause in err) == (1, True, True), err

            async with asyncio.timeout(40):
                assert b"Recording" in await patient.stderr.readline()
                assert b"rejected the credentials" in await patient.stderr.readline()
                proxy.interfere = lambda request: None
                assert b"reading again" in await patient.stderr.readline()
        finally:
            patient.terminate()
        assert (await finish(patient))[0] == 0
