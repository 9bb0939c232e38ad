"""Queues that admit nothing, and each queue's row: pkg/cache/scheduler/clusterqueue.go and pkg/controller/core."""

import pytest

from ktop.kube.kind import KindState
from ktop.sources.stream import SetState
from ktop.systems.kueue import objects
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    CLUSTER_QUEUES,
    COHORTS,
    FLAVORS,
    LOCAL_QUEUES,
    STARTING,
    WAITS_FOR_QUOTA,
    WORKLOADS,
    Cluster,
    cohort,
    limited,
    queue,
)

NOT_ALLOWED = ("never", "namespace-not-allowed")
MAIN = {"kind": "LocalQueue", "namespace": "x"}


def assert_blocked(cluster, cause, words):
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"]) == ("blocked", cause, "kueue")
    assert words in job["explanation"]


def with_waiter(*objects, asks=1, **options):
    cluster = Cluster(*objects, **options)
    cluster.waiting("x/waiter", asks)
    return cluster


def inactive(cluster, reason, message, status="False"):
    return {"conditions": [cluster.condition("Active", status, reason, message)]}


def rows(cluster):
    return {(q["kind"], q["name"]): (q["parent_kind"], q["parent"]) for q in cluster.report()["queues"]}


def test_a_job_is_blocked_until_its_local_queue_exists():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 1, queue="extra")
    assert_blocked(cluster, "queue-missing", "`extra` does not exist")
    assert cluster.job("waiter")["queue"] is None
    cluster.add(m.local_queue("x", "x", "extra"))
    assert cluster.verdict("waiter") == STARTING


def test_a_job_is_blocked_until_its_cluster_queue_exists():
    cluster = with_waiter(m.namespace("x"), m.local_queue("x", "gone"))
    assert_blocked(cluster, "queue-missing", "`gone` does not exist, though x/main leads to it")
    assert rows(cluster) == {("LocalQueue", "main"): ("ClusterQueue", "gone")}
    cluster.add(queue("gone", 4))
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
@pytest.mark.parametrize(("kind", "name", "title"), [("ClusterQueue", "x", "x"), ("LocalQueue", "main", "x/main")])
def test_a_stopped_queue_admits_nothing_until_it_is_resumed(kind, name, title, policy):
    cluster = with_waiter(queue("x", 4, "c"))
    namespace = "x" if kind == "LocalQueue" else None
    assert cluster.verdict("waiter") == STARTING
    cluster.change(kind, name, {"stopPolicy": policy})
    assert_blocked(cluster, "queue-stopped", f"Queue {title} is held")
    assert cluster.row(name, kind, namespace)["state"] == "held"
    cluster.change(kind, name, {"stopPolicy": "None"})
    assert (cluster.verdict("waiter"), cluster.row(name, kind, namespace)["state"]) == (STARTING, None)


def test_a_resumed_queue_is_not_held_by_its_old_status():
    cluster = with_waiter(queue("x", 4))
    cluster.change("ClusterQueue", "x", status=inactive(cluster, "Stopped", "Can't admit new workloads: is stopped."))
    assert cluster.verdict("waiter") == STARTING


def test_the_waiters_of_a_stopped_queue_take_no_room_from_others():
    cluster = with_waiter(queue("x", 4, "c", stopPolicy="Hold"), queue("y", 0, "c"), asks=4)
    cluster.waiting("y/guest", 4)
    assert cluster.starting() == {"guest"}


def test_a_queue_is_inactive_while_any_of_its_flavors_is_missing():
    cluster = with_waiter(queue("x", {"a": 4, "typo": 4}), asks=5)
    assert_blocked(cluster, "queue-inactive", "Queue x cannot start jobs: flavor typo does not exist.")
    assert cluster.row("x")["state"] == "inactive"
    cluster.add(m.flavor("typo"))
    assert (cluster.verdict("waiter"), cluster.row("x")["state"]) == (("never", "exceeds-quota"), None)


def test_a_queue_is_inactive_if_its_status_says_so():
    cluster = with_waiter(queue("x", 4))
    cluster.change("ClusterQueue", "x", status=inactive(cluster, "Ready", "Can admit new workloads", "True"))
    assert cluster.verdict("waiter") == STARTING
    cluster.change("ClusterQueue", "x", status=inactive(cluster, "AdmissionCheckNotFound", "no check named budget"))
    assert_blocked(cluster, "queue-inactive", "no check named budget")


def test_a_loop_of_cohorts_halts_the_queues_in_and_under_it():
    loop = cohort("left", parent="right"), cohort("right", parent="left"), cohort("below", parent="right")
    cluster = with_waiter(*loop, queue("x", 4, "below"), queue("y", 4, "left"))
    assert_blocked(cluster, "queue-inactive", ": its cohorts form a loop.")
    assert cluster.row("y")["state"] == "inactive"
    cluster.add(cohort("left"))
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(
    ("selector", "verdict"),
    [
        (None, NOT_ALLOWED),
        ({}, STARTING),
        ({"matchLabels": {"team": "vision"}}, NOT_ALLOWED),
        ({"matchLabels": {"kubernetes.io/metadata.name": "x"}}, STARTING),
        ({"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}, STARTING),
    ],
)
def test_a_queue_admits_only_the_namespaces_that_it_selects(selector, verdict):
    assert with_waiter(queue("x", 4, namespaceSelector=selector)).verdict("waiter") == verdict


def test_labelling_a_namespace_lets_its_jobs_in():
    cluster = with_waiter(queue("pool", 4, namespaceSelector={"matchLabels": {"team": "vision"}}))
    cluster.add(m.namespace("x"), m.local_queue("x", "pool"))
    assert "pool does not accept jobs from namespace x" in cluster.explanation("waiter")
    assert cluster.job("waiter")["decided_by"] == "kueue"
    cluster.add(m.namespace("x", {"team": "vision"}))
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(("name", "verdict"), [("x", STARTING), ("y", NOT_ALLOWED)])
def test_a_selector_by_name_needs_no_right_to_read_namespaces(name, verdict):
    selector = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    assert with_waiter(queue("x", 4, namespaceSelector=selector), hidden=["namespaces"]).verdict("waiter") == verdict


def test_a_selector_by_labels_that_cannot_be_read_rests_on_kueues_word():
    x = queue("x", 4, namespaceSelector={"matchLabels": {"team": "vision"}})
    cluster = with_waiter(x, hidden=["namespaces"])
    cluster.waiting("x/refused", 1, said="workload namespace doesn't match ClusterQueue selector")
    assert cluster.job("waiter")["verdict"] == "unknown"
    assert "depends on the namespace's labels," in cluster.explanation("waiter")
    job = cluster.job("refused")
    assert (job["verdict"], job["cause"], job["evidence"], job["decided_by"]) == (*NOT_ALLOWED, "reported", "kueue")
    assert job["explanation"].startswith("x does not accept")


def test_every_cohort_and_queue_has_a_row_under_its_parent():
    cluster = Cluster(cohort("near", parent="top"), cohort("empty"), queue("x", 4, "near"))
    cluster.add(queue("alone", 4))
    assert rows(cluster) == {
        ("Cohort", "top"): (None, None),
        ("Cohort", "empty"): (None, None),
        ("Cohort", "near"): ("Cohort", "top"),
        ("ClusterQueue", "x"): ("Cohort", "near"),
        ("ClusterQueue", "alone"): (None, None),
        ("LocalQueue", "main"): ("ClusterQueue", "x"),
    }
    assert {(q["system"], q["state"]) for q in cluster.report()["queues"]} == {("kueue", None)}


def test_rows_follow_a_queue_that_moves_between_cohorts():
    cluster = Cluster()
    cluster.add(queue("x", 4))
    assert rows(cluster) == {("ClusterQueue", "x"): (None, None)}
    cluster.add(queue("x", 4, "c"))
    assert rows(cluster) == {("Cohort", "c"): (None, None), ("ClusterQueue", "x"): ("Cohort", "c")}
    cluster.add(cohort("c", parent="top"))
    assert rows(cluster)["Cohort", "c"] == ("Cohort", "top")
    cluster.remove(cluster.find("Cohort", "c"), cluster.find("ClusterQueue", "x"))
    assert rows(cluster) == {}


def test_a_cohorts_meter_adds_up_all_beneath_it():
    cluster = Cluster(cohort("near", 1, parent="top"), queue("x", 2, "near"), queue("y", 4, "top"))
    cluster.running("x/in-x", 1)
    cluster.running("y/in-y", 2)
    fields = "used", "quota", "available", "ceiling"
    assert cluster.meter("top", *fields, kind="Cohort") == {"used": 3, "quota": 7, "available": 4, "ceiling": 7}
    assert cluster.meter("near", *fields, kind="Cohort") == {"used": 1, "quota": 3, "available": 4, "ceiling": 7}
    assert cluster.meter("x", *fields) == {"used": 1, "quota": 2, "available": 4, "ceiling": 7}


def test_a_cohorts_ceiling_includes_what_its_queues_keep_to_themselves():
    cluster = Cluster(queue("x", limited(4, lend=1), "c"))
    assert cluster.meter("c", "quota", "ceiling", kind="Cohort") == {"quota": 4, "ceiling": 4}


def test_a_queue_that_can_reach_nothing_has_a_ceiling_of_zero():
    assert Cluster(queue("x", 0)).meter("x", "quota", "ceiling") == {"quota": 0, "ceiling": 0}


def test_each_row_counts_the_jobs_beneath_it():
    cluster = Cluster(queue("x", 4, "c"), queue("y", 4, "c"), m.local_queue("x", "x", "extra"))
    cluster.finish(cluster.running("x/done", 1))
    cluster.running("x/one", 1)
    cluster.running("y/two", 1)
    cluster.waiting("x/three", 9)
    cluster.waiting("x/four", 9, queue="extra")
    counts = {(q["namespace"], q["name"]): (q["running"], q["waiting"]) for q in cluster.report()["queues"]}
    assert counts == {
        (None, "c"): (2, 2),
        (None, "x"): (1, 2),
        (None, "y"): (1, 0),
        ("x", "main"): (1, 1),
        ("x", "extra"): (0, 1),
        ("y", "main"): (1, 0),
    }


@pytest.mark.parametrize("field", ["flavorsReservation", "flavorsUsage", "flavorUsage"])
def test_a_local_queue_shows_its_own_use_and_the_room_of_its_cluster_queue(field):
    cluster = Cluster(queue("x", 4, "c"), queue("y", 4, "c"))
    cluster.running("x/mine", 1)
    cluster.running("y/theirs", 2)
    cluster.change("LocalQueue", "main", status={field: m.reservation({"a": {"cpu": 1}})["flavorsReservation"]})
    meter = cluster.meter("main", "used", "quota", "available", "ceiling", **MAIN)
    assert meter == {"used": 1, "quota": None, "available": 5, "ceiling": 8}


def test_a_meter_shows_what_is_reserved_and_not_only_what_is_admitted():
    cluster = Cluster(queue("x", 4), hidden=[WORKLOADS])
    admitted = m.reservation({"a": {"cpu": 1}})["flavorsReservation"]
    cluster.change("ClusterQueue", "x", status=m.reservation({"a": {"cpu": 3}}) | {"flavorsUsage": admitted})
    assert cluster.meter("x", "used", "available") == {"used": 3, "available": 1}


def test_a_flavor_that_left_the_spec_is_shown_while_it_is_held():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 3, flavor="b")
    cluster.change("ClusterQueue", "x", status=m.reservation({"b": {"cpu": 3}}))
    fields = "used", "quota", "available", "ceiling"
    assert cluster.meter("x", *fields, flavor="b") == {"used": 3, "quota": 0, "available": 0, "ceiling": 0}
    assert cluster.meter("x", "used") == {"used": 0}


def test_quota_held_by_a_job_that_is_not_working_is_idle_in_every_row_above_it():
    cluster = Cluster(queue("x", 9, "c"), m.local_queue("x", "x", "extra"))
    cluster.running("x/working", 1)
    cluster.admit(m.job("x", "broken", {"cpu": 2}), "x", "a", "node-a", waiting="ImagePullBackOff")
    for name, cpu in (("main", 3), ("extra", 0)):
        cluster.change("LocalQueue", name, status=m.reservation({"a": {"cpu": cpu}}))
    idle = {q["name"]: q["resources"][0]["idle"] for q in cluster.report()["queues"]}
    assert idle == {"c": 2, "x": 2, "main": 2, "extra": 0}


def test_the_workloads_outweigh_a_status_that_lags_behind():
    cluster = with_waiter(queue("x", 4))
    cluster.change("ClusterQueue", "x", status=m.reservation({"a": {"cpu": 4}}))
    assert cluster.verdict("waiter") == STARTING


def from_a_file(cluster, tmp_path, name):
    """A file may leave Workloads out, so there a queue's status counts too."""
    report = ktop("status", "-f", cluster.dump(tmp_path / "dump.json"), "-o", "json").json
    return next(job for job in report["jobs"] if job["name"] == name)


@pytest.mark.parametrize(("reserved", "short", "unseen"), [(2, 1, False), (3, 1, False), (4, 2, True)])
def test_what_a_status_reports_beyond_the_workloads_in_sight_is_held_by_unseen_work(tmp_path, reserved, short, unseen):
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 3)
    cluster.waiting("x/waiter", 2)
    cluster.change("ClusterQueue", "x", status=m.reservation({"a": {"cpu": reserved}}))
    job = from_a_file(cluster, tmp_path, "waiter")
    assert (job["verdict"], job["cause"], job["holder_count"]) == (*WAITS_FOR_QUOTA, 1)
    assert (job["shortfall"][0]["amount"], "cannot see" in job["explanation"]) == (short, unseen)


def test_unseen_work_is_never_counted_on_as_a_victim(tmp_path):
    cluster = Cluster(queue("x", 4, preemption={"withinClusterQueue": "LowerPriority"}))
    cluster.waiting("x/waiter", 2, priority=9)
    cluster.change("ClusterQueue", "x", status=m.reservation({"a": {"cpu": 4}}))
    job = from_a_file(cluster, tmp_path, "waiter")
    assert (job["verdict"], job["cause"], job["holders"]) == (*WAITS_FOR_QUOTA, [])


@pytest.mark.parametrize(("hidden", "kind"), [(COHORTS, "Cohorts"), (FLAVORS, "ResourceFlavors")])
def test_no_verdict_is_computed_without_cohorts_or_flavors(hidden, kind):
    cluster = with_waiter(queue("x", 4, "c"), asks=5, hidden=[hidden])
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"]) == ("unknown", "unreadable", "kueue")
    assert f"depends on {kind}," in job["explanation"]


def test_a_queue_outside_any_cohort_needs_no_right_to_read_cohorts():
    assert with_waiter(queue("x", 4), asks=5, hidden=[COHORTS]).verdict("waiter") == ("never", "exceeds-quota")


@pytest.mark.parametrize(("hidden", "room"), [(COHORTS, None), (FLAVORS, 4)])
def test_a_queues_room_is_unknown_without_its_cohorts(hidden, room):
    cluster = Cluster(queue("x", 4, "c"), hidden=[hidden])
    cluster.change("LocalQueue", "main", status=m.reservation({"a": {"cpu": 0}}))
    assert cluster.meter("x", "quota", "available", "ceiling") == {"quota": 4, "available": room, "ceiling": room}
    assert cluster.meter("main", "available", "ceiling", **MAIN) == {"available": room, "ceiling": room}


@pytest.mark.parametrize(
    ("reason", "cause", "evidence", "words"),
    [
        ("ClusterQueueDoesNotExist", "queue-missing", "computed", "`x` does not exist"),
        ("ClusterQueueIsInactive", "queue-inactive", "reported", "Queue x cannot start jobs: in its own words"),
    ],
)
def test_a_local_queues_status_speaks_for_a_cluster_queue_that_cannot_be_read(reason, cause, evidence, words):
    cluster = with_waiter(queue("x", 4), hidden=[CLUSTER_QUEUES])
    cluster.change("LocalQueue", "main", status=inactive(cluster, reason, "in its own words"))
    assert_blocked(cluster, cause, words)
    assert (cluster.job("waiter")["evidence"], cluster.row("main", **MAIN)["state"]) == (evidence, "inactive")


@pytest.mark.parametrize(("gpus", "overpromised"), [(1000, False), (1001, True)])
def test_a_flavors_quota_is_compared_with_the_nodes_that_have_its_labels(tmp_path, gpus, overpromised):
    cluster = Cluster(queue("x", {"a": {"gpu": gpus}}))
    problems = ktop("problems", "-f", cluster.dump(tmp_path / "dump.json"), "-o", "json").json["problems"]
    assert len(problems) == overpromised


def test_the_local_queues_of_the_jobs_own_namespace_show_that_one_is_missing():
    cluster = Cluster(queue("x", 4))
    cluster.set_reach(LOCAL_QUEUES, namespaces=("x",))
    cluster.waiting("x/waiter", 1, queue="extra")
    assert_blocked(cluster, "queue-missing", "`extra` does not exist")


def test_a_meter_shows_what_kueue_says_is_reserved():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 1)
    cluster.change("ClusterQueue", "x", status=m.reservation({"a": {"cpu": 3}}))
    assert cluster.meter("x", "used") == {"used": 3}


def test_a_namespace_is_shown_with_the_queues_and_cohorts_above_it(tmp_path):
    cluster = Cluster(cohort("near", parent="top"), queue("x", 4, "near"), queue("y", 4))
    report = ktop("status", "-f", cluster.dump(tmp_path / "dump.json"), "-n", "x", "-o", "json").json
    assert {q["name"] for q in report["queues"]} == {"top", "near", "x", "main"}


def test_the_table_flags_a_resource_that_has_no_column_if_jobs_are_short_of_it(tmp_path):
    cluster = with_waiter(queue("x", {"a": {"cpu": 4, "pods": 0}}, "c"))
    assert "x pods!" in ktop("status", "-f", cluster.dump(tmp_path / "dump.json")).out


def test_a_local_queue_has_a_row_without_jobs_or_a_cluster_queue_in_sight():
    cluster = Cluster(queue("x", 4), hidden=[CLUSTER_QUEUES])
    assert rows(cluster) == {("LocalQueue", "main"): ("ClusterQueue", "x")}


def test_the_table_shows_a_local_queue_only_if_it_needs_attention(tmp_path):
    cluster = with_waiter(queue("x", {"a": {"cpu": 4, "pods": 0}}))
    assert "x/main" not in ktop("status", "-f", cluster.dump(tmp_path / "dump.json")).out
    cluster.change("LocalQueue", "main", {"stopPolicy": "Hold"})
    assert "x/main held pods!" in ktop("status", "-f", cluster.dump(tmp_path / "dump.json")).out


def test_a_job_that_names_no_queue_is_told_which_label_it_lacks():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 1, queue="")
    assert cluster.verdict("waiter") == ("blocked", "queue-missing")
    assert f"Label it {m.QUEUE_LABEL}=main." in cluster.explanation("waiter")


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("insufficient unused quota for cpu in flavor a, 2 more needed", "unknown"),
        ("insufficient quota for cpu in flavor a, request > maximum capacity (4 > 2)", "never"),
    ],
    ids=["within-reach", "beyond-reach"],
)
def test_kueues_message_can_show_that_a_dump_has_left_out_the_cohorts(said, verdict):
    cluster = Cluster(queue("x", 2, "all"))
    cluster.monitor.apply([SetState(objects.COHORTS, KindState("synced", assumed=True, none_in_file=True))])
    cluster.waiting("x/waiter", 4, said=said)
    cluster.waiting("x/untried", 4)
    assert [cluster.job(name)["verdict"] for name in ("waiter", "untried")] == [verdict, verdict]
