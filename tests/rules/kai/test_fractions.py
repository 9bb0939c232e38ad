"""Parts of GPUs."""

from tests.rules.kai.cluster import GPU, Kai, node, queue

CPU = {"cpu": 1}


def part(fraction, devices=1):
    return {"gpu-fraction": str(fraction), "gpu-fraction-num-devices": str(devices)}


def reserve(world, sharing_pod):
    labels = {"runai-gpu-group": "card"}
    pod = world.find("Pod", sharing_pod)
    pod["metadata"]["labels"] = labels
    reservation = world.bare_pod(
        "card", {"gpu": 1}, "big", namespace="kai-resource-reservation", restartPolicy="Always"
    )
    reservation["metadata"]["labels"] = {"app": "kai-resource-reservation", **labels}
    world.add(pod, reservation)


def test_fractions_are_charged_and_shown_as_fractions():
    world = Kai(queue("q", gpu=(1, 1.5)))
    world.train("holder", "q", CPU, on=["big"], annotations=part(0.6, devices=2))
    world.train("job", "q", CPU, annotations=part(0.5))
    assert (world.meter("q", GPU)["used"], world.job("job")["requests"][GPU]) == (1.2, 0.5)
    assert (world.shortfall("job"), world.holders("job")) == ({GPU: 0.2}, ["holder"])
    assert "Needs 0.5 GPU" in world.explanation("job")


def test_gpu_memory_counts_as_a_part_of_its_card():
    world = Kai(queue("q"), nodes=[node("big", 8, labels={"nvidia.com/gpu.memory": "40000"})])
    world.train("holder", "q", CPU, on=["big"], annotations={"gpu-memory": "10000"})
    assert world.meter("q", GPU)["used"] == 0.25


def test_a_shared_gpu_comes_free_with_its_last_pod():
    world = Kai(queue("q"), nodes=[node("big", 1)])
    world.train("holder", "q", CPU, on=["big"], annotations=part(0.5))
    reserve(world, "holder-0")
    world.train("whole", "q", 1)
    assert world.verdict("whole")[0] == "starts"
    assert world.meter("q", GPU)["used"] == 0.5


def test_where_packing_decides_it_is_unknown():
    world = Kai(queue("q"), nodes=[node("big", 1)])
    world.serve("chat", "q", CPU, on=["big"], annotations=part(0.5))
    reserve(world, "chat-0")
    world.train("job", "q", CPU, annotations=part(0.4))
    assert world.verdict("job")[0] == "unknown"
    assert "how fractions are packed" in world.explanation("job")
