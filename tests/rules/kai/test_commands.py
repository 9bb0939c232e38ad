"""The features that KAI gets through the common interfaces."""

import json

import pytest

from ktop.monitor.what_if.changes import Move, SetPods, SetPriority, Stop
from tests.conftest import ktop
from tests.monitor.test_remedies import offered
from tests.monitor.test_what_if import by_name, named, tried
from tests.rules.kai.cluster import QUEUES, Kai, manifest, queue
from tests.rules.kai.test_tenant import refused


def busy():
    world = Kai(queue("org", gpu=(6, 6)), queue("q", gpu=(2, 4), parent="org"), queue("spare", (2, 2), parent="org"))
    world.serve("chat", "q", 1, on=["big"])
    world.train("holder", "q", 2, on=["big"], minutes=30)
    world.train("job", "q", 1, on=[None] * 2)
    return world


def fit(world, tmp_path, *manifests):
    (tmp_path / "new.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    report = ktop("fit", tmp_path / "new.json", "-f", world.dump(tmp_path / "dump.json"), "-o", "json").json
    return [each["job"] for each in report["manifests"] if each["job"]]


@pytest.mark.parametrize(
    ("draft", "outcome"),
    [
        (manifest("new", "q", {"gpu": 1}), ("starts", "starting")),
        (manifest("new", "q", {"gpu": 3}), ("starts", "quota")),
        (manifest("new", "q", {"gpu": 4}), ("stuck", "quota")),
        (manifest("new", "q", {"gpu": 1}, pods=5), ("never", "exceeds-quota")),
        (manifest("new", "q", {"gpu": 1}, pods=5, gang=1), ("starts", "starting")),
        (manifest("new", "q", {"gpu": 3}, kind="Deployment"), ("never", "exceeds-quota")),
        (manifest("new", "q", {"gpu": 3}, priorityClassName="build"), ("never", "exceeds-quota")),
        (manifest("new", "q", {"cpu": 1}, pods=2, annotations={"gpu-fraction": "0.6"}), ("starts", "quota")),
        (manifest("new", None, {"gpu": 1}), ("blocked", "queue-missing")),
    ],
)
def test_fit(draft, outcome, tmp_path):
    [job] = fit(busy(), tmp_path, draft)
    assert (job["verdict"], job["cause"]) == outcome


def test_fit_applies_a_queue_from_the_same_file(tmp_path):
    [job] = fit(busy(), tmp_path, queue("q", gpu=(2, 6), parent="org"), manifest("new", "q", {"gpu": 5}))
    assert (job["verdict"], job["cause"]) == ("starts", "quota")


def test_fit_for_a_tenant_goes_by_another_jobs_refusal(tmp_path):
    world = refused(asked=(1, 1), limit=(2, "-1m"), allocated=(2, 2))
    jobs = fit(world, tmp_path, manifest("large", "q", {"gpu": 3}), manifest("small", "q", {"gpu": 2}))
    assert [job["verdict"] for job in jobs] == ["never", "unknown"]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: Stop(named(world, "holder")),
        lambda world: Move(named(world, "job"), "spare"),
        lambda world: SetPods(named(world, "job"), 1),
        lambda world: SetPriority(named(world, "job"), "build-preemptible"),
    ],
)
def test_what_if(change):
    world = busy()
    assert by_name(tried(world, change(world)))["job"].starts_now


def test_use_follows_in_a_what_if_on_a_dump(tmp_path):
    world = busy()
    for name in ("q", "org"):
        world.add(world.find("Queue", name) | {"status": {"allocated": {"nvidia.com/gpu": "3"}}})
    dump = world.dump(tmp_path / "dump.json")
    for change in (("--stop", "team/holder"), ("--quota", "q/limit:nvidia.com/gpu=5")):
        effects = ktop("what-if", *change, "-A", "-f", dump, "-o", "json").json["effects"]
        assert [effect["after"]["name"] for effect in effects if effect["starts_now"]] == ["job"]


def test_remedies():
    world = busy()
    world.train("earlier", "spare", {"cpu": 1}, on=["big"])
    assert offered(world, "job") == [
        "--pods team/job=1",
        "--move team/job=spare",
        "--quota q/limit:nvidia.com/gpu=5",
        "--stop team/chat",
    ]


def test_a_remedy_raises_every_quota_and_limit_on_the_path():
    world = Kai(queue("org", gpu=(2, 8)), queue("q", gpu=(1, 2), parent="org"))
    world.train("job", "q", 3, priority="build")
    raised = [f"--quota {line}:nvidia.com/gpu=3" for line in ("org/quota", "q/limit", "q/quota")]
    assert offered(world, "job", "admin") == [" ".join(raised)]


def test_estimates():
    assert busy().start_minutes() == {"job": 30}


def test_history_names_the_preemptor():
    world = Kai(queue("a"), queue("b"))
    victim, preemptor = world.train("victim", "a", 8, on=["big"]), world.train("preemptor", "b", 8)
    world.picture()
    world.now += 60
    text = f"Pod team/victim-0 was preempted by workload team/{world.group_of(preemptor)['metadata']['name']}."
    world.event(world.group_of(victim), text, type="Normal", reason="Evict")
    world.remove(world.find("Pod", "victim-0"))
    [entry] = [each for each in world.picture().activity if each.what == "preempted"]
    assert (entry.name, entry.by, entry.why) == ("victim", "team/preemptor", "another queue took back its share")


def test_problems_blame_the_service(tmp_path):
    world = busy()
    world.train("large", "q", 4)
    [problem] = ktop("problems", "-f", world.dump(tmp_path / "dump.json"), "-o", "json").json["problems"]
    assert [[job["name"] for job in problem[key]] for key in ("culprits", "jobs")] == [["chat"], ["large"]]


def test_doctor_says_what_a_tenant_lacks(tmp_path):
    dump = refused(asked=(1, 1), limit=(0, 0)).dump(tmp_path / "dump.json")
    assert QUEUES in ktop("doctor", "-f", dump).out
