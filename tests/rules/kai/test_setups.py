"""Shards, subgroups and PodGroups that are not as KAI's defaults make them."""

import pytest

from tests.lab import manifests as m
from tests.rules.kai.cluster import Kai, node, queue, shard
from tests.rules.nodes.cluster import NAMESPACE


def test_jobs_that_share_a_pod_group_have_enough_pods_together():
    world = Kai(queue("q"))
    world.add(m.obj("scheduling.run.ai/v2alpha2", "PodGroup", "both", NAMESPACE, spec={"queue": "q", "minMember": 4}))
    for name in ("left", "right"):
        for pod in world.children(world.batch_job(name, {"gpu": 1}, [None, None], schedulerName="kai-scheduler")):
            pod["metadata"]["annotations"] = {"pod-group-name": "both"}
            world.add(pod)
    assert world.job("left")["verdict"] == "unknown"
    assert "other jobs in its PodGroup" in world.explanation("left")


@pytest.mark.parametrize(("full", "verdict"), [("true", "never"), ("false", "unknown")])
def test_a_parents_limit_binds_only_under_full_hierarchy_fairness(full, verdict):
    world = Kai(queue("top", (0, 2)), queue("q", parent="top"), shard(args={"full-hierarchy-fairness": full}))
    world.train("waiter", "q", 4)
    assert world.job("waiter")["verdict"] == verdict


def test_a_pool_without_a_shard_has_no_scheduler_unless_one_has_acted_there():
    world = Kai(queue("q", pool="p"), shard(), nodes=[node("big", 8, "p")])
    world.train("waiter", "q", 1, pool="p")
    assert world.verdict("waiter") == ("blocked", "queue-inactive")
    world.train("holder", "q", 1, ["big"], pool="p")
    assert world.verdict("waiter") == ("starts", "starting")


def test_gpu_memory_beyond_every_card_never_fits_once_kai_has_refused_it():
    world = Kai(queue("q"), nodes=[node("big", 8, labels={"nvidia.com/gpu.memory": "40960"})])
    job = world.train("waiter", "q", {"cpu": 1}, annotations={"gpu-memory": "60000"})
    assert world.verdict("waiter") == ("unknown", "nodes")
    world.refuse(job, "PodSchedulingErrors")
    assert world.verdict("waiter") == ("never", "nodes")


@pytest.mark.parametrize(("needed", "verdict"), [(None, "never"), (1, "starts")])
def test_each_subgroup_needs_its_own_minimum(needed, verdict):
    world = Kai(queue("q", (8, 8)), nodes=[node("big", 16)])
    job = world.pytorch_job("waiter", {"gpu": 1}, [None] * 3, master={"gpu": 8}, schedulerName="kai-scheduler")
    subgroups = [{"name": "master", "minMember": 1}, {"name": "worker", "minMember": 1}]
    world.pod_group(job, "q", 2, subGroups=subgroups, minSubGroup=needed)
    assert world.job("waiter")["verdict"] == verdict
