"""Quota that Kueue takes back by itself, backoffs, and blockAdmission: see its workload_controller.go."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    STARTING,
    STUCK_FOR_QUOTA,
    WAITS_BEHIND,
    WAITS_FOR_QUOTA,
    Cluster,
    configuration,
    preempts,
    queue,
)

BLOCKED = "waiting for all admitted workloads to be in PodsReady condition"


def beside_a_broken_holder(reason, *objects):
    cluster = Cluster(queue("x", 4), *objects)
    cluster.admit(m.job("x", "broken", {"cpu": 4}), "x", "a", "node-a", waiting="ImagePullBackOff")
    if reason:
        cluster.set_condition("broken", "PodsReady", "False", reason)
    cluster.waiting("x/waiter", 4)
    return cluster


@pytest.mark.parametrize(
    ("reason", "settings", "verdict"),
    [
        (None, {}, STUCK_FOR_QUOTA),
        ("WaitForStart", {}, WAITS_FOR_QUOTA),
        (None, {"waitForPodsReady": {"timeout": "5m"}}, WAITS_FOR_QUOTA),
        ("WaitForStart", {"featureGates": {"DisableWaitForPodsReady": True}}, STUCK_FOR_QUOTA),
        ("WaitForStart", {"apiVersion": "config.kueue.x-k8s.io/v1beta1"}, STUCK_FOR_QUOTA),
        ("WaitForRecovery", {"waitForPodsReady": {"timeout": "5m", "recoveryTimeout": "1h30m"}}, WAITS_FOR_QUOTA),
        ("WaitForRecovery", {"waitForPodsReady": {"timeout": "5m", "recoveryTimeout": "0s"}}, STUCK_FOR_QUOTA),
    ],
)
def test_a_holder_whose_pods_are_never_ready_leaves_if_there_is_a_timeout(reason, settings, verdict):
    assert beside_a_broken_holder(reason, configuration(**settings)).verdict("waiter") == verdict


def test_a_recovery_timeout_is_assumed_only_until_it_is_overdue():
    cluster = beside_a_broken_holder("WaitForRecovery")
    assert cluster.verdict("waiter") == WAITS_FOR_QUOTA
    cluster.now += 3600
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA


def beside_a_service(**spec):
    cluster = Cluster(queue("x", 4, **spec))
    cluster.serving("x/service", 4)
    cluster.waiting("x/waiter", 4, priority=1)
    return cluster


def test_a_service_leaves_at_its_maximum_execution_time():
    cluster = beside_a_service()
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA
    cluster.change_workload("service", {"maximumExecutionTimeSeconds": 600})
    assert cluster.verdict("waiter") == WAITS_FOR_QUOTA


@pytest.mark.parametrize(("priority", "verdict"), [(0, "starts"), (2, "stuck")])
def test_an_evicted_service_gives_its_quota_back_and_rejoins_the_line(priority, verdict):
    cluster = beside_a_service()
    cluster.change_workload("service", {"priority": priority})
    cluster.set_condition("service", "Evicted", "True", "Preempted")
    assert cluster.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [("None", ("starts", "preempting")), ("Hold", STUCK_FOR_QUOTA), ("HoldAndDrain", WAITS_FOR_QUOTA)],
)
def test_nothing_is_reclaimed_from_a_stopped_queue(policy, verdict):
    cluster = Cluster(queue("x", 4, "c", preemption=preempts(reclaim="Any")), queue("y", 0, "c", stopPolicy=policy))
    cluster.serving("y/borrower", 4)
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == verdict


def test_a_workload_in_backoff_takes_no_room_meanwhile():
    cluster = Cluster(queue("x", 4, strict=True))
    cluster.waiting("x/evicted", 4, priority=1)
    cluster.set_condition("evicted", "Requeued", "False", "PodsReadyTimeout")
    cluster.change_workload("evicted", status={"requeueState": {"requeueAt": rfc3339(cluster.now + 600)}})
    cluster.waiting("x/waiter", 4)
    assert (cluster.verdict("waiter"), cluster.verdict("evicted")) == (STARTING, ("starts", "backoff"))


@pytest.mark.parametrize("known_from", ["configuration", "message"])
def test_block_admission_holds_back_every_queue_until_the_pods_are_ready(known_from):
    cluster = Cluster(queue("x", 4), queue("y", 4), queue("z", 4))
    cluster.running("x/slow", 1)
    cluster.waiting("y/waiter", 1)
    assert cluster.verdict("waiter") == STARTING
    if known_from == "configuration":
        cluster.add(configuration(waitForPodsReady={"timeout": "30m", "blockAdmission": True}))
    else:
        cluster.waiting("z/told", 1, said=BLOCKED)
    cluster.now += 900
    assert cluster.verdict("waiter") == WAITS_BEHIND
    cluster.set_condition("slow", "PodsReady", "True")
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(("is_timed", "verdict"), [(True, WAITS_FOR_QUOTA), (False, STUCK_FOR_QUOTA)])
def test_a_service_that_keeps_crashing_never_becomes_ready(is_timed, verdict):
    cluster = Cluster(queue("x", 4))
    cluster.admit(m.service("x", "broken", {"cpu": 4}), "x", "a", "node-a", waiting="CrashLoopBackOff")
    if is_timed:
        cluster.set_condition("broken", "PodsReady", "False", "WaitForStart")
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == verdict


@pytest.mark.parametrize("is_admitted", [False, True])
@pytest.mark.parametrize(("is_timed", "verdict"), [(True, "starts"), (False, "stuck")])
def test_a_timeout_in_another_tree_frees_the_nodes(is_admitted, is_timed, verdict):
    cluster = Cluster(queue("x", 1000), queue("y", 1000))
    cluster.admit(m.job("y", "broken", {"cpu": 1000}), "y", "a", "node-a", waiting="ImagePullBackOff")
    if is_timed:
        cluster.set_condition("broken", "PodsReady", "False", "WaitForStart")
    waiter = m.job("x", "waiter", {"cpu": 4}, nodeSelector={"pool": "a"})
    cluster.admit(waiter, "x", "a", node=None) if is_admitted else cluster.submit(waiter)
    assert cluster.job("waiter")["verdict"] == verdict


def test_no_timeout_ends_the_block_of_a_workload_that_is_in_a_check():
    cluster = Cluster(queue("x", 4), queue("y", 4))
    cluster.waiting("y/checked", 1)
    cluster.change_workload("checked", status=m.admission("y", "a", {"cpu": 1}, 1, rfc3339(cluster.now)))
    cluster.set_condition("checked", "Admitted", "False")
    cluster.waiting("x/waiter", 1, said=BLOCKED)
    assert cluster.verdict("waiter") == ("unknown", "behind")
