"""The nodegroup plugin, which keeps each queue's pods to some of the nodes."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import autoscaler
from tests.rules.volcano.cluster import Volcano, config, queue

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
ONLY_SMALL = {"nodeGroupAffinity": {REQUIRED: ["small"]}}


def grouped(*queues, **options):
    """The node "big" has 100 cores and is in no group."""
    nodes = [
        m.node(name, {"cpu": cpu}, {"volcano.sh/nodegroup-name": name}) for name, cpu in (("small", 4), ("mid", 8))
    ]
    return Volcano(config("capacity", {"name": "nodegroup", **options}), *nodes, *queues)


@pytest.mark.parametrize(
    ("affinity", "verdict"),
    [
        (ONLY_SMALL, "never"),
        ({"nodeGroupAffinity": {REQUIRED: ["small", "mid"]}}, "starts"),
        ({"nodeGroupAffinity": {PREFERRED: ["mid"]}}, "starts"),
        ({"nodeGroupAffinity": {REQUIRED: ["mid"]}, "nodeGroupAntiAffinity": {REQUIRED: ["mid"]}}, "never"),
        ({"nodeGroupAntiAffinity": {REQUIRED: ["small"]}}, "never"),
        ({"nodeGroupAntiAffinity": {PREFERRED: ["mid"]}}, "starts"),
    ],
)
def test_a_queue_uses_only_the_groups_that_it_names_and_does_not_forbid(affinity, verdict):
    world = grouped(queue("q", affinity=affinity))
    world.vcjob("waiter", "q", {"cpu": 6})
    assert world.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("strict", "verdict"), [(True, "never"), (False, "starts")])
def test_a_queue_that_names_no_group_gets_the_ungrouped_nodes_unless_the_plugin_is_strict(strict, verdict):
    world = grouped(queue("q"), arguments={"strict": strict})
    world.vcjob("waiter", "q", {"cpu": 6})
    assert world.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("inherits", "verdict"), [(True, "starts"), (False, "never")])
def test_a_queue_inherits_its_nearest_ancestors_groups_only_under_hierarchy(inherits, verdict):
    world = grouped(queue("org", affinity=ONLY_SMALL), queue("q", parent="org"), enableHierarchy=inherits)
    world.vcjob("waiter", "q", {"cpu": 4})
    assert world.job("waiter")["verdict"] == verdict


def test_a_job_too_big_for_its_groups_is_told_which_they_are_and_an_autoscaler_may_help():
    world = grouped(queue("q", affinity=ONLY_SMALL))
    world.vcjob("waiter", "q", {"cpu": 6})
    assert "Queue q may use only the node group small" in world.explanation("waiter")
    world.add(autoscaler())
    assert world.job("waiter")["verdict"] == "unknown"


@pytest.mark.parametrize(("holder", "verdict"), [("batch_job", "starts"), ("service", "stuck")])
def test_a_job_waits_for_its_groups_while_other_nodes_are_free(holder, verdict):
    world = grouped(queue("q", affinity=ONLY_SMALL))
    getattr(world, holder)("holder", {"cpu": 3}, ["small"])
    world.vcjob("waiter", "q", {"cpu": 2}, "Inqueue")
    assert (world.outcome("waiter"), world.holders("waiter")) == ((verdict, "nodes", "volcano"), ["holder"])
    assert "no room for it there" in world.explanation("waiter")


def test_jobs_take_turns_on_their_groups_nodes():
    world = grouped(queue("q", affinity=ONLY_SMALL))
    world.timed("first", "q", {"cpu": 3}, 10)
    world.timed("second", "q", {"cpu": 3}, 10)
    assert world.start_minutes()["second"] == 10


def test_a_queue_that_allows_no_node_and_yet_runs_pods_proves_nothing():
    world = grouped(queue("q"))
    world.vcjob("running", "q", {"cpu": 1}, "Running")
    world.vcjob("waiter", "q", {"cpu": 6})
    assert world.job("waiter")["verdict"] == "unknown"
