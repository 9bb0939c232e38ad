"""Admission fair sharing: pkg/cache/queue/cluster_queue.go, and pkg/util/admissionfairsharing."""

import math
from datetime import datetime

import pytest

from ktop.model.queues import OrderKey
from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    CLUSTER_QUEUES,
    STUCK_BEHIND,
    WAITS_BEHIND,
    Cluster,
    configuration,
    preempts,
    queue,
)
from tests.rules.kueue.test_positions import answer

BY_USE = {"admissionMode": "UsageBasedAdmissionFairSharing"}


def measured(half_life="10m", interval="5m", **weights):
    section = {"usageHalfLifeTime": half_life, "usageSamplingInterval": interval, "resourceWeights": weights}
    return configuration(admissionFairSharing=section)


def local(name, weight=1, **consumed):
    status = {"fairSharing": {"admissionFairSharingStatus": {"consumedResources": consumed}}}
    return m.local_queue("x", "x", name, fairSharing={"weight": weight}) | {"status": status}


def by_use(*objects, hidden=(), **spec):
    cluster = Cluster(queue("x", 4, admissionScope=BY_USE, **spec), hidden=hidden)
    cluster.add(*objects)
    return cluster


def first_of_two(cluster):
    cluster.waiting("x/older", 4, queue="main", priority=9)
    cluster.waiting("x/newer", 4, queue="other")
    return next((name for name, position in cluster.positions().items() if position == 1), None)


def shares(cluster):
    rows = cluster.picture().queues.values()
    return {row.key.name: (row.fair_share.share, row.fair_share.weight) for row in rows if row.fair_share}


@pytest.mark.parametrize(
    ("settings", "main", "other", "first"),
    [
        (measured(), local("main", cpu=2), local("other", cpu="1500m"), "newer"),
        (measured(), local("main", cpu=2), local("other", cpu=2), "older"),
        (measured(), local("main", weight=2, cpu=2), local("other", cpu="1500m"), "older"),
        (measured(), local("main", weight=0), local("other", cpu=100), "newer"),
        (measured(), local("main", gpu=1), local("other", cpu=4), "older"),
        (measured(gpu=10), local("main", gpu=1), local("other", cpu=4), "newer"),
        (measured(), local("main", cpu=1), m.local_queue("x", "x", "other"), "newer"),
        (configuration(), local("main", cpu=2), local("other", cpu=1), "older"),
    ],
)
def test_the_local_queue_that_has_used_less_for_its_weight_goes_first(settings, main, other, first):
    cluster = by_use(settings, main, other)
    assert first_of_two(cluster) == first
    assert cluster.starting() == {first}


def test_a_queue_that_does_not_ask_for_it_goes_by_priority():
    cluster = Cluster(queue("x", 4), measured(), local("main", cpu=2), local("other", cpu=1))
    assert (first_of_two(cluster), shares(cluster)) == ("older", {})


@pytest.mark.parametrize(
    ("main", "other", "first"),
    [
        (local("main", cpu=2, gpu=1), local("other", cpu=1, gpu=1), "newer"),
        (local("main", cpu=2), local("other", gpu=1), None),
        (m.local_queue("x", "x"), m.local_queue("x", "x", "other"), None),
    ],
)
def test_with_the_configuration_unread_the_order_must_hold_however_resources_are_weighed(main, other, first):
    assert first_of_two(by_use(main, other)) == first


def test_a_verdict_that_rests_on_an_unknown_order_is_unknown():
    cluster = by_use(local("main", cpu=2), local("other", gpu=1))
    cluster.waiting("x/server", 4, queue="other", forever=True)
    cluster.waiting("x/waiter", 1)
    assert cluster.job("waiter")["verdict"] == "unknown"
    cluster.add(measured())
    assert cluster.verdict("waiter") == STUCK_BEHIND


def test_kueues_own_answer_is_preferred():
    cluster = by_use(measured(), local("main", cpu=2), local("other", cpu=1), answer("x", older=0, newer=1))
    assert first_of_two(cluster) == "older"


@pytest.mark.parametrize(("other_has_used", "starting"), [("500m", {"one", "three"}), (1, {"one", "two"})])
def test_each_admission_at_once_counts_as_a_sampling_interval_of_use(other_has_used, starting):
    # The penalty for 2 CPUs is 2 * (1 - 0.5 ** (5m / 10m)), or 0.59.
    cluster = by_use(measured(), local("main"), local("other", cpu=other_has_used))
    for name, local_queue in (("one", "main"), ("two", "main"), ("three", "other")):
        cluster.waiting(f"x/{name}", 2, queue=local_queue)
    assert cluster.positions() == {"one": 1, "two": 2, "three": 3}
    assert cluster.starting() == starting


def strict_with_a_blocked_newcomer(service_in):
    cluster = by_use(measured(), local("main", cpu=2), local("other", cpu=1), strict=True)
    cluster.serving("x/server", 2)
    cluster.change_workload("server", {"queueName": service_in})
    cluster.waiting("x/early", 1)
    cluster.waiting("x/late", 3, queue="other")
    return cluster


def test_a_newcomer_that_has_used_less_heads_a_strict_line_and_blocks_it():
    cluster = strict_with_a_blocked_newcomer(service_in="main")
    assert (cluster.verdict("early"), cluster.named("early")) == (STUCK_BEHIND, {"late"})
    assert "queues that have used less lately go first" in cluster.explanation("early")


def test_a_strict_line_moves_again_once_the_past_use_of_an_idle_queue_has_faded():
    assert strict_with_a_blocked_newcomer(service_in="other").verdict("early") == WAITS_BEHIND


def test_an_estimate_follows_past_use_as_it_changes():
    cluster = by_use(measured(), local("main"), local("other", cpu=1))
    cluster.running("x/holder", 4)
    cluster.waiting("x/older", 4)
    cluster.waiting("x/newer", 4, queue="other")
    for name in ("holder", "older", "newer"):
        cluster.change_workload(name, {"maximumExecutionTimeSeconds": 3000})
    assert cluster.positions() == {"older": 1, "newer": 2}
    likely = {
        name: datetime.fromisoformat(cluster.job(name)["start_estimate"]["likely"]) for name in ("older", "newer")
    }
    assert (likely["older"] - likely["newer"]).total_seconds() == pytest.approx(3000, abs=10)


def test_within_the_queue_the_jobs_of_whoever_has_used_more_are_preempted_first():
    cluster = by_use(measured(), local("main", cpu=2), local("other"), preemption=preempts("LowerPriority"))
    cluster.running("x/heavy", 2, priority=5)
    cluster.running("x/light", 2)
    cluster.change_workload("light", {"queueName": "other"})
    cluster.waiting("x/urgent", 2, priority=9)
    assert cluster.victims("urgent") == {"heavy"}


def test_each_local_queue_shows_its_past_use_and_each_position_what_it_rests_on():
    cluster = by_use(measured(gpu=10), local("main", weight=2, cpu=2, gpu=1), local("other", weight=0))
    first_of_two(cluster)
    assert shares(cluster) == {"main": (6, 2), "other": (math.inf, 0)}
    orders = {view.job.name: view.order for view in cluster.picture().jobs.values()}
    assert orders["older"] == (OrderKey("past-use", 6), OrderKey("priority", 9), OrderKey("queued-at", cluster.now - 1))


def test_with_one_namespace_past_use_comes_from_the_status_where_no_weights_are_needed():
    cluster = by_use(local("main", weight=2, gpu=3), local("other", cpu=1, gpu=1), hidden=[CLUSTER_QUEUES])
    assert shares(cluster) == {"main": (1.5, 2), "other": (None, 1)}
    cluster.add(answer("main", "x", older=0))
    first_of_two(cluster)
    orders = {view.job.name: view.order for view in cluster.picture().jobs.values()}
    assert orders == {"older": (OrderKey("priority", 9), OrderKey("queued-at", cluster.now - 1)), "newer": ()}
