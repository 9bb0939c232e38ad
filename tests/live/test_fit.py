import pytest
import yaml

from tests.conftest import ktop
from tests.lab import manifests as m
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
