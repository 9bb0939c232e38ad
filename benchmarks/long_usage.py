"""`ktop usage` over a recording of jobs that are never deleted, at one size and at ten times that.

usage: python -m benchmarks.long_usage [JOBS]
"""

import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.probes import print_table
from tests.lab import manifests as m
from tests.lab.tapes import at, pod, tape, text_of
from tests.lab.terminal import KTOP

HEADER = ["Measure", "ktop", "Reference", "Ratio"]
SECONDS_BETWEEN_JOBS = 5
SECONDS_RUNNING = 36
NAMESPACES = ("ml", "bio", "vision")


def life_of_a_job(number):
    """It waits two seconds, runs on one GPU, succeeds, and stays."""
    name, namespace = f"job-{number}", NAMESPACES[number % len(NAMESPACES)]
    created = number * SECONDS_BETWEEN_JOBS
    started = created + 2
    ended = started + SECONDS_RUNNING
    job = m.job(namespace, name, {"gpu": 1}, labels={"user": f"user-{number % 20}"})
    job["metadata"] |= {"uid": name, "creationTimestamp": at(created)}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    complete = {"type": "Complete", "status": "True", "lastTransitionTime": at(ended)}

    def its_pod(phase):
        found = pod(f"{name}-0", namespace, phase=phase)
        found["metadata"] |= {"ownerReferences": [owner], "creationTimestamp": at(started)}
        found["status"]["startTime"] = at(started)
        return found

    yield created, "ADDED", job
    yield started, "ADDED", its_pod("Running")
    yield ended, "MODIFIED", its_pod("Succeeded")
    yield ended, "MODIFIED", job | {"status": {"succeeded": 1, "conditions": [complete]}}


def write_recording(path, jobs):
    events = [(0, "ADDED", m.quota(namespace, {"gpu": 100})) for namespace in NAMESPACES]
    for number in range(jobs):
        events += life_of_a_job(number)
    path.write_text(text_of(tape(0, events[-1][0], *events, kinds=["pods", "jobs.batch", "resourcequotas"])))


def cpu_seconds_for(jobs):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "long.jsonl"
        write_recording(path, jobs)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run([*KTOP, "usage", "-f", path, "-o", "json"], capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    rows = json.loads(done.stdout)["rows"]
    assert len(rows) == len(NAMESPACES) and sum(row["jobs"] for row in rows) == jobs
    assert math.isclose(sum(row["gpu_hours"] for row in rows), jobs * SECONDS_RUNNING / 3600)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def long_usage_row(jobs=1000):
    """A row for a table with `HEADER`."""
    small, large = cpu_seconds_for(jobs), cpu_seconds_for(10 * jobs)
    return [
        f"`usage` over {10 * jobs:,} jobs that are never deleted, CPU",
        f"{large:.1f} s",
        f"a tenth of the size {small:.1f} s",
        f"{large / small:.1f}× (linear 10, quadratic 100)",
    ]


if __name__ == "__main__":
    print_table(HEADER, [long_usage_row(*map(int, sys.argv[1:]))])
