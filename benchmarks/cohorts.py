"""A cohort of 200 queues of which no two are alike, under each way of sharing it.

usage: python -m benchmarks.cohorts
"""

import math
import time
from itertools import chain, pairwise
from random import Random
from statistics import mean, median
from unittest.mock import patch

from benchmarks.probes import print_table
from benchmarks.shapes import one_change
from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.kueue.cluster import configuration, preempts

FLAVORS = ("a100", "h100")
POLICIES = ("borrowing", "preemption", "fair sharing")
STRATEGIES = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]


def lopsided(queues, policy, seed=1):
    """Every GPU is taken, and Kueue has made all the preemptions that it can. A queue in five only lends."""
    world, random = World(), Random(seed)
    for flavor in FLAVORS:
        room = {"cpu": 10**6, "memory": "1000Ti", "gpu": 10**5, "pods": 10**5}
        world.add(m.node(flavor, room, {"pool": flavor}), m.flavor(flavor, nodeLabels={"pool": flavor}))
    if policy == "fair sharing":
        world.add(configuration(fairSharing={"preemptionStrategies": STRATEGIES}))
    preemption = preempts() if policy == "borrowing" else preempts(within="LowerPriority", reclaim="Any")
    for first in range(0, queues, 5):
        *borrowers, lender = (f"team-{number}" for number in range(first, first + 5))
        lent = dict.fromkeys(FLAVORS, 0)
        for queue in borrowers:
            own, borrowed = {}, {}
            for flavor in FLAVORS:
                borrowed[flavor] = random.randint(-1 if lent[flavor] else 0, 2)
                lent[flavor] += borrowed[flavor]
                nominal = add_holders(world, random, queue, flavor) - borrowed[flavor]
                own[flavor] = (nominal, random.choice([None, 4, 16]))
            # Fair sharing comes to rest when each borrows as much as its weight says.
            weight = sum(max(0, gpus) for gpus in borrowed.values()) or 1
            add_queue(world, random, queue, own, preemption=preemption, fairSharing={"weight": weight})
            # A job that fitted in the GPU which its queue lends would have taken that back.
            add_waiters(world, random, queue, fewest_pods=2 if -1 in borrowed.values() else 1)
        add_queue(world, random, lender, lent, preemption=preemption)
    return world


def with_equal_weights(world):
    """Under fair sharing, that leaves Kueue a preemption to make for about one queue in three."""
    for queue in [o for o in world.objects.values() if o["kind"] == "ClusterQueue"]:
        queue["spec"]["fairSharing"] = {"weight": 1}
        world.add(queue)
    return world


def add_queue(world, random, name, gpus, **spec):
    quotas = {
        flavor: {"cpu": random.randint(500, 2000), "memory": f"{random.randint(2, 8)}Ti", "gpu": gpus[flavor]}
        for flavor in FLAVORS
    }
    world.add(m.cluster_queue(name, quotas, "all", **spec), m.local_queue(name, name))


def asks(random):
    cpu = random.randint(1, 16)
    return {"cpu": cpu, "memory": f"{cpu * random.choice([2, 4, 8])}Gi", "gpu": random.choice([1, 2, 4])}


def add_holders(world, random, queue, flavor):
    """Returns how many GPUs they use."""
    used = 0
    for number in range(random.randint(2, 10)):
        world.now += 1
        wanted = asks(random)
        world.admit(m.job(queue, f"on-{flavor}-{number}", wanted), queue, flavor, flavor, priority=1)
        used += wanted["gpu"]
    return used


def add_waiters(world, random, queue, fewest_pods):
    """Most teams submit a few sizes many times."""
    sizes = [(asks(random), fewest_pods * random.choice([1, 1, 2, 4])) for _ in range(random.randint(1, 30))]
    for number in range(random.randint(2, 60)):
        world.now += 1
        world.submit(m.job(queue, f"run{number}x", *random.choice(sizes)))


def milliseconds(work):
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def a_job_ends(world):
    """It changes the room of every queue, and so what each waiter is short of."""
    world.picture(estimates=False)
    jobs = [o for o in world.objects.values() if o["kind"] == "Job"]
    holders = [job for job in jobs if not job["spec"].get("suspend") and "status" not in job]
    times = []
    for holder in Random(1).sample(holders, 5):
        world.finish(holder)
        times.append(milliseconds(lambda: world.picture(estimates=False)))
    return median(times)


def add_time_limits(world):
    random = Random(1)
    for workload in [o for o in world.objects.values() if o["kind"] == "Workload"]:
        workload["spec"]["maximumExecutionTimeSeconds"] = random.randint(3600, 86400)
        world.add(workload)


def estimates(world):
    """A refresh of them all, and its longest piece between two pauses."""
    add_time_limits(world)
    world.picture(estimates=False)
    pauses = chain([None], world.monitor.estimating(world.now, everything=True), [None])
    pieces = [end - start for start, end in pairwise(time.process_time() for _ in pauses)]
    return [f"{sum(pieces):.1f} s", f"its longest piece {max(pieces):.1f} s", ""]


def error_of_a_short_play(world):
    """Against estimates from plays that go on until every job has started."""
    add_time_limits(world)
    short = world.picture().estimates
    with patch("ktop.monitor.timed_play._MOST_TRIES", math.inf), patch("ktop.monitor.forecast._MOST_STEPS", 10**6):
        whole = world.picture().estimates
    ratios = [(short[uid].likely - world.now) / (whole[uid].likely - world.now) for uid in whole]
    inside = mean(short[uid].earliest <= whole[uid].likely <= (short[uid].latest or math.inf) for uid in whole)
    return [f"{median(max(each, 1 / each) for each in ratios):.1f}× apart", f"{inside:.0%} inside the range", ""]


def row(measure, large, small):
    reference = f"a quarter of the size {small:.0f} ms"
    return [measure, f"{large:.0f} ms", reference, f"{large / small:.1f}× (linear 4, quadratic 16)"]


def rows_of_changes(cohort, whole, quarter):
    for name, measure in (("a priority changes", one_change), ("a job ends", a_job_ends)):
        yield row(f"{cohort}: {name}", measure(whole), measure(quarter))


def main():
    rows = []
    for policy in POLICIES:
        whole = lopsided(200, policy)
        rows += rows_of_changes(f"200 unlike queues with {policy}", whole, lopsided(50, policy))
        rows.append(["Its estimates", *estimates(whole)])
    whole, quarter = (with_equal_weights(lopsided(queues, "fair sharing")) for queues in (200, 50))
    rows += rows_of_changes("With many preemptions to make", whole, quarter)
    rows.append(["Its estimates", *estimates(whole)])
    rows.append(["Estimates for 100 queues, against whole plays", *error_of_a_short_play(lopsided(100, "preemption"))])
    print_table(["Measure", "ktop", "Reference", "Ratio"], rows)


if __name__ == "__main__":
    main()
