"""What someone who reads only some namespaces is told of a shared queue, and what ktop asks the server for them."""

import pytest

from ktop.model.queues import QueueKey
from ktop.monitor.positions import polls_for
from tests.lab import manifests as m
from tests.rules.kueue.cluster import CLUSTER_QUEUES, WORKLOADS, Cluster, cohort, queue


def shared_queue(status):
    """Two jobs run and three wait in namespace x. Namespace y uses the same ClusterQueue."""
    cluster = Cluster(cohort("all"), queue("x", 2, "all"))
    cluster.add(m.namespace("y"), m.local_queue("y", "x"))
    cluster.finish(cluster.running("x/done", 1))
    for number in range(2):
        cluster.running(f"x/runs-{number}", 1)
    for number in range(3):
        cluster.waiting(f"x/waits-{number}", 1)
    cluster.change("ClusterQueue", "x", status=status)
    return cluster


def counts(cluster, name="x", kind="ClusterQueue", namespace=None):
    row = cluster.row(name, kind, namespace)
    return row["running"], row["waiting"]


@pytest.mark.parametrize(
    ("readable", "status", "expected"),
    [
        (None, {"admittedWorkloads": 7, "pendingWorkloads": 9}, (2, 3)),
        (("x",), {"admittedWorkloads": 7, "pendingWorkloads": 9}, (7, 9)),
        (("x",), {"admittedWorkloads": 1, "pendingWorkloads": 0}, (2, 3)),
        (("x",), {}, (None, None)),
    ],
    ids=["all-in-sight", "more-than-seen", "status-lags", "no-counts"],
)
def test_the_status_counts_the_jobs_that_are_out_of_sight(readable, status, expected):
    cluster = shared_queue(status)
    cluster.set_reach(WORKLOADS, namespaces=readable)
    assert counts(cluster) == counts(cluster, "all", "Cohort") == expected
    assert counts(cluster, "main", "LocalQueue", "x") == (2, 3)


def test_a_job_whose_workload_is_out_of_sight_is_counted_once():
    cluster = Cluster(queue("x", 9))
    labels = {m.QUEUE_LABEL: "main"}
    for number in range(2):
        cluster.run(m.job("x", f"runs-{number}", {"cpu": 1}, labels=labels), "node-a")
    cluster.finish(cluster.run(m.job("x", "done", {"cpu": 1}, labels=labels), "node-a"))
    for number in range(3):
        cluster.add(m.job("x", f"waits-{number}", {"cpu": 1}, labels=labels, spec={"suspend": True}))
    cluster.change("ClusterQueue", "x", status={"admittedWorkloads": 6, "pendingWorkloads": 8})
    cluster.set_reach(WORKLOADS, "forbidden")
    assert counts(cluster) == (6, 8)


@pytest.mark.parametrize(
    ("readable", "asked", "expected"),
    [
        (None, ("kueue", "ClusterQueue", "", "x"), [("clusterqueues", "", "x")]),
        (None, ("kueue", "LocalQueue", "y", "main"), [("localqueues", "y", "main")]),
        (None, ("kueue", "Cohort", "", "all"), []),
        (None, ("volcano", "Queue", "", "x"), []),
        (("x",), ("kueue", "ClusterQueue", "", "x"), [("localqueues", "x", "main")]),
        (("x",), ("kueue", "LocalQueue", "y", "main"), []),
    ],
)
def test_the_order_is_asked_for_only_where_its_workloads_can_be_read(readable, asked, expected):
    cluster = shared_queue({})
    cluster.set_reach(WORKLOADS, namespaces=readable)
    polls = polls_for(cluster.monitor, [QueueKey(*asked)])
    assert [(poll.plural, poll.namespace, poll.name) for poll in polls] == expected
    assert all(
        (poll.kind.group, poll.subresource) == ("visibility.kueue.x-k8s.io", "pendingworkloads") for poll in polls
    )


def test_a_pod_group_whose_pods_are_out_of_sight_goes_by_its_workloads_name():
    cluster = Cluster(queue("x", 4), hidden=["pods"])
    pod = m.job("x", "first-pod", {"cpu": 1}) | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["uid"] = "uid-of-the-pod"
    workload = m.workload(pod)
    workload["metadata"] |= {"name": "ring", "annotations": {"kueue.x-k8s.io/is-group-workload": "true"}}
    cluster.add(workload)
    assert [(job["kind"], job["name"]) for job in cluster.report()["jobs"]] == [("PodGroup", "ring")]


@pytest.mark.parametrize(
    "said",
    [
        "workload namespace doesn't match ClusterQueue selector",
        "couldn't assign flavors to pod set main: untolerated taint {gpu yes NoSchedule <nil>} in flavor a",
    ],
    ids=["namespace", "taint"],
)
def test_a_refusal_is_outdated_once_a_later_job_gets_past_the_same_rule(said):
    cluster = Cluster(queue("x", 8), hidden=[CLUSTER_QUEUES])
    cluster.change("LocalQueue", "main", status=m.reservation({"a": {"cpu": 0}}))
    cluster.running("x/earlier", 1)
    cluster.waiting("x/waiter", 1, said=said)
    assert cluster.job("waiter")["verdict"] == "never"
    cluster.running("x/later", 1)
    assert cluster.job("waiter")["verdict"] == "unknown"
