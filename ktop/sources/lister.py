"""Reads every object of one collection, page by page or from the API server's cache."""

import asyncio
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ktop.kube.kind import Kind
from ktop.sources.connection import Connection
from ktop.sources.decode import Decoder, ListMeta, Page
from ktop.sources.list_reader import PART_BYTES, ListReader
from ktop.sources.stream import Sink, key_of

PAGE_SIZE = 500
# Fewer are not worth starting again for, and more might not be read within the minute that the server allows.
COUNTS_FOR_THE_CACHE = range(2_000, 60_000)
_ITEMS_BETWEEN_PAUSES = 50


@dataclass
class Listing:
    keys: set[tuple[str, str]] = field(default_factory=set)
    """The namespace and name of each object."""
    version: str = ""


class Lister:
    def __init__(self, connection: Connection, decoder: Decoder, kind: Kind[Any], path: str, sink: Sink) -> None:
        self._connection = connection
        self._decoder = decoder
        self._kind = kind
        self._path = path
        self._sink = sink
        self.may_ask_the_cache = False
        """Only for a first list that a watch follows, as in client-go. The watch makes up for a cache that lags."""

    async def list(self, wait_if_throttled: bool) -> Listing:
        """Passes each object to the sink as it comes."""
        listing, is_first_page = Listing(), True
        request = asyncio.create_task(self._download_page("", wait_if_throttled))
        try:
            while True:
                has_asked_for_more = False
                for part in self._parts_of(await request):
                    if is_first_page and self._is_for_the_cache(part.metadata):
                        return await self._list_from_cache()
                    if part.metadata.token and not has_asked_for_more:
                        # The server prepares the next page while this one is read.
                        request = asyncio.create_task(self._download_page(part.metadata.token, wait_if_throttled))
                        has_asked_for_more = True
                    await self._apply(part, listing)
                if not has_asked_for_more:
                    self.may_ask_the_cache = False
                    return listing
                is_first_page = False
        finally:
            request.cancel()

    def _query(self, parameters: dict[str, str | int]) -> dict[str, str | int]:
        return parameters | {"fieldSelector": self._decoder.field_selector(self._kind)}

    async def _download_page(self, token: str, wait_if_throttled: bool) -> deque[bytes]:
        query = self._query({"limit": PAGE_SIZE, "continue": token})
        async with self._connection.open(self._path, query, wait_if_throttled=wait_if_throttled) as response:
            return deque([chunk async for chunk in response.content.iter_any()])

    def _parts_of(self, chunks: deque[bytes]) -> Iterator[Page[Any]]:
        reader = ListReader(self._decoder, self._kind)
        while chunks:
            yield from reader.read(chunks.popleft())
        yield reader.rest()

    def _is_for_the_cache(self, first_page: ListMeta) -> bool:
        """Most servers decode each page from etcd, which for a custom resource is four times the work.

        Pods gain little and are by far the largest answer, and a slow link is what limits a distant server.
        """
        is_worth_it = bool(self._kind.group) and first_page.remaining_item_count in COUNTS_FOR_THE_CACHE
        return is_worth_it and self._connection.is_nearby and self.may_ask_the_cache

    async def _list_from_cache(self) -> Listing:
        """In one answer. It names no version: the cache of a kind that seldom changes may never reach the latest."""
        self.may_ask_the_cache = False
        listing, reader = Listing(), ListReader(self._decoder, self._kind)
        query = self._query({"resourceVersion": "0"})
        async with self._connection.open(self._path, query, wait_if_throttled=False) as response:
            async for chunk in response.content.iter_chunked(PART_BYTES):
                for part in reader.read(chunk):
                    await self._apply(part, listing)
        await self._apply(reader.rest(), listing)
        return listing

    async def _apply(self, part: Page[Any], listing: Listing) -> None:
        listing.version = part.metadata.resource_version
        items = part.items or []
        for start in range(0, len(items), _ITEMS_BETWEEN_PAUSES):
            await asyncio.sleep(0)
            batch = items[start : start + _ITEMS_BETWEEN_PAUSES]
            changes = [self._decoder.change(self._kind, item) for item in batch]
            listing.keys.update(map(key_of, changes))
            self._sink(changes)
