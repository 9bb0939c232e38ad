"""Lets the real API server's proxy reach servers on loopback, though it refuses a pod with a loopback address.

The API server sends all that it proxies to a connector on a Unix socket, as it does to Konnectivity. The connector
knows the made-up addresses of the test's pods, and dials nothing but 127.0.0.1.
"""

import contextlib
import json
import select
import socket
import socketserver
import tempfile
import threading
from pathlib import Path

from tests.lab import manifests as m
from tests.lab.plane import Plane


class _Connector(socketserver.StreamRequestHandler):
    def handle(self):
        _, address, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        try:
            upstream = socket.create_connection(("127.0.0.1", self.server.ports[address]))
        except (KeyError, OSError):
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other_end = {upstream: self.connection, self.connection: upstream}
        with upstream, contextlib.suppress(OSError):
            while True:
                for end in select.select(list(other_end), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other_end[end].sendall(data)


class PlaneWithPodNetwork(Plane):
    """It has no controllers, so pods and endpoints stay as the test writes them."""

    def __init__(self, folder):
        super().__init__(folder, controllers=False)

    def __enter__(self):
        # The path of a socket must be short.
        self._socket_folder = tempfile.TemporaryDirectory(prefix="ktop-")
        self._connector = socketserver.ThreadingUnixStreamServer(f"{self._socket_folder.name}/egress", _Connector)
        self._connector.daemon_threads = True
        self._connector.ports = {}
        threading.Thread(target=self._connector.serve_forever, args=(0.05,), daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._connector.shutdown()
        self._connector.server_close()
        self._socket_folder.cleanup()

    def spawn(self, program, *arguments):
        if program == "kube-apiserver" and arguments:
            arguments = (*arguments, f"--egress-selector-config-file={self._egress_configuration()}")
        super().spawn(program, *arguments)

    def _egress_configuration(self):
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": self._connector.server_address}}}
        configuration = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        path = Path(self.folder, "egress.json")
        path.write_text(json.dumps(configuration))
        return path

    def serve_pod(self, namespace, name, port, loopback_port, labels=None, node="elsewhere"):
        """A running pod whose port is answered by a server on loopback. Its address is one kept for documentation."""
        address = f"192.0.2.{len(self._connector.ports) + 1}"
        self._connector.ports[f"{address}:{port}"] = loopback_port
        spec = {"nodeName": node, "containers": [m.container()]}
        pod = self.create(m.obj("v1", "Pod", name, namespace, labels, spec=spec))
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        return self.call("PATCH", f"{self.path(pod)}/status", {"status": status})

    def serve_service(self, namespace, name, port, loopback_port):
        pod = self.serve_pod(namespace, f"{name}-0", port, loopback_port)
        address, ports = pod["status"]["podIP"], [{"name": "web", "port": port}]
        target = {"kind": "Pod", "namespace": namespace, "name": pod["metadata"]["name"]}
        subset = {"addresses": [{"ip": address, "targetRef": target}], "ports": ports}
        endpoint_slice = m.obj(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            name,
            namespace,
            {"kubernetes.io/service-name": name},
            addressType="IPv4",
            endpoints=[{"addresses": [address], "targetRef": target, "conditions": {"ready": True}}],
            ports=ports,
        )
        self.create(m.obj("v1", "Endpoints", name, namespace, subsets=[subset]), endpoint_slice)
        return self.create(m.obj("v1", "Service", name, namespace, spec={"ports": ports}))
