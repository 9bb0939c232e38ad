"""What the nodes of a topology mean for a waiting Workload: why it finds no room, and whether it ever could."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.model.devices.classes import device_classes
from ktop.model.doubts import CannotRead, Contradicted, NodesStarting, NotModelled
from ktop.model.findings import FewerPods, Finding, Verdict, Witness
from ktop.model.holders import Holders
from ktop.model.node_changes import may_add_nodes
from ktop.model.reasons import Shortage
from ktop.systems.kueue.demand import MINIMUM_SIZE, Demand, Flavors
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.reported import reported_no_domain
from ktop.systems.kueue.shortages import Room, fewer_pods, flavor_choices, shortages
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.topology.domains import DomainRoom
from ktop.systems.kueue.topology.facts import DomainFacts, When, misfit_facts
from ktop.systems.kueue.topology.gang import Gangs
from ktop.systems.kueue.topology.placing import fits, fits_in_some_order, most_slices
from ktop.systems.kueue.topology.tree_nodes import TreeNodes
from ktop.systems.kueue.topology.wording import LOST_NODE, UNCHARGED_RESOURCE, NoDomain
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import Workload
from ktop.systems.kueue.workload_info import WorkloadInfo

_MAX_CHOICES = 64


class TopologyFindings:
    def __init__(self, snapshot: Snapshot, usage: PresentUsage, nodes: TreeNodes) -> None:
        self._snapshot = snapshot
        self._usage = usage
        self._nodes = nodes
        self._occupancy = nodes.occupancy
        self.last_change = nodes.occupancy.last_change
        self._misfits: dict[tuple[Gangs, When], tuple[NoDomain, Holders]] = {}
        self._present_choices: dict[Demand, list[Flavors]] = {}
        self._lost_a_node: dict[str, bool] = {}
        self._never: dict[Demand, Finding | None] = {}

    def never(self, waiter: WorkloadInfo, workload: Workload) -> Finding | None:
        """None if empty nodes would take it, in some flavors whose quota could hold it."""
        if not waiter.demand.placed_flavors:
            return None
        if waiter.demand not in self._never:
            self._never[waiter.demand] = self._never_of(waiter)
        finding = self._never[waiter.demand]
        if not finding or finding.doubt:
            return finding
        if self._rests_on_an_uncharged_resource(finding, waiter.demand) and not reported_no_domain(workload):
            return finding.doubted(NotModelled(UNCHARGED_RESOURCE))
        growth = may_add_nodes(self._snapshot.store, self._snapshot.context.all_jobs[waiter.job])
        return finding.doubted(growth) if growth else finding

    def _never_of(self, waiter: WorkloadInfo) -> Finding | None:
        demand, queue = waiter.demand, waiter.cluster_queue
        ceiling = self._snapshot.tree.nodes[queue].ceiling
        finding = self._finding("never", queue, demand, _choices(demand, ceiling), "empty")
        if not finding:
            return None
        # The usual search for a twin knows nothing of topology, so it is turned off and done here instead.
        finding = replace(finding, fewer_pods=self.fewer_pods(demand, ceiling, "empty"), holds_since=math.inf)
        if quota_shortfall := shortages(waiter.need, self._usage.room_in(queue)):
            finding = replace(finding, shortfall=quota_shortfall)
        if twin := self._placed_jobs.get(_what_is_placed(waiter)):
            return replace(finding.doubted(Contradicted()), witness=Witness(twin))
        if any(map(self._has_lost_a_node, demand.placed_flavors)):
            return finding.doubted(NotModelled(LOST_NODE))
        return finding.doubted(CannotRead(LIMIT_RANGES)) if demand.depends_on_limit_ranges else finding

    def _rests_on_an_uncharged_resource(self, finding: Finding, demand: Demand) -> bool:
        """Older releases leave what the configuration excludes or replaces out of placement too."""
        assert isinstance(finding.reason, NoDomain)
        facts = finding.reason.facts
        if facts.resource == "pods" or facts.is_served_by_a_class or not facts.best_leaves:
            return False
        return not any(facts.resource in request.resources for request in demand.requests)

    def _has_lost_a_node(self, flavor: str) -> bool:
        """Whether a job is still assigned to one that no longer exists."""
        if flavor not in self._lost_a_node:
            nodes, charges = self._occupancy.nodes, self._occupancy.charges
            holders = (each for each in self._usage.holders if any(key.flavor == flavor for key, _ in each.usage))
            assigned = {leaf for each in holders for charge in charges.get(each.key, ()) for leaf, _ in charge.leaves}
            self._lost_a_node[flavor] = nodes.has_hosts_as_leaves(flavor) and not assigned <= nodes.all_leaves
        return self._lost_a_node[flavor]

    @cached_property
    def _placed_jobs(self) -> dict[object, str]:
        placed = [holder for holder in self._usage.holders if holder.key in self._occupancy.charges]
        return {_what_is_placed(holder): holder.job for holder in placed if not holder.is_evicted}

    def lasting_misfit(self, waiter: WorkloadInfo, quota: Room) -> Finding | None:
        """For a waiter that is stuck, with the quota that is available in the end."""
        demand, queue = waiter.need, waiter.cluster_queue
        choices = _choices(demand, quota)
        outage = self._finding("stuck", queue, demand, choices, "in-service")
        finding = outage or self._finding("stuck", queue, demand, choices, "lasting")
        if finding and any(map(self._occupancy.nodes.has_starting_nodes, demand.placed_flavors)):
            return finding.doubted(NodesStarting())
        return finding

    def present_misfit(self, waiter: WorkloadInfo, verdict: Verdict) -> Finding | None:
        """None if no flavors have the quota for it, or if some of those have the nodes too."""
        queue, demand = waiter.cluster_queue, waiter.need
        if demand.for_quota not in self._present_choices:
            self._present_choices[demand.for_quota] = _choices(demand, self._usage.room_in(queue))
        return self._finding(verdict, queue, demand, self._present_choices[demand.for_quota], "now")

    def fewer_pods(self, demand: Demand, quota: Room, when: When) -> FewerPods | None:
        return fewer_pods(demand, quota, placeable=partial(self._placeable, demand, when))

    def _placeable(self, demand: Demand, when: When, flavor: str, pods: int) -> int:
        if flavor not in demand.placed_flavors:
            return pods
        rules = self._occupancy.nodes.rules(flavor, demand.topology_pods[0], when_healthy=when == "empty")
        slices = most_slices(self._room(when), rules, rules.binding_height)
        return min(slices, pods // rules.slice_size) * rules.slice_size

    def _room(self, when: When) -> DomainRoom:
        if when == "empty":
            return self._occupancy.nodes.empty_when_healthy
        if when == "in-service":
            return self._occupancy.nodes.empty
        return self._occupancy.rooms.lasting if when == "lasting" else self._occupancy.rooms.present

    def _finding(
        self, verdict: Verdict, queue: str, demand: Demand, choices: Sequence[Flavors], when: When
    ) -> Finding | None:
        """It tells of the flavors that come closest."""
        misfits: list[tuple[NoDomain, Holders]] = []
        has_room = fits_in_some_order if when in ("empty", "in-service") else fits
        for flavors in choices:
            gangs = self._nodes.gangs(demand, flavors, MINIMUM_SIZE, when_healthy=when == "empty")
            if has_room(self._room(when), gangs):
                return None
            misfits.append(self._misfit(gangs, when))
        if not misfits:
            return None
        reason, holders = max(misfits, key=lambda misfit: (misfit[0].facts.fitting, misfit[0].facts.best_free))
        return Finding(verdict, reason, NAME, queue, shortfall=_shortfall(reason.facts), holders=holders)

    def _misfit(self, gangs: Gangs, when: When) -> tuple[NoDomain, Holders]:
        if (gangs, when) not in self._misfits:
            facts = misfit_facts(self._room(when), gangs, when)
            assert facts, "only gangs that do not fit are explained"
            if when == "empty" and not facts.free and facts.resource in device_classes(self._snapshot.store).serving:
                facts = replace(facts, is_served_by_a_class=True)
            holders = Holders()
            if when in ("now", "lasting"):
                holders = self._occupancy.holders(facts.best_leaves, facts.resource, only_staying=when == "lasting")
            self._misfits[gangs, when] = NoDomain(facts), holders
        return self._misfits[gangs, when]


def _choices(demand: Demand, quota: Room) -> list[Flavors]:
    """The flavors that have the quota. Empty if there are too many to try, since some of them would prove nothing."""
    choices = list(islice(flavor_choices(demand, quota), _MAX_CHOICES))
    is_complete = len(choices) < _MAX_CHOICES and None not in choices
    return [each for each in choices if each is not None] if is_complete else []


def _what_is_placed(info: WorkloadInfo) -> object:
    return info.cluster_queue, info.demand.topology_pods, tuple(each.min_count for each in info.demand.requests)


def _shortfall(facts: DomainFacts) -> tuple[Shortage, ...]:
    """What the best domain lacks, or if its room is only too scattered, what the pods that do not fit ask."""
    lacking = facts.needed - facts.best_free
    if lacking <= 0:
        lacking = (facts.pods - facts.fitting) * facts.per_pod
    return (Shortage(facts.resource, facts.flavor, amount=lacking, need=facts.needed),) if lacking else ()
