"""What a Workload asks of one ClusterQueue, and which flavors could give it."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from ktop.kube.admission import Violation
from ktop.kube.meta import Record
from ktop.model.devices.inventory import DeviceRule
from ktop.model.doubts import CannotRead
from ktop.model.reasons import Reason
from ktop.model.wording import Phrase
from ktop.systems.kueue.objects import FlavorAmounts, ResourceGroup
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.precedents import Precedent
from ktop.systems.kueue.topology.pods import TopologyPods

# Partial admission shrinks every pod set by the same fraction of the pods that it can do without.
FULL_SIZE = 0.0
MINIMUM_SIZE = 1.0

Flavors = tuple[str, ...]
"""One for each of a demand's requests."""


class GroupRequest(Record):
    """What one pod set asks of one resource group. All of it must come from a single flavor."""

    pod_set: str
    resources: tuple[str, ...]
    per_pod: Mapping[str, FlavorAmounts]
    """One pod's usage in each eligible flavor, in the ClusterQueue's order."""
    in_full: Mapping[str, FlavorAmounts]
    """The same for all of its pods."""
    count: int
    min_count: int
    shares_flavor: tuple[str, ResourceGroup] | None = None
    """A leader and its workers have the same value here, and must get the same flavor."""

    def pods(self, shrink: float) -> int:
        return self.count - int((self.count - self.min_count) * shrink)

    def options(self, shrink: float, earlier: FlavorAmounts) -> Mapping[str, FlavorAmounts]:
        """For each eligible flavor, what this and the earlier pod sets together would use of it."""
        if not earlier and (shrink == FULL_SIZE or self.count == self.min_count):
            return self.in_full
        return usage_of(self.pods(shrink), self.per_pod, earlier)


def usage_of(pods: int, per_pod: Mapping[str, FlavorAmounts], earlier: FlavorAmounts) -> Mapping[str, FlavorAmounts]:
    if pods == 1 and not earlier:
        return per_pod
    return {
        flavor: {key: amount * pods + earlier.get(key, 0) for key, amount in one_pod.items()}
        for flavor, one_pod in per_pod.items()
    }


class Demand(Struct, eq=False):
    """The Workloads of a queue that ask the same share one of these, so that they can be judged together."""

    namespace_matches: bool | None
    """None if the queue's selector needs labels that ktop cannot read."""
    requests: list[GroupRequest] = []
    uncovered_resource: str = ""
    no_flavor: Reason | None = None
    """Why some pod set can get no flavor."""
    violation: Violation | None = None
    depends_on_limit_ranges: bool = False
    """The LimitRanges cannot be read, and might make it ask less than it seems to."""
    asks_for_devices: bool = False
    device_refusal: Reason | None = None
    """Why Kueue cannot count the devices that it claims."""
    unmodelled: Phrase | DeviceRule | None = None
    precedent: Precedent | None = None
    """Why it is not charged for a resource that its queue does not cover."""
    topology_pods: tuple[TopologyPods, ...] = ()
    placed_flavors: frozenset[str] = frozenset()
    """Those in which Kueue must find nodes for `topology_pods` before it gives quota."""
    topology_doubt: CannotRead | None = None
    """Why ktop cannot tell whether Kueue finds those nodes."""
    loosened: "Demand | None" = None
    """The same demand without the levels that it names."""

    @property
    def for_quota(self) -> "Demand":
        """Demands that differ only in where their pods must go share this one, and so their quota arithmetic."""
        return self.loosened or self

    @property
    def is_namespace_excluded(self) -> bool:
        return self.namespace_matches is False

    @property
    def is_inadmissible(self) -> bool:
        """Whether Kueue refuses it however much quota there is."""
        if self.device_refusal:
            return True
        return bool(self.uncovered_resource or self.no_flavor or self.violation or self.is_namespace_excluded)

    @property
    def optional_pods(self) -> int:
        """The most pods that any one of its pod sets can do without."""
        return max((request.count - request.min_count for request in self.requests), default=0)

    @property
    def competes_with_itself(self) -> bool:
        """Whether a pod set has a choice of flavors, and may take one that a later pod set needs."""
        return any(
            len(request.per_pod) > 1 and not request.per_pod.keys().isdisjoint(later.per_pod)
            for request, later in combinations(self.requests, 2)
        )

    def options_after(self, chosen: Flavors, shrink: float, earlier: FlavorAmounts) -> Mapping[str, FlavorAmounts]:
        """The options of the first request that has no flavor yet."""
        request = self.requests[len(chosen)]
        options = request.options(shrink, earlier)
        if request.shares_flavor:
            for other, flavor in zip(self.requests, chosen, strict=False):
                if other.shares_flavor == request.shares_flavor:
                    return {flavor: options[flavor]} if flavor in options else {}
        return options


def growth_of(demand: Demand, old_slice: Sequence[WorkloadPodSet]) -> Demand:
    """What an elastic job's new slice needs beyond the one that it replaces. It must stay in the same flavors."""
    old_pod_sets = {pod_set.name: pod_set for pod_set in old_slice}
    requests = []
    for request in demand.requests:
        old = old_pod_sets.get(request.pod_set)
        if not old:
            requests.append(request)
        elif request.count > old.count:
            flavors = {key.flavor for key, _ in old.assigned or () if key.resource in request.resources}
            per_pod = {flavor: amounts for flavor, amounts in request.per_pod.items() if flavor in flavors}
            more = request.count - old.count
            one_pod = per_pod or request.per_pod
            in_full = usage_of(more, one_pod, {})
            requests.append(replace(request, per_pod=one_pod, in_full=in_full, count=more, min_count=more))
    return replace(demand, requests=requests, loosened=None)
