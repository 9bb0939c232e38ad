"""Which pods make up a gang: the gang plugin's JobValid and JobReady, and PodGroups that were made by hand."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE
from tests.rules.volcano.cluster import GROUP_NAME, Volcano, config, one_queue, queue

TOO_FEW = ("blocked", "invalid-request")


def by_hand(world, phase, members, minimum):
    spec = {"queue": "q", "minMember": members, "minResources": {"cpu": str(minimum)}}
    return world.add(m.obj(m.VOLCANO, "PodGroup", "group", NAMESPACE, spec=spec, status={"phase": phase}))


def join(world, owner):
    for pod in world.children(owner):
        pod["metadata"]["annotations"] = {GROUP_NAME: "group"}
        world.add(pod)


@pytest.mark.parametrize(
    ("first", "verdict"),
    [(["gang"], "never"), (["priority"], "starts"), ([{"name": "gang", "enableJobReady": False}], "starts")],
)
def test_without_the_gang_plugin_pods_start_one_by_one(first, verdict):
    world = Volcano(config("capacity", first=first), queue("q"), m.node("other", {"cpu": 100}))
    world.vcjob("waiter", "q", {"cpu": 60}, "Inqueue", pods=3)
    assert world.job("waiter")["verdict"] == verdict


def test_a_gang_with_too_few_pods_is_blocked_and_keeps_its_reservation():
    world = one_queue()
    world.server("short", "q", {"cpu": 3}, "Inqueue", pods=2, minMember=3, minResources={"cpu": "9"})
    world.vcjob("waiter", "q", {"cpu": 2})
    assert world.verdict("short") == TOO_FEW
    assert "until 3 exist, and it has 2" in world.explanation("short")
    assert world.verdict("waiter") == ("stuck", "quota")


@pytest.mark.parametrize(("members", "verdict"), [(3, "blocked"), (2, "starts")])
def test_a_task_that_depends_on_others_cannot_be_part_of_the_gang(members, verdict):
    world = one_queue()
    job = world.vcjob("mpi", "q", {"cpu": 1}, "Inqueue", pods=2, minMember=members)
    launcher = {"name": "launcher", "replicas": 1, "template": m.template("mpi", {"cpu": 1})}
    job["spec"]["tasks"].append(launcher | {"dependsOn": {"name": ["worker"]}})
    world.add(job)
    assert world.job("mpi")["verdict"] == verdict


def test_a_pod_group_that_gets_no_pods_keeps_its_reservation():
    world = one_queue()
    by_hand(world, "Inqueue", 1, 10)
    world.vcjob("waiter", "q", {"cpu": 2})
    assert world.verdict("waiter") == ("starts", "quota")
    world.now += 301
    assert [world.verdict("group"), world.verdict("waiter")] == [TOO_FEW, ("stuck", "quota")]


def test_a_job_is_judged_by_the_pod_group_that_its_pods_name():
    world = one_queue()
    by_hand(world, "Pending", 2, 12)
    join(world, world.batch_job("waiter", {"cpu": 6}, [None, None], schedulerName="volcano"))
    assert world.verdict("waiter") == world.verdict("group") == ("never", "exceeds-quota")


def test_a_service_holds_the_queue_of_the_pod_group_that_its_pods_name():
    world = one_queue()
    by_hand(world, "Running", 1, 9)
    join(world, world.service("server", {"cpu": 9}, ["big"], schedulerName="volcano"))
    world.vcjob("waiter", "q", {"cpu": 2})
    assert (world.verdict("waiter"), world.holders("waiter")) == (("stuck", "quota"), ["server"])
    assert world.job("group")["state"] == "running"


def test_jobs_that_share_a_pod_group_have_enough_pods_together():
    world = one_queue()
    by_hand(world, "Inqueue", 4, 4)
    for name in ("left", "right"):
        join(world, world.batch_job(name, {"cpu": 1}, [None, None], schedulerName="volcano"))
    world.now += 301
    assert world.job("left")["verdict"] == "unknown"
    assert "other jobs in its PodGroup" in world.explanation("left")


@pytest.mark.parametrize(("mode", "verdict"), [("hard", "unknown"), ("soft", "starts")])
def test_a_subgroups_network_topology_is_not_modelled(mode, verdict):
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 1}, "Inqueue", subGroupPolicy=[{"networkTopology": {"mode": mode}}])
    assert world.job("waiter")["verdict"] == verdict


def test_pods_that_name_a_missing_pod_group_are_blocked_until_it_is_made():
    world = one_queue()
    join(world, world.batch_job("waiter", {"cpu": 1}, [None], schedulerName="volcano"))
    assert world.job("waiter")["cause_detail"] == "missing-reference"
    assert "names PodGroup `group`" in world.explanation("waiter")
    by_hand(world, "Pending", members=1, minimum=1)
    assert world.job("waiter")["verdict"] != "blocked"


def test_a_pod_of_the_default_scheduler_is_not_bound_by_its_jobs_queue():
    world = one_queue()
    owner = world.add(m.obj("example.com/v1", "Pipeline", "job", NAMESPACE))
    template = m.template("job", {"cpu": 1}, schedulerName="volcano")
    world.pod(owner, "first", template, "big")
    world.pod_group(owner, "q", template, "Running", 1)
    world.pod(owner, "second", m.template("job", {"cpu": 20}))
    assert world.verdict("job") == ("starts", "starting")


@pytest.mark.parametrize(
    "change",
    [{"spec": {"suspend": True}}, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}],
    ids=["suspended", "failed"],
)
def test_the_pod_group_of_a_job_whose_pods_were_deleted_keeps_its_reservation(change):
    world = one_queue()
    job = world.batch_job("old", {"cpu": 9}, schedulerName="volcano")
    world.pod_group(job, "q", job["spec"]["template"], "Inqueue", 1)
    world.add(job | {part: job.get(part, {}) | fields for part, fields in change.items()})
    world.vcjob("waiter", "q", {"cpu": 2})
    assert (world.verdict("waiter"), world.holders("waiter")) == (("stuck", "quota"), ["old"])


def test_a_job_is_not_the_holder_of_the_room_that_its_other_group_waits_for():
    world = one_queue()
    owner = world.add(m.obj("example.com/v1", "Pipeline", "job", NAMESPACE))
    template = m.template("job", {"cpu": 8}, schedulerName="volcano")
    for name, node, phase in (("first", "big", "Running"), ("second", None, "Pending")):
        part = world.add(m.obj("batch/v1", "Job", name, NAMESPACE, owner=owner, spec={"template": template}))
        world.pod(part, name, template, node)
        world.pod_group(part, "q", template, phase, 1)
    assert (world.verdict("job"), world.holders("job")) == (("starts", "behind"), [])
