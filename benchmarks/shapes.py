"""Two awkward shapes, from files: 5,000 waiters in one queue, and 200 queues in one cohort. Also `ktop --help`.

usage: python -m benchmarks.shapes
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.probes import cursor_delays, demo_key_delay, percentile_95, print_table, seconds_to_run, start_ktop
from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.lab.terminal import KTOP
from tests.lab.world import START, World


def crowded(queues, waiters_each):
    """Every queue is full, and the waiters come in twenty sizes."""
    world = World()
    world.add(m.node("big", {"cpu": 10**6, "gpu": 10**5}), m.flavor("a100"))
    for queue in (f"team-{number}" for number in range(queues)):
        world.add(m.cluster_queue(queue, {"a100": {"cpu": 1000, "gpu": 10}}, "all"), m.local_queue(queue, queue))
        for number in range(10):
            world.admit(m.job(queue, f"holder-{number}", {"cpu": 1, "gpu": 1}), queue, "a100")
        for number in range(waiters_each):
            world.submit(m.job(queue, f"run{number}x", {"cpu": 1 + number % 20, "gpu": 1}))
    return world


def one_change(world):
    """Milliseconds to take in one change of priority, which reorders the line."""
    workload, times = world.find("Workload", "run1x-wl"), []
    world.picture()
    for priority in range(1, 8):
        workload["spec"]["priority"] = priority % 2
        began = time.process_time()
        world.add(workload)
        world.picture(estimates=False)
        times.append(1000 * (time.process_time() - began))
    return median(times)


def keys_during_changes(world, folder):
    """A recording with that change twice a second."""
    workload, path = world.find("Workload", "run1x-wl"), folder / "shape.jsonl"
    with path.open("w") as file:
        for o in world.objects.values():
            print(json.dumps({"time": rfc3339(START + 100), "type": "ADDED", "object": o}), file=file)
        for step in range(1, 200):
            workload["spec"]["priority"] = step % 2
            print(
                json.dumps(
                    {"time": rfc3339(START + 100 + step / 2, "milliseconds"), "type": "MODIFIED", "object": workload}
                ),
                file=file,
            )
    with start_ktop("-f", path, config_home=folder) as terminal:
        terminal.expect_bytes(b"OUTLOOK", seconds=120)
        terminal.send("2")
        terminal.drain(1)
        return percentile_95(cursor_delays(terminal, 60))


def main():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        demo = demo_key_delay(scratch)
        for name, whole, quarter in (
            ("5,000 waiters in one queue", (1, 5000), (1, 1250)),
            ("200 queues in one cohort", (200, 25), (50, 25)),
        ):
            world = crowded(*whole)
            large, small, keys = (
                one_change(world),
                one_change(crowded(*quarter)),
                keys_during_changes(world, Path(scratch)),
            )
            rows.append(
                [
                    f"{name}: one change",
                    f"{large:.0f} ms",
                    f"a quarter of the size {small:.0f} ms",
                    f"{large / small:.1f}× (linear 4, quadratic 16)",
                ]
            )
            rows.append(
                [f"{name}: key to repaint, p95", f"{keys:.0f} ms", f"the demo {demo:.0f} ms", f"{keys / demo:.1f}×"]
            )
    helping, bare = (
        1000 * seconds_to_run(*command, runs=9) for command in ((*KTOP, "--help"), (sys.executable, "-c", ""))
    )
    rows.append(["`ktop --help`", f"{helping:.0f} ms", f"Python alone {bare:.0f} ms", f"{helping / bare:.1f}×"])
    print_table(["Measure", "ktop", "Reference", "Ratio"], rows)


if __name__ == "__main__":
    main()
