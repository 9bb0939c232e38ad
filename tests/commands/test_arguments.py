import argparse

import pytest

from ktop.cli.arguments import parse
from ktop.cli.parser import COMMANDS, build_parser
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import World

ABC = ["a.json", "b.json", "c.json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each file holds one job, and there are directories named like a job and like a command."""
    monkeypatch.chdir(tmp_path)
    for name in (*ABC, "job.json"):
        job = m.job("x", name.removesuffix(".json"))
        job["metadata"]["uid"] = name
        World(job).dump(tmp_path / name)
    (tmp_path / "train").mkdir()
    (tmp_path / "status").mkdir()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-f a.json b.json c.json", {"files": ABC, "command": None}),
        ("-f a.json b.json c.json status -o json", {"files": ABC, "command": "status"}),
        ("status -f a.json b.json c.json -o json", {"files": ABC}),
        ("status --filename=a.json b.json -f c.json", {"files": ABC}),
        ("-f a.json usage -f b.json c.json", {"files": ABC}),
        ("-n status -f a.json b.json c.json problems", {"files": ABC, "command": "problems", "namespace": "status"}),
        ("why -f a.json b.json c.json train", {"files": ABC, "name": "train"}),
        ("why train -f a.json b.json c.json", {"files": ABC, "name": "train"}),
        ("why -f a.json b.json c.json -n x train", {"files": ABC, "name": "train"}),
        ("wait -f a.json b.json c.json train eval", {"files": ABC, "names": ["train", "eval"]}),
        ("wait -f a.json b.json c.json -n x train", {"files": ABC, "names": ["train"]}),
        ("wait train -f a.json b.json c.json", {"files": ABC, "names": ["train"]}),
        ("wait -l sweep -f a.json b.json c.json", {"files": ABC, "names": []}),
        ("fit job.json -f a.json b.json c.json", {"files": ABC, "manifests": ["job.json"]}),
        ("-f a.json b.json c.json fit job.json", {"files": ABC, "manifests": ["job.json"]}),
        # These meant the same in release 1.0.0.
        ("fit -f a.json job.json", {"files": ["a.json"], "manifests": ["job.json"]}),
        ("fit -f a.json b.json job.json", {"files": ["a.json"], "manifests": ["b.json", "job.json"]}),
        ("why -f a.json train", {"files": ["a.json"], "name": "train"}),
        ("wait -f a.json train eval", {"files": ["a.json"], "names": ["train", "eval"]}),
        ("wait -f a.json job.json", {"files": ["a.json"], "names": ["job.json"]}),
        ("-f a.json status", {"files": ["a.json"], "command": "status"}),
        ("-f status status", {"files": ["status"], "command": "status"}),
    ],
)
def test_the_files_of_a_glob_are_told_from_operands(line, expected):
    args = vars(parse(line.split()))
    assert {name: args[name] for name in expected} == expected


def test_every_file_of_a_glob_is_read():
    assert [job["name"] for job in ktop("status", "-f", *ABC, "-o", "json").json["jobs"]] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "line", ["-f a.json stauts", "status -f a.json absent.json", "--record -", "wait a --for ever"]
)
def test_wrong_usage(line):
    result = ktop(*line.split())
    assert (result.status, result.err.count("\n")) == (2, 1)


def test_the_list_of_commands_is_the_parsers():
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    assert set(commands.choices) == set(COMMANDS)
