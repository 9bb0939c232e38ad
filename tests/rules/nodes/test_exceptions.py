"""Clusters on which the nodes' arithmetic alone gives the wrong verdict."""

import pytest

from ktop.kube.meta import rfc3339
from ktop.kube.node import DEFAULT_TOLERATIONS
from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE, Cluster, autoscaler


def tainted(key, **spec):
    return m.node("n", {"cpu": 8}, taints=[{"key": key, "effect": "NoSchedule"}], **spec)


@pytest.mark.parametrize(
    ("key", "verdict"),
    [
        ("node.cloudprovider.kubernetes.io/shutdown", "stuck"),
        ("medik8s.io/drain", "stuck"),
        ("remediator.kubernetes.azure.com/unschedulable", "stuck"),
        ("dedicated", "never"),
    ],
)
def test_the_taint_of_a_node_that_is_stopped_or_serviced_will_go(key, verdict):
    world = Cluster(tainted(key, unschedulable=True))
    world.bare_pod("waiter", {"cpu": 1})
    assert world.verdict("waiter") == (verdict, "nodes")


def test_a_template_that_names_its_node_is_not_kept_off_by_no_schedule():
    world = Cluster(tainted("dedicated"))
    world.batch_job("waiter", {"cpu": 1}, nodeName="n")
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_namespace_may_give_its_own_pods_tolerations():
    namespace = m.namespace(NAMESPACE)
    namespace["metadata"]["annotations"] = {DEFAULT_TOLERATIONS: '[{"key": "dedicated", "operator": "Exists"}]'}
    world = Cluster(tainted("dedicated"), namespace)
    world.batch_job("here", {"cpu": 1})
    world.batch_job("elsewhere", {"cpu": 1}, namespace="other")
    assert (world.verdict("here")[0], world.verdict("elsewhere")[0]) == ("unknown", "never")


@pytest.mark.parametrize(
    ("scheduler", "said", "verdict"),
    [
        ("hami-scheduler", "1 NodeInsufficientDevice.", "unknown"),
        ("hami-scheduler", "1 Insufficient nvidia.com/gpumem.", "never"),
        ("default-scheduler", "1 Insufficient cpu.", "unknown"),
        ("default-scheduler", "1 Insufficient cpu, 1 Insufficient nvidia.com/gpumem.", "never"),
    ],
)
def test_a_scheduler_may_not_count_a_resource_that_no_node_lists(scheduler, said, verdict):
    world = Cluster(m.node("n", {"cpu": 8, "gpu": 8}))
    pod = world.bare_pod("waiter", {"cpu": 1, "nvidia.com/gpumem": 3000}, schedulerName=scheduler)
    world.unschedulable(pod, f"0/1 nodes are available: {said}")
    assert world.verdict("waiter") == (verdict, "nodes")


def test_gkes_packing_profile_is_kube_scheduler():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.service("holder", {"cpu": 8}, ["n"])
    world.bare_pod("waiter", {"cpu": 1}, priority=10, schedulerName="gke.io/optimize-utilization-scheduler")
    assert world.verdict("waiter") == ("starts", "nodes")


@pytest.mark.parametrize("label", ["spotinst.io/node-lifecycle", "vcluster.loft.sh/fake-node"])
def test_more_nodes_may_come_under_ocean_and_in_a_virtual_cluster(label):
    world = Cluster(m.node("n", {"cpu": 8}, {label: "true"}))
    world.bare_pod("waiter", {"cpu": 9})
    assert world.verdict("waiter") == ("unknown", "nodes")


def test_no_autoscaler_helps_a_pod_that_names_its_node():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    world = Cluster(m.node("n", {"cpu": 8}), autoscaler())
    world.service("holder", {"cpu": 8}, ["n"])
    world.bare_pod("waiter", {"cpu": 1}, affinity=affinity)
    assert world.verdict("waiter") == ("stuck", "nodes")


def test_a_claims_storage_class_must_exist_unless_its_volumes_are_made_by_hand():
    world = Cluster(m.node("n", {"cpu": 8}), m.storage_class("fast"), m.claim(NAMESPACE, "data", storage_class="fsat"))
    world.bare_pod("waiter", {"cpu": 1}, **m.mounting("data"))
    assert world.verdict("waiter") == ("blocked", "invalid-request")
    assert "did you mean `fast`?" in world.explanation("waiter")
    world.add(m.volume("by-hand", storageClassName="fsat"))
    assert world.verdict("waiter") == ("unknown", "nodes")


def test_a_claim_that_is_being_deleted_blocks_a_new_pod():
    world = Cluster(m.node("n", {"cpu": 8}))
    claim = m.claim(NAMESPACE, "data", volumeName="disk")
    claim["metadata"]["deletionTimestamp"] = rfc3339(world.now)
    world.add(claim)
    world.bare_pod("waiter", {"cpu": 1}, **m.mounting("data"))
    assert world.verdict("waiter") == ("blocked", "invalid-request")


def test_a_health_label_comes_back_when_its_taint_goes():
    health = "sagemaker.amazonaws.com/node-health-status"
    world = Cluster(tainted(health, labels={health: "UnschedulablePendingReboot"}))
    world.bare_pod("waiter", {"cpu": 1}, nodeSelector={health: "Schedulable"})
    assert world.verdict("waiter") == ("stuck", "nodes")


@pytest.mark.parametrize(
    ("key", "asks", "spec", "verdict"),
    [
        ("kubernetes.io/arch", {"cpu": 1}, {"nodeSelector": {"kubernetes.io/arch": "arm64"}}, "starts"),
        ("kubernetes.io/arch", {"cpu": 1}, {}, "never"),
        (m.GPU, {"cpu": 1, "gpu": 0}, {}, "starts"),
    ],
)
def test_the_tolerations_that_clouds_add_to_a_pod(key, asks, spec, verdict):
    taints = [{"key": key, "value": "arm64", "effect": "NoSchedule"}]
    world = Cluster(m.node("n", {"cpu": 8}, {"kubernetes.io/arch": "arm64"}, taints=taints))
    world.batch_job("waiter", asks, **spec)
    assert world.verdict("waiter")[0] == verdict


@pytest.mark.parametrize(("cpus", "verdict"), [(1, "unknown"), (9, "never")])
def test_a_gated_pod_may_yet_be_given_a_toleration(cpus, verdict):
    world = Cluster(tainted("reserved"))
    world.bare_pod("waiter", {"cpu": cpus}, schedulingGates=[{"name": "example.com/reserve"}])
    assert world.verdict("waiter")[0] == verdict
