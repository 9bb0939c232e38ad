"""What the nodes, ResourceQuotas and references must know of Kueue."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.cluster import Cluster, preempts, queue


@pytest.mark.parametrize("gate", ["nodes", "resourcequota"])
@pytest.mark.parametrize(("timer", "verdict"), [("", "stuck"), ("execution", "starts"), ("pods-ready", "starts")])
def test_a_job_outside_kueue_gets_the_room_of_a_holder_that_times_out(gate, timer, verdict):
    cluster = Cluster(queue("x", 1000))
    [pod, _] = cluster.children(cluster.serving("x/holder", 1000))
    if timer == "execution":
        cluster.change_workload("holder", {"maximumExecutionTimeSeconds": 600})
    elif timer:
        failing = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
        cluster.add(pod | {"status": {"phase": "Pending", "containerStatuses": [failing]}})
        cluster.set_condition("holder", "PodsReady", "False", "WaitForStart")
    if gate == "nodes":
        cluster.run(m.job("x", "outsider", {"cpu": 1}, nodeSelector={"pool": "a"}), node=None)
    else:
        cluster.quota("x", {"requests.cpu": 1000}, {"requests.cpu": 1000})
        cluster.add(m.job("x", "outsider", {"cpu": 1}))
    assert (cluster.job("outsider")["verdict"], cluster.job("outsider")["decided_by"]) == (verdict, gate)


def test_what_multikueue_sends_away_needs_no_claim_on_the_manager():
    check = m.obj(m.KUEUE, "AdmissionCheck", "away", spec={"controllerName": "kueue.x-k8s.io/multikueue"})
    cluster = Cluster(check, queue("x", 8, admissionChecksStrategy={"admissionChecks": [{"name": "away"}]}))
    cluster.waiting("x/waiter", 1, **m.mounting("data"))
    assert cluster.job("waiter")["verdict"] == "starts"


@pytest.mark.parametrize(("other", "verdict"), [(0, "starts"), (4, "stuck")])
def test_preempting_a_service_frees_its_part_of_the_resource_quota(other, verdict):
    cluster = Cluster(queue("x", 4, preemption=preempts("LowerPriority")))
    cluster.serving("x/victim", 4)
    if other:
        cluster.run(m.service("x", "outsider", {"cpu": other}), "node-a")
    cluster.quota("x", {"requests.cpu": 6}, {"requests.cpu": 4 + other})
    cluster.waiting("x/waiter", 4, priority=10)
    assert cluster.job("waiter")["verdict"] == verdict
