"""Fills an API server with a large Kueue cluster. The objects are copies of ones that real controllers wrote."""

import asyncio
import gzip
import json
import random
import ssl
import time
from pathlib import Path

import aiohttp

from tests.lab import manifests as m

QUEUES, NODES_PER_QUEUE, JOBS_PER_QUEUE, PODS_PER_JOB = 200, 5, 50, 6
RUNNING_PER_QUEUE = JOBS_PER_QUEUE // 2
_ASKS = {"cpu": "4", "memory": "16Gi", m.GPU: "1"}
_CASE = Path(__file__).parents[1] / "tests/data/cases/kueue-0.19/snapshot.json.gz"
_REAL = json.loads(gzip.decompress(_CASE.read_bytes()))["items"]


def _model(kind, wanted=lambda o: True):
    found = (
        o for o in _REAL if o["kind"] == kind and o["metadata"].get("namespace", "").startswith("org") and wanted(o)
    )
    return json.dumps(next(found))


def _of_a_job(o):
    return o["metadata"]["ownerReferences"][0]["kind"] == "Job"


_JOB, _POD, _EVENT = _model("Job"), _model("Pod", _of_a_job), _model("Event", lambda o: o["reason"] == "Pending")
_HOLDER = _model("Workload", lambda o: _of_a_job(o) and "admission" in o.get("status", {}))
_WAITER = _model("Workload", lambda o: _of_a_job(o) and "status" in o and "admission" not in o["status"])


def _copy(model, namespace, name, owner=None):
    o = json.loads(model)
    kept = {key: value for key, value in o["metadata"].items() if key in ("labels", "annotations", "finalizers")}
    o["metadata"] = (
        kept | {"namespace": namespace, "name": name} | ({"ownerReferences": [m.reference(owner)]} if owner else {})
    )
    return o


def _size(spec):
    spec.pop("initContainers", None)
    spec.pop("nodeSelector", None)
    env = [{"name": f"SETTING_{n}", "value": f"/data/experiments/value-{n}"} for n in range(12)]
    spec["containers"][0].update(resources={"requests": _ASKS, "limits": {m.GPU: "1"}}, env=env)


def _total(pods):
    return {"cpu": str(4 * pods), "memory": f"{16 * pods}Gi", m.GPU: str(pods)}


def team(number):
    return f"team-{number:03}"


class Client:
    """Many requests at once, which `Plane` is too slow for."""

    def __init__(self, plane):
        self.plane = plane

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self.plane.ca), limit=24)
        self._http = aiohttp.ClientSession(
            self.plane.url, connector=connector, headers={"Authorization": "Bearer admin-secret"}
        )
        return self

    async def __aexit__(self, *_):
        await self._http.close()

    async def create(self, o):
        async with self._http.post(self.plane.path(o).rpartition("/")[0], json=o) as reply:
            assert reply.ok, await reply.text()
            return await reply.json()

    async def set_status(self, namespace, pod, status):
        path, headers = (
            f"/api/v1/namespaces/{namespace}/pods/{pod}/status",
            {"Content-Type": "application/merge-patch+json"},
        )
        async with self._http.patch(path, data=json.dumps({"status": status}), headers=headers) as reply:
            assert reply.ok, await reply.text()
            await reply.read()


async def _add_job(client, namespace, number, nodes):
    admitted, name = number < RUNNING_PER_QUEUE, f"train-{number:02}"
    job = _copy(_JOB, namespace, name)
    del job["spec"]["selector"]
    job["metadata"]["labels"], job["spec"]["template"]["metadata"] = {m.QUEUE_LABEL: "main"}, {}
    job["spec"].update(parallelism=PODS_PER_JOB, completions=PODS_PER_JOB, suspend=not admitted)
    _size(job["spec"]["template"]["spec"])
    job = await client.create(job)
    workload = _copy(_HOLDER if admitted else _WAITER, namespace, f"job-{name}-abcde", job)
    workload["metadata"]["labels"] = {"kueue.x-k8s.io/job-uid": job["metadata"]["uid"]}
    workload["spec"]["podSets"][0]["count"] = PODS_PER_JOB
    _size(workload["spec"]["podSets"][0]["template"]["spec"])
    if admitted:
        workload["status"]["admission"] = m.admission(namespace, "a100", _total(PODS_PER_JOB), PODS_PER_JOB, "")[
            "admission"
        ]
    else:
        workload["status"]["resourceRequests"] = [{"name": "main", "resources": _total(PODS_PER_JOB)}]
    meta = (await client.create(workload))["metadata"]
    event = _copy(_EVENT, namespace, f"{name}.1")
    event["involvedObject"].update(namespace=namespace, name=meta["name"], uid=meta["uid"])
    await client.create(event)
    for index in range(PODS_PER_JOB * admitted):
        pod = _copy(_POD, namespace, f"{name}-{index}", job)
        _size(pod["spec"])
        pod["spec"]["nodeName"] = f"node-{random.choice(nodes)}"
        pod["metadata"]["annotations"] = {"kueue.x-k8s.io/workload": meta["name"]}
        await client.create(pod)
        await client.set_status(namespace, f"{name}-{index}", pod["status"] | {"qosClass": "Burstable"})


def _nodes_of(number):
    return range(number * NODES_PER_QUEUE, (number + 1) * NODES_PER_QUEUE)


def queue_and_nodes(number):
    """With the queue's namespace."""
    name, used = team(number), _total(PODS_PER_JOB * RUNNING_PER_QUEUE)
    status = {"status": m.reservation({"a100": used}) | {"pendingWorkloads": JOBS_PER_QUEUE - RUNNING_PER_QUEUE}}
    return [
        m.namespace(name),
        m.local_queue(name, name) | status,
        m.cluster_queue(name, {"a100": used}, f"org-{number // 10:02}") | status,
        *(m.node(f"node-{n}", {"cpu": 192, "memory": "2Ti", "gpu": 64}) for n in _nodes_of(number)),
    ]


async def add_jobs(client, number):
    await asyncio.gather(*(_add_job(client, team(number), job, _nodes_of(number)) for job in range(JOBS_PER_QUEUE)))


async def fill(plane, queues):
    plane.install_kueue()
    plane.create(m.flavor("a100"))
    async with Client(plane) as client:
        for number in range(queues):
            plane.create(*queue_and_nodes(number))
            await add_jobs(client, number)


def container_status(**changes):
    return {"containerStatuses": [json.loads(_POD)["status"]["containerStatuses"][0] | changes]}


async def churn(plane, rate, stop, done):
    """Changes random pods until `stop` is set. `done` collects the time of each change."""
    status = container_status()["containerStatuses"][0]

    async def change(client):
        pod = f"train-{random.randrange(RUNNING_PER_QUEUE):02}-{random.randrange(PODS_PER_JOB)}"
        await client.set_status(
            team(random.randrange(1, QUEUES)),
            pod,
            {"containerStatuses": [status | {"restartCount": random.randrange(10**5)}]},
        )
        done.append(time.monotonic())

    async with Client(plane) as client, asyncio.TaskGroup() as tasks:
        began, sent = time.monotonic(), 0
        while not stop.is_set():
            while sent < rate * (time.monotonic() - began) and sent - len(done) < 50:
                sent += 1
                tasks.create_task(change(client))
            await asyncio.sleep(0.005)
