"""Gangs whose pods differ in the nodes that they accept. kube-scheduler filters nodes only for a pod that has none."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE, Cluster

GPUS = {"gpu": 8}
POOL = {"pool": "a"}
TAINTED = {"taints": [{"key": "retired", "effect": "NoSchedule"}]}


def nodes(names):
    return Cluster(*(m.node(name, GPUS, {m.HOSTNAME: name, **POOL}) for name in names))


def pin(world, gang, hosts):
    for pod, host in zip(world.children(gang), hosts, strict=True):
        world.add(pod | {"spec": pod["spec"] | {"nodeSelector": {m.HOSTNAME: host}}})


@pytest.mark.parametrize(("labels", "spec"), [(POOL, {"unschedulable": True}), (POOL, TAINTED), ({}, {})])
def test_a_placed_pod_keeps_a_node_that_would_no_longer_take_it(labels, spec):
    world = nodes("bc")
    world.add(m.node("a", GPUS, labels, **spec))
    holder = world.batch_job("holder", GPUS, ["c"])
    world.pytorch_job("gang", GPUS, ["a", "b", None], nodeSelector=POOL)
    assert (world.verdict("gang"), world.holders("gang")) == (("starts", "nodes"), ["holder"])
    world.delete(holder)
    world.remove(world.find("Node", "c"))
    assert world.verdict("gang") == ("never", "nodes")


def test_so_does_a_pod_of_another_job_in_its_group():
    world = nodes("bc")
    world.add(m.node("a", GPUS, **TAINTED))
    world.add(m.obj("scheduling.k8s.io/v1alpha2", "PodGroup", "all", NAMESPACE, spec=gang_of(3)))
    world.batch_job("holder", GPUS, ["c"])
    world.batch_job("placed", GPUS, ["a", "b"], schedulingGroup={"podGroupName": "all"})
    world.batch_job("waiter", GPUS, [None], schedulingGroup={"podGroupName": "all"})
    assert world.verdict("waiter") == ("starts", "nodes")


def gang_of(pods):
    return {"schedulingPolicy": {"gang": {"minCount": pods}}}


@pytest.mark.parametrize(
    ("holder", "hosts", "verdict"),
    [("batch_job", "abc", "starts"), ("service", "abc", "stuck"), ("batch_job", "abx", "never")],
)
def test_each_pod_goes_by_its_own_node_selector(holder, hosts, verdict):
    world = nodes("abcd")
    getattr(world, holder)("holder", GPUS, ["c"])
    pin(world, world.pytorch_job("gang", GPUS, ["a", None, None]), hosts)
    assert world.verdict("gang") == (verdict, "nodes")


def test_very_many_pinned_pods_go_by_what_their_selectors_share():
    hosts = [f"n{index}" for index in range(33)]
    world = nodes(hosts)
    pin(world, world.pytorch_job("gang", GPUS, [None] * len(hosts)), hosts)
    assert world.verdict("gang") == ("starts", "starting")


def test_a_placeholder_is_no_worker_of_the_pod_that_it_stands_for():
    world = nodes("a")
    first = world.bare_pod("waiter", GPUS, schedulerName="yunikorn")
    world.pod(first, "placeholder", first)
    assert world.verdict("waiter") == ("unknown", "unmodelled")
