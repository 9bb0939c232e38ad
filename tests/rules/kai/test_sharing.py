"""Fair shares, order, reclaim, preemption and consolidation."""

import pytest

from ktop.model.queues import OrderKey
from tests.rules.kai.cluster import SHARDS, Kai, node, queue, shard

EVICTS = ("starts", "preempting", "kai")
STUCK = ("stuck", "nodes", "nodes")


@pytest.mark.parametrize(
    ("first", "second", "asked", "shares"),
    [
        ({"gpu": (2, -1)}, {"gpu": (2, -1), "weight": 3}, 8, (3, 5)),
        ({"gpu": (6, -1)}, {"gpu": (0, -1)}, 1, (1, 7)),
        ({"gpu": (0, 3)}, {"gpu": (0, -1)}, 8, (3, 5)),
        ({"gpu": (1, -1), "priority": 200}, {"gpu": (1, -1), "weight": 9}, 8, (7, 1)),
        ({"gpu": (1, -1), "weight": 0}, {"gpu": (1, -1)}, 8, (1, 7)),
        ({"gpu": (0, -1), "weight": 2}, {"gpu": (0, -1)}, 8, (5, 3)),
    ],
)
def test_fair_share(first, second, asked, shares):
    world = Kai(queue("a", **first), queue("b", **second))
    world.train("one", "a", asked)
    world.train("two", "b", 8)
    assert tuple(world.fair_shares().values()) == shares


def test_children_divide_their_parents_share_of_what_other_schedulers_leave():
    world = Kai(*(queue(name, gpu=(0, -1), parent=parent) for name, parent in (("a", "x"), ("b", "x"), ("x", ""))))
    world.add(queue("y", gpu=(0, -1)))
    world.service("foreign", {"gpu": 4}, ["big"])
    for name in "aby":
        world.train(name, name, 4)
    assert world.fair_shares() == {"a": 1, "b": 1, "x": 2, "y": 2}


def test_positions_go_by_priority_and_then_age():
    world = Kai(queue("q", gpu=(1, 1)))
    world.train("holder", "q", 1, on=["big"], priority="build")
    for name, priority in (("old", "train"), ("new", "train"), ("urgent", "build-preemptible")):
        world.train(name, "q", 1, priority=priority)
    assert [world.view(name).position for name in ("urgent", "old", "new")] == [1, 2, 3]
    assert world.view("urgent").order == (OrderKey("priority", 75), OrderKey("queued-at", world.now))
    assert world.view("urgent").job.admission("kai").priority == 75


def test_the_queue_within_its_quota_goes_first():
    world = Kai(queue("a", gpu=(0, -1), priority=200), queue("b", gpu=(8, -1)))
    world.train("older", "a", 8)
    world.train("newer", "b", 8)
    assert (world.verdict("older"), world.verdict("newer")) == (("starts", "behind"), ("starts", "starting"))


def borrowed(asks, *objects, priority="train", quota=4, lender=None, hidden=(), **group):
    """A service in queue a holds the whole node."""
    world = Kai(queue("a", gpu=(2, -1), **(lender or {})), queue("b", gpu=(quota, -1)), *objects, hidden=hidden)
    world.serve("borrower", "a", 1, on=["big"] * 8, priority=priority)
    world.train("job", "b", asks, **group)
    return world


def test_a_queue_takes_back_its_share_even_from_a_service():
    world = borrowed(4)
    assert (world.outcome("job"), world.victims("job")) == (EVICTS, ["borrower"])
    assert world.view("job").finding.frees_nodes
    assert {key.name: row.fair_share.share for key, row in world.picture().queues.items()} == {"a": 2, "b": 0}


def test_it_reclaims_up_to_its_fair_share_and_no_further():
    assert (borrowed(5).outcome("job"), borrowed(6).outcome("job")) == (EVICTS, STUCK)


def test_a_non_preemptible_service_is_never_evicted():
    assert borrowed(4, priority="inference").outcome("job") == STUCK


def test_nothing_is_reclaimed_where_that_is_turned_off():
    assert borrowed(4, shard(actions={"reclaim": {"enabled": False}})).outcome("job") == STUCK


def test_past_use_leaves_only_the_quota_certain():
    timed = shard(usageDBConfig={"clientType": "prometheus"})
    assert [borrowed(asks, timed).verdict("job")[0] for asks in (4, 5, 6)] == ["starts", "unknown", "unknown"]
    assert borrowed(4, timed).fair_shares() == {}


def test_an_unknown_configuration_makes_evictions_unknown():
    assert borrowed(4, hidden=[SHARDS]).verdict("job")[0] == "unknown"
    assert borrowed(4, shard(args={"full-hierarchy-fairness": "false"})).verdict("job")[0] == "unknown"
    assert borrowed(4, shard(args={"qps": "100"})).outcome("job") == EVICTS


@pytest.mark.parametrize("timer", [{"preemptionDelay": "10m"}, {"lender": {"reclaimMinRuntime": "10m0s"}}])
def test_a_delay_or_a_minimum_runtime_only_puts_it_off(timer):
    world = borrowed(4, minutes=60, **timer)
    assert world.outcome("job") == ("starts", "behind", "kai")
    assert "to pass" in world.explanation("job")
    assert world.start_minutes() == {"job": 10}


@pytest.mark.parametrize(("priority", "outcome"), [("build-preemptible", EVICTS), ("train", ("stuck", "quota", "kai"))])
def test_only_a_higher_priority_preempts_within_a_queue(priority, outcome):
    world = Kai(queue("q", gpu=(2, 2)))
    world.serve("low", "q", 2, on=["big"], priority="train")
    world.train("job", "q", 1, priority=priority)
    assert world.outcome("job") == outcome


@pytest.mark.parametrize(("priority", "outcome"), [("train", EVICTS), ("inference", STUCK)])
def test_preemptible_pods_are_moved_to_make_a_gap(priority, outcome):
    world = Kai(queue("q"), nodes=[node("left", 4), node("right", 4)])
    world.serve("spread", "q", 1, on=["left", "right"], priority=priority)
    world.train("job", "q", 4)
    assert world.outcome("job") == outcome


def test_a_waiting_service_that_goes_first_keeps_the_room():
    world = Kai(queue("q", gpu=(2, 2)))
    world.train("holder", "q", 2, on=["big"], priority="build")
    world.train("job", "q", 2)
    world.serve("chat", "q", 1)
    assert (world.verdict("chat")[0], world.verdict("job")[0], world.victims("job")) == ("starts", "stuck", ["chat"])


@pytest.mark.parametrize(("large_first", "verdict"), [(False, "starts"), (True, "stuck")])
def test_a_large_job_ahead_keeps_its_queue_from_reclaiming(large_first, verdict):
    world = Kai(queue("a", gpu=(4, -1)), queue("b", gpu=(2, -1)))
    world.serve("borrower", "a", 1, on=["big"] * 8, priority="train")
    for name, gpus in sorted({"small": 1, "large": 8}.items(), reverse=not large_first):
        world.train(name, "b", gpus)
    assert world.verdict("small")[0] == verdict
