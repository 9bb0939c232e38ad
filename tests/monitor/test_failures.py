"""How a job failed, even when its objects are cleaned up at once."""

import json

import msgspec

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import SETUP, World

MESSAGE = "CUDA out of memory \x1b[31m"


def run_out_of_memory(world, job):
    world.finish(job, "Failed", "OOMKilled")
    [pod] = world.children(job)
    pod["status"]["containerStatuses"][0]["state"]["terminated"] |= {"exitCode": 137, "message": MESSAGE}
    return world.add(pod)


def test_why_gives_the_exit_code_reason_and_message(tmp_path):
    world = World(m.node("big", {"cpu": 8}))
    run_out_of_memory(world, world.run(m.job("x", "j")))
    dump = world.dump(tmp_path / "f")
    text = " ".join(ktop("why", "j", "-f", dump).out.split())
    assert "exit code 137. Its termination message: CUDA out of memory \\x1b[31m" in text
    assert text.count("(OOMKilled)") == 1
    assert ktop("why", "j", "-f", dump, "-o", "json").json["jobs"][0]["failure"] == {
        "pod": "j-0",
        "container": "main",
        "exit_code": 137,
        "reason": "OOMKilled",
        "message": MESSAGE,
    }


def test_the_message_is_not_among_what_is_recorded():
    world = World(m.node("big", {"cpu": 8}))
    pod = run_out_of_memory(world, world.run(m.job("x", "j")))
    [container] = pod["status"]["containerStatuses"]
    container["lastState"] = container["state"]
    [kind] = SETUP.decoder.kinds_named("", "Pod")
    recorded = msgspec.json.encode(SETUP.decoder.change(kind, msgspec.Raw(json.dumps(pod).encode())).wire)
    assert b"137" in recorded and b"CUDA" not in recorded


def test_the_failure_outlasts_its_pod():
    world = World(m.node("big", {"cpu": 8}))
    job = world.run(m.job("x", "j"))
    world.picture()
    world.remove(run_out_of_memory(world, job))
    assert world.job("j")["failure"]["exit_code"] == 137


def test_a_job_that_ends_and_goes_between_two_pictures_is_seen_to_end():
    world = World(m.node("big", {"cpu": 8}))
    job = world.run(m.job("x", "j"))
    world.picture()
    world.remove(run_out_of_memory(world, job), job)
    assert [activity.what for activity in world.picture().activity] == ["failed"]
