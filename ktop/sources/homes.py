"""Finds a controller's configuration when it is not installed in the usual namespace. Only names are fetched."""

import asyncio
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind, Whereabouts
from ktop.sources.connection import Connection
from ktop.sources.metadata import list_metadata

_PATIENCE_SECONDS = 3


class Home(NamedTuple):
    namespace: str
    name: str

    def path(self, root: str, kind: Kind[Any]) -> str:
        """It selects the one object, since the namespace may be shared with much else."""
        selector = urlencode({"fieldSelector": f"metadata.name={self.name}"})
        return f"{_collection_in(self.namespace, root, kind)}?{selector}"


class Search(NamedTuple):
    home: Home | None = None
    """None if the object is in the kind's own home, or was not found."""
    has_failed: bool = False


async def find_home(connection: Connection, root: str, kind: Kind[Any]) -> Search:
    assert kind.whereabouts, "only a kind with whereabouts is searched for"
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            homes = await _candidates(connection, root, kind, kind.whereabouts)
    except (KtopError, TimeoutError):
        return Search(has_failed=True)
    if not homes or any(home.namespace == kind.home for home in homes):
        return Search()
    return Search(min(homes))


async def _candidates(connection: Connection, root: str, kind: Kind[Any], whereabouts: Whereabouts) -> list[Home]:
    everywhere = f"{root}/{kind.plural}"
    by_name = {"fieldSelector": f"metadata.name={whereabouts.usual_name}"}
    labelled = await _list_names(connection, everywhere, {"labelSelector": whereabouts.label_selector})
    if labelled is not None:
        homes = [home for home in labelled if whereabouts.name_part in home.name]
        return homes or await _list_names(connection, everywhere, by_name) or []
    for namespace in whereabouts.other_homes:
        if named := await _list_names(connection, _collection_in(namespace, root, kind), by_name):
            return named
    return []


async def _list_names(connection: Connection, path: str, selector: dict[str, str]) -> list[Home] | None:
    """None if the user may not list there."""
    # Version 0 lets the API server answer from its cache, without reading every object from etcd.
    items = await list_metadata(connection, path, {**selector, "resourceVersion": "0"}, wait_if_throttled=False)
    if items is None:
        return None
    return [Home(str(item.metadata.namespace), str(item.metadata.name)) for item in items]


def _collection_in(namespace: str, root: str, kind: Kind[Any]) -> str:
    return f"{root}/namespaces/{quote(namespace, safe='')}/{kind.plural}"
