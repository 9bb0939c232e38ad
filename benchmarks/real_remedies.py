"""Remedies for Kueue and Volcano, carried out with kubectl, beside what ktop said would start.

usage: python -m benchmarks.real_remedies KUBECONFIG

It needs a lab cluster in which both run and the kubelet is played. It creates nodes there, so never give it a real one.
"""

import sys

from benchmarks.probes import print_table
from tests.lab import manifests as m
from tests.lab.remedies import POOL, Situation, Trial, in_pool, pool_node

BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
TOLERATIONS = [{"key": POOL, "operator": "Exists"}]


def queued(ns, name, gpus, pods=1, queue="main", make=m.job, **more):
    return make(ns, name, {"gpu": gpus}, pods, {m.QUEUE_LABEL: queue}, **more)


def service(ns, gpus):
    return queued(ns, "chat", gpus, make=m.service, kind="Deployment")


def pool(name, nodes=2, **flavor):
    machines = [pool_node(name, number, {"gpu": 8}) for number in range(nodes)]
    return [*machines, m.flavor(name, nodeLabels={POOL: name}, tolerations=TOLERATIONS, **flavor)]


def kueue(ns, gpus, **spec):
    return [*pool(ns), m.cluster_queue(ns, {ns: {"gpu": gpus}}, **spec), m.local_queue(ns, ns)]


def second_queue(ns):
    return [m.cluster_queue(f"{ns}-spare", {ns: {"gpu": 8}}), m.local_queue(ns, f"{ns}-spare", "spare")]


def two_flavors(ns, first):
    queue = m.cluster_queue(ns, {f"{ns}-a": {"gpu": first}, f"{ns}-b": {"gpu": 8}})
    return [*pool(f"{ns}-a"), *pool(f"{ns}-b"), queue, m.local_queue(ns, ns)]


def racks(ns):
    """One block of two racks, and one of a single rack. Each rack has two nodes."""
    places = [(block, rack) for block, rack in ("a1", "a2", "b1") for _ in range(2)]
    nodes = [
        pool_node(ns, number, {"gpu": 8}, {BLOCK: block, RACK: block + rack})
        for number, (block, rack) in enumerate(places)
    ]
    topology = m.obj(m.KUEUE, "Topology", ns, spec={"levels": [{"nodeLabel": each} for each in (BLOCK, RACK, HOST)]})
    flavor = m.flavor(ns, nodeLabels={POOL: ns}, tolerations=TOLERATIONS, topologyName=ns)
    return [*nodes, topology, flavor, m.cluster_queue(ns, {ns: {"gpu": 48}}), m.local_queue(ns, ns)]


def within(level, job):
    job["spec"]["template"]["metadata"]["annotations"] = {"kueue.x-k8s.io/podset-required-topology": level}
    return job


def volcano(ns, gpus):
    return [*(pool_node(ns, number, {"gpu": 8}) for number in range(2)), m.volcano_queue(ns, {"gpu": gpus})]


def gang(ns, name, gpus, pods=1):
    job = m.volcano_job(ns, name, ns, {"gpu": gpus}, pods)
    job["spec"]["tasks"][0]["template"]["spec"] |= in_pool(ns)
    return job


def kueue_situations():
    ns = "fewer-for-good"
    yield Situation(ns, "--pods", kueue(ns, 8), [], [queued(ns, "waiter", 2, 6)])
    ns = "fewer-for-now"
    yield Situation(ns, "--pods", kueue(ns, 8), [queued(ns, "holder", 5)], [queued(ns, "waiter", 1, 6)])
    ns = "fewer-in-a-rack"
    yield Situation(ns, "--pods", racks(ns), [], [within(RACK, queued(ns, "waiter", 8, 3))])
    ns = "move-from-full"
    yield Situation(ns, "--move", kueue(ns, 4) + second_queue(ns), [service(ns, 4)], [queued(ns, "waiter", 4)])
    ns = "move-from-small"
    yield Situation(ns, "--move", kueue(ns, 2) + second_queue(ns), [], [queued(ns, "waiter", 4)])
    ns = "move-from-typo"
    yield Situation(ns, "--move", kueue(ns, 8), [], [queued(ns, "waiter", 4, queue="mian")])
    for ns, quota, holders in (("flavor-small", 2, 0), ("flavor-zero", 0, 0), ("flavor-full", 4, 1)):
        running = [queued(ns, "holder", 4)] * holders
        waiter = queued(ns, "waiter", 4, nodeSelector={POOL: f"{ns}-a"})
        yield Situation(ns, "--patch", two_flavors(ns, quota), running, [waiter], mentions=POOL)
    for ns, level, pods in (("host-to-rack", HOST, 2), ("rack-to-block", RACK, 3), ("rack-to-any", RACK, 5)):
        waiter = within(level, queued(ns, "waiter", 8, pods))
        yield Situation(ns, "--patch", racks(ns), [], [waiter], mentions="topology")
    ns = "stop-a-service"
    yield Situation(ns, "--stop", kueue(ns, 8), [service(ns, 6)], [queued(ns, "waiter", 4), queued(ns, "next", 4)])
    ns = "stop-the-head"
    waiting = [queued(ns, "head", 8, 2), queued(ns, "waiter", 2)]
    yield Situation(ns, "--stop", kueue(ns, 8, queueingStrategy="StrictFIFO"), [], waiting)
    ns = "stop-past-the-first"
    running = [queued(ns, f"holder-{name}", 4) for name in "ab"]
    yield Situation(ns, "--stop", kueue(ns, 8), running, [queued(ns, "first", 4), queued(ns, "waiter", 4)])
    ns = "stop-in-a-rack"
    running = [within(HOST, queued(ns, f"holder-{n}", 1, nodeSelector={HOST: f"{ns}-{n}"})) for n in (0, 2, 3, 4, 5)]
    yield Situation(ns, "--stop", racks(ns), running, [within(RACK, queued(ns, "waiter", 8, 2))])
    ns = "raise-nominal"
    yield Situation(ns, "--quota", kueue(ns, 4), [service(ns, 3)], [queued(ns, "waiter", 3, 2)])
    ns = "raise-in-a-cohort"
    lender = m.cluster_queue(f"{ns}-lender", {ns: {"gpu": 4}}, ns)
    yield Situation(ns, "--quota", [*kueue(ns, 4, cohort=ns), lender], [], [queued(ns, "waiter", 5, 2)])
    ns = "resume-cluster-queue"
    yield Situation(
        ns, "--resume", kueue(ns, 8, stopPolicy="Hold"), [], [queued(ns, "waiter", 4), queued(ns, "big", 8)]
    )
    ns = "resume-local-queue"
    setting = kueue(ns, 8)
    setting[-1]["spec"]["stopPolicy"] = "Hold"
    yield Situation(ns, "--resume", setting, [], [queued(ns, "waiter", 4)])
    ns = "resume-drained-queue"
    waiting = [queued(ns, "waiter", 4), queued(ns, "next", 4)]
    yield Situation(ns, "--resume", kueue(ns, 8, stopPolicy="HoldAndDrain"), [], waiting)


def volcano_situations():
    ns = "gang-fewer"
    yield Situation(ns, "--pods", volcano(ns, 8), [], [gang(ns, "waiter", 2, 6)])
    ns = "gang-stop"
    yield Situation(ns, "--stop", volcano(ns, 8), [gang(ns, "holder", 3, 2)], [gang(ns, "waiter", 2, 2)])
    ns = "gang-raise"
    yield Situation(ns, "--quota", volcano(ns, 8), [], [gang(ns, "waiter", 4, 3)])
    ns = "gang-add-nodes"
    yield Situation(ns, "--add-nodes", volcano(ns, 64), [], [gang(ns, "waiter", 8, 4)])


def main(kubeconfig):
    trial = Trial(kubeconfig, [*kueue_situations(), *volcano_situations()])
    outcomes = trial.run()
    rows = [
        (
            namespace,
            " ".join(remedy["what_if"])[:70] if remedy else "none offered",
            " ".join(sorted(said)),
            " ".join(sorted(started)),
        )
        for namespace, (remedy, said, started) in outcomes.items()
    ]
    print_table(("Situation", "Remedy", "ktop said", "Started"), rows)
    right = sum(1 for each in outcomes.values() if each.remedy and each.said == each.started)
    print(f"{right} of {len(outcomes)} as ktop said")


if __name__ == "__main__":
    main(sys.argv[1])
