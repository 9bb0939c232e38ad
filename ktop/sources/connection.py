"""Authenticated requests to the API server, with every failure as one kind of error."""

import asyncio
import contextlib
import math
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError
from yarl import URL

from ktop.kube.errors import KtopError
from ktop.kube.meta import Wire
from ktop.sources.clock import ServerClock
from ktop.sources.credentials import Credential, Credentials, basic_authorization
from ktop.sources.decode import UNDECODABLE, decode
from ktop.sources.kubeconfig import Profile, Server, Target, User
from ktop.sources.transport import Request, Transport

T = TypeVar("T")
SILENCE = "no answer in time"
CONNECTION_LOST = "connection lost"
_NEARBY_SECONDS = 0.01
# These limits are those of client-go and Go's HTTP client.
_MOST_RETRIES = 10
_MOST_REDIRECTS = 10
# kubectl asks for discovery five times before it gives up.
_TRIES_THROUGH_FAULTS = 5
_LONGEST_RETRY_AFTER = 60
_NETWORK_ERRORS = (aiohttp.ClientError, OSError, EOFError, ProxyError, ProxyConnectionError, ProxyTimeoutError)


@dataclass(frozen=True)
class Timing:
    """Every wait, in seconds."""

    connect: float = 10
    silence: float = 65
    """How long the server may say nothing in answer to a request."""
    discovery_silence: float = 32
    watch: float = 180
    """The longest that one watch is asked to last."""
    watch_grace: float = 10
    first_retry: float = 0.5
    longest_retry: float = 20
    poll: float = 10
    """Between lists of a kind that may not be watched."""
    recheck: float = 60
    """Between tries of a kind that is forbidden or absent."""
    doubt: float = 15
    """How long a right or a kind must stay lost before that is believed."""
    probe: float = 300
    """Between searches for further readable namespaces."""
    discovery: float = 30
    plugin: float = 30


class ApiError(KtopError):
    """`status` is 0 when the API server gave no answer."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def is_throttling(self) -> bool:
        """Whether the server asks to be tried again."""
        return self.status == 429 or (self.status >= 500 and self.retry_after > 0)


class Status(Wire):
    code: int = 0
    message: str = ""


def status_error(body: bytes | msgspec.Raw, code: int = 0, retry_after: str = "") -> ApiError:
    try:
        status = decode(body, Status)
    except UNDECODABLE:
        status = Status()
    code = code or status.code
    message = status.message or f"the server answered {code or 'with an error'}"
    if code == 401:
        message = "the server rejected the credentials"
    return ApiError(code, message, retry_after=float(retry_after) if retry_after.isdecimal() else 0)


@contextlib.contextmanager
def as_api_errors() -> Iterator[None]:
    """Turns a fault of the network, or a timeout, into an error that is safe to show."""
    try:
        yield
    except _NETWORK_ERRORS as error:
        raise ApiError(0, _describe(error)) from None


class Connection:
    def __init__(self, target: Target, timing: Timing) -> None:
        self.profile = target.load()
        self.timing = timing
        self.credentials = Credentials(replace(target, context=self.profile.context), self.profile, timing.plugin)
        address = _server_url(self.profile)
        self.url = address.with_user(None)
        self._login_in_url = basic_authorization(address.user, address.password or "") if address.user else ""
        server = self.profile.server
        if not self.uses_tls:
            # kubectl does not read the TLS settings of a plain-HTTP server, so they cannot be in its way.
            server = Server(server=server.server, proxy_url=server.proxy_url)
        self._transport = Transport(server)
        self._clock = ServerClock()
        self._fastest_answer = math.inf

    @property
    def uses_tls(self) -> bool:
        return self.url.scheme == "https"

    @property
    def is_nearby(self) -> bool:
        return self._fastest_answer < _NEARBY_SECONDS

    def now(self) -> float:
        """The server's time: ages and estimates are measured against its timestamps."""
        return self._clock.now()

    async def reset(self) -> None:
        """Drops every connection, so that each reader notices and reconnects."""
        await self._transport.close()

    async def read(self, path: str, query: Mapping[str, str | int] = {}, **options: Any) -> bytes:
        async with self.open(path, query, **options) as response:
            return await response.read()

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
        wait_if_throttled: bool = True,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields a successful response. `silence` is how long the server may say nothing; 0 is for ever."""
        if silence is None:
            silence = self.timing.silence
        request = Request(
            method=method,
            url=self._url_of(path, query),
            body=None if body is None else msgspec.json.encode(body),
            timeout=aiohttp.ClientTimeout(connect=self.timing.connect, sock_read=silence or None),
            headers=self._headers(headers),
        )
        send = self._send_until_admitted if wait_if_throttled else self._send_authenticated
        with as_api_errors():
            async with await send(request) as response:
                yield response

    @contextlib.asynccontextmanager
    async def open_proxied(self, path: str, query: Mapping[str, str]) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields whatever a pod or a service answers through the API server's proxy.

        That answer is a stranger's, so it may not redirect a request that has credentials, have them renewed, ask
        for a retry, or set the clock.
        """
        request = Request(
            method="GET",
            url=self._url_of(path, query),
            body=None,
            timeout=aiohttp.ClientTimeout(connect=self.timing.connect),
            headers=self._headers({"Accept": "*/*", "Content-Type": ""}),
        )
        credential = await self.credentials.get() if self.uses_tls else Credential()
        with as_api_errors():
            async with await self._transport.send(
                self._signed(request, credential), credential.certificate
            ) as response:
                yield response

    def _url_of(self, path: str, query: Mapping[str, str | int]) -> URL:
        url = URL(str(self.url).rstrip("/") + path)
        return url.extend_query({name: value for name, value in query.items() if value != ""})

    async def through_faults(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats a read that met a server error or a cut connection, since those often pass."""
        for _ in range(_TRIES_THROUGH_FAULTS - 1):
            try:
                return await attempt()
            except ApiError as error:
                may_pass = error.status >= 500 or str(error) == CONNECTION_LOST
                if error.is_throttling or not may_pass:
                    raise
            await asyncio.sleep(self.timing.first_retry)
        return await attempt()

    def _headers(self, extra: Mapping[str, str]) -> list[tuple[str, str]]:
        # Compressing costs the server more time than a fast link saves.
        headers = {
            "Accept": "application/json",
            "Accept-Encoding": "identity" if self.is_nearby or self.profile.server.disable_compression else "gzip",
            "Content-Type": "application/json",
            "User-Agent": "ktop",
            **extra,
        }
        return [(name, value) for name, value in headers.items() if value]

    async def _send_until_admitted(self, request: Request) -> aiohttp.ClientResponse:
        for _ in range(_MOST_RETRIES):
            try:
                return await self._send_authenticated(request)
            except ApiError as error:
                if not error.is_throttling or error.retry_after > _LONGEST_RETRY_AFTER:
                    raise
                await asyncio.sleep(error.retry_after or self.timing.first_retry)
        return await self._send_authenticated(request)

    async def _send_authenticated(self, request: Request) -> aiohttp.ClientResponse:
        if not self.uses_tls:
            # kubectl gives a plain-HTTP server none of the user's credentials, and does not run their plugin.
            return await self._follow_redirects(request, Credential())
        credential = await self.credentials.get()
        try:
            return await self._follow_redirects(request, credential)
        except ApiError as error:
            if error.status != 401:
                raise
        return await self._follow_redirects(request, await self.credentials.get(rejected=credential))

    async def _follow_redirects(self, request: Request, credential: Credential) -> aiohttp.ClientResponse:
        # Once a redirect has left the server, credentials stay off: a stranger must not steer a request that has them.
        has_left = False
        for _ in range(_MOST_REDIRECTS):
            has_left = has_left or not self._is_the_server(request.url)
            response = await self._send(request, None if has_left else credential)
            if response.status < 300 or response.status == 304:
                return response
            async with response:
                body = await response.read()
            if target := _redirect_target(request, response):
                request = replace(request, url=target)
            elif has_left and response.status in (401, 403, 404):
                # This says nothing about the user's rights, or about what the cluster serves.
                place = request.url.origin()
                raise ApiError(0, f"redirected to {place}, which gets no credentials and answered {response.status}")
            else:
                raise status_error(body, response.status, response.headers.get("Retry-After", ""))
        raise ApiError(0, "too many redirects")

    def _is_the_server(self, url: URL) -> bool:
        return url.host == self.url.host and url.scheme == self.url.scheme

    def _signed(self, request: Request, credential: Credential) -> Request:
        identity = _impersonation_headers(self.profile.user)
        if authorization := credential.authorization or self._login_in_url:
            identity.append(("Authorization", authorization))
        return replace(request, headers=request.headers + identity)

    async def _send(self, request: Request, credential: Credential | None) -> aiohttp.ClientResponse:
        """With no credential, nothing says who is asking, not even the impersonation headers."""
        certificate = None
        if credential:
            certificate = credential.certificate
            request = self._signed(request, credential)
        began = time.monotonic()
        response = await self._transport.send(request, certificate)
        took = time.monotonic() - began
        self._fastest_answer = min(self._fastest_answer, took)
        # The API server marks each of its answers with Audit-Id. A gateway's own answers carry the gateway's time.
        if credential and response.status < 500 and "Audit-Id" in response.headers:
            self._clock.observe(response.headers.get("Date", ""), took)
        return response


def _server_url(profile: Profile) -> URL:
    address = profile.server.server
    if "://" not in address:
        # kubectl takes this for plain HTTP, even beside a certificate authority.
        address = f"http://{address}"
    with contextlib.suppress(ValueError):
        url = URL(address)
        if url.host and url.scheme in ("http", "https"):
            return url.with_query(None).with_fragment(None)
    raise KtopError(f"The server address of context {profile.context!r} is not a URL. Write it as https://host:port.")


def _impersonation_headers(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise KtopError("A name to impersonate holds a line break or control character. Fix --as or the kubeconfig.")
    return [(name, value) for name, value in headers if value]


def _redirect_target(request: Request, response: aiohttp.ClientResponse) -> URL | None:
    if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
        return None
    try:
        target = request.url.join(URL(response.headers["Location"])).with_user(None)
    except ValueError:
        return None
    if target.scheme not in ("http", "https"):
        return None
    if request.method == "GET":
        return target
    # The other statuses turn a write into a GET that seems to succeed, and a lost query would lose dryRun.
    if response.status in (307, 308) and target.query == request.url.query:
        return target
    return None


def _describe(error: BaseException) -> str:
    """Never the error's own text, which may quote a proxy's password or a request header."""
    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        return "its certificate is not trusted"
    match error:
        case TimeoutError():
            return SILENCE
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ClientConnectorDNSError():
            return "its name does not resolve"
        case aiohttp.ClientProxyConnectionError() | ProxyConnectionError() | ProxyTimeoutError():
            return "the proxy cannot be reached"
        case ProxyError():
            return "the SOCKS proxy refused the connection"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorError():
            return "connection refused"
    return CONNECTION_LOST


async def lines_of(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """Whole lines, as many as have arrived. A line cut short is never yielded."""
    rest = b""
    async for chunk in response.content.iter_any():
        *whole, rest = (rest + chunk).split(b"\n")
        yield whole
        await asyncio.sleep(0)
    if rest.strip():
        raise ApiError(0, CONNECTION_LOST)
