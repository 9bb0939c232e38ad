"""Queues and nodes as every system presents them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ktop.kube.meta import Record
from ktop.kube.node import Node
from ktop.kube.quantity import Amounts
from ktop.kube.requests import Address
from ktop.model.job import Job


class QueueKey(NamedTuple):
    system: str
    kind: str
    namespace: str
    name: str

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Meter(Record):
    """None is unknown, or does not apply."""

    resource: str
    flavor: str | None
    used: int | None
    quota: int | None = None
    ceiling: int | None = None
    available: int | None = None
    unlimited: bool = False
    idle: int = 0
    """Held by jobs that run nothing."""
    follows_demand: bool = False
    """The quota shrinks to what is asked for, so only the ceiling says how full the queue is."""

    @property
    def scale(self) -> int | None:
        return self.ceiling if self.follows_demand or self.quota is None else self.quota


class Setting(Record):
    field: str
    value: str
    meaning: str
    ignored: bool = False
    amount: tuple[str, int] | None = None
    """A resource and how much of it; `value` then names its flavor, if any."""


class QueueJobs(Record):
    """The jobs of a queue and of all beneath it."""

    uids: tuple[str, ...] = ()
    running: int | None = None
    """None, like `waiting`, when some of its jobs cannot be read and the queue does not count them itself."""
    waiting: int | None = None
    oldest: float = 0
    last_start: float = 0


class FairShare(Record):
    """Where a queue stands against those that it competes with. The lower share goes first."""

    basis: Literal["borrowed", "past-use", "deserved"]
    """What is measured: the part of the shared quota that it borrows, what it has used lately, or what it holds as a
    part of what it deserves."""
    share: float | None
    """With its weight applied. It is infinite for a weight of zero, and None if unknown."""
    weight: float


class Queue(Record):
    key: QueueKey
    parent: QueueKey | None
    meters: tuple[Meter, ...]
    jobs: QueueJobs
    address: Address | None = None
    state: str = ""
    """Why it admits nothing: held, closed, inactive."""
    settings: tuple[Setting, ...] = ()
    refusing: frozenset[str] = frozenset()
    """The resources that its waiters are short of."""
    is_local: bool = False
    """Like a LocalQueue, it has no room of its own and only leads to its parent."""
    is_whole_cluster: bool = False
    fair_share: FairShare | None = None
    """None where shares decide nothing."""


class OrderKey(Record):
    """One of the values by which a line is sorted. The higher priority goes first, and the lower of any other."""

    rule: Literal["enqueued", "past-use", "priority", "gang-readiness", "share", "queued-at"]
    value: float


class QueuePosition(Record):
    queue: QueueKey | None
    position: int | None = None
    order: tuple[OrderKey, ...] = ()
    """The first key in which two jobs of a queue differ is why one is ahead of the other."""


class NodeRoom(NamedTuple):
    node: Node
    requested: Amounts | None


def uncounted(jobs: QueueJobs) -> QueueJobs:
    return replace(jobs, running=None, waiting=None)


def count_jobs(jobs: Iterable[Job]) -> QueueJobs:
    uids, running, waiting, last_start = [], 0, [], 0.0
    for job in jobs:
        uids.append(job.ref.uid)
        last_start = max(last_start, job.started)
        if job.state == "waiting":
            waiting.append(job.since)
        elif job.state != "finished":
            running += 1
    return QueueJobs(
        uids=tuple(sorted(uids)),
        running=running,
        waiting=len(waiting),
        oldest=min(waiting, default=0),
        last_start=last_start,
    )
