"""What a workload is charged: pkg/workload/resources.go and workload.go, and podset_reducer.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    CONFIGURATION,
    STARTING,
    TOO_BIG,
    WAITS_FOR_QUOTA,
    Cluster,
    configuration,
    pod_set,
    preempts,
    queue,
)

SLICE, CARD = "example.com/slice", "example.com/card"
NOT_COVERED = ("never", "resource-not-covered")
INVALID = ("never", "invalid-request")


def without_quota(*objects, covers=("cpu",), **options):
    """With a quota of nothing, a job is short of exactly what it is charged."""
    return Cluster(queue("x", {"a": dict.fromkeys(covers, 0)}), *objects, **options)


def charged(cluster, name="waiter"):
    return {resource: amount for (_, resource), amount in cluster.short(name).items()}


def with_container(cluster, **container):
    cluster.waiting("x/waiter", {}, containers=[m.container(**container)])


def test_a_pod_set_is_charged_for_each_of_its_pods():
    cluster = without_quota()
    cluster.waiting("x/waiter", "1500m", 3)
    assert charged(cluster) == {"cpu": 4.5}


def test_each_pod_is_rounded_up_to_millicores_and_whole_units():
    cluster = without_quota(covers=("cpu", "memory"))
    cluster.waiting("x/waiter", {"cpu": "1500u", "memory": "1500m"}, 2)
    assert charged(cluster) == {"cpu": 0.004, "memory": 4}


def test_a_queue_that_covers_pods_counts_them():
    cluster = without_quota(covers=("cpu", "pods"))
    cluster.waiting("x/waiter", 2, 3)
    assert charged(cluster) == {"cpu": 6, "pods": 3}


def test_a_limit_stands_for_a_missing_request():
    cluster = without_quota()
    with_container(cluster, limits={"cpu": 3})
    assert charged(cluster) == {"cpu": 3}


def test_a_limit_ranges_default_request_fills_a_missing_one():
    cluster = without_quota(m.limit_range("x", defaultRequest={"cpu": "2"}))
    with_container(cluster)
    assert charged(cluster) == {"cpu": 2}


def test_a_default_request_is_applied_before_the_containers_own_limit():
    cluster = without_quota(m.limit_range("x", defaultRequest={"cpu": "2"}))
    with_container(cluster, limits={"cpu": 3})
    assert charged(cluster) == {"cpu": 2}


def test_a_limit_range_applies_only_to_its_own_namespace():
    cluster = without_quota(m.limit_range("x", defaultRequest={"cpu": "2"}), m.namespace("z"), m.local_queue("z", "x"))
    cluster.waiting("x/waiter", {})
    cluster.waiting("z/free", {})
    assert (cluster.verdict("waiter"), cluster.verdict("free")) == (TOO_BIG, STARTING)


def runtime_class(overhead):
    return m.obj("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="kata", overhead={"podFixed": {"cpu": overhead}})


@pytest.mark.parametrize(("stated", "cpu"), [({}, 6), ({"overhead": {"cpu": "1"}}, 4)])
def test_a_runtime_class_adds_its_overhead_unless_the_pod_states_one(stated, cpu):
    cluster = without_quota(runtime_class("2"))
    cluster.waiting("x/waiter", 1, 2, runtimeClassName="sandbox", **stated)
    assert charged(cluster) == {"cpu": cpu}


def test_editing_a_runtime_class_changes_the_charge():
    cluster = without_quota(runtime_class("2"))
    cluster.waiting("x/waiter", 1, runtimeClassName="sandbox")
    assert charged(cluster) == {"cpu": 3}
    cluster.add(runtime_class("4"))
    assert charged(cluster) == {"cpu": 5}


def test_a_request_outside_a_limit_range_is_invalid_until_the_range_is_removed():
    cluster = Cluster(queue("x", 9))
    cluster.waiting("x/waiter", 3)
    cluster.add_pod_sets("waiter", pod_set("second", 1))
    assert cluster.verdict("waiter") == STARTING
    limits = cluster.add(m.limit_range("x", max={"cpu": "2"}))
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"]) == (*INVALID, "kueue")
    assert "at most 2 CPU" in job["explanation"]
    cluster.remove(limits)
    assert cluster.verdict("waiter") == STARTING


def test_a_resource_that_the_queue_does_not_cover_keeps_a_job_out():
    cluster = Cluster(queue("x", 9), configuration())
    cluster.waiting("x/waiter", {"cpu": 1, "gpu": 1})
    cluster.add_pod_sets("waiter", pod_set("second", 1))
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["decided_by"]) == (*NOT_COVERED, "kueue")
    assert f"{m.GPU}, and x has no quota" in job["explanation"]


@pytest.mark.parametrize("refused", [{"cpu": 4, "gpu": 1}, {"cpu": 4, "memory": 9}], ids=["uncovered", "invalid"])
def test_a_job_that_is_refused_outright_takes_no_room(refused):
    limits = m.limit_range("x", max={"memory": "1"})
    cluster = Cluster(queue("x", {"a": {"cpu": 4, "memory": 99}}), limits)
    cluster.waiting("x/refused", refused)
    cluster.waiting("x/waiter", 4)
    assert cluster.starting() == {"waiter"}


def test_asking_none_of_an_uncovered_resource_does_no_harm():
    cluster = Cluster(queue("x", 9))
    cluster.waiting("x/waiter", {"cpu": 1, "gpu": 0})
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(("strategy", "verdict"), [("BlockUndeclared", NOT_COVERED), ("IgnoreUndeclared", STARTING)])
def test_the_quota_check_strategy_may_ignore_uncovered_resources(strategy, verdict):
    cluster = Cluster(queue("x", 9), configuration(resources={"quotaCheckStrategy": strategy}))
    cluster.waiting("x/waiter", {"cpu": 1, "gpu": 1})
    assert cluster.verdict("waiter") == verdict


def test_an_excluded_prefix_is_not_charged():
    cluster = without_quota(configuration(resources={"excludeResourcePrefixes": ["example.com/"]}))
    cluster.waiting("x/waiter", {"cpu": 1, SLICE: 1})
    assert (cluster.verdict("waiter"), charged(cluster)) == (TOO_BIG, {"cpu": 1})


def test_other_config_maps_are_not_taken_for_the_configuration():
    cluster = Cluster(queue("x", 9), m.obj("v1", "ConfigMap", "kube-root-ca.crt", "kueue-system", data={"ca.crt": "x"}))
    cluster.add(configuration(resources={"excludeResourcePrefixes": ["example.com/"]}))
    cluster.waiting("x/waiter", {"cpu": 1, SLICE: 1})
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, {"cpu": 7, SLICE: 3, CARD: 4}),
        ({"strategy": "Retain"}, {"cpu": 7, SLICE: 3, CARD: 4}),
        ({"strategy": "Retain", "multiplyBy": CARD}, {"cpu": 25, SLICE: 3, CARD: 4}),
        ({"strategy": "Replace", "outputs": {CARD: "-1"}}, {"cpu": 1, CARD: 4}),
        ({"strategy": "Replace"}, {"cpu": 7, CARD: 4}),
        ({"strategy": "Replace", "multiplyBy": CARD}, {"cpu": 25, CARD: 4}),
        ({"strategy": "Replace", "multiplyBy": "example.com/absent"}, {"cpu": 7, CARD: 4}),
        ({"input": "example.com/absent"}, {"cpu": 1, SLICE: 3, CARD: 4}),
    ],
)
def test_a_transformation_adds_its_outputs_and_keeps_or_drops_its_input(rule, expected):
    rules = configuration(resources={"transformations": [{"input": SLICE, "outputs": {"cpu": "2"}, **rule}]})
    cluster = without_quota(rules, covers=("cpu", SLICE, CARD))
    cluster.waiting("x/waiter", {"cpu": 1, SLICE: 3, CARD: 4})
    assert charged(cluster) == expected


def test_the_requests_that_kueue_reports_stand_in_for_a_configuration_that_cannot_be_read():
    cluster = without_quota(hidden=[CONFIGURATION])
    cluster.waiting("x/waiter", {SLICE: 1}, 2)
    reported = [{"name": "main", "resources": {"cpu": "6", "pods": "2"}}]
    cluster.change_workload("waiter", status={"resourceRequests": reported})
    assert (cluster.verdict("waiter"), charged(cluster)) == (TOO_BIG, {"cpu": 6})


def test_without_the_configuration_an_uncovered_resource_may_yet_be_excluded():
    cluster = Cluster(queue("x", 4), hidden=[CONFIGURATION])
    cluster.waiting("x/untried", {SLICE: 1})
    cluster.waiting("x/short", {SLICE: 1}, said="insufficient unused quota for cpu in flavor a, 1 more needed")
    cluster.waiting("x/measured", {SLICE: 1})
    cluster.change_workload("measured", status={"resourceRequests": [{"name": "main", "resources": {SLICE: "1"}}]})
    assert {cluster.job(name)["verdict"] for name in ("untried", "short", "measured")} == {"unknown"}
    assert "depends on Kueue's configuration," in cluster.explanation("untried")
    cluster.waiting("x/refused", {SLICE: 1}, said=f"resource {SLICE} unavailable in ClusterQueue")
    assert {cluster.verdict(name) for name in ("refused", "untried", "measured")} == {NOT_COVERED}


def test_without_limit_ranges_only_a_stated_request_proves_never():
    cluster = Cluster(queue("x", 4), hidden=["limitranges"])
    with_container(cluster, limits={"cpu": 5})
    cluster.waiting("x/stated", 5)
    assert (cluster.job("waiter")["verdict"], cluster.verdict("stated")) == ("unknown", TOO_BIG)
    assert "depends on LimitRanges," in cluster.explanation("waiter")
    cluster.change_workload("waiter", status={"resourceRequests": [{"name": "main", "resources": {"cpu": "5"}}]})
    assert cluster.verdict("waiter") == TOO_BIG


def test_a_waiter_is_not_charged_for_pods_that_have_already_succeeded():
    cluster = without_quota()
    cluster.waiting("x/waiter", 2, 5)
    cluster.change_workload("waiter", status={"reclaimablePods": [{"name": "main", "count": 2}]})
    assert charged(cluster) == {"cpu": 6}


def test_a_pod_set_that_is_wholly_reclaimed_asks_nothing():
    cluster = Cluster(queue("x", 1))
    cluster.waiting("x/waiter", 1)
    cluster.add_pod_sets("waiter", pod_set("done", 9, 2))
    status = {
        "reclaimablePods": [{"name": "done", "count": 2}],
        "resourceRequests": [{"name": "done", "resources": {"cpu": "0"}}],
    }
    cluster.change_workload("waiter", status=status)
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(
    ("least", "verdict"), [(2, STARTING), (3, WAITS_FOR_QUOTA), (4, WAITS_FOR_QUOTA), (5, TOO_BIG)]
)
def test_a_job_that_can_shrink_is_judged_at_its_least_size(least, verdict):
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 2)
    cluster.waiting("x/waiter", 1, 8)
    cluster.change_pod_set("waiter", minCount=least)
    assert cluster.verdict("waiter") == verdict
    assert charged(cluster).get("cpu", 0) == least - 2


@pytest.mark.parametrize("fitting", [1, 2, 3, 4, 5, 6, 7, 8])
def test_a_job_that_can_shrink_takes_as_many_pods_as_fit(fitting):
    cluster = Cluster(queue("x", 2 * fitting + 1))
    cluster.waiting("x/elastic", 2, 8)
    cluster.change_pod_set("elastic", minCount=1)
    cluster.waiting("x/two", 2)
    cluster.waiting("x/one", 1)
    assert cluster.starting() == {"elastic", "one"}


def test_a_job_shrinks_by_its_one_spare_pod():
    cluster = Cluster(queue("x", 1))
    cluster.waiting("x/elastic", 1, 2)
    cluster.change_pod_set("elastic", minCount=1)
    assert cluster.verdict("elastic") == STARTING


@pytest.mark.parametrize(("pods", "victims"), [(4, {"low"}), (5, {"low"}), (2, set())])
def test_a_job_would_rather_preempt_than_shrink(pods, victims):
    cluster = Cluster(queue("x", 4, preemption=preempts("LowerPriority")))
    cluster.running("x/low", 2)
    cluster.waiting("x/elastic", 1, pods, priority=1)
    cluster.change_pod_set("elastic", minCount=1)
    assert cluster.victims("elastic") == victims


def test_a_job_shrinks_when_there_is_nobody_to_preempt():
    cluster = Cluster(queue("x", 4, preemption=preempts("LowerPriority")))
    cluster.running("x/equal", 2)
    cluster.waiting("x/elastic", 1, 4)
    cluster.change_pod_set("elastic", minCount=2)
    assert cluster.verdict("elastic") == STARTING


def test_a_job_that_cannot_shrink_enough_sets_room_aside_at_its_full_size():
    x = queue("x", {"a": {"cpu": 4, "gpu": 4}}, "c", strict=True)
    cluster = Cluster(x, queue("y", {"a": {"cpu": 0, "gpu": 0}}, "c"))
    cluster.serving("y/server", 4)
    cluster.waiting("x/elastic", {"cpu": 1, "gpu": 1}, 4)
    cluster.change_pod_set("elastic", minCount=1)
    cluster.waiting("y/guest", {"gpu": 1})
    assert cluster.verdict("guest") == ("stuck", "behind")


@pytest.mark.parametrize(("free", "advice"), [(1, None), (2, "1 pod instead of 3"), (5, "2 pods instead of 3")])
def test_fewer_pods_are_suggested_if_any_fit_now(free, advice):
    cluster = Cluster(queue("x", 8))
    cluster.running("x/holder", 8 - free)
    cluster.waiting("x/waiter", 2, 3)
    _, _, said = cluster.explanation("waiter").partition("fits now with ")
    assert said == (f"{advice}." if advice else "")


@pytest.mark.parametrize("second", [3, 4])
def test_fewer_pods_are_not_suggested_for_several_pod_sets(second):
    cluster = Cluster(queue("x", 2))
    cluster.waiting("x/waiter", 1, 3)
    cluster.add_pod_sets("waiter", pod_set("second", 1, second))
    assert cluster.verdict("waiter") == TOO_BIG
    assert "instead of" not in cluster.explanation("waiter")


def test_a_topology_request_that_only_names_the_index_label_changes_nothing():
    cluster = Cluster(queue("x", 4))
    cluster.waiting("x/waiter", 1)
    cluster.change_pod_set("waiter", topologyRequest={"podIndexLabel": "batch.kubernetes.io/job-completion-index"})
    assert cluster.verdict("waiter") == STARTING


def test_the_limit_ranges_of_the_jobs_own_namespace_are_all_that_it_needs():
    cluster = Cluster(queue("x", 4))
    cluster.set_reach("limitranges", namespaces=("x",))
    with_container(cluster, limits={"cpu": 5})
    cluster.waiting("x/fixed", 1, said="resources didn't satisfy LimitRange constraints: above the max")
    assert (cluster.verdict("waiter"), cluster.verdict("fixed")) == (TOO_BIG, ("unknown", "unmodelled"))
