"""The status that a controller would write for a quota or queue that is applied, or whose holder goes."""

import json

import pytest

from ktop.monitor.fork import Fork
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import report_of
from tests.rules.kueue.cluster import Cluster, queue
from tests.rules.resourcequota.cluster import Namespace


def answers(world, tmp_path, *manifests):
    (tmp_path / "manifests.json").write_text(json.dumps(manifests))
    result = ktop("fit", tmp_path / "manifests.json", "-f", world.dump(tmp_path / "dump.json"), "-o", "json")
    return [entry["answer"] for entry in result.json["manifests"] if entry["job"]]


@pytest.mark.parametrize(("cpu", "answer"), [(2, "now"), (3, "waits"), (9, "never")])
def test_a_new_quota_counts_the_live_pods_of_its_namespace(tmp_path, cpu, answer):
    world = Namespace()
    world.batch_job("holder", {"cpu": 3}, ["big", "big"])
    world.finish(world.batch_job("done", {"cpu": 3}, ["big"]))
    world.batch_job("elsewhere", {"cpu": 3}, ["big"], namespace="other")
    quota = m.quota("team", {"cpu": 8, f"requests.{m.GPU}": 1})
    assert answers(world, tmp_path, quota, m.job("team", "draft", {"cpu": cpu, "gpu": 1})) == [answer]


@pytest.mark.parametrize(("cpu", "answer"), [(5, "now"), (6, "waits")])
def test_a_raised_quota_keeps_the_use_in_its_status(tmp_path, cpu, answer):
    world = Namespace()
    world.batch_job("holder", {"cpu": 1}, ["big"])
    world.limit({"cpu": 4}, {"cpu": 3})
    assert answers(world, tmp_path, m.quota("team", {"cpu": 8}), m.job("team", "draft", {"cpu": cpu})) == [answer]


@pytest.mark.parametrize(("cpu", "answer"), [(5, "now"), (6, "waits")])
def test_a_raised_cluster_queue_keeps_the_use_in_its_status(tmp_path, cpu, answer):
    cluster = Cluster(queue("x", 4))
    cluster.running("x/holder", 1)
    cluster.change("ClusterQueue", "x", status=m.reservation({"a": {"cpu": 3}}))
    draft = m.job("x", "draft", {"cpu": cpu}, labels={m.QUEUE_LABEL: "main"})
    assert answers(cluster, tmp_path, queue("x", 8), draft) == [answer]


def test_a_removed_job_gives_back_its_pods_and_its_own_object():
    world = Namespace()
    holder = world.batch_job("holder", {"cpu": 2}, ["big", "big"])
    world.batch_job("other", {"cpu": 1}, ["big"])
    world.limit({"cpu": 8, "count/jobs.batch": 5, "services": 2}, {"cpu": 5, "count/jobs.batch": 2, "services": 1})
    world.limit({"pods": 9}, {"pods": 1}, name="lagging")
    world.picture()
    fork = Fork(world.monitor)
    fork.remove_job(holder["metadata"]["uid"])
    rows = report_of(fork.snapshot(world.now))["queues"]
    used = {meter["resource"]: meter["used"] for row in rows for meter in row["resources"]}
    assert used == {"cpu": 1, "count/jobs.batch": 1, "services": 1, "pods": 0}
