import contextlib
import subprocess

import pytest
import yaml

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.terminal import KTOP
from tests.live.test_stream import fill_quota


@pytest.fixture
def source(plane, ns):
    return "--kubeconfig", plane.kubeconfig("watcher", ns)


@contextlib.contextmanager
def waiting(*arguments):
    with subprocess.Popen([*KTOP, "wait", "--timeout=90s", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "Needs" in process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_wait_outlasts_its_patience_behind_work_that_ends(plane, ns, source):
    holder = fill_quota(plane, ns)
    plane.create(*(m.job(ns, f"run-{n}", {"cpu": 1}, labels={"sweep": ns}) for n in range(2)))
    with waiting("-l", f"sweep={ns}", "--patience=0", *source) as process:
        plane.finish(holder)
        assert process.wait() == 0
        assert "All 2 jobs have started" in process.stdout.read()


def test_wait_fails(plane, ns, source):
    fill_quota(plane, ns, m.service)
    stuck = plane.create(m.job(ns, "huge", {"cpu": 5}), m.job(ns, "stuck", {"cpu": 1}))
    plane.create(m.job(ns, "unpullable", {"cpu": "0"}, image="example.com/missing"))
    assert ktop("wait", "job/stack", "-n", ns, *source)[::2] == (
        1,
        f"ktop: No job job/stack in namespace {ns}. Did you mean stuck?\n",
    )
    assert ktop("wait", *source).status == 2
    assert ktop("wait", "job/stuck", "huge", "-n", ns, *source).status == 3
    assert ktop("wait", "stuck", "--patience=1s", *source).status == 4
    assert ktop("wait", "unpullable", "--patience=1s", *source).status == 4
    timed_out = ktop("wait", "stuck", "--timeout=2s", *source)
    assert (timed_out.status, timed_out.out.count("Needs 1 CPU")) == (5, 1)
    with waiting("stuck", *source) as process:
        plane.delete(stuck)
        assert process.wait() == 6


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
