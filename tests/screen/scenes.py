"""Clusters to look at."""

from tests.lab import manifests as m
from tests.lab.world import World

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
