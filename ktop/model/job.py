"""A job: what the user submitted, however many objects it is made of."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ktop.kube.event import Event
from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Labels, Message, Record, Ref, Stored
from ktop.kube.owner import Ending, Outcome, Owner, OwnerKind, PodSet
from ktop.kube.pod import ENDLESS_TROUBLE, Failure, Pod
from ktop.kube.quantity import Amounts
from ktop.kube.references import Reference
from ktop.kube.selectors import Toleration
from ktop.kube.shape import Batch, Shape

State = Literal["waiting", "partial", "running", "finished"]


class Eviction(Record):
    time: float
    reason: str
    text: str
    preempted: bool = False
    by: str = ""
    """The uid of the preemptor, or of an object that is part of it."""


class Ticket(Record):
    """What a queueing system's own objects say about a job."""

    system: str
    queue: str
    """As the user named it."""
    queued: bool = False
    admitted: float = 0
    running: bool = False
    """The system says that its pods are placed, which counts when they cannot be seen."""
    message: Message | None = None
    eviction: Eviction | None = None
    ending: Ending | None = None
    deadline: float = 0
    pod_sets: tuple[PodSet, ...] = ()
    gang: int = 0
    gang_roles: Mapping[str, int] = {}
    tolerations: tuple[Toleration, ...] = ()
    """Those that admission may yet add to its pods."""
    conditions: tuple[Condition, ...] = ()
    alias: Ref | None = None
    references: tuple[Reference, ...] = ()
    """Objects that must exist before the system takes the job."""


class Part(Record):
    """Pods of one shape that the job wants now, and how far they have come."""

    name: str
    shape: Shape
    count: int
    minimum: int
    created: int = 0
    placed: int = 0
    gated: int = 0
    guessed: bool = False
    """The shape comes from a refusal, which names only some of its resources."""


class Step(NamedTuple):
    """The least that lets a job go on, and the least that it accepts in all."""

    need: tuple[Batch, ...]
    whole: tuple[Batch, ...]


class Family(NamedTuple):
    namespace: str
    user: str
    name: str
    size: tuple[Any, ...] = ()


class Members(Record):
    """The objects behind a job. They change far more often than its standing does."""

    kind: OwnerKind | None = None
    owner: Owner | None = None
    pods: tuple[Pod, ...] = ()
    events: tuple[Event, ...] = ()
    others: tuple[tuple[Kind[Any], Stored], ...] = ()


class Job(Record):
    ref: Ref
    namespace: str
    labels: Labels
    user: str
    family: Family
    ends: bool | None
    state: State
    outcome: Outcome | None
    trouble: str
    failure: Failure | None
    """Of its newest pod in which a container failed, even if that was retried."""
    suspended: bool
    created: float
    since: float
    started: float
    """When a container of its present run first ran; 0 if none has."""
    finished: float
    deadline: float
    """When it will be stopped; 0 if never."""
    time_limit: int
    last_failure: float
    progress: tuple[int, int] | None
    pod_sets: tuple[PodSet, ...]
    requests: Amounts
    parts: tuple[Part, ...]
    together: bool
    live: tuple[Batch, ...]
    """Its pods that have not ended, wanted or not."""
    gates: tuple[str, ...]
    refusal: Message | None
    unschedulable: Message | None
    scale_up: Message | None
    nominated: bool
    eviction: Eviction | None
    tickets: tuple[Ticket, ...]
    claims: tuple[Any, ...]
    """The queueing systems' own objects for it."""
    draft: bool
    members: Members
    references: tuple[Reference, ...] = ()
    """The named objects without which its next pods cannot run."""

    @property
    def uid(self) -> str:
        return self.ref.uid

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def waits(self) -> bool:
        return self.state == "waiting" or self.state == "partial"

    @property
    def queued(self) -> bool:
        return any(ticket.queued for ticket in self.tickets)

    @property
    def runs_elsewhere(self) -> bool:
        return self.members.owner is not None and self.members.owner.runs_elsewhere

    @property
    def lacks_pods(self) -> bool:
        return any(part.created < part.count for part in self.parts)

    @property
    def has_unplaced_pods(self) -> bool:
        return any(part.placed + part.gated < part.created for part in self.parts)

    def ticket(self, system: str) -> Ticket | None:
        return next((ticket for ticket in self.tickets if ticket.system == system), None)

    def stays(self, cannot_run: bool) -> bool:
        """Whether room that it takes is never given back."""
        if self.state == "finished":
            return any(pod.live and not pod.meta.deleting for pod in self.members.pods)
        return self.ends is False or (not self.time_limit and (cannot_run or self.trouble in ENDLESS_TROUBLE))

    def steps(self, stage: Literal["created", "placed"]) -> tuple[Step, ...]:
        """A gang takes one step, all together. Any other job runs in waves, so each shape needs only one pod."""
        behind = [(part, getattr(part, stage)) for part in self.parts if getattr(part, stage) < part.count]
        if self.together and (need := tuple(Batch(p.shape, p.minimum - has) for p, has in behind if has < p.minimum)):
            return (Step(need, tuple(Batch(part.shape, part.minimum) for part in self.parts if part.minimum)),)
        singles = dict.fromkeys((Batch(part.shape, 1),) for part, _ in behind)
        return tuple(Step(one, one) for one in singles)
