"""How the overview spends its rows and columns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktop.kube.quantity import ONE
from ktop.model.queues import Meter
from ktop.report import charts
from ktop.report.lens import Lens, Selection
from ktop.report.pages.index import summary
from ktop.report.queue_table import queue_table
from ktop.report.reading import title_rule
from ktop.report.sheet import Link, Scene
from ktop.report.text import as_text, width_of
from ktop.ui.pane_heights import Heights, pane_heights
from tests.lab import manifests as m
from tests.lab.screen import eventually, screen
from tests.lab.world import World
from tests.screen import scenes


def pane(ui, number):
    """Its rows, without its title."""
    rows, inside = [], False
    for line in ui.text.splitlines()[:-1]:
        if line.startswith("─"):
            inside = line.startswith(f"─ {number} ")
        elif inside:
            rows.append(line)
    return rows


def flat(rows):
    return " ".join(" ".join(rows).split())


async def test_at_80_by_24_the_demo_shows_eight_jobs_and_each_reason_whole():
    async with screen("--demo", size=(80, 24)) as ui:
        details, reasons = ui.app.overview.details, 0
        await ui.press("2", "g")
        for _ in range(12):
            assert len(pane(ui, 2)[1:]) >= 8, ui.text
            reason = [as_text(line) for line in details.sheet.lines()[: details.sheet.lead]]
            assert flat(pane(ui, 3)).startswith(flat(reason))
            reasons += bool(reason)
            await ui.press("j")
        assert reasons >= 8


async def test_no_row_is_blank_while_another_pane_hides_some():
    async with screen("--demo", size=(150, 34)) as ui:
        for keys in ("2G", "g", "j", "j", "1"):
            await ui.press(*keys)
            assert "/" in ui.line("─ 2 ").rpartition("─ ")[2], "some jobs are out of sight"
            assert all(pane(ui, 1) + pane(ui, 2) + pane(ui, 3)), ui.text


async def test_z_zooms_whichever_pane_is_in_use():
    async with screen("--demo", size=(80, 24)) as ui:
        await ui.press("2", "z")
        assert [len(pane(ui, number)) for number in (1, 2, 3)] == [0, 21, 0] and "zoomed" in ui.line("─ 2 ")
        await ui.press("tab")
        assert [len(pane(ui, number)) for number in (1, 2, 3)] == [0, 0, 21]
        await ui.press("1")
        assert [len(pane(ui, number)) for number in (1, 2, 3)] == [21, 0, 0]
        for key in ("escape", "z z"):
            await ui.press(*key.split())
            assert all(pane(ui, number) for number in (1, 2, 3)) and "zoomed" not in ui.text


async def test_the_panes_keep_their_heights_until_the_cursor_rests(monkeypatch):
    async with screen("--demo", size=(120, 35)) as ui:
        await ui.press("2", "g")
        before = len(pane(ui, 2))
        monkeypatch.setattr("ktop.ui.overview.SECONDS_TO_REST", 3600)
        await ui.press("G")
        assert len(pane(ui, 2)) == before
        monkeypatch.setattr("ktop.ui.overview.SECONDS_TO_REST", 0.2)
        await ui.press("k")
        await eventually(lambda: len(pane(ui, 2)) > before, explain=lambda: ui.text)


async def test_unfolded_queues_get_their_rows_at_once(monkeypatch):
    async with screen("--demo", size=(120, 35)) as ui:
        await ui.press("1", "j", "h")
        monkeypatch.setattr("ktop.ui.overview.SECONDS_TO_REST", 3600)
        await ui.press("l")
        assert "staging/compute" in pane(ui, 1)[-1]


@given(
    room=st.integers(6, 80),
    needed=st.builds(Heights, st.integers(3, 300), st.integers(2, 300), st.integers(1, 60)),
    answer=st.integers(1, 12),
    focus=st.sampled_from(["queues", "jobs", "details"]),
)
def test_the_heights_fill_the_room_and_waste_none_that_the_jobs_need(room, needed, answer, focus):
    heights = pane_heights(room, needed, min(answer, needed.details), focus, queues_lead=focus == "queues")
    assert sum(heights) == room and min(heights) >= 0 and getattr(heights, focus) > 0
    if all(heights) and heights.jobs < needed.jobs:
        assert heights.queues <= needed.queues and heights.details <= needed.details


@given(st.text(max_size=90), st.lists(st.text(max_size=30), max_size=3), st.text(max_size=90), st.integers(20, 200))
def test_a_title_is_exactly_as_wide_as_its_pane(title, facts, note, width):
    assert width_of(title_rule(title, [(fact, "") for fact in facts], note, width, False, False)) == width


@pytest.mark.parametrize(
    ("used", "bar"), [(0, "·····"), (1, "■····"), (999, "■■■■·"), (1000, "■■■■■"), (1001, "■■■■+")]
)
def test_a_bar_is_empty_or_full_only_if_the_quota_is(used, bar):
    meter = Meter("cpu", None, used=used * ONE, quota=1000 * ONE)
    assert as_text(charts.bar(meter, 5)) == bar
    assert (as_text(charts.percentage(meter)) == "100%") == (used >= 1000)


def queues(world, width=78):
    """The table's facts, its header, and its rows, as words."""
    picture = world.picture()
    sheet = queue_table(Scene(picture, Selection(picture, Lens()), world.now, width))
    assert all(width_of(line) <= width for line in sheet.lines())
    figures = [[word for word in as_text(line).split() if "/" in word] for line in sheet.lines()]
    return [text for text, _ in sheet.facts], " ".join(as_text(sheet.header).split()), figures


def with_flavors(flavors, world=None):
    """Each flavor has a node of eight GPUs, of which the quota is six, and a job holds two of the first."""
    world = world or World()
    for flavor in flavors:
        world.add(m.flavor(flavor, nodeLabels={"gpu": flavor}), m.node(flavor, {"gpu": 8}, {"gpu": flavor}))
    world.add(m.cluster_queue("q", {flavor: {"gpu": 6} for flavor in flavors}), m.local_queue("ml", "q"))
    world.admit(m.job("ml", "holder", {"gpu": 2}), "q", flavors[0], flavors[0])
    return world


def test_each_gpu_flavor_has_a_column_and_all_jobs_has_the_nodes_total():
    facts, header, (total, queue) = queues(with_flavors(["a100", "h100"]))
    assert facts == ["GPUs free on nodes: 8 h100", "6 a100"] and "GPU a100 GPU h100" in header
    assert (total, queue) == (["2/8", "0/8"], ["2/6", "0/6"])


def test_too_many_flavors_for_the_width_share_a_column():
    facts, header, (total, queue) = queues(with_flavors([f"model-{number}" for number in range(9)]))
    assert header.count("GPU") == 1 and (total, queue) == (["2/72"], ["2/6"]) and len(facts) == 9


def test_a_node_that_is_out_of_service_has_nothing_free():
    world = with_flavors(["a100"])
    world.add(m.node("spare", {"gpu": 8}, {"gpu": "a100"}, unschedulable=True))
    facts, _, (total, _) = queues(world)
    assert facts == ["GPUs free on nodes: 6 a100"] and total == ["2/8"]


def test_a_node_at_its_limit_of_pods_keeps_its_gpus_and_has_none_free():
    world = with_flavors(["a100"])
    world.add(m.node("crowded", {"gpu": 8, "pods": 1}, {"gpu": "a100"}))
    world.run(m.job("ml", "last-pod", {"gpu": 1}), "crowded")
    facts, _, (total, _) = queues(world)
    assert facts == ["GPUs free on nodes: 6 a100"] and total == ["3/16"]


def test_models_are_told_apart_without_any_flavor():
    world = World()
    for name, product in (("one", "NVIDIA-H100"), ("two", "NVIDIA-L4")):
        world.add(m.node(name, {"gpu": 8}, {"nvidia.com/gpu.product": product}))
    world.run(m.job("ml", "holder", {"gpu": 8}), "one")
    assert queues(world)[0] == ["GPUs free on nodes: 8 L4", "0 H100"]


def test_a_user_who_cannot_see_the_nodes_gets_the_quota_and_never_zero():
    world = with_flavors(["a100", "h100"], World(hidden=["nodes"]))
    facts, _, (total, _) = queues(world)
    assert facts == ["GPUs free in quota: 6 h100", "4 a100"] and total == ["2/6", "0/6"]


def test_quotas_of_one_namespace_are_not_added_up():
    world = World()
    world.quota("ml", {"requests.cpu": 8}, {"requests.cpu": 2})
    facts, _, (total, _) = queues(world)
    assert not facts and not total


@pytest.mark.parametrize("width", [38, 58, 78, 98, 118, 158, 198])
def test_the_bars_fit_every_width(width):
    assert all(queues(scenes.measured(), width)[2])


async def test_a_position_stands_beside_its_queue_and_details_say_what_the_row_does_not(tmp_path):
    async with screen("-f", scenes.small().dump(tmp_path / "f"), "--me", "ana", size=(120, 35)) as ui:
        assert pane(ui, 2)[0].split()[0] == "#" and "#1 in vision" in ui.line("─ 3 ")
        await ui.press("1", "g", "2", "slash", *"resnet|vit|align", "enter")
        assert "#" not in pane(ui, 2)[0] and "vision #1" in ui.line("resnet  ")
        await ui.press("slash", "ctrl+u", *"vit", "enter")
        assert flat(pane(ui, 3)) == "On big, holding 12 GPU, 16 CPU. It holds some of what resnet waits for."


def test_a_pod_without_a_node_holds_only_what_its_quota_counts():
    world = World(m.node("big", {"cpu": 64, "gpu": 8}))
    world.quota("ml", {"requests.cpu": 16}, {"requests.cpu": 4})
    world.run(m.job("ml", "huge", {"cpu": 4, "gpu": 12}, labels={"user": "ana"}), node=None)
    picture = world.picture()
    details = summary(Scene(picture, Selection(picture, Lens()), world.now, 78), Link("queue", None))
    assert "By user: ana 4 CPU" in map(as_text, details.lines())


def test_all_jobs_adds_up_accelerators_of_several_makes():
    world = World(m.node("one", {"gpu": 8}), m.node("two", {"amd.com/gpu": 4}))
    world.run(m.job("ml", "holder", {"amd.com/gpu": 3}), "two")
    facts, _, (total,) = queues(world)
    assert facts == ["GPUs free on nodes: 9"] and total == ["3/12"]


async def test_namesakes_keep_their_namespaces_on_a_narrow_screen(tmp_path):
    world = World(m.node("big", {"cpu": 1}), m.job("one", "train", {"cpu": 2}), m.job("two", "train", {"cpu": 2}))
    async with screen("-f", world.dump(tmp_path / "f"), size=(80, 24)) as ui:
        assert {tuple(row.strip("› ").split()[:2]) for row in pane(ui, 2)[1:]} == {("one", "train"), ("two", "train")}
        assert "--write" in await ui.press("x")


async def test_a_tiny_terminal_keeps_the_counts_and_the_start_of_the_reason():
    async with screen("--demo", size=(72, 10)) as ui:
        assert ui.line(" ktop ").endswith("2 never")
        await ui.press("3")
        assert pane(ui, 3)[0].startswith(" Needs 16 GPU")
