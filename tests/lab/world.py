"""A cluster on paper: objects go through the real decoder into a real monitor, with time set by hand."""

import itertools
import json

import msgspec

from ktop.cli.common import SYSTEMS
from ktop.kube.kind import SYNCED, KindState
from ktop.kube.meta import group_of, rfc3339
from ktop.kube.quantity import as_number, parse_quantity
from ktop.model.people import UserRule
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Origin
from ktop.monitor.setup import Setup
from ktop.report import json_report
from ktop.report.lens import Lens, Selection
from ktop.sources.stream import Delete, SetState
from tests.lab import manifests as m

START = 1_780_000_000
SETUP = Setup(SYSTEMS, UserRule())


def report_of(picture):
    return json_report.status(picture, Selection(picture, Lens()))


class World:
    def __init__(self, *objects, hidden=(), now=START):
        self.now = now
        self.objects = {}
        self.monitor = Monitor(SETUP, Origin("dump", "paper"))
        self._hidden = set(hidden)
        self._serial = itertools.count(1)
        forbidden = KindState("forbidden", "forbidden")
        self.monitor.apply(
            SetState(kind, forbidden if kind.key in hidden else SYNCED) for kind in self.monitor.store.kinds
        )
        self.add(*objects)

    @staticmethod
    def _key(o):
        return group_of(o["apiVersion"]), o["kind"], o["metadata"].get("namespace", ""), o["metadata"]["name"]

    def _kinds(self, o):
        return [
            k
            for k in SETUP.decoder.kinds_named(*self._key(o)[:2])
            if k.key not in self._hidden and k.access != "manifest"
        ]

    def add(self, *objects):
        for o in objects:
            if "uid" not in o["metadata"]:
                o["metadata"]["uid"] = f"uid-{next(self._serial):07}"
            o["metadata"].setdefault("creationTimestamp", rfc3339(self.now))
            self.objects[self._key(o)] = o
            self.monitor.apply(
                SETUP.decoder.change(kind, msgspec.Raw(json.dumps(o).encode())) for kind in self._kinds(o)
            )
        return objects[-1] if objects else None

    def remove(self, *objects):
        for o in objects:
            del self.objects[self._key(o)]
            self.monitor.apply(Delete(kind, *self._key(o)[2:]) for kind in self._kinds(o))

    def find(self, kind, name):
        return next(o for key, o in self.objects.items() if (key[1], key[3]) == (kind, name))

    def children(self, owner):
        uid = owner["metadata"]["uid"]
        return [
            o for o in self.objects.values() if any(r["uid"] == uid for r in o["metadata"].get("ownerReferences", ()))
        ]

    def pod(self, owner, name, template, node=None, labels=None, waiting=None):
        time, meta = rfc3339(self.now), owner["metadata"]
        state = {"waiting": {"reason": waiting}} if waiting else {"running": {"startedAt": time}}
        status = (
            {"phase": "Pending" if waiting else "Running", "containerStatuses": [{"name": "main", "state": state}]}
            if node
            else {}
        )
        spec = template["spec"] | ({"nodeName": node} if node else {})
        return self.add(m.obj("v1", "Pod", name, meta["namespace"], labels, owner, spec=spec, status=status))

    def run(self, owner, node="big", **pod):
        """Adds it with all of its pods; with no node, they are unplaced."""
        self.add(owner)
        spec, name = owner["spec"], owner["metadata"]["name"]
        pods = spec["tasks"][0] if "tasks" in spec else spec
        labels = {"volcano.sh/task-spec": "worker"} if "tasks" in spec else None
        for index in range(pods.get("parallelism") or pods["replicas"]):
            self.pod(owner, f"{name}-{index}", pods["template"], node, labels, **pod)
        return owner

    def finish(self, owner, outcome="Complete", reason="Completed"):
        time = rfc3339(self.now)
        for child in self.children(owner):
            if child["kind"] == "Pod":
                began = child["status"]["containerStatuses"][0]["state"]["running"]
                ended = began | {"finishedAt": time, "reason": reason, "exitCode": int(outcome == "Failed")}
                child["status"] = {
                    "phase": outcome.replace("Complete", "Succeeded"),
                    "containerStatuses": [{"name": "main", "state": {"terminated": ended}}],
                }
            else:
                child.setdefault("status", {}).setdefault("conditions", []).append(
                    {"type": "Finished", "status": "True"}
                )
            self.add(child)
        owner["status"] = {"conditions": [{"type": outcome, "status": "True", "lastTransitionTime": time}]}
        self.add(owner)

    def submit(self, owner, queue="main", said=None, **workload):
        """To Kueue."""
        owner["spec"]["suspend"] = True
        refusal = {"type": "QuotaReserved", "status": "False", "message": said, "lastTransitionTime": rfc3339(self.now)}
        self.add(
            m.workload(self.add(owner), queue, **workload) | ({"status": {"conditions": [refusal]}} if said else {})
        )
        return owner

    def admit(self, owner, queue, flavor, node="big", priority=0, **pod):
        owner["spec"]["suspend"] = False
        workload = m.workload(self.run(owner, node, **pod), priority=priority)
        pods = workload["spec"]["podSets"][0]
        usage = total(pods["template"], pods["count"])
        self.add(workload | {"status": m.admission(queue, flavor, usage, pods["count"], rfc3339(self.now))})
        return owner

    def gang(self, owner, phase="Pending"):
        """A Volcano Job with its PodGroup."""
        if phase == "Pending":
            self.add(owner)
        else:
            self.run(owner, "big" if phase == "Running" else None)
        self.add(m.pod_group(owner, total(owner["spec"]["tasks"][0]["template"], owner["spec"]["minAvailable"]), phase))
        return owner

    def quota(self, namespace, hard, used, **spec):
        made = m.quota(namespace, hard, **spec)
        return self.add(made | {"status": {"hard": made["spec"]["hard"], "used": {k: str(v) for k, v in used.items()}}})

    def event(self, about, text, type="Warning", reason="FailedCreate"):
        name, namespace = f"event-{next(self._serial)}", about["metadata"]["namespace"]
        body = {"type": type, "reason": reason, "message": text, "lastTimestamp": rfc3339(self.now)}
        return self.add(m.obj("v1", "Event", name, namespace, involvedObject=m.reference(about), **body))

    def picture(self, estimates=True):
        if estimates:
            return self.monitor.snapshot(self.now)
        self.monitor.settle(self.now)
        return self.monitor.picture(self.now)

    def report(self):
        return report_of(self.picture())

    def job(self, name):
        [found] = [job for job in self.report()["jobs"] if job["name"] == name]
        return found

    def verdict(self, name):
        job = self.job(name)
        return job["verdict"], job["cause"]

    def dump(self, path):
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(self.objects.values())}))
        return str(path)


def total(template, pods):
    asks = template["spec"]["containers"][0]["resources"]["requests"]
    return {resource: as_number(parse_quantity(amount) * pods) for resource, amount in asks.items()}
