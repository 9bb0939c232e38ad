"""Several recordings as one timeline, gaps, and wrong times."""

import gzip
import itertools
import json
from datetime import datetime

import pytest

from ktop.sources.recording import Recorder
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.tapes import at, pod, pods_are, saved, tape, text_of
from tests.lab.world import SETUP, START

OLD, NEW = pod("old", gpus=2), pod("new", gpus=4)
HANDOVER = ((1800, "DELETED", OLD), (1800, "ADDED", NEW))


def witness(start, end, *more, **header):
    """A recording of a cluster in which `old` gives way to `new` after half an hour: 3 GPU-hours in an hour."""
    events = [(start, "ADDED", OLD if start < 1800 else NEW), *(e for e in HANDOVER if start < e[0] <= end)]
    return tape(start, end, *events, *more, **header)


def without(lines, start, end):
    return [line for line in lines if not at(start) < line["time"] < at(end)]


def names(*arguments):
    return [job["name"] for job in ktop("status", *arguments, "-o", "json").json["jobs"]]


def hours_and_gaps(*arguments):
    report = ktop("usage", *arguments, "-o", "json").json
    return round(sum(row["gpu_hours"] for row in report["rows"]), 6), [gap["seconds"] for gap in report["gaps"]]


ONE_HOUR = {
    "nested": [witness(0, 3600), witness(60, 180)],
    "overlapping": [witness(0, 2000), witness(1000, 3600), witness(1500, 1900)],
    "adjacent": [witness(0, 1200), witness(1200, 3600)],
    "duplicate": [witness(0, 3600), witness(0, 3600)],
    "one fills the other's gap": [without(witness(0, 3600), 600, 1500), witness(500, 1600)],
    "one has stale pods": [
        tape(0, 3600, (0, "ADDED", OLD), (900, "STATE", pods_are("stale", since=START + 900))),
        witness(600, 3600),
    ],
    "one sees less": [tape(0, 3600, (0, "STATE", pods_are("synced", namespaces=["bio"]))), witness(0, 3600)],
}


@pytest.mark.parametrize("case", ONE_HOUR)
def test_recordings_are_one_timeline_in_any_order_and_in_one_file(tmp_path, case):
    for tapes in itertools.permutations(ONE_HOUR[case]):
        (tmp_path / "cat").write_bytes(b"".join(gzip.compress(text_of(lines).encode()) for lines in tapes))
        (tmp_path / "plain").write_text("".join(map(text_of, tapes)))
        for files in (saved(tmp_path, *tapes), ["-f", tmp_path / "cat"], ["-f", tmp_path / "plain"]):
            assert hours_and_gaps(*files) == (3, [])
            assert (names(*files, "--at", at(1700)), names(*files)) == (["old"], ["new"])


def test_a_directory_stands_for_its_recordings(tmp_path):
    saved(tmp_path, *ONE_HOUR["overlapping"])
    assert hours_and_gaps("-f", tmp_path) == (3, [])


def test_streams_of_watch_events_are_merged(tmp_path):
    streams = ([line for line in tape(0, 60, *events) if "object" in line] for events in (
        [(0, "ADDED", OLD), (3600, "MODIFIED", OLD)], [(1800, "ADDED", NEW)]
    ))  # fmt: skip
    assert hours_and_gaps(*saved(tmp_path, *streams)) == (4, [])


@pytest.mark.parametrize(
    ("first", "second", "clusters"),
    [
        ({"context": "east"}, {"context": "west"}, ["east", "west"]),
        ({"cluster": "aaa"}, {"cluster": "bbb"}, ["east (aaa)", "east (bbb)"]),
        ({"cluster": "aaa"}, {"cluster": "aaa", "context": "renamed"}, ["east"]),
        ({"cluster": "aaa"}, {}, ["east"]),
    ],
)
def test_clusters_add_up_in_usage_and_are_refused_elsewhere(tmp_path, first, second, clusters):
    files = saved(tmp_path, witness(0, 3600, **first), witness(0, 3600, **second))
    report, status = ktop("usage", *files, "--by", "namespace", "-o", "json").json, ktop("status", *files)
    assert [cluster["name"] for cluster in report["clusters"]] == clusters
    assert [(row["gpu_hours"], row["jobs"]) for row in report["rows"]] == [(3 * len(clusters), 2 * len(clusters))]
    assert status.status == len(clusters) - 1
    if status.status:
        assert all(f"{name} in {tmp_path}" in status.err for name in clusters)


def test_a_dump_beside_recordings_is_accounted_for(tmp_path):
    (dump := tmp_path / "dump").write_text(json.dumps(pod("dumped")))
    recording = saved(tmp_path, witness(0, 3600))
    assert names("-f", dump, *recording) == ["new"]
    for command in ("status", "usage"):
        assert "dump: not a recording, so left out" in ktop(command, "-f", dump, *recording).err
    events = saved(tmp_path, [line for line in witness(0, 3600) if "object" in line])
    assert names("-f", dump, *events) == ["dumped", "new"]
    assert "taken as what there was" in ktop("status", "-f", dump, *events).err


@pytest.mark.parametrize(
    "tapes", [[witness(0, 600), witness(3000, 3600)], [without(witness(0, 3600), 600, 1800)]], ids=["between", "within"]
)
def test_a_moment_in_a_gap_is_marked_as_not_recorded(tmp_path, tapes):
    files = saved(tmp_path, *tapes)
    said = [ktop("status", *files, "--at", at(seconds)).err for seconds in (600, 1200, 3300)]
    assert said == ["", "ktop: STALE for 10m (pods): not recorded\n", ""]
    assert ktop("problems", *files, "--at", at(1200)).status == 1


async def test_a_replay_through_a_gap_says_so_on_the_screen(tmp_path):
    async with screen(*saved(tmp_path, witness(0, 600), witness(3000, 3600))) as ui:
        await ui.press(*["right_curly_bracket"] * 3)
        await ui.see("not recorded")
        await ui.press(*["right_curly_bracket"] * 7)
        assert "not recorded" not in await ui.see("ended")


def test_a_job_does_not_stall_in_a_gap(tmp_path):
    job = m.job("ml", "train", {"cpu": 1})
    job["metadata"] |= {"uid": "j", "creationTimestamp": at(0)}
    whole = tape(0, 3600, (0, "ADDED", job), kinds=[kind.key for kind in SETUP.decoder.kinds])

    def cause(lines):
        return ktop("status", *saved(tmp_path, lines), "--at", at(1800), "-o", "json").json["jobs"][0]["cause"]

    assert (cause(whole), cause(without(whole, 60, 3000))) == ("stalled", "starting")


def test_a_time_after_the_end_is_said_to_be(tmp_path):
    files = saved(tmp_path, witness(0, 600))
    assert (
        f"not recorded. This is the end of the recording, {at(600)[:19]}" in ktop("status", *files, "--at", at(900)).err
    )
    assert not ktop("status", *files, "--at", at(600)).err


def test_a_recording_that_ends_while_loading_says_so(tmp_path):
    assert "was still loading" in ktop("status", *saved(tmp_path, witness(0, 600)[:1])).err


def shifted(lines, seconds, start, end):
    """As if the clock had been wrong from `start` until before `end`."""
    times = (datetime.fromisoformat(line["time"]).timestamp() - START for line in lines)
    return [
        line | {"time": at(time + seconds)} if start <= time < end else line
        for line, time in zip(lines, times, strict=True)
    ]


@pytest.mark.parametrize("seconds", [3600, -3600, 400, 10 * 365 * 86400])
@pytest.mark.parametrize("length", [1, 100, 600])
def test_a_wrong_time_costs_at_most_its_lines(tmp_path, seconds, length):
    files = saved(tmp_path, shifted(witness(0, 3600), seconds, 900, 900 + length))
    assert hours_and_gaps(*files) == (3, [])
    assert ktop("status", *files, "-o", "json").json["time"][:19] == at(3600)[:19]
    assert "jumps back" in ktop("usage", *files).err


@pytest.mark.parametrize(
    ("seconds", "start", "end"), [(3600, 0, 1), (-3600, 3600, 3601), (-3600, 900, 9999), (-3600, 2700, 9999)]
)
def test_a_clock_that_is_set_back_loses_only_the_time_between_two_lines(tmp_path, seconds, start, end):
    hours, gaps = hours_and_gaps(*saved(tmp_path, shifted(witness(0, 3600), seconds, start, end)))
    assert 3 - 4 * 30 / 3600 - 1e-6 <= hours <= 3 and not gaps


def test_a_real_gap_stays_beside_a_wrong_time(tmp_path):
    asleep = shifted(witness(0, 3600), 3600, 600, 9999)
    assert hours_and_gaps(*saved(tmp_path, asleep))[1] == [3630]
    for seconds in (3600, -3600):
        assert hours_and_gaps(*saved(tmp_path, shifted(asleep, seconds, 4500, 4501)))[1] == [3630]


def test_the_recorder_goes_on_ticking_after_a_wrong_time(tmp_path):
    recorder = Recorder(str(tmp_path / "r"), SETUP.decoder)
    recorder.begin(START + 3600, "east", "", ())
    for seconds in range(100):
        recorder.flush(START + seconds)
    assert (tmp_path / "r").read_text().count("TICK") == 4
    recorder.close(START + 100)


def short_lived_jobs():
    """Two fail and are deleted within a second, one has trouble that passes, and the recorder is restarted."""
    crashing = pod("flaky")
    crashing["status"]["containerStatuses"] = [{"name": "m", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]

    def life(name, time):
        return (time, "ADDED", pod(name)), (time, "MODIFIED", pod(name, phase="Failed")), (time, "DELETED", pod(name))

    flaky = (200, "ADDED", pod("flaky")), (202, "MODIFIED", crashing), (204, "MODIFIED", pod("flaky"))
    return tape(0, 300, *life("first", 100), *flaky), tape(400, 3000, *life("second", 405))


@pytest.mark.parametrize("keys", [["plus"] * 8, ["right_curly_bracket"] * 10], ids=["top speed", "seeking"])
async def test_the_feed_has_every_setback_however_fast_the_replay(tmp_path, keys):
    async with screen(*saved(tmp_path, *short_lived_jobs())) as ui:
        await ui.press("space", *keys)
        if ui.app.backend.player.paused:
            await ui.press("space")
        await ui.see("ended")
        feed = [(entry.name, entry.what) for entry in ui.app.backend.picture.activity]
    setbacks = [entry for entry in feed if entry[1] in ("failed", "trouble")]
    assert setbacks == [("first", "failed"), ("flaky", "trouble"), ("second", "failed")]
