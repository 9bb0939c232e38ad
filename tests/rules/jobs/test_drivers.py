"""Pods that own pods, SparkApplications, and the pods of one launch."""

import pytest

from ktop.kube.meta import rfc3339
from ktop.kube.quantity import ONE
from tests.lab import manifests as m
from tests.rules.jobs.cluster import Jobs, as_recorded, forbidden
from tests.rules.resourcequota.cluster import exceeded

EXECUTOR = {"spark-role": "executor"}


def drivers_and_owners(world):
    yield "bare", world.bare_pod("bare", {"cpu": 1}, "big")
    unknown = m.obj("example.com/v1", "App", "unknown", "team")
    unknown["metadata"]["uid"] = "uid-unknown"
    yield "unknown", world.owned_pod(unknown, "unknown-driver", 1)
    yield "job", world.children(world.batch_job("job", {"cpu": 1}, ["big"]))[0]
    yield "spark", world.driver_of(world.spark("spark"))


def test_a_driver_and_its_workers_are_one_job_that_needs_one_worker():
    world = Jobs()
    for name, driver in drivers_and_owners(world):
        for index in range(3):
            world.owned_pod(driver, f"{name}-exec-{index}", 2, node=None, labels=EXECUTOR)
        assert (world.replicas(name), world.built(name).together) == ([(1, 1, 1, 1), (2, 3, 1, 0)], True)
    assert world.rows() == dict.fromkeys(["bare", "unknown", "job", "spark"], "partial")


def test_only_the_worker_that_runs_is_needed_when_workers_differ():
    world = Jobs()
    driver = world.bare_pod("driver", {"cpu": 1}, "big")
    world.owned_pod(driver, "a", 2, node=None)
    world.owned_pod(driver, "b", 4)
    assert world.replicas("driver") == [(1, 1, 1, 1), (2, 1, 0, 0), (4, 1, 1, 1)]


def test_a_drivers_outcome_is_its_own_and_not_that_of_a_worker_that_it_killed():
    world = Jobs()
    driver = world.bare_pod("driver", {"cpu": 1}, "big")
    for pod, phase in ((driver, "Succeeded"), (world.owned_pod(driver, "worker", 1), "Failed")):
        world.now += 1
        ended = {"terminated": {"finishedAt": rfc3339(world.now)}}
        world.add(pod | {"status": {"phase": phase, "containerStatuses": [{"name": "main", "state": ended}]}})
    assert world.job("driver")["outcome"] == "succeeded"


@pytest.mark.parametrize(("hard", "verdict"), [(2.5, "never"), (3, "stuck"), (4, "starts")])
def test_two_spark_drivers_that_leave_no_quota_for_an_executor(hard, verdict):
    world = Jobs()
    world.limit({"cpu": hard}, {"cpu": 2})
    for name in ("etl-0", "etl-1"):
        world.driver_of(world.spark(name))
    assert (world.job("etl-0")["state"], world.job("etl-0")["verdict"]) == ("partial", verdict)
    if verdict == "stuck":
        assert (world.shortfall("etl-0"), world.holders("etl-0")) == ({"cpu": 1}, ["etl-1"])


@pytest.mark.parametrize(("hard", "verdict"), [(2.5, "never"), (3, "stuck")])
def test_two_bare_drivers_whose_workers_are_refused(hard, verdict):
    world = Jobs()
    world.limit({"cpu": hard}, {"cpu": 2})
    for name in ("a", "b"):
        world.event(world.bare_pod(name, {"cpu": 1}, "big"), forbidden(exceeded("cpu=2", "cpu=2", f"cpu={hard}")))
    assert (world.job("a")["state"], world.job("a")["verdict"]) == ("partial", verdict)
    assert "exceeded quota" in world.job("a")["message"]


def test_a_driver_whose_executors_are_rejected_holds_its_quota_for_ever():
    world = Jobs()
    world.limit({"limits.cpu": 4}, {"limits.cpu": 1})
    world.driver_of(world.spark("etl", driver={"coreLimit": "1"}), limits={"cpu": 1})
    world.batch_job("waiter", {"cpu": 4}, limits={"cpu": 4})
    assert (world.verdict("etl"), world.verdict("waiter")) == (("never", "invalid-request"), ("stuck", "quota"))


def test_a_driver_with_one_executor_ends_though_it_wants_more():
    world = Jobs()
    world.limit({"cpu": 4}, {"cpu": 3})
    driver = world.driver_of(world.spark("etl", executor={"cores": 2, "instances": 5}))
    world.owned_pod(driver, "exec", 2, labels=EXECUTOR)
    world.batch_job("waiter", {"cpu": 4})
    assert world.verdict("waiter") == ("starts", "quota")


def test_a_driver_with_dynamic_allocation_may_have_no_executor():
    world = Jobs()
    world.driver_of(world.spark("etl", dynamicAllocation={"enabled": True}))
    assert world.rows() == {"etl": "running"}


@pytest.mark.parametrize(
    ("spec", "cpu", "mebibytes"),
    [
        ({"executor": {}}, 1, 1024 + 384),
        ({"executor": {"cores": 4, "coreRequest": "500m", "memory": "10g"}}, 0.5, 10240 + 1024),
        ({"executor": {"memory": "10g"}, "type": "Python"}, 1, 10240 + 4096),
        ({"executor": {"memory": "10g"}, "memoryOverheadFactor": "0.2"}, 1, 10240 + 2048),
        ({"executor": {"memory": "512m", "memoryOverhead": "100"}}, 1, 612),
        ({"executor": {}, "sparkConf": {"spark.executor.cores": "3", "spark.executor.memory": "2g"}}, 3, 2048 + 384),
    ],
)
def test_an_executor_is_sized_as_spark_sizes_it(spec, cpu, mebibytes):
    world = Jobs()
    world.spark("etl", "", **spec)
    assert world.built("etl").replicas[1].shape.requests == {"cpu": cpu * ONE, "memory": mebibytes * 2**20 * ONE}


@pytest.mark.parametrize(("policy", "state"), [("Never", "finished"), ("OnFailure", "waiting")])
def test_a_refused_driver_waits_only_if_it_is_submitted_again(policy, state):
    world = Jobs()
    world.limit({"cpu": 4}, {"cpu": 4})
    error = f"token=hunter2\nMessage: {forbidden(exceeded('cpu=1', 'cpu=4', 'cpu=4'))}. Received status: hunter2"
    restart = {"type": policy, "onSubmissionFailureRetries": 3}
    secret = {"spark.hadoop.fs.s3a.secret.key": "hunter2"}
    application = world.spark("etl", "SUBMISSION_FAILED", error, restartPolicy=restart, sparkConf=secret)
    assert world.rows() == {"etl": state}
    assert "compute" in world.explanation("etl")
    assert "exceeded quota" in as_recorded(application)
    assert "hunter2" not in as_recorded(application)


@pytest.mark.parametrize("label", ["skypilot-cluster-name", "example.com/run"])
def test_a_head_and_its_workers_are_one_job_that_needs_them_all(label):
    world = Jobs()
    for role in ("worker1", "worker2"):
        world.labelled_pod(f"run-{role}", {label: "run"})
    assert len(world.rows()) == 2
    head = world.labelled_pod("run-head", {label: "run"}, node="big")
    assert world.rows() == {"run": "partial"}
    assert (world.replicas("run"), world.built("run").together) == ([(1, 3, 3, 1)], True)
    world.add(head | {"status": {"phase": "Pending"}})
    assert world.rows() == {"run": "partial"}
    world.remove(head)
    assert world.rows() == {"run-worker1": "waiting", "run-worker2": "waiting"}


@pytest.mark.parametrize(
    ("names", "labels", "spec"),
    [
        (["run-head", "run-worker1"], {"app": "run"}, {}),
        (["run-head", "run-worker1"], {"example.com/sweep-id": "run"}, {}),
        (["run-head", "run-worker1"], {"example.com/run": "other"}, {}),
        (["run-master", "run-worker1"], {"example.com/run": "run"}, {"restartPolicy": "Always"}),
        (["run-master-0", "run-master-1", "run-worker-0"], {"example.com/run": "run"}, {}),
        (["run-0", "run-1"], {"example.com/run": "run"}, {}),
    ],
)
def test_pods_that_merely_share_a_label_stay_apart(names, labels, spec):
    world = Jobs()
    for name in names:
        world.labelled_pod(name, labels, **spec)
    assert sorted(world.rows()) == names


def test_two_spark_drivers_that_leave_no_node_for_an_executor():
    world = Jobs(m.node("big", {"cpu": "3200m", "memory": "16Gi"}))
    for name in ("etl-0", "etl-1"):
        world.owned_pod(world.driver_of(world.spark(name)), f"{name}-exec", 2, node=None, labels=EXECUTOR)
    assert (world.verdict("etl-0"), world.holders("etl-0")) == (("stuck", "nodes"), ["etl-1"])


def test_a_launch_that_is_larger_than_the_cluster_never_fits():
    world = Jobs(m.node("big", {"cpu": 16}))
    for role, node in (("head", "big"), ("worker1", "big"), ("worker2", None), ("worker3", None)):
        world.labelled_pod(f"run-{role}", {"skypilot-cluster-name": "run"}, cpu=8, node=node)
    assert world.verdict("run") == ("never", "nodes")
