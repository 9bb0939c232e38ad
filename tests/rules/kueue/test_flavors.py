"""Which flavor a pod set gets: pkg/scheduler/flavorassigner/flavorassigner.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    STARTING,
    STUCK_FOR_QUOTA,
    TOO_BIG,
    WAITS_BEHIND,
    WAITS_FOR_QUOTA,
    Cluster,
    cohort,
    pod_set,
    preempts,
    queue,
)

NO_FLAVOR = ("never", "no-flavor")
SPOT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}
TOLERATES_SPOT = [{"key": "spot", "operator": "Exists"}]


def flavor_taken(cluster, asks=4, **pod_spec):
    """Each flavor has room for one such job, so the flavor that it takes is the one whose follower must wait."""
    cluster.waiting("x/chooser", asks, **pod_spec)
    for flavor in "ab":
        cluster.waiting(f"x/{flavor}", asks, only=flavor, tolerations=TOLERATES_SPOT)
    [taken] = {"chooser", "a", "b"} - cluster.starting()
    return taken


def affinity(*terms):
    terms = [
        {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in term.items()]}
        for term in terms
    ]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


@pytest.mark.parametrize("listed", ["ab", "ba"])
def test_flavors_are_tried_in_the_order_listed(listed):
    assert flavor_taken(Cluster(queue("x", dict.fromkeys(listed, 4)))) == listed[0]


def test_a_full_flavor_is_passed_over():
    cluster = Cluster(queue("x", {"a": 4, "b": 4}))
    cluster.serving("x/server", 4)
    cluster.waiting("x/waiter", 4)
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(
    ("fungibility", "taken"),
    [
        ({}, "a"),
        ({"whenCanBorrow": "MayStopSearch"}, "a"),
        ({"whenCanBorrow": "Borrow"}, "a"),
        ({"whenCanBorrow": "TryNextFlavor"}, "b"),
    ],
)
def test_when_can_borrow_decides_between_borrowing_and_the_next_flavor(fungibility, taken):
    cluster = Cluster(cohort("c", 4), queue("x", {"a": 0, "b": 4}, "c", flavorFungibility=fungibility))
    assert flavor_taken(cluster) == taken


def test_try_next_flavor_borrows_the_first_flavor_when_all_must_be_borrowed():
    avoids = {"whenCanBorrow": "TryNextFlavor"}
    cluster = Cluster(cohort("c", {"a": 4, "b": 4}), queue("x", {"a": 0, "b": 0}, "c", flavorFungibility=avoids))
    assert flavor_taken(cluster) == "a"


def test_try_next_flavor_borrows_from_the_nearest_cohort():
    x = queue("x", {"a": 0, "b": 0}, "near", flavorFungibility={"whenCanBorrow": "TryNextFlavor"})
    assert flavor_taken(Cluster(cohort("top", {"a": 4}), cohort("near", {"b": 4}, parent="top"), x)) == "b"


def test_a_later_flavor_that_fits_is_preferred_to_preempting_even_if_it_is_borrowed():
    cluster = Cluster(cohort("c", {"b": 4}), queue("x", {"a": 4, "b": 0}, "c", preemption=preempts("LowerPriority")))
    cluster.serving("x/low", 4)
    cluster.waiting("x/urgent", 4, priority=1)
    assert cluster.verdict("urgent") == STARTING


@pytest.mark.parametrize(
    ("priorities", "victim"), [((1, 0, 0), "in-a"), ((9, 1, 0), "in-b"), ((9, 9, 0), "in-c"), ((9, 9, 9), None)]
)
def test_it_preempts_in_the_first_flavor_that_has_victims(priorities, victim):
    cluster = Cluster(queue("x", {"a": 4, "b": 4, "c": 4}, preemption=preempts("LowerPriority")))
    for flavor, priority in zip("abc", priorities, strict=True):
        cluster.serving(f"x/in-{flavor}", 4, flavor=flavor, priority=priority)
    cluster.waiting("x/urgent", 4, priority=5)
    assert cluster.victims("urgent") == ({victim} if victim else set())


def test_of_two_flavors_to_preempt_in_it_takes_the_one_that_it_need_not_borrow():
    policy = preempts(reclaim="Any", policy="LowerPriority")
    cluster = Cluster(queue("x", {"a": 0, "b": 4}, "c", preemption=policy), queue("y", {"a": 0, "b": 0}, "c"))
    cluster.add(cohort("c", {"a": 4}))
    cluster.serving("y/in-a", 4, flavor="a")
    cluster.serving("y/in-b", 4, flavor="b")
    cluster.waiting("x/urgent", 4, priority=1)
    assert cluster.victims("urgent") == {"in-b"}


def test_a_later_pod_set_also_finds_the_flavor_that_has_victims():
    cluster = Cluster(queue("x", {"a": 4, "b": 4, "c": 1}, preemption=preempts("LowerPriority")))
    cluster.serving("x/high", 4, flavor="a", priority=9)
    cluster.serving("x/low", 4, flavor="b")
    cluster.waiting("x/urgent", 1, priority=5, only="c")
    cluster.add_pod_sets("urgent", pod_set("workers", 4))
    assert cluster.victims("urgent") == {"low"}


def test_all_resources_of_a_group_come_from_one_flavor():
    cluster = Cluster(queue("x", {"a": {"cpu": 4, "gpu": 1}, "b": {"cpu": 1, "gpu": 4}}))
    cluster.waiting("x/waiter", {"cpu": 3, "gpu": 2})
    assert cluster.verdict("waiter") == TOO_BIG
    assert cluster.short("waiter") == {("a", m.GPU): 1, ("b", "cpu"): 2}


def two_groups():
    groups = m.resource_groups({"a": {"cpu": 8}}) + m.resource_groups({"b": {"gpu": 4}})
    cluster = Cluster(queue("x", 0, resourceGroups=groups))
    cluster.add(m.flavor("a"))
    return cluster


@pytest.mark.parametrize(
    ("asks", "verdict"),
    [({"cpu": 8, "gpu": 4}, STARTING), ({"gpu": 4}, STARTING), ({"cpu": 9, "gpu": 4}, TOO_BIG), ({"gpu": 5}, TOO_BIG)],
)
def test_each_resource_group_gets_a_flavor_of_its_own(asks, verdict):
    cluster = two_groups()
    cluster.waiting("x/waiter", asks)
    assert cluster.verdict("waiter") == verdict


def test_the_scarcest_resource_group_decides_how_many_pods_could_fit():
    cluster = two_groups()
    cluster.waiting("x/waiter", {"cpu": 2, "gpu": 2}, 5)
    assert "with 2 pods instead of 5" in cluster.explanation("waiter")


def test_the_roomiest_flavor_decides_how_many_pods_could_fit():
    cluster = Cluster(queue("x", {"a": {"cpu": 9, "gpu": 1}, "b": {"cpu": 7, "gpu": 9}}))
    cluster.waiting("x/waiter", {"cpu": 2, "gpu": 1}, 5)
    assert "with 3 pods instead of 5" in cluster.explanation("waiter")


@pytest.mark.parametrize(
    ("flavors", "verdict"), [({"a": 6}, STARTING), ({"a": 5}, TOO_BIG), ({"a": 3, "b": 3}, STARTING)]
)
def test_pod_sets_add_up_within_a_flavor_and_may_take_different_ones(flavors, verdict):
    cluster = Cluster(queue("x", flavors))
    cluster.waiting("x/waiter", 3)
    cluster.add_pod_sets("waiter", pod_set("second", 3))
    assert cluster.verdict("waiter") == verdict


def test_a_job_waits_if_only_its_first_pod_set_is_short():
    cluster = Cluster(queue("x", {"a": 4, "b": 4}))
    cluster.running("x/holder", 3)
    cluster.waiting("x/waiter", 2, only="a")
    cluster.add_pod_sets("waiter", pod_set("second", 4, nodeSelector={"pool": "b"}))
    assert (cluster.verdict("waiter"), cluster.short("waiter")) == (WAITS_FOR_QUOTA, {("a", "cpu"): 1})


def test_the_shortfall_counts_the_earlier_pod_sets():
    cluster = Cluster(queue("x", 10))
    cluster.running("x/holder", 6)
    cluster.waiting("x/waiter", 3)
    cluster.add_pod_sets("waiter", pod_set("second", 2), pod_set("third", 1))
    assert cluster.short("waiter") == {("a", "cpu"): 2}


def test_three_pod_sets_do_not_fit_two_flavors_that_hold_one_each():
    cluster = Cluster(queue("x", {"a": 5, "b": 5}))
    cluster.waiting("x/waiter", 3)
    cluster.add_pod_sets("waiter", pod_set("second", 3), pod_set("third", 3))
    assert cluster.verdict("waiter") == TOO_BIG


def test_the_shortfall_names_every_flavor_that_the_job_may_use():
    cluster = Cluster(queue("x", {"a": 4, "b": 4, "c": 4}))
    cluster.add(m.flavor("c", nodeLabels={"pool": "c"}, nodeTaints=[SPOT]))
    cluster.running("x/in-a", 3, flavor="a")
    cluster.running("x/in-b", 2, flavor="b")
    cluster.waiting("x/waiter", 3)
    assert cluster.short("waiter") == {("a", "cpu"): 2, ("b", "cpu"): 1}


@pytest.mark.parametrize(
    ("effect", "flavor", "pod", "taken"),
    [
        ("NoSchedule", [], [], "b"),
        ("NoExecute", [], [], "b"),
        ("PreferNoSchedule", [], [], "a"),
        ("NoSchedule", [], TOLERATES_SPOT, "a"),
        ("NoSchedule", TOLERATES_SPOT, [], "a"),
    ],
)
def test_a_flavors_taint_must_be_tolerated_by_the_pod_or_the_flavor(effect, flavor, pod, taken):
    cluster = Cluster(queue("x", {"a": 4, "b": 4}))
    cluster.change("ResourceFlavor", "a", {"nodeTaints": [SPOT | {"effect": effect}], "tolerations": flavor})
    assert flavor_taken(cluster, tolerations=pod) == taken


@pytest.mark.parametrize(
    ("pod_spec", "taken"),
    [
        ({"nodeSelector": {"pool": "b"}}, "b"),
        ({"nodeSelector": {"zone": "east"}}, "a"),
        ({"affinity": affinity({"pool": "b"})}, "b"),
        ({"affinity": affinity({"pool": "b"}, {"pool": "a"})}, "a"),
        ({"affinity": affinity({"pool": "b"}, {"zone": "east"})}, "a"),
        ({"affinity": affinity({"pool": "b", "zone": "east"})}, "b"),
    ],
)
def test_selectors_and_affinity_rule_a_flavor_out_only_by_the_labels_that_it_has(pod_spec, taken):
    cluster = Cluster(queue("x", {"a": 4, "b": 4}))
    cluster.add(*(m.node(f"east-{pool}", {"cpu": 99}, {"pool": pool, "zone": "east"}) for pool in "ab"))
    assert flavor_taken(cluster, **pod_spec) == taken


@pytest.mark.parametrize(
    ("pod_spec", "reason"),
    [({"nodeSelector": {"pool": "c"}}, "node selector pool"), ({"affinity": affinity({"pool": "c"})}, "affinity pool")],
)
def test_a_job_that_no_flavor_suits_never_starts_and_is_told_why(pod_spec, reason):
    cluster = Cluster(queue("x", {"a": 4, "b": 4}))
    cluster.change("ResourceFlavor", "a", {"nodeTaints": [SPOT]})
    cluster.waiting("x/waiter", 1, **pod_spec)
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"]) == (*NO_FLAVOR, "kueue")
    assert all(words in job["explanation"] for words in ("in x", "a: taint spot", "; b: ", reason))


def test_room_in_a_flavor_that_it_cannot_use_does_not_help():
    cluster = Cluster(queue("x", {"a": 4, "b": 99}))
    cluster.serving("x/server", 4)
    cluster.waiting("x/small", 4, only="a")
    cluster.waiting("x/large", 5, only="a")
    assert (cluster.verdict("small"), cluster.verdict("large")) == (STUCK_FOR_QUOTA, TOO_BIG)


def test_editing_a_flavor_changes_the_verdict():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 1)
    assert cluster.verdict("waiter") == STARTING
    cluster.change("ResourceFlavor", "a", {"nodeTaints": [SPOT]})
    assert cluster.verdict("waiter") == NO_FLAVOR


def test_a_job_is_short_of_nothing_while_any_flavor_has_room_for_it():
    cluster = Cluster(queue("x", {"a": 4, "b": 4}))
    cluster.running("x/holder", 4)
    cluster.waiting("x/older", 4)
    cluster.waiting("x/waiter", 4)
    assert (cluster.verdict("waiter"), cluster.short("waiter")) == (WAITS_BEHIND, {})
    assert cluster.job("waiter")["decided_by"] == "kueue"


def test_it_preempts_in_the_second_of_two_flavors():
    cluster = Cluster(queue("x", {"a": 4, "b": 4}, preemption=preempts("LowerPriority")))
    cluster.serving("x/high", 4, flavor="a", priority=9)
    cluster.serving("x/low", 4, flavor="b")
    cluster.waiting("x/urgent", 4, priority=5)
    assert cluster.victims("urgent") == {"low"}


def test_pod_sets_of_different_sizes_each_find_their_flavor():
    cluster = Cluster(queue("x", {"a": 4, "b": 8}))
    cluster.waiting("x/waiter", 4)
    cluster.add_pod_sets("waiter", pod_set("second", 8))
    assert cluster.verdict("waiter") == STARTING


def test_pod_sets_add_up_in_a_flavor_with_another_between_them():
    cluster = Cluster(queue("x", {"a": 6, "b": 1}))
    cluster.running("x/holder", 1)
    cluster.waiting("x/waiter", 3, only="a")
    more = pod_set("second", 1, nodeSelector={"pool": "b"}), pod_set("third", 3, nodeSelector={"pool": "a"})
    cluster.add_pod_sets("waiter", *more)
    assert cluster.short("waiter") == {("a", "cpu"): 1}


def test_a_retry_moves_the_first_pod_set_out_of_the_flavor_that_the_second_needs():
    cluster = Cluster(queue("x", {"a": 8, "b": 4}))
    cluster.waiting("x/waiter", 4)
    cluster.add_pod_sets("waiter", pod_set("second", 8))
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(("cpu", "pool", "verdict"), [(8, "a", "starts"), (8, "b", "never"), (9, "a", "never")])
def test_a_pod_set_of_no_pods_takes_no_quota_but_must_be_valid_and_get_a_flavor(cpu, pool, verdict):
    cluster = Cluster(queue("x", 4), m.limit_range("x", max={"cpu": "8"}))
    cluster.waiting("x/waiter", 4, limits={"cpu": 4})
    cluster.add_pod_sets("waiter", pod_set("idle", cpu, count=0, nodeSelector={"pool": pool}))
    assert cluster.job("waiter")["verdict"] == verdict
