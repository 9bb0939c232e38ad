"""A read that failed is stale: never an empty list, a missing right or a kind that is not installed."""

import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from ktop.kube.pod import PODS
from tests.lab import manifests as m
from tests.lab.proxy import FaultyProxy
from tests.lab.screen import eventually, job_in, live_session, watching

NOT_LISTS = {
    "error": b'{"error": "upstream unavailable"}',
    "html": b"<html><body>Sign in \xff</body></html>\n",
    "empty object": b"{}\n",
    "status": b'{"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": 403}\n',
    "unknown event": b'{"type": "about:blank", "object": {}}\n',
    "nothing": b"",
}
TENANT = [("", "pods", "list watch"), ("batch", "jobs", "list watch")]


def state_of(picture, key):
    return next(state for kind, state in picture.states.items() if kind.key == key)


def answering(suffix, **response):
    return lambda request: web.Response(**response) if request.path.endswith(suffix) else None


async def read_once(kubeconfig):
    session = live_session(kubeconfig)
    await session.connect()
    return await session.once()


@pytest.mark.parametrize(
    "response",
    [{"body": body} for body in NOT_LISTS.values()] + [{"status": 500}, {"status": 503}],
    ids=[*NOT_LISTS, "500", "503"],
)
async def test_a_failed_list(plane, response):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = answering("/pods", **response)
        picture = await read_once(plane.kubeconfig(server=proxy.url))
    assert picture.kinds_in("stale") == [PODS]
    assert not picture.states[PODS].has_data


async def test_a_watch_that_is_not_events(plane, ns):
    plane.create(m.job(ns, "kept", spec={"suspend": True}))
    async with FaultyProxy(plane) as proxy, watching(plane.kubeconfig(server=proxy.url)) as session:
        for body in (NOT_LISTS["html"], NOT_LISTS["status"], NOT_LISTS["unknown event"]):
            proxy.interfere = answering("/jobs", body=body)
            await proxy.end_watches()
            await eventually(lambda: "not a Kubernetes event" in state_of(session.picture, "jobs.batch").reason)
            assert state_of(session.picture, "jobs.batch").phase == "stale" and job_in(session, ns, "kept")
            proxy.interfere = lambda request: None
            await eventually(lambda: not session.picture.stale)


@pytest.mark.parametrize("failing", ["/namespaces/{ns}/jobs", "/api/v1/namespaces"])
@pytest.mark.parametrize("is_named", [True, False], ids=["named", "probed"])
async def test_a_failure_in_a_namespace_or_in_the_search_for_it(plane, ns, user, failing, is_named):
    plane.create(*m.role(user, TENANT, ns), m.job(ns, "mine", spec={"suspend": True}))
    plane.create(*m.role(user, [("", "namespaces", "list")]))
    async with FaultyProxy(plane) as proxy:
        kubeconfig = plane.kubeconfig(user, ns if is_named else "default", proxy.url)
        proxy.interfere = answering(failing.format(ns=ns), status=503)
        state = state_of(await read_once(kubeconfig), "jobs.batch")
        assert state.phase == "stale" and "503" in state.reason
        async with watching(kubeconfig) as session:
            proxy.interfere = lambda request: None
            await eventually(lambda: job_in(session, ns, "mine") and not session.picture.stale)


async def test_a_forbidden_kind_that_then_fails(plane, ns, user):
    plane.create(*m.role(user, TENANT, ns), m.job(ns, "mine", spec={"suspend": True}))
    async with FaultyProxy(plane) as proxy, watching(plane.kubeconfig(user, ns, proxy.url)) as session:
        assert state_of(session.picture, "nodes").phase == "forbidden"
        proxy.interfere = answering(("/nodes", "/v1/jobs"), status=500)
        await eventually(lambda: state_of(session.picture, "nodes").phase == "stale")
        assert job_in(session, ns, "mine"), "the namespace is still read while the cluster-wide list fails"
        proxy.interfere = lambda request: None
        await eventually(lambda: state_of(session.picture, "nodes").phase == "forbidden")


AGGREGATED = {
    "kind": "APIGroupDiscoveryList",
    "items": [{"metadata": {"name": "batch"}, "versions": [{"version": "v1", "freshness": "Stale"}]}],
}
LEGACY = {"kind": "APIGroupList", "groups": [{"name": "batch", "versions": [{"version": "v1"}]}]}


@pytest.mark.parametrize(
    ("groups", "response", "phase"),
    [
        (AGGREGATED, None, "stale"),
        (LEGACY, {"status": 503}, "stale"),
        (LEGACY, {"body": b"{}"}, "stale"),
        (LEGACY, None, "synced"),
    ],
)
async def test_a_groups_discovery_document(plane, groups, response, phase):
    def interfere(request):
        if request.path == "/apis":
            return web.json_response(groups)
        return web.Response(**response) if response and request.path == "/apis/batch/v1" else None

    async with FaultyProxy(plane) as proxy:
        proxy.interfere = interfere
        picture = await read_once(plane.kubeconfig(server=proxy.url))
    assert state_of(picture, "jobs.batch").phase == phase
    assert state_of(picture, "workloads.kueue.x-k8s.io").phase == "absent"


@pytest.mark.parametrize(
    ("status", "headers", "times"),
    [(502, {}, 5), (200, {}, 5), (200, {"Audit-Id": "1"}, 1)],
    ids=["a gateway's errors", "a gateway's pages", "one answer of the server"],
)
async def test_a_wrong_date_does_not_move_the_clock(plane, status, headers, times):
    an_hour_ahead = headers | {"Date": formatdate(time.time() + 3600, usegmt=True)}
    async with FaultyProxy(plane) as proxy:
        session = live_session(plane.kubeconfig(server=proxy.url))
        await session.connect()
        proxy.interfere = answering("/version", status=status, headers=an_hour_ahead)
        reads = [session.cluster.connection.read("/version") for _ in range(times)]
        await asyncio.gather(*reads, return_exceptions=True)
        await session.api.close()
    assert abs(session.now() - time.time()) < 3


async def test_a_skewed_clock_is_known_on_connecting(plane):
    async with FaultyProxy(plane) as proxy:
        proxy.skew = 3600
        session = live_session(plane.kubeconfig(server=proxy.url))
        await session.connect()
        await session.api.close()
    assert abs(session.now() - time.time() - 3600) < 3
