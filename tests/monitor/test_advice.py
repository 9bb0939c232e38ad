"""Idle GPUs and jobs that bypass the queues, and who really waits for them."""

import pytest

from ktop.kube.quantity import ONE
from ktop.model.holders import MAX_HOLDERS
from ktop.monitor.advice import find_advice, idle_holders_for
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.world import START, World
from tests.rules.devices import test_kueue as claims
from tests.screen import scenes

IDLE = {"busy": 0, "idleSince": START - 3600}
MORE_THAN_ARE_NAMED = MAX_HOLDERS + 2


def advice_in(world):
    return {
        (advice.kind, advice.culprits[0].job.name): [view.job.name for view in advice.longest_waiting(9)]
        for advice in find_advice(world.picture())
    }


def leave_idle(world, owner, device=IDLE):
    for pod in world.children(owner):
        if pod["kind"] == "Pod":
            world.add(pod_gpus(pod, device))


def two_teams(*, cohort="all", limit=None, flavor="a100"):
    """Team a is full of busy jobs, and team b of one idle job, which is too small for a finding to name."""
    world = World(gpu_source(), m.flavor("a100"), m.flavor("t4"), m.node("big", {"cpu": 64, "gpu": 64}))
    world.add(m.cluster_queue("a", {"a100": {"gpu": (2 * MORE_THAN_ARE_NAMED, limit)}}, "all"), m.local_queue("a", "a"))
    world.add(m.cluster_queue("b", {flavor: {"gpu": 1}}, cohort), m.local_queue("b", "b"))
    for number in range(MORE_THAN_ARE_NAMED):
        world.admit(m.job("a", f"busy-{number}", {"gpu": 2}), "a", "a100")
    leave_idle(world, world.admit(m.job("b", "sleeper", {"gpu": 1}), "b", flavor))
    world.submit(m.job("a", "waiter", {"gpu": 1}))
    return world


def test_a_cluster_with_both_kinds():
    world = scenes.measured()
    assert advice_in(world) == {
        ("idle", "notebook"): ["resnet", "whisper"],
        ("unqueued", "quick-test"): ["whisper"],
        ("idle", "vit-large"): ["resnet", "whisper"],
    }
    notebook, unqueued, hung = find_advice(world.picture())
    assert (notebook.cost, hung.cost, hung.nodes) == ({m.GPU: 8 * ONE}, {m.GPU: ONE}, ["a100-2"])
    assert [key.name for key in unqueued.queues] == ["speech", "vision"]


def test_a_small_idle_holder_is_found_beyond_those_that_a_finding_names():
    world = two_teams()
    assert "sleeper" not in [holder["name"] for holder in world.job("waiter")["holders"]]
    assert advice_in(world) == {("idle", "sleeper"): ["waiter"]}
    picture = world.picture()
    waiter = picture.jobs[world.job("waiter")["uid"]]
    assert [holder.view.job.name for holder in idle_holders_for(picture, waiter, picture.gpu_use)] == ["sleeper"]


@pytest.mark.parametrize("apart", [{"cohort": "another"}, {"limit": 0}, {"flavor": "t4"}], ids=str)
def test_idle_gpus_that_the_waiter_could_not_use_are_no_advice(apart):
    world = two_teams(**apart)
    assert world.verdict("waiter") == ("starts", "quota") and not advice_in(world)


@pytest.mark.parametrize(
    "device", [{"busy": 0, "mayBeIdle": True}, {"busy": 0.3}, IDLE | {"shared": True}, {"memory": 0.5}], ids=str
)
def test_only_a_gpu_that_is_known_to_be_idle_is_blamed(device):
    world = two_teams()
    leave_idle(world, world.find("Job", "sleeper"), device)
    assert not advice_in(world)


@pytest.mark.parametrize("asks", [{"gpu": 999}, {"cpu": 1}], ids=["never fits", "needs no GPU"])
def test_a_job_that_freed_gpus_would_not_help_does_not_count(asks):
    world = two_teams()
    waiter = world.find("Job", "waiter")
    world.remove(*world.children(waiter), waiter)
    world.submit(m.job("a", "waiter", asks))
    assert not advice_in(world)


@pytest.mark.parametrize(("pool", "advice"), [("x", {("idle", "sleeper"): ["waiter"]}), ("y", {})])
def test_with_no_queues_it_is_the_nodes_that_the_waiter_accepts(pool, advice):
    world = World(gpu_source(), m.node("big", {"gpu": 2 * MORE_THAN_ARE_NAMED}, {"pool": "x"}))
    world.add(m.node("small", {"gpu": 1}, {"pool": pool}))
    for number in range(MORE_THAN_ARE_NAMED):
        world.run(m.job("a", f"busy-{number}", {"gpu": 2}))
    leave_idle(world, world.run(m.job("b", "sleeper", {"gpu": 1}), "small"))
    world.run(m.job("a", "waiter", {"gpu": 1}, nodeSelector={"pool": "x"}), node=None)
    assert advice_in(world) == advice


def with_a_stray(*objects, hidden=(), node="big"):
    world = World(m.node("big", {"gpu": 8}, {"pool": "x"}), m.node("own", {"gpu": 8}), *objects, hidden=hidden)
    world.run(m.job("a", "stray", {"gpu": 2}), node)
    return world


def kueue(resource="gpu"):
    return m.flavor("a100", nodeLabels={"pool": "x"}), m.cluster_queue("team", {"a100": {resource: 8}})


def test_a_job_bypasses_the_queues_of_either_system():
    assert advice_in(with_a_stray(*kueue())) == {("unqueued", "stray"): []}
    assert advice_in(with_a_stray(m.volcano_queue("team", {"gpu": 8}))) == {("unqueued", "stray"): []}


def test_a_job_that_takes_nothing_from_a_queue_bypasses_none():
    assert not advice_in(with_a_stray())
    assert not advice_in(with_a_stray(*kueue("cpu")))
    assert not advice_in(with_a_stray(*kueue(), node="own"))
    assert not advice_in(with_a_stray(*kueue(), node=None))
    world = with_a_stray()
    world.quota("a", {f"requests.{m.GPU}": 4}, {f"requests.{m.GPU}": 2})
    assert not advice_in(world)


def test_a_job_whose_workload_cannot_be_read_is_not_called_unqueued():
    assert not advice_in(with_a_stray(*kueue(), hidden=["workloads.kueue.x-k8s.io"]))


def test_claimed_devices_can_be_idle_too():
    world = claims.cluster()
    claims.admitted(world, "holder", pods=2, count=3)
    world.waiting("q/waiter", 1, 2, **claims.from_template("gpus-2"))
    world.add(gpu_source())
    leave_idle(world, world.find("Job", "holder"))
    assert advice_in(world) == {("idle", "holder"): ["waiter"]}
