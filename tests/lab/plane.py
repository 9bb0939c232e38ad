"""etcd, the API server, the controller manager and the scheduler, all real and on loopback. The kubelet is played."""

import contextlib
import json
import shutil
import socket
import subprocess
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import requests

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "openssl")
# `admin` sets things up and is left out of the audit log. `watcher` has the same rights and is not.
GROUPS = {"admin": "system:masters", "watcher": "system:masters"} | {f"user{n}": "users" for n in range(50)}
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "users": [user for user in GROUPS if user != "admin"]}, {"level": "None"}],
}


def missing_programs():
    return [program for program in PROGRAMS if not shutil.which(program)]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(requests.RequestException):
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"gave up waiting at line {condition.__code__.co_firstlineno}"
        time.sleep(0.05)


class Plane:
    def __init__(self, folder, controllers=True):
        self.folder = Path(folder)
        self.controllers = controllers
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = str(self.folder / "server.crt")
        self._processes = {}
        self._commands = {}
        self._local = threading.local()
        self._plurals = {}
        self._stopped = False

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stopped = True
        for name in list(self._processes):
            self.kill(name)

    def _openssl(self, *arguments):
        subprocess.run(["openssl", *arguments], cwd=self.folder, check=True, capture_output=True)

    def _start(self):
        folder, key = self.folder, str(self.folder / "server.key")
        folder.mkdir(parents=True, exist_ok=True)
        self._openssl(
            *[
                "req",
                "-x509",
                "-newkey",
                "rsa:2048",
                "-nodes",
                "-days",
                "2",
                "-subj",
                "/CN=lab",
                "-keyout",
                "server.key",
                "-out",
                "server.crt",
            ],
            "-addext",
            "subjectAltName=DNS:localhost,DNS:lab.test,IP:127.0.0.1",
        )
        (folder / "tokens.csv").write_text("".join(f"{u}-secret,{u},{u},{group}\n" for u, group in GROUPS.items()))
        (folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.spawn(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--quota-backend-bytes=8000000000",
            "--unsafe-no-fsync",
        )
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.ca}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.ca}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--event-ttl=24h",
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            f"--audit-policy-file={folder}/audit.json",
            f"--audit-log-path={folder}/audit.log",
        )
        self.wait_until_ready()
        if self.controllers:
            shared = (
                f"--kubeconfig={self.kubeconfig()}",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=300",
            )
            self.spawn(
                "kube-controller-manager",
                *shared,
                "--controllers=*,-node-lifecycle-controller,-serviceaccount-token-controller",
            )
            self.spawn("kube-scheduler", *shared)
            threading.Thread(target=self._play_kubelet, daemon=True).start()

    def spawn(self, program, *arguments):
        """With no arguments, starts it again as before."""
        self._commands[program] = arguments or self._commands[program]
        with (self.folder / f"{program}.log").open("a") as log:
            self._processes[program] = subprocess.Popen([program, *self._commands[program]], stdout=log, stderr=log)

    def kill(self, program):
        process = self._processes.pop(program)
        process.kill()
        process.wait()

    def wait_until_ready(self):
        until(lambda: self._http.get(f"{self.url}/readyz", timeout=5).ok, 180)

    def kubeconfig(self, user="admin", namespace="default", server=None):
        path = self.folder / f"{user}-{namespace}-{(server or self.url).rpartition(':')[2]}.kubeconfig"
        path.write_text(json.dumps(self.config({"token": f"{user}-secret"}, namespace, server=server or self.url)))
        return str(path)

    def config(self, credentials, namespace="default", **cluster):
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority": self.ca, **cluster}}],
            "users": [{"name": "me", "user": credentials}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me", "namespace": namespace}}],
        }

    def client_certificate(self, user):
        self._openssl(
            *f"req -newkey rsa:2048 -nodes -subj /CN={user}/O=system:masters -keyout {user}.key -out {user}.csr".split()
        )
        self._openssl(
            *f"x509 -req -in {user}.csr -CA server.crt -CAkey server.key -set_serial 2 -days 1 -out {user}.crt".split()
        )
        return self.folder / f"{user}.crt", self.folder / f"{user}.key"

    def audited(self, user):
        """Every request of that user, as it was received."""
        entries = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        return [entry for entry in entries if entry["user"]["username"] == user and entry["stage"] == "RequestReceived"]

    @property
    def _http(self):
        if not hasattr(self._local, "http"):
            http = self._local.http = requests.Session()
            http.trust_env, http.verify = False, self.ca
            http.headers["Authorization"] = "Bearer admin-secret"
        return self._local.http

    def send(self, method, path, text=None, tolerate=()):
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        reply = self._http.request(method, self.url + path, data=text, headers=headers, timeout=60)
        assert reply.ok or reply.status_code in tolerate, f"{method} {path}: {reply.text[:500]}"
        return reply

    def call(self, method, path, body=None, tolerate=()):
        reply = self.send(method, path, body and json.dumps(body), tolerate)
        return reply.json() if reply.ok else None

    def collection(self, api_version, kind, namespace=None):
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        if (api_version, kind) not in self._plurals:
            resources = self.call("GET", root)["resources"]
            self._plurals |= {(api_version, r["kind"]): r["name"] for r in resources if "/" not in r["name"]}
        return f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{self._plurals[api_version, kind]}"

    def path(self, obj):
        return (
            f"{self.collection(obj['apiVersion'], obj['kind'], obj['metadata'].get('namespace'))}/"
            f"{obj['metadata']['name']}"
        )

    def create(self, *objects):
        made = [self.call("POST", self.path(obj).rpartition("/")[0], obj) for obj in objects]
        return made[-1]

    def get(self, obj):
        return self.call("GET", self.path(obj), tolerate=(404,))

    def patch(self, obj, **fields):
        return self.call("PATCH", self.path(obj), fields)

    def delete(self, *objects):
        for obj in objects:
            self.call(
                "DELETE", self.path(obj), {"propagationPolicy": "Background", "gracePeriodSeconds": 0}, tolerate=(404,)
            )

    def items(self, api_version, kind, namespace=None):
        listed = self.call("GET", self.collection(api_version, kind, namespace))["items"]
        return [{**obj, "apiVersion": api_version, "kind": kind} for obj in listed]

    def pods_of(self, job):
        pods = self.items("v1", "Pod", job["metadata"]["namespace"])
        return [pod for pod in pods if pod["metadata"].get("labels", {}).get("app") == job["metadata"]["name"]]

    def install(self, api_version, kind, namespaced=True):
        """A schemaless CRD: discovery, list, watch and RBAC are the real thing, and status is set by hand."""
        (group, version), plural = api_version.split("/"), kind.lower().replace("class", "classe") + "s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        crd = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced" if namespaced else "Cluster",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        if not self.get(crd):
            self.create(crd)
        until(lambda: f'"{plural}"' in self._http.get(f"{self.url}/apis/{api_version}").text)
        return crd

    def install_kueue(self):
        for kind in ("ClusterQueue", "ResourceFlavor", "Cohort", "LocalQueue", "Workload"):
            self.install("kueue.x-k8s.io/v1beta2", kind, namespaced=kind in ("LocalQueue", "Workload"))

    def set_phase(self, pod, phase, waiting=""):
        started = pod.get("status", {}).get("startTime") or stamp()
        ended = {"exitCode": int(phase == "Failed"), "reason": "Completed", "startedAt": started, "finishedAt": stamp()}
        state = (
            {"waiting": {"reason": waiting}}
            if waiting
            else {"running": {"startedAt": started}}
            if phase == "Running"
            else {"terminated": ended}
        )
        containers = [
            {
                "name": c["name"],
                "image": c["image"],
                "imageID": "",
                "ready": "running" in state,
                "restartCount": 0,
                "state": state,
            }
            for c in pod["spec"]["containers"]
        ]
        status = {"phase": phase, "startTime": started, "containerStatuses": containers}
        self.call("PATCH", f"{self.path(pod)}/status", {"status": status}, tolerate=(404, 409, 422))

    def finish(self, job):
        for pod in self.pods_of(job):
            self.set_phase(pod, "Succeeded")

    def _play_kubelet(self):
        while not self._stopped:
            with contextlib.suppress(requests.RequestException, AssertionError, KeyError, ValueError):
                for line in self._http.get(f"{self.url}/api/v1/pods?watch=1&resourceVersion=0", stream=True).iter_lines(
                    chunk_size=None
                ):
                    event = json.loads(line)
                    if event["type"] != "DELETED" and event["object"]["spec"].get("nodeName"):
                        self._tend(event["object"])
            time.sleep(0.2)

    def _tend(self, pod):
        phase, meta = pod["status"]["phase"], pod["metadata"]
        if meta.get("deletionGracePeriodSeconds"):
            self.delete(pod)
        elif phase == "Pending" and not pod["status"].get("containerStatuses"):
            is_pullable = "missing" not in pod["spec"]["containers"][0]["image"]
            self.set_phase(pod, "Running" if is_pullable else "Pending", "" if is_pullable else "ImagePullBackOff")
