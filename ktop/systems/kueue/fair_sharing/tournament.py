"""The order in which Kueue tries the heads of a cohort tree under fair sharing."""

from collections.abc import Iterator, Mapping
from heapq import merge
from typing import NamedTuple

from ktop.systems.kueue.fair_sharing.shares import Share, share_of
from ktop.systems.kueue.objects import FlavorAmounts
from ktop.systems.kueue.quota import ResourceNode, Usage
from ktop.systems.kueue.workload_info import WorkloadInfo


class Entry(NamedTuple):
    head: WorkloadInfo
    extra: FlavorAmounts
    """What admitting it would add to the usage of the node that it stands for. Empty if it has no flavors."""


class _Standing(NamedTuple):
    """That of one child of a cohort, if the head that it puts forward were admitted. The lowest wins."""

    borrows_what_is_asked: bool
    share: Share
    rank: tuple[int, float, str]
    entry: Entry
    """As the cohort would put it forward in turn."""


def tournament(top: ResourceNode, entries: Mapping[ResourceNode, Entry], usage: Usage) -> Iterator[WorkloadInfo]:
    """`entries` has the head of each ClusterQueue. The caller may admit one head before it asks for the next."""
    return (entry.head for entry in _winners(top, entries, usage))


def _winners(node: ResourceNode, entries: Mapping[ResourceNode, Entry], usage: Usage) -> Iterator[Entry]:
    if node in entries:
        yield entries[node]
        return
    # Trying a head changes only the shares on its own path, and `merge` asks just that child for a new standing.
    contenders = [_standings(child, entries, usage) for child in node.children if child.children or child in entries]
    for standing in merge(*contenders):
        yield standing.entry


def _standings(node: ResourceNode, entries: Mapping[ResourceNode, Entry], usage: Usage) -> Iterator[_Standing]:
    for head, extra in _winners(node, entries, usage):
        yield _Standing(
            borrows_what_is_asked=any(amount and usage.borrows(node, key, amount) for key, amount in extra.items()),
            share=share_of(node, usage, extra),
            rank=head.rank,
            entry=Entry(head, usage.beyond_local_quota(node, extra)),
        )
