"""Verdicts under topology-aware scheduling."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import PREEMPTING, STARTING, STUCK_BEHIND, WAITS_FOR_QUOTA, pod_set, preempts
from tests.rules.kueue.racks import (
    BLOCK,
    HOST,
    NO_FLAVOR,
    NO_NODES,
    RACK,
    STUCK_FOR_NODES,
    TOPOLOGIES,
    WAITS_FOR_NODES,
    Racks,
    gpu_queue,
    node,
    topology,
)

IN_A_RACK = {"required": RACK}
PAIRS_IN_A_RACK = {"podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2}


def test_free_gpus_in_different_racks_do_not_add_up():
    cluster = Racks(nodes="a1-0 a1-1 a2-0 a2-1 b1-0 b1-1")
    cluster.placed("x/vit-large", {"a1-0": 1, "a2-0": 1, "b1-0": 1})
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause"], job["cause_detail"]) == ("starts", "nodes", "topology")
    assert job["explanation"].startswith(
        "Needs 16 GPU in one rack. 24 are free, but the best rack has 8: a1, where vit-large holds the rest. "
        "One block would be enough."
    )
    assert job["explanation"].endswith("It fits now with 1 pod instead of 2.")
    assert (cluster.holders("waiter"), cluster.short("waiter")) == (["vit-large"], {("t", m.GPU): 8})


@pytest.mark.parametrize(
    ("topology_request", "verdict"),
    [
        (IN_A_RACK, STUCK_FOR_NODES),
        ({"required": HOST}, NO_NODES),
        ({"required": BLOCK}, STARTING),
        ({"preferred": RACK}, STARTING),
        ({"unconstrained": True}, STARTING),
        (None, STARTING),
        (PAIRS_IN_A_RACK, STUCK_FOR_NODES),
        ({"required": "example.com/zone"}, NO_FLAVOR),
        ({"required": HOST, **PAIRS_IN_A_RACK}, NO_FLAVOR),
    ],
)
def test_each_kind_of_request_beside_a_service_in_every_rack(topology_request, verdict):
    cluster = Racks()
    cluster.placed("x/service", {"a1-0": 1, "a2-0": 1}, gpus=1, forever=True)
    cluster.gang("x/waiter", 2, request=topology_request)
    assert cluster.verdict("waiter") == verdict


@pytest.mark.parametrize(
    ("pods", "gpus", "topology_request", "words"),
    [
        (3, 8, IN_A_RACK, "Needs 24 GPU in one rack, but the largest rack has 16 even when empty."),
        (3, 5, IN_A_RACK, "the largest rack has room for only 2 of 3 pods of 5 GPU even when empty."),
        (5, 8, None, "Needs 40 GPU at once, but the nodes of flavor t have 32 even when empty."),
        (
            4,
            6,
            {
                "required": BLOCK,
                "podsetSliceRequiredTopologyConstraints": [
                    {"topology": RACK, "size": 4},
                    {"topology": HOST, "size": 2},
                ],
            },
            "with every 4 pods in one rack and every 2 pods on one node, but the largest block has room for only 0",
        ),
    ],
)
def test_what_empty_nodes_cannot_take_never_fits(pods, gpus, topology_request, words):
    cluster = Racks()
    cluster.gang("x/waiter", pods, gpus, topology_request)
    assert cluster.verdict("waiter") == NO_NODES
    assert words in cluster.explanation("waiter")


def test_a_running_job_that_asks_for_no_rack_is_no_twin_of_one_that_does():
    cluster = Racks()
    cluster.gang("x/waiter", 3, request=IN_A_RACK)
    cluster.running("x/other", {"gpu": 8}, 3)
    assert cluster.verdict("waiter") == NO_NODES


@pytest.mark.parametrize(
    "encoded",
    [
        {"domains": [{"values": ["a1-0"], "count": 1}, {"values": ["a2-0"], "count": 1}]},
        {
            "slices": [
                {
                    "valuesPerLevel": [{"individual": {"prefix": "a", "roots": ["1", "2"], "suffix": "-0"}}],
                    "podCounts": {"universal": 1},
                }
            ]
        },
        {"slices": [{"valuesPerLevel": [{"universal": n}], "podCounts": {"universal": 1}} for n in ("a1-0", "a2-0")]},
    ],
)
def test_holders_are_charged_from_their_assignment_in_any_encoding(encoded):
    cluster = Racks()
    cluster.placed("x/holder", {"anywhere": 2}, encoded={"levels": [HOST], **encoded})
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    assert cluster.verdict("waiter") == WAITS_FOR_NODES


def test_the_pods_of_a_holder_are_not_charged_again():
    cluster = Racks(nodes="a1-0")
    holder = cluster.placed("x/holder", {"a1-0": 1}, gpus=4)
    cluster.pod(holder, "holder-0", holder["spec"]["template"], "a1-0")
    cluster.gang("x/waiter", 1, 4)
    assert cluster.verdict("waiter") == STARTING


def test_a_topology_without_hostnames_adds_up_the_nodes_of_a_rack():
    cluster = Racks(nodes="a1-0 a1-1")
    cluster.add(topology(levels=(BLOCK, RACK)))
    cluster.gang("x/waiter", 3, 5, IN_A_RACK)
    assert cluster.verdict("waiter") == STARTING
    cluster.placed(
        "x/holder", {"a1": 1}, encoded={"levels": [BLOCK, RACK], "domains": [{"values": ["a", "a1"], "count": 1}]}
    )
    assert cluster.verdict("waiter") == WAITS_FOR_NODES


@pytest.mark.parametrize(("make", "verdict"), [(m.job, WAITS_FOR_NODES), (m.service, STUCK_FOR_NODES)])
def test_pods_from_outside_kueue_take_room_as_they_come_and_go(make, verdict):
    cluster = Racks(nodes="a1-0 a1-1")
    cluster.gang("x/waiter", 2)
    assert cluster.verdict("waiter") == STARTING
    outsider = cluster.run(make("elsewhere", "outsider", {"gpu": 1}), "a1-0")
    assert (cluster.verdict("waiter"), cluster.holders("waiter")) == (verdict, ["outsider"])
    cluster.delete(outsider)
    assert cluster.verdict("waiter") == STARTING


def test_a_holder_of_another_tree_and_flavor_takes_the_same_nodes():
    other = m.flavor("u", nodeLabels={"pool": "t"}, topologyName="fabric")
    cluster = Racks(other, gpu_queue("x"), gpu_queue("y", "u"), nodes="a1-0 a1-1")
    cluster.gang("x/waiter", 2)
    assert cluster.verdict("waiter") == STARTING
    holder = cluster.placed("y/holder", {"a1-0": 1}, flavor="u")
    assert (cluster.verdict("waiter"), cluster.holders("waiter")) == (WAITS_FOR_NODES, ["holder"])
    cluster.delete(holder)
    assert cluster.verdict("waiter") == STARTING


def test_the_estimate_follows_the_end_of_a_job_from_outside_the_tree():
    cluster = Racks(nodes="a1-0 a1-1")
    outsider = m.job("elsewhere", "outsider", {"gpu": 1}, spec={"activeDeadlineSeconds": 600})
    cluster.run(outsider | {"status": {"startTime": cluster.condition("")["lastTransitionTime"]}}, "a1-0")
    cluster.gang("x/waiter", 2)
    [estimate] = cluster.picture().estimates.values()
    assert estimate.latest - cluster.now == pytest.approx(600, abs=5)


@pytest.mark.parametrize(("topology_request", "verdict"), [(IN_A_RACK, "starts"), ({"preferred": BLOCK}, "stuck")])
def test_where_a_service_lands_decides_whether_a_later_gang_starts(topology_request, verdict):
    """Of the racks it takes the tightest, which is b2. Of the blocks that is a, which has the only large rack."""
    cluster = Racks(nodes="a1-0 a1-1 b1-0 b2-0 b3-0")
    cluster.gang("x/service", 1, request=topology_request, forever=True)
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    assert cluster.verdict("waiter")[0] == verdict


def test_quota_is_looked_at_before_nodes():
    cluster = Racks(gpu_queue(gpus=16))
    cluster.placed("x/holder", {"a1-0": 1, "a2-0": 1}, gpus=1)
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    assert cluster.verdict("waiter") == WAITS_FOR_QUOTA


@pytest.mark.parametrize(("topology_request", "verdict"), [(None, ("never", "exceeds-quota")), (IN_A_RACK, STARTING)])
def test_in_a_mixed_queue_only_a_pod_set_that_asks_gets_the_topology(topology_request, verdict):
    mixed = m.cluster_queue("x", {"t": {"gpu": 16}, "a": {"gpu": 8}})
    cluster = Racks(mixed)
    cluster.gang("x/waiter", 2, request=topology_request)
    assert cluster.verdict("waiter") == verdict


def test_a_pod_set_that_asks_gets_no_flavor_without_a_topology():
    cluster = Racks(gpu_queue(flavors="a"))
    cluster.gang("x/waiter", 1, request=IN_A_RACK)
    assert cluster.verdict("waiter") == NO_FLAVOR
    assert "flavor a has no topology" in cluster.explanation("waiter")


def test_the_next_flavor_is_tried_when_the_nodes_of_the_first_will_not_do():
    second = m.flavor("u", nodeLabels={"pool": "u"}, topologyName="fabric")
    cluster = Racks(second, gpu_queue(flavors="tu"), node("c1-0", pool="u"), node("c1-1", pool="u"), nodes="a1-0")
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    assert cluster.verdict("waiter") == STARTING


def test_partial_admission_shrinks_to_the_rack():
    cluster = Racks()
    cluster.gang("x/waiter", 4, request=IN_A_RACK)
    cluster.change_pod_set("waiter", minCount=2)
    assert cluster.verdict("waiter") == STARTING


@pytest.mark.parametrize(("group", "verdict"), [("g", NO_NODES), ("", STARTING)])
def test_a_leader_shares_the_domain_of_its_workers(group, verdict):
    cluster = Racks()
    request = {**IN_A_RACK, "podSetGroupName": group}
    cluster.gang("x/waiter", 2, request=request)
    cluster.add_pod_sets("waiter", pod_set("leader", {"gpu": 1}) | {"topologyRequest": request})
    assert cluster.verdict("waiter") == verdict


def test_preemption_frees_one_domain_although_there_is_quota():
    cluster = Racks(gpu_queue(preemption=preempts(within="LowerPriority")))
    cluster.placed("x/low", {"a1-0": 1}, priority=1, forever=True)
    cluster.placed("x/lowest", {"a2-0": 1}, priority=0, forever=True)
    cluster.placed("x/high", {"a2-1": 1}, priority=9, forever=True)
    cluster.gang("x/waiter", 2, request=IN_A_RACK, priority=5)
    assert (cluster.verdict("waiter"), cluster.victims("waiter")) == (PREEMPTING, {"low"})


@pytest.mark.parametrize(("strict", "verdict"), [(True, STUCK_BEHIND), (False, STARTING)])
def test_a_strict_head_that_finds_no_rack_stops_its_line(strict, verdict):
    cluster = Racks(gpu_queue(strict=strict))
    cluster.gang("x/head", 3, request=IN_A_RACK)
    cluster.gang("x/small", 1)
    assert cluster.verdict("small") == verdict


@pytest.mark.parametrize(("strict", "verdict"), [(True, STUCK_BEHIND), (False, STARTING)])
def test_a_strict_head_keeps_its_nodes_from_the_rest_of_the_cohort(strict, verdict):
    cluster = Racks(gpu_queue("x", cohort="all", strict=strict), gpu_queue("y", cohort="all"), nodes="a1-0 a1-1")
    cluster.placed("x/service", {"a1-0": 1}, forever=True)
    cluster.gang("x/head", 2)
    cluster.gang("y/small", 1)
    assert cluster.verdict("small") == verdict


def with_unhealthy_devices(name):
    unhealthy = node(name)
    unhealthy["status"]["allocatable"] = node(name, gpus=7)["status"]["allocatable"]
    return unhealthy


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        (node("a1-1", unschedulable=True), STUCK_FOR_NODES),
        (with_unhealthy_devices("a1-1"), STUCK_FOR_NODES),
        (node("a1-1", taints=[{"key": "example.com/agent-not-ready", "effect": "NoSchedule"}]), ("unknown", "nodes")),
        (node("a1-1", taints=[{"key": "reserved", "effect": "NoSchedule"}]), NO_NODES),
        (m.node("a1-1", {"gpu": 8}, {"pool": "t", HOST: "a1-1"}), NO_NODES),
    ],
)
def test_which_nodes_count(second, verdict):
    cluster = Racks(gpu_queue(), second, nodes="a1-0")
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    assert cluster.verdict("waiter") == verdict


def test_todays_nodes_prove_nothing_under_an_autoscaler():
    cluster = Racks(gpu_queue(), m.obj("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"))
    cluster.gang("x/waiter", 3, request=IN_A_RACK)
    assert cluster.verdict("waiter") == ("unknown", "nodes")


@pytest.mark.parametrize(("flavor", "verdict"), [("t", STARTING), ("a", ("unknown", "nodes"))])
def test_an_admission_check_postpones_placement_in_its_flavors(flavor, verdict):
    checks = {"admissionChecks": [{"name": "provision", "onFlavors": [flavor]}]}
    cluster = Racks(gpu_queue(flavors="ta", admissionChecksStrategy=checks))
    cluster.gang("x/waiter", 3, request=IN_A_RACK)
    assert cluster.verdict("waiter") == verdict


@pytest.mark.parametrize("hidden", [TOPOLOGIES, "nodes"])
def test_without_the_topology_or_its_nodes_the_line_behind_is_unknown_too(hidden):
    cluster = Racks(gpu_queue(flavors="ta", strict=True), hidden=[hidden])
    cluster.gang("x/head", 3, request=IN_A_RACK)
    cluster.gang("x/plain", 1)
    assert [cluster.verdict(name)[0] for name in ("head", "plain")] == ["unknown", "unknown"]


def test_a_request_that_an_old_recording_emptied_rules_no_flavor_out():
    cluster = Racks(m.cluster_queue("x", {"t": {"gpu": 16}, "a": {"gpu": 8}}), hidden=[TOPOLOGIES])
    cluster.gang("x/waiter", 2)
    cluster.change_pod_set("waiter", topologyRequest={})
    assert cluster.verdict("waiter")[0] == "unknown"


def test_a_missing_topology_makes_the_queue_inactive():
    cluster = Racks()
    cluster.gang("x/waiter", 1)
    assert cluster.picture().pools["t"].levels == (BLOCK, RACK, HOST)
    cluster.remove(topology())
    assert cluster.verdict("waiter") == ("blocked", "queue-inactive")


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ('topology "f" allows to fit only 1 out of 2 pod(s)', "the best rack had room for 1 of its 2 pods."),
        (
            'topology "f" doesn\'t allow to fit any of 2 slice(s). Total nodes: 6; '
            'excluded: nodeSelector: 2, resource "nvidia.com/gpu": 4',
            "0 of its 2 groups. Of 6 nodes, 2 did not match its node selector and 4 had too little GPU free.",
        ),
        (
            f'topology "f" doesn\'t allow to fit; 0/1 slice(s) fit on level {RACK}; 1/2 slice(s) fit on level {HOST}',
            "1 of its 2 groups that must each share a node.",
        ),
        ('Flavor "t" does not contain the requested level', "flavor t lacks the topology level"),
    ],
)
def test_a_user_with_one_namespace_gets_kueues_message_in_plain_words(said, words):
    cluster = Racks(hidden=[TOPOLOGIES, "nodes", "clusterqueues.kueue.x-k8s.io", "resourceflavors.kueue.x-k8s.io"])
    cluster.gang("x/waiter", 2, request=IN_A_RACK, said=f"couldn't assign flavors to pod set main: {said}")
    job = cluster.job("waiter")
    assert (job["verdict"], job["cause_detail"]) == ("unknown", "topology")
    assert words in job["explanation"]


@pytest.mark.parametrize("named", [{"priorityClassName": "high"}, {"priorityClassRef": {"name": "high"}}])
def test_the_priority_comes_from_the_workload(named):
    cluster = Racks()
    cluster.gang("x/waiter", 1, priority=7)
    cluster.change_workload("waiter", named)
    [view] = cluster.picture().jobs.values()
    assert (view.job.admission("kueue").priority, view.job.admission("kueue").priority_class) == (7, "high")
