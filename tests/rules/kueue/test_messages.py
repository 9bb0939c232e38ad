"""What Kueue's refusals tell a user who cannot read ClusterQueues: pkg/scheduler/flavorassigner and scheduler.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import CLUSTER_QUEUES, COHORTS, FLAVORS, LOCAL_QUEUES, STARTING, Cluster, pod_set, queue

SHORT = "insufficient unused quota for cpu in flavor {}, {} more needed"
ABOVE = "insufficient quota for cpu in flavor {}, request > maximum capacity ({} > {})"
SUMMED = (
    "insufficient quota for cpu in flavor {}, previously considered podsets requests ({}) "
    "+ current podset request ({}) > maximum capacity ({})"
)
OLD_ABOVE = "insufficient quota for cpu in flavor {} in ClusterQueue"
TAINTED = "untolerated taint {{spot true NoSchedule <nil>}} in flavor {}"
MISMATCH = "flavor {} doesn't match node affinity"
OUT_OF_RANGE = "resources didn't satisfy LimitRange constraints: requests must not be above the limitRange max"


def refusal(*reasons):
    return f"couldn't assign flavors to pod set main: {', '.join(reasons)}"


def tenant(said, flavors="a", hidden=CLUSTER_QUEUES):
    """The LocalQueue's status lists the flavors of the ClusterQueue that it leads to."""
    cluster = Cluster(queue("x", dict.fromkeys(flavors, 8), "c"), hidden=[hidden])
    cluster.change("LocalQueue", "main", status=m.reservation({flavor: {"cpu": 0} for flavor in flavors}))
    cluster.waiting("x/waiter", 5, 2, said=said)
    return cluster


@pytest.mark.parametrize(
    ("said", "verdict", "cause", "words"),
    [
        (refusal(SHORT.format("a", 2)), "unknown", "quota", "2 CPU short"),
        (
            refusal("insufficient unused quota in cohort for cpu in flavor a, 2 more needed"),
            "unknown",
            "quota",
            "2 CPU",
        ),
        (refusal("borrowing limit for cpu in flavor a exceeded"), "unknown", "quota", "x was short of quota"),
        (refusal(ABOVE.format("a", 10, 8)), "never", "exceeds-quota", "x can reach at most 8, even when empty."),
        (refusal(SUMMED.format("a", 0, 10, 8)), "never", "exceeds-quota", "Asks 10 CPU"),
        (refusal(OLD_ABOVE.format("a")), "never", "exceeds-quota", "more than x can ever hold"),
        (refusal(TAINTED.format("a")), "never", "no-flavor", "in x suits it (a)"),
        (refusal(MISMATCH.format("a")), "never", "no-flavor", "in x suits it (a)"),
        (refusal("resource memory unavailable in ClusterQueue"), "never", "resource-not-covered", "for memory, and x"),
        ("Workload namespace doesn't match ClusterQueue selector", "never", "namespace-not-allowed", "x does not"),
        ("workload namespace doesn't match ClusterQueue selector", "never", "namespace-not-allowed", "x does not"),
        ("resources validation failed: above its limit", "never", "invalid-request", ": above its limit."),
        (OUT_OF_RANGE, "never", "invalid-request", ": requests must not be above"),
        (refusal(SHORT.format("a", 2)) + ". Pending the preemption of 1 workload(s)", "unknown", "preempting", ""),
        ("ClusterQueue x doesn't exist", "unknown", "queue-missing", "`x` does not exist."),
        ("ClusterQueue x is stopped", "unknown", "queue-stopped", "Queue x is stopped"),
        ("ClusterQueue x is inactive", "unknown", "queue-inactive", "stopped or misconfigured"),
        ("The workload has failed admission checks", "unknown", "admission-check", "another controller."),
        ("waiting for all admitted workloads to be in PodsReady condition", "unknown", "behind", "pods to be ready"),
        ("Workload no longer fits after processing another workload", "unknown", "behind", "Jobs ahead"),
    ],
)
def test_each_refusal_has_its_cause(said, verdict, cause, words):
    job = tenant(said).job("waiter")
    assert (job["verdict"], job["cause"], job["evidence"], job["decided_by"]) == (verdict, cause, "reported", "kueue")
    assert job["message"] == said
    assert words in job["explanation"]
    assert ("depends on ClusterQueues," in job["explanation"]) == (verdict == "unknown")


@pytest.mark.parametrize("said", [None, "words from a later release", refusal(SHORT.format("a", "plenty"))])
def test_no_refusal_or_one_that_is_not_understood_proves_nothing(said):
    job = tenant(said).job("waiter")
    assert (job["verdict"], job["cause"], job["shortfall"]) == ("unknown", "unreadable", None)
    assert (job["decided_by"], job["message"]) == ("kueue", said)
    assert "depends on ClusterQueues," in job["explanation"]


def test_the_shortfall_is_read_for_every_flavor():
    cluster = tenant(refusal(SHORT.format("a", "500m"), SHORT.format("b", 3)), "ab")
    assert cluster.short("waiter") == {("a", "cpu"): 0.5, ("b", "cpu"): 3}


@pytest.mark.parametrize(
    ("reasons", "verdict"),
    [
        ([ABOVE.format("a", 10, 8)], ("unknown", "unreadable")),
        ([TAINTED.format("a")], ("unknown", "unreadable")),
        ([ABOVE.format("a", 10, 8), SHORT.format("b", 1)], ("unknown", "quota")),
        ([ABOVE.format("a", 10, 8), TAINTED.format("b")], ("never", "exceeds-quota")),
        ([MISMATCH.format("b"), TAINTED.format("a")], ("never", "no-flavor")),
    ],
)
def test_never_needs_a_lasting_refusal_from_every_flavor(reasons, verdict):
    assert tenant(refusal(*reasons), "ab").verdict("waiter") == verdict


def test_no_flavor_lists_the_flavors_that_refused():
    assert "(a, b)" in tenant(refusal(MISMATCH.format("b"), TAINTED.format("a")), "ab").explanation("waiter")


def test_refusing_every_flavor_of_one_resource_group_is_enough():
    cluster = tenant(refusal(ABOVE.format("a", 10, 8)))
    cluster.change("LocalQueue", "main", status=m.reservation({"a": {"cpu": 0}, "b": {"gpu": 0}}))
    assert cluster.verdict("waiter") == ("never", "exceeds-quota")


def test_a_refusal_proves_nothing_if_the_flavors_are_not_known():
    cluster = tenant(refusal(ABOVE.format("a", 10, 8)))
    cluster.add(m.local_queue("x", "x"))
    assert cluster.job("waiter")["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [(ABOVE.format("a", 10, 8), "unknown"), (SUMMED.format("a", 0, 10, 8), "never"), (TAINTED.format("a"), "never")],
)
def test_of_several_pod_sets_one_must_be_too_big_by_itself(reason, verdict):
    cluster = tenant(refusal(reason))
    cluster.add_pod_sets("waiter", pod_set("second", 1))
    assert cluster.job("waiter")["verdict"] == verdict


def test_a_pod_set_that_overflows_only_with_the_earlier_ones_proves_nothing():
    # Under other load the earlier pod set may land on another flavor.
    cluster = tenant(refusal(SUMMED.format("a", 1, 8, 8), SUMMED.format("b", 0, 8, 4)), "ab")
    cluster.add_pod_sets("waiter", pod_set("second", 8))
    assert cluster.job("waiter")["verdict"] == "unknown"


def test_a_refusal_tells_the_ceiling_of_each_flavor_that_it_names():
    cluster = tenant(refusal(ABOVE.format("a", 10, 8)), "abc")
    cluster.waiting("x/other", 10, said=refusal(SUMMED.format("b", 0, 10, 6)))
    ceilings = {meter["flavor"]: meter["ceiling"] for meter in cluster.row("main", "LocalQueue", "x")["resources"]}
    assert ceilings == {"a": 8, "b": 6, "c": None}


def test_the_holders_in_sight_are_those_of_what_the_refusal_names():
    cluster = tenant(refusal(SHORT.format("a", 2)), "ab")
    cluster.running("x/in-a", 3)
    cluster.running("x/in-b", 4, flavor="b")
    cluster.waiting("x/for-b", 5, said=refusal(SHORT.format("b", 1)))
    cluster.waiting("x/untried", 5)
    assert [cluster.holders(name) for name in ("waiter", "for-b", "untried")] == [["in-a"], ["in-b"], ["in-b", "in-a"]]
    assert "in-a (3 CPU" in cluster.explanation("waiter")
    assert "and by work that you cannot see" in cluster.explanation("waiter")


def test_each_queue_has_its_own_holders_when_cohorts_cannot_be_read():
    cluster = Cluster(queue("x", 4, "c"), queue("y", 4, "c"), hidden=[COHORTS])
    for name in "xy":
        cluster.running(f"{name}/in-{name}", 4)
        cluster.waiting(f"{name}/for-{name}", 1, said=refusal(SHORT.format("a", 1)))
    assert (cluster.holders("for-x"), cluster.holders("for-y")) == (["in-x"], ["in-y"])
    assert "depends on Cohorts," in cluster.explanation("for-x")


def test_without_local_queues_the_refusal_is_about_the_queue_that_the_job_names():
    cluster = tenant(refusal("resource memory unavailable in ClusterQueue"), hidden=LOCAL_QUEUES)
    cluster.waiting("x/other", 10, said=refusal(ABOVE.format("a", 10, 8)))
    assert "main has no quota" in cluster.explanation("waiter")
    assert cluster.job("other")["verdict"] == "unknown"
    assert "depends on LocalQueues," in cluster.explanation("other")


def test_a_limit_range_that_cannot_be_read_rests_on_kueues_word():
    cluster = Cluster(queue("x", 4), hidden=["limitranges"])
    cluster.waiting("x/waiter", 1, said=OUT_OF_RANGE)
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"]) == ("never", "invalid-request")
    assert (job["evidence"], job["decided_by"]) == ("reported", "kueue")
    assert "above the limitRange max" in job["explanation"]


@pytest.mark.parametrize(
    ("said", "hidden"),
    [
        (OUT_OF_RANGE, []),
        (OUT_OF_RANGE, ["namespaces"]),
        ("workload namespace doesn't match ClusterQueue selector", []),
        ("workload namespace doesn't match ClusterQueue selector", ["limitranges"]),
        (refusal(ABOVE.format("a", 1, 0)), []),
    ],
)
def test_what_can_be_worked_out_outweighs_an_old_refusal(said, hidden):
    cluster = Cluster(queue("x", 4), hidden=hidden)
    holder = cluster.running("x/holder", 1)
    cluster.waiting("x/waiter", 1, said=said)
    cluster.now += 10
    cluster.finish(holder)
    assert cluster.verdict("waiter") == STARTING


def test_the_cluster_queue_is_named_as_missing_before_its_flavors():
    cluster = Cluster(queue("x", 4), hidden=[CLUSTER_QUEUES, FLAVORS])
    cluster.waiting("x/waiter", 1)
    assert "depends on ClusterQueues," in cluster.explanation("waiter")


def test_a_holder_in_sight_that_no_node_can_take_is_marked():
    cluster = tenant(refusal(SHORT.format("a", 2)))
    cluster.admit(m.job("x", "too-wide", {"cpu": 5000}), "x", "a", node=None)
    assert "cannot run" in cluster.explanation("waiter")


@pytest.mark.parametrize(("flavors", "verdict"), [("a", "never"), ("ab", "unknown")])
def test_pod_sets_must_fit_together_in_an_only_flavor(flavors, verdict):
    cluster = tenant(refusal(*(SUMMED.format(flavor, 4, 5, 8) for flavor in flavors)), flavors)
    cluster.add_pod_sets("waiter", pod_set("second", 1))
    assert cluster.job("waiter")["verdict"] == verdict


def test_a_resource_that_the_queue_now_lists_is_no_longer_unavailable():
    cluster = tenant(refusal("resource cpu unavailable in ClusterQueue"))
    assert cluster.job("waiter")["verdict"] == "unknown"


@pytest.mark.parametrize(("seconds_later", "verdict"), [(60, "unknown"), (-60, "never")])
def test_a_ceiling_is_outdated_once_the_queue_has_admitted_more(seconds_later, verdict):
    cluster = tenant(refusal(SUMMED.format("a", 0, 10, 8)))
    cluster.now += seconds_later
    cluster.running("x/holder", 20)
    cluster.change("LocalQueue", "main", status=m.reservation({"a": {"cpu": 20}}))
    assert cluster.job("waiter")["verdict"] == verdict
