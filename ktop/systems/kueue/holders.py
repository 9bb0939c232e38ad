"""Who holds the quota that a waiting Workload is short of."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from ktop.model.holders import Holders, Holding, Ranking
from ktop.model.reasons import Shortage
from ktop.model.system import UNSEEN
from ktop.systems.kueue.objects import FlavorResource
from ktop.systems.kueue.quota import Usage
from ktop.systems.kueue.shortages import keys_of
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload_info import WorkloadInfo

_flavor_and_resource = attrgetter("flavor", "resource")


class _Contention(NamedTuple):
    """Whose use leaves a queue short. Queues that are short only of shared quota have the same holders."""

    shared: frozenset[FlavorResource]
    """Here it is everyone who uses the quota that the cohort shares."""
    own: frozenset[FlavorResource]
    """Here it is the Workloads of `own_queue`, and they are not among the former."""
    own_queue: str


class HolderFinder:
    def __init__(self, snapshot: Snapshot, usage: PresentUsage) -> None:
        self._snapshot = snapshot
        self._nodes = snapshot.tree.nodes
        self._usage = usage
        self._rankings: dict[frozenset[FlavorResource], tuple[Ranking, bool]] = {}
        self._ranked: dict[_Contention, Holders] = {}
        self._by_queue_and_shortage: dict[object, Holders] = {}

    def holders(self, cluster_queue: str, shortfall: Sequence[Shortage]) -> Holders:
        key = cluster_queue, *map(_flavor_and_resource, shortfall)
        if key not in self._by_queue_and_shortage:
            self._by_queue_and_shortage[key] = self._holders_in(self._contention(cluster_queue, keys_of(shortfall)))
        return self._by_queue_and_shortage[key]

    def _holders_in(self, contention: _Contention) -> Holders:
        if contention not in self._ranked:
            ranking, is_some_unseen = self._ranking_of(contention.shared)
            own = list(self._holdings(contention.own_queue, contention.own)) if contention.own else []
            seen = [holding for holding in own if holding.uid != UNSEEN]
            self._ranked[contention] = ranking.holders(more=seen, unseen=is_some_unseen or len(seen) < len(own))
        return self._ranked[contention]

    def _ranking_of(self, shared: frozenset[FlavorResource]) -> tuple[Ranking, bool]:
        """With whether some of that quota is held by work that cannot be read."""
        if shared not in self._rankings:
            holdings = list(self._shared_holdings(shared))
            seen = [holding for holding in holdings if holding.uid != UNSEEN]
            self._rankings[shared] = Ranking(seen), len(seen) < len(holdings)
        return self._rankings[shared]

    def _contention(self, cluster_queue: str, short: frozenset[FlavorResource]) -> _Contention:
        node = self._nodes[cluster_queue]
        if_alone = Usage()
        if_alone.add(node, [(key, self._usage.of(node, key)) for key in short])
        shared, own = set(), set()
        for key in short:
            others_take_room = if_alone.available(node, key) > self._usage.available(node, key)
            if others_take_room:
                shared.add(key)
            is_counted_as_shared = others_take_room and self._usage.exceeds_local_quota(node, key)
            if self._usage.of(node, key) and not is_counted_as_shared:
                own.add(key)
        return _Contention(frozenset(shared), frozenset(own), own_queue=cluster_queue if own else "")

    def _shared_holdings(self, shared: frozenset[FlavorResource]) -> Iterator[Holding]:
        for name, node in self._nodes.items():
            if keys := {key for key in shared if self._usage.exceeds_local_quota(node, key)}:
                yield from self._holdings(name, keys)

    def _holdings(self, cluster_queue: str, keys: Collection[FlavorResource]) -> Iterator[Holding]:
        for holder in self._holders_by_queue[cluster_queue]:
            stays = self._snapshot.stays(holder.job) and not holder.is_evicted
            for key, amount in holder.usage:
                if key in keys:
                    yield Holding(holder.job, key.resource, amount, stays)

    @cached_property
    def _holders_by_queue(self) -> dict[str, list[WorkloadInfo]]:
        by_queue: dict[str, list[WorkloadInfo]] = {name: [] for name in self._nodes}
        for holder in self._usage.holders:
            by_queue[holder.cluster_queue].append(holder)
        return by_queue
