"""What ktop says of an unplaced pod when it cannot read the nodes, or does not evaluate a rule."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster

FULL = "0/1 nodes are available: 1 Insufficient cpu."
# As the first release recorded it.
SPREAD = {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}


def one_node(**cluster):
    return Cluster(m.node("n", {"cpu": 8}), **cluster)


@pytest.mark.parametrize(
    ("said", "cause", "evidence"),
    [(FULL, "nodes", "reported"), ("running PreBind plugin failed", "unreadable", "computed")],
)
def test_without_the_nodes_only_the_schedulers_message_is_known(said, cause, evidence):
    world = one_node(hidden=["nodes"])
    world.unschedulable(world.bare_pod("waiter", {"cpu": 9}), said)
    job = world.job("waiter")
    assert world.outcome("waiter") == ("unknown", cause, "nodes")
    assert (job["evidence"], job["message"], job["unchecked"]) == (evidence, said, [])
    assert "depends on Nodes, which ktop cannot read" in job["explanation"]


def test_without_other_namespaces_pods_only_a_nodes_size_is_known():
    world = one_node()
    world.service("api", {"cpu": 8}, ["n"])
    world.bare_pod("fits", {"cpu": 8})
    world.bare_pod("huge", {"cpu": 9})
    world.read_only_own_namespace("pods")
    assert (world.verdict("fits"), world.verdict("huge")) == (("unknown", "unreadable"), ("never", "nodes"))
    assert "depends on other namespaces' pods" in world.explanation("fits")


def test_a_job_that_has_not_reached_unreadable_nodes_lists_them_as_unchecked():
    world = one_node(hidden=["nodes"])
    world.batch_job("waiter", {"cpu": 9})
    assert (world.verdict("waiter"), world.job("waiter")["unchecked"]) == (("starts", "starting"), ["nodes"])


@pytest.mark.parametrize("said", [FULL, None])
def test_unreadable_nodes_do_not_hide_a_quota_that_the_job_also_waits_for(said):
    world = one_node(hidden=["nodes"])
    world.batch_job("holder", {"cpu": 2}, ["n"])
    [pod] = world.children(world.batch_job("waiter", {"cpu": 2}, [None], pods=2))
    if said:
        world.unschedulable(pod, said)
    world.quota("team", {"cpu": 4}, {"cpu": 4})
    assert (world.verdict("waiter"), world.job("waiter")["unchecked"]) == (("starts", "quota"), ["nodes"])


@pytest.mark.parametrize(
    ("said", "rule"),
    [
        ("1 node(s) had volume node affinity conflict", "volumes"),
        ("1 node(s) didn't match pod affinity rules", "pod affinity"),
        ("1 node(s) didn't satisfy existing pods anti-affinity rules", "pod affinity"),
        ("1 node(s) didn't match pod topology spread constraints", "topology spread"),
        ("1 node(s) didn't have free ports for the requested pod ports", "host ports"),
        ("1 cannot allocate all claims", "dynamic resource allocation"),
    ],
)
def test_a_pod_refused_by_a_rule_that_ktop_cannot_check_is_unknown(said, rule):
    world = one_node()
    world.unschedulable(world.bare_pod("waiter", {"cpu": 1}), f"0/1 nodes are available: {said}.")
    assert world.outcome("waiter") == ("unknown", "unmodelled", "nodes")
    assert f"depends on {rule}," in world.explanation("waiter")


def test_a_pod_with_such_a_rule_is_taken_to_start_until_something_is_in_its_way():
    world = one_node()
    world.bare_pod("waiter", {"cpu": 1}, **SPREAD)
    assert world.verdict("waiter") == ("starts", "starting")
    world.batch_job("holder", {"cpu": 8}, ["n"])
    assert world.verdict("waiter") == ("unknown", "nodes")


def test_a_pod_of_a_scheduler_that_ktop_does_not_know_is_unknown_on_full_nodes():
    world = one_node()
    world.batch_job("holder", {"cpu": 8}, ["n"])
    world.bare_pod("waiter", {"cpu": 1}, schedulerName="homemade")
    assert world.verdict("waiter") == ("unknown", "nodes")
    assert "the scheduler homemade" in world.explanation("waiter")


def test_a_job_that_another_cluster_runs_is_not_held_to_this_clusters_nodes_or_quotas():
    world = one_node()
    world.quota("team", {"cpu": 4}, {"cpu": 0})
    world.add(m.job("team", "remote", {"cpu": 9}, spec={"managedBy": "kueue.x-k8s.io/multikueue"}))
    assert world.verdict("remote") == ("unknown", "unmodelled")


@pytest.mark.parametrize("hidden", [[], ["nodes"]])
def test_silence_from_such_a_scheduler_does_not_show_that_it_is_down(hidden):
    world = one_node(hidden=hidden)
    world.bare_pod("waiter", {"cpu": 1}, schedulerName="homemade")
    world.now += 3600
    assert world.verdict("waiter") == ("unknown", "unmodelled")
    assert "left to homemade, which has neither placed nor refused them" in world.explanation("waiter")


@pytest.mark.parametrize(("priority", "verdict"), [(0, "stuck"), (10, "unknown")])
def test_such_a_scheduler_may_preempt_a_service_of_lower_priority(priority, verdict):
    world = one_node()
    world.service("api", {"cpu": 8}, ["n"])
    world.bare_pod("waiter", {"cpu": 1}, schedulerName="homemade", priority=priority)
    assert world.verdict("waiter") == (verdict, "nodes")
