"""`ktop users`, and the advice in `ktop problems`."""

import pytest
import yaml

from tests.commands.test_commands import hostile_dump
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.tapes import pods_are, saved, tape
from tests.lab.world import World
from tests.screen import scenes


@pytest.fixture
def measured(tmp_path):
    return "-f", scenes.measured().dump(tmp_path / "lab.json")


def test_users_and_advice_as_text(measured, snapshot):
    assert ktop("users", *measured).out == snapshot(name="users")
    assert ktop("problems", *measured).out == snapshot(name="problems")


def test_users_as_data(measured):
    report = ktop("users", "-o", "json", *measured).json
    assert yaml.safe_load(ktop("users", "-o", "yaml", *measured).out) == report
    users = {entry["user"] or entry["namespace"]: entry for entry in report["users"]}
    assert users["wei"]["held"] == [
        {"resource": m.GPU, "model": "A100-80GB", "amount": 8},
        {"resource": m.GPU, "model": "t4", "amount": 1},
    ]
    assert [users[name]["idle_gpus"] for name in ("wei", "cy", "scratch")] == [8, None, 0]
    ana = users["ana"]
    assert (ana["waiting"], ana["waiting_accelerators"], ana["longest_wait_seconds"], ana["failed"]) == (1, 8, 1500, 1)


@pytest.mark.parametrize(
    ("flags", "held"),
    [("-n speech", {"cy": 6, "dee": 4, "wei": 1}), ("-l user=bo", {"bo": 16}), ("--mine --me wei", {"wei": 9})],
)
def test_users_takes_the_usual_filters(measured, flags, held):
    users = ktop("users", "-o", "json", *measured, *flags.split()).json["users"]
    assert {entry["user"]: entry["accelerators"] for entry in users} == held


def test_without_figures_idle_is_unknown_and_without_gpus_it_is_not_asked(tmp_path):
    header, row, *notes = ktop("users", "-f", scenes.small().dump(tmp_path / "f")).out.splitlines()
    assert "IDLE" not in header and row.split()[:4] == ["wei", "1", "16", "12"]
    assert "Whether GPUs are idle is unknown" in notes[-1]
    assert "GPU" not in ktop("users", "-f", hostile_dump(tmp_path / "f")).out


def test_no_rights_is_not_shown_as_no_users(tmp_path):
    blind = saved(tmp_path, tape(0, 60, (1, "STATE", pods_are("forbidden", reason="forbidden"))))
    assert ktop("users", "-o", "json", *blind).json["users"] is None
    assert "cannot read jobs" in ktop("users", *blind).out
    assert ktop("users", "-o", "json", "-f", World().dump(tmp_path / "f")).json["users"] == []


def test_advice_has_a_problems_fields_and_leaves_the_status_alone(measured, tmp_path):
    result = ktop("problems", "-o", "json", *measured)
    assert (result.status, result.json["problems"]) == (0, [])
    assert [entry["kind"] for entry in result.json["advice"]] == ["idle", "unqueued", "idle"]
    problem, *_ = ktop("problems", "-o", "json", "-f", scenes.small().dump(tmp_path / "f")).json["problems"]
    assert all(problem.keys() <= entry.keys() for entry in result.json["advice"])


@pytest.mark.parametrize(
    ("flags", "culprits"),
    [("--mine --me ana", ["notebook", "vit-large"]), ("-n scratch", ["quick-test"]), ("-l user=cy", [])],
)
def test_a_filter_keeps_the_advice_that_concerns_its_jobs(measured, flags, culprits):
    advice = ktop("problems", "-o", "json", *measured, *flags.split()).json["advice"]
    assert [entry["culprits"][0]["name"] for entry in advice] == culprits
