"""The large cluster on a scripted server, for sizes that a real one cannot hold on a small machine. It never changes.

usage: python -m benchmarks.scripted_cluster QUEUES FOLDER     (writes FOLDER/kubeconfig once it serves)
"""

import asyncio
import itertools
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from aiohttp import web

from benchmarks import big_cluster
from ktop.cli.common import SYSTEMS
from ktop.model.people import UserRule
from ktop.monitor.setup import Setup
from tests.lab import manifests as m
from tests.lab.plane import stamp
from tests.lab.scripted import ScriptedServer, connection_to, make_certificate

_VERSIONS = {"apps": "v1", "batch": "v1", "kueue.x-k8s.io": "v1beta2"} | {
    f"{name}.k8s.io": "v1" for name in ("node", "resource", "scheduling", "storage")
}
_UID_PREFIX = b"00000000-0000-4000-8000-"
_NODE_NAME = re.compile(rb'(?<="nodeName":"node-)\d+')


def _field_set(value):
    """As in managedFields, which are half of what a real server sends."""
    if isinstance(value, dict):
        return {f"f:{key}": _field_set(item) for key, item in value.items()}
    if isinstance(value, list):
        keyed = ((item.get("name") or item.get("type"), item) for item in value if isinstance(item, dict))
        return {f'k:{{"name":"{key}"}}': {".": {}, **_field_set(item)} for key, item in keyed if key}
    return {}


class PaperClient:
    """Takes the place of `big_cluster.Client`, and adds to each object what a server would."""

    def __init__(self):
        self.objects = {}
        self._serials = itertools.count(1)

    async def create(self, o):
        meta, serial = o["metadata"], next(self._serials)
        written = {"manager": "kueue", "operation": "Update", "time": stamp(), "fieldsV1": _field_set(o)}
        meta.update(uid=f"{_UID_PREFIX.decode()}{serial:012}", resourceVersion=str(serial))
        meta.update(creationTimestamp=stamp(), managedFields=[written])
        self.objects[o["kind"], meta["name"]] = o
        return o

    async def set_status(self, namespace, pod, status):
        self.objects["Pod", pod]["status"] = status

    def encoded(self):
        """Pairs of a kind and the JSON of an object."""
        return [
            (o["kind"], json.dumps(o, separators=(",", ":"), sort_keys=True).encode()) for o in self.objects.values()
        ]


def _moved(text, number):
    """An object of the first queue, as one of that queue."""
    text = text.replace(big_cluster.team(0).encode(), big_cluster.team(number).encode())
    text = text.replace(_UID_PREFIX, b"%08x-0000-4000-9000-" % number)
    return _NODE_NAME.sub(lambda node: b"%d" % (int(node[0]) + number * big_cluster.NODES_PER_QUEUE), text)


async def objects_by_kind(queues):
    """Making every queue's jobs afresh would take minutes, so they are copies of the first queue's."""
    setting, first_queue = PaperClient(), PaperClient()
    await setting.create(m.flavor("a100"))
    await big_cluster.add_jobs(first_queue, 0)
    jobs, by_kind = first_queue.encoded(), defaultdict(list)
    for number in range(queues):
        for o in big_cluster.queue_and_nodes(number):
            await setting.create(o)
        setting.objects["LocalQueue", number] = setting.objects.pop(("LocalQueue", "main"))
        for kind, text in jobs:
            if kind != "Event":  # They are about Workloads, which ktop asks a server to leave out.
                by_kind[kind].append(_moved(text, number))
    for kind, text in setting.encoded():
        by_kind[kind].append(text)
    return by_kind


class Answers:
    def __init__(self, by_kind):
        kinds = [kind for kind in Setup(SYSTEMS, UserRule("")).kinds if not kind.group or kind.group in _VERSIONS]
        kinds = [kind for kind in kinds if kind.group != "scheduling.k8s.io" or kind.name == "PriorityClass"]
        self._items = {kind.plural: by_kind[kind.name] for kind in kinds}
        self._groups = [
            {
                "metadata": {"name": group},
                "versions": [
                    {"version": version, "resources": [{"resource": k.plural} for k in kinds if k.group == group]}
                ],
            }
            for group, version in _VERSIONS.items()
        ]

    async def to(self, request):
        if request.path == "/apis":
            return web.json_response({"kind": "APIGroupDiscoveryList", "items": self._groups})
        if request.method == "POST":
            return web.json_response({"status": {"allowed": True, "userInfo": {"username": "watcher"}}})
        if "watch" in request.query:
            response = web.StreamResponse()
            await response.prepare(request)
            await asyncio.sleep(int(request.query["timeoutSeconds"]))
            return response
        return self._page(self._items.get(request.path.rpartition("/")[2], []), request.query)

    def _page(self, items, query):
        first = int(query.get("continue") or 0)
        end = first + int(query.get("limit", len(items)))
        metadata = {"resourceVersion": "1"}
        if end < len(items):
            metadata |= {"continue": str(end), "remainingItemCount": len(items) - end}
        page = b'{"kind":"List","metadata":%b,"items":[%b]}'
        return web.Response(body=page % (json.dumps(metadata).encode(), b",".join(items[first:end])))


async def serve(queues, folder):
    certificate = make_certificate(folder)
    async with ScriptedServer(certificate, Answers(await objects_by_kind(queues)).to) as server:
        connection_to(server.url, certificate, folder)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), Path(sys.argv[2])))
