"""A Deployment between two templates, under each system."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.lab.world import total
from tests.rules.kai import cluster as kai
from tests.rules.kueue import cluster as kueue
from tests.rules.volcano import cluster as volcano

SCHEDULERS = {"kueue": "", "volcano": "volcano", "kai": "kai-scheduler", "nodes": ""}


def rollout(system, old, new):
    """Each of its ReplicaSets is a size and whether each pod is placed. The system has room for 4 GPUs."""
    node = "node-a" if system == "kueue" else "big"
    world = {
        "kueue": lambda: kueue.Cluster(kueue.queue("team", {"a": {"gpu": 4}})),
        "volcano": lambda: volcano.Volcano(
            volcano.config("capacity"), volcano.queue("q", {"gpu": 4}), node={"gpu": 99}
        ),
        "kai": lambda: kai.Kai(kai.queue("q", (4, 4)), nodes=[kai.node("big", 99)]),
        "nodes": lambda: kai.Kai(nodes=[kai.node("big", 4)]),
    }[system]()

    def sized(name, kind, gpus, placed):
        return m.service("team", name, {"gpu": gpus}, len(placed), kind=kind, schedulerName=SCHEDULERS[system])

    deployment = world.add(sized("web", "Deployment", *new))
    for name, (gpus, placed) in (("old", old), ("new", new)):
        world.now += 60
        spec = sized("web", "ReplicaSet", gpus, placed)["spec"]
        owner = world.add(m.obj("apps/v1", "ReplicaSet", name, "team", owner=deployment, spec=spec))
        for index, is_placed in enumerate(placed):
            pod = world.pod(owner, f"{name}-{index}", spec["template"], node if is_placed else None)
            if system == "kai":
                world.pod_group(pod, "q", 1, "inference")
                pod["metadata"]["annotations"] = {"pod-group-name": world.group_of(pod)["metadata"]["name"]}
                world.add(pod)
            elif system == "kueue":
                wanted = {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": spec["template"]}]}
                status = m.admission("team", "a", total(pod, 1), 1, rfc3339(world.now)) if is_placed else {}
                world.add(m.obj(m.KUEUE, "Workload", f"{name}-{index}", "team", owner=pod, spec=wanted, status=status))
        if system == "volcano":
            world.pod_group(owner, "q", spec["template"], "Running" if any(placed) else "Pending", 1)
    return world


@pytest.mark.parametrize("system", SCHEDULERS)
@pytest.mark.parametrize(("old", "new", "verdict"), [(8, 2, "starts"), (2, 8, "never")])
def test_a_deployment_is_judged_by_what_it_asks_now(system, old, new, verdict):
    assert rollout(system, (old, [False]), (new, [False])).job("web")["verdict"] == verdict


@pytest.mark.parametrize("system", ["kueue", "volcano", "kai"])
@pytest.mark.parametrize(("old", "new", "verdict"), [(3, [True, False], "starts"), (4, [False], "stuck")])
def test_a_new_pod_that_comes_up_makes_room_in_the_queue_for_the_next(system, old, new, verdict):
    assert rollout(system, (1, [True] * old), (1, new)).job("web")["verdict"] == verdict
