"""Fair sharing between ClusterQueues: pkg/cache/scheduler/fair_sharing.go, and pkg/scheduler/preemption."""

import json
import math

import msgspec
import pytest

from ktop.systems.kueue.config import CONFIGS, config_in
from ktop.systems.kueue.fair_sharing.settings import FairSharingRules
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import SETUP
from tests.rules.kueue.cluster import (
    COHORTS,
    PREEMPTING,
    STARTING,
    STUCK_BEHIND,
    STUCK_FOR_QUOTA,
    WAITS_BEHIND,
    WAITS_FOR_QUOTA,
    Cluster,
    cohort,
    configuration,
    limited,
    preempts,
    queue,
)
from tests.rules.kueue.racks import RACK, Racks

FINAL, INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
RECLAIMS = preempts(reclaim="Any")


def fair(*objects, strategies=(FINAL, INITIAL), **options):
    return Cluster(configuration(fairSharing={"preemptionStrategies": strategies}), *objects, **options)


def weighing(weight, made):
    made["spec"]["fairSharing"] = {"weight": weight}
    return made


def reporting(share, made):
    return made | {"status": {"fairSharing": {"weightedShare": share}}}


def shares(cluster):
    rows = cluster.picture().queues.values()
    return {row.key.name: (row.fair_share.share, row.fair_share.weight) for row in rows if row.fair_share}


# Shares


@pytest.mark.parametrize(("weight", "shown"), [(1, (0.3, 1)), ("500m", (0.6, 0.5)), ("0", (math.inf, 0))])
def test_a_share_is_the_borrowed_part_of_the_cohorts_quota_divided_by_the_weight(weight, shown):
    cluster = fair(weighing(weight, queue("x", 2, "c")), weighing(0, queue("y", 8, "c")), queue("alone", 1))
    cluster.running("x/borrower", 5)
    cluster.running("y/owner", 1)
    assert shares(cluster) == {"x": shown, "y": (0, 0)}


def test_a_share_adds_up_the_flavors_and_takes_the_largest_resource():
    each = {"cpu": 10, "gpu": 2}
    none = {"cpu": 0, "gpu": 0}
    cluster = fair(queue("x", {"a": none, "b": none}, "c"), queue("y", {"a": each, "b": each}, "c"))
    cluster.running("x/one", {"cpu": 4, "gpu": 2})
    cluster.running("x/two", {"cpu": 4, "gpu": 1}, flavor="b")
    assert shares(cluster)["x"] == (0.75, 1)


def test_quota_that_is_not_lent_does_not_count_towards_a_share():
    cluster = fair(queue("x", 0, "c"), queue("y", limited(10, lend=4), "c"))
    cluster.running("x/borrower", 2)
    assert shares(cluster)["x"] == (0.5, 1)


def test_a_cohorts_share_counts_only_what_it_borrows_from_outside():
    east = weighing(2, cohort("east", 2, parent="top"))
    cluster = fair(cohort("top", 8), east, queue("x", 0, "east"))
    cluster.running("x/borrower", 6)
    assert shares(cluster) == {"east": (0.2, 2), "x": (0.6, 1)}


@pytest.mark.parametrize(("written", "share"), [(125, 0.125), (2**63 - 1, math.inf)])
def test_without_the_cohorts_a_share_is_the_one_in_the_status(written, share):
    cluster = Cluster(reporting(written, queue("x", 2, "c")), hidden=[COHORTS])
    assert shares(cluster) == {"x": (share, 1)}


@pytest.mark.parametrize(
    ("version", "section", "is_on"),
    [
        ("v1beta2", {"preemptionStrategies": [FINAL]}, True),
        ("v1beta2", None, False),
        ("v1beta1", {"enable": True}, True),
        ("v1beta1", {"enable": False, "preemptionStrategies": [FINAL]}, False),
        ("v1beta1", {"preemptionStrategies": [FINAL]}, False),
    ],
)
def test_each_version_of_the_configuration_turns_it_on_in_its_own_way(version, section, is_on):
    settings = configuration(apiVersion=f"config.kueue.x-k8s.io/{version}", fairSharing=section)
    assert bool(shares(Cluster(settings, queue("x", 2, "c")))) == is_on


def test_a_configuration_that_the_first_release_recorded_does_not_tell_the_strategies():
    recorded = configuration()
    text = '{"apiVersion":"config.kueue.x-k8s.io/v1beta1","resources":{},"fairSharing":{},"waitForPodsReady":%s}'
    recorded["data"]["controller_manager_config.yaml"] = text % '{"requeuingStrategy":{}}'
    rules = config_in(Cluster(recorded).monitor.store).fair_sharing
    assert (rules.strategies, rules.is_assumed) == ((FINAL, INITIAL), True)


def test_a_configuration_reads_the_same_from_a_new_recording():
    settings = configuration(fairSharing={"preemptionStrategies": [INITIAL]})
    live = SETUP.decoder.change(CONFIGS, msgspec.Raw(json.dumps(settings).encode()))
    replayed = SETUP.decoder.change(CONFIGS, msgspec.Raw(msgspec.json.encode(live.wire)))
    assert replayed.record.fair_sharing == FairSharingRules(strategies=(INITIAL,), is_assumed=False)


# The order of the heads


def test_the_queue_with_the_lower_share_goes_first_whatever_the_priority_and_age():
    cluster = fair(cohort("c", 6), queue("x", 0, "c"), queue("y", 0, "c"))
    cluster.running("x/holder", 3)
    cluster.waiting("x/older", 2, priority=9)
    cluster.waiting("y/newer", 3)
    assert (cluster.starting(), cluster.verdict("older")) == ({"newer"}, WAITS_BEHIND)
    assert "the queue that borrows least for its weight goes first" in cluster.explanation("older")
    cluster.change("ClusterQueue", "x", {"fairSharing": {"weight": 2}})
    assert cluster.starting() == {"older"}


def test_equal_shares_go_by_priority_and_then_age():
    cluster = fair(cohort("c", 4), *(queue(name, 0, "c") for name in "xyz"))
    for path, priority in (("z/low", 0), ("y/older", 1), ("x/newer", 1)):
        cluster.waiting(path, 4, priority=priority)
    assert cluster.starting() == {"older"}


def test_a_queue_of_no_weight_borrows_last():
    cluster = fair(cohort("c", 4), weighing(0, queue("x", 0, "c")), queue("y", 0, "c"))
    cluster.waiting("x/small", 1)
    cluster.waiting("y/server", 4, forever=True)
    assert cluster.verdict("small") == STUCK_BEHIND


def test_borrowing_another_flavor_does_not_count_against_a_head_within_its_quota():
    cluster = fair(queue("x", {"a": 4, "b": 0}, "c"), queue("y", {"a": 0, "b": 20}, "c"))
    cluster.running("x/holder", 20, flavor="b")
    cluster.waiting("y/borrower", 1, only="a")
    cluster.waiting("x/owner", 4, only="a")
    assert cluster.starting() == {"owner"}


def test_heads_in_different_cohorts_compete_by_the_shares_of_those_cohorts():
    branches = cohort("east", parent="top"), cohort("west", parent="top")
    cluster = fair(cohort("top", 7), *branches, queue("x", 0, "east"), queue("y", 0, "east"), queue("z", 0, "west"))
    cluster.running("y/holder", 4)
    cluster.waiting("x/small", 1)
    cluster.waiting("z/large", 3)
    assert cluster.starting() == {"large"}


def test_each_admission_counts_towards_the_cohorts_share_within_the_cycle():
    branches = cohort("east", parent="top"), cohort("west", parent="top")
    cluster = fair(cohort("top", 5), *branches, queue("x", 0, "east"), queue("y", 0, "east"), queue("z", 0, "west"))
    for path, cpu in (("x/first", 2), ("y/second", 2), ("z/third", 3)):
        cluster.waiting(path, cpu)
    assert cluster.starting() == {"first", "third"}


# Preemption


def borrowed_by_y(cluster, *sizes, **options):
    for number, size in enumerate(sizes):
        cluster.serving(f"y/rival-{number}", size, **options)
    return cluster


def two_borrowers(preemption=RECLAIMS):
    return cohort("c", 8), queue("x", 0, "c", preemption=preemption), queue("y", 0, "c")


@pytest.mark.parametrize(
    ("strategies", "held", "asked", "victims"),
    [
        ([FINAL], (4, 4), 4, {"rival-1"}),
        ([FINAL], (8,), 1, set()),
        ([FINAL], (3, 5), 3, {"rival-1"}),
        ([FINAL], (2, 2, 4), 5, set()),
        ([FINAL, INITIAL], (8,), 1, {"rival-0"}),
        ([FINAL, INITIAL], (8,), 8, set()),
        ([FINAL, INITIAL], (3, 5), 4, {"rival-1"}),
        ([FINAL, INITIAL], (3, 5), 6, set()),
        ([INITIAL], (4, 4), 7, set()),
    ],
)
def test_a_borrower_preempts_as_far_as_the_strategies_allow(strategies, held, asked, victims):
    cluster = borrowed_by_y(fair(*two_borrowers(), strategies=strategies), *held)
    cluster.waiting("x/waiter", asked)
    assert cluster.verdict("waiter") == (PREEMPTING if victims else STUCK_FOR_QUOTA)
    assert cluster.victims("waiter") == victims


@pytest.mark.parametrize(("strategies", "victim"), [([FINAL, INITIAL], "rival-0"), ([INITIAL], "rival-1")])
def test_the_first_strategy_passes_over_a_victim_whose_loss_would_be_unfair(strategies, victim):
    cluster = borrowed_by_y(fair(*two_borrowers(), strategies=strategies), 3, 5)
    cluster.change("Cohort", "c", cohort("c", 9)["spec"])
    cluster.waiting("x/waiter", 4)
    assert cluster.victims("waiter") == {victim}


@pytest.mark.parametrize(("reclaim", "priority"), [("Never", 9), ("LowerPriority", 0)])
def test_the_reclaim_policy_still_says_who_may_be_preempted(reclaim, priority):
    cluster = borrowed_by_y(fair(*two_borrowers(preempts(reclaim=reclaim))), 4, 4)
    cluster.waiting("x/waiter", 1, priority=priority)
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA


def test_a_higher_priority_is_no_ground_to_preempt_a_queue_with_a_lower_share():
    policy = preempts(reclaim="Any", policy="LowerPriority")
    cluster = borrowed_by_y(fair(*two_borrowers(policy)), 4)
    cluster.waiting("x/waiter", 6, priority=9)
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA
    assert "y has a share of 0.5, and with this job x would have a share of 0.75." in cluster.explanation("waiter")


def test_a_queue_takes_back_its_own_quota_whatever_its_share():
    x = queue("x", {"a": 4, "b": 0}, "c", preemption=RECLAIMS)
    cluster = fair(x, queue("y", {"a": 0, "b": 20}, "c"))
    cluster.serving("x/holder", 20, flavor="b")
    cluster.serving("y/borrower", 4)
    cluster.waiting("x/owner", 4, only="a")
    assert cluster.victims("owner") == {"borrower"}


def test_each_victim_comes_from_the_queue_that_then_has_the_highest_share():
    cluster = fair(*two_borrowers(), queue("z", 0, "c"))
    for number in range(4):
        cluster.serving(f"y/y{number}", 1, priority=5)
    for number in range(4):
        cluster.serving(f"z/z{number}", 1)
    cluster.waiting("x/waiter", 2)
    assert cluster.victims("waiter") == {"y3", "z3"}
    assert "because z borrows more for its weight than x will." in cluster.explanation("waiter")


def test_a_victim_that_turns_out_not_to_be_in_the_way_is_spared():
    cluster = borrowed_by_y(fair(*two_borrowers()), 4, 3, 1)
    cluster.waiting("x/waiter", 3)
    assert cluster.victims("waiter") == {"rival-1"}


def test_its_own_jobs_of_lower_priority_go_first_while_its_share_is_the_highest():
    cluster = borrowed_by_y(fair(*two_borrowers(preempts("LowerPriority", "Any"))), 2, 2)
    cluster.serving("x/own", 4)
    cluster.waiting("x/waiter", 2, priority=1)
    assert cluster.victims("waiter") == {"own"}


def test_the_shares_that_are_compared_are_those_just_below_the_common_cohort():
    branches = cohort("east", parent="top"), cohort("west", parent="top")
    queues = queue("x", 0, "east", preemption=preempts(reclaim="LowerPriority")), queue("z", 0, "east")
    cluster = borrowed_by_y(fair(cohort("top", 8), *branches, *queues, queue("y", 0, "west")), 2, 2)
    cluster.serving("z/neighbour", 4, priority=9)
    cluster.waiting("x/waiter", 1, priority=1)
    assert cluster.verdict("waiter") == STUCK_FOR_QUOTA
    cluster.change("Cohort", "east", {"fairSharing": {"weight": 4}})
    assert cluster.victims("waiter") == {"rival-1"}


def test_it_goes_on_preempting_until_one_rack_is_free_and_spares_the_others():
    x, y = (m.cluster_queue(name, {"t": {"gpu": 0}}, "c", preemption=RECLAIMS) for name in "xy")
    settings = configuration(fairSharing={"preemptionStrategies": [FINAL, INITIAL]})
    cluster = Racks(x, y, m.cohort("c", {"t": {"gpu": 64}}), settings, nodes="a1-0 a1-1 a2-0 a2-1 b1-0 b1-1")
    for priority, node in enumerate(["a1-0", "a2-0", "a2-1", "a1-1", "b1-0", "b1-1"]):
        cluster.placed(f"y/on-{node}", {node: 1}, priority=priority, forever=True)
    cluster.gang("x/waiter", 2, request={"required": RACK})
    assert cluster.victims("waiter") == {"on-a2-0", "on-a2-1"}


@pytest.mark.parametrize(
    ("held", "asked", "verdict"),
    [((4, 4), 4, PREEMPTING), ((8,), 8, STUCK_FOR_QUOTA), ((4,), 4, STARTING), ((8,), 1, ("unknown", "quota"))],
)
def test_with_the_configuration_unread_only_what_holds_under_every_strategy_is_said(held, asked, verdict):
    top, x, y = two_borrowers()
    cluster = borrowed_by_y(Cluster(top, reporting(0, x), reporting(0, y)), *held)
    cluster.waiting("x/waiter", asked)
    assert cluster.verdict("waiter") == verdict
    assert ("preemption strategies" in cluster.explanation("waiter")) == (verdict[0] == "unknown")


@pytest.mark.parametrize(("cpu", "starts_now"), [(4, True), (7, False)])
def test_fit_knows_how_far_a_new_job_may_preempt_to_borrow(tmp_path, cpu, starts_now):
    cluster = borrowed_by_y(fair(*two_borrowers()), 4, 4)
    manifest = m.job("x", "draft", {"cpu": cpu})
    manifest["metadata"]["labels"] = {m.QUEUE_LABEL: "main"}
    (tmp_path / "draft.json").write_text(json.dumps(manifest))
    said = ktop("fit", tmp_path / "draft.json", "-f", cluster.dump(tmp_path / "dump.json"), "-o", "json").json
    [answer] = said["manifests"]
    assert (answer["answer"] == "now") == starts_now


# What follows a preemption, as real clusters played it


def with_a_pod_in_each_workload(cluster, namespace, pods, priority):
    """Each pod of a Deployment has a Workload of its own."""
    service = m.service(namespace, "inference", {"cpu": 2}, pods)
    cluster.run(service, "node-a")
    for pod in cluster.children(service):
        workload = m.workload(service, priority=priority, count=1)
        workload["metadata"] = m.obj("v1", "Workload", f"{pod['metadata']['name']}-wl", namespace, owner=pod)[
            "metadata"
        ]
        cluster.add(workload | {"status": m.admission(namespace, "a", {"cpu": 2}, 1, "2026-01-01T00:00:00Z")})


def test_a_job_that_cannot_preempt_a_service_gets_in_before_its_preempted_pod_returns():
    borrows = preempts(reclaim="Any", policy="LowerPriority")
    cluster = Cluster(cohort("c", 4), queue("x", 6, "c", preemption=RECLAIMS), queue("y", 6, "c", preemption=borrows))
    with_a_pod_in_each_workload(cluster, "x", pods=4, priority=100)
    cluster.running("y/holder", 8, priority=1000)
    cluster.waiting("y/follower", 9, priority=100)
    assert cluster.verdict("follower") == STUCK_FOR_QUOTA
    cluster.waiting("y/urgent", 9, priority=1000)
    assert (cluster.verdict("urgent"), cluster.verdict("follower")) == (WAITS_FOR_QUOTA, WAITS_FOR_QUOTA)


def test_under_fair_sharing_too_a_preempted_service_lets_another_job_in():
    x, z = weighing(2, queue("x", 2, "c")), queue("z", 6, "c", preemption=preempts(reclaim="LowerPriority"))
    cluster = fair(x, queue("y", 4, "c"), z)
    with_a_pod_in_each_workload(cluster, "x", pods=4, priority=0)
    cluster.running("y/holder", 4, priority=1000)
    cluster.waiting("y/follower", 6, priority=1000)
    assert cluster.verdict("follower") == STUCK_FOR_QUOTA
    cluster.waiting("z/owner", 5, priority=1000)
    assert cluster.job("follower")["verdict"] == "starts"
