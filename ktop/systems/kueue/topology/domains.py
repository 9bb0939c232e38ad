"""The free room in each domain of a topology.

Domains with the same room share one immutable `Domain`, which remembers what was worked out about it. So a thousand
idle nodes are counted once, and after a change only the domains above the changed nodes are counted again.

A domain's height is 0 for a leaf, and one more for each wider level. Above the widest is a single root.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from ktop.kube.meta import Record
from ktop.kube.quantity import Amounts
from ktop.systems.kueue.topology.assignment import PodsByLeaf
from ktop.systems.kueue.topology.pods import PodSize

_MAX_PARENTS = 5000


class Charge(Record):
    size: PodSize
    leaves: PodsByLeaf


Charges = tuple[Charge, ...]


class Domain:
    __slots__ = ("answers", "children", "free")

    def __init__(self, free: Amounts, children: Sequence["Domain"] = ()) -> None:
        self.free = free
        """Only a leaf has this."""
        self.children = children
        self.answers: dict[Hashable, Any] = {}
        """By question."""


Rows = list[list[Domain]]
"""The domains of each height, in the order of their label values."""


class Layout:
    """How the leaves that suit some pods nest. A domain goes by its height, and its index in that row."""

    def __init__(self, levels: tuple[str, ...], values_by_leaf: Mapping[str, tuple[str, ...]]) -> None:
        self.levels = levels
        self.leaves = sorted(values_by_leaf, key=values_by_leaf.__getitem__)
        self.index_of = {leaf: index for index, leaf in enumerate(self.leaves)}
        self.values = [[values_by_leaf[leaf] for leaf in self.leaves]]
        self.children: list[list[range]] = [[]]
        self.parents: list[list[int]] = []
        for _ in levels:
            self._add_row()

    def _add_row(self) -> None:
        values: list[tuple[str, ...]] = []
        children: list[range] = []
        parents: list[int] = []
        for parent, siblings in groupby(child[:-1] for child in self.values[-1]):
            first = len(parents)
            parents += [len(values) for _ in siblings]
            children.append(range(first, len(parents)))
            values.append(parent)
        self.values.append(values)
        self.children.append(children)
        self.parents.append(parents)

    def leaves_under(self, height: int, index: int) -> list[str]:
        first = last = index
        for children in self.children[height:0:-1]:
            first, last = children[first][0], children[last][-1]
        return self.leaves[first : last + 1]


class DomainPool:
    """Gives equal domains the same object."""

    def __init__(self) -> None:
        self._leaves: dict[frozenset[tuple[str, int]], Domain] = {}
        self._charged: dict[tuple[Domain, PodSize, int], Domain] = {}
        self._parents: dict[tuple[Domain, ...], Domain] = {}

    def leaf(self, free: Amounts) -> Domain:
        key = frozenset(free.items())
        if key not in self._leaves:
            self._leaves[key] = Domain(free)
        return self._leaves[key]

    def charged(self, leaf: Domain, size: PodSize, pods: int) -> Domain:
        after = self._charged.get((leaf, size, pods))
        if after is None:
            left = {resource: leaf.free.get(resource, 0) - amount * pods for resource, amount in size}
            after = self._charged[leaf, size, pods] = self.leaf({**leaf.free, **left})
        return after

    def parent(self, row: list[Domain], indexes: range) -> Domain:
        children = tuple(row[indexes.start : indexes.stop])
        parent = self._parents.get(children)
        if parent is None:
            # A long play makes ever new ones, and to forget them costs only the work that they shared.
            if len(self._parents) >= _MAX_PARENTS:
                self._parents.clear()
            parent = self._parents[children] = Domain({}, children)
        return parent


class DomainRoom:
    """What is free in the leaves of all topologies, at one moment."""

    def __init__(self, pool: DomainPool, leaves: dict[str, Domain]) -> None:
        self._pool = pool
        self._leaves = leaves
        self._rows: dict[Layout, Rows] = {}
        self._changed: dict[Layout, set[str]] = {}
        """The leaves that have changed since each layout's rows were asked for."""

    def copy(self) -> "DomainRoom":
        return DomainRoom(self._pool, dict(self._leaves))

    def take(self, charges: Iterable[Charge], sign: int = 1) -> None:
        """Like Kueue, it passes over a leaf that no longer has a node."""
        leaves, charged = self._leaves, self._pool.charged
        changed = []
        for charge in charges:
            for leaf, pods in charge.leaves:
                if leaf in leaves:
                    leaves[leaf] = charged(leaves[leaf], charge.size, sign * pods)
                    changed.append(leaf)
        for names in self._changed.values():
            names.update(changed)

    def give_back(self, charges: Iterable[Charge]) -> None:
        self.take(charges, sign=-1)

    def rows(self, layout: Layout) -> Rows:
        """They are valid until the room next changes."""
        if layout not in self._rows:
            self._rows[layout] = self._new_rows(layout)
            self._changed[layout] = set()
        elif self._changed[layout]:
            self._update_rows(layout)
        return self._rows[layout]

    def _new_rows(self, layout: Layout) -> Rows:
        rows = [[self._leaves[leaf] for leaf in layout.leaves]]
        for children in layout.children[1:]:
            rows.append([self._pool.parent(rows[-1], indexes) for indexes in children])
        return rows

    def _update_rows(self, layout: Layout) -> None:
        rows = self._rows[layout]
        changed = {layout.index_of[leaf] for leaf in self._changed[layout] if leaf in layout.index_of}
        self._changed[layout].clear()
        for index in changed:
            rows[0][index] = self._leaves[layout.leaves[index]]
        for height, parents in enumerate(layout.parents, 1):
            changed = {parents[index] for index in changed}
            for index in changed:
                rows[height][index] = self._pool.parent(rows[height - 1], layout.children[height][index])
