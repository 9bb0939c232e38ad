import contextlib
import io
import itertools
import json
import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from ktop.cli import main
from tests.lab import manifests as m
from tests.lab.plane import Plane, missing_programs
from tests.lab.scripted import make_certificate

DATA = Path(__file__).parent / "data"
_PROPERTIES = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_PROPERTIES)
settings.register_profile("fuzz", max_examples=3000, **_PROPERTIES)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The live tests share a control plane and mostly wait, so one worker runs them in order while another works."""
    for item in items:
        if item.path.parent.name == "live":
            item.add_marker(pytest.mark.xdist_group("live"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_real_cluster_or_settings(monkeypatch, tmp_path):
    for name, value in (
        ("HOME", tmp_path),
        ("XDG_CONFIG_HOME", tmp_path / "config"),
        ("XDG_STATE_HOME", tmp_path / "state"),
        ("TZ", "UTC"),
        ("LOGNAME", "nobody"),
    ):
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("COLORTERM", "truecolor")
    for name in (
        "KUBECONFIG",
        "KUBERNETES_SERVICE_HOST",
        "NO_COLOR",
        "LC_ALL",
        "HTTPS_PROXY",
        "https_proxy",
        "NO_PROXY",
        "no_proxy",
    ):
        monkeypatch.delenv(name, raising=False)
    time.tzset()


@pytest.fixture(autouse=True)
def panes_that_take_their_heights_at_once(monkeypatch):
    monkeypatch.setattr("ktop.ui.overview.SECONDS_TO_REST", 0)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def ktop(*arguments):
    """The real command line, in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main.run([str(argument) for argument in arguments])
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    if missing := missing_programs():
        pytest.skip(f"no control plane: {', '.join(missing)} not on PATH (.ci/run installs them)")
    with Plane(tmp_path_factory.mktemp("plane")) as plane:
        plane.install_kueue()
        plane.install(m.VOLCANO, "Queue", namespaced=False)
        plane.install(m.VOLCANO, "PodGroup")
        plane.install("batch.volcano.sh/v1alpha1", "Job")
        plane.install("bus.volcano.sh/v1alpha1", "Command")
        plane.create(m.node("big", {"cpu": 1000, "memory": "4Ti", "gpu": 64}), m.flavor("a100"))
        plane.create(m.namespace("kueue-system"), m.namespace("volcano-system"))
        yield plane


_namespaces, _users = itertools.count(), itertools.count()


@pytest.fixture
def user(plane):
    """Someone with no rights yet."""
    return f"user{next(_users)}"


@pytest.fixture
def ns(plane):
    return plane.create(m.namespace(f"ns-{next(_namespaces)}"))["metadata"]["name"]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    return make_certificate(tmp_path_factory.mktemp("certificate"))
