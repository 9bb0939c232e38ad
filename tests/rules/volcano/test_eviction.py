"""Preempt and reclaim, which may take room from a job that would never give it back."""

import pytest

from ktop.kube.meta import rfc3339
from tests.conftest import ktop
from tests.rules.nodes.cluster import priority_class
from tests.rules.volcano.cluster import HIERARCHY, config, one_queue, queue, siblings


@pytest.mark.parametrize(("action", "is_stuck"), [("backfill", True), ("preempt", False), ("gangpreempt", False)])
def test_a_job_behind_a_service_of_lower_priority_is_stuck_only_without_preempt(action, is_stuck):
    world = one_queue(priority_class("high", 100))
    world.add(config("capacity", actions=f"enqueue, allocate, {action}"))
    world.server("api", "q", {"cpu": 2}, pods=5)
    world.vcjob("urgent", "q", {"cpu": 4}, "Inqueue", priorityClassName="high")
    assert (world.job("urgent")["verdict"] == "stuck") == is_stuck


@pytest.mark.parametrize(("action", "verdict"), [("backfill", "stuck"), ("reclaim", "unknown")])
def test_a_job_whose_share_another_queues_service_holds_is_stuck_only_without_reclaim(action, verdict):
    world = siblings(queue("greedy", deserved={"cpu": 5}), queue("owed", deserved={"cpu": 5}))
    world.add(config(HIERARCHY, actions=f"enqueue, allocate, {action}"))
    world.server("api", "greedy", {"cpu": 2}, pods=5)
    world.vcjob("waiter", "owed", {"cpu": 4}, "Inqueue")
    assert world.verdict("waiter") == (verdict, "quota")
    assert ("preemption and reclaim" in world.explanation("waiter")) == (verdict == "unknown")


def test_eviction_casts_no_doubt_on_a_job_that_starts_anyway_or_never_fits():
    world = one_queue()
    world.add(config("capacity", actions="enqueue, allocate, preempt, reclaim"))
    world.vcjob("holder", "q", {"cpu": 10}, "Running")
    world.vcjob("waiter", "q", {"cpu": 4})
    world.vcjob("huge", "q", {"cpu": 11})
    assert world.verdict("waiter") == ("starts", "quota")
    assert world.verdict("huge") == ("never", "exceeds-quota")


def test_an_evicted_job_has_waited_since_its_latest_eviction():
    world = one_queue()
    group = world.group_of(world.vcjob("victim", "q", {"cpu": 4}))
    for why in ("preempt", "reclaim"):
        world.now += 60
        world.event(group, why, "Normal", "Evict")
    evicted = world.now
    world.now += 60
    world.event(group, "queue resource quota insufficient", "Normal", "Unschedulable")
    assert world.job("victim")["since"] == rfc3339(evicted)


@pytest.mark.parametrize(("why", "preempted"), [("preempt", True), ("gangreclaim", True), ("shuffle", False)])
def test_only_an_eviction_by_preempt_or_reclaim_is_a_preemption(tmp_path, why, preempted):
    world = one_queue()
    world.event(world.group_of(world.vcjob("victim", "q", {"cpu": 4})), why, "Normal", "Evict")
    status = ktop("status", "-A", "-f", world.dump(tmp_path / "cluster")).out
    assert "victim" in status
    assert ("was preempted" in status) == preempted
