"""Which log belongs under a row, and what of it shows in a small pane."""

import dataclasses

import pytest

from ktop.monitor.answers import Answers
from ktop.monitor.log_tails import LogTail, log_source
from ktop.report.lens import Lens, Selection
from ktop.report.pages.index import summary
from ktop.report.pages.log_tail import job_with_the_log
from ktop.report.sheet import Link, Scene
from ktop.report.text import as_text
from tests.lab import manifests as m
from tests.lab.world import World


@pytest.fixture
def world():
    world = World(m.node("big", {"cpu": 8}), m.namespace("x"))
    world.finish(world.run(m.job("x", "train")), "Failed", "Error")
    return world


def the_job(world):
    [view] = world.picture().jobs.values()
    return view.job


def details(world, tail, mode="live"):
    picture, job = world.picture(), the_job(world)
    picture = dataclasses.replace(picture, origin=picture.origin._replace(mode=mode))
    answers = Answers(log_tails={log_source(job): tail} if tail else {})
    return summary(Scene(picture, Selection(picture, Lens()), world.now, 76, answers), Link("job", job.uid))


def texts(sheet):
    return [as_text(line) for line in sheet.lines()]


@pytest.mark.parametrize("height", [2, 3, 4, 7, 12])
def test_the_newest_lines_are_in_sight_below_the_explanation(world, height):
    rows = texts(details(world, LogTail(tuple(f"step {n}" for n in range(20)))).fitted(height))
    assert rows[0].startswith("It failed") and rows[height - 1] == "│ step 19"
    assert "after running for a second" in " ".join(rows)


def test_one_quiet_line_where_there_is_no_log(world):
    plain = texts(details(world, None, mode="dump"))
    assert "log" not in " ".join(plain)
    assert texts(details(world, None)) == [*plain, "Fetching its log…"]
    assert texts(details(world, LogTail(("", "")))) == [*plain, "Its log is empty."]
    assert len(texts(details(world, LogTail(fault="error", error="no route " * 50)))) == len(plain) + 1
    world.remove(world.find("Pod", "train-0"))
    assert texts(details(world, None))[-1] == "No log: ktop sees no pod of it."


def test_a_sidecar_that_was_killed_is_not_the_one_that_failed(world):
    pod = world.find("Pod", "train-0")
    pod["spec"]["initContainers"] = [m.container(name="proxy", restartPolicy="Always")]
    pod["status"]["initContainerStatuses"] = [{"name": "proxy", "state": {"terminated": {"exitCode": 143}}}]
    world.add(pod)
    assert log_source(the_job(world))[1:3] == ("main", False)


def test_a_family_shows_the_log_of_the_member_that_it_explains():
    world = World(m.node("big", {"cpu": 8}))
    for number in (3, 1, 0, 4, 2):
        world.finish(world.run(m.job("x", f"sweep-{number}", {"cpu": 1})), "Failed", "Error")

    def member():
        picture = world.picture()
        family = next(iter(picture.jobs.values())).job.family
        return job_with_the_log(picture, Selection(picture, Lens()), Link("family", family)).name

    assert member() == "sweep-0"
    world.run(m.job("x", "sweep-5", {"cpu": 1}))
    assert member() == "sweep-0"
    world.run(m.job("x", "sweep-6", {"cpu": 1}), node=None)
    assert member() == "sweep-6"


def test_a_container_that_never_ran_has_no_log():
    world = World(m.node("big", {"cpu": 8}))
    world.run(m.job("x", "train"), waiting="ImagePullBackOff")
    assert the_job(world).trouble and log_source(the_job(world)) is None
