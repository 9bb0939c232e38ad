"""Naming a family in `why`, `wait` and `what-if`."""

import asyncio
import json

import jsonschema
import pytest

from tests.commands.test_wait import Story, waiter_on
from tests.conftest import DATA, ktop
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.world import World

SCHEMA = json.loads((DATA.parents[1] / "docs/report.schema.json").read_text())


def sweep(world, numbers=range(5), namespace="x", cpu=1, node="big"):
    return [world.run(m.job(namespace, f"sweep-{n}", {"cpu": cpu}), node) for n in numbers]


@pytest.fixture
def world():
    return World(m.node("big", {"cpu": 8}), m.namespace("x"))


@pytest.fixture
def run(world, tmp_path):
    return lambda *arguments: ktop(*arguments, "-f", world.dump(tmp_path / "dump.json"))


def names(result):
    return [job["name"] for job in result.json["jobs"]]


def test_why_sums_a_family_up(world, run):
    world.finish(sweep(world, range(9))[0], "Failed", "OOMKilled")
    sweep(world, range(9, 50), node=None)
    lines = run("why", "sweep").out.splitlines()
    assert lines[0] == "Family x/sweep · 50 jobs" and len(lines) < 40
    assert [line.split()[:2] for line in lines[2:5]] == [["41", "waiting,"], ["8", "running"], ["1", "failed"]]
    assert "Container main of pod sweep-0-0 ended with exit code 1" in " ".join(lines)
    for name in ("x/sweep", "family/sweep", "family/x/sweep", "family/sweep-7"):
        result = run("why", name, "-o", "json")
        assert len(names(result)) == 50
    jsonschema.validate(result.json, SCHEMA)


def test_a_job_of_that_name_comes_first(world, run):
    sweep(world)
    world.run(m.job("x", "sweep", {"cpu": 1}))
    assert names(run("why", "sweep", "-o", "json")) == ["sweep"]
    assert run("wait", "sweep").out == "sweep has started.\n"
    assert len(names(run("why", "family/sweep", "-o", "json"))) == 6


def test_a_few_runs_do_not_pass_for_a_job_that_is_missing(world, run):
    sweep(world, range(2))
    result = run("wait", "sweep")
    assert (result.status, "say family/sweep" in result.err) == (1, True)
    assert "All 2 jobs have started." in run("wait", "family/sweep").out
    assert "No family other" in run("why", "family/other").err


def test_families_with_one_stem(world, run, tmp_path):
    sweep(world)
    sweep(world, [5], cpu=2, node=None)
    assert "Not in this family, for another user or size: sweep-5." in run("why", "sweep").err
    sweep(world, range(6, 10), cpu=2, node=None)
    result = run("why", "sweep")
    assert result.status == 1
    assert "family/x/sweep-4 (5 jobs, 1 CPU) and family/x/sweep-9 (5 jobs, 2 CPU)" in result.err

    async def copy_the_last_row():
        async with screen("-f", tmp_path / "dump.json") as ui:
            await ui.burst("2", "N", "G", "c")
            return ui.app.clipboard

    copied = asyncio.run(copy_the_last_row())
    assert names(run("why", copied, "-o", "json")) == [f"sweep-{n}" for n in range(5, 10)]


def test_what_if_stops_the_members_that_have_not_ended(world, run):
    world.finish(sweep(world)[0])
    world.run(m.job("x", "large", {"cpu": 8}), None)
    effects = run("what-if", "--stop", "sweep", "-o", "json").json["effects"]
    assert [effect["after"]["name"] for effect in effects if effect["starts_now"]] == ["large"]


def test_what_if_counts_the_stops_of_a_large_family(world, run):
    sweep(world, range(40), cpu="100m")
    lines = run("what-if", "--stop", "sweep").out.splitlines()
    assert lines[0] == "What if you stop 40 jobs: x/sweep-0, x/sweep-1 and 38 more" and len(lines) < 6
    assert len(run("what-if", "--stop", "sweep", "-o", "json").json["changes"]) == 40


@pytest.mark.parametrize(("end", "status"), [("Complete", 0), ("Failed", 7), ("deleted", 6)])
def test_done_counts_members_that_come_later_and_those_cleaned_up(world, end, status):
    waiter = waiter_on(world, "--for=done", "sweep")

    def check():
        picture = world.picture()
        return waiter.check(picture, picture, world.now)

    first = sweep(world)
    assert check() is None
    [late] = sweep(world, [5])
    for job in first:
        world.finish(job)
        world.remove(*world.children(job), job)
    assert check() is None
    if end != "deleted":
        world.finish(late, end)
    world.remove(*world.children(late), late)
    assert check() == status


def test_in_a_recording_a_job_that_is_submitted_later_still_comes_first(tmp_path):
    story = Story(tmp_path / "story.jsonl")
    sweep(story.world)
    assert "All 5 jobs have started." in story.ktop("wait", "sweep").out
    story.world.add(m.job("x", "sweep", {"cpu": 1}))
    assert story.ktop("wait", "sweep").status == 5
