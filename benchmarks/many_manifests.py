"""`ktop fit` of a sweep whose jobs all differ, in a namespace with three LocalQueues, at one size and ten times that.

usage: python -m benchmarks.many_manifests
"""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

from benchmarks.probes import print_table
from tests.lab import manifests as m
from tests.lab.terminal import KTOP
from tests.lab.world import World

HEADER = ["Measure", "ktop", "Reference", "Ratio"]


def cpu_seconds(jobs):
    world = World(m.node("big", {"cpu": 10**4, "gpu": 64}), m.flavor("a100"))
    for queue in ("main", "spare", "third"):
        world.add(m.cluster_queue(queue, {"a100": {"cpu": 1000, "gpu": 8}}, "all"), m.local_queue("ml", queue, queue))
    labels = {m.QUEUE_LABEL: "main"}
    sweep = [m.job("ml", f"run-{n}", {"cpu": f"{100 + n}m", "gpu": 1}, labels=labels) for n in range(jobs)]
    with tempfile.TemporaryDirectory() as folder:
        (manifest := Path(folder) / "sweep.json").write_text(json.dumps(sweep))
        command = [*KTOP, "fit", manifest, "-f", world.dump(Path(folder) / "dump.json"), "-o", "json"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, stdout=subprocess.PIPE)
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    assert [entry["answer"] for entry in json.loads(done.stdout)["manifests"]] == ["now"] * 24 + ["waits"] * (jobs - 24)
    return spent


def rows():
    seconds = {jobs: cpu_seconds(jobs) for jobs in (30, 300, 3000)}
    for jobs in (300, 3000):
        large, small = seconds[jobs], seconds[jobs // 10]
        yield [
            f"`fit` of {jobs:,} different jobs with three LocalQueues, CPU",
            f"{large:.1f} s",
            f"a tenth of the size {small:.1f} s",
            f"{large / small:.1f}× (linear 10, quadratic 100)",
        ]


if __name__ == "__main__":
    print_table(HEADER, rows())
