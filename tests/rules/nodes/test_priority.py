"""kube-scheduler tries pods by priority and then by age, and preempts only pods of lower priority."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster, priority_class

VALUES = {"low": 1, "middle": 50, "high": 100, "top": 1000}


def cluster():
    return Cluster(m.node("n", {"cpu": 8}), *(priority_class(name, value) for name, value in VALUES.items()))


def priority(name):
    return {"priorityClassName": name, "priority": VALUES[name]} if name else {}


def full_for_ten_minutes():
    """Nothing can preempt the holder."""
    world = cluster()
    world.bare_pod("holder", {"cpu": 8}, "n", 10, **priority("top"))
    return world


@pytest.mark.parametrize(("lower", "higher"), [("low", "high"), (None, "low")])
def test_a_freed_node_goes_to_the_pod_of_higher_priority(lower, higher):
    world = full_for_ten_minutes()
    world.bare_pod("older", {"cpu": 8}, minutes=20, **priority(lower))
    world.bare_pod("urgent", {"cpu": 8}, minutes=30, **priority(higher))
    assert world.start_minutes() == {"urgent": 10, "older": 40}


def test_among_equals_a_freed_node_goes_to_the_pod_that_has_waited_longest():
    world = full_for_ten_minutes()
    newer = world.bare_pod("newer", {"cpu": 8}, minutes=20)
    world.now -= 5
    world.bare_pod("older", {"cpu": 7}, minutes=30)
    world.now += 5
    assert world.start_minutes() == {"older": 10, "newer": 40}
    world.remove(newer)
    assert world.start_minutes() == {"older": 10}


@pytest.mark.parametrize(
    ("service", "waiter", "verdict"),
    [
        ("middle", "high", "starts"),
        ("middle", "middle", "stuck"),
        ("middle", "low", "stuck"),
        (None, "low", "starts"),
    ],
)
def test_a_pod_may_preempt_only_a_service_of_lower_priority(service, waiter, verdict):
    world = cluster()
    world.service("api", {"cpu": 8}, ["n"], **priority(service))
    world.bare_pod("waiter", {"cpu": 4}, **priority(waiter))
    assert world.job("waiter")["verdict"] == verdict


def test_each_waiter_is_judged_by_its_own_priority():
    world = cluster()
    world.service("api", {"cpu": 8}, ["n"], **priority("middle"))
    world.bare_pod("above", {"cpu": 4}, **priority("high"))
    world.bare_pod("below", {"cpu": 5}, **priority("low"))
    assert [world.job(name)["verdict"] for name in ("above", "below")] == ["starts", "stuck"]


def test_a_pod_whose_policy_is_never_preempts_nothing():
    world = cluster()
    world.add(priority_class("polite", 100, preemptionPolicy="Never"))
    world.service("api", {"cpu": 8}, ["n"], **priority("low"))
    world.bare_pod("waiter", {"cpu": 4}, priorityClassName="polite", priority=100, preemptionPolicy="Never")
    assert world.verdict("waiter") == ("stuck", "nodes")


def test_a_pod_with_a_nominated_node_is_preempting():
    world = cluster()
    world.service("api", {"cpu": 8}, ["n"], **priority("low"))
    pod = world.bare_pod("waiter", {"cpu": 4}, **priority("high"))
    world.add(pod | {"status": {"phase": "Pending", "nominatedNodeName": "n"}})
    assert world.outcome("waiter") == ("starts", "preempting", "nodes")


@pytest.mark.parametrize(("value", "verdict"), [(-10, "starts"), (0, "stuck")])
def test_a_pod_with_no_priority_preempts_a_negative_one(value, verdict):
    world = cluster()
    world.service("placeholder", {"cpu": 8}, ["n"], priority=value)
    world.bare_pod("waiter", {"cpu": 4})
    assert world.verdict("waiter") == (verdict, "nodes")
    assert ("may preempt pods of lower priority" in world.explanation("waiter")) == (verdict == "starts")


@pytest.mark.parametrize(("policy", "verdict"), [("Never", "stuck"), ("PreemptLowerPriority", "starts")])
def test_a_template_takes_the_policy_of_its_priority_class(policy, verdict):
    world = cluster()
    world.add(priority_class("own", 100, preemptionPolicy=policy))
    world.service("api", {"cpu": 8}, ["n"])
    world.batch_job("waiter", {"cpu": 4}, priorityClassName="own")
    assert world.job("waiter")["verdict"] == verdict


def test_a_template_whose_priority_cannot_be_read_is_not_surely_stuck():
    world = Cluster(m.node("n", {"cpu": 8}), hidden=["priorityclasses.scheduling.k8s.io"])
    world.service("api", {"cpu": 8}, ["n"])
    world.batch_job("waiter", {"cpu": 4}, priorityClassName="high")
    assert world.verdict("waiter") == ("unknown", "nodes")


@pytest.mark.parametrize(("service", "verdict"), [("high", "stuck"), ("middle", "unknown"), ("low", "starts")])
def test_a_waiting_service_that_goes_first_keeps_the_freed_node(service, verdict):
    world = full_for_ten_minutes()
    world.service("api", {"cpu": 8}, [None], **priority(service))
    world.bare_pod("waiter", {"cpu": 4}, **priority("middle"))
    assert (world.verdict("waiter"), world.verdict("api")) == ((verdict, "nodes"), ("starts", "nodes"))
    assert ("api" in world.explanation("waiter")) == (verdict != "starts")


@pytest.mark.parametrize(("pods", "verdict"), [(1, "starts"), (2, "unknown"), (3, "stuck")])
def test_a_waiting_service_is_surely_in_the_way_only_if_it_is_wherever_it_goes(pods, verdict):
    world = full_for_ten_minutes()
    world.add(m.node("other", {"cpu": 8}))
    world.bare_pod("second", {"cpu": 8}, "other", **priority("top"))
    world.service("api", {"cpu": 4}, [None] * pods, **priority("high"))
    world.bare_pod("waiter", {"cpu": 8})
    assert world.verdict("waiter") == (verdict, "nodes")


def test_a_small_pod_may_slip_in_before_there_is_room_for_the_service():
    world = cluster()
    world.batch_job("holder", {"cpu": 4}, ["n", "n"], **priority("top"))
    world.service("api", {"cpu": 8}, [None], **priority("high"))
    world.bare_pod("waiter", {"cpu": 4})
    assert world.verdict("waiter") == ("unknown", "nodes")


@pytest.mark.parametrize("cpu", [4, 9])
def test_a_waiting_service_that_leaves_room_or_never_fits_is_in_nobodys_way(cpu):
    world = full_for_ten_minutes()
    world.service("api", {"cpu": cpu}, [None], **priority("high"))
    world.bare_pod("waiter", {"cpu": 4})
    assert world.verdict("waiter") == ("starts", "nodes")
