"""Gangs on the nodes: roles that fit only one at a time, and pods that hold room while the rest cannot come."""

from itertools import product
from random import Random

import pytest

from ktop.kube.quantity import ONE
from ktop.kube.shape import PodBatch, shape_asking
from ktop.model.gang_packing import may_fit
from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster, autoscaler


def gpu_nodes(names):
    return Cluster(*(m.node(name, {"cpu": 8, "gpu": 8}) for name in names))


@pytest.mark.parametrize("master", [{"gpu": 8}, {"gpu": 8, "cpu": 1}])
def test_a_master_and_two_workers_never_fit_two_nodes(master):
    world = gpu_nodes("ab")
    world.pytorch_job("gang", {"gpu": 8}, [None] * 2, master=master)
    assert world.verdict("gang") == ("never", "nodes")
    assert "24 GPU" in world.explanation("gang")
    assert " 16." in world.explanation("gang")


def test_a_gang_that_first_fit_cannot_place_may_still_fit():
    world = Cluster(m.node("a", {"cpu": 8}), m.node("b", {"cpu": 5}))
    world.pytorch_job("gang", {"cpu": 4}, [None] * 2, master={"cpu": 5})
    assert world.job("gang")["verdict"] == "starts"


def test_the_search_agrees_with_trying_every_node_for_every_pod():
    random, answers = Random(1), set()
    for _ in range(150):
        room = {name: {"cpu": random.randint(3, 9) * ONE, "memory": random.randint(3, 9) * ONE} for name in "abc"}
        sizes = [{"cpu": random.randint(1, 5) * ONE, "memory": random.randint(1, 5) * ONE} for _ in range(3)]
        batches = [PodBatch(shape_asking(size, {}), pods) for size, pods in zip(sizes, (1, 2, 2), strict=True)]
        pods = [batch.shape.requests for batch in batches for _ in range(batch.pods)]
        fits = any(
            all(
                sum(pod[resource] for pod, node in zip(pods, nodes, strict=True) if node == name) <= amount
                for name, free in room.items()
                for resource, amount in free.items()
            )
            for nodes in product(room, repeat=len(pods))
        )
        assert may_fit(batches, lambda constraints: "abc", room) == fits
        answers.add(fits)
    assert answers == {True, False}


@pytest.mark.parametrize(("holder", "verdict"), [(Cluster.batch_job, "starts"), (Cluster.service, "stuck")])
def test_roles_that_each_fit_beside_a_holder_may_not_fit_there_together(holder, verdict):
    world = gpu_nodes("a")
    holder(world, "holder", {"gpu": 3}, ["a"])
    world.pytorch_job("gang", {"gpu": 4}, [None], master={"gpu": 2})
    assert (world.verdict("gang"), world.holders("gang")) == ((verdict, "nodes"), ["holder"])


def test_roles_that_fit_together_only_with_a_cordoned_node_are_stuck():
    world = Cluster(m.node("a", {"cpu": 8}), m.node("b", {"cpu": 8}, unschedulable=True))
    world.pytorch_job("gang", {"cpu": 6}, [None], master={"cpu": 5})
    assert world.verdict("gang") == ("stuck", "nodes")
    assert "out of service: cordoned (1 node)." in world.explanation("gang")


def test_gangs_that_each_hold_half_are_stuck_on_each_other():
    world = gpu_nodes("ab")
    world.pytorch_job("left", {"gpu": 8}, ["a", None])
    world.pytorch_job("right", {"gpu": 8}, ["b", None])
    assert [world.verdict(name) for name in ("left", "right")] == [("stuck", "nodes")] * 2
    assert "right will never give the room back" in world.explanation("left")
    world.add(autoscaler())
    assert world.verdict("left") == ("unknown", "nodes")


def test_a_gang_that_becomes_whole_ends_and_makes_room_for_the_next():
    world = gpu_nodes("abc")
    world.batch_job("holder", {"gpu": 8}, ["c"])
    world.pytorch_job("large", {"gpu": 8}, ["a", None, None])
    world.pytorch_job("small", {"gpu": 8}, ["b", None])
    assert [world.verdict(name) for name in ("large", "small")] == [("starts", "nodes")] * 2


@pytest.mark.parametrize(("minutes", "verdict"), [(None, "stuck"), (30, "starts")])
def test_a_gang_that_can_never_be_whole_keeps_its_nodes_unless_it_has_a_deadline(minutes, verdict):
    world = gpu_nodes("ab")
    world.pytorch_job("too-big", {"gpu": 8}, ["a", "b", None], minutes=minutes)
    world.bare_pod("waiter", {"gpu": 1})
    assert (world.verdict("too-big"), world.verdict("waiter")) == (("never", "nodes"), (verdict, "nodes"))


@pytest.mark.parametrize("minutes", [None, 30])
def test_a_gangs_own_pods_make_no_room_for_its_others(minutes):
    world = gpu_nodes("ab")
    world.service("api", {"gpu": 8}, ["b"])
    world.pytorch_job("gang", {"gpu": 8}, ["a", None], minutes=minutes)
    assert world.verdict("gang") == ("stuck", "nodes")
