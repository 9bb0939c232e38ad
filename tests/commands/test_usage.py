"""What `usage` did not see or did not count is said to be so."""

import csv
import io
import json

from ktop.cli import main
from ktop.cli.arguments import parse
from ktop.monitor.monitor import Monitor
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.tapes import at, pod, pods_are, saved, tape
from tests.lab.world import SETUP, World

TRAIN = (0, "ADDED", pod("train", user="ana"))


def usage(*arguments):
    return ktop("usage", *arguments, "-o", "json").json


def test_what_was_asked_for_beyond_the_recording_is_a_gap(tmp_path):
    files = saved(tmp_path, tape(0, 3600, TRAIN))
    beyond = ("--since", at(-600), "--until", at(4500))
    assert [gap["seconds"] for gap in usage(*files, *beyond)["gaps"]] == [600, 900]
    assert f"From {at(-600)[:19]}Z to {at(4500)[:19]}Z, with these gaps" in ktop("usage", *files, *beyond).out
    assert "with no gaps" in ktop("usage", *files, "--since", at(600), "--until", at(900)).out
    for outside in (("--since", at(4000)), ("--until", at(-1))):
        assert "Nothing was recorded" in ktop("usage", *files, *outside).out and not usage(*files, *outside)["rows"]
    assert "period is empty" in ktop("usage", *files, "--since", at(9), "--until", at(1)).err


def test_pods_that_could_not_be_read_are_not_zero(tmp_path):
    job = m.job("bio", "fold", {"gpu": 1})
    job["metadata"] |= {"uid": "j", "creationTimestamp": at(0)}

    def report(state, *events):
        files = saved(
            tmp_path, tape(0, 3600, (0, "STATE", state), (0, "ADDED", job), *events, kinds=["pods", "jobs.batch"])
        )
        rows = usage(*files, "--by", "namespace")["rows"]
        return {row["name"]: row["gpu_hours"] for row in rows}, ktop("usage", *files, "--by", "namespace").out

    hours, text = report(pods_are("synced", namespaces=["ml"]), TRAIN)
    assert hours == {"ml": 1, "bio": None} and "only in some namespaces" in text and "unknown" in text
    hours, text = report(pods_are("forbidden"))
    assert hours == {"bio": None} and "pods could not be read" in text and "no gaps" not in text
    assert report(pods_are("synced"))[0] == {"bio": 0}


def test_each_cluster_has_its_own_queues_and_gaps(tmp_path):
    quota = m.quota("ml", {"gpu": 8})
    quota["metadata"]["uid"] = "q"
    events, kinds = (TRAIN, (0, "ADDED", quota)), ["pods", "resourcequotas"]
    stale = (1800, "STATE", pods_are("stale", since=1))
    files = saved(
        tmp_path, tape(0, 3600, *events, kinds=kinds), tape(0, 3600, *events, stale, kinds=kinds, context="west")
    )
    report = usage(*files)
    assert [(row["name"], row["cluster"], row["gpu_hours"]) for row in report["rows"]] == [
        ("ml/compute", "east", 1),
        ("ml/compute", "west", 0.5),
    ]
    assert [(gap["cluster"], gap["seconds"], gap["reasons"]) for gap in report["gaps"]] == [
        ("west", 1800, ["pods were stale"])
    ]
    assert [row[-1] for row in csv.reader(io.StringIO(ktop("usage", *files, "-o", "csv").out))] == [
        "cluster",
        "east",
        "west",
    ]
    assert "CLUSTER" in ktop("usage", *files).out


def test_filters_say_what_they_hid(tmp_path):
    others = (0, "ADDED", pod("his", user="bob")), (0, "ADDED", pod("unlabelled"))
    files = saved(tmp_path, tape(0, 60, TRAIN, *others, me=["ana"]))
    mine = ktop("usage", *files, "--mine").out
    assert "took you for nobody or ana" in mine and "hid 2 jobs, 1 with no user label" in mine
    assert "hid 1 job." in ktop("usage", *files, "-l", "user", "-o", "csv").err
    assert "hid" not in ktop("usage", *files).out


def test_finished_jobs_are_not_judged_again_but_may_restart(tmp_path, monkeypatch):
    events = []
    for number in range(50):
        events.append((100 * number, "ADDED", pod(f"p{number}")))
        events.append((100 * number + 36, "MODIFIED", pod(f"p{number}", phase="Failed")))
    job = m.job("ml", "again", {"gpu": 1}, labels={"user": "ana"})
    job["metadata"] |= {"uid": "j", "creationTimestamp": at(0)}
    child = pod("again-0")
    child["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "again", "uid": "j", "controller": True}
    ]
    failed = job | {"status": {"conditions": [{"type": "Failed", "status": "True", "lastTransitionTime": at(10)}]}}
    events += [(10, "ADDED", failed), (1400, "ADDED", child)]

    judged, settle = [], Monitor.settle
    monkeypatch.setattr(Monitor, "settle", lambda self, now: (settle(self, now), judged.append(len(self.jobs))))
    rows = usage(*saved(tmp_path, tape(0, 5000, *events, kinds=["pods", "jobs.batch"])), "--by", "user")["rows"]
    figures = [(row["name"], round(row["gpu_hours"], 6), row["jobs"], row["failures"]) for row in rows]
    assert figures == [("ana", 1, 1, 1), (None, 0.5, 50, 50)] and max(judged) <= 4


def test_busy_hours_stand_beside_reserved_ones_and_the_rest_is_unmeasured(tmp_path):
    train, shared, unseen = pod("train", gpus=4), pod("shared", "bio"), pod("unseen", "vision")
    events = [(0, "ADDED", each) for each in (train, shared, unseen)]
    events += [
        (900, "ADDED", pod_gpus(train, 1, 1, 0, {"memory": 0.5})),
        (900, "ADDED", pod_gpus(shared, {"busy": 1, "shared": True})),
        (900, "ADDED", gpu_source()),
        (1800, "MODIFIED", pod_gpus(train, 0.5, 0.5, 0.5, 0.5)),
        (2700, "MODIFIED", gpu_source("stale")),
    ]
    arguments = (*saved(tmp_path, tape(0, 3600, *events)), "--by", "namespace")
    rows = usage(*arguments)["rows"]
    assert [(row["name"], row["gpu_hours"], row["busy_gpu_hours"], row["unmeasured_gpu_hours"]) for row in rows] == [
        ("ml", 4, 2 / 4 + 2 / 4, 4 - 3 / 4 - 4 / 4),
        ("bio", 1, None, 1),
        ("vision", 1, None, 1),
    ]
    text = ktop("usage", *arguments).out
    assert [line.split()[:4] for line in text.splitlines()[:3]] == [
        ["NAMESPACE", "GPU-HOURS", "BUSY", "UNMEASURED"],
        ["ml", "4.00", "1.00", "2.25"],
        ["bio", "1.00", "unknown", "1.00"],
    ]
    assert "may have been busy or idle" in text and "cannot see" not in text
    assert ktop("usage", *arguments, "-o", "csv").out.splitlines()[1].endswith(",1.0,2.25")
    assert "BUSY" not in ktop("usage", *arguments, "--until", at(600)).out


def test_a_job_counts_under_each_flavor_and_model_that_it_ran_on(tmp_path, capsys):
    pools = {"a100": "NVIDIA-A100-SXM4-80GB", "h100": "NVIDIA-H100-80GB-HBM3"}
    world = World(m.cluster_queue("all", {flavor: {"gpu": 8} for flavor in pools}), m.local_queue("ml", "all"))
    for flavor, product in pools.items():
        world.add(m.flavor(flavor, nodeLabels={"pool": flavor}))
        world.add(m.node(flavor, {"gpu": 8}, {"pool": flavor, "nvidia.com/gpu.product": product}))
    job = world.admit(m.job("ml", "train", {"gpu": 2}, nodeSelector={"pool": "a100"}), "all", "a100", node="a100")
    world.admit(m.job("ml", "no-selector", {"gpu": 1}), "all", "a100", node="a100")
    world.run(m.job("bio", "unqueued", {"gpu": 4}), "h100")
    events = [(0, "ADDED", each) for each in world.objects.values()]
    moved = world.pod(job, "train-1", m.template("train", {"gpu": 2}, nodeSelector={"pool": "h100"}), "h100")
    readmitted = world.find("Workload", "train-wl") | {"status": m.admission("all", "h100", {"gpu": 2}, 1, at(900))}
    events += [(900, "DELETED", world.find("Pod", "train-0")), (900, "MODIFIED", readmitted), (900, "ADDED", moved)]
    files = saved(tmp_path, tape(0, 3600, *events, kinds=[kind.key for kind in SETUP.kinds if kind.access == "watch"]))

    def hours_by(split):
        args = parse(["usage", *map(str, files), "-o", "json"])
        args.by = split
        assert main.run(args) == 0
        return {row["name"]: (row["gpu_hours"], row["jobs"]) for row in json.loads(capsys.readouterr().out)["rows"]}

    assert hours_by("flavor") == {"a100": (1.5, 2), "h100": (1.5, 1), None: (4, 1)}
    assert hours_by("model") == {"A100-80GB": (1.5, 2), "H100-80GB": (5.5, 2)}
