"""Sends one HTTP request, through the right proxy and with the right TLS settings."""

import importlib
import importlib.util
import socket
import ssl
import sys
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp_socks import ProxyConnector
from yarl import URL

from ktop.sources.credentials import ClientCertificate
from ktop.sources.kubeconfig import Server
from ktop.sources.proxies import SOCKS_PORT, SOCKS_TYPES, proxy_for
from ktop.sources.tls import tls_context

# Each watch holds a connection, so no request may have to wait for a free one.
_UNLIMITED = 0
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
        self._sessions: dict[URL | None, aiohttp.ClientSession] = {}
        self._responses: WeakSet[aiohttp.ClientResponse] = WeakSet()

    async def send(self, request: Request, certificate: ClientCertificate | None) -> aiohttp.ClientResponse:
        """Follows no redirect. The caller releases the response."""
        if certificate and certificate != self._certificate:
            await self._rotate(certificate)
        proxy = proxy_for(self._server, request.url)
        if proxy and proxy.scheme in SOCKS_TYPES:
            session, http_proxy = self._session(socks_proxy=proxy), None
        else:
            session, http_proxy = self._session(socks_proxy=None), proxy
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

    def _session(self, socks_proxy: URL | None) -> aiohttp.ClientSession:
        if socks_proxy not in self._sessions:
            self._sessions[socks_proxy] = _socks_session(socks_proxy) if socks_proxy else _kubernetes_session()
        return self._sessions[socks_proxy]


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


def _client_module(name: str) -> Any:
    """Imports one module of kubernetes-asyncio without the 900 generated ones that its packages pull in."""
    for package in ("kubernetes_asyncio", "kubernetes_asyncio.client"):
        if package not in sys.modules and (spec := importlib.util.find_spec(package)):
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"kubernetes_asyncio.client.{name}")


def _kubernetes_session() -> aiohttp.ClientSession:
    configuration = _client_module("configuration").Configuration()
    configuration.connection_pool_maxsize = _UNLIMITED
    configuration.trust_env = False  # ~/.netrc must not reach the cluster.
    session: aiohttp.ClientSession = _client_module("rest").RESTClientObject(configuration).pool_manager
    return session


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
