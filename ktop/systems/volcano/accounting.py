"""The sums that Volcano's plugins keep for each queue, and the room that those leave."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

from ktop.kube.meta import Record
from ktop.kube.quantity import MILLI, ONE, UNLIMITED, Amounts, add_to, beyond
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.reasons import Shortage
from ktop.systems.volcano.gang import Gang, Pods
from ktop.systems.volcano.limits import Limits

# Volcano takes two amounts as equal if they differ by less than this.
TOLERANCE = MILLI // 10
_WHOLE_CLUSTER = ""


@dataclass
class QueueAttributes:
    """The plugins' queueAttr. Under hierarchy, a queue's sums include those of the queues beneath it."""

    allocated: dict[str, int] = field(default_factory=dict)
    request: dict[str, int] = field(default_factory=dict)
    """What all of its pods ask for, placed or not. It is kept only under proportion, since nothing else uses it."""
    inqueue: dict[str, int] = field(default_factory=dict)
    """Reserved for enqueued gangs that hold less than their minResources."""
    elastic: dict[str, int] = field(default_factory=dict)
    """Held by gangs beyond their minResources, which enqueue counts as free."""
    gang_count: int = 0

    def used_at_enqueue(self, resource: str) -> int:
        return self.allocated.get(resource, 0) + self.inqueue.get(resource, 0) - self.elastic.get(resource, 0)


class Room(Record):
    amount: int
    """Negative when more than the limit is in use."""
    limited_by: str
    """A queue's name, or nothing if it is the size of the cluster that sets the limit."""


class QueueOrder(NamedTuple):
    """Sorts the queues, as the scheduler's QueueOrderFn does."""

    negated_priority: int
    shares: list[tuple[float, bool]]
    """From the top of its hierarchy down, each with whether it deserves nothing, which loses a tie."""
    created: float
    name: str


_amount = attrgetter("amount")


class Accounting:
    def __init__(self, limits: Limits, gangs: Iterable[Gang], used_by_others: Amounts) -> None:
        """`used_by_others` is what the pods of other schedulers take of the nodes."""
        self.limits = limits
        self._queues = {name: QueueAttributes() for name in limits.queues}
        self.used_by_others = used_by_others
        self._used_by_gangs: dict[str, int] = {}
        self._deserved_by_resource: dict[str, dict[str, int]] = {}
        for gang in gangs:
            self.add(gang)

    # Keeping the sums

    def copy(self) -> "Accounting":
        other = Accounting(self.limits, (), self.used_by_others)
        other._queues = deepcopy(self._queues)
        other._used_by_gangs = dict(self._used_by_gangs)
        return other

    def add(self, gang: Gang) -> None:
        self._count_held(gang, 1)
        self._count_request(gang, 1)

    def remove(self, gang: Gang) -> None:
        """A gang must be removed before it is changed, and added again afterwards."""
        self._count_held(gang, -1)
        self._count_request(gang, -1)

    def place(self, gang: Gang, pods: Pods) -> None:
        """Gives the gang these of its pending pods, which leaves its request as it is."""
        self._count_held(gang, -1)
        gang.place(pods)
        self._count_held(gang, 1)

    def _count_held(self, gang: Gang, sign: Literal[1, -1]) -> None:
        is_placed = gang.is_placed
        inqueue = beyond(gang.min_resources, gang.allocated) if gang.reserves_room else {}
        elastic = beyond(gang.allocated, gang.min_resources) if is_placed else {}
        for level in self.limits.levels(gang.queue):
            attributes = self._queues[level]
            attributes.gang_count += sign
            if inqueue:
                add_to(attributes.inqueue, inqueue, sign)
            if elastic:
                add_to(attributes.elastic, elastic, sign)
            if is_placed:
                add_to(attributes.allocated, gang.allocated, sign)
        add_to(self._used_by_gangs, gang.allocated if is_placed else inqueue, sign)
        if self.limits.policy.queue_plugin == "proportion":
            # The number of pods limits nothing, but it counts in a queue's share like any resource.
            allocated = self._queues[gang.queue].allocated
            allocated["pods"] = allocated.get("pods", 0) + sign * ONE * gang.placed

    def _count_request(self, gang: Gang, sign: Literal[1, -1]) -> None:
        if self.limits.policy.queue_plugin != "proportion":
            return
        request, pods = self._queues[gang.queue].request, gang.placed
        add_to(request, gang.allocated, sign)
        if gang.has_pods:
            for shape, count in gang.pending.first + gang.pending.rest:
                add_to(request, shape.requests, sign * count)
                pods += count
        request["pods"] = request.get("pods", 0) + sign * ONE * pods

    def allocated(self, name: str) -> Amounts:
        return self._queues[name].allocated

    # Shares

    def deserved(self, name: str, resource: str, extra_request: int = 0) -> int:
        """Under proportion. `extra_request` is for pods that the queue does not have yet."""
        if extra_request:
            requests = self._requests(resource)
            requests[name] = requests.get(name, 0) + extra_request
            return self.limits.proportion_deserved(resource, requests)[name]
        if resource not in self._deserved_by_resource:
            self._deserved_by_resource[resource] = self.limits.proportion_deserved(resource, self._requests(resource))
        return self._deserved_by_resource[resource].get(name, 0)

    def forget_deserved(self) -> None:
        """Volcano divides the cluster once for each session, so the shares stay fixed until this is called."""
        self._deserved_by_resource.clear()

    def _requests(self, resource: str) -> dict[str, int]:
        return {name: queue.request.get(resource, 0) for name, queue in self._queues.items() if queue.gang_count}

    def queue_order(self, name: str) -> QueueOrder:
        queue = self.limits.queues[name]
        if not self.limits.policy.orders_queues:
            return QueueOrder(0, [], queue.meta.created, name)
        shares = [(self.share(level), self._deserves_nothing(level)) for level in reversed(self.limits.levels(name))]
        return QueueOrder(-queue.spec.priority, shares, queue.meta.created, name)

    def share(self, name: str) -> float:
        """How much of what it deserves the queue holds, for the resource of which it holds the most."""
        allocated = self._queues[name].allocated
        if self._deserves_nothing(name):
            return 1
        if self.limits.policy.queue_plugin == "proportion":
            deserved = {resource: self.deserved(name, resource) for resource, amount in allocated.items() if amount}
        else:
            deserved = self._stated_deserved(name)
        return max((allocated.get(resource, 0) / amount for resource, amount in deserved.items() if amount), default=0)

    def _deserves_nothing(self, name: str) -> bool:
        """Under capacity, such a queue counts as having its full share."""
        return self.limits.policy.queue_plugin == "capacity" and not any(self._stated_deserved(name).values())

    def _stated_deserved(self, name: str) -> dict[str, int]:
        queue = self.limits.queues[name]
        resources = [*queue.deserved, *queue.guarantee]
        return {resource: self.limits.capacity_deserved(name, resource) or 0 for resource in resources}

    # Room

    def room_to_enqueue(self, name: str, resource: str) -> Room:
        limits = self.limits
        rooms = [
            Room(limits.real_capability(level, resource) - self._queues[level].used_at_enqueue(resource), level)
            for level in limits.levels(name)
            if limits.policy.limits_enqueue
        ]
        if limits.policy.overcommit:
            # Thousandths keep this in integers, since a float cannot hold large amounts exactly.
            allowed = limits.in_cluster(resource) * round(limits.policy.overcommit * 1000) // 1000
            used = self._used_by_gangs.get(resource, 0) + self.used_by_others.get(resource, 0)
            rooms.append(Room(allowed - used, _WHOLE_CLUSTER))
        return min(rooms, key=_amount, default=Room(UNLIMITED, name))

    def room_to_allocate(self, name: str, resource: str, extra_request: int = 0) -> Room:
        limits = self.limits
        if not limits.policy.limits_allocate:
            return Room(UNLIMITED, name)
        rooms = [
            Room(limits.real_capability(level, resource) - self._queues[level].allocated.get(resource, 0), level)
            for level in limits.levels(name)
        ]
        if limits.policy.queue_plugin == "proportion":
            unused = self.deserved(name, resource, extra_request) - self._queues[name].allocated.get(resource, 0)
            rooms.append(Room((unused + TOLERANCE) // MILLI * MILLI, _WHOLE_CLUSTER))
        return min(rooms, key=_amount)

    def most_allocatable(self, name: str, resource: str) -> int:
        """By this queue's own limit, whatever those above it allow."""
        most = self.limits.real_capability(name, resource)
        if self.limits.policy.queue_plugin == "proportion":
            return min(most, self.deserved(name, resource) + TOLERANCE)
        return most

    def count_allocatable(self, name: str, batch: PodBatch) -> int:
        """How many of these pods the queue has room for."""
        fitting = batch.pods
        for resource, amount in batch.shape.requests.items():
            fitting = min(fitting, self.room_to_allocate(name, resource).amount // amount)
        return max(0, fitting)

    def enqueue_shortfall(self, gang: Gang) -> list[Shortage]:
        """What its minResources lack. A gang that is enqueued already is not tested again."""
        if gang.is_enqueued or not self.limits.policy.enqueues:
            return []
        rooms = {resource: self.room_to_enqueue(gang.queue, resource) for resource in gang.min_resources}
        return _shortfall(gang.min_resources, rooms)

    def allocate_shortfall(self, gang: Gang) -> list[Shortage]:
        """What its next pods lack. Pods that do not exist yet will raise what its queue deserves once they do."""
        needs = requests_of(gang.pending.first)
        future = {} if gang.has_pods else gang.pending.requests()
        rooms = {resource: self.room_to_allocate(gang.queue, resource, future.get(resource, 0)) for resource in needs}
        return _shortfall(needs, rooms)


def _shortfall(needs: Amounts, rooms: dict[str, Room]) -> list[Shortage]:
    shortfall = []
    for resource, need in needs.items():
        room = rooms[resource]
        lacking = need - max(0, room.amount)
        if lacking > 0:
            shortfall.append(Shortage(resource=resource, flavor=None, amount=lacking, need=need, where=room.limited_by))
    return shortfall
