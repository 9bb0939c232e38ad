"""After each fault the store equals a fresh list."""

import asyncio
import contextlib
import itertools
import json
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from ktop.kube.pod import PODS
from ktop.kube.requests import Address
from ktop.report.health import warnings
from ktop.report.pages.fetched import as_yaml
from ktop.sources import cluster, lister
from ktop.sources.connection import Connection
from tests.lab import manifests as m
from tests.lab.proxy import EXPIRED, HALF_A_LINE, FaultyProxy
from tests.lab.screen import QUICK, differences_from_a_fresh_list, eventually, job_in, watching

# Long enough that only the fault under test ends a watch.
PATIENT = replace(QUICK, watch=300)
JOBS = "jobs.batch"


@contextlib.asynccontextmanager
async def behind_proxy(plane, ns, timing=PATIENT):
    """Yields a way to change the cluster unseen: one job goes, and another comes."""
    ghost = plane.create(m.job(ns, "ghost", spec={"suspend": True}))

    def change():
        plane.delete(ghost)
        plane.create(m.job(ns, "newcomer", spec={"suspend": True}))

    async with FaultyProxy(plane) as proxy, watching(plane.kubeconfig(server=proxy.url), timing) as session:
        await eventually(lambda: sum("watch" in query for *_, query in proxy.requests) >= 15)
        await asyncio.sleep(0.4)
        yield proxy, session, change
        await eventually(lambda: job_in(session, ns, "newcomer") and not job_in(session, ns, "ghost"), 60)
        assert await differences_from_a_fresh_list(session, plane.kubeconfig()) == []


async def is_stale(session, ns, reason):
    await eventually(lambda: session.picture.stale and reason in warnings(session.picture, session.now())[0][0])
    assert job_in(session, ns, "ghost")


async def test_api_server_restart(plane, ns, user):
    """The tenant retries eagerly, to meet the moment in which a starting server has not read the roles."""
    plane.create(*m.role(user, [("batch", "jobs", "list watch")], ns))
    eager = replace(PATIENT, longest_retry=0.05, doubt=30, recheck=300, discovery=30)
    async with behind_proxy(plane, ns) as (_, session, change), watching(plane.kubeconfig(user, ns), eager) as tenant:
        await eventually(lambda: job_in(tenant, ns, "ghost"))
        phases = set()
        tenant.on_picture = lambda: phases.update(s.phase for k, s in tenant.picture.states.items() if k.key == JOBS)
        plane.kill("kube-apiserver")
        try:
            await is_stale(session, ns, "STALE for")
        finally:
            plane.spawn("kube-apiserver")
            await asyncio.to_thread(plane.wait_until_ready)
        change()
        await eventually(lambda: job_in(tenant, ns, "newcomer") and not tenant.picture.stale)
        assert phases == {"stale", "synced"}


@pytest.mark.parametrize("last_words", [EXPIRED, HALF_A_LINE], ids=["410", "cut in mid-line"])
async def test_a_watch_that_ends_badly(plane, ns, last_words):
    async with behind_proxy(plane, ns) as (proxy, _, change):
        before = len(proxy.requests)
        await proxy.end_watches(last_words)
        change()
        await eventually(lambda: any(path.endswith("/pods") for _, path, _ in proxy.requests[before:]))
        assert any("limit" in query for *_, query in proxy.requests[before:]) == (last_words is EXPIRED)


async def test_an_expired_continue_token(plane, ns, monkeypatch):
    plane.create(*(m.job(ns, f"filler-{n}", spec={"suspend": True}) for n in range(6)))
    async with behind_proxy(plane, ns) as (proxy, _, change):
        monkeypatch.setattr(lister, "PAGE_SIZE", 5)
        refusals = [web.json_response({"code": 410}, status=410)]
        proxy.interfere = lambda request: (
            refusals.pop() if refusals and "continue" in request.query and "jobs" in request.path else None
        )
        await proxy.end_watches(EXPIRED)
        change()
        await eventually(lambda: not refusals)
        monkeypatch.undo()


async def test_a_long_first_list_comes_from_the_servers_cache(plane, ns, monkeypatch):
    plane.create(*(m.job(ns, f"filler-{n}", spec={"suspend": True}) for n in range(6)))
    monkeypatch.setattr(lister, "PAGE_SIZE", 5)
    monkeypatch.setattr(lister, "COUNTS_FOR_THE_CACHE", range(1, 10_000))
    monkeypatch.setattr(Connection, "is_nearby", True)
    async with behind_proxy(plane, ns) as (proxy, session, change):
        await eventually(lambda: job_in(session, ns, "filler-5"))
        assert {"resourceVersion": "0"} in [query for _, path, query in proxy.requests if path.endswith("/jobs")]
        monkeypatch.undo()
        change()


@pytest.mark.parametrize(("status", "headers", "least_pause"), [(429, {"Retry-After": "1"}, 1), (503, {}, 0.02)])
async def test_refusals_are_retried_with_patience(plane, ns, status, headers, least_pause):
    async with behind_proxy(plane, ns) as (proxy, session, change):
        proxy.interfere = lambda request: web.Response(status=status, text="busy", headers=headers)
        before = len(proxy.requests)

        def tries():
            return [at for at, path, _ in proxy.requests[before:] if path.endswith("/pods")]

        await proxy.end_watches()
        change()
        await is_stale(session, ns, str(status))
        await eventually(lambda: len(tries()) >= 3)
        assert min(later - earlier for earlier, later in itertools.pairwise(tries())) >= least_pause
        proxy.interfere = lambda request: None


@pytest.mark.parametrize("status", [403, 404], ids=["RBAC is not loaded yet", "a load balancer has no backend"])
async def test_a_passing_refusal_keeps_the_picture(plane, ns, status):
    async with behind_proxy(plane, ns, replace(PATIENT, doubt=30)) as (proxy, session, change):
        proxy.interfere = lambda request: web.Response(status=status)
        before = len(proxy.requests)
        seen = []
        session.on_picture = lambda: seen.append((session.picture.states[PODS].phase, job_in(session, ns, "ghost")))
        await proxy.end_watches()
        change()
        await eventually(lambda: sum(path.endswith("/pods") for _, path, _ in proxy.requests[before:]) >= 6)
        assert seen[-1][0] == "stale" and all(ghost for _, ghost in seen)
        proxy.interfere = lambda request: None


async def test_a_refused_watch_is_not_taken_for_a_fresh_list(plane, ns):
    async with behind_proxy(plane, ns, replace(PATIENT, poll=300)) as (proxy, session, change):
        proxy.interfere = lambda request: web.Response(status=503)
        await proxy.end_watches()
        change()
        await is_stale(session, ns, "503")
        proxy.interfere = lambda request: web.Response(status=403) if "watch" in request.query else None
        await eventually(lambda: not session.picture.stale)
        assert job_in(session, ns, "newcomer")


async def test_discovery_that_is_briefly_incomplete(plane, ns):
    async with behind_proxy(plane, ns) as (proxy, session, change):
        answers, absent = [web.json_response({"kind": "APIGroupDiscoveryList", "items": []})], set()
        session.on_picture = lambda: absent.update(kind.key for kind in session.picture.kinds_in("absent"))
        before = len(proxy.requests)
        proxy.interfere = lambda request: answers.pop() if answers and request.path == "/apis" else None
        await eventually(lambda: sum(path == "/apis" for _, path, _ in proxy.requests[before:]) >= 3)
        change()
        await eventually(lambda: absent)
        assert not {"jobs.batch", "workloads.kueue.x-k8s.io"} & absent


async def test_an_object_nested_too_deeply_to_decode(plane, ns):
    """Anyone who may create a custom resource can write one."""

    def create(name):
        workload = json.dumps(m.obj(m.KUEUE, "Workload", name, ns, spec={"queueName": "main", "notes": "DEEP"}))
        body = workload.replace('"DEEP"', "[" * 4000 + '"]\\""' + "]" * 4000)
        plane.send("POST", plane.collection(m.KUEUE, "Workload", ns), body)

    create("listed")
    try:
        async with behind_proxy(plane, ns) as (_, session, change):
            create("watched")
            await eventually(lambda: job_in(session, ns, "listed") and job_in(session, ns, "watched"))
            manifest = await session.api.get(Address(m.KUEUE.partition("/")[0], "workloads", ns, "listed"))
            assert "  queueName: main" in as_yaml(manifest)
            change()
    finally:
        plane.send("DELETE", plane.collection(m.KUEUE, "Workload", ns))


async def test_a_half_open_connection(plane, ns):
    async with behind_proxy(plane, ns, QUICK) as (proxy, session, change):
        stale = []
        session.on_picture = lambda: stale.append(session.picture.stale)
        proxy.go_silent()
        change()
        await eventually(lambda: any(state and state.reason == "no answer in time" for state in stale))


async def test_laptop_sleep(plane, ns, monkeypatch):
    async with behind_proxy(plane, ns) as (proxy, _, change):
        proxy.go_silent()
        change()
        an_hour_later = SimpleNamespace(
            time=lambda: time.time() + 3600, monotonic=time.monotonic, process_time=time.process_time
        )
        monkeypatch.setattr(cluster, "time", an_hour_later)


async def test_a_skewed_clock(plane, ns):
    async with behind_proxy(plane, ns) as (proxy, session, change):
        proxy.skew = -7200
        change()
        await eventually(lambda: abs(session.now() - (time.time() - 7200)) < 3)


async def test_a_broken_aggregated_api(plane, ns):
    spec = {
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": True,
        "service": {"name": "absent", "namespace": ns},
    }
    async with behind_proxy(plane, ns) as (_, session, change):
        service = plane.create(m.obj("apiregistration.k8s.io/v1", "APIService", "v1beta1.metrics.k8s.io", spec=spec))
        try:
            await eventually(lambda: session.cluster.discovery.broken == ["metrics.k8s.io/v1beta1"])
            change()
        finally:
            plane.delete(service)


async def test_a_malformed_object_is_skipped_and_counted(plane, ns):
    odd = plane.create(m.obj(m.KUEUE, "Workload", "odd", ns, spec={"podSets": "none"}))
    async with behind_proxy(plane, ns) as (_, session, change):
        assert [fault.partition(":")[0] for fault in session.picture.malformed] == [f"Workload {ns}/odd"]
        plane.delete(odd)
        change()
        await eventually(lambda: not session.picture.malformed)


async def test_a_crd_that_comes_and_goes(plane, ns):
    async with watching(plane.kubeconfig()) as session:
        crd = plane.install("argoproj.io/v1alpha1", "Workflow")
        plane.create(m.obj("argoproj.io/v1alpha1", "Workflow", "flow", ns))
        await eventually(lambda: job_in(session, ns, "flow"))
        plane.delete(crd)
        await eventually(
            lambda: (
                not job_in(session, ns, "flow")
                and "workflows" in [k.plural for k in session.picture.kinds_in("absent")]
            )
        )
