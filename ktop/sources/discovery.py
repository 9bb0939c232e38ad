"""Which kinds the server offers, and at which version."""

import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import msgspec

from ktop.kube.kind import Kind
from ktop.kube.meta import Wire
from ktop.sources.connection import ApiError, Connection
from ktop.sources.decode import UNDECODABLE, decode

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
_STALE = "Stale"


class Resource(Wire):
    resource: str = ""
    name: str = ""

    @property
    def plural(self) -> str:
        """Aggregated discovery calls it `resource`, and the older documents call it `name`."""
        return self.resource or self.name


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


class Document(Wire):
    """An APIGroupDiscoveryList has `items`, an APIGroupList `groups`, and an APIResourceList `resources`."""

    kind: str = ""
    items: tuple[Group, ...] = ()
    groups: tuple[Group, ...] = ()
    resources: tuple[Resource, ...] = ()


VersionsByGroup = dict[str, list[Version]]


class Discovery:
    def __init__(self, connection: Connection, kinds: Iterable[Kind[Any]]) -> None:
        self._connection = connection
        self._wanted_groups = {kind.group for kind in kinds}
        self._etag = ""
        self._served: VersionsByGroup = {}
        self._silence = connection.timing.discovery_silence
        self.is_in_doubt = False
        """Whether the last answer left out a kind that was served before."""
        self.broken: list[str] = []
        """Aggregated APIs that are registered and do not answer."""

    async def refresh(self) -> None:
        answer = await self._read_groups()
        if not answer:
            self.is_in_doubt = False
            return
        document, etag = answer
        if document.kind == "APIGroupDiscoveryList":
            served = {group.metadata.name: list(group.versions) for group in document.items}
        elif document.kind == "APIGroupList":
            served = {group.name: await self._read_versions(group) for group in document.groups}
            # This ETag says nothing about the groups' own documents.
            etag = ""
        else:
            raise ApiError(0, "it does not answer as a Kubernetes API server")
        self._keep_resources_of_stale_versions(served)
        # A server that is starting may leave out what it has yet to load, so a loss is believed the second time.
        has_lost_kinds = bool(self._wanted_resources(self._served) - self._wanted_resources(served))
        self.is_in_doubt = has_lost_kinds and not self.is_in_doubt
        if not self.is_in_doubt:
            self._served, self._etag = served, etag
            self.broken = [name for group in served for name in self.broken_in(group)]

    async def _read_groups(self) -> tuple[Document, str] | None:
        """The document and its ETag, or None if it has not changed."""
        timing = self._connection.timing
        headers = {"Accept": _AGGREGATED, "If-None-Match": self._etag}
        silence, self._silence = self._silence, timing.discovery_silence
        began = time.monotonic()
        async with self._connection.open("/apis", headers=headers, silence=silence) as response:
            body = await response.read()
        # This request is also how a dead link is noticed, so a server that answered quickly gets less time next.
        self._silence = min(timing.connect + 2 * (time.monotonic() - began), timing.discovery_silence)
        if response.status == 304:
            return None
        return _parse(body), response.headers.get("ETag", "")

    async def _read_versions(self, group: Group) -> list[Version]:
        """A server without aggregated discovery has one document for each version of a group."""
        if group.name not in self._wanted_groups:
            return list(group.versions)
        return [await self._read_version(group.name, version.version) for version in group.versions]

    async def _read_version(self, group: str, version: str) -> Version:
        try:
            document = _parse(await self._connection.read(f"/apis/{group}/{version}"))
        except ApiError:
            document = Document()
        if document.kind != "APIResourceList":
            return Version(version=version, freshness=_STALE)
        return Version(version=version, resources=document.resources)

    def _keep_resources_of_stale_versions(self, served: VersionsByGroup) -> None:
        """A passing fault must not look like an uninstall."""
        for group, versions in served.items():
            known = {version.version: version.resources for version in self._served.get(group, ())}
            for index, version in enumerate(versions):
                if version.freshness == _STALE and not version.resources:
                    versions[index] = msgspec.structs.replace(version, resources=known.get(version.version, ()))

    def _wanted_resources(self, served: VersionsByGroup) -> set[tuple[str, str]]:
        return {
            (group, resource.plural)
            for group in self._wanted_groups
            for version in served.get(group, ())
            for resource in version.resources
        }

    def serves(self, group: str) -> bool:
        return group in self._served

    def broken_in(self, group: str) -> list[str]:
        """The versions of the group, such as batch/v1, whose discovery failed."""
        versions = self._served.get(group, ())
        return [f"{group}/{version.version}" for version in versions if version.freshness == _STALE]

    def root(self, group: str, plural: str, understood: tuple[str, ...] = ()) -> str | None:
        """Such as /apis/batch/v1, or None if it is not served."""
        if not group:
            return "/api/v1"
        offered = [
            version.version
            for version in self._served.get(group, ())
            if any(resource.plural == plural for resource in version.resources)
        ]
        usable = [version for version in understood if version in offered] or offered
        return f"/apis/{group}/{usable[0]}" if usable else None

    def path(self, kind: Kind[Any], namespace: str | None = None) -> str | None:
        """The kind's collection, or None if it is not served or is of no use in this cluster."""
        root = self.root(kind.group, kind.plural, kind.versions)
        if not root or (kind.only_with and not self.serves(kind.only_with)):
            return None
        namespace = kind.home or namespace
        if namespace and kind.namespaced:
            return f"{root}/namespaces/{quote(namespace, safe='')}/{kind.plural}"
        return f"{root}/{kind.plural}"


def _parse(body: bytes) -> Document:
    try:
        return decode(body, Document)
    except UNDECODABLE:
        return Document()
