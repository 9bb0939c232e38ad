"""`ktop wait` on recordings, where what arrives between two pictures is under control."""

import copy
import json

import pytest

from ktop.cli.arguments import parse
from ktop.cli.wait import Waiter
from ktop.kube.meta import rfc3339
from ktop.monitor.estimates import Estimator
from ktop.monitor.session import Session
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import SETUP, START, World

KINDS = [kind.key for kind in SETUP.kinds if kind.access == "watch"]


class Story:
    """A world whose changes are written down as a recording."""

    def __init__(self, path):
        self.world = World(m.node("big", {"cpu": 8}), m.namespace("x"))
        self._path = path
        self._lines = []
        self._written = {}
        self._add(type="HEADER", version=1, kinds=KINDS)
        for kind in KINDS:
            self.state(kind, phase="synced")
        self.pass_time()

    def _add(self, **line):
        self._lines.append(json.dumps({"time": rfc3339(self.world.now), **line}) + "\n")

    def state(self, kind, **state):
        self._add(type="STATE", kind=kind, state=state)

    def write(self):
        """What has changed, all in the same instant."""
        for key, found in self.world.objects.items():
            if found != self._written.get(key):
                self._add(type="MODIFIED", object=found)
        for key, gone in self._written.items():
            if key not in self.world.objects:
                self._add(type="DELETED", object=gone)
        self._written = copy.deepcopy(self.world.objects)

    def pass_time(self):
        self.write()
        self.world.now += 10
        self._add(type="TICK")

    def start(self, job):
        return self.world.pod(job, "train-0", job["spec"]["template"], "big")

    def clean_up(self, job):
        self.write()
        self.world.remove(job, *self.world.children(job))

    def save(self):
        self.pass_time()
        self._path.write_text("".join(self._lines))
        return self._path

    def ktop(self, *arguments):
        return ktop(*arguments, "-f", self.save())


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path / "story.jsonl")


@pytest.fixture
def job(story):
    """Submitted after the recording began."""
    job = story.world.add(m.job("x", "train", {"cpu": 1}, labels={"sweep": "lr"}))
    story.pass_time()
    return job


@pytest.mark.parametrize("which", [["train"], ["-l", "sweep=lr"]])
@pytest.mark.parametrize(
    ("outcome", "goal", "status"),
    [("Complete", "start", 0), ("Complete", "done", 0), ("Failed", "start", 0), ("Failed", "done", 7)],
)
def test_a_job_that_runs_and_is_cleaned_up_between_two_pictures(story, job, which, outcome, goal, status):
    story.start(job)
    story.world.finish(job, outcome)
    story.clean_up(job)
    result = story.ktop("wait", *which, "--for", goal)
    assert result.status == status
    assert ("exit code 1" in result.out) == (status == 7)


def test_done_waits_through_an_eviction(story, job):
    pod = story.start(job)
    story.pass_time()
    story.world.remove(pod)
    assert story.ktop("wait", "train", "--for=done").status == 5
    story.start(job)
    story.pass_time()
    story.world.finish(job)
    assert story.ktop("wait", "train", "--for=done").status == 0


@pytest.mark.parametrize("outcome", ["Complete", "Failed"])
def test_the_way_that_its_pods_die_is_not_the_outcome_of_a_deleted_job(story, job, outcome):
    story.start(job)
    story.pass_time()
    story.world.remove(job)
    story.write()
    story.world.finish(job, outcome)
    story.world.remove(job)
    assert story.ktop("wait", "train", "--for=done").status == 6


@pytest.mark.parametrize(("outcome", "is_evicted"), [("Failed", False), ("Failed", True), ("Complete", True)])
def test_a_pod_that_will_be_replaced_does_not_end_its_job(story, job, outcome, is_evicted):
    pod = story.start(job)
    story.pass_time()
    story.world.finish(job, outcome)
    del job["status"]
    if is_evicted:
        pod["metadata"]["deletionTimestamp"] = rfc3339(story.world.now)
    assert story.ktop("wait", "train", "--for=done").status == 5


@pytest.mark.parametrize("goal", ["start", "done"])
def test_a_job_that_waits_out_its_deadline_never_started(story, job, goal):
    story.world.finish(job, "Failed")
    job["status"]["startTime"] = rfc3339(START)
    result = story.ktop("wait", "train", "--for", goal)
    assert (result.status, "failed before it started" in result.out) == (6, True)


def test_an_end_that_could_not_be_seen_is_not_called_a_deletion(story, job):
    story.start(job)
    story.pass_time()
    story.state("jobs.batch", phase="stale", reason="connection lost", since=story.world.now)
    story.pass_time()
    story.clean_up(job)
    story.state("jobs.batch", phase="synced")
    result = story.ktop("wait", "train", "--for=done")
    assert (result.status, "is unknown" in result.err) == (1, True)


def test_a_name_that_never_appears_is_an_error(story, job):
    result = story.ktop("wait", "trian")
    assert (result.status, "Did you mean train?" in result.err) == (1, True)


def test_a_stale_moment_is_shown_but_gives_no_all_clear(story, job, tmp_path):
    (manifest := tmp_path / "small.json").write_text(json.dumps(m.job("x", "small", {"cpu": 1})))
    commands = [["status"], ["why", "train"], ["problems"], ["fit", manifest]]
    assert [story.ktop(*command).status for command in commands] == [0, 0, 0, 0]
    story.state("pods", phase="stale", reason="connection lost", since=story.world.now)
    results = [story.ktop(*command) for command in commands]
    assert [result.status for result in results] == [0, 0, 1, 1]
    assert all("connection lost" in result.err for result in results)
    assert "No job" not in story.ktop("why", "other").err


def waiter_on(world, *arguments):
    """A live `wait` is handed the last picture, although the monitor may have heard more since it was made."""
    return Waiter(parse(["wait", *arguments]), Session(world.monitor))


@pytest.mark.parametrize(("outcome", "status"), [("Complete", 0), ("Failed", 7)])
def test_an_older_picture_does_not_undo_an_end(outcome, status):
    world = World(m.node("big", {"cpu": 8}))
    waiter = waiter_on(world, "--for=done", "train")
    job = world.run(m.job("x", "train", {"cpu": 1}))
    running = world.picture()
    assert waiter.check(running, running, world.now) is None

    world.finish(job, outcome)
    world.remove(*world.children(job), job)
    assert waiter.check(running, running, world.now) == status


def test_a_job_that_is_newer_than_the_picture_is_not_taken_for_deleted():
    world = World(m.node("big", {"cpu": 8}))
    waiter = waiter_on(world, "--for=done", "-l", "sweep=lr")
    world.run(m.job("x", "first", {"cpu": 1}, labels={"sweep": "lr"}))
    before = world.picture()

    world.run(m.job("x", "second", {"cpu": 1}, labels={"sweep": "lr"}))
    world.monitor.assemble(world.now)
    assert waiter.check(before, before, world.now) is None
    assert len(waiter.jobs.pending) == 2


@pytest.mark.parametrize(("name", "is_estimated"), [("pretrain-51", False), ("grasp-policy-21", True)])
def test_a_recording_is_played_forward_only_for_an_estimate_that_will_be_said(monkeypatch, name, is_estimated):
    times, play = set(), Estimator.refresh

    def refresh(self, views, now, everything):
        times.add(now)
        return play(self, views, now, everything)

    monkeypatch.setattr(Estimator, "refresh", refresh)
    said = ktop("wait", name, "--demo", "--timeout", "40s").out
    assert ("Should start" in said) == is_estimated
    assert len(times) <= 3
