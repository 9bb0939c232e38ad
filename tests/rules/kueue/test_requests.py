"""What a Workload asks after an edit, at zero or as a new slice, and what other Workloads show of the configuration."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import (
    CLUSTER_QUEUES,
    STARTING,
    STUCK_FOR_QUOTA,
    TOO_BIG,
    WAITS_FOR_QUOTA,
    Cluster,
    configuration,
    queue,
)

SLICE = "example.com/slice"
TOO_MUCH = (
    "couldn't assign flavors to pod set main: "
    "insufficient quota for cpu in flavor a, request > maximum capacity (16 > 8)"
)


def publish(cluster, job, resources):
    cluster.change_workload(job, status={"resourceRequests": [{"name": "main", "resources": resources}]})


def date(cluster, job, generation, observed):
    workload = cluster.workload(job)
    workload["metadata"]["generation"] = generation
    workload["status"]["conditions"][0]["observedGeneration"] = observed
    cluster.add(workload)


@pytest.mark.parametrize(
    ("generation", "observed", "verdict"), [(2, 1, STARTING), (0, 0, STARTING), (2, 2, TOO_BIG)], ids=str
)
def test_a_published_request_counts_only_until_the_workload_is_edited(generation, observed, verdict):
    cluster = Cluster(queue("x", 8))
    cluster.waiting("x/shrunk", 1, 4, said=TOO_MUCH)
    publish(cluster, "shrunk", {"cpu": "16"})
    date(cluster, "shrunk", generation, observed)
    assert cluster.verdict("shrunk") == verdict


@pytest.mark.parametrize(("observed", "verdict"), [(1, "unknown"), (2, "never")])
def test_a_refusal_from_before_an_edit_proves_nothing(observed, verdict):
    cluster = Cluster(queue("x", 8), hidden=[CLUSTER_QUEUES])
    cluster.waiting("x/edited", 1, said="resource memory unavailable in ClusterQueue")
    date(cluster, "edited", 2, observed)
    assert cluster.job("edited")["verdict"] == verdict


def test_an_edit_is_noticed_beside_an_excluded_resource():
    cluster = Cluster(queue("x", {"a": {"cpu": 8, "memory": 8}}))
    cluster.waiting("x/shrunk", {"cpu": 1, "memory": 1, SLICE: 1}, 4)
    publish(cluster, "shrunk", {"cpu": "16", "memory": "16"})
    assert cluster.verdict("shrunk") == STARTING


def test_kueue_leaves_a_limit_ranges_ratio_to_the_api_server():
    limits = m.limit_range("x", defaultRequest={"cpu": "100m"}, maxLimitRequestRatio={"cpu": "4"})
    cluster = Cluster(queue("x", 8), limits)
    cluster.waiting("x/waiter", {}, containers=[{"name": "main", "resources": {"limits": {"cpu": "2"}}}])
    assert cluster.verdict("waiter") == STARTING


def test_a_request_of_zero_still_needs_a_flavor():
    quota = queue("x", 8)
    quota["spec"]["resourceGroups"] += m.resource_groups({"tainted": {"gpu": 8}})
    cluster = Cluster(quota, m.flavor("tainted", nodeTaints=[{"key": "special", "effect": "NoSchedule"}]))
    cluster.waiting("x/zero", {"cpu": 1, "gpu": 0})
    cluster.waiting("x/silent", 1)
    assert (cluster.verdict("zero"), cluster.verdict("silent")) == (("never", "no-flavor"), STARTING)


def grow(cluster, owner, pods):
    owner["spec"] |= {"replicas": pods} if "replicas" in owner["spec"] else {"parallelism": pods, "completions": pods}
    larger = m.workload(cluster.add(owner))
    larger["metadata"] |= {
        "name": "larger",
        "annotations": {"kueue.x-k8s.io/workload-slice-replacement-for": "x/elastic-wl"},
    }
    cluster.add(larger)


@pytest.mark.parametrize("forever", [False, True])
def test_a_new_slice_needs_only_the_difference_in_the_old_flavor(forever):
    cluster = Cluster(queue("x", {"a": 8, "b": 8}))
    cluster.running("x/holder", 3)
    grow(cluster, cluster.running("x/elastic", 1, 4, forever=forever), 6)
    assert (cluster.verdict("elastic"), cluster.short("elastic")) == (WAITS_FOR_QUOTA, {("a", "cpu"): 1})
    assert cluster.holders("elastic") == ["holder"]


def test_a_new_slice_is_stuck_if_a_service_holds_the_difference():
    cluster = Cluster(queue("x", 8))
    cluster.serving("x/holder", 3)
    grow(cluster, cluster.running("x/elastic", 1, 4), 6)
    assert cluster.verdict("elastic") == STUCK_FOR_QUOTA


def admitted_with(cluster, job, usage):
    assignment = {"name": "main", "count": 1, "flavors": dict.fromkeys(usage, "a"), "resourceUsage": usage}
    cluster.change_workload(job, status={"admission": {"clusterQueue": "x", "podSetAssignments": [assignment]}})


@pytest.mark.parametrize(("charged", "short"), [("3", 2), ("4", 5)], ids=["excluded", "transformed"])
def test_a_job_admitted_without_a_resource_is_a_witness(charged, short):
    cluster = Cluster(queue("x", 4) if charged == "3" else queue("x", 8))
    cluster.running("x/first", {"cpu": 3, SLICE: 1})
    admitted_with(cluster, "first", {"cpu": charged})
    if charged == "4":
        cluster.running("x/other", 4)
    cluster.waiting("x/second", {"cpu": 3, SLICE: 2})
    assert (cluster.verdict("second"), cluster.short("second")) == (WAITS_FOR_QUOTA, {("a", "cpu"): short})
    assert f"first runs with {SLICE}, which its queue does not list" in cluster.explanation("second")


def test_a_request_published_without_a_resource_is_a_witness():
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 4)
    cluster.waiting("x/first", {"cpu": 2, SLICE: 1})
    cluster.waiting("x/second", {"cpu": 2, SLICE: 1})
    assert cluster.job("second")["verdict"] == "unknown"
    publish(cluster, "first", {"cpu": "2"})
    assert cluster.verdict("second") == WAITS_FOR_QUOTA
    assert f"left {SLICE} out of the request of first" in cluster.explanation("second")


def test_nobody_is_stuck_behind_a_head_that_an_unread_configuration_may_admit():
    cluster = Cluster(queue("x", 4, strict=True))
    cluster.waiting("x/head", {SLICE: 1})
    cluster.waiting("x/second", 1)
    assert cluster.verdict("second") == ("unknown", "behind")


@pytest.mark.parametrize(
    ("namespace", "name", "group", "verdict"),
    [
        ("platform", "batch-manager-config", "kueue", "starts"),
        ("openshift-kueue-operator", "kueue-manager-config", "kueue", "starts"),
        ("jobset-system", "jobset-manager-config", "jobset", "unknown"),
        ("kueue-system", "jobset-manager-config", "jobset", "unknown"),
    ],
)
def test_the_configuration_is_known_by_its_api_group(namespace, name, group, verdict):
    found = configuration(apiVersion=f"config.{group}.x-k8s.io/v1beta2", resources={"excludeResourcePrefixes": [SLICE]})
    found["metadata"] = {"namespace": namespace, "name": name}
    cluster = Cluster(queue("x", 4), found)
    cluster.waiting("x/waiter", {"cpu": 1, SLICE: 1})
    assert cluster.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("charged", "verdict"), [(4, "unknown"), (8, "never")])
def test_an_unread_configuration_may_charge_less_of_a_covered_resource(charged, verdict):
    cluster = Cluster(queue("x", {"a": {"gpu": 4}}))
    cluster.running("x/holder", {"gpu": 8})
    [assignment] = cluster.workload("holder")["status"]["admission"]["podSetAssignments"]
    assignment["resourceUsage"][m.GPU] = str(charged)
    cluster.change_workload("holder")
    cluster.waiting("x/waiter", {"gpu": 8})
    assert cluster.job("waiter")["verdict"] == verdict
