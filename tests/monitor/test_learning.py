"""What estimates learn from: life tables, past misses, and the records that a store can keep."""

from random import Random

import msgspec
import pytest

from ktop.monitor.learning import past_estimates, past_runs
from ktop.monitor.learning.calibration import Calibration, calibration_from
from ktop.monitor.learning.experience import Experience
from ktop.monitor.learning.life_table import ASSUMED, tally_of
from ktop.monitor.learning.past_runs import CLUSTER
from ktop.monitor.learning.records import PastEstimate, PastRun, TrackRecord
from ktop.monitor.picture import Basis, Estimate


def run(number, family="train"):
    return PastRun(
        uid=f"run-{number}",
        user="ada",
        namespace="x",
        queue="main",
        family=family,
        size={"cpu": 4000},
        submitted=number,
        started=number + 1,
        finished=number + 100,
        outcome="succeeded",
    )


def noted(number, waited, has_started=True):
    """An estimate of 1,000 s, from 100 s to 10,000 s."""
    made = number * 1000
    return PastEstimate(
        uid=f"job-{number}",
        made=made,
        kind="rough",
        earliest=made + 100,
        likely=made + 1000,
        latest=made + 10_000,
        unadjusted_earliest=made + 100,
        unadjusted_latest=made + 10_000,
        waited_until=made + waited,
        has_started=has_started,
    )


def test_a_run_that_has_outlived_the_short_ones_is_taken_for_a_long_one():
    table = ASSUMED.refined(tally_of([100] * 160 + [100_000] * 40, ()))
    assert 64 < table.remaining(0, 0.5) < 128
    assert 50_000 < table.remaining(1000, 0.5) < 130_000


def test_beyond_every_known_run_the_time_left_grows_with_the_time_so_far():
    table = ASSUMED.refined(tally_of([100] * 50, ()))
    assert table.remaining(10**7, 0.5) == pytest.approx(10 * table.remaining(10**6, 0.5))


def test_runs_that_go_on_outweigh_the_few_that_ended_at_once():
    crashes = [40] * 10
    assert ASSUMED.refined(tally_of(crashes, ())).remaining(0, 0.5) < 64
    assert ASSUMED.refined(tally_of(crashes, [20_000] * 30)).remaining(0, 0.5) > 5000


@pytest.mark.parametrize("scatter", [0.4, 1.8, 3], ids=["too wide", "right", "too narrow"])
def test_past_misses_bring_a_range_close_to_four_starts_in_five(scatter):
    random = Random(1)
    waits = [1000 * random.lognormvariate(0, scatter) for _ in range(3000)]
    calibration = calibration_from([noted(number, wait) for number, wait in enumerate(waits[:600])])
    shown = calibration.applied_to(Estimate(100, 1000, 10_000, Basis("queue")), now=0)
    later = waits[600:]
    assert 0.72 < sum(shown.earliest <= wait <= shown.latest for wait in later) / len(later) < 0.97
    assert 0.74 < sum(wait <= shown.probably_by for wait in later) / len(later) < 0.9
    assert (shown.latest / shown.earliest < 10) == (scatter < 1)
    assert shown.likely == 1000


def test_jobs_that_still_wait_beyond_the_range_widen_it():
    on_time = [noted(number, 1000) for number in range(60)]
    overdue = [noted(number, 100_000, has_started=False) for number in range(60, 100)]
    assert calibration_from(on_time).latest < 1
    assert calibration_from(on_time + overdue).latest > 1.5


def test_jobs_that_were_withdrawn_early_do_not_count_as_early_starts():
    withdrawn = [noted(number, 1, has_started=False) for number in range(100)]
    assert calibration_from(withdrawn) == pytest.approx(Calibration())


def test_misses_of_a_single_moment_change_nothing():
    assert calibration_from([noted(0, 10**6)] * 100) == Calibration()


def test_the_track_record_counts_an_overdue_job_as_a_miss_and_an_undecided_one_not_at_all():
    experience = Experience()
    assert experience.track_record() == TrackRecord(0, None, None)
    started = [noted(0, 1000), noted(1, 3000), noted(2, 20_000)]
    experience.learn(estimates=[*started, noted(3, 20_000, has_started=False), noted(4, 500, has_started=False)])
    assert experience.track_record() == TrackRecord(estimates=4, share_inside=0.5, median_error=3)


def test_records_count_once_in_any_order_and_survive_json():
    runs, estimates = [run(number) for number in range(30)], [noted(number, 500) for number in range(30)]
    once, twice = Experience(), Experience()
    once.learn(runs, estimates)
    twice.learn(runs[:10:-1], estimates[:10:-1])
    twice.learn(
        *msgspec.json.decode(msgspec.json.encode((runs, estimates)), type=tuple[list[PastRun], list[PastEstimate]])
    )
    assert len(once.past_runs.runs.of(CLUSTER)) == len(once.past_estimates()) == 30
    assert twice.past_runs.runs.of(CLUSTER) == once.past_runs.runs.of(CLUSTER)
    assert twice.past_estimates() == once.past_estimates()


def test_only_the_latest_are_kept(monkeypatch):
    monkeypatch.setattr(past_runs, "MAX_FAMILIES", 5)
    monkeypatch.setattr(past_estimates, "MAX_CLOSED", 5)
    experience = Experience()
    experience.learn([run(n, family=f"f{n // 2}") for n in range(300)], [noted(n, 500) for n in range(300)])
    assert [family.name for family in experience.past_runs.runs.families] == [f"f{n}" for n in range(145, 150)]
    assert [each.uid for each in experience.past_runs.runs.of(CLUSTER)] == [f"run-{n}" for n in range(100, 300)]
    assert [each.uid for each in experience.past_estimates()] == [f"job-{n}" for n in range(295, 300)]


def test_names_that_never_recur_push_out_only_each_other(monkeypatch):
    monkeypatch.setattr(past_runs, "MAX_FAMILIES", 5)
    monkeypatch.setattr(past_runs, "MAX_ONE_OFFS", 5)
    experience = Experience()
    experience.learn([run(n, family="nightly" if n < 2 else f"f{n}") for n in range(50)])
    runs = experience.past_runs.runs
    [nightly] = runs.families
    assert [len(runs.of(nightly._replace(name=name))) for name in ("nightly", "f44", "f45")] == [2, 0, 1]


def test_a_copy_learns_apart_from_its_original():
    original = Experience()
    original.learn([run(0)], [noted(0, 500)])
    copy = original.copy()
    copy.learn([run(1)], [noted(1, 500)])
    assert [len(each.past_runs.runs.of(CLUSTER)) for each in (original, copy)] == [1, 2]
    assert [each.track_record().estimates for each in (original, copy)] == [1, 2]
