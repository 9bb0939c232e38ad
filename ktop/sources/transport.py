"""Sends one HTTP request, through the right proxy and with the right TLS settings."""

import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakSet

import aiohttp
from aiohttp_socks import ProxyConnector
from yarl import URL

from ktop.sources import kubernetes_client
from ktop.sources.credentials import ClientCertificate
from ktop.sources.kubeconfig import Server
from ktop.sources.proxies import SOCKS_PORT, SOCKS_TYPES, proxy_for
from ktop.sources.tls import tls_context

# A watch or a log holds its connection, so no request may have to wait for a free one.
_UNLIMITED = 0
_READ_BUFFER_BYTES = 256 << 10
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


@dataclass(frozen=True)
class Request:
    method: str
    url: URL
    body: bytes | None
    timeout: aiohttp.ClientTimeout
    headers: list[tuple[str, str]] = field(repr=False)


class Transport:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._certificate: ClientCertificate | None = None
        self._tls_contexts: dict[ClientCertificate | None, ssl.SSLContext] = {}
        self._sessions: dict[str, aiohttp.ClientSession] = {}
        self._responses: WeakSet[aiohttp.ClientResponse] = WeakSet()

    async def send(self, request: Request, certificate: ClientCertificate | None) -> aiohttp.ClientResponse:
        """Follows no redirect. The caller releases the response."""
        if certificate and certificate != self._certificate:
            await self._rotate(certificate)
        proxy = proxy_for(self._server, request.url)
        http_proxy = proxy
        if proxy and proxy.scheme in SOCKS_TYPES:
            session = self._session(str(proxy), partial(_socks_session, proxy))
            http_proxy = None
        elif kubernetes_client.is_loaded():
            session = self._session("kubernetes-asyncio", kubernetes_client.open_session)
        else:
            session = self._session("plain", _plain_session)
        # kubectl keeps no cookies, and a gateway's cookie may be as good as a token.
        session.cookie_jar.clear()
        response = await session.request(
            request.method,
            request.url,
            data=request.body,
            headers=request.headers,
            timeout=request.timeout,
            proxy=http_proxy,
            ssl=self._tls_context(certificate),
            allow_redirects=False,
        )
        _keep_alive(response)
        self._responses.add(response)
        return response

    async def close(self) -> None:
        """Drops every connection. The next request opens a new one."""
        sessions, self._sessions = self._sessions, {}
        # Closing a session alone would leave the readers of its responses waiting.
        for response in list(self._responses):
            response.close()
        for session in sessions.values():
            await session.close()

    async def _rotate(self, certificate: ClientCertificate) -> None:
        """An open connection would go on speaking as the old certificate's user."""
        self._certificate = certificate
        self._tls_contexts.clear()
        await self.close()

    def _tls_context(self, certificate: ClientCertificate | None) -> ssl.SSLContext:
        """aiohttp pools connections by context, so a request without the certificate never reuses one that has it."""
        if certificate not in self._tls_contexts:
            self._tls_contexts[certificate] = tls_context(self._server, certificate)
        return self._tls_contexts[certificate]

    def _session(self, name: str, open_session: Callable[[], aiohttp.ClientSession]) -> aiohttp.ClientSession:
        if name not in self._sessions:
            self._sessions[name] = open_session()
        return self._sessions[name]


def _plain_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=_UNLIMITED), read_bufsize=_READ_BUFFER_BYTES)


def _socks_session(proxy: URL) -> aiohttp.ClientSession:
    connector = ProxyConnector(
        proxy_type=SOCKS_TYPES[proxy.scheme],
        host=proxy.host or "",
        port=proxy.port or SOCKS_PORT,
        username=proxy.user,
        password=proxy.password,
        limit=_UNLIMITED,
    )
    return aiohttp.ClientSession(connector=connector)


def _keep_alive(response: aiohttp.ClientResponse) -> None:
    """Finds a dead peer in half a minute, and keeps address translators from forgetting a quiet watch."""
    if not response.connection or not response.connection.transport:
        return
    sock = response.connection.transport.get_extra_info("socket")
    if not sock:
        return
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE_OPTIONS.items():
        if hasattr(socket, option):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
