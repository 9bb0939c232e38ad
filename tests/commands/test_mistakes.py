"""Wrong files, times and changes get a message that names the mistake, and never a confident answer."""

import io
import json
import lzma
import tarfile

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.tapes import at, pod, saved, tape, text_of
from tests.lab.world import World

QUEUED = {m.QUEUE_LABEL: "main"}
TEMPLATE = m.template("x", {"gpu": 1})


@pytest.fixture
def dump(tmp_path):
    world = World(
        m.node("big", {"cpu": 64, "gpu": 64}),
        m.namespace("x"),
        m.flavor("a"),
        m.cluster_queue("q", {"a": {"gpu": 8}}),
        m.local_queue("x", "q"),
    )
    world.quota("x", {"pods": 100}, {"pods": 1})
    world.admit(m.job("x", "holder", {"gpu": 8}, labels=QUEUED), "q", "a")
    world.submit(m.job("x", "waiter", {"gpu": 2}, labels=QUEUED))
    return "-f", world.dump(tmp_path / "cluster")


@pytest.fixture
def written(tmp_path):
    def written(*manifests):
        (tmp_path / "manifest").write_text(json.dumps({"kind": "List", "items": manifests}))
        return tmp_path / "manifest"

    return written


def pytorch(**worker):
    return m.obj("kubeflow.org/v1", "PyTorchJob", "j", spec={"pytorchReplicaSpecs": {"Worker": worker}})


def ray(**spec):
    return m.obj("ray.io/v1", "RayJob", "j", spec={"rayClusterSpec": {"headGroupSpec": {"template": TEMPLATE}}, **spec})


def cron(**spec):
    return m.obj("batch/v1", "CronJob", "j", spec={"jobTemplate": {"spec": {"template": TEMPLATE}}, **spec})


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (m.job("x", "j") | {"apiVersion": "v1"}, "apiVersion must be of the group batch"),
        (m.job("x", "j") | {"kind": "job"}, "kind must be Job"),
        (cron(), "spec.schedule is required"),
        (cron(schedule="0 0 * * * *"), "spec.schedule must have five fields"),
        (pytorch(replica=8, template=TEMPLATE), "did you mean replicas?"),
        (pytorch(replicas="8", template=TEMPLATE), "replicas must be a whole number"),
        (pytorch(resources={}, template=TEMPLATE), "[Worker].resources is not a field here"),
        (ray(workerGroupSpecs=[]), "spec.workerGroupSpecs is not a field here"),
        (m.volcano_job("x", "j", "q", {"gpu": 1}, pods=2, gang=3), "spec.minAvailable may be at most the 2"),
    ],
)
def test_a_manifest_that_would_be_refused(dump, written, manifest, words):
    result = ktop("fit", written(manifest), *dump)
    assert result.status == 1 and words in result.err


def test_fields_of_a_custom_kind_that_ktop_does_not_read_pass(dump, written):
    manifests = pytorch(restartPolicy="Never", template=TEMPLATE), ray(entrypoint="train"), cron(schedule="@every 1h")
    assert ktop("fit", written(*manifests), "-n", "x", *dump).status == 0


def test_fit_notes_a_repeated_name_and_a_namespace_that_the_dump_lacks(dump, written):
    path = written(m.job("x", "j"), m.job("x", "j"), m.job("typo", "j"))
    first, second, third = (entry["notes"] for entry in ktop("fit", path, *dump, "-o", "json").json["manifests"])
    assert first == [] and "exists already" in second[0] and "namespace `typo`" in third[0]
    assert "no objects" in ktop("fit", written(), *dump).err


def resources(**stated):
    return {"spec": {"template": {"spec": {"containers": [{"name": "main", "resources": stated}]}}}}


@pytest.mark.parametrize(
    ("target", "patch", "words"),
    [
        ("job/waiter", {"spec": {"template": None}}, "containers is required"),
        ("job/waiter", {"spec": {"parallelism": "2"}}, "must be a whole number"),
        ("job/waiter", resources(limits={m.GPU: 1}), "equal to the request"),
        ("job/waiter", resources(requests={"cpu": "-1"}), "0 or more"),
        ("node/big", {"spec": {"taints": [{"key": "a"}]}}, "effect is required"),
        ("quota/compute", {"spec": {"hard": {"pods": "-5"}}}, "0 or more"),
    ],
)
def test_a_patch_that_would_be_refused(dump, target, patch, words):
    result = ktop("what-if", *dump, "--patch", f"{target}={json.dumps(patch)}")
    assert result.status == 1 and words in result.err


def test_changes_as_people_write_them(dump, written):
    assert "Leave out the +" in ktop("what-if", *dump, "--quota", f"q:{m.GPU}=+2").err
    assert "stop x/holder" in ktop("what-if", *dump, "--stop", "x/holder-0").out
    assert ktop("what-if", *dump, "--patch", 'cq/q={"spec":{"stopPolicy":"Hold"}}', "--resume", "q").status == 0
    again = written(m.job("x", "holder"))
    assert "kubectl create" not in ktop("what-if", *dump, "--submit", again).out
    assert "kubectl create" in ktop("what-if", *dump, "--stop", "holder", "--submit", again).out


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"apiVersion": "v1", "kind": "Status", "code": 403}', "the server's refusal"),
        (b"apiVersion: v1\nkind: Config\n", "--kubeconfig"),
        (lzma.compress(b"{}"), "other than gzip"),
        (tarfile.TarInfo("dump.json").tobuf(), "tar archive"),
    ],
    ids=["refusal", "kubeconfig", "xz", "tar"],
)
def test_a_file_that_is_no_dump(tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    result = ktop("problems", "-f", tmp_path / "file")
    assert result.status == 1 and words in result.err


def test_standard_input(monkeypatch):
    lines = tape(0, 60, (10, "ADDED", pod("gone")), (20, "DELETED", pod("gone")))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text_of(lines).encode())))
    assert "no longer in the cluster" in ktop("why", "gone", "-f", "-").err
    assert ktop("fit", "-", "-f", "-").status == 2
    monkeypatch.setattr("sys.stdin", None)
    assert "it is closed" in ktop("status", "-f", "-").err


@pytest.mark.parametrize(
    ("flags", "hours"),
    [
        (("--since", "1w"), [0.1]),
        (("--until", "9999-12-31T23:59:59-12:00"), [0.1]),
        (("--until", "1970-01-01T00:00:00Z"), []),
        (("--at", at(180).lower(), "--until", at(360)), [0.05]),
    ],
)
def test_periods(tmp_path, flags, hours):
    files = saved(tmp_path, tape(0, 360, (0, "ADDED", pod("p"))))
    assert [row["gpu_hours"] for row in ktop("usage", "-o", "json", *flags, *files).json["rows"]] == hours


def test_history_at_a_time_that_was_not_recorded(tmp_path):
    files = saved(tmp_path, tape(0, 60), tape(1000, 1060))
    assert [gap["seconds"] for gap in ktop("history", "--at", at(500), "-o", "json", *files).json["gaps"]] == [440]
    assert "is not recorded" in ktop("history", "--at", at(5000), *files).err


def test_wait_for_my_jobs_with_some_labels(tmp_path):
    mine, other = pod("mine", phase="Succeeded", user="ana", sweep="lr"), pod("other", user="bo", sweep="lr")
    wait = (
        "wait",
        "--for",
        "done",
        "-l",
        "sweep=lr",
        *saved(tmp_path, tape(0, 60, (0, "ADDED", mine), (0, "ADDED", other))),
    )
    assert [ktop(*wait, *flags).status for flags in ((), ("--mine", "--me", "ana"))] == [5, 0]
    assert "No job of yours" in ktop(*wait, "--mine", "--me", "cy").err
