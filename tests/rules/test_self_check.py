"""A confident verdict must agree with what the cluster shows, whatever provides, ignores or refuses things there."""

import copy
import gzip
import json
from random import Random

import pytest

from ktop.kube.meta import rfc3339
from tests.conftest import DATA
from tests.lab import manifests as m
from tests.lab.world import START, World
from tests.rules.test_cases import CASES, identity
from tests.rules.test_properties import SEEDS, random_world

WIDGET = "unheard-of.example.com/widget"
TAINT = {"key": "unheard-of.example.com/reserved", "effect": "NoSchedule"}
NO_NODE = "0/1 nodes are available: 1 node(s) didn't satisfy plugin(s) [Unheard]."


def node(taint=None, cpu=8):
    return m.node("big", {"cpu": cpu}, **({"taints": [taint]} if taint else {}))


def refuse_pod(world, name, text):
    pod = world.find("Pod", name)
    condition = {"type": "PodScheduled", "status": "False", "message": text, "lastTransitionTime": rfc3339(world.now)}
    pod["status"] = {"conditions": [condition]}
    world.add(pod)


def outlook(world, name):
    job = world.job(name)
    return job["verdict"], job["explanation"]


def add_twins(world, rng, asks):
    """A running job and one that waits, both through the same one of the systems."""
    pods = rng.randint(1, 2)
    make = rng.choice([m.job, m.service])
    match rng.choice(["kueue", "volcano", "quota", "nodes"]):
        case "kueue":
            world.admit(make("q0", "running", asks, pods), "q0", "a")
            world.submit(make("q0", "twin", asks, pods))
        case "volcano":
            world.gang(m.volcano_job("v0", "running", "v0", asks, pods), "Running")
            world.gang(m.volcano_job("v0", "twin", "v0", asks, pods), rng.choice(["Pending", "Inqueue"]))
        case "quota":
            world.run(make("plain", "running", asks, pods))
            world.add(make("plain", "twin", asks, pods))
        case "nodes":
            world.run(make("other", "running", asks, pods))
            world.run(make("other", "twin", asks, pods), node=None)


@pytest.mark.whole_cluster
@pytest.mark.parametrize("surprise", ["resource", "taint"])
@pytest.mark.parametrize("seed", range(40))
def test_the_twin_of_a_running_job_is_not_never_unless_an_amount_in_a_quota_says_so(seed, surprise):
    world, rng = random_world(seed), Random(seed)
    asks = {"cpu": 1}
    if surprise == "resource":
        asks[WIDGET] = rng.randint(1, 4)
    else:
        taint = TAINT | rng.choice([{}, {"timeAdded": rfc3339(world.now - 60)}])
        for name in ("big", "small"):
            world.add(world.find("Node", name) | {"spec": {"taints": [taint]}})
    add_twins(world, rng, asks)
    twin = world.job("twin")
    if twin["verdict"] == "never":
        assert twin["cause"] == "exceeds-quota"
        assert WIDGET not in twin["explanation"]


def verdicts_with_gpus_named(name, objects, now):
    renamed = json.loads(json.dumps(objects).replace(m.GPU, name))
    return {identity(job): (job["verdict"], job["cause"]) for job in World(*renamed, now=now).report()["jobs"]}


@pytest.mark.whole_cluster
@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("kai")])
def test_renaming_an_extended_resource_changes_no_verdict_on_real_clusters(case):
    """KAI is left out, since its queues know GPUs by their name."""
    objects = json.loads(gzip.decompress((DATA / "cases" / case / "snapshot.json.gz").read_bytes()))["items"]
    assert m.GPU in json.dumps(objects)
    assert verdicts_with_gpus_named(WIDGET, objects, START) == verdicts_with_gpus_named(m.GPU, objects, START)


@pytest.mark.whole_cluster
@pytest.mark.parametrize("seed", SEEDS)
def test_renaming_an_extended_resource_changes_no_verdict(seed):
    world, rng = random_world(seed), Random(seed)
    add_twins(world, rng, {"cpu": 1, "gpu": rng.randint(1, 20)})
    world.run(m.job("other", "wide", {"gpu": rng.randint(8, 40)}), node=None)
    objects = copy.deepcopy(list(world.objects.values()))
    assert verdicts_with_gpus_named(WIDGET, objects, world.now) == verdicts_with_gpus_named(m.GPU, objects, world.now)


def test_a_node_has_at_least_what_runs_on_it():
    world = World(node())
    world.run(m.job("x", "holder", {WIDGET: 2}))
    world.run(m.job("y", "waiter", {WIDGET: 2}), node=None)
    world.run(m.job("y", "wide", {WIDGET: 3}), node=None)
    assert world.verdict("waiter") == ("starts", "nodes")
    assert [holder["name"] for holder in world.job("waiter")["holders"]] == ["holder"]
    verdict, explanation = outlook(world, "wide")
    assert verdict == "unknown"
    assert f"x/holder runs with {WIDGET}, which its node does not list" in explanation


def test_a_service_that_holds_an_unlisted_resource_is_no_proof_that_there_is_no_more():
    world = World(node())
    world.run(m.service("x", "chat", {WIDGET: 1}))
    world.run(m.job("x", "waiter", {WIDGET: 1}), node=None)
    assert world.verdict("waiter") == ("unknown", "nodes")


def test_an_unlisted_resource_excuses_no_other_misfit():
    world = World(node())
    world.run(m.job("x", "holder", {"cpu": 1, WIDGET: 1}))
    world.run(m.job("x", "waiter", {"cpu": 9, WIDGET: 1}), node=None)
    assert world.verdict("waiter") == ("never", "nodes")


@pytest.mark.parametrize(("added", "verdict"), [(None, "unknown"), (-60, "unknown"), (60, "never")])
def test_a_taint_is_disproved_unless_it_came_after_the_twin(added, verdict):
    world = World(node(TAINT | ({"timeAdded": rfc3339(START + added)} if added else {})))
    world.run(m.job("x", "earlier", {"cpu": 1}))
    world.now += 120
    world.run(m.job("x", "waiter", {"cpu": 1}), node=None)
    assert world.verdict("waiter") == (verdict, "nodes")
    assert ("earlier asks the same and is running" in outlook(world, "waiter")[1]) == (verdict == "unknown")


def test_the_schedulers_refusal_confirms_a_taint_of_unknown_age():
    world = World(node(TAINT))
    world.run(m.job("x", "earlier", {"cpu": 1}))
    world.now += 120
    world.run(m.job("x", "waiter", {"cpu": 1}), node=None)
    refuse_pod(world, "waiter-0", f"0/1 nodes are available: 1 node(s) had untolerated taint {{{TAINT['key']}: }}.")
    assert world.verdict("waiter") == ("never", "nodes")


@pytest.mark.parametrize(
    "other",
    [
        m.job("x", "other", {"cpu": 1}, tolerations=[{"key": TAINT["key"], "operator": "Exists"}]),
        m.job("x", "other", {"cpu": 2}),
        m.job("x", "other", {"cpu": 1}, schedulerName="lenient"),
        m.job("elsewhere", "other", {"cpu": 1}),
    ],
    ids=["tolerates", "size", "scheduler", "namespace"],
)
def test_a_job_that_differs_is_no_twin(other):
    world = World(node(TAINT))
    world.run(copy.deepcopy(other))
    world.run(m.job("x", "waiter", {"cpu": 1}), node=None)
    assert world.verdict("waiter") == ("never", "nodes")


def test_a_smaller_gang_is_no_twin():
    world = World(node(), m.volcano_queue("q"))
    world.gang(m.volcano_job("x", "pair", "q", {"cpu": 3}, pods=2), "Running")
    world.gang(m.volcano_job("x", "trio", "q", {"cpu": 3}, pods=3), "Inqueue")
    assert world.job("trio")["verdict"] == "never"


@pytest.mark.parametrize(("created", "verdict"), [(-60, "unknown"), (60, "never")])
def test_a_limit_range_is_disproved_unless_it_came_after_the_twin(created, verdict):
    world = World(node())
    world.run(m.job("x", "earlier", {"cpu": 4}))
    world.now += created
    world.add(m.limit_range("x", max={"cpu": "2"}))
    world.now = START + 120
    world.add(m.job("x", "waiter", {"cpu": 4}))
    assert world.verdict("waiter") == (verdict, "invalid-request")


def test_a_quota_that_was_lowered_still_refuses_a_twin():
    world = World(node())
    world.run(m.job("x", "earlier", {"cpu": 4}))
    world.quota("x", {"cpu": 2}, {"cpu": 4})
    world.add(m.job("x", "waiter", {"cpu": 4}))
    assert world.verdict("waiter") == ("never", "exceeds-quota")


def kueue_world():
    queue = m.cluster_queue("team", {"a": {"cpu": 4}})
    return World(node(), m.flavor("a"), queue, m.namespace("x"), m.local_queue("x", "team"))


def test_a_refusal_by_kueue_that_cannot_be_reproduced_outranks_room():
    world = kueue_world()
    world.now += 10
    world.submit(m.job("x", "waiter", {"cpu": 1}), said="the moon is in the wrong phase")
    job = world.job("waiter")
    assert (job["verdict"], job["evidence"], job["message"]) == (
        "unknown",
        "reported",
        "the moon is in the wrong phase",
    )
    assert "yet Kueue refuses it" in job["explanation"]


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_refusal_by_the_scheduler_that_cannot_be_reproduced_outranks_room(is_watched):
    world = World(node())
    world.now += 10
    world.run(m.job("x", "waiter", {"cpu": 1}), node=None)
    if is_watched:
        assert world.verdict("waiter") == ("starts", "starting")
    refuse_pod(world, "waiter-0", NO_NODE)
    assert (world.job("waiter")["verdict"], world.job("waiter")["message"]) == ("unknown", NO_NODE)


def test_a_refusal_is_stale_once_its_cause_was_seen_to_go():
    world = World(node())
    holder = world.run(m.job("x", "holder", {"cpu": 8}))
    world.now += 10
    world.run(m.job("x", "waiter", {"cpu": 1}), node=None)
    refuse_pod(world, "waiter-0", "0/1 nodes are available: 1 Insufficient cpu.")
    assert world.verdict("waiter") == ("starts", "nodes")
    world.remove(*world.children(holder), holder)
    assert world.verdict("waiter") == ("starts", "starting")
    world.now += 60
    world.run(m.job("x", "newcomer", {"cpu": 1}))
    assert world.verdict("waiter") == ("unknown", "unmodelled")


@pytest.mark.parametrize("waits_at", ["kueue", "controller", "scheduler"])
def test_a_controller_is_called_down_only_while_it_does_nothing_for_anyone(waits_at):
    world = kueue_world()
    waiter = m.job("x", "waiter", {"cpu": 1})
    match waits_at:
        case "kueue":
            world.submit(waiter)
        case "controller":
            world.add(waiter)
        case "scheduler":
            world.run(waiter, node=None)
    world.now += 600
    assert world.verdict("waiter") == ("blocked", "stalled")
    world.admit(m.job("x", "newcomer", {"cpu": 2}), "team", "a")
    verdict, explanation = outlook(world, "waiter")
    assert verdict == "unknown"
    assert "acts for other jobs and not for this one" in explanation


def test_the_work_of_another_controller_proves_nothing():
    world = World(node())
    world.add(m.job("x", "waiter", {"cpu": 1}))
    world.now += 600
    world.run(m.service("x", "newcomer", {"cpu": 1}))
    assert world.verdict("waiter") == ("blocked", "stalled")


def test_a_job_with_fewer_pods_says_nothing_about_a_quota():
    world = kueue_world()
    said = "insufficient quota for cpu in flavor a, request > maximum capacity (6 > 4)"
    world.submit(m.job("x", "waiter", {"cpu": 2}, pods=3), said=said)
    world.now += 10
    world.admit(m.job("x", "smaller", {"cpu": 2}, pods=2), "team", "a")
    assert world.verdict("waiter") == ("never", "exceeds-quota")
    world.admit(m.job("x", "twin", {"cpu": 2}, pods=3), "team", "a")
    assert world.verdict("waiter") == ("unknown", "exceeds-quota")
