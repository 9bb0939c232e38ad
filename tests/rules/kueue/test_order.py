"""Who gets the room first: pkg/cache/queue/cluster_queue.go and pkg/scheduler/scheduler.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    STARTING,
    STUCK_BEHIND,
    STUCK_FOR_QUOTA,
    TOO_BIG,
    WAITS_BEHIND,
    WAITS_FOR_QUOTA,
    Cluster,
    cohort,
    configuration,
    limited,
    pod_set,
    preempts,
    queue,
)


def test_the_older_workload_goes_first():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/older", 3)
    cluster.waiting("x/newer", 3)
    assert (cluster.verdict("older"), cluster.verdict("newer")) == (STARTING, WAITS_BEHIND)


def test_priority_outranks_age():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/older", 3)
    cluster.waiting("x/urgent", 3, priority=1)
    assert cluster.starting() == {"urgent"}


def test_a_queue_admits_as_many_as_fit():
    cluster = Cluster(queue("x", 4))
    for name in ("one", "two", "three"):
        cluster.waiting(f"x/{name}", 2)
    assert cluster.starting() == {"one", "two"}


def test_a_head_within_its_nominal_quota_goes_before_a_borrower_of_any_age_or_priority():
    cluster = Cluster(queue("x", 0, "c"), queue("y", 4, "c"))
    cluster.waiting("x/borrower", 4, priority=9)
    cluster.waiting("y/owner", 4)
    assert (cluster.verdict("owner"), cluster.verdict("borrower")) == (STARTING, WAITS_BEHIND)


def test_a_head_that_borrows_from_its_own_cohort_goes_before_one_that_borrows_from_further_away():
    cluster = Cluster(cohort("near", 4, parent="top"), queue("x", 0, "top"), queue("y", 0, "near"))
    cluster.waiting("x/stranger", 4, priority=9)
    cluster.waiting("y/member", 4)
    assert cluster.starting() == {"member"}


def test_quota_that_a_queue_keeps_is_not_asked_of_its_cohort():
    # Of its 5, `y` has 3 to itself and takes only 2 from `near`, which has just that many.
    cluster = Cluster(
        cohort("top", 1), cohort("near", 2, parent="top"), queue("x", 0, "top"), queue("y", limited(3, lend=0), "near")
    )
    cluster.waiting("x/stranger", 3)
    cluster.waiting("y/member", 5)
    assert cluster.starting() == {"member"}


def test_a_head_borrows_if_any_of_its_resources_does():
    cluster = Cluster(queue("x", {"a": {"cpu": 0, "gpu": 1}}, "c"), queue("y", {"a": {"cpu": 4, "gpu": 0}}, "c"))
    cluster.waiting("x/borrower", {"cpu": 4, "gpu": 1})
    cluster.waiting("y/owner", 4)
    assert cluster.starting() == {"owner"}


def test_a_head_borrows_if_any_of_its_pod_sets_does():
    cluster = Cluster(queue("x", {"a": 0, "b": 1}, "c"), queue("y", 4, "c"))
    cluster.waiting("x/borrower", 4, only="a")
    cluster.add_pod_sets("borrower", pod_set("second", 1, nodeSelector={"pool": "b"}))
    cluster.waiting("y/owner", 4)
    assert cluster.starting() == {"owner"}


@pytest.mark.parametrize(("priority", "winner"), [(0, "older"), (1, "newer")])
def test_borrowers_go_by_priority_and_then_by_age(priority, winner):
    cluster = Cluster(cohort("c", 4), queue("x", 0, "c"), queue("y", 0, "c"))
    cluster.waiting("y/older", 4)
    cluster.waiting("x/newer", 4, priority=priority)
    assert cluster.starting() == {winner}


def test_each_cycle_tries_one_head_of_each_queue():
    cluster = Cluster(cohort("c", 4), queue("x", 0, "c"), queue("y", 0, "c"))
    cluster.waiting("x/one", 2)
    cluster.waiting("x/two", 2)
    cluster.waiting("y/three", 2)
    assert cluster.starting() == {"one", "three"}


@pytest.mark.parametrize(("strict", "verdict"), [(False, STARTING), (True, WAITS_BEHIND)])
def test_only_strict_fifo_forbids_overtaking(strict, verdict):
    cluster = Cluster(queue("x", 4, strict=strict))
    cluster.running("x/holder", 2)
    cluster.waiting("x/large", 3)
    cluster.waiting("x/small", 1)
    assert (cluster.verdict("large"), cluster.verdict("small")) == (WAITS_FOR_QUOTA, verdict)


@pytest.mark.parametrize("asks", [5, {"gpu": 1}])
def test_a_strict_head_that_can_never_fit_blocks_its_queue(asks):
    cluster = Cluster(queue("x", 4, strict=True), configuration())
    cluster.waiting("x/huge", asks)
    cluster.waiting("x/small", 1)
    assert (cluster.verdict("small"), cluster.named("small")) == (STUCK_BEHIND, {"huge"})
    assert cluster.job("small")["decided_by"] == "kueue"
    assert "Nobody may overtake in x" in cluster.explanation("small")


def test_a_job_that_is_short_now_but_would_have_room_is_stuck_behind_the_strict_head():
    cluster = Cluster(queue("x", 4, strict=True))
    cluster.running("x/holder", 4)
    cluster.waiting("x/huge", 5)
    cluster.waiting("x/small", 1)
    assert (cluster.verdict("huge"), cluster.verdict("small")) == (TOO_BIG, STUCK_BEHIND)
    assert (cluster.short("small"), cluster.holders("small")) == ({("a", "cpu"): 1}, ["holder"])


def test_a_strict_head_from_an_excluded_namespace_blocks_nobody():
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "x"}}
    cluster = Cluster(queue("x", 4, strict=True, namespaceSelector=selector), m.namespace("z"), m.local_queue("z", "x"))
    cluster.waiting("z/outsider", 4)
    cluster.waiting("x/insider", 4)
    assert cluster.starting() == {"insider"}


def test_a_blocked_strict_queue_does_not_stop_the_others_in_its_cohort():
    cluster = Cluster(queue("x", 1, "c", strict=True), queue("y", 2, "c"))
    cluster.waiting("x/huge", 9)
    cluster.waiting("y/one", 1)
    cluster.waiting("y/two", 1)
    assert cluster.starting() == {"one", "two"}


def test_a_service_ahead_takes_the_room_for_good():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/server", 4, forever=True)
    cluster.waiting("x/batch", 4)
    assert (cluster.verdict("server"), cluster.verdict("batch")) == (STARTING, STUCK_BEHIND)
    assert cluster.named("batch") == {"server"}


def test_a_service_ahead_takes_the_room_that_a_holder_gives_back():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 4)
    cluster.waiting("x/one", 4)
    cluster.waiting("x/server", 4, forever=True)
    cluster.waiting("x/batch", 4)
    assert [cluster.verdict(name) for name in ("one", "server")] == [WAITS_FOR_QUOTA, WAITS_FOR_QUOTA]
    assert (cluster.verdict("batch"), cluster.named("batch")) == (STUCK_FOR_QUOTA, {"server", "holder"})


def test_a_small_service_overtakes_a_large_job_and_leaves_it_no_room():
    # When the holder ends, `one` starts, `large` no longer fits, and the service takes the rest.
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 4)
    cluster.waiting("x/one", 2)
    cluster.waiting("x/large", 4)
    cluster.waiting("x/server", 2, forever=True)
    assert (cluster.verdict("large"), cluster.verdict("server")) == (STUCK_FOR_QUOTA, WAITS_FOR_QUOTA)


def test_a_long_line_of_jobs_all_start_in_turn():
    cluster = Cluster(queue("x", 1))
    for number in range(23):
        cluster.waiting(f"x/job{number}", 1)
    cluster.waiting("x/server", 1, forever=True)
    cluster.waiting("x/late", 1)
    assert [job["name"] for job in cluster.report()["jobs"] if job["verdict"] != "starts"] == ["late"]


@pytest.mark.parametrize(
    ("reason", "timestamp", "first"),
    [
        ("Preempted", "Eviction", "evicted"),
        ("ClusterQueueStopped", "Eviction", "evicted"),
        ("PodsReadyTimeout", "Eviction", "newer"),
        ("PodsReadyTimeout", "Creation", "evicted"),
        ("AdmissionCheck", "Creation", "newer"),
    ],
)
def test_only_a_timeout_or_an_admission_check_costs_an_evicted_workload_its_place(reason, timestamp, first):
    cluster = Cluster(queue("x", 4), configuration(waitForPodsReady={"requeuingStrategy": {"timestamp": timestamp}}))
    cluster.waiting("x/evicted", 4)
    cluster.waiting("x/newer", 4)
    cluster.now += 10
    cluster.set_condition("evicted", "Evicted", "True", reason)
    assert (cluster.starting(), cluster.positions()[first]) == ({first}, 1)


def head_and_guest(x, guest, head=6, lent=0):
    """`x` serves with 4 of its quota for good, and its head is older than a guest that borrows."""
    cluster = Cluster(x, queue("y", 0, "c"), queue("lender", lent, "c"))
    cluster.serving("x/server", 4)
    cluster.waiting("x/blocked", head)
    cluster.waiting("y/guest", guest)
    assert cluster.verdict("blocked") == STUCK_FOR_QUOTA
    return cluster


@pytest.mark.parametrize(
    ("reclaim", "verdict"), [("Never", STUCK_BEHIND), ("LowerPriority", STUCK_BEHIND), ("Any", STARTING)]
)
def test_a_strict_head_sets_room_aside_unless_it_can_always_reclaim_it(reclaim, verdict):
    cluster = head_and_guest(queue("x", 8, "c", strict=True, preemption=preempts(reclaim=reclaim)), guest=1)
    assert cluster.verdict("guest") == verdict


def test_a_best_effort_head_sets_room_aside_for_one_cycle_only():
    assert head_and_guest(queue("x", 8, "c"), guest=4).verdict("guest") == STARTING


def test_a_head_that_asks_all_of_its_nominal_quota_still_sets_room_aside():
    cluster = head_and_guest(queue("x", 8, "c", strict=True), guest=1, head=8)
    assert (cluster.verdict("guest"), cluster.named("guest")) == (STUCK_BEHIND, {"blocked"})


def test_a_head_that_asks_more_than_its_nominal_quota_sets_nothing_aside():
    assert head_and_guest(queue("x", 8, "c", strict=True), guest=1, head=9, lent=2).verdict("guest") == STARTING


def test_a_head_that_may_preempt_while_borrowing_sets_room_aside_beyond_its_nominal_quota():
    policy = preempts(reclaim="LowerPriority", policy="LowerPriority")
    cluster = head_and_guest(queue("x", 8, "c", strict=True, preemption=policy), guest=1, head=9, lent=2)
    assert cluster.verdict("guest") == STUCK_BEHIND


def test_a_head_that_can_never_fit_sets_nothing_aside():
    policy = preempts(reclaim="LowerPriority", policy="LowerPriority")
    cluster = Cluster(queue("x", 4, "c", strict=True, preemption=policy), queue("y", 0, "c"))
    cluster.waiting("x/huge", 5)
    cluster.waiting("y/guest", 1)
    assert cluster.verdict("guest") == STARTING


@pytest.mark.parametrize(("guest", "verdict"), [(2, STARTING), (3, STUCK_BEHIND)])
def test_a_head_sets_aside_no_more_than_its_borrowing_limit_allows(guest, verdict):
    # The cohort has 11, the service holds 4, and the head sets aside 8 + 1 - 4 = 5.
    cluster = head_and_guest(queue("x", limited(8, borrow=1), "c", strict=True), guest, lent=3)
    assert cluster.verdict("guest") == verdict


def test_a_head_at_its_borrowing_limit_sets_nothing_aside():
    cluster = head_and_guest(queue("x", limited(4, borrow=0), "c", strict=True), guest=3, head=1, lent=3)
    assert cluster.verdict("guest") == STARTING


@pytest.mark.parametrize(("gpus", "verdict"), [(1, STARTING), (2, STUCK_BEHIND)])
def test_a_head_also_sets_aside_the_resources_that_it_is_not_short_of(gpus, verdict):
    cluster = Cluster(
        queue("x", {"a": {"cpu": 4, "gpu": 4}}, "c", strict=True), queue("y", {"a": {"cpu": 0, "gpu": 0}}, "c")
    )
    cluster.serving("y/server", 4)
    cluster.waiting("x/blocked", {"cpu": 1, "gpu": 3})
    cluster.waiting("y/guest", {"gpu": gpus})
    assert cluster.verdict("guest") == verdict


def test_a_head_that_fits_the_quota_of_its_own_cohort_sets_room_aside_from_the_cohorts_above():
    cluster = Cluster(
        cohort("top", 2), cohort("near", 4, parent="top"), queue("x", 0, "near", strict=True), queue("y", 0, "top")
    )
    cluster.serving("y/server", 3)
    cluster.waiting("x/blocked", 4)
    cluster.waiting("y/guest", 1)
    assert (cluster.verdict("blocked"), cluster.verdict("guest")) == (STUCK_FOR_QUOTA, STUCK_BEHIND)


def test_room_that_is_set_aside_comes_free_when_the_head_has_run():
    cluster = Cluster(queue("x", 8, "c", strict=True), queue("y", 0, "c"))
    cluster.running("x/holder", 4)
    cluster.waiting("x/blocked", 6)
    cluster.waiting("y/guest", 2)
    assert (cluster.verdict("blocked"), cluster.verdict("guest")) == (WAITS_FOR_QUOTA, WAITS_BEHIND)


def test_a_strict_head_that_has_room_is_kept_back_by_the_head_that_sets_it_aside():
    cluster = Cluster(queue("x", 8, "c", strict=True), queue("y", 0, "c", strict=True))
    cluster.serving("x/server", 4)
    cluster.waiting("x/blocked", 6)
    cluster.waiting("y/guest", 1)
    cluster.waiting("y/follower", 1)
    assert (cluster.verdict("guest"), cluster.named("guest")) == (STUCK_BEHIND, {"blocked"})
    assert (cluster.verdict("follower"), cluster.named("follower")) == (STUCK_BEHIND, {"guest"})


def test_kept_quota_that_is_in_use_makes_a_queue_borrow_from_further_away():
    # `y` has 2 of its own left and `near` has 2, so its 5 reach up to `top`, and age decides.
    cluster = Cluster(
        cohort("top", 1), cohort("near", 2, parent="top"), queue("x", 0, "top"), queue("y", limited(3, lend=0), "near")
    )
    cluster.running("y/holder", 1)
    cluster.waiting("x/stranger", 3)
    cluster.waiting("y/member", 5)
    assert cluster.starting() == {"stranger"}


def test_a_guest_starts_if_it_gets_its_turn_before_a_stuck_job_becomes_the_head():
    cluster = Cluster(queue("x", 8, "c", strict=True), queue("y", 0, "c"))
    cluster.serving("x/server", 4)
    cluster.running("x/holder", 4)
    cluster.waiting("x/one", 1)
    cluster.waiting("x/blocked", 6)
    cluster.waiting("y/guest", 3)
    assert (cluster.verdict("blocked"), cluster.verdict("guest")) == (STUCK_FOR_QUOTA, WAITS_FOR_QUOTA)


def test_a_guest_is_stuck_if_a_stuck_job_becomes_the_head_while_the_room_is_taken():
    cluster = Cluster(queue("x", 8, "c", strict=True), queue("y", 0, "c"))
    cluster.serving("x/server", 4)
    cluster.running("x/holder", 4)
    cluster.waiting("x/one", 2)
    cluster.waiting("x/blocked", 6)
    cluster.waiting("y/guest", 3)
    assert cluster.verdict("guest") == STUCK_BEHIND
