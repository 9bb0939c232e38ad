"""Shards, subgroups and PodGroups that are not as KAI's defaults make them."""

import pytest

from tests.lab import manifests as m
from tests.rules.kai.cluster import POOL, Kai, node, queue, shard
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
    assert world.explanation("both") == world.explanation("left")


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


def test_a_pod_group_made_by_hand_runs_once_its_pods_are_placed():
    world = Kai(queue("q"))
    status = {"resourcesStatus": {"allocated": {m.GPU: "1"}}}
    world.add(m.obj("scheduling.run.ai/v2alpha2", "PodGroup", "group", NAMESPACE, spec={"queue": "q"}, status=status))
    [pod] = world.children(world.batch_job("member", {"gpu": 1}, ["big"], schedulerName="kai-scheduler"))
    pod["metadata"]["annotations"] = {"pod-group-name": "group"}
    world.add(pod)
    assert world.job("group")["state"] == "running"


def operated(world, groups, pool=None):
    """An unknown owner, with a PodGroup for each list of the nodes of its pods."""
    owner = world.add(m.obj("example.com/v1", "Pipeline", "job", NAMESPACE))
    template = m.template("job", {"gpu": 8}, schedulerName="kai-scheduler")
    for number, nodes in enumerate(groups):
        labels, spec = pool and {POOL: pool}, {"queue": "q", "minMember": len(nodes)}
        world.add(m.obj("scheduling.run.ai/v2alpha2", "PodGroup", f"g{number}", NAMESPACE, labels, owner, spec=spec))
        for index, on in enumerate(nodes):
            pod = world.pod(owner, f"job-{number}-{index}", template, on)
            pod["metadata"]["annotations"] = {"pod-group-name": f"g{number}"}
            world.add(pod)
    return owner


def test_a_pod_of_the_default_scheduler_is_bound_by_neither_the_queue_nor_the_pool():
    world = Kai(queue("q", cpu=None, pool="p"), nodes=[node("big", 8, "p"), node("small", 0, labels={"role": "cpu"})])
    owner = operated(world, [["big"]], pool="p")
    world.pod(owner, "submitter", m.template("job", {"cpu": 1}, nodeSelector={"role": "cpu"}))
    assert world.verdict("job") == ("starts", "starting")


@pytest.mark.parametrize(("nodes", "verdict"), [(1, ("stuck", "nodes")), (2, ("starts", "starting"))])
def test_each_of_a_jobs_groups_needs_its_nodes_at_once(nodes, verdict):
    world = Kai(queue("q"), nodes=[node(f"n{number}", 8) for number in range(nodes)])
    operated(world, [[None, None], [None, None]])
    assert world.verdict("job") == verdict


def test_pods_that_have_succeeded_do_not_make_up_a_gang():
    world = Kai(queue("q"))
    job = world.train("job", "q", 1, ["big", None])
    world.add(world.find("Pod", "job-0") | {"status": {"phase": "Succeeded"}}, job | {"status": {"succeeded": 1}})
    assert world.verdict("job") == ("never", "invalid-request")
    assert "only 1 left to run" in world.explanation("job")


def test_a_job_is_only_blocked_while_others_may_join_its_pod_group():
    world = Kai(queue("q"))
    world.add(m.obj("scheduling.run.ai/v2alpha2", "PodGroup", "both", NAMESPACE, spec={"queue": "q", "minMember": 2}))
    [pod] = world.children(world.batch_job("left", {"gpu": 1}, [None], schedulerName="kai-scheduler"))
    pod["metadata"]["annotations"] = {"pod-group-name": "both"}
    world.add(pod)
    assert world.verdict("left") == ("blocked", "invalid-request")


def test_a_jobs_groups_may_be_in_different_pools():
    world = Kai(queue("q"), queue("other", pool="p"), nodes=[node("big", 8), node("small", 2, "p")])
    owner = operated(world, [[None]])
    world.now += 1
    pod = world.pod(owner, "second", m.template("job", {"gpu": 1}, schedulerName="kai-scheduler"))
    world.pod_group(pod, "other", 1, pool="p")
    pod["metadata"]["annotations"] = {"pod-group-name": world.group_of(pod)["metadata"]["name"]}
    world.add(pod)
    assert world.verdict("job") == ("starts", "starting")


@pytest.mark.parametrize(("second", "verdict"), [("0.3", "starts"), ("0.4", "never")])
def test_each_pod_of_a_gang_is_charged_its_own_fraction(second, verdict):
    world = Kai(queue("q", (1, 1)))
    world.train("job", "q", {"cpu": 1}, [None, None], annotations={"gpu-fraction": "0.7"})
    pod = world.find("Pod", "job-1")
    pod["metadata"]["annotations"]["gpu-fraction"] = second
    world.add(pod)
    assert world.job("job")["verdict"] == verdict


def test_a_queue_without_a_name_is_not_its_own_parent():
    world = Kai(queue("q", (4, 4)), queue("x") | {"metadata": {"name": ""}}, nodes=[node("big", 8)])
    assert [each["name"] for each in world.report()["queues"]] == ["q"]
