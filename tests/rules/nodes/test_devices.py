"""A resource that no node offers: a wrong name, or a device plugin that is down."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster


def long_up(node):
    """A new node may be yet to report its devices."""
    world = Cluster(node)
    world.now += 3600
    return world


@pytest.mark.parametrize(
    ("asked", "offered"),
    [
        (m.GPU, "nvidia.com/gpu.shared"),
        (m.GPU, "nvidia.com/mig-1g.10gb"),
        ("nvida.com/gpus", m.GPU),
        ("amd.com/gpu", m.GPU),
    ],
)
def test_the_near_match_of_a_resource_that_no_node_offers_is_named(asked, offered):
    world = long_up(m.node("n", {"cpu": 8, asked: 0, offered: 4}, {"nvidia.com/gpu.present": "true"}))
    world.bare_pod("waiter", {asked: 1})
    assert world.verdict("waiter") == ("never", "nodes")
    assert f"No node offers {asked}; the nodes have 4 {offered}." in world.explanation("waiter")


@pytest.mark.parametrize("labels", [{}, {"nvidia.com/gpu.present": "false"}])
def test_with_no_near_match_the_device_plugin_is_named(labels):
    world = long_up(m.node("n", {"cpu": 8, "example.com/nic": 2}, labels))
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == ("never", "nodes")
    assert "If one has the hardware, its device plugin" in world.explanation("waiter")


def test_a_node_that_reports_none_of_a_device_that_its_pods_use_has_lost_its_plugin():
    world = long_up(m.node("n", {"cpu": 8, "gpu": 0}))
    world.batch_job("holder", {"gpu": 1}, ["n"])
    world.bare_pod("waiter", {"gpu": 4})
    assert world.verdict("waiter") == ("stuck", "nodes")
    assert "no nvidia.com/gpu reported by the device plugin (1 node)" in world.explanation("waiter")


@pytest.mark.parametrize(
    "labels",
    [{"nvidia.com/gpu.count": "8"}, {"cloud.google.com/gke-accelerator": "nvidia-l4"}, {"accelerator": "nvidia"}],
)
def test_so_has_a_node_whose_labels_show_the_hardware(labels):
    world = long_up(m.node("n", {"cpu": 8}, labels))
    world.bare_pod("waiter", {"gpu": 4})
    world.bare_pod("huge", {"gpu": 4, "cpu": 9})
    assert (world.verdict("waiter"), world.verdict("huge")) == (("stuck", "nodes"), ("never", "nodes"))
    assert "device plugin" in world.explanation("waiter")


@pytest.mark.parametrize(
    ("machine", "gpus", "verdict"), [("large", 8, "stuck"), ("large", 16, "never"), ("small", 8, "never")]
)
def test_a_node_that_lists_none_may_come_back_with_as_many_as_others_of_its_type(machine, gpus, verdict):
    world = long_up(m.node("a", {"gpu": 8}, {"node.kubernetes.io/instance-type": "large"}))
    world.add(m.node("b", {"gpu": 0}, {"node.kubernetes.io/instance-type": machine}))
    world.now += 3600
    world.pytorch_job("gang", {"gpu": gpus}, [None, None])
    assert world.verdict("gang") == (verdict, "nodes")


@pytest.mark.parametrize(("others", "verdict"), [({}, "stuck"), ({"rdma/renamed": 4}, "never")])
def test_the_plugin_of_a_network_device_can_be_down_too(others, verdict):
    world = long_up(m.node("n", {"gpu": 8, "rdma/hca": 0, **others}))
    world.bare_pod("waiter", {"gpu": 8, "rdma/hca": 1})
    assert world.verdict("waiter") == (verdict, "nodes")
