"""The right values are those of Kueue's pkg/dra at v0.19.2, and its messages are from a real run."""

import pytest

from tests.lab import manifests as m
from tests.rules.devices.cluster import (
    CLASSES,
    DEVICES,
    GPU_CLASS,
    SLICES,
    by_name,
    device_class,
    exactly,
    from_template,
    named_claim,
    resource_slice,
    template,
)
from tests.rules.kueue.cluster import (
    CLUSTER_QUEUES,
    CONFIGURATION,
    FLAVORS,
    STARTING,
    TOO_BIG,
    WAITS_FOR_QUOTA,
    Cluster,
    configuration,
    queue,
)

CHARGED = "example.com/gpu"
OTHER_CLASS = "other.example.com"
FIELD = "spec.podSets[0].template.spec.resourceClaims[0]"


def cluster(hidden=(), mapping=None, **class_spec):
    mappings = [{"name": CHARGED, "deviceClassNames": [GPU_CLASS], **(mapping or {})}]
    world = Cluster(queue("q", {"a": {"cpu": 100, CHARGED: 8}}), hidden=hidden)
    world.add(configuration(resources={"deviceClassMappings": mappings}))
    world.add(device_class(**class_spec), device_class(OTHER_CLASS))
    world.add(resource_slice("node-a", 6), resource_slice("node-b", 8))
    world.add(*(template(f"gpus-{count}", exactly(count), namespace="q") for count in (2, 3, 7)))
    return world


def admitted(world, name, pods, count, charged=CHARGED):
    world.running(f"q/{name}", 1, pods, **from_template(f"gpus-{count}"))
    if charged:
        [assignment] = world.workload(name)["status"]["admission"]["podSetAssignments"]
        assignment["flavors"][charged] = "a"
        assignment["resourceUsage"][charged] = str(pods * count)
        world.change_workload(name)


def refuse(world, name, message):
    world.set_condition(name, "QuotaReserved", "False", "Inadmissible", message)
    world.set_condition(name, "Requeued", "False", "Inadmissible", message)


@pytest.mark.parametrize("hidden", [(), (CONFIGURATION,)])
def test_a_templates_devices_are_charged_under_the_name_of_their_class(hidden):
    world = cluster(hidden)
    admitted(world, "holder", 2, 3)
    world.waiting("q/too-big", 1, 3, **from_template("gpus-3"))
    world.waiting("q/waits", 1, 2, **from_template("gpus-2"))
    assert [world.verdict("too-big"), world.verdict("waits")] == [TOO_BIG, WAITS_FOR_QUOTA]
    assert world.short("waits") == {("a", CHARGED): 2}
    assert world.holders("waits") == ["holder"]
    assert world.job("holder")["requests"] == {"cpu": 2, CHARGED: 6}


def test_a_kueue_that_charges_no_claims_is_followed():
    world = cluster()
    admitted(world, "holder", 1, 2, charged=None)
    world.waiting("q/next", 1, 9, **from_template("gpus-2"))
    assert world.verdict("next") == STARTING
    assert world.job("holder")["requests"] == {"cpu": 1, DEVICES: 2}


def test_a_pod_set_without_pods_shows_nothing_of_what_kueue_charges():
    world = cluster()
    admitted(world, "idle", 1, 2, charged=None)
    world.change_pod_set("idle", count=0)
    world.waiting("q/next", 1, 9, **from_template("gpus-2"))
    assert world.verdict("next") == TOO_BIG


@pytest.mark.parametrize("options", [{"hidden": [CONFIGURATION]}, {"mapping": {"sources": [{"counter": {}}]}}])
def test_a_charge_that_nothing_shows_is_unknown_until_kueue_publishes_it(options):
    world = cluster(**options)
    world.waiting("q/next", 1, 5, **from_template("gpus-2"))
    assert world.job("next")["verdict"] == "unknown"
    world.change_workload("next", status={"resourceRequests": [{"name": "main", "resources": {"cpu": 5, CHARGED: 10}}]})
    assert world.verdict("next") == TOO_BIG


def test_a_request_that_a_class_serves_is_charged_once_under_the_name_of_that_class():
    world = cluster(extendedResourceName=m.GPU)
    world.waiting("q/fits", {"gpu": 4}, 2)
    world.waiting("q/too-big", {"gpu": 3}, 3)
    assert [world.verdict("fits"), world.verdict("too-big")] == [STARTING, TOO_BIG]
    assert world.job("fits")["requests"] == {CHARGED: 8}


def test_a_pods_devices_must_share_a_node_of_its_flavor():
    world = cluster()
    world.waiting("q/next", 1, **from_template("gpus-7"))
    assert world.verdict("next") == ("never", "nodes")
    world.add(resource_slice("node-a", 7))
    assert world.verdict("next") == STARTING


def test_devices_that_cannot_be_read_leave_the_nodes_unchecked():
    world = cluster([SLICES])
    world.waiting("q/next", 1, **from_template("gpus-7"))
    assert (world.verdict("next"), world.job("next")["unchecked"]) == (STARTING, ["nodes"])


def test_a_selector_that_ktop_cannot_evaluate_is_unknown_in_the_line_too():
    world = cluster()
    world.add(template("odd", exactly(1, "[1].all(x, x > 0)"), namespace="q"))
    world.waiting("q/next", 1, **from_template("odd"))
    assert world.job("next")["verdict"] == "unknown"


REFUSALS = [
    (None, "KueueDRAIntegration feature does not support use of resource claims", "name an existing resource claim"),
    (
        exactly(1, of=OTHER_CLASS),
        f'{FIELD}.resourceClaimTemplateName: Not found: "DeviceClass {OTHER_CLASS} is not mapped in DRA configuration '
        'for podset main"',
        f"claims {OTHER_CLASS} devices, which Kueue is not set up to count",
    ),
    ([exactly(1)], f"{FIELD}: Invalid value: null: FirstAvailable device selection is not supported", "alternatives"),
    (exactly(adminAccess=True), f"{FIELD}: Invalid value: null: AdminAccess is not supported", "administrative access"),
    (exactly(allocationMode="All"), f"{FIELD}: Invalid value: AllocationMode 'All' is not supported", "all of a node"),
]


@pytest.mark.parametrize(("asked", "message", "words"), REFUSALS)
def test_what_kueue_refuses_is_never_and_out_of_the_line(asked, message, words):
    world = cluster()
    tenant = cluster([CLUSTER_QUEUES, FLAVORS, CONFIGURATION, "nodes", SLICES, CLASSES])
    for each in (world, tenant):
        each.add(template("odd", asked, namespace="q") if asked else named_claim("odd", exactly(1), namespace="q"))
        each.waiting("q/refused", 1, **(from_template("odd") if asked else by_name("odd")))
        each.waiting("q/next", 1)
    assert world.job("refused")["verdict"] == "never"
    assert words in world.explanation("refused")
    for each in (world, tenant):
        refuse(each, "refused", message)
        assert each.job("refused")["verdict"] == "never"
        assert words in each.explanation("refused")
    assert world.positions() == {"refused": None, "next": 1}


def test_a_missing_template_blocks_until_it_is_created():
    world = cluster()
    world.waiting("q/next", 1, **from_template("typo"))
    missing = 'ResourceClaimTemplate.resource.k8s.io "typo" not found'
    refuse(world, "next", f"{FIELD}: Internal error: failed to get claim spec for typo in podset main: {missing}")
    assert (world.job("next")["cause_detail"], world.positions()) == ("missing-reference", {"next": None})
    world.add(template("typo", exactly(1), namespace="q"))
    assert world.verdict("next") == ("starts", "backoff")


@pytest.mark.parametrize(("hidden", "verdict"), [((), "starts"), ((CLASSES,), "unknown")])
def test_a_class_that_cannot_be_read_may_give_a_request_another_name(hidden, verdict):
    world = cluster(hidden, extendedResourceName="example.com/card")
    world.waiting("q/next", {"cpu": 1, "example.com/card": 1})
    assert world.verdict("next")[0] == verdict
