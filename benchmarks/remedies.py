"""A job's remedies beside one single what-if change, on a paper cluster of the scale benchmark's shape.

usage: python -m benchmarks.remedies [FRACTION]    (default 0.1; 1 is 10,000 jobs, 1,000 nodes and 30,000 pods)

The search gets the tries that it has at full size, so that the ratio is the one to expect there.
"""

import sys
import time

from benchmarks.probes import print_table
from ktop.monitor.remedies.search import remedies_for, tries_for
from ktop.monitor.what_if.changes import Stop, job_name
from ktop.monitor.what_if.outcome import finished, what_if
from tests.lab import manifests as m
from tests.lab.world import World

QUEUES, NODES_PER_QUEUE, JOBS_PER_QUEUE, PODS_PER_JOB = 200, 5, 50, 6
RUNNING = JOBS_PER_QUEUE // 2
MOST_CHANGES = 5
_ASKS = {"cpu": 4, "memory": "16Gi", "gpu": 1}


def paper_cluster(queues):
    """Every queue is full, and half of its jobs wait. The first also has a job that never fits."""
    world = World(m.flavor("a100"))
    pods = RUNNING * PODS_PER_JOB
    quota = {"a100": {"cpu": 4 * pods, "memory": f"{16 * pods}Gi", "gpu": pods}}
    for number in range(queues):
        team = f"team-{number:03}"
        world.add(m.cluster_queue(team, quota, f"org-{number // 10}"), m.local_queue(team, team))
        world.add(*(m.node(f"{team}-{n}", {"cpu": 192, "memory": "2Ti", "gpu": 64}) for n in range(NODES_PER_QUEUE)))
        for index in range(JOBS_PER_QUEUE):
            world.now += 1
            job = m.job(team, f"train-{index:02}", _ASKS, PODS_PER_JOB, {m.QUEUE_LABEL: "main"})
            if index < RUNNING:
                world.admit(job, team, "a100", node=f"{team}-{index % NODES_PER_QUEUE}")
            else:
                world.submit(job)
    world.submit(m.job("team-000", "huge", _ASKS, 2000, {m.QUEUE_LABEL: "main"}))
    world.picture()
    return world


def timed(work):
    """The best of three, in seconds of CPU, and the result."""
    times = []
    for _ in range(3):
        began = time.process_time()
        result = finished(work())
        times.append(time.process_time() - began)
    return min(times), result


def main(fraction):
    world = paper_cluster(round(QUEUES * fraction))
    monitor, now = world.monitor, world.now
    jobs = {job.name: job for job in monitor.jobs.values() if job.namespace == "team-000"}
    change = Stop(job_name(jobs["train-00"], ()))
    single, _ = timed(lambda: what_if(monitor, [change], now))
    tries = tries_for(QUEUES * JOBS_PER_QUEUE)
    rows, ratios = [("one --stop", f"{single:.3f} s", "", "", "")], []
    for title, name in {
        "first in line": "train-25",
        "fifth": "train-29",
        "last": "train-49",
        "never fits": "huge",
    }.items():
        seconds, found = timed(lambda uid=jobs[name].uid: remedies_for(monitor, uid, now, most_tries=tries))
        ratios.append(seconds / single)
        rows.append((title, f"{seconds:.3f} s", f"{ratios[-1]:.1f}", str(found.tries), str(len(found.found))))
    print_table((f"{len(monitor.jobs):,} jobs", "CPU", "In single changes", "Tries", "Remedies"), rows)
    return int(max(ratios) > MOST_CHANGES)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if len(sys.argv) > 1 else 0.1))
