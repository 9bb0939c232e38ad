"""What a waiter is short of now and who holds that, which stays the same while only waiters come and go."""

from ktop.kube.meta import Record
from ktop.model.findings import FewerPods
from ktop.model.holders import Holders
from ktop.model.reasons import QuotaInUse, Shortage
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.fair_sharing.notes import FairNotes
from ktop.systems.kueue.holders import HolderFinder
from ktop.systems.kueue.shortages import fewer_pods, shortages
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload_info import WorkloadInfo


class Lack(Record):
    shortfall: tuple[Shortage, ...] = ()
    holders: Holders = Holders()
    reason: QuotaInUse = QuotaInUse()
    fewer_pods: FewerPods | None = None
    """As far as quota goes."""


class LackOfQuota:
    def __init__(self, snapshot: Snapshot, usage: PresentUsage, fair_notes: FairNotes) -> None:
        self._usage = usage
        self._fair_notes = fair_notes
        self._holder_finder = HolderFinder(snapshot, usage)
        holdings = [(each.job, each.cluster_queue, each.usage, each.is_evicted) for each in usage.holders]
        inputs = snapshot.tree.terms, snapshot.fairness.strategies, holdings, snapshot.staying
        self._by_demand: dict[Demand, Lack] = snapshot.context.kept.table("lack of quota", inputs)

    def of(self, waiter: WorkloadInfo) -> Lack:
        demand = waiter.need.for_quota
        lack = self._by_demand.get(demand)
        if lack is None:
            lack = self._by_demand[demand] = self._new(waiter, demand)
        return lack

    def _new(self, waiter: WorkloadInfo, demand: Demand) -> Lack:
        room = self._usage.room_in(waiter.cluster_queue)
        shortfall = shortages(demand, room)
        return Lack(
            shortfall=shortfall,
            holders=self._holder_finder.holders(waiter.cluster_queue, shortfall) if shortfall else Holders(),
            reason=QuotaInUse(note=self._fair_notes.on_shortfall(waiter, shortfall)),
            fewer_pods=fewer_pods(demand, room),
        )
