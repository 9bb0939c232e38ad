"""What `usage` did not see or did not count is said to be so."""

import csv
import io

from ktop.monitor.monitor import Monitor
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.tapes import at, pod, pods_are, saved, tape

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
