"""Replays recordings, estimates from only what was known at each moment, and compares with the real starts.

usage: python -m benchmarks.estimates [RECORDING ...]     (default: the demo)
"""

import math
import sys
from importlib.resources import files
from statistics import median

from ktop.cli.common import SYSTEMS
from ktop.model.people import UserRule
from ktop.monitor.replay import FileSession
from ktop.monitor.setup import Setup
from ktop.sources.files import Files

EVERY_SECONDS = 10


def forecasts(path):
    """Each (time, job, estimate, baseline), and when each job really started."""
    setup = Setup(SYSTEMS, UserRule())
    source = Files([path], setup.decoder)
    session, made, starts = FileSession(setup, source), [], {}
    for second in range(int(session.start) + 5, math.ceil(source.end())):
        session.advance(second)
        session.monitor.settle(second)
        for view in session.monitor.views.values():
            if view.job.started and view.job.ends is not False:
                starts.setdefault(view.job.uid, (view.job.started, view.job.created, view.queue))
        if second % EVERY_SECONDS:
            continue
        picture = session.monitor.snapshot(second)
        for uid, view in picture.jobs.items():
            if view.finding and view.finding.verdict == "starts" and uid not in starts:
                last_ten = sorted(start[:2] for start in starts.values() if start[2] == view.queue)[-10:]
                usual = median(started - created for started, created in last_ten) if last_ten else 0
                estimate = picture.estimates.get(uid)
                made.append(
                    (second, view, estimate and estimate.from_now(second), max(second, view.job.created + usual))
                )
    return made, {uid: start[0] for uid, start in starts.items()}


def score(path):
    made, starts = forecasts(path)
    # A job that had not started when the recording ended has no true answer to compare with.
    known = [
        (now, starts[view.job.uid], e, baseline) for now, view, e, baseline in made if e and view.job.uid in starts
    ]
    error = median(abs(e.likely - real) for _, real, e, _ in known)
    baseline = median(abs(guess - real) for _, real, _, guess in known)
    # Timestamps are whole seconds, so the range is compared in whole seconds too.
    inside = sum(
        e.latest is not None and math.floor(e.earliest) <= real <= math.ceil(e.latest) for _, real, e, _ in known
    )
    width = median((e.latest or math.inf) - e.earliest for _, _, e, _ in known)
    remaining = median(real - now for now, real, _, _ in known)
    estimated = sum(e is not None for _, _, e, _ in made)
    print(f"{path}: {len(made)} forecasts, {len(known)} with an estimate and a known start")
    print(f"  median error        {error:5.1f} s, baseline {baseline:5.1f} s: {error / baseline:.2f}× (target 0.5)")
    print(f"  inside a finite range  {inside / len(known):.0%} (target 80%)")
    print(
        f"  median width        {width:5.1f} s, median wait left "
        f"{remaining:5.1f} s: {width / remaining:.2f}× (target 1)"
    )
    print(f"  with an estimate       {estimated / len(made):.0%} (target 80%)")


if __name__ == "__main__":
    for recording in sys.argv[1:] or [str(files("ktop") / "demo.jsonl.gz")]:
        score(recording)
