"""A fork never touches its original, and what is removed in one gives its room back."""

import copy
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from ktop.kube.kind import KindState
from ktop.kube.quantity import as_number, parse_quantity
from ktop.monitor.drafts import Draft, judge_drafts
from ktop.monitor.fork import Fork
from ktop.sources.stream import SetState
from tests.lab import manifests as m
from tests.lab.world import World, report_of
from tests.rules.test_properties import SEEDS, random_world

pytestmark = pytest.mark.whole_cluster


def of_kind(objects, kind):
    return [o for o in objects if o["kind"] == kind]


def cpu_of(pods):
    asks = [pod["spec"]["containers"][0]["resources"]["requests"].get("cpu", 0) for pod in pods]
    return as_number(sum(map(parse_quantity, asks)))


def write_statuses(objects):
    """Plays the three controllers, with none of ktop's code: each queue's use is counted afresh from its holders."""
    pods = [pod for pod in of_kind(objects, "Pod") if pod["spec"].get("nodeName")]

    def pods_in(namespace):
        return [pod for pod in pods if pod["metadata"]["namespace"] == namespace]

    for quota in of_kind(objects, "ResourceQuota"):
        quota["status"]["used"] = {"cpu": str(cpu_of(pods_in(quota["metadata"]["namespace"])))}
    for queue in of_kind(objects, "Queue"):
        # Each of these queues has a namespace of the same name, and all are children of root.
        name = queue["metadata"]["name"]
        held = pods_in("v0") + pods_in("v1") if name == "root" else pods_in(name)
        queue["status"] = {"state": "Open", "allocated": {"cpu": str(cpu_of(held)), "pods": str(len(held))}}
    for queue in of_kind(objects, "ClusterQueue") + of_kind(objects, "LocalQueue"):
        name = queue["spec"].get("clusterQueue") or queue["metadata"]["name"]
        used = Counter({"a": 0, "b": 0})
        for workload in of_kind(objects, "Workload"):
            admission = workload.get("status", {}).get("admission", {})
            if admission.get("clusterQueue") == name:
                for pod_set in admission["podSetAssignments"]:
                    if "cpu" in pod_set["flavors"]:
                        used[pod_set["flavors"]["cpu"]] += int(pod_set["resourceUsage"]["cpu"])
        queue["status"] = m.reservation({flavor: {"cpu": cpu} for flavor, cpu in used.items()})
    return objects


def cluster(seed):
    drawn = random_world(seed)
    return write_statuses(copy.deepcopy(list(drawn.objects.values()))), drawn.now


def without_job(objects, uid):
    def belongs(o):
        return uid in [o["metadata"]["uid"], *(owner["uid"] for owner in o["metadata"].get("ownerReferences", ()))]

    return write_statuses(copy.deepcopy([o for o in objects if not belongs(o)]))


def monitor_of(objects, now, namespaces):
    """Someone who reads only some namespaces learns the use of a shared queue from its status."""
    monitor = World(*objects, now=now).monitor
    namespaced = [kind for kind in monitor.store.kinds if kind.namespaced and not kind.home]
    monitor.apply(SetState(kind, KindState("synced", namespaces=namespaces)) for kind in namespaced)
    return monitor


def verdicts_of(monitor, now):
    monitor.settle(now)
    return report_of(monitor.picture(now))


@pytest.mark.parametrize("namespaces", [None, ("plain", "q0", "v0")], ids=["admin", "tenant"])
@pytest.mark.parametrize("seed", SEEDS)
def test_removing_a_holder_in_a_fork_equals_a_dump_without_it(seed, namespaces):
    objects, now = cluster(seed)
    monitor = monitor_of(objects, now, namespaces)
    before = verdicts_of(monitor, now)
    holders = [job for job in before["jobs"] if job["state"] == "running"]
    assert len(holders) >= 3
    fork = Fork(monitor)
    for holder in Random(seed).sample(holders, len(holders)):
        fork.remove_job(holder["uid"])
        objects = without_job(objects, holder["uid"])
        assert verdicts_of(fork, now) == verdicts_of(monitor_of(objects, now, namespaces), now)
    assert verdicts_of(fork, now)["queues"] != before["queues"]


def meddle(fork, rng, now):
    """Removes a job or any object, relabels one, submits a copy of a job, or goes on in a fork of the fork."""
    stored = [(kind, record) for kind in fork.store.kinds for record in fork.store.all(kind)]
    kind, record = rng.choice(stored)
    match rng.choice(["remove job", "remove", "change", "submit", "fork"]):
        case "remove job":
            fork.remove_job(rng.choice(sorted(fork.jobs)))
        case "remove":
            fork.remove(kind, record)
        case "change":
            fork.put(kind, replace(record, meta=replace(record.meta, labels={"pool": "small"}, deleting=True)))
        case "submit":
            members = fork.jobs[rng.choice(sorted(fork.jobs))].members
            judge_drafts(fork, [Draft(members.kind, members.owner, is_job=True)], now)
        case "fork":
            fork = Fork(fork)
    fork.snapshot(now + rng.choice([0, 3600]))
    return fork


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_done_in_a_fork_reaches_the_original(seed):
    objects, now = cluster(seed)
    world, untouched = World(*objects, now=now), World(*objects, now=now)
    before = world.picture()
    untouched.picture()
    fork, rng = Fork(world.monitor), Random(seed)
    for _ in range(12):
        fork = meddle(fork, rng, now)

    assert report_of(fork.snapshot(now)) != report_of(before)
    assert not world.monitor.is_dirty
    assert world.monitor.picture(now) == before
    # A table that the two shared by mistake may show only when the original next judges.
    for each in (world, untouched):
        each.now += 600
        each.add(m.node("another", {"cpu": 8}))
        each.remove(*(o for o in list(each.objects.values()) if o["metadata"]["name"].startswith("holder")))
    assert world.report() == untouched.report()
