"""Every action against a real API server, and logs and YAML from it."""

import asyncio
import json
import ssl

import pytest
from aiohttp import web

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import free_port, until
from tests.lab.proxy import FaultyProxy
from tests.lab.screen import eventually, screen


def acting(plane, ns, user="admin"):
    return screen("--kubeconfig", plane.kubeconfig(user, ns), "-n", ns, "--write")


async def choose(ui, action, *choices):
    await ui.press("x")
    for choice in (action, *choices):
        await ui.see("type to narrow")
        await ui.press(*choice, "enter")
    return await ui.see("go ahead")


async def act(ui, action, *choices):
    asked = await choose(ui, action, *choices)
    ui.app.flashed = None
    await ui.press("y")
    await ui.see("Done:")
    return " ".join(asked.replace("│", " ").split())


async def test_suspend_resume_and_delete_a_job(plane, ns):
    job = plane.create(m.job(ns, "train", labels={"user": "wei"}))
    async with acting(plane, ns) as ui:
        await ui.press("2")
        await choose(ui, "delete")
        await ui.press("enter", "n")
        assert "work of wei" in await act(ui, "suspend")
        assert plane.get(job)["spec"]["suspend"]
        await ui.see("suspended")
        await act(ui, "resume")
        assert not plane.get(job)["spec"]["suspend"]
        await act(ui, "delete")
        assert not plane.get(job)


async def test_a_family(plane, ns):
    plane.create(
        m.job(ns, "other", spec={"suspend": True}), *(m.job(ns, f"a-{n}", spec={"suspend": True}) for n in range(5))
    )
    async with acting(plane, ns) as ui:
        await ui.press("2", "N", "g")
        assert f"Delete 5 jobs of {ns}/a?" in await act(ui, "delete")
    assert [job["metadata"]["name"] for job in plane.items("batch/v1", "Job", ns)] == ["other"]


async def test_kueue(plane, ns):
    queue = plane.create(m.local_queue(ns, ns), m.cluster_queue(ns, {"a100": {"cpu": 1}}))
    workload = plane.create(m.workload(plane.create(m.job(ns, "train", {"cpu": 1}, spec={"suspend": True}))))
    async with acting(plane, ns) as ui:
        await act(ui, "change", "100")
        await act(ui, "suspend")
        assert (plane.get(workload)["spec"]["priority"], plane.get(workload)["spec"]["active"]) == (100, False)
        await ui.see("suspended")
        await act(ui, "resume")
        assert plane.get(workload)["spec"]["active"]
        await ui.press("1", "G")
        await act(ui, "hold")
        assert plane.get(queue)["spec"]["stopPolicy"] == "Hold"
        await ui.see(f"{ns} held")
        await act(ui, "resume")
        assert plane.get(queue)["spec"]["stopPolicy"] == "None"


async def test_volcano(plane, ns):
    queue, job = plane.create(m.volcano_queue(ns)), plane.create(m.volcano_job(ns, "gang", ns, {"cpu": 1}))
    async with acting(plane, ns) as ui:
        assert "loses its place" in await act(ui, "suspend")
        plane.patch(job, status={"state": {"phase": "Aborted"}})
        await ui.see("suspended")
        await act(ui, "resume")
        await ui.press("1", "G")
        await act(ui, "close")
        plane.patch(queue, status={"state": "Closed"})
        await ui.see("closed")
        await act(ui, "open")
    sent = {(c["action"], c["target"]["uid"]) for c in plane.items("bus.volcano.sh/v1alpha1", "Command")}
    assert {
        (action, o["metadata"]["uid"])
        for o, actions in ((job, "AbortJob ResumeJob"), (queue, "CloseQueue OpenQueue"))
        for action in actions.split()
    } == sent


@pytest.mark.parametrize("action", ["resume", "delete"])
async def test_an_object_replaced_in_the_meantime_is_left_alone(plane, ns, action):
    job = m.job(ns, "train", spec={"suspend": True})
    plane.create(job)
    async with acting(plane, ns) as ui:
        await choose(ui, action)
        plane.delete(job)
        plane.create(job)
        await ui.press("y")
        await ui.see("was replaced")
    assert plane.get(job)["spec"]["suspend"]


async def test_only_what_rbac_allows_is_offered_and_a_refusal_is_shown(plane, ns, user):
    role, binding = m.role(user, [("batch", "jobs", "get list watch patch")], ns)
    plane.create(role, binding, m.job(ns, "train", spec={"suspend": True}))
    async with acting(plane, ns, user) as ui:
        await ui.press("x")
        assert "delete" not in await ui.see("type to narrow")
        await ui.press("enter")
        plane.patch(role, rules=m.role(user, [("batch", "jobs", "get list watch")], ns)[0]["rules"])
        await asyncio.sleep(0.3)
        await ui.press("y")
        await ui.see("cannot patch")


async def test_without_write_the_audit_log_shows_only_reads(plane, ns, user, tmp_path):
    plane.create(*m.role(user, [("*", "*", "*")]), m.job(ns, "train"))
    source = "--kubeconfig", plane.kubeconfig(user, ns)
    async with screen(*source, "-n", ns) as ui:
        await ui.press(
            "2", "x", "y", "escape", "e", "escape", "enter", "x", "y", "ctrl+d", "k", "escape", "escape", "p", "o", "a"
        )
    pod = {"containers": [{"name": "main", "image": "trainer"}]}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": pod}
    (tmp_path / "job.json").write_text(json.dumps(manifest))
    for command in (
        ["status"],
        ["why", "train"],
        ["wait", "train"],
        ["fit", tmp_path / "job.json"],
        ["problems"],
        ["doctor"],
    ):
        assert (await asyncio.to_thread(ktop, *command, *source)).status in (0, 4)
    requests = plane.audited(user)
    assert len(requests) > 100
    assert {r["objectRef"]["resource"] for r in requests if r["verb"] not in ("get", "list", "watch")} == {
        "selfsubjectreviews",
        "selfsubjectaccessreviews",
    }


async def test_from_queue_to_logs_and_back_by_keys(plane, ns):
    more = asyncio.Event()

    async def kubelet(request):
        response = web.StreamResponse()
        await response.prepare(request)
        if request.query.get("previous"):
            await response.write(b"the crash before\n")
        else:
            await response.write(
                b"".join(b"step %d\n" % n for n in range(6000)) + b"\x1b[31mloss\x1b[0m \x1b]0;owned\x07\n"
            )
            await more.wait()
            await response.write(b"one more line\n")
        return response

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.ca, plane.folder / "server.key")
    runner = web.ServerRunner(web.Server(kubelet), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port(), ssl_context=tls).start()
    node = m.node(ns, {"cpu": 1}, {"pool": ns})
    node["status"] |= {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    job = plane.create(node, m.quota(ns, {"pods": 5}), m.job(ns, "train", nodeSelector={"pool": ns}))
    until(lambda: [pod for pod in plane.pods_of(job) if pod["status"]["phase"] == "Running"])
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns) as ui:
        await ui.press("1", "j", "enter", "enter", "y")
        await ui.see("kind: Job")
        await ui.press("escape", "e")
        await ui.see("SuccessfulCreate")
        await ui.press("escape", "enter", "enter")
        assert "logs of main" in await ui.see(r"loss \x1b]0;owned\x07")
        more.set()
        await ui.see("one more line")
        assert "1 of 5000 lines" in await ui.press("/", *"step 5123", "enter")
        await ui.press("escape", "p")
        await ui.see("the crash before")
        assert "1 Queues" in await ui.press("escape", "escape", "escape")
    await runner.cleanup()


async def test_real_use_appears_where_metrics_answer(plane, ns):
    job = plane.create(m.job(ns, "hog", {"cpu": 64}))
    [pod] = until(lambda: [pod for pod in plane.pods_of(job) if pod["status"]["phase"] == "Running"])
    metrics = {
        "items": [
            {
                "metadata": {"name": pod["metadata"]["name"], "namespace": ns},
                "containers": [{"usage": {"cpu": "3000000000n"}}],
            }
        ]
    }
    group = {
        "metadata": {"name": "metrics.k8s.io"},
        "versions": [{"version": "v1beta1", "resources": [{"resource": "pods"}]}],
    }
    batch = {"metadata": {"name": "batch"}, "versions": [{"version": "v1", "resources": [{"resource": "jobs"}]}]}
    answers = {
        "/apis": {"kind": "APIGroupDiscoveryList", "items": [group, batch]},
        f"/apis/metrics.k8s.io/v1beta1/namespaces/{ns}/pods": metrics,
    }
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = lambda request: web.json_response(answers[request.path]) if request.path in answers else None
        async with screen("--kubeconfig", plane.kubeconfig(server=proxy.url), "-n", ns, size=(160, 40)) as ui:
            await ui.press("2")
            assert "USING" in await ui.see("Reserved 64 CPU; using 3 CPU")
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns, size=(160, 40)) as ui:
        await eventually(lambda: "hog" in ui.text)
        assert "USING" not in ui.text
    plane.delete(job)
