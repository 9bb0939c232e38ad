"""Sentences that once contradicted themselves, or said less than they seemed to."""

import pytest

from ktop.report import units
from ktop.report.doctor import diagnosis
from ktop.report.lens import Lens, Selection
from ktop.report.sheet import Scene
from ktop.report.text import as_text
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.pages import notes


def said(*arguments):
    return " ".join(ktop(*arguments, "--demo").out.split())


@pytest.mark.parametrize(
    ("seconds", "age", "duration"),
    [(13 * 60 + 50, "13m", "13 minutes"), (3599, "59m", "59 minutes"), (30.9 * 3600, "30h", "30 hours")],
)
def test_a_span_has_one_length_in_a_column_and_in_a_sentence(seconds, age, duration):
    assert (units.age(seconds), units.duration(seconds)) == (age, duration)


def test_a_scheduler_that_has_preempted_for_a_job_is_not_said_to_have_done_nothing():
    text = said("why", "lora-tune-50")
    assert "Kueue has preempted other work for it" in text and "yet to act" not in text
    assert "1 queued earlier. That does not hold it up." in text


def test_an_end_is_said_once():
    text = said("why", "distill-bert")
    assert text.count("OOMKilled") == 1 and "ended 11m ago" in text


def test_evictions_are_not_mistaken_for_the_outcome():
    assert "succeeded after 1 eviction" in said("history")


def test_users_who_wait_for_cores_want_them_and_a_partly_measured_user_is_not_unknown():
    rows = {line.split()[0]: line.split() for line in ktop("users", "--demo").out.splitlines() if line}
    assert rows["jo"][6:8] == ["192", "CPU"] and rows["omar"][4] == "0+"


@pytest.mark.parametrize(("flavor", "brief"), [("gpu", "2 GPU short"), ("a100", "2 GPU short (a100)")])
def test_a_flavor_is_not_named_if_it_only_repeats_the_resource(flavor, brief):
    world = World(m.flavor(flavor), m.node("big", {"gpu": 16}), m.local_queue("ml", "ml"))
    world.add(m.cluster_queue("ml", {flavor: {"gpu": 8}}))
    world.admit(m.job("ml", "holder", {"gpu": 6}), "ml", flavor)
    world.submit(m.job("ml", "waiter", {"gpu": 4}))
    assert notes(world, "waiter") == [brief]


def test_doctor_lists_every_kind_only_to_a_pipe():
    world = World(m.node("big", {"cpu": 8}))
    picture = world.picture()
    scene = Scene(picture, Selection(picture, Lens()), world.now, 200)
    on_a_terminal = "\n".join(map(as_text, diagnosis(scene, None, in_full=False)))
    assert "Current: 1 object of" in on_a_terminal and "OBJECTS" not in on_a_terminal
    piped = said("doctor")
    assert "nodes 16 current" in piped and "Not installed" in piped
