"""Fates that depend on which of the running jobs ends first."""

import pytest

from tests.lab import manifests as m
from tests.rules.volcano.cluster import Volcano, config, queue


def behind_a_gang_that_never_runs(holders, cpu, pods_each=1):
    """The gang is enqueued once 22 of the 24 cores are free, and keeps them, although only one of its pods fits."""
    settings = config("proportion", actions="enqueue, allocate, preempt, reclaim")
    world = Volcano(settings, queue("q"), m.node("small", {"cpu": 4}), node={"cpu": 20, "pods": 1000})
    for index in range(holders):
        asks = {"cpu": f"{20_000 // holders // pods_each}m"}
        world.vcjob(f"holder-{index}", "q", asks, "Running", pods=pods_each)
    world.vcjob("gang", "q", {"cpu": 11}, pods=2)
    world.vcjob("waiter", "q", {"cpu": cpu})
    return world


def test_a_small_job_gets_in_first_when_room_comes_back_bit_by_bit():
    world = behind_a_gang_that_never_runs(holders=10, cpu=6)
    assert world.verdict("waiter") == ("starts", "quota")
    assert world.job("gang")["verdict"] == "never"


def test_it_is_stuck_when_all_the_room_comes_back_at_once():
    assert behind_a_gang_that_never_runs(holders=1, cpu=6).job("waiter")["verdict"] == "stuck"


def test_a_job_that_gets_in_only_by_luck_is_stuck():
    """It needs a moment at which exactly eight of the ten have ended."""
    assert behind_a_gang_that_never_runs(holders=10, cpu=20).job("waiter")["verdict"] == "stuck"


@pytest.mark.parametrize(("pods_each", "verdict"), [(20, "starts"), (50, "stuck")])
def test_a_large_cluster_is_played_only_once(pods_each, verdict):
    assert behind_a_gang_that_never_runs(holders=10, cpu=6, pods_each=pods_each).job("waiter")["verdict"] == verdict
