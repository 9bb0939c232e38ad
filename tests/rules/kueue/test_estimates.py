"""When a job will start. Time limits make each holder's end certain, so that the answer can be worked out by hand."""

from datetime import datetime

import pytest

from ktop.kube.meta import rfc3339
from tests.rules.kueue.cluster import COHORTS, Cluster, preempts, queue


def limit(cluster, name, seconds):
    cluster.change_workload(name, {"maximumExecutionTimeSeconds": seconds})


def starts_in(cluster, name):
    """To the nearest hundred seconds, since each job takes a moment to add and to start."""
    estimate = cluster.job(name)["start_estimate"]
    return estimate and round(datetime.fromisoformat(estimate["likely"]).timestamp() - cluster.now, -2)


def full_for(seconds, *objects, **options):
    cluster = Cluster(*objects, **options)
    cluster.running("x/holder", 4)
    limit(cluster, "holder", seconds)
    return cluster


def test_a_waiter_starts_when_the_holders_time_is_up():
    cluster = full_for(1000, queue("x", 4))
    cluster.now += 300
    cluster.waiting("x/waiter", 4)
    assert starts_in(cluster, "waiter") == 700
    assert cluster.job("waiter")["start_estimate"]["basis"] == "the deadline of holder"


@pytest.mark.parametrize("field", ["accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds"])
@pytest.mark.parametrize(("past", "left"), [(400, 600), (1000, 0)])
def test_earlier_runs_count_against_the_time_limit(field, past, left):
    cluster = full_for(1000, queue("x", 4))
    cluster.change_workload("holder", status={field: past})
    cluster.waiting("x/waiter", 4)
    assert starts_in(cluster, "waiter") == left


def test_there_is_no_estimate_if_nothing_tells_when_the_holder_ends():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 4)
    cluster.waiting("x/waiter", 4)
    limit(cluster, "waiter", 100)
    assert starts_in(cluster, "waiter") is None


def test_there_is_no_estimate_without_the_arithmetic():
    cluster = full_for(1000, queue("x", 4, "c"), hidden=[COHORTS])
    cluster.waiting("x/waiter", 4)
    assert starts_in(cluster, "waiter") is None


def test_waiters_start_one_after_another_in_the_order_of_the_line():
    cluster = full_for(1000, queue("x", 4))
    for name, priority, seconds in (("older", 0, 200), ("newer", 0, 400), ("urgent", 1, 100)):
        cluster.waiting(f"x/{name}", 4, priority=priority)
        limit(cluster, name, seconds)
    assert [starts_in(cluster, name) for name in ("urgent", "older", "newer")] == [1000, 1100, 1300]


def test_a_waiter_needs_only_as_many_holders_to_end_as_it_is_short_of():
    cluster = full_for(1000, queue("x", 6))
    cluster.running("x/brief", 2)
    limit(cluster, "brief", 300)
    cluster.waiting("x/waiter", 2)
    assert starts_in(cluster, "waiter") == 300


@pytest.mark.parametrize(("strict", "seconds"), [(False, 0), (True, 1000)])
def test_under_strict_fifo_a_small_job_waits_for_the_head(strict, seconds):
    cluster = full_for(1000, queue("x", 5, strict=strict))
    cluster.waiting("x/large", 4)
    cluster.waiting("x/small", 1)
    assert starts_in(cluster, "small") == seconds


def test_a_victim_runs_again_before_the_jobs_behind_it():
    cluster = full_for(1000, queue("x", 4, preemption=preempts("LowerPriority")))
    cluster.waiting("x/urgent", 4, priority=1)
    limit(cluster, "urgent", 200)
    cluster.waiting("x/last", 4)
    assert starts_in(cluster, "urgent") == 0
    assert starts_in(cluster, "last") == 1200


def test_a_job_does_not_start_before_its_backoff_ends():
    cluster = full_for(100, queue("x", 4))
    cluster.waiting("x/waiter", 4)
    cluster.change_workload("waiter", status={"requeueState": {"requeueAt": rfc3339(cluster.now + 500)}})
    assert starts_in(cluster, "waiter") == 500


@pytest.mark.parametrize(("priority", "overtaken"), [(0, False), (1, True)])
def test_a_steady_stream_of_new_jobs_delays_only_those_of_lower_priority(priority, overtaken):
    cluster = Cluster(queue("x", 4))
    for number in range(3):
        cluster.finish(cluster.running(f"x/sweep-{number}", 4, priority=priority))
        cluster.now += 500
    cluster.running("x/sweep-3", 4, priority=priority)
    limit(cluster, "sweep-3", 1000)
    cluster.waiting("x/waiter", 4)
    assert (starts_in(cluster, "waiter") > 1000) == overtaken
