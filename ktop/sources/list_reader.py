"""Decodes the answer to a list in small parts, as it arrives.

Decoding holds the interpreter, so the size of a part bounds how long a key waits. Finding where an item ends would take
a second parser. Instead, a cut is made before text that looks like the start of the first item, and the decoder
checks it: a cut anywhere but between two items leaves brackets open.
"""

import re
from collections.abc import Iterator
from typing import Any

from ktop.kube.kind import Kind
from ktop.sources.decode import Decoder, NotAListError, Page

PART_BYTES = 128 << 10
# Items of a built-in kind begin with their metadata, and others with their API version and kind.
_START = re.compile(rb'(?P<list>.{0,4096}?"items":\[)(?P<item>\{[^{]{0,400}"metadata":\{)', re.DOTALL)


class ListReader:
    def __init__(self, decoder: Decoder, kind: Kind[Any]) -> None:
        self._decoder = decoder
        self._kind = kind
        self._unread = bytearray()
        """The answer so far, without the items that have been read."""
        self._can_cut = True

    def read(self, chunk: bytes) -> Iterator[Page[Any]]:
        """Each part has the list's metadata if that comes before its items."""
        self._unread += chunk
        while self._can_cut and len(self._unread) > PART_BYTES and (part := self._cut()):
            yield part

    def rest(self) -> Page[Any]:
        """Raises NotAListError unless the answer was a whole list."""
        return self._decoder.page(self._kind, bytes(self._unread))

    def _cut(self) -> Page[Any] | None:
        start = _START.match(self._unread)
        if not start:
            self._can_cut = False
            return None
        first_item = start.end("list")
        comma = self._unread.find(b"," + start["item"], first_item + PART_BYTES)
        if comma < 0:
            return None
        try:
            part = self._decoder.page(self._kind, bytes(self._unread[:comma]) + b"]}")
        except NotAListError:
            self._can_cut = False
            return None
        # The start of the list moves up, because a bytearray drops bytes from its front at no cost.
        self._unread[: comma + 1] = start["list"]
        return part
