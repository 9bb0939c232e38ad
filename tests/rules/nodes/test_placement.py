"""Which nodes take a pod, and whether it could ever fit them. The rules are kube-scheduler's filters."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster, autoscaler

DEDICATED = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
TOLERATION = {"key": "dedicated", "operator": "Exists"}


def affinity(*terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}}


def labelled(**values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in values.items()]}


def named(name):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}


@pytest.mark.parametrize(
    ("spec", "ruled_out_by"),
    [
        ({"nodeSelector": {"zone": "a", "disk": "ssd"}}, None),
        ({"nodeSelector": {"zone": "a", "disk": "hdd"}}, "node selector disk=hdd"),
        ({"affinity": affinity(labelled(zone="b"), labelled(disk="ssd"))}, None),
        ({"affinity": affinity(labelled(zone="a", disk="hdd"))}, "node affinity disk=hdd"),
        ({"affinity": affinity(named("n"))}, None),
        ({"affinity": affinity(named("other"))}, "node affinity metadata.name=other"),
        ({"affinity": affinity({})}, "node affinity"),
        ({"nodeSelector": {"zone": "a"}, "affinity": affinity(labelled(zone="b"))}, "node affinity zone=b"),
    ],
)
def test_a_node_must_match_the_whole_selector_and_any_one_affinity_term(spec, ruled_out_by):
    world = Cluster(m.node("n", {"cpu": 8}, {"zone": "a", "disk": "ssd"}))
    world.bare_pod("waiter", {"cpu": 1}, **spec)
    if ruled_out_by:
        assert world.outcome("waiter") == ("never", "nodes", "nodes")
        assert f"No node accepts its pods: they are ruled out by {ruled_out_by} (1 node)." in world.explanation(
            "waiter"
        )
    else:
        assert world.outcome("waiter") == ("starts", "starting", "nodes")


@pytest.mark.parametrize(
    ("effect", "tolerations", "verdict"),
    [
        ("NoSchedule", [], "never"),
        ("NoExecute", [], "never"),
        ("PreferNoSchedule", [], "starts"),
        ("NoSchedule", [TOLERATION], "starts"),
    ],
)
def test_a_taint_keeps_out_pods_that_do_not_tolerate_it(effect, tolerations, verdict):
    world = Cluster(m.node("n", {"cpu": 8}, taints=[DEDICATED | {"effect": effect}]))
    world.bare_pod("waiter", {"cpu": 1}, tolerations=tolerations)
    assert world.job("waiter")["verdict"] == verdict
    assert (f"taint dedicated=ml:{effect}" in world.explanation("waiter")) == (verdict == "never")


def test_the_three_commonest_reasons_for_ruling_nodes_out_are_named():
    world = Cluster()
    for key, nodes in {"rare": 1, "w": 4, "x": 3, "y": 2}.items():
        world.add(
            *(m.node(f"{key}{n}", {"cpu": 8}, taints=[{"key": key, "effect": "NoSchedule"}]) for n in range(nodes))
        )
    world.bare_pod("waiter", {"cpu": 1})
    words = world.explanation("waiter")
    assert "taint w:NoSchedule (4 nodes), taint x:NoSchedule (3 nodes) and taint y:NoSchedule (2 nodes)." in words


@pytest.mark.parametrize(("cpu", "verdict"), [("8", "starts"), ("8001m", "never")])
def test_a_pod_must_fit_one_node_and_not_the_sum_of_them(cpu, verdict):
    world = Cluster(m.node("a", {"cpu": 8}), m.node("b", {"cpu": 4}))
    world.bare_pod("waiter", {"cpu": cpu})
    assert world.job("waiter")["verdict"] == verdict


def test_a_pod_that_is_too_big_is_told_the_largest_node_that_it_may_use():
    world = Cluster(m.node("a", {"cpu": 4, "memory": "8Gi"}), m.node("b", {"cpu": 8, "memory": "8Gi"}))
    world.add(m.node("huge", {"cpu": 64, "memory": "8Gi"}, taints=[DEDICATED]))
    world.bare_pod("waiter", {"memory": "1Gi", "cpu": 9})
    assert world.explanation("waiter") == (
        "Each pod needs 9 CPU, and the largest node it may use has 8. "
        "Other nodes are ruled out by taint dedicated=ml:NoSchedule (1 node). "
        "That is on today's nodes, with no sign that anything adds nodes."
    )


def test_one_node_must_have_all_of_a_pods_resources():
    world = Cluster(m.node("cores", {"cpu": 64}), m.node("devices", {"cpu": 2, "gpu": 8}))
    world.bare_pod("waiter", {"cpu": 4, "gpu": 1})
    assert world.verdict("waiter") == ("never", "nodes")


def test_when_several_resources_are_too_small_the_accelerator_is_named():
    world = Cluster(m.node("n", {"cpu": 2, "gpu": 2}))
    world.bare_pod("waiter", {"cpu": 4, "gpu": 4})
    assert "Each pod needs 4 GPU" in world.explanation("waiter")


def test_a_gang_that_the_empty_nodes_cannot_hold_never_fits_but_a_smaller_one_would():
    world = Cluster(m.node("a", {"cpu": 8}), m.node("b", {"cpu": 7}))
    world.pytorch_job("gang", {"cpu": 4}, [None] * 4)
    assert world.verdict("gang") == ("never", "nodes")
    assert world.explanation("gang") == (
        "It needs 4 pods of 4 CPU together; the 2 nodes it may use hold 3. In all it needs 16 CPU, and there are 15. "
        "That is on today's nodes, with no sign that anything adds nodes. It could fit with 3 pods instead of 4."
    )


def test_a_job_that_is_no_gang_needs_room_for_only_one_pod():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("waves", {"cpu": 8}, [None] * 4)
    assert world.verdict("waves") == ("starts", "starting")


def test_every_role_of_a_gang_must_fit():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.pytorch_job("gang", {"cpu": 1}, [None], master={"cpu": 9})
    assert world.verdict("gang") == ("never", "nodes")


def test_a_job_is_known_never_to_fit_before_it_has_a_pod():
    world = Cluster(m.node("n", {"cpu": 8}))
    world.batch_job("waiter", {"cpu": 9})
    assert world.outcome("waiter") == ("never", "nodes", "nodes")


def not_ready(name, room):
    node = m.node(name, room)
    node["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    return node


def test_a_pod_whose_only_nodes_are_out_of_service_is_stuck_until_one_returns():
    sick = m.node("sick", {"gpu": 8})
    sick["status"]["allocatable"] = {m.GPU: "2", "pods": "10"}
    world = Cluster(sick, not_ready("down", {"gpu": 8}), not_ready("off", {"gpu": 8}))
    world.add(m.node("small", {"gpu": 2}, unschedulable=True))
    world.bare_pod("waiter", {"gpu": 4})
    assert world.outcome("waiter") == ("stuck", "nodes", "nodes")
    assert "out of service: NotReady (2 nodes) and unhealthy devices (1 node)." in world.explanation("waiter")
    world.add(m.node("down", {"gpu": 8}))
    assert world.verdict("waiter") == ("starts", "starting")


@pytest.mark.parametrize("node", [m.node("n", {"cpu": 4}), m.node("n", {"cpu": 8}, unschedulable=True)])
def test_with_an_autoscaler_todays_nodes_prove_nothing(node):
    world = Cluster(node)
    world.bare_pod("waiter", {"cpu": 8})
    assert world.job("waiter")["verdict"] in ("never", "stuck")
    world.add(autoscaler())
    assert world.verdict("waiter") == ("unknown", "nodes")
    assert "what the node autoscaler may add" in world.explanation("waiter")


@pytest.mark.parametrize(
    ("node", "verdict"), [(m.node("n", {"cpu": 4}), "unknown"), (m.node("n", {"cpu": 8}, unschedulable=True), "stuck")]
)
def test_an_autoscaler_that_cannot_be_ruled_out_casts_doubt_on_never_alone(node, verdict):
    world = Cluster(node, hidden=["events"])
    world.bare_pod("waiter", {"cpu": 8})
    assert world.job("waiter")["verdict"] == verdict


def test_a_pod_that_triggered_a_scale_up_waits_for_its_node():
    world = Cluster(m.node("n", {"cpu": 4}))
    world.event(world.bare_pod("waiter", {"cpu": 8}), "pod triggered scale-up", "Normal", "TriggeredScaleUp")
    assert world.outcome("waiter") == ("starts", "scaling", "nodes")


def test_a_promised_node_that_never_comes_is_given_up_though_nothing_changes():
    world = Cluster(m.node("n", {"cpu": 4}))
    world.event(world.bare_pod("waiter", {"cpu": 8}), "pod triggered scale-up", "Normal", "TriggeredScaleUp")
    assert world.verdict("waiter") == ("starts", "scaling")
    world.now += 3000
    assert world.verdict("waiter") == ("unknown", "nodes")


@pytest.mark.parametrize(
    ("asks", "spec", "doubt"),
    [
        ({"volcano.sh/vgpu-memory": 3000}, {}, "shared devices"),
        ({"cpu": 9}, {"resourceClaims": [{"name": "gpu"}]}, "what it claims"),
    ],
)
def test_a_pod_with_shared_devices_or_an_unread_claim_is_not_said_never_to_fit(asks, spec, doubt):
    world = Cluster(m.node("n", {"cpu": 8}))
    world.bare_pod("waiter", asks, **spec)
    assert world.verdict("waiter") == ("unknown", "nodes")
    assert f"depends on {doubt}" in world.explanation("waiter")


def test_a_toleration_that_admission_gave_a_neighbour_may_be_given_to_this_job_too():
    world = Cluster(m.node("n", {"cpu": 8}, taints=[DEDICATED]))
    holder = world.batch_job("holder", {"cpu": 1})
    world.pod(holder, "holder-0", m.template("holder", {"cpu": 1}, tolerations=[TOLERATION]), "n")
    world.batch_job("waiter", {"cpu": 1})
    assert "depends on whether admission gives its pods the tolerations" in world.explanation("waiter")


PRESSURE = {"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("node", "key"),
    [
        (m.node("n", {"cpu": 8}, unschedulable=True), "node.kubernetes.io/unschedulable"),
        (m.node("n", {"cpu": 8}, taints=[PRESSURE]), PRESSURE["key"]),
        (not_ready("n", {"cpu": 8}), "node.kubernetes.io/unreachable"),
    ],
)
def test_a_node_that_is_out_of_service_takes_the_pods_that_tolerate_that(node, key):
    world = Cluster(node)
    world.bare_pod("all", {"cpu": 1}, tolerations=[{"operator": "Exists"}])
    world.bare_pod("this", {"cpu": 1}, tolerations=[{"key": key, "operator": "Exists"}])
    world.bare_pod("usual", {"cpu": 1}, tolerations=[{"key": key, "operator": "Exists", "effect": "NoExecute"}])
    assert [world.job(name)["verdict"] for name in ("all", "this", "usual")] == ["starts", "starts", "stuck"]


@pytest.mark.parametrize(("cpu", "verdict"), [(3, "starts"), (4, "never")])
def test_a_runtime_class_adds_its_selector_tolerations_and_overhead(cpu, verdict):
    world = Cluster(m.node("plain", {"cpu": 64}), m.node("sandbox", {"cpu": 4}, {"kata": "yes"}, taints=[DEDICATED]))
    scheduling = {"nodeSelector": {"kata": "yes"}, "tolerations": [TOLERATION]}
    overhead = {"podFixed": {"cpu": "1"}}
    world.add(m.obj("node.k8s.io/v1", "RuntimeClass", "kata", scheduling=scheduling, overhead=overhead))
    world.batch_job("waiter", {"cpu": cpu}, runtimeClassName="kata")
    assert world.job("waiter")["verdict"] == verdict
