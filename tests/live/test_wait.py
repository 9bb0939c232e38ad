import asyncio
import contextlib
import subprocess

import pytest
from aiohttp import web

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import stamp, until
from tests.lab.proxy import FaultyProxy
from tests.lab.screen import eventually
from tests.lab.terminal import KTOP
from tests.live.test_stream import fill_quota


@pytest.fixture
def source(plane, ns):
    return "--kubeconfig", plane.kubeconfig("watcher", ns)


@contextlib.contextmanager
def waiting(*arguments, first_words="Needs"):
    with subprocess.Popen([*KTOP, "wait", "--timeout=90s", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert first_words in process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_wait_outlasts_its_patience_behind_work_that_ends(plane, ns, source):
    holder = fill_quota(plane, ns)
    plane.create(*(m.job(ns, f"run-{n}", {"cpu": 1}, labels={"sweep": ns}) for n in range(2)))
    with waiting("-l", f"sweep={ns}", "--patience=0", *source) as process:
        plane.finish(holder)
        assert process.wait() == 0
        assert "All 2 jobs have started" in process.stdout.read()


def test_wait_fails(plane, ns, source):
    fill_quota(plane, ns, m.service)
    stuck = plane.create(m.job(ns, "huge", {"cpu": 5}), m.job(ns, "stuck", {"cpu": 1}))
    plane.create(m.job(ns, "unpullable", {"cpu": "0"}, image="example.com/missing"))
    assert ktop("wait", "job/stack", "-n", ns, *source)[::2] == (
        1,
        f"ktop: No job job/stack in namespace {ns}. Did you mean stuck?\n",
    )
    assert ktop("wait", *source).status == 2
    assert ktop("wait", "job/stuck", "huge", "-n", ns, *source).status == 3
    assert ktop("wait", "stuck", "--patience=1s", *source).status == 4
    assert ktop("wait", "unpullable", "--patience=1s", *source).status == 4
    timed_out = ktop("wait", "stuck", "--timeout=2s", *source)
    assert (timed_out.status, timed_out.out.count("Needs 1 CPU")) == (5, 1)
    with waiting("stuck", *source) as process:
        plane.delete(stuck)
        assert process.wait() == 6


def running_pod(plane, job):
    return until(lambda: [pod for pod in plane.pods_of(job) if pod["status"]["phase"] == "Running"])[0]


def kill_for_memory(plane, pod):
    ended = {"exitCode": 137, "reason": "OOMKilled", "message": "batch 7 did not fit", "finishedAt": stamp()}
    [container] = pod["status"]["containerStatuses"]
    ended["startedAt"] = container["state"]["running"]["startedAt"]
    container |= {"ready": False, "state": {"terminated": ended}}
    plane.call("PATCH", f"{plane.path(pod)}/status", {"status": {"phase": "Failed", "containerStatuses": [container]}})


def until_done(name, source):
    return waiting("--for", "done", name, *source, first_words="has started")


def test_done_outlasts_an_eviction_and_sees_a_success_that_is_cleaned_up_at_once(plane, ns, source):
    job = plane.create(m.job(ns, "evicted", spec={"ttlSecondsAfterFinished": 0}))
    running_pod(plane, job)
    with until_done("evicted", source) as process:
        plane.patch(job, spec={"suspend": True})  # This is how Kueue evicts.
        until(lambda: not plane.pods_of(job))
        assert "evicted: " in process.stdout.readline()
        plane.patch(job, spec={"suspend": False})
        plane.set_phase(running_pod(plane, job), "Succeeded")
        assert process.wait() == 0
        assert "evicted has succeeded" in process.stdout.read()
    until(lambda: not plane.get(job))


def test_done_gives_the_exit_code_reason_and_message_of_a_job_that_is_cleaned_up_at_once(plane, ns, source):
    job = plane.create(m.job(ns, "hungry", spec={"backoffLimit": 0, "ttlSecondsAfterFinished": 0}))
    pod = running_pod(plane, job)
    with until_done("hungry", source) as process:
        kill_for_memory(plane, pod)
        assert process.wait() == 7
        said = process.stdout.read()
    assert "exit code 137" in said and "(OOMKilled)" in said and "batch 7 did not fit" in said


def test_done_tells_a_deletion_from_an_end_and_refuses_a_service(plane, ns, source):
    job = plane.create(m.service(ns, "chat"), m.job(ns, "dropped"))
    running_pod(plane, job)
    with until_done("dropped", source) as process:
        plane.delete(job)
        assert process.wait() == 6
    refused = ktop("wait", "--for=done", "chat", *source)
    assert (refused.status, "is a service" in refused.err) == (1, True)


async def test_a_start_is_reported_while_the_other_namespaces_cannot_be_read(plane, ns):
    job = plane.create(m.job(ns, "held", spec={"suspend": True}))
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = lambda r: web.Response(status=503) if r.path == "/api/v1/pods" else None
        source = ("--kubeconfig", plane.kubeconfig("watcher", ns, proxy.url))
        command = [*KTOP, "wait", "held", "-n", ns, "--timeout=30s", *source]
        process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.DEVNULL)
        await eventually(lambda: any(path == "/api/v1/pods" for _, path, _ in proxy.requests))
        await asyncio.to_thread(plane.patch, job, spec={"suspend": False})
        assert await process.wait() == 0


def test_a_family_is_found_beside_a_namesake_in_another_namespace(plane, ns):
    elsewhere = plane.create(m.namespace(f"{ns}-other"))["metadata"]["name"]
    plane.create(m.job(elsewhere, "grid", spec={"suspend": True}), *(m.job(ns, f"grid-{n}") for n in range(5)))
    flags = "--kubeconfig", plane.kubeconfig()
    assert "All 5 jobs have started." in ktop("wait", f"{ns}/grid", "--timeout", "30s", *flags).out
    assert f"Family {ns}/grid · 5 jobs" in ktop("why", f"{ns}/grid", *flags).out
