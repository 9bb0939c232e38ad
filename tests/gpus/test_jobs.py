"""From the figures of pods to those of jobs, in the picture."""

import pytest

from ktop.cli.arguments import parse
from ktop.cli.common import session_for
from ktop.model.gpu_use import GpuTotals, gpu_totals
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.tapes import at, pod, saved, tape
from tests.lab.world import START, World


@pytest.fixture
def world():
    world = World(m.node("big", {"cpu": 64, "gpu": 64}), gpu_source())
    world.run(m.job("ml", "train", {"gpu": 2}, pods=3))
    world.run(m.job("ml", "other", {"gpu": 1}))
    return world


def measure(world, pod, *devices):
    return world.add(pod_gpus(world.find("Pod", pod), *devices))


def use_of(world, name):
    return world.picture().gpu_use.get(world.find("Job", name)["metadata"]["uid"])


def test_a_job_is_the_sum_of_its_measured_gpus(world):
    long_idle = {"busy": 0, "memory": 0.2, "idleSince": START - 9000, "idleSinceIsLowerBound": True}
    measure(world, "train-0", {"busy": 1, "memory": 0.8}, 0.6)
    measure(world, "train-1", long_idle, {"busy": 0, "idleSince": START - 600})
    use = use_of(world, "train")
    assert (use.busy, use.memory, use.measured, use.idle_gpus) == (0.4, 0.5, 4, 2)
    assert (use.idle_since, use.idle_since_is_lower_bound) == (START - 600, False)
    assert list(use.pods) == ["train-0", "train-1"] and use_of(world, "other") is None
    picture = world.picture()
    totals = gpu_totals(picture.gpu_use, [view.job for view in picture.jobs.values()])
    assert totals == GpuTotals(reserved=7, measured=4, busy=1.6, idle=2) and totals.busy_fraction == 0.4


def test_what_cannot_be_told_is_unknown(world):
    measure(world, "other-0", {"busy": 0, "memory": 0.9, "shared": True})
    use = use_of(world, "other")
    assert (use.busy, use.memory, use.measured, use.idle_gpus) == (None, None, 0, None)
    measure(world, "other-0", {"busy": 0, "mayBeIdle": True})
    assert use_of(world, "other").idle_gpus is None
    measure(world, "other-0", 0.5)
    assert use_of(world, "other").idle_gpus == 0


def test_figures_go_with_their_pod_and_with_their_source(world):
    measure(world, "train-0", 1, 1)
    measure(world, "other-0", 0.5)
    world.add(gpu_source("stale", since=START))
    assert not world.picture().gpu_use and world.picture().gpu_source.phase == "stale" and not world.picture().stale
    world.add(gpu_source())
    assert use_of(world, "train").busy == 1

    world.finish(world.find("Job", "train"))
    owner = world.find("Job", "other")
    world.remove(world.find("Pod", "other-0"))
    world.pod(owner, "other-0", owner["spec"]["template"], "big")
    assert not world.picture().gpu_use


def test_figures_follow_a_pod_to_its_new_job(world):
    measure(world, "other-0", 0.5)
    assert use_of(world, "other").busy == 0.5
    pod = world.find("Pod", "other-0")
    del pod["metadata"]["ownerReferences"]
    world.add(pod)
    assert list(world.picture().gpu_use) == [pod["metadata"]["uid"]]


def test_pictures_share_what_has_not_changed(world):
    measure(world, "train-0", 1, 1)
    measure(world, "other-0", 0.5)
    first, train = world.picture(), use_of(world, "train")
    world.run(m.job("ml", "third", {"cpu": 1}))
    second = world.picture()
    assert second.gpu_use is first.gpu_use
    measure(world, "other-0", 0.9)
    assert not world.picture().differs_only_in_pods(second) and use_of(world, "train") is train


async def test_figures_are_stale_in_a_gap_of_a_recording(tmp_path):
    train = pod("train")
    lines = tape(0, 900, (0, "ADDED", train), (0, "ADDED", pod_gpus(train, 0.5)), (0, "ADDED", gpu_source()))
    files = saved(tmp_path, [line for line in lines if not at(300) < line["time"] < at(600)])
    for seconds, phase in ((200, "reading"), (450, "stale"), (700, "reading")):
        picture = await session_for(parse([*map(str, files), "--at", at(seconds)])).once()
        assert picture.gpu_source.phase == phase and bool(picture.gpu_use) == (phase == "reading")
