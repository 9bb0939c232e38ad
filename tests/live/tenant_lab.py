"""A cluster with something for each of doctor's steps to reveal, and what each step promises there.

It has an API server of its own, since what a step reveals is the whole cluster.
"""

import contextlib
import json
import subprocess
import time
from collections import defaultdict

import yaml
from aiohttp import web

from ktop.kube.meta import rfc3339
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.exporter import Card, Exporter
from tests.lab.plane import stamp, until
from tests.lab.pod_network import PlaneWithPodNetwork
from tests.lab.prometheus import Prometheus, scrape_job

KUEUE_GROUP = m.KUEUE.partition("/")[0]
READ = "get list watch"
VOLCANO_CONFIG = {
    "volcano-scheduler.conf": json.dumps(
        {"actions": "enqueue, allocate, backfill", "tiers": [{"plugins": [{"name": "gang"}, {"name": "proportion"}]}]}
    )
}


class TenantLab:
    """Its user has what Kueue's batch-user role gives in the namespace ml."""

    user = "user0"

    def __init__(self, plane, folder):
        self.plane = plane
        self.folder = folder
        self.config = plane.kubeconfig(self.user, "ml")

    def ktop(self, command, *arguments, config=None):
        return ktop(command, "--gpu-metrics", "metrics/gpus:9090", "--kubeconfig", config or self.config, *arguments)

    def fit(self, *jobs):
        path = self.folder / "jobs.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs}))
        return self.ktop("fit", path, "-o", "json").json["manifests"]

    def may(self, verb, **attributes):
        spec = {"user": self.user, "resourceAttributes": {"verb": verb, **attributes}}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        return self.plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]

    def apply(self, text):
        """Returns once the API server honours it."""
        command = ["kubectl", "--kubeconfig", self.plane.kubeconfig(), "apply", "--validate=false", "-f", "-"]
        subprocess.run(command, input=text, text=True, check=True, capture_output=True)
        for role in yaml.safe_load_all(text):
            for rule in role.get("rules", ())[:1]:
                resource, _, subresource = rule["resources"][0].partition("/")
                attributes = {
                    "group": rule["apiGroups"][0],
                    "resource": resource,
                    "subresource": subresource,
                    "namespace": role["metadata"].get("namespace", ""),
                    "name": rule.get("resourceNames", [""])[0],
                }
                until(lambda verb=rule["verbs"][0], attributes=attributes: self.may(verb, **attributes))

    def answer_for_kueues_visibility_api(self, request):
        """Like Kueue, it asks the API server whether the user may."""
        if not request.path.endswith("/ml/localqueues/main/pendingworkloads"):
            return None
        line = {"resource": "localqueues", "subresource": "pendingworkloads", "namespace": "ml", "name": "main"}
        if not self.may("get", group=f"visibility.{KUEUE_GROUP}", **line):
            return web.Response(status=403)
        waiter = {"metadata": {"name": "waiter-wl", "namespace": "ml"}, "positionInClusterQueue": 1}
        return web.json_response({"items": [waiter]})


@contextlib.contextmanager
def tenant_lab(folder):
    with (
        Exporter("small", Card(0, "ml/train-0", busy=60)) as exporter,
        Prometheus(folder / "prometheus", scrape_job(exporter)) as prometheus,
        PlaneWithPodNetwork(folder / "plane") as plane,
    ):
        _install(plane)
        _add_queues(plane)
        _add_jobs(plane)
        plane.serve_service("metrics", "gpus", 9090, prometheus.port)
        lab = TenantLab(plane, folder)
        rules = [("batch", "jobs", READ), (KUEUE_GROUP, "workloads localqueues", READ)]
        plane.create(*m.role(lab.user, rules, "ml"))
        until(lambda: lab.may("list", group="batch", resource="jobs", namespace="ml"))
        prometheus.wait_for_scrapes(exporter)
        yield lab


def _install(plane):
    plane.install_kueue()
    plane.install(f"visibility.{m.KUEUE}", "LocalQueue")
    plane.install(m.VOLCANO, "Queue", namespaced=False)
    plane.install(m.VOLCANO, "PodGroup")
    plane.install("batch.volcano.sh/v1alpha1", "Job")
    plane.create(*map(m.namespace, ("ml", "bio", "metrics", "kueue-system", "volcano-system")))
    plane.create(m.node("small", {"cpu": 16, "gpu": 8}, {m.HOSTNAME: "small"}))
    plane.create(m.obj("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000))
    claim = m.claim("ml", "data", volumeName="far")
    plane.create(m.volume("far", {m.HOSTNAME: "gone"}), claim)
    plane.call("PATCH", f"{plane.path(claim)}/status", {"status": {"phase": "Bound"}})


def _add_queues(plane):
    in_use = m.reservation({"a100": {"gpu": 4}}) | {"pendingWorkloads": 2, "admittedWorkloads": 1}
    only_bio = {"matchLabels": {"team": "bio"}}
    plane.create(
        m.flavor("a100"),
        m.cluster_queue("shared", {"a100": {"gpu": 6}}, "all") | {"status": in_use},
        m.cluster_queue("private", {"a100": {"gpu": 0}}, "all", namespaceSelector=only_bio),
        m.cluster_queue("spare", {"a100": {"gpu": 2}}),
        m.local_queue("ml", "shared"),
        m.local_queue("ml", "private", name="private"),
        m.local_queue("ml", "spare", name="spare"),
        m.local_queue("bio", "shared"),
        m.volcano_queue("science", {"cpu": 12}) | {"status": {"state": "Open"}},
        m.obj("v1", "ConfigMap", "volcano-scheduler-configmap", "volcano-system", data=VOLCANO_CONFIG),
    )


def _add_jobs(plane):
    def add_pod(job, **spec):
        job = plane.create(job)
        meta, spec = job["metadata"], job["spec"]["template"]["spec"] | spec
        return job, plane.create(m.obj("v1", "Pod", f"{meta['name']}-0", meta["namespace"], owner=job, spec=spec))

    def run(job, waiting=""):
        job, pod = add_pod(job, nodeName="small")
        # A pod that has only just started has no GPU figures yet.
        pod["status"]["startTime"] = rfc3339(time.time() - 3600)
        plane.set_phase(pod, "Pending" if waiting else "Running", waiting)
        return job

    holder = run(m.job("bio", "holder", {"gpu": 4}))
    plane.create(m.workload(holder) | {"status": m.admission("shared", "a100", {"gpu": 4}, 1, stamp())})
    for namespace, name, priority in (("bio", "ahead", 1), ("ml", "waiter", 0)):
        job = plane.create(m.job(namespace, name, {"gpu": 4}, spec={"suspend": True}))
        plane.create(m.workload(job, priority=priority))
    run(m.job("bio", "crunch", {"cpu": 12}, labels={"user": "bo"}))
    run(m.job("ml", "train", {"gpu": 1}))
    run(m.job("ml", "broken"), waiting="ImagePullBackOff")
    plane.create(m.workload(plane.create(m.job("ml", "stranger", {"gpu": 1}, spec={"suspend": True})), "private"))
    plane.create(m.job("ml", "urgent", priorityClassName="urgent"))
    add_pod(m.job("ml", "huge", {"cpu": 17}))
    add_pod(m.job("ml", "tied", **m.mounting("data")))
    add_pod(m.job("ml", "wide", {"cpu": 8}))
    plane.create(m.pod_group(plane.create(m.volcano_job("ml", "gang", "science", {"cpu": 2})), {"cpu": 2}))


class Sight:
    """What the user gets from `ktop status` with the rights that they have now."""

    def __init__(self, lab, config=None):
        self.lab = lab
        report = lab.ktop("status", "-o", "json", config=config).json
        self.jobs = defaultdict(lambda: defaultdict(lambda: None), {job["name"]: job for job in report["jobs"]})
        self.bars = {queue["name"]: queue["resources"][0] for queue in report["queues"] if queue["resources"]}

    def verdict(self, name):
        return self.jobs[name]["verdict"], self.jobs[name]["cause"]


def _quotas(sight):
    def in_queue(name, gpus):
        return m.job("ml", f"to-{name}", {"gpu": gpus}, labels={m.QUEUE_LABEL: name})

    huge_gang = m.volcano_job("ml", "huge-gang", "science", {"cpu": 13})
    small, huge, gang = (each["answer"] for each in sight.lab.fit(in_queue("spare", 2), in_queue("main", 7), huge_gang))
    shared = sight.bars.get("shared", {})
    return {
        "Kueue's bars": (shared.get("used"), shared.get("quota")) == (4, 6),
        "Volcano's bars": sight.bars.get("science", {}).get("ceiling") == 12,
        "a computed verdict": sight.verdict("waiter") == ("starts", "quota"),
        "fit says now": small == "now",
        "fit says never": huge == "never",
        "fit says never in Volcano": gang == "never",
    }


def _namespace(sight):
    return {
        "the trouble of a pod": sight.jobs["broken"]["trouble"] == "ImagePullBackOff",
        "events": sight.lab.may("list", resource="events", namespace="ml"),
        "logs": sight.lab.may("get", resource="pods", subresource="log", namespace="ml"),
    }


def _line(sight):
    return {"a place": sight.jobs["waiter"]["position"] == 2, "a priority": sight.jobs["urgent"]["priority"] == 1000}


def _workloads(sight):
    return {
        "who holds it": [holder["name"] for holder in sight.jobs["waiter"]["holders"]] == ["holder"],
        "who is ahead": sight.jobs["ahead"]["position"] == 1,
    }


def _jobs(sight):
    return {
        "a job in no queue, with its user": sight.jobs["crunch"]["user"] == "bo",
        "full nodes": sight.verdict("wide") == ("starts", "nodes"),
        "a start in Volcano": sight.jobs["gang"]["verdict"] == "starts",
    }


PROMISES = {
    "quotas": _quotas,
    "namespace": _namespace,
    "line": _line,
    "settings": lambda sight: {"whom a queue admits": sight.verdict("stranger") == ("never", "namespace-not-allowed")},
    "nodes": lambda sight: {"too big for any node": sight.verdict("huge") == ("never", "nodes")},
    "devices": lambda sight: {"a volume out of reach": sight.verdict("tied") == ("never", "nodes")},
    "workloads": _workloads,
    "jobs": _jobs,
    "gpu": lambda sight: {"how busy": (sight.jobs["train"]["gpu_use"] or {}).get("busy") == 0.6},
}
