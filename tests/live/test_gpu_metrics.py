"""GPU use from a real Prometheus and from test exporters, through a real API server's proxy."""

import asyncio
import contextlib
import shutil
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ktop.cli.arguments import parse
from ktop.cli.common import picture_once, session_for
from ktop.kube.gpu_metrics import GpuSource
from ktop.kube.meta import rfc3339
from ktop.monitor.live import LiveSession
from ktop.sources.cluster import Cluster
from ktop.sources.connection import Timing
from ktop.sources.gpu_metrics.setting import Pace, ServicePort, parse_setting
from ktop.sources.kubeconfig import Target
from ktop.sources.recording import Recorder
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.exporter import BLANK, Card, Exporter, spell
from tests.lab.plane import missing_programs, until
from tests.lab.pod_network import PlaneWithPodNetwork
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.screen import eventually, live_session
from tests.lab.world import SETUP

HOUR = 3600
STEP = 300
QUICK = Pace(prometheus_period=0.2, exporter_period=0.2, longest_gap=2, between_histories=0, longest_retry=0.2)
PATIENT = Pace(one_shot=60)
MIG = {"GPU_I_ID": "7", "GPU_I_PROFILE": "1g.10gb"}
PROMETHEUS = GpuSource("reading", route="service", namespace="monitoring", name="prometheus-k8s:9090")


def partition(number):
    return {"gpu_partition_id": number, "gpu_compute_partition_type": "CPX"}


def exporters():
    worked_then_stopped = spell(16 * HOUR, 14 * HOUR, 90) + spell(14 * HOUR, 0, 0)
    return {
        "relabelled": Exporter(
            "relabelled",
            Card(0, "ml/notebook", memory=0.25, past=worked_then_stopped),
            Card(1, "ml/train", 95, past=spell(HOUR, 0, 95)),
            Card(2, "ml/train", past=spell(2 * HOUR, HOUR, 95) + spell(HOUR, 0, 0)),
            Card(3, "ml/gap", past=spell(9 * HOUR, 4 * HOUR, 0) + spell(3 * HOUR, 0, 0)),
            Card(4, "ml/forgotten", past=spell(26 * HOUR, 0, 0)),
            Card(5, "ml/namesake", past=spell(5 * HOUR, 0, 0)),
            Card(6, "ml/starting", past=spell(5 * HOUR, 0, 0)),
            Card(7),
        ),
        "plain": Exporter(
            "plain",
            Card(0, "ml/plain", 60),
            Card(1, "ml/mig", 40, labels=MIG),
            Card(1, "ml/mig-neighbour", 80, labels=MIG | {"GPU_I_ID": "8"}),
            Card(2, "ml/shares", past=spell(HOUR, 0, 0)),
            Card(2, "bio/shares", past=spell(HOUR, 0, 0)),
            Card(3, "ml/legacy", 30, maker="legacy"),
            Card(4, "ml/blank", BLANK, memory=BLANK),
            Card(5, "ml/nan", float("nan")),
        ),
        "amd": Exporter(
            "amd",
            Card(0, "ml/amd", 70, memory=0.75, maker="amd"),
            Card(1, "ml/partition-0", 50, maker="amd", labels=partition(0)),
            Card(2, "ml/partition-1", 0, maker="amd", labels=partition(1)),
        ),
    }


def run_holders(plane, exporter):
    ages = {"ml/namesake": HOUR // 2, "ml/starting": 0}
    resource = "amd.com/gpu" if exporter.node == "amd" else "gpu"
    plane.create(m.node(exporter.node, {"cpu": 64, resource: 16}))
    holders = [card.pod for card in exporter.cards if card.pod]
    for holder in set(holders):
        namespace, name = holder.split("/")
        asks = {resource: holders.count(holder)}
        spec = {"nodeName": exporter.node, "containers": [m.container(asks, limits=asks)]}
        pod = plane.create(m.obj("v1", "Pod", name, namespace, spec=spec))
        started = rfc3339(exporter.began - ages.get(holder, 48 * HOUR))
        container = {"name": "main", "image": "x", "ready": True, "state": {"running": {"startedAt": started}}}
        status = {"phase": "Running", "startTime": started, "containerStatuses": [container]}
        plane.call("PATCH", f"{plane.path(pod)}/status", {"status": status})


def run_exporter_pods(plane, nodes):
    for image, port, names in (
        ("dcgm-exporter", 9400, ["relabelled", "plain"]),
        ("device-metrics-exporter", 5000, ["amd"]),
    ):
        template = m.template(image, image=f"example.com/{image}:1", restartPolicy="Always")
        spec = {"selector": {"matchLabels": {"app": image}}, "template": template}
        plane.create(m.obj("apps/v1", "DaemonSet", image, "gpus", spec=spec))
        for node in names:
            plane.serve_pod("gpus", f"exporter-{node}", port, nodes[node].port, {"app": image}, node)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if missing := missing_programs() + ([] if shutil.which("prometheus") else ["prometheus"]):
        pytest.skip(f"no control plane: {', '.join(missing)} not on PATH (.ci/run installs them)")
    folder = tmp_path_factory.mktemp("gpus")
    with contextlib.ExitStack() as stack:
        nodes = {name: stack.enter_context(exporter) for name, exporter in exporters().items()}
        jobs = [
            scrape_job(nodes["relabelled"]),
            scrape_job(nodes["relabelled"], "duplicate", honor_labels=True, prometheus_replica="b"),
            scrape_job(nodes["plain"], honor_labels=True),
            scrape_job(nodes["amd"]),
        ]
        prometheus = stack.enter_context(Prometheus(folder / "prometheus", *jobs))
        without_gpus = stack.enter_context(Prometheus(folder / "empty"))
        plane = stack.enter_context(PlaneWithPodNetwork(folder / "plane"))
        plane.create(*map(m.namespace, ("ml", "bio", "monitoring", "gpus")))
        for exporter in nodes.values():
            run_holders(plane, exporter)
        run_exporter_pods(plane, nodes)
        plane.serve_service("monitoring", "apps-prometheus", 9090, without_gpus.port)
        plane.serve_service("monitoring", "prometheus-k8s", 9090, prometheus.port)
        prometheus.wait_for_scrapes(*nodes.values())
        until(lambda: without_gpus.query("vector(1)"))
        yield SimpleNamespace(plane=plane, prometheus=prometheus, nodes=nodes, began=nodes["relabelled"].began)


def uses_in(picture):
    jobs = {uid: picture.jobs[uid].job for uid in picture.gpu_use}
    return {f"{job.namespace}/{job.name}".removeprefix("ml/"): picture.gpu_use[uid] for uid, job in jobs.items()}


def read_once(lab, user="watcher", setting="auto"):
    session = live_session(lab.plane.kubeconfig(user, "ml"))
    session.read_gpu_use(setting, PATIENT)
    return picture_once(session)


def grant(plane, user, resources, verbs, namespace=None, group=""):
    role, binding = m.role(user, [(group, resources, verbs)], namespace)
    role["metadata"]["name"] = binding["metadata"]["name"] = binding["roleRef"]["name"] = f"{user}-{time.time_ns()}"
    plane.create(role, binding)
    resource, _, subresource = resources.split()[0].partition("/")
    asked = {"group": group, "resource": resource, "subresource": subresource, "verb": verbs.split()[0]}
    review = {"spec": {"user": user, "resourceAttributes": asked | {"namespace": namespace}}}
    until(lambda: plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"])


def check_the_present(uses):
    """Every route gives these."""
    assert {name: use.busy for name, use in uses.items() if use.busy} == {
        "train": 0.475,
        "plain": 0.6,
        "mig": 0.4,
        "mig-neighbour": 0.8,
        "legacy": 0.3,
        "amd": 0.7,
    }
    assert [(device.name, device.busy) for device in uses["train"].pods["train"]] == [("1", 0.95), ("2", 0)]
    assert (uses["notebook"].busy, uses["notebook"].memory, uses["amd"].memory) == (0, 0.25, 0.75)
    assert uses["mig"].pods["mig"][0].model == "NVIDIA A100-SXM4-80GB 1g.10gb"
    for name in ("shares", "partition-0", "partition-1"):
        assert uses[name].pods[name][0].shared and (uses[name].busy, uses[name].idle_gpus) == (None, None)
    assert (uses["nan"].busy, uses["nan"].idle_gpus, uses["nan"].memory) == (None, None, 0.5)
    assert "blank" not in uses or (uses["blank"].busy, uses["blank"].memory) == (None, None)


def test_prometheus_is_found_and_knows_since_when_each_gpu_is_idle(lab):
    picture = read_once(lab)
    uses = uses_in(picture)
    assert picture.gpu_source == PROMETHEUS
    check_the_present(uses)
    assert "starting" not in uses

    def idle(name, hours_ago):
        """History has steps of five minutes, and never makes a spell longer than it was."""
        use = uses[name]
        assert -60 <= use.idle_since - (lab.began - hours_ago * HOUR) <= 2 * STEP
        return use.idle_gpus, use.idle_since_is_lower_bound

    assert idle("notebook", 14) == idle("train", 1) == idle("namesake", 0.5) == (1, False)
    assert idle("gap", 3) == idle("forgotten", 24) == (1, True)
    assert uses["plain"].idle_gpus == 0

    proxied = [entry["requestURI"] for entry in lab.plane.audited("watcher") if "/proxy/" in entry["requestURI"]]
    assert len(proxied) == 2 + 4 and not any("notebook" in uri for uri in proxied)


def test_each_right_gives_what_the_state_says(lab):
    plane, user = lab.plane, "user0"
    grant(plane, user, "pods", "list watch", "ml")
    picture = read_once(lab, user)
    assert picture.gpu_source == GpuSource("forbidden") and not picture.gpu_use and not picture.stale
    named = ServicePort("monitoring", "prometheus-k8s", "9090")
    assert read_once(lab, user, named).gpu_source == replace(PROMETHEUS, phase="forbidden")

    grant(plane, user, "daemonsets", "list", group="apps")
    grant(plane, user, "pods", "list", "gpus")
    source = read_once(lab, user).gpu_source
    assert (source.phase, source.namespace, source.needs) == ("forbidden", "gpus", "pods/proxy")

    grant(plane, user, "pods/proxy", "get", "gpus")
    picture = read_once(lab, user)
    assert picture.gpu_source == GpuSource("reading", route="exporters", namespace="gpus")
    check_the_present(uses_in(picture))
    assert uses_in(picture)["notebook"].idle_gpus is None
    assert not any(name.startswith(("authorization", "impersonate")) for name in lab.nodes["amd"].headers_seen)

    grant(plane, user, "services/proxy", "get", "monitoring")
    picture = read_once(lab, user)
    assert picture.gpu_source.route == "service" and uses_in(picture)["notebook"].idle_gpus == 1
    check_the_present(uses_in(picture))


def test_the_flag_names_a_source_and_a_wrong_one_costs_nothing_else(lab):
    kubeconfig = ("--kubeconfig", lab.plane.kubeconfig("user1"))
    grant(lab.plane, "user1", "*", "get list watch", group="*")

    def source_for(setting):
        return read_once(lab, "user1", parse_setting(setting, sends_token=False)).gpu_source

    assert source_for("monitoring/apps-prometheus:web").phase == "not-found"
    assert source_for("monitoring/absent:80").reason.endswith("not found")
    assert source_for(lab.prometheus.url) == GpuSource("reading", route="url", name=lab.prometheus.url)
    assert ktop("status", *kubeconfig, "--gpu-metrics", "monitoring/absent:80").status == 0

    before = len(lab.plane.audited("user1"))
    assert source_for("off").phase == "off"
    assert ktop("wait", "notebook", *kubeconfig).status == 0
    assert not any("/services" in entry["requestURI"] for entry in lab.plane.audited("user1")[before:])


async def test_a_gap_and_an_outage_are_unknown_and_are_recorded(lab, tmp_path):
    path = tmp_path / "recording.jsonl"
    cluster = Cluster(Target(lab.plane.kubeconfig()), SETUP.decoder, Timing())
    session = LiveSession(SETUP, cluster, lambda: Recorder(str(path), SETUP.decoder))
    session.read_gpu_use(ServicePort("monitoring", "prometheus-k8s", "9090"), QUICK)
    await session.connect()
    running = asyncio.create_task(session.run())

    def is_idle(name):
        use = uses_in(session.picture).get(name)
        return use is not None and use.idle_gpus == 1

    try:
        await eventually(lambda: is_idle("notebook") and is_idle("gap"))
        since = uses_in(session.picture)["notebook"].idle_since
        cards = lab.nodes["relabelled"].cards
        cards[:] = [card for card in cards if card.pod != "ml/gap"]
        await eventually(lambda: is_idle("notebook") and "gap" not in uses_in(session.picture))

        lab.prometheus.stop()
        await eventually(
            lambda: session.picture.gpu_source.phase == "stale" and "502" in session.picture.gpu_source.reason
        )
        picture, during_the_outage = session.picture, session.now()
        assert not picture.gpu_use and not picture.stale and picture.gpu_source.since <= during_the_outage

        lab.prometheus.start()
        await eventually(lambda: is_idle("notebook"))
        assert uses_in(session.picture)["notebook"].idle_since == since
    finally:
        running.cancel()
        await asyncio.wait([running])

    async def replayed(*arguments):
        return await session_for(parse(["status", "-f", str(path), *arguments])).once()

    assert uses_in(await replayed()) == uses_in(session.monitor.snapshot(session.now()))
    assert (await replayed("--at", rfc3339(during_the_outage + 0.002, "milliseconds"))).gpu_source.phase == "stale"
