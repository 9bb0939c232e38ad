"""The end of a failed container's log, through a real API server from a kubelet that is played."""

import asyncio
import json

import jsonschema
import pytest
from aiohttp import web

from ktop.monitor import log_tails
from tests.conftest import DATA, ktop
from tests.lab import manifests as m
from tests.lab.plane import until
from tests.lab.screen import screen
from tests.lab.scripted import ScriptedServer

SCHEMA = json.loads((DATA.parents[1] / "docs/report.schema.json").read_text())
ENDED = {"terminated": {"exitCode": 3, "reason": "Error"}}
LAST_LINES = [b"x" * 15_000, b" 10%|#\r 99%|#########\r", b"\x1b[31m[bold]Boom\x1b[0m \xff \x1b]0;owned\x07", b""]


async def answer(request):
    name = request.path.split("/")[3]
    if name == "slow":
        await asyncio.sleep(60)
    if name == "gone":
        return web.Response(text="unable to retrieve container logs for containerd://0a1b")
    if name == "crashing":
        return web.Response(text="the crash before\n" if request.query.get("previous") == "true" else "")
    lines = [*(b"step %d" % step for step in range(100)), *LAST_LINES][-int(request.query["tailLines"]) :]
    return web.Response(body=b"\n".join(lines) + b"\n")


@pytest.fixture
async def kubelet(plane, ns):
    async with ScriptedServer((plane.ca, plane.folder / "server.key"), answer) as server:
        node = m.node(ns, {"cpu": 1}, unschedulable=True)
        node["status"] |= {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port}},
        }
        plane.create(node)
        yield server
        plane.delete(*plane.items("v1", "Pod", ns), node)


def fail(plane, ns, *names):
    for name in names:
        spec = m.template(name, nodeName=ns, restartPolicy="OnFailure" if name == "crashing" else "Never")["spec"]
        plane.create(m.obj("v1", "Pod", name, ns, spec=spec))
    until(lambda: all(pod["status"]["phase"] != "Pending" for pod in plane.items("v1", "Pod", ns)))
    for pod in plane.items("v1", "Pod", ns):
        [container] = pod["status"]["containerStatuses"]
        status = {"phase": "Failed", "containerStatuses": [container | {"ready": False, "state": ENDED}]}
        if pod["metadata"]["name"] == "crashing":
            waiting = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ENDED, "restartCount": 2}
            status = {"containerStatuses": [container | {"ready": False} | waiting]}
        plane.call("PATCH", f"{plane.path(pod)}/status", {"status": status})


def asked_for(kubelet):
    return [request.path.split("/")[3] for request in kubelet.requests]


async def test_the_details_end_with_the_log(plane, ns, kubelet, tmp_path):
    fail(plane, ns, "crashing", "passed", *(f"sweep-{n}" for n in range(5)), "train")
    recording = tmp_path / "night.jsonl"
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns, "--record", recording, size=(80, 24)) as ui:
        await ui.burst("2", "N", "g")
        assert "previous log of crashing/main" in await ui.see("│ the crash before")
        await ui.burst("j", "j", "j")
        text = await ui.see("log of train/main")
        assert "It failed" in text and "│  99%|#########" in text and "10%" not in text
        assert "│ [bold]Boom \ufffd \\x1b]0;owned\\x07" in text
        await ui.press("k")
        assert "Boom" in await ui.see("log of sweep-")
        assert "the crash before" in await ui.burst("g")
        assert [name.partition("-")[0] for name in asked_for(kubelet)] == ["crashing", "train", "sweep"]
        await ui.press("enter")
        await ui.see("End of the previous log of crashing/main")
    assert b"CrashLoopBackOff" in recording.read_bytes()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"Boom" in path.read_bytes()]


async def test_why_prints_it_or_says_why_not(plane, ns, user, kubelet, monkeypatch):
    async def why(name, *flags, user="admin"):
        result = await asyncio.to_thread(ktop, "why", name, "--kubeconfig", plane.kubeconfig(user, ns), *flags)
        assert result.status == 0
        return result

    fail(plane, ns, "train", "gone", "slow")
    plane.create(*m.role(user, [("", "pods", "list watch")], ns))
    assert "│ step 99\n" in (await why("train")).out
    report = (await why("train", "-o", "json")).json
    jsonschema.validate(report, SCHEMA)
    assert report["jobs"][0]["log"]["lines"][-3:-1] == ["x" * 1000, " 99%|#########"]
    assert "You may not read its log" in (await why("train", user=user)).out
    assert "Its log is gone." in (await why("gone")).out
    monkeypatch.setattr(log_tails, "_PATIENCE_SECONDS", 0.1)
    assert "Its log did not come in time." in (await why("slow")).out
