"""The real app, by keys alone. `pytest --snapshot-update` accepts a change in looks."""

import gc
import json
import weakref

import pytest

from ktop.kube.kind import LOADING
from ktop.kube.meta import rfc3339
from ktop.kube.pod import PODS
from ktop.monitor.actions import job_actions
from ktop.monitor.backend import Backend, Offer
from ktop.report import health
from ktop.report.lens import Lens, Selection
from ktop.report.sheet import Link, Scene, Sheet
from ktop.report.text import as_text
from ktop.sources.preferences import load_preferences
from ktop.sources.stream import SetState
from tests.commands.test_commands import hostile_dump, recording
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.world import SETUP, START, World
from tests.screen import scenes

# Each view, the keys that lead to it from the one before, and a word that shows it is the right one.
TOUR = [
    ("overview", "", "Why resnet waits"),
    ("queue summary", "escape", "ClusterQueue vision"),
    ("queue", "d", "Biggest holders"),
    ("history", "t", "Jobs waiting"),
    ("waiting job", "escape escape enter enter", "ktop › resnet"),
    ("running job", "enter", "ktop › resnet › vit-large"),
    ("pod", "enter", "Containers"),
    ("logs", "enter", "needs a live cluster"),
    ("problems", "escape escape escape escape p", "never fits"),
    ("nodes", "escape o", "LARGEST JOB"),
    ("node", "enter", "Node spare"),
    ("activity", "escape escape a", "submitted"),
    ("access", "escape i", "Current: "),
    ("help", "escape question_mark", "only my jobs"),
    ("palette", "escape colon", "Go to"),
    ("attention", "escape exclamation_mark", "needs a person"),
]


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.small().dump(tmp_path / "lab.json")
    return "-f", "lab.json", "--me", "ana"


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])
async def test_every_view(small, size, snapshot):
    async with screen(*small, size=size) as ui:
        for name, keys, word in TOUR:
            await ui.press(*keys.split())
            assert await ui.see(word, 5) == snapshot(name=name)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])
async def test_the_views_that_need_a_server(small, size, snapshot, monkeypatch):
    """Fixed answers, for their looks alone. tests/live/test_actions.py gets real ones."""

    async def follow_logs(self, pod, container, previous, tail, take):
        take([f"epoch {n}: loss {1 / n:.3f}" for n in range(1, 60)])

    async def manifest(self, address):
        return m.job(address.namespace, address.name, {"gpu": 6})

    async def offers(self, jobs):
        return [Offer(*pair) for pair in job_actions(SETUP.systems, World().monitor.store, jobs)]

    for answer in (follow_logs, manifest, offers):
        monkeypatch.setattr(Backend, answer.__name__, answer)
    async with screen(*small, size=size) as ui:
        ui.app.backend.may_write = True
        for name, keys, word in (
            ("logs", "G enter enter enter", "epoch 59"),
            ("yaml", "escape escape y", "kind: Job"),
            ("actions", "escape x", "change priority"),
            ("confirmation", "enter", "go ahead"),
        ):
            await ui.press(*keys.split())
            assert await ui.see(word, 5) == snapshot(name=name)


def test_loading_shows_progress_for_each_kind_and_withholds_verdicts():
    world = scenes.small()
    world.picture()
    world.monitor.apply([SetState(PODS, LOADING)])
    picture = world.picture()
    assert {view.finding.cause for view in picture.jobs.values() if view.finding} == {"loading"}
    first = health.loading(Scene(picture, Selection(picture, Lens()), world.now, 80)).lines()[1]
    assert as_text(first).split() == ["pods", "6", "loading…"]


async def test_a_crowded_namespace_opens_on_my_waiting_work(tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    scenes.crowded().dump(tmp_path / "lab.json")
    async with screen("-f", "lab.json", "--me", "pia", size=(80, 24)) as ui:
        assert "4 GPU short" in ui.line("›281 pia-finetune") and "Needs 4 GPU (a100)" in ui.text
        assert "7 failed" in ui.line("lr-search ×300")
        assert ui.text == snapshot
        assert "lr-search-2" in await ui.press("j", "enter")
        assert "lr-search-2" not in (await ui.press("j", "h")).partition("3 Why")[0]
        assert "lr-search" not in (await ui.press("m")).partition("3 Why")[0]


async def test_filter_sort_namespace_and_palette(small):
    async with screen(*small) as ui:
        await ui.press("slash", *"llava", "enter")
        assert "asks 64 GPU" in ui.text and "resnet" not in ui.text.partition("3 Why")[0]
        assert "resnet" in await ui.press("escape")
        await ui.press("s", *"name", "enter")
        assert ui.text.index("llava") < ui.text.index("resnet")
        assert "vision" not in await ui.press("n", *"ci", "enter")
        assert "Jobs in science" in await ui.press("0", "colon", *"scie", "enter")


async def test_the_theme_and_the_bars_persist(small):
    async with screen(*small) as ui:
        await ui.press("colon", *"theme", "enter", *"textual-light", "enter")
        assert "GPU" not in (await ui.press("b", *"accel", "enter")).splitlines()[2]
    assert (load_preferences().theme, load_preferences().resources) == ("textual-light", ("cpu", "memory"))


async def test_settings_that_cannot_be_read_are_not_overwritten(small, tmp_path):
    (path := tmp_path / "config/ktop/settings.json").parent.mkdir(parents=True)
    path.write_text("{oops")
    async with screen(*small, size=(200, 40)) as ui:
        assert "Ignoring" in await ui.press("b", "enter")
    assert path.read_text() == "{oops"


async def test_replay_and_a_cursor_that_follows_its_job(tmp_path):
    jobs = [
        json.loads(json.dumps(World(now=START - n).add(m.job("x", name))))
        for n, name in enumerate(["kept", "older", "oldest"])
    ]
    for job in jobs:
        job["metadata"]["uid"] = job["metadata"]["name"]
    path = recording(
        tmp_path / "r", (0, "ADDED", jobs[0]), (30, "ADDED", jobs[1]), (50, "ADDED", jobs[2]), (200, "DELETED", jobs[1])
    )
    async with screen("-f", path, size=(200, 40)) as ui:
        assert "replay" in ui.line("paused") and rfc3339(START)[:10] in ui.line("paused")
        await ui.press("f", "full_stop")
        assert "oldest" not in await ui.see("older")
        await ui.press("right_square_bracket")
        assert (await ui.see("oldest")).index("oldest") < ui.text.index("★ kept") and "›" in ui.line("★ kept")
        assert "submitted" in await ui.press("a")
        await ui.press("escape", "left_square_bracket", "left_square_bracket")
        assert "older" not in await ui.see(rfc3339(START + 2)[11:19])
        await ui.press(*["plus"] * 7, "space")
        await ui.see("ended")


async def test_only_visible_rows_are_drawn(small):
    async with screen(*small) as ui:
        drawn, pane = set(), ui.app.overview.jobs
        pane._source = lambda width: Sheet(
            "", [Link("job", n) for n in range(10_000)], lambda index: drawn.add(index) or [], []
        )
        pane.reload()
        await ui.press("G")
        assert 9999 in drawn and len(drawn) < 80


async def test_an_empty_cluster_says_what_was_looked_for(tmp_path):
    async with screen("-f", World().dump(tmp_path / "f")) as ui:
        assert "Looked for: clusterqueues" in ui.text


@pytest.mark.parametrize(
    ("flags", "keys"), [(["--mine"], ""), ([], "m"), (["-l", "team=none"], "")], ids=["--mine", "m", "-l"]
)
async def test_a_filter_that_hides_every_job_is_explained(small, flags, keys):
    async with screen("-f", "lab.json", "--me", "stranger", *flags, size=(200, 40)) as ui:
        await ui.press(*keys)
        explanation = health.nothing_here(ui.app.state.scene(196))
        assert f"2 {explanation.title}" in ui.text and as_text(explanation.lines()[0]) in ui.text


async def test_closed_views_hold_no_picture_and_are_forgotten(tmp_path, monkeypatch):
    async def offers(self, jobs):
        return [Offer(*pair) for pair in job_actions(SETUP.systems, World().monitor.store, jobs)]

    monkeypatch.setattr(Backend, "offers", offers)
    jobs = [World().add(m.job("x", f"job{n}")) for n in range(8)]
    for job in jobs:
        job["metadata"]["uid"] = job["metadata"]["name"]
    path = recording(tmp_path / "r", *((30 * n, "ADDED", job) for n, job in enumerate(jobs)))
    async with screen("-f", path) as ui:
        ui.app.backend.may_write = True
        await ui.press("full_stop")
        gc.disable()
        try:
            picture = weakref.ref(ui.app.picture)
            await ui.press("2", "enter")
            view = weakref.ref(ui.app.screen)
            await ui.press("escape", "a", "escape", "n", "escape")
            assert "go ahead" in await ui.press("x", "enter")
            await ui.press("n", *["full_stop"] * 5)
            assert picture() is None
        finally:
            gc.enable()
        gc.collect()
        assert view() is None


async def test_a_pane_that_a_short_terminal_hides_keeps_its_cursor(small):
    async with screen(*small, size=(60, 15)) as ui:
        assert "Jobs in speech" in await ui.press("1", "g", "j", "j", "enter")
        assert "Jobs in speech" in await ui.press("r")


async def test_paging_up_in_a_page_without_links(small):
    async with screen(*small) as ui:
        assert "ktop › access" in await ui.press("i", "ctrl+b", "p", "escape")


@pytest.mark.parametrize("size", [(40, 10), (60, 16)])
async def test_a_tiny_terminal_and_hostile_text(tmp_path, size):
    async with screen("-f", hostile_dump(tmp_path / "f"), "--ascii", size=size) as ui:
        assert "never fits" in ui.text
        for key in ["enter", "escape", "p", "o", "i", "question_mark", "colon", "escape"]:
            assert (await ui.press(key)).isascii() and "\x1b" not in ui.text
