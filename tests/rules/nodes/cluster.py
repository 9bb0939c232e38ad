"""A World with short ways to add pods and to read the report. The Volcano and ResourceQuota tests build on it."""

from datetime import datetime

from ktop.kube.kind import KindState
from ktop.kube.meta import rfc3339
from ktop.sources.stream import SetState
from tests.lab import manifests as m
from tests.lab.world import World

NAMESPACE = "team"


def priority_class(name, value, **fields):
    return m.obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def autoscaler():
    return m.obj("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system")


def _seconds(timestamp):
    return datetime.strptime(timestamp, "%Y-%m-%dT%H:%M:%S%z").timestamp()


class Cluster(World):
    """Each job is created one second after the last, so the order of a test's lines is the order of age."""

    def bare_pod(self, name, asks, node=None, minutes=None, namespace=NAMESPACE, **spec):
        """With `minutes`, it is stopped that long after it starts, which makes start estimates exact."""
        self.now += 1
        spec = m.template(name, asks, **spec)["spec"]
        status = {"phase": "Pending"}
        if minutes:
            spec["activeDeadlineSeconds"] = minutes * 60
        if node:
            spec["nodeName"] = node
            status = {"phase": "Running", "startTime": rfc3339(self.now)}
        return self.add(m.obj("v1", "Pod", name, namespace, spec=spec, status=status))

    def batch_job(self, name, asks, nodes=(), pods=None, minutes=None, namespace=NAMESPACE, **spec):
        """It has one pod for each entry of `nodes`, where None is a pod that is not placed, and wants `pods`."""
        job = m.job(namespace, name, asks, pods or len(nodes) or 1, **spec)
        if minutes:
            job["spec"]["activeDeadlineSeconds"] = round(minutes * 60)
            job["status"] = {"startTime": rfc3339(self.now)}
        return self._with_pods(job, nodes)

    def service(self, name, asks, nodes=(), pods=None, namespace=NAMESPACE, **spec):
        """A StatefulSet, whose pods never end."""
        return self._with_pods(m.service(namespace, name, asks, pods or len(nodes) or 1, **spec), nodes)

    def pytorch_job(self, name, workers, nodes=(), pods=None, master=None, minutes=None, **spec):
        """Its pods are of no use until all of them run. `nodes` are those of its workers."""
        template = m.template(name, workers, **spec)
        roles = {"Worker": {"replicas": pods or len(nodes), "template": template}}
        if master:
            roles["Master"] = {"replicas": 1, "template": m.template(name, master, **spec)}
        job = m.obj("kubeflow.org/v1", "PyTorchJob", name, NAMESPACE, spec={"pytorchReplicaSpecs": roles})
        if minutes:
            job["spec"]["runPolicy"] = {"activeDeadlineSeconds": minutes * 60}
            job["status"] = {"startTime": rfc3339(self.now)}
        self.now += 1
        self.add(job)
        for index, node in enumerate(nodes):
            self.pod(job, f"{name}-{index}", template, node, {"training.kubeflow.org/replica-type": "worker"})
        if master and nodes:
            labels = {"training.kubeflow.org/replica-type": "master"}
            self.pod(job, f"{name}-master", roles["Master"]["template"], None, labels)
        return job

    def _with_pods(self, owner, nodes):
        self.now += 1
        self.add(owner)
        for index, node in enumerate(nodes):
            self.pod(owner, f"{owner['metadata']['name']}-{index}", owner["spec"]["template"], node)
        return owner

    def delete(self, owner):
        self.remove(*self.children(owner), owner)

    def unschedulable(self, pod, message):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        self.add(pod | {"status": {"phase": "Pending", "conditions": [condition]}})

    def read_only_own_namespace(self, *resources):
        """As for a user who may list these in one namespace alone."""
        state = KindState("synced", namespaces=(NAMESPACE,))
        self.monitor.apply(SetState(kind, state) for kind in self.monitor.store.kinds if kind.key in resources)

    def outcome(self, name):
        job = self.job(name)
        return job["verdict"], job["cause"], job["decided_by"]

    def explanation(self, name):
        return self.job(name)["explanation"]

    def shortfall(self, name):
        return {short["resource"]: short["amount"] for short in self.job(name)["shortfall"]}

    def holders(self, name):
        return [holder["name"] for holder in self.job(name)["holders"]]

    def queue(self, name):
        [found] = [queue for queue in self.report()["queues"] if queue["name"] == name]
        return found

    def meter(self, queue, resource="cpu"):
        [found] = [meter for meter in self.queue(queue)["resources"] if meter["resource"] == resource]
        return found

    def start_seconds(self):
        """How long from now each job with an estimate is likely to wait."""
        estimates = {job["name"]: job["start_estimate"] for job in self.report()["jobs"] if job["start_estimate"]}
        return {name: _seconds(e["likely"]) - self.now for name, e in estimates.items()}

    def start_minutes(self):
        return {name: round(seconds / 60) for name, seconds in self.start_seconds().items()}
