"""Keys that arrive all at once, as they do on a slow link.

KTOP_BURST_ROUNDS makes the properties run longer, and KTOP_BURST_SEED gives them other keys.
"""

import asyncio
import os
import random

import pytest

from ktop.monitor.actions import job_actions
from ktop.monitor.backend import Backend, Offer
from ktop.ui.app import KtopApp
from ktop.ui.dialogs import Picker
from ktop.ui.overview import Overview
from ktop.ui.pages import PageView
from ktop.ui.sheet_view import SheetView
from ktop.ui.texts import LogView
from tests.commands.test_commands import recording
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.world import SETUP, World
from tests.screen import scenes

ROUNDS = int(os.environ.get("KTOP_BURST_ROUNDS", 1))
SEED = int(os.environ.get("KTOP_BURST_SEED", 0))

RUNNING_JOB = "1 g 2 slash v i t enter"
# The keys that lead from the overview to each view and dialog.
ROUTES = {
    "job": f"{RUNNING_JOB} enter",
    "pod": f"{RUNNING_JOB} enter enter",
    "LogView": f"{RUNNING_JOB} l",
    "ObjectView": f"{RUNNING_JOB} y",
    "Action": f"{RUNNING_JOB} x",
    "Change priority": f"{RUNNING_JOB} x c h enter",
    "Confirmation": f"{RUNNING_JOB} x enter",
    "family": "1 g 2 slash s w e e p enter d",
    "queue": "1 g j d",
    "history": "1 g j t",
    "What if you…": f"{RUNNING_JOB} w",
    "what-if": f"{RUNNING_JOB} w s t o p enter w l i s t enter",
    "problems": "p",
    "users": "u",
    "nodes": "o",
    "node": "o enter",
    "activity": "a",
    "access": "i",
    "help": "question_mark",
    "Sort by": "s",
    "Namespace": "n",
    "Context": "C",
    "Bars": "b",
    "Go to": "colon",
    "Theme": "colon t h e m e enter",
}
REPLAY_KEYS = {
    "pause": "space",
    "back": "left_square_bracket",
    "forward": "right_square_bracket",
    "far back": "left_curly_bracket",
    "far forward": "right_curly_bracket",
    "step": "full_stop",
    "faster": "plus",
    "slower": "minus",
}
BOUND_KEYS = sorted(
    {
        key
        for view in (Overview, PageView, LogView, SheetView)
        for base in view.__mro__
        if base.__module__.startswith("ktop")
        for binding in vars(base).get("BINDINGS", ())
        for key in binding.key.split(",")
    }
)


def random_keys(rng, most):
    """Half are the keys that open, close and confirm, since those change where the next one goes."""
    pools = ["enter", "enter", "escape", "y", "q"], [*BOUND_KEYS, "backspace"]
    return [rng.choice(rng.choice(pools)) for _ in range(rng.randint(2, most))]


def name_of(opened):
    if isinstance(opened, Picker):
        return opened.title
    if type(opened) is PageView:
        return opened.link.view if opened.link else "help"
    return type(opened).__name__


@pytest.fixture
def world():
    world = scenes.small()
    for number in range(5):
        world.submit(m.job("speech", f"sweep-{number}", {"gpu": 8}))
    return world


@pytest.fixture
def dump(world, tmp_path):
    return "-f", world.dump(tmp_path / "lab.json"), "--me", "ana"


@pytest.fixture
def replay(world, tmp_path):
    late = World().add(m.job("ci", "late"))
    late["metadata"]["uid"] = "late"
    changes = [(900, "ADDED", manifest) for manifest in world.objects.values()]
    path = recording(tmp_path / "r", *changes, (1000, "ADDED", late), (9000, "DELETED", late))
    return "-f", path, "--me", "ana"


@pytest.fixture
def writes(monkeypatch):
    """Stands in for a server that is slower than the keys, and lists the writes that reach it."""
    performed = []

    async def follow_logs(self, pod, container, previous, tail, take):
        await asyncio.Event().wait()

    async def manifest(self, address):
        await asyncio.sleep(0.02)
        return m.job(address.namespace, address.name)

    async def offers(self, subject):
        await asyncio.sleep(0.02)
        jobs = subject if isinstance(subject, list) else []
        return [Offer(*pair) for pair in job_actions(SETUP.systems, World().monitor.store, jobs)]

    async def perform(self, writes):
        performed.extend(writes)
        return []

    for answer in (follow_logs, manifest, offers, perform):
        monkeypatch.setattr(Backend, answer.__name__, answer)
    return performed


@pytest.fixture
def no_quitting(monkeypatch):
    """Lets one app take many bursts. A crash still ends it."""
    real_exit = KtopApp.exit

    def exit_on_a_crash(self, return_code=0):
        if return_code:
            real_exit(self, return_code=return_code)

    monkeypatch.setattr(KtopApp, "exit", exit_on_a_crash)


async def back_to_the_start(ui, lens):
    await ui.burst(*["escape"] * (2 * len(ui.app.screen_stack)))
    assert ui.app.screen is ui.app.overview
    ui.app.state.look(**vars(lens))


async def test_no_burst_crashes_or_writes(replay, writes, no_quitting, monkeypatch):
    rng = random.Random(SEED)
    reached, played = set(), set()
    real_play = Backend.play

    async def play(self, control):
        played.add(control)
        await real_play(self, control)

    monkeypatch.setattr(Backend, "play", play)
    monkeypatch.setattr(Backend, "contexts", ["east", "west"])
    async with screen(*replay, size=(80, 24)) as ui:
        ui.app.backend.may_write = True
        lens = ui.app.state.lens
        played.clear()
        ui.app.screen_change_signal.subscribe(ui.app, lambda opened: reached.add(name_of(opened)), immediate=True)
        for _ in range(ROUNDS):
            for name, route in [*ROUTES.items(), *(("", key) for key in REPLAY_KEYS.values())]:
                keys = [*route.split(), *random_keys(rng, 8)]
                reached.clear()
                await ui.burst(*keys)
                assert not name or name in reached, keys
                await back_to_the_start(ui, lens)
    assert played == set(REPLAY_KEYS)
    assert not writes


async def test_a_burst_ends_on_the_same_screen_as_slow_typing(dump, writes, no_quitting):
    rng = random.Random(SEED)
    routes = rng.choices(list(ROUTES.values()), k=5 * ROUNDS)
    bursts = [["s", *"name", "enter"], ["slash", *"lla", "enter"], ["enter", "y", "G"], ["escape"] * 3]
    bursts += [["escape", "escape", *route.split(), *random_keys(rng, 6)] for route in routes]

    def without_the_hints(text):
        """A notice stands in their place for some seconds, so they depend on the pace."""
        return text.splitlines()[:-1]

    async with screen(*dump, size=(80, 24)) as ui:
        at_once = [without_the_hints(await ui.burst(*keys)) for keys in bursts]
    async with screen(*dump, size=(80, 24)) as ui:
        for keys, expected in zip(bursts, at_once, strict=True):
            for key in keys:
                await ui.burst(key)
                await ui.pilot.pause(0.02)
            assert without_the_hints(ui.text) == expected, keys


async def test_a_yes_that_was_typed_ahead_confirms_nothing(dump, writes):
    async with screen(*dump) as ui:
        ui.app.backend.may_write = True
        text = await ui.burst("x", *"del", "enter", "y", "y")
        assert "Delete Job vision/resnet?" in text and "press y again" in text
        assert not writes
        assert "Done: delete" in await ui.burst("y", "y", "escape")
        assert [(write.verb, write.address.name) for write in writes] == [("delete", "resnet")]


async def test_a_server_that_never_answers_does_not_freeze_the_keys(dump, monkeypatch):
    async def manifest(self, address):
        await asyncio.Event().wait()

    monkeypatch.setattr(Backend, "manifest", manifest)
    async with screen(*dump) as ui:
        assert "LARGEST" in await ui.burst("y", "escape", "o")
