"""Admission checks: pkg/controller/admissionchecks, and what pkg/workload does to them on an eviction."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.kueue.cluster import CLUSTER_QUEUES, FLAVORS, STARTING, Cluster, queue
from tests.rules.kueue.racks import NO_NODES, RACK, Racks, gpu_queue
from tests.rules.pages import details

CHECKS = "admissionchecks.kueue.x-k8s.io"
PROVISIONING, MULTIKUEUE = "kueue.x-k8s.io/provisioning-request", "kueue.x-k8s.io/multikueue"
TENANT = [CHECKS, CLUSTER_QUEUES, FLAVORS]
RESET = "Reset to Pending after eviction. Previously: "
OUT_OF_STOCK = "Retrying after failure: Out of stock (zone b)"


def check(controller, active="True", message=""):
    status = {"conditions": [{"type": "Active", "status": active, "message": message}]}
    return m.obj(m.KUEUE, "AdmissionCheck", "capacity", spec={"controllerName": controller}, status=status)


def submitted(made, hidden=(), **rule):
    strategy = {"admissionChecks": [{"name": "capacity", **rule}]}
    cluster = Cluster(made, queue("x", {"a": 4, "b": 4}, admissionChecksStrategy=strategy), hidden=hidden)
    cluster.waiting("x/train", 4, only="a")
    return cluster


def set_check(cluster, state="Pending", message="", **more):
    written = {"name": "capacity", "state": state, "message": message, "lastTransitionTime": rfc3339(cluster.now)}
    cluster.change_workload("train", status={"admissionChecks": [written | more]})


def reserved(made, hidden=(), **state):
    cluster = submitted(made, hidden)
    cluster.change_workload("train", status=m.admission("x", "a", {"cpu": 4}, 1, rfc3339(cluster.now)))
    cluster.set_condition("train", "Admitted", "False", "UnsatisfiedChecks")
    set_check(cluster, **state)
    return cluster


def evict(cluster, reason, message):
    cluster.change_workload("train", status={"admission": None})
    cluster.set_condition("train", "Evicted", "True", reason, message)
    cluster.set_condition("train", "QuotaReserved", "False", "Pending", message)
    cluster.set_condition("train", "Requeued", "False", reason, message)


def admission(cluster):
    [view] = cluster.picture().jobs.values()
    return view.job.admission("kueue")


@pytest.mark.parametrize(
    ("controller", "hidden", "purpose"),
    [
        (PROVISIONING, (), ", which asks the autoscaler for nodes"),
        ("example.com/budget", (), ", which is answered by example.com/budget"),
        (PROVISIONING, TENANT, ""),
    ],
)
def test_a_wait_for_a_check_says_what_it_does_what_it_said_and_which_attempt_this_is(controller, hidden, purpose):
    cluster = reserved(check(controller), hidden, message="Waiting for resources.", retryCount=1)
    cluster.now += 240
    assert cluster.verdict("train") == ("unknown", "admission-check")
    assert cluster.explanation("train") == (
        f"Has its quota, and waits for the check capacity{purpose}. "
        "It said 4m ago: Waiting for resources. This is attempt 2."
    )


@pytest.mark.parametrize(("hidden", "verdict"), [((), "starts"), (TENANT, "unknown")])
def test_after_a_retry_the_checks_words_are_taken_from_the_eviction(hidden, verdict):
    cluster = reserved(check(PROVISIONING), hidden, message=f"{RESET}Retry", retryCount=2, requeueAfterSeconds=120)
    quoted = f'"budget" (spent); "capacity" ({OUT_OF_STOCK})'
    evict(cluster, "AdmissionCheck", f"Evicted due to AdmissionChecks in Retry state: {quoted}")
    cluster.change_workload("train", status={"requeueState": {"requeueAt": rfc3339(cluster.now + 180)}})
    cluster.now += 60
    assert cluster.verdict("train") == (verdict, "backoff")
    assert cluster.explanation("train").startswith(
        "The check capacity, which asks the autoscaler for nodes, turned down attempt 2. "
        f"It said 1m ago: {OUT_OF_STOCK}. The job gives its quota back, and queues again. It may try again in 2"
    )


def test_a_check_that_kueue_has_yet_to_reset_gives_its_own_delay():
    cluster = reserved(check(PROVISIONING), state="Retry", message=OUT_OF_STOCK, requeueAfterSeconds=600)
    evict(cluster, "AdmissionCheck", "At least one admission check is false")
    assert "turned down attempt 1." in cluster.explanation("train")
    assert "It may try again in 10" in cluster.explanation("train")


def test_the_next_attempt_recalls_why_the_last_one_failed():
    cluster = reserved(check(PROVISIONING), message=f"{RESET}Retry", retryCount=1)
    evicted = f'Previously: Evicted due to AdmissionCheck in Retry state: "capacity" ({OUT_OF_STOCK})'
    cluster.set_condition("train", "Evicted", "False", "QuotaReserved", evicted)
    assert cluster.explanation("train").endswith(f"It said last time: {OUT_OF_STOCK}. This is attempt 2.")


@pytest.mark.parametrize("hidden", [(), TENANT])
def test_a_rejected_job_is_blocked_and_told_by_whom(hidden):
    cluster = reserved(check(PROVISIONING), hidden, message=f"{RESET}Rejected")
    message = 'The workload is deactivated due to AdmissionCheck in Rejected state: "capacity" (Capacity revoked)'
    evict(cluster, "DeactivatedDueToAdmissionCheck", message)
    cluster.change_workload("train", {"active": False})
    cluster.now += 60
    assert cluster.verdict("train") == ("blocked", "deactivated")
    assert "rejected it. It said 1m ago: Capacity revoked. The job is suspended" in cluster.explanation("train")


@pytest.mark.parametrize("hidden", [(), TENANT])
def test_a_multikueue_job_names_the_clusters_that_are_asked(hidden):
    cluster = reserved(check(MULTIKUEUE), hidden)
    cluster.change_workload("train", status={"nominatedClusterNames": ["east", "west"]})
    assert cluster.explanation("train").endswith(
        "which finds another cluster to run it. The job is on offer to east and west."
    )


@pytest.mark.parametrize(
    ("message", "status"), [("", {"clusterName": "east"}), ('The workload got reservation on "east"', {})]
)
def test_an_admitted_multikueue_job_knows_the_cluster_that_took_it(message, status):
    cluster = reserved(check(MULTIKUEUE), state="Ready", message=message)
    cluster.change_workload("train", status=status)
    cluster.set_condition("train", "Admitted")
    assert cluster.job("train")["worker_cluster"] == "east"
    assert "Runs on cluster east." in details(cluster, "train")


def test_an_inactive_check_stops_its_queue_until_it_recovers():
    cluster = submitted(check(PROVISIONING, "False", 'config "queued" not found'))
    assert cluster.verdict("train") == ("blocked", "queue-inactive")
    assert 'its check capacity is out of order (config "queued" not found).' in cluster.explanation("train")
    cluster.add(check(PROVISIONING))
    assert cluster.verdict("train") == ("starts", "starting")


@pytest.mark.parametrize(
    ("controller", "hidden", "rule", "provisions"),
    [
        (PROVISIONING, (), {}, True),
        (MULTIKUEUE, (), {}, True),
        ("example.com/budget", (), {}, False),
        ("example.com/budget", [CHECKS], {}, True),
        (PROVISIONING, (), {"onFlavors": ["a"]}, True),
        (PROVISIONING, (), {"onFlavors": ["b"]}, False),
    ],
)
def test_only_a_check_that_may_bring_other_nodes_lifts_the_limit_of_todays(controller, hidden, rule, provisions):
    cluster = submitted(check(controller), hidden, **rule)
    cluster.add(m.node("node-a", {"cpu": 2}, {"pool": "a"}))
    assert admission(cluster).provisions_nodes == provisions
    assert (cluster.job("train")["verdict"] == "never") != provisions


@pytest.mark.parametrize(("controller", "verdict"), [(PROVISIONING, STARTING), ("example.com/budget", NO_NODES)])
def test_only_such_a_check_postpones_placement_by_topology(controller, verdict):
    cluster = Racks(gpu_queue(admissionChecks=["capacity"]), check(controller))
    cluster.gang("x/train", 3, request={"required": RACK})
    assert cluster.verdict("train") == verdict
