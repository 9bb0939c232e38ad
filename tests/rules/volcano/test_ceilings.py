"""When a job that is above its queue's ceiling may start all the same: see session_plugins.go and resource_info.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.volcano.cluster import Volcano, config, one_queue, queue

NO_ENQUEUE_TEST = {"name": "capacity", "enableJobEnqueued": False}


@pytest.mark.parametrize(
    ("settings", "cpu", "verdict"),
    [
        (config("capacity"), 2, "never"),
        (config(NO_ENQUEUE_TEST), 2, "starts"),
        (config(NO_ENQUEUE_TEST), 20, "never"),
        (config(NO_ENQUEUE_TEST | {"enabledAllocatable": False}), 20, "starts"),
        (config("capacity", first=("gang", "overcommit")), 2, "starts"),
        (config("capacity", first=("gang", "sla")), 2, "unknown"),
        (config("capacity", first=("gang", "sla")), 20, "never"),
    ],
)
def test_a_capability_binds_only_where_its_plugin_has_a_say(settings, cpu, verdict):
    world = Volcano(settings, queue("q", {"cpu": 10}))
    world.vcjob("waiter", "q", {"cpu": cpu}, minResources={"cpu": "20"})
    assert world.job("waiter")["verdict"] == verdict


def test_a_name_that_no_resource_can_have_is_not_counted():
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 1}, minResources={"cpu": "1", "gpu": "1"})
    assert world.job("waiter")["verdict"] == "starts"


@pytest.mark.parametrize(("healthy", "asked", "verdict"), [(0, 1, "stuck"), (7, 8, "stuck"), (7, 9, "never")])
def test_unhealthy_devices_lower_the_ceiling_only_while_they_are_out(healthy, asked, verdict):
    node = m.node("gpus", {"gpu": 8})
    node["status"]["allocatable"] = node["status"]["capacity"] | {m.GPU: str(healthy)}
    world = one_queue(node)
    world.vcjob("waiter", "q", {"gpu": asked})
    assert world.job("waiter")["verdict"] == verdict


def test_a_resource_that_runs_on_a_node_that_does_not_list_it_may_be_ignored():
    world = one_queue()
    world.vcjob("holder", "q", {"example.com/memory": 1}, "Running")
    world.vcjob("waiter", "q", {"example.com/memory": 4})
    assert world.job("waiter")["verdict"] == "unknown"
