"""`ktop fit` judges a manifest by the PodGroup that Volcano's controllers would make for it."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.nodes.cluster import priority_class
from tests.rules.volcano.cluster import one_queue, queue

QUEUE_NAME, MIN_MEMBER = "scheduling.volcano.sh/queue-name", "scheduling.volcano.sh/group-min-member"


@pytest.fixture
def fit(tmp_path):
    def run(world, manifest):
        world.add(m.namespace("team"), m.namespace("other"))
        world.report()
        (tmp_path / "manifest").write_text(json.dumps(manifest))
        result = ktop("fit", tmp_path / "manifest", "-f", world.dump(tmp_path / "cluster"), "-o", "json")
        [answer] = result.json["manifests"]
        return answer

    return run


@pytest.mark.parametrize(("gang", "answer"), [(2, "now"), (3, "waits"), (4, "never")])
def test_a_volcano_job_needs_room_for_its_gang(fit, gang, answer):
    world = one_queue()
    world.vcjob("holder", "q", {"cpu": 4}, "Running")
    assert fit(world, m.volcano_job("team", "new", "q", {"cpu": 3}, pods=5, gang=gang))["answer"] == answer


def test_a_volcano_job_must_pass_enqueue(fit):
    world = one_queue()
    world.vcjob("reserver", "q", {"cpu": 1}, "Running", minResources={"cpu": 8})
    [short] = fit(world, m.volcano_job("team", "new", "q", {"cpu": 3}, pods=3, gang=2))["job"]["shortfall"]
    assert short["amount"] == 4


@pytest.mark.parametrize(("annotations", "answer"), [({}, "now"), ({MIN_MEMBER: "2"}, "never")])
def test_any_other_job_is_a_gang_of_one_unless_it_says_otherwise(fit, annotations, answer):
    job = m.job("team", "new", {"cpu": 6}, pods=2, schedulerName="volcano")
    job["metadata"]["annotations"] = annotations
    job["spec"]["template"]["metadata"]["annotations"] = {QUEUE_NAME: "q"}
    found = fit(one_queue(), job)
    assert (found["answer"], found["job"]["queue"]) == (answer, "q")


@pytest.mark.parametrize(("scheduler", "target"), [("volcano", "default"), ("default-scheduler", None)])
def test_a_job_that_names_no_queue_goes_to_the_default_one_only_if_volcano_schedules_it(fit, scheduler, target):
    job = m.job("team", "new", {"cpu": 1}, schedulerName=scheduler)
    assert fit(one_queue(queue("default")), job)["job"]["queue"] == target


@pytest.mark.parametrize(("stated_on", "position"), [("job", 1), ("pod", 1), ("neither", 2)])
def test_a_manifest_takes_its_place_in_line_by_priority(fit, stated_on, position):
    world = one_queue(priority_class("high", 100))
    world.vcjob("holder", "q", {"cpu": 10}, "Running")
    world.vcjob("waiter", "q", {"cpu": 10})
    world.now += 5
    world.add(queue("later"))
    job = m.volcano_job("team", "new", "q", {"cpu": 1})
    specs = {"job": job["spec"], "pod": job["spec"]["tasks"][0]["template"]["spec"], "neither": {}}
    specs[stated_on]["priorityClassName"] = "high"
    assert fit(world, job)["job"]["position"] == position


def test_only_queues_that_the_namespace_already_uses_are_offered_instead(fit):
    world = one_queue(queue("ours"), queue("theirs"), queue("unused"))
    world.vcjob("holder", "q", {"cpu": 10}, "Running")
    world.vcjob("mine", "ours", {"cpu": 1}, "Running")
    world.vcjob("foreign", "theirs", {"cpu": 1}, "Running", namespace="other")
    found = fit(world, m.volcano_job("team", "new", "q", {"cpu": 1}))
    assert (found["answer"], found["starts_now_in"]) == ("waits", ["ours"])
