"""What a system that hands out room must provide. A new one subclasses `System`."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from ktop.kube.event import Event
from ktop.kube.kind import Kind
from ktop.kube.meta import Labels, Meta, Ref, Stored
from ktop.kube.owner import Owner
from ktop.kube.pod import Pod
from ktop.kube.requests import Poll, Write
from ktop.model.findings import Finding
from ktop.model.job import Job, Ticket
from ktop.model.queues import NodeRoom, Queue, QueueKey, Seat
from ktop.model.store import Edit, Store

Scope = Hashable
EVERY_SCOPE: Scope = object()
UNSEEN = ""
"""Stands for all the holders that ktop cannot read."""
Hindrance = Literal["waits", "cannot-run"]


class Applicant(NamedTuple):
    """A job before it is assembled."""

    meta: Meta
    owner: Owner | None
    pods: Sequence[Pod]
    claims: Sequence[Stored]
    events: Sequence[Event]


class Context(NamedTuple):
    store: Store
    all_jobs: Mapping[str, Job]
    hindered: Mapping[str, Hindrance]
    """What the gates further in have found."""
    now: float

    def cannot_run(self, job: Job) -> bool:
        return self.hindered.get(job.ref.uid) == "cannot-run"

    def stays(self, job: Job) -> bool:
        return job.stays(self.cannot_run(job))

    def idles(self, job: Job) -> bool:
        return bool(job.trouble) or (job.state == "waiting" and job.ref.uid in self.hindered)


class Moves(NamedTuple):
    started: Sequence[str] = ()
    evicted: Sequence[str] = ()
    again: float | None = None
    """When to step next even if nothing ends."""


class Playback(Protocol):
    """A gate's present state, to be played forward by its own rules. Jobs are named by uid."""

    def holders(self) -> Collection[str]: ...

    def step(self, now: float) -> Moves:
        """Admits whatever the scheduler would."""

    def finish(self, uid: str) -> None: ...

    def submit(self, uid: str, like: str, now: float) -> None:
        """Adds a job that asks what another does."""


class Judgement(NamedTuple):
    queues: Sequence[Queue] = ()
    findings: Mapping[str, Finding] = {}
    seats: Mapping[str, Seat] = {}
    unchecked: tuple[str, ...] = ()
    play: Callable[[Random], Playback] | None = None
    nodes: Sequence[NodeRoom] = ()
    expires: float = 0


class Action(NamedTuple):
    """`choices` are offered before confirming, and `writes` makes the requests for the chosen one."""

    name: str
    consequence: str
    writes: Callable[[str], Sequence[Write]]
    choices: Sequence[str] = ()


class System:
    name: str
    title: str
    kinds: tuple[Kind[Any], ...] = ()
    annotations: frozenset[str] = frozenset()
    """The only ones that are kept and recorded, beside those that name a user."""

    def adopt(self, record: Stored) -> Ref | None:
        """The job that an ownerless object belongs to."""
        return None

    def ticket(self, store: Store, applicant: Applicant) -> Ticket | None:
        return None

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        """A scope is what must be judged together, such as one queue tree."""
        raise NotImplementedError

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        """The scopes that a changed object affects, or EVERY_SCOPE when their bounds may have moved."""
        raise NotImplementedError

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        """Those that have something to show even without jobs."""
        raise NotImplementedError

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        raise NotImplementedError

    def neighbours(self, store: Store, job: Job) -> Collection[str] | None:
        """The other namespaces that decide this job's fate; None for all."""
        return ()

    def pools(self, store: Store) -> Mapping[str, Labels]:
        """The node labels behind each flavor."""
        return {}

    def polls(self, store: Store, queue: QueueKey) -> Iterable[Poll]:
        return ()

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        """An object from a manifest, with the status that it would have once applied."""
        return record

    def submitted(self, store: Store, job: Job, queue: str) -> Iterable[tuple[Kind[Any], Stored]]:
        """The objects that the system would create for a draft sent to this queue."""
        return ()

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        return ()

    def job_actions(self, store: Store, job: Job) -> Iterable[Action]:
        return ()

    def queue_actions(self, queue: Queue) -> Iterable[Action]:
        return ()
