"""A job that is deleted keeps its user and labels, and does not fail or succeed with the pods that are killed."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.tapes import at, pod, saved, tape
from tests.lab.world import World

JOB = m.job("ml", "train", {"gpu": 1}, labels={"user": "ana"})
JOB["metadata"] |= {"uid": "job", "creationTimestamp": at(10)}


def its_pod(phase="Running", **metadata):
    made = pod("train-0", phase=phase)
    made["metadata"] |= {"ownerReferences": [m.reference(JOB)], **metadata}
    return made


def deleted_while_running(folder, last_phase):
    """As after `kubectl delete job`: the Job goes at once, and its pod after the grace period."""
    events = [
        (10, "ADDED", JOB),
        (20, "ADDED", its_pod()),
        (300, "DELETED", JOB),
        (301, "MODIFIED", its_pod(deletionTimestamp=at(331))),
        (331, "MODIFIED", its_pod(last_phase, deletionTimestamp=at(331))),
        (333, "DELETED", its_pod()),
    ]
    return saved(folder, tape(0, 400, *events, kinds=("pods", "jobs.batch")))


@pytest.mark.parametrize("last_phase", ["Failed", "Succeeded"])
def test_its_hours_stay_its_users(tmp_path, last_phase):
    files = deleted_while_running(tmp_path, last_phase)
    [row] = ktop("usage", "--by", "user", "-l", "user=ana", "-o", "json", *files).json["rows"]
    assert (row["name"], row["jobs"], row["failures"]) == ("ana", 1, 0)
    assert row["gpu_hours"] == pytest.approx(311 / 3600)


@pytest.mark.parametrize("last_phase", ["Failed", "Succeeded"])
def test_its_user_hears_that_it_was_deleted(tmp_path, last_phase):
    result = ktop("activity", "--mine", "--me", "ana", "-o", "json", *deleted_while_running(tmp_path, last_phase))
    assert [json.loads(line)["what"] for line in result.out.splitlines()] == ["submitted", "started", "deleted"]


def test_so_does_the_screen():
    world = World(m.node("big", {"gpu": 8}))
    job = world.run(m.job("ml", "train", {"gpu": 1}, labels={"user": "ana"}))
    [left_behind] = world.children(job)
    world.picture()
    world.remove(job)
    world.picture()
    world.add(left_behind | {"status": {"phase": "Failed"}})
    world.picture()
    world.remove(left_behind)
    assert [(each.what, each.family.user) for each in world.picture().activity] == [("deleted", "ana")]
