"""The right values are those of Kubernetes' quota evaluator for claims, resource_claims.go."""

import pytest

from tests.lab import manifests as m
from tests.rules.devices.cluster import (
    CLASSES,
    DEVICES,
    SLICES,
    STARTING,
    DeviceCluster,
    device_class,
    exactly,
    from_template,
    named_claim,
    template,
)
from tests.rules.nodes.cluster import NAMESPACE

CLAIM_COUNT = "count/resourceclaims.resource.k8s.io"
AS_REQUEST = f"requests.{m.GPU}"
TOO_BIG = ("never", "exceeds-quota")


def asking(world, *requests, pods=(None,)):
    """Its pods, if it has any, were created, and their claims were not."""
    world.add(template("next", *requests))
    world.batch_job("next", {"cpu": 1}, pods, **from_template("next"))
    return world.verdict("next")


@pytest.mark.parametrize("hidden", [(), ("nodes", SLICES, CLASSES)])
@pytest.mark.parametrize("pods", [(), (None,)])
@pytest.mark.parametrize(("count", "verdict"), [(2, ("starts", "quota")), (4, ("stuck", "quota")), (5, TOO_BIG)])
def test_claims_are_charged_by_class(count, verdict, pods, hidden):
    world = DeviceCluster(hidden=hidden, a=16)
    world.holder("chat", "a", [0], forever=True)
    world.holder("train", "a", [1, 2])
    world.quota(NAMESPACE, {DEVICES: 4}, {DEVICES: 3})
    assert asking(world, exactly(count), pods=pods) == verdict
    assert world.shortfall("next") == {DEVICES: count - 1}
    if verdict != TOO_BIG:
        assert world.holders("next") == ["train", "chat"]


def test_a_pod_whose_claim_exists_is_not_charged_again():
    world = DeviceCluster(a=4)
    world.waiter("next", exactly(4))
    world.quota(NAMESPACE, {DEVICES: 4}, {DEVICES: 4})
    assert world.verdict("next") == STARTING


def test_a_pods_claim_is_counted_until_the_pod_ends():
    world = DeviceCluster(a=4)
    world.holder("train", "a", [0], minutes=60)
    world.quota(NAMESPACE, {CLAIM_COUNT: 1}, {CLAIM_COUNT: 1})
    assert asking(world, exactly(1)) == ("starts", "quota")
    assert world.holders("next") == ["train"]
    assert 60 <= world.start_minutes()["next"] <= 77


def test_a_named_claim_is_charged_until_it_is_deleted():
    world = DeviceCluster(named_claim("idle", exactly(3)), a=8)
    world.quota(NAMESPACE, {DEVICES: 4}, {DEVICES: 3})
    assert asking(world, exactly(2)) == ("stuck", "quota")


@pytest.mark.parametrize(
    ("asked", "charged"), [(exactly(allocationMode="All"), 32), ([exactly(1), exactly(3), exactly(2)], 3)]
)
def test_a_claim_of_uncertain_size_is_charged_the_most(asked, charged):
    world = DeviceCluster(a=4)
    world.quota(NAMESPACE, {DEVICES: 2}, {DEVICES: 0})
    assert asking(world, asked) == TOO_BIG
    assert world.shortfall("next") == {DEVICES: charged - 2}


def test_a_quota_with_a_scope_counts_no_claim():
    world = DeviceCluster(a=4)
    world.quota(NAMESPACE, {DEVICES: 1}, {DEVICES: 0}, scopes=["NotTerminating"])
    assert asking(world, exactly(2)) == STARTING


@pytest.mark.parametrize(
    ("used", "count", "verdict"),
    [(2, 4, "never"), (2, 2, "stuck"), (0, 4, "unknown"), (None, 4, "unknown"), (None, 3, "starts")],
)
def test_a_claim_counts_as_the_resource_that_its_class_serves_only_where_the_quota_shows_that(used, count, verdict):
    """Not every release charges it so. Without `used`, nothing has claimed a device yet."""
    world = DeviceCluster(device_class(extendedResourceName=m.GPU), a=8)
    if used is not None:
        world.holder("chat", "a", [0, 1], forever=True)
    world.quota(NAMESPACE, {AS_REQUEST: 3}, {AS_REQUEST: used or 0})
    assert asking(world, exactly(count))[0] == verdict


def test_a_refusal_shows_it_too():
    world = DeviceCluster(device_class(extendedResourceName=m.GPU), a=8)
    world.quota(NAMESPACE, {AS_REQUEST: 3}, {AS_REQUEST: 0})
    asking(world, exactly(4))
    refusal = (
        'resourceclaims.resource.k8s.io "next-0-gpu-x" is forbidden: exceeded quota: compute, '
        f"requested: {AS_REQUEST}=4, used: {AS_REQUEST}=0, limited: {AS_REQUEST}=3"
    )
    world.event(world.find("Pod", "next-0"), refusal, reason="FailedResourceClaimCreation")
    assert world.verdict("next") == TOO_BIG
