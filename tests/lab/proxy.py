"""A loopback proxy in front of the real API server, which breaks on demand."""

import asyncio
import contextlib
import ssl
import time
from email.utils import formatdate

import aiohttp
from aiohttp import web

from tests.lab.plane import free_port

_HOP_BY_HOP = ("content-length", "transfer-encoding", "content-encoding", "connection", "date", "host")


class FaultyProxy:
    def __init__(self, plane):
        self.url = f"https://127.0.0.1:{free_port()}"
        self.interfere = lambda request: None
        """Returns a response to send instead of the server's."""
        self.skew = 0
        self.requests = []
        self._plane = plane
        self._streams = {}

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._plane.ca), limit=0)
        self._upstream = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._forward)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._plane.ca, self._plane.folder / "server.key")
        await web.TCPSite(self._runner, "127.0.0.1", int(self.url.rpartition(":")[2]), ssl_context=tls).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _forward(self, request):
        self.requests.append((time.monotonic(), request.path, dict(request.query)))
        if (instead := self.interfere(request)) is not None:
            return instead
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP]
        response = web.StreamResponse()
        try:
            async with self._upstream.request(
                request.method, self._plane.url + request.path_qs, headers=headers, data=await request.read()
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


EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old resource version"}}\n'
HALF_A_LINE = b'{"type":"ADDED","object":{"metadata":{"name":"gho'
