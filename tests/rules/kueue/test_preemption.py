"""Whom a workload may preempt, and whom it picks: pkg/scheduler/preemption."""

import pytest

from tests.rules.kueue.cluster import (
    PREEMPTING,
    STARTING,
    STUCK_FOR_QUOTA,
    WAITS_FOR_QUOTA,
    Cluster,
    cohort,
    limited,
    preempts,
    queue,
)

LOWER = preempts("LowerPriority")
RECLAIMS = preempts(reclaim="Any")


@pytest.mark.parametrize(
    ("policy", "priority", "holder_is_newer", "verdict"),
    [
        ("Never", 1, True, STUCK_FOR_QUOTA),
        ("LowerPriority", 1, False, PREEMPTING),
        ("LowerPriority", 0, True, STUCK_FOR_QUOTA),
        ("LowerOrNewerEqualPriority", 1, False, PREEMPTING),
        ("LowerOrNewerEqualPriority", 0, True, PREEMPTING),
        ("LowerOrNewerEqualPriority", 0, False, STUCK_FOR_QUOTA),
        ("LowerOrNewerEqualPriority", -1, True, STUCK_FOR_QUOTA),
    ],
)
def test_within_cluster_queue_decides_by_priority_and_age(policy, priority, holder_is_newer, verdict):
    cluster = Cluster(queue("x", 4, preemption=preempts(policy, reclaim="Any")))
    cluster.waiting("x/waiter", 4, priority=priority)
    cluster.now += 10 if holder_is_newer else -10
    cluster.serving("x/server", 4)
    cluster.now += 20
    assert cluster.verdict("waiter") == verdict


def test_a_holder_of_the_same_age_is_not_newer():
    cluster = Cluster(queue("x", 4, preemption=preempts("LowerOrNewerEqualPriority")))
    cluster.serving("x/server", 4)
    cluster.now -= 1
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA


def test_a_preemptor_is_short_until_its_victim_has_gone():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    low = cluster.running("x/low", 3)
    cluster.waiting("x/urgent", 2, priority=1)
    assert (cluster.victims("urgent"), cluster.short("urgent")) == ({"low"}, {("a", "cpu"): 1})
    assert cluster.job("urgent")["decided_by"] == "kueue"
    cluster.delete(low)
    assert cluster.verdict("urgent") == STARTING


def test_the_lowest_priority_is_preempted_first():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.running("x/lowest", 2, priority=1)
    cluster.running("x/low", 2, priority=2)
    cluster.waiting("x/urgent", 2, priority=3)
    assert cluster.victims("urgent") == {"lowest"}


def test_among_equals_the_last_admitted_is_preempted_first():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.running("x/early", 2)
    cluster.running("x/late", 2)
    cluster.waiting("x/urgent", 2, priority=1)
    assert cluster.victims("urgent") == {"late"}


def test_a_holder_that_is_already_evicted_is_counted_on_first():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.running("x/evicted", 2, priority=2)
    cluster.running("x/lowest", 2, priority=1)
    cluster.set_condition("evicted", "Evicted", "True", "Preempted")
    cluster.waiting("x/urgent", 2, priority=3)
    assert cluster.victims("urgent") == {"evicted"}


def test_borrowers_are_preempted_before_the_queues_own():
    cluster = Cluster(queue("x", 4, "c", preemption=preempts("LowerPriority", "Any")), queue("y", 0, "c"))
    cluster.running("y/borrower", 2, priority=9)
    cluster.running("x/low", 2)
    cluster.waiting("x/urgent", 2, priority=1)
    assert cluster.victims("urgent") == {"borrower"}


@pytest.mark.parametrize(
    ("asks", "victims"),
    [(1, {"one"}), (2, {"two"}), (3, {"one", "two"}), (4, {"four"}), (5, {"one", "four"}), (6, {"two", "four"})],
)
def test_victims_that_turn_out_not_to_be_needed_are_spared(asks, victims):
    cluster = Cluster(queue("x", 7, preemption=LOWER))
    for name, size in (("one", 1), ("two", 2), ("four", 4)):
        cluster.running(f"x/{name}", size, priority=size)
    cluster.waiting("x/urgent", asks, priority=9)
    assert cluster.victims("urgent") == victims


def test_victims_are_spared_from_the_highest_priority_down():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    for priority, (name, size) in enumerate([("lowest", 1), ("low", 1), ("large", 2)]):
        cluster.running(f"x/{name}", size, priority=priority)
    cluster.waiting("x/urgent", 3, priority=9)
    assert cluster.victims("urgent") == {"lowest", "large"}


def test_nobody_is_preempted_unless_that_makes_enough_room():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.running("x/low", 2)
    cluster.running("x/high", 2, priority=9)
    cluster.waiting("x/urgent", 3, priority=1)
    cluster.waiting("x/small", 1)
    assert (cluster.verdict("urgent"), cluster.verdict("small")) == (WAITS_FOR_QUOTA, WAITS_FOR_QUOTA)


def test_only_holders_of_what_is_short_are_preempted():
    cluster = Cluster(queue("x", {"a": {"cpu": 4, "gpu": 1}}, preemption=LOWER))
    cluster.running("x/with-gpu", {"gpu": 1}, priority=1)
    cluster.running("x/with-cpu", 2)
    cluster.waiting("x/urgent", {"cpu": 2, "gpu": 1}, priority=2)
    assert cluster.victims("urgent") == {"with-gpu"}


def test_it_preempts_for_every_resource_that_is_short():
    cluster = Cluster(queue("x", {"a": {"cpu": 4, "gpu": 1}}, preemption=LOWER))
    cluster.running("x/with-gpu", {"gpu": 1})
    cluster.running("x/with-cpu", 4)
    cluster.waiting("x/urgent", {"cpu": 2, "gpu": 1}, priority=2)
    assert cluster.victims("urgent") == {"with-gpu", "with-cpu"}


@pytest.mark.parametrize(
    ("policy", "priority", "verdict"),
    [
        ("Never", 1, STUCK_FOR_QUOTA),
        ("LowerPriority", 1, PREEMPTING),
        ("LowerPriority", 0, STUCK_FOR_QUOTA),
        ("Any", -1, PREEMPTING),
    ],
)
def test_reclaim_within_cohort_decides_whether_lent_quota_is_taken_back(policy, priority, verdict):
    cluster = Cluster(queue("x", 4, "c", preemption=preempts("LowerPriority", policy)), queue("y", 0, "c"))
    cluster.serving("y/borrower", 4)
    cluster.waiting("x/owner", 4, priority=priority)
    assert cluster.verdict("owner") == verdict


def test_a_queue_within_its_nominal_quota_is_not_reclaimed_from():
    cluster = Cluster(queue("x", 2, "c", preemption=RECLAIMS), queue("y", 2, "c"), queue("z", 0, "c"))
    cluster.running("z/borrower", 2, priority=9)
    cluster.running("y/within", 2)
    cluster.waiting("x/owner", 2)
    assert cluster.victims("owner") == {"borrower"}


def test_reclaiming_from_a_queue_stops_once_it_is_back_within_its_nominal_quota():
    cluster = Cluster(queue("x", 2, "c", preemption=RECLAIMS), queue("y", 1, "c"), queue("z", 0, "c"))
    cluster.running("y/lowest", 1, priority=1)
    cluster.running("y/low", 1, priority=2)
    cluster.running("z/high", 1, priority=3)
    cluster.waiting("x/owner", 2)
    assert cluster.victims("owner") == {"lowest", "high"}


def test_a_queue_that_borrows_only_another_resource_is_not_reclaimed_from():
    x = queue("x", {"a": {"cpu": 2, "gpu": 2}}, "c", preemption=RECLAIMS)
    cluster = Cluster(x, queue("y", {"a": {"cpu": 2, "gpu": 0}}, "c"), queue("z", 0, "c"))
    cluster.running("z/borrower", 2, priority=9)
    cluster.running("y/within", {"cpu": 2, "gpu": 1})
    cluster.waiting("x/owner", {"cpu": 2, "gpu": 1})
    assert cluster.victims("owner") == {"borrower"}


@pytest.mark.parametrize(
    ("borrow_within_cohort", "priority", "verdict"),
    [
        ({}, 5, STUCK_FOR_QUOTA),
        ({"policy": "Never"}, 5, STUCK_FOR_QUOTA),
        ({"policy": "LowerPriority"}, 5, PREEMPTING),
        ({"policy": "LowerPriority"}, 3, STUCK_FOR_QUOTA),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 3}, 5, PREEMPTING),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 2}, 5, STUCK_FOR_QUOTA),
    ],
)
@pytest.mark.parametrize("asks", [2, 4], ids=["asks-its-nominal-quota", "asks-more"])
def test_borrow_within_cohort_decides_whether_a_borrower_may_preempt(borrow_within_cohort, priority, verdict, asks):
    policy = preempts(reclaim="Any", **borrow_within_cohort)
    cluster = Cluster(cohort("c", 3), queue("x", 2, "c", preemption=policy), queue("y", 0, "c"))
    cluster.serving("x/mine", 1)
    cluster.serving("y/rival", 4, priority=3)
    cluster.waiting("x/waiter", asks, priority=priority)
    assert cluster.verdict("waiter") == verdict


def test_a_borrower_may_preempt_in_its_own_queue():
    cluster = Cluster(cohort("c", 2), queue("x", 2, "c", preemption=LOWER))
    cluster.serving("x/high", 2, priority=9)
    cluster.serving("x/low", 2)
    cluster.waiting("x/urgent", 2, priority=1)
    assert cluster.victims("urgent") == {"low"}


def test_a_job_above_its_nominal_quota_does_not_preempt_even_in_its_own_queue():
    cluster = Cluster(cohort("c", 2), queue("x", 2, "c", preemption=LOWER))
    cluster.serving("x/low", 4)
    cluster.waiting("x/urgent", 3, priority=1)
    assert cluster.verdict("urgent") == STUCK_FOR_QUOTA


def test_to_reclaim_it_must_also_preempt_its_way_back_within_its_nominal_quota():
    # Taking `borrower` alone would make room, but `x` would then be borrowing.
    x = queue("x", 4, "c", preemption=preempts("LowerPriority", "Any"))
    cluster = Cluster(cohort("c", 1), x, queue("y", 0, "c"))
    cluster.running("y/borrower", 4)
    cluster.running("x/low", 1)
    cluster.waiting("x/urgent", 4, priority=1)
    assert cluster.victims("urgent") == {"borrower", "low"}


def test_a_borrowing_limit_holds_for_a_preemptor():
    policy = preempts(reclaim="Any", policy="LowerPriority")
    cluster = Cluster(cohort("c", 4), queue("x", limited(2, borrow=1), "c", preemption=policy), queue("y", 0, "c"))
    cluster.serving("x/mine", 2)
    cluster.serving("y/rival", 4)
    cluster.waiting("x/urgent", 2, priority=1)
    assert cluster.verdict("urgent") == STUCK_FOR_QUOTA


@pytest.mark.parametrize(("rival_in", "verdict"), [("top", PREEMPTING), ("near", STUCK_FOR_QUOTA)])
def test_a_queue_reclaims_its_cohorts_quota_from_outsiders_but_not_from_members(rival_in, verdict):
    cluster = Cluster(
        cohort("near", 4, parent="top"), queue("x", 0, "near", preemption=RECLAIMS), queue("y", 0, rival_in)
    )
    cluster.serving("y/rival", 4, priority=9)
    cluster.waiting("x/member", 4)
    assert cluster.verdict("member") == verdict


def test_a_cohort_within_its_quota_shields_the_borrowers_in_it():
    cluster = Cluster(
        cohort("rich", 2, parent="top"),
        cohort("poor", parent="top"),
        queue("x", 2, "top", preemption=RECLAIMS),
        queue("y", 0, "rich"),
        queue("z", 0, "poor"),
    )
    cluster.running("z/exposed", 2, priority=9)
    cluster.running("y/shielded", 2)
    cluster.waiting("x/owner", 2)
    assert cluster.victims("owner") == {"exposed"}


def test_reclaiming_from_a_cohort_stops_once_it_is_back_within_its_quota():
    cluster = Cluster(
        cohort("other", 1, parent="top"),
        queue("x", 2, "top", preemption=RECLAIMS),
        queue("y", 0, "other"),
        queue("z", 0, "top"),
    )
    cluster.running("y/lowest", 1, priority=1)
    cluster.running("y/low", 1, priority=2)
    cluster.running("z/high", 1, priority=3)
    cluster.waiting("x/owner", 2)
    assert cluster.victims("owner") == {"lowest", "high"}


def test_two_preemptors_do_not_count_on_the_same_victim():
    cluster = Cluster(*(queue(name, 2, "c", preemption=RECLAIMS) for name in "xy"), queue("z", 0, "c"))
    cluster.serving("z/early", 2)
    cluster.serving("z/late", 2)
    cluster.waiting("x/one", 2)
    cluster.waiting("y/two", 2)
    assert (cluster.victims("one"), cluster.victims("two")) == ({"late"}, {"early"})


def test_a_victim_returns_to_the_line_ahead_of_newer_jobs():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.serving("x/server", 4)
    cluster.waiting("x/urgent", 4, priority=1)
    cluster.waiting("x/newer", 4)
    assert (cluster.verdict("urgent"), cluster.verdict("newer")) == (PREEMPTING, STUCK_FOR_QUOTA)


def test_what_a_victim_frees_beyond_the_preemptors_need_wakes_a_parked_job():
    cluster = Cluster(queue("x", 2, "c", preemption=RECLAIMS), queue("y", 2, "c"), queue("z", 0, "c"))
    cluster.serving("z/borrower", 4)
    cluster.waiting("y/parked", 2)
    cluster.waiting("x/owner", 2)
    assert (cluster.verdict("owner"), cluster.job("parked")["verdict"]) == (PREEMPTING, "starts")


def test_a_job_preempts_a_service_once_a_holder_that_it_cannot_preempt_has_ended():
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.serving("x/low", 2)
    cluster.running("x/high", 2, priority=9)
    cluster.waiting("x/urgent", 4, priority=1)
    assert cluster.verdict("urgent") == WAITS_FOR_QUOTA


def test_a_borrower_stops_preempting_as_soon_as_it_fits():
    cluster = Cluster(cohort("c", 4), queue("x", 2, "c", preemption=LOWER))
    for priority, name in enumerate(["lowest", "low", "middle"]):
        cluster.running(f"x/{name}", 2, priority=priority)
    cluster.waiting("x/urgent", 2, priority=9)
    assert cluster.victims("urgent") == {"lowest"}


def test_a_borrower_spares_the_victims_that_it_does_not_need():
    cluster = Cluster(cohort("c", 4), queue("x", 4, "c", preemption=LOWER))
    cluster.running("x/small", 1)
    cluster.running("x/large", 4, priority=1)
    cluster.running("x/high", 3, priority=9)
    cluster.waiting("x/urgent", 4, priority=5)
    assert cluster.victims("urgent") == {"large"}


def test_no_victim_is_spared_if_all_are_needed():
    cluster = Cluster(queue("x", 3, preemption=LOWER))
    for name in ("one", "two", "three"):
        cluster.running(f"x/{name}", 1)
    cluster.waiting("x/urgent", 3, priority=1)
    assert len(cluster.victims("urgent")) == 2
    assert "and 1 more" in cluster.explanation("urgent")


def test_a_job_that_must_borrow_one_resource_cannot_reclaim_another():
    x = queue("x", {"a": {"cpu": 2, "gpu": 1}}, "c", preemption=preempts("LowerPriority", "Any"))
    cluster = Cluster(x, queue("y", {"a": {"cpu": 0, "gpu": 1}}, "c"))
    cluster.serving("x/low", {"gpu": 1})
    cluster.serving("y/borrower", 2)
    cluster.waiting("x/urgent", {"cpu": 2, "gpu": 1}, priority=1)
    assert cluster.verdict("urgent") == STUCK_FOR_QUOTA


def test_reclaiming_passes_over_a_queue_of_other_flavors():
    cluster = Cluster(queue("x", 2, "c", preemption=RECLAIMS), queue("y", {"b": 2}, "c"), queue("z", 0, "c"))
    cluster.running("y/elsewhere", 2, flavor="b")
    cluster.running("z/borrower", 2)
    cluster.waiting("x/owner", 2)
    assert cluster.victims("owner") == {"borrower"}


def test_a_service_that_is_admitted_later_can_be_preempted_in_its_turn():
    # `server` overtakes when `holder` ends. Once `one` has ended too, preempting it makes room for `large`.
    cluster = Cluster(queue("x", 4, preemption=LOWER))
    cluster.running("x/holder", 4, priority=9)
    cluster.waiting("x/one", 2, priority=9)
    cluster.waiting("x/large", 4, priority=5)
    cluster.waiting("x/server", 2, forever=True)
    assert cluster.verdict("large") == WAITS_FOR_QUOTA


def test_a_borrower_that_was_admitted_a_cycle_ago_is_the_first_to_be_preempted():
    cluster = Cluster(queue("x", 4, "c", preemption=RECLAIMS), queue("y", 0, "c"))
    cluster.running("y/early", 2)
    cluster.waiting("x/huge", 9)
    cluster.waiting("y/guest", 2)
    cluster.waiting("x/owner", 2)
    assert cluster.victims("owner") == {"guest"}


def test_an_owner_that_reclaims_its_second_flavor_goes_before_a_borrower_that_would_preempt():
    x = queue("x", {"a": 4, "b": 4}, "c", preemption=preempts(reclaim="LowerPriority"))
    y = queue("y", {"b": 0}, "c", preemption=preempts(reclaim="LowerPriority", policy="LowerPriority"))
    cluster = Cluster(x, y, queue("z", {"a": 0, "b": 0}, "c"))
    cluster.serving("z/high", 4, flavor="a", priority=9)
    cluster.serving("z/low", 4, flavor="b")
    cluster.waiting("y/borrower", 4, priority=5)
    cluster.waiting("x/owner", 4, priority=5)
    assert cluster.victims("owner") == {"low"}


def test_a_queue_below_its_quota_that_may_not_preempt_to_borrow_first_tries_to_stay_within_it():
    policy = preempts("LowerPriority", "Any")
    cluster = Cluster(queue("x", 4, "c", preemption=policy), queue("y", 2, "c"), cohort("c", 2))
    cluster.running("x/early", 1)
    cluster.running("x/late", 2)
    cluster.running("y/borrower", 5)
    cluster.waiting("x/urgent", 3, priority=1)
    assert cluster.victims("urgent") == {"borrower", "late"}


def test_jobs_on_quota_that_was_lent_out_of_the_cohort_go_before_a_neighbours_of_lower_priority():
    policy = preempts(reclaim="Any", policy="LowerPriority")
    branches = cohort("east", 4, parent="top"), cohort("west", parent="top")
    queues = queue("x", 0, "east", preemption=policy), queue("y", 0, "east"), queue("z", 0, "west")
    cluster = Cluster(*branches, *queues)
    cluster.running("y/neighbour", 2)
    cluster.running("z/outsider", 2, priority=5)
    cluster.waiting("x/waiter", 2, priority=1)
    assert cluster.victims("waiter") == {"outsider"}
