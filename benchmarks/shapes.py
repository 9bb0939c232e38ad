"""Awkward shapes: 5,000 waiters in one queue, 200 queues in one cohort, and a full Volcano. Also `ktop --help`.

usage: python -m benchmarks.shapes
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.probes import cursor_delays, demo_key_delay, percentile_95, print_table, seconds_to_run, start_ktop
from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.lab.terminal import KTOP
from tests.lab.world import START, World, total
from tests.rules.volcano.cluster import GROUP_NAME, config

WITHOUT_EVICTIONS = "enqueue, allocate, backfill"
WITH_EVICTIONS = "enqueue, allocate, preempt, reclaim, backfill"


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


def full_volcano(nodes):
    """Each node has ten jobs of three pods. Half run and fill it, and the first two of ten queues run none."""
    world, random = World(), Random(1)
    world.add(config("drf", "proportion", "nodeorder", "binpack", actions=WITHOUT_EVICTIONS))
    world.add(m.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=100))
    queues = [f"team-{number}" for number in range(10)]
    world.add(*map(m.volcano_queue, queues))
    for number in range(nodes):
        node = f"node-{number:04}"
        world.add(m.node(node, {"cpu": 60, "memory": "1Ti"}))
        for each in range(5):
            world.now += 1
            add_gang(world, f"on-{node}-{each}", random.choice(queues[2:]), cpu=4, node=node)
            priority = random.choice(["", "", "", "high"])
            add_gang(world, f"run{5 * number + each}x", random.choice(queues), random.choice([1, 2, 4, 8]), priority)
    return world


def add_gang(world, name, queue, cpu, priority="", node=None):
    """Three pods, of which it needs two."""
    job = m.volcano_job(queue, name, queue, {"cpu": cpu, "memory": f"{4 * cpu}Gi"}, 3, 2)
    template = job["spec"]["tasks"][0]["template"]
    template["spec"]["schedulerName"] = "volcano"
    world.add(job)
    for index in range(3):
        pod = world.pod(job, f"{name}-{index}", template, node, {"volcano.sh/task-spec": "worker"})
        pod["metadata"]["annotations"] = {GROUP_NAME: name}
        world.add(pod)
    least = m.written(total(template, 2))
    spec = {"queue": queue, "minMember": 2, "minResources": least, "priorityClassName": priority}
    status = {"phase": "Running" if node else "Inqueue"}
    world.add(m.obj(m.VOLCANO, "PodGroup", name, queue, owner=job, spec=spec, status=status))


def volcano_change(world, actions):
    world.add(config("drf", "proportion", "nodeorder", "binpack", actions=actions))
    return time_to_judge(world, world.find("PodGroup", "run1x"), "priorityClassName", ["high", ""])


def one_change(world):
    return time_to_judge(world, world.find("Workload", "run1x-wl"), "priority", [1, 0])


def time_to_judge(world, waiter, field, priorities):
    """Milliseconds to take in one change of priority, which reorders the line."""
    times = []
    world.picture(estimates=False)
    for step in range(7):
        waiter["spec"][field] = priorities[step % 2]
        began = time.process_time()
        world.add(waiter)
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


def volcano_rows():
    whole, quarter = full_volcano(250), full_volcano(62)
    for name, actions in (("Volcano", WITHOUT_EVICTIONS), ("Volcano with preempt and reclaim", WITH_EVICTIONS)):
        large, small = volcano_change(whole, actions), volcano_change(quarter, actions)
        yield [
            f"{name}, 250 nodes and 2,500 jobs: one change",
            f"{large:.0f} ms",
            f"a quarter of the size {small:.0f} ms",
            f"{large / small:.1f}× (linear 4, quadratic 16)",
        ]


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
    rows += volcano_rows()
    helping, bare = (
        1000 * seconds_to_run(*command, runs=9) for command in ((*KTOP, "--help"), (sys.executable, "-c", ""))
    )
    rows.append(["`ktop --help`", f"{helping:.0f} ms", f"Python alone {bare:.0f} ms", f"{helping / bare:.1f}×"])
    print_table(["Measure", "ktop", "Reference", "Ratio"], rows)


if __name__ == "__main__":
    main()
