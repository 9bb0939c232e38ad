"""Laws that hold on any cluster, tried on seeded random ones."""

import copy
import gzip
import json
from random import Random

import pytest

from tests.conftest import DATA
from tests.lab import manifests as m
from tests.lab.world import SETUP, START, World
from tests.rules.test_cases import CASES, identity

SEEDS = range(25)
pytestmark = pytest.mark.whole_cluster


def random_world(seed):
    """All three systems on one small cluster."""
    rng = Random(seed)
    world = World(
        m.node("big", {"cpu": 400, "gpu": 32}),
        m.node("small", {"cpu": 8}, {"pool": "small"}),
        m.flavor("a"),
        m.flavor("b"),
    )
    world.add(m.cohort("left", {"a": {"cpu": rng.randint(0, 6)}}, parentName="top"), m.cohort("top", {"b": {"cpu": 4}}))
    world.add(m.limit_range("plain", defaultRequest={"cpu": "1"}), m.volcano_queue("root"))

    def make(namespace, name):
        asks = {"cpu": rng.randint(1, 9)} if rng.random() < 0.9 else {}
        where = {"nodeSelector": {"pool": "small"}} if rng.random() < 0.1 else {}
        world.now += 1
        return rng.choice([m.job, m.job, m.job, m.service])(namespace, name, asks, rng.randint(1, 2), **where)

    for queue in ("q0", "q1", "q2"):
        flavors = {f: {"cpu": (rng.randint(0, 12), rng.choice([None, 0, 4]), rng.choice([None, 0]))} for f in "ab"}
        policy = {
            "reclaimWithinCohort": rng.choice(["Never", "Any"]),
            "withinClusterQueue": rng.choice(["Never", "LowerPriority"]),
        }
        strategy = rng.choice(["StrictFIFO", "BestEffortFIFO"])
        world.add(m.namespace(queue), m.local_queue(queue, queue))
        world.add(
            m.cluster_queue(queue, flavors, rng.choice(["left", "top"]), preemption=policy, queueingStrategy=strategy)
        )
        world.admit(make(queue, "holder"), queue, rng.choice("ab"))
        for number in range(3):
            world.submit(make(queue, f"waiter{number}x"), priority=rng.randint(0, 1))
    for queue in ("v0", "v1"):
        world.add(
            m.volcano_queue(queue, {"cpu": rng.randint(4, 20)}, guarantee={"resource": {"cpu": rng.randint(0, 4)}})
        )
        for number, phase in enumerate(["Running", "Pending", "Pending"]):
            world.gang(
                m.volcano_job(queue, f"gang{number}x", queue, {"cpu": rng.randint(1, 8)}, rng.randint(1, 3)), phase
            )
    world.run(m.job("plain", "holder", {"cpu": 3}))
    world.quota("plain", {"cpu": rng.randint(3, 9)}, {"cpu": 3})
    world.add(*(make("plain", f"refused{number}x") for number in range(3)))
    return world


def verdicts(world):
    return {identity(job): job["verdict"] for job in world.report()["jobs"]}


def raise_a_quota(o, rng):
    if o["kind"] in ("ClusterQueue", "Cohort"):
        resource = rng.choice(o["spec"]["resourceGroups"][0]["flavors"])["resources"][0]
        resource["nominalQuota"] = int(resource["nominalQuota"]) + rng.randint(1, 6)
    else:
        limit = o["status"]["hard"] if o["kind"] == "ResourceQuota" else o["spec"]["capability"]
        limit["cpu"] = int(limit.get("cpu", 10**6)) + rng.randint(1, 6)
    return o


@pytest.mark.parametrize("seed", SEEDS)
def test_adding_quota_never_makes_a_job_never_fit(seed):
    world, rng = random_world(seed), Random(seed)
    assert "starts" in (before := verdicts(world)).values()
    for o in [o for o in world.objects.values() if o["kind"] in ("ClusterQueue", "Cohort", "Queue", "ResourceQuota")]:
        world.add(raise_a_quota(o, rng))
        after = verdicts(world)
        assert not [job for job in after if after[job] == "never" and before[job] != "never"]
        before = after


def assert_hiding_invents_no_never(objects, now):
    whole = verdicts(World(*objects, now=now))
    assert "never" in whole.values()
    present = {o["kind"] for o in objects}
    for kind in (kind for kind in SETUP.kinds if kind.name in present):
        partial = verdicts(World(*objects, hidden=[kind.key], now=now))
        assert not [
            job for job, verdict in partial.items() if verdict == "never" and whole.get(job, "never") != "never"
        ], kind.key


@pytest.mark.parametrize("seed", SEEDS)
def test_hiding_a_kind_invents_no_never(seed):
    world = random_world(seed)
    world.add(m.job("plain", "huge", {"cpu": 500}))
    assert_hiding_invents_no_never(list(world.objects.values()), world.now)


@pytest.mark.parametrize("case", CASES)
def test_hiding_a_kind_invents_no_never_on_real_clusters(case):
    items = json.loads(gzip.decompress((DATA / "cases" / case / "snapshot.json.gz").read_bytes()))["items"]
    assert_hiding_invents_no_never(items, START)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_order_of_changes_gives_the_picture_from_scratch(seed):
    final, rng = random_world(seed), Random(seed)
    objects, detours = list(final.objects.values()), list(random_world(seed + 1000).objects.values())
    for detour in detours:
        detour.update(json.loads(json.dumps(detour).replace("uid-", "old-")))
    world = World(now=final.now)
    for o in rng.sample(detours, len(detours) // 2) + rng.sample(objects, len(objects)):
        world.add(copy.deepcopy(o))
        if rng.random() < 0.3:
            world.picture(estimates=False)
    for o in [o for key, o in world.objects.items() if key not in final.objects]:
        world.remove(o)
        world.picture(estimates=False)
    assert world.report() == final.report()
