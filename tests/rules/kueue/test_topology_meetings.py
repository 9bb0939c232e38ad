"""Topology-aware scheduling where it meets devices, other releases, missing objects and absurd ones."""

import pytest

from tests.lab import manifests as m
from tests.rules.devices.cluster import device_class, exactly, from_template, resource_slice, template
from tests.rules.kueue.cluster import CONFIGURATION, PREEMPTING, STARTING, configuration, pod_set, preempts, queue
from tests.rules.kueue.racks import HOST, NO_NODES, RACK, Racks, assignment, gpu_queue, node, topology

IN_A_RACK = {"required": RACK}
CHECKS = "admissionchecks.kueue.x-k8s.io"


def with_a_driver(*objects, **options):
    """Its node lists no GPUs, and a class serves the requests for them."""
    cluster = Racks(*objects, nodes="", **options)
    bare = node("a1-0")
    for amounts in ("allocatable", "capacity"):
        bare["status"].get(amounts, {}).pop(m.GPU, None)
    cluster.add(bare, resource_slice("a1-0", 8), device_class(extendedResourceName=m.GPU))
    return cluster


def test_devices_that_only_a_class_serves_are_no_room_in_a_topology():
    cluster = with_a_driver()
    cluster.gang("x/waiter", 1, gpus=1)
    assert cluster.verdict("waiter") == NO_NODES
    assert "come from a DRA driver" in cluster.explanation("waiter")


def test_they_are_once_kueue_has_placed_a_job_on_them():
    cluster = with_a_driver()
    cluster.placed("x/holder", {"a1-0": 1}, gpus=1)
    cluster.gang("x/waiter", 1, gpus=2)
    assert cluster.verdict("waiter") == STARTING


def test_a_pod_that_only_claims_devices_may_get_its_flavor_through_them():
    cluster = with_a_driver(gpu_queue(), template("one", exactly(1), namespace="x"), hidden=[CONFIGURATION])
    cluster.waiting("x/waiter", {}, **from_template("one"))
    assert cluster.verdict("waiter")[0] == "unknown"


@pytest.mark.parametrize(
    ("said", "verdict"), [(None, "unknown"), ('topology "fabric" allows to fit only 4 out of 5 pod(s)', "never")]
)
def test_older_releases_look_for_no_excluded_resource_on_the_nodes(said, verdict):
    cluster = Racks(gpu_queue(), configuration(resources={"excludeResourcePrefixes": ["cpu"]}))
    cluster.waiting("x/waiter", {"gpu": 1, "cpu": 96}, 5, said=said)
    assert cluster.verdict("waiter")[0] == verdict


def test_a_job_that_was_admitted_without_nodes_shows_that_topology_may_be_off():
    cluster = Racks()
    cluster.gang("x/waiter", 5)
    assert cluster.verdict("waiter") == NO_NODES
    cluster.admit(m.job("x", "holder", {"gpu": 1}), "x", "t", "a1-0")
    assert cluster.verdict("waiter")[0] == "unknown"
    cluster.add(configuration(featureGates={"TopologyAwareScheduling": False}))
    assert cluster.verdict("waiter")[0] == "starts"


def test_pod_sets_that_only_get_in_each_others_way_may_fit_beside_another_job():
    """Kueue puts the launcher in the only large rack while all are empty, and on a2-0 once that is in use."""
    cluster = Racks(nodes="a1-0 a1-1 a2-0")
    cluster.gang("x/waiter", 1, gpus=1)
    cluster.add_pod_sets("waiter", pod_set("workers", {"gpu": 8}, 2) | {"topologyRequest": IN_A_RACK})
    assert cluster.verdict("waiter") == ("stuck", "nodes")
    cluster.placed("x/other", {"a2-0": 1}, gpus=1)
    assert cluster.verdict("waiter") == STARTING


def test_a_node_that_is_gone_from_under_a_job_may_be_replaced():
    cluster = Racks(nodes="a1-0 a1-1")
    cluster.placed("x/holder", {"a1-1": 1})
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    cluster.remove(node("a1-1"))
    assert cluster.verdict("waiter") == ("unknown", "nodes")


@pytest.mark.parametrize(
    ("controller", "hidden", "verdict"),
    [
        ("example.com/budget", (), "never"),
        ("kueue.x-k8s.io/provisioning-request", (), "starts"),
        ("example.com/budget", (CHECKS,), "unknown"),
    ],
)
def test_only_some_admission_checks_postpone_placement(controller, hidden, verdict):
    check = m.obj(m.KUEUE, "AdmissionCheck", "check", spec={"controllerName": controller})
    cluster = Racks(gpu_queue(admissionChecks=["check"]), check, hidden=hidden)
    cluster.gang("x/waiter", 3, request=IN_A_RACK)
    assert cluster.verdict("waiter")[0] == verdict


def test_fair_sharing_preempts_a_borrower_for_its_rack():
    queues = [gpu_queue(name, gpus=16, cohort="all", preemption=preempts(reclaim="Any")) for name in "xy"]
    cluster = Racks(*queues, configuration(fairSharing={"enable": True}))
    for name in ("a1-0", "a1-1", "a2-0"):
        cluster.placed(f"y/on-{name}", {name: 1}, forever=True)
    cluster.gang("x/waiter", 2, request=IN_A_RACK)
    assert (cluster.verdict("waiter"), cluster.victims("waiter")) == (PREEMPTING, {"on-a2-0"})


def test_many_pod_sets_and_flavors_are_not_tried_in_every_combination():
    names = [f"f{number}" for number in range(16)]
    flavors = [m.flavor(name, nodeLabels={"pool": "t"}, topologyName="fabric") for name in names]
    cluster = Racks(*flavors, queue("x", {name: {"gpu": 8} for name in names}))
    cluster.gang("x/waiter", 1, gpus=1)
    cluster.add_pod_sets("waiter", *(pod_set(f"s{n}", {"gpu": 1}) for n in range(6)), pod_set("big", {"gpu": 8}, 2))
    assert cluster.verdict("waiter") == ("never", "exceeds-quota")


@pytest.mark.parametrize(
    "fields",
    [
        {"topologyRequest": {"podSetSliceRequiredTopology": RACK, "podSetSliceSize": 0}},
        {"topologyRequest": {"podSetSliceRequiredTopology": RACK, "podSetSliceSize": -(2**40)}},
        {"topologyRequest": {"podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2**40}},
        {"topologyRequest": {"podsetSliceRequiredTopologyConstraints": [{"size": 2}]}},
        {"topologyRequest": {"required": RACK, "podsetSliceRequiredTopologyConstraints": [{}, {"topology": HOST}]}},
        {"topologyRequest": {"required": RACK, "preferred": "other", "unconstrained": True}},
        {"count": 2**31 - 1, "minCount": -3},
    ],
)
def test_an_absurd_pod_set_gets_an_answer(fields):
    cluster = Racks()
    cluster.gang("x/waiter", 2)
    cluster.change_pod_set("waiter", **fields)
    assert cluster.verdict("waiter")[0] == "starts"


@pytest.mark.parametrize(
    "encoded",
    [
        assignment({"a1-0": -5}),
        {"levels": [], "domains": [{"values": ["a1-0"], "count": 1}]},
        {"levels": [RACK, HOST], "domains": [{"values": [], "count": 1}]},
        {
            "levels": [HOST],
            "slices": [
                {"valuesPerLevel": [{"individual": {"roots": ["a1-0"]}}], "podCounts": {"individual": [1, 1, 1]}}
            ],
        },
    ],
)
def test_an_absurd_assignment_adds_no_room(encoded):
    cluster = Racks()
    cluster.placed("x/holder", {"a1-0": 1}, encoded=encoded)
    cluster.gang("x/waiter", 3, request=IN_A_RACK)
    assert cluster.verdict("waiter") == NO_NODES


@pytest.mark.parametrize("levels", [(), ("",)])
def test_a_topology_without_levels_proves_nothing(levels):
    cluster = Racks()
    cluster.add(topology(levels=levels))
    cluster.gang("x/waiter", 1)
    assert cluster.verdict("waiter")[0] == "unknown"


@pytest.mark.parametrize("resource_weight", [1, -1, 1e308, "nan"])
def test_absurd_weights_get_an_answer(resource_weight):
    by_use = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    past_use = {"usageHalfLifeTime": "1h", "resourceWeights": {m.GPU: resource_weight}}
    queues = [gpu_queue(name, gpus=8, cohort="all", fairSharing={"weight": -1}, admissionScope=by_use) for name in "xy"]
    cluster = Racks(*queues, configuration(fairSharing={"enable": True}, admissionFairSharing=past_use))
    cluster.placed("x/holder", {"a1-0": 1, "a1-1": 1})
    cluster.gang("y/waiter", 1)
    assert cluster.verdict("waiter")[0] == "starts"


def test_a_lack_of_nodes_holds_back_only_the_gangs_that_ask_the_same_of_them():
    cluster = Racks(gpu_queue(gpus=32))
    cluster.placed("x/holder", {"a1-0": 1, "a2-0": 1})
    cluster.gang("x/too-large", 3)
    cluster.gang("x/too-large-as-well", 3, request={"preferred": RACK})
    cluster.gang("x/in-a-rack", 2, request=IN_A_RACK)
    cluster.gang("x/anywhere", 2)
    assert [cluster.verdict(name) for name in ("in-a-rack", "anywhere")] == [("starts", "nodes"), STARTING]
