"""Refusals that arrive by other ways than a Job's FailedCreate."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.jobs.cluster import Jobs, as_recorded, forbidden
from tests.rules.resourcequota.cluster import exceeded

STORAGE = "requests.storage"
OVER_STORAGE = exceeded(f"{STORAGE}=20", f"{STORAGE}=0", f"{STORAGE}=10")
CLAIM_REFUSED = f'persistentvolumeclaims "d" is forbidden: {OVER_STORAGE}'


def unknown_owner():
    owner = m.obj("example.com/v1", "App", "app", "team")
    owner["metadata"]["uid"] = "uid-app"
    return owner


def test_a_normal_event_about_an_unknown_kind_gives_a_row_and_keeps_only_the_refusal():
    world = Jobs()
    world.limit({"cpu": 4}, {"cpu": 3})
    event = world.event(unknown_owner(), f"hunter2: {forbidden(exceeded('cpu=2', 'cpu=3', 'cpu=4'))}", "Normal", "Sync")
    assert (world.verdict("app"), world.shortfall("app")) == (("starts", "quota"), {"cpu": 1})
    assert "hunter2" not in as_recorded(event)


@pytest.mark.parametrize(
    ("said", "name"),
    [
        ("no PriorityClass with name urgent was found", "urgent"),
        ('pod rejected: RuntimeClass "kata" not found', "kata"),
        ('error looking up service account team/ci: serviceaccount "ci" not found', "ci"),
    ],
)
@pytest.mark.parametrize("way", ["event", "status"])
def test_a_missing_reference_blocks_a_job_however_it_is_reported(way, said, name):
    world = Jobs()
    if way == "event":
        world.event(unknown_owner(), f"cannot sync: {said}", "Normal", "Sync")
    else:
        world.tekton("TaskRun", "app", "Pending", forbidden(said))
    assert (world.job("app")["verdict"], world.job("app")["cause_detail"]) == ("blocked", "missing-reference")
    assert f"`{name}`" in world.explanation("app")


@pytest.mark.parametrize(("hard", "verdict"), [(10, ("never", "exceeds-quota")), (20, ("starts", "starting"))])
def test_a_pods_own_claim_is_held_against_the_quota_as_it_is_now(hard, verdict):
    world = Jobs()
    world.limit({STORAGE: hard})
    [pod] = world.children(world.batch_job("waiter", {"cpu": 1}, [None]))
    world.event(pod, CLAIM_REFUSED, reason="FailedBinding")
    assert world.verdict("waiter") == verdict


def test_the_refusal_of_a_claim_is_over_once_its_pod_is_placed():
    world = Jobs()
    world.event(world.bare_pod("pod", {"cpu": 1}, "big"), CLAIM_REFUSED, reason="FailedBinding")
    assert world.rows() == {"pod": "running"}


def test_a_probes_output_is_no_refusal():
    world = Jobs()
    event = world.event(world.bare_pod("pod", {"cpu": 1}, "big"), forbidden(exceeded("cpu=2", "cpu=3", "cpu=4")))
    assert world.rows() == {"pod": "partial"}
    world.add(event | {"source": {"component": "kubelet"}})
    assert world.rows() == {"pod": "running"}


@pytest.mark.parametrize(("reason", "is_shown"), [("DeadlineExceeded", True), ("BackoffLimitExceeded", False)])
def test_a_job_that_was_refused_until_its_deadline_shows_the_refusal(reason, is_shown):
    world = Jobs()
    job = world.refuse(world.batch_job("late", {"cpu": 2}), exceeded("cpu=2", "cpu=3", "cpu=4"))
    failed = {"type": "Failed", "status": "True", "reason": reason, "lastTransitionTime": rfc3339(world.now)}
    world.add(job | {"status": {"conditions": [failed]}})
    assert ("It needed 2 CPU, and quota compute had 1 free of 4." in world.explanation("late")) == is_shown


@pytest.mark.parametrize(
    ("spec", "verdict"), [({}, "stuck"), ({"ttlStrategy": {"secondsAfterCompletion": 9}}, "starts")]
)
def test_a_finished_workflow_holds_a_count_quota_unless_it_is_cleaned_up(spec, verdict):
    world = Jobs()
    key = "count/workflows.argoproj.io"
    world.limit({key: 1}, {key: 1})
    world.workflow("old", "Succeeded", spec)
    world.operator_job("cron", exceeded(f"{key}=1", f"{key}=1", f"{key}=1"))
    assert (world.verdict("cron"), world.holders("cron")) == ((verdict, "quota"), ["old"])
