"""The topology that Kueue's job frameworks read from pod templates: pkg/controller/jobframework/tas.go."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.kueue.cluster import Cluster, configuration
from tests.rules.kueue.racks import BLOCK, NO_NODES, RACK, Racks, gpu_queue, node

IN_MAIN = {m.QUEUE_LABEL: "main"}
IN_A_RACK = {"podset-required-topology": RACK}


def template(annotations):
    made = m.template("draft", {"gpu": 8})
    made["metadata"]["annotations"] = {f"kueue.x-k8s.io/{key}": value for key, value in annotations.items()}
    return made


def job(annotations, pods=3):
    return m.job("x", "draft", pods=pods, labels=IN_MAIN, spec={"template": template(annotations)})


def owner(api_version, kind, **spec):
    return m.obj(api_version, kind, "draft", "x", IN_MAIN, spec=spec)


def leader_worker_set(size, **templates):
    group = {"size": size, "workerTemplate": template(IN_A_RACK), **templates}
    return owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", replicas=2, leaderWorkerTemplate=group)


def job_set(annotations):
    jobs = [{"name": "train", "replicas": 3, "template": {"spec": job(annotations, pods=1)["spec"]}}]
    return owner("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=jobs)


def pytorch_job(annotations, workers):
    roles = {"Master": 1, "Worker": workers}
    specs = {role: {"replicas": count, "template": template(annotations)} for role, count in roles.items()}
    return owner("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=specs)


def ray_job(annotations, **group):
    workers = {"groupName": "gpu", "template": template(annotations), **group}
    cluster = {"headGroupSpec": {"template": template({})}, "workerGroupSpecs": [workers]}
    return owner("ray.io/v1", "RayJob", rayClusterSpec=cluster)


def pod(annotations):
    made = template(annotations)
    made["metadata"] |= {"name": "draft", "namespace": "x", "labels": IN_MAIN}
    return {"apiVersion": "v1", "kind": "Pod", **made}


def fit(tmp_path, cluster, manifest):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    dump = cluster.dump(tmp_path / "dump.json")
    [answer] = ktop("fit", tmp_path / "manifest.json", "-f", dump, "-o", "json").json["manifests"]
    return answer["job"]["verdict"]


@pytest.mark.parametrize(
    ("manifest", "verdict"),
    [
        (job(IN_A_RACK), "never"),
        (job({"podset-preferred-topology": RACK}), "starts"),
        (job({"podset-slice-required-topology": RACK, "podset-slice-size": "3"}), "never"),
        (job({"podset-slice-required-topology-constraints": json.dumps([{"topology": RACK, "size": 3}])}), "never"),
        (job_set(IN_A_RACK), "never"),
        (job_set({"podset-required-topology": BLOCK}), "starts"),
        (leader_worker_set(2), "starts"),
        (leader_worker_set(3), "never"),
        (leader_worker_set(3, leaderTemplate=template(IN_A_RACK)), "starts"),
        (pytorch_job(IN_A_RACK, workers=2), "starts"),
        (pytorch_job(IN_A_RACK, workers=3), "never"),
        (pytorch_job({**IN_A_RACK, "podset-group-name": "all"}, workers=2), "never"),
        (ray_job(IN_A_RACK, replicas=2), "starts"),
        (ray_job(IN_A_RACK, replicas=3), "never"),
        (ray_job(IN_A_RACK, replicas=1, numOfHosts=3), "never"),
        (ray_job({"podset-preferred-topology": RACK}, replicas=3), "starts"),
        (job({"podset-slice-required-topology-constraints": json.dumps([{"size": 3}])}), "starts"),
        (pod({"podset-required-topology": "example.com/zone"}), "never"),
    ],
)
def test_fit_reads_the_annotations_of_each_pod_template(tmp_path, manifest, verdict):
    assert fit(tmp_path, Racks(), manifest) == verdict


@pytest.mark.parametrize(
    ("manifest", "verdict"),
    [(job({}, pods=1), "never"), (m.service("x", "draft", {"gpu": 8}, labels=IN_MAIN, kind="Deployment"), "starts")],
)
def test_only_a_workload_that_is_made_from_a_pod_has_the_tolerations_that_the_api_server_adds(
    tmp_path, manifest, verdict
):
    tainted = node("a1-0", taints=[{"key": m.GPU, "effect": "NoSchedule"}])
    assert fit(tmp_path, Racks(gpu_queue(), tainted, nodes="a1-0"), manifest) == verdict


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({"apiVersion": "config.kueue.x-k8s.io/v1beta2"}, "never"),
        ({"apiVersion": "config.kueue.x-k8s.io/v1beta1"}, "unknown"),
        ({"featureGates": {"TopologyAwareScheduling": True}}, "never"),
        ({"featureGates": {"TopologyAwareScheduling": False}}, "starts"),
    ],
)
def test_before_0_14_kueue_ignores_the_annotations_unless_it_is_told_not_to(tmp_path, settings, verdict):
    cluster = Cluster(gpu_queue(flavors="a"), configuration(**settings))
    assert fit(tmp_path, cluster, job(IN_A_RACK)) == verdict


def test_a_job_is_judged_before_kueue_has_made_its_workload():
    cluster = Racks()
    suspended = job(IN_A_RACK)
    suspended["spec"]["suspend"] = True
    cluster.add(suspended)
    assert cluster.verdict("draft") == NO_NODES
