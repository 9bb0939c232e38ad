"""Loopback proxies in front of the real API server: one that breaks on demand, and a tunnel."""

import asyncio
import contextlib
import inspect
import ssl
import time
from email.utils import formatdate

import aiohttp
from aiohttp import web

from tests.lab.plane import free_port

_HOP_BY_HOP = ("content-length", "transfer-encoding", "content-encoding", "connection", "date", "host")
_CREDENTIAL_HEADERS = ("Authorization", "Impersonate-", "Cookie")


class FaultyProxy:
    def __init__(self, plane, *, scheme="https", certificate=None, token=None):
        """`certificate` is the chain and key to serve. With `token` it logs in itself, as `kubectl proxy` does."""
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.interfere = lambda request: None
        """Returns a response to send instead of the server's, or None. It may be a coroutine function."""
        self.skew = 0
        self.requests = []
        self.credentials = set()
        """The names of the credentials that any request has carried."""
        self._plane = plane
        self._certificate = certificate or (plane.ca, plane.folder / "server.key")
        self._token = token
        self._streams = {}

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._plane.ca), limit=0)
        self._upstream = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._forward)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls()).start()
        return self

    def _tls(self):
        if self.url.startswith("http://"):
            return None
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._plane.ca)
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_cert_chain(*self._certificate)
        return tls

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._upstream.close()

    def _note(self, request):
        self.requests.append((time.monotonic(), request.path, dict(request.query)))
        self.credentials.update(name for name in request.headers if name.startswith(_CREDENTIAL_HEADERS))
        if request.get_extra_info("peercert"):
            self.credentials.add("certificate")

    def _upstream_headers(self, request):
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP]
        if self._token:
            headers = [(name, value) for name, value in headers if not name.startswith(_CREDENTIAL_HEADERS)]
            headers.append(("Authorization", f"Bearer {self._token}"))
        return headers

    async def _forward(self, request):
        self._note(request)
        instead = self.interfere(request)
        if inspect.iscoroutine(instead):
            instead = await instead
        if instead is not None:
            return instead
        headers, body = self._upstream_headers(request), await request.read()
        response = web.StreamResponse()
        try:
            async with self._upstream.request(
                request.method, self._plane.url + request.path_qs, headers=headers, data=body or None
            ) as reply:
                response.set_status(reply.status)
                response.headers.update({n: v for n, v in reply.headers.items() if n.lower() not in _HOP_BY_HOP})
                response.headers["Date"] = formatdate(time.time() + self.skew, usegmt=True)
                await response.prepare(request)
                if "watch" in request.query:
                    self._streams[request.transport] = response
                async for chunk in reply.content.iter_any():
                    if "watch" not in request.query or request.transport in self._streams:
                        await response.write(chunk)
            if "watch" in request.query and request.transport not in self._streams:
                await asyncio.sleep(3600)
        except (aiohttp.ClientError, OSError):
            if request.transport:
                request.transport.abort()
        finally:
            self._streams.pop(request.transport, None)
        return response

    def go_silent(self):
        """The open watches stay open and say nothing more, as on a half-open connection."""
        self._streams.clear()

    async def end_watches(self, last_words=b""):
        streams, self._streams = self._streams, {}
        for transport, response in streams.items():
            with contextlib.suppress(OSError, RuntimeError, AttributeError):
                await response.write(last_words)
                transport.close()


class Tunnel:
    """An HTTP or SOCKS5 proxy that leads to the API server, whichever host it is asked for."""

    _ANSWERS = {"http": [b"HTTP/1.1 200 OK\r\n\r\n"], "socks5": [b"\5\0", b"\5\0\0\1\0\0\0\0\0\0"]}

    def __init__(self, plane, scheme, host="127.0.0.1", port=None):
        self.address = host, port or free_port()
        self.url = f"{scheme}://{host}:{self.address[1]}"
        self.connections = 0
        self._plane = plane
        self._scheme = scheme

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, *self.address)
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        for answer in self._ANSWERS[self._scheme]:
            await reader.read(4096)
            writer.write(answer)
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self._plane.port)
        await asyncio.gather(_pipe(reader, upstream_writer), _pipe(upstream_reader, writer))


async def _pipe(source, sink):
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while data := await source.read(65536):
            sink.write(data)


EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old resource version"}}\n'
HALF_A_LINE = b'{"type":"ADDED","object":{"metadata":{"name":"gho'
