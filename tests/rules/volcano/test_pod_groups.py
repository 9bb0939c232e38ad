"""How PodGroups, Volcano Jobs and their pods make up a job."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.volcano.cluster import GROUP_NAME, one_queue, queue

GROUPS = "podgroups.scheduling.volcano.sh"


def pod_group(name, phase="Pending", **spec):
    return m.obj(m.VOLCANO, "PodGroup", name, "team", spec={"queue": "q", **spec}, status={"phase": phase})


def member(world, name, group, asks, node=None):
    pod = world.bare_pod(name, asks, node, schedulerName="volcano")
    pod["metadata"]["annotations"] = {GROUP_NAME: group}
    return world.add(pod)


def two_roles(world, gang, **group):
    """Two leaders of 6 cores and four workers of 1."""
    job = m.volcano_job("team", "mixed", "q", {"cpu": 1}, 4, gang)
    job["spec"]["tasks"][0]["minAvailable"] = 0
    job["spec"]["tasks"].insert(0, {"name": "leader", "replicas": 2, "template": m.template("mixed", {"cpu": 6})})
    world.add(job)
    world.pod_group(job, "q", m.template("mixed", {}), "Pending", gang, minResources=None, **group)


@pytest.mark.parametrize(
    ("gang", "roles", "verdict"),
    [(5, {}, "starts"), (6, {}, "never"), (3, {"leader": 2}, "never"), (3, {"leader": 2, "worker": 2}, "starts")],
    ids=["its five smallest fit", "all six do not", "a role's minimum counts", "unless the roles exceed the gang"],
)
def test_a_gang_of_mixed_pods(gang, roles, verdict):
    world = one_queue()
    two_roles(world, gang, minTaskMember=roles)
    assert world.job("mixed")["verdict"] == verdict


def test_bare_pods_and_the_group_that_they_name_are_one_job():
    world = one_queue(pod_group("ring", "Inqueue", minMember=2))
    member(world, "left", "ring", {"cpu": 6})
    member(world, "right", "ring", {"cpu": 6})
    [job] = world.report()["jobs"]
    assert (job["group"], job["kind"], job["name"]) == ("scheduling.volcano.sh", "PodGroup", "ring")
    assert (job["requests"], job["verdict"]) == ({"cpu": 12}, "never")


def test_a_group_with_no_owner_or_pods_is_sized_by_its_minimum():
    world = one_queue(
        pod_group("early", minMember=3, minResources={"cpu": 9}), m.node("b", {"cpu": 6}), node={"cpu": 4}
    )
    assert (world.job("early")["requests"], world.verdict("early")) == ({"cpu": 9}, ("starts", "starting"))


def test_a_group_that_states_no_min_member_is_one_pod():
    world = one_queue(pod_group("early", minResources={"cpu": 9}), m.node("b", {"cpu": 6}), node={"cpu": 4})
    assert world.verdict("early") == ("never", "nodes")


def test_a_group_that_names_no_queue_is_in_the_default_one_and_one_without_a_phase_is_pending():
    world = one_queue(queue("default", {"cpu": 1}), pod_group("early", "", queue="", minResources={"cpu": 1}))
    assert (world.job("early")["queue"], world.outcome("early")) == ("default", ("starts", "starting", "volcano"))


def test_a_completed_group_has_finished_and_holds_nothing():
    world = one_queue(pod_group("done", "Completed", minMember=1, minResources={"cpu": 10}))
    world.vcjob("waiter", "q", {"cpu": 10})
    assert (world.job("done")["state"], world.job("done")["outcome"]) == ("finished", "succeeded")
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_running_group_holds_its_minimum_when_pods_cannot_be_read():
    world = one_queue(hidden=["pods"])
    world.vcjob("holder", "q", {"cpu": 4}, "Running", pods=2)
    world.vcjob("waiter", "q", {"cpu": 3}, minResources=None)
    assert world.job("holder")["state"] == "running"
    assert (world.shortfall("waiter"), world.holders("waiter")) == ({"cpu": 1}, ["holder"])


@pytest.mark.parametrize(
    "change",
    [
        lambda pod: pod["status"].update(phase="Succeeded"),
        lambda pod: pod["metadata"].update(deletionTimestamp=pod["metadata"]["creationTimestamp"]),
    ],
    ids=["ended", "terminating"],
)
def test_a_pod_that_is_on_its_way_out_is_not_allocated(change):
    world = one_queue(pod_group("ring", "Running", minMember=1))
    member(world, "stays", "ring", {"cpu": 4}, "big")
    change(pod := member(world, "leaves", "ring", {"cpu": 5}, "big"))
    world.add(pod)
    world.vcjob("waiter", "q", {"cpu": 7})
    assert world.shortfall("waiter") == {"cpu": 1}


def test_a_deployment_in_a_rollout_has_a_group_for_each_replica_set():
    world = one_queue()
    deployment = world.add(m.service("team", "api", {"cpu": 5}, kind="Deployment", schedulerName="volcano"))
    for name, cpu, node, phase in (("old", 7, "big", "Running"), ("new", 5, None, "Pending")):
        world.now += 1
        spec = m.service("team", "api", {"cpu": cpu}, schedulerName="volcano")["spec"]
        replicas = world.add(m.obj("apps/v1", "ReplicaSet", name, "team", owner=deployment, spec=spec))
        world.pod(replicas, f"{name}-0", spec["template"], node)
        world.pod_group(replicas, "q", spec["template"], phase, 1)
    assert (world.verdict("api"), world.shortfall("api")) == (("stuck", "quota"), {"cpu": 2})


def test_a_job_in_a_missing_queue_is_blocked_until_the_queue_is_made():
    world = one_queue(queue("root"), queue("genomics"))
    world.vcjob("typo", "genomcs", {"cpu": 1})
    assert (world.outcome("typo"), world.job("typo")["position"]) == (("blocked", "queue-missing", "volcano"), None)
    assert "Queue `genomcs` does not exist; did you mean `genomics`?" in world.explanation("typo")
    world.add(queue("genomcs"))
    assert world.verdict("typo") == ("starts", "starting")


def test_the_root_queue_is_never_suggested():
    world = one_queue(queue("root"), queue("other"))
    world.vcjob("typo", "roots", {"cpu": 1})
    assert "`root`" not in world.explanation("typo")


@pytest.mark.parametrize(
    ("target", "hidden", "verdict", "words"),
    [
        ("q", [], ("starts", "starting"), "Volcano has yet to act"),
        ("gone", [], ("blocked", "queue-missing"), "Queue `gone` does not exist"),
        ("q", [GROUPS], ("unknown", "unreadable"), "depends on PodGroups"),
        ("gone", ["queues.scheduling.volcano.sh"], ("starts", "starting"), "Volcano has yet to act"),
    ],
)
def test_a_volcano_job_with_no_group_in_sight(target, hidden, verdict, words):
    world = one_queue(m.volcano_job("team", "new", target, {"cpu": 1}), hidden=hidden)
    assert world.outcome("new") == (*verdict, "volcano")
    assert words in world.explanation("new")


def test_a_volcano_job_that_never_gets_a_group_has_stalled():
    world = one_queue(m.volcano_job("team", "new", "q", {"cpu": 1}))
    world.read_only_own_namespace(GROUPS)
    world.now += 301
    assert world.verdict("new") == ("blocked", "stalled")
    assert "(it has no PodGroup)" in world.explanation("new")


def test_a_volcano_job_that_names_no_queue_is_in_the_default_one():
    assert one_queue(m.volcano_job("team", "new", "", {"cpu": 1})).job("new")["queue"] == "default"


@pytest.mark.parametrize(("task_minimum", "verdict"), [(None, "never"), (3, "never"), (2, "starts")])
def test_a_volcano_job_without_min_available_needs_each_tasks_minimum(task_minimum, verdict):
    job = m.volcano_job("team", "new", "q", {"cpu": 2}, pods=3)
    del job["spec"]["minAvailable"]
    job["spec"]["tasks"][0]["minAvailable"] = task_minimum
    assert one_queue(job, node={"cpu": 4}).job("new")["verdict"] == verdict


@pytest.mark.parametrize(
    ("phase", "outcome"),
    [
        ("Completing", "succeeded"),
        ("Completed", "succeeded"),
        ("Failed", "failed"),
        ("Terminating", "failed"),
        ("Terminated", "failed"),
    ],
)
def test_a_volcano_jobs_phase_tells_how_and_when_it_ended(phase, outcome):
    world = one_queue()
    state = {"phase": phase, "reason": "PodFailed", "lastTransitionTime": rfc3339(world.now + 60)}
    world.add(m.volcano_job("team", "done", "q", {"cpu": 1}) | {"status": {"state": state}})
    world.now += 120
    job = world.job("done")
    assert (job["state"], job["outcome"], job["since"]) == ("finished", outcome, state["lastTransitionTime"])
    assert job["trouble"] == ("PodFailed" if outcome == "failed" else None)


@pytest.mark.parametrize("phase", ["Aborting", "Aborted"])
def test_an_aborted_volcano_job_waits_to_be_resumed(phase):
    world = one_queue(m.volcano_job("team", "held", "q", {"cpu": 1}) | {"status": {"state": {"phase": phase}}})
    assert world.verdict("held") == ("blocked", "deactivated")


@pytest.mark.parametrize(("running", "pending", "state"), [(3, 0, "running"), (1, 2, "partial"), (0, 3, "waiting")])
def test_a_volcano_jobs_counts_stand_in_for_pods_and_groups_that_cannot_be_read(running, pending, state):
    job = m.volcano_job("team", "blind", "q", {"cpu": 1}, pods=3) | {"status": {"running": running, "pending": pending}}
    found = one_queue(job, hidden=["pods", GROUPS]).job("blind")
    assert found["state"] == state
    assert found["decided_by"] == (None if state == "running" else "nodes")


def test_a_queue_is_charged_for_pods_as_they_were_made_and_not_for_the_newest_of_them():
    world = one_queue()
    api = world.server("api", "q", {"cpu": 5})
    api["spec"]["replicas"] = 2
    world.add(api)
    world.now += 1
    world.pod(api, "api-1", m.template("api", {"cpu": 2}, schedulerName="volcano"), "big")
    world.vcjob("waiter", "q", {"cpu": 4})
    assert world.shortfall("waiter") == {"cpu": 1}


def test_a_gang_needs_room_for_the_pods_of_all_its_roles_even_if_they_are_alike():
    job = m.volcano_job("team", "twins", "q", {"cpu": 6}, gang=2)
    worker = job["spec"]["tasks"][0] | {"minAvailable": 1}
    job["spec"]["tasks"] = [worker, worker | {"name": "leader"}]
    world = one_queue(job)
    world.pod_group(job, "q", worker["template"], "Pending", 2, minResources=None)
    assert world.verdict("twins") == ("never", "exceeds-quota")


def test_a_job_that_is_no_gang_needs_room_for_one_pod_whatever_its_other_roles():
    job = m.volcano_job("team", "loose", "q", {"cpu": 5}, gang=1)
    job["spec"]["tasks"].append(
        {"name": "leader", "replicas": 1, "minAvailable": 0, "template": m.template("loose", {"cpu": 6})}
    )
    world = one_queue(job)
    world.pod_group(job, "q", job["spec"]["tasks"][0]["template"], "Pending", 1)
    assert world.verdict("loose") == ("starts", "starting")


@pytest.mark.parametrize(("ttl", "verdict"), [(None, "stuck"), (60, "starts")])
def test_a_volcano_jobs_pods_stay_in_a_count_quota_unless_it_has_a_time_to_live(ttl, verdict):
    world = one_queue()
    holder = world.vcjob("holder", "q", {"cpu": 1}, "Running")
    holder["spec"]["ttlSecondsAfterFinished"] = ttl
    world.add(holder)
    world.quota("team", {"count/pods": 1}, {"count/pods": 1})
    world.batch_job("waiter", {"cpu": 1})
    assert world.verdict("waiter") == (verdict, "quota")
