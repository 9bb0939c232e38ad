"""The nodes view, folded by topology."""

import pytest

from ktop.kube.node import NODES
from ktop.kube.topology import accelerator_model, level_noun
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.world import World
from tests.screen import scenes

ZONE, RACK, PRODUCT = "topology.kubernetes.io/zone", "topology.kubernetes.io/rack", "nvidia.com/gpu.product"


def racks(nodes_each):
    """Two zones, each with a rack named r1. Only east has a second, of another model."""
    world = World(m.node("login", {"cpu": 8}))
    for zone, rack, product in (
        ("east", "r1", "NVIDIA-H100-80GB-HBM3"),
        ("east", "r2", "Tesla-T4"),
        ("west", "r1", "NVIDIA-H100-80GB-HBM3"),
    ):
        labels = {ZONE: zone, RACK: rack, PRODUCT: product}
        world.add(*(m.node(f"{zone}-{rack}-{n}", {"cpu": 64, "gpu": 8}, labels) for n in range(nodes_each)))
    return world


def words(line):
    return " ".join(line.strip("›").split())


async def test_each_domain_has_its_free_accelerators_by_model_and_its_largest_job(tmp_path):
    world = racks(3)
    for node, gpus in (("east-r1-0", 2), ("east-r1-1", 2), ("east-r2-0", 8), ("east-r2-1", 8), ("west-r1-0", 7)):
        world.run(m.job("x", f"on-{node}", {"gpu": gpus}), node)
    world.add(
        m.node("west-r1-1", {"gpu": 8}, world.find("Node", "west-r1-1")["metadata"]["labels"], unschedulable=True)
    )
    async with screen("-f", world.dump(tmp_path / "racks.json"), size=(110, 40)) as ui:
        await ui.press("o")
        east, west = words(ui.line("▾ east")), words(ui.line("▾ west"))
        assert east.startswith("▾ east (6) 20 H100-80GB, 8 T4") and east.endswith("3 × 6 H100-80GB")
        assert west.startswith("▾ west (3, 1 out) 9 H100-80GB") and west.endswith(" 8 H100-80GB")
        assert ui.text.count("▾ r1 (3") == 2
        assert "ZONE › RACK › NODE" in ui.text and "login" in ui.text
        assert "With one pod a node, the largest job in one rack: 3 × 6 H100-80GB (r1); in one zone: 3 × 6" in ui.text


async def test_on_a_small_screen_the_nodes_come_before_the_summary(tmp_path):
    async with screen("-f", racks(2).dump(tmp_path / "racks.json"), size=(40, 10)) as ui:
        assert "largest pod" not in await ui.press("o") and ui.line("›▾ east")
        assert "FLAVOR" in await ui.press("G")


async def test_kueues_topology_gives_the_levels(tmp_path):
    async with screen("-f", scenes.racks().dump(tmp_path / "racks.json"), size=(120, 40)) as ui:
        assert "BLOCK › RACK › NODE" in await ui.press("o")
        assert words(ui.line("▾ rack-2")).endswith("/8Ti 8 H100") and words(ui.line("▾ rack-4")).endswith(
            "2 × 8 A100-80GB"
        )


async def test_a_long_list_opens_folded_and_a_search_looks_inside(tmp_path):
    async with screen("-f", racks(20).dump(tmp_path / "racks.json"), size=(80, 24)) as ui:
        assert "▸ r2 (20)" in await ui.press("o") and "east-r1-0" not in ui.text
        assert "east-r1-0" in await ui.press("j", "enter")
        assert "east-r1-0" not in await ui.press("enter")
        assert "west-r1-17" in await ui.press("slash", *"r1-17")
        assert "Node east-r1-17" in await ui.press("enter", "enter")


async def test_labels_that_group_nothing_leave_a_plain_list(tmp_path):
    world = World(*(m.node(f"n{n}", {"cpu": 8}, {ZONE: "east", RACK: f"r{n}"}) for n in range(3)))
    async with screen("-f", world.dump(tmp_path / "flat.json")) as ui:
        assert "▾" not in await ui.press("o") and "n2" in ui.text


@pytest.mark.parametrize(
    ("labels", "model"),
    [
        ({PRODUCT: "NVIDIA-A100-SXM4-80GB"}, "A100-80GB"),
        ({"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}, "T4"),
        ({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, "MI300X"),
        ({}, ""),
    ],
)
def test_a_model_is_named_as_people_say_it(labels, model):
    assert accelerator_model(World(m.node("n", {"gpu": 1}, labels)).monitor.store.get(NODES, "n")) == model


@pytest.mark.parametrize(
    ("label", "noun"),
    [
        ("kubernetes.io/hostname", "node"),
        ("cloud.google.com/gce-topology-subblock", "subblock"),
        ("example.com/topology-rack", "rack"),
        ("example.com/pod-7", "pod-7"),
    ],
)
def test_a_level_is_called_by_its_everyday_word(label, noun):
    assert level_noun(label) == noun
