"""What a system that hands out room must provide. A new one subclasses `System`."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from random import Random
from typing import Any, Literal, NamedTuple

from ktop.kube.event import Event, EventFilter
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Ref, Stored
from ktop.kube.owner import Owner
from ktop.kube.pod import Pod
from ktop.kube.requests import Poll, Write
from ktop.model.editor import Editor
from ktop.model.findings import Finding
from ktop.model.job import AdmissionStatus, Job
from ktop.model.kept import Kept
from ktop.model.placement import NodePool
from ktop.model.queues import NodeRoom, Queue, QueueKey, QueuePosition
from ktop.model.scheduler import Scheduler
from ktop.model.store import Edit, Store
from ktop.model.witnesses import Witnesses
from ktop.model.wording import Wording

Scope = Hashable
"""What must be judged together, such as one cohort tree or one namespace."""
EVERY_SCOPE: Scope = object()
UNSEEN = ""
"""Takes the place of a job's uid, for all the holders that ktop cannot read."""
PodOutlook = Literal["delayed", "in-doubt", "cannot-run"]
"""What the systems further in have found about a waiting job's pods, if anything is in their way."""
KindAndRecord = tuple[Kind[Any], Stored]


class JobObjects(NamedTuple):
    """The objects of one job, before they are assembled into a Job."""

    meta: Meta
    owner: Owner | None
    pods: Sequence[Pod]
    system_objects: Sequence[Stored]
    """The queueing systems' own objects for it, such as Workloads."""
    events: Sequence[Event]


class Context(NamedTuple):
    store: Store
    all_jobs: Mapping[str, Job]
    pod_outlooks: Mapping[str, PodOutlook]
    now: float
    witnesses: Witnesses
    kept: Kept
    """From the earlier judgements of this scope."""
    shared_devices: tuple[str, ...] = ()
    """The `shared_devices` of all the systems."""

    def cannot_run(self, job: Job) -> bool:
        return self.pod_outlooks.get(job.ref.uid) == "cannot-run"

    def stays(self, job: Job) -> bool:
        """Whether it never gives back the room that it takes."""
        return job.stays(self.cannot_run(job))

    def runs_nothing(self, job: Job) -> bool:
        return bool(job.trouble) or (job.state == "waiting" and job.uid in self.pod_outlooks)


class Judgement(NamedTuple):
    """All that a system says about one scope. Jobs are named by uid."""

    queues: Sequence[Queue] = ()
    findings: Mapping[str, Finding] = {}
    positions: Mapping[str, QueuePosition] = {}
    unchecked: tuple[str, ...] = ()
    """The systems that should have had a say, and could not be read."""
    new_scheduler: Callable[[Random], Scheduler[Any]] | None = None
    """Makes the scheduler as it is now, which estimates play forward. None if nothing waits."""
    nodes: Sequence[NodeRoom] = ()
    expires: float = 0
    """When the scope must be judged again even if nothing changes."""


class Action(NamedTuple):
    """`choices` are offered before confirming, and `writes` makes the requests for the chosen one."""

    name: str
    consequence: str
    writes: Callable[[str], Sequence[Write]]
    choices: Sequence[str] = ()


class System:
    """It keeps no state, and changes nothing that it is given, so one instance serves every monitor and fork."""

    name: str
    wording: Wording
    editor = Editor()
    kinds: tuple[Kind[Any], ...] = ()
    annotations: frozenset[str] = frozenset()
    """The only ones that are kept and recorded, beside those that name a user."""
    events = EventFilter()
    launchers: frozenset[tuple[str, str]] = frozenset()
    """By group and kind, its owners whose children are each a job of their own, as a CronJob's are."""
    scheduler_names: frozenset[str] = frozenset()
    """The values of `schedulerName` that send a pod to it."""
    remote_managers: tuple[str, ...] = ()
    """The values of `managedBy` that send a job's pods to another cluster."""
    shared_devices: tuple[str, ...] = ()
    """Prefixes of the resources that it shares out itself, so that a node's allocatable says nothing of them."""

    # Assembling jobs

    def adopt(self, record: Stored) -> Ref | None:
        """The job that an ownerless object belongs to."""
        return None

    def admission(self, store: Store, objects: JobObjects) -> AdmissionStatus | None:
        """None if the job is not in one of this system's queues."""
        return None

    # Judging them

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        raise NotImplementedError

    def minds(self, old: Job, new: Job) -> bool:
        """False if this change to a job can change none of its judgements."""
        return True

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        """The scopes that a changed object affects, or EVERY_SCOPE when their bounds may have moved."""
        raise NotImplementedError

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        """Those that have something to show even without jobs."""
        raise NotImplementedError

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        raise NotImplementedError

    def pools(self, store: Store) -> Mapping[str, NodePool]:
        """The nodes behind each flavor."""
        return {}

    def polls(self, store: Store, queue: QueueKey) -> Iterable[Poll]:
        """The requests that tell a queue's order, if that cannot be watched."""
        return ()

    # Playing the part of its controllers, in a fork

    def submitted(self, store: Store, job: Job, queue: str) -> Iterable[KindAndRecord]:
        """The objects that it would create for a draft. An empty `queue` is the one that the draft names."""
        return ()

    def other_queues(self, store: Store, job: Job) -> Iterable[str]:
        """Where else the job's user could send it."""
        return ()

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        """An object from a manifest, with the status that it would have once applied."""
        return record

    def recharged(self, store: Store, job: Job, sign: Literal[1, -1]) -> Iterable[KindAndRecord]:
        """Its queues, with what the job holds added to the use in their status, or taken from it."""
        return ()

    # Acting

    def job_actions(self, store: Store, job: Job) -> Iterable[Action]:
        return ()

    def queue_actions(self, queue: Queue) -> Iterable[Action]:
        return ()
