"""A server on loopback that answers as it is told to, and a GPU reader that joins it to a cluster on paper."""

import json
import ssl
import subprocess
from types import SimpleNamespace

from aiohttp import web

from ktop.monitor.gpus.reader import GpuReader
from ktop.sources.connection import Connection, Timing
from ktop.sources.gpu_metrics.setting import Pace
from ktop.sources.kubeconfig import Target
from tests.lab.plane import free_port

TOKEN = "cluster-secret"
PATIENT = Pace(one_shot=120)


def make_certificate(folder):
    """It is the server's, the client's and their authority, all in one."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab -keyout key -out crt"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
    )
    return str(folder / "crt"), str(folder / "key")


class ScriptedServer:
    def __init__(self, certificate, answer, port=None):
        """`answer` is a coroutine function from a request to a response."""
        self.answer = answer
        self.port = port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.requests = []
        self._certificate = certificate

    async def __aenter__(self):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._certificate[0])
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_cert_chain(*self._certificate)
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        seen = SimpleNamespace(
            path=request.path,
            query=dict(request.query),
            authorization=request.headers.get("Authorization"),
            has_certificate=bool(request.get_extra_info("peercert")),
        )
        self.requests.append(seen)
        return await self.answer(request)


def listed(*objects):
    return web.json_response({"kind": "List", "items": objects})


def refusal(code, message):
    return web.json_response({"kind": "Status", "code": code, "message": message}, status=code)


def connection_to(url, certificate, folder):
    """The user has both a token and a client certificate."""
    user = {"token": TOKEN, "client-certificate": certificate[0], "client-key": certificate[1]}
    config = {
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": certificate[0]}}],
        "users": [{"name": "me", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return Connection(Target(str(folder / "kubeconfig")), Timing())


def reader_for(world, connection, setting, pace=PATIENT):
    """It goes by the world's clock, and hears of what is added from now on."""

    async def settled():
        pass

    connection.now = lambda: world.now
    cluster = SimpleNamespace(connection=connection, settled=settled)
    return GpuReader(world.monitor, cluster, world.monitor.apply, setting, pace)


async def poll(reader):
    async with reader.reading_once():
        pass
