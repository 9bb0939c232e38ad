"""Which kinds the server offers, and at which version."""

import contextlib
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import msgspec

from ktop.kube.kind import Kind
from ktop.kube.meta import Wire
from ktop.sources.connection import ApiError, Connection
from ktop.sources.decode import decode

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


class Resource(Wire):
    resource: str = ""
    name: str = ""


class Version(Wire):
    version: str = ""
    resources: tuple[Resource, ...] = ()
    freshness: str = ""


class GroupName(Wire):
    name: str = ""


class Group(Wire):
    name: str = ""
    metadata: GroupName = msgspec.field(default_factory=GroupName)
    versions: tuple[Version, ...] = ()


class Groups(Wire):
    kind: str = ""
    items: tuple[Group, ...] = ()
    groups: tuple[Group, ...] = ()


class Discovery:
    def __init__(self, connection: Connection, kinds: Iterable[Kind[Any]]) -> None:
        self._connection = connection
        self._wanted = {kind.group for kind in kinds}
        self._etag = ""
        self._served: dict[str, list[Version]] = {}
        self.is_in_doubt = False
        self.broken: list[str] = []
        """Aggregated APIs that are registered and do not answer."""

    async def refresh(self) -> None:
        headers = {"Accept": _AGGREGATED, "If-None-Match": self._etag}
        async with self._connection.open("/apis", headers=headers, silence=self._connection.timing.connect) as response:
            if response.status == 304:
                self.is_in_doubt = False
                return
            body, etag = await response.read(), response.headers.get("ETag", "")
        try:
            found = decode(body, Groups)
        except msgspec.DecodeError:
            found = Groups()
        if found.kind == "APIGroupDiscoveryList":
            served = {group.metadata.name: list(group.versions) for group in found.items}
        elif found.kind == "APIGroupList":
            served = {g.name: [await self._legacy(g.name, v.version) for v in g.versions] for g in found.groups}
        else:
            raise ApiError(0, "it does not answer as a Kubernetes API server")
        # A server that is starting may leave out what it has yet to load, so a loss is believed the second time.
        self.is_in_doubt = not self.is_in_doubt and not self._in_use(self._served) <= self._in_use(served)
        if self.is_in_doubt:
            return
        self.broken = [f"{g}/{v.version}" for g, versions in served.items() for v in versions if v.freshness == "Stale"]
        self._served, self._etag = served, etag

    def _in_use(self, served: dict[str, list[Version]]) -> set[tuple[str, str]]:
        return {
            (group, resource.resource or resource.name)
            for group in self._wanted
            for version in served.get(group, ())
            for resource in version.resources
        }

    async def _legacy(self, group: str, version: str) -> Version:
        if group not in self._wanted:
            return Version(version)
        with contextlib.suppress(ApiError, msgspec.DecodeError):
            return Version(version, decode(await self._connection.read(f"/apis/{group}/{version}"), Version).resources)
        # A passing fault must not look like an uninstall.
        before = (v.resources for v in self._served.get(group, ()) if v.version == version)
        return Version(version, next(before, ()), "Stale")

    def serves(self, group: str) -> bool:
        return group in self._served

    def root(self, group: str, plural: str, understood: tuple[str, ...] = ()) -> str | None:
        """Such as /apis/batch/v1, or None if it is not served."""
        if not group:
            return "/api/v1"
        offered = [
            version.version
            for version in self._served.get(group, ())
            if any(plural in (r.resource, r.name) for r in version.resources)
        ]
        usable = [version for version in understood if version in offered] or offered
        return f"/apis/{group}/{usable[0]}" if usable else None

    def path(self, kind: Kind[Any], namespace: str | None = None) -> str | None:
        root = self.root(kind.group, kind.plural, kind.versions)
        if not root or (kind.only_with and not self.serves(kind.only_with)):
            return None
        namespace = quote(kind.home or namespace or "", safe="")
        scope = f"/namespaces/{namespace}" if namespace and kind.namespaced else ""
        return f"{root}{scope}/{kind.plural}"
