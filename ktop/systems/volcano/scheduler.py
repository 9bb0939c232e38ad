"""Volcano's cycle, enqueue and then allocate, played on a copy of every queue."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from heapq import heapify, heappop, heapreplace

from ktop.kube.quantity import MILLI, Amounts, add_to, beyond
from ktop.kube.shape import Batch, requests_of
from ktop.model.findings import Short
from ktop.model.system import Moves
from ktop.systems.line import WaitingLine
from ktop.systems.volcano.limits import Limits

_TOLERANCE = MILLI // 10


@dataclass(eq=False)
class Gang:
    """A PodGroup."""

    job: str
    queue: str
    rank: tuple[object, ...]
    minimum: Amounts | None
    """What enqueue tests and reserves."""
    full_size: tuple[tuple[Batch, ...], tuple[Batch, ...]]
    """Its `first` and `rest` when nothing is placed."""
    first: tuple[Batch, ...] = ()
    """The pods that must be placed together next."""
    rest: tuple[Batch, ...] = ()
    held: Amounts = field(default_factory=dict)
    admitted: bool = False
    has_pods: bool = False
    cannot_run: bool = False

    @property
    def shape(self) -> tuple[object, ...]:
        minimum = None if self.minimum is None else tuple(self.minimum.items())
        return self.first, self.rest, minimum, bool(self.held), self.cannot_run


class Book:
    """The scheduler's sums for one queue."""

    def __init__(self) -> None:
        self.allocated: dict[str, int] = {}
        self.request: dict[str, int] = {}
        self.committed: dict[str, int] = {}
        """allocated + inqueue - elastic: what enqueue counts."""
        self.gangs = 0


class Scheduler:
    def __init__(self, limits: Limits, gangs: Iterable[Gang], others: Amounts) -> None:
        """`others` is what pods of other schedulers take of the nodes."""
        self.limits = limits
        self.books = {name: Book() for name in limits.queues}
        self.started: set[str] = set()
        self.gangs: dict[str, list[Gang]] = {}
        self._cluster = dict(others)
        self._shares: dict[str, dict[str, int]] = {}
        self._to_enqueue: dict[str, WaitingLine[Gang]] = {name: WaitingLine() for name in limits.queues}
        self._to_allocate: dict[str, WaitingLine[Gang]] = {name: WaitingLine() for name in limits.queues}
        self._examples: dict[str, Gang] = {}
        for gang in gangs:
            self._add(replace(gang))

    def _add(self, gang: Gang) -> None:
        self.gangs.setdefault(gang.job, []).append(gang)
        self._examples[gang.job] = gang
        self._account(gang, 1)
        self._line_up(gang)

    def _line_up(self, gang: Gang) -> None:
        if self.limits.queues[gang.queue].status.state != "Open":
            return
        if not gang.admitted:
            self._to_enqueue[gang.queue].add(gang.shape, gang.rank, gang)
        elif gang.first and not gang.cannot_run:
            self._to_allocate[gang.queue].add(gang.shape, (gang.rank[0], bool(gang.held), *gang.rank[1:]), gang)

    def _account(self, gang: Gang, sign: int) -> None:
        # An admitted gang counts for its minimum: less is reserved up to it, and more is elastic.
        committed = (
            (gang.minimum or {})
            if gang.admitted
            else {r: min(a, (gang.minimum or {}).get(r, 0)) for r, a in gang.held.items()}
        )
        for level in self.limits.levels(gang.queue):
            book = self.books[level]
            book.gangs += sign
            add_to(book.allocated, gang.held, sign)
            add_to(book.committed, committed, sign)
            add_to(book.request, gang.held, sign)
            if gang.has_pods:
                add_to(book.request, requests_of(gang.first + gang.rest), sign)
        add_to(self._cluster, gang.held or (committed if gang.admitted else {}), sign)

    def holders(self) -> Collection[str]:
        return [uid for uid, gangs in self.gangs.items() if any(g.held or (g.admitted and g.cannot_run) for g in gangs)]

    def finish(self, uid: str) -> None:
        for gang in self.gangs.pop(uid, ()):
            if gang.first and gang.held and not gang.cannot_run:
                self.started.add(uid)  # its next wave takes the room of the last
            self._account(gang, -1)
            gang.first = ()
        self._shares.clear()

    def submit(self, uid: str, like: str, now: float) -> None:
        if example := self._examples.get(like):
            rank = (example.rank[0], now, uid)
            self._add(Gang(uid, example.queue, rank, example.minimum, example.full_size, *example.full_size))

    def deserved(self, name: str, resource: str, more: int = 0) -> int:
        """Under proportion. `more` is request that the queue does not make yet."""
        if more or resource not in self._shares:
            requests = {
                n: book.request.get(resource, 0) for n, book in self.books.items() if book.gangs or (n == name and more)
            }
            if more:
                return self.limits.weighted_shares(resource, requests | {name: requests[name] + more})[name]
            self._shares[resource] = self.limits.weighted_shares(resource, requests)
        return self._shares[resource].get(name, 0)

    def room_to_enqueue(self, name: str, resource: str) -> tuple[int, str]:
        """And the queue that sets it; no name is the cluster."""
        limits = self.limits
        rooms = [(limits.real(n, resource) - self.books[n].committed.get(resource, 0), n) for n in limits.levels(name)]
        if limits.policy.overcommit:
            allowed = limits.in_cluster(resource) * round(limits.policy.overcommit * 1000) // 1000
            rooms.append((allowed - self._cluster.get(resource, 0), ""))
        return min(rooms, key=lambda room: room[0])

    def room_to_allocate(self, name: str, resource: str, more: int = 0) -> tuple[int, str]:
        limits = self.limits
        rooms = [(limits.real(n, resource) - self.books[n].allocated.get(resource, 0), n) for n in limits.levels(name)]
        if limits.policy.sharing == "proportion":
            share = self.deserved(name, resource, more) + _TOLERANCE
            rooms.append(((share - self.books[name].allocated.get(resource, 0)) // MILLI * MILLI, ""))
        return min(rooms, key=lambda room: room[0])

    def enqueue_shortfall(self, gang: Gang) -> list[Short]:
        needs = (gang.minimum or {}) if self.limits.policy.enqueues else {}
        return _short(needs, lambda resource: self.room_to_enqueue(gang.queue, resource))

    def allocate_shortfall(self, gang: Gang, pods: tuple[Batch, ...]) -> list[Short]:
        unasked = {} if gang.has_pods else requests_of(gang.first + gang.rest)
        return _short(
            requests_of(pods), lambda resource: self.room_to_allocate(gang.queue, resource, unasked.get(resource, 0))
        )

    def share(self, name: str) -> float:
        limits, allocated = self.limits, self.books[name].allocated
        if limits.policy.sharing == "proportion":
            shares = [a / d if (d := self.deserved(name, r)) else 1 for r, a in allocated.items() if a]
            return max(shares, default=0)
        stated = {r: own for r in limits.queues[name].deserved if (own := limits.stated_share(name, r))}
        return max((allocated.get(r, 0) / deserved for r, deserved in stated.items()), default=1)

    def _turn(self, name: str) -> tuple[int, list[float], float, str]:
        queue = self.limits.queues[name]
        return (
            -queue.spec.priority,
            [self.share(level) for level in reversed(self.limits.levels(name))],
            queue.meta.created,
            name,
        )

    def step(self, now: float) -> Moves:
        """Runs cycles until one changes nothing."""
        started: list[str] = []
        while self._enqueue() | self._allocate(started):
            pass
        return Moves(started)

    def _enqueue(self) -> bool:
        moved = False
        for line in self._to_enqueue.values():
            line.reopen()
        for name in sorted((name for name, line in self._to_enqueue.items() if line.head), key=self._turn):
            line = self._to_enqueue[name]
            while gang := line.head:
                if gang.job not in self.gangs:
                    line.pop()
                elif self.enqueue_shortfall(gang):
                    line.park()
                else:
                    line.pop()
                    self._change(gang, admitted=True, has_pods=gang.has_pods or not gang.cannot_run)
                    self._line_up(gang)
                    moved = True
        self._shares.clear()
        return moved

    def _change(self, gang: Gang, **fields: object) -> None:
        self._account(gang, -1)
        vars(gang).update(fields)
        self._account(gang, 1)

    def _allocate(self, started: list[str]) -> bool:
        moved = False
        for line in self._to_allocate.values():
            line.reopen()
        turns = [self._turn(name) for name, line in self._to_allocate.items() if line.head]
        heapify(turns)
        unfinished = []
        while turns:
            line = self._to_allocate[name := turns[0][-1]]
            if not (gang := line.head):
                heappop(turns)
            elif not gang.first:
                line.pop()
            elif self.allocate_shortfall(gang, gang.first):
                line.park()
            else:
                line.pop()
                if not gang.held:
                    started.append(gang.job)
                self.started.add(gang.job)
                self._place(gang)
                unfinished += [gang] if gang.first else []
                heapreplace(turns, self._turn(name))
                moved = True
        for gang in unfinished:
            self._line_up(gang)
        return moved

    def _place(self, gang: Gang) -> None:
        """The gang, and as many more of its pods as fit."""
        self._change(gang, held=_plus(gang.held, gang.first), first=())
        left = Counter(dict(gang.rest))
        for shape in list(left):
            rooms = (self.room_to_allocate(gang.queue, r)[0] // amount for r, amount in shape.requests.items())
            if (pods := max(0, min([left[shape], *rooms]))) > 0:
                left[shape] -= pods
                self._change(
                    gang, held=_plus(gang.held, [Batch(shape, pods)]), rest=tuple(map(Batch._make, (+left).items()))
                )
        first = tuple(Batch(shape, 1) for shape in list(+left)[:1])
        left.subtract(dict(first))
        gang.first, gang.rest = first, tuple(map(Batch._make, (+left).items()))

    def would_start_alone(self, gang: Gang) -> bool:
        """Beside only what holds room now."""
        return (gang.admitted or not self.enqueue_shortfall(gang)) and not self.allocate_shortfall(gang, gang.first)


def _plus(held: Amounts, pods: Iterable[Batch]) -> Amounts:
    # A pod that asks for nothing still marks its gang as placed.
    result = {"pods": 0, **held}
    add_to(result, requests_of(pods))
    return result


def _short(needs: Amounts, room_of: Callable[[str], tuple[int, str]]) -> list[Short]:
    rooms = {resource: room_of(resource) for resource in needs}
    lacking = beyond(needs, {resource: max(0, room) for resource, (room, _) in rooms.items()})
    return [Short(resource, None, amount, needs[resource], rooms[resource][1]) for resource, amount in lacking.items()]
