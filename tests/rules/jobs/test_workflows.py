"""Argo's locks, and Tekton's runs."""

import pytest

from tests.lab import manifests as m
from tests.rules.jobs.cluster import Jobs, as_recorded, forbidden
from tests.rules.resourcequota.cluster import exceeded

SEMAPHORE = "team/ConfigMap/limits/db"
REFUSAL = forbidden(exceeded("cpu=3", "cpu=2", "cpu=4"))


def waits_for(lock, size=1):
    return f"Waiting for {lock} lock. Lock status: 0/{size}"


def holding(mutex):
    return {"mutex": {"holding": [{"mutex": f"team/Mutex/{mutex}"}]}}


def step(message, phase="Pending"):
    return {"step": {"phase": phase, "message": message}}


@pytest.mark.parametrize(("spec", "verdict"), [({}, "starts"), ({"suspend": True}, "stuck")])
@pytest.mark.parametrize("whole", [True, False])
def test_a_workflow_or_its_step_waits_for_the_holder_of_a_mutex(whole, spec, verdict):
    world = Jobs()
    world.owned_pod(world.workflow("load-a", "Running", spec, synchronization=holding("table")), "a", 1)
    message = waits_for("team/Mutex/table")
    if whole:
        world.workflow("load-b", "Pending", message=message)
    else:
        world.workflow("load-b", "Running", nodes=step(message))
    job = world.job("load-b")
    assert (job["state"], job["verdict"], job["cause"], job["cause_detail"]) == ("waiting", verdict, "behind", "lock")
    assert "mutex table, held by load-a" in job["explanation"]


def test_a_lock_is_judged_again_when_its_holder_changes():
    world = Jobs()
    holder = world.workflow("a", "Running", synchronization=holding("table"))
    waiting = {"mutex": {"waiting": [{"mutex": "team/Mutex/table", "holder": "team/a"}]}}
    world.workflow("b", "Pending", synchronization=waiting)
    assert world.verdict("b") == ("starts", "behind")
    world.remove(holder)
    assert world.verdict("b") == ("unknown", "behind")
    assert "held by a" in world.explanation("b")


def test_workflows_that_each_hold_what_the_other_awaits_are_stuck():
    world = Jobs()
    for name, other in ("ab", "ba"):
        world.workflow(name, "Running", synchronization=holding(name), nodes=step(waits_for(f"team/Mutex/{other}")))
    assert world.verdict("a") == world.verdict("b") == ("stuck", "behind")


@pytest.mark.parametrize(("size", "verdict"), [(2, "stuck"), (3, "starts")])
def test_a_semaphore_is_stuck_only_if_all_its_places_are_seen_to_be_kept(size, verdict):
    world = Jobs()
    held = {"semaphore": {"holding": [{"semaphore": SEMAPHORE, "holders": ["team/a/1", "team/a/2"]}]}}
    world.workflow("a", "Running", {"suspend": True}, synchronization=held)
    world.workflow("b", "Pending", message=waits_for(SEMAPHORE, size))
    assert world.verdict("b") == (verdict, "behind")
    assert "semaphore limits/db" in world.explanation("b")


def test_a_message_that_outlives_the_wait_is_ignored():
    world = Jobs()
    flow = world.workflow("a", "Running", message=waits_for("team/Mutex/table"), synchronization=holding("table"))
    world.owned_pod(flow, "step", 1)
    assert world.rows() == {"a": "running"}


def test_a_workflow_beyond_the_parallelism_limit_waits_and_does_not_stall():
    world = Jobs()
    postponed = "Workflow processing has been postponed because too many workflows are already running"
    world.workflow("a", "Pending", message=postponed)
    world.now += 3600
    assert (world.rows(), world.verdict("a")) == ({"a": "waiting"}, ("starts", "behind"))


def test_a_workflow_that_failed_on_a_refusal_shows_it():
    world = Jobs()
    world.workflow("a", "Error", nodes=step(forbidden("failed quota: q: must specify limits.cpu for: wait"), "Error"))
    assert world.job("a")["outcome"] == "failed"
    assert "Under quota q, every container must state limits.cpu." in world.explanation("a")


def test_a_steps_output_is_neither_recorded_nor_taken_for_a_refusal():
    world = Jobs()
    output = f"hunter2 {REFUSAL}"
    flow = world.workflow("a", "Failed", message=output, nodes=step(output, "Failed"))
    event = world.event(flow, f"Failed node a: main: Error (exit code 1): {output}", reason="WorkflowNodeFailed")
    task = world.tekton("TaskRun", "b", "Failed", f'"step-x" exited with code 1: {output}', "False")
    assert (world.job("a")["trouble"], world.job("b")["trouble"]) == (None, "Failed")
    assert not [each for each in (flow, event, task) if "hunter2" in as_recorded(each)]


@pytest.mark.parametrize("hidden", [(), ("taskruns.tekton.dev",)])
def test_a_refused_task_run_waits_with_the_arithmetic(hidden):
    world = Jobs(hidden=hidden)
    world.limit({"cpu": 4}, {"cpu": 2})
    world.service("web", {"cpu": 2}, ["big"])
    message = f"TaskRun Pod exceeded available resources: {REFUSAL}"
    task = world.tekton("TaskRun", "build", "ExceededResourceQuota", message)
    if hidden:
        world.event(task, message, "Normal", "ExceededResourceQuota")
    assert (world.verdict("build"), world.shortfall("build")) == (("stuck", "quota"), {"cpu": 1})


def test_a_pipeline_run_waits_while_its_task_runs_do():
    world = Jobs()
    world.limit({"cpu": 2})
    pipeline = world.tekton("PipelineRun", "release", "Running")
    task = world.tekton("TaskRun", "build", "Pending", owner=pipeline)
    pod = world.owned_pod(task, "build-pod", 1)
    assert world.rows() == {"release": "running", "build": "running"}
    assert world.replicas("release") == []
    world.remove(pod)
    assert world.rows() == {"release": "waiting", "build": "waiting"}
    assert world.verdict("release") == ("unknown", "behind")
    world.event(task, REFUSAL, "Normal")
    assert (world.verdict("build"), world.verdict("release")) == (("never", "exceeds-quota"), ("stuck", "behind"))
    assert REFUSAL in world.explanation("release")


def test_an_affinity_assistant_ends_with_its_pipeline_run():
    world = Jobs()
    pipeline = world.tekton("PipelineRun", "release", "Running", timeouts={"pipeline": "1h30m0s"})
    world.create("apps/v1 StatefulSet", "assistant", pipeline, spec=m.service("team", "a", {"cpu": 1})["spec"])
    assert list(world.rows()) == ["release"]
    assert (world.built("release").ends, world.built("release").time_limit) == (True, 5400)


def test_a_pipeline_run_shows_the_refusal_that_failed_its_task():
    world = Jobs()
    pipeline = world.tekton("PipelineRun", "release", "Failed", succeeded="False")
    message = 'failed to create task run pod "b": translating TaskSpec to Pod: serviceaccounts "ci" not found. Maybe so'
    world.tekton("TaskRun", "build", "PodCreationFailed", message, "False", owner=pipeline)
    assert 'serviceaccounts "ci" not found' in world.explanation("release")
