"""Which job Volcano tries first, and which queue."""

import pytest

from tests.rules.nodes.cluster import priority_class
from tests.rules.volcano.cluster import HIERARCHY, NO_OVERCOMMIT, Volcano, config, one_queue, queue, siblings

BOTH_STEPS = pytest.mark.parametrize("phase", ["Pending", "Inqueue"])


def full_for_ten_minutes(*objects):
    world = one_queue(priority_class("high", 100), priority_class("low", -100), *objects)
    world.timed("holder", "q", {"cpu": 10}, 10, "Running")
    return world


@BOTH_STEPS
def test_a_job_of_higher_priority_goes_before_an_older_one(phase):
    world = full_for_ten_minutes()
    world.timed("older", "q", {"cpu": 10}, 20, phase)
    world.timed("urgent", "q", {"cpu": 10}, 30, phase, priorityClassName="high")
    assert world.positions() == {"urgent": 1, "older": 2}
    assert world.start_minutes() == {"urgent": 10, "older": 40}


@BOTH_STEPS
def test_among_equals_the_older_job_goes_first_whatever_its_name_or_size(phase):
    world = full_for_ten_minutes()
    world.timed("zulu", "q", {"cpu": 10}, 20, phase)
    world.timed("mike", "q", {"cpu": 9}, 30, phase)
    world.timed("alfa", "q", {"cpu": 10}, 40, phase)
    assert world.positions() == {"zulu": 1, "mike": 2, "alfa": 3}
    assert world.start_minutes() == {"zulu": 10, "mike": 30, "alfa": 60}


def test_jobs_of_the_same_age_go_by_namespace():
    world = full_for_ten_minutes()
    world.vcjob("second", "q", {"cpu": 10}, namespace="b")
    world.now -= 1
    world.vcjob("first", "q", {"cpu": 10}, namespace="a")
    assert world.positions() == {"first": 1, "second": 2}


def test_a_job_without_a_class_has_priority_zero():
    world = full_for_ten_minutes(priority_class("zero", 0))
    world.vcjob("low", "q", {"cpu": 1}, priorityClassName="low")
    world.vcjob("older", "q", {"cpu": 1}, priorityClassName="zero")
    world.vcjob("classless", "q", {"cpu": 1})
    world.vcjob("newer", "q", {"cpu": 1}, priorityClassName="zero")
    assert world.positions() == {"older": 1, "classless": 2, "newer": 3, "low": 4}


def test_a_job_without_a_class_takes_the_global_default():
    world = full_for_ten_minutes(priority_class("usual", 500, globalDefault=True))
    world.vcjob("named", "q", {"cpu": 1}, priorityClassName="high")
    world.vcjob("classless", "q", {"cpu": 1})
    assert world.positions() == {"classless": 1, "named": 2}


def test_an_admitted_job_is_ahead_of_a_pending_one_of_any_priority():
    world = full_for_ten_minutes()
    world.timed("urgent", "q", {"cpu": 10}, 20, priorityClassName="high")
    world.timed("admitted", "q", {"cpu": 10}, 30, "Inqueue")
    assert world.positions() == {"admitted": 1, "urgent": 2}
    assert world.start_minutes() == {"admitted": 10, "urgent": 40}


def test_each_queue_numbers_its_own_line_and_only_jobs_with_no_pod_placed():
    world = one_queue(queue("other", {"cpu": 1}))
    world.vcjob("partial", "q", {"cpu": 10}, "Running", pods=2, gang=1, placed=1)
    world.vcjob("here", "q", {"cpu": 1})
    world.vcjob("there", "other", {"cpu": 1})
    assert world.positions() == {"here": 1, "there": 1}


@BOTH_STEPS
def test_a_small_job_overtakes_one_that_is_refused(phase):
    world = one_queue()
    world.timed("holder", "q", {"cpu": 6}, 10, "Running")
    world.timed("large", "q", {"cpu": 8}, 20, phase)
    world.timed("small", "q", {"cpu": 4}, 30, phase)
    assert world.verdict("small") == ("starts", "starting")
    assert world.start_minutes()["large"] == 30


def test_an_incomplete_gang_goes_before_the_extra_pods_of_an_older_job():
    world = one_queue()
    world.server("api", "q", {"cpu": 5}, pods=2, placed=1)
    world.vcjob("gang", "q", {"cpu": 5}, "Inqueue")
    assert world.verdict("gang") == ("starts", "starting")


def test_the_extra_pods_of_a_job_of_higher_priority_go_before_an_incomplete_gang():
    world = one_queue(priority_class("high", 100))
    world.server("api", "q", {"cpu": 5}, pods=2, placed=1, priorityClassName="high")
    world.vcjob("gang", "q", {"cpu": 5}, "Inqueue")
    assert world.verdict("gang") == ("stuck", "behind")


def winner(world, *queues, phase="Inqueue", cpu=4):
    """Gives each queue a job, where there is room for only one of them, and names the queue whose job starts."""
    for name in queues:
        world.vcjob(f"in-{name}", name, {"cpu": cpu}, phase)
    causes = {name: world.job(f"in-{name}")["cause"] for name in queues}
    [first] = [name for name, cause in causes.items() if cause == "starting"]
    return first


@BOTH_STEPS
def test_a_queue_of_higher_priority_is_served_first(phase):
    world = siblings(queue("a", priority=1), queue("b", priority=2))
    assert winner(world, "a", "b", phase=phase, cpu=10) == "b"


def test_a_queues_priority_outweighs_its_share():
    world = siblings(queue("a", deserved={"cpu": 9}), queue("b", deserved={"cpu": 1}, priority=1))
    world.vcjob("holder", "b", {"cpu": 5}, "Running")
    assert winner(world, "a", "b") == "b"


def test_a_queues_priority_outweighs_the_priority_of_another_queues_job():
    world = siblings(queue("a"), queue("b", priority=1))
    world.add(priority_class("high", 100))
    world.timed("holder", "a", {"cpu": 10}, 10, "Running")
    world.timed("urgent", "a", {"cpu": 10}, 20, priorityClassName="high")
    world.timed("favoured", "b", {"cpu": 10}, 30)
    assert world.start_minutes() == {"favoured": 10, "urgent": 40}


@BOTH_STEPS
def test_among_equal_queues_the_older_is_served_first(phase):
    assert winner(siblings(queue("b"), queue("a")), "a", "b", phase=phase, cpu=10) == "b"


@BOTH_STEPS
def test_under_capacity_the_queue_that_uses_less_of_what_it_deserves_is_served_first(phase):
    world = siblings(queue("a", deserved={"cpu": 2}), queue("b", deserved={"cpu": 8}))
    world.vcjob("half", "a", {"cpu": 1}, "Running")
    world.vcjob("three-eighths", "b", {"cpu": 3}, "Running")
    assert winner(world, "a", "b", phase=phase) == "b"


def test_a_share_is_that_of_the_resource_which_the_queue_uses_most_of():
    queues = queue("a", deserved={"cpu": 5, "memory": 10}), queue("b", deserved={"cpu": 5, "memory": 10})
    world = siblings(*queues, node={"cpu": 100, "memory": 100})
    world.vcjob("most-memory", "a", {"cpu": 1, "memory": 9}, "Running")
    world.vcjob("some-cpu", "b", {"cpu": 3}, "Running")
    assert winner(world, "a", "b") == "b"


@pytest.mark.parametrize(("held", "first"), [(3, "owner"), (5, "best-effort")])
def test_a_queue_that_deserves_nothing_counts_as_exactly_full(held, first):
    world = siblings(queue("best-effort"), queue("owner", deserved={"cpu": 4}))
    world.vcjob("holder", "owner", {"cpu": held}, "Running")
    assert winner(world, "best-effort", "owner") == first


def test_in_a_hierarchy_the_branches_are_compared_and_not_the_leaves():
    world = siblings(
        queue("busy", deserved={"cpu": 5}),
        queue("quiet", deserved={"cpu": 5}),
        queue("unused", deserved={"cpu": 1}, parent="busy"),
        queue("filler", deserved={"cpu": 4}, parent="busy"),
        queue("used", deserved={"cpu": 5}, parent="quiet"),
    )
    world.vcjob("four", "filler", {"cpu": 4}, "Running")
    world.vcjob("one", "used", {"cpu": 1}, "Running")
    assert winner(world, "unused", "used") == "used"


def test_queues_are_ranked_again_after_each_job():
    world = siblings(queue("a", deserved={"cpu": 5}), queue("b", deserved={"cpu": 5}))
    for name, target in (("first", "a"), ("second", "a"), ("other", "b")):
        world.vcjob(name, target, {"cpu": 5}, "Inqueue")
    assert [world.job(name)["cause"] for name in ("first", "second", "other")] == ["starting", "behind", "starting"]


def test_a_queue_with_nothing_that_fits_does_not_hold_up_the_next():
    world = Volcano(config(HIERARCHY), queue("root"), queue("a", {"cpu": 5}, priority=1), queue("b"))
    world.vcjob("holder", "a", {"cpu": 5}, "Running")
    world.vcjob("refused", "a", {"cpu": 5}, "Inqueue")
    world.vcjob("free", "b", {"cpu": 5}, "Inqueue")
    assert world.verdict("free") == ("starts", "starting")


def test_under_proportion_the_queue_that_uses_less_of_its_share_is_admitted_first():
    """Queue a deserves the 2 cores that it holds, and b holds 2 of the 4 that its pods ask for."""
    world = Volcano(config(NO_OVERCOMMIT, "proportion"), queue("a"), queue("b"), node={"cpu": 12})
    world.vcjob("all", "a", {"cpu": 2}, "Running")
    world.vcjob("half", "b", {"cpu": 2}, "Running", pods=2, gang=1, placed=1)
    assert winner(world, "a", "b", phase="Pending", cpu=5) == "b"


def test_under_proportion_a_queue_that_holds_nothing_is_admitted_first():
    world = Volcano(config(NO_OVERCOMMIT, "proportion"), queue("a"), queue("b"), node={"cpu": 12})
    world.vcjob("half", "a", {"cpu": 2}, "Running", pods=2, gang=1, placed=1)
    assert winner(world, "a", "b", phase="Pending", cpu=6) == "b"


@BOTH_STEPS
def test_age_outweighs_namespace(phase):
    world = one_queue()
    world.vcjob("older", "q", {"cpu": 10}, phase, namespace="z")
    world.vcjob("newer", "q", {"cpu": 10}, phase, namespace="a")
    assert [world.job(name)["cause"] for name in ("older", "newer")] == ["starting", "behind"]
