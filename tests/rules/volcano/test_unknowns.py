"""What ktop says of Volcano's jobs when it cannot read something, or does not model it."""

import pytest

from ktop.model.doubts import CannotRead
from tests.lab import manifests as m
from tests.rules.volcano.cluster import Volcano, config, one_queue, queue, siblings

GROUPS, QUEUES = "podgroups.scheduling.volcano.sh", "queues.scheduling.volcano.sh"
QUEUE_FULL = "queue resource quota insufficient: insufficient cpu, insufficient nvidia.com/gpu"


def refuse(world, job, text):
    world.now += 1
    world.event(world.group_of(job), text, "Normal", "Unschedulable")


def gang_condition(world, job, text):
    group = world.group_of(job)
    scheduled = {"type": "Scheduled", "status": "True", "message": "tasks in gang are ready to be scheduled"}
    group["status"]["conditions"] = [scheduled, {"type": "Unschedulable", "status": "True", "message": text}]
    world.add(group)


def test_without_the_configuration_a_verdict_that_holds_under_either_plugin_is_given():
    world = Volcano(queue("q", {"cpu": 10}, deserved={"cpu": 5}))
    world.timed("holder", "q", {"cpu": 8}, 10, "Running")
    world.vcjob("waiter", "q", {"cpu": 4})
    world.vcjob("huge", "q", {"cpu": 11})
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"cpu": 2})
    assert world.start_minutes() == {"waiter": 10}
    assert world.verdict("huge") == ("never", "exceeds-quota")
    assert [world.meter("q")[field] for field in ("quota", "ceiling", "available")] == [None, 10, 2]


def test_without_the_configuration_a_job_that_only_proportion_would_hold_back_is_unknown():
    world = Volcano(queue("a", weight=3), queue("b"))
    world.server("hungry", "a", {"cpu": 25}, pods=4, placed=1)
    world.vcjob("waiter", "b", {"cpu": 30}, "Inqueue")
    assert world.job("waiter")["verdict"] == "unknown"
    assert "depends on Volcano's configuration" in world.explanation("waiter")
    assert world.meter("b")["available"] is None
    assert isinstance(world.view("waiter").finding.doubt, CannotRead)


def test_without_the_configuration_the_stock_overcommit_is_assumed():
    world = Volcano(queue("q"))
    world.batch_job("foreign", {"cpu": 90}, ["big"])
    world.vcjob("waiter", "q", {"cpu": 40})
    assert world.shortfall("waiter") == {"cpu": 10}


@pytest.mark.parametrize(("root", "verdict"), [({"cpu": 5}, "unknown"), ({}, "starts")])
def test_without_the_configuration_a_capability_on_the_root_may_bind(root, verdict):
    world = Volcano(queue("root", root), queue("q", parent="root"))
    world.vcjob("waiter", "q", {"cpu": 6})
    assert world.job("waiter")["verdict"] == verdict
    assert world.meter("q")["ceiling"] == 100


def test_with_two_configurations_a_verdict_must_hold_under_both():
    world = one_queue(other := config(name="second-scheduler-configmap"))
    world.vcjob("huge", "q", {"cpu": 11})
    assert world.job("huge")["verdict"] == "unknown"
    world.remove(other)
    assert world.job("huge")["verdict"] == "never"


def test_another_config_map_in_volcanos_namespace_is_no_configuration():
    world = one_queue(m.obj("v1", "ConfigMap", "volcano-admission-configmap", "volcano-system", data={"a": "b"}))
    world.vcjob("huge", "q", {"cpu": 11})
    assert world.job("huge")["verdict"] == "never"


@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
def test_a_plugin_that_ktop_does_not_know_makes_the_outlook_unknown(phase):
    world = one_queue()
    world.add(config("capacity", "binpack", "lottery", "auction"))
    world.vcjob("waiter", "q", {"cpu": 1}, phase)
    assert world.outcome("waiter") == ("unknown", "unmodelled", "volcano")
    assert "the plugin auction, lottery" in world.explanation("waiter")


def test_an_unknown_plugin_leaves_the_arithmetic_in_view():
    world = one_queue()
    world.add(config("capacity", "lottery"))
    world.vcjob("holder", "q", {"cpu": 8}, "Running")
    world.vcjob("waiter", "q", {"cpu": 3})
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("unknown", "quota"), {"cpu": 1})


@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
@pytest.mark.parametrize(("topology", "verdict"), [({"mode": "hard"}, "unknown"), ({"mode": "soft"}, "starts")])
def test_only_a_hard_network_topology_makes_a_job_unknown(phase, topology, verdict):
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 1}, phase, networkTopology=topology)
    assert world.job("waiter")["verdict"] == verdict
    if verdict == "unknown":
        assert world.outcome("waiter") == ("unknown", "unmodelled", "volcano")
        assert "depends on network topology" in world.explanation("waiter")


def test_a_network_topology_changes_neither_a_shortfall_nor_a_never_nor_a_closed_queue():
    world = one_queue(queue("closed") | {"status": {"state": "Closed"}})
    world.vcjob("holder", "q", {"cpu": 8}, "Running")
    for name, target, cpu in (("waiter", "q", 3), ("huge", "q", 11), ("held", "closed", 1)):
        world.vcjob(name, target, {"cpu": cpu}, networkTopology={"mode": "hard"})
    assert world.shortfall("waiter") == {"cpu": 1}
    assert [world.job(name)["verdict"] for name in ("waiter", "huge", "held")] == ["unknown", "never", "blocked"]


@pytest.mark.parametrize(("settings", "is_sure"), [([config("capacity")], True), ([], False)])
def test_a_queues_node_groups_are_ignored_only_when_their_plugin_is_known_to_be_off(settings, is_sure):
    affinity = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["fast"]}}
    world = Volcano(queue("picky", affinity=affinity), queue("plain"), *settings)
    world.vcjob("waiter", "picky", {"cpu": 1})
    world.vcjob("other", "plain", {"cpu": 1})
    assert (world.verdict("waiter") == ("starts", "starting")) == is_sure
    assert ("depends on Volcano's configuration" in world.explanation("waiter")) != is_sure
    assert world.verdict("other") == ("starts", "starting")


def test_a_share_of_a_device_is_not_judged():
    world = one_queue(node={"cpu": 100, "volcano.sh/vgpu-number": 10})
    world.vcjob("waiter", "q", {"volcano.sh/vgpu-number": 1})
    assert world.job("waiter")["verdict"] == "unknown"
    assert "depends on shared devices" in world.explanation("waiter")


def test_without_the_nodes_a_capability_still_decides():
    world = one_queue(queue("open"), hidden=["nodes"], plugin="proportion")
    world.vcjob("holder", "q", {"cpu": 8}, "Running")
    world.vcjob("waiter", "q", {"cpu": 3})
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"cpu": 1})
    assert world.job("waiter")["unchecked"] == ["nodes"]
    fields = ("quota", "ceiling", "available", "unlimited")
    assert [world.meter("q")[field] for field in fields] == [None, 10, 2, False]
    assert [world.meter("open")[field] for field in fields] == [None, None, None, False]


@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
def test_without_the_nodes_a_job_that_fits_its_queue_is_unknown(phase):
    world = one_queue(hidden=["nodes"])
    world.vcjob("waiter", "q", {"cpu": 3}, phase)
    assert world.outcome("waiter") == ("unknown", "unreadable", "volcano")
    assert "depends on Nodes" in world.explanation("waiter")


@pytest.mark.parametrize("resource", ["pods", GROUPS])
def test_with_one_namespace_a_job_that_fits_is_unknown_and_only_a_full_view_gives_a_position(resource):
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 3})
    world.read_only_own_namespace(resource)
    assert world.verdict("waiter") == ("unknown", "unreadable")
    assert "depends on other namespaces" in world.explanation("waiter")
    assert world.job("waiter")["position"] == (None if resource == GROUPS else 1)


def test_with_one_namespace_the_queues_status_tells_what_others_hold():
    world = one_queue(queue("root"))
    world.vcjob("mine", "q", {"cpu": 2}, "Running")
    world.vcjob("theirs", "q", {"cpu": 5}, "Running", namespace="other")
    world.vcjob("waiter", "q", {"cpu": 4})
    world.read_only_own_namespace("pods", GROUPS, "jobs.batch.volcano.sh")
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"cpu": 1})
    assert world.holders("waiter") == ["mine"]
    assert "and by work that you cannot see" in world.explanation("waiter")
    assert world.meter("q")["available"] == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (QUEUE_FULL, "q was short of cpu, nvidia.com/gpu."),
        ("resource in cluster is overused: overused memory", "q was short of memory."),
        ("queue resource quota insufficient", "q was short of quota."),
        (
            "resource quota insufficient, requested: map[cpu:1], used: map[cpu:1], limited: map[cpu:1]",
            "short of quota.",
        ),
    ],
)
def test_without_the_queues_the_latest_refusal_is_reported(text, words):
    world = one_queue(hidden=[QUEUES])
    job = world.vcjob("waiter", "q", {"cpu": 3})
    refuse(world, job, "queue resource quota insufficient: insufficient hugepages-2Mi")
    refuse(world, job, text)
    world.now += 1
    world.event(world.group_of(job), "0/0 tasks in gang unschedulable", "Warning", "Unschedulable")
    found = world.job("waiter")
    assert world.outcome("waiter") == ("unknown", "quota", "volcano")
    assert (found["evidence"], found["message"], found["position"]) == ("reported", text, None)
    assert words in found["explanation"]
    assert "depends on Volcano Queues" in found["explanation"]


def test_without_the_queues_or_a_refusal_nothing_is_known():
    world = one_queue(hidden=[QUEUES])
    world.vcjob("waiter", "q", {"cpu": 3})
    assert world.outcome("waiter") == ("unknown", "unreadable", "volcano")


def test_a_refusal_is_over_once_the_job_is_admitted():
    world = one_queue(hidden=[QUEUES])
    refuse(world, world.vcjob("waiter", "q", {"cpu": 3}, "Inqueue"), QUEUE_FULL)
    assert (world.verdict("waiter"), world.job("waiter")["message"]) == (("unknown", "unreadable"), None)


@pytest.mark.parametrize(("phase", "gate"), [("Inqueue", "nodes"), ("Pending", "volcano")])
def test_an_admitted_job_that_volcano_found_no_node_for_is_left_to_the_nodes(phase, gate):
    world = one_queue(hidden=[QUEUES])
    world.batch_job("foreign", {"cpu": 100}, ["big"])
    text = "1/1 tasks in gang unschedulable: 0/1 nodes are unavailable: 1 Insufficient cpu."
    gang_condition(world, world.timed("waiter", "q", {"cpu": 3}, 10, phase), text)
    assert (world.job("waiter")["decided_by"], world.job("waiter")["message"]) == (gate, text)


def test_the_gang_condition_is_never_cleared_so_it_counts_only_while_a_pod_waits():
    world = one_queue()
    gang_condition(world, world.vcjob("waiter", "q", {"cpu": 3}), "0/0 tasks in gang unschedulable")
    assert world.job("waiter")["message"] is None


@pytest.mark.parametrize("minimum", [None, {"cpu": 4}], ids=["by allocate", "by enqueue"])
def test_what_unseen_jobs_hold_counts_in_both_steps(minimum):
    world = one_queue()
    world.vcjob("theirs", "q", {"cpu": 7}, "Running", namespace="other")
    world.vcjob("waiter", "q", {"cpu": 1 if minimum else 4}, minResources=minimum)
    world.read_only_own_namespace("pods", GROUPS, "jobs.batch.volcano.sh")
    assert world.shortfall("waiter") == {"cpu": 1}


def test_a_parents_status_includes_its_children_so_unseen_work_is_counted_once():
    world = siblings(queue("a"), queue("b"))
    world.vcjob("theirs", "a", {"cpu": 7}, "Running", namespace="other")
    world.vcjob("waiter", "b", {"cpu": 4})
    world.read_only_own_namespace("pods", GROUPS, "jobs.batch.volcano.sh")
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"cpu": 1})


def test_without_the_nodes_a_job_that_exceeds_a_capability_still_never_fits():
    world = one_queue(hidden=["nodes"])
    world.vcjob("huge", "q", {"cpu": 11})
    assert (world.verdict("huge"), world.job("huge")["unchecked"]) == (("never", "exceeds-quota"), ["nodes"])


def test_the_gang_condition_is_over_once_the_jobs_pods_are_placed():
    world = one_queue()
    job = world.vcjob("growing", "q", {"cpu": 3}, "Running")
    job["spec"]["tasks"][0]["replicas"] = 2
    gang_condition(world, world.add(job), "0/0 tasks in gang unschedulable")
    assert (world.job("growing")["state"], world.job("growing")["message"]) == ("partial", None)
