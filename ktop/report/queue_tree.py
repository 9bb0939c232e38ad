"""The queues laid out as a tree, one row for each."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ktop.model.queues import Queue, QueueKey


class QueueRow(NamedTuple):
    key: QueueKey
    stem: str
    """The lines of the tree to its left."""
    is_open: bool | None
    """None when it has nothing beneath it that is worth a marker."""


class QueueTree:
    def __init__(
        self, queues: Mapping[QueueKey, Queue], systems: Sequence[str], toggled: Container[Hashable], open_all: bool
    ) -> None:
        self._toggled = toggled
        self._open_all = open_all
        self._tops: list[Queue] = []
        self._children: dict[QueueKey, list[Queue]] = defaultdict(list)

        def order(queue: Queue) -> tuple[int, str, str]:
            return systems.index(queue.key.system), queue.key.title, queue.key.kind

        # A queue that stands for the whole cluster says nothing, and gets a row only when it has stopped.
        for queue in sorted(queues.values(), key=order):
            if queue.is_whole_cluster and not queue.state:
                continue
            parent = queues.get(queue.parent) if queue.parent else None
            if parent and not parent.is_whole_cluster:
                self._children[parent.key].append(queue)
            else:
                self._tops.append(queue)

    def rows(self) -> list[QueueRow]:
        return [row for top in self._tops for row in self._rows_from(top, stem="", indent="  ")]

    def _rows_from(self, queue: Queue, stem: str, indent: str) -> Iterator[QueueRow]:
        children = self._children[queue.key]
        # Local queues have no room of their own, so they stay folded unless one has stopped.
        starts_open = self._open_all or any(child.state or not child.is_local for child in children)
        is_open = starts_open != (queue.key in self._toggled)
        has_marker = bool(children) and (is_open or starts_open)
        yield QueueRow(queue.key, stem, is_open if has_marker else None)
        if not is_open:
            return
        for child in children:
            if child is children[-1]:
                yield from self._rows_from(child, stem=f"{indent}└ ", indent=f"{indent}  ")
            else:
                yield from self._rows_from(child, stem=f"{indent}├ ", indent=f"{indent}│ ")
