"""Volumes that tie a pod to nodes. The right values are those of kube-scheduler's volume plugins."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.zones import CPU, FULL, STARTS_NOW, Zones

ZONE = "topology.kubernetes.io/zone"
STUCK = ("stuck", "nodes", "volume")


def bound(world, name, node, **spec):
    world.add(m.volume(f"pv-{name}", {m.HOSTNAME: node}), m.claim("team", name, volumeName=f"pv-{name}", **spec))


@pytest.mark.parametrize(("holder", "verdict"), [("service", "stuck"), ("batch_job", "starts")])
def test_a_bound_volume_ties_its_pod_to_a_node(holder, verdict):
    world = Zones()
    getattr(world, holder)("web", {"cpu": 7}, ["a1"])
    bound(world, "data", "a1")
    world.batch_job("waiter", {"cpu": 2}, [None], **m.mounting("data"))
    assert (world.answer(), world.holders("waiter")) == ((verdict, "nodes", "volume"), ["web"])
    assert "Its volume data is on node a1, which has 1 CPU free of the 2 that it needs." in world.explanation("waiter")
    bound(world, "data", "a2")
    assert world.answer() == STARTS_NOW


def test_a_volume_whose_node_is_gone_or_does_not_suit_the_pod():
    world = Zones()
    bound(world, "lost", "c1")
    bound(world, "data", "a1")
    world.batch_job("orphan", CPU, [None], **m.mounting("lost"))
    world.batch_job("waiter", CPU, [None], nodeSelector={"zone": "b"}, **m.mounting("data"))
    assert world.answer() == world.answer("orphan") == ("never", "nodes", "volume")
    assert "Its volume lost cannot be reached from any of the nodes." in world.explanation("orphan")


@pytest.mark.parametrize(("zones", "answer"), [("x", STUCK), ("x__y", STARTS_NOW)])
def test_a_volumes_zone_label(zones, answer):
    world = Zones("a1")
    world.add(m.node("a1", FULL, {ZONE: "x"}), m.node("b1", FULL, {ZONE: "y"}))
    world.add(m.volume("pv", labels={ZONE: zones}), m.claim("team", "data", volumeName="pv"))
    world.service("web", FULL, ["a1"])
    world.batch_job("waiter", CPU, [None], **m.mounting("data"))
    assert world.answer() == answer


def test_each_pod_of_a_stateful_set_has_its_own_volume():
    world = Zones()
    world.service("web", FULL, ["b1"])
    owner = m.service("team", "waiter", CPU, pods=2)
    owner["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": m.claim_spec()}]
    world.add(owner)
    for index, node in enumerate(["a1", "b1"]):
        bound(world, f"data-waiter-{index}", node)

    def create(index, node=None):
        template = m.template("waiter", CPU, restartPolicy="Always", **m.mounting(f"data-waiter-{index}"))
        world.pod(owner, f"waiter-{index}", template, node)

    assert world.answer() == STARTS_NOW
    create(0, "a1")
    assert world.answer() == STUCK
    create(0)
    create(1)
    assert world.answer() == STUCK
    assert "Its volume data-waiter-1 is on node b1" in world.explanation("waiter")


def test_the_volume_of_a_gangs_last_pod_does_not_tie_the_others():
    world = Zones()
    bound(world, "data", "b1")
    gang = world.pytorch_job("waiter", FULL, ["a1", "a2"], pods=3)
    template = m.template("waiter", FULL, **m.mounting("data"))
    world.pod(gang, "waiter-2", template, labels={"training.kubeflow.org/replica-type": "worker"})
    assert world.answer() == STARTS_NOW
    world.service("web", CPU, ["b1"])
    assert world.answer() == STUCK


def test_a_free_volume_on_the_wrong_node_proves_no_never():
    world = Zones()
    world.add(m.storage_class("local", provisioner="kubernetes.io/no-provisioner"))
    world.add(m.volume("pv", {"zone": "a"}, storageClassName="local"), m.claim("team", "data", storage_class="local"))
    world.batch_job("in-a", CPU, [None], **m.mounting("data"))
    world.batch_job("waiter", CPU, [None], nodeSelector={"zone": "b"}, **m.mounting("data"))
    assert (world.answer("in-a"), world.answer()) == (STARTS_NOW, ("unknown", "nodes", "volume"))


@pytest.mark.parametrize(
    ("mode", "answer"), [("ReadWriteOncePod", ("stuck", "nodes", "volume-in-use")), ("ReadWriteOnce", STARTS_NOW)]
)
def test_a_claim_for_one_pod_only(mode, answer):
    world = Zones()
    world.add(m.volume("pv"), m.claim("team", "data", volumeName="pv", mode=mode))
    world.service("db", CPU, ["a1"], **m.mounting("data"))
    world.batch_job("waiter", CPU, [None], **m.mounting("data"))
    assert world.answer() == answer


ONLY_IN_B = {"allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}]}
UNBOUND = ("unknown", "nodes", "unbound-claim")


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({}, STARTS_NOW),
        ({"mode": "Immediate"}, UNBOUND),
        ({"provisioner": "kubernetes.io/no-provisioner"}, UNBOUND),
        (ONLY_IN_B, STUCK),
    ],
)
def test_an_unbound_claim_goes_by_its_class(fields, answer):
    world = Zones()
    world.service("web", FULL, ["b1"])
    world.add(m.storage_class("fast", **fields), m.claim("team", "data", storage_class="fast"))
    world.batch_job("waiter", CPU, [None], **m.mounting("data"))
    assert world.answer() == answer


def test_a_claim_whose_node_has_been_selected():
    world = Zones()
    world.service("web", FULL, ["b1"])
    claim = m.claim("team", "data", storage_class="fast")
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "b1"}
    world.add(m.storage_class("fast"), claim)
    world.batch_job("waiter", CPU, [None], **m.mounting("data"))
    assert world.answer() == STUCK


def test_without_the_volumes_only_the_schedulers_message_is_known():
    world = Zones(hidden=["persistentvolumes"])
    bound(world, "data", "a1")
    [pod] = world.children(world.batch_job("waiter", CPU, [None], **m.mounting("data")))
    world.unschedulable(pod, "0/3 nodes are available: 2 node(s) didn't match PersistentVolume's node affinity.")
    assert (world.verdict("waiter"), world.job("waiter")["evidence"]) == (("unknown", "nodes"), "reported")
    assert "its volumes could not be used there" in world.explanation("waiter")
    assert "PersistentVolumes, which ktop cannot read" in world.explanation("waiter")


def test_a_migrated_volume_goes_by_the_newer_zone_label():
    world = Zones()
    world.add(m.node("c1", {"cpu": 8}, {ZONE: "c"}), m.volume("pv", {"failure-domain.beta.kubernetes.io/zone": "c"}))
    world.add(m.claim("team", "data", volumeName="pv"))
    world.batch_job("waiter", CPU, [None], **m.mounting("data"))
    assert world.answer() == STARTS_NOW


def test_a_scheduler_that_waits_for_a_volume_has_not_stalled():
    claim = m.claim("team", "data", storage_class="files")
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "a1"}
    world = Zones()
    world.add(m.storage_class("files"), claim)
    world.batch_job("waiter", CPU, [None], **m.mounting("data"))
    world.now += 7 * 60
    assert world.verdict("waiter") == ("starts", "starting")
    assert "waits for the volume of the claim data to be made" in world.explanation("waiter")
