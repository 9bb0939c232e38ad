"""The Workload that Kueue would make for a manifest: pkg/controller/jobframework, and pkg/util/priority."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.kueue.cluster import Cluster, queue

IN_MAIN = {m.QUEUE_LABEL: "main"}


@pytest.fixture
def fit(tmp_path):
    def ask(cluster, manifest):
        (tmp_path / "manifest.json").write_text(json.dumps(manifest))
        dump = cluster.dump(tmp_path / "dump.json")
        [answer] = ktop("fit", tmp_path / "manifest.json", "-f", dump, "-o", "json").json["manifests"]
        return answer

    return ask


def in_use(*objects):
    cluster = Cluster(queue("x", 4), *objects)
    cluster.running("x/holder", 2)
    return cluster


@pytest.mark.parametrize(("pods", "answer"), [(2, "now"), (3, "waits"), (5, "never")])
def test_a_job_is_charged_for_all_of_its_pods(fit, pods, answer):
    assert fit(in_use(), m.job("x", "draft", {"cpu": 1}, pods, IN_MAIN))["answer"] == answer


@pytest.mark.parametrize(("least", "answer"), [("2", "now"), ("3", "waits")])
def test_a_job_with_a_minimum_parallelism_may_shrink_to_it(fit, least, answer):
    job = m.job("x", "draft", {"cpu": 1}, 9, IN_MAIN)
    job["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": least}
    assert fit(in_use(), job)["answer"] == answer


@pytest.mark.parametrize(("kind", "answer"), [("Deployment", "now"), ("StatefulSet", "never")])
def test_only_a_deployments_pods_are_admitted_one_by_one(fit, kind, answer):
    assert fit(in_use(), m.service("x", "draft", {"cpu": 2}, 3, IN_MAIN, kind))["answer"] == answer


@pytest.mark.parametrize(("local_queue", "system"), [("default", "kueue"), ("other", None)])
def test_a_job_that_names_no_queue_goes_to_the_one_called_default(fit, local_queue, system):
    answer = fit(in_use(m.local_queue("x", "x", local_queue)), m.job("x", "draft", {"cpu": 5}))
    assert (answer["job"]["system"], answer["answer"]) == (system, "never" if system else "now")
    assert answer["starts_now_in"] == []


@pytest.mark.parametrize(
    ("workload_class", "pod_class", "position"),
    [(None, None, 3), (None, "pod-high", 1), ("middle", None, 2), ("middle", "pod-high", 2)],
)
def test_a_workload_priority_class_outranks_the_pods_own(fit, workload_class, pod_class, position):
    cluster = in_use(
        m.obj(m.KUEUE, "WorkloadPriorityClass", "middle", value=5),
        m.obj("scheduling.k8s.io/v1", "PriorityClass", "pod-high", value=10),
    )
    cluster.waiting("x/seven", 4, priority=7)
    cluster.waiting("x/zero", 4)
    cluster.now += 10
    cluster.add(m.namespace("latest"))
    labels = IN_MAIN | ({"kueue.x-k8s.io/priority-class": workload_class} if workload_class else {})
    pod_spec = {"priorityClassName": pod_class} if pod_class else {}
    assert fit(cluster, m.job("x", "draft", {"cpu": 4}, 1, labels, **pod_spec))["job"]["position"] == position


def test_the_namespaces_other_queues_are_tried(fit):
    cluster = in_use(queue("roomy", 9), queue("tiny", 1), m.local_queue("x", "roomy", "big"))
    cluster.add(m.local_queue("x", "tiny", "small"))
    answer = fit(cluster, m.job("x", "draft", {"cpu": 2}, 1, IN_MAIN))
    assert (answer["job"]["queue"], answer["starts_now_in"]) == ("x", ["big"])


def test_a_workload_is_judged_as_it_is_written(fit):
    pod_sets = [{"name": "main", "count": 5, "template": m.template("draft", {"cpu": 1})}]
    workload = m.obj(m.KUEUE, "Workload", "draft", "x", spec={"queueName": "main", "podSets": pod_sets})
    assert fit(in_use(), workload)["answer"] == "never"
