"""Changes made through a real API server reach an open screen with no key pressed."""

import asyncio
import json
import signal
import subprocess
from datetime import datetime

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import stamp, until
from tests.lab.screen import eventually, screen
from tests.lab.terminal import KTOP


def fill_quota(plane, ns, holder=m.job):
    quota = plane.create(m.quota(ns, {"requests.cpu": 4}))
    until(lambda: plane.get(quota).get("status", {}).get("used"))
    holder = plane.create(holder(ns, "holder", {"cpu": 4}))
    until(lambda: [pod for pod in plane.pods_of(holder) if pod["status"]["phase"] == "Running"])
    return holder


async def test_resource_quota(plane, ns):
    holder = fill_quota(plane, ns)
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns) as ui:
        await ui.press("2")
        await ui.see("4/4")
        plane.create(m.job(ns, "waiter", {"cpu": 1}))
        await eventually(lambda: "1 CPU short" in ui.line("waiter"), explain=lambda: ui.text)
        await ui.press("g")
        await ui.see("exceeded quota: compute")
        plane.finish(holder)
        await eventually(lambda: "running" in ui.line("waiter") and "1/4" in ui.line("/compute"), 70, lambda: ui.text)


async def test_kueue(plane, ns):
    def reserve(cpu):
        plane.patch(queue, status=m.reservation({"a100": {"cpu": cpu}}))

    def admit(job, workload, cpu):
        plane.patch(workload, status=m.admission(ns, "a100", {"cpu": cpu}, 1, stamp()))
        plane.patch(job, spec={"suspend": False})
        reserve(cpu)

    queue = plane.create(m.local_queue(ns, ns), m.cluster_queue(ns, {"a100": {"cpu": 4}}))
    holder = plane.create(m.job(ns, "holder", {"cpu": 4}, spec={"suspend": True}))
    admit(holder, held := plane.create(m.workload(holder)), 4)
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns) as ui:
        await ui.press("2")
        await ui.see("4/4")
        waiter = plane.create(m.job(ns, "waiter", {"cpu": 1}, spec={"suspend": True}))
        refusal = {
            "type": "QuotaReserved",
            "status": "False",
            "message": "insufficient unused quota",
            "lastTransitionTime": stamp(),
        }
        workload = plane.create(m.workload(waiter) | {"status": {"conditions": [refusal]}})
        await eventually(lambda: "1 CPU short (a100)" in ui.line("waiter"), explain=lambda: ui.text)
        await ui.press("g")
        await ui.see("insufficient unused quota")
        plane.finish(holder)
        plane.patch(held, status={"conditions": [{"type": "Finished", "status": "True"}]})
        admit(waiter, workload, 1)
        await eventually(lambda: "running" in ui.line("waiter") and "1/4" in ui.text, explain=lambda: ui.text)


async def test_volcano(plane, ns):
    def run(job, group, cpu):
        spec = job["spec"]["tasks"][0]["template"]["spec"]
        labels = {"app": job["metadata"]["name"], "volcano.sh/task-spec": "worker"}
        plane.create(m.obj("v1", "Pod", f"{job['metadata']['name']}-0", ns, labels, job, spec=spec))
        plane.patch(group, status={"phase": "Running"})
        plane.patch(queue, status={"allocated": {"cpu": str(cpu)}})

    queue = plane.create(m.volcano_queue(ns, {"cpu": 4}))
    holder = plane.create(m.volcano_job(ns, "holder", ns, {"cpu": 4}))
    run(holder, held := plane.create(m.pod_group(holder, {"cpu": 4})), 4)
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns) as ui:
        await ui.see("4/4")
        waiter = plane.create(m.volcano_job(ns, "waiter", ns, {"cpu": 1}))
        group = plane.create(m.pod_group(waiter, {"cpu": 1}))
        said = {
            "type": "Normal",
            "reason": "Unschedulable",
            "message": "queue resource quota insufficient",
            "lastTimestamp": stamp(),
        }
        plane.create(m.obj("v1", "Event", "refusal", ns, involvedObject=m.reference(group) | {"namespace": ns}, **said))
        await eventually(lambda: "1 CPU short" in ui.line("waiter"), explain=lambda: ui.text)
        await ui.press("2", "g")
        await ui.see("queue resource quota insufficient")
        plane.finish(holder)
        plane.patch(holder, status={"state": {"phase": "Completed"}})
        plane.delete(held)
        run(waiter, group, 1)
        await eventually(lambda: "running" in ui.line("waiter") and "1/4" in ui.text, explain=lambda: ui.text)


def recorder(plane, path):
    process = subprocess.Popen([*KTOP, "record", path, "--kubeconfig", plane.kubeconfig()], stderr=subprocess.PIPE)
    until(lambda: path.exists() and path.stat().st_size and ktop("status", "-f", path, "-o", "json").json["jobs"])
    return process


def timeless(report):
    """The two are a moment apart, and ages and estimates say so."""
    return (
        report["queues"],
        [job | {"explanation": None, "start_estimate": None} for job in report["jobs"]],
        report["unreadable"],
    )


@pytest.mark.parametrize("name", ["night.jsonl", "night.jsonl.gz"])
def test_a_killed_recorder_leaves_what_the_cluster_showed(plane, ns, tmp_path, name):
    fill_quota(plane, ns)
    with recorder(plane, path := tmp_path / name) as process:
        try:
            plane.create(m.job(ns, "waiter", {"cpu": 1}))

            def agree():
                live, recorded = (
                    ktop("status", *source, "-n", ns, "-o", "json").json
                    for source in (("--kubeconfig", plane.kubeconfig()), ("-f", path))
                )
                return live["jobs"][-1]["message"] and timeless(live) == timeless(recorded)

            until(agree, 30)
        finally:
            process.kill()
    assert [job["cause"] for job in ktop("status", "-f", path, "-n", ns, "-o", "json").json["jobs"]] == [None, "quota"]
    assert "exists" in ktop("record", path, "--kubeconfig", plane.kubeconfig()).err


def test_a_recording_holds_no_secrets_and_its_usage_is_the_sum_of_its_pods(plane, ns, tmp_path):
    job = m.job(ns, "secretive", {"cpu": 2, "gpu": 3}, 2)
    job["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": "KEY", "value": "hunter2"}],
        "command": ["hunter2"],
    }
    job["metadata"]["annotations"] = job["spec"]["template"]["metadata"]["annotations"] = {
        "config": "hunter2",
        "owner": "ana",
    }
    plane.create(m.job(ns, "earlier", {"cpu": 1}))
    with recorder(plane, path := tmp_path / "r.jsonl") as process:
        plane.create(job)
        until(lambda: [pod["status"]["phase"] for pod in plane.pods_of(job)] == ["Running"] * 2)
        plane.finish(job)
        until(
            lambda: (
                path.read_text().count('"Succeeded"') >= 2
                and ktop("why", "-f", path, "-n", ns, "secretive").out.count("succeeded")
            )
        )
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert "hunter2" not in path.read_text()

    spans = {}
    for line in map(json.loads, path.read_text().splitlines()):
        pod = line.get("object", {})
        if (
            pod.get("kind") == "Pod"
            and pod["metadata"]["name"].startswith("secretive")
            and pod["metadata"]["namespace"] == ns
            and pod["spec"].get("nodeName")
        ):
            spans.setdefault(pod["metadata"]["name"], {}).setdefault(
                pod["status"].get("phase") == "Succeeded", datetime.fromisoformat(line["time"])
            )
    seconds = sum((span[True] - span[False]).total_seconds() for span in spans.values())
    [row] = [
        row
        for row in ktop("usage", "-f", path, "-n", ns, "--by", "user", "-o", "json").json["rows"]
        if row["name"] == "ana"
    ]
    assert seconds > 0 and (row["gpu_hours"], row["core_hours"], row["jobs"]) == pytest.approx(
        (3 * seconds / 3600, 2 * seconds / 3600, 1), rel=1e-3
    )


async def test_a_full_disk_is_reported_and_the_screen_goes_on(plane, ns):
    async with screen("--kubeconfig", plane.kubeconfig(), "-n", ns, "--record", "/dev/full", "--force") as ui:
        await ui.see("No space left on device")
        await asyncio.to_thread(plane.create, m.job(ns, "afterwards"))
        await ui.see("afterwards")


def test_a_recording_on_standard_output_names_its_cluster_and_no_credential(plane, ns, tmp_path):
    def record(config):
        (path := tmp_path / "config").write_text(json.dumps(config))
        command = [*KTOP, "record", "-", "--duration=0", "--kubeconfig", path]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert not [secret for secret in ("admin-secret", "watcher-secret", "hunter2") if secret in text]
        return text, json.loads(text.partition("\n")[0])["cluster"]

    plane.create(m.job(ns, "piped"))
    text, cluster = record(plane.config({"token": "admin-secret"}))
    (tmp_path / "piped").write_text(text)
    assert ktop("why", "piped", "-n", ns, "-f", tmp_path / "piped").status == 0

    with_password = plane.url.replace("//", "//ana:hunter2@")
    assert record(plane.config({"token": "watcher-secret"}, server=with_password))[1] == cluster
    other_address = plane.url.replace("127.0.0.1", "localhost")
    assert record(plane.config({"token": "admin-secret"}, server=other_address))[1] != cluster
