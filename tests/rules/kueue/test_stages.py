"""Where a Workload stands, and what it holds there: pkg/workload/workload.go and workload_controller.go."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    FLAVORS,
    STARTING,
    STUCK_FOR_QUOTA,
    WAITS_FOR_QUOTA,
    WORKLOADS,
    Cluster,
    pod_set,
    queue,
)

BACKOFF = ("starts", "backoff")
CHECKING = ("unknown", "admission-check")
STALLED = ("blocked", "stalled")


def used(cluster):
    return cluster.meter("x", "used")["used"]


def reserve(cluster, name, cpu):
    """Gives a waiting job its quota, without admitting it."""
    cluster.change_workload(name, status=m.admission("x", "a", {"cpu": cpu}, 1, rfc3339(cluster.now)))
    cluster.set_condition(name, "Admitted", "False", "UnsatisfiedChecks")


def test_an_admitted_job_runs_and_has_no_verdict():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 1, 3)
    job = cluster.job("holder")
    assert (job["state"], job["system"], job["queue"], job["verdict"]) == ("running", "kueue", "x", None)
    assert (job["position"], used(cluster)) == (None, 3)


def test_a_finished_workload_holds_nothing_though_its_admission_stays():
    cluster = Cluster(queue("x", 4))
    cluster.finish(cluster.running("x/done", 4))
    assert (used(cluster), cluster.job("done")["state"], cluster.job("done")["queue"]) == (0, "finished", "x")


def test_a_finished_job_whose_workload_lags_behind_keeps_nobody_waiting():
    cluster = Cluster(queue("x", 4))
    cluster.finish(cluster.running("x/done", 4))
    cluster.set_condition("done", "Finished", "False")
    cluster.running("x/holder", 1)
    cluster.waiting("x/fits", 3)
    cluster.waiting("x/short", 4)
    assert cluster.verdict("fits") == STARTING
    assert (cluster.short("short"), cluster.holders("short")) == ({("a", "cpu"): 1}, ["holder"])


def test_an_admission_without_quota_reserved_holds_nothing():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 4)
    reserve(cluster, "waiter", 4)
    cluster.set_condition("waiter", "QuotaReserved", "False", "Pending")
    assert (used(cluster), cluster.verdict("waiter")) == (0, STARTING)


def test_the_oldest_releases_say_everything_with_the_admitted_condition():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 3)
    cluster.change_workload("holder", status={"conditions": [cluster.condition("Admitted")]})
    cluster.waiting("x/waiter", 3)
    cluster.set_condition("waiter", "Admitted", "False", "Pending", "no room")
    assert (used(cluster), cluster.job("waiter")["message"]) == (3, "no room")


@pytest.mark.parametrize(
    ("wanted", "admitted", "reclaimable", "holds"),
    [(4, 4, 1, 6), (4, 4, 4, 0), (6, 4, 0, 8), (6, 4, 2, 8), (6, 4, 3, 6), (4, None, 0, 8), (4, None, 1, 6)],
)
def test_a_holder_gives_back_only_the_admitted_pods_that_it_no_longer_needs(wanted, admitted, reclaimable, holds):
    cluster = Cluster(queue("x", 8))
    cluster.running("x/holder", 2, 4)
    cluster.workload("holder")["status"]["admission"]["podSetAssignments"][0]["count"] = admitted
    cluster.change_pod_set("holder", count=wanted)
    if reclaimable:
        cluster.change_workload("holder", status={"reclaimablePods": [{"name": "main", "count": reclaimable}]})
    assert used(cluster) == holds


def test_each_pod_set_is_charged_to_the_flavor_that_it_was_given():
    cluster = Cluster(queue("x", {"a": 8, "b": 8}))
    cluster.running("x/holder", 1)
    cluster.workload("holder")["status"]["admission"]["podSetAssignments"] += [
        {"name": name, "count": 1, "flavors": {"cpu": flavor}, "resourceUsage": {"cpu": cpu}}
        for name, flavor, cpu in (("second", "a", "2"), ("third", "b", "4"))
    ]
    cluster.add_pod_sets("holder", pod_set("second", 2), pod_set("third", 4))
    assert (used(cluster), cluster.meter("x", "used", flavor="b")) == (3, {"used": 4})


def test_a_holder_stays_charged_where_it_was_admitted_while_waiters_follow_the_local_queue():
    cluster = Cluster(queue("x", 4), queue("y", 4))
    cluster.running("x/holder", 4)
    cluster.finish(cluster.running("x/done", 1))
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == WAITS_FOR_QUOTA
    cluster.add(m.local_queue("x", "y"))
    assert [cluster.job(name)["queue"] for name in ("holder", "done", "waiter")] == ["x", "x", "y"]
    assert (used(cluster), cluster.verdict("waiter")) == (4, STARTING)


def test_a_deactivated_workload_is_blocked_and_out_of_line_until_it_is_resumed():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/paused", 4)
    cluster.waiting("x/next", 4)
    cluster.change_workload("paused", {"active": False})
    job = cluster.job("paused")
    assert (job["verdict"], job["cause"], job["decided_by"]) == ("blocked", "deactivated", "kueue")
    assert job["explanation"].startswith("It is suspended")
    assert (cluster.starting(), cluster.positions()) == ({"next"}, {"paused": None, "next": 1})
    cluster.change_workload("paused", {"active": True})
    assert (cluster.starting(), cluster.positions()) == ({"paused"}, {"paused": 1, "next": 2})


@pytest.mark.parametrize(
    ("message", "opening"),
    [
        ("The workload is deactivated", "It is suspended"),
        ("The workload is deactivated due to exceeding the maximum execution time", "The workload is deactivated due"),
        ("Previously: The workload is deactivated due to AdmissionCheck", "The workload is deactivated due"),
    ],
)
def test_a_workload_that_kueue_deactivated_says_why(message, opening):
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/paused", 4)
    cluster.change_workload("paused", {"active": False})
    cluster.set_condition("paused", "Evicted", "True", "Deactivated", message)
    assert cluster.explanation("paused").startswith(opening)


def test_never_outranks_being_deactivated():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/huge", 5)
    cluster.change_workload("huge", {"active": False})
    assert cluster.job("huge")["verdict"] == "never"


def test_a_workload_that_awaits_its_checks_holds_quota_and_names_those_not_ready():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/checked", 4)
    reserve(cluster, "checked", 4)
    states = {"budget": "Pending", "quota": "Ready", "provision": "Pending"}
    checks = [{"name": name, "state": state} for name, state in states.items()]
    cluster.change_workload("checked", status={"admissionChecks": checks})
    cluster.waiting("x/waiter", 1)
    job = cluster.job("checked")
    assert (job["verdict"], job["cause"], job["decided_by"], job["position"]) == (*CHECKING, "kueue", None)
    assert job["explanation"] == "Has its quota, and waits for the check budget. It also waits for the check provision."
    assert (cluster.verdict("waiter"), cluster.holders("waiter")) == (WAITS_FOR_QUOTA, ["checked"])


def test_a_reservation_outlasts_a_lowered_quota():
    cluster = Cluster(queue("x", 1))
    cluster.waiting("x/checked", 4)
    reserve(cluster, "checked", 4)
    assert cluster.verdict("checked") == CHECKING


@pytest.mark.parametrize(
    "condition",
    [
        ("QuotaReserved", "False", "OnHold"),
        ("QuotaReserved", "False", "AdmissionGated"),
        ("WaitingForReplacementPods", "True"),
    ],
)
def test_a_held_workload_is_out_of_line(condition):
    cluster = Cluster(queue("x", 4, strict=True))
    cluster.waiting("x/held", 4)
    cluster.waiting("x/next", 4)
    cluster.set_condition("held", *condition)
    assert (cluster.verdict("held"), cluster.job("held")["decided_by"]) == (CHECKING, "kueue")
    assert (cluster.starting(), cluster.positions()) == ({"next"}, {"held": None, "next": 1})


def test_a_gated_workload_names_its_gate():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/held", 4)
    cluster.set_condition("held", "QuotaReserved", "False", "AdmissionGated", "Admission is gated by: example.com/hr")
    assert "example.com/hr" in cluster.explanation("held")


def test_an_evicted_workload_holds_its_quota_until_its_pods_have_stopped():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/evicted", 4)
    reserve(cluster, "evicted", 4)
    cluster.set_condition("evicted", "Admitted")
    cluster.set_condition("evicted", "Evicted", "True", "Preempted")
    job = cluster.job("evicted")
    assert (job["verdict"], job["cause"], job["decided_by"], used(cluster)) == (*BACKOFF, "kueue", 4)
    assert "its old pods are stopping." in job["explanation"]


def test_an_earlier_eviction_does_not_stop_a_workload_that_was_admitted_again():
    cluster = Cluster(queue("x", 4))
    cluster.serving("x/server", 4)
    cluster.set_condition("server", "Evicted", "False", "QuotaReserved", "Previously: Preempted to accommodate")
    cluster.waiting("x/waiter", 1)
    assert (cluster.job("server")["state"], cluster.verdict("waiter")) == ("running", STUCK_FOR_QUOTA)


def test_an_evicted_job_has_waited_since_its_eviction():
    cluster = Cluster(queue("x", 4))
    for name, reason in (("preempted", "Preempted"), ("timed-out", "PodsReadyTimeout")):
        cluster.waiting(f"x/{name}", 4)
        cluster.now += 100
        cluster.set_condition(name, "Evicted", "True", reason)
        assert cluster.job(name)["since"] == rfc3339(cluster.now)


@pytest.mark.parametrize(
    ("status", "reason", "verdict", "position"),
    [
        ("False", "PodsReadyTimeout", BACKOFF, None),
        ("False", "AdmissionCheck", BACKOFF, None),
        ("True", "BackoffFinished", STARTING, 1),
        ("True", "Preempted", STARTING, 1),
    ],
)
def test_a_workload_backs_off_until_it_is_requeued(status, reason, verdict, position):
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 4)
    cluster.set_condition("waiter", "Requeued", status, reason)
    assert (cluster.verdict("waiter"), cluster.job("waiter")["position"]) == (verdict, position)


def back_off(cluster, name, seconds):
    cluster.change_workload(name, status={"requeueState": {"count": 1, "requeueAt": rfc3339(cluster.now + seconds)}})


def test_each_backoff_ends_at_its_own_time():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/sooner", 1)
    cluster.waiting("x/later", 1)
    back_off(cluster, "sooner", 60)
    back_off(cluster, "later", 120)
    assert "try again in 2 minutes" in cluster.explanation("later")
    cluster.now += 60
    assert cluster.starting() == {"sooner"}
    cluster.now += 60
    assert cluster.starting() == {"sooner", "later"}


def test_a_backoff_does_not_hide_that_a_job_is_stuck():
    cluster = Cluster(queue("x", 4))
    cluster.serving("x/server", 4)
    cluster.waiting("x/waiter", 1)
    back_off(cluster, "waiter", 60)
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA


def end_a_backoff(cluster):
    back_off(cluster, "waiter", 0)


def admit_another(cluster):
    cluster.running("x/other", 1)


def finish_another(cluster):
    cluster.finish(cluster.find("Job", "holder"))


def write_the_queues_status(cluster):
    cluster.find("ClusterQueue", "x")["metadata"]["managedFields"] = [{"time": rfc3339(cluster.now)}]
    cluster.change("ClusterQueue", "x")


@pytest.mark.parametrize("movement", [end_a_backoff, admit_another, finish_another, write_the_queues_status])
def test_kueue_is_taken_for_down_five_minutes_after_the_last_movement(movement):
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 1)
    cluster.waiting("x/waiter", 1)
    cluster.now += 1000
    movement(cluster)
    cluster.now += 299
    assert cluster.verdict("waiter") == STARTING
    cluster.now += 1
    assert (cluster.verdict("waiter"), cluster.job("waiter")["decided_by"]) == (STALLED, "kueue")


def test_a_job_is_not_stalled_while_kueue_waits_for_anothers_pods():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 1)
    cluster.waiting("x/waiter", 1, said="waiting for all admitted workloads to be in PodsReady condition")
    cluster.now += 1000
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"]) == ("starts", "behind", "kueue")
    assert "waits for another job's pods to be ready." in job["explanation"]


def test_an_old_refusal_does_not_outweigh_room_that_is_free_now():
    cluster = Cluster(queue("x", 4))
    said = "insufficient unused quota for cpu in flavor a, 1 more needed"
    holder = cluster.running("x/holder", 4)
    cluster.waiting("x/waiter", 1, said=said)
    cluster.now += 10
    cluster.finish(holder)
    assert (cluster.verdict("waiter"), cluster.job("waiter")["message"]) == (STARTING, said)


def test_a_topology_refusal_is_not_taken_for_room():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 1, 2, said='topology "racks" allows to fit only 1 out of 2 pod(s)')
    assert cluster.job("waiter")["verdict"] == "unknown"
    assert "on topology" in cluster.explanation("waiter")


def second_workload(cluster, owner, name, **options):
    workload = m.workload(owner, **options)
    workload["metadata"]["name"] = f"{name}-wl"
    cluster.now += 1
    return cluster.add(workload)


def test_a_finished_workload_does_not_speak_for_a_job_that_has_a_newer_one():
    cluster = Cluster(queue("x", 4), queue("y", 4))
    owner = cluster.waiting("x/waiter", 4)
    cluster.change_workload("waiter", status=m.admission("y", "a", {"cpu": 4}, 1, rfc3339(cluster.now)))
    cluster.set_condition("waiter", "Finished", "True", "OutOfSync")
    second_workload(cluster, owner, "fresh")
    assert (cluster.verdict("waiter"), cluster.job("waiter")["queue"]) == (STARTING, "x")
    assert cluster.row("y")["waiting"] == 0


def test_a_job_with_several_waiting_workloads_stands_where_its_first_does():
    cluster = Cluster(queue("x", 4))
    owner = cluster.waiting("x/waiter", 4)
    cluster.waiting("x/other", 4)
    second_workload(cluster, owner, "urgent", priority=1)
    assert (cluster.starting(), cluster.positions()) == ({"waiter"}, {"waiter": 1, "other": 3})


def test_a_service_with_one_replica_admitted_is_not_its_own_holder():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 2)
    owner = cluster.serving("x/server", 2)
    cluster.change("StatefulSet", "server", {"replicas": 2})
    second_workload(cluster, owner, "replica", count=1)
    assert (cluster.verdict("server"), cluster.holders("server")) == (WAITS_FOR_QUOTA, ["holder"])


def test_a_job_with_workloads_in_two_trees_is_charged_to_each():
    cluster = Cluster(queue("x", 4), queue("y", 1), m.local_queue("x", "y", "other"))
    owner = cluster.serving("x/server", 2)
    cluster.change("StatefulSet", "server", {"replicas": 2})
    second_workload(cluster, owner, "replica", queue="other", count=1)
    assert (used(cluster), cluster.verdict("server")) == (2, ("never", "exceeds-quota"))


def unseen_owner(cluster, name="custom"):
    """A job of a kind that ktop does not watch, known only through its Workload."""
    owner = m.job("x", name, {"cpu": 2}, 3) | {"apiVersion": "example.com/v1", "kind": "Experiment"}
    owner["metadata"]["uid"] = f"uid-{name}"
    return cluster.add(m.workload(owner))


def test_a_job_of_an_unknown_kind_takes_its_size_from_its_workload():
    cluster = Cluster(queue("x", 6))
    unseen_owner(cluster)
    job = cluster.job("custom")
    assert (job["kind"], job["requests"], cluster.verdict("custom")) == ("Experiment", {"cpu": 6}, STARTING)


@pytest.mark.parametrize(
    ("reason", "outcome"), [("Succeeded", "succeeded"), ("Failed", "failed"), ("FailedToStart", "failed")]
)
def test_a_job_of_an_unknown_kind_ends_as_its_workload_says(reason, outcome):
    cluster = Cluster(queue("x", 6))
    unseen_owner(cluster)
    cluster.now += 50
    cluster.set_condition("custom", "QuotaReserved")
    cluster.now += 50
    cluster.set_condition("custom", "Finished", "True", reason)
    job = cluster.job("custom")
    assert (job["state"], job["outcome"], job["since"]) == ("finished", outcome, rfc3339(cluster.now))


def test_a_pod_group_is_named_by_its_workload_when_its_pods_cannot_be_read():
    cluster = Cluster(queue("x", 6), hidden=["pods"])
    workload = unseen_owner(cluster)
    workload["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": "p0", "uid": "uid-p0"}]
    workload["metadata"]["annotations"] = {"kueue.x-k8s.io/is-group-workload": "true"}
    cluster.add(workload)
    job = cluster.job("custom-wl")
    assert (job["group"], job["kind"], job["uid"]) == ("kueue.x-k8s.io", "PodGroup", "uid-p0")


def labelled(queue_name="main", suspend=True):
    return m.job("x", "fresh", {"cpu": 1}, labels={m.QUEUE_LABEL: queue_name}, spec={"suspend": suspend})


def test_a_labelled_job_waits_for_kueue_to_make_its_workload():
    cluster = Cluster(queue("x", 4), labelled())
    job = cluster.job("fresh")
    assert (job["verdict"], job["cause"], job["decided_by"], job["queue"]) == (*STARTING, "kueue", "x")
    cluster.now += 300
    assert cluster.verdict("fresh") == STALLED
    assert "(it has no Workload)" in cluster.explanation("fresh")


def test_a_labelled_job_that_names_a_missing_queue_is_blocked_before_it_has_a_workload():
    cluster = Cluster(queue("x", 4), labelled("nowhere"))
    job = cluster.job("fresh")
    assert (job["verdict"], job["cause"], job["system"], job["queue"]) == ("blocked", "queue-missing", "kueue", None)


def test_a_labelled_job_is_unknown_if_workloads_cannot_be_read():
    cluster = Cluster(queue("x", 4), labelled(), hidden=[WORKLOADS])
    job = cluster.job("fresh")
    assert (job["verdict"], job["cause"], job["decided_by"]) == ("unknown", "unreadable", "kueue")
    assert "depends on Workloads," in job["explanation"]


def test_a_labelled_job_that_is_not_suspended_does_not_wait_for_kueue():
    cluster = Cluster(queue("x", 4), labelled(suspend=False), hidden=[WORKLOADS])
    assert cluster.verdict("fresh") == STARTING
    assert cluster.job("fresh")["decided_by"] != "kueue"


@pytest.mark.parametrize(("gate", "decided_by"), [("kueue.x-k8s.io/admission", "kueue"), ("example.com/hold", None)])
def test_a_labelled_pod_waits_for_kueue_behind_kueues_gate(gate, decided_by):
    spec = m.template("pod", {"cpu": 1}, schedulingGates=[{"name": gate}])["spec"]
    cluster = Cluster(queue("x", 4), m.obj("v1", "Pod", "gated", "x", {m.QUEUE_LABEL: "main"}, spec=spec))
    assert cluster.job("gated")["decided_by"] == decided_by


TAINT = {"key": "spot", "effect": "NoSchedule"}


def with_tainted_nodes(**options):
    cluster = Cluster(queue("x", 4), **options)
    for name in "abc":
        cluster.change("Node", f"node-{name}", {"taints": [TAINT]})
    return cluster


def test_admission_adds_the_flavors_tolerations_to_a_job_that_has_no_workload_yet():
    cluster = with_tainted_nodes()
    cluster.add(labelled())
    assert cluster.verdict("fresh") == ("never", "nodes")
    for name, key in (("a", "spot"), ("b", "other")):
        cluster.change("ResourceFlavor", name, {"tolerations": [{"key": key, "operator": "Exists"}]})
    assert cluster.verdict("fresh") == STARTING


def test_flavors_that_cannot_be_read_may_tolerate_any_taint():
    cluster = with_tainted_nodes(hidden=[FLAVORS])
    cluster.waiting("x/waiter", 1)
    assert cluster.job("waiter")["verdict"] == "unknown"


def test_a_labelled_job_counts_as_waiting_in_its_queue():
    assert Cluster(queue("x", 4), labelled()).row("x")["waiting"] == 1


def test_the_workloads_of_the_jobs_own_namespace_show_that_it_has_none():
    cluster = Cluster(queue("x", 4), labelled())
    cluster.set_reach(WORKLOADS, namespaces=("x",))
    assert cluster.verdict("fresh") == STARTING


def test_the_queue_label_means_nothing_where_kueue_is_not_installed():
    cluster = Cluster(labelled())
    cluster.set_reach(WORKLOADS, "absent")
    assert (cluster.verdict("fresh"), cluster.job("fresh")["system"]) == (("blocked", "deactivated"), None)


def test_a_workload_that_has_lost_its_quota_follows_its_local_queue_again():
    cluster = Cluster(queue("x", 4), queue("y", 4))
    cluster.waiting("x/waiter", 4)
    cluster.change_workload("waiter", status=m.admission("y", "a", {"cpu": 4}, 1, rfc3339(cluster.now)))
    cluster.set_condition("waiter", "QuotaReserved", "False", "Pending")
    assert cluster.job("waiter")["queue"] == "x"


def test_the_message_of_a_reservation_is_no_refusal():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/checked", 4)
    reserve(cluster, "checked", 4)
    cluster.set_condition("checked", "QuotaReserved", "True", "QuotaReserved", "Quota reserved in ClusterQueue x")
    assert cluster.job("checked")["message"] is None


def test_a_job_shows_the_refusal_of_the_workload_that_still_waits():
    cluster = Cluster(queue("x", 2))
    owner = cluster.serving("x/server", 2)
    cluster.change("StatefulSet", "server", {"replicas": 2})
    second_workload(cluster, owner, "replica", count=1)
    cluster.set_condition("replica", "QuotaReserved", "False", "Pending", "no room")
    assert cluster.job("server")["message"] == "no room"


def test_a_job_gives_back_all_of_its_workloads_when_it_ends():
    cluster = Cluster(queue("x", 4))
    second_workload(cluster, cluster.running("x/holder", 2), "slice")
    cluster.change_workload("slice", status=m.admission("x", "a", {"cpu": 2}, 1, rfc3339(cluster.now)))
    cluster.waiting("x/waiter", 4)
    assert (cluster.verdict("waiter"), cluster.holders("waiter")) == (WAITS_FOR_QUOTA, ["holder"])
    assert "holder (4 CPU" in cluster.explanation("waiter")


def test_of_several_finished_workloads_the_last_tells_how_and_where_the_job_ended():
    cluster = Cluster(queue("x", 6, "c"), queue("y", 6, "c"))
    first = unseen_owner(cluster)
    cluster.now += 1
    cluster.add(first | {"metadata": {**first["metadata"], "name": "retry-wl", "uid": "uid-retry"}})
    for name, target, reason in (("custom", "x", "Failed"), ("retry", "y", "Succeeded")):
        cluster.change_workload(name, status=m.admission(target, "a", {"cpu": 6}, 3, rfc3339(cluster.now)))
        cluster.set_condition(name, "Finished", "True", reason)
    assert (cluster.job("custom")["outcome"], cluster.job("custom")["queue"]) == ("succeeded", "y")


def test_a_finished_condition_that_is_false_ends_nothing():
    cluster = Cluster(queue("x", 6))
    unseen_owner(cluster)
    cluster.set_condition("custom", "Finished", "False")
    assert cluster.job("custom")["state"] == "waiting"


@pytest.mark.parametrize("tags", ["labels", "annotations"])
def test_pods_that_name_the_same_group_in_a_namespace_are_one_job(tags):
    cluster = Cluster()
    for namespace, name in (("x", "one"), ("x", "two"), ("y", "three")):
        pod = m.obj("v1", "Pod", name, namespace, spec=m.template("pod", {"cpu": 1})["spec"])
        pod["metadata"][tags] = {"kueue.x-k8s.io/pod-group-name": "team"}
        cluster.add(pod)
    jobs = cluster.report()["jobs"]
    assert {(job["group"], job["kind"], job["name"]) for job in jobs} == {("kueue.x-k8s.io", "PodGroup", "team")}
    assert {job["namespace"]: job["requests"] for job in jobs} == {"x": {"cpu": 2}, "y": {"cpu": 1}}


@pytest.mark.parametrize("has_workload", [True, False])
def test_a_job_that_is_past_admission_gains_no_tolerations_from_other_flavors(has_workload):
    cluster = with_tainted_nodes()
    cluster.change("ResourceFlavor", "b", {"tolerations": [{"key": "spot", "operator": "Exists"}]})
    job = cluster.add(labelled(suspend=False))
    if has_workload:
        cluster.add(m.workload(job) | {"status": m.admission("x", "a", {"cpu": 1}, 1, rfc3339(cluster.now))})
    assert cluster.verdict("fresh") == ("never", "nodes")


def test_a_workload_and_its_admitted_variant_hold_quota_once():
    cluster = Cluster(queue("x", 8))
    cluster.serving("x/holder", 4)
    parent = cluster.workload("holder")
    cluster.add(m.obj(m.KUEUE, "Workload", "variant", "x", owner=parent, spec=parent["spec"], status=parent["status"]))
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(
    ("total", "verdict"), [("1", "starts"), ("2", "blocked"), pytest.param("9" * 5000, "starts", id="no count")]
)
def test_a_pod_group_gets_no_workload_until_it_has_all_its_pods(total, verdict):
    spec = m.template("group", {"cpu": 1}, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])["spec"]
    pod = m.obj("v1", "Pod", "first", "x", {m.QUEUE_LABEL: "main", "kueue.x-k8s.io/pod-group-name": "group"}, spec=spec)
    pod["metadata"]["annotations"] = {"kueue.x-k8s.io/pod-group-total-count": total}
    assert Cluster(queue("x", 8), pod).job("group")["verdict"] == verdict
