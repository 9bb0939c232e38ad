"""Estimates, history and following."""

from datetime import datetime

from ktop.kube.kind import SYNCED, KindState
from ktop.kube.meta import rfc3339
from ktop.monitor.follow import Follower
from ktop.report.pages.activity import happening
from ktop.report.text import as_text
from ktop.sources.stream import SetState
from ktop.systems.kueue.workload import WORKLOADS
from tests.lab import manifests as m
from tests.rules.test_kueue import kueue


def after_runs(*durations, **holder):
    """One job holds the whole queue, after earlier runs of its family, and another waits."""
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    for number, duration in enumerate(durations):
        run = world.admit(m.job("x", f"train-{number}", {"cpu": 4}), "x", "a")
        world.now += duration
        world.finish(run)
        world.picture(estimates=False)
        world.remove(run, *world.children(run))
    running = m.job("x", "train-99", {"cpu": 4}, **holder) | {"status": {"startTime": rfc3339(world.now)}}
    world.admit(running, "x", "a")
    world.submit(m.job("x", "waiter", {"cpu": 4}))
    return world


def estimate(world):
    found = world.job("waiter")["start_estimate"]
    times = found and [
        found[key] and datetime.fromisoformat(found[key]).timestamp() - world.now
        for key in ("earliest", "likely", "latest")
    ]
    return found and (*times, found["basis"])


def test_regular_runs_give_a_narrow_range_even_after_they_are_deleted():
    world = after_runs(*[990, 1010, 1000] * 4)
    world.now += 400
    earliest, likely, latest, basis = estimate(world)
    assert 300 < earliest <= likely <= latest < 900 and 500 < likely < 700
    assert basis == "12 earlier runs of train"


def test_scattered_runs_widen_it():
    earliest, _, latest, _ = estimate(after_runs(*[100, 4000, 1000] * 4))
    assert earliest < 300 and latest > 3000


def test_an_overdue_holder_widens_it_and_it_is_never_in_the_past():
    widths = []
    for late in (1000, 10_000):
        world = after_runs(*[990, 1010, 1000] * 4)
        world.now += 1000 + late
        earliest, _, latest, _ = estimate(world)
        assert earliest >= 0
        widths.append(latest - earliest)
    assert 1000 < widths[0] < widths[1] / 5


def test_a_deadline_is_only_an_upper_bound():
    earliest, _, latest, basis = estimate(after_runs(spec={"activeDeadlineSeconds": 600}))
    assert (earliest <= 2, 600 <= latest <= 605, basis) == (True, True, "the deadline of train-99")


def test_progress_comes_first():
    world = after_runs(spec={"completions": 10})
    world.now += 400
    world.add(world.find("Job", "train-99") | {"status": {"succeeded": 4}})
    _, likely, _, basis = estimate(world)
    assert 450 < likely < 800 and basis == "the progress of train-99"


def test_no_basis_no_estimate():
    assert estimate(after_runs()) is None


def test_a_stale_picture_does_not_age_into_a_stall():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))
    world.submit(m.job("x", "waiter", {"cpu": 1}))
    assert world.verdict("waiter") == ("starts", "starting")
    world.monitor.apply([SetState(WORKLOADS, KindState("stale", "this machine was asleep", world.now))])
    world.now += 3600
    assert (world.verdict("waiter"), world.monitor.next_alarm) == (("starts", "starting"), None)
    world.monitor.apply([SetState(WORKLOADS, SYNCED)])
    assert world.verdict("waiter") == ("blocked", "stalled")


def test_a_preempted_job_says_by_whom_and_why():
    world = after_runs()
    world.picture()
    waiter, workload = world.find("Workload", "waiter-wl"), world.find("Workload", "train-99-wl")
    said = (
        f"Preempted to accommodate a workload (UID: {waiter['metadata']['uid']}, "
        "JobUID: UNKNOWN) due to prioritization in the ClusterQueue"
    )
    workload["status"]["conditions"].append(
        {"type": "Evicted", "status": "True", "reason": "Preempted", "message": said}
    )
    world.add(workload)
    assert (
        as_text(happening(world.picture().activity[0]))
        == "preempted by x/waiter: it had a lower priority in the same queue"
    )


def test_a_family_rings_once_for_each_kind_of_news():
    world, follower = kueue(), Follower()
    sweep = [world.add(m.job("x", f"lr-{n}", {"cpu": 1})) for n in range(30)]
    followed, heard = {next(iter(world.picture().jobs.values())).job.family}, []
    for step in (world.run, lambda job: world.finish(job, "Failed" if job in sweep[3:6] else "Complete")):
        for job in sweep:
            step(job)
            heard += [(news.name, news.what) for news in follower.news(world.picture(estimates=False), followed)]
    assert heard == [("lr-0", "started"), ("lr-3", "failed"), ("lr-29", "succeeded")]
