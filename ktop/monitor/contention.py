"""Which waiting jobs could really use the accelerators that a job holds."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ktop.kube.accelerators import is_accelerator
from ktop.kube.node import Node
from ktop.kube.shape import NodeConstraints
from ktop.model.placement import node_mismatch
from ktop.model.queues import QueueKey
from ktop.model.reasons import Shortage
from ktop.monitor.holdings import Charge, accelerator_resources, accelerators_in, flavor_of
from ktop.monitor.picture import JobView, Picture


class _Want(NamedTuple):
    """What a job waits for. Jobs of one shape in one queue have the same, and so are judged once."""

    resources: frozenset[str]
    named: frozenset[str]
    """The uids of the holders that its finding names."""
    queue: QueueKey | None = None
    shortfall: tuple[Shortage, ...] = ()
    lacking_on_nodes: str = ""
    constraints: frozenset[NodeConstraints] = frozenset()


def _want_of(view: JobView) -> _Want | None:
    job, finding = view.job, view.finding
    if not finding or finding.verdict in ("never", "blocked"):
        return None
    shortfall = tuple(shortage for shortage in finding.shortfall if is_accelerator(shortage.resource))
    resources = frozenset(accelerators_in(job.requests) or (shortage.resource for shortage in shortfall))
    if not resources:
        return None
    holders = finding.holders
    want = _Want(resources, named=frozenset(holding.uid for holding in (*holders.largest, *holders.staying)))
    if 0 < holders.count <= len(holders.largest):
        return want  # The finding names every job that is in its way, so no other is.
    if view.queue and view.queue.system == finding.system:
        want = want._replace(queue=view.queue, shortfall=shortfall)
    facts = finding.node_facts
    if facts and facts.problem in ("full", "fragmented"):
        shapes = (replicas.shape for replicas in job.replicas if replicas.placed < replicas.count)
        constraints = frozenset(shape.constraints for shape in shapes if facts.resource in shape.requests)
        want = want._replace(lacking_on_nodes=facts.resource, constraints=constraints)
    return want


class Contention:
    """Wants go by their number, and each answer is kept, since many holders share a queue or a node."""

    def __init__(self, picture: Picture, waiters: Iterable[JobView]) -> None:
        self._picture = picture
        groups = defaultdict[_Want, list[JobView]](list)
        for view in waiters:
            if want := _want_of(view):
                groups[want].append(view)
        self._wants = list(enumerate(groups))
        self._waiters = list(groups.values())
        self._naming = defaultdict[tuple[str, str], list[int]](list)
        """By the holder's uid and the resource."""
        for number, want in self._wants:
            for key in product(want.named, want.resources):
                self._naming[key].append(number)
        self._wants_for_nodes = [(number, want) for number, want in self._wants if want.constraints]
        self._by_quota: dict[tuple[QueueKey, Charge], list[int]] = {}
        self._by_node: dict[tuple[str, str], list[int]] = {}

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiters)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {room.node.meta.name: room.node for room in self._picture.nodes}

    def waiting_for(self, holders: Iterable[JobView]) -> list[list[JobView]]:
        """In groups that every answer shares, since thousands of jobs may wait for each of hundreds."""
        numbers: set[int] = set()
        for view in holders:
            job = view.job
            for resource in accelerator_resources(job):
                numbers.update(self._naming.get((job.uid, resource), ()))
                if view.queue:
                    numbers.update(self._short_of_quota(view.queue, Charge(resource, flavor_of(job, resource))))
                if self._wants_for_nodes:
                    for node in {pod.node for pod in job.placed_pods if resource in pod.shape.requests}:
                        numbers.update(self._short_of_node(node, resource))
        return [self._waiters[number] for number in sorted(numbers)]

    def _short_of_quota(self, queue: QueueKey, charge: Charge) -> list[int]:
        if (queue, charge) not in self._by_quota:
            numbers = [number for number, want in self._wants if self._gains_quota(want, queue, charge)]
            self._by_quota[queue, charge] = numbers
        return self._by_quota[queue, charge]

    def _short_of_node(self, name: str, resource: str) -> list[int]:
        if (name, resource) not in self._by_node:
            node = self.nodes.get(name)
            numbers = [number for number, want in self._wants_for_nodes if node and _gains_room(want, node, resource)]
            self._by_node[name, resource] = numbers
        return self._by_node[name, resource]

    def _gains_quota(self, want: _Want, queue: QueueKey, charge: Charge) -> bool:
        for shortage in want.shortfall:
            if want.queue and Charge(shortage.resource, shortage.flavor) == charge:
                return queue == want.queue or self._may_borrow(want.queue, queue, shortage)
        return False

    def _may_borrow(self, borrower: QueueKey, lender: QueueKey, shortage: Shortage) -> bool:
        """What another queue frees is of no use to one that is at its own limit."""
        queue = self._picture.queues.get(borrower)
        if not queue or self._root_of(borrower) != self._root_of(lender):
            return False
        for meter in queue.meters:
            if (meter.resource, meter.flavor) == (shortage.resource, shortage.flavor):
                if meter.used is None or meter.ceiling is None:
                    return meter.unlimited
                return meter.used + (shortage.need or shortage.amount) <= meter.ceiling
        return False

    def _root_of(self, key: QueueKey) -> QueueKey:
        seen = {key}
        while (queue := self._picture.queues.get(key)) and queue.parent and queue.parent not in seen:
            key = queue.parent
            seen.add(key)
        return key


def _gains_room(want: _Want, node: Node, resource: str) -> bool:
    if want.lacking_on_nodes != resource or node.outage:
        return False
    return any(not node_mismatch(node, constraints) for constraints in want.constraints)
