"""Clusters to look at."""

from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.world import START, World

USERS = ["ana", "bo", "cy", "dee", "eli", "fay", "gus", "hal", "ida", "jo", "kim", "lou", "max", "nia", "oz", "pia"]


def crowded():
    """Sixteen people in one namespace, and three sweeps of 300. Pia's job is far down the line."""
    world = World(
        m.flavor("a100"), m.cluster_queue("lab", {"a100": {"cpu": 512, "gpu": 32}}), m.local_queue("lab", "lab")
    )
    world.add(m.node("big", {"cpu": 512, "gpu": 32}))

    def job(name, user, gpus=1):
        return m.job("lab", name, {"cpu": 8, "gpu": gpus}, labels={"user": user})

    sweeps = dict(zip(("lr-search", "ablation", "seeds"), USERS, strict=False))
    for name, user in sweeps.items():
        finished = [world.admit(job(f"{name}-{n}", user), "lab", "a100") for n in range(200)]
        world.now += 600
        for number, run in enumerate(finished):
            world.finish(run, *(("Failed", "OOMKilled") if name == "lr-search" and number < 7 else ()))
    for user in USERS[3:11]:
        world.admit(job(f"{user}-model", user), "lab", "a100")
    for name, user in sweeps.items():
        for number in range(200, 300):
            run = job(f"{name}-{number}", user)
            world.admit(run, "lab", "a100") if number < 208 else world.submit(run)
        world.now += 30
    for user in USERS[11:]:
        world.now += 30
        world.submit(job(f"{user}-finetune", user, 4))
    return world


def small():
    """Something for every view."""
    world = World(
        m.flavor("a100", nodeLabels={"gpu": "a100"}),
        m.node("big", {"cpu": 128, "memory": "1Ti", "gpu": 16}, {"gpu": "a100"}),
    )
    world.add(
        m.node("spare", {"cpu": 64, "gpu": 8}, {"gpu": "a100"}, unschedulable=True),
        m.volcano_queue("science", {"cpu": 32}, dequeueStrategy="fifo"),
    )
    for team in ("vision", "speech"):
        world.add(m.cluster_queue(team, {"a100": {"cpu": 64, "gpu": 8}}, "research"), m.local_queue(team, team))
    world.admit(m.job("vision", "vit-large", {"cpu": 8, "gpu": 6}, 2, {"user": "wei"}), "vision", "a100")
    world.admit(
        m.job("speech", "asr", {"cpu": 8, "gpu": 2}, labels={"user": "bo"}),
        "speech",
        "a100",
        waiting="ImagePullBackOff",
    )
    world.add(world.find("Queue", "science") | {"status": {"allocated": {"cpu": 24}}})
    world.gang(m.volcano_job("bio", "align", "science", {"cpu": 8}, 3), "Running")
    world.quota("ci", {"requests.cpu": 16, "pods": 0}, {"requests.cpu": 0, "pods": 0})
    world.add(m.job("ci", "build", {"cpu": 2}))
    world.now += 600
    said = (
        f"couldn't assign flavors to pod set main: insufficient unused quota for {m.GPU} in flavor a100, 6 more needed"
    )
    world.submit(m.job("vision", "resnet", {"cpu": 4, "gpu": 2}, 4, {"user": "ana"}), said=said)
    world.now += 240
    world.submit(m.job("vision", "llava", {"cpu": 4, "gpu": 8}, 8, {"user": "wei"}))
    return world


def measured():
    """GPUs with figures: a forgotten notebook, a hung rank, a shared card, and a pod that bypasses the queues."""
    world = World(gpu_source(), now=START - 15 * 3600)
    for flavor, product, nodes in (("a100", "NVIDIA-A100-SXM4-80GB", 4), ("t4", "", 1)):
        labels = {"gpu": flavor} | ({"nvidia.com/gpu.product": product} if product else {})
        world.add(m.flavor(flavor, nodeLabels={"gpu": flavor}))
        world.add(*(m.node(f"{flavor}-{n}", {"cpu": 64, "gpu": 8}, labels) for n in range(nodes)))
    world.add(m.cluster_queue("vision", {"a100": {"cpu": 128, "gpu": 24}}), m.local_queue("vision", "vision"))
    speech = {"a100": {"cpu": 64, "gpu": 8}, "t4": {"cpu": 64, "gpu": 8}}
    world.add(m.cluster_queue("speech", speech), m.local_queue("speech", "speech"))

    def measure(pod, *devices):
        world.add(pod_gpus(world.find("Pod", pod), *devices))

    def job(namespace, name, user, gpus, pods=1):
        return m.job(namespace, name, {"cpu": 4, "gpu": gpus}, pods, {"user": user})

    world.admit(
        m.service("vision", "notebook", {"cpu": 4, "gpu": 8}, labels={"user": "wei"}), "vision", "a100", "a100-0"
    )
    measure("notebook-0", *[{"busy": 0, "memory": 0.02, "idleSince": START - 14 * 3600}] * 8)
    world.now = START - 3 * 3600
    world.admit(job("vision", "vit-large", "bo", 8, pods=2), "vision", "a100", "a100-1")
    second = world.find("Pod", "vit-large-1")
    second["spec"] = second["spec"] | {"nodeName": "a100-2"}
    world.add(second)
    working = [{"busy": 0.9 + n / 100, "memory": 0.71} for n in range(8)]
    measure("vit-large-0", *working)
    measure("vit-large-1", *working[:5], {"busy": 0, "memory": 0.71, "idleSince": START - 2400}, *working[6:])
    world.admit(job("speech", "asr", "cy", 4), "speech", "t4", "t4-0")
    measure("asr-0", *[{"busy": 0.55, "memory": 0.4}] * 4)
    world.admit(job("speech", "tts", "cy", 2), "speech", "t4", "t4-0")
    world.admit(job("speech", "demo", "wei", 1), "speech", "t4", "t4-0")
    measure("demo-0", {"busy": 0, "memory": 0.9, "shared": True})
    world.run(m.job("scratch", "quick-test", {"cpu": 1, "gpu": 6}), "a100-3")
    measure("quick-test-0", *[1] * 6)
    world.finish(world.admit(job("vision", "clip", "ana", 1), "vision", "a100", "a100-3"), "Failed", "OOMKilled")
    world.now = START - 1500
    world.submit(job("vision", "resnet", "ana", 8))
    world.admit(
        m.job("speech", "whisper", {"gpu": 4}, labels={"user": "dee"}, nodeSelector={"gpu": "a100"}),
        "speech",
        "a100",
        None,
    )
    world.now = START
    world.add(m.obj("v1", "Namespace", "scratch"))
    return world


def racks():
    """Kueue's topology over two blocks of two racks. Much is free, and little of it in one place."""
    levels = ["example.com/block", "example.com/rack", "kubernetes.io/hostname"]
    world = World(m.obj(m.KUEUE, "Topology", "fabric", spec={"levels": [{"nodeLabel": each} for each in levels]}))
    taken = iter((8, 8, 8, 4, 8, 6, 0, 4, 8, 2, 2, 8, 8, 0, 0, 0))
    for number, (block, product) in enumerate([("a", "NVIDIA-H100")] * 2 + [("b", "NVIDIA-A100-SXM4-80GB")] * 2, 1):
        for slot in range(4):
            name, gpus = f"gpu-{number}{slot}", next(taken)
            labels = dict(zip(levels, (f"block-{block}", f"rack-{number}", name), strict=True))
            labels |= {"nvidia.com/gpu.product": product, "block": block}
            room = {"cpu": 192, "memory": "2Ti", "gpu": 8}
            world.add(m.node(name, room, labels, unschedulable=name == "gpu-43"))
            if gpus:
                world.run(m.job("ml", f"on-{name}", {"cpu": 16 * gpus, "memory": f"{192 * gpus}Gi", "gpu": gpus}), name)
    for flavor, block in (("h100", "a"), ("a100", "b")):
        world.add(m.flavor(flavor, nodeLabels={"block": block}, topologyName="fabric"))
    return world
