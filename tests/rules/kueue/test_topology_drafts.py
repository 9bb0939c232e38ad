"""The topology that Kueue's job frameworks read from pod templates: pkg/controller/jobframework/tas.go."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.kueue.racks import BLOCK, NO_NODES, RACK, Racks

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


def pod(annotations):
    made = template(annotations)
    made["metadata"] |= {"name": "draft", "namespace": "x", "labels": IN_MAIN}
    return {"apiVersion": "v1", "kind": "Pod", **made}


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
        (pod({"podset-required-topology": "example.com/zone"}), "never"),
    ],
)
def test_fit_reads_the_annotations_of_each_pod_template(tmp_path, manifest, verdict):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    dump = Racks().dump(tmp_path / "dump.json")
    [answer] = ktop("fit", tmp_path / "manifest.json", "-f", dump, "-o", "json").json["manifests"]
    assert answer["job"]["verdict"] == verdict


def test_a_job_is_judged_before_kueue_has_made_its_workload():
    cluster = Racks()
    suspended = job(IN_A_RACK)
    suspended["spec"]["suspend"] = True
    cluster.add(suspended)
    assert cluster.verdict("draft") == NO_NODES
