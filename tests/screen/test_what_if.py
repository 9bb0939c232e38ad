"""Remedies in the details, and the panes in a what-if."""

import pytest

from ktop.monitor.actions import job_actions, queue_actions
from ktop.monitor.what_if.offers import changes_for_action
from ktop.monitor.what_if.outcome import finished, what_if
from ktop.report.what_if import consequences
from tests.commands.test_wait import Story
from tests.lab import manifests as m
from tests.lab.screen import eventually, screen
from tests.lab.world import SETUP, World


def behind_a_service():
    world = World(m.flavor("a100"), m.node("big", {"gpu": 16}), m.local_queue("ml", "ml"))
    world.add(m.cluster_queue("ml", {"a100": {"gpu": 8}}))
    world.admit(m.service("ml", "chat", {"gpu": 6}, labels={"user": "wei"}), "ml", "a100")
    for name in ("train", "tune"):
        world.now += 1
        world.submit(m.job("ml", name, {"gpu": 2}, 2, {"user": "ana"}))
    return world


@pytest.fixture
def source(tmp_path):
    return "-f", behind_a_service().dump(tmp_path / "lab.json"), "--me", "ana"


async def choose(ui, words):
    await ui.press("w", *words)
    return await ui.press("enter")


async def test_the_details_have_the_remedies_and_enter_tries_one_until_esc(source):
    async with screen(*source, size=(120, 40)) as ui:
        real = await ui.see("You can run it with 1 pod instead of 2. It then starts now.")
        assert "A holder can stop ml/chat (wei). It then starts now. That also frees ml/tune." in real

        await ui.press("3", "j", "j")
        assert ui.line("›A holder"), ui.text
        await ui.press("enter")
        assert "you stop ml/chat (wei)? This lets 2 jobs start now." in ui.line("WHAT IF")
        assert "not real" in ui.line(" ktop ") and "0/8" in ui.line(" ml ")
        assert "starting" in ui.line(" tune ") and "was: stuck" in ui.line(" tune ")

        await ui.press("escape")
        assert "WHAT IF" not in ui.text and "stuck" in ui.line(" tune ") and "6/8" in ui.text


async def test_changes_add_up_and_one_that_makes_no_sense_leaves_the_screen_alone(source):
    async with screen(*source, size=(140, 40)) as ui:
        await ui.press("1")
        await choose(ui, "change")
        await ui.press(*"lots", "enter")
        assert "'lots' is not a quantity" in ui.text and "WHAT IF" not in ui.text

        await choose(ui, "change")
        await ui.press(*"10", "enter")
        assert "by 2 to 10?" in ui.line("WHAT IF") and "This lets 1 job start now" in ui.text

        await ui.press("o")
        assert "WHAT IF" in ui.text
        await choose(ui, "drain")
        assert "and drain node big?" in ui.line("WHAT IF") and "evicted" in ui.line(" chat ")
        assert "Would be evicted" in await choose(ui, "list")


async def test_a_remedy_among_the_problems_can_be_copied_and_tried(source):
    async with screen(*source) as ui:
        await ui.press("p", "j", "c")
        assert ui.app.clipboard == "kubectl delete statefulsets.apps/chat -n ml"
        assert "WHAT IF" in await ui.press("w")


async def test_a_what_if_follows_the_cluster_and_ends_when_its_job_has_gone(tmp_path):
    story = Story(tmp_path / "story.jsonl")
    world = story.world
    holder = world.run(m.service("x", "chat", {"cpu": 8}))
    world.run(m.job("x", "first", {"cpu": 4}), node=None)
    for step in (
        lambda: None,
        lambda: world.run(m.job("x", "second", {"cpu": 4}), node=None),
        lambda: story.clean_up(holder),
    ):
        step()
        for _ in range(6):
            story.pass_time()
    async with screen("-f", story.save()) as ui:
        await ui.press("full_stop", "2")
        await ui.see("can stop x/chat")
        assert "This lets 1 job start now" in await choose(ui, "stop")
        await ui.press("right_square_bracket")
        await ui.see("This lets 2 jobs start now")
        await ui.press("right_square_bracket")
        await eventually(lambda: "WHAT IF" not in ui.text, explain=lambda: ui.text)


def consequences_of(world, name, job=None, queue=None):
    monitor, picture = world.monitor, world.picture()
    if job:
        jobs = [view.job for view in picture.jobs.values() if view.job.name == job]
        offered = [action for action, _ in job_actions(SETUP.systems, monitor.store, jobs)]
    else:
        jobs = []
        [subject] = [each for key, each in picture.queues.items() if key.title == queue]
        offered = queue_actions(SETUP.systems, subject)
    [action] = [each for each in offered if each.name == name]
    changes = changes_for_action(action, action.choices[0] if action.choices else "", jobs)
    return consequences(finished(what_if(monitor, changes, world.now)))


@pytest.mark.parametrize("action", ["delete", "suspend"])
def test_a_confirmation_counts_the_jobs_that_it_lets_start(action):
    assert consequences_of(behind_a_service(), action, job="chat") == "This lets 2 jobs start now."


def test_a_confirmation_knows_that_a_higher_priority_preempts():
    world = behind_a_service()
    queue = world.find("ClusterQueue", "ml")
    queue["spec"]["preemption"] = {"withinClusterQueue": "LowerPriority"}
    world.add(queue)
    assert "evicts 1 job" in consequences_of(world, "change priority", job="tune")


def test_a_confirmation_counts_the_jobs_that_a_stopped_queue_holds_up():
    held_up = "This lets no job start now and changes the outlook of "
    assert consequences_of(behind_a_service(), "hold", queue="ml") == held_up + "2 jobs."
    world = World(m.node("big", {"cpu": 8}), m.volcano_queue("science", {"cpu": 8}))
    world.gang(m.volcano_job("bio", "align", "science", {"cpu": 2}, 2))
    assert consequences_of(world, "close", queue="science") == held_up + "1 job."


async def test_a_job_that_the_change_frees_loses_the_schedulers_old_refusal():
    async with screen("--demo", size=(120, 40)) as ui:
        await ui.press("space")
        assert "couldn't assign flavors" in await ui.see("A holder can stop vision/notebook")
        await choose(ui, "notebook")
        await ui.see("Nothing is in its way")
        assert "couldn't assign flavors" not in ui.text
