"""What is remembered of a cluster on paper, and how verdicts are scored."""

import asyncio
import copy
import threading

import pytest

from ktop.kube.gpu_metrics import GpuDevice
from ktop.kube.kind import SYNCED, KindState
from ktop.kube.meta import rfc3339
from ktop.kube.pod import PODS
from ktop.kube.quantity import parse_quantity
from ktop.model.gpu_use import gpu_use_of
from ktop.model.queues import QueueKey
from ktop.monitor.learning.records import PastRun
from ktop.monitor.past import archive
from ktop.monitor.past.gpu_stretches import GpuStretches
from ktop.monitor.past.lessons import lesson_of, read_lessons
from ktop.sources.history import reading
from ktop.sources.history.database import Database
from ktop.sources.history.entries import Batch
from ktop.sources.history.stretches import totals
from ktop.sources.history.writing import write
from ktop.sources.stream import SetState
from tests.lab import manifests as m
from tests.lab.history import GPU, Watcher, stored
from tests.lab.world import START, World

QUEUE = QueueKey("kueue", "ClusterQueue", "", "ml")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.sqlite"


def cluster(path=None, **options):
    watcher = Watcher(World(**options), path)
    watcher.world.add(m.node("big", {"cpu": 100, "gpu": 64}, {"nvidia.com/gpu.product": "NVIDIA-L4"}), m.flavor("a"))
    watcher.world.add(m.cluster_queue("ml", {"a": {"gpu": 4}}), m.namespace("ml"), m.local_queue("ml", "ml"))
    watcher.wait()
    return watcher, watcher.world


async def restarted(world, path, after, without=(), **options):
    objects = [copy.deepcopy(each) for each in world.objects.values() if each not in without]
    watcher = Watcher(World(*objects, now=world.now + after, **options), path)
    watcher.wait()
    if path:
        await watcher.keeper.teach_estimates()
        await watcher.keeper.look_back()
        await watcher.keeper.save()
    return watcher


def with_all_it_owns(world, owner):
    return [owner, *world.children(owner)]


def admit(world, job):
    world.remove(*world.children(job))
    return world.admit(job, "ml", "a")


async def test_a_job_is_remembered_with_why_it_waited_and_how_it_ended_but_not_with_what_it_printed(path):
    watcher, world = cluster(path)
    holder = admit(world, world.add(m.job("ml", "holder", {"gpu": 4})))
    job = world.submit(m.job("ml", "train", {"gpu": 2}, labels={"user": "ana"}))
    watcher.wait(600)
    world.finish(holder)
    admit(world, job)
    watcher.wait(1800)
    world.finish(job, "Failed", "OOMKilled")
    pod = world.find("Pod", "train-0")
    pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = "token=hunter2"
    world.add(pod)
    world.remove(*with_all_it_owns(world, job))
    watcher.wait(10)
    await watcher.keeper.save()

    kept = stored(path)["train"]
    assert (kept.submitted, kept.started, kept.finished) == (START, START + 600, START + 2400)
    assert (kept.fate, kept.ending.exit_code, kept.ending.reason, kept.user) == ("failed", 1, "OOMKilled", "ana")
    assert (kept.request.queue, kept.flavors, kept.models) == (QUEUE, ("a",), ("L4",))
    assert (totals(kept.waits), totals(kept.held)) == ({"starts/quota": 600}, {GPU: 3600})
    assert b"hunter2" not in path.read_bytes()

    later = await restarted(world, path, after=3600)
    words = later.page("job", kept.uid)
    assert "30 minutes after it started: it ran out of memory" in words
    assert "10m  the quota was in use" in words
    feed = [(each.what, each.time - START) for each in later.wait().activity if each.name == "train"]
    assert feed == [("submitted", 0), ("admitted", 600), ("started", 600), ("failed", 2400)]


def test_gpu_use_is_kept_for_as_long_as_each_figure_held():
    def use(busy):
        return {"job": gpu_use_of({"pod": (GpuDevice(name="0", busy=busy),) * 2})}

    stretches = GpuStretches()
    stretches.update(use(1), now=100)
    stretches.update(use(0.25), now=200)
    first = stretches.take("job", now=300)
    stretches.update({}, now=500)
    assert totals([*first, *stretches.take("job", now=900)]) == {"measured": 800, "busy": 350}


def test_pods_that_are_killed_with_their_job_do_not_make_it_a_failure():
    watcher, world = cluster()
    job = world.run(m.job("ml", "stopped", {"gpu": 1}))
    watcher.wait(100)
    world.remove(job)
    watcher.wait(10)
    pod = world.find("Pod", "stopped-0")
    world.add(pod | {"status": {"phase": "Failed"}})
    watcher.wait(10)
    world.remove(pod)
    assert watcher.ended()["stopped"].fate == "deleted"


def test_an_eviction_counts_once_although_admission_dates_it_anew():
    watcher, world = cluster()
    urgent, job = world.add(m.job("ml", "urgent")), admit(world, world.add(m.job("ml", "victim", {"gpu": 1})))
    watcher.wait(100)

    def evicted(status, prefix=""):
        text = f"{prefix}Preempted to accommodate a workload (UID: {urgent['metadata']['uid']}) due to priority"
        return {"type": "Evicted", "status": status, "message": text, "lastTransitionTime": rfc3339(world.now)}

    world.remove(*world.children(job))
    world.submit(job)
    world.add(world.find("Workload", "victim-wl") | {"status": {"conditions": [evicted("True")]}})
    watcher.wait(100)
    admit(world, job)
    workload = world.find("Workload", "victim-wl")
    workload["status"]["conditions"].append(evicted("False", "Previously: "))
    world.add(workload)
    watcher.wait(100)
    world.finish(job)
    kept = watcher.ended()["victim"]
    assert [(each.time, each.was_preempted) for each in kept.evictions] == [(START + 100, True)]
    assert (kept.started, totals(kept.held)) == (START, {GPU: 200})


async def test_an_end_that_nothing_watched_is_unknown_and_the_gap_is_stated(path):
    watcher, world = cluster(path)
    gone, _ = (world.run(m.job("ml", name, {"gpu": 1})) for name in ("gone", "stays"))
    watcher.wait(100)
    await watcher.keeper.save()
    without = with_all_it_owns(world, gone)

    await restarted(world, path, after=1000, without=without, hidden=("jobs.batch",))
    assert stored(path) == {}, "one that may not list Jobs cannot tell"
    later = await restarted(world, path, after=3600, without=without)
    assert {name: (job.fate, job.finished, job.last_seen) for name, job in stored(path).items()} == {
        "gone": ("unknown", 0, START + 100)
    }
    later.wait(10)
    assert "was not watched from 20:28:20 to 21:28:20" in later.page("ended")


@pytest.mark.parametrize("cause", ["stale", "asleep"])
async def test_a_dropped_link_is_a_gap_in_which_nothing_is_counted(path, cause):
    watcher, world = cluster(path)
    gone, _ = (world.run(m.job("ml", name, {"gpu": 1})) for name in ("gone", "stays"))
    watcher.wait(100)
    if cause == "stale":
        world.monitor.apply([SetState(PODS, KindState("stale", "no answer", since=world.now))])
        watcher.wait(500)
    else:
        world.now += 500
    world.remove(*with_all_it_owns(world, gone))
    world.monitor.apply([SetState(PODS, SYNCED)])
    watcher.wait(50)
    await watcher.keeper.save()
    assert stored(path)["gone"].fate == "unknown"
    assert totals(stored(path, ended=False)["stays"].held) == {GPU: 150}
    assert [span[:2] for span in reading.spans(Database(path))] == [(START, START + 100), (START + 600, START + 650)]


def test_a_job_that_goes_out_of_sight_has_not_ended():
    watcher, world = cluster()
    world.run(m.job("ml", "hidden", {"gpu": 1}))
    watcher.wait(100)
    world.monitor.apply(SetState(kind, KindState("forbidden")) for kind in world.monitor.store.kinds if kind.bulky)
    assert (watcher.wait().jobs, watcher.ended()) == ({}, {})


async def test_charts_and_the_feed_are_full_at_start_with_a_store_and_without(path):
    watcher, world = cluster(path)
    deleted = admit(world, world.add(m.job("ml", "deleted", {"gpu": 3})))
    kept = world.submit(m.job("ml", "kept", {"gpu": 2}))
    watcher.wait(7200)
    await watcher.keeper.save()
    world.remove(*with_all_it_owns(world, deleted))
    world.now += 7200
    admit(world, kept)

    def shown(watcher):
        picture = watcher.wait()
        samples = picture.history[QUEUE].samples
        hours = [[each[1:] for each in samples if each.time <= START + 3600 * hour][-1] for hour in (1, 3, 5)]
        return hours, {each.name for each in picture.activity}

    assert shown(await restarted(world, None, after=7200)) == ([(0, 1), (0, 1), (0.5, 0)], {"kept"})
    await restarted(world, path, after=7200)
    later = await restarted(world, path, after=7200)
    assert shown(later) == ([(0.75, 1), (0, 1), (0.5, 0)], {"kept", "deleted"})
    assert "may be too low" in later.page("history", QUEUE)
    assert "may miss events: 4h not watched before" in later.page("activity")


async def test_a_store_that_fails_is_explained_and_gets_what_it_missed_once_it_works(path):
    path.write_text("not a database")
    watcher, world = cluster(path)
    world.finish(world.run(m.job("ml", "job", {"gpu": 1})))
    watcher.wait(10)
    await watcher.keeper.save()
    assert "it is damaged" in watcher.page("access") and "Move it aside" in watcher.page("ended")
    assert (list(watcher.ended()), path.read_text()) == (["job"], "not a database")
    path.unlink()
    await watcher.keeper.save()
    assert list(stored(path)) == ["job"]
    assert "damaged" not in watcher.page("access")


async def test_a_hung_store_does_not_hang_quitting(path, monkeypatch):
    disk_answers = threading.Event()
    monkeypatch.setattr(archive, "write", lambda *_: disk_answers.wait())
    watcher, world = cluster(path)
    world.run(m.job("ml", "job", {"gpu": 1}))
    watcher.wait(10)
    watcher.keeper.archive.patience = 600
    running = asyncio.create_task(watcher.keeper.run(lambda: None))
    await asyncio.sleep(0)
    running.cancel()
    ended, _ = await asyncio.wait([running], timeout=30)
    disk_answers.set()
    assert ended


async def score_of(watcher, path):
    watcher.wait(300)
    await watcher.keeper.save()
    return {key: count for key, count in reading.score(Database(path)).counts.items() if key[0] != "starts"}


def raise_the_quota(world, job):
    world.add(world.find("ClusterQueue", "ml") | {"spec": m.cluster_queue("ml", {"a": {"gpu": 16}})["spec"]})


def count_use(world, job):
    world.add(world.find("ClusterQueue", "ml") | {"status": m.reservation({"a": {GPU: "4"}})})


def shrink(world, job):
    job["spec"]["template"] = m.template("job", {"gpu": 0})
    world.submit(job)


def lose_the_link(world, job):
    world.monitor.apply([SetState(PODS, KindState("stale", "no answer", since=world.now)), SetState(PODS, SYNCED)])


CHANGES = {
    "nothing": (lambda world, job: None, "contradicted"),
    "a queue's status": (count_use, "contradicted"),
    "another namespace's quota": (lambda world, job: world.add(m.quota("other", {"cpu": 1})), "contradicted"),
    "the quota": (raise_the_quota, "overtaken"),
    "a node": (lambda world, job: world.add(m.node("new", {"gpu": 8})), "overtaken"),
    "a flavor": (
        lambda world, job: world.add(m.flavor("a", nodeLabels={"nvidia.com/gpu.product": "NVIDIA-L4"})),
        "overtaken",
    ),
    "the job": (shrink, "overtaken"),
    "the link": (lose_the_link, "unseen"),
}


@pytest.mark.parametrize("verdict", ["never", "stuck"])
@pytest.mark.parametrize("change", CHANGES)
async def test_a_start_is_a_possible_mistake_only_if_nothing_changed(path, verdict, change):
    watcher, world = cluster(path)
    admit(world, world.add(m.service("ml", "server", {"gpu": 4})))
    job = world.submit(m.job("ml", "job", {"gpu": 8 if verdict == "never" else 2}))
    watcher.wait(300)
    assert world.verdict("job")[0] == verdict
    act, result = CHANGES[change]
    act(world, job)
    watcher.wait(10)
    admit(world, job)
    assert await score_of(watcher, path) == {(verdict, result): 1}
    await watcher.keeper.examine()
    words = watcher.page("access")
    assert (f"`{verdict}`" in words and "ktop record" in words) == (result == "contradicted")


async def test_an_edit_that_arrives_after_the_start_still_clears_ktop(path):
    watcher, world = cluster(path)
    job = world.submit(m.job("ml", "job", {"gpu": 8}))
    watcher.wait(300)
    admit(world, job)
    watcher.wait(150)
    raise_the_quota(world, job)
    assert await score_of(watcher, path) == {("never", "overtaken"): 1}


async def test_a_holder_that_leaves_and_a_verdict_of_a_moment_are_no_mistakes(path):
    watcher, world = cluster(path)
    server = admit(world, world.add(m.service("ml", "server", {"gpu": 4})))
    job, deleted = world.submit(m.job("ml", "job", {"gpu": 2})), world.submit(m.job("ml", "deleted", {"gpu": 9}))
    watcher.wait(300)
    world.remove(*with_all_it_owns(world, deleted))
    brief = world.submit(m.job("ml", "brief", {"gpu": 8}))
    watcher.wait(20)
    admit(world, brief)
    watcher.wait(300)
    world.remove(*with_all_it_owns(world, server))
    admit(world, job)
    assert await score_of(watcher, path) == {("stuck", "overtaken"): 1, ("never", "held"): 1}


async def test_what_became_of_the_jobs_that_were_to_start(path):
    watcher, world = cluster(path)
    holder = admit(world, world.add(m.job("ml", "holder", {"gpu": 4})))
    first, second, _ = (world.submit(m.job("ml", name, {"gpu": gpus})) for name, gpus in (("a", 1), ("b", 1), ("c", 4)))
    watcher.wait(100)
    world.remove(*with_all_it_owns(world, second))
    world.finish(holder)
    admit(world, first)
    world.add(m.cluster_queue("ml", {"a": {"gpu": 2}}))
    watcher.wait(100)
    await watcher.keeper.examine()
    assert "said of 3 jobs: 1 started, 1 left first, 1 later found stuck or too big." in watcher.page("access")


async def test_estimates_learn_from_the_runs_and_the_misses_of_an_earlier_day(path):
    watcher, world = cluster(path)
    for number in range(4):
        run = admit(world, world.add(m.job("ml", f"train-{number}", {"gpu": 4})))
        waiter = world.submit(m.job("ml", f"eval-{number}", {"gpu": 4}))
        world.picture()
        watcher.wait(1000)
        world.finish(run)
        world.finish(admit(world, waiter))
        world.remove(*with_all_it_owns(world, run), *with_all_it_owns(world, waiter))
        watcher.wait(10)
    await watcher.keeper.save()
    learnt = world.monitor.experience.track_record()
    admit(world, world.add(m.job("ml", "train-9", {"gpu": 4})))
    uid = world.submit(m.job("ml", "eval-9", {"gpu": 4}))["metadata"]["uid"]

    assert uid not in (await restarted(world, None, after=100)).world.picture().estimates
    later = await restarted(world, path, after=100)
    assert later.world.picture().estimates[uid].likely == pytest.approx(world.now + 1000, abs=100)
    assert learnt.estimates > 0 and later.wait().past.estimates == learnt
    assert "that could be checked" in later.page("access")


def test_a_run_that_asked_for_terabytes_is_kept_exactly(path):
    run = PastRun("uid", "ana", "ml", "main", "train", {"memory": parse_quantity("64Ti") + 1}, 1, 2, START, "succeeded")
    write(Database(path), Batch(lessons=[lesson_of(run)]), START)
    assert read_lessons(Database(path)) == ([run], [])


async def test_lessons_that_arrive_after_the_first_estimates_bring_new_ones(path):
    runs = [
        PastRun(
            f"{n}", "", "ml", "main", "train", {GPU: parse_quantity(4)}, 1, START - 2000, START - 1000 + n, "succeeded"
        )
        for n in range(5)
    ]
    write(Database(path), Batch(lessons=list(map(lesson_of, runs))), START)
    watcher, world = cluster(path)
    admit(world, world.add(m.job("ml", "train-9", {"gpu": 4})))
    world.submit(m.job("ml", "waiter", {"gpu": 4}))
    assert (world.picture().estimates, world.monitor.next_estimate) == ({}, None)
    await watcher.keeper.teach_estimates()
    list(world.monitor.estimating(world.now + 10))
    assert len(world.monitor.estimates) == 1
