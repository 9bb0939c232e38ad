"""What makes a large cohort quick to judge must not change any answer."""

import copy
from random import Random

import pytest

from ktop.model.holders import MAX_HOLDERS, Holding, Ranking
from ktop.model.kept import Kept
from ktop.systems.kueue.fair_sharing.shares import share_of
from ktop.systems.kueue.objects import FlavorResource, Quota
from ktop.systems.kueue.preemptor import Preemptor
from ktop.systems.kueue.quota import ResourceNode, Usage
from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.kueue.cluster import (
    PREEMPTING,
    STARTING,
    WAITS_FOR_QUOTA,
    Cluster,
    cohort,
    configuration,
    preempts,
    queue,
)

QUOTA = {"a": {"cpu": 4, "gpu": 1}}
TEAM_X = {"matchLabels": {"team": "x"}}
CHANGES = {
    "a holder ends": lambda c: c.finish(c.find("Job", "holder")),
    "a holder comes": lambda c: c.running("two/another", 1),
    "a holder's pod cannot start": lambda c: c.pod(
        c.find("Job", "holder"), "holder-0", m.template("holder", {"cpu": 7}), "node-a", waiting="InvalidImageName"
    ),
    "another queue's quota falls": lambda c: c.add(queue("two", {"a": {"cpu": 0, "gpu": 1}}, "all")),
    "its queue gets another flavor": lambda c: c.add(queue("one", QUOTA | {"b": {"cpu": 9, "gpu": 1}}, "all")),
    "its queue admits other namespaces": lambda c: c.change("ClusterQueue", "one", {"namespaceSelector": None}),
    "its namespace loses a label": lambda c: c.add(m.namespace("one")),
    "a LimitRange adds a request": lambda c: c.add(m.limit_range("one", defaultRequest={m.GPU: "3"})),
    "its flavor gets a taint": lambda c: c.add(m.flavor("a", nodeTaints=[{"key": "new", "effect": "NoSchedule"}])),
    "CPU is no longer counted": lambda c: c.add(configuration(resources={"excludeResourcePrefixes": ["cpu"]})),
    "it asks for more than any node has": lambda c: c.change(
        "Job", "waiter", {"template": m.template("waiter", {"cpu": 5000})}
    ),
}


def assert_changed_as_if_judged_afresh(cluster, before):
    from_scratch = World(*copy.deepcopy(list(cluster.objects.values())), now=cluster.now).job("waiter")
    compared = ("verdict", "cause", "shortfall", "holders", "explanation")
    after = [cluster.job("waiter")[field] for field in compared]
    assert after == [from_scratch[field] for field in compared]
    assert after != [before[field] for field in compared]


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_nothing_that_was_kept_outlasts_what_it_rests_on(change):
    cluster = Cluster(queue("one", QUOTA, "all", namespaceSelector=TEAM_X), queue("two", QUOTA, "all"))
    cluster.add(m.namespace("one", {"team": "x"}))
    cluster.running("two/holder", 7)
    cluster.waiting("one/waiter", 5)
    before = cluster.job("waiter")
    assert (before["verdict"], before["cause"]) == WAITS_FOR_QUOTA
    change(cluster)
    assert_changed_as_if_judged_afresh(cluster, before)


def test_a_fork_with_other_inputs_leaves_the_original_its_answers():
    kept = Kept()
    kept.table("sizes", inputs=1)["small"] = 2
    assert kept.fork().table("sizes", inputs=2) == {}
    assert kept.table("sizes", inputs=1) == {"small": 2}
    kept.drop_tables_larger_than(0)
    assert kept.table("sizes", inputs=1) == {}


@pytest.mark.parametrize(
    ("holder", "policy", "expected"),
    [
        ("one", preempts(), STARTING),
        ("one", preempts(within="LowerPriority"), PREEMPTING),
        ("two", preempts(reclaim="Any"), PREEMPTING),
    ],
)
def test_the_only_job_that_can_be_admitted_is_found_at_the_end_of_its_line(holder, policy, expected):
    cluster = Cluster(queue("one", 2, "all", preemption=policy), queue("two", 18, "all"))
    cluster.running(f"{holder}/low", 2, priority=-1)
    cluster.running("two/high", 17, priority=9)
    for size in range(4, 14):
        cluster.waiting(f"one/size{size}x", size)
    cluster.waiting("one/last", 1 if expected == STARTING else 2)
    assert cluster.verdict("last") == expected
    assert cluster.verdict("size13x") == WAITS_FOR_QUOTA


@pytest.mark.parametrize("seed", range(10))
def test_a_few_more_holdings_are_ranked_as_if_they_had_been_there_all_along(seed):
    random = Random(seed)
    shared, more = (
        [Holding(f"job-{random.randrange(60)}", "cpu", random.randint(1, 9), stays=False) for _ in range(count)]
        for count in (80, 9)
    )
    sums = {each.uid: sum(other.amount for other in shared + more if other.uid == each.uid) for each in shared + more}
    holders = Ranking(shared).holders(more)
    largest = sorted(sums.items(), key=lambda item: (-item[1], item[0]))[: MAX_HOLDERS + 1]
    assert [(each.uid, each.amount) for each in holders.largest] == largest
    assert holders.count == len(sums)


def contended(seed):
    """Six queues in two levels of cohorts, of which three run everything."""
    random, names = Random(seed), ["one", "two", "three", "four", "five", "six"]
    queues = [
        queue(
            name,
            random.randint(1, 6),
            random.choice(["top", "left", "left"]),
            strict=random.random() < 0.2,
            preemption=preempts("LowerPriority", random.choice(["Any", "Any", "LowerPriority"])),
        )
        for name in names
    ]
    fair = [configuration(fairSharing={"preemptionStrategies": ["LessThanOrEqualToFinalShare"]})] * (seed % 2)
    cluster = Cluster(cohort("top"), cohort("left", parent="top"), *queues, *fair)
    for number in range(8):
        cluster.running(
            f"{random.choice(names[:3])}/holder{number}x", random.randint(1, 3), priority=random.randint(0, 2)
        )
    for number in range(16):
        cluster.waiting(f"{random.choice(names)}/waiter{number}x", random.randint(1, 9), priority=random.randint(0, 1))
    return cluster.report()["jobs"]


@pytest.mark.parametrize("seed", [*range(13), 92, 229])
def test_passing_over_the_heads_that_are_ruled_out_changes_nothing(seed, monkeypatch):
    jobs = contended(seed)
    monkeypatch.setattr(Preemptor, "rules_out", lambda *_: False)
    assert contended(seed) == jobs


def test_a_head_that_is_ruled_out_still_delays_the_turn_of_its_cohort():
    reclaims = preempts(reclaim="Any")
    cluster = Cluster(
        configuration(fairSharing={"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}),
        cohort("top"),
        cohort("left", parent="top"),
        queue("heavy", 0, "left", preemption=reclaims, fairSharing={"weight": 100}),
        queue("beside", 0, "left", preemption=reclaims),
        queue("light", 0, "top", preemption=reclaims, fairSharing={"weight": "500m"}),
        queue("lender", 10, "top"),
    )
    cluster.running("lender/holder", 8)
    cluster.waiting("heavy/large", 8)
    cluster.waiting("beside/first", 2)
    cluster.waiting("light/second", 2)
    assert cluster.starting() == {"second"}


def test_a_share_follows_the_usage_of_its_queue_and_of_the_cohort_above():
    cpu, top = FlavorResource("a", "cpu"), ResourceNode("top", {})
    top.children = [branch := ResourceNode("branch", {}, top), ResourceNode("lender", {cpu: Quota(nominal=10)}, top)]
    branch.children = [borrower := ResourceNode("borrower", {cpu: Quota(nominal=0)}, branch)]
    top.accumulate_quotas()
    usage = Usage()
    for change, share in ((0, 0), (4, 0.4), (-3, 0.1), (-1, 0)):
        usage.add(borrower, [(cpu, change)])
        for node in (borrower, branch):
            assert share_of(node, usage).fraction == share
            assert usage.borrows_any(node, [cpu]) == bool(share)
