"""A waiting line in which jobs of one shape are refused together, so that a pass costs one test a shape."""

from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush, heapreplace
from itertools import count
from typing import Any, Generic, TypeVar

W = TypeVar("W")


class WaitingLine(Generic[W]):
    def __init__(self) -> None:
        self._by_shape: dict[Hashable, list[tuple[Any, int, W]]] = {}
        self._untried: list[tuple[Any, int, Hashable]] = []
        self._serial = count()

    def add(self, shape: Hashable, rank: Any, waiter: W) -> None:
        """It is first tried after the next `reopen`."""
        heappush(self._by_shape.setdefault(shape, []), (rank, next(self._serial), waiter))

    def reopen(self) -> None:
        self._untried = [(*alike[0][:2], shape) for shape, alike in self._by_shape.items()]
        heapify(self._untried)

    @property
    def head(self) -> W | None:
        return self._by_shape[self._untried[0][2]][0][2] if self._untried else None

    def park(self) -> None:
        """Passes over the head and all that are like it."""
        heappop(self._untried)

    def pop(self) -> None:
        shape = self._untried[0][2]
        alike = self._by_shape[shape]
        heappop(alike)
        if alike:
            heapreplace(self._untried, (*alike[0][:2], shape))
        else:
            heappop(self._untried)
            del self._by_shape[shape]

    def __iter__(self) -> Iterator[W]:
        return (entry[2] for alike in self._by_shape.values() for entry in alike)
