"""Takes ktop's advice on a real cluster, with nothing but kubectl, and notes what then starts."""

import copy
import json
import os
import subprocess
import time
from dataclasses import dataclass
from typing import NamedTuple

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import until

POOL = "example.com/pool"
_QUIET_SECONDS = 3


@dataclass
class Situation:
    """It has a namespace to itself, with one job named `waiter`. Objects are made in the order of the fields."""

    namespace: str
    flag: str
    """The remedy to take is the first that has this flag."""
    setting: list
    running: list
    waiting: list
    mentions: str = ""
    """Tells apart remedies that have the same flag."""


class Outcome(NamedTuple):
    remedy: dict | None
    said: set
    started: set


def in_pool(pool):
    return {"nodeSelector": {POOL: pool}, "tolerations": [{"key": POOL, "operator": "Exists"}]}


def pool_node(pool, number, room, labels=None, **spec):
    """Tainted, so that it takes no pod of another situation or test."""
    name = f"{pool}-{number}"
    labels = {POOL: pool, "kubernetes.io/hostname": name, **(labels or {})}
    return m.node(name, room, labels, taints=[{"key": POOL, "effect": "NoSchedule"}], **spec)


class Trial:
    def __init__(self, kubeconfig, situations):
        self._kubeconfig = str(kubeconfig)
        self._situations = situations
        self._added_nodes = []

    def run(self):
        """By namespace. All the situations go through each step together."""
        self._set_up()
        advice = {each.namespace: self._advice(each) for each in self._situations}
        before = self._with_pods_placed()
        for situation in self._situations:
            if remedy := advice[situation.namespace][0]:
                self._carry_out(situation, remedy)
        promised = {(namespace, name) for namespace, (_, said) in advice.items() for name in said}
        self._wait_for(promised)
        time.sleep(_QUIET_SECONDS)  # Whatever else was going to start has had its chance.
        started = self._with_pods_placed() - before
        return {
            namespace: Outcome(remedy, said, {name for where, name in started if where == namespace})
            for namespace, (remedy, said) in advice.items()
        }

    def clean_up(self):
        made = [o for each in self._situations for o in (*each.waiting, *each.running, *each.setting)]
        self._kubectl("delete", "--ignore-not-found", "--wait=false", "-f-", objects=made + self._added_nodes)

    def _kubectl(self, *arguments, objects=None):
        text = None if objects is None else json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        command = ["kubectl", "--kubeconfig", self._kubeconfig, *arguments]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _create(self, objects):
        if objects:
            self._kubectl("create", "--validate=false", "-f-", objects=objects)

    def _set_up(self):
        situations = self._situations
        self._create([m.namespace(each.namespace) for each in situations])
        self._create([o for each in situations for o in each.setting])
        time.sleep(_QUIET_SECONDS)  # Quotas and queues refuse everything until they have a status.
        running = [o for each in situations for o in each.running]
        self._create(running)
        names = {(o["metadata"]["namespace"], o["metadata"]["name"]) for o in running}
        until(lambda: names <= self._with_pods_placed())
        # Creation times are in whole seconds, and decide the order of a line.
        for turn in range(max(len(each.waiting) for each in situations)):
            self._create([each.waiting[turn] for each in situations if turn < len(each.waiting)])
            time.sleep(1.1)
        time.sleep(_QUIET_SECONDS)

    def _with_pods_placed(self):
        pods = json.loads(self._kubectl("get", "pods", "-A", "-o", "json", "-l", "app"))["items"]
        placed = (pod["metadata"] for pod in pods if pod["spec"].get("nodeName"))
        return {(meta["namespace"], meta["labels"]["app"]) for meta in placed}

    def _advice(self, situation):
        """The remedy, and the names of the jobs that ktop says it starts."""
        source = "--kubeconfig", self._kubeconfig, "-o", "json"
        [job] = ktop("why", "waiter", "-n", situation.namespace, *source).json["jobs"]
        for remedy in job["remedies"]:
            changes = remedy["what_if"] or []
            if situation.flag in changes and situation.mentions in " ".join(changes):
                effects = ktop("what-if", *changes, *source).json["effects"]
                starting = [effect["after"] for effect in effects if effect["starts_now"]]
                return remedy, {job["name"] for job in starting if job["namespace"] == situation.namespace}
        return None, set()

    def _wait_for(self, jobs):
        """A Job's controller backs off after refusals, and tries again at once when the Job is touched."""
        deadline = time.monotonic() + 60
        while (late := jobs - self._with_pods_placed()) and time.monotonic() < deadline:
            for namespace in {namespace for namespace, _ in late}:
                self._kubectl("annotate", "jobs", "--all", "--overwrite", "-n", namespace, f"touched={time.time()}")
            time.sleep(1)

    def _carry_out(self, situation, remedy):
        if remedy["command"]:
            environment = os.environ | {"KUBECONFIG": self._kubeconfig}
            done = subprocess.run(["sh", "-ec", remedy["command"]], env=environment, capture_output=True, check=False)
            assert done.returncode == 0, (remedy["command"], done.stderr)
            return
        [original] = [o for o in situation.waiting if o["metadata"]["name"] == "waiter"]
        manifest = copy.deepcopy(original)
        changes = remedy["what_if"]
        for flag, argument in zip(changes[::2], changes[1::2], strict=True):
            name, _, value = argument.partition("=")
            if flag == "--add-nodes":
                self._add_nodes(situation, name, int(value))
            else:
                manifest = self._edited(manifest, flag, value)
        if manifest != original:
            self._kubectl("delete", "--cascade=foreground", "-f-", objects=[original])
            self._create([manifest])

    def _add_nodes(self, situation, name, count):
        [model] = [o for o in situation.setting if (o["kind"], o["metadata"]["name"]) == ("Node", name)]
        for number in range(count):
            node, new_name = copy.deepcopy(model), f"{name}-new-{number}"
            node["metadata"]["name"] = node["metadata"]["labels"]["kubernetes.io/hostname"] = new_name
            node["spec"].pop("unschedulable", None)
            self._create([node])
            self._added_nodes.append(node)

    def _edited(self, manifest, flag, value):
        spec, is_volcano_job = manifest["spec"], "tasks" in manifest["spec"]
        if flag == "--patch":
            kind = "merge" if is_volcano_job else "strategic"
            patch = "--type", "json" if value.startswith("[") else kind, "-p", value
            return json.loads(self._kubectl("patch", "--local", "-o", "json", "-f-", *patch, objects=[manifest]))
        if flag == "--pods" and is_volcano_job:
            spec["minAvailable"] = spec["tasks"][0]["replicas"] = int(value)
        elif flag == "--pods":
            spec["parallelism"] = int(value)
        elif flag == "--move" and is_volcano_job:
            spec["queue"] = value
        elif flag == "--move":
            manifest["metadata"]["labels"][m.QUEUE_LABEL] = value
        else:
            raise AssertionError(f"{flag} should have come with a kubectl line")
        return manifest
