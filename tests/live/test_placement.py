"""What ktop predicts for a manifest, against what the real scheduler then does with it."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import until

CPU = {"cpu": 1}
FULL = {"cpu": 4}
NODES = ("a1", "a2", "b1")
OTHER = {"app": "other"}
OWN = {"app": "waiter"}


class Pool:
    """One situation, with a namespace and three tainted nodes of its own. A node's zone is its first letter."""

    def __init__(self, plane, name):
        self.plane = plane
        self.name = name
        self.made = []
        self.create(m.namespace(name))
        taints = [{"key": "pool", "value": name, "effect": "NoSchedule"}]
        for node in NODES:
            labels = {"pool": name, m.HOSTNAME: f"{name}-{node}", "zone": f"{name}-{node[0]}"}
            self.create(m.node(f"{name}-{node}", FULL, labels, taints=taints))

    def create(self, obj):
        self.made.append(self.plane.create(obj))

    def pod(self, name, asks, labels, **spec):
        in_pool = {"nodeSelector": {"pool": self.name}, "tolerations": [{"key": "pool", "value": self.name}]}
        return m.obj("v1", "Pod", name, self.name, labels, spec=m.template(name, asks, **in_pool, **spec)["spec"])

    def run(self, *nodes, asks=CPU, labels=OTHER, **spec):
        for node in nodes:
            self.create(self.pod(f"holder-{len(self.made)}", asks, labels, nodeName=f"{self.name}-{node}", **spec))

    def bind(self, node=None, mode="ReadWriteOnce"):
        reached_from = node and {m.HOSTNAME: f"{self.name}-{node}"}
        volume = m.volume(self.name, reached_from, mode=mode)
        self.create(volume)
        # A claim that comes before the controller has seen its volume waits 15 s for the next try.
        until(lambda: self.plane.get(volume)["status"]["phase"] == "Available")
        claim = m.claim(self.name, "data", volumeName=self.name, mode=mode)
        self.create(claim)
        until(lambda: self.plane.get(claim)["status"]["phase"] == "Bound")


def set_up(pool):
    """Each situation is yielded as its pool, its waiting pod's spec, and whether that pod starts at once."""
    (each := pool("apart-by-node")).run("a1", "b1")
    yield each, m.apart_from(OTHER), True
    (each := pool("apart-by-zone")).run("a1", "b1")
    yield each, m.apart_from(OTHER, "zone"), False
    (each := pool("repelled")).run("a1", "b1", **m.apart_from(OWN, "zone"))
    yield each, {}, False
    (each := pool("same-label")).run(*NODES)
    yield each, m.apart_from({}, matchLabelKeys=["app"]), True
    (each := pool("other-label")).run(*NODES)
    yield each, m.apart_from({}, mismatchLabelKeys=["app"]), False
    (each := pool("beside-node")).run("a1", asks=FULL)
    yield each, m.beside(OTHER), False
    (each := pool("beside-zone")).run("a1", asks=FULL)
    yield each, m.beside(OTHER, "zone"), True
    yield pool("first-of-group"), m.beside(OWN), True
    yield pool("beside-nobody"), m.beside(OTHER), False
    for name, skew, starts in (("skew-1", 1, False), ("skew-2", 2, True)):
        (each := pool(name)).run("b1", asks=FULL)
        each.run("a1", labels=OWN)
        yield each, m.spread(OWN, maxSkew=skew), starts
    (each := pool("too-few-zones")).run("a1", "b1", labels=OWN)
    yield each, m.spread(OWN, minDomains=3), False
    (each := pool("port-taken")).run(*NODES, **m.listening(80, hostIP="127.0.0.1"))
    yield each, m.listening(80), False
    (each := pool("other-protocol")).run(*NODES, **m.listening(80))
    yield each, m.listening(80, protocol="UDP"), True
    for name, node, starts in (("volume-full", "a1", False), ("volume-free", "a2", True)):
        (each := pool(name)).run("a1", asks=FULL)
        each.bind(node)
        yield each, m.mounting("data"), starts
    (each := pool("claim-in-use")).bind(mode="ReadWriteOncePod")
    each.run("a1", **m.mounting("data"))
    yield each, m.mounting("data"), False


@pytest.fixture
def pool(plane):
    pools = []

    def make(name):
        pools.append(Pool(plane, name))
        return pools[-1]

    yield make
    for each in pools:
        plane.delete(*reversed(each.made))


def test_the_scheduler_does_what_fit_predicts(plane, pool, tmp_path):
    source = "--kubeconfig", plane.kubeconfig("watcher")
    situations = list(set_up(pool))
    expected = {each.name: starts for each, _, starts in situations}
    waiters = [each.pod("waiter", CPU, OWN, **spec) for each, spec, _ in situations]
    (manifest := tmp_path / "pods.yaml").write_text("\n---\n".join(map(json.dumps, waiters)))

    drafts = ktop("fit", manifest, "-o", "json", *source).json["manifests"]
    assert {draft["namespace"]: draft["answer"] == "now" for draft in drafts} == expected

    def has_been_tried(pod):
        return any(each["type"] == "PodScheduled" for each in plane.get(pod)["status"].get("conditions", ()))

    for (each, _, _), pod in zip(situations, waiters, strict=True):
        each.create(pod)
    until(lambda: all(map(has_been_tried, waiters)))
    assert {pod["metadata"]["namespace"]: "nodeName" in plane.get(pod)["spec"] for pod in waiters} == expected

    # The scheduler's refusals are reproduced, so all that is left unknown is affinity to a pod that ends or is missing.
    jobs = ktop("status", "-A", "-o", "json", *source).json["jobs"]
    refused = [job for job in jobs if job["name"] == "waiter" and expected.get(job["namespace"]) is False]
    verdicts = {name: "starts" for name, starts in expected.items() if not starts}
    verdicts |= {"beside-node": "unknown", "beside-nobody": "unknown"}
    assert {job["namespace"]: job["verdict"] for job in refused} == verdicts
