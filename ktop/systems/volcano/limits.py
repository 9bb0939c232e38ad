"""What each queue may reach and what it deserves, as the proportion and capacity plugins work them out."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ktop.kube.quantity import UNLIMITED, Amounts
from ktop.model.reasons import Shortage
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.names import ROOT
from ktop.systems.volcano.policy import Policy
from ktop.systems.volcano.queue import VolcanoQueue, ancestry_of

_MAX_SHARING_ROUNDS = 100


class JobOrder(NamedTuple):
    """Sorts the PodGroups of a queue, as the scheduler's JobOrderFn does."""

    by_plugins: tuple[float, ...]
    created: float
    name: str


class Limits:
    """The queues under one policy. Nothing here depends on the jobs, so every scheduler can share it."""

    def __init__(self, queues: Collection[VolcanoQueue], total_resource: Amounts | None, policy: Policy) -> None:
        self.queues = {queue.meta.name: queue for queue in sorted(queues, key=lambda queue: queue.meta.name)}
        self.total_resource = total_resource
        """The sum of the nodes, or None when they cannot be read."""
        self.policy = policy
        self.children: dict[str, list[str]] = {}
        for name, queue in self.queues.items():
            self.children.setdefault(queue.parent, []).append(name)
        self.ancestry = {name: ancestry_of(name, self.queues) for name in self.queues}
        self.broken_queue = self._find_broken_queue() if policy.hierarchical else ""
        """A queue whose parent is missing or is its own descendant, which halts every queue of a hierarchy."""
        self._real_capabilities: dict[tuple[str, str], int] = {}
        self._total_guarantees: dict[tuple[str | None, str], int] = {}

    def _find_broken_queue(self) -> str:
        for path in self.ancestry.values():
            top = self.queues[path[-1]]
            is_circular = top.parent in self.queues
            if is_circular or top.parent not in ("", ROOT):
                return top.meta.name
        return ""

    def levels(self, name: str) -> list[str]:
        """The queues whose limits bind a job in this one, nearest first."""
        return self.ancestry[name] if self.policy.hierarchical else [name]

    def reclaim_ancestors(self, name: str) -> list[str]:
        """The queues above this one whose deserved shares count in reclaim, nearest first."""
        above = self.levels(name)[1 : 1 + self.policy.eviction.ancestor_levels]
        return [ancestor for ancestor in above if ancestor != ROOT]

    def job_order(self, gang: Gang) -> JobOrder:
        keys = {"priority": -gang.priority, "gang": gang.is_ready, "drf": self.dominant_share(gang.allocated)}
        by_plugins = tuple(keys[plugin] for plugin in self.policy.job_order)
        return JobOrder(by_plugins, gang.created, f"{gang.namespace}/{gang.name}")

    def dominant_share(self, held: Amounts) -> float:
        """The largest part of any of the cluster's resources."""
        largest = 0.0
        for resource, amount in held.items():
            whole = self.in_cluster(resource)
            if whole and amount / whole > largest:
                largest = amount / whole
        return largest

    def is_parent(self, name: str) -> bool:
        return name in self.children

    def in_cluster(self, resource: str) -> int:
        return UNLIMITED if self.total_resource is None else self.total_resource.get(resource, 0)

    def ceiling(self, name: str, resource: str) -> int:
        return min(self.real_capability(level, resource) for level in self.levels(name))

    def exceeds_a_capability(self, excess: Iterable[Shortage]) -> bool:
        """Whether a queue's own spec forbids the request, so that more nodes would not help."""
        return any(
            (shortage.need or 0) > self.queues[shortage.where].capability.get(shortage.resource, UNLIMITED)
            for shortage in excess
        )

    def real_capability(self, name: str, resource: str) -> int:
        """Its capability, cut down to what is left beside the other queues' guarantees."""
        if (name, resource) not in self._real_capabilities:
            self._real_capabilities[name, resource] = self._compute_real_capability(name, resource)
        return self._real_capabilities[name, resource]

    def _compute_real_capability(self, name: str, resource: str) -> int:
        if not self.policy.queue_plugin:
            return UNLIMITED
        queue = self.queues[name]
        capability = queue.capability.get(resource, UNLIMITED)
        if not self.policy.hierarchical:
            unpromised = self.in_cluster(resource) - self._total_guarantee(None, resource)
        elif queue.parent in self.queues and not self.broken_queue:
            unpromised = self.real_capability(queue.parent, resource) - self._total_guarantee(queue.parent, resource)
        else:
            return capability
        return min(capability, max(0, unpromised) + queue.guarantee.get(resource, 0))

    def _total_guarantee(self, parent: str | None, resource: str) -> int:
        """Of one parent's children, or of all the queues if there is no parent."""
        if (parent, resource) not in self._total_guarantees:
            names = self.queues if parent is None else self.children[parent]
            guarantees = (self.queues[name].guarantee.get(resource, 0) for name in names)
            self._total_guarantees[parent, resource] = sum(guarantees)
        return self._total_guarantees[parent, resource]

    def capacity_deserved(self, name: str, resource: str) -> int | None:
        """Under the capacity plugin, a queue deserves what its spec says. None if that says nothing."""
        queue = self.queues[name]
        if resource not in queue.deserved and resource not in queue.guarantee:
            return None
        reachable = min(queue.deserved.get(resource, 0), self.real_capability(name, resource))
        return max(queue.guarantee.get(resource, 0), reachable)

    def proportion_deserved(self, resource: str, requests: Mapping[str, int]) -> dict[str, int]:
        """Under the proportion plugin, the queues that have a PodGroup divide the cluster by weight."""
        wanted = {name: min(request, self.real_capability(name, resource)) for name, request in requests.items()}
        guarantees = {name: self.queues[name].guarantee.get(resource, 0) for name in wanted}
        satisfied = {name: max(guarantees[name], wanted[name]) for name in wanted}
        if sum(satisfied.values()) <= self.in_cluster(resource):
            return satisfied
        return self._divide_by_weight(self.in_cluster(resource), wanted, guarantees)

    def _divide_by_weight(
        self, remaining: int, wanted: Mapping[str, int], guarantees: Mapping[str, int]
    ) -> dict[str, int]:
        """Each round offers what remains to the queues that still want more."""
        deserved = dict.fromkeys(wanted, 0)
        weights = {name: max(1, self.queues[name].spec.weight) for name in wanted}
        unsatisfied = list(wanted)
        for _ in range(_MAX_SHARING_ROUNDS):
            total_weight = sum(weights[name] for name in unsatisfied)
            given_before = sum(deserved.values())
            for name in unsatisfied:
                offered = deserved[name] + remaining * weights[name] // total_weight
                deserved[name] = max(guarantees[name], min(offered, wanted[name]))
            given = sum(deserved.values()) - given_before
            remaining = max(0, remaining - given)
            unsatisfied = [name for name in unsatisfied if deserved[name] < wanted[name]]
            if not (remaining and unsatisfied and given):
                break
        return deserved
