"""Why a Workload could not be admitted even if its whole tree were idle."""

import math
from collections import defaultdict

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.quantity import is_extended
from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding
from ktop.model.reasons import ExceedsQuota, NamespaceNotAllowed, NoFlavor, OutOfBounds, Reason, ResourceNotCovered
from ktop.systems.kueue import wording
from ktop.systems.kueue.demand import Demand
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import COHORTS, FlavorResource
from ktop.systems.kueue.reported import reported_never
from ktop.systems.kueue.shortages import could_ever_fit, fewer_pods, keys_of, shortages
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.topology.findings import TopologyFindings
from ktop.systems.kueue.usage import PresentUsage
from ktop.systems.kueue.workload import Workload
from ktop.systems.kueue.workload_info import WorkloadInfo


class NeverFits:
    def __init__(self, snapshot: Snapshot, usage: PresentUsage, topology: TopologyFindings | None) -> None:
        self._store = snapshot.store
        self._tree = snapshot.tree
        self._config = snapshot.config
        self._precedents = snapshot.precedents
        self._usage = usage
        self._topology = topology
        self._could_fit: dict[Demand, bool] = snapshot.context.kept.table("could fit", snapshot.tree.terms)
        self._by_demand: dict[Demand, Finding | None] = {}
        self._disproved_ceilings = defaultdict[str, set[FlavorResource]](set)
        """By ClusterQueue. Workloads are judged in the order of its line, so this reaches those not yet tried."""

    def finding(self, info: WorkloadInfo, workload: Workload) -> Finding | None:
        """None if it could be admitted."""
        demand = info.demand.for_quota
        finding = None if self._could_fit.get(demand) else self._shared_finding(info.cluster_queue, demand)
        if finding and info.demand.loosened:
            # How many fewer pods would fit depends on its topology too.
            finding = self._shared_finding(info.cluster_queue, info.demand)
        if finding is None:
            return self._reported(info, workload)
        if info.growth:
            finding = replace(finding, shortfall=shortages(info.growth, self._usage.room_in(info.cluster_queue)))
        is_confirmed = parse_message(workload.message_text).cause == finding.cause
        if is_confirmed and workload.message:
            return replace(finding, holds_since=max(finding.holds_since, workload.message.time))
        if self._depends_on_configuration(finding, info.demand, workload):
            return finding.doubted(CannotRead(wording.CONFIGURATION))
        if self._depends_on_cohorts(finding, info.cluster_queue, workload):
            return finding.doubted(CannotRead(COHORTS))
        if self._depends_on_device_classes(finding):
            return finding.doubted(CannotRead(DEVICE_CLASSES))
        return finding

    def _shared_finding(self, cluster_queue: str, demand: Demand) -> Finding | None:
        if demand not in self._by_demand:
            self._by_demand[demand] = self._computed(cluster_queue, demand)
        return self._by_demand[demand]

    def _computed(self, cluster_queue: str, demand: Demand) -> Finding | None:
        if demand.is_namespace_excluded:
            return Finding("never", NamespaceNotAllowed(), NAME, cluster_queue)
        ceiling = self._tree.nodes[cluster_queue].ceiling
        reason = _reason_apart_from_quota(demand)
        smaller_size = None
        if reason is None:
            if could_ever_fit(demand, ceiling):
                self._could_fit[demand] = True
                return None
            reason = ExceedsQuota(excess=shortages(demand, ceiling))
            topology = self._topology
            smaller_size = topology.fewer_pods(demand, ceiling, "empty") if topology else fewer_pods(demand, ceiling)
        finding = Finding(
            verdict="never",
            reason=reason,
            system=NAME,
            queue=cluster_queue,
            shortfall=shortages(demand, self._usage.room_in(cluster_queue)),
            fewer_pods=smaller_size,
        )
        if demand.no_flavor and demand.no_flavor.cause_detail == "topology":
            # What looks like a twin may ask for another topology, so it disproves nothing.
            finding = replace(finding, holds_since=math.inf)
        return finding.doubted(CannotRead(LIMIT_RANGES)) if demand.depends_on_limit_ranges else finding

    def _depends_on_configuration(self, finding: Finding, demand: Demand, workload: Workload) -> bool:
        """The configuration may exclude, transform or ignore a resource."""
        if finding.verdict != "never" or not self._config.is_assumed:
            return False
        if isinstance(finding.reason, ResourceNotCovered):
            return finding.reason.resource not in self._precedents.refused
        if isinstance(finding.reason, ExceedsQuota) and any(each.figures is None for each in workload.pod_sets):
            exceeded = (shortage.resource for shortage in finding.reason.excess)
            if not self._precedents.charged_less.isdisjoint(exceeded):
                return True
        has_inferred_outputs = demand.precedent is not None and bool(demand.precedent.outputs)
        return has_inferred_outputs and isinstance(finding.reason, ExceedsQuota | NoFlavor)

    def _depends_on_cohorts(self, finding: Finding, cluster_queue: str, workload: Workload) -> bool:
        """A dump may have left them out. Kueue calls quota unused only if the queue could reach the whole request."""
        if not (isinstance(finding.reason, ExceedsQuota) and self._tree.cohorts) or self._store.has_seen(COHORTS):
            return False
        if any(queue.status.is_of_old_spec for queue in self._tree.queues.values()):
            return False
        message = parse_message(workload.message_text)
        within_reach = keys_of(message.shortfall) - {key for key, _ in message.ceilings}
        exceeded = keys_of(finding.reason.excess)
        self._disproved_ceilings[cluster_queue] |= within_reach & exceeded
        return not self._disproved_ceilings[cluster_queue].isdisjoint(exceeded)

    def _depends_on_device_classes(self, finding: Finding) -> bool:
        """A class may serve the resource that is not covered, and Kueue then charges it under the class's name."""
        reason = finding.reason
        if not isinstance(reason, ResourceNotCovered) or self._store.has_seen(DEVICE_CLASSES):
            return False
        mapped_names = self._config.device_class_names.values()
        may_be_renamed = bool(mapped_names) and is_extended(reason.resource) and reason.resource not in mapped_names
        return may_be_renamed and reason.resource not in self._precedents.refused

    def _reported(self, info: WorkloadInfo, workload: Workload) -> Finding | None:
        """Kueue's own refusal is believed if it rests on something that ktop cannot read."""
        if not workload.message:
            return None
        message = parse_message(workload.message_text)
        if message.cause == "namespace-not-allowed" and info.demand.namespace_matches is None:
            return reported_never(message, info.cluster_queue)
        if message.cause == "invalid-request" and not self._store.knows(LIMIT_RANGES, workload.meta.namespace):
            return reported_never(message, info.cluster_queue)
        return None


def _reason_apart_from_quota(demand: Demand) -> Reason | None:
    if demand.device_refusal:
        return demand.device_refusal
    if demand.violation:
        return OutOfBounds(demand.violation)
    if demand.uncovered_resource:
        return ResourceNotCovered(demand.uncovered_resource)
    return demand.no_flavor
