"""Estimates where run times scatter over orders of magnitude, as real ones do."""

import re

import pytest
from msgspec.structs import replace

from ktop.kube.quantity import parse_quantity
from ktop.monitor import rehearsal
from ktop.monitor.fork import Fork
from ktop.monitor.learning.records import PastRun
from ktop.monitor.picture import Origin
from ktop.report.outlook import outlook
from ktop.report.timing import basis_in_words, timing
from tests.lab import world
from tests.monitor.test_learning import noted
from tests.rules.kueue.cluster import Cluster, queue

HOUR = 3600
SCATTERED = [60, 100, 200, 600, 3000, 20_000] * 10


def teach(cluster, lengths, family="other", cpu=4, user="", namespace="x", every=HOUR):
    """Runs that were submitted at a steady pace, of which the last has just ended."""
    runs = []
    for number, seconds in enumerate(lengths):
        started = cluster.now - max(lengths) - number * every
        run = PastRun(
            uid=f"{namespace}/{user}/{family}/{cpu}/{number}",
            user=user,
            namespace=namespace,
            queue="main",
            family=family,
            size={"cpu": parse_quantity(str(cpu))},
            submitted=started,
            started=started,
            finished=started + seconds,
            outcome="failed",
        )
        runs.append(run)
    cluster.monitor.experience.learn(runs)


def full(**options):
    cluster = Cluster(queue("x", 4, **options))
    cluster.running("x/holder", 4)
    cluster.waiting("x/waiter", 4)
    return cluster


def view_in(picture, name):
    return next(view for view in picture.jobs.values() if view.job.name == name)


def estimate(cluster, name="waiter"):
    picture = cluster.picture()
    return picture.estimates.get(view_in(picture, name).job.uid)


def wait(cluster, name="waiter"):
    return estimate(cluster, name).likely - cluster.now


@pytest.mark.parametrize(
    ("runs", "basis"),
    [
        ({"family": "holder"}, "20 earlier runs of holder"),
        ({"cpu": 1}, "60 earlier runs in the same namespace"),
        ({"user": "ada"}, "60 earlier runs of the same size in x"),
        ({"user": "ada", "cpu": 1}, "60 earlier runs in x"),
        ({"namespace": "y"}, "60 earlier runs of other jobs"),
    ],
)
def test_it_falls_back_on_the_nearest_runs_that_there_are(runs, basis):
    cluster = full()
    teach(cluster, SCATTERED, **runs)
    assert basis_in_words(estimate(cluster)) == basis
    assert 100 < wait(cluster) < 1000


def test_a_few_runs_of_others_are_no_basis():
    cluster = full()
    teach(cluster, SCATTERED[:6])
    assert estimate(cluster) is None


def test_the_users_runs_outweigh_the_queues():
    cluster = full()
    teach(cluster, [100] * 100, user="ada", cpu=1)
    teach(cluster, [20_000] * 60, cpu=1)
    assert 10_000 < wait(cluster) < 40_000


def test_the_longer_a_holder_has_run_the_longer_it_will():
    cluster = Cluster(queue("x", 4))
    teach(cluster, SCATTERED)
    cluster.running("x/holder", 4)
    cluster.now += 5000
    cluster.waiting("x/waiter", 4)
    assert 10_000 < wait(cluster) < 30_000


def test_a_deadline_bounds_the_range_however_long_the_job_has_waited():
    cluster = full()
    teach(cluster, SCATTERED)
    cluster.change_workload("holder", {"maximumExecutionTimeSeconds": 50 * HOUR})
    cluster.now += 50 * HOUR - 600
    assert 500 < estimate(cluster).latest - cluster.now < 610


def test_small_newcomers_hold_up_a_large_job_unless_the_line_is_strict():
    waits = []
    for strict in (True, False):
        cluster = Cluster(queue("x", 4, strict=strict))
        teach(cluster, [3000] * 100, cpu=1, every=1000)
        cluster.running("x/holder", 1)
        cluster.waiting("x/waiter", 4)
        waits.append(wait(cluster))
    assert waits[0] < 4096 and waits[1] > 2 * waits[0]


def test_a_burst_of_mostly_short_jobs_is_likely_to_be_short_and_is_estimated_to_its_end():
    cluster = full()
    teach(cluster, [1000] * 180 + [100_000] * 20)
    for number in range(200):
        cluster.waiting(f"x/sweep-{number}", 4)
    picture = cluster.picture()
    waits = [picture.estimates[view_in(picture, f"sweep-{n}").job.uid].likely - cluster.now for n in (99, 199)]
    assert 50_000 < waits[0] < 150_000
    assert waits[1] == pytest.approx(2 * waits[0], rel=0.1)


def test_a_wide_range_is_told_as_a_chance():
    cluster = full()
    teach(cluster, [length * 30 for length in SCATTERED])
    picture = cluster.picture()
    view = view_in(picture, "waiter")
    words, _ = outlook(picture, view, cluster.now)
    hours = int(re.fullmatch(r"80% in <(\d+)h", words)[1])
    assert (hours - 1) * HOUR < estimate(cluster).probably_by - cluster.now <= hours * HOUR
    assert timing(picture, view, cluster.now).startswith(f"Has an 80% chance of starting within {hours}h. The best")


def test_past_misses_widen_the_range_and_leave_the_likely_time_alone():
    cluster = full()
    teach(cluster, SCATTERED)
    before = estimate(cluster)
    cluster.monitor.experience.learn(estimates=[replace(noted(n, 100_000), kind="regular") for n in range(50)])
    assert estimate(cluster) == before
    cluster.monitor.experience.learn(estimates=[noted(n, 100_000) for n in range(50, 100)])
    after = estimate(cluster)
    assert after.likely == before.likely
    assert after.latest - cluster.now > 2 * (before.latest - cluster.now)


def test_listeners_hear_of_each_run_and_each_estimate_once_and_of_nothing_in_a_fork():
    cluster, runs, estimates = Cluster(queue("x", 4)), [], []
    teach(cluster, SCATTERED)
    cluster.monitor.experience.run_listeners.append(runs.append)
    cluster.monitor.experience.estimate_listeners.append(estimates.append)
    holder, waiter = cluster.running("x/holder", 4), cluster.waiting("x/waiter", 4)
    shown = estimate(cluster)
    fork = Fork(cluster.monitor)
    fork.remove_job(waiter["metadata"]["uid"])
    fork.snapshot(cluster.now + HOUR)
    cluster.now += 300
    cluster.finish(holder)
    cluster.run(waiter, "node-a")
    started = cluster.now
    cluster.picture()
    cluster.now += 50
    cluster.delete(holder)
    cluster.delete(waiter)
    cluster.picture()
    assert [(run.family, run.finished - run.started, run.outcome) for run in runs] == [
        ("holder", 301, "succeeded"),
        ("waiter", 50, "deleted"),
    ]
    assert [(each.likely, each.waited_until, each.has_started) for each in estimates] == [(shown.likely, started, True)]


def replayed(monkeypatch, work_per_change):
    """Jobs take turns for some hours, and the monitor is only brought up to date, as it is on the way to `--at`."""
    monkeypatch.setattr(world, "Origin", lambda *_: Origin("replay", "paper"))
    monkeypatch.setattr(rehearsal, "_WORK_PER_CHANGE", work_per_change)
    cluster = Cluster(queue("x", 4))
    teach(cluster, SCATTERED)
    holder = cluster.running("x/turn-0", 4)
    for number in range(1, 8):
        waiter = cluster.waiting(f"x/turn-{number}", 4)
        cluster.monitor.assemble(cluster.now)
        cluster.now += 1000
        cluster.finish(holder)
        cluster.delete(waiter)
        holder = cluster.running(f"x/turn-{number}", 4)
    cluster.waiting("x/waiter", 4)
    return cluster


def test_a_replay_notes_estimates_on_its_way_within_its_allowance_and_no_verdict_changes(monkeypatch):
    ample, none = replayed(monkeypatch, 100), replayed(monkeypatch, 0)
    assert len(ample.monitor.experience.past_estimates()) == 6
    assert not none.monitor.experience.past_estimates()
    assert ample.report() == none.report()
