"""A waiter's pods on the nodes of its own flavor, and the nodes that Kueue's evictions free."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import PREEMPTING, STARTING, Cluster, preempts, queue


def with_small_nodes(*objects):
    cluster = Cluster(*objects)
    cluster.add(m.node("node-a", {"cpu": 4}, {"pool": "a"}))
    return cluster


def test_a_pod_too_big_for_the_nodes_of_its_only_flavor_never_fits():
    cluster = with_small_nodes(queue("x", 16))
    cluster.waiting("x/large", 8)
    cluster.waiting("x/small", 4, 2)
    assert (cluster.verdict("large"), cluster.verdict("small")) == (("never", "nodes"), STARTING)
    assert "nodes of flavor a" in cluster.explanation("large")
    cluster.add(m.node("another", {"cpu": 8}, {"pool": "a"}))
    assert cluster.verdict("large") == STARTING


def test_an_autoscaler_may_add_a_node_to_the_flavor():
    cluster = with_small_nodes(queue("x", 16), m.obj("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"))
    cluster.waiting("x/large", 8)
    assert cluster.verdict("large") == STARTING


def test_an_admission_check_may_provision_a_node_for_the_flavor():
    cluster = with_small_nodes(queue("x", 16, admissionChecks=["provision"]), queue("y", 16))
    cluster.waiting("x/checked", 8)
    cluster.waiting("y/plain", 1)
    jobs = [view.job for view in cluster.picture().jobs.values()]
    assert {job.name: job.admission("kueue").provisions_nodes for job in jobs} == {"checked": True, "plain": False}
    assert cluster.job("checked")["verdict"] == "starts"


@pytest.mark.parametrize(("flavors", "verdict"), [("ab", ("stuck", "nodes")), ("ba", STARTING)])
def test_kueue_picks_a_flavor_without_looking_at_its_nodes(flavors, verdict):
    cluster = with_small_nodes(queue("x", dict.fromkeys(flavors, 16)))
    cluster.waiting("x/large", 8)
    assert cluster.verdict("large") == verdict


def test_a_taint_on_the_flavors_nodes_is_no_proof():
    cluster = Cluster(queue("x", 16))
    cluster.add(m.node("node-a", {"cpu": 9}, {"pool": "a"}, taints=[{"key": "special", "effect": "NoSchedule"}]))
    cluster.waiting("x/waiter", 8)
    assert cluster.verdict("waiter") == ("unknown", "nodes")


def test_a_service_outside_kueue_may_fill_the_flavors_nodes():
    cluster = with_small_nodes(queue("x", 16))
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == STARTING
    cluster.run(m.service("x", "outside", {"cpu": 1}), "node-a")
    assert cluster.verdict("waiter") == ("stuck", "nodes")


@pytest.mark.parametrize(("outside", "verdict"), [(False, PREEMPTING), (True, ("stuck", "nodes"))])
def test_preemption_frees_the_node_unless_another_service_is_in_the_way(outside, verdict):
    cluster = with_small_nodes(queue("x", 4, preemption=preempts(within="LowerPriority")))
    cluster.serving("x/service", 2)
    if outside:
        cluster.run(m.service("x", "outside", {"cpu": 1}), "node-a")
    cluster.waiting("x/waiter", 4, priority=1, only="a")
    assert cluster.verdict("waiter") == verdict


def test_a_job_whose_victim_frees_its_node_gives_its_quota_back():
    cluster = with_small_nodes(queue("x", 4, preemption=preempts(within="LowerPriority")))
    cluster.serving("x/service", 2)
    cluster.waiting("x/waiter", 4, priority=1, only="a")
    cluster.waiting("x/later", 1)
    assert cluster.job("later")["verdict"] == "starts"


@pytest.mark.parametrize(
    ("fungibility", "verdict"),
    [
        ({}, STARTING),
        ({"whenCanPreempt": "MayStopSearch"}, PREEMPTING),
        ({"whenCanPreempt": "Preempt"}, PREEMPTING),
        ({"whenCanBorrow": "TryNextFlavor"}, STARTING),
        ({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}, PREEMPTING),
    ],
)
def test_a_queue_may_prefer_preempting_in_one_flavor_to_borrowing_another(fungibility, verdict):
    own = queue("x", {"a": 4, "b": 0}, "c", preemption=preempts(within="LowerPriority"), flavorFungibility=fungibility)
    cluster = Cluster(own, queue("y", {"b": 4}, "c"))
    cluster.running("x/low", 4)
    cluster.waiting("x/waiter", 4, priority=1)
    assert cluster.verdict("waiter") == verdict


def test_a_job_that_its_flavors_nodes_cannot_take_keeps_its_quota():
    cluster = Cluster(queue("x", 8, strict=True), m.node("node-a", {"cpu": 4}, {"pool": "a"}))
    cluster.running("x/holder", 4)
    cluster.waiting("x/misfit", 8)
    cluster.waiting("x/waiter", 4)
    assert [cluster.job(name)["verdict"] for name in ("misfit", "waiter")] == ["never", "stuck"]
