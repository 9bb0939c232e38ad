"""What each queue may reach, and what it deserves."""

from collections.abc import Collection, Mapping

from ktop.kube.quantity import UNLIMITED, Amounts
from ktop.systems.volcano.config import Policy
from ktop.systems.volcano.objects import ROOT, VolcanoQueue

_FILLING_ROUNDS = 100


class Limits:
    """`total` is the sum of the nodes, or None when they cannot be read."""

    def __init__(self, queues: Collection[VolcanoQueue], total: Amounts | None, policy: Policy) -> None:
        self.queues = {queue.meta.name: queue for queue in sorted(queues, key=lambda queue: queue.meta.name)}
        self.total = total
        self.policy = policy
        self.children: dict[str, list[str]] = {}
        for name, queue in self.queues.items():
            self.children.setdefault(queue.parent, []).append(name)
        self.ancestry = {name: self._ancestry(name) for name in self.queues}
        self._real: dict[tuple[str, str], int] = {}
        self._guaranteed: dict[tuple[str | None, str], int] = {}

    def _ancestry(self, name: str) -> list[str]:
        path = [name]
        while (parent := self.queues[path[-1]].parent) in self.queues and parent not in path:
            path.append(parent)
        return path

    def levels(self, name: str) -> list[str]:
        """The queues whose limits bind a job in this one."""
        return self.ancestry[name] if self.policy.hierarchical else [name]

    @property
    def broken(self) -> str:
        """A queue whose parent is missing or is its own descendant. Under hierarchy it halts them all."""
        tops = (self.queues[path[-1]] for path in self.ancestry.values()) if self.policy.hierarchical else ()
        return next((top.meta.name for top in tops if top.parent not in ("", ROOT) or top.parent in self.queues), "")

    def in_cluster(self, resource: str) -> int:
        return UNLIMITED if self.total is None else self.total.get(resource, 0)

    def real(self, name: str, resource: str) -> int:
        """Its capability, less what is guaranteed to others."""
        if (name, resource) not in self._real:
            queue, levels = self.queues[name], self.levels(name)
            capability = queue.capability.get(resource, UNLIMITED)
            if not self.policy.sharing:
                real = UNLIMITED
            elif self.policy.hierarchical and (len(levels) == 1 or self.broken):
                real = capability
            else:
                above = self.real(levels[1], resource) if self.policy.hierarchical else self.in_cluster(resource)
                promised = self._promised(queue.parent if self.policy.hierarchical else None, resource)
                real = min(capability, max(0, above - promised) + queue.guarantee.get(resource, 0))
            self._real[name, resource] = real
        return self._real[name, resource]

    def _promised(self, parent: str | None, resource: str) -> int:
        if (parent, resource) not in self._guaranteed:
            names = self.queues if parent is None else self.children[parent]
            self._guaranteed[parent, resource] = sum(self.queues[name].guarantee.get(resource, 0) for name in names)
        return self._guaranteed[parent, resource]

    def ceiling(self, name: str, resource: str) -> int:
        return min(self.real(level, resource) for level in self.levels(name))

    def stated_share(self, name: str, resource: str) -> int | None:
        """Capacity's deserved."""
        queue = self.queues[name]
        if resource not in queue.deserved and resource not in queue.guarantee:
            return None
        return max(queue.guarantee.get(resource, 0), min(queue.deserved.get(resource, 0), self.real(name, resource)))

    def weighted_shares(self, resource: str, requests: Mapping[str, int]) -> dict[str, int]:
        """Proportion's deserved, for the queues that have a PodGroup."""
        wanted = {name: min(request, self.real(name, resource)) for name, request in requests.items()}
        floors = {name: self.queues[name].guarantee.get(resource, 0) for name in wanted}
        satisfied = {name: max(floors[name], wanted[name]) for name in wanted}
        left = self.in_cluster(resource)
        if sum(satisfied.values()) <= left:
            return satisfied
        shares, active = dict.fromkeys(wanted, 0), list(wanted)
        for _ in range(_FILLING_ROUNDS):
            weights, before = sum(max(1, self.queues[name].spec.weight) for name in active), sum(shares.values())
            for name in active:
                offered = shares[name] + left * max(1, self.queues[name].spec.weight) // weights
                shares[name] = max(floors[name], min(offered, wanted[name]))
            given = sum(shares.values()) - before
            left, active = max(0, left - given), [name for name in active if shares[name] < wanted[name]]
            if not (left and active and given):
                break
        return shares
