"""`ktop history`, and the other commands that tell of the past, from recordings and from a store."""

import copy
import random
import time
from datetime import datetime

import pytest
import yaml

from ktop.cli.arguments import parse
from ktop.cli.common import session_for
from ktop.monitor.saved_state import SavedState
from ktop.sources.history.entries import Span
from ktop.sources.history.job_record import Ending, Request
from ktop.sources.history.stretches import Stretch
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.history import GPU, kubeconfig_for, record, store, store_behind, unreachable_server
from tests.lab.screen import screen
from tests.lab.tapes import pod, saved, tape
from tests.lab.world import START, World

HOUR = 3600


class Filmed(World):
    """It notes every change as a recorder would."""

    def __init__(self, *objects):
        self.events = []
        super().__init__(*objects)

    def add(self, *objects):
        last = super().add(*objects)
        self.events += [(self.now - START, "MODIFIED", copy.deepcopy(each)) for each in objects]
        return last

    def remove(self, *objects):
        super().remove(*objects)
        self.events += [(self.now - START, "DELETED", each) for each in objects]


def trace(jobs=40, quota=8):
    """First come, first served, with each job deleted at once or a while after its end."""
    dice = random.Random(4)
    world = Filmed(m.node("big", {"gpu": 64}), m.flavor("a"), m.namespace("ml"))
    world.add(m.cluster_queue("research", {"a": {"gpu": quota}}), m.local_queue("ml", "research"))
    arrivals = sorted(dice.sample(range(5, 1500), jobs))
    line, ends, deletions, starts, free = [], {}, {}, {}, quota
    for second in range(5, 20_000):
        world.now = START + second
        for job, gpus in ends.pop(second, ()):
            world.finish(job, dice.choice(["Complete", "Failed"]))
            deletions.setdefault(second + dice.choice([0, 3, 600]), []).append(job)
            free += gpus
        for job in deletions.pop(second, ()):
            world.remove(job, *world.children(job))
        if second in arrivals:
            gpus = dice.choice([1, 2, 8])
            line.append((world.submit(m.job("ml", f"run-{second}", {"gpu": gpus})), gpus, world.now))
        while line and line[0][1] <= free:
            job, gpus, submitted = line.pop(0)
            world.remove(*world.children(job))
            world.admit(job, "research", "a")
            free -= gpus
            ends.setdefault(second + dice.choice([1, 20, 300]), []).append((job, gpus))
            starts[job["metadata"]["name"]] = "research", submitted, world.now
    kinds = ["pods", "jobs.batch", "nodes", "namespaces"]
    kinds += [f"{plural}.kueue.x-k8s.io" for plural in ("workloads", "clusterqueues", "localqueues", "resourceflavors")]
    return tape(0, world.events[-1][0], *world.events, kinds=kinds), starts


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def test_the_history_of_a_replayed_trace_equals_its_own_list_of_starts(tmp_path):
    lines, starts = trace()
    report = ktop("history", *saved(tmp_path, lines), "-o", "json").json
    listed = [
        (job["name"], (job["queue"], seconds(job["submitted"]), seconds(job["started"]))) for job in report["jobs"]
    ]
    assert sorted(listed) == sorted(starts.items()) and len(starts) == 40
    assert {job["outcome"] for job in report["jobs"]} == {"succeeded", "failed"}
    assert report["gaps"] == []
    assert not (tmp_path / "state").exists()


@pytest.fixture
def night(tmp_path):
    def life(name, start, end, phase):
        return (start, "ADDED", pod(name)), (end, "MODIFIED", pod(name, phase=phase)), (end + 5, "DELETED", pod(name))

    stopped = (10, "ADDED", pod("stopped")), (150, "DELETED", pod("stopped"))
    evening = tape(0, 300, *life("broke", 10, 100, "Failed"), *stopped, (10, "ADDED", pod("lost")))
    return saved(tmp_path, evening, tape(4000, 4200, *life("fine", 4010, 4100, "Succeeded")))


def test_an_end_in_a_gap_of_a_recording_is_unknown(night):
    report = ktop("history", *night, "-o", "json").json
    assert {job["name"]: (job["outcome"], job["finished"] is None) for job in report["jobs"]} == {
        "broke": ("failed", False),
        "stopped": ("deleted", False),
        "lost": (None, True),
        "fine": ("succeeded", False),
    }
    assert [gap["seconds"] for gap in report["gaps"]] == [3700]
    assert "unknown (its end was not seen)" in ktop("history", *night).out


def test_why_explains_a_job_that_is_gone_and_exits_as_it_always_has(night):
    gone = ktop("why", "pod/stopped", *night)
    assert (gone.status, "It was deleted at 20:29:10" in gone.out, "no longer" in gone.err) == (1, True, True)
    assert ktop("why", "lost", *night, "-o", "json").json["ended"][0]["last_seen"] == "2026-05-28T20:31:40Z"
    assert ktop("why", "job/stopped", *night)[:2] == (1, "")


async def test_the_view_lists_ended_jobs_and_enter_shows_a_record(night):
    async with screen(*night, "--at", "2026-05-28T20:30:00Z") as ui:
        assert "ml/broke" in await ui.press("H")
        assert "It was deleted at" in await ui.press("enter")
        await ui.press("escape", "escape", "colon", *"history", "enter")
        assert "ml/stopped" in await ui.see("OUTCOME")


def test_a_checkpoint_of_a_replay_holds_the_ended_jobs(night):
    session = session_for(parse([*map(str, night), "--at", "2026-05-28T20:30:00Z"]), for_the_screen=True)
    session.cue()
    restored = SavedState(session.monitor).restored()
    assert {job.name for job in restored.picture(session.now()).past.ended.values()} == {"broke", "stopped"}


@pytest.fixture
def kept(tmp_path):
    """The flags for a cluster that cannot be reached, and the path of its store."""
    with unreachable_server() as server:
        kubeconfig, now = kubeconfig_for(server, tmp_path), int(time.time())
        busy = (Stretch(now - 3 * HOUR, now - 2 * HOUR, {"measured": 2, "busy": 0.5}),)
        store(
            store_behind(kubeconfig),
            record("last-week", now - 200 * HOUR, flavors=("t4",)),
            record(
                "last-night", now - 2 * HOUR, ending=Ending(now - 2 * HOUR, "failed", 137, "OOMKilled"), gpu_use=busy
            ),
            record("theirs", now - HOUR, "bio", user="ben", request=Request(amounts={GPU: 2})),
            spans=[Span(now - 300 * HOUR, now - 100 * HOUR), Span(now - 4 * HOUR, now - 1.5 * HOUR)],
            now=now,
        )
        yield ("--kubeconfig", kubeconfig), store_behind(kubeconfig)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["last-week", "last-night", "theirs"]),
        (["--since", "7d"], ["last-night", "theirs"]),
        (["--until", "90m"], ["last-week", "last-night"]),
        (["-n", "bio"], ["theirs"]),
        (["-l", "sweep=lr", "--since=1d"], ["last-night"]),
        (["--mine", "--me", "ben"], ["theirs"]),
    ],
)
def test_the_store_is_read_when_the_cluster_cannot_be(kept, flags, names):
    source, _ = kept
    result = ktop("history", *source, *flags, "-o", "yaml")
    assert (result.status, [job["name"] for job in yaml.safe_load(result.out)["jobs"]]) == (0, names)
    assert "only what was kept" in result.err


def test_a_cluster_is_known_by_its_server_and_not_by_its_context(kept, tmp_path):
    source, _ = kept
    server = yaml.safe_load(source[1].read_text())["clusters"][0]["cluster"]["server"]
    renamed = ktop("history", "--kubeconfig", kubeconfig_for(server, tmp_path, context="renamed"))
    assert "failed (OOMKilled, exit 137)" in renamed.out
    with unreachable_server() as other:
        assert "No ended job" in ktop("history", "--kubeconfig", kubeconfig_for(other, tmp_path)).out


def test_usage_needs_no_recording_and_counts_only_what_was_watched(kept):
    source, _ = kept
    report = ktop("usage", *source, "--by=user", "--since=7d", "-o", "json").json
    rows = {
        row["name"]: (row["gpu_hours"], row["busy_gpu_hours"], row["jobs"], row["failures"]) for row in report["rows"]
    }
    assert rows == {"ana": (2, 0.5, 1, 1), "ben": (1, None, 1, 0)}
    assert [(round(gap["seconds"] / HOUR, 1), gap["reasons"]) for gap in report["gaps"]] == [
        (96, ["not watched"]),
        (1.5, ["not watched"]),
    ]
    assert "t4" in ktop("usage", *source, "--by=flavor").out


@pytest.mark.parametrize("command", ["history", "usage"])
def test_a_store_that_cannot_be_read_is_an_error_that_says_what_to_do(kept, command):
    source, path = kept
    path.write_text("not a database")
    result = ktop(command, *source)
    assert result.status == 1
    assert str(path) in result.err and "Move it aside" in result.err


def test_no_history_reads_none(kept):
    source, _ = kept
    assert ktop("history", *source, "--no-history")[:2] == (1, "")
    assert ktop("usage", *source, "--no-history").status == 2
    assert "such as 7d" in ktop("history", *source, "--since=yesterday").err
