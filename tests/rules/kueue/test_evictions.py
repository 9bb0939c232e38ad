"""What `why` tells a job that Kueue evicted or refused: the messages of pkg/scheduler/preemption/preemption.go."""

import pytest

from tests.conftest import ktop
from tests.rules.kueue.cluster import Cluster, queue

ACCOMMODATE = "Preempted to accommodate a workload"


def why(cluster, tmp_path):
    return " ".join(ktop("why", "victim", "-f", cluster.dump(tmp_path / "dump.json")).out.split())


def evicted(status, reason, message):
    """The message may name the uids of the job `urgent` and of its workload."""
    cluster = Cluster(queue("x", 4))
    job = cluster.running("x/urgent", 4, priority=1)
    uids = {"job": job["metadata"]["uid"], "workload": cluster.workload("urgent")["metadata"]["uid"]}
    cluster.waiting("x/victim", 4)
    cluster.set_condition("victim", "Evicted", status, reason, message.format(**uids))
    return cluster


@pytest.mark.parametrize(
    "uids",
    [
        "(UID: {workload})",
        "(UID: {workload}, JobUID: {job})",
        "(UID: {workload}, JobUID: UNKNOWN)",
        "(UID: since-replaced, JobUID: {job})",
    ],
)
def test_the_preemptor_is_found_by_its_job_or_its_workload(tmp_path, uids):
    cluster = evicted("True", "Preempted", f"{ACCOMMODATE} {uids} due to reclamation within the cohort")
    assert "preempted by urgent: it ran on borrowed quota" in why(cluster, tmp_path)


@pytest.mark.parametrize(
    ("status", "reason", "message"),
    [
        ("True", "Preempted", f"{ACCOMMODATE} (UID: UNKNOWN, JobUID: UNKNOWN)"),
        ("True", "Preempted", "Preempted to accommodate a higher priority Workload"),
        ("True", "Preempted", "words from a later release"),
        ("False", "QuotaReserved", f"Previously: {ACCOMMODATE}"),
    ],
)
def test_a_preemption_is_told_even_if_the_preemptor_is_not_named(tmp_path, status, reason, message):
    said = why(evicted(status, reason, message), tmp_path)
    assert "preempted" in said
    assert "preempted by" not in said


def test_another_eviction_is_no_preemption(tmp_path):
    assert "preempted" not in why(evicted("True", "PodsReadyTimeout", "Exceeded the PodsReady timeout"), tmp_path)


def test_an_eviction_that_is_over_does_not_cost_a_workload_its_place():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/victim", 4)
    cluster.waiting("x/newer", 4)
    cluster.now += 10
    cluster.set_condition("victim", "Evicted", "False", "PodsReadyTimeout")
    assert cluster.positions() == {"victim": 1, "newer": 2}


def test_a_refusal_is_quoted_as_kueues(tmp_path):
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 4)
    cluster.waiting("x/victim", 4, said="no room")
    said = why(cluster, tmp_path)
    assert " Kueue, 0s ago: no room" in said


def test_a_job_that_was_never_admitted_has_not_run(tmp_path):
    cluster = Cluster(queue("x", 4))
    cluster.finish(cluster.waiting("x/victim", 4), "Failed")
    said = why(cluster, tmp_path)
    assert "It ended" in said
    assert "after running" not in said
