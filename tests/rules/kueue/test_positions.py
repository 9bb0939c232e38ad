"""Places in line, as pkg/visibility/storage gives them, counted from one."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import CLUSTER_QUEUES, WORKLOADS, Cluster, queue


def answer(name, namespace=None, **positions):
    """The visibility API's answer for a ClusterQueue, or with a namespace for a LocalQueue. It counts from zero."""
    items = [
        {"metadata": {"name": f"{job}-wl", "namespace": "x"}, "positionInClusterQueue": position}
        for job, position in positions.items()
    ]
    return m.obj("visibility.kueue.x-k8s.io/v1beta2", "PendingWorkloadsSummary", name, namespace, items=items)


def two_waiters(*objects, **options):
    cluster = Cluster(*objects, **options)
    cluster.waiting("x/one", 1)
    cluster.waiting("x/two", 1)
    return cluster


def test_the_line_goes_by_priority_and_then_age_across_local_queues():
    cluster = Cluster(queue("x", 4), m.namespace("z"), m.local_queue("z", "x"))
    cluster.running("x/holder", 4)
    cluster.waiting("x/background", 1, priority=-1)
    cluster.waiting("z/older", 1)
    cluster.waiting("x/newer", 1)
    cluster.waiting("z/urgent", 1, priority=1)
    assert cluster.positions() == {"urgent": 1, "older": 2, "newer": 3, "background": 4}


def test_workloads_of_the_same_second_go_by_uid():
    cluster = Cluster(queue("x", 1))
    for name, uid in (("one", "uid-z"), ("two", "uid-y")):
        owner = cluster.add(m.job("x", name, {"cpu": 1}, spec={"suspend": True}))
        workload = m.workload(owner)
        workload["metadata"]["uid"] = uid
        cluster.add(workload)
    assert (cluster.positions(), cluster.starting()) == ({"two": 1, "one": 2}, {"two"})


def test_each_cluster_queue_has_a_line_of_its_own():
    cluster = two_waiters(queue("x", 4, "c"), queue("y", 4, "c"))
    cluster.waiting("y/three", 1)
    assert cluster.positions() == {"one": 1, "two": 2, "three": 1}


def test_a_job_that_can_never_fit_keeps_its_place():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/huge", 5)
    cluster.waiting("x/small", 1)
    assert cluster.positions() == {"huge": 1, "small": 2}


def test_jobs_of_a_stopped_or_missing_local_queue_are_not_in_line():
    cluster = Cluster(queue("x", 4), m.local_queue("x", "x", "stopped", stopPolicy="Hold"))
    cluster.waiting("x/held", 1, queue="stopped")
    cluster.waiting("x/lost", 1, queue="missing")
    cluster.waiting("x/waiter", 1)
    assert cluster.positions() == {"held": None, "lost": None, "waiter": 1}


def test_the_line_follows_a_change_of_priority_and_a_departure():
    cluster = two_waiters(queue("x", 4))
    assert cluster.positions() == {"one": 1, "two": 2}
    cluster.change_workload("two", {"priority": 1})
    assert cluster.positions() == {"one": 2, "two": 1}
    cluster.delete(cluster.find("Job", "two"))
    assert cluster.positions() == {"one": 1}


@pytest.mark.parametrize("asked", [("x",), ("main", "x")], ids=["ClusterQueue", "LocalQueue"])
def test_kueues_own_answer_counts_while_it_is_about_the_present_line(asked):
    cluster = two_waiters(queue("x", 4, "c"))
    assert cluster.positions() == {"one": 1, "two": 2}
    told = cluster.add(answer(*asked, two=0, one=1))
    assert cluster.positions() == {"one": 2, "two": 1}
    late = cluster.waiting("x/three", 1)
    assert cluster.positions() == {"one": 1, "two": 2, "three": 3}
    cluster.delete(late)
    assert cluster.positions() == {"one": 2, "two": 1}
    cluster.remove(told)
    assert cluster.positions() == {"one": 1, "two": 2}


def test_without_the_cluster_queue_only_kueue_knows_the_positions():
    cluster = two_waiters(queue("x", 4), m.local_queue("x", "x", "extra"), hidden=[CLUSTER_QUEUES])
    cluster.waiting("x/three", 1, queue="extra")
    assert cluster.positions() == {"one": None, "two": None, "three": None}
    cluster.add(answer("main", "x", one=6), answer("extra", "x", three=8))
    assert cluster.positions() == {"one": 7, "two": None, "three": 9}


@pytest.mark.parametrize(("pending", "positions"), [(2, {"one": 1, "two": 2}), (3, {"one": None, "two": None})])
def test_one_namespace_is_numbered_only_if_it_holds_the_whole_line(pending, positions):
    cluster = two_waiters(queue("x", 4))
    cluster.change("ClusterQueue", "x", status={"pendingWorkloads": pending})
    cluster.set_reach(WORKLOADS, namespaces=("x",))
    assert cluster.positions() == positions


def test_a_line_that_cannot_be_numbered_leaves_the_others_in_its_cohort_alone():
    by_usage = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    cluster = two_waiters(queue("x", 4, "c"), queue("y", 4, "c", admissionScope=by_usage))
    cluster.add(m.local_queue("y", "y", "extra"))
    cluster.waiting("y/three", 1)
    cluster.waiting("y/four", 1, queue="extra")
    assert cluster.positions() == {"one": 1, "two": 2, "three": None, "four": None}
