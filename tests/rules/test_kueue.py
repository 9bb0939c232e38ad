import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.lab.world import World


def kueue(*queues, hidden=()):
    world = World(m.node("big", {"cpu": 1000, "gpu": 64}), m.flavor("a"), m.flavor("b"), hidden=hidden)
    for queue in queues:
        name = world.add(queue)["metadata"]["name"]
        world.add(m.namespace(name), m.local_queue(name, name))
    return world


def test_borrowing_and_lending_limits():
    world = kueue(
        m.cluster_queue("x", {"a": {"cpu": (10, 4)}}, "c"), m.cluster_queue("y", {"a": {"cpu": (10, None, 6)}}, "c")
    )
    world.admit(m.job("x", "x-holder", {"cpu": 8}), "x", "a")
    world.admit(m.job("y", "y-holder", {"cpu": 7}), "y", "a")
    world.submit(m.job("x", "seven", {"cpu": 7}))
    world.submit(m.job("x", "fifteen", {"cpu": 15}))
    meters = {
        q["name"]: (q["resources"][0]["available"], q["resources"][0]["ceiling"])
        for q in world.report()["queues"]
        if q["kind"] == "ClusterQueue"
    }
    assert meters == {"x": (5, 14), "y": (5, 20)}
    assert world.job("seven")["shortfall"] == [{"resource": "cpu", "flavor": "a", "amount": 2}]
    assert (world.verdict("seven"), world.verdict("fifteen")) == (("starts", "quota"), ("never", "exceeds-quota"))


@pytest.mark.parametrize(
    ("preemption", "priority", "verdict"),
    [
        ({}, 5, ("stuck", "quota")),
        ({"withinClusterQueue": "LowerPriority"}, 0, ("stuck", "quota")),
        ({"withinClusterQueue": "LowerPriority"}, 5, ("starts", "preempting")),
    ],
)
def test_a_service_leaves_only_if_it_may_be_preempted(preemption, priority, verdict):
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}, preemption=preemption))
    world.admit(m.service("x", "server", {"cpu": 4}), "x", "a")
    world.submit(m.job("x", "waiter", {"cpu": 1}), priority=priority)
    assert world.verdict("waiter") == verdict


def test_flavors_are_not_pooled_and_any_combination_spares_it_from_never():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 8}, "b": {"cpu": 4}}))
    world.submit(m.job("x", "pooled", {"cpu": 5}, 2))
    world.submit(m.job("x", "unlucky-order", {"cpu": 4}))
    workload = world.find("Workload", "unlucky-order-wl")
    workload["spec"]["podSets"].append({"name": "second", "count": 1, "template": m.template("u", {"cpu": 8})})
    world.add(workload)
    assert world.verdict("pooled") == ("never", "exceeds-quota")
    assert world.job("unlucky-order")["verdict"] != "never"


def test_what_would_help():
    world = kueue(m.cluster_queue("x", {"a": {"gpu": 8}}))
    world.admit(m.job("x", "holder", {"gpu": 2}), "x", "a")
    world.submit(m.job("x", "wide", {"gpu": 2}, 4))
    world.submit(m.job("x", "typo", {"gpu": 1}), queue="mian")
    assert "fits now with 3 pods instead of 4" in world.job("wide")["explanation"]
    assert world.job("typo")["explanation"] == "Queue `mian` does not exist; did you mean `main`?"


def test_a_strict_head_that_cannot_start_sets_room_aside_from_the_whole_cohort():
    world = kueue(
        m.cluster_queue("x", {"a": {"cpu": 8}}, "c", queueingStrategy="StrictFIFO"),
        m.cluster_queue("y", {"a": {"cpu": 0}}, "c"),
    )
    world.admit(m.service("x", "server", {"cpu": 4}), "x", "a")
    world.submit(m.job("x", "head", {"cpu": 6}))
    world.submit(m.job("y", "guest", {"cpu": 2}))
    assert (world.verdict("head"), world.verdict("guest")) == (("stuck", "quota"), ("stuck", "behind"))
    assert "x/head" in world.job("guest")["explanation"]


def test_a_holder_that_cannot_run_is_marked_and_never_leaves():
    world = kueue(m.cluster_queue("x", {"a": {"gpu": 100}}))
    world.admit(m.job("x", "too-wide", {"gpu": 99}), "x", "a", node=None)
    world.submit(m.job("x", "waiter", {"gpu": 2}))
    assert (world.verdict("too-wide"), world.job("too-wide")["idle"]) == (("never", "nodes"), True)
    assert world.verdict("waiter") == ("stuck", "quota")
    assert world.report()["queues"][0]["resources"][0]["idle"] == 99


def test_reclaimed_pods_give_their_quota_back():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    world.admit(m.job("x", "holder", {"cpu": 1}, 4), "x", "a")
    workload = world.find("Workload", "holder-wl")
    workload["status"]["reclaimablePods"] = [{"name": "main", "count": 3}]
    world.add(workload)
    world.submit(m.job("x", "waiter", {"cpu": 3}))
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_job_that_fits_for_five_minutes_is_stalled_counting_from_when_the_room_came():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    holder = world.admit(m.job("x", "holder", {"cpu": 4}), "x", "a")
    world.submit(m.job("x", "waiter", {"cpu": 4}))
    world.now += 3600
    assert world.verdict("waiter") == ("starts", "quota")
    world.remove(holder, *world.children(holder))
    assert world.verdict("waiter") == ("starts", "starting")
    world.now += 301
    assert world.verdict("waiter") == ("blocked", "stalled")


def test_backoff_ends_with_its_timer():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    world.submit(m.job("x", "waiter", {"cpu": 1}))
    world.add(
        world.find("Workload", "waiter-wl") | {"status": {"requeueState": {"requeueAt": rfc3339(world.now + 60)}}}
    )
    assert world.verdict("waiter") == ("starts", "backoff")
    world.now += 61
    assert world.verdict("waiter") == ("starts", "starting")


def test_what_is_not_modelled_is_unknown_and_keeps_the_message():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    world.submit(m.job("x", "waiter", {"cpu": 1}, resourceClaims=[{"name": "gpu"}]), said="in its own words")
    job = world.job("waiter")
    assert (job["verdict"], job["cause"], job["message"]) == ("unknown", "unmodelled", "in its own words")
    assert "dynamic resource" in job["explanation"]


def test_the_configuration_can_exclude_and_transform_resources():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    world.add(m.node("mig", {"example.com/scratch": 9, "example.com/slice": 9}))
    world.submit(m.job("x", "waiter", {"example.com/scratch": 1, "example.com/slice": 3}))
    assert world.verdict("waiter") == ("unknown", "resource-not-covered")
    rules = (
        "resources: {excludeResourcePrefixes: [example.com/scr], transformations: "
        "[{input: example.com/slice, strategy: Replace, outputs: {cpu: 2}}]}"
    )
    world.add(
        m.obj("v1", "ConfigMap", "kueue-manager-config", "kueue-system", data={"controller_manager_config.yaml": rules})
    )
    assert world.job("waiter")["shortfall"] == [{"resource": "cpu", "flavor": "a", "amount": 2}]


def test_a_flavors_toleration_spares_a_waiter_from_the_nodes_taint():
    taint = {"key": "spot", "effect": "NoSchedule"}
    world = World(
        m.node("n", {"cpu": 8}, taints=[taint]), m.flavor("a", tolerations=[{"key": "spot", "operator": "Exists"}])
    )
    world.add(m.cluster_queue("x", {"a": {"cpu": 4}}), m.local_queue("x", "x"))
    world.submit(m.job("x", "waiter", {"cpu": 1}))
    assert world.verdict("waiter") == ("starts", "starting")


@pytest.mark.parametrize(
    ("flavors", "pod_set", "verdict"), [("ab", {}, "never"), ("a", {}, "unknown"), ("ab", {"minCount": 1}, "unknown")]
)
def test_a_message_proves_never_only_if_it_refuses_every_flavor(flavors, pod_set, verdict):
    world = kueue(hidden=["clusterqueues.kueue.x-k8s.io"])
    world.add(m.local_queue("x", "x") | {"status": m.reservation({"a": {"cpu": 0}, "b": {"cpu": 0}})})
    said = ", ".join(f"insufficient quota for cpu in flavor {f}, request > maximum capacity (10 > 8)" for f in flavors)
    world.submit(m.job("x", "waiter", {"cpu": 5}, 2), said=said, **pod_set)
    assert (world.job("waiter")["verdict"], world.job("waiter")["evidence"]) == (verdict, "reported")
    assert world.report()["queues"][0]["resources"][0]["ceiling"] == 8


def test_a_job_for_another_cluster_is_not_judged_by_these_nodes():
    world = kueue(m.cluster_queue("x", {"a": {"gpu": 100}}))
    world.submit(m.job("x", "remote", {"gpu": 99}, spec={"managedBy": "kueue.x-k8s.io/multikueue"}))
    world.submit(m.job("x", "local", {"gpu": 99}))
    assert [world.job(name)["verdict"] for name in ("remote", "local")] == ["starts", "never"]
