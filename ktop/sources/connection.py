"""Authenticated requests to the API server, with every failure as one kind of error."""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

import aiohttp
import msgspec
from yarl import URL

from ktop.kube.errors import KtopError
from ktop.kube.meta import Wire
from ktop.sources.credentials import Credential, Credentials
from ktop.sources.kubeconfig import Target
from ktop.sources.transport import open_session, proxy_for

SILENCE = "no answer in time"
_NEARBY_SECONDS = 0.01
_SKEW_TOLERANCE = 2


@dataclass(frozen=True)
class Timing:
    """Every wait, in seconds."""

    connect: float = 10
    silence: float = 65
    watch: float = 180
    watch_grace: float = 10
    first_retry: float = 0.5
    longest_retry: float = 20
    poll: float = 10
    recheck: float = 60
    doubt: float = 15
    probe: float = 300
    discovery: float = 30
    plugin: float = 30


class ApiError(KtopError):
    """`status` is 0 when the server gave no answer."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Status(Wire):
    code: int = 0
    message: str = ""


def status_error(body: bytes | msgspec.Raw, code: int = 0, retry_after: str = "") -> ApiError:
    try:
        status = msgspec.json.decode(body, type=Status)
    except msgspec.DecodeError:
        status = Status()
    code = code or status.code
    message = "the server rejected the credentials" if code == 401 else status.message or f"the server answered {code}"
    return ApiError(code, message, int(retry_after) if retry_after.isdecimal() else 0)


def _describe(error: BaseException) -> str:
    """Never the error's own text: it may quote a proxy's password or a request header."""
    if isinstance(error, TimeoutError):
        return SILENCE
    if isinstance(error, aiohttp.ClientConnectorCertificateError | ssl.SSLCertVerificationError):
        return "its certificate is not trusted"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    if isinstance(error, aiohttp.ClientProxyConnectionError) or type(error).__name__.startswith("Proxy"):
        return "the proxy cannot be reached"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    return "connection refused" if isinstance(error, aiohttp.ClientConnectorError) else "connection lost"


def _keep_alive(response: aiohttp.ClientResponse) -> None:
    """Finds a dead peer in half a minute, and keeps address translators from forgetting a quiet watch."""
    transport = response.connection and response.connection.transport
    if transport and (sock := transport.get_extra_info("socket")):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)):
            if hasattr(socket, option):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


class Connection:
    def __init__(self, target: Target, timing: Timing) -> None:
        self.profile = target.load()
        self.timing = timing
        self.credentials = Credentials(replace(target, context=self.profile.context), self.profile, timing.plugin)
        server = self.profile.server
        try:
            self.url = URL(server.server if "://" in server.server else f"https://{server.server}").with_user(None)
            self._proxy = proxy_for(server, self.url)
        except ValueError:
            raise KtopError(f"The server address of context {self.profile.context!r} is not a URL. Fix it.") from None
        self._session: aiohttp.ClientSession | None = None
        self._open: WeakSet[aiohttp.ClientResponse] = WeakSet()
        self._certificate = b""
        self._skew = 0.0
        self._fastest = float("inf")

    def now(self) -> float:
        """The server's time: ages and estimates are measured against its timestamps."""
        return time.time() + self._skew

    async def reset(self) -> None:
        """Drops every connection, so that each reader notices and reconnects."""
        session, self._session = self._session, None
        for response in list(self._open):
            response.close()  # closing the session alone would leave its reader waiting
        if session:
            await session.close()

    async def _session_for(self, credential: Credential) -> aiohttp.ClientSession:
        if credential.certificate != self._certificate:
            self._certificate = credential.certificate
            await self.reset()
        if not self._session:
            socks = self._proxy if self._proxy and self._proxy.startswith("socks") else None
            self._session = open_session(self.profile.server, credential, socks)
        return self._session

    def _headers(self, credential: Credential, extra: Mapping[str, str]) -> list[tuple[str, str]]:
        user = self.profile.user
        # Compressing costs the server more time than a fast link saves.
        plain = self.profile.server.disable_compression or self._fastest < _NEARBY_SECONDS
        headers = {
            "Authorization": credential.authorization,
            "Accept": "application/json",
            "Accept-Encoding": "identity" if plain else "gzip",
            "User-Agent": "ktop",
            "Impersonate-User": user.as_user,
            "Impersonate-Uid": user.as_uid,
            **extra,
        }
        return [
            *((name, value) for name, value in headers.items() if value),
            *(("Impersonate-Group", group) for group in user.as_groups),
            *((f"Impersonate-Extra-{quote(k, safe='')}", v) for k, vs in user.as_user_extra.items() for v in vs),
        ]

    @contextlib.asynccontextmanager
    async def open(
        self,
        path: str,
        query: Mapping[str, str | int] = {},
        *,
        method: str = "GET",
        body: Any = None,
        headers: Mapping[str, str] = {},
        silence: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`silence` is how long the server may say nothing; 0 is for ever."""
        from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

        silence = self.timing.silence if silence is None else silence
        timeout = aiohttp.ClientTimeout(connect=self.timing.connect, sock_read=silence or None)
        rejected = None
        try:
            while True:
                credential = await self.credentials.get(rejected)
                session, began = await self._session_for(credential), time.monotonic()
                async with session.request(
                    method,
                    str(self.url).rstrip("/") + path,
                    params={name: value for name, value in query.items() if value != ""},
                    data=None if body is None else msgspec.json.encode(body),
                    headers=self._headers(credential, {"Content-Type": "application/json", **headers}),
                    proxy=self._proxy if self._proxy and self._proxy.startswith("http") else None,
                    server_hostname=self.profile.server.tls_server_name or None,
                    timeout=timeout,
                    allow_redirects=False,
                ) as response:
                    self._observe(response, time.monotonic() - began)
                    if response.status == 401 and not rejected:
                        rejected = credential
                        continue
                    if response.status >= 300 and response.status != 304:
                        raise status_error(
                            await response.read(), response.status, response.headers.get("Retry-After", "")
                        )
                    _keep_alive(response)
                    self._open.add(response)
                    yield response
                    return
        except (aiohttp.ClientError, OSError, EOFError, ProxyError, ProxyConnectionError, ProxyTimeoutError) as error:
            raise ApiError(0, _describe(error)) from None

    def _observe(self, response: aiohttp.ClientResponse, took: float) -> None:
        self._fastest = min(self._fastest, took)
        with contextlib.suppress(ValueError):
            # The header is rounded down to a second, and says little when the answer was slow.
            skew = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() + 0.5 - time.time()
            if abs(skew - self._skew) > _SKEW_TOLERANCE + took:
                self._skew = skew

    async def read(self, path: str, query: Mapping[str, str | int] = {}, **options: Any) -> bytes:
        async with self.open(path, query, **options) as response:
            return await response.read()


async def lines_of(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """Whole lines, as many as have arrived. A line cut short is never yielded."""
    rest = b""
    async for chunk in response.content.iter_any():
        *whole, rest = (rest + chunk).split(b"\n")
        yield whole
        await asyncio.sleep(0)
    if rest.strip():
        raise ApiError(0, "connection lost")
