"""A cluster that Volcano schedules. The right values in these tests come from Volcano v1.15.1's pkg/scheduler."""

import json
from collections import Counter

from tests.lab import manifests as m
from tests.lab.world import total
from tests.rules.nodes.cluster import NAMESPACE, Cluster

GROUP_NAME = "scheduling.k8s.io/group-name"
HIERARCHY = {"name": "capacity", "enableHierarchy": True}
NO_OVERCOMMIT = {"name": "overcommit", "arguments": {"overcommit-factor": 1.0}}
STOCK_FIRST_TIER = ("priority", {"name": "gang", "enablePreemptable": False}, "conformance")
queue = m.volcano_queue


def config(*plugins, actions="enqueue, allocate, backfill", name="volcano-scheduler-configmap", first=STOCK_FIRST_TIER):
    """A first tier, and a second tier of these plugins."""
    first = [{"name": plugin} if isinstance(plugin, str) else plugin for plugin in first]
    second = [{"name": plugin} if isinstance(plugin, str) else plugin for plugin in ("predicates", *plugins)]
    text = json.dumps({"actions": actions, "tiers": [{"plugins": first}, {"plugins": second}]})
    return m.obj("v1", "ConfigMap", name, "volcano-system", data={"volcano-scheduler.conf": text})


def guarantee(**amounts):
    return {"resource": m.written(amounts)}


class Volcano(Cluster):
    """It has one node, "big". A job's phase is its PodGroup's: Pending, Inqueue or Running."""

    def __init__(self, *objects, node=None, hidden=()):
        super().__init__(m.node("big", node or {"cpu": 100}), *objects, hidden=hidden)

    def vcjob(self, name, queue, asks, phase="Pending", pods=1, gang=None, placed=None, namespace=NAMESPACE, **group):
        """A Volcano Job, which ends at a time that nobody knows. It has no pods while it is Pending."""
        self.now += 1
        job = m.volcano_job(namespace, name, queue, asks, pods, gang)
        template = job["spec"]["tasks"][0]["template"]
        template["spec"]["schedulerName"] = "volcano"
        self.add(job)
        if phase != "Pending":
            for index, node in enumerate(_nodes(phase, pods, placed)):
                self.pod(job, f"{name}-{index}", template, node, {"volcano.sh/task-spec": "worker"})
        self.pod_group(job, queue, template, phase, gang or pods, **group)
        return job

    def server(self, name, queue, asks, phase="Running", pods=1, placed=None, nodes=None, **group):
        """A StatefulSet, which never ends. Its gang is one pod."""
        owner = self.service(name, asks, nodes or _nodes(phase, pods, placed), schedulerName="volcano")
        self.pod_group(owner, queue, owner["spec"]["template"], phase, 1, **group)
        return owner

    def timed(self, name, queue, asks, minutes, phase="Pending", **group):
        """A pod that is stopped so many minutes after it starts."""
        [node] = _nodes(phase, 1, None)
        pod = self.bare_pod(name, asks, node, minutes, schedulerName="volcano")
        self.pod_group(pod, queue, pod, phase, 1, **group)
        return pod

    def pod_group(self, owner, queue, template, phase, gang, **fields):
        meta = owner["metadata"]
        name = f"podgroup-{meta['uid']}"
        for pod in [owner] if owner["kind"] == "Pod" else self.children(owner):
            pod["metadata"]["annotations"] = {GROUP_NAME: name}
            self.add(pod)
        spec = {"queue": queue, "minMember": gang, "minResources": m.written(total(template, gang)), **fields}
        self.add(m.obj(m.VOLCANO, "PodGroup", name, meta["namespace"], owner=owner, spec=spec, status={"phase": phase}))

    def group_of(self, owner):
        return self.find("PodGroup", f"podgroup-{owner['metadata']['uid']}")

    def view(self, name):
        self._write_queue_status()
        return next(view for view in self.picture().jobs.values() if view.job.name == name)

    def positions(self):
        return {job["name"]: job["position"] for job in self.report()["jobs"] if job["position"]}

    def report(self):
        self._write_queue_status()
        return super().report()

    def _write_queue_status(self):
        """As the scheduler does: a queue's `allocated` sums its own placed pods and its descendants'."""
        queues = {o["metadata"]["name"]: o for o in self.objects.values() if o["kind"] == "Queue"}
        allocated = {name: Counter() for name in queues}
        for pod in self.objects.values():
            group = pod["metadata"].get("annotations", {}).get(GROUP_NAME)
            if group and pod["status"].get("phase") == "Running":
                name = self.find("PodGroup", group)["spec"]["queue"]
                while name in queues:
                    allocated[name].update({"pods": 1, **total(pod, 1)})
                    name = None if name == "root" else queues[name]["spec"].get("parent", "root")
        for name, found in queues.items():
            status = {"state": "Open", **found.get("status", {}), "allocated": m.written(allocated[name])}
            if status != found.get("status"):
                self.add(found | {"status": status})


def _nodes(phase, pods, placed):
    if placed is None:
        placed = pods if phase == "Running" else 0
    return ["big"] * placed + [None] * (pods - placed)


def one_queue(*objects, plugin="capacity", **cluster):
    """Queue q may hold 10 of the node's 100 cores."""
    return Volcano(config(plugin), queue("q", {"cpu": 10}), *objects, **cluster)


def siblings(*queues, **cluster):
    """Queues under the parent "org", which may hold 10 of the node's 100 cores."""
    world = Volcano(config(HIERARCHY), queue("root"), queue("org", {"cpu": 10}, parent="root"), **cluster)
    for child in queues:
        world.now += 1
        child["spec"].setdefault("parent", "org")
        world.add(child)
    return world
