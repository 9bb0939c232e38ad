"""Places in line are asked of Kueue where ktop cannot work them out, wherever the cursor is."""

import asyncio
import re

import pytest
from aiohttp import web

from ktop.monitor import poller, positions
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import until
from tests.lab.proxy import FaultyProxy
from tests.lab.screen import eventually, job_in, watching

QUEUES = ("a", "b", "c")


@pytest.fixture
def waiters(plane, ns):
    """One job waits in each of three queues."""
    # Kueue serves this API itself. Its CRDs make discovery list it, and the proxy answers for it.
    made = [
        plane.install(f"visibility.{m.KUEUE}", "LocalQueue"),
        plane.install(f"visibility.{m.KUEUE}", "ClusterQueue", namespaced=False),
    ]
    for name in QUEUES:
        plane.create(m.local_queue(ns, f"{ns}-{name}", name), m.cluster_queue(f"{ns}-{name}", {"a100": {"cpu": 1}}))
        plane.create(m.workload(plane.create(m.job(ns, name, {"cpu": 1}, spec={"suspend": True})), name))
    yield
    plane.delete(*made)
    for crd in made:
        until(lambda crd=crd: not plane.get(crd))


@pytest.fixture
def tenant(plane, ns, user):
    rules = [("batch", "jobs", "list watch"), (m.KUEUE.partition("/")[0], "workloads localqueues", "list watch")]
    plane.create(*m.role(user, rules, ns))
    return user


def visibility_api(request):
    if found := re.search(r"/namespaces/(.+)/localqueues/(.+)/pendingworkloads", request.path):
        name = {"namespace": found[1], "name": f"{found[2]}-wl"}
        return web.json_response({"items": [{"metadata": name, "positionInClusterQueue": 4}]})
    return None


def polled(proxy, ns):
    return {path for _, path, _ in proxy.requests if path.endswith("/pendingworkloads") and ns in path}


async def test_a_tenant_gets_positions_with_no_cursor_and_an_admin_asks_for_none(plane, ns, tenant, waiters):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = visibility_api
        config = plane.kubeconfig(tenant, ns, proxy.url)
        async with watching(config) as session:
            await eventually(lambda: [job_in(session, ns, name).position for name in QUEUES] == [5, 5, 5])
            for _ in range(30):  # Several rounds, in which a position that is known must stay so.
                await asyncio.sleep(0.05)
                assert job_in(session, ns, "a").position == 5

        proxy.requests.clear()
        await asyncio.to_thread(ktop, "wait", "a", "b", "--timeout=1.5s", "--kubeconfig", config)
        assert {path.split("/")[-2] for path in polled(proxy, ns)} == {"a", "b"}

        proxy.requests.clear()
        async with watching(plane.kubeconfig("admin", ns, proxy.url)) as session:
            await eventually(lambda: job_in(session, ns, "a").position == 1)
            await asyncio.sleep(1)
        assert not polled(proxy, ns)


async def test_the_number_of_polls_is_bounded(plane, ns, tenant, waiters, monkeypatch):
    monkeypatch.setattr(positions, "MOST_POLLS", 2)
    monkeypatch.setattr(poller, "MOST_POLLS", 2)
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = visibility_api
        config = plane.kubeconfig(tenant, ns, proxy.url)
        report = (await asyncio.to_thread(ktop, "status", "-o", "json", "--kubeconfig", config)).json
        assert [job["position"] for job in report["jobs"]] == [5, 5, None]
        async with watching(config) as session:
            await eventually(lambda: job_in(session, ns, "b").position)
        assert len(polled(proxy, ns)) == 2
