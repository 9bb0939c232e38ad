"""Nodes that could take a pod and are busy: who holds them, whether that lasts, and when room comes."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster, autoscaler


def two_nodes(**cluster):
    return Cluster(m.node("a", {"cpu": 8}, {"zone": "a"}), m.node("b", {"cpu": 8}, {"zone": "b"}), **cluster)


@pytest.mark.parametrize(("cpu", "cause"), [("3", "starting"), ("3001m", "nodes")])
def test_a_pod_fits_what_the_requests_of_placed_pods_leave(cpu, cause):
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("holder", {"cpu": 5}, ["n"])
    world.bare_pod("waiter", {"cpu": cpu})
    assert world.outcome("waiter") == ("starts", cause, "nodes")
    assert (world.job("waiter")["evidence"], world.job("waiter")["unchecked"]) == ("computed", [])


def test_full_nodes_name_their_holders_with_the_largest_first():
    world = two_nodes()
    world.batch_job("small", {"cpu": 6}, ["a"])
    world.batch_job("large", {"cpu": 4}, ["b", "b"])
    world.batch_job("no-cpu", {}, ["a"])
    world.bare_pod("waiter", {"cpu": 3})
    assert world.holders("waiter") == ["large", "small"]
    words = world.explanation("waiter")
    assert words.startswith("The nodes are full: 2 CPU free on the 2 nodes it may use; each pod needs 3. Held by")
    assert "large (8 CPU" in words


def test_enough_room_in_all_but_not_on_one_node_is_fragmentation():
    world = two_nodes()
    world.batch_job("holder", {"cpu": 6}, ["a", "b"])
    world.bare_pod("waiter", {"cpu": 4})
    assert world.explanation("waiter").startswith("4 CPU free, but at most 2 on one node; each pod needs 4.")


def test_an_overfull_node_has_no_room_rather_than_less_than_none():
    world = two_nodes()
    world.batch_job("over", {"cpu": 20}, ["a"])
    world.batch_job("holder", {"cpu": 4}, ["b"])
    world.pytorch_job("gang", {"cpu": 4}, [None] * 2)
    words = "The nodes are full: 4 CPU free on the 2 nodes it may use; each pod needs 4, and 2 must start together."
    assert world.explanation("gang").startswith(words)


def test_only_the_nodes_that_a_pod_may_use_count_and_only_their_holders():
    world = two_nodes()
    world.batch_job("in-a", {"cpu": 8}, ["a"])
    world.batch_job("in-b", {"cpu": 7}, ["b"])
    world.bare_pod("for-a", {"cpu": 1}, nodeSelector={"zone": "a"})
    world.bare_pod("for-b", {"cpu": 2}, nodeSelector={"zone": "b"})
    assert (world.holders("for-a"), world.holders("for-b")) == (["in-a"], ["in-b"])
    assert "Other nodes are ruled out by node selector zone=a (1 node)" in world.explanation("for-a")


def test_a_cordoned_nodes_free_room_is_no_room():
    world = Cluster(m.node("a", {"cpu": 8}), m.node("b", {"cpu": 8}, unschedulable=True))
    world.batch_job("holder", {"cpu": 8}, ["a"])
    world.bare_pod("waiter", {"cpu": 1})
    assert world.verdict("waiter") == ("starts", "nodes")


def test_the_holders_are_those_of_the_resource_that_is_short():
    world = Cluster(m.node("n", {"cpu": 8, "gpu": 4}))
    world.batch_job("cores", {"cpu": 6}, ["n"])
    world.batch_job("devices", {"gpu": 3}, ["n"])
    world.bare_pod("lacks-cores", {"cpu": 3, "gpu": 1})
    world.bare_pod("lacks-devices", {"cpu": 1, "gpu": 2})
    assert (world.holders("lacks-cores"), world.holders("lacks-devices")) == (["cores"], ["devices"])


@pytest.mark.parametrize(("holder", "verdict"), [(Cluster.batch_job, "starts"), (Cluster.service, "stuck")])
def test_a_node_takes_only_so_many_pods(holder, verdict):
    world = Cluster(m.node("n", {"cpu": 8, "pods": 2}))
    holder(world, "holder", {"cpu": 1}, ["n", "n"])
    world.bare_pod("waiter", {"cpu": 1})
    assert (world.verdict("waiter"), world.holders("waiter")) == ((verdict, "nodes"), ["holder"])
    assert "holder (2 pods" in world.explanation("waiter")


@pytest.mark.parametrize(("cpu", "verdict"), [(4, "starts"), (5, "stuck")])
def test_a_pod_is_stuck_if_it_does_not_fit_beside_the_services(cpu, verdict):
    world = Cluster(m.node("n", {"cpu": 8}))
    world.service("api", {"cpu": 2}, ["n", "n"])
    world.batch_job("batch", {"cpu": 3}, ["n"])
    world.bare_pod("waiter", {"cpu": cpu})
    assert world.verdict("waiter") == (verdict, "nodes")
    assert ("api will never give" in world.explanation("waiter")) == (verdict == "stuck")


def test_a_services_pod_that_is_terminating_gives_its_room_back():
    world = Cluster(m.node("n", {"cpu": 8}))
    [pod] = world.children(world.service("api", {"cpu": 8}, ["n"]))
    world.bare_pod("waiter", {"cpu": 4})
    pod["metadata"]["deletionTimestamp"] = pod["metadata"]["creationTimestamp"]
    world.add(pod)
    assert world.verdict("waiter") == ("starts", "nodes")


def test_a_job_with_no_pod_yet_hears_from_the_nodes_only_what_lasts():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.service("api", {"cpu": 4}, ["n"])
    world.batch_job("batch", {"cpu": 4}, ["n"])
    world.batch_job("small", {"cpu": 4})
    world.batch_job("large", {"cpu": 5})
    assert (world.verdict("small"), world.verdict("large")) == (("starts", "starting"), ("stuck", "nodes"))


def test_a_job_is_not_its_own_holder():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("other", {"cpu": 2}, ["n"])
    world.batch_job("waves", {"cpu": 4}, ["n", None])
    assert (world.verdict("waves"), world.holders("waves")) == (("starts", "nodes"), ["other"])


def test_a_gang_may_be_spread_over_nodes():
    world = two_nodes()
    world.pytorch_job("gang", {"cpu": 4}, [None] * 4)
    assert world.verdict("gang") == ("starts", "starting")


@pytest.mark.parametrize(("held", "cause"), [(2, "starting"), (3, "nodes")])
def test_a_gangs_roles_share_the_room(held, cause):
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("holder", {"cpu": held}, ["n"])
    world.pytorch_job("gang", {"cpu": 2}, [None], master={"cpu": 4})
    assert world.verdict("gang") == ("starts", cause)


@pytest.mark.parametrize(
    ("large", "small"), [({"cpu": 8}, {"cpu": 4}), ({"cpu": 4, "gpu": 1}, {"cpu": 5})], ids=["more cpu", "a device"]
)
@pytest.mark.parametrize("master_is_large", [True, False])
def test_a_gang_fits_if_its_most_demanding_pod_gets_the_only_node_that_suits_it(large, small, master_is_large):
    world = Cluster(m.node("a", {"cpu": 8, "gpu": 1}), m.node("b", {"cpu": 5}))
    master, worker = (large, small) if master_is_large else (small, large)
    world.pytorch_job("gang", worker, [None], master=master)
    assert world.verdict("gang") == ("starts", "starting")


@pytest.mark.parametrize(("holder", "verdict"), [(Cluster.batch_job, "starts"), (Cluster.service, "stuck")])
@pytest.mark.parametrize("master_is_short", [True, False])
def test_the_role_that_lacks_room_is_the_one_explained(holder, verdict, master_is_short):
    world = Cluster(m.node("n", {"cpu": 8, "gpu": 4}))
    holder(world, "holder", {"gpu": 3}, ["n"])
    master, worker = ({"gpu": 2}, {"cpu": 8}) if master_is_short else ({"cpu": 8}, {"gpu": 2})
    world.pytorch_job("gang", worker, [None], master=master)
    assert (world.verdict("gang"), world.holders("gang")) == ((verdict, "nodes"), ["holder"])


def test_the_verdict_follows_pods_and_nodes_as_they_come_and_go():
    world = Cluster(m.node("a", {"cpu": 8}))
    world.bare_pod("waiter", {"cpu": 8})
    assert world.verdict("waiter") == ("starts", "starting")
    holder = world.batch_job("holder", {"cpu": 1}, ["a"])
    assert world.verdict("waiter") == ("starts", "nodes")
    world.add(spare := m.node("b", {"cpu": 8}))
    assert world.verdict("waiter") == ("starts", "starting")
    world.remove(spare)
    assert world.verdict("waiter") == ("starts", "nodes")
    world.finish(holder)
    assert world.verdict("waiter") == ("starts", "starting")


def test_an_autoscaler_casts_no_doubt_on_a_pod_that_starts_anyway():
    world = Cluster(m.node("n", {"cpu": 8}), autoscaler())
    world.batch_job("holder", {"cpu": 8}, ["n"])
    world.bare_pod("waiter", {"cpu": 1})
    assert world.verdict("waiter") == ("starts", "nodes")


def test_a_pod_starts_when_one_node_has_room_and_not_when_the_sum_has():
    world = two_nodes()
    for name, node, minutes in (("one", "a", 10), ("two", "b", 20), ("three", "b", 30), ("four", "a", 40)):
        world.bare_pod(name, {"cpu": 4}, node, minutes)
    world.bare_pod("waiter", {"cpu": 8})
    assert world.start_minutes() == {"waiter": 30}


def test_a_pod_waits_for_a_node_that_it_may_use():
    world = two_nodes()
    world.bare_pod("brief", {"cpu": 8}, "a", 10)
    world.bare_pod("longer", {"cpu": 8}, "b", 20)
    world.bare_pod("waiter", {"cpu": 8}, nodeSelector={"zone": "b"})
    assert world.start_minutes() == {"waiter": 20}


def test_a_small_pod_overtakes_one_that_does_not_fit_and_delays_it():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.bare_pod("brief", {"cpu": 4}, "n", 10)
    world.bare_pod("longer", {"cpu": 4}, "n", 20)
    world.bare_pod("large", {"cpu": 8}, minutes=5)
    world.bare_pod("small", {"cpu": 4}, minutes=30)
    assert world.start_minutes() == {"small": 10, "large": 40}


def test_pods_take_a_freed_node_as_far_as_it_goes():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("holder", {"cpu": 4}, ["n", "n"], minutes=10)
    for name, minutes in (("one", 30), ("two", 20), ("three", 50), ("four", 50)):
        world.bare_pod(name, {"cpu": 4}, minutes=minutes)
    assert world.start_minutes() == {"one": 10, "two": 10, "three": 30, "four": 40}


def test_a_freed_pod_slot_takes_one_pod():
    world = Cluster(m.node("n", {"cpu": 8, "pods": 1}))
    world.bare_pod("holder", {"cpu": 1}, "n", 10)
    world.bare_pod("one", {"cpu": 1}, minutes=20)
    world.bare_pod("two", {"cpu": 1}, minutes=20)
    assert world.start_minutes() == {"one": 10, "two": 30}


def test_a_pod_that_has_ended_frees_nothing_more_when_its_job_ends():
    world = Cluster(m.node("n", {"cpu": 8}))
    job = world.batch_job("brief", {"cpu": 4}, ["n", "n"], minutes=10)
    world.add(world.children(job)[0] | {"status": {"phase": "Succeeded"}})
    world.bare_pod("longer", {"cpu": 4}, "n", 20)
    world.bare_pod("waiter", {"cpu": 8})
    assert world.start_minutes() == {"waiter": 20}


def test_a_gang_starts_when_there_is_room_for_all_of_it():
    world = two_nodes()
    world.bare_pod("brief", {"cpu": 8}, "a", 10)
    world.bare_pod("longer", {"cpu": 8}, "b", 20)
    world.pytorch_job("gang", {"cpu": 4}, [None] * 3)
    assert world.start_minutes() == {"gang": 20}


def test_a_pod_that_fits_and_is_not_placed_for_five_minutes_has_stalled():
    world = two_nodes()
    world.bare_pod("waiter", {"cpu": 1})
    world.now += 301
    assert world.outcome("waiter") == ("blocked", "stalled", "nodes")


@pytest.mark.parametrize("change", ["a node was added", "a job ended"])
def test_a_pod_has_not_stalled_if_room_came_just_now(change):
    world = two_nodes()
    holder = world.batch_job("holder", {"cpu": 8}, ["a", "b"])
    world.bare_pod("waiter", {"cpu": 1})
    world.now += 3600
    if change == "a job ended":
        world.finish(holder)
    else:
        world.add(m.node("new", {"cpu": 8}))
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_services_pod_that_has_ended_holds_nothing():
    world = Cluster(m.node("n", {"cpu": 8}))
    [pod] = world.children(world.service("api", {"cpu": 8}, ["n"]))
    world.add(pod | {"status": {"phase": "Failed", "reason": "Evicted"}})
    world.batch_job("holder", {"cpu": 8}, ["n"])
    world.bare_pod("waiter", {"cpu": 1})
    assert (world.verdict("waiter"), world.holders("waiter")) == (("starts", "nodes"), ["holder"])


def test_a_job_that_runs_in_waves_gives_its_nodes_back():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("waves", {"cpu": 8}, ["n", None])
    world.bare_pod("waiter", {"cpu": 1})
    assert world.verdict("waiter") == ("starts", "nodes")


def test_a_job_that_grows_gives_back_its_earlier_pods_too():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.bare_pod("brief", {"cpu": 4}, "n", 10)
    world.batch_job("growing", {"cpu": 4}, ["n", None], minutes=30)
    world.bare_pod("waiter", {"cpu": 8})
    assert world.start_minutes()["waiter"] == 30


@pytest.mark.parametrize(
    ("asked", "allocated", "in_force", "reason", "outcome"),
    [
        (2, 2, 2, None, ("starts", "starting")),
        (2, 2, 8, None, ("starts", "nodes")),
        (2, 8, 2, None, ("starts", "nodes")),
        (8, 2, 2, "Deferred", ("stuck", "nodes")),
        (99, 2, 2, "Infeasible", ("starts", "starting")),
    ],
)
def test_a_service_that_is_being_resized_holds_its_largest_size_until_then(asked, allocated, in_force, reason, outcome):
    world = Cluster(m.node("n", {"cpu": 8}))
    [pod] = world.children(world.service("api", {"cpu": asked}, ["n"]))
    sizes = {"allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": in_force}}}
    pod["status"]["containerStatuses"][0] |= sizes
    if reason:
        pod["status"]["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    world.add(pod)
    world.bare_pod("waiter", {"cpu": 4})
    assert world.verdict("waiter") == outcome
