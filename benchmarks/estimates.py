"""Replays recordings, estimates from only what was known at each moment, and compares with the real starts.

usage: python -m benchmarks.estimates [RECORDING ...]     (default: the demo)
"""

import math
import sys
from bisect import bisect_left
from collections import Counter
from importlib.resources import files
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

from ktop.cli.common import SYSTEMS
from ktop.model.job import Job
from ktop.model.people import UserRule
from ktop.monitor.learning.past_runs import profile_of
from ktop.monitor.picture import Estimate
from ktop.monitor.replay import FileSession
from ktop.monitor.setup import Setup
from ktop.monitor.subscriber import Subscriber
from ktop.sources.files import Files

EVERY_SECONDS = 10
MOST_MOMENTS = 100
# Past this length, waits span orders of magnitude, and errors are given as factors.
LONG_RECORDING = 24 * 3600
# There, any wait under five minutes is as good as none, and a moment counts for at most three jobs.
SHORTEST_WAIT = 300
MOST_JOBS_A_MOMENT = 3


class Forecast(NamedTuple):
    now: float
    job: Job
    estimate: Estimate | None
    baseline: float
    """Its start, if it waits as long as the median of its queue's last ten."""


class Starts(Subscriber):
    def __init__(self):
        self.times = {}
        self.waits = {}

    def on_job(self, old, new):
        if new and new.started and new.ends is not False and new.uid not in self.times:
            self.times[new.uid] = new.started
            self.waits.setdefault(profile_of(new).whole_queue, []).append((new.started, new.started - new.created))

    def usual_wait(self, job):
        last_ten = sorted(self.waits.get(profile_of(job).whole_queue, ()))[-10:]
        return median(wait for _, wait in last_ten) if last_ten else 0


def forecasts(session, end, starts):
    is_long = end - session.start > LONG_RECORDING
    every = int(end - session.start) // MOST_MOMENTS if is_long else EVERY_SECONDS
    first = math.ceil((session.start + 5) / every) * every
    for now in range(first, math.ceil(end), every):
        session.advance(now)
        picture = session.monitor.snapshot(now)
        for uid, view in picture.jobs.items():
            if view.finding and view.finding.verdict == "starts" and uid not in starts.times:
                estimate = picture.estimates.get(uid)
                baseline = max(now, view.job.created + starts.usual_wait(view.job))
                yield Forecast(now, view.job, estimate and estimate.from_now(now), baseline)
    session.advance(end)
    session.monitor.assemble(end)


def is_inside(estimate, real):
    # Timestamps are whole seconds, so the range is compared in whole seconds too.
    return estimate.latest is not None and math.floor(estimate.earliest) <= real <= math.ceil(estimate.latest)


def print_in_seconds(known):
    error = median(abs(each.estimate.likely - real) for each, real in known)
    baseline = median(abs(each.baseline - real) for each, real in known)
    inside = fmean(is_inside(each.estimate, real) for each, real in known)
    width = median((each.estimate.latest or math.inf) - each.estimate.earliest for each, _ in known)
    left = median(real - each.now for each, real in known)
    print(f"  median error        {error:5.1f} s, baseline {baseline:5.1f} s: {error / baseline:.2f}× (target 0.5)")
    print(f"  inside a finite range  {inside:.0%} (target 80%)")
    print(f"  median width        {width:5.1f} s, median wait left {left:5.1f} s: {width / left:.2f}× (target 1)")


def factor(now, one, other):
    waits = [max(SHORTEST_WAIT, time - now) for time in (one, other)]
    return max(waits) / min(waits)


def print_as_factors(known):
    jobs_at = Counter(each.now for each, _ in known)
    weights = [min(1, MOST_JOBS_A_MOMENT / jobs_at[each.now]) for each, _ in known]

    def middle(values):
        in_order = sorted(zip(values, weights, strict=True))
        totals = list(accumulate(weight for _, weight in in_order))
        return in_order[bisect_left(totals, totals[-1] / 2)][0]

    error = middle(factor(each.now, each.estimate.likely, real) for each, real in known)
    recent_waits = middle(factor(each.now, each.baseline, real) for each, real in known)
    as_long_again = middle(factor(each.now, 2 * each.now - each.job.created, real) for each, real in known)
    inside = fmean([is_inside(each.estimate, real) for each, real in known], weights)
    probable = fmean([real <= (each.estimate.probably_by or 0) for each, real in known], weights)
    width = middle(factor(each.now, each.estimate.earliest, each.estimate.latest or math.inf) for each, _ in known)
    print(f"  median error           {error:.1f}×, baseline {recent_waits:.1f}×, as long again {as_long_again:.1f}×")
    print(f"  inside a finite range  {inside:.0%} (target 75% to 92%)")
    print(f"  within the 80% time    {probable:.0%}")
    print(f"  median range's ends    {width:.0f}× apart (target 40)")


def score(path):
    setup = Setup(SYSTEMS, UserRule())
    source = Files([path], setup.decoder)
    session, starts, end = FileSession(setup, source), Starts(), source.end()
    session.monitor.subscribers.append(starts)
    made = list(forecasts(session, end, starts))
    # A job that had not started when the recording ended has no true answer to compare with.
    known = [(each, starts.times[each.job.uid]) for each in made if each.estimate and each.job.uid in starts.times]
    print(f"{path}: {len(made)} forecasts, {len(known)} with an estimate and a known start")
    if not known:
        return
    if end - session.start > LONG_RECORDING:
        print_as_factors(known)
    else:
        print_in_seconds(known)
    print(f"  with an estimate       {fmean(each.estimate is not None for each in made):.0%} (target 80%)")


if __name__ == "__main__":
    for recording in sys.argv[1:] or [str(files("ktop") / "demo.jsonl.gz")]:
        score(recording)
