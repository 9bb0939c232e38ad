from tests.conftest import ktop
from tests.lab.tapes import pod, saved, tape
from tests.rules.devices.cluster import exactly, from_template, template


def test_claimed_devices_are_gpu_hours(tmp_path):
    train = pod("train", gpus=0)
    train["spec"] |= from_template("two")
    events = [(0, "ADDED", train), (0, "ADDED", template("two", exactly(2), namespace="ml"))]
    files = saved(tmp_path, tape(0, 3600, *events, kinds=["pods", "resourceclaimtemplates.resource.k8s.io"]))
    [row] = ktop("usage", *files, "--by", "namespace", "-o", "json").json["rows"]
    assert row["gpu_hours"] == 2
