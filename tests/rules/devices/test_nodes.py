import json

import msgspec
import pytest

from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.monitor.fork import Fork
from ktop.report import units
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import SETUP, World
from tests.rules.devices.cluster import (
    CLAIMS,
    CLASSES,
    DEVICES,
    DRA,
    DRIVER,
    GPU_CLASS,
    NEVER,
    SLICES,
    STARTING,
    STUCK,
    WAITS,
    DeviceCluster,
    allocated,
    by_name,
    device_class,
    exactly,
    from_template,
    gpu,
    has,
    named_claim,
    resource_slice,
    template,
)
from tests.rules.nodes.cluster import NAMESPACE, priority_class
from tests.rules.volcano import cluster as volcano

BIG, SMALL = gpu(size="big"), gpu(size="small")


@pytest.mark.parametrize(("count", "verdict"), [(1, STARTING), (3, WAITS), (4, STUCK), (5, NEVER)])
def test_a_pods_devices_are_all_on_one_node(count, verdict):
    world = DeviceCluster(a=4, b=2)
    world.holder("chat", "a", [0], forever=True)
    world.holder("train", "a", [1, 2])
    world.waiter("next", exactly(count))
    assert world.verdict("next") == verdict


def test_devices_count_like_any_gpu():
    world = DeviceCluster(a=[gpu(productName="NVIDIA H100")] * 4)
    world.holder("train", "a", [0, 1, 2], minutes=30)
    world.waiter("next", exactly(2))
    world.refused("next")
    assert world.job("train")["requests"] == {"cpu": 1, DEVICES: 3}
    assert world.room("a") == {DEVICES: (3, 4)}
    assert world.picture().nodes[0].node.device_model == "NVIDIA H100"
    assert "1 GPU free" in world.explanation("next")
    assert world.holders("next") == ["train"]
    assert world.start_minutes() == {"next": 30}


@pytest.mark.parametrize(
    ("device_class", "label", "is_accelerator"),
    [
        ("gpu.nvidia.com", "GPU", True),
        ("mig.nvidia.com", "mig", True),
        ("compute-domain-default-channel.nvidia.com", "compute-domain-default-channel.nvidia.com", False),
        ("dra.net", "dra.net", False),
    ],
)
def test_only_some_classes_are_accelerators(device_class, label, is_accelerator):
    key = DEVICES.replace(GPU_CLASS, device_class)
    assert (units.label(key), units.column_of(key) == units.ACCELERATOR) == (label, is_accelerator)


def test_a_change_of_a_slice_or_a_template_is_judged_again():
    world = DeviceCluster(template("some", exactly(4)), a=2)
    world.batch_job("next", {"cpu": 1}, **from_template("some"))
    assert world.verdict("next") == NEVER
    world.add(resource_slice("a", 4, name="newer", generation=2))
    assert world.verdict("next") == STARTING
    world.add(template("some", exactly(5)))
    assert world.verdict("next") == NEVER


def test_a_claim_outlives_its_template():
    world = DeviceCluster(a=2)
    world.holder("train", "a", [0, 1])
    world.waiter("next", exactly(2))
    world.remove(world.find("ResourceClaimTemplate", "next"))
    assert world.verdict("next") == WAITS


def test_stopping_a_holder_in_a_fork_frees_its_devices():
    world = DeviceCluster(a=2)
    chat = world.holder("chat", "a", [0, 1], forever=True)
    waiter = world.waiter("next", exactly(2))
    assert world.verdict("next") == STUCK
    fork = Fork(world.monitor)
    fork.remove_job(chat["metadata"]["uid"])
    assert fork.snapshot(world.now).jobs[waiter["metadata"]["uid"]].finding.cause == "starting"


def test_a_shared_claim_is_given_back_in_a_fork_when_its_last_user_is_stopped():
    world = DeviceCluster(a=2)
    users = [world.service(name, {"cpu": 1}, ["a"], **by_name("shared")) for name in ("chat", "search")]
    pods = [pod for user in users for pod in world.children(user)]
    world.add(named_claim("shared", exactly(2)) | {"status": allocated("a", [0, 1], *pods)})
    waiter = world.waiter("next", exactly(2))
    world.picture()
    fork = Fork(world.monitor)
    verdicts = []
    for user in users:
        fork.remove_job(user["metadata"]["uid"])
        finding = fork.snapshot(world.now).jobs[waiter["metadata"]["uid"]].finding
        verdicts.append((finding.verdict, finding.cause))
    assert verdicts == [STUCK, STARTING]


@pytest.mark.parametrize(("count", "answer"), [(2, "now"), (3, "waits"), (5, "never")])
def test_fit_takes_the_template_from_the_same_manifest(tmp_path, count, answer):
    world = DeviceCluster(m.namespace(NAMESPACE), a=4)
    world.holder("train", "a", [0, 1])
    objects = [template("new", exactly(count)), m.job(NAMESPACE, "new", {"cpu": 1}, **from_template("new"))]
    (tmp_path / "manifest").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    report = ktop("fit", tmp_path / "manifest", "-f", world.dump(tmp_path / "cluster"), "-o", "json").json
    assert [each["answer"] for each in report["manifests"] if each["kind"] == "Job"] == [answer]


def test_volcano_sets_claimed_devices_no_share_and_leaves_them_to_the_nodes():
    queues = [volcano.queue(name) for name in ("a", "b")]
    world = volcano.Volcano(volcano.config("proportion"), *queues, device_class(), resource_slice("big", 4))
    world.add(template("three", exactly(3)), template("five", exactly(5)))
    for name, queue in (("three", "a"), ("five", "b")):
        job = world.vcjob(name, queue, {"cpu": 1})
        job["spec"]["tasks"][0]["template"]["spec"] |= from_template(name)
        world.add(job)
    assert [world.verdict("three"), world.verdict("five")] == [STARTING, NEVER]


def test_no_pod_is_preempted_for_its_devices():
    world = DeviceCluster(priority_class("high", 100), a=1)
    world.holder("chat", "a", [0], forever=True)
    world.waiter("next", exactly(1), priorityClassName="high", priority=100)
    assert world.verdict("next") == STUCK


def test_the_first_beta_version_has_the_same_fields_in_other_places():
    world = DeviceCluster(a=[{"basic": BIG}, {"basic": SMALL}])
    for count in (1, 2):
        spec = {"devices": {"requests": [{"name": "gpu", **exactly(count, has("size", "big"))}]}}
        world.add(
            m.obj("resource.k8s.io/v1beta1", "ResourceClaimTemplate", f"t{count}", NAMESPACE, spec={"spec": spec})
        )
        world.batch_job(f"job-{count}", {"cpu": 1}, [None], **from_template(f"t{count}"))
    assert [world.verdict("job-1"), world.verdict("job-2")] == [STARTING, NEVER]


# Selectors, and classes that overlap


@pytest.mark.parametrize(
    ("held", "forever", "verdict"), [([1, 2], True, STARTING), ([0], False, WAITS), ([0], True, STUCK)]
)
def test_a_narrower_selector_waits_only_for_those_who_hold_its_devices(held, forever, verdict):
    world = DeviceCluster(a=[BIG, SMALL, SMALL])
    world.holder("holder", "a", held, forever=forever)
    world.waiter("next", exactly(1, has("size", "big")))
    assert world.verdict("next") == verdict
    assert world.holders("next") == ([] if verdict == STARTING else ["holder"])


def test_a_selector_that_too_few_devices_match_is_never():
    world = DeviceCluster(a=[BIG, SMALL, SMALL], b=[BIG, SMALL])
    world.waiter("two-on-one", exactly(2, has("size", "big")))
    world.waiter("pair", exactly(1, has("size", "big")), gang=2)
    world.waiter("trio", exactly(1, has("size", "big")), gang=3)
    assert [world.verdict(name) for name in ("two-on-one", "pair", "trio")] == [NEVER, STARTING, NEVER]
    assert "too few devices of the kind that it claims (2 nodes)" in world.explanation("two-on-one")
    assert "for 2 of the 3 pods" in world.explanation("trio")


def test_classes_that_overlap_share_their_devices():
    world = DeviceCluster(device_class("big.example.com", has("size", "big")), a=[BIG, SMALL])
    world.waiter("both", exactly(1), exactly(1, of="big.example.com"))
    world.waiter("three", exactly(2), exactly(1, of="big.example.com"))
    assert [world.verdict("both"), world.verdict("three")] == [STARTING, NEVER]
    world.holder("chat", "a", [0], forever=True, of="big.example.com")
    world.waiter("two", exactly(2))
    assert world.verdict("two") == STUCK
    assert world.room("a") == {DEVICES: (1, 2)}


def test_alternatives_all_devices_and_admin_access():
    world = DeviceCluster(a=[BIG, SMALL, SMALL])
    world.holder("chat", "a", [0], forever=True)
    world.waiter("either", [exactly(1, has("size", "big")), exactly(2, has("size", "small"))])
    world.waiter("neither", [exactly(2, has("size", "big")), exactly(3, has("size", "small"))])
    world.waiter("all", exactly(allocationMode="All"))
    world.waiter("all-small", exactly(1, has("size", "small"), allocationMode="All"))
    world.waiter("monitor", exactly(3, adminAccess=True))
    verdicts = [world.verdict(name) for name in ("either", "neither", "all", "all-small", "monitor")]
    assert verdicts == [STARTING, NEVER, STUCK, STARTING, STARTING]


def test_a_tainted_device_is_out_of_service_unless_that_is_tolerated():
    world = DeviceCluster(a=[{"taints": [{"key": "xid", "effect": "NoSchedule"}]}, {}])
    world.waiter("plain", exactly(2))
    world.waiter("tolerant", exactly(2, tolerations=[{"key": "xid", "operator": "Exists"}]))
    assert [world.verdict("plain"), world.verdict("tolerant")] == [STUCK, STARTING]
    assert world.room("a") == {DEVICES: (0, 1)}


# Named claims


def test_a_shared_claim_counts_once_and_ties_its_pods_to_its_node():
    world = DeviceCluster(a=2, b=2)
    claim = world.add(named_claim("shared", exactly(2)))
    first = world.batch_job("first", {"cpu": 3}, ["a", "a"], **by_name("shared"))
    world.add(claim | {"status": allocated("a", [0, 1], *world.children(first))})
    world.batch_job("small", {"cpu": 1}, [None], **by_name("shared"))
    world.batch_job("large", {"cpu": 4}, [None], **by_name("shared"))
    assert world.job("first")["requests"] == {"cpu": 6, DEVICES: 2}
    assert world.room("a") == {DEVICES: (2, 2)}
    assert [world.verdict("small"), world.verdict("large")] == [STARTING, WAITS]
    assert "claim shared is in use on a" in world.explanation("large")
    assert world.holders("large") == ["first"]


def test_a_service_keeps_the_devices_of_its_named_claim():
    world = DeviceCluster(a=2)
    chat = world.service("chat", {"cpu": 1}, ["a"], **by_name("shared"))
    world.add(named_claim("shared", exactly(1)) | {"status": allocated("a", [0], *world.children(chat))})
    world.waiter("next", exactly(2))
    assert world.verdict("next") == STUCK


@pytest.mark.parametrize(("cpu", "verdict"), [(4, STARTING), (5, NEVER)])
def test_a_gang_that_shares_a_claim_needs_one_node(cpu, verdict):
    world = DeviceCluster(named_claim("shared", exactly(2)), a=2, b=2)
    world.pytorch_job("gang", {"cpu": cpu}, [None, None], **by_name("shared"))
    assert world.verdict("gang") == verdict


def test_a_missing_claim_or_class_blocks():
    world = DeviceCluster(named_claim("shared", exactly(1)), a=2)
    world.batch_job("no-claim", {"cpu": 1}, [None], **by_name("sharde"))
    world.waiter("no-class", exactly(1, of="gpu.exmple.com"))
    for name, meant in (("no-claim", "shared"), ("no-class", GPU_CLASS)):
        assert (world.job(name)["verdict"], world.job(name)["cause_detail"]) == ("blocked", "missing-reference")
        assert meant in world.explanation(name)


# Ordinary requests that a class serves


@pytest.mark.parametrize("resource", [m.GPU, f"deviceclass.resource.kubernetes.io/{GPU_CLASS}"])
def test_a_class_serves_an_ordinary_request(resource):
    world = DeviceCluster(device_class(extendedResourceName=m.GPU), a=4)
    [pod] = world.children(world.batch_job("train", {resource: 3}, ["a"]))
    claim = m.obj(DRA, "ResourceClaim", "made", NAMESPACE, owner=pod, spec=named_claim("", exactly(3))["spec"])
    claim["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
    world.add(claim | {"status": allocated("a", [0, 1, 2], pod)})
    for count in (1, 2, 5):
        world.batch_job(f"job-{count}", {resource: count}, [None])
    world.waiter("claims", exactly(2))
    assert [world.verdict(name) for name in ("job-1", "job-2", "job-5", "claims")] == [STARTING, WAITS, NEVER, WAITS]
    assert world.job("train")["requests"] == {resource: 3}
    assert world.room("a") == {m.GPU: (3, 4)}


def test_a_device_plugin_serves_requests_and_no_claims():
    world = DeviceCluster(device_class(extendedResourceName=m.GPU), m.node("plugin", {"cpu": 8, "gpu": 8}), a=2)
    world.batch_job("requests", {"gpu": 4}, [None])
    world.waiter("claims", exactly(4))
    assert [world.verdict("requests"), world.verdict("claims")] == [STARTING, NEVER]


def test_a_driver_that_is_down_may_come_back():
    world = DeviceCluster(m.node("a", {"cpu": 8}, {"example.com/gpu.present": "true"}))
    world.now += 3600
    world.waiter("next", exactly(2, has("size", "big")))
    assert world.verdict("next") == STUCK
    assert f"no {GPU_CLASS} devices reported by their driver" in world.explanation("next")
    world.add(resource_slice("a", [BIG]))
    assert world.verdict("next") == NEVER


def test_devices_in_use_show_that_a_driver_without_slices_is_down():
    world = DeviceCluster(a=4)
    world.holder("train", "a", [0])
    world.waiter("next", exactly(2))
    world.now += 3600
    world.remove(world.find("ResourceSlice", "a"))
    assert world.verdict("next") == STUCK


def test_a_driver_of_other_devices_does_not_stand_in_for_a_device_plugin():
    channels = resource_slice("a", 1, driver="compute-domain.nvidia.com")
    world = DeviceCluster(m.node("a", {"cpu": 8}, {"nvidia.com/gpu.present": "true"}), channels)
    world.now += 3600
    world.batch_job("next", {"gpu": 1}, [None])
    assert world.verdict("next") == STUCK


# What ktop cannot tell


@pytest.mark.parametrize(
    ("published", "asked", "devices", "doubt"),
    [
        (resource_slice("a", 2), exactly(2, "[1].all(x, x > 0)"), {}, "a selector"),
        (resource_slice("a", 1, nodeName="", allNodes=True), exactly(2), {}, "several nodes can reach"),
        (resource_slice("a", 1, slices=2), exactly(2), {}, "still publishing"),
        (resource_slice("a", [{"allowMultipleAllocations": True}]), exactly(2), {}, "shared device"),
        (resource_slice("a", [{"consumesCounters": [{"counterSet": "card"}]}] * 2), exactly(2), {}, "partitions"),
        (resource_slice("a", 2), exactly(2), {"constraints": [{"matchAttribute": f"{DRIVER}/numa"}]}, "go together"),
    ],
)
def test_what_is_not_modelled_is_unknown(published, asked, devices, doubt):
    world = DeviceCluster(m.node("a", {"cpu": 8}), published)
    world.waiter("next", asked, devices=devices)
    world.refused("next")
    assert world.job("next")["verdict"] == "unknown"
    assert doubt in world.explanation("next")


def test_the_partitions_of_one_gpu_show_as_one():
    world = DeviceCluster(a=[{"consumesCounters": [{"counterSet": card}]} for card in "xxxyyy"])
    world.holder("train", "a", [1, 2])
    assert world.room("a") == {DEVICES: (1, 2)}


@pytest.mark.parametrize("hidden", [SLICES, CLASSES, CLAIMS])
def test_devices_that_cannot_be_read_are_neither_free_nor_lacking(hidden):
    world = DeviceCluster(hidden=[hidden], a=2)
    world.holder("chat", "a", [0, 1], forever=True)
    world.waiter("next", exactly(2))
    world.refused("next")
    assert world.job("next")["verdict"] == "unknown"
    assert world.room("a") == {}


def test_a_template_that_was_recorded_by_name_only_is_unknown():
    world = DeviceCluster(m.obj(DRA, "ResourceClaimTemplate", "old", NAMESPACE), hidden=[SLICES, CLASSES, CLAIMS], a=2)
    world.batch_job("next", {"cpu": 1}, [None], **from_template("old"))
    world.refused("next")
    assert world.job("next")["verdict"] == "unknown"
    assert "dynamic resource allocation" in world.explanation("next")


def test_a_user_with_one_namespace_gets_the_size_and_the_schedulers_word():
    world = DeviceCluster(hidden=["nodes", SLICES, CLASSES])
    world.waiter("next", exactly(2))
    world.refused("next")
    assert world.verdict("next") == ("unknown", "nodes")
    assert world.job("next")["requests"] == {"cpu": 1, DEVICES: 2}
    assert "too few free devices" in world.explanation("next")


def test_a_drivers_configuration_is_never_recorded():
    config = [{"opaque": {"driver": DRIVER, "parameters": {"token": "secret"}}}]
    claim = named_claim("shared", exactly(1)) | {"status": allocated("a", [0])}
    claim["spec"]["devices"]["config"] = claim["status"]["allocation"]["devices"]["config"] = config
    objects = {
        RESOURCE_CLAIMS: claim,
        CLAIM_TEMPLATES: template("some", exactly(1), config=config),
        DEVICE_CLASSES: device_class(config=config),
    }
    for kind, written in objects.items():
        read = SETUP.decoder.change(kind, msgspec.Raw(json.dumps(written).encode()))
        recorded = msgspec.json.encode(read.wire)
        assert b"secret" not in recorded
        assert SETUP.decoder.change(kind, msgspec.Raw(recorded)).record == read.record


@pytest.mark.parametrize(("hidden", "verdict"), [((), "never"), ((DEVICE_CLASSES.key,), "unknown")])
def test_a_resource_that_no_node_lists_may_be_served_by_a_class_that_cannot_be_read(hidden, verdict):
    world = World(m.node("big", {"cpu": 8}), hidden=hidden)
    world.run(m.job("x", "train", {"gpu": 1}), node=None)
    assert world.verdict("train") == (verdict, "nodes")


def test_the_devices_of_a_pod_that_is_about_to_be_bound_are_not_in_its_own_way():
    world = DeviceCluster(a=2)
    world.add(template("web", exactly(2)))
    world.make_claims(world.service("web", {"cpu": 1}, [None], **from_template("web")), "web", "a", [0, 1])
    assert world.verdict("web")[0] == "starts"
