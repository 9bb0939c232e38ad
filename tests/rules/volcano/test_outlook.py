"""Volcano's cycles played forward: who starts in the end, and when."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import priority_class
from tests.rules.volcano.cluster import HIERARCHY, Volcano, config, one_queue, queue, siblings


def test_a_job_is_stuck_behind_a_service_and_starts_once_that_is_deleted():
    world = one_queue()
    api = world.server("api", "q", {"cpu": 6})
    world.vcjob("batch", "q", {"cpu": 4}, "Running")
    world.vcjob("waiter", "q", {"cpu": 5})
    assert world.outcome("waiter") == ("stuck", "quota", "volcano")
    assert "api will never give" in world.explanation("waiter")
    world.delete(api)
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_job_that_fits_beside_the_services_starts_when_the_rest_end():
    world = one_queue()
    world.server("api", "q", {"cpu": 6})
    world.vcjob("batch", "q", {"cpu": 4}, "Running")
    world.vcjob("waiter", "q", {"cpu": 4})
    assert world.verdict("waiter") == ("starts", "quota")


def test_the_second_of_two_jobs_that_each_fit_alone_is_behind_the_first():
    world = one_queue()
    world.vcjob("first", "q", {"cpu": 6})
    world.vcjob("second", "q", {"cpu": 6})
    assert [world.verdict(name) for name in ("first", "second")] == [("starts", "starting"), ("starts", "behind")]
    assert world.shortfall("second") == {}


def test_a_service_that_is_ahead_takes_the_room_and_keeps_it():
    world = one_queue(queue("other"))
    world.server("elsewhere", "other", {"cpu": 1})
    world.server("api", "q", {"cpu": 6}, "Pending")
    world.vcjob("waiter", "q", {"cpu": 6})
    assert world.verdict("waiter") == ("stuck", "behind")
    assert world.explanation("waiter") == "api gets the room first, and keeps it."


def test_a_job_admitted_beside_a_services_elastic_pods_strands_a_smaller_one():
    """The large job passes enqueue (2 + 8), never passes allocate (8 + 8), and keeps its reservation."""
    world = one_queue()
    world.server("api", "q", {"cpu": 2}, pods=4)
    world.vcjob("large", "q", {"cpu": 8}, "Inqueue")
    world.vcjob("small", "q", {"cpu": 1})
    assert [world.verdict(name) for name in ("large", "small")] == [("stuck", "quota"), ("stuck", "quota")]
    assert world.holders("large") == ["api"]
    assert "api and large will never give the room back" in world.explanation("small")


def cannot_be_placed(world, name, phase="Inqueue"):
    """Its one pod fits the queue and no node."""
    return world.vcjob(name, "q", {"cpu": 8}, phase)


def small_nodes():
    return one_queue(m.node("second", {"cpu": 6}), m.node("third", {"cpu": 6}), node={"cpu": 6})


def test_an_admitted_job_that_no_node_takes_keeps_its_reservation_for_good():
    world = small_nodes()
    cannot_be_placed(world, "misfit")
    world.vcjob("waiter", "q", {"cpu": 3})
    world.vcjob("tiny", "q", {"cpu": 2})
    assert world.outcome("misfit") == ("never", "nodes", "nodes")
    assert (world.verdict("waiter"), world.holders("waiter")) == (("stuck", "quota"), ["misfit"])
    assert world.verdict("tiny") == ("starts", "starting")


def test_an_admitted_job_that_no_node_takes_is_allocated_nothing():
    world = small_nodes()
    cannot_be_placed(world, "misfit")
    world.vcjob("waiter", "q", {"cpu": 3}, "Inqueue")
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_pending_job_that_no_node_takes_is_admitted_all_the_same_and_strands_the_next():
    world = small_nodes()
    cannot_be_placed(world, "misfit", "Pending")
    world.vcjob("waiter", "q", {"cpu": 3})
    assert world.verdict("waiter") == ("stuck", "behind")
    assert "misfit" in world.explanation("waiter")


def test_a_job_that_waits_only_for_its_own_pods_runs_in_waves():
    world = one_queue()
    world.vcjob("waves", "q", {"cpu": 4}, "Running", pods=5, gang=1, placed=2)
    assert (world.verdict("waves"), world.shortfall("waves")) == (("starts", "behind"), {"cpu": 2})
    assert world.holders("waves") == []


def test_a_service_whose_own_pods_fill_the_queue_is_stuck():
    world = one_queue()
    world.server("api", "q", {"cpu": 4}, pods=3, placed=2)
    assert world.verdict("api") == ("stuck", "quota")


def test_a_partly_placed_gang_needs_room_only_for_the_pods_that_it_lacks():
    world = one_queue()
    world.vcjob("holder", "q", {"cpu": 5}, "Running")
    world.vcjob("gang", "q", {"cpu": 2}, "Inqueue", pods=4, gang=3, placed=1)
    assert (world.shortfall("gang"), world.holders("gang")) == ({"cpu": 1}, ["holder"])


@pytest.mark.parametrize(("pods", "verdict"), [(3, "starts"), (4, "stuck"), (9, "stuck")])
def test_a_service_takes_room_for_all_of_its_pods_that_fit(pods, verdict):
    """The waiter is admitted only once the reserver ends, and by then the service has placed its pods."""
    world = one_queue()
    world.vcjob("reserver", "q", {"cpu": 1}, "Running", minResources={"cpu": 8})
    world.server("api", "q", {"cpu": 2}, "Inqueue", pods=pods)
    world.vcjob("waiter", "q", {"cpu": 4})
    assert world.job("waiter")["verdict"] == verdict


def test_a_long_line_is_judged_to_its_end():
    world = one_queue()
    world.server("api", "q", {"cpu": 1}, pods=2)
    for number in range(34):
        world.vcjob(f"job-{number}", "q", {"cpu": 8})
    world.vcjob("too-wide", "q", {"cpu": 9})
    verdicts = {job["name"]: job["verdict"] for job in world.report()["jobs"] if job["verdict"] != "starts"}
    assert verdicts == {"api": None, "too-wide": "stuck"}


def test_a_job_starts_when_enough_holders_have_ended():
    world = one_queue()
    for name, minutes in (("brief", 10), ("longer", 20), ("longest", 30)):
        world.timed(name, "q", {"cpu": 3}, minutes, "Running")
    world.vcjob("waiter", "q", {"cpu": 7})
    assert world.start_minutes() == {"waiter": 20}


def test_all_the_jobs_that_fit_start_together_and_the_rest_follow():
    world = one_queue()
    world.timed("holder", "q", {"cpu": 10}, 10, "Running")
    for name, minutes in (("one", 30), ("two", 20), ("three", 50), ("four", 50)):
        world.timed(name, "q", {"cpu": 5}, minutes)
    assert world.start_minutes() == {"one": 10, "two": 10, "three": 30, "four": 40}


def test_an_estimate_moves_when_a_job_ahead_is_deleted():
    world = one_queue()
    world.timed("holder", "q", {"cpu": 10}, 10, "Running")
    ahead = world.timed("ahead", "q", {"cpu": 10}, 20)
    world.vcjob("waiter", "q", {"cpu": 10})
    assert world.start_minutes()["waiter"] == 30
    world.delete(ahead)
    assert world.start_minutes() == {"waiter": 10}


def test_room_freed_in_a_sibling_queue_starts_a_job_under_the_same_parent():
    world = siblings(queue("a"), queue("b"))
    world.timed("holder", "a", {"cpu": 8}, 10, "Running")
    world.vcjob("waiter", "b", {"cpu": 5})
    assert world.start_minutes() == {"waiter": 10}


def test_under_proportion_a_job_starts_when_a_rival_queue_stops_asking():
    world = Volcano(config("proportion"), queue("a"), queue("b"), m.node("spare", {"cpu": 20}))
    world.timed("rival", "a", {"cpu": 55}, 10, "Running")
    world.vcjob("waiter", "b", {"cpu": 70}, "Inqueue")
    assert world.shortfall("waiter") == {"cpu": 5}
    assert world.start_minutes() == {"waiter": 10}


@pytest.mark.parametrize("state", ["Closed", "Closing", "Unknown"])
@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
def test_a_queue_that_is_not_open_starts_nothing(state, phase):
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 1}, phase)
    assert world.queue("q")["state"] is None
    world.add(queue("q") | {"status": {"state": state}})
    assert world.outcome("waiter") == ("blocked", "queue-stopped", "volcano")
    assert f"Queue q is {state.lower()}" in world.explanation("waiter")
    assert world.queue("q")["state"] == state.lower()


def test_a_job_in_a_closed_queue_takes_no_room_from_a_sibling():
    world = siblings(queue("closed") | {"status": {"state": "Closed"}}, queue("open"))
    world.vcjob("held", "closed", {"cpu": 10})
    world.vcjob("waiter", "open", {"cpu": 10})
    assert world.verdict("waiter") == ("starts", "starting")


@pytest.mark.parametrize(
    "broken",
    [
        [queue("bad", parent="gone")],
        [queue("bad", parent="bad")],
        [queue("bad", parent="worse"), queue("worse", parent="bad")],
    ],
    ids=["missing parent", "its own parent", "a loop"],
)
def test_a_broken_hierarchy_halts_every_queue(broken):
    world = Volcano(config(HIERARCHY), queue("root"), queue("q"), *broken)
    world.vcjob("waiter", "q", {"cpu": 1})
    assert world.outcome("waiter") == ("blocked", "queue-inactive", "volcano")
    assert world.explanation("waiter").startswith(("Queue bad ", "Queue worse "))
    assert "missing or circular parent" in world.explanation("waiter")
    world.add(config("capacity"))
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_job_in_a_parent_queue_halts_every_queue_only_under_hierarchy():
    world = siblings(queue("leaf"))
    world.vcjob("misplaced", "org", {"cpu": 1}, "Running")
    world.vcjob("waiter", "leaf", {"cpu": 1})
    assert "Queue org cannot start jobs: it has child queues" in world.explanation("waiter")
    world.add(config("capacity"))
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_job_with_nothing_in_its_way_for_five_minutes_has_stalled():
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 1})
    world.now += 301
    assert world.outcome("waiter") == ("blocked", "stalled", "volcano")


def test_a_job_has_not_stalled_if_a_queue_changed_or_another_job_started_just_now():
    for change in (lambda world: world.add(queue("new")), lambda world: world.vcjob("new", "q", {"cpu": 1}, "Running")):
        world = one_queue()
        world.vcjob("waiter", "q", {"cpu": 1})
        world.now += 3600
        change(world)
        assert world.verdict("waiter") == ("starts", "starting")


@pytest.mark.parametrize(("priority", "overtaken"), [(100, True), (0, False)])
def test_jobs_that_keep_arriving_delay_a_waiter_only_if_they_outrank_it(priority, overtaken):
    """One comes every 8 minutes and fills the queue for 10."""
    world = one_queue(priority_class("regular", priority))
    for number in (1, 2):
        earlier = world.timed(f"tick-{number}", "q", {"cpu": 10}, 10, "Running", priorityClassName="regular")
        world.report()
        world.delete(earlier)
        world.now += 8 * 60
    world.timed("tick-3", "q", {"cpu": 10}, 10, "Running", priorityClassName="regular")
    world.vcjob("waiter", "q", {"cpu": 10})
    minutes = world.start_minutes()["waiter"]
    assert minutes >= 20 if overtaken else minutes == 10


def test_overcommit_admits_the_next_job_when_a_holder_ends():
    world = Volcano(config("overcommit", "capacity"), queue("a"), queue("b"))
    world.timed("holder", "a", {"cpu": 70}, 10, "Running")
    world.timed("first", "b", {"cpu": 70}, 20)
    world.timed("second", "b", {"cpu": 70}, 20)
    assert world.shortfall("first") == {"cpu": 20}
    assert world.start_minutes() == {"first": 10, "second": 30}


@pytest.mark.parametrize("phase", ["Running", "Inqueue"])
def test_under_proportion_a_job_that_ends_no_longer_counts_in_its_queues_request(phase):
    world = Volcano(config("proportion"), queue("a"), queue("b"))
    world.server("api", "a", {"cpu": 10})
    world.timed("rival", "a", {"cpu": 35}, 10, phase)
    world.vcjob("waiter", "b", {"cpu": 70}, "Inqueue")
    assert (world.shortfall("waiter"), world.start_minutes()["waiter"]) == ({"cpu": 15}, 10)


@pytest.mark.parametrize(("pods", "verdict"), [(4, "starts"), (5, "stuck")])
def test_a_service_of_higher_priority_goes_on_growing_as_room_is_freed(pods, verdict):
    world = one_queue(priority_class("high", 100))
    world.vcjob("holder", "q", {"cpu": 8}, "Running")
    world.server("api", "q", {"cpu": 2}, "Inqueue", pods=pods, priorityClassName="high")
    world.vcjob("waiter", "q", {"cpu": 2}, "Inqueue")
    assert world.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("pods", "cause"), [(3, "starting"), (4, "behind")])
def test_a_job_of_higher_priority_takes_room_for_all_of_its_pods_first(pods, cause):
    world = one_queue(priority_class("high", 100))
    world.vcjob("wide", "q", {"cpu": 2}, "Inqueue", pods=pods, gang=1, priorityClassName="high")
    world.vcjob("waiter", "q", {"cpu": 4}, "Inqueue")
    assert world.verdict("waiter") == ("starts", cause)


def test_each_queues_waiter_is_told_of_the_service_ahead_in_its_own_queue():
    world = one_queue(queue("r", {"cpu": 10}))
    for name in ("q", "r"):
        world.server(f"api-{name}", name, {"cpu": 6}, "Pending")
        world.vcjob(f"in-{name}", name, {"cpu": 6})
    assert [world.explanation(name).split()[0] for name in ("in-q", "in-r")] == ["api-q", "api-r"]


def test_an_admitted_job_that_will_run_and_end_is_not_blamed_for_a_stuck_one():
    world = one_queue()
    world.server("api", "q", {"cpu": 6})
    world.vcjob("admitted", "q", {"cpu": 2}, "Inqueue")
    world.vcjob("waiter", "q", {"cpu": 5})
    assert world.holders("waiter") == ["api", "admitted"]
    assert "api will never give" in world.explanation("waiter")


@pytest.mark.parametrize(("phase", "verdict"), [("Inqueue", "starts"), ("Pending", "stuck")])
def test_under_proportion_a_job_asks_for_its_share_only_once_it_has_pods(phase, verdict):
    """Its pods halve the share that the service can grow to, but they come only after the session that admits it."""
    world = Volcano(config("proportion"), queue("a"), queue("b", priority=1))
    world.server("api", "b", {"cpu": 10}, pods=10, placed=5)
    world.vcjob("waiter", "a", {"cpu": 50}, phase)
    assert world.job("waiter")["verdict"] == verdict


def test_a_job_that_runs_in_waves_beside_a_service_is_not_stuck():
    world = one_queue()
    world.server("api", "q", {"cpu": 6})
    world.vcjob("waves", "q", {"cpu": 4}, "Running", pods=3, gang=1, placed=1)
    assert world.verdict("waves") == ("starts", "quota")
