"""The right values are from kube-scheduler 1.35's GangScheduling plugin, and from scheduler-plugins' Coscheduling."""

import pytest

from ktop.kube.kind import ABSENT
from ktop.kube.pod_groups import COSCHEDULING_GROUPS
from ktop.sources.stream import SetState
from tests.lab import manifests as m
from tests.rules.gangs.cluster import EIGHT, FORMS, GangCluster, group, job, template
from tests.rules.nodes.cluster import NAMESPACE, autoscaler

every_form = pytest.mark.parametrize("form", FORMS)
TWO_WAITING = [None, None]
NEVER = ("never", "nodes", "nodes")
WAITS = ("starts", "nodes", "nodes")
STARTING = ("starts", "starting", "nodes")
OWN = template("pod-group", "gang")


def detail(cluster, name):
    found = cluster.job(name)
    return found["verdict"], found["cause_detail"]


@every_form
def test_a_gang_larger_than_the_cluster_never_fits_and_has_no_queue(form):
    cluster = GangCluster(1, group(form, "gang", 2))
    cluster.member("train", template(form, "gang"), TWO_WAITING)
    assert cluster.outcome("train") == NEVER
    assert [cluster.job("train")[field] for field in ("system", "queue", "position")] == [None, None, None]
    assert cluster.report()["queues"] == []
    assert "instead of" not in cluster.explanation("train")


@every_form
def test_on_a_busy_cluster_it_waits_until_all_of_it_has_room(form):
    cluster = GangCluster(2, group(form, "gang", 2))
    cluster.batch_job("holder", EIGHT, ["n0"], minutes=60)
    cluster.member("train", template(form, "gang"), TWO_WAITING)
    cluster.now += 600
    assert cluster.outcome("train") == WAITS
    assert cluster.start_minutes() == {"train": 50}


@every_form
def test_it_is_stuck_behind_a_service(form):
    cluster = GangCluster(2, group(form, "gang", 2))
    cluster.service("web", EIGHT, ["n0"])
    cluster.member("train", template(form, "gang"), TWO_WAITING)
    assert cluster.outcome("train") == ("stuck", "nodes", "nodes")


@pytest.mark.parametrize("form", ["pod-group", "workload"])
def test_a_basic_policy_makes_no_gang(form):
    cluster = GangCluster(1, group(form, "gang", None))
    cluster.member("train", template(form, "gang"), TWO_WAITING)
    assert cluster.outcome("train") == STARTING


def test_only_the_minimum_must_fit_and_a_new_minimum_counts_at_once():
    cluster = GangCluster(2, group("pod-group", "gang", 2))
    cluster.member("train", OWN, [None] * 3)
    assert cluster.outcome("train") == STARTING
    cluster.add(group("pod-group", "gang", 3))
    assert cluster.outcome("train") == NEVER


@every_form
def test_a_missing_group_blocks_until_it_is_created(form):
    cluster = GangCluster(2, group(form, "gang-a", 2))
    cluster.member("train", template(form, "gang"), TWO_WAITING)
    assert detail(cluster, "train") == ("blocked", "missing-reference")
    assert "did you mean `gang-a`" in cluster.explanation("train")
    cluster.add(group(form, "gang", 2))
    assert cluster.outcome("train") == STARTING


def test_a_workload_without_the_named_group_blocks():
    cluster = GangCluster(2, group("workload", "gang", 2))
    misspelt = template("workload", "gang", workloadRef={"name": "gang", "podGroup": "worker"})
    cluster.member("train", misspelt, TWO_WAITING)
    assert detail(cluster, "train") == ("blocked", "missing-reference")
    assert "did you mean `workers`" in cluster.explanation("train")


def test_an_unreadable_group_is_unknown_unless_the_scheduler_says_it_is_missing():
    cluster = GangCluster(1, hidden=[COSCHEDULING_GROUPS.key])
    cluster.member("train", template("coscheduling", "gang"), TWO_WAITING)
    assert cluster.verdict("train") == ("unknown", "unreadable")
    cluster.unschedulable(cluster.find("Pod", "train-0"), "0/1 nodes are available: 1 PodGroup not found.")
    assert detail(cluster, "train") == ("blocked", "missing-reference")


@every_form
def test_bare_pods_are_one_job_while_their_group_exists(form):
    cluster = GangCluster(1)
    cluster.bare_member("a", template(form, "gang"))
    cluster.bare_member("b", template(form, "gang"))
    assert cluster.names() == ["a", "b"]
    added = cluster.add(group(form, "gang", 2))
    [name] = cluster.names()
    assert name.startswith("gang")
    assert cluster.outcome(name) == NEVER
    cluster.remove(added)
    assert cluster.names() == ["a", "b"]


def test_each_replica_of_a_workloads_group_is_a_gang_of_its_own():
    cluster = GangCluster(3, group("workload", "gang", 2))
    owner = cluster.add(job("train", m.template("train", EIGHT), 4))
    for index, (key, node) in enumerate([("0", "n0"), ("0", "n1"), ("1", None), ("1", None)]):
        reference = {"name": "gang", "podGroup": "workers", "podGroupReplicaKey": key}
        cluster.pod(owner, f"train-{index}", template("workload", "gang", workloadRef=reference), node)
    assert cluster.outcome("train") == WAITS


@every_form
def test_a_group_of_several_jobs_is_judged_whole(form):
    cluster = GangCluster(1, group(form, "gang", 2))
    cluster.member("a", template(form, "gang"), [None])
    assert detail(cluster, "a") == ("blocked", "too-few-pods")
    second = cluster.member("b", template(form, "gang"), [None])
    assert [cluster.outcome(name) for name in "ab"] == [NEVER, NEVER]
    cluster.delete(second)
    assert detail(cluster, "a") == ("blocked", "too-few-pods")


def test_the_jobs_of_one_group_start_together():
    cluster = GangCluster(2, group("pod-group", "gang", 2))
    cluster.batch_job("holder", EIGHT, ["n0"], minutes=60)
    cluster.member("a", OWN, [None])
    cluster.member("b", OWN, [None])
    assert cluster.start_minutes() == {"a": 60, "b": 60}


@pytest.mark.parametrize(("minimum", "verdict"), [(3, "starts"), (4, "never")])
def test_any_role_will_do_for_the_minimum(minimum, verdict):
    cluster = GangCluster(1, group("pod-group", "gang", minimum))
    cluster.member("small", template("pod-group", "gang", {"cpu": 1}), TWO_WAITING)
    cluster.member("large", OWN, TWO_WAITING)
    assert cluster.job("large")["verdict"] == verdict


def test_too_few_bare_pods_may_be_followed_by_more_for_a_while():
    cluster = GangCluster(2, group("pod-group", "gang", 2))
    cluster.bare_member("a", OWN)
    assert detail(cluster, "gang") == ("unknown", "gang")
    cluster.now += 301
    assert detail(cluster, "gang") == ("blocked", "too-few-pods")


def test_pods_that_are_still_being_created_are_waited_for():
    cluster = GangCluster(2, group("pod-group", "gang", 2))
    cluster.member("train", OWN, [None], pods=2)
    assert detail(cluster, "train") == ("starts", "gang")


def test_it_names_the_job_whose_pods_it_waits_for():
    cluster = GangCluster(2, group("pod-group", "gang", 2))
    cluster.member("early", OWN, [None])
    cluster.member("late", OWN, [], pods=1)
    assert detail(cluster, "early") == ("unknown", "gang")
    assert "late" in cluster.explanation("early")


@every_form
def test_pods_that_have_succeeded_do_not_count(form):
    cluster = GangCluster(2, group(form, "gang", 2))
    cluster.member("train", template(form, "gang"), ["n0", None])
    cluster.add(cluster.find("Pod", "train-0") | {"status": {"phase": "Succeeded"}})
    assert detail(cluster, "train") == ("blocked", "too-few-pods")
    assert "succeeded no longer count" in cluster.explanation("train")


@pytest.mark.parametrize("sizes", [[2], [1, 1]])
def test_a_gang_larger_than_its_resource_quota_never_fits(sizes):
    cluster = GangCluster(2, group("pod-group", "gang", 2))
    cluster.quota(NAMESPACE, {"requests.nvidia.com/gpu": 8}, {"requests.nvidia.com/gpu": 0})
    for index, size in enumerate(sizes):
        cluster.member(f"train-{index}", OWN, [], pods=size)
    assert cluster.outcome("train-0") == ("never", "exceeds-quota", "resourcequota")


def test_behind_kueue_it_keeps_its_queue_and_is_still_a_gang():
    queues = m.flavor("a100"), m.cluster_queue("main", {"a100": {"gpu": 16}}), m.local_queue(NAMESPACE, "main", "main")
    cluster = GangCluster(1, m.namespace(NAMESPACE), *queues, group("pod-group", "gang", 2))
    cluster.submit(job("train", OWN, 2))
    assert cluster.outcome("train") == NEVER
    assert cluster.job("train")["system"] == "kueue"


def test_a_topology_constraint_is_not_guessed_at():
    constrained = group("pod-group", "gang", 2, schedulingConstraints={"topology": [{"key": "rack"}]})
    cluster = GangCluster(2, constrained)
    cluster.member("train", OWN, TWO_WAITING)
    assert cluster.verdict("train") == ("unknown", "unmodelled")


def test_the_label_means_nothing_where_coscheduling_is_not_installed():
    cluster = GangCluster(1)
    cluster.monitor.apply([SetState(COSCHEDULING_GROUPS, ABSENT)])
    cluster.member("train", template("coscheduling", "gang", schedulerName="default-scheduler"), TWO_WAITING)
    assert cluster.outcome("train") == STARTING


def test_a_scheduler_that_placed_part_of_the_group_does_not_have_the_plugin():
    cluster = GangCluster(1, group("coscheduling", "gang", 2))
    cluster.member("train", template("coscheduling", "gang", schedulerName="default-scheduler"), ["n0", None])
    assert cluster.job("train")["verdict"] == "starts"


def test_a_scheduler_of_another_name_is_known_by_coschedulings_message():
    cluster = GangCluster(2, group("coscheduling", "gang", 2))
    cluster.batch_job("holder", EIGHT, ["n0"])
    cluster.member("train", template("coscheduling", "gang", schedulerName="batch"), TWO_WAITING)
    assert cluster.job("train")["verdict"] == "unknown"
    message = "PodGroup team/gang gets rejected due to Pod train-1 is unschedulable even after PostFilter"
    cluster.unschedulable(cluster.find("Pod", "train-1"), f"0/2 nodes are available: 2 Insufficient gpu. {message}")
    assert cluster.outcome("train") == WAITS


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (8, ("starts", None)),
        (16, ("starts", "min-resources")),
        (17, ("stuck", "min-resources")),
        (25, ("never", "min-resources")),
    ],
)
def test_min_resources_must_be_free_on_all_nodes_together(gpus, expected):
    cluster = GangCluster(3, group("coscheduling", "gang", 2, minResources={m.GPU: gpus}))
    cluster.service("web", EIGHT, ["n0"])
    cluster.batch_job("holder", EIGHT, ["n1"])
    cluster.member("train", template("coscheduling", "gang", {"gpu": 1}), TWO_WAITING)
    assert detail(cluster, "train") == expected
    if expected[0] == "never":
        cluster.add(autoscaler())
        assert cluster.job("train")["verdict"] == "unknown"


@every_form
def test_jobs_share_a_shape_whatever_their_groups_are_called(form):
    cluster = GangCluster(1, group(form, "a", 2), group(form, "b", 2))
    cluster.member("a", template(form, "a"), TWO_WAITING)
    cluster.member("b", template(form, "b"), TWO_WAITING)
    first, second = (view.job for view in cluster.picture().jobs.values())
    assert first.replicas[0].shape is second.replicas[0].shape
    assert first.demand == second.demand
