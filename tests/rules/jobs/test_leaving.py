"""Which pods of a holder give their room back, and when the refusal knows better than the template."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.jobs.cluster import Jobs
from tests.rules.nodes.cluster import NAMESPACE
from tests.rules.resourcequota.cluster import exceeded

HALF = m.template("pod", {"gpu": 32})
"""The node holds two of these."""


def deleted(world, manifest):
    manifest["metadata"]["deletionTimestamp"] = rfc3339(world.now)
    world.add(manifest)


@pytest.mark.parametrize(("mode", "verdict"), [("NonIndexed", "starts"), ("Indexed", "stuck")])
@pytest.mark.parametrize("cause", ["nodes", "quota"])
def test_the_healthy_pods_of_a_job_in_trouble_end_unless_they_may_need_the_others(mode, verdict, cause):
    world = Jobs()
    if cause == "quota":
        world.limit({"requests.nvidia.com/gpu": 64}, {"requests.nvidia.com/gpu": 64})
    job = world.add(m.job(NAMESPACE, "holder", {"gpu": 32}, 2, spec={"completionMode": mode}))
    world.pod(job, "well", HALF, "big")
    world.pod(job, "unwell", HALF, "big", waiting="ImagePullBackOff")
    world.batch_job("waiter", {"gpu": 32}, [None] if cause == "nodes" else [])
    assert world.verdict("waiter") == (verdict, cause)


def test_a_service_that_is_scaled_down_gives_its_quota_back():
    world = Jobs()
    world.limit({"cpu": 2}, {"cpu": 2})
    world.service("holder", {"cpu": 1}, ["big", "big"], pods=1)
    world.batch_job("waiter", {"cpu": 1})
    assert world.verdict("waiter") == ("stuck", "quota")
    deleted(world, world.find("Pod", "holder-1"))
    assert world.verdict("waiter") == ("starts", "quota")


@pytest.mark.parametrize(("is_ready", "verdict"), [(False, "starts"), (True, "stuck")])
def test_a_rollout_goes_on_while_a_new_pod_is_coming_up(is_ready, verdict):
    world = Jobs()
    web = world.create("apps/v1 Deployment", "web", spec={"replicas": 2, "template": HALF})
    old = world.create("apps/v1 ReplicaSet", "old", web, spec={"replicas": 1, "template": HALF})
    world.pod(old, "old-0", HALF, "big")
    new = world.create("apps/v1 ReplicaSet", "new", web, spec={"replicas": 2, "template": HALF})
    world.pod(new, "new-1", HALF)
    pod = world.pod(new, "new-0", HALF, "big")
    pod["status"]["containerStatuses"][0]["ready"] = is_ready
    world.add(pod)
    assert world.verdict("web") == (verdict, "nodes")


@pytest.mark.parametrize(("policy", "verdict"), [("None", "stuck"), ("Running", "starts")])
def test_mpi_workers_stay_unless_they_are_cleaned_up(policy, verdict):
    world = Jobs()
    spec = {"mpiReplicaSpecs": {"Worker": {"template": HALF}}, "runPolicy": {"cleanPodPolicy": policy}}
    job = world.create("kubeflow.org/v2beta1 MPIJob", "mpi", spec=spec)
    world.pod(job, "worker", HALF, "big", {"training.kubeflow.org/job-role": "worker"})
    world.bare_pod("waiter", {"gpu": 64})
    assert world.verdict("waiter") == (verdict, "nodes")


@pytest.mark.parametrize(("hard", "verdict"), [(600, "stuck"), (800, "starts")])
def test_a_gang_that_exceeds_its_quota_keeps_its_nodes(hard, verdict):
    world = Jobs()
    world.refuse(
        world.pytorch_job("gang", {"cpu": 400}, ["big"], pods=2), exceeded("cpu=400", "cpu=500", f"cpu={hard}")
    )
    world.bare_pod("waiter", {"cpu": 1000}, namespace="other")
    assert world.verdict("waiter") == (verdict, "nodes")


def test_a_job_asks_no_more_than_its_refusal_says():
    world = Jobs()
    world.limit({"cpu": 4}, {"cpu": 3})
    world.refuse(world.batch_job("waiter", {"cpu": 2000}), exceeded("cpu=2", "cpu=3", "cpu=4"))
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"cpu": 1})


def test_a_job_that_is_being_deleted_waits_for_no_pod():
    world = Jobs()
    job = world.batch_job("job", {"cpu": 1}, ["big"])
    deleted(world, job)
    deleted(world, world.find("Pod", "job-0"))
    assert (world.built("job").waits, world.built("job").outcome) == (False, None)


@pytest.mark.parametrize(("policy", "state"), [("OrderedReady", "running"), ("Parallel", "partial")])
def test_an_ordered_stateful_set_asks_for_no_pod_after_one_in_trouble(policy, state):
    world = Jobs()
    spec = {"replicas": 2, "template": HALF, "podManagementPolicy": policy}
    world.pod(world.create("apps/v1 StatefulSet", "db", spec=spec), "db-0", HALF, "big", waiting="ImagePullBackOff")
    assert world.rows() == {"db": state}


@pytest.mark.parametrize(("state", "verdict"), [("pending", "unknown"), ("success", "never")])
def test_a_node_whose_cards_are_being_partitioned_may_offer_any_slice(state, verdict):
    world = Jobs(m.node("split", {"gpu": 8}, {"nvidia.com/mig.config.state": state}))
    world.bare_pod("waiter", {"nvidia.com/mig-1g.10gb": 1})
    assert world.verdict("waiter") == (verdict, "nodes")
