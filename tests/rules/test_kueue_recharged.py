"""In a fork, the status of Kueue's queues follows the jobs as Kueue's controllers would write it."""

import pytest

from ktop.kube.quantity import ONE
from ktop.monitor.fork import Fork
from ktop.systems.kueue.objects import CLUSTER_QUEUES, LOCAL_QUEUES
from ktop.systems.kueue.system import Kueue
from tests.rules.kueue.cluster import Cluster, queue


def status(cpu, admitted, pending):
    reservation = [{"name": "a", "resources": [{"name": "cpu", "total": cpu}]}]
    return {"flavorsReservation": reservation, "admittedWorkloads": admitted, "pendingWorkloads": pending}


def cluster_with(reported):
    cluster = Cluster(queue("x", 10))
    cluster.running("x/small", 2)
    cluster.running("x/large", 3, pods=2)
    cluster.waiting("x/waiter", 5)
    cluster.change("ClusterQueue", "x", status=reported)
    cluster.change("LocalQueue", "main", status=reported)
    return cluster


def job_named(monitor, name):
    [job] = [job for job in monitor.jobs.values() if job.name == name]
    return job


def figures(store):
    """The reserved CPU and the admitted and pending Workloads of the ClusterQueue, and then of the LocalQueue."""
    statuses = store.get(CLUSTER_QUEUES, "x").status, store.get(LOCAL_QUEUES, "main", "x").status
    return [(s.reserved and s.reserved["a", "cpu"] / ONE, s.admitted, s.pending) for s in statuses]


def fork_without(cluster, name):
    fork = Fork(cluster.monitor)
    fork.assemble(cluster.now)
    fork.remove_job(job_named(fork, name).uid)
    fork.assemble(cluster.now)
    return fork


@pytest.mark.parametrize(("name", "expected"), [("large", (2, 1, 1)), ("small", (6, 1, 1)), ("waiter", (8, 2, 0))])
def test_a_removed_job_leaves_the_status_of_both_queues(name, expected):
    cluster = cluster_with(status(cpu=8, admitted=2, pending=1))
    assert figures(fork_without(cluster, name).store) == [expected, expected]
    assert figures(cluster.monitor.store) == [(8, 2, 1), (8, 2, 1)]


def test_a_status_that_lags_does_not_go_below_zero():
    cluster = cluster_with(status(cpu=1, admitted=0, pending=0))
    assert figures(fork_without(cluster, "large").store) == [(0, 0, 0), (0, 0, 0)]


def test_an_absent_status_stays_absent():
    assert figures(fork_without(cluster_with(None), "large").store) == [(None, None, None), (None, None, None)]


def test_a_workload_in_an_admission_check_reserves_quota_without_being_admitted():
    cluster = cluster_with(status(cpu=8, admitted=1, pending=1))
    cluster.set_condition("large", "Admitted", "False")
    assert figures(fork_without(cluster, "large").store) == [(2, 1, 1), (2, 1, 1)]


def test_a_waiter_in_a_stopped_local_queue_was_never_counted():
    cluster = cluster_with(status(cpu=8, admitted=2, pending=3))
    cluster.change("LocalQueue", "main", spec={"stopPolicy": "Hold"})
    assert figures(fork_without(cluster, "waiter").store) == [(8, 2, 3), (8, 2, 3)]


def test_an_added_job_is_charged_to_both_queues():
    cluster = cluster_with(status(cpu=2, admitted=1, pending=1))
    fork = Fork(cluster.monitor)
    for kind, record in list(Kueue().recharged(fork.store, job_named(fork, "large"), 1)):
        fork.put(kind, record)
    assert figures(fork.store) == [(8, 2, 1), (8, 2, 1)]
