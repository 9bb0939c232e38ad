"""Nodes that are yet to come: what autoscalers say, pools at zero, and nodes that are still starting."""

import pytest
from msgspec.structs import replace

from ktop.kube.meta import rfc3339
from ktop.kube.node import AUTOSCALER_STATUS
from ktop.model.doubts import MayAddNodes
from ktop.model.job import AdmissionStatus
from ktop.model.node_changes import may_add_nodes
from ktop.model.system import Context
from ktop.report.explanation import evidence_of
from ktop.systems.nodes.growth import next_expiry
from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster

MINUTE = 60
SCALING, UNKNOWN, STUCK, NEVER = ("starts", "scaling"), ("unknown", "nodes"), ("stuck", "nodes"), ("never", "nodes")
NO_ROOM = "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."
AT_LIMIT = "Failed to schedule pod, all available instance types exceed limits for nodepool (NodePool=gpu)"
IN_POOL = {"karpenter.sh/nodepool": "gpu"}
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def taint(key, effect="NoSchedule"):
    return {"key": key, "effect": effect}


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def pool(limits=None, status=None, labels=None, replicas=None, **template):
    spec = {
        "limits": m.written(limits or {"gpu": 64}),
        "replicas": replicas,
        "template": {"metadata": {"labels": labels or {}}, "spec": template},
    }
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    return m.obj("karpenter.sh/v1", "NodePool", "gpu", spec=spec, status=status or ready)


def cpu_cluster(*objects, **options):
    return Cluster(m.node("system", {"cpu": 8}), *objects, **options)


def karpenter_refuses(world, pod, text=AT_LIMIT):
    world.add(world.event(pod, text, reason="FailedScheduling") | {"source": {"component": "karpenter"}})


def nominate(world, pod):
    world.event(pod, "Pod should schedule on: nodeclaim/gpu-x", "Normal", "Nominated")


def view_of(world, name):
    return next(view for view in world.picture().jobs.values() if view.job.name == name)


def judge_after(world, minutes):
    world.now += minutes * MINUTE
    world.add(m.node("other", {"cpu": 1}))


def test_with_no_sign_of_growth_the_explanation_says_so():
    world = cpu_cluster()
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == NEVER
    assert "no sign that anything adds nodes" in world.job("waiter")["explanation"]
    world.add(pool())
    assert world.verdict("waiter") == SCALING
    assert "NodePool gpu suits it" in world.explanation("waiter")


@pytest.mark.parametrize(
    ("node_pool", "asks", "spec", "verdict"),
    [
        (pool(taints=[taint("gpu")]), {"gpu": 1}, {}, UNKNOWN),
        (pool(taints=[taint("gpu")]), {"gpu": 1}, {"tolerations": [{"operator": "Exists"}]}, SCALING),
        (pool(startupTaints=[taint("example.com/agent")]), {"gpu": 1}, {}, SCALING),
        (pool(labels={"team": "a"}), {"gpu": 1}, {"nodeSelector": {"team": "a"}}, SCALING),
        (pool(requirements=[one_of("zone", "a", "b")]), {"gpu": 1}, {"nodeSelector": {"zone": "b"}}, SCALING),
        (pool(requirements=[one_of("zone", "a", "b")]), {"gpu": 1}, {"nodeSelector": {"zone": "c"}}, UNKNOWN),
        (pool(), {"gpu": 1}, {"nodeSelector": {"team": "a"}}, UNKNOWN),
        (pool(requirements=[one_of(INSTANCE_TYPE, "small")]), {"gpu": 1}, {}, UNKNOWN),
        (pool(), {"gpu": 16}, {}, UNKNOWN),
        (pool(), {"example.com/fpga": 1}, {}, UNKNOWN),
        (pool(), {"gpu": 1}, {"schedulerName": "other"}, UNKNOWN),
        (pool(status={"resources": {m.GPU: "64"}}), {"gpu": 1}, {}, UNKNOWN),
        (pool(status={"conditions": [{"type": "Ready", "status": "False"}]}), {"gpu": 1}, {}, UNKNOWN),
        (pool(replicas=0), {"gpu": 1}, {}, UNKNOWN),
    ],
)
def test_a_pool_at_zero_starts_only_a_pod_that_it_surely_suits(node_pool, asks, spec, verdict):
    world = cpu_cluster(node_pool)
    world.bare_pod("waiter", asks, **spec)
    assert world.verdict("waiter") == verdict


def test_a_node_of_the_pool_shows_what_its_machines_hold():
    world = Cluster(m.node("n", {"gpu": 8}, IN_POOL), pool(requirements=[one_of(INSTANCE_TYPE, "large")]))
    world.service("holder", {"gpu": 8}, ["n"])
    waiter = world.bare_pod("waiter", {"gpu": 8})
    assert world.verdict("waiter") == SCALING
    karpenter_refuses(world, waiter, "Failed to schedule pod, no instance type has the required offering")
    assert world.verdict("waiter") == UNKNOWN


def test_a_pool_that_has_long_done_nothing_promises_nothing():
    world = cpu_cluster(pool())
    condition = {"type": "PodScheduled", "status": "False", "message": NO_ROOM}
    status = {"conditions": [condition | {"lastTransitionTime": rfc3339(world.now)}]}
    world.add(world.bare_pod("waiter", {"gpu": 1}) | {"status": status})
    assert world.verdict("waiter") == SCALING
    judge_after(world, minutes=16)
    assert world.verdict("waiter") == UNKNOWN


def test_pools_that_may_not_be_read_show_that_karpenter_is_installed():
    world = cpu_cluster(hidden=["nodepools.karpenter.sh"])
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == UNKNOWN


@pytest.mark.parametrize(
    ("name", "metadata", "taints", "verdict"),
    [
        ("n", {}, [taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")], UNKNOWN),
        ("n", {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}, [], UNKNOWN),
        ("n", {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}, [], UNKNOWN),
        ("gk3-prod-pool-1", {}, [], UNKNOWN),
        ("n", {"labels": {"type": "virtual-kubelet"}}, [], UNKNOWN),
        ("n", {}, [taint("virtual-kubelet.io/provider")], NEVER),
        ("n", {"labels": {"eks.amazonaws.com/nodegroup": "fixed"}}, [], NEVER),
    ],
)
def test_marks_on_a_node_that_mean_that_more_can_come(name, metadata, taints, verdict):
    world = cpu_cluster()
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == NEVER
    node = m.node(name, {"cpu": 1}, taints=taints)
    node["metadata"] |= metadata
    world.add(node)
    assert world.verdict("waiter") == verdict


def test_fargate_makes_a_node_for_each_pod():
    world = cpu_cluster()
    waiter = world.bare_pod("waiter", {"cpu": 16}, schedulerName="fargate-scheduler")
    assert world.job("waiter")["verdict"] == "unknown"
    world.add(waiter | {"status": {"phase": "Pending", "nominatedNodeName": "0123abcd"}})
    assert world.verdict("waiter") == SCALING


def test_a_provisioning_check_may_add_nodes():
    world = cpu_cluster()
    world.batch_job("waiter", {"gpu": 1})
    job, store = view_of(world, "waiter").job, world.monitor.store
    assert may_add_nodes(store, job) is None
    checked = replace(job, admissions=(AdmissionStatus("kueue", "main", provisions_nodes=True),))
    assert may_add_nodes(store, checked) == MayAddNodes(has_autoscaler=True)


def test_a_later_refusal_outranks_a_nomination_and_is_shown_with_the_schedulers_word():
    world = cpu_cluster()
    waiter = world.bare_pod("waiter", {"gpu": 8})
    world.unschedulable(waiter, NO_ROOM)
    nominate(world, waiter)
    world.now += 1
    world.event(waiter, NO_ROOM, reason="FailedScheduling")
    assert world.verdict("waiter") == SCALING
    karpenter_refuses(world, waiter)
    assert world.verdict("waiter") == STUCK
    assert world.job("waiter")["message"] == AT_LIMIT
    evidence = evidence_of(world.picture(), view_of(world, "waiter"))
    assert [(each.author, each.text) for each in evidence] == [("Karpenter", AT_LIMIT), ("The scheduler", NO_ROOM)]
    world.now += 1
    nominate(world, waiter)
    assert world.verdict("waiter") == SCALING


def test_a_nomination_expires():
    world = cpu_cluster()
    world.now += 60 * MINUTE
    nominate(world, world.bare_pod("waiter", {"gpu": 8}))
    context = Context(world.monitor.store, {}, {}, world.now, witnesses=None, kept=None)
    assert next_expiry(context, [view_of(world, "waiter").job]) == world.now + 20 * MINUTE
    judge_after(world, minutes=20)
    assert world.verdict("waiter") == UNKNOWN


def test_a_gang_needs_a_node_for_every_pod_and_other_jobs_for_one():
    world = cpu_cluster()
    for job in (world.pytorch_job("gang", {"gpu": 8}, [None, None]), world.batch_job("waves", {"gpu": 8}, [None] * 2)):
        first, second = world.children(job)
        nominate(world, first)
        world.now += 1
        karpenter_refuses(world, second, "Failed to schedule pod, no instance type has the required offering")
    assert (world.verdict("gang"), world.verdict("waves")) == (UNKNOWN, SCALING)


@pytest.mark.parametrize(
    ("causes", "verdict"),
    [
        ("1 max node group size reached, 1 Insufficient nvidia.com/gpu", STUCK),
        ("2 node(s) didn't match Pod's node affinity/selector", STUCK),
        ("1 max cluster cpu limit reached", STUCK),
        ("1 max node group size reached, 1 in backoff after failed scale-up", UNKNOWN),
        ("1 something new", UNKNOWN),
    ],
)
def test_a_service_holds_the_room_and_the_cluster_autoscaler_declines(causes, verdict):
    world = Cluster(m.node("n", {"gpu": 1}))
    world.service("holder", {"gpu": 1}, ["n"])
    waiter = world.bare_pod("waiter", {"gpu": 1})
    world.event(waiter, f"pod didn't trigger scale-up: {causes}", "Normal", "NotTriggerScaleUp")
    assert world.verdict("waiter") == verdict
    assert ("has declined to add a node" in world.explanation("waiter")) == (verdict == STUCK)


def test_a_pools_limit_lasts_only_while_nothing_on_its_nodes_ends():
    world = Cluster(m.node("a", {"gpu": 4}, IN_POOL), m.node("b", {"cpu": 4}, {"karpenter.sh/nodepool": "cpu"}))
    world.service("service", {"gpu": 1}, ["a"])
    world.batch_job("elsewhere", {"cpu": 1}, ["b"])
    karpenter_refuses(world, world.bare_pod("waiter", {"gpu": 8}))
    assert world.verdict("waiter") == STUCK
    world.batch_job("ending", {"gpu": 1}, ["a"])
    assert world.verdict("waiter") == UNKNOWN


@pytest.mark.parametrize(
    ("key", "verdict"),
    [
        ("node.cilium.io/agent-not-ready", SCALING),
        ("ebs.csi.aws.com/agent-not-ready", SCALING),
        ("node.cloudprovider.kubernetes.io/uninitialized", SCALING),
        ("karpenter.sh/unregistered", SCALING),
        ("startup-taint.cluster-autoscaler.kubernetes.io/disk", SCALING),
        ("example.com/mesh-not-ready", SCALING),
        ("example.com/bootstrapping", UNKNOWN),
        ("example.com/dedicated", NEVER),
    ],
)
def test_a_young_node_sheds_its_startup_taints(key, verdict):
    world = Cluster(m.node("n", {"gpu": 8}, taints=[taint(key)]))
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == verdict
    judge_after(world, minutes=16)
    assert world.verdict("waiter") == (NEVER if verdict == NEVER else UNKNOWN)


def test_a_pool_declares_its_own_startup_taints():
    agent = [taint("example.com/agent")]
    world = Cluster(m.node("n", {"gpu": 8}, IN_POOL, taints=agent), pool({"gpu": 8}, startupTaints=agent))
    world.bare_pod("waiter", {"gpu": 8})
    assert "The node n has just joined" in world.explanation("waiter")


def test_a_starting_node_helps_only_a_pod_that_it_would_take_and_that_no_service_competes_with():
    world = Cluster(m.node("n", {"gpu": 8}, taints=[taint("node.cilium.io/agent-not-ready")]))
    world.bare_pod("too-big", {"gpu": 9})
    world.service("service", {"gpu": 8}, [None])
    world.bare_pod("waiter", {"gpu": 8})
    assert [world.verdict(name) for name in ("too-big", "service", "waiter")] == [NEVER, SCALING, UNKNOWN]


def test_a_node_that_has_just_joined_is_not_ready_yet():
    world = cpu_cluster()
    world.now += 60 * MINUTE
    node = m.node("new", {"gpu": 8})
    node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    world.add(node)
    world.bare_pod("waiter", {"gpu": 8})
    assert world.verdict("waiter") == SCALING
    judge_after(world, minutes=16)
    assert world.verdict("waiter") == STUCK


def test_a_young_node_may_have_devices_that_are_not_registered_yet():
    world = Cluster(m.node("n", {"cpu": 8}, {"cloud.google.com/gke-accelerator": "nvidia-l4"}))
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == UNKNOWN
    assert "nodes that have not finished starting" in world.explanation("waiter")


def test_a_count_of_zero_devices_is_a_sign_of_starting_only_on_a_node_that_has_just_joined():
    world = Cluster(m.node("first", {"gpu": 0}))
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == STUCK  # Its plugin was there once.
    world.now += 60 * MINUTE
    world.add(m.node("new", {"gpu": 0}))
    assert world.verdict("waiter") == UNKNOWN


def test_a_new_node_will_have_the_devices_of_its_instance_type():
    world = Cluster(m.node("old", {"gpu": 8}, {INSTANCE_TYPE: "large"}))
    world.service("holder", {"gpu": 8}, ["old"])
    world.bare_pod("waiter", {"gpu": 8})
    world.now += 60 * MINUTE
    assert world.verdict("waiter") == STUCK
    world.add(m.node("new", {"cpu": 8}, {INSTANCE_TYPE: "large"}))
    assert world.verdict("waiter") == SCALING


@pytest.mark.parametrize(("pause", "verdict"), [(15, UNKNOWN), (25, SCALING)])
def test_a_promise_that_is_repeated_for_ever_runs_out(pause, verdict):
    world = cpu_cluster()
    waiter = world.bare_pod("waiter", {"gpu": 1})
    for _ in range(4):
        world.now += pause * MINUTE
        nominate(world, waiter)
    assert world.verdict("waiter") == verdict


def test_an_idle_node_makes_way_under_a_limit():
    world = Cluster(m.node("n", {"gpu": 4}, IN_POOL), pool({"gpu": 8}))
    karpenter_refuses(world, world.bare_pod("waiter", {"gpu": 8}))
    assert world.verdict("waiter") == UNKNOWN
    world.service("holder", {"gpu": 4}, ["n"])
    assert world.verdict("waiter") == STUCK


def test_any_idle_node_makes_way_under_the_cluster_autoscalers_limit():
    world = Cluster(m.node("n", {"cpu": 4}))
    said = "pod didn't trigger scale-up: 1 max cluster cpu limit reached"
    world.event(world.bare_pod("waiter", {"gpu": 8}), said, "Normal", "NotTriggerScaleUp")
    assert world.verdict("waiter") == UNKNOWN


def test_an_idle_node_of_another_karpenter_pool_makes_no_way():
    world = Cluster(m.node("n", {"cpu": 4}, IN_POOL), pool({"gpu": 0}))
    karpenter_refuses(world, world.bare_pod("waiter", {"gpu": 8}))
    assert world.verdict("waiter") == ("stuck", "nodes")


def test_an_autoscaler_that_cannot_be_seen_is_given_time_to_answer():
    world = cpu_cluster(hidden=[AUTOSCALER_STATUS.key])
    waiter = world.bare_pod("waiter", {"gpu": 1})
    condition = {"type": "PodScheduled", "status": "False", "message": NO_ROOM}
    world.add(waiter | {"status": {"conditions": [condition | {"lastTransitionTime": rfc3339(world.now)}]}})
    assert world.verdict("waiter") == UNKNOWN
    world.now += MINUTE
    assert world.verdict("waiter") == NEVER


def test_a_new_node_may_yet_be_labelled():
    world = cpu_cluster()
    world.now += 60 * MINUTE
    world.add(m.node("new", {"gpu": 8}))
    world.bare_pod("waiter", {"gpu": 8}, nodeSelector={"nvidia.com/gpu.product": "H100"})
    assert world.verdict("waiter") == UNKNOWN
    judge_after(world, 16)
    assert world.verdict("waiter") == NEVER


def test_a_new_node_is_tuned_before_it_takes_work():
    world = Cluster(m.node("new", {"gpu": 8}, taints=[taint("skyhook.nvidia.com") | {"value": "runtime-required"}]))
    world.bare_pod("waiter", {"gpu": 8})
    assert world.verdict("waiter") == SCALING
