"""`ktop activity` on recordings. tests/live/test_collectors.py follows a real cluster."""

import json
import subprocess

import pytest

from ktop.monitor.history import MAX_ACTIVITY
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.tapes import at, pod, pods_are, saved, tape
from tests.lab.terminal import KTOP
from tests.lab.world import SETUP, World


def submitted(name, seconds, **details):
    made = pod(name, **details)
    made["metadata"]["creationTimestamp"] = made["status"]["startTime"] = at(seconds)
    return made


def too_big(name, seconds=0):
    made = submitted(name, seconds, gpus=9) | {"status": {"phase": "Pending"}}
    del made["spec"]["nodeName"]
    return made


def events_of(*arguments):
    result = ktop("activity", "-o", "json", *arguments)
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def news(*arguments):
    return [(event["name"], event["what"]) for event in events_of(*arguments)]


NODE = (0, "ADDED", m.node("n", {"gpu": 8}))
KINDS = ["pods", "events", *(kind.key for kind in SETUP.kinds if kind.access == "watch" and kind.role != "part")]


def test_each_event_is_a_line_of_text_or_an_object(tmp_path):
    lines = tape(0, 60, NODE, (0, "ADDED", pod("old")), (10, "ADDED", too_big("huge", 10)), kinds=KINDS)
    files = saved(tmp_path, lines)
    assert ktop("activity", *files).out.splitlines() == [
        "2026-05-28 20:26:50  ml/huge submitted",
        "2026-05-28 20:26:50  ml/huge never fits",
    ]
    _, never = events_of(*files, "--follow")
    assert "9 GPU" in never.pop("explanation")
    assert never == {
        "version": 1,
        "time": "2026-05-28T20:26:50Z",
        "what": "never",
        "text": "ml/huge never fits",
        "namespace": "ml",
        "kind": "Pod",
        "name": "huge",
        "uid": "huge",
        "user": None,
        "queue": None,
    }
    assert news(*files, "--at", at(5)) == []


@pytest.mark.parametrize(
    ("flags", "names"),
    [("-n bio", {"fold"}), ("-l sweep=lr", {"lr"}), ("--mine --me ana", {"fold"}), ("", {"lr", "fold"})],
)
def test_filters_hold_for_a_job_that_has_gone(tmp_path, flags, names):
    pods = [submitted("lr", 10, sweep="lr", user="bo"), submitted("fold", 10, namespace="bio", user="ana")]
    events = [(seconds, type, each) for each in pods for seconds, type in ((10, "ADDED"), (20, "DELETED"))]
    expected = {(name, what) for name in names for what in ("submitted", "started", "deleted")}
    assert set(news(*saved(tmp_path, tape(0, 60, *events)), *flags.split())) == expected


def test_a_burst_larger_than_the_feed_of_a_picture_is_printed_whole(tmp_path):
    count = MAX_ACTIVITY // 2 + 50
    burst = [(10, "ADDED", submitted(f"run-{number}", 10)) for number in range(count)]
    told = news(*saved(tmp_path, tape(0, 20, *burst)))
    assert len(told) == len(set(told)) == 2 * count


def test_after_a_gap_only_what_changed_in_it_is_news(tmp_path):
    stays = [NODE[2], pod("steady"), too_big("huge")]
    before = tape(0, 100, *((0, "ADDED", each) for each in (*stays, pod("removed"))), kinds=KINDS)
    after = tape(500, 600, *((500, "ADDED", each) for each in (*stays, submitted("new", 300))), kinds=KINDS)
    events = events_of(*saved(tmp_path, before, after))
    assert [(event["name"], event["what"]) for event in events] == [
        (None, "stale"),
        ("new", "submitted"),
        ("new", "started"),
        ("removed", "deleted"),
        (None, "current"),
    ]
    assert "not recorded" in events[0]["text"]
    assert events[1]["time"] == at(300).replace(".000", "")


def test_jobs_that_come_back_into_sight_were_neither_deleted_nor_submitted(tmp_path):
    stays = [pod("steady"), too_big("huge"), submitted("recent", 5)]
    events = [
        NODE,
        *((0, "ADDED", each) for each in (*stays[:2], pod("removed"))),
        (5, "ADDED", stays[2]),
        (10, "STATE", pods_are("forbidden", reason="forbidden")),
        (20, "STATE", pods_are("loading")),
        *((21, "ADDED", each) for each in stays),
        (22, "STATE", pods_are("synced")),
    ]
    told = news(*saved(tmp_path, tape(0, 60, *events, kinds=KINDS)))
    assert told[:2] == [("recent", "submitted"), ("recent", "started")]
    assert told[2:] == [(None, "stale"), ("removed", "deleted"), (None, "current")]


def test_a_verdict_is_told_again_only_if_it_really_came_again(tmp_path):
    def nodes_are(phase):
        return {"kind": "nodes", "state": {"phase": phase}}

    larger = m.node("n", {"gpu": 16})
    blind = [(10, "STATE", nodes_are("forbidden")), (20, "STATE", nodes_are("synced")), (20, *NODE[1:])]
    resized = [(30, "MODIFIED", larger), (40, "MODIFIED", NODE[2])]
    lines = tape(0, 60, NODE, (0, "ADDED", too_big("huge")), *blind, *resized, kinds=KINDS)
    assert [(event["time"], event["what"]) for event in events_of(*saved(tmp_path, lines))] == [
        (at(40).replace(".000", ""), "never")
    ]


def test_jobs_that_are_first_read_late_are_not_new(tmp_path):
    failing = (0, "STATE", pods_are("stale", reason="503"))
    late = [(30, "ADDED", each) for each in (submitted("old", -900), too_big("huge", -900), submitted("new", 20))]
    lines = tape(0, 60, NODE, failing, *late, (31, "STATE", pods_are("synced")), kinds=KINDS)
    assert news(*saved(tmp_path, lines)) == [
        (None, "stale"),
        ("new", "submitted"),
        ("new", "started"),
        (None, "current"),
    ]


def test_text_from_the_cluster_stays_on_its_line(tmp_path):
    files = saved(tmp_path, tape(0, 60, (10, "ADDED", submitted("a\n\x1b[2J\x7f", 10))))
    for output in ([], ["-o", "json"]):
        lines = ktop("activity", *files, *output).out.splitlines()
        assert len(lines) == 2 and all(line.isprintable() for line in lines)


def test_a_dump_has_no_activity(tmp_path):
    result = ktop("activity", "-f", World(pod("old")).dump(tmp_path / "dump"))
    assert (result.status, result.out) == (1, "") and "ktop record" in result.err


def test_a_reader_that_leaves_ends_it_quietly():
    with subprocess.Popen([*KTOP, "activity", "--demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")
