"""What a queue has now and could ever have, and who holds the rest: pkg/cache/scheduler/resource_node.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    STARTING,
    STUCK_FOR_QUOTA,
    TOO_BIG,
    WAITS_FOR_QUOTA,
    Cluster,
    cohort,
    limited,
    queue,
)


def room(cluster, name, **which):
    meter = cluster.meter(name, "available", "ceiling", **which)
    return meter["available"], meter["ceiling"]


@pytest.mark.parametrize(
    ("x", "y", "most"),
    [
        (4, 6, 10),
        (limited(4, borrow=0), 6, 4),
        (limited(4, borrow=2), 6, 6),
        (limited(4, borrow=99), 6, 10),
        (4, limited(6, lend=0), 4),
        (4, limited(6, lend=1), 5),
        (4, limited(6, lend=6), 10),
        (limited(4, lend=1), 6, 10),
        (limited(4, borrow=2, lend=1), 6, 6),
    ],
)
def test_a_queue_reaches_its_own_quota_and_what_it_may_borrow_of_what_others_lend(x, y, most):
    cluster = Cluster(queue("x", x, "c"), queue("y", y, "c"))
    cluster.waiting("x/all", most)
    cluster.waiting("x/more", most + 1)
    assert room(cluster, "x") == (most, most)
    assert (cluster.verdict("all"), cluster.verdict("more")) == (STARTING, TOO_BIG)
    assert f"x can reach at most {most}," in cluster.explanation("more")


def test_queues_in_different_cohorts_share_nothing():
    cluster = Cluster(queue("x", 4, "c"), queue("y", 6, "d"), queue("z", 8))
    assert [room(cluster, name) for name in "xyz"] == [(4, 4), (6, 6), (8, 8)]


def test_a_cohorts_own_quota_adds_to_that_of_its_queues():
    assert room(Cluster(cohort("c", 3), queue("x", 4, "c"), queue("y", 6, "c")), "x") == (13, 13)


def test_a_queue_borrows_only_the_flavors_that_it_lists():
    cluster = Cluster(queue("x", {"a": 1}, "c"), queue("y", {"b": 9}, "c"))
    cluster.waiting("x/waiter", 2)
    assert cluster.verdict("waiter") == TOO_BIG


@pytest.mark.parametrize(("used", "available"), [(3, 6), (4, 6), (5, 5), (10, 0)])
def test_a_lender_uses_what_it_keeps_before_what_it_lends(used, available):
    cluster = Cluster(queue("x", 0, "c"), queue("y", limited(10, lend=6), "c"))
    cluster.running("y/first", 1)
    cluster.running("y/second", used - 1)
    assert (room(cluster, "x"), room(cluster, "y")) == ((available, 6), (10 - used, 10))


def test_what_a_queue_keeps_is_safe_from_borrowers():
    cluster = Cluster(queue("x", 0, "c"), queue("y", limited(10, lend=6), "c"))
    cluster.running("x/borrower", 6)
    assert room(cluster, "y") == (4, 10)


@pytest.mark.parametrize(("used", "available"), [(2, 4), (3, 3), (4, 2), (5, 1), (6, 0)])
def test_use_counts_against_the_borrowing_limit(used, available):
    cluster = Cluster(queue("x", limited(4, borrow=2, lend=1), "c"), queue("y", 99, "c"))
    cluster.running("x/holder", used)
    assert room(cluster, "x") == (available, 6)


def test_a_queue_over_a_lowered_quota_has_nothing_available():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 6)
    assert room(cluster, "x") == (0, 4)


def test_an_overdrawn_cohort_eats_into_what_a_queue_keeps():
    cluster = Cluster(queue("x", 0, "c"), queue("y", limited(10, lend=6), "c"))
    cluster.running("x/borrower", 7)
    assert room(cluster, "y") == (3, 10)


@pytest.mark.parametrize(
    ("left", "right", "most"), [(1, 2, 15), (limited(1, borrow=3), 2, 8), (1, limited(2, lend=4), 9)]
)
def test_a_cohorts_limits_cover_all_that_is_beneath_it(left, right, most):
    cluster = Cluster(
        cohort("left", left, parent="top"),
        cohort("right", right, parent="top"),
        queue("x", 4, "left"),
        queue("y", 8, "right"),
    )
    assert room(cluster, "x") == (most, most)


def test_use_counts_in_every_cohort_above():
    cluster = Cluster(
        cohort("low", parent="middle"), cohort("middle", parent="top"), queue("x", 4, "low"), queue("y", 1, "top")
    )
    cluster.running("x/holder", 3)
    assert room(cluster, "y") == (2, 5)


def test_a_stopped_queue_still_lends():
    assert room(Cluster(queue("x", 1, "c"), queue("y", 4, "c", stopPolicy="Hold")), "x") == (5, 5)


@pytest.mark.parametrize(("served", "verdict"), [(2, WAITS_FOR_QUOTA), (3, STUCK_FOR_QUOTA)])
def test_a_job_is_stuck_only_if_services_leave_too_little(served, verdict):
    cluster = Cluster(queue("x", 6))
    cluster.serving("x/server", served)
    cluster.running("x/batch", 3)
    cluster.waiting("x/waiter", 4)
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"], job["evidence"]) == (*verdict, "kueue", "computed")
    assert ("server will never give the room back" in job["explanation"]) == (verdict == STUCK_FOR_QUOTA)


def test_the_explanation_gives_the_need_and_what_is_available():
    cluster = Cluster(queue("x", 8))
    cluster.running("x/holder", 5)
    cluster.waiting("x/waiter", 7)
    assert cluster.short("waiter") == {("a", "cpu"): 4}
    assert "Needs 7 CPU" in cluster.explanation("waiter")
    assert "3 are available" in cluster.explanation("waiter")
    assert "cannot see" not in cluster.explanation("waiter")


def test_holders_are_those_who_hold_what_is_short_largest_first():
    cluster = Cluster(queue("x", {"a": {"cpu": 4, "gpu": 4}, "b": {"cpu": 4, "gpu": 4}}))
    cluster.running("x/small", 1)
    cluster.running("x/large", 3)
    cluster.running("x/other-resource", {"gpu": 1})
    cluster.running("x/other-flavor", 4, flavor="b")
    cluster.waiting("x/waiter", {"cpu": 1, "gpu": 1}, only="a")
    assert (cluster.holders("waiter"), cluster.job("waiter")["holder_count"]) == (["large", "small"], 2)
    assert "large (3 CPU" in cluster.explanation("waiter")


def test_holders_include_those_in_other_queues_that_draw_on_the_cohort():
    cluster = Cluster(queue("x", 4, "c"), queue("y", 0, "c"), queue("z", limited(9, lend=0), "c"))
    cluster.running("x/mine", 1)
    cluster.running("y/borrower", 3)
    cluster.running("z/apart", 9)
    cluster.waiting("x/waiter", 1)
    assert cluster.holders("waiter") == ["borrower", "mine"]


def test_a_queue_that_its_borrowing_limit_leaves_short_is_held_up_only_by_its_own():
    cluster = Cluster(queue("x", limited(2, borrow=1), "c"), queue("y", 9, "c"))
    cluster.running("x/mine", 2)
    cluster.running("y/theirs", 2)
    cluster.waiting("x/waiter", 2)
    assert cluster.holders("waiter") == ["mine"]


def test_holders_of_what_a_queue_keeps_count_for_that_queue_alone():
    cluster = Cluster(*(queue(name, limited(3, lend=1), "c") for name in "xy"), queue("z", 0, "c"))
    cluster.running("x/in-x", 1)
    cluster.running("y/in-y", 1)
    cluster.running("z/borrower", 2)
    for name in "xyz":
        cluster.waiting(f"{name}/for-{name}", 2)
    assert [cluster.holders(f"for-{name}") for name in "xyz"] == [
        ["borrower", "in-x"],
        ["borrower", "in-y"],
        ["borrower"],
    ]


def test_each_waiter_has_the_holders_of_its_own_shortfall():
    cluster = Cluster(queue("x", {"a": {"cpu": 1, "gpu": 1}}))
    cluster.running("x/with-cpu", 1)
    cluster.running("x/with-gpu", {"gpu": 1})
    cluster.waiting("x/for-cpu", 1)
    cluster.waiting("x/for-gpu", {"gpu": 1})
    assert (cluster.holders("for-cpu"), cluster.holders("for-gpu")) == (["with-cpu"], ["with-gpu"])


def test_a_job_that_can_never_fit_also_shows_what_it_is_short_of_now():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 1)
    cluster.waiting("x/huge", 2, 3)
    job = cluster.job("huge")
    assert (job["decided_by"], cluster.short("huge")) == ("kueue", {("a", "cpu"): 3})
    assert all(words in job["explanation"] for words in ("Asks 6 CPU", "at most 4", "with 2 pods instead of 3"))


def test_raising_a_siblings_quota_changes_the_verdict():
    cluster = Cluster(queue("x", 4, "c"), queue("y", 0, "c"))
    cluster.waiting("x/waiter", 5)
    assert cluster.verdict("waiter") == TOO_BIG
    cluster.change("ClusterQueue", "y", {"resourceGroups": m.resource_groups({"a": {"cpu": 1}})})
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize("edited", ["near", "top"])
def test_raising_a_cohorts_quota_changes_the_verdict(edited):
    cluster = Cluster(cohort("top"), cohort("near", parent="top"), queue("x", 4, "near"))
    cluster.waiting("x/waiter", 5)
    assert cluster.verdict("waiter") == TOO_BIG
    cluster.change("Cohort", edited, {"resourceGroups": m.resource_groups({"a": {"cpu": 1}})})
    assert cluster.verdict("waiter") == STARTING


def test_joining_and_leaving_a_cohort_changes_the_verdict():
    cluster = Cluster(queue("x", 4), queue("y", 1, "c"))
    cluster.waiting("x/waiter", 5)
    assert cluster.verdict("waiter") == TOO_BIG
    cluster.change("ClusterQueue", "x", {"cohortName": "c"})
    assert cluster.verdict("waiter") == STARTING
    cluster.remove(cluster.find("ClusterQueue", "y"))
    assert cluster.verdict("waiter") == TOO_BIG


def test_a_holder_in_another_queue_that_comes_and_goes_changes_the_verdict():
    cluster = Cluster(queue("x", 4, "c"), queue("y", 0, "c"))
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == STARTING
    borrower = cluster.running("y/borrower", 1)
    assert cluster.verdict("waiter") == WAITS_FOR_QUOTA
    cluster.finish(borrower)
    assert cluster.verdict("waiter") == STARTING


def test_the_older_spellings_of_a_parent_are_read():
    cluster = Cluster(m.cohort("top", {"a": {"cpu": 1}}), m.cohort("near", parent="top"), queue("x", 4))
    cluster.change("ClusterQueue", "x", {"cohort": "near"})
    assert room(cluster, "x") == (5, 5)


def test_the_explanation_says_what_the_queue_already_borrows():
    cluster = Cluster(queue("x", 2, "c"), queue("y", 1, "c"))
    cluster.running("x/holder", 3)
    cluster.waiting("x/waiter", 1)
    assert "x uses its own 2 and borrows 1 from c." in cluster.explanation("waiter")
