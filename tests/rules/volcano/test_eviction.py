"""Preempt and reclaim, which may take room from a job that would never give it back."""

import json

import pytest

from ktop.kube.meta import rfc3339
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.nodes.cluster import priority_class
from tests.rules.volcano.cluster import HIERARCHY, Volcano, config, guarantee, one_queue, queue, siblings

PREEMPT, RECLAIM = "enqueue, allocate, preempt", "enqueue, allocate, reclaim"
QUEUE_PLUGIN_DECIDES = ({"name": "gang", "enableReclaimable": False},)


def behind_a_service(settings, cpu=4, priority="high", pods=1, **cluster):
    """The service's five pods fill the queue."""
    world = one_queue(priority_class("high", 100), **cluster)
    world.add(settings)
    world.server("api", "q", {"cpu": 2}, pods=5)
    world.vcjob("urgent", "q", {"cpu": cpu}, "Inqueue", pods=pods, priorityClassName=priority)
    return world


def change_pods(world, kind, name, change):
    for pod in world.children(world.find(kind, name)):
        if pod["kind"] == "Pod":
            change(pod)
            world.add(pod)


@pytest.mark.parametrize(
    ("action", "priority", "verdict"),
    [
        ("backfill", "high", "stuck"),
        ("preempt", "high", "starts"),
        ("preempt", "", "stuck"),
        ("reclaim", "high", "stuck"),
        ("gangpreempt", "high", "unknown"),
    ],
)
def test_only_preempt_lets_a_job_past_a_service_and_only_one_of_lower_priority(action, priority, verdict):
    world = behind_a_service(config("capacity", actions=f"enqueue, allocate, {action}"), priority=priority)
    assert world.job("urgent")["verdict"] == verdict


def test_a_service_loses_only_as_many_pods_as_are_needed():
    world = behind_a_service(config("capacity", actions=PREEMPT), cpu=3)
    assert (world.verdict("urgent"), world.shortfall("urgent")) == (("starts", "preempting"), {"cpu": 3})
    assert "Volcano evicts 2 pods of api to make room for it in q." in world.explanation("urgent")


@pytest.mark.parametrize(
    ("protects", "cpu", "verdict"), [(True, 8, "starts"), (True, 9, "stuck"), (False, 9, "starts")]
)
def test_the_gang_plugin_spares_a_victims_minimum_if_it_has_a_say(protects, cpu, verdict):
    first = ("priority", {"name": "gang", "enablePreemptable": protects})
    world = behind_a_service(config("capacity", actions=PREEMPT, first=first), cpu)
    assert world.job("urgent")["verdict"] == verdict


@pytest.mark.parametrize(("cpu", "verdict"), [(4, "starts"), (5, "stuck")])
def test_a_later_tier_decides_when_the_first_finds_no_victim_and_drf_takes_only_from_a_larger_job(cpu, verdict):
    world = behind_a_service(config("drf", "capacity", actions=PREEMPT), cpu, priority="")
    assert world.job("urgent")["verdict"] == verdict


@pytest.mark.parametrize(
    ("kind", "name", "change"),
    [
        ("StatefulSet", "api", lambda pod: pod["metadata"]["annotations"].update({"volcano.sh/preemptable": "false"})),
        ("StatefulSet", "api", lambda pod: pod["spec"].update(priorityClassName="system-node-critical")),
        ("Job", "urgent", lambda pod: pod["spec"].update(preemptionPolicy="Never")),
    ],
    ids=["not preemptable", "critical", "never preempts"],
)
def test_a_pod_may_be_exempt_from_eviction_or_decline_to_evict(kind, name, change):
    world = behind_a_service(config("capacity", actions=PREEMPT))
    change_pods(world, kind, name, change)
    assert world.job("urgent")["verdict"] == "stuck"


def test_a_job_that_is_not_let_into_the_queue_evicts_nobody():
    world = one_queue(priority_class("high", 100))
    world.add(config("capacity", actions=PREEMPT))
    world.server("api", "q", {"cpu": 8})
    world.vcjob("urgent", "q", {"cpu": 4}, priorityClassName="high")
    assert world.verdict("urgent") == ("stuck", "quota")


@pytest.mark.parametrize(("is_bare", "minutes"), [(False, 40), (True, 10)])
def test_in_an_estimate_a_preempted_job_starts_again_and_a_bare_pod_is_gone(is_bare, minutes):
    world = one_queue(priority_class("high", 100))
    world.add(config("capacity", actions=PREEMPT))
    if is_bare:
        world.timed("victim", "q", {"cpu": 10}, 30, "Running")
    else:
        job = world.batch_job("victim", {"cpu": 10}, ["big"], minutes=30, schedulerName="volcano")
        world.pod_group(job, "q", job["spec"]["template"], "Running", 1)
    world.timed("urgent", "q", {"cpu": 10}, 10, "Inqueue", priorityClassName="high")
    world.now += 1
    world.vcjob("last", "q", {"cpu": 10})
    assert world.start_minutes()["last"] == minutes


def sharing_a_node(settings, greedy=None, owed=None, cpu=4, **service):
    """Another queue's service fills the node."""
    queues = queue("greedy", **greedy or {}), queue("owed", **owed or {})
    world = Volcano(settings, queue("root"), *queues, node={"cpu": 10})
    world.server("api", "greedy", **service or {"asks": {"cpu": 2}, "pods": 5})
    world.vcjob("waiter", "owed", {"cpu": cpu}, "Inqueue")
    return world


@pytest.mark.parametrize(
    ("actions", "reclaimable", "cpu", "outcome"),
    [
        (RECLAIM, True, 4, ("starts", "preempting")),
        (RECLAIM, False, 4, ("stuck", "nodes")),
        (PREEMPT, True, 4, ("stuck", "nodes")),
        (RECLAIM, True, 6, ("stuck", "quota")),
    ],
)
def test_under_proportion_a_queue_reclaims_nodes_up_to_its_share(actions, reclaimable, cpu, outcome):
    world = sharing_a_node(config("proportion", actions=actions), greedy={"reclaimable": reclaimable}, cpu=cpu)
    assert world.verdict("waiter") == outcome
    assert ("2 pods of api to give owed its share" in world.explanation("waiter")) == (outcome[0] == "starts")


def test_a_gangs_minimum_is_reclaimed_when_the_second_tier_finds_its_queue_over_its_share():
    world = sharing_a_node(config("proportion", actions=RECLAIM), asks={"cpu": 10})
    assert world.verdict("waiter") == ("starts", "preempting")


@pytest.mark.parametrize("plugin", ["capacity", HIERARCHY], ids=["flat", "hierarchical"])
@pytest.mark.parametrize(
    ("greedy", "owed", "verdict"),
    [
        ({"deserved": {"cpu": 6}}, 4, "starts"),
        ({}, 4, "starts"),
        ({"deserved": {"cpu": 8}}, 4, "stuck"),
        ({"deserved": {"cpu": 6}}, 3, "stuck"),
    ],
)
def test_under_capacity_a_queue_reclaims_what_it_deserves_from_one_that_holds_more(plugin, greedy, owed, verdict):
    settings = config(plugin, actions=RECLAIM, first=QUEUE_PLUGIN_DECIDES)
    assert sharing_a_node(settings, greedy, {"deserved": {"cpu": owed}}).job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("promised", "verdict"), [(5, "starts"), (6, "stuck")])
def test_under_capacity_reclaim_never_takes_a_queue_below_its_guarantee(promised, verdict):
    settings = config("capacity", actions=RECLAIM, first=QUEUE_PLUGIN_DECIDES)
    greedy = {"guarantee": guarantee(cpu=promised)}
    world = sharing_a_node(settings, greedy, {"deserved": {"cpu": 4}}, asks={"cpu": 5}, pods=2)
    assert world.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("level", "verdict"), [(0, "stuck"), (1, "starts")])
def test_a_queue_reclaims_for_its_parents_share_only_if_that_is_configured(level, verdict):
    plugin = HIERARCHY | {"arguments": {"ancestorReclaimLevel": level}}
    world = sharing_a_node(config(plugin, actions=RECLAIM), owed={"parent": "org"})
    world.add(queue("org", deserved={"cpu": 5}))
    assert world.job("waiter")["verdict"] == verdict


def test_reclaim_evicts_only_for_room_on_a_node_and_not_for_room_under_a_parent():
    world = siblings(queue("greedy", deserved={"cpu": 5}), queue("owed", deserved={"cpu": 5}))
    world.add(config(HIERARCHY, actions=RECLAIM))
    world.server("api", "greedy", {"cpu": 2}, pods=5)
    world.vcjob("waiter", "owed", {"cpu": 4}, "Inqueue")
    assert world.verdict("waiter") == ("stuck", "quota")


def test_a_job_that_reclaims_only_once_its_queue_has_room_is_not_stuck_on_the_nodes():
    world = Volcano(config("proportion", actions=RECLAIM), queue("greedy"), queue("owed"), node={"cpu": 10})
    world.server("api", "greedy", {"cpu": 2}, pods=4)
    world.timed("earlier", "owed", {"cpu": 2}, 10, "Running")
    world.vcjob("waiter", "owed", {"cpu": 4}, "Inqueue")
    assert (world.job("waiter")["verdict"], world.start_minutes()["waiter"]) == ("starts", 10)
    assert "Other jobs must end first. Then Volcano evicts 1 pod of api" in world.explanation("waiter")


def test_pods_of_the_default_scheduler_are_never_victims():
    world = Volcano(config("proportion", actions=f"{RECLAIM}, preempt"), queue("q"), node={"cpu": 10})
    world.service("foreign", {"cpu": 8}, ["big"])
    world.vcjob("waiter", "q", {"cpu": 4}, "Inqueue")
    assert world.verdict("waiter") == ("stuck", "nodes")


def test_a_plugin_that_may_protect_the_victims_makes_an_eviction_unknown():
    world = sharing_a_node(config("proportion", "pdb", actions=RECLAIM))
    assert world.job("waiter")["verdict"] == "unknown"
    assert "the plugin pdb" in world.explanation("waiter")


def test_a_pod_with_rules_of_its_own_may_not_suit_the_node_that_an_eviction_frees():
    world = behind_a_service(config("capacity", actions=PREEMPT))
    ports = [{"containerPort": 80, "hostPort": 80}]
    change_pods(world, "Job", "urgent", lambda pod: pod["spec"]["containers"][0].update(ports=ports))
    assert world.job("urgent")["verdict"] == "unknown"


def test_without_the_nodes_nobody_can_tell_whether_there_are_victims():
    assert behind_a_service(config("capacity", actions=PREEMPT), hidden=["nodes"]).job("urgent")["verdict"] == "unknown"


def test_a_recording_that_left_out_the_plugins_options_cannot_tell_who_is_evicted():
    recorded = {"actions": PREEMPT, "tiers": [{"plugins": [{"name": "priority"}, {"name": "capacity"}]}]}
    data = {"volcano-scheduler.conf": json.dumps(recorded, separators=(",", ":"))}
    world = behind_a_service(m.obj("v1", "ConfigMap", "volcano-scheduler-configmap", "volcano-system", data=data))
    assert world.job("urgent")["verdict"] == "unknown"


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


@pytest.mark.parametrize(("phase", "placed", "cause"), [("Unknown", 1, "starting"), ("Inqueue", 0, "quota")])
def test_a_gang_that_was_evicted_below_its_minimum_reserves_nothing_for_the_pods_it_lost(phase, placed, cause):
    world = one_queue()
    world.vcjob("victim", "q", {"cpu": 4}, phase, pods=3, placed=placed)
    world.vcjob("waiter", "q", {"cpu": 2})
    assert world.verdict("waiter")[1] == cause
