"""The queues of one node pool, as the tree that its scheduler sees."""

from collections import defaultdict
from functools import cached_property

from ktop.model.store import Store
from ktop.systems.kai.queue import QUEUES

TOP = ""
"""Stands for the parent of the queues that have none."""


class Tree:
    def __init__(self, store: Store, pool: str) -> None:
        in_order = sorted(store.all(QUEUES), key=lambda queue: queue.meta.name)
        self.queues = {queue.meta.name: queue for queue in in_order if queue.pool == pool and queue.meta.name != TOP}
        self.paths: dict[str, list[str]] = {}
        """Each queue with those above it, nearest first. KAI drops one whose path does not reach the top."""
        self.children: defaultdict[str, list[str]] = defaultdict(list)
        for name, queue in self.queues.items():
            path = self.ancestry(name)
            if self.queues[path[-1]].parent == TOP:
                self.paths[name] = path
                self.children[queue.parent].append(name)

    def ancestry(self, name: str) -> list[str]:
        """It ends early at a parent that is missing or circular."""
        path = [name]
        while (parent := self.queues[path[-1]].parent) in self.queues and parent not in path:
            path.append(parent)
        return path

    @cached_property
    def leaves(self) -> list[str]:
        return [name for name in self.paths if self.takes_jobs(name)]

    def takes_jobs(self, name: str) -> bool:
        return name in self.paths and not self.children.get(name)

    def rivals(self, first: str, second: str) -> tuple[str, str]:
        """For two different leaves, the siblings at which their paths part."""
        pairs = zip(reversed(self.paths[first]), reversed(self.paths[second]), strict=False)
        return next(pair for pair in pairs if pair[0] != pair[1])
