"""A namespace with Spark, Argo and Tekton in it. Their objects are written from their APIs."""

import json

import msgspec

from ktop.kube.meta import rfc3339
from ktop.kube.quantity import ONE
from tests.lab import manifests as m
from tests.lab.world import SETUP
from tests.rules.nodes.cluster import NAMESPACE
from tests.rules.resourcequota.cluster import Namespace


def forbidden(reason):
    return f'pods "p" is forbidden: {reason}'


def as_recorded(manifest):
    """All of an object that a recording can store."""
    [kind] = SETUP.decoder.kinds_named(manifest["apiVersion"].rpartition("/")[0], manifest["kind"])
    return msgspec.json.encode(SETUP.decoder.change(kind, msgspec.Raw(json.dumps(manifest).encode())).wire).decode()


class Jobs(Namespace):
    def create(self, kind, name, owner=None, **body):
        self.now += 1
        return self.add(m.obj(*kind.split(), name, NAMESPACE, owner=owner, **body))

    def owned_pod(self, owner, name, cpu, node="big", labels=None, **spec):
        self.now += 1
        return self.pod(owner, name, m.template(name, {"cpu": cpu}, **spec), node, labels)

    def labelled_pod(self, name, labels, cpu=1, node=None, **spec):
        pod = self.bare_pod(name, {"cpu": cpu}, node, **spec)
        pod["metadata"]["labels"] = labels
        return self.add(pod)

    def spark(self, name, state="RUNNING", error="", **spec):
        spec = {"driver": {"cores": 1}, "executor": {"cores": 2, "instances": 1}} | spec
        status = {"applicationState": {"state": state, "errorMessage": error}, "submissionAttempts": 1}
        return self.create("sparkoperator.k8s.io/v1beta2 SparkApplication", name, spec=spec, status=status)

    def driver_of(self, application, **spec):
        name = f"{application['metadata']['name']}-driver"
        return self.owned_pod(application, name, 1, labels={"spark-role": "driver"}, **spec)

    def workflow(self, name, phase, spec=None, **status):
        status |= {"phase": phase, "startedAt": rfc3339(self.now)}
        return self.create("argoproj.io/v1alpha1 Workflow", name, spec=spec or {}, status=status)

    def tekton(self, kind, name, reason, message="", succeeded="Unknown", owner=None, **spec):
        condition = {"type": "Succeeded", "status": succeeded, "reason": reason, "message": message}
        status = {"conditions": [condition], "startTime": rfc3339(self.now)}
        return self.create(f"tekton.dev/v1 {kind}", name, owner, spec=spec, status=status)

    def built(self, name):
        [job] = [view.job for view in self.picture(estimates=False).jobs.values() if view.job.name == name]
        return job

    def replicas(self, name):
        """For each shape: its CPUs, and how many pods are wanted, needed and placed."""
        return [(r.shape.requests["cpu"] / ONE, r.count, r.minimum, r.placed) for r in self.built(name).replicas]

    def rows(self):
        return {job["name"]: job["state"] for job in self.report()["jobs"]}
