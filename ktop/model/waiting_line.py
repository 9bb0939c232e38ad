"""A waiting line in which jobs of one shape are refused together, so that a pass costs one test for each shape."""

from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush, heapreplace
from typing import Any, Generic, TypeVar

from msgspec import Struct

W = TypeVar("W")


class _Entry(Struct, order=True, gc=False):
    rank: Any
    serial: int
    """Breaks ties by order of arrival, so that the fields after it are never compared."""
    shape: Hashable
    waiter: Any


class WaitingLine(Generic[W]):
    """A pass begins with `reopen`, and then calls `pop` or `park` for each `head` until there is none."""

    def __init__(self) -> None:
        self._by_shape: dict[Hashable, list[_Entry]] = {}
        """A heap of the waiters of each shape."""
        self._untried: list[_Entry] = []
        """A heap of the first waiter of each shape that this pass has not parked."""
        self._firsts: list[_Entry] | None = None
        """That heap as the last pass began, unless a waiter has since come or gone."""
        self.additions = 0
        """How many waiters have ever joined it."""

    def add(self, shape: Hashable, rank: Any, waiter: W) -> None:
        """The lowest rank goes first. The waiter is first tried after the next `reopen`."""
        entry = self._new_entry(shape, rank, waiter)
        heappush(self._by_shape.setdefault(shape, []), entry)

    def add_to_this_pass(self, rank: Any, waiter: W) -> None:
        """It is tried in the pass that is under way, and shares its refusals with no other waiter."""
        entry = self._new_entry(object(), rank, waiter)
        self._by_shape[entry.shape] = [entry]
        heappush(self._untried, entry)

    def _new_entry(self, shape: Hashable, rank: Any, waiter: W) -> _Entry:
        self._firsts = None
        self.additions += 1
        return _Entry(rank, self.additions, shape, waiter)

    def reopen(self) -> None:
        if self._firsts is None:
            self._firsts = [alike[0] for alike in self._by_shape.values()]
            heapify(self._firsts)
        self._untried = self._firsts.copy()

    @property
    def head(self) -> W | None:
        if not self._untried:
            return None
        alike = self._by_shape[self._untried[0].shape]
        waiter: W = alike[0].waiter
        return waiter

    def park(self) -> None:
        """Passes over the head and all of its shape, until the next `reopen`."""
        heappop(self._untried)

    def pop(self) -> None:
        """Takes the head out of the line for good."""
        self._firsts = None
        shape = self._untried[0].shape
        alike = self._by_shape[shape]
        heappop(alike)
        if alike:
            heapreplace(self._untried, alike[0])
        else:
            heappop(self._untried)
            del self._by_shape[shape]

    def park_all(self) -> None:
        self._untried = []

    def pop_all_of(self, shape: Hashable) -> list[W]:
        """Takes them out of the line for good, and ends the pass."""
        self._firsts, self._untried = None, []
        return [entry.waiter for entry in self._by_shape.pop(shape)]

    def one_of_each_shape(self) -> list[W]:
        """The first of each, parked or not."""
        return [alike[0].waiter for alike in self._by_shape.values()]

    def __iter__(self) -> Iterator[W]:
        """All the waiters, parked or not, in no particular order."""
        return (entry.waiter for alike in self._by_shape.values() for entry in alike)
