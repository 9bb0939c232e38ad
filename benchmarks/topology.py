"""Gangs that wait in a three-level topology, beside the same cluster without one.

usage: python -m benchmarks.topology [NODES]
"""

import sys
from random import Random
from statistics import median

from benchmarks.cohorts import a_job_ends, milliseconds
from benchmarks.probes import print_table
from benchmarks.shapes import one_change
from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.lab.world import World, total
from tests.rules.kueue.racks import BLOCK, HOST, RACK, assignment, topology

NODES_IN_A_RACK, RACKS_IN_A_BLOCK, QUEUES = 10, 5, 10
REQUESTS = (
    *[{"required": RACK}] * 3,
    {"required": BLOCK},
    *[{"preferred": RACK}] * 2,
    {"unconstrained": True},
    None,
    {"required": BLOCK, "podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2},
    {
        "required": BLOCK,
        "podsetSliceRequiredTopologyConstraints": [{"topology": RACK, "size": 2}, {"topology": HOST, "size": 1}],
    },
)


def asks(gpus):
    return {"cpu": 8 * gpus, "memory": f"{64 * gpus}Gi", "gpu": gpus}


def cluster(size, has_topology, seed=1):
    """As many gangs wait as there are nodes. Most nodes are at least partly in use, and the queues share a cohort."""
    world, random = World(), Random(seed)
    world.add(topology(), m.flavor("h100", nodeLabels={"pool": "h100"}, topologyName="fabric" if has_topology else ""))
    nodes = [f"node-{number:04}" for number in range(size)]
    for number, name in enumerate(nodes):
        rack = number // NODES_IN_A_RACK
        labels = {"pool": "h100", BLOCK: f"block-{rack // RACKS_IN_A_BLOCK}", RACK: f"rack-{rack}", HOST: name}
        world.add(m.node(name, {"cpu": 96, "memory": "1Ti", "gpu": 8}, labels))
    queues = [f"team-{number}" for number in range(QUEUES)]
    for queue in queues:
        quota = {"h100": {"cpu": 10**5, "memory": "1000Ti", "gpu": 8 * size // QUEUES}}
        world.add(m.cluster_queue(queue, quota, "all"), m.local_queue(queue, queue))
    while nodes:
        pods = random.choice([1, 1, 2, 4])
        taken, nodes = nodes[:pods], nodes[pods:]
        if random.random() < 0.9:
            make = m.service if random.random() < 0.05 else m.job
            holder = make(random.choice(queues), f"on-{taken[0]}", asks(random.choice([2, 4, 8, 8, 8])), len(taken))
            admit(world, holder, taken, has_topology)
    for number in range(size):
        request = random.choice(REQUESTS)
        pods = random.choice([2, 2, 4, 4, 8, 16])
        gang = m.job(random.choice(queues), f"run{number}x", asks(random.choice([1, 2, 4, 8, 8, 8])), pods)
        world.submit(gang, **({"topologyRequest": request} if has_topology and request else {}))
    return world


def admit(world, holder, nodes, has_topology):
    meta, template = holder["metadata"], holder["spec"]["template"]
    world.add(holder)
    for node in nodes:
        world.pod(holder, f"{meta['name']}-{node}", template, node)
    status = m.admission(meta["namespace"], "h100", total(template, len(nodes)), len(nodes), rfc3339(world.now))
    if has_topology:
        status["admission"]["podSetAssignments"][0]["topologyAssignment"] = assignment(dict.fromkeys(nodes, 1))
    world.add(m.workload(holder) | {"status": status})


def a_node_changes(world):
    """All that was worked out about the nodes is then worked out again."""
    node, times = world.find("Node", "node-0000"), []
    for gpus in range(5):
        node["status"]["allocatable"][m.GPU] = str(gpus)
        world.add(node)
        times.append(milliseconds(lambda: world.picture(estimates=False)))
    return median(times)


def in_turns(measure, worlds):
    """So that a busy moment of the machine does not fall on one alone."""
    rounds = [[measure(world) for world in worlds] for _ in range(3)]
    return map(median, zip(*rounds, strict=True))


def main():
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    worlds = cluster(size, True), cluster(size, False), cluster(size // 10, True)
    whole, without, tenth = in_turns(one_change, worlds)
    measure, took = f"{size:,} nodes and gangs: one change", f"{whole:.0f} ms"
    rows = [
        [measure, took, f"without topology {without:.0f} ms", f"{whole / without:.1f}× (at most 2)"],
        [measure, took, f"a tenth of the size {tenth:.0f} ms", f"{whole / tenth:.1f}× (linear 10, quadratic 100)"],
    ]
    for name, change in (("A job ends", a_job_ends), ("A node changes", a_node_changes)):
        whole, without = in_turns(change, worlds[:2])
        rows.append([name, f"{whole:.0f} ms", f"without topology {without:.0f} ms", f"{whole / without:.1f}×"])
    print_table(["Measure", "ktop", "Reference", "Ratio"], rows)


if __name__ == "__main__":
    main()
