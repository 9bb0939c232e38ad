"""One GET to a server that is not the API server, within a size and a time. No redirect is followed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote

import aiohttp
from yarl import URL

from ktop.kube.errors import KtopError
from ktop.sources.connection import ApiError, Connection, Status, as_api_errors
from ktop.sources.credentials import basic_authorization
from ktop.sources.decode import UNDECODABLE, decode
from ktop.sources.gpu_metrics.setting import Url
from ktop.sources.kubeconfig import Server
from ktop.sources.transport import Request, Transport

_CHUNK_BYTES = 256 << 10
_MOST_ERROR_BYTES = 64 << 10
_LONGEST_MESSAGE = 200


class ForbiddenError(KtopError):
    """The API server refuses the user, as opposed to the server behind it refusing the request."""

    def __init__(self) -> None:
        super().__init__("forbidden")


class _KubernetesStatus(Status):
    kind: str = ""


class Endpoint:
    async def get(self, path: str, query: Mapping[str, str], seconds: float, most_bytes: int) -> bytearray:
        with as_api_errors():
            async with asyncio.timeout(seconds), self._open(path, query) as response:
                if response.status != 200:
                    raise await self._refusal(response)
                return await _body(response, most_bytes)

    def _open(
        self, path: str, query: Mapping[str, str]
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        raise NotImplementedError

    async def _refusal(self, response: aiohttp.ClientResponse) -> KtopError:
        """Never the answer's own text, which may repeat the credentials that it was sent."""
        if 300 <= response.status < 400:
            return ApiError(response.status, "it answered with a redirect, which ktop does not follow")
        if response.status in (401, 403):
            return ApiError(response.status, f"it wants other credentials ({response.status})")
        return ApiError(response.status, f"it answered {response.status}")


async def _body(response: aiohttp.ClientResponse, most_bytes: int) -> bytearray:
    """The chunks are already decompressed."""
    body = bytearray()
    async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
        body += chunk
        if len(body) > most_bytes:
            raise ApiError(0, f"its answer is larger than {most_bytes / (1 << 20):.2g} MiB")
        await asyncio.sleep(0)
    return body


class Proxied(Endpoint):
    """A service or a pod, through the API server, which passes on none of the user's credentials."""

    def __init__(self, connection: Connection, namespace: str, plural: str, target: str) -> None:
        self._connection = connection
        self._root = f"/api/v1/namespaces/{quote(namespace, safe='')}/{plural}/{quote(target, safe=':')}/proxy"

    def _open(
        self, path: str, query: Mapping[str, str]
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._connection.open_proxied(self._root + path, query)

    async def _refusal(self, response: aiohttp.ClientResponse) -> KtopError:
        try:
            status = decode(bytes(await _body(response, _MOST_ERROR_BYTES)), _KubernetesStatus)
        except (*UNDECODABLE, ApiError):
            status = _KubernetesStatus()
        if status.kind != "Status" or not status.message:
            return await super()._refusal(response)
        if response.status == 403:
            return ForbiddenError()
        return ApiError(response.status, status.message[:_LONGEST_MESSAGE])


class Direct(Endpoint):
    """A URL that the user gave. None of the cluster's TLS or proxy settings apply, nor its client certificate."""

    def __init__(self, connection: Connection, setting: Url) -> None:
        try:
            self._url = URL(setting.text).with_fragment(None)
        except ValueError:
            raise KtopError("The URL in --gpu-metrics is not valid. Write it as https://host:port.") from None
        self._connection = connection
        self._gets_token = setting.gets_token
        self._transport = Transport(Server())
        self.origin = str(self._url.origin())
        """All that may be shown of it: a login, a path and a query can each hold a secret."""
        self.is_exporter = self._url.path.endswith("/metrics")

    async def close(self) -> None:
        await self._transport.close()

    @contextlib.asynccontextmanager
    async def _open(self, path: str, query: Mapping[str, str]) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = [("User-Agent", "ktop"), ("Accept-Encoding", "gzip")]
        if authorization := await self._authorization():
            headers.append(("Authorization", authorization))
        # The user may have given the whole path, or only what comes before it.
        root = self._url.raw_path.rstrip("/").removesuffix(path)
        url = self._url.with_user(None).with_path(root + path, encoded=True, keep_query=True).extend_query(query)
        request = Request(method="GET", url=url, body=None, timeout=aiohttp.ClientTimeout(), headers=headers)
        async with await self._transport.send(request, certificate=None) as response:
            yield response

    async def _authorization(self) -> str:
        if self._gets_token:
            credential = await self._connection.credentials.get()
            if not credential.authorization.startswith("Bearer "):
                raise KtopError("the kubeconfig has no token to send")
            return credential.authorization
        if self._url.user or self._url.password:
            return basic_authorization(self._url.user or "", self._url.password or "")
        return ""
