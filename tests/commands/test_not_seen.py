"""What was not seen is said to be so, and is never shown as zero."""

import json

import pytest

from ktop.kube.yaml_text import load_yaml
from tests.conftest import DATA, ktop
from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.test_kueue import kueue

NAMESPACED = ["pods", "jobs.batch", "workloads.kueue.x-k8s.io", "podgroups.scheduling.volcano.sh"]


def counts(report):
    return {(queue["kind"], queue["name"]): (queue["running"], queue["waiting"]) for queue in report["queues"]}


def queue_with(name, **status):
    return m.cluster_queue(name, {"a": {"gpu": 16}}, "all") | {"status": status}


def test_kueues_queues_count_what_cannot_be_read():
    told = {"admittedWorkloads": 5, "pendingWorkloads": 3}
    world = kueue(queue_with("x", **told), queue_with("y", admittedWorkloads=1, pendingWorkloads=0), hidden=NAMESPACED)
    world.add(m.local_queue("x", "x", "counted") | {"status": told})
    found = counts(world.report())
    assert (found["ClusterQueue", "x"], found["LocalQueue", "counted"], found["Cohort", "all"]) == (
        (5, 3),
        (5, 3),
        (6, 3),
    )
    assert found["LocalQueue", "main"] == (None, None)
    world.add(queue_with("y"))
    assert counts(world.report())["Cohort", "all"] == (None, None)


def test_a_job_in_sight_is_not_counted_twice(tmp_path):
    for hidden in ([], ["workloads.kueue.x-k8s.io"]):
        world = kueue(queue_with("x", admittedWorkloads=5, pendingWorkloads=3), hidden=hidden)
        world.admit(m.job("x", "runs", {"gpu": 1}, labels={m.QUEUE_LABEL: "main"}), "x", "a")
        world.submit(m.job("x", "waits", {"gpu": 1}, labels={m.QUEUE_LABEL: "main"}))
        report = world.report() if hidden else ktop("status", "-f", world.dump(tmp_path / "f"), "-o", "json").json
        assert counts(report)["ClusterQueue", "x"] == (5, 3)


def test_the_workloads_outweigh_a_status_when_all_can_be_read():
    world = kueue(queue_with("x", admittedWorkloads=5, pendingWorkloads=3))
    assert counts(world.report())["ClusterQueue", "x"] == (0, 0)


@pytest.mark.parametrize(("hidden", "expected"), [(NAMESPACED, (None, None)), ([], (0, 0))])
def test_queues_that_do_not_count_their_jobs(hidden, expected):
    world = World(m.volcano_queue("v"), hidden=hidden)
    world.quota("x", {"cpu": 4}, {"cpu": 0})
    assert counts(world.report()) == {("Queue", "v"): expected, ("ResourceQuota", "compute"): expected}


def test_a_dump_of_queues_alone_does_not_call_them_empty(tmp_path):
    busy = m.volcano_queue("v") | {"status": {"allocated": {"cpu": "4"}}}
    (tmp_path / "f").write_text(json.dumps(busy))
    assert counts(ktop("status", "-f", tmp_path / "f", "-o", "json").json) == {("Queue", "v"): (None, None)}


def test_a_dump_from_get_all_does_not_blame_the_controller_for_what_a_quota_may_do(tmp_path):
    world = World(m.job("x", "refused", {"cpu": 8}))
    world.now += 3600
    world.run(m.job("x", "holder", {"cpu": 1}))
    report = ktop("status", "-f", world.dump(tmp_path / "f"), "-o", "json").json
    assert {"resource": "resourcequotas", "reason": "not in the file"} in report["unreadable"]
    assert report["jobs"][1]["verdict"] == "unknown"


@pytest.fixture
def people(tmp_path):
    jobs = [m.job("x", "a", labels={"user": "ana"}), m.job("x", "b", labels={"user": "bo"}), m.job("x", "c")]
    return "-f", World(m.node("big", {"cpu": 1}), *jobs).dump(tmp_path / "f")


@pytest.mark.parametrize("command", ["status", "problems"])
@pytest.mark.parametrize(
    ("flags", "said", "hidden"),
    [
        ("--mine --me nobody", "takes you for nobody (--me changes that), and hides 3 jobs. Of those, 1 names no", 3),
        ("--mine --me ana", "takes you for ana (--me changes that), and hides 2 jobs. Of those, 1 names no user", 2),
        ("-l user=bo", "The label selector hides 2 jobs.", 2),
        ("-n elsewhere", "Other namespaces have 3 jobs.", 3),
    ],
)
def test_a_filter_says_what_it_hid(people, command, flags, said, hidden):
    assert said in " ".join(ktop(command, *people, *flags.split()).out.split())
    assert ktop(command, *people, *flags.split(), "-o", "json").json["hidden"]["jobs"] == hidden


def test_a_cluster_info_dump_has_only_some_kinds_and_namespaces():
    report = ktop("status", "-f", DATA / "cluster-info/stdout.json.gz", "-o", "json").json
    unreadable = {entry["resource"]: entry["reason"] for entry in report["unreadable"]}
    assert unreadable["jobs.batch"] == unreadable["resourcequotas"] == "not in the file"
    assert unreadable["pods"].startswith("readable only in ") and "nodes" not in unreadable


def test_a_cluster_info_dump_of_all_namespaces(tmp_path):
    lists = [{"apiVersion": "v1", "kind": f"{kind}List", "items": []} for kind in ["ReplicationController", "Pod"] * 4]
    (tmp_path / "f").write_text("\n".join(map(json.dumps, lists)))
    unreadable = [entry["resource"] for entry in ktop("status", "-f", tmp_path / "f", "-o", "json").json["unreadable"]]
    assert "jobs.batch" in unreadable and "pods" not in unreadable


def test_a_gap_is_marked_in_text_and_json(tmp_path):
    header = {"type": "HEADER", "version": 1, "context": "east", "kinds": ["pods"]}
    synced = {"type": "STATE", "kind": "pods", "state": {"phase": "synced"}}
    lines = [line | {"time": f"2026-09-21T{hour}:00:00Z"} for hour in (10, 20) for line in (header, synced)]
    (tmp_path / "f").write_text("".join(json.dumps(line) + "\n" for line in lines))
    source = "-f", tmp_path / "f", "--at", "2026-09-21T15:00:00Z"
    assert "STALE since 2026-09-21 10:00:00: not recorded" in ktop("status", *source).out
    assert ktop("status", *source, "-o", "json").json["stale"] == {"reason": "not recorded", "since": lines[0]["time"]}
    problems = ktop("problems", *source)
    assert problems.status == 1 and "No problems" not in problems.out


def test_yaml_output_keeps_names_as_text_for_kubectl(tmp_path):
    world = World(m.node("big", {"cpu": 1}), *(m.job("x", name) for name in ("y", "1e3", "09")))
    [report] = load_yaml(ktop("status", "-f", world.dump(tmp_path / "f"), "-o", "yaml").out)
    assert [job["name"] for job in report["jobs"]] == ["09", "1e3", "y"]
