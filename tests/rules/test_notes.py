"""What is said of the jobs in a waiter's way, whichever system finds them."""

import pytest

from tests.lab import manifests as m
from tests.rules.devices.cluster import DeviceCluster, exactly, gpu, has
from tests.rules.kueue.racks import Racks
from tests.rules.nodes.zones import CPU, Zones
from tests.rules.pages import details, notes
from tests.rules.volcano.cluster import one_queue


def in_a_topology(forever):
    world = Racks(nodes="a1-0")
    make = m.service if forever else m.job
    world.run(make("x", "holder", {"gpu": 8}), "a1-0")
    world.gang("x/waiter", 1)
    return world


def on_devices(forever):
    world = DeviceCluster(a=[gpu(model="large"), gpu(model="small")])
    world.holder("holder", "a", [0], forever=forever)
    world.waiter("waiter", exactly(1, has("model", "large")))
    return world


def on_a_port(forever):
    world = Zones("a1")
    make = world.service if forever else world.batch_job
    make("holder", CPU, ["a1"], **m.listening(80))
    world.batch_job("waiter", CPU, [None], **m.listening(80))
    return world


@pytest.mark.parametrize("cluster", [in_a_topology, on_devices, on_a_port])
@pytest.mark.parametrize("forever", [True, False])
def test_a_holder_that_never_leaves_is_named_once(cluster, forever):
    world = cluster(forever)
    assert ("holder never leaves" in notes(world, "waiter")) == forever
    assert world.explanation("waiter").count("holder will never give the room back") == forever


def test_a_start_in_a_topology_may_rest_on_a_pod_that_need_not_end():
    world = Racks(nodes="a1-0")
    spec = m.template("holder", {"gpu": 8})["spec"] | {"nodeName": "a1-0", "restartPolicy": "Never"}
    world.add(m.obj("v1", "Pod", "holder", "x", spec=spec, status={"phase": "Running"}))
    world.gang("x/waiter", 1)
    assert "which need not end" in world.explanation("waiter")


def test_a_job_that_volcano_has_enqueued_leads_the_line():
    world = one_queue()
    world.vcjob("older", "q", {"cpu": 8})
    world.vcjob("enqueued", "q", {"cpu": 8}, "Inqueue")
    assert "Ahead of it: 1 already let into the queue." in details(world, "older")
