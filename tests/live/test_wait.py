import contextlib
import subprocess

import pytest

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
