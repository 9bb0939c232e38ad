"""GPU use and the view of people, on the screen."""

from typing import get_args

import jsonschema
import pytest

from ktop.kube.gpu_metrics import SourcePhase
from ktop.kube.quantity import ONE
from ktop.model.gpu_use import GpuTotals
from ktop.model.queues import Meter
from ktop.report import charts
from ktop.report.gpu_source import gpu_source_in_words
from ktop.report.text import as_text, to_ascii
from ktop.ui.lines import Lines
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.screen import screen
from tests.lab.world import START, World
from tests.rules.test_cases import SCHEMA
from tests.screen import scenes

SENTENCE = "You wait for 8 GPUs. wei's notebook has held 8 at 0% for 14 hours."
TOUR = [
    ("overview", "", "8 GPU idle 14h"),
    ("users", "u", "MAX WAIT"),
    ("a user's jobs", "enter", "users › bo"),
    ("a job with a hung rank", "enter", "GPU 5 idle 40m"),
    ("its pod", "enter", "Pod vision/vit-large-1"),
]


@pytest.fixture
def measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.measured().dump(tmp_path / "lab.json")
    return "-f", "lab.json", "--me", "ana"


async def test_from_a_user_to_the_gpu_that_does_nothing(measured, snapshot):
    async with screen(*measured, size=(80, 24)) as ui:
        for name, keys, word in TOUR:
            await ui.press(*keys.split())
            assert await ui.see(word, 5) == snapshot(name=name)
        assert "MAX WAIT" in await ui.press("colon", *"users", "enter")


def test_why_names_the_idle_holder_first(measured):
    text = ktop("why", "resnet", *measured).out
    assert SENTENCE in text and "Held by  notebook" in text
    [job] = ktop("why", "resnet", "-o", "json", *measured).json["jobs"]
    assert SENTENCE in job["explanation"] and "Held by notebook" in job["explanation"]
    assert [holder["name"] for holder in job["holders"]] == ["vit-large", "notebook"], "the largest is still first"


def test_an_idle_holder_is_the_first_to_be_asked_to_stop(tmp_path):
    world = World(gpu_source(), m.flavor("a100"), m.node("big", {"gpu": 8}), now=START - 9000)
    world.add(m.cluster_queue("q", {"a100": {"gpu": 8}}), m.local_queue("ml", "q"))
    for name in ("old", "young"):
        world.admit(m.job("ml", name, {"gpu": 4}), "q", "a100")
        world.now += 4000
    world.submit(m.job("ml", "waiter", {"gpu": 4}))

    def stopped_when_old_has(*devices):
        world.add(pod_gpus(world.find("Pod", "old-0"), *devices))
        [job] = ktop("why", "waiter", "-o", "json", "-f", world.dump(tmp_path / "f")).json["jobs"]
        return next(remedy["what_if"] for remedy in job["remedies"] if remedy["who"] == "holder")

    idle = {"busy": 0, "idleSince": START - 8000}
    assert stopped_when_old_has(idle, idle, idle, idle) == ["--stop", "ml/old"]
    assert stopped_when_old_has(idle, 1, 1, 1) == ["--stop", "ml/young"]


def test_json_has_a_jobs_use_or_null():
    world = scenes.measured()
    idle = {"busy": 0, "memory": 0.02, "idle_gpus": 8, "idle_since": "2026-05-28T06:26:40Z"}
    jsonschema.validate(world.report(), SCHEMA)
    assert world.job("notebook")["gpu_use"] == idle
    assert world.job("asr")["gpu_use"] == {"busy": 0.55, "memory": 0.4, "idle_gpus": 0, "idle_since": None}
    assert [world.job(name)["gpu_use"] for name in ("tts", "demo", "resnet")] == [None, None, None]


@pytest.mark.parametrize(
    ("used", "measured", "busy", "idle", "bar"),
    [
        (6, 6, 6, 0, "■■■■■■··"),
        (6, 6, 3, 0, "□□□■■■··"),
        (6, 6, 0, 6, "□□□□□□··"),
        (6, 2, 0, 2, "□□■■■■··"),
        (16, 16, 12, 4, "□□■■++++"),
        (64, 64, 63, 1, "□+++++++"),
        (64, 63, 0, 63, "□□□□□□□+"),
    ],
)
def test_a_bar_draws_as_not_busy_only_what_was_measured(used, measured, busy, idle, bar):
    meter = Meter(m.GPU, None, used=used * ONE, quota=8 * ONE)
    assert as_text(charts.bar(meter, 8, GpuTotals(used, measured, busy, idle))) == bar


def test_every_mark_of_a_bar_is_its_own_in_ascii_too():
    assert len({to_ascii(glyph) for (glyph, _), _ in charts.LEGEND}) == len(charts.LEGEND)


def test_idle_gpus_show_only_in_the_bar_of_their_flavor(tmp_path):
    world = scenes.measured()
    world.add(pod_gpus(world.find("Pod", "asr-0"), *[1] * 4))
    sleeper = world.admit(m.job("speech", "sleeper", {"gpu": 1}), "speech", "a100", "a100-3")
    world.add(pod_gpus(world.children(sleeper)[0], {"busy": 0, "idleSince": START - 600}))
    speech = next(line for line in ktop("status", "-f", world.dump(tmp_path / "f")).out.splitlines() if "7/8" in line)
    assert "7/8 t4" in speech and "□" not in speech and "idle" not in speech


async def test_new_figures_are_drawn_and_unchanged_ones_send_nothing(measured, monkeypatch):
    world = scenes.measured()
    async with screen(*measured) as ui:
        # Remedies that arrive late would bring the backend's own picture back.
        monkeypatch.setattr(ui.app.state, "show_the_latest", lambda prepared=None: None)
        first = world.picture()
        ui.app.state.show(first)
        assert "9 idle" in await ui.press()

        world.add(pod_gpus(world.find("Pod", "notebook-0"), *[0.5] * 8))
        second = world.picture()
        assert second.revision == first.revision
        ui.app.state.show(second)
        await ui.press()
        assert " 1 idle" in ui.line("24/24") and "50%" in ui.line("service") and "wei's notebook" not in ui.text

        sent = []
        monkeypatch.setattr(Lines, "refresh", lambda self, *regions, **_: sent.extend(regions))
        world.add(pod_gpus(world.find("Pod", "notebook-0"), *[0.501] * 8))
        ui.app.state.show(world.picture())
        assert not sent
        world.add(pod_gpus(world.find("Pod", "notebook-0"), *[0.51] * 8))
        ui.app.state.show(world.picture())
        assert [region.width for region in sent] == [len("51%")]


@pytest.mark.parametrize("phase", get_args(SourcePhase))
def test_every_state_of_the_source_is_put_into_words(phase):
    world = World(gpu_source(phase, reason="timed out", since=START - 600))
    world.run(m.job("ml", "train", {"gpu": 1}))
    text = as_text(gpu_source_in_words(world.picture(), START))
    expected = {
        "off": "this file has none",
        "no-accelerators": "once it sees",
        "searching": "looking",
        "not-found": "monitoring/prometheus:9090 has no metrics",
        "forbidden": "the right to get services/proxy",
        "failing": "cannot be read (timed out)",
        "stale": "has not been read for 10 minutes (timed out)",
        "reading": "It was recorded with the rest, from the service monitoring/prometheus:9090.",
    }[phase]
    assert expected in text


@pytest.mark.parametrize("phase", ["off", "no-accelerators"])
def test_a_cluster_without_gpus_hears_nothing_of_them(phase):
    assert not gpu_source_in_words(World(gpu_source(phase), m.job("ml", "build", {"cpu": 1})).picture(), START)
