"""What a what-if does where a command on a dump cannot show it: partial rights, stale answers and estimates."""

import pytest

from ktop.kube.errors import KtopError
from ktop.kube.meta import Meta
from ktop.monitor.what_if.changes import Drain, Move, SetPods, Stop, job_name
from ktop.monitor.what_if.outcome import finished, what_if
from ktop.report.what_if import what_if_lines
from ktop.sources.stream import Put
from ktop.systems.kueue.visibility import PENDING_WORKLOADS, PendingWorkloads, WorkloadName
from tests.commands.test_what_if import QUEUED, kueue, later, namespace_quota, nodes
from tests.lab import manifests as m
from tests.lab.world import World


def named(world, name):
    world.picture()
    jobs = world.monitor.jobs.values()
    return job_name(next(job for job in jobs if job.name == name), jobs)


def tried(world, *changes):
    return finished(what_if(world.monitor, changes, world.now))


def by_name(result):
    return {effect.view.job.name: effect for effect in result.effects}


def test_the_original_is_left_as_it_was():
    world = kueue()
    before, bodies = world.picture(), dict(world.monitor.bodies)
    assert tried(world, Move(named(world, "first"), "spare"), SetPods(named(world, "second"), 1), Drain("big")).effects
    assert (world.monitor.picture(world.now), world.monitor.bodies) == (before, bodies)


def test_nothing_is_kept_of_a_deleted_object_or_of_an_owners_pods():
    world = nodes()
    pods = {o["metadata"]["uid"] for o in world.objects.values() if o["kind"] == "Pod"}
    assert world.monitor.bodies
    assert not pods & world.monitor.bodies.keys()
    world.remove(*list(world.objects.values()))
    assert world.monitor.bodies == {}


def test_a_start_is_not_promised_while_the_nodes_cannot_be_read():
    world = World(*namespace_quota("one").objects.values(), hidden=["nodes"])
    result = tried(world, Stop(named(world, "holder")))
    assert (by_name(result)["one"].starts_now, by_name(result)["one"].seems_to_start) == (False, True)
    text = "\n".join("".join(part for part, _ in line) for line in what_if_lines(result, 100))
    assert "as far as ktop can see" in text
    assert "Not checked: nodes." in text
    with pytest.raises(KtopError, match="cannot read the nodes"):
        tried(world, Drain("big"))


def test_positions_that_only_kueue_can_give_follow_a_job_that_leaves():
    world = World(*kueue().objects.values(), hidden=["clusterqueues.kueue.x-k8s.io"])
    positions = {WorkloadName("x", "first-wl"): 4, WorkloadName("x", "second-wl"): 7}
    world.monitor.apply([Put(PENDING_WORKLOADS, PendingWorkloads(Meta("x", "main", "answer"), positions))])
    assert by_name(tried(world, Stop(named(world, "first"))))["second"].after.position == 6
    assert by_name(tried(world, SetPods(named(world, "first"), 1)))["second"].after.position is None


def test_a_refusal_that_the_change_has_answered_holds_no_job_back():
    world = nodes()
    pod = world.find("Pod", "waiter-0")
    refusal = {"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available: 1 Insufficient cpu."}
    world.add(
        pod | {"status": {"conditions": [refusal | {"lastTransitionTime": pod["metadata"]["creationTimestamp"]}]}}
    )
    assert by_name(tried(later(world), Stop(named(world, "holder"))))["waiter"].starts_now


def with_a_past():
    """Two queues of one cohort that lend nothing, each with a holder and two waiters of a family with a history."""
    world = World(m.node("big", {"cpu": 64}), m.flavor("a"))
    for queue in ("left", "right"):
        world.add(m.cluster_queue(queue, {"a": {"cpu": (4, 0, 0)}}, "org"), m.local_queue(queue, queue))
    for number, seconds in enumerate([600, 900, 1500]):
        runs = [world.admit(m.job(q, f"run-{number}", {"cpu": 4}, labels=QUEUED), q, "a") for q in ("left", "right")]
        world.now += seconds
        for run in runs:
            world.finish(run)
    world.now += 20_000
    for queue in ("left", "right"):
        world.admit(m.job(queue, "run-3", {"cpu": 4}, labels=QUEUED), queue, "a")
        for number in (4, 5):
            world.submit(m.job(queue, f"run-{number}", {"cpu": 4}, labels=QUEUED))
    return world


def test_estimates_move_only_for_the_jobs_that_the_change_reaches():
    world = with_a_past()
    world.picture()
    jobs = {(job.namespace, job.name): job for job in world.monitor.jobs.values()}
    result = tried(world, Stop(job_name(jobs["left", "run-4"], ())))
    assert [(effect.view.job.namespace, effect.view.job.name) for effect in result.effects] == [("left", "run-5")]
    moved, unmoved = jobs["left", "run-5"].uid, jobs["right", "run-5"].uid
    assert result.after.estimates[moved].likely < result.before.estimates[moved].likely - 300
    assert result.after.estimates[unmoved].likely == result.before.estimates[unmoved].likely
