"""Finding Kueue's configuration in a live cluster. The server here answers only lists, and notes what was asked."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.conftest import ktop
from tests.rules.kueue.cluster import Cluster, configuration, queue

SLICE = "example.com/slice"
LABELS = {"app.kubernetes.io/name": "kueue"}


def plural(o):
    return o["kind"].lower() + "s"


def root(o):
    return "/api/v1" if o["apiVersion"] == "v1" else f"/apis/{o['apiVersion']}"


def discovery(objects):
    documents = {"/api": {"versions": ["v1"]}, "/apis": {"kind": "APIGroupList", "groups": []}}
    for o in objects:
        if root(o) not in documents and "/" in o["apiVersion"]:
            group, version = o["apiVersion"].split("/")
            served = {"groupVersion": o["apiVersion"], "version": version}
            documents["/apis"]["groups"].append({"name": group, "versions": [served], "preferredVersion": served})
        resource = {"name": plural(o), "kind": o["kind"], "namespaced": "namespace" in o["metadata"], "verbs": ["list"]}
        documents.setdefault(root(o), {"kind": "APIResourceList", "resources": []})["resources"].append(resource)
    return documents


def is_selected(o, path, query):
    meta = o["metadata"]
    if path not in (f"{root(o)}/{plural(o)}", f"{root(o)}/namespaces/{meta.get('namespace')}/{plural(o)}"):
        return False
    labels = [f"{key}={value}" for key, value in meta.get("labels", {}).items()]
    has_labels = "labelSelector" not in query or query["labelSelector"] in labels
    return has_labels and query.get("fieldSelector") in (None, f"metadata.name={meta['name']}")


class Lists(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        items = [o for o in self.server.objects if is_selected(o, url.path, query)]
        if url.path == "/api/v1/configmaps" and not self.server.may_search:
            return self.answer(403, {"kind": "Status", "code": 403})
        if "PartialObjectMetadata" in self.headers.get("Accept", ""):
            items = [{"metadata": o["metadata"]} for o in items]
        self.server.contents_sent += [o["metadata"]["name"] for o in items if "data" in o]
        return self.answer(200, discovery(self.server.objects).get(url.path, {"kind": "List", "items": items}))

    def do_POST(self):
        self.answer(403, {"kind": "Status", "code": 403})

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def server(tmp_path):
    with Server(("127.0.0.1", 0), Lists) as server:
        server.contents_sent = []
        server.kubeconfig = tmp_path / "kubeconfig"
        settings = {
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "here", "user": "me", "namespace": "x"}}],
            "clusters": [{"name": "here", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "me", "user": {}}],
        }
        server.kubeconfig.write_text(json.dumps(settings))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("namespace", "name", "labels", "may_search", "is_found"),
    [
        ("kueue-system", "kueue-manager-config", LABELS, False, True),
        ("platform", "batch-kueue-manager-config", LABELS, True, True),
        ("platform", "kueue-manager-config", {}, True, True),
        ("openshift-kueue-operator", "kueue-manager-config", {}, False, True),
        ("platform", "kueue-manager-config", LABELS, False, False),
    ],
)
def test_it_is_found_without_reading_any_other_config_map(server, namespace, name, labels, may_search, is_found):
    found = configuration(resources={"excludeResourcePrefixes": [SLICE]})
    found["metadata"] = {"namespace": namespace, "name": name, "labels": labels}
    other = found | {"metadata": {"namespace": "platform", "name": "other", "labels": LABELS}, "data": {"a": "b"}}
    cluster = Cluster(queue("x", 4), found, other)
    cluster.waiting("x/waiter", {"cpu": 5, SLICE: 1})
    server.objects, server.may_search = list(cluster.objects.values()), may_search
    result = ktop("status", "-A", "-o", "json", "--kubeconfig", server.kubeconfig)
    assert result.out, result.err
    [job] = result.json["jobs"]
    expected = ("never", "exceeds-quota") if is_found else ("unknown", "resource-not-covered")
    assert (job["verdict"], job["cause"]) == expected
    assert server.contents_sent == ([name] if is_found else [])
