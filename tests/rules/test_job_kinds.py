"""One row for each kind of job. tests/rules/test_lab.py has those that real operators wrote."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import World

POD = m.template("app", {"cpu": 2})
REPLICAS = {"Launcher": {"replicas": 1, "template": POD}, "Worker": {"replicas": 2, "template": POD}}
RAY = {"headGroupSpec": {"template": POD}, "workerGroupSpecs": [{"groupName": "w", "replicas": 2, "template": POD}]}
JOB = {"parallelism": 3, "template": POD}
SERVICE = m.service(None, "app", {"cpu": 2}, pods=3)["spec"]
SIZED = {
    "batch/v1 Job": JOB,
    "batch/v1 CronJob": {"schedule": "@daily", "jobTemplate": {"spec": JOB}},
    "apps/v1 Deployment": SERVICE,
    "apps/v1 StatefulSet": SERVICE,
    "v1 Pod": m.template("app", {"cpu": 6})["spec"],
    "jobset.x-k8s.io/v1alpha2 JobSet": {
        "replicatedJobs": [{"name": "a", "replicas": 3, "template": {"spec": {"template": POD}}}]
    },
    "kubeflow.org/v2beta1 MPIJob": {"mpiReplicaSpecs": REPLICAS},
    "kubeflow.org/v1 PyTorchJob": {"pytorchReplicaSpecs": REPLICAS},
    "ray.io/v1 RayJob": {"rayClusterSpec": RAY},
    "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet": {"leaderWorkerTemplate": {"size": 3, "workerTemplate": POD}},
    "batch.volcano.sh/v1alpha1 Job": {"queue": "default", "tasks": [{"name": "w", "replicas": 3, "template": POD}]},
    f"{m.KUEUE} Workload": {"queueName": "main", "podSets": [{"name": "main", "count": 3, "template": POD}]},
}


def fit(tmp_path, *manifests):
    world = World(
        m.node("big", {"cpu": 64}),
        m.volcano_queue("default"),
        m.flavor("a"),
        m.cluster_queue("q", {"a": {"cpu": 8}}),
        m.local_queue("x", "q"),
    )
    (tmp_path / "manifest").write_text(json.dumps(manifests))
    return ktop("fit", tmp_path / "manifest", "-f", world.dump(tmp_path / "cluster"), "-n", "x", "-o", "json")


@pytest.mark.parametrize("kind", SIZED)
def test_fit_sizes_it(tmp_path, kind):
    result = fit(tmp_path, m.obj(*kind.split(), "mine", spec=SIZED[kind]))
    [manifest] = result.json["manifests"]
    assert (result.status, manifest["answer"], manifest["job"]["requests"]) == (0, "now", {"cpu": 6})


def test_fit_submits_manifests_together_and_says_what_it_cannot_size(tmp_path):
    jobs = [m.job(None, name, {"cpu": 6}, labels={m.QUEUE_LABEL: "main"}) for name in ("first", "second")]
    result = fit(
        tmp_path,
        *jobs,
        m.obj("v1", "ConfigMap", "settings"),
        m.obj("trainer.kubeflow.org/v1alpha1", "TrainJob", "llm", spec={}),
    )
    assert (result.status, [entry["answer"] for entry in result.json["manifests"]]) == (
        5,
        ["now", "waits", "no-pods", "unsized"],
    )


def row(world):
    [job] = world.report()["jobs"]
    return job["kind"], job["name"], job["state"], job["requests"].get("cpu"), job["ends"]


def owned(world, owner, kind, name, **spec):
    return world.add(m.obj(*kind.split(), name, "x", owner=owner, spec=spec))


def test_an_mpi_job_with_its_launcher_job():
    world = World()
    job = owned(world, None, "kubeflow.org/v2beta1 MPIJob", "mpi", mpiReplicaSpecs=REPLICAS)
    role = "training.kubeflow.org/job-role"
    world.pod(owned(world, job, "batch/v1 Job", "mpi-launcher", template=POD), "l", POD, "big", {role: "launcher"})
    world.pod(job, "w0", POD, "big", {role: "worker"})
    assert row(world) == ("MPIJob", "mpi", "partial", 6, True)
    world.pod(job, "w1", POD, "big", {role: "worker"})
    assert row(world)[2] == "running"


def test_a_train_job_takes_its_size_from_its_job_set():
    world = World()
    job = owned(world, None, "trainer.kubeflow.org/v1alpha1 TrainJob", "llm")
    owned(world, job, kind := "jobset.x-k8s.io/v1alpha2 JobSet", "llm", **SIZED[kind])
    assert row(world) == ("TrainJob", "llm", "waiting", 6, True)
    world.add(job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}})
    assert world.job("llm")["outcome"] == "failed"


def test_a_leader_worker_set_whose_workers_hang_under_the_leader():
    world = World()
    group = owned(world, None, kind := "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet", "serve", **SIZED[kind])
    leader = world.pod(owned(world, group, "apps/v1 StatefulSet", "serve", template=POD), "serve-0", POD, "big")
    owned(world, leader, "apps/v1 StatefulSet", "serve-0", replicas=2, template=POD)
    assert row(world) == ("LeaderWorkerSet", "serve", "partial", 6, False)


def test_each_job_of_a_cron_job_is_a_row_of_one_family():
    world = World()
    cron = owned(world, None, "batch/v1 CronJob", "nightly")
    for cpu in (1, 2):
        owned(world, cron, "batch/v1 Job", f"nightly-{cpu}", template=m.template("n", {"cpu": cpu}))
    assert len({view.job.family for view in world.picture().jobs.values()}) == 1 and len(world.picture().jobs) == 2


def test_an_argo_workflow_that_is_refused():
    said = 'pods "s" is forbidden: exceeded quota: compute, requested: cpu=2, used: cpu=0, limited: cpu=1'
    world = World(
        m.obj(
            "argoproj.io/v1alpha1",
            "Workflow",
            "flow",
            "x",
            status={"nodes": {"s": {"phase": "Pending", "message": said}}},
        )
    )
    world.quota("x", {"cpu": 1}, {"cpu": 0})
    assert (row(world), world.verdict("flow")) == (("Workflow", "flow", "waiting", 2, True), ("never", "exceeds-quota"))


def test_a_kueue_pod_group_and_a_notebook():
    world = World(
        *(
            m.obj("v1", "Pod", f"p{n}", "x", {"kueue.x-k8s.io/pod-group-name": "group"}, spec=POD["spec"])
            for n in range(3)
        )
    )
    assert row(world) == ("PodGroup", "group", "waiting", 6, None)
    assert row(World(m.obj("v1", "Pod", "notebook", "x", spec=POD["spec"]))) == ("Pod", "notebook", "waiting", 2, None)


def test_a_failure_says_why():
    world = World()
    world.finish(world.run(m.job("x", "hungry")), "Failed", "OOMKilled")
    assert (world.job("hungry")["outcome"], world.job("hungry")["trouble"]) == ("failed", "OOMKilled")


def test_owners_that_own_each_other_are_one_row():
    world = World()
    first, second = (owned(world, None, "batch/v1 Job", name, template=POD) for name in "ab")
    for job, owner in ((first, second), (second, first)):
        job["metadata"]["ownerReferences"] = [m.reference(owner)]
    world.add(first, second)
    assert len(world.report()["jobs"]) == 1


def test_a_uid_that_is_shared_with_an_owner_is_followed_once():
    world = World()
    world.run(m.job("x", "train", {"cpu": 1}), node=None)
    pod = world.find("Pod", "train-0")
    copy = m.obj("v1", "Pod", "copy", "x", owner=pod, spec=pod["spec"])
    copy["metadata"]["uid"] = pod["metadata"]["uid"]
    world.add(copy)
    assert "train" in [job["name"] for job in world.report()["jobs"]]
