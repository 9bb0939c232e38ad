"""What KAI costs a cluster that does not have it."""

from tests.lab import manifests as m
from tests.lab.proxy import FaultyProxy
from tests.lab.screen import screen


async def test_no_request_and_no_line(plane, ns):
    plane.create(m.job(ns, "plain", {"cpu": 1}))
    async with FaultyProxy(plane) as proxy, screen("--kubeconfig", plane.kubeconfig(server=proxy.url), "-n", ns) as ui:
        shown = await ui.see("plain")
        groups = {path.split("/")[2] for _, path, _ in proxy.requests if path.startswith("/apis/")}
    assert "scheduling.volcano.sh" in groups, "a system that is installed is read"
    assert groups.isdisjoint({"scheduling.run.ai", "kai.scheduler"})
    assert "KAI" not in shown and "cannot see" not in shown
