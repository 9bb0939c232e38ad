"""What a user with one namespace learns from KAI's refusals."""

import pytest

from tests.rules.kai.cluster import GPU, QUEUES, Kai, queue


def figures(gpu, cpu):
    return {GPU: str(gpu), "cpu": str(cpu), "memory": "-1" if cpu == "-1m" else "0"}


def refused(asked, limit, allocated=(0, 0), reason="OverLimit", quota=(0, "-1m"), **details):
    world = Kai(hidden=[QUEUES, "nodes", "priorityclasses.scheduling.k8s.io"])
    world.read_only_own_namespace("pods", "podgroups.scheduling.run.ai")
    world.refuse(
        world.train("job", "q", {"gpu": asked[0], "cpu": asked[1]}),
        reason,
        name="org",
        podGroupRequestedResources=figures(*asked),
        queueResourceLimits=figures(*limit),
        queueDeservedResources=figures(*quota),
        queueAllocatedResources=figures(*allocated),
        **details,
    )
    return world


@pytest.mark.parametrize("limit", [(2, "-1m"), (0, "-1m")])
def test_a_refusal_proves_never(limit):
    world = refused(asked=(3, 1), limit=limit)
    assert world.outcome("job") == ("never", "exceeds-quota", "kai")
    assert f"org can reach at most {limit[0]}" in world.explanation("job")


def test_a_refusal_over_quota_proves_never():
    asked = {"podGroupRequestedNonPreemptibleResources": figures(3, 1)}
    world = refused((3, 1), limit=(8, "-1m"), reason="NonPreemptibleOverQuota", quota=(2, "-1m"), **asked)
    assert world.outcome("job") == ("never", "exceeds-quota", "kai")


def test_unlimited_gpus_are_written_as_zero_and_prove_nothing():
    world = refused(asked=(1, 1), limit=(0, 2), allocated=(1, 2))
    assert (world.outcome("job"), world.shortfall("job")) == (("unknown", "quota", "kai"), {"cpu": 1})
    assert (world.meter("org")["ceiling"], world.meter("org", GPU)["ceiling"]) == (2, None)


def test_a_limit_that_has_lost_its_fraction_proves_nothing():
    world = refused(asked=(1, 1), limit=(1, "-1m"), allocated=(1, 1))
    world.train("part", "q", {"cpu": 1}, on=[None] * 2, annotations={"gpu-fraction": "0.7"})
    world.train("whole", "q", 2)
    assert (world.verdict("part")[0], world.verdict("whole")[0]) == ("unknown", "never")


def test_a_missing_queue():
    world = Kai(hidden=[QUEUES])
    world.refuse(world.train("job", "q", 1), "QueueDoesNotExist")
    assert world.outcome("job") == ("blocked", "queue-missing", "kai")


def test_a_queues_status_stands_in_for_other_namespaces():
    world = Kai(queue("q", gpu=(4, 4)) | {"status": {"allocated": {GPU: "3"}}})
    world.train("job", "q", 2)
    assert world.verdict("job") == ("starts", "starting")
    world.read_only_own_namespace("pods", "podgroups.scheduling.run.ai")
    assert (world.verdict("job"), world.shortfall("job")) == (("unknown", "quota"), {GPU: 1})


def test_the_refusal_of_a_job_that_kai_no_longer_tries_proves_nothing():
    world = refused(asked=(3, 1), limit=(2, "-1m"))
    world.train("next", "q", 3)
    assert world.job("next")["verdict"] == "never"
    job = world.find("Job", "job")
    job["spec"]["suspend"] = True
    world.remove(world.find("Pod", "job-0"))
    world.add(job)
    assert world.job("next")["verdict"] == "unknown"
