"""Priorities, and who is ahead of a job by which rule."""

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import World


def line_of_four(tmp_path):
    world = World(m.flavor("a100"), m.node("big", {"gpu": 8}), m.local_queue("ml", "ml"))
    world.add(m.cluster_queue("ml", {"a100": {"gpu": 8}}))
    world.admit(m.job("ml", "holder", {"gpu": 8}), "ml", "a100", priority=50)
    for name, priority in (("early", 0), ("mine", 0), ("late", 0), ("urgent", 2_000_000)):
        world.now += 60
        world.submit(m.job("ml", name, {"gpu": 4}), priority=priority)
    return "-f", world.dump(tmp_path / "lab.json")


def test_why_says_who_is_ahead_and_by_which_rule(tmp_path):
    said = ktop("why", "mine", *line_of_four(tmp_path)).out
    assert "Ahead of it: 1 with a higher priority and 1 queued earlier." in said
    rows = [" ".join(line.split()) for line in said.splitlines()]
    assert "1 urgent 2M 4 GPU 0s with a higher priority" in rows and "2 early 0 4 GPU 3m queued earlier" in rows
    assert not any(row.startswith("4 late") for row in rows)


def test_jobs_sort_by_the_priority_that_their_queue_goes_by(tmp_path):
    source = line_of_four(tmp_path)
    priorities = {job["name"]: job["priority"] for job in ktop("status", "-o", "json", *source).json["jobs"]}
    assert priorities == {"holder": 50, "early": 0, "mine": 0, "late": 0, "urgent": 2_000_000}
    table = ktop("status", "--sort-by", "priority", *source).out.partition("PRI")[2]
    assert sorted(priorities, key=lambda name: table.index(f" {name} ")) == [
        "urgent",
        "holder",
        "early",
        "mine",
        "late",
    ]


def test_a_priority_class_that_cannot_be_read_is_unknown_and_not_zero():
    world = World(m.node("big", {"cpu": 1}), hidden=["priorityclasses.scheduling.k8s.io"])
    world.add(m.job("x", "classed", {"cpu": 1}, priorityClassName="high"))
    assert (world.job("classed")["priority"], world.job("classed")["priority_class"]) == (None, "high")
