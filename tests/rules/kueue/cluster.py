"""Small Kueue clusters for the rule tests, whose expected values come from Kueue's source at v0.19.2.

A bare amount is CPU in flavor `a`. Each ClusterQueue has a namespace of the same name, with a LocalQueue `main`.
Each flavor has one large node, labelled `pool=<flavor>`. The clock moves on a second before each job is added.
"""

import json
import re

from ktop.kube.kind import KindState
from ktop.kube.meta import rfc3339
from ktop.sources.stream import SetState
from tests.lab import manifests as m
from tests.lab.world import SETUP, World

STARTING = ("starts", "starting")
PREEMPTING = ("starts", "preempting")
WAITS_FOR_QUOTA = ("starts", "quota")
WAITS_BEHIND = ("starts", "behind")
STUCK_FOR_QUOTA = ("stuck", "quota")
STUCK_BEHIND = ("stuck", "behind")
TOO_BIG = ("never", "exceeds-quota")

CLUSTER_QUEUES = "clusterqueues.kueue.x-k8s.io"
LOCAL_QUEUES = "localqueues.kueue.x-k8s.io"
COHORTS = "cohorts.kueue.x-k8s.io"
FLAVORS = "resourceflavors.kueue.x-k8s.io"
WORKLOADS = "workloads.kueue.x-k8s.io"
CONFIGURATION = "kueue-system/configmaps"

NODE_ROOM = {"cpu": 1000, "memory": "1Ti", "gpu": 1000, "example.com/slice": 1000, "example.com/card": 1000}


def limited(nominal, borrow=None, lend=None):
    return nominal, borrow, lend


def _by_resource(amount):
    return amount if isinstance(amount, dict) else {"cpu": amount}


def _by_flavor(quota):
    flavors = quota if isinstance(quota, dict) else {"a": quota}
    return {name: _by_resource(amount) for name, amount in flavors.items()}


def queue(name, quota, cohort=None, strict=False, **spec):
    if strict:
        spec["queueingStrategy"] = "StrictFIFO"
    return m.cluster_queue(name, _by_flavor(quota), cohort, **spec)


def cohort(name, quota=None, parent=None):
    spec = {"parentName": parent} if parent else {}
    return m.cohort(name, None if quota is None else _by_flavor(quota), **spec)


def preempts(within="Never", reclaim="Never", **borrow_within_cohort):
    policy = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    if borrow_within_cohort:
        policy["borrowWithinCohort"] = borrow_within_cohort
    return policy


def configuration(**settings):
    data = {"controller_manager_config.yaml": json.dumps(settings)}
    return m.obj("v1", "ConfigMap", "kueue-manager-config", "kueue-system", data=data)


def pod_set(name, asks, count=1, **pod_spec):
    return {"name": name, "count": count, "template": m.template(name, _by_resource(asks), **pod_spec)}


def _owner(path, asks, pods, forever, **pod_spec):
    namespace, name = path.split("/")
    make = m.service if forever else m.job
    return make(namespace, name, _by_resource(asks), pods, **pod_spec)


class Cluster(World):
    def __init__(self, *objects, hidden=()):
        assert set(hidden) <= {kind.key for kind in SETUP.kinds}
        super().__init__(hidden=hidden)
        for name in "abc":
            self.add(m.flavor(name, nodeLabels={"pool": name}), m.node(f"node-{name}", NODE_ROOM, {"pool": name}))
        for o in objects:
            self.add(o)
            if o["kind"] == "ClusterQueue":
                name = o["metadata"]["name"]
                self.add(m.namespace(name), m.local_queue(name, name))

    def running(self, path, asks, pods=1, flavor="a", priority=0, forever=False, queue=None, **pod_spec):
        """An admitted job, named `namespace/name`."""
        self.now += 1
        owner = _owner(path, asks, pods, forever, **pod_spec)
        return self.admit(owner, queue or owner["metadata"]["namespace"], flavor, f"node-{flavor}", priority)

    def serving(self, path, asks, **options):
        """An admitted service, which never gives its quota back."""
        return self.running(path, asks, forever=True, **options)

    def waiting(self, path, asks, pods=1, priority=0, forever=False, only=None, queue="main", said=None, **pod_spec):
        """A submitted job. `only` ties it to one flavor, and `said` is Kueue's last refusal."""
        self.now += 1
        if only:
            pod_spec["nodeSelector"] = {"pool": only}
        return self.submit(_owner(path, asks, pods, forever, **pod_spec), queue, said, priority=priority)

    def change(self, kind, name, spec=None, status=None):
        """Replaces these fields of an object."""
        found = self.find(kind, name)
        for part, fields in (("spec", spec), ("status", status)):
            if fields:
                found[part] = found.get(part, {}) | fields
        return self.add(found)

    def workload(self, job):
        return self.find("Workload", f"{job}-wl")

    def change_workload(self, job, spec=None, status=None):
        return self.change("Workload", f"{job}-wl", spec, status)

    def add_pod_sets(self, job, *more):
        self.change_workload(job, {"podSets": [*self.workload(job)["spec"]["podSets"], *more]})

    def change_pod_set(self, job, index=0, **fields):
        self.workload(job)["spec"]["podSets"][index].update(fields)
        self.change_workload(job)

    def condition(self, type, status="True", reason="", message=""):
        time = rfc3339(self.now)
        return {"type": type, "status": status, "reason": reason, "message": message, "lastTransitionTime": time}

    def set_condition(self, job, type, *details):
        conditions = self.workload(job).get("status", {}).get("conditions", [])
        others = [condition for condition in conditions if condition["type"] != type]
        self.change_workload(job, status={"conditions": [*others, self.condition(type, *details)]})

    def delete(self, owner):
        self.remove(owner, *self.children(owner))

    def set_reach(self, key, phase="synced", namespaces=None):
        """Makes a kind absent from the cluster, or readable only in some namespaces."""
        [kind] = [kind for kind in SETUP.kinds if kind.key == key]
        self.monitor.apply([SetState(kind, KindState(phase, namespaces=namespaces))])

    def starting(self):
        """The jobs that Kueue would admit now, without preempting."""
        return {job["name"] for job in self.report()["jobs"] if job["cause"] == "starting"}

    def positions(self):
        return {job["name"]: job["position"] for job in self.report()["jobs"] if job["state"] == "waiting"}

    def explanation(self, name):
        return self.job(name)["explanation"]

    def named(self, name):
        """The jobs that this job's explanation names."""
        words = set(re.findall(r"[\w-]+", self.explanation(name)))
        return words & {job["name"] for job in self.report()["jobs"]}

    def victims(self, name):
        return self.named(name) if self.verdict(name) == PREEMPTING else set()

    def holders(self, name):
        return [holder["name"] for holder in self.job(name)["holders"]]

    def short(self, name):
        return {(s["flavor"], s["resource"]): s["amount"] for s in self.job(name)["shortfall"]}

    def row(self, name, kind="ClusterQueue", namespace=None):
        wanted = kind, namespace, name
        [found] = [q for q in self.report()["queues"] if (q["kind"], q["namespace"], q["name"]) == wanted]
        return found

    def meter(self, name, *fields, kind="ClusterQueue", namespace=None, flavor="a", resource="cpu"):
        meters = self.row(name, kind, namespace)["resources"]
        [found] = [meter for meter in meters if (meter["flavor"], meter["resource"]) == (flavor, resource)]
        return {field: found[field] for field in fields}
