"""The immutable picture that the monitor publishes. Successive pictures share what did not change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ktop.kube.event import EVENTS
from ktop.kube.gpu_metrics import NO_SOURCE, GpuSource
from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import Record
from ktop.kube.quantity import Amounts
from ktop.model.findings import NEEDS_A_PERSON, Finding
from ktop.model.gpu_use import GpuUse
from ktop.model.job import Family, Job
from ktop.model.placement import NodePool
from ktop.model.queues import NodeRoom, OrderKey, Queue, QueueKey
from ktop.model.wording import Phrase, Wording
from ktop.monitor.past.summary import NO_PAST, Past
from ktop.sources.history.trends import Sample

Happening = Literal["submitted", "refused", "admitted", "started", "trouble", "evicted", "preempted", "succeeded",
                    "failed", "stuck", "blocked", "never", "deleted"]  # fmt: skip


class JobView(Record):
    job: Job
    queue: QueueKey | None = None
    position: int | None = None
    finding: Finding | None = None
    unchecked: tuple[str, ...] = ()
    idle: bool = False
    """It holds quota and runs nothing."""
    order: tuple[OrderKey, ...] = ()
    """What its position rests on."""

    @property
    def needs_a_person(self) -> bool:
        troubled = bool(self.job.trouble) and self.job.state != "finished"
        return troubled or (self.finding is not None and self.finding.verdict in NEEDS_A_PERSON)


class Basis(NamedTuple):
    source: Literal["progress", "runs", "deadline", "retry", "family", "user", "size", "queue", "cluster"]
    """`runs` are those of a family in which they are alike. From `family` on, they scatter."""
    name: str = ""
    runs: int = 0

    @property
    def is_rough(self) -> bool:
        return self.source in ("family", "user", "size", "queue", "cluster")


PROBABLE = 0.8


class Estimate(Record):
    earliest: float
    likely: float
    latest: float | None
    basis: Basis
    probably_by: float | None = None
    """The chance of a start by then is `PROBABLE`."""

    def from_now(self, now: float) -> "Estimate":
        """An estimate is never in the past, even between two refreshes."""
        return Estimate(
            earliest=max(now, self.earliest),
            likely=max(now, self.likely),
            latest=self.latest and max(now, self.latest),
            basis=self.basis,
            probably_by=self.probably_by and max(now, self.probably_by),
        )


class Activity(Record):
    number: int
    time: float
    what: Happening
    uid: str
    namespace: str
    name: str
    family: Family
    detail: str = ""
    by: str = ""
    """The preemptor's namespace and name."""
    why: Phrase | None = None
    """The reason for a preemption."""


class QueueHistory(Record):
    samples: tuple[Sample, ...] = ()
    waits: tuple[float, ...] = ()
    """Of its latest starts, in order of length."""


class Origin(NamedTuple):
    mode: Literal["live", "replay", "dump"]
    label: str
    namespace: str = ""
    """The context's."""
    me: tuple[str, ...] = ()


# `asyncio.run` takes the repr of what it returns, which would spell out a whole cluster.
@dataclass(frozen=True, repr=False)
class Picture:
    origin: Origin
    time: float = 0
    revision: int = 0
    """Changes when a job's state or verdict or a queue changes, but not for every change to a pod."""
    has_jobs: bool = False
    """False until enough has loaded to tell what the jobs are."""
    jobs: Mapping[str, JobView] = field(default_factory=dict)
    queues: Mapping[QueueKey, Queue] = field(default_factory=dict)
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    nodes: Sequence[NodeRoom] = ()
    pools: Mapping[str, NodePool] = field(default_factory=dict)
    autoscaled: bool = False
    using: Mapping[tuple[str, str], Amounts] = field(default_factory=dict)
    """By pod namespace and name."""
    gpu_use: Mapping[str, GpuUse] = field(default_factory=dict)
    """By job uid. A job with no entry has not been measured."""
    gpu_source: GpuSource = NO_SOURCE
    states: Mapping[Kind[Any], KindState] = field(default_factory=dict)
    counts: Mapping[Kind[Any], int] = field(default_factory=dict)
    malformed: Sequence[str] = ()
    wording: Mapping[str, Wording] = field(default_factory=dict)
    """Of the systems, by name, from the outermost in."""
    history: Mapping[QueueKey, QueueHistory] = field(default_factory=dict)
    activity: Sequence[Activity] = ()
    timelines: Mapping[str, tuple[Activity, ...]] = field(default_factory=dict)
    past: Past = NO_PAST
    notice: str = ""

    def kinds_in(self, phase: str) -> list[Kind[Any]]:
        return [kind for kind, state in self.states.items() if state.phase == phase and kind.access == "watch"]

    def nodes_of(self, pool: str) -> list[NodeRoom]:
        return [room for room in self.nodes if self.pools[pool].contains(room.node)]

    def reads_jobs(self, namespace: str) -> bool:
        """In that namespace, or with none given, in any."""
        return any(
            state.has_data and (not namespace or state.namespaces is None or namespace in state.namespaces)
            for kind, state in self.states.items()
            if kind.role == "part" and kind is not EVENTS and state.phase != "absent"
        )

    def differs_only_in_pods(self, other: "Picture") -> bool:
        same = (self.revision, self.has_jobs, self.states) == (other.revision, other.has_jobs, other.states)
        same_use = self.using is other.using and self.gpu_use is other.gpu_use and self.gpu_source == other.gpu_source
        return same and same_use and self.has_jobs and self.estimates is other.estimates

    @property
    def stale(self) -> KindState | None:
        """The kind that has been out of date longest."""
        return min(
            (self.states[kind] for kind in self.kinds_in("stale")),
            key=lambda state: state.since or self.time,
            default=None,
        )
