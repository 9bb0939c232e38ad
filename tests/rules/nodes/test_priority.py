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
