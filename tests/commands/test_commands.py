import csv
import gzip
import io
import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from ktop.cli.parser import SORT_KEYS
from ktop.kube.meta import rfc3339
from ktop.report.ordering import SORTS
from tests.conftest import DATA, ktop
from tests.lab import manifests as m
from tests.lab.world import START, World
from tests.rules.test_cases import SCHEMA

VERSION_1 = DATA / "recording-v1.jsonl.gz"
HOSTILE = "\x1b]0;owned\x07[bold]x[/]\u202e\x9b31m"


def hostile_dump(path):
    world = World(m.node("big", {"cpu": 8}))
    world.quota("x", {"cpu": 1}, {"cpu": 1})
    job = world.add(m.job("x", f"j{HOSTILE}", {"cpu": 2}, labels={"user": "張三"}))
    world.event(
        job, f'pods "p" is forbidden: exceeded quota: compute, requested: cpu=2, used: cpu=1, limited: cpu=1 {HOSTILE}'
    )
    return world.dump(path)


@pytest.mark.parametrize(
    "command",
    [
        ["status"],
        ["status", "-o", "json"],
        ["status", "-o", "yaml"],
        ["problems"],
        ["why", "nobody"],
        ["wait", "-l", "user"],
    ],
)
def test_text_from_a_cluster_stays_text(tmp_path, command):
    result = ktop(*command, "-f", hostile_dump(tmp_path / "f"))
    assert result.out + result.err and not set("\x1b\x07\u202e\x9b") & set(result.out + result.err)


def test_help_imports_neither_textual_nor_the_client():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ktop", "--help"], capture_output=True, text=True, check=True
    )
    assert "examples:" in done.stdout and "ktop.cli.arguments" in done.stderr
    assert not any(name in done.stderr for name in ("textual", "kubernetes", "aiohttp"))


@pytest.mark.parametrize(
    "arguments",
    [
        "--demo -f x",
        "--at 2026-01-01T00:00:00Z",
        "--demo --write",
        "--demo -l a=(",
        "wait x --timeout soon",
        "status -o csv",
    ],
)
def test_wrong_usage_is_one_line(arguments):
    result = ktop(*arguments.split())
    assert (result.status, result.err.count("\n")) == (2, 1)


def test_completion_is_valid_bash_and_the_sort_keys_are_the_real_ones():
    subprocess.run(["bash", "-n"], input=(script := ktop("completion", "bash").out), text=True, check=True)
    assert "--patience" in script and set(SORT_KEYS) == set(SORTS)


def test_a_crash_prints_no_values(monkeypatch):
    monkeypatch.setattr("ktop.cli.status.session_for", lambda args: int("hunter2"))
    result = ktop("status")
    assert result.status == 1 and "ValueError" in result.err and "hunter2" not in result.err


def test_a_version_1_recording_opens_whole(snapshot):
    report = ktop("status", "-f", VERSION_1, "-o", "json").json
    jsonschema.validate(report, SCHEMA)
    assert (report["unreadable"], report["malformed"]) == ([], 0)
    assert yaml.safe_load(ktop("status", "-f", VERSION_1, "-o", "yaml").out) == report
    facts = (
        "namespace",
        "kind",
        "name",
        "user",
        "queue",
        "state",
        "outcome",
        "requests",
        "verdict",
        "cause",
        "position",
    )
    assert [" ".join(str(job[fact]) for fact in facts) for job in report["jobs"]] == snapshot


def test_status_text_folds_families_and_takes_kubectls_flags():
    text = ktop("status", "-f", VERSION_1).out
    assert "▸ resnet-sweep ×" in text and "KIND" in ktop("status", "-f", VERSION_1, "-o", "wide").out
    bare = ktop("status", "-f", VERSION_1, "--mine", "--me", "ana", "--no-headers", "--sort-by", "name", "--ascii").out
    assert (
        bare.isascii()
        and "OUTLOOK" not in bare
        and "llava" not in bare
        and bare.index("resnet") < bare.index("segment")
    )


def recording(path, *changes):
    """Each change is (seconds after the start, type, object)."""
    path.write_text(
        "".join(json.dumps({"time": rfc3339(START + at), "type": type, "object": o}) + "\n" for at, type, o in changes)
    )
    return path


def one_hour_on_two_gpus(path, user="ana"):
    world = World(m.node("big", {"gpu": 8}))
    job = world.run(m.job("x", "train", {"gpu": 2}, labels={"user": user}))
    [pod] = world.children(job)
    node = world.find("Node", "big")
    return recording(
        path, (0, "ADDED", node), (0, "ADDED", job), (600, "ADDED", pod), (4200, "DELETED", job), (4200, "DELETED", pod)
    )


def test_at_reads_nothing_later(tmp_path):
    path = one_hour_on_two_gpus(tmp_path / "r")
    states = [
        [job["state"] for job in ktop("status", "-f", path, "--at", rfc3339(START + at), "-o", "json").json["jobs"]]
        for at in (10, 700, 5000)
    ]
    assert states == [["waiting"], ["running"], []]
    assert "begins at" in ktop("status", "-f", path, "--at", rfc3339(START - 1)).err
    assert ktop("wait", "train", "-f", path)[:2] == (
        0,
        "train: Nothing is in its way; its controller has yet to act.\ntrain has started.\n",
    )


def test_usage_counts_a_period_once_and_keeps_names_as_text(tmp_path):
    path = one_hour_on_two_gpus(tmp_path / "r", "=cmd()")
    assert ktop("usage", "-f", path, "-f", path, "-o", "json").json["rows"][0]["gpu_hours"] == 2
    result = ktop("usage", "-f", path, "--by", "user", "-o", "csv", "--since", rfc3339(START + 2400))
    assert list(csv.reader(io.StringIO(result.out)))[1][:2] == ["'=cmd()", "1.0"]
    assert "cannot see whether a GPU was busy" in result.err


def test_usage_states_a_gap(tmp_path):
    lines = gzip.decompress(VERSION_1.read_bytes()).decode().splitlines()
    later = [json.dumps(line | {"time": "2099" + line["time"][4:]}) for line in map(json.loads, lines)]
    (tmp_path / "later").write_text("\n".join(later))
    once, twice = (
        ktop("usage", "-f", VERSION_1, *more, "-o", "json").json for more in ([], ["-f", tmp_path / "later"])
    )
    assert max(gap["seconds"] for gap in twice["gaps"]) > 86400
    assert twice["rows"][0]["gpu_hours"] == pytest.approx(2 * once["rows"][0]["gpu_hours"])


def test_a_recording_cut_anywhere_opens_and_a_newer_one_says_so(tmp_path):
    packed = VERSION_1.read_bytes()
    for content in (packed[:-2000], gzip.decompress(packed)[:-2000]):
        (tmp_path / "cut").write_bytes(content)
        assert ktop("status", "-f", tmp_path / "cut", "-o", "json").json["jobs"]
    (tmp_path / "new").write_text('{"time": "2030-01-01T00:00:00Z", "type": "HEADER", "version": 2}\n')
    assert "Upgrade ktop" in ktop("status", "-f", tmp_path / "new").err
