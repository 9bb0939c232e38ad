"""Who gets room that several gangs or queues want, and what the screen is told about that."""

import pytest

from ktop.model.queues import FairShare
from tests.lab import manifests as m
from tests.rules.nodes.cluster import priority_class
from tests.rules.volcano.cluster import Volcano, config, one_queue, queue, siblings


def test_a_gang_goes_before_the_extra_pods_of_an_older_service():
    world = one_queue()
    world.server("api", "q", {"cpu": 2}, "Inqueue", pods=5)
    world.vcjob("gang", "q", {"cpu": 2}, "Inqueue", pods=3)
    assert world.verdict("gang") == ("starts", "starting")


@pytest.mark.parametrize(("holder", "verdict"), [("batch_job", "starts"), ("service", "stuck")])
def test_pods_of_the_default_scheduler_count_against_overcommit_until_they_end(holder, verdict):
    world = Volcano(config("overcommit", "capacity"), queue("q"))
    getattr(world, holder)("foreign", {"cpu": 90}, ["big"])
    world.vcjob("waiter", "q", {"cpu": 40})
    assert (world.verdict("waiter"), world.holders("waiter")) == ((verdict, "quota"), ["foreign"])


def test_of_two_queues_at_their_full_share_the_one_that_deserves_something_goes_first():
    world = siblings(queue("older"), queue("entitled", deserved={"cpu": 2}))
    world.server("api", "entitled", {"cpu": 2})
    world.vcjob("in-older", "older", {"cpu": 6})
    world.vcjob("in-entitled", "entitled", {"cpu": 6})
    assert [world.job(name)["cause"] for name in ("in-older", "in-entitled")] == ["behind", "starting"]


@pytest.mark.parametrize(
    ("first", "position", "rules"),
    [
        (("priority", "gang"), 1, ["priority", "gang-readiness", "share", "queued-at"]),
        (("gang", "priority"), 1, ["gang-readiness", "priority", "share", "queued-at"]),
        (("gang",), 2, ["gang-readiness", "share", "queued-at"]),
        (({"name": "priority", "enableJobOrder": False},), 2, ["share", "queued-at"]),
    ],
)
def test_a_line_is_sorted_by_the_configured_plugins(first, position, rules):
    world = one_queue(priority_class("high", 100))
    world.add(config("drf", "capacity", first=first))
    world.vcjob("older", "q", {"cpu": 6})
    world.vcjob("urgent", "q", {"cpu": 6}, priorityClassName="high")
    view = world.view("urgent")
    assert (view.position, [key.rule for key in view.order]) == (position, ["enqueued", *rules])
    assert (world.job("urgent")["cause"] == "starting") == (position == 1)
    admission = view.job.admission("volcano")
    assert (admission.priority, admission.priority_class) == (100, "high")


def test_a_job_with_two_pod_groups_takes_one_position():
    world = one_queue()
    deployment = world.add(m.service("team", "api", {"cpu": 2}, kind="Deployment", schedulerName="volcano"))
    for name in ("old", "new"):
        world.now += 1
        replicas = world.add(m.obj("apps/v1", "ReplicaSet", name, "team", owner=deployment, spec=deployment["spec"]))
        world.pod(replicas, f"{name}-0", deployment["spec"]["template"], None)
        world.pod_group(replicas, "q", deployment["spec"]["template"], "Inqueue", 1)
    world.vcjob("next", "q", {"cpu": 1})
    assert world.positions() == {"api": 1, "next": 2}


def test_a_job_behind_a_reservation_is_not_told_that_nobody_may_overtake():
    world = one_queue(m.node("second", {"cpu": 6}), node={"cpu": 6})
    world.vcjob("misfit", "q", {"cpu": 8})
    world.vcjob("waiter", "q", {"cpu": 3})
    assert world.explanation("waiter") == (
        "misfit is let into q first and cannot run, but Volcano keeps room reserved for it."
    )


def test_the_pods_of_a_gang_that_no_node_takes_still_raise_its_queues_share():
    world = Volcano(config("proportion"), queue("a"), queue("b"), m.node("second", {"cpu": 10}), node={"cpu": 10})
    world.timed("holder", "b", {"cpu": 10}, 10, "Running")
    world.vcjob("misfit", "a", {"cpu": 11})
    world.vcjob("waiter", "b", {"cpu": 6}, pods=2)
    assert world.job("waiter")["verdict"] == "stuck"


def fair_shares(world):
    world.report()
    return {key.name: row.fair_share for key, row in world.picture().queues.items()}


def test_a_queues_share_is_what_it_holds_of_what_it_deserves():
    world = Volcano(config("proportion"), queue("root"), queue("a", weight=3), queue("b"))
    world.server("api", "a", {"cpu": 15}, pods=10, placed=2)
    world.server("web", "b", {"cpu": 25}, pods=4, placed=1)
    assert fair_shares(world) == {"root": None, "a": FairShare("deserved", 0.4, 3), "b": FairShare("deserved", 1, 1)}
    world.add(config("capacity"), queue("a", weight=3, deserved={"cpu": 60}))
    assert fair_shares(world)["a"] == FairShare("deserved", 0.5, 1)
    world.add(config())
    assert fair_shares(world)["a"] is None


def test_a_volcano_job_without_pods_is_not_taken_to_preempt_as_the_default_scheduler_would():
    world = Volcano(config("capacity"), queue("q"), priority_class("high", 100), node={"cpu": 10})
    world.service("foreign", {"cpu": 8}, ["big"])
    job = world.vcjob("waiter", "q", {"cpu": 4})
    template = job["spec"]["tasks"][0]["template"]["spec"]
    del template["schedulerName"]
    template["priorityClassName"] = "high"
    world.add(job)
    assert world.verdict("waiter") == ("stuck", "nodes")
