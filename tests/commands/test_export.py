"""`ktop export` on files, and the example alerts. tests/live/test_collectors.py serves a real cluster."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import requests
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from ktop.cli.arguments import parse
from ktop.cli.export import Gauges
from ktop.kube.kind import LOADING, KindState
from ktop.kube.pod import PODS
from ktop.report import metrics
from ktop.report.lens import Lens
from ktop.sources.stream import SetState
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.terminal import KTOP
from tests.lab.world import START, World

DOCS = Path(__file__).parents[2] / "docs"
HOUR = 3600
needs_promtool = pytest.mark.skipif(
    not shutil.which("promtool"), reason="promtool is not on PATH (Debian's prometheus package has it)"
)


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def all(self, name, **labels):
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def value(self, name, **labels):
        """None if it is absent."""
        found = self.all(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None


def scrape(world):
    registry = CollectorRegistry()
    registry.register(Gauges(world.picture(estimates=False), Lens()))
    return Scrape(generate_latest(registry).decode())


def fetch(url):
    with requests.Session() as http:
        http.trust_env = False
        return Scrape(http.get(url, timeout=30).text)


@contextlib.contextmanager
def exporting(*arguments):
    """The process, and the URL that it says it serves."""
    with subprocess.Popen([*KTOP, "export", *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+/metrics", process.stderr.readline())[0]
        finally:
            process.kill()


def cluster(**options):
    world = World(
        m.node("big", {"cpu": 64, "gpu": 64}),
        m.namespace("ml"),
        m.flavor("a100"),
        m.cluster_queue("research", {"a100": {"gpu": 8}}),
        m.local_queue("ml", "research"),
        **options,
    )
    world.admit(m.job("ml", "holder", {"gpu": 6}), "research", "a100")
    return world


def busy_cluster(**options):
    """One job holds 6 of 8 GPUs. One has waited for 13 hours, and one never fits."""
    world = cluster(**options)
    world.submit(m.job("ml", "waiter", {"gpu": 4}))
    world.submit(m.job("ml", "huge", {"gpu": 9}))
    world.now += 13 * HOUR
    return world


def measure(world, *devices):
    world.add(gpu_source(), pod_gpus(world.find("Pod", "holder-0"), *devices))
    return world


def go_stale(world, since):
    world.monitor.apply([SetState(PODS, KindState("stale", "the server answered 503", since=since))])
    return world


IDLE = {"busy": 0, "idleSince": START}
RESEARCH = {"kind": "ClusterQueue", "queue": "research"}


def test_the_figures_of_a_queue():
    got = scrape(measure(busy_cluster(), 1, 0.5, IDLE, IDLE))
    verdicts = {each.labels["verdict"]: each.value for each in got.all("ktop_queue_jobs_by_verdict", **RESEARCH)}
    assert verdicts == {"starts": 1, "never": 1, "stuck": 0, "blocked": 0, "unknown": 0}
    assert [got.value("ktop_queue_jobs", state=state, **RESEARCH) for state in ("running", "waiting")] == [1, 2]
    assert got.value("ktop_queue_oldest_wait_seconds", **RESEARCH) == 13 * HOUR
    assert [got.value(f"ktop_queue_resource_{part}", **RESEARCH) for part in ("used", "quota")] == [6, 8]
    gpus = [got.value(f"ktop_queue_gpus_{part}", **RESEARCH) for part in ("reserved", "measured", "busy", "idle")]
    assert gpus == [6, 4, 1.5, 2]
    assert not any(name in got.text for name in ("holder", "waiter", "huge"))


def test_gpus_that_are_not_measured_are_not_known_to_be_busy_or_idle():
    got = scrape(busy_cluster())
    assert got.value("ktop_queue_gpus_reserved", **RESEARCH) == 6
    assert not any(got.all(f"ktop_queue_gpus_{part}") for part in ("measured", "busy", "idle"))
    assert scrape(measure(busy_cluster(), 1)).value("ktop_queue_gpus_idle", **RESEARCH) == 0


def test_a_queue_whose_jobs_cannot_be_read_has_only_its_own_counts():
    world = cluster(hidden=("workloads.kueue.x-k8s.io", "pods", "jobs.batch", "nodes"))
    status = {"pendingWorkloads": 5, "admittedWorkloads": 1}
    world.add(world.find("ClusterQueue", "research") | {"status": status})
    got = scrape(world)
    assert got.value("ktop_queue_jobs", state="waiting", **RESEARCH) == 5
    assert not got.all("ktop_queue_jobs_by_verdict", **RESEARCH)
    assert not got.all("ktop_queue_oldest_wait_seconds", **RESEARCH)
    assert got.value("ktop_problems", kind="outage") is None
    assert got.value("ktop_unreadable", resource="nodes", reason="forbidden") == 1


def blind_cluster():
    return cluster(hidden=[kind.key for kind in World().monitor.store.kinds])


def test_someone_who_reads_nothing_gets_no_counts():
    got = scrape(blind_cluster())
    assert got.value("ktop_reads_jobs") == 0
    assert not any(got.all(name) for name in ("ktop_jobs", "ktop_jobs_by_verdict", "ktop_problems"))


def test_while_it_loads_there_are_only_figures_about_ktop():
    world = busy_cluster()
    world.monitor.apply([SetState(PODS, LOADING)])
    got = scrape(world)
    assert got.value("ktop_loading") == 1
    assert not [each for each in got.samples if each.name.startswith(("ktop_queue", "ktop_job", "ktop_problem"))]


def test_a_stale_picture_says_so_and_its_waits_stop_growing():
    got = scrape(go_stale(busy_cluster(), since=START + HOUR))
    assert (got.value("ktop_stale"), got.value("ktop_stale_seconds")) == (1, 12 * HOUR)
    assert got.value("ktop_unreadable", resource="pods", reason="failing") == 1
    assert got.value("ktop_queue_oldest_wait_seconds", **RESEARCH) == HOUR
    never_read = scrape(go_stale(busy_cluster(), since=0))
    assert never_read.value("ktop_stale") == 1 and never_read.value("ktop_stale_seconds") is None
    assert never_read.value("ktop_problems", kind="trouble") is None


def test_series_are_bounded_and_what_is_left_out_is_counted(monkeypatch):
    world = busy_cluster()
    world.add(m.cluster_queue("empty", {"a100": {"gpu": 1}}))
    world.add(m.cluster_queue("research", {"a100": {"cpu": 1, "memory": "1Gi", "gpu": 8}}))
    world.submit(m.job("ml", "lost", {"gpu": 1}), queue="nowhere")
    for limit in ("MOST_QUEUES", "MOST_METERS", "MOST_PROBLEMS"):
        monkeypatch.setattr(metrics, limit, 1)
    got = scrape(world)
    assert {each.labels["queue"] for each in got.samples if "queue" in each.labels} == {"research"}
    assert [each.labels["resource"] for each in got.all("ktop_queue_resource_quota")] == ["nvidia.com/gpu"]
    assert len(got.all("ktop_problem_jobs")) == 1
    omitted = {each.labels["what"]: each.value for each in got.all("ktop_omitted")}
    assert omitted == {"queues": 2, "resources": 2, "problems": 1}


def test_a_problem_has_the_id_that_the_json_gives(tmp_path):
    dump = busy_cluster().dump(tmp_path / "dump")
    [problem] = ktop("problems", "-f", dump, "-o", "json").json["problems"]
    assert Scrape(ktop("export", "-f", dump).out).value("ktop_problem_jobs", id=problem["id"], kind="never") == 1
    assert not Scrape(ktop("export", "-f", dump, "-n", "other").out).all("ktop_problem_jobs")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("9190", ("127.0.0.1", 9190)),
        (":9190", ("127.0.0.1", 9190)),
        ("localhost:1", ("localhost", 1)),
        ("0.0.0.0:9190", ("0.0.0.0", 9190)),
        ("[::]:9190", ("::", 9190)),
    ],
)
def test_only_an_address_that_is_spelt_out_goes_beyond_loopback(text, address):
    assert parse(["export", "--listen", text]).listen == address


@pytest.mark.parametrize("text", ["", ":", "host", "70000", "::9190", "[]:9190", "http://host:1", "9190 "])
def test_a_wrong_address_is_wrong_usage(text, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["export", "--listen", text])
    assert "not an address" in capsys.readouterr().err


def test_it_serves_on_loopback_until_it_is_stopped(tmp_path):
    dump = busy_cluster().dump(tmp_path / "dump")
    with exporting("-f", dump, "--listen", ":0") as (process, url):
        host, port = re.match(r"http://(.+):(\d+)", url).groups()
        assert host == "127.0.0.1"
        with socket.create_connection((host, port)) as stalled_scraper:
            stalled_scraper.sendall(b"GET /met")
            assert fetch(url).text == ktop("export", "-f", dump).out
            second = ktop("export", "-f", dump, "--listen", port)
            assert second.status == 1 and "the port is in use" in second.err
            process.send_signal(signal.SIGTERM)
            assert (process.wait(), process.stderr.read()) == (0, "")


def test_the_manual_lists_every_gauge():
    assert set(re.findall(r"\bktop_\w+", (DOCS / "alerts.md").read_text())) == set(metrics.GAUGES)


def promtool(*arguments, text=""):
    done = subprocess.run(["promtool", *map(str, arguments)], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_rules():
    odd = measure(busy_cluster(hidden=["nodes"]), 1, IDLE)
    odd.add(m.cluster_queue('a"\\\n\x1b', {"a100": {"gpu": 1}}))
    scrapes = [Scrape(ktop("export", "--demo").out), scrape(odd)]
    assert {sample.name for each in scrapes for sample in each.samples} == set(metrics.GAUGES)
    for each in scrapes:
        promtool("check", "metrics", text=each.text)
    promtool("check", "rules", DOCS / "alerts.yml")


def stalled_cluster():
    world = cluster()
    world.submit(m.job("ml", "fits", {"gpu": 1}))
    world.picture()
    world.now += HOUR
    return world


def rule_test(got, expected, clock_runs=True):
    """The scrape is repeated for an hour, and then exactly the expected alerts must be firing."""
    series = []
    for name, labels, value, *_ in got.samples:
        pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in (labels | {"job": "ktop"}).items())
        values = f"{value:f}+0x60"
        if name == "ktop_picture_timestamp_seconds":
            values = "0+60x60" if clock_runs else "0+0x60"
        series.append({"series": f"{name}{{{pairs}}}", "values": values})
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "1h",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected],
    }
    return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}


@needs_promtool
def test_each_alert_fires_on_real_metrics_and_none_on_a_healthy_cluster(tmp_path):
    tests = [
        rule_test(scrape(measure(cluster(), IDLE)), []),
        rule_test(Scrape(""), ["KtopIsDown"]),
        rule_test(scrape(cluster()), ["KtopIsStale"], clock_runs=False),
        rule_test(scrape(go_stale(stalled_cluster(), since=START + HOUR)), ["KtopIsStale"]),
        rule_test(scrape(blind_cluster()), ["KtopCannotReadJobs"]),
        rule_test(scrape(stalled_cluster()), ["KtopControllerHasStalled"]),
        rule_test(
            scrape(measure(busy_cluster(), IDLE)),
            ["KtopProblemNeedsAPerson", "KtopLongWait", "KtopGpusIdleWhileJobsWait"],
        ),
    ]
    text = json.dumps({"rule_files": [str(DOCS / "alerts.yml")], "tests": tests})
    assert all(name in text for name in re.findall(r"alert: (\w+)", (DOCS / "alerts.yml").read_text()))
    (tmp_path / "tests.yml").write_text(text)
    promtool("test", "rules", tmp_path / "tests.yml")
