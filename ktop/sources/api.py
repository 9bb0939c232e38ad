"""Single requests: reviews of rights, one object, logs, and the only writes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any
from urllib.parse import quote

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.event import EventObject
from ktop.kube.kind import Kind
from ktop.kube.requests import Address, Poll, Write
from ktop.sources.connection import ApiError, Connection
from ktop.sources.decode import Decoder, Page, decode, shallow
from ktop.sources.discovery import Discovery
from ktop.sources.metadata import list_metadata
from ktop.sources.stream import Change, Delete, Prune, key_of

_LONGEST_LOG_LINE = 16 << 10
_LARGEST_LOG_TAIL = 1 << 20
_METHODS = {"patch": "PATCH", "delete": "DELETE", "create": "POST"}


def _parsed(answer: bytes) -> dict[str, Any]:
    try:
        return decode(answer, dict[str, Any])
    except msgspec.DecodeError:
        raise ApiError(0, "the answer was not JSON") from None


class Api:
    def __init__(self, connection: Connection, discovery: Discovery, decoder: Decoder) -> None:
        self._connection = connection
        self._discovery = discovery
        self._decoder = decoder
        self.username = ""

    @property
    def identity(self) -> tuple[str, str, list[str]]:
        """The server, its name for the user, and its aggregated APIs that do not answer."""
        return str(self._connection.url), self.username, self._discovery.broken

    def serves(self, group: str) -> bool:
        return self._discovery.serves(group)

    async def close(self) -> None:
        await self._connection.reset()

    def _path(self, address: Address) -> str:
        if not (root := self._discovery.root(address.group, address.plural)):
            raise ApiError(404, f"the cluster does not serve {address.plural}.{address.group}")
        scope = f"/namespaces/{quote(address.namespace, safe='')}" if address.namespace else ""
        return f"{root}{scope}/{address.plural}/{quote(address.name, safe='')}".rstrip("/")

    async def _json(self, path: str, **options: Any) -> dict[str, Any]:
        return _parsed(await self._connection.read(path, **options))

    async def _review(self, group: str, kind: str, spec: dict[str, Any] | None = None) -> dict[str, Any]:
        """Reviews are questions: the server stores nothing."""
        body = {"apiVersion": f"{group}/v1", "kind": kind} | ({"spec": spec} if spec else {})
        reply = await self._json(f"/apis/{group}/v1/{kind.lower()}s", method="POST", body=body)
        return dict(reply.get("status") or {})

    async def learn_username(self) -> None:
        with contextlib.suppress(ApiError):
            status = await self._review("authentication.k8s.io", "SelfSubjectReview")
            self.username = str(status.get("userInfo", {}).get("username", ""))

    async def may(self, verb: str, address: Address, subresource: str = "") -> bool:
        attributes = {
            "verb": verb,
            "group": address.group,
            "resource": address.plural,
            "subresource": subresource,
            "namespace": address.namespace,
            "name": address.name,
        }
        status = await self._review(
            "authorization.k8s.io", "SelfSubjectAccessReview", {"resourceAttributes": attributes}
        )
        return bool(status.get("allowed"))

    async def namespaces_with(self, name: str, kinds: Iterable[Kind[Any]]) -> set[str]:
        """The namespaces that hold an object of this name. Raises if a read fails, since the set may then be short."""
        paths = [path for kind in kinds if (path := self._discovery.path(kind))]
        query: dict[str, str | int] = {"fieldSelector": f"metadata.name={name}"}
        found = await asyncio.gather(*(list_metadata(self._connection, path, query) for path in paths))
        return {item.metadata.namespace for items in found for item in items or ()}

    async def poll(self, poll: Poll) -> list[Change]:
        """What is not served, permitted or answering is simply absent."""
        kind = poll.kind
        try:
            path = self._path(Address(kind.group, poll.plural, poll.namespace, poll.name))
            if poll.subresource:
                reply = await self._json(f"{path}/{poll.subresource}", query={"limit": 100_000})
                reply["metadata"] = {"namespace": poll.namespace, "name": poll.name}
                return [self._decoder.change(kind, msgspec.Raw(msgspec.json.encode(reply)))]
            page = self._decoder.page(kind, await self._connection.read(path))
            changes = [self._decoder.change(kind, item) for item in page.items or ()]
        except (KtopError, msgspec.DecodeError):
            changes = []
        if poll.subresource:
            return [Delete(kind, poll.namespace, poll.name)]
        return [*changes, Prune(kind, poll.namespace, set(map(key_of, changes)))]

    async def get(self, address: Address) -> dict[str, Any]:
        """Cut to a depth that can also be written out as YAML."""
        return _parsed(shallow(await self._connection.read(self._path(address))))

    async def events(self, address: Address) -> list[EventObject]:
        about = f"involvedObject.uid={address.uid}" if address.uid else f"involvedObject.name={address.name}"
        reply = await self._json(self._path(Address("", "events", address.namespace)), query={"fieldSelector": about})
        return decode(msgspec.json.encode(reply), Page[EventObject]).items or []

    async def logs(self, pod: Address, container: str, previous: bool, tail: int) -> AsyncIterator[list[str]]:
        query: dict[str, str | int] = {
            "container": container,
            "tailLines": tail,
            "previous" if previous else "follow": "true",
        }
        async with self._connection.open(
            f"{self._path(pod)}/log", query, headers={"Accept": "*/*"}, silence=0
        ) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                rest = rest[-_LONGEST_LOG_LINE:]
                yield [line[:_LONGEST_LOG_LINE].decode(errors="replace") for line in lines[-tail:]]
            if rest:
                yield [rest.decode(errors="replace")]

    async def log_tail(self, pod: Address, container: str, previous: bool, lines: int) -> str:
        """`limitBytes` would cut off the newest lines, so the size is bounded here."""
        query: dict[str, str | int] = {"container": container, "tailLines": lines, "previous": str(previous).lower()}
        text = bytearray()
        async with self._connection.open(
            f"{self._path(pod)}/log", query, headers={"Accept": "*/*"}, wait_if_throttled=False
        ) as response:
            async for chunk in response.content.iter_any():
                text += chunk
                if len(text) > _LARGEST_LOG_TAIL:
                    raise ApiError(0, "its last lines are over 1 MiB")
        return text.decode(errors="replace")

    async def dry_run(self, collection: Address, manifest: dict[str, Any], strict: bool) -> dict[str, Any]:
        """The object as the server would create it, after defaults and webhooks. Nothing is stored."""
        query = {"dryRun": "All", "fieldValidation": "Strict" if strict else "Ignore"}
        return await self._json(self._path(collection), query=query, method="POST", body=manifest)

    async def write(self, write: Write) -> None:
        """Refused unless the subject is still the object that the user saw."""
        subject, body = write.subject, write.body
        if (await self.get(subject)).get("metadata", {}).get("uid") != subject.uid:
            raise ApiError(409, f"{subject.name} was replaced by another object of that name; nothing was changed")
        headers = {}
        if write.verb == "patch":
            headers["Content-Type"] = "application/merge-patch+json"
            body = {**body, "metadata": {**body.get("metadata", {}), "uid": subject.uid}}
        elif write.verb == "delete":
            body = {"preconditions": {"uid": subject.uid}, "propagationPolicy": "Background"}
        await self._connection.read(self._path(write.address), method=_METHODS[write.verb], body=body, headers=headers)
