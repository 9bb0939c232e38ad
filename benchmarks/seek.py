"""A step back in a long recording, against reading it.

usage: python -m benchmarks.seek [RECORDING…]

With no recording, it makes one of 10,000 jobs in 14 hours, each deleted five minutes after its end.
"""

import gc
import resource
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.long_usage import NAMESPACES, life_of_a_job
from benchmarks.probes import print_table
from ktop.cli.arguments import parse
from ktop.cli.common import session_for
from ktop.monitor.replay import FileSession
from ktop.sources.files import Files
from tests.lab import manifests as m
from tests.lab.tapes import tape, text_of
from tests.lab.world import SETUP

HEADER = ["Measure", "ktop", "Reference", "Ratio"]
STEPS = 20


def write_recording(path, jobs=10_000):
    events = [(0, "ADDED", m.quota(namespace, {"gpu": 100})) for namespace in NAMESPACES]
    for number in range(jobs):
        life = list(life_of_a_job(number))
        events += life + [(ended + 300, "DELETED", body) for ended, _, body in life[-2:]]
    path.write_text(text_of(tape(0, events[-1][0], *events, kinds=["pods", "jobs.batch", "resourcequotas"])))


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def peak_mebibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def seek_rows(paths):
    """Reading is the least that `ktop status` does: it judges nothing on the way, and saves no checkpoint."""
    reading = cpu_seconds(lambda: FileSession(SETUP, Files(paths, SETUP.decoder)).advance(float("inf")))
    memory_for_reading = peak_mebibytes()
    began = time.process_time()
    session = session_for(parse(["-f", *paths]), for_the_screen=True)
    session.seek(session.end)
    opening = time.process_time() - began

    # The first is from the very end. The others are from the later half, where the state is largest.
    steps, random = [cpu_seconds(lambda: session.control("back"))], Random(0)
    for _ in range(STEPS - 1):
        target = random.uniform((session.start + session.end) / 2, session.end)
        steps.append(cpu_seconds(lambda target=target: session.seek(target)))

    def against_reading(measure, seconds):
        return [measure, f"{seconds:.2f} s", f"reading {reading:.1f} s", f"1/{reading / seconds:.0f}"]

    peak = peak_mebibytes()
    return [
        against_reading("A step back from the end, CPU", steps[0]),
        against_reading(f"The median of {STEPS} seeks, CPU", median(steps)),
        against_reading("The slowest of them, CPU", max(steps)),
        ["Opening it at its end, CPU", f"{opening:.1f} s", f"reading {reading:.1f} s", f"{opening / reading:.1f}×"],
        [
            "Peak memory",
            f"{peak:.0f} MiB",
            f"reading {memory_for_reading:.0f} MiB",
            f"{peak / memory_for_reading:.1f}×",
        ],
    ]


if __name__ == "__main__":
    gc.set_threshold(5_000, 5, 10)  # As the command line sets it.
    with tempfile.TemporaryDirectory() as scratch:
        if not (recordings := sys.argv[1:]):
            recordings = [f"{scratch}/long.jsonl"]
            write_recording(Path(recordings[0]))
        print_table(HEADER, seek_rows(recordings))
