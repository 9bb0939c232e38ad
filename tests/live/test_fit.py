import asyncio
import json
import ssl
from base64 import b64encode
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.invalid import ACCEPTED, REFUSED
from tests.lab.plane import free_port, until
from tests.live.test_stream import fill_quota


@pytest.fixture
def source(plane, ns):
    return "--kubeconfig", plane.kubeconfig("watcher", ns)


def test_fit(plane, ns, source, tmp_path):
    def fit(manifest):
        manifest["metadata"].pop("namespace")
        (path := tmp_path / "job.yaml").write_text(yaml.safe_dump(manifest))
        return ktop("fit", path, *source)

    fill_quota(plane, ns)
    plane.create(m.local_queue(ns, ns), m.cluster_queue(ns, {"a100": {"cpu": 8, "memory": "1Gi"}}))
    plane.create(
        m.local_queue(ns, f"{ns}-big", "big"), m.cluster_queue(f"{ns}-big", {"a100": {"cpu": 8, "memory": "9Gi"}})
    )
    queued = {m.QUEUE_LABEL: "main"}
    assert fit(m.job(ns, "j", {"cpu": "0"}, labels=queued)).status == 0
    assert ktop("fit", tmp_path / "absent.yaml", *source).status == 1
    assert ktop("fit", *source).status == 2
    too_big = fit(m.job(ns, "j", {"cpu": "0", "memory": "2Gi"}, labels=queued))
    assert (too_big.status, "would start now in queue big" in too_big.out) == (3, True)
    assert fit(m.job(ns, "j", {"cpu": 1}, labels={m.QUEUE_LABEL: "mian"})).status == 4
    assert fit(m.job(ns, "j", {"cpu": 1}, labels=queued)).status == 5
    assert [job["metadata"]["name"] for job in plane.items("batch/v1", "Job", ns)] == ["holder"]


def fit_file(tmp_path, manifest, *flags):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    return ktop("fit", tmp_path / "manifest.json", *flags)


def test_the_server_agrees_on_what_is_refused(plane, ns):
    def is_accepted(manifest):
        path = f"{plane.collection(manifest['apiVersion'], manifest['kind'], ns)}?dryRun=All&fieldValidation=Strict"
        return plane.send("POST", path, json.dumps(manifest), tolerate=(400, 422)).ok

    assert [mistake for mistake, (_, manifest) in REFUSED.items() if is_accepted(manifest)] == []
    assert [oddity for oddity, manifest in ACCEPTED.items() if not is_accepted(manifest)] == []


def test_nothing_is_sent_unless_a_dry_run_is_asked_for(plane, ns, user, tmp_path):
    plane.create(*m.role(user, [("", "pods resourcequotas", "list"), ("batch", "jobs", "list create")], ns))
    source = "--kubeconfig", plane.kubeconfig(user, ns)

    def creations():
        return [e["requestURI"] for e in plane.audited(user) if e["verb"] == "create" and "/jobs" in e["requestURI"]]

    until(lambda: fit_file(tmp_path, m.job(None, "j"), *source).status == 0)
    assert creations() == []
    assert fit_file(tmp_path, m.job(None, "j"), "--dry-run=server", *source).status == 0
    assert ["dryRun=All" in uri for uri in until(creations)] == [True]
    assert plane.items("batch/v1", "Job", ns) == []
    refused = fit_file(tmp_path, m.service(None, "j"), "--dry-run=server", *source)
    assert refused.status == 1 and "you may not create statefulsets" in refused.err


def test_a_dry_run_brings_the_servers_own_validation(source, tmp_path):
    job = m.job(None, "j", volumes=[{"name": "twice", "emptyDir": {}}] * 2)
    assert fit_file(tmp_path, job, *source).status == 0
    result = fit_file(tmp_path, job, "--dry-run=server", *source)
    assert result.status == 1 and "volumes[1].name: Duplicate value" in result.err


def test_a_full_quota_or_a_taken_name_is_no_fault_of_the_manifest(plane, ns, source, tmp_path):
    fill_quota(plane, ns)
    pod = m.obj("v1", "Pod", "p", spec=m.template("p", {"cpu": 1})["spec"])
    for manifest, said in ((pod, "exceeded quota"), (m.job(None, "holder", {"cpu": 1}), "already exists")):
        result = fit_file(tmp_path, manifest, "--dry-run=server", "-o", "json", *source)
        assert result.status == 5 and said in result.json["manifests"][0]["notes"][0]


async def test_a_dry_run_brings_webhooks(plane, ns, source, tmp_path):
    async def add_a_sidecar(request):
        sidecar = m.container({"cpu": 3}, name="sidecar")
        patch = [{"op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar}]
        response = {"allowed": True, "patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
        response["uid"] = (await request.json())["request"]["uid"]
        return web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    app = web.Application()
    app.router.add_post("/", add_a_sidecar)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.ca, plane.folder / "server.key")
    runner, port = web.AppRunner(app), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    webhook = {
        "name": "sidecar.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": b64encode(Path(plane.ca).read_bytes()).decode(),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
        "rules": [{"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}],
    }
    kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
    registered = plane.create(m.obj(*kind, ns, webhooks=[webhook]))

    def cpu(*flags):
        result = fit_file(tmp_path, m.job(None, "j", {"cpu": 1}), "-o", "json", *flags, *source)
        return result.json["manifests"][0]["size"][0]["requests"]["cpu"]

    try:
        await asyncio.to_thread(until, lambda: cpu("--dry-run=server") == 4, 20)
        assert await asyncio.to_thread(cpu) == 1
    finally:
        plane.delete(registered)
        await runner.cleanup()


def test_names_are_looked_up_in_the_cluster(plane, ns, user, source, tmp_path):
    assert "names namespace `nowhere`" in fit_file(tmp_path, m.job("nowhere", "j"), *source).out
    volumes = [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]
    jobs = {
        "priority class": m.job(ns, "a", priorityClassName="nonesuch"),
        "runtime class": m.job(ns, "b", runtimeClassName="nonesuch"),
        "volume claim": m.job(ns, "c", volumes=volumes),
        "claim template": m.job(ns, "d", resourceClaims=claims),
    }
    for noun, job in jobs.items():
        result = fit_file(tmp_path, job, *source)
        assert (result.status, f"It names {noun}" in result.out) == (4, True)

    # A user who may read none of those kinds learns the same from the controllers' own messages.
    plane.create(*jobs.values(), *m.role(user, [("", "pods events", "list"), ("batch", "jobs", "list")], ns))

    def seen_by_a_tenant():
        report = ktop("status", "-o", "json", "--kubeconfig", plane.kubeconfig(user, ns)).json
        return [(job["cause_detail"], job["evidence"]) for job in report["jobs"]]

    try:
        until(lambda: seen_by_a_tenant() == [("missing-reference", "reported")] * 4, 30)
    finally:
        plane.delete(*jobs.values())
